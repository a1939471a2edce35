"""What one node's radio has sent, and the time that it has spent in each state."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from operator import add, attrgetter
from typing import NamedTuple


class RadioStates(NamedTuple):
    """One figure for each state of a radio, such as its time or its power."""

    transmit: float
    receive: float
    idle: float
    sleep: float


@dataclass(frozen=True, slots=True, eq=False)
class Activity:
    """Something that a radio does again and again, and what it takes each time.

    A radio makes each of these once, since meters count them by identity.
    """

    transmit_ticks: int = 0
    receive_ticks: int = 0
    idle_ticks: int = 0
    processor_c: float = 0  # the fixed charge, in coulombs
    paid: float = 0
    frames: int = 0  # transmissions of data
    upkeep_frames: int = 0
    # What it puts on air is one of these four.
    first_bits: int = 0  # a frame's first try
    retry_bits: int = 0
    ack_bits: int = 0
    upkeep_bits: int = 0

    @classmethod
    def of_frame(cls, duration: int, bits: int, is_retry: bool = False) -> "Activity":
        return cls(
            transmit_ticks=duration,
            frames=1,
            first_bits=0 if is_retry else bits,
            retry_bits=bits if is_retry else 0,
        )

    def __add__(self, other: "Activity") -> "Activity":
        return Activity(*map(add, _parts_of(self), _parts_of(other)))


_parts_of = attrgetter(*(field.name for field in fields(Activity)))
_NOTHING = Activity()


@dataclass(slots=True)
class Usage:
    """A meter's totals up to some moment. The difference of two covers the time between them."""

    frames: int = 0  # transmissions of data, retries included
    own_frames: int = 0  # first transmissions of frames that hold the node's own records
    payload_bits: int = 0
    header_bits: int = 0
    retry_bits: int = 0
    ack_bits: int = 0
    upkeep_frames: int = 0  # beacons and keep-alives
    upkeep_bits: int = 0  # of those, and of their ACKs
    processor_c: float = 0
    paid: float = 0
    transmit_ticks: int = 0
    receive_ticks: float = 0
    idle_ticks: float = 0
    billed_ticks: int = 0  # alive, and within the run's epochs
    elapsed_ticks: int = 0  # the same, or up to the last transmission if that was later

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) - getattr(earlier, name) for name in _USAGE_FIELDS))

    @property
    def air_bits(self) -> int:
        return self.payload_bits + self.header_bits + self.retry_bits + self.ack_bits + self.upkeep_bits

    @property
    def state_ticks(self) -> RadioStates:
        """The billed time, shared out. What was sent after the last epoch takes the place of sleep.

        The sum is longer than the billed time only for a radio that needed more than all of it.
        """
        left: float = max(self.elapsed_ticks - self.transmit_ticks, 0)
        receive = min(max(self.receive_ticks, 0), left)
        idle = min(self.idle_ticks, left - receive)
        sleep = max(self.billed_ticks - self.transmit_ticks - receive - idle, 0)
        return RadioStates(self.transmit_ticks, receive, idle, sleep)


_USAGE_FIELDS = [field.name for field in fields(Usage)]


