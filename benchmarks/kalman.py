"""The Kalman filter beside statsmodels and filterpy, on one core, from readings to every epoch's belief."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from filterpy.kalman import predict, update
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

from wsn_sim.inference.gaussian import LinearSensors, LinearSystem, kalman_filter
from wsn_sim.threads import one_thread

SIZES = ((4, 8, 20_000), (32, 32, 3000), (128, 64, 400))  # states, readings and epochs
FILTERPY_EPOCHS = 400  # its steps all cost the same


def best_times(*contenders: Callable[[], Any]) -> list[float]:
    """CPU time, taking turns, after one call each that compiles."""
    times = np.empty((6, len(contenders)))
    for row in times:
        for column, contender in enumerate(contenders):
            started = time.process_time()
            contender()
            row[column] = time.process_time() - started
    return times[1:].min(axis=0).tolist()


def random_model(
    rng: np.random.Generator, states: int, readings: int, is_correlated: bool
) -> tuple[LinearSystem, LinearSensors]:
    def covariance(size: int) -> Any:
        factor = rng.standard_normal((size, 2 * size))
        return factor @ factor.T / (2 * size)

    dynamics = 0.95 * np.linalg.qr(rng.standard_normal((states, states)))[0]
    system = LinearSystem(dynamics, 0.1 * covariance(states), np.zeros(states), np.eye(states))
    noise = covariance(readings) if is_correlated else np.diag(rng.uniform(0.5, 2, readings))
    return system, LinearSensors(rng.standard_normal((1, readings, states)), noise[None])


def with_statsmodels(system: LinearSystem, sensors: LinearSensors, values: Any) -> Callable[[], Any]:
    """Its compiled loop alone, without the Python that copies the results out."""
    peer = KalmanFilter(
        k_endog=values.shape[1],
        k_states=system.states,
        design=sensors.measurement[0],
        obs_cov=sensors.noise[0],
        transition=system.dynamics,
        selection=np.eye(system.states),
        state_cov=system.process_noise,
    )
    peer.bind(values.copy())
    peer.initialize_known(system.initial_mean, system.initial_covariance)
    return lambda: np.asarray(peer._filter().filtered_state).T


def with_filterpy(system: LinearSystem, sensors: LinearSensors, values: Any) -> Any:
    mean = system.initial_mean
    covariance = system.initial_covariance
    means = []
    for readings in values:
        measurement = sensors.measurement[0]
        noise = sensors.noise[0]
        if not (present := ~np.isnan(readings)).all():
            readings = readings[present]
            measurement = measurement[present]
            noise = noise[present][:, present]
        mean, covariance = update(mean, covariance, readings, noise, measurement)
        means.append(mean)
        mean, covariance = predict(mean, covariance, system.dynamics, system.process_noise)
    return np.array(means)


def race(states: int, readings: int, epochs: int, missing: float, is_correlated: bool) -> dict[str, str]:
    rng = np.random.default_rng(0)
    system, sensors = random_model(rng, states, readings, is_correlated)
    values = rng.standard_normal((epochs, readings))
    values[rng.random(values.shape) < missing] = np.nan
    contenders = (
        lambda: kalman_filter(system, sensors, values[:, None]).means,
        with_statsmodels(system, sensors, values),
        lambda: with_filterpy(system, sensors, values[:FILTERPY_EPOCHS]),
    )
    ours, *others = (contender() for contender in contenders)
    for theirs in others:
        np.testing.assert_allclose(ours[: len(theirs)], theirs, atol=1e-8)
    mine, statsmodels, filterpy = 1e6 * np.divide(best_times(*contenders), (epochs, epochs, FILTERPY_EPOCHS))
    noise = "correlated" if is_correlated else "independent"
    return {
        "what": f"Kalman filter, {states} states, {readings} {noise} readings, {missing:.0%} missing",
        "ours": f"{mine:.3g} µs a step, {statsmodels / mine:.1f} and {filterpy / mine:.1f} times as fast",
        "peer": f"statsmodels: {statsmodels:.3g} µs; filterpy: {filterpy:.3g} µs",
        "target": "2 and 10 times" if states == 4 else "1 and 2 times",
    }


@one_thread()
def measure() -> list[dict[str, str]]:
    return [
        race(*size, missing, is_correlated)
        for size in SIZES
        for missing in (0.0, 0.2)
        for is_correlated in (False, True)
    ]


if __name__ == "__main__":
    for row in measure():
        print(" | ".join(row.values()))
