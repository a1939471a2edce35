"""The shared 802.15.4 channel. It keeps recent transmissions and is asked, so no node is told of a frame."""

from random import Random

from wsn_sim.compiling import for_types_of
from wsn_sim.network.links import Links
from wsn_sim.network.radios import reception
from wsn_sim.network.radios.oqpsk import TURNAROUND_TICKS
from wsn_sim.network.radios.reception import MEMORY_TICKS, Air

_SPARE_ROWS = 256


class Medium:
    def __init__(self, links: Links, noise_mw: float, busy_mw: float) -> None:
        self._links = links
        self._air = Air.with_room(_SPARE_ROWS, links.at(0), noise_mw, busy_mw)
        self._count = 0
        self._room = _SPARE_ROWS
        # The ticks between which `_air` has the right strengths. Only a trace's ever change.
        self._steady_from, self._steady_until = links.steady_span(0)
        self._insert = for_types_of(reception.insert, self._air, 0, 0, 0, 0, 0)
        self._is_busy = for_types_of(reception.is_busy, self._air, 0, 0, 0)
        self._survival = for_types_of(reception.survival, self._air, 0, 0, 0, 0, 0)
        # When the latest transmission was announced, and how many were announced before it in that tick.
        self._announced_at = -1
        self._ties = 0
        # The end of the last transmission, and the latest tick at which one was announced before that end.
        self.busy_until = -TURNAROUND_TICKS
        self.crowded_at = -1

    def transmit(self, now: int, end: int, sender: int, rng: Random) -> None:
        """Announce a frame as its sender starts to turn round, so it is known before its first bit.

        At its end, it has had the air to itself if `crowded_at` is still before `now`.
        """
        if now < self.busy_until:
            self.crowded_at = now
        elif now > self.busy_until:
            self._count = 0
        if end > self.busy_until:
            self.busy_until = end
        if self._count == self._room:
            self._make_room(now)

        place = self._count
        if now == self._announced_at:
            # Of frames that start together any may be heard first, whatever the numbers of their nodes.
            self._ties += 1
            place -= rng.randrange(self._ties + 1)
        else:
            self._announced_at = now
            self._ties = 0
        self._insert(self._air, self._count, place, now + TURNAROUND_TICKS, end, sender)
        self._count += 1

    def is_busy(self, listener: int, now: int) -> bool:
        """The result of an assessment that ends now."""
        if not self._steady_from <= now < self._steady_until:
            self._follow_links(now)
        return self._is_busy(self._air, self._count, listener, now)

    def survival(self, start: int, end: int, sender: int, receiver: int) -> float:
        """The chance that a frame that has just ended was received, given all else on the air."""
        if not self._steady_from <= start < self._steady_until:
            self._follow_links(start)
        return self._survival(self._air, self._count, start, end, sender, receiver)

    def _follow_links(self, tick: int) -> None:
        self._air = self._air._replace(strengths=self._links.at(tick))
        self._steady_from, self._steady_until = self._links.steady_span(tick)

    def _make_room(self, now: int) -> None:
        """Forget what can no longer matter."""
        air = self._air
        recent = air.sent[air.sent["start"] >= now - MEMORY_TICKS]
        self._count = len(recent)
        self._room = 2 * len(recent) + _SPARE_ROWS
        self._air = Air.with_room(self._room, air.strengths, air.noise_mw, air.busy_mw)
        self._air.sent[: self._count] = recent
