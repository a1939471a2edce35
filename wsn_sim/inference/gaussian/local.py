"""A small system that one sensor can track by itself, for a node that cannot run the whole filter."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.gaussian.steady import imperfect, information_of, steady_state
from wsn_sim.inference.gaussian.system import LinearSensors, LinearSystem, square_root, symmetric, whitening

_FEWEST_STATES = 4  # unless the sensor sees fewer; otherwise two for each reading: a level and a trend
_NEW_DIRECTION = 1e-6  # the share of a row that must lie outside the earlier ones
_TYPICAL_DOUBLINGS = 10
_GAIN_STARTS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512)  # epochs
_SETTLED_WITHIN = 0.1
_MOST_GROWTH = 1e6
_LEAST_NOISE = 1e-8  # of a state's typical variance


class LocalModel(NamedTuple):
    """The sensor's own states s = T x, as a system of their own.

    They are scaled so that the sensor's settled filter has covariance I. Half the squared distance between
    two of its estimates is then the KL between them. The states that range most widely come first.
    """

    directions: Floats  # (n, D): T
    system: LinearSystem
    sensor: LinearSensors  # of one sensor


def local_model(system: LinearSystem, sensor: LinearSensors, state_covariance: Floats) -> LocalModel:
    """T spans C, C A, C A², and so on: what the sensor reads, and how that is about to change.

    Where that is all that it can ever learn, the small system is exact. Otherwise s[t+1] is regressed on
    s[t], and what the other states add to it is counted as noise.
    """
    root = square_root(_typical_covariance(system))
    measurement = sensor.measurement[0]
    # In coordinates where the state has covariance I, regression is orthogonal projection.
    dynamics = np.linalg.solve(root, system.dynamics @ root)
    basis = _krylov_rows(measurement @ root, dynamics, max(2 * len(measurement), _FEWEST_STATES))
    directions = np.linalg.solve(root.T, basis.T).T
    moved = basis @ dynamics
    unexplained = moved - moved @ basis.T @ basis
    # Without any, the small system's noise would be rounding errors, and would set its scale.
    noise = system.process_noise + np.diag(_LEAST_NOISE * system.typical_variances)
    small = LinearSystem(
        dynamics=moved @ basis.T,
        process_noise=symmetric(directions @ noise @ directions.T + unexplained @ unexplained.T),
        initial_mean=directions @ system.initial_mean,
        initial_covariance=symmetric(directions @ system.initial_covariance @ directions.T),
    )
    model = LocalModel(directions, small, sensor._replace(measurement=(measurement @ root @ basis.T)[None]))
    return _in_standard_form(model._replace(sensor=imperfect(small, model.sensor)), state_covariance)


class Gains(NamedTuple):
    """A filter's gains as a short table. Which row applies depends on how many epochs it has seen."""

    gains: Floats  # (rows, n, M)
    ends: Ints  # (rows − 1,): the count at which each row gives way to the next
    variances: Floats  # (rows, n): of the filter's error, in the row's first epoch


def gain_table(model: LocalModel, present_share: float) -> Gains:
    """The best gain at ever wider intervals, until the error has settled, and then the settled gain.

    A missing reading's surprise counts as zero. With each one present with chance p, and S = G P Gᵀ + R, the
    best fixed gain is K = P Gᵀ (p S + (1 − p) diag S)⁻¹. `model` has the noise R / p.
    """
    system = model.system
    measurement = model.sensor.measurement[0]
    noise = model.sensor.noise[0] * present_share
    # An epoch with no reading at all is not counted, so p is the chance given that there is one.
    chance = present_share / (1 - (1 - present_share) ** len(noise))
    predicted = system.initial_covariance
    gains = []
    variances = []
    for count in range(_GAIN_STARTS[-1]):
        surprises = measurement @ predicted @ measurement.T + noise
        used = chance * surprises + (1 - chance) * np.diag(np.diag(surprises))
        shared = predicted @ measurement.T
        if count in _GAIN_STARTS:
            gains.append(shared @ (to_unit := whitening(used)).T @ to_unit)
        gain = gains[-1]
        filtered = symmetric(predicted + chance * gain @ (used @ gain.T - 2 * shared.T))
        if count in _GAIN_STARTS:
            variances.append(np.diag(filtered))
            if np.abs(variances[-1] - 1).max() < _SETTLED_WITHIN:
                break
        predicted = system.dynamics @ filtered @ system.dynamics.T + system.process_noise
    # A weak reading makes up for those that are missing. A sharp one would overshoot.
    settled = np.linalg.solve(model.sensor.noise[0], measurement).T
    sharpness = np.clip(np.diag(measurement @ settled), 0, 1)
    gains.append(settled / (present_share + (1 - present_share) * sharpness))
    variances.append(np.ones(system.states))
    return Gains(np.array(gains), np.array(_GAIN_STARTS[1 : len(gains)]), np.array(variances))


def _typical_covariance(system: LinearSystem) -> Floats:
    """What the noise builds up in a thousand epochs, or in fewer if the system grows fast. Never singular."""
    typical = system.typical_variances
    covariance = system.process_noise + np.diag(1e-6 * typical)
    dynamics = system.dynamics
    for _ in range(_TYPICAL_DOUBLINGS):
        longer = covariance + dynamics @ covariance @ dynamics.T
        if (np.diag(longer) > _MOST_GROWTH * typical).any():
            break
        covariance = longer
        dynamics = dynamics @ dynamics
    return covariance


def _krylov_rows(first_rows: Floats, matrix: Floats, most: int) -> Floats:
    """Orthonormal rows that span the first rows, then their products with the matrix, and so on (Arnoldi)."""
    basis = np.empty((0, len(matrix)))
    waiting = list(first_rows)
    while waiting and len(basis) < most:
        row = waiting.pop(0)
        rest = row
        for _ in range(2):  # once more takes out the first pass's rounding
            rest = rest - basis @ rest @ basis
        if np.linalg.norm(rest) > _NEW_DIRECTION * np.linalg.norm(row):
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
            waiting.append(basis[-1] @ matrix)
    return basis if len(basis) else np.eye(1, len(matrix))


def _in_standard_form(model: LocalModel, state_covariance: Floats) -> LocalModel:
    system = model.system
    settled = steady_state(system, information_of(model.sensor)).filtered
    to_unit = whitening(settled)
    spread = to_unit @ model.directions @ state_covariance @ model.directions.T @ to_unit.T
    forth = np.linalg.eigh(spread)[1].T[::-1] @ to_unit
    back = np.linalg.inv(forth)
    changed = LinearSystem(
        dynamics=forth @ system.dynamics @ back,
        process_noise=symmetric(forth @ system.process_noise @ forth.T),
        initial_mean=forth @ system.initial_mean,
        initial_covariance=symmetric(forth @ system.initial_covariance @ forth.T),
    )
    sensor = model.sensor._replace(measurement=model.sensor.measurement @ back)
    return LocalModel(forth @ model.directions, changed, sensor)
