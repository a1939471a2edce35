"""What a listener is given, and where it puts the evidence that it makes of it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from wsn_sim.arrays import Bools, Bytes, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.inference.revision import LateEvidence


class Arrivals(NamedTuple):
    """Records that were read from frames, in order of `known_at` and then of arrival."""

    known_at: Ints  # the first epoch whose estimate can use each
    epochs: Ints
    sensors: Ints
    tags: Ints
    counters: Ints  # the link layer's count of frames where that stands in for tags, or else NO_COUNTER
    has_message: Bools
    contributors: Ints  # 1, or the number of messages in a sum
    bits: Ints  # of the message; where its code does not say where it ends, up to the frame's end
    data: Bytes  # (n, width)

    def where(self, rows: Ints) -> "Arrivals":
        return Arrivals._make(column.take(rows, axis=0) for column in self)

    def joined(self, later: "Arrivals") -> "Arrivals":
        width = max(self.data.shape[1], later.data.shape[1])
        parts = [
            part._replace(data=np.pad(part.data, ((0, 0), (0, width - part.data.shape[1]))))
            for part in (self, later)
        ]
        return Arrivals._make(map(np.concatenate, zip(*parts, strict=True)))

    def by_sensor(self) -> Iterator[tuple[int, "Arrivals"]]:
        """Each sensor that has any, with its own in their order."""
        small = np.min_scalar_type(self.sensors.max(initial=0))  # NumPy sorts short integers by radix
        ordered = self.where(np.argsort(self.sensors.astype(small), kind="stable"))
        starts = np.flatnonzero(np.diff(ordered.sensors, prepend=-1)).tolist()
        for start, end in pairwise([*starts, len(ordered.sensors)]):
            yield int(ordered.sensors[start]), Arrivals._make(column[start:end] for column in ordered)


class EvidenceSheet:
    """The evidence that becomes known at the deadlines of epochs `first` to `first + count - 1`."""

    def __init__(self, first: int, count: int, shape: tuple[int, int], history: int) -> None:
        self.first = first
        self.count = count
        self.on_time = np.zeros((count, *shape))
        self._ages = history + 1
        self._late: list[_LateRows] = []

    def add(self, known_at: Ints, epochs: Ints, site: int, rows: Floats) -> None:
        """Row i (width,) adds to the evidence about `site` in `epochs[i]`, from deadline `known_at[i]` on."""
        if (is_late := known_at > epochs).any():
            pairs = known_at[is_late] * self._ages + (known_at - epochs)[is_late]
            self._late.append(_LateRows(pairs, site, rows[is_late]))
        _add_rows(self.on_time, np.where(is_late, -1, epochs - self.first), site, kernel_input(rows, float))

    def late(self) -> LateEvidence:
        """A row for each deadline and earlier epoch that got more evidence."""
        pairs = np.unique(np.concatenate([np.empty(0, np.int64), *(part.pairs for part in self._late)]))
        rows = np.zeros((len(pairs), *self.on_time.shape[1:]))
        for part in self._late:
            _add_rows(rows, np.searchsorted(pairs, part.pairs), part.site, kernel_input(part.rows, float))
        known_at, ages = np.divmod(pairs, self._ages)
        return LateEvidence(known_at, known_at - ages, rows)


class _LateRows(NamedTuple):
    pairs: Ints  # the deadline and the age, as one number that sorts by deadline
    site: int
    rows: Floats


class Listener(Protocol):
    """Turns what some sensors sent, or did not send, into evidence. Made from a design and sensors."""

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        """Called for each block in order, with the records of all sensors that become known in it."""


@compiled
def _add_rows(totals: Floats, places: Ints, site: int, rows: Floats) -> None:
    for row in range(len(places)):
        if places[row] >= 0:
            for x in range(rows.shape[1]):
                totals[places[row], site, x] += rows[row, x]
