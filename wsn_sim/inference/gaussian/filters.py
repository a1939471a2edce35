"""The Kalman filter: as a stream that takes late evidence, and over a whole recording."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, kernel_input
from wsn_sim.compiling import compiled, copy_into
from wsn_sim.errors import InputError
from wsn_sim.inference.gaussian.evidence import EXTRA_COLUMNS, evidence_of
from wsn_sim.inference.gaussian.loops import add_multiple, copy_matrix
from wsn_sim.inference.gaussian.recursion import (
    Work,
    condition_covariance,
    condition_mean,
    gather,
    predict_covariance,
    predict_mean,
)
from wsn_sim.inference.gaussian.system import Gaussians, LinearSensors, LinearSystem
from wsn_sim.inference.revision import LateEvidence

_BLOCK_NUMBERS = 2**17  # evidence that is made at a time: it stays in the processor's cache
_UNSETTLED = -1


class _History(NamedTuple):
    """The last few epochs: the belief before each, and its evidence. Epoch t is row t modulo their number."""

    means: Floats  # (history + 1, D)
    covariances: Floats  # (history + 1, D, D)
    evidence: Floats  # (history + 1, N, D + 2)


class KalmanFilter:
    """Keeps the last `history` epochs' beliefs, and filters again from the oldest whose evidence changed.

    An epoch's evidence is `rows` rows, as in `evidence.py`. Its answer is the belief about x[t], or with
    `predicts`, about x[t+1].
    """

    def __init__(self, system: LinearSystem, rows: int, history: int = 0, *, predicts: bool = False) -> None:
        states = system.states
        self._work = Work.at_start(system, rows)
        self._predicts = predicts
        self._history = _History(
            means=np.empty((history + 1, states)),
            covariances=np.empty((history + 1, states, states)),
            evidence=np.empty((history + 1, rows, states + EXTRA_COLUMNS)),
        )
        self._epoch = 0
        self._settled_count = _UNSETTLED

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Gaussians:
        """The answers for the next n epochs, from their evidence (n, ..., D + 2)."""
        answers = _room_for(len(evidence), len(self._work.dynamics))
        distinct = self.feed_into(answers, 0, evidence, late)
        return answers._replace(distinct_covariances=answers.distinct_covariances[:distinct].copy())

    def feed_into(
        self, answers: Gaussians, distinct: int, evidence: Floats, late: LateEvidence | None = None
    ) -> int:
        """`feed`, into arrays that hold `distinct` covariances so far. Returns how many they then hold."""
        shape = self._history.evidence.shape[1:]
        late = late or LateEvidence.none(*shape)
        known_at = kernel_input(late.known_at, np.int64)
        epochs = kernel_input(late.epochs, np.int64)
        ages = np.maximum(known_at, self._epoch) - epochs
        if ((ages < 0) | (ages >= len(self._history.means)) | (epochs < 0)).any():
            raise ValueError("late evidence must be of an epoch within the filter's history")
        distinct, self._settled_count = _feed(
            self._work,
            self._history,
            self._predicts,
            self._epoch,
            self._settled_count,
            np.require(evidence, float, ["C", "W"]).reshape(len(evidence), *shape),
            LateEvidence(known_at, epochs, kernel_input(late.rows, float).reshape(len(epochs), *shape)),
            answers,
            distinct,
        )
        self._epoch += len(evidence)
        return distinct


def kalman_filter(
    system: LinearSystem, sensors: LinearSensors, values: Floats, *, predicts: bool = False
) -> Gaussians:
    """Row t is the belief about x[t], or x[t+1], given readings (T, K, M) up to t. NaN is a missing one.

    >>> constant = LinearSystem(np.eye(1), np.zeros((1, 1)), np.zeros(1), np.eye(1))
    >>> gauge = LinearSensors(np.ones((1, 1, 1)), np.ones((1, 1, 1)))
    >>> kalman_filter(constant, gauge, np.array([[[2.0]], [[np.nan]], [[4.0]]])).means.ravel()
    array([1., 1., 2.])
    """
    values = checked_readings(sensors, values)
    count, readings, states = sensors.measurement.shape
    stream = KalmanFilter(system, count * readings, predicts=predicts)
    means, covariances, numbers = _room_for(len(values), states)
    distinct = 0
    step = max(_BLOCK_NUMBERS // max(count * readings * (states + EXTRA_COLUMNS), 1), 16)
    for first in range(0, len(values), step):
        block = slice(first, first + step)
        answers = Gaussians(means[block], covariances, numbers[block])
        distinct = stream.feed_into(answers, distinct, evidence_of(sensors, values[block]))
    return Gaussians(means, covariances[:distinct], numbers)


def checked_readings(sensors: LinearSensors, values: Floats) -> Floats:
    values = np.asarray(values, float)
    count, readings, _ = sensors.measurement.shape
    if values.shape[1:] != (count, readings):
        raise InputError(f"values has shape {values.shape}: it should be (T, {count}, {readings}).")
    if np.isinf(values).any():
        raise InputError("values holds an infinite reading. Give a missing one as NaN.")
    return values


def _room_for(epochs: int, states: int) -> Gaussians:
    """Memory that is never written, as for the covariances of a settled filter, costs nothing."""
    return Gaussians(
        np.empty((epochs, states)), np.empty((epochs, states, states)), np.empty(epochs, np.int64)
    )


@compiled
def _feed(
    work: Work,
    history: _History,
    predicts: bool,
    first: int,
    settled_count: int,
    fresh: Floats,
    late: LateEvidence,
    answers: Gaussians,
    distinct: int,
) -> tuple[int, int]:
    """`settled_count` is the number of rows that the covariance has settled with, or _UNSETTLED."""
    size = len(history.means)
    mean = work.predicted_mean if predicts else work.filtered_mean
    covariance = work.predicted if predicts else work.filtered
    taken = 0
    for row in range(len(fresh)):
        epoch = first + row
        oldest = epoch
        is_kept = size > 1 or len(late.epochs) > 0
        if is_kept:
            copy_matrix(fresh[row], history.evidence[epoch % size])
        while taken < len(late.epochs) and late.known_at[taken] <= epoch:
            revised = history.evidence[late.epochs[taken] % size]
            for place in range(len(revised)):
                add_multiple(1.0, late.rows[taken, place], revised[place])
            oldest = min(oldest, late.epochs[taken])
            taken += 1
        if oldest < epoch:
            copy_into(history.means[oldest % size], work.predicted_mean)
            copy_matrix(history.covariances[oldest % size], work.predicted)
            settled_count = _UNSETTLED

        is_new = distinct == 0
        for t in range(oldest, epoch + 1):
            rows = fresh[row]
            if is_kept:
                rows = history.evidence[t % size]
                copy_into(work.predicted_mean, history.means[t % size])
                copy_matrix(work.predicted, history.covariances[t % size])
            count, is_as_before = gather(work, rows, settled_count)
            if not is_as_before:
                condition_covariance(work, count)
                settled_count = count if predict_covariance(work) else _UNSETTLED
                is_new = True
            condition_mean(work, rows, count)
            predict_mean(work)

        if is_new:
            copy_matrix(covariance, answers.distinct_covariances[distinct])
            distinct += 1
        answers.covariance_numbers[row] = distinct - 1
        copy_into(mean, answers.means[row])
    return distinct, settled_count
