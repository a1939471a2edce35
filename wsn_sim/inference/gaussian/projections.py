"""Choosing each sensor's H, so that z = H y loses the least.

A sensor that sends z is a sensor with H C and H R Hᵀ. The server's mean KL is then the rise in its steady
entropy, which is what the design lowers. For one sensor and one step the best H is the canonical
correlations of y and x (Chechik et al. 2005; Schizas, Giannakis and Luo 2007). That is one start, and a
quasi-Newton search over all sensors together finishes the job.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.inference.gaussian.steady import (
    Steady,
    conditioned,
    error_weights,
    imperfect,
    information_of,
    steady_loss,
    steady_state,
)
from wsn_sim.inference.gaussian.system import LinearSensors, LinearSystem, symmetric, whitening

_ROUNDING = 1e-13
_SWEEPS = 3  # over the sensors, each of which answers the others' latest choices
_MOST_RANDOM_STARTS = 8
_MOST_STEPS = 200
_FEWEST_STEPS = 15
_EFFORT = 4e9  # multiplications for one search, which is about a second


def projected(sensors: LinearSensors, projections: Floats) -> LinearSensors:
    """The sensors whose readings are z = H y, for H (K, r, M)."""
    noise = symmetric(projections @ sensors.noise @ projections.mT)
    measurement = projections @ sensors.measurement
    # What is left of terms that cancel is rounding. With no noise beside it, it would pass for a reading.
    measurement[np.abs(measurement) < _ROUNDING * np.abs(projections) @ np.abs(sensors.measurement)] = 0
    return LinearSensors(measurement, noise)


def principal_components(sensors: LinearSensors, covariance: Floats, rank: int) -> Floats:
    """The H (K, r, M) that keeps the most of the readings' variance, for a state with this covariance."""
    return _leading(reading_covariances(sensors, covariance), rank)


def reading_covariances(sensors: LinearSensors, covariance: Floats) -> Floats:
    """C P Cᵀ + R, (K, M, M)."""
    return sensors.measurement @ covariance @ sensors.measurement.mT + sensors.noise


