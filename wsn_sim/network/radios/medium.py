"""The shared 802.15.4 channel. It keeps recent transmissions and is asked, so no node is told of a frame."""

from bisect import bisect_left
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import pairwise
from operator import attrgetter
from random import Random
from typing import NamedTuple

from wsn_sim.network.links import Links
from wsn_sim.network.radios.oqpsk import LOCK_SINR, MAX_PAYLOAD_BYTES, TURNAROUND_TICKS, air_ticks, survival

# Interference this far below a frame is spread evenly over it, which saves cutting it into many stretches.
_FAINT = 1e-2
_LONGEST_TICKS = air_ticks(MAX_PAYLOAD_BYTES)
# Enough to know what a receiver was locked on when the longest frame began.
_MEMORY_TICKS = 2 * _LONGEST_TICKS
_start = attrgetter("start")


@dataclass(slots=True, eq=False)
class Transmission:
    start: int
    end: int
    sender: int
    crowded: bool = False  # whether another is near it in time


@dataclass(slots=True)
class _Signal:
    """A transmission as one receiver meets it."""

    start: int
    end: int
    power_mw: float
    is_own: bool = False  # if so, the receiver is deaf until `end`, which includes its turnaround


class _Ending(NamedTuple):
    end: int
    power_mw: float


class Medium:
    """As in ns-3's lr-wpan, a free receiver locks on to a frame, and later ones only interfere."""

    def __init__(self, links: Links, noise_mw: float, busy_mw: float) -> None:
        self._power_mw = links.power_mw
        self._noise_mw = noise_mw
        self._busy_mw = busy_mw
        self._air: list[Transmission] = []  # in order of start
        self.busy_until = -TURNAROUND_TICKS

    def transmit(self, now: int, duration: int, sender: int, rng: Random) -> Transmission:
        """Announce a frame as its sender starts to turn round, so it is known before its first bit."""
        start = now + TURNAROUND_TICKS
        end = start + duration
        new = Transmission(start, end, sender)
        if now > self.busy_until:
            self._air = [new]
        elif now == self.busy_until and len(self._air) == 1:
            self._air.append(new)
        else:
            self._join_crowd(new, now, rng)
        if end > self.busy_until:
            self.busy_until = end
        return new

    def _join_crowd(self, new: Transmission, now: int, rng: Random) -> None:
        air = self._air
        while air[0].end < now - _MEMORY_TICKS:
            del air[0]
        for other in reversed(air):
            if other.end > now:
                # Any others still on the air overlap this one, and so are marked already.
                other.crowded = new.crowded = True
                break
        # Of frames that start together any may be heard first, whatever the numbers of their nodes.
        place = len(air)
        if air[-1].start == new.start:
            ties = len(air) - bisect_left(air, new.start, key=_start)
            place -= rng.randrange(ties + 1)
        air.insert(place, new)

    def is_busy(self, listener: int, now: int) -> bool:
        """An assessment samples the energy at its end. A node that owes an ACK finds the channel busy."""
        total_mw = 0.0
        for other in reversed(self._air):
            if now <= other.end:
                if other.sender == listener:
                    return True
                if other.start < now:
                    total_mw += self._power_mw(other.sender, listener, now)
                    if total_mw >= self._busy_mw:
                        return True
            elif other.start < now - _LONGEST_TICKS:
                break
        return False

    def survival(self, frame: Transmission, receiver: int) -> float:
        """The chance that a frame that has just ended was received, given all else on the air."""
        place = self._air.index(frame, bisect_left(self._air, frame.start, key=_start))
        signals = self._history(place, receiver)
        if signals is None or not self._locks_on_last(signals):
            return 0.0
        wanted = signals.pop()
        for other in self._air[place + 1 :]:
            if other.sender == receiver and other.start - TURNAROUND_TICKS < frame.end:
                return 0.0
            if other.start < frame.end:
                power_mw = self._power_mw(other.sender, receiver, frame.start)
                signals.append(_Signal(other.start, other.end, power_mw))
        return self._survival_among(wanted, signals)

    def _survival_among(self, wanted: _Signal, others: list[_Signal]) -> float:
        """The product, over stretches of constant interference, of the chance that no bit is wrong."""
        start = wanted.start
        end = wanted.end
        # How the noise and interference change at each tick.
        steps_mw = {start: self._noise_mw, end: 0.0}
        for other in others:
            if other.end <= start:
                continue
            since = max(other.start, start)
            until = min(other.end, end)
            if other.power_mw < _FAINT * wanted.power_mw:
                steps_mw[start] += other.power_mw * (until - since) / (end - start)
            else:
                steps_mw[since] = steps_mw.get(since, 0.0) + other.power_mw
                steps_mw[until] = steps_mw.get(until, 0.0) - other.power_mw
        chance = 1.0
        level_mw = 0.0
        for since, until in pairwise(sorted(steps_mw)):
            level_mw += steps_mw[since]
            chance *= survival(wanted.power_mw / max(level_mw, self._noise_mw), until - since)
        return chance

    def _history(self, place: int, receiver: int) -> list[_Signal] | None:
        """The frame at this place, after the earlier ones that may have held the receiver.

        None if the receiver was deaf, or the frame drowned, from its start.
        """
        frame = self._air[place]
        wanted = _Signal(frame.start, frame.end, self._power_mw(frame.sender, receiver, frame.start))
        level_mw = self._noise_mw
        if frame.sender == receiver or wanted.power_mw <= LOCK_SINR * level_mw:
            return None
        signals = [wanted]
        # Going back in time, the start of the earliest frame that the receiver may have locked on to.
        horizon = frame.start
        for earlier in range(place - 1, -1, -1):
            other = self._air[earlier]
            if other.sender == receiver:
                deaf_until = other.end + TURNAROUND_TICKS
                if deaf_until > frame.start:
                    return None
                if deaf_until > horizon:
                    signals.append(_Signal(other.start, deaf_until, 0.0, is_own=True))
            elif other.end > horizon:
                power_mw = self._power_mw(other.sender, receiver, frame.start)
                signals.append(_Signal(other.start, other.end, power_mw))
                if other.end > frame.start:
                    level_mw += power_mw
                    if wanted.power_mw <= LOCK_SINR * level_mw:
                        return None
                if power_mw > LOCK_SINR * self._noise_mw:
                    horizon = other.start
            elif other.start < horizon - _LONGEST_TICKS:
                break
        return signals[::-1]

    def _locks_on_last(self, signals: list[_Signal]) -> bool:
        """Replay the receiver: when free, it locks on to a frame that is strong enough at its first bit."""
        free_at = 0
        locked = False
        level_mw = self._noise_mw
        on_air: list[_Ending] = []
        for signal in signals:
            if signal.is_own:
                free_at = signal.end
                continue
            while on_air and on_air[0].end <= signal.start:
                level_mw -= heappop(on_air).power_mw
            locked = signal.start >= free_at and signal.power_mw > LOCK_SINR * level_mw
            if locked:
                free_at = signal.end
            heappush(on_air, _Ending(signal.end, signal.power_mw))
            level_mw += signal.power_mw
        return locked
