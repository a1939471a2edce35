"""Whole numbers that stand for a vector's real ones, and how a node gets them from its readings."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.models.sensors import MISSING

_MOST_ENTRY = 2**15 - 1
_MOST_START = 2**30  # so that a sum of 32,767 entries, less the start, fits an int32
_GAIN_BITS = 30
_FINEST_UNIT = 2.0**-20  # of a step, which keeps every shift well under 64


class Grid(NamedTuple):
    """In component i, a whole number n from 0 to `top` stands for lowest[i] + n × step[i]."""

    lowest: Floats  # (r,)
    step: Floats  # (r,)
    top: int

    def nearest(self, values: Floats) -> Ints:
        """For vectors (n, R ≥ r)."""
        within = np.clip(values[:, : len(self.step)], self.lowest, self.lowest + self.step * self.top)
        return np.minimum(np.rint((within - self.lowest) / self.step), self.top).astype(np.int64)


class GridTables(NamedTuple):
    """A sum of one row for each reading, taken to a grid with no division.

    n_i = min(max(Σ readings[row, i] − starts[i], 0) × gains[i] >> shifts[i], top)
    """

    readings: Ints  # (rows, r) int16: row offsets[w] + y is reading y in slot w. Each column has its own unit
    offsets: Ints  # (W,) int32
    starts: Ints  # (r,) int32: half a step below the lowest point, so that the shift rounds to the nearest
    gains: Ints  # (r,) int32
    shifts: Ints  # (r,) uint8
    top: int

    @classmethod
    def of(cls, table: Floats, offsets: Ints, grid: Grid) -> "GridTables":
        """For sums of the rows of `table` (rows, r)."""
        starts = grid.lowest - grid.step / 2
        units = np.max(
            [np.abs(table).max(axis=0) / _MOST_ENTRY, np.abs(starts) / _MOST_START, _FINEST_UNIT * grid.step],
            axis=0,
        )
        steps_a_unit = np.minimum(units, 2 ** (_GAIN_BITS - 1) * grid.step) / grid.step
        fractions, exponents = np.frexp(steps_a_unit)
        return cls(
            readings=np.rint(table / units).astype(np.int16),
            offsets=offsets.astype(np.int32),
            starts=np.rint(starts / units).astype(np.int32),
            gains=np.rint(fractions * 2**_GAIN_BITS).astype(np.int32),
            shifts=(_GAIN_BITS - exponents).astype(np.uint8),
            top=grid.top,
        )

    @property
    def size_bytes(self) -> int:
        return sum(table.nbytes for table in self[:-1])

    @staticmethod
    def bytes_at(rank: int, rows: int, slots: int) -> int:
        """The size that they will have."""
        return (2 * rows + 4 + 4 + 1) * rank + 4 * slots

    def points(self, windows: Ints) -> Ints:
        """(n, r), for windows (n, W)."""
        points = np.zeros((len(windows), len(self.starts)), np.int64)
        tables = GridTables._make([*map(kernel_input, self[:-1]), self.top])
        _find_points(tables, kernel_input(windows, np.int32), points)
        return points


@compiled
def _find_points(tables: GridTables, windows: Ints, points: Ints) -> None:
    for row in range(len(windows)):
        point = points[row]
        for slot in range(windows.shape[1]):
            if windows[row, slot] != MISSING:
                reading = tables.readings[tables.offsets[slot] + windows[row, slot]]
                for i in range(len(point)):
                    point[i] += reading[i]
        for i in range(len(point)):
            # Nothing negative is shifted, since C leaves the result of that to the compiler.
            above = max(point[i] - tables.starts[i], 0)
            point[i] = min(above * tables.gains[i] >> tables.shifts[i], tables.top)
