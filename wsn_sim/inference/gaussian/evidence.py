"""Evidence about a linear system, as rows that each hold one independent measurement.

A row of D + 2 numbers is a direction c, a value z and a variance r. It says that z = c·x + noise of
variance r. A row of zeros says nothing, and the sum of two rows is the measurement that their sum is. Each
sensor has rows of its own, so adding sensors' evidence loses nothing.

The information form, Cᵀ R⁻¹ y with Cᵀ R⁻¹ C, adds too. But it takes D² numbers for every message, and cannot
hold a reading that has no noise.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled, inner
from wsn_sim.inference.gaussian.loops import add_multiple, dot
from wsn_sim.inference.gaussian.system import LinearSensors

# A row's columns after its direction.
VALUE = -2
VARIANCE = -1
EXTRA_COLUMNS = 2
_ROUNDING = 1e-14  # the least share of a variance that can be told from zero, after cancelling


class _Factors(NamedTuple):
    """One sensor's noise in one epoch, as L V Lᵀ."""

    variances: Floats  # (M,): the noise's own diagonal, or -1 for a missing reading
    lower: Floats  # (M, M): L
    scaled: Floats  # (M, M): L V


def evidence_of(sensors: LinearSensors, values: Floats, added_variances: Floats | float = 0.0) -> Floats:
    """Rows (n, K, M, D + 2) for readings (n, K, M), which are NaN where missing.

    `added_variances`, (K, M) or (n, K, M), is independent noise on top of the sensors' own,
    such as a quantiser's.
    """
    _, readings, states = sensors.measurement.shape
    variances = np.maximum(np.diagonal(sensors.noise, axis1=1, axis2=2), 0) + added_variances
    rows = np.empty((*values.shape, states + EXTRA_COLUMNS))
    _fill(
        kernel_input(sensors.measurement, float),
        kernel_input(values, float),
        kernel_input(variances if variances.ndim == 3 else variances[None]),
        rows,
    )
    is_correlated = (sensors.noise * (1 - np.eye(readings))).any(axis=(1, 2))
    if is_correlated.any():
        _decorrelate(
            np.flatnonzero(is_correlated),
            kernel_input(sensors.noise, float),
            kernel_input(values, float),
            _Factors(np.empty(readings), np.empty((readings, readings)), np.empty((readings, readings))),
            rows,
        )
    return rows


@compiled
def _fill(measurement: Floats, values: Floats, variances: Floats, rows: Floats) -> None:
    sensors, readings, states = measurement.shape
    for t in range(len(values)):
        for k in range(sensors):
            for m in range(readings):
                is_present = not np.isnan(values[t, k, m])
                for i in range(states):
                    rows[t, k, m, i] = measurement[k, m, i] * is_present
                rows[t, k, m, VALUE] = values[t, k, m] if is_present else 0.0
                rows[t, k, m, VARIANCE] = variances[min(t, len(variances) - 1), k, m] if is_present else 0.0


@compiled
def _decorrelate(sensors: Ints, noise: Floats, values: Floats, factors: _Factors, rows: Floats) -> None:
    """Take from each row the part of its noise that the sensor's earlier rows predict.

    With the noise of the readings that are present as L V Lᵀ, where L is unit lower triangular and V is
    diagonal, rows become L⁻¹ [C y] and have variances V (Durbin and Koopman 2012, section 6.4.3).
    """
    readings = rows.shape[2]
    for k in sensors:
        for t in range(len(rows)):
            own = rows[t, k]
            is_as_before = t > 0
            for m in range(readings):
                given = -1.0 if np.isnan(values[t, k, m]) else own[m, VARIANCE]
                is_as_before &= given == factors.variances[m]
                factors.variances[m] = given
            if is_as_before:
                _copy_all_but_values(rows[t - 1, k], own)
            else:
                _factorise(noise[k], factors, own)
            for m in range(readings):
                predicted = 0.0
                for earlier in range(m):
                    predicted += factors.lower[m, earlier] * own[earlier, VALUE]
                own[m, VALUE] -= predicted


@inner
def _copy_all_but_values(source: Floats, target: Floats) -> None:
    for m in range(len(source)):
        for i in range(source.shape[1] - EXTRA_COLUMNS):
            target[m, i] = source[m, i]
        target[m, VARIANCE] = source[m, VARIANCE]


@inner
def _factorise(noise: Floats, factors: _Factors, rows: Floats) -> None:
    """Work out the factors, and put L⁻¹ C and V into `rows`."""
    variances, lower, scaled = factors
    states = rows.shape[1] - EXTRA_COLUMNS
    for m in range(len(rows)):
        left = variances[m]
        for earlier in range(m):
            lower[m, earlier] = 0.0
            scaled[m, earlier] = 0.0
            if variances[m] < 0 or rows[earlier, VARIANCE] == 0:
                continue
            shared = noise[m, earlier] - dot(lower[m, :earlier], scaled[earlier, :earlier])
            weight = shared / rows[earlier, VARIANCE]
            lower[m, earlier] = weight
            scaled[m, earlier] = shared
            left -= weight * shared
            add_multiple(-weight, rows[earlier, :states], rows[m, :states])
        # Where a row repeats earlier ones, all of it cancels to rounding. That must not pass for exact.
        rows[m, VARIANCE] = max(abs(left), _ROUNDING * variances[m]) if variances[m] > 0 else 0.0
