"""The covariance that a Kalman filter settles to, and what a change in its evidence would cost."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.inference.gaussian.system import (
    LinearSensors,
    LinearSystem,
    standard_deviations,
    summed_powers,
    symmetric,
)

# A design needs a steady state, with inverses, whatever the system. So it takes every state to be read very
# faintly and to have a little noise, and no reading to be perfect. The filters themselves assume none of it.
_FAINTEST = 1e-8
_MOST_DOUBLINGS = 40


class Steady(NamedTuple):
    predicted: Floats  # (D, D): the covariance of x[t], before its epoch's evidence
    filtered: Floats  # (D, D): and after it


def steady_state(system: LinearSystem, information: Floats) -> Steady:
    """For evidence with the same information J = Σ Cᵀ R⁻¹ C (D, D) in every epoch.

    It solves P = A (P⁻¹ + J)⁻¹ Aᵀ + Q by doubling (Anderson and Moore 1979, section 6.7): after j rounds,
    the three matrices stand for 2ʲ epochs of the filter.
    """
    typical = system.typical_variances
    identity = np.eye(system.states)
    information = information + np.diag(_FAINTEST / typical)
    transition = system.dynamics
    gathered = information
    predicted = system.process_noise + np.diag(_FAINTEST * typical)
    for _ in range(_MOST_DOUBLINGS):
        kept = np.linalg.inv(identity + predicted @ gathered)
        more = transition @ kept @ predicted @ transition.T
        gathered = symmetric(gathered + transition.T @ gathered @ kept @ transition)
        transition = transition @ kept @ transition
        predicted = symmetric(predicted + more)
        if (np.diag(more) <= 1e-12 * np.diag(predicted)).all():
            break
    return Steady(predicted, conditioned(predicted, information))


def conditioned(covariance: Floats, information: Floats) -> Floats:
    """(P⁻¹ + J)⁻¹, without inverting P."""
    return symmetric(np.linalg.solve(np.eye(len(covariance)) + covariance @ information, covariance))


def steady_loss(steady: Steady, predicts: bool) -> float:
    """The answer's entropy, less a constant. A server's exceeds the exact filter's by the mean KL."""
    return float(np.linalg.slogdet(steady.predicted if predicts else steady.filtered)[1] / 2)


def error_weights(system: LinearSystem, steady: Steady, predicts: bool) -> Floats:
    """W (D, D): raising one epoch's filtered covariance by E adds ½ tr(W E) to the KL of all epochs together.

    An error is carried into the next epoch by F = P_filtered P_predicted⁻¹ A. So W = Σ Fᵗᵀ W₀ Fᵗ, where W₀
    weighs the error of one answer. This is the thesis's W, over the whole of the filter's memory.
    """
    dynamics = system.dynamics
    precision = np.linalg.inv(steady.predicted)
    one_answer = dynamics.T @ precision @ dynamics if predicts else np.linalg.inv(steady.filtered)
    carried = steady.filtered @ precision @ dynamics
    return summed_powers(carried.T, symmetric(one_answer))


def imperfect(system: LinearSystem, sensors: LinearSensors) -> LinearSensors:
    """The sensors, with a little noise in any direction that has none."""
    signals = sensors.measurement**2 @ system.typical_variances
    scales = standard_deviations(sensors.noise + signals[..., None] * np.eye(signals.shape[1]))[..., None]
    values, vectors = np.linalg.eigh(sensors.noise / scales / scales.mT)
    lacking = (vectors * np.maximum(_FAINTEST - values, 0)[:, None]) @ vectors.mT
    return sensors._replace(noise=sensors.noise + scales * lacking * scales.mT)


def information_of(sensors: LinearSensors) -> Floats:
    """Σ Cᵀ R⁻¹ C (D, D), for sensors whose noise is not singular."""
    states = sensors.measurement.shape[2]
    weighted = np.linalg.solve(sensors.noise, sensors.measurement)
    return symmetric(sensors.measurement.reshape(-1, states).T @ weighted.reshape(-1, states))
