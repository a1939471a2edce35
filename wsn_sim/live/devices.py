"""One device's frames: which are new, how many were lost, and which of the server's epochs each belongs to.

A node counts epochs from its own boot, by its own clock, and a frame's header holds that count modulo a power
of two: its *label*. The server keeps a *shift* for each node, so that epoch ≡ label + shift. Labels keep a
node's epochs evenly spaced, however its frames are delayed. The shift is set anew, from a frame's arrival,
when the node restarts or its clock has drifted out of its epoch.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from wsn_sim.live.uplinks import Reason, Uplink
from wsn_sim.server import NetworkDesign

_REMEMBERED_FRAMES = 64
_REMEMBERED_ELSEWHERE = 4096  # they are noted as they are read, which is well before ours are placed
_LATE_FRAMES = 3  # in a row, that tell a slow clock from a delay
_EARLY_FRAMES = 8  # and a fast clock from jitter
# A frame that is seen again after both of these is no duplicate, but the same words after a reboot.
_DUPLICATE_EPOCHS = 16
_DUPLICATE_NS = 600 * 10**9
_FEW_GAPS = 0.01  # of epochs with no readings, in which even a node that always sends is silent


class Cadence(NamedTuple):
    """What the design says of one node's timing."""

    period_ns: int
    labels: int  # how many different ones a header can hold
    usual_age: int  # epochs that may pass between a frame's newest record and its sending, as in a batch
    oldest_age: int  # and its arrival
    sends_always: bool

    @classmethod
    def of(cls, agreed: NetworkDesign, sensor: int) -> "Cadence":
        frames = agreed.frame_format
        pace = agreed.design.schemes[sensor].pace
        silent_share = 1 - pace.send_share * agreed.design.sample_shares[sensor]
        sends_always = bool(silent_share < _FEW_GAPS) and not pace.chooses_silence
        return cls(
            period_ns=frames.period_ticks,
            labels=1 << frames.header.epoch_bits,
            usual_age=0 if sends_always else frames.batch - 1,
            oldest_age=frames.oldest_epochs,
            sends_always=sends_always,
        )


class Placed(NamedTuple):
    epoch: int  # of the frame's newest record
    number: int  # the node's frames of this design before it, lost ones included, across restarts


class _Seen(NamedTuple):
    time_ns: int
    payload: bytes


class _Elsewhere(NamedTuple):
    """A frame on another port."""

    time_ns: int
    counter: int


@dataclass
class Device:
    shift: int = 0
    late_frames: int = 0
    early_frames: int = 0
    newest_epoch: int = -1
    newest_time_ns: int = -1
    newest_counter: int = -1
    count: int = -1
    restarts: int = 0
    seen: dict[int, _Seen] = field(default_factory=dict)  # its last frames, by counter, the oldest first
    elsewhere: deque[_Elsewhere] = field(default_factory=deque)  # since the last frame that was placed

    def spent_elsewhere(self, time_ns: int, counter: int) -> None:
        """A frame on another port leaves a gap in the counters, which is no loss."""
        self.elsewhere.append(_Elsewhere(time_ns, counter))
        if len(self.elsewhere) > _REMEMBERED_ELSEWHERE:
            self.elsewhere.popleft()

    def place(self, uplink: Uplink, label: int, ticks: int, cadence: Cadence) -> Placed | Reason:
        """`ticks` is the uplink's time from the start of epoch 0."""
        if self._is_duplicate(uplink, cadence):
            return Reason.DUPLICATE
        # The epoch that the label names is the latest such that is not after the next one.
        arrival_epoch = ticks // cadence.period_ns
        age = (arrival_epoch + 1 - label - self.shift) % cadence.labels - 1
        if uplink.time_ns < self.newest_time_ns or self._fills_a_gap(uplink, arrival_epoch - age):
            return self._overtaken(uplink, arrival_epoch - age)

        is_first = self.newest_counter < 0
        has_restarted = uplink.counter <= self.newest_counter
        if has_restarted:
            self.restarts += 1
            self.newest_counter = -1
            self.seen.clear()
        if has_restarted or self._is_out_of_step(age, ticks, is_first, cadence):
            # The server takes one message an epoch from a node. News that will not be repeated must wait.
            must_wait = self.newest_epoch >= arrival_epoch and not (is_first or cadence.sends_always)
            epoch = arrival_epoch + must_wait
            self.shift = epoch - label
            self.early_frames = 0
            self.late_frames = 0
        else:
            epoch = arrival_epoch - age
        self.count += 1 + self._lost_before(uplink, epoch)
        self.newest_epoch = max(self.newest_epoch, epoch)
        self.newest_time_ns = uplink.time_ns
        self.newest_counter = uplink.counter
        self._remember(uplink)
        return Placed(epoch, self.count)

    def _is_duplicate(self, uplink: Uplink, cadence: Cadence) -> bool:
        seen = self.seen.get(uplink.counter)
        if seen is None or seen.payload != uplink.payload:
            return False
        return uplink.time_ns - seen.time_ns <= max(_DUPLICATE_NS, _DUPLICATE_EPOCHS * cadence.period_ns)

    def _fills_a_gap(self, uplink: Uplink, epoch: int) -> bool:
        """Whether a frame with an earlier counter was held up on its way, and does not follow a reboot."""
        is_recent = 0 < self.newest_counter - uplink.counter < _REMEMBERED_FRAMES
        return is_recent and uplink.counter not in self.seen and epoch < self.newest_epoch

    def _overtaken(self, uplink: Uplink, epoch: int) -> Placed | Reason:
        """An older frame is still evidence, if it is surely new and was sent since the last restart."""
        if not self._fills_a_gap(uplink, epoch):
            return Reason.TOO_OLD
        self._remember(uplink)
        return Placed(epoch, self.count)

    def _is_out_of_step(self, age: int, ticks: int, is_first: bool, cadence: Cadence) -> bool:
        if age < 0:
            # A little early is allowed for a while, so that a node near a boundary does not hop to and fro.
            self.late_frames = 0
            self.early_frames += 1
            is_far_early = 2 * (ticks % cadence.period_ns) < cadence.period_ns
            return is_far_early or self.early_frames >= _EARLY_FRAMES
        self.early_frames = 0
        if age <= cadence.usual_age:
            self.late_frames = 0
            return False
        # The later frames of a long batch hold its older epochs, and say nothing of the clock.
        self.late_frames += ticks // cadence.period_ns - age > self.newest_epoch
        return is_first or age > cadence.oldest_age or self.late_frames >= _LATE_FRAMES

    def _lost_before(self, uplink: Uplink, epoch: int) -> int:
        gap = range(self.newest_counter + 1, uplink.counter)
        explained = set()
        while self.elsewhere and self.elsewhere[0].time_ns < uplink.time_ns:
            if (counter := self.elsewhere.popleft().counter) in gap:
                explained.add(counter)
        lost = len(gap) - len(explained)
        # More frames than epochs were not lost: they were sent before the server began to listen.
        return lost if lost < epoch - self.newest_epoch else 0

    def _remember(self, uplink: Uplink) -> None:
        self.seen[uplink.counter] = _Seen(uplink.time_ns, uplink.payload)
        # Twice as many as a gap may be old, since late frames take places too.
        if len(self.seen) > 2 * _REMEMBERED_FRAMES:
            del self.seen[next(iter(self.seen))]
