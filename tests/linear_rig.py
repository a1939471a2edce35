"""Random linear systems, and their readings."""

import numpy as np

from wsn_sim.inference.gaussian import LinearSensors, LinearSystem
from wsn_sim.inference.gaussian.system import square_root


def covariance(rng, size, rank=None):
    factor = rng.standard_normal((size, 2 * size if rank is None else rank))
    return factor @ factor.T / max(factor.shape[1], 1)


def random_model(rng, states, sensors, readings, radius=0.95, noise_rank=None, process_rank=None):
    dynamics = rng.standard_normal((states, states))
    dynamics *= radius / np.abs(np.linalg.eigvals(dynamics)).max()
    system = LinearSystem(
        dynamics, covariance(rng, states, process_rank), rng.standard_normal(states), covariance(rng, states)
    )
    noise = np.array([covariance(rng, readings, noise_rank) for _ in range(sensors)])
    return system, LinearSensors(rng.standard_normal((sensors, readings, states)), noise)


def sample(rng, system, sensors, epochs, missing=0.0):
    """States (T, D) and readings (T, K, M)."""
    start = system.initial_mean + square_root(system.initial_covariance) @ rng.standard_normal(system.states)
    states = system.walk(start, rng.standard_normal((epochs - 1, system.states)))
    normals = rng.standard_normal((epochs, *sensors.noise.shape[:2]))
    values = np.einsum("kmd,td->tkm", sensors.measurement, states)
    values += np.einsum("kmn,tkn->tkm", square_root(sensors.noise), normals)
    values[rng.random(values.shape) < missing] = np.nan
    return states, values


def by_statsmodels(system, sensors, values):
    from scipy.linalg import block_diag
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

    peer = KalmanSmoother(
        k_endog=values[0].size,
        k_states=system.states,
        design=sensors.measurement.reshape(-1, system.states),
        obs_cov=block_diag(*sensors.noise),
        transition=system.dynamics,
        selection=np.eye(system.states),
        state_cov=system.process_noise,
        tolerance=0,  # or it stops updating the covariance while that is still 1e-9 from its limit
    )
    peer.bind(values.reshape(len(values), -1).copy())
    peer.initialize_known(system.initial_mean, system.initial_covariance)
    return peer.smooth()
