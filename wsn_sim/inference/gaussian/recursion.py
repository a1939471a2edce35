"""One epoch of the Kalman filter, compiled: condition a belief on rows of evidence, then predict.

Rows are independent, so they are taken one at a time and no matrix is inverted (Durbin and Koopman 2012,
section 6.4). For a row with direction c, value z and variance r, and a belief with mean m and covariance P:

    u = P c        s = c·u + r        k = u / s        P ← P − k uᵀ        m ← m + k (z − c·m)

and the prediction is m ← A m, P ← A P Aᵀ + Q. The gains k do not depend on the values, so the covariance's
half of the work is apart from the mean's, and is skipped once the covariance has settled.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import copy_into, inner
from wsn_sim.inference.gaussian.evidence import EXTRA_COLUMNS, VALUE, VARIANCE
from wsn_sim.inference.gaussian.loops import (
    add_multiple,
    copy_matrix,
    dot,
    mirror,
    multiply,
    smaller_matrix,
)
from wsn_sim.inference.gaussian.system import LARGEST, LinearSystem

_GROUP = 32  # rows whose changes to P are made together, as one matrix product
_BAND = 32  # rows of A P Aᵀ that are worked out together
_SETTLED_WITHIN = 4e-15  # the change in a covariance, against its standard deviations, that is only rounding
_SHARP_FROM = 1e10  # a row that shrinks a variance this many times leaves rounding errors that matter
_ROUNDING_PER_STATE = 1e-15  # a bound on those errors, as a share of the variances before


class Work(NamedTuple):
    """The system, the belief that the filter has reached, and the room that it works in."""

    dynamics: Floats  # (D, D)
    process_noise: Floats
    filtered_mean: Floats  # (D,)
    filtered: Floats  # (D, D): the covariance given this epoch's evidence
    predicted_mean: Floats  # (D,)
    predicted: Floats  # (D, D): the covariance of the next epoch's state
    # The rows that said something, in the epoch for which the covariances were last worked out.
    places: Ints  # (N,): where they stand among the epoch's rows
    directions: Floats  # (N, D)
    variances: Floats  # (N,)
    gains: Floats  # (N, D)
    # Scratch.
    spreads: Floats  # (_GROUP, D): u for each row of a group
    diagonal: Floats  # (D,)
    half_product: Floats  # (D, D)
    product: Floats  # (D, D)

    @classmethod
    def at_start(cls, system: LinearSystem, rows: int) -> "Work":
        states = system.states
        return cls(
            dynamics=np.array(system.dynamics, float, order="C"),
            process_noise=np.array(system.process_noise, float, order="C"),
            filtered_mean=np.empty(states),
            filtered=np.empty((states, states)),
            predicted_mean=np.array(system.initial_mean, float),
            predicted=np.array(system.initial_covariance, float, order="C"),
            places=np.empty(rows, np.int64),
            directions=np.empty((rows, states)),
            variances=np.empty(rows),
            gains=np.empty((rows, states)),
            spreads=np.empty((_GROUP, states)),
            diagonal=np.empty(states),
            half_product=np.empty((states, states)),
            product=np.empty((states, states)),
        )


@inner
def gather(work: Work, rows: Floats, count_before: int) -> tuple[int, bool]:
    """Keep the rows (N, D + 2) that say something: how many, and whether only their values are new."""
    states = rows.shape[1] - EXTRA_COLUMNS
    count = 0
    is_as_before = True
    for place in range(len(rows)):
        says_something = False
        for i in range(states):
            says_something |= rows[place, i] != 0
        if not says_something:
            continue
        for i in range(states):
            is_as_before &= work.directions[count, i] == rows[place, i]
            work.directions[count, i] = rows[place, i]
        is_as_before &= work.variances[count] == rows[place, VARIANCE]
        work.variances[count] = rows[place, VARIANCE]
        work.places[count] = place
        count += 1
    return count, is_as_before and count == count_before


@inner
def condition_covariance(work: Work, count: int) -> None:
    """The gains and the filtered covariance, from the predicted one and the first `count` gathered rows."""
    copy_matrix(work.predicted, work.filtered)
    for first in range(0, count, _GROUP):
        _condition(work, first, min(first + _GROUP, count))
    mirror(work.filtered)


@inner
def condition_mean(work: Work, rows: Floats, count: int) -> None:
    mean = work.filtered_mean
    copy_into(work.predicted_mean, mean)
    for row in range(count):
        innovation = rows[work.places[row], VALUE] - dot(work.directions[row], mean)
        add_multiple(_within(innovation, 4 * LARGEST), work.gains[row], mean)


@inner
def predict_mean(work: Work) -> None:
    for i in range(len(work.dynamics)):
        work.predicted_mean[i] = _within(dot(work.dynamics[i], work.filtered_mean), LARGEST)


@inner
def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inner
def _condition(work: Work, first: int, end: int) -> None:
    """Take in a group of rows. P changes once, at the end, so each u is corrected for the rows before it.

    Subtracting k uᵀ leaves an error of about 1e-16 of P as it was. After a row with next to no noise, that
    could be a negative variance. So such a row, and P's diagonal, get a bound on the error added to them.
    """
    covariance = work.filtered
    states = len(covariance)
    directions = work.directions[first:end]
    gains = work.gains[first:end]
    spreads = work.spreads[: end - first]
    for i in range(states):
        work.diagonal[i] = covariance[i, i]
    multiply(directions, covariance, spreads)

    rounding = 0.0
    for row in range(end - first):
        for earlier in range(row):
            add_multiple(-dot(gains[earlier], directions[row]), spreads[earlier], spreads[row])
        explained = 0.0
        magnitude = 0.0
        for i in range(states):
            explained += directions[row, i] * spreads[row, i]
            magnitude += directions[row, i] ** 2 * work.diagonal[i]
        noise = work.variances[first + row]
        if magnitude > _SHARP_FROM * noise:
            rounding = _ROUNDING_PER_STATE * states
            noise += rounding * magnitude
        total = max(explained, 0.0) + noise
        precision = 1 / total if total > 1e-300 else 0.0  # an exact reading of what is known exactly
        for i in range(states):
            gains[row, i] = spreads[row, i] * precision

    multiply(gains.T, spreads, work.product)
    for i in range(states):
        for j in range(states):
            covariance[i, j] -= work.product[i, j]
        covariance[i, i] = min(max(covariance[i, i], 0.0), work.diagonal[i]) + rounding * work.diagonal[i]
    if rounding:
        _make_positive(covariance, work.product)


@inner
def predict_covariance(work: Work) -> bool:
    """Says whether the predicted covariance came back as it was."""
    covariance = work.predicted
    states = len(covariance)
    multiply(work.dynamics, work.filtered, work.half_product)
    has_settled = True
    largest = 0.0
    smallest = 0.0
    # The product is symmetric, so each band of its rows is needed only as far as the diagonal.
    for first in range(0, states, _BAND):
        end = min(first + _BAND, states)
        band = smaller_matrix(work.product, end - first, end)
        multiply(work.half_product[first:end], work.dynamics[:end].T, band)
        for i in range(first, end):
            work.diagonal[i] = band[i - first, i] + work.process_noise[i, i]
            largest = max(largest, work.diagonal[i])
            smallest = min(smallest, work.diagonal[i])
            allowed = _SETTLED_WITHIN**2 * work.diagonal[i]
            for j in range(i + 1):
                entry = band[i - first, j] + work.process_noise[i, j]
                has_settled &= (entry - covariance[i, j]) ** 2 <= allowed * work.diagonal[j]
                covariance[i, j] = entry
    mirror(covariance)
    if smallest < 0 or largest > LARGEST**2:
        _make_positive(covariance, work.product)
        _rein_in(covariance)
    return has_settled


@inner
def _make_positive(covariance: Floats, root: Floats) -> None:
    """Rebuild a covariance from a Cholesky factor whose rows are cut short where they outgrow its diagonal.

    One that was positive stays as it was. Any other would feed on its own negative part, and overflow.
    """
    for i in range(len(covariance)):
        left = max(covariance[i, i], 0.0)
        for j in range(i):
            shared = covariance[i, j] - dot(root[i, :j], root[j, :j])
            root[i, j] = _within(shared / root[j, j], np.sqrt(left)) if root[j, j] > 0 else 0.0
            left = max(left - root[i, j] ** 2, 0.0)
        root[i, i] = np.sqrt(left)
        for j in range(i + 1):
            covariance[i, j] = dot(root[i, : j + 1], root[j, : j + 1])
    mirror(covariance)


@inner
def _rein_in(covariance: Floats) -> None:
    """Scale down the states whose spread has passed LARGEST. The belief about the others does not change."""
    for i in range(len(covariance)):
        if covariance[i, i] > LARGEST**2:
            factor = LARGEST / np.sqrt(covariance[i, i])
            for j in range(len(covariance)):
                covariance[i, j] *= factor
                covariance[j, i] *= factor
