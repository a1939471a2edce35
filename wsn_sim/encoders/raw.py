"""The baseline: the readings themselves."""

from dataclasses import dataclass

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.brief import Brief
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.scheme import MemorylessScheme, MessageSize, NodeCost, Place
from wsn_sim.errors import InputError
from wsn_sim.models.sensors import Sensor


@dataclass(frozen=True, eq=False)
class Raw(MemorylessScheme):
    """Each reading in a field of fixed width. Where readings can be missing, 0 stands for that."""

    sensor: Sensor
    widths: Ints  # (W,)
    name = "raw"

    @classmethod
    def design(cls, brief: Brief) -> "Raw":
        return cls.within(brief.bits, brief.sensor)

    @classmethod
    def within(cls, cap: float | None, sensor: Sensor) -> "Raw":
        widths = sensor.reading_bits
        if cap is not None and widths.sum() > cap:
            raise InputError(
                f"encoder: raw readings take {widths.sum()} bits, over the cap of {cap:g}. "
                "Raise the cap, or take it away with `--set encoder.bits=none`."
            )
        return cls(sensor, widths)

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(int(self.widths.sum()))

    @property
    def cost(self) -> NodeCost:
        return NodeCost(table_bytes=0, operations=len(self.widths))

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        return Messages.from_fields(windows + self.sensor.can_miss, self.widths)

    def decode(self, messages: Received) -> Floats:
        return self.sensor.log_likelihoods(messages.fields(self.widths) - self.sensor.can_miss)

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        symbols = messages.fields(self.widths) - self.sensor.can_miss
        return (symbols >= self.sensor.alphabets).sum(axis=1) == 0

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        return dict.fromkeys(("unlimited", "quantised"), self.sensor.log_likelihoods(windows))
