"""What one node's radio has sent, and the time that it has spent in each state."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple


class RadioStates(NamedTuple):
    """One figure for each state of a radio, such as its time or its power."""

    transmit: float
    receive: float
    idle: float
    sleep: float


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
    """Radios count each transmission as it starts, and add to the meter's public totals.

    Time at rest is billed only up to `billed_until`, the end of the last epoch, so the wait for the last
    deadline costs nothing.
    """

    __slots__ = (
        *("sends_own", "receive_ticks", "idle_ticks", "processor_c", "paid", "listens", "before_reading"),
        *("_billed_until", "_settled", "_final", "_upkeep_frames", "_upkeep_bits"),
        *("_frames", "_own_frames", "_first_bits", "_payload_bits", "_retry_bits", "_ack_bits", "_air_ticks"),
        *("_last_end", "_last_ticks", "_last_bits", "_last_payload_bits", "_last_kind"),
    )

    def __init__(self, billed_until: int) -> None:
        # Whether the frame being sent holds a record of this node's own.
        self.sends_own = True
        # Activity that is not in `_settled` yet.
        self.receive_ticks: float = 0
        self.idle_ticks: float = 0
        # The fixed charges of frames, in coulombs, and their price.
        self.processor_c = self.paid = 0.0
        # Whether the radio listens, and does not sleep, when there is no traffic.
        self.listens = False
        # For a radio that bills some things only when asked: called with the tick up to which it must.
        self.before_reading: Callable[[int], None] | None = None
        self._upkeep_frames = self._upkeep_bits = 0
        self._billed_until = billed_until
        self._settled = Usage()
        self._final: Usage | None = None
        self._frames = self._own_frames = self._air_ticks = 0
        self._first_bits = self._payload_bits = self._retry_bits = self._ack_bits = 0
        # The latest transmission, which may still be on the air.
        self._last_end = self._last_ticks = self._last_bits = self._last_payload_bits = 0
        self._last_kind = "first"

    def count_frame(self, end: int, duration: int, bits: int, payload_bits: int, retry: int = 0) -> None:
        self._frames += 1
        self._air_ticks += duration
        self._last_end = end
        self._last_ticks = duration
        self._last_bits = bits
        if retry:
            self._last_kind = "retry"
            self._retry_bits += bits
            return
        self._last_kind = "first"
        self._last_payload_bits = payload_bits
        self._first_bits += bits
        self._payload_bits += payload_bits
        if self.sends_own:
            self._own_frames += 1

    def count_ack(self, end: int, duration: int, bits: int) -> None:
        self._ack_bits += bits
        self._air_ticks += duration
        self._last_end = end
        self._last_ticks = duration
        self._last_bits = bits
        self._last_kind = "ack"

    def count_upkeep(self, frames: int, duration: int, bits: int) -> None:
        """Transmissions that carry no data, and are over."""
        self._upkeep_frames += frames
        self._upkeep_bits += bits
        self._air_ticks += duration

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
        usage = Usage(
            frames=self._frames,
            own_frames=self._own_frames,
            payload_bits=self._payload_bits,
            header_bits=self._first_bits - self._payload_bits,
            retry_bits=self._retry_bits,
            ack_bits=self._ack_bits,
            upkeep_frames=self._upkeep_frames,
            upkeep_bits=self._upkeep_bits,
            processor_c=self.processor_c,
            paid=self.paid,
            transmit_ticks=self._air_ticks,
            billed_ticks=billed,
            elapsed_ticks=max(billed, min(self._last_end, now)),
        )
        if self._last_end > now:
            self._leave_out_unsent(usage, now)
        self._settle_states(usage)
        return usage

    def _leave_out_unsent(self, usage: Usage, now: int) -> None:
        """A transmission that is still on the air counts for the share of it that has gone out."""
        unsent_ticks = min(self._last_end - now, self._last_ticks)
        if not unsent_ticks:
            return
        unsent_bits = self._last_bits * unsent_ticks // self._last_ticks
        not_begun = unsent_ticks == self._last_ticks
        usage.transmit_ticks -= unsent_ticks
        if self._last_kind == "ack":
            usage.ack_bits -= unsent_bits
            return
        usage.frames -= not_begun
        if self._last_kind == "retry":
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
