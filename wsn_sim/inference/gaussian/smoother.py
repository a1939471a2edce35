"""The Kalman smoother: each epoch's belief given every epoch's evidence.

Going back in time, it keeps all that later epochs say about x[t] as D rows of evidence, U x = z + unit noise,
and conditions the filter's belief on them (the two-filter form, with a square-root information filter as in
Bierman 1977). With x[t+1] = A x[t] + L w, a step back rotates

    ⎡ I     0     0 ⎤        ⎡ ·   ·    ·  ⎤
    ⎣ U L   U A   z ⎦   to   ⎣ 0   U'   z' ⎦

and so drops w. Nothing is inverted. The usual form of Rauch, Tung and Striebel inverts the predicted
covariance, and blows up on systems with no process noise.
"""

import math
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.compiling import compiled, copy_into, inner
from wsn_sim.inference.gaussian.evidence import EXTRA_COLUMNS, VALUE, VARIANCE, evidence_of
from wsn_sim.inference.gaussian.filters import KalmanFilter, checked_readings
from wsn_sim.inference.gaussian.loops import copy_matrix, multiply
from wsn_sim.inference.gaussian.recursion import Work, condition_covariance, condition_mean, gather
from wsn_sim.inference.gaussian.system import Gaussians, LinearSensors, LinearSystem, square_root

_SHARPEST = 1e-20  # unit noise cannot say "none", so a row's variance is at least this share of its signal's


class _Backward(NamedTuple):
    typical_variances: Floats  # (D,)
    step: Floats  # (D + 1, 2 D + 1): takes [U z] to [U L, U A, z]
    later: Floats  # (D, D + 1): [U z], with U upper triangular
    # Scratch.
    row: Floats  # (D + 1,)
    stepped: Floats  # (D, 2 D + 1)
    triangle: Floats  # (2 D, 2 D + 1)
    rows: Floats  # (D, D + 2)

    @classmethod
    def at_end(cls, system: LinearSystem) -> "_Backward":
        states = system.states
        step = np.zeros((states + 1, 2 * states + 1))
        step[:-1, :-1] = np.hstack([square_root(system.process_noise), system.dynamics])
        step[-1, -1] = 1
        return cls(
            typical_variances=np.array(system.typical_variances),
            step=step,
            later=np.zeros((states, states + 1)),
            row=np.empty(states + 1),
            stepped=np.empty((states, 2 * states + 1)),
            triangle=np.empty((2 * states, 2 * states + 1)),
            rows=np.ones((states, states + EXTRA_COLUMNS)),
        )


def kalman_smoother(system: LinearSystem, sensors: LinearSensors, values: Floats) -> Gaussians:
    """Row t is the belief about x[t] given all the readings (T, K, M). NaN is a missing one."""
    return smooth(system, evidence_of(sensors, checked_readings(sensors, values)))


def smooth(system: LinearSystem, evidence: Floats) -> Gaussians:
    """The same, from rows of evidence (T, ..., D + 2)."""
    rows = np.ascontiguousarray(evidence, float).reshape(len(evidence), -1, system.states + EXTRA_COLUMNS)
    filtered = KalmanFilter(system, rows.shape[1]).feed(rows)
    means = filtered.means
    covariances = filtered.covariances
    _sweep_back(Work.at_start(system, system.states), _Backward.at_end(system), rows, means, covariances)
    return Gaussians(means, covariances, np.arange(len(means)))


@compiled
def _sweep_back(work: Work, back: _Backward, evidence: Floats, means: Floats, covariances: Floats) -> None:
    """`means` and `covariances` come in filtered, and go out smoothed."""
    for t in range(len(evidence) - 2, -1, -1):
        _take_in(back, evidence[t + 1])
        _step_back(back)
        for i in range(len(back.later)):
            copy_into(back.later[i], back.rows[i])  # every variance stays 1
        count, _ = gather(work, back.rows, 0)
        copy_into(means[t], work.predicted_mean)
        copy_matrix(covariances[t], work.predicted)
        condition_covariance(work, count)
        condition_mean(work, back.rows, count)
        copy_into(work.filtered_mean, means[t])
        copy_matrix(work.filtered, covariances[t])


@inner
def _take_in(back: _Backward, rows: Floats) -> None:
    states = len(back.later)
    for place in range(len(rows)):
        copy_into(rows[place, :states], back.row)
        back.row[states] = rows[place, VALUE]
        _to_unit_noise(back.row, rows[place, VARIANCE], back.typical_variances)
        _absorb(back.row, back.later)


@inner
def _step_back(back: _Backward) -> None:
    states = len(back.later)
    multiply(back.later, back.step, back.stepped)
    for i in range(2 * states):
        for j in range(2 * states + 1):
            back.triangle[i, j] = 1.0 if i == j and i < states else 0.0
    for i in range(states):
        _absorb(back.stepped[i], back.triangle)
    for i in range(states):
        copy_into(back.triangle[states + i, states:], back.later[i])
        # An unstable state with no noise would otherwise be known ever more sharply, until that overflows.
        _to_unit_noise(back.later[i], 1.0, back.typical_variances)


@inner
def _to_unit_noise(row: Floats, variance: float, typical_variances: Floats) -> None:
    signal = 0.0
    for i in range(len(typical_variances)):
        signal += row[i] ** 2 * typical_variances[i]
    factor = 1 / math.sqrt(max(variance, _SHARPEST * signal)) if signal > 1e-200 else 0.0
    for i in range(len(row)):
        row[i] *= factor


@inner
def _absorb(row: Floats, triangle: Floats) -> None:
    """Rotate a row into an upper triangle, one entry at a time (Givens). The row is overwritten."""
    for j in range(len(triangle)):
        length = math.sqrt(triangle[j, j] ** 2 + row[j] ** 2)
        if row[j] == 0 or length < 1e-150:
            continue
        cosine = triangle[j, j] / length
        sine = row[j] / length
        kept = triangle[j, j:]
        rest = row[j:]
        for i in range(len(rest)):
            before = kept[i]
            kept[i] = cosine * before + sine * rest[i]
            rest[i] = cosine * rest[i] - sine * before
