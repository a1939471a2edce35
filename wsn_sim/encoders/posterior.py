"""A node's posterior from one window, in integers. The codebook and the gate both start from it.

A *depth* is −log2 of a chance, so it is never negative. Units are those of fixed_point.py.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import inner
from wsn_sim.encoders.fixed_point import CHANCE_BITS, LOG_BITS, LOG_UNITS_A_NAT, as_logs, chance_of
from wsn_sim.inference.filters import floored
from wsn_sim.models.sensors import MISSING, Sensor

_MOST_SHIFT = 5
_DEEPEST_READING = (0xFFFF << _MOST_SHIFT) / LOG_UNITS_A_NAT  # 22 nats
_DEEPEST = CHANCE_BITS << LOG_BITS  # that of the least chance there is


class PosteriorTables(NamedTuple):
    """Depths in multiples of 2^shift units, with the least shift that fits, for faint evidence's sake."""

    readings: Ints  # (rows, S) uint16: row offsets[w] + y is reading y in slot w
    offsets: Ints  # (W,) int32
    prior: Ints  # (S,) uint16
    shift: int

    @classmethod
    def of(cls, sensor: Sensor, prior: Floats) -> "PosteriorTables":
        depths = as_logs(-floored(np.vstack([sensor.log_table, np.log(prior)]), _DEEPEST_READING))
        shift = next(shift for shift in range(_MOST_SHIFT + 1) if depths.max() <= 0xFFFF << shift)
        stored = np.rint(depths / 2**shift).astype(np.uint16)
        return cls(stored[:-1], sensor.offsets.astype(np.int32), stored[-1], shift)

    @property
    def size_bytes(self) -> int:
        return self.readings.nbytes + self.offsets.nbytes + self.prior.nbytes

    def for_kernels(self) -> "PosteriorTables":
        return PosteriorTables(
            kernel_input(self.readings), kernel_input(self.offsets), kernel_input(self.prior), self.shift
        )


class Posterior(NamedTuple):
    """Room for one posterior."""

    depths: Ints  # (S,): below the likeliest state. While they are summed, 32 bits hold 32,767 readings'
    chances: Ints  # (S,)

    @classmethod
    def empty(cls, tables: PosteriorTables) -> "Posterior":
        return cls(*np.empty((2, len(tables.prior)), np.int64))


@inner
def find_posterior(tables: PosteriorTables, window: Ints, posterior: Posterior) -> int:
    """Fill `posterior`, and return the chance of its likeliest state."""
    depths = posterior.depths
    chances = posterior.chances
    for x in range(len(depths)):
        depths[x] = tables.prior[x]
    for slot in range(len(window)):
        if window[slot] != MISSING:
            reading = tables.readings[tables.offsets[slot] + window[slot]]
            for x in range(len(depths)):
                depths[x] += reading[x]
    least = depths[0]
    for x in range(len(depths)):
        least = min(least, depths[x])
    total = 0
    for x in range(len(depths)):
        depths[x] = min(depths[x] - least, _DEEPEST >> tables.shift) << tables.shift
        chances[x] = chance_of(-depths[x])
        total += chances[x]
    likeliest = (1 << 2 * CHANCE_BITS) // total
    for x in range(len(depths)):
        chances[x] = chances[x] * likeliest >> CHANCE_BITS
    return likeliest
