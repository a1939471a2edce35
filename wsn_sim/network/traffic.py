"""What the network is given to carry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from wsn_sim.arrays import Floats, Ints
from wsn_sim.wire import RecordFormat, Summand


@dataclass(frozen=True)
class Traffic:
    """What K sensors will offer: at most one record each an epoch. Every array is (K,).

    A record is a message with whatever `record_format` puts before it, or a heartbeat, which has no message.
    """

    record_format: RecordFormat
    max_bits: Ints  # of a message
    mean_bits: Floats
    send_fraction: Floats  # the share of epochs with a record; exactly 1 for a sensor that is never silent
    readings: Floats  # taken in an epoch, on average
    # For summing relays: the sum of one epoch's payloads, and the length of a sum of so many messages.
    combine: Callable[[Sequence[Summand]], Summand] | None = None
    sum_bits: Callable[[int], int] | None = None

    @cached_property
    def max_record_bits(self) -> Ints:
        return self.record_format.longest_bits(self.max_bits)

    @cached_property
    def mean_record_bits(self) -> Floats:
        return self.record_format.mean_bits(self.mean_bits)

    def is_off(self, sensor: int) -> bool:
        return bool(self.readings[sensor] == 0 and self.send_fraction[sensor] == 0)


@dataclass(slots=True, eq=False)
class CarriedRecord:
    """One sensor's record for one epoch, on its way to the sink.

    A record of -1 `bits` is not sent: it wakes a sensor that is silent in the epoch in which it flushes.
    """

    sampled_tick: int
    epoch: int
    sensor: int
    message_bits: int  # the sensor's own message, or -1 for a heartbeat
    # What goes in a frame. Once the record has joined a sum, these three are the sum's.
    value: int
    bits: int
    payload_bits: int
    hops: int = 0
    total: Summand | None = None  # the sum that it has joined, one object for all of its contributors

    @property
    def is_silent(self) -> bool:
        return self.bits < 0