class Meter:
    """Radios count each transmission as it starts, and add any other time and charge to the public totals.

    Time at rest is billed only up to `billed_until`, the end of the last epoch, so the wait for the last
    deadline costs nothing.
    """

    __slots__ = (
        *("receive_ticks", "idle_ticks", "processor_c", "counts", "_payload_bits", "_relayed_frames"),
        *("sends_own", "_last", "_last_end", "_last_payload_bits"),
        *("listens", "before_reading", "_billed_until", "_totals", "_settled", "_final"),
    )

    def __init__(self, billed_until: int) -> None:
        # These six are of the time since the meter was last read.
        self.receive_ticks: float = 0
        self.idle_ticks: float = 0
        self.processor_c = 0.0
        self.counts: dict[Activity, int] = defaultdict(int)
        self._payload_bits = 0
        self._relayed_frames = 0
        # Whether the frame being sent holds a record of this node's own.
        self.sends_own = True
        # The latest transmission, which may still be on the air.
        self._last = _NOTHING
        self._last_end = self._last_payload_bits = 0
        # Whether the radio listens, and does not sleep, when there is no traffic.
        self.listens = False
        # For a radio that bills some things only when asked: called with the tick up to which it must.
        self.before_reading: Callable[[int], None] | None = None
        self._billed_until = billed_until
        # All that was counted up to the last reading, with whole transmissions; and that reading itself.
        self._totals = Usage()
        self._settled = Usage()
        self._final: Usage | None = None

    def count_frame(self, sending: Activity, end: int, payload_bits: int) -> None:
        self.counts[sending] += 1
        self._last = sending
        self._last_end = end
        if not sending.retry_bits:
            self._last_payload_bits = payload_bits
            self._payload_bits += payload_bits
            if not self.sends_own:
                self._relayed_frames += 1

    def count_ack(self, answering: Activity, end: int) -> None:
        self.counts[answering] += 1
        self._last = answering
        self._last_end = end

    def listen(self, now: int, always: bool) -> None:
        """From now on, either listen or sleep when there is no traffic."""
        if always != self.listens:
            self.usage(now)
            self.listens = always

    def stop(self, now: int, rests_until: int) -> None:
        """Cut off whatever is on the air, and count nothing more."""
        self._final = self.usage(now, rests_until)

    def usage(self, now: int, rests_until: int = 0) -> Usage:
        """The totals so far, with the time at rest counted on to `rests_until` if that is later."""
        if self._final is not None:
            return self._final
        billed = min(max(now, rests_until), self._billed_until)
        if self.before_reading is not None:
            self.before_reading(billed)
        self._add_up()
        elapsed = max(billed, min(self._last_end, now))
        usage = replace(self._totals, billed_ticks=billed, elapsed_ticks=elapsed)
        if self._last_end > now:
            self._leave_out_unsent(usage, now)
        self._settle_states(usage)
        return usage

    def _add_up(self) -> None:
        """Move what has been counted to `_totals`, but for receiving and idling."""
        totals = self._totals
        for activity, count in self.counts.items():
            self.receive_ticks += count * activity.receive_ticks
            self.idle_ticks += count * activity.idle_ticks
            totals.transmit_ticks += count * activity.transmit_ticks
            totals.processor_c += count * activity.processor_c
            totals.paid += count * activity.paid
            totals.frames += count * activity.frames
            totals.own_frames += 0 if activity.retry_bits else count * activity.frames
            totals.upkeep_frames += count * activity.upkeep_frames
            totals.header_bits += count * activity.first_bits
            totals.retry_bits += count * activity.retry_bits
            totals.ack_bits += count * activity.ack_bits
            totals.upkeep_bits += count * activity.upkeep_bits
        totals.processor_c += self.processor_c
        totals.own_frames -= self._relayed_frames
        totals.payload_bits += self._payload_bits
        totals.header_bits -= self._payload_bits
        self.counts.clear()
        self.processor_c = self._payload_bits = self._relayed_frames = 0

    def _leave_out_unsent(self, usage: Usage, now: int) -> None:
        """A transmission that is still on the air counts for the share of it that has gone out."""
        last = self._last
        unsent_ticks = min(self._last_end - now, last.transmit_ticks)
        if not unsent_ticks:
            return
        unsent_bits = (
            (last.first_bits + last.retry_bits + last.ack_bits) * unsent_ticks // last.transmit_ticks
        )
        not_begun = unsent_ticks == last.transmit_ticks
        usage.transmit_ticks -= unsent_ticks
        if last.ack_bits:
            usage.ack_bits -= unsent_bits
            return
        usage.frames -= not_begun
        if last.retry_bits:
            usage.retry_bits -= unsent_bits
            return
        # Headers go first, so the payload is the first to be cut.
        unsent_payload = min(unsent_bits, self._last_payload_bits)
        usage.payload_bits -= unsent_payload
        usage.header_bits -= unsent_bits - unsent_payload
        usage.own_frames -= not_begun and self.sends_own

    def _settle_states(self, usage: Usage) -> None:
        """Add the receiving and idling since the last call, at rest and in traffic."""
        before = self._settled
        if self.listens:
            span = usage.billed_ticks - before.billed_ticks
            received: float = span - (usage.transmit_ticks - before.transmit_ticks)
            idled: float = 0
        else:
            received = self.receive_ticks
            idled = self.idle_ticks
        usage.receive_ticks = before.receive_ticks + received
        usage.idle_ticks = before.idle_ticks + idled
        self.receive_ticks = self.idle_ticks = 0
        self._settled = usage
