"""The bins of a column of numbers. `fit` bins as a node does, by comparing whole counts."""

import math
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.tolerance.counts import LARGEST_COUNT, to_counts

_HEADROOM = 256  # a reading so many times the largest edge must still fit 32 bits
_TINY_EDGE = 1e-30  # a sensor that never fired has an edge just above zero


class Bins(NamedTuple):
    """Edges for a node, whose reading is the count round(value × scale).

    >>> Bins.of(np.array([20.5, 25.03]))
    Bins(scale=100000.0, thresholds=array([2050000, 2503000]))
    """

    scale: float
    thresholds: Ints  # the least count of each bin but the first

    @classmethod
    def of(cls, edges: Floats) -> "Bins":
        largest = float(np.abs(edges).max(initial=0))
        size = largest if largest > _TINY_EDGE else 1.0
        scale = 10.0 ** math.floor(math.log10(LARGEST_COUNT / _HEADROOM / size))
        nearest = np.rint(edges * scale)
        # A value on an edge is in the upper bin, so the edge is compared as the number that a log would hold.
        return cls(scale, (nearest + (nearest / scale < edges)).astype(np.int64))

    def counts(self, values: Floats) -> Ints:
        return to_counts(values, np.array(self.scale))

    def symbols(self, values: Floats) -> Ints:
        return np.searchsorted(self.thresholds, self.counts(values), side="right")


def bin_edges(values: Floats, states: Ints, bins: int) -> Floats:
    """Edges of up to `bins` bins of like weight, where each state's rows weigh the same in all.

    Plain quantiles would spend most bins on the commonest state. A value that fills more than a bin, such
    as the zero of a dark room, gets one bin and leaves the others to the rest.

    >>> bin_edges(np.array([0, 0, 0, 0, 0, 0, 1, 2, 3, 4.0]), np.zeros(10, int), 3)
    array([0.5, 2.5])
    """
    known: Bools = ~np.isnan(values) & (states >= 0)
    states = states[known]
    levels, places = np.unique(values[known], return_inverse=True)
    weights = np.bincount(places, 1 / np.bincount(states)[states])
    # No edge may part values that a node cannot tell apart, such as the 0 and 4e-19 of a computed column.
    rough = Bins.of(_edges_between(levels, weights, bins))
    levels, places = np.unique(rough.counts(levels) / rough.scale, return_inverse=True)
    return _edges_between(levels, np.bincount(places, weights), bins)


def _edges_between(levels: Floats, weights: Floats | Ints, bins: int) -> Floats:
    """`levels` are the distinct values, rising."""
    if len(levels) < 2:
        return np.nextafter(levels, np.inf)  # a second bin, for a sensor that never fired in training
    midpoints = levels[:-1] / 2 + levels[1:] / 2
    if len(levels) <= bins:
        return midpoints
    below = np.cumsum(weights)
    cuts = []
    first = 0
    for bins_left in range(bins, 1, -1):
        if first < len(midpoints):
            filled = below[first - 1] if first else 0
            goal = filled + (below[-1] - filled) / bins_left
            cuts.append(first + int(np.abs(below[first:-1] - goal).argmin()))
            first = cuts[-1] + 1
    return midpoints[cuts]
