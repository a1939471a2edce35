"""A linear dynamical system and its sensors, from checked arrays. docs/linear.md lists the arrays."""

import numpy as np

from wsn_sim.arrays import Bools, Floats
from wsn_sim.inference.gaussian import LinearSensors, LinearSystem, stationary_covariance
from wsn_sim.inference.gaussian.system import LARGEST, standard_deviations, symmetric
from wsn_sim.limits import MAX_SENSORS, require_memory
from wsn_sim.models.checks import Arrays
from wsn_sim.models.hidden_linear import HiddenLinear, LinearModel, LinearSensorBank
from wsn_sim.models.model import Model, Recording
from wsn_sim.models.source import Source
from wsn_sim.threads import one_thread

MAX_LINEAR_STATES = 1000
_LARGEST_ENTRY = 1e30
_ROUNDING = 1e-6  # of a correlation that was kept in 32-bit floats
_BLOCK_BYTES_A_NUMBER = 1000  # of one epoch's evidence or covariance, over the history and a block


@one_thread()
def load_linear(source: Source) -> LinearModel:
    arrays = source.arrays
    system = _system(arrays)
    sensors = _sensors(source, system.states)
    count, readings, states = sensors.measurement.shape
    if source.settings.window not in (None, readings):
        raise arrays.error(
            f"window does not apply: measurement gives each sensor {readings} readings an epoch."
        )
    needed = _BLOCK_BYTES_A_NUMBER * states * (states + count * readings)
    require_memory("This model", needed, scales_with="sensors", count=count)
    recording = None if source.recorded is None else _recording(source.recorded, sensors)
    missing = source.settings.missing if recording is None else float(np.isnan(recording.readings).mean())
    return Model(
        hidden=HiddenLinear(system, count, readings),
        sensors=LinearSensorBank(sensors, missing),
        sensor_names=arrays.names("sensor_names", count),
        state_names=arrays.names("state_names", states),
        missing=source.settings.missing,
        recording=recording,
        training=None,
        covered_epochs=None if recording is None else len(recording.readings),
        fingerprint=source.fingerprint,
    )


def _system(arrays: Arrays) -> LinearSystem:
    dynamics = _numbers(arrays, "dynamics", ("D", "D"))
    states = len(dynamics)
    if states > MAX_LINEAR_STATES:
        raise arrays.error(f"dynamics has {states:,} states, and the limit is {MAX_LINEAR_STATES:,}.")
    noise = _covariances(arrays, "process_noise", (states, states))
    mean = _numbers(arrays, "initial_mean", (states,)) if "initial_mean" in arrays else None
    if "initial_covariance" in arrays:
        covariance: Floats | None = _covariances(arrays, "initial_covariance", (states, states))
    else:
        covariance = None
    if mean is not None and covariance is not None:
        return LinearSystem(dynamics, noise, mean, covariance)

    stationary = stationary_covariance(dynamics, noise)
    if stationary is None:
        lacking = " and ".join(name for name in ("initial_mean", "initial_covariance") if name not in arrays)
        raise arrays.error(
            "this system has no stationary distribution, since dynamics has an eigenvalue of size 1 or more. "
            f"So it needs {lacking}."
        )
    return LinearSystem(
        dynamics,
        noise,
        initial_mean=np.zeros(states) if mean is None else mean,
        initial_covariance=stationary if covariance is None else covariance,
    )


def _sensors(source: Source, states: int) -> LinearSensors:
    """Sensors that are alike may share a 2-D array."""
    arrays = source.arrays
    measurement = _numbers(arrays, "measurement", ("K", "M", states), ("M", states))
    readings = measurement.shape[-2]
    given = len(measurement) if measurement.ndim == 3 else "K"
    noise = _covariances(arrays, "measurement_noise", (given, readings, readings), (readings, readings))
    asked = source.settings.sensors
    count = next((len(each) for each in (measurement, noise) if each.ndim == 3), asked or 1)
    if asked not in (None, count):
        raise arrays.error(f"the arrays have {count} sensors, and model.sensors is {asked}.")
    if count > MAX_SENSORS:
        raise arrays.error(f"measurement has {count:,} sensors, and the limit is {MAX_SENSORS:,}.")
    require_memory(
        "This model", 8 * count * readings * (readings + states), scales_with="sensors", count=count
    )
    return LinearSensors(
        np.broadcast_to(measurement, (count, readings, states)).copy(),
        np.broadcast_to(noise, (count, readings, readings)).copy(),
    )


def _recording(recorded: Arrays, sensors: LinearSensors) -> Recording:
    count, readings, states = sensors.measurement.shape

    def read(name: str, shape: tuple[int | str, ...]) -> Floats:
        """A recorded state stops growing where a sampled one does."""
        return recorded.numbers(name, shape, may_be_missing=True).astype(float).clip(-LARGEST, LARGEST)

    values = read("values", ("T", count, readings))
    if "steps" in recorded and (recorded.numbers("steps", ("T",))[:-1] != 1).any():
        raise recorded.error("steps does not apply to a linear system. Give each epoch of a gap as NaN.")
    shape = len(values), states
    truth = read("states", shape) if "states" in recorded else np.full(shape, np.nan)
    return Recording(values, truth, np.vstack([truth[1:], np.full(states, np.nan)]))


def _numbers(arrays: Arrays, name: str, *shapes: tuple[int | str, ...]) -> Floats:
    array = np.ascontiguousarray(arrays.numbers(name, *shapes), float)
    if np.abs(array).max() > _LARGEST_ENTRY:
        raise arrays.error(f"{name} holds a number beyond ±{_LARGEST_ENTRY:g}. Use larger units.")
    return array


def _covariances(arrays: Arrays, name: str, *shapes: tuple[int | str, ...]) -> Floats:
    """Symmetric and positive semi-definite, give or take rounding, which is then taken out."""
    given = _numbers(arrays, name, *shapes)
    scales = standard_deviations(given)[..., None]
    correlations = given / scales / scales.mT

    def refuse(is_wrong: np.bool_ | Bools, reason: str) -> None:
        if is_wrong.any():
            which = f"[{is_wrong.argmax()}]" if given.ndim == 3 else ""
            raise arrays.error(f"{name}{which} is not a covariance: {reason}.")

    refuse((np.diagonal(given, axis1=-2, axis2=-1) < 0).any(axis=-1), "it has a negative variance")
    refuse(np.abs(correlations - correlations.mT).max(axis=(-2, -1)) > _ROUNDING, "it is not symmetric")
    values, vectors = np.linalg.eigh(symmetric(correlations))
    refuse(values[..., 0] < -_ROUNDING * values.shape[-1], "it has a negative eigenvalue")
    negative_part = (vectors * np.where(values < -1e-14, values, 0)[..., None, :]) @ vectors.mT
    return symmetric(given - scales * negative_part * scales.mT)
