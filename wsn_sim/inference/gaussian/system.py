"""A linear dynamical system, its sensors, and normal beliefs about its state."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled

# An unstable system outgrows any float. States, means and standard deviations stop here, which leaves room
# for the squares that scores and their intervals take.
LARGEST = 1e60
_STABLE_BELOW = 1 - 1e-9  # eigenvalues of modulus 1 are computed a little to either side of it


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """x[t+1] = A x[t] + noise, with normal noise and a normal x[0]. Either covariance may be singular."""

    dynamics: Floats  # (D, D): A
    process_noise: Floats  # (D, D): Q, the noise's covariance
    initial_mean: Floats  # (D,)
    initial_covariance: Floats  # (D, D)

    @property
    def states(self) -> int:
        return len(self.dynamics)

    @cached_property
    def typical_variances(self) -> Floats:
        """For each state (D,), a variance above zero in its own units, to say what counts as small.

        It is that of one step's noise. A state with no noise of its own takes what reaches it from the
        others, or failing that its initial variance.
        """
        typical = np.diag(self.process_noise)
        for source in (np.zeros(self.states), np.diag(self.initial_covariance)):
            typical = np.where(typical > 0, typical, source)
            for _ in range(self.states):
                if typical.all():
                    return typical
                typical = np.where(typical > 0, typical, self.dynamics**2 @ typical)
        return np.where(typical > 0, typical, 1.0)

    def after(self, epochs: int) -> "LinearSystem":
        """The same system, started from the distribution of x[epochs]. It takes log₂(epochs) doublings."""
        mean = self.initial_mean
        covariance = self.initial_covariance
        dynamics = self.dynamics
        noise = self.process_noise
        while epochs:
            if epochs & 1:
                mean = np.clip(dynamics @ mean, -LARGEST, LARGEST)
                covariance = _reined_in(dynamics @ covariance @ dynamics.T + noise)
            noise = _reined_in(dynamics @ noise @ dynamics.T + noise)
            dynamics = np.clip(dynamics @ dynamics, -LARGEST, LARGEST)
            epochs >>= 1
        return replace(self, initial_mean=mean, initial_covariance=covariance)

    def sampled(self, every: int, first: int) -> "LinearSystem":
        """The system whose steps are this one's epochs `first`, `first + every`, and so on."""
        from_rest = replace(self, initial_covariance=np.zeros_like(self.dynamics)).after(every)
        with np.errstate(over="ignore", invalid="ignore"):
            dynamics = np.nan_to_num(np.linalg.matrix_power(self.dynamics, every)).clip(-LARGEST, LARGEST)
        return replace(self.after(first), dynamics=dynamics, process_noise=from_rest.initial_covariance)

    def walk(self, start: Floats, normals: Floats) -> Floats:
        """The path (n + 1, D) from `start`, driven by standard normal draws (n, D)."""
        path = np.vstack([start, normals @ self._noise_root.T])
        _walk(kernel_input(self.dynamics, float), path)
        return path

    @cached_property
    def _noise_root(self) -> Floats:
        return square_root(self.process_noise)


class LinearSensors(NamedTuple):
    """Sensor k reads y = C[k] x + noise. Different sensors' noises are independent."""

    measurement: Floats  # (K, M, D): C
    noise: Floats  # (K, M, M): R, the noise's covariance, which may be singular

    def only(self, number: int) -> "LinearSensors":
        return LinearSensors(self.measurement[number : number + 1], self.noise[number : number + 1])


class Gaussians(NamedTuple):
    """A normal belief for each of n epochs. Once a filter has settled, its epochs share one covariance."""

    means: Floats  # (n, D)
    distinct_covariances: Floats  # (U, D, D)
    covariance_numbers: Ints  # (n,): which of those is each epoch's

    @property
    def covariances(self) -> Floats:
        """(n, D, D)."""
        return self.distinct_covariances[self.covariance_numbers]

    @property
    def variances(self) -> Floats:
        """(n, D)."""
        return np.diagonal(self.distinct_covariances, axis1=1, axis2=2)[self.covariance_numbers]


def stationary_covariance(dynamics: Floats, process_noise: Floats) -> Floats | None:
    """The P with P = A P Aᵀ + Q that the state settles to, or None if it settles to none.

    >>> stationary_covariance(np.array([[0.6]]), np.array([[0.64]])).round(9)
    array([[1.]])
    """
    return summed_powers(dynamics, process_noise) if is_stable(dynamics) else None


def is_stable(dynamics: Floats) -> bool:
    return bool(np.abs(np.linalg.eigvals(dynamics)).max() < _STABLE_BELOW)


def summed_powers(matrix: Floats, term: Floats) -> Floats:
    """The sum over t ≥ 0 of Aᵗ Q Aᵗᵀ for a stable A, by doubling the number of terms (Smith 1968).

    Every partial sum is positive semi-definite, which the answer of a direct solver need not be.
    """
    total = term
    for _ in range(64):
        more = matrix @ total @ matrix.T
        total = total + more
        if (np.diag(more) <= 1e-17 * np.diag(total)).all() or np.abs(more).max() > LARGEST:
            break
        matrix = matrix @ matrix
    return symmetric(total)


def symmetric(matrices: Floats) -> Floats:
    return (matrices + matrices.mT) / 2


def standard_deviations(covariances: Floats) -> Floats:
    """Each variable's (..., D), for scaling covariances (..., D, D) by. A constant has 1."""
    variances = np.diagonal(covariances, axis1=-2, axis2=-1)
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def square_root(covariances: Floats) -> Floats:
    """An L with L Lᵀ equal to each covariance (..., D, D), which may be singular and in mixed units."""
    scales = standard_deviations(covariances)[..., None]
    values, vectors = np.linalg.eigh(covariances / scales / scales.mT)
    # The root of an eigenvalue that is only rounding would be 1e-8: noise where the model has none.
    values = np.where(values > 1e-14 * values[..., -1:], values, 0.0)
    return scales * (vectors * np.sqrt(values)[..., None, :]) @ vectors.mT


def whitening(covariances: Floats) -> Floats:
    """A W with W P Wᵀ = I for each P (..., D, D). A direction that rounding has swamped counts as tiny."""
    scales = standard_deviations(covariances)[..., None]
    values, vectors = np.linalg.eigh(covariances / scales / scales.mT)
    return (vectors / np.sqrt(np.maximum(np.abs(values), 1e-14))[..., None, :] / scales).mT


def _reined_in(covariance: Floats) -> Floats:
    factors = np.minimum(LARGEST / standard_deviations(covariance), 1)
    return symmetric(covariance * np.outer(factors, factors))


@compiled
def _walk(dynamics: Floats, path: Floats) -> None:
    """Rows after the first come in as the noise, and go out as the states."""
    for t in range(1, len(path)):
        for i in range(len(dynamics)):
            state = path[t, i]
            for j in range(len(dynamics)):
                state += dynamics[i, j] * path[t - 1, j]
            path[t, i] = min(max(state, -LARGEST), LARGEST)
