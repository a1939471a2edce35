"""Listens to the nodes of a log without labels, whose messages tell of many epochs."""

from typing import cast

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.within_tolerance import ToleranceScheme
from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.listening import Arrivals, EvidenceSheet
from wsn_sim.tolerance import tracking
from wsn_sim.tolerance.tracking import ANCHOR, ANCHOR_AGE, KNOWN_COLUMNS, SILENCE, TRUST, VALUE


class ToleranceListener:
    """However late a message is, it is used for the epochs that are still to be answered."""

    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        schemes = agreed.design.schemes
        self._nodes = {
            sensor: _Node(sensor, cast(ToleranceScheme, schemes[sensor])) for sensor in sensors.tolist()
        }

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        heard = dict(arrivals.where(np.flatnonzero(arrivals.has_message)).by_sensor())
        nothing = arrivals.where(np.empty(0, np.int64))
        for sensor, node in self._nodes.items():
            rows = node.follow(heard.get(sensor, nothing), sheet.first, sheet.count).reshape(sheet.count, -1)
            sheet.on_time[:, sensor, : rows.shape[1]] = rows


class _Node:
    """Turns epochs into the node's own samples, of which it takes one in `every` epochs, and back."""

    def __init__(self, sensor: int, scheme: ToleranceScheme) -> None:
        self._tracker = tracking.Tracker(scheme.tables)
        self._every = scheme.every
        self._turn = sensor % scheme.every
        self._last: Floats = np.zeros((1, len(scheme.scales), KNOWN_COLUMNS))  # the last sample answered

    def _next_sample(self, epochs: Ints | int) -> Ints:
        """The first in or after each epoch."""
        return -((self._turn - np.asarray(epochs)) // self._every)

    def follow(self, arrivals: Arrivals, first: int, count: int) -> Floats:
        """A real node counts its samples from its own boot, so a message out of turn moves the turn."""
        if self._every == 1:  # samples are epochs
            self._tracker.receive(arrivals.epochs, arrivals.known_at, arrivals.data)
            return self._tracker.answer(first, count)
        end = first + count
        parts = []
        while len(out_of_turn := np.flatnonzero((arrivals.epochs - self._turn) % self._every)):
            row = out_of_turn[0]
            moved_at = int(arrivals.known_at[row])
            self._receive(arrivals.where(np.arange(row)))
            parts.append(self._answer(first, moved_at - first))
            self._turn -= int(self._turn - arrivals.epochs[row]) % self._every
            arrivals = arrivals.where(np.arange(row, len(arrivals.epochs)))
            first = moved_at
        self._receive(arrivals)
        return np.concatenate([*parts, self._answer(first, end - first)])

    def _receive(self, arrivals: Arrivals) -> None:
        self._tracker.receive(
            self._next_sample(arrivals.epochs), self._next_sample(arrivals.known_at), arrivals.data
        )

    def _answer(self, first: int, count: int) -> Floats:
        first_sample, end_sample = self._next_sample(np.array([first, first + count])).tolist()
        sampled = np.concatenate([self._last, self._tracker.answer(first_sample, end_sample - first_sample)])
        self._last = sampled[-1:].copy()
        samples, since = np.divmod(first + np.arange(count) - self._turn, self._every)
        known = sampled[samples - first_sample + 1]
        known[..., SILENCE] *= self._every
        has_anchor = known[..., ANCHOR_AGE] > 0
        ages = (known[..., ANCHOR_AGE] - 1) * self._every + since[:, None] + 1
        known[..., ANCHOR_AGE] = np.where(has_anchor, ages, 0)

        # Between samples nothing vouches for a value, and the last sample's is the anchor.
        is_between = np.broadcast_to(since[:, None] > 0, has_anchor.shape)
        was_trusted = is_between & (known[..., TRUST] == 1)
        known[was_trusted, ANCHOR] = known[was_trusted, VALUE]
        known[..., ANCHOR_AGE] = np.where(was_trusted, since[:, None] + 1, known[..., ANCHOR_AGE])
        known[is_between, TRUST] = 0
        return known
