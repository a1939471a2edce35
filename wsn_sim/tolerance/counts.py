"""From readings and times in their own units to the whole counts that a node works in."""

import math
from collections.abc import Sequence

import numpy as np

from wsn_sim.arrays import Floats, Ints

MISSING = -(2**31)  # in place of a count
LARGEST_COUNT = 2**31 - 1
MAX_LOG_CHANNELS = 2000
_DAY_S = 86_400
_LEAST_COUNTS = 100  # in a tolerance, so that rounding takes at most a hundredth of it
_HEADROOM = 16  # how many times the training readings' size must still fit
_FLOAT_SLACK = 1e-6  # counts. Without it, an error of exactly one tolerance could pass it in floating point


def choose_scale(tolerance: float, training: Floats) -> float:
    """Counts for each unit: the power of ten that puts 100 to 999 in a tolerance, if the readings then fit.

    >>> choose_scale(0.3, np.array([21.5]))
    1000.0
    """
    exponent = math.ceil(math.log10(_LEAST_COUNTS / tolerance) - 1e-9)
    sizes = np.abs(training[np.isfinite(training)])
    usual_size = np.median(sizes) if sizes.size else 0.0
    if usual_size > tolerance:
        exponent = min(exponent, math.floor(math.log10(LARGEST_COUNT / (_HEADROOM * usual_size))))
    return 10.0**exponent


def to_counts(values: Floats, scales: Floats) -> Ints:
    """Readings (..., C) as int32. One that is too large takes the nearest count that there is."""
    with np.errstate(over="ignore"):
        counts = np.clip(np.rint(values * scales), -LARGEST_COUNT, LARGEST_COUNT)
    return np.where(np.isnan(values), MISSING, counts).astype(np.int32)


def to_values(counts: Ints, scales: Floats) -> Floats:
    return np.where(counts == MISSING, np.nan, counts / scales)


def bounds_of(tolerances: Floats, scales: Floats) -> Ints:
    """The most counts of error that stay within each tolerance, after half a count of rounding.

    It is negative where rounding alone can pass the tolerance.
    """
    return np.floor(tolerances * scales - 0.5 - _FLOAT_SLACK).astype(np.int64)


def day_epochs(period_s: float) -> int:
    return max(round(_DAY_S / period_s), 1)


def centres_of(values: Floats, kinds: Ints) -> Floats:
    """Each channel's median (C,). One with no readings takes that of its kind."""
    is_known = ~np.isnan(values).all(axis=0)
    centres = np.zeros(len(kinds))
    centres[is_known] = np.nanmedian(values[:, is_known], axis=0)
    for channel in np.flatnonzero(~is_known):
        alike = centres[is_known & (kinds == kinds[channel])]
        centres[channel] = np.median(alike) if alike.size else 0.0
    return centres


def side_by_side(nodes: Sequence[Ints]) -> Ints:
    """Nodes' counts (T, C) as one table. A node that samples less often has fewer rows, and is padded."""
    rows = max(len(counts) for counts in nodes)
    return np.hstack(
        [np.pad(each, ((0, rows - len(each)), (0, 0)), constant_values=MISSING) for each in nodes]
    )
