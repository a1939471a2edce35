"""The model of a log without labels, as `fit` writes it. docs/tolerances.md lists its arrays."""

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.errors import InputError
from wsn_sim.limits import MAX_SENSORS
from wsn_sim.models.checks import Arrays
from wsn_sim.models.hidden_log import HiddenLog, LogChannels, LogSensors
from wsn_sim.models.model import Model, Recording
from wsn_sim.models.source import Source
from wsn_sim.tolerance.counts import MAX_LOG_CHANNELS, centres_of


def load_log(source: Source) -> Model[HiddenLog, LogSensors]:
    arrays = source.arrays
    recorded = source.recorded
    channels = _channels(arrays)
    sensors = LogSensors(channels)
    _check_settings(source, sensors)
    if recorded is None:
        raise InputError("model.observations is missing. A log without labels can only be replayed.")
    shape = (sensors.count, sensors.window)
    training = arrays.numbers("training_values", ("N", *shape), may_be_missing=True).astype(float)
    readings = recorded.numbers("values", ("T", *shape), may_be_missing=True).astype(float)
    epochs = len(readings)
    states = channels.flat(readings) / channels.tolerances
    trained = channels.flat(training) / channels.tolerances
    centres = centres_of(trained, channels.kinds)
    squares = np.nansum((trained - centres) ** 2, axis=0) / (~np.isnan(trained)).sum(axis=0).clip(1)
    hidden = HiddenLog(
        channels=channels,
        centres=centres,
        spreads=np.sqrt(squares),
        period_s=float(_positive(arrays, "period_s", ())) if "period_s" in arrays else None,
        times=recorded.numbers("times", (epochs,)).astype(float) if "times" in recorded else None,
        is_dated="is_dated" in recorded and "times" in recorded and bool(recorded.numbers("is_dated", ())),
    )
    return Model(
        hidden=hidden,
        sensors=sensors,
        sensor_names=arrays.names("sensor_names", sensors.count),
        state_names=None,
        missing=0.0,
        recording=Recording(readings, states, states),
        training=training,
        covered_epochs=epochs,
        fingerprint=source.fingerprint,
        steps=recorded.integers("steps", 0, 2**31 - 1, (epochs,)) if "steps" in recorded else None,
    )


def _positive(arrays: Arrays, name: str, shape: tuple[int | str, ...]) -> Floats:
    numbers = arrays.numbers(name, shape).astype(float)
    if (numbers <= 0).any():
        raise arrays.error(f"{name} must be above zero.")
    return numbers


def _channels(arrays: Arrays) -> LogChannels:
    tolerances = _positive(arrays, "channel_tolerance", ("C",))
    count = len(tolerances)
    if count > MAX_LOG_CHANNELS:
        raise arrays.error(f"it has {count:,} channels, and a log may have up to {MAX_LOG_CHANNELS:,}.")
    sensor = arrays.integers("channel_sensor", 0, MAX_SENSORS - 1, (count,))
    if sensor[0] != 0 or not np.isin(np.diff(sensor), (0, 1)).all():
        raise arrays.error("channel_sensor should count up from 0, with each sensor's channels together.")
    names = arrays.names("channel_names", count, may_repeat=True) or [str(place) for place in range(count)]
    return LogChannels(names, sensor, tolerances, _positive(arrays, "channel_scale", (count,)))


def _check_settings(source: Source, sensors: LogSensors) -> None:
    settings = source.settings
    if settings.missing:
        raise InputError("model.missing is for sampled readings. A log's own gaps are replayed as they are.")
    for key, actual in (("sensors", sensors.count), ("window", sensors.window)):
        if getattr(settings, key) not in (None, actual):
            raise InputError(f"model.{key} is {getattr(settings, key)}, but this log's is {actual}.")
