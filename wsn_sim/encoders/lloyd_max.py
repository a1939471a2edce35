"""Levels for a fixed-length code: a scalar quantiser of least squared error for each component.

Lloyd (1982) and Max (1960) alternate two steps: put each cell's edges midway between its level and the
next ones, and move each level to the mean of its cell. Then, with n_j values in the cell of level y_j,

    squared error = Σ z² − Σ_j n_j y_j²,

so the better of two quantisers is the one that keeps more of the sum of squares.
"""

import math
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.compiling import compiled, count_at_most
from wsn_sim.encoders.trellis import SCALAR, Levels
from wsn_sim.encoders.trellis_design import MOST_LEVELS

_ROUNDS = 40
# The best levels lie between those of evenly filled cells and evenly spaced ones, so we start from a mix.
_EVENLY_FILLED = 0.7
_EVENLY_SPACED = 0.3


class _Quantiser(NamedTuple):
    points: Floats  # rising
    kept_squares: float  # Σ_j n_j y_j²


def fixed_length(vectors: Floats, bits: int) -> Levels:
    """For sample vectors (n, R) of falling variance. Each component sent has a power of two of levels."""
    quantisers = _share_bits(vectors, bits)
    counts = np.array([len(each.points) for each in quantisers], np.int64)
    shape = len(counts), 1, counts.max(initial=2)
    values = np.full(shape, np.inf)
    costs = np.full(shape, np.inf)
    for component, count in enumerate(counts):
        values[component, 0, :count] = quantisers[component].points
        costs[component, 0, :count] = math.log2(count)
    return Levels(
        next_states=SCALAR.next_states,
        sets=SCALAR.sets,
        counts=counts,
        centres=np.zeros_like(counts),
        values=values,
        costs=costs,
        price=0.0,
    )


def _share_bits(vectors: Floats, bits: int) -> list[_Quantiser]:
    """The quantisers of the components that get any. Each next bit goes to the one that gains most by it."""
    columns = np.sort(np.ascontiguousarray(vectors[:, :bits].T), axis=1)
    if len(columns) == 0:
        return []
    held = [_lloyd_max(column, 1) for column in columns]
    doubled = [_lloyd_max(column, 2) for column in columns]
    for _ in range(bits):
        gains = [then.kept_squares - now.kept_squares for now, then in zip(held, doubled, strict=True)]
        # Components are sent from the first on, so one gets its first bit only after those before it.
        sent = sum(len(each.points) > 1 for each in held)
        best = int(np.argmax(gains[: sent + 1]))
        if gains[best] <= 0:
            break
        held[best] = doubled[best]
        doubled[best] = _lloyd_max(columns[best], min(2 * len(held[best].points), MOST_LEVELS))
    return [each for each in held if len(each.points) > 1]


def _lloyd_max(ordered: Floats, count: int) -> _Quantiser:
    """`count` levels for sorted values."""
    places = (np.arange(count) + 0.5) / count
    filled = ordered[(places * len(ordered)).astype(int)]
    spaced = ordered[0] + places * np.ptp(ordered)
    points = _EVENLY_FILLED * filled + _EVENLY_SPACED * spaced
    running_sums = np.concatenate([[0], np.cumsum(ordered)])
    kept_squares = _move_to_means(ordered, running_sums, points)
    return _Quantiser(points, kept_squares)


@compiled
def _move_to_means(ordered: Floats, running_sums: Floats, points: Floats) -> float:
    """Improve `points` in place, and return the sum of squares that they keep."""
    kept_squares = 0.0
    for _ in range(_ROUNDS):
        kept_squares = 0.0
        start = 0
        for cell in range(len(points)):
            if cell == len(points) - 1:
                end = len(ordered)
            else:
                end = count_at_most(ordered, (points[cell] + points[cell + 1]) / 2)
            if end > start:
                points[cell] = (running_sums[end] - running_sums[start]) / (end - start)
                kept_squares += (end - start) * points[cell] ** 2
                start = end
    return kept_squares
