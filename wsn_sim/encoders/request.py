"""What is asked of a designer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.models.model import Model

_DAY_S = 86_400


class MessageRoom(NamedTuple):
    """What the network leaves for a message."""

    frame_bits: tuple[int, ...]  # the longest that goes in one frame, for each sensor
    transit_s: float  # from the start of its epoch to the sink, if it is that long and meets no queue


@dataclass(frozen=True, eq=False)
class Request:
    model: Model[Any, Any]
    target: str
    epochs: int
    period_s: float
    deadline_s: float
    settings: EncoderSettings  # the whole section
    sensor_settings: tuple[EncoderSettings, ...]  # each sensor's own
    #: Whether relays add messages. Every sensor must then get the same H and levels.
    summing: bool = False
    room: MessageRoom | None = None  # given only where the model has tolerances
    loss: float = 0.0  # the share of frames that the network is set to lose for good
    on_progress: Callable[[float], None] = lambda share: None

    @property
    def run_key(self) -> str:
        """Names what is being tracked, for the cache."""
        return f"{self.model.fingerprint} {self.target} {self.epochs}"

    @property
    def key(self) -> str:
        """Names everything that the design depends on."""
        described = {id(each): each for each in self.sensor_settings}
        order = {identity: place for place, identity in enumerate(described)}
        settings = [each.model_dump_json() for each in described.values()]
        whose = [order[id(each)] for each in self.sensor_settings] if len(described) > 1 else []
        network = self.period_s, self.deadline_s, self.summing, self.loss, self.room
        return f"{self.run_key} {network} {settings} {whose}"

    @property
    def every(self) -> Ints:
        """For `Design.every`."""
        return np.array([0 if each.off else each.every for each in self.sensor_settings])

    def heartbeat_epochs(self, number: int, usual: float) -> int:
        """A sensor's longest silence: its `heartbeat`, or else `usual` epochs but no more than a day.

        It is a whole number of the epochs in which the sensor samples.
        """
        settings = self.sensor_settings[number]
        longest_s = min(usual * self.period_s, _DAY_S) if settings.heartbeat is None else settings.heartbeat
        samples = int(longest_s / self.period_s / settings.every + 1e-9)
        return max(samples, 1) * settings.every
