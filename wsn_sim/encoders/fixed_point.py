"""Integer arithmetic for a node: logarithms, powers of two, and a filter over a few states.

Probabilities and likelihoods are multiples of 2^-30. Logarithms are to base 2, in multiples of 2^-16.
Every stored value fits 32 bits, and every product 64.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import inner

CHANCE_BITS = 30
CERTAIN = 1 << CHANCE_BITS
LOG_BITS = 16
LOG_UNITS_A_NAT = 2**LOG_BITS / math.log(2)
DEEPEST_LOG = -20 << LOG_BITS  # no epoch's evidence rules a state out by more than 2^20

_TABLE_BITS = 5  # straight lines between 33 points are within 0.02%
_POINTS = np.arange(2**_TABLE_BITS + 1) / 2**_TABLE_BITS
_HALVINGS = np.rint(CERTAIN * 2.0**-_POINTS).astype(np.int64)
_LOGS = np.rint(2**LOG_BITS * np.log2(1 + _POINTS)).astype(np.int64)


def as_chances(probabilities: Floats) -> Ints:
    return np.rint(probabilities * CERTAIN).astype(np.int64)


def as_logs(nats: Floats) -> Ints:
    return np.rint(nats * LOG_UNITS_A_NAT).astype(np.int64)


@inner
def _between(table: Ints, fraction: int, fraction_bits: int) -> int:
    rest_bits = fraction_bits - _TABLE_BITS
    point = fraction >> rest_bits
    rest = fraction - (point << rest_bits)
    return table[point] + ((table[point + 1] - table[point]) * rest >> rest_bits)


@inner
def chance_of(log: int) -> int:
    """2^log, for a logarithm that is not above zero. It is never less than one unit."""
    halvings = min(-log >> LOG_BITS, CHANCE_BITS)
    return max(_between(_HALVINGS, -log & (1 << LOG_BITS) - 1, LOG_BITS) >> halvings, 1)


@inner
def top_bit(value: int) -> int:
    """The place of the highest one in a positive number."""
    return 63 - leading_zeros(np.int64(value))  # type: ignore[call-arg]


@inner
def log_of_chance(chance: int) -> int:
    doublings = CHANCE_BITS - top_bit(chance)
    return _between(_LOGS, (chance << doublings) - CERTAIN, CHANCE_BITS) - (doublings << LOG_BITS)


@inner
def likelihoods_of(logs: Ints, likelihoods: Ints) -> None:
    """Scaled so that the largest is 1."""
    top = logs[0]
    for x in range(len(logs)):
        top = max(top, logs[x])
    for x in range(len(logs)):
        likelihoods[x] = chance_of(max(logs[x] - top, DEEPEST_LOG))


class SimpleChain(NamedTuple):
    """A chain that leaves state x with chance `leave[x]`, and lands by `land` wherever it left from.

    A step takes time in proportion to the states, where a full transition matrix would take their square.
    """

    start: Ints  # (S,)
    leave: Ints  # (S,)
    land: Ints  # (S,)


@inner
def predict(chain: SimpleChain, belief: Ints) -> None:
    moved = 0
    for x in range(len(belief)):
        leaving = belief[x] * chain.leave[x] >> CHANCE_BITS
        belief[x] -= leaving
        moved += leaving
    for x in range(len(belief)):
        belief[x] += moved * chain.land[x] >> CHANCE_BITS


@inner
def weigh(belief: Ints, likelihoods: Ints) -> None:
    """Bayes' rule. No state's chance falls below one unit, so later evidence can always bring it back."""
    total = 0
    for x in range(len(belief)):
        total += belief[x] * likelihoods[x]
    shift = max(top_bit(total) - CHANCE_BITS, 0)
    reciprocal = (1 << 2 * CHANCE_BITS + 1) // (total >> shift)
    for x in range(len(belief)):
        belief[x] = max((belief[x] * likelihoods[x] >> shift) * reciprocal >> CHANCE_BITS + 1, 1)
