"""The distribution of latency, in memory that does not grow with a run."""

from typing import Any

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.units import TICKS_PER_SECOND

_DROPPED_BITS = 52 - 12  # a bin is a double's exponent and the first 12 bits of its mantissa


class Latencies:
    """A histogram with bins 0.025% wide that keeps each bin's mean, so that distinct values stay exact."""

    def __init__(self) -> None:
        self._bins = np.empty(0, np.int64)
        self._sums: Any = np.empty(0)
        self.counts: Any = np.empty(0)

    def add(self, ticks: Floats, counts: Floats | None = None) -> None:
        counts = np.ones(len(ticks)) if counts is None else counts
        bins = np.concatenate([self._bins, ticks.view(np.int64) >> _DROPPED_BITS])
        self._bins, places = np.unique(bins, return_inverse=True)
        self.counts = np.bincount(places, np.concatenate([self.counts, counts]))
        self._sums = np.bincount(places, np.concatenate([self._sums, ticks * counts]))

    @property
    def values_s(self) -> Floats:
        return self._sums / self.counts / TICKS_PER_SECOND

    def mean_s(self) -> float | None:
        return float(self._sums.sum() / TICKS_PER_SECOND / self.counts.sum()) if len(self.counts) else None

    def quantile_s(self, share: float) -> float | None:
        """Interpolated between neighbours in rank, as `numpy.quantile` does."""
        if not len(self.counts):
            return None
        rank = share * (self.counts.sum() - 1)
        neighbours = np.searchsorted(np.cumsum(self.counts), [np.floor(rank), np.ceil(rank)], "right")
        low, high = self.values_s[neighbours]
        return float(low + (high - low) * (rank % 1))