@dataclass(frozen=True, eq=False)
class ProjectionProblem:
    """A system and its sensors, with a server that estimates x[t], or with `predicts`, x[t+1]."""

    system: LinearSystem
    sensors: LinearSensors
    state_covariance: Floats  # (D, D): how widely the state ranges over a run
    predicts: bool

    def best(self, rank: int, rng: np.random.Generator) -> Floats:
        """H (K, r, M). It loses nothing once r reaches M or D."""
        count, readings, states = self.sensors.measurement.shape
        if rank in (0, readings):
            return np.tile(np.eye(readings)[:rank], (count, 1, 1))
        if rank >= states:
            return self._sufficient(rank)
        evaluations = _EFFORT / (100 * states**3 + 10 * count * readings * (readings + states) ** 2 + 2e6)
        random_starts = min(int(evaluations / _MOST_STEPS), _MOST_RANDOM_STARTS)
        starts = [
            self._canonical(rank),
            principal_components(self.sensors, self.state_covariance, rank),
            *rng.standard_normal((random_starts, count, rank, readings)) @ self._whitening,
        ]
        steps = int(np.clip(evaluations / len(starts), _FEWEST_STEPS, _MOST_STEPS))
        return min((self._descend(start, steps) for start in starts), key=self.loss)

    def loss(self, projections: Floats, added_variances: Floats | None = None) -> float:
        """The steady mean KL in nats, if each number of z also gets independent noise (K, r)."""
        heard = projected(self._imperfect, projections)
        if added_variances is not None:
            added = added_variances[..., None] * np.eye(projections.shape[1])
            heard = heard._replace(noise=heard.noise + added)
        return self._excess(steady_state(self.system, information_of(heard)))

    def for_quantising(self, projections: Floats) -> Floats:
        """The same directions, mixed so that a quantiser can treat their numbers one by one.

        An error of one size costs the same in each, they are uncorrelated, and their variances fall.
        """
        heard = projected(self._imperfect, projections)
        costs = self._costs(heard, steady_state(self.system, information_of(heard)))
        # Start from unit noise, where a number that is of no use at all can be given a small cost.
        to_unit = whitening(heard.noise)
        values, vectors = np.linalg.eigh(np.linalg.inv(to_unit.mT) @ costs @ np.linalg.inv(to_unit))
        values = np.maximum(values, 1e-12 * values[:, -1:] + 1e-100)
        levelled = np.sqrt(values)[..., None] * vectors.mT @ to_unit @ projections
        spread = reading_covariances(projected(self._imperfect, levelled), self.state_covariance)
        return _leading(spread, projections.shape[1]) @ levelled

    @cached_property
    def _imperfect(self) -> LinearSensors:
        return imperfect(self.system, self.sensors)

    @cached_property
    def _exact(self) -> Steady:
        return steady_state(self.system, information_of(self._imperfect))

    @cached_property
    def _whitening(self) -> Floats:
        """(K, M, M): to readings whose surprises are independent and of one size, whatever their units."""
        surprises = reading_covariances(self._imperfect, self._exact.predicted)
        return whitening(surprises)

    def _excess(self, steady: Steady) -> float:
        return steady_loss(steady, self.predicts) - steady_loss(self._exact, self.predicts)

    def _sufficient(self, rank: int) -> Floats:
        """Rows that span those of Cᵀ R⁻¹, which carry all that the readings say."""
        to_unit = whitening(self._imperfect.noise)
        signals = to_unit @ self.sensors.measurement * np.sqrt(self.system.typical_variances)
        return np.linalg.svd(signals)[0].mT[:, :rank] @ to_unit

    def _canonical(self, rank: int) -> Floats:
        """Each sensor in turn takes the r directions that most lower tr(W P), with the others heard.

        With P the covariance given the others, they are the leading solutions h of
        C P W P Cᵀ h = λ (C P Cᵀ + R) h.
        """
        sensors = self._imperfect
        chosen = list(self._whitening)
        information = information_of(sensors)
        for _ in range(_SWEEPS):
            steady = steady_state(self.system, information)
            weights = error_weights(self.system, steady, self.predicts)
            for k in range(len(chosen)):
                sensor = sensors.only(k)
                information = information - information_of(projected(sensor, chosen[k]))
                given_others = conditioned(steady.predicted, information)
                to_unit = whitening(reading_covariances(sensor, given_others)[0])
                reach = to_unit @ sensor.measurement[0] @ given_others
                chosen[k] = _leading(reach @ weights @ reach.T, rank) @ to_unit
                information = information + information_of(projected(sensor, chosen[k]))
        return np.array(chosen)

    def _costs(self, heard: LinearSensors, steady: Steady) -> Floats:
        """G (K, r, r): raising the noise of z by E adds ½ tr(G E) to the mean KL. G = Kᵀ W K for gain K."""
        gains = np.linalg.solve(heard.noise, heard.measurement @ steady.filtered)
        return symmetric(gains @ error_weights(self.system, steady, self.predicts) @ gains.mT)

    def _descend(self, start: Floats, steps: int) -> Floats:
        """L-BFGS on H in whitened readings. With gain K, the loss has gradient Kᵀ W (K H R − P Cᵀ) in H."""
        from scipy.optimize import minimize

        sensors = projected(self._imperfect, self._whitening)

        def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
            projections = flat.reshape(start.shape)
            heard = projected(sensors, projections)
            steady = steady_state(self.system, information_of(heard))
            gains = np.linalg.solve(heard.noise, heard.measurement @ steady.filtered)
            weighted = gains @ error_weights(self.system, steady, self.predicts)
            residuals = gains.mT @ projections @ sensors.noise - steady.filtered @ sensors.measurement.mT
            return self._excess(steady), (weighted @ residuals).ravel()

        first = _orthonormal(start @ np.linalg.inv(self._whitening))
        options = {"maxfun": steps, "ftol": 1e-10, "gtol": 1e-8}
        found = minimize(loss_and_gradient, first.ravel(), jac=True, method="L-BFGS-B", options=options).x
        return _orthonormal(found.reshape(start.shape)) @ self._whitening


def _leading(matrices: Floats, rank: int) -> Floats:
    """As rows (..., r, M), the eigenvectors of symmetric matrices that have the largest eigenvalues."""
    return np.linalg.eigh(matrices)[1].mT[..., ::-1, :][..., :rank, :]


def _orthonormal(rows: Floats) -> Floats:
    return np.linalg.qr(rows.mT)[0].mT
