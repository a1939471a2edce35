"""Chains and fields, with their sensors, from checked arrays. docs/scenarios.md lists the arrays."""

from dataclasses import replace

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.inference.chain import Chain, stationary_distribution
from wsn_sim.limits import MAX_SENSORS, MAX_STATES, require_memory
from wsn_sim.models.checks import Arrays
from wsn_sim.models.discrete import UNKNOWN, DiscreteHidden
from wsn_sim.models.hidden_chain import HiddenChain
from wsn_sim.models.hidden_field import HiddenField
from wsn_sim.models.model import Model, Recording
from wsn_sim.models.sensors import MISSING, DiscreteModel, SensorBank
from wsn_sim.models.source import Source
from wsn_sim.threads import one_thread

_LARGEST_INTEGER = 2**31 - 1
_BLOCK_BYTES_A_READING = 2000


@one_thread()
def load_chain(source: Source) -> DiscreteModel:
    arrays = source.arrays
    transition = arrays.distributions("transition", ("S", "S"), ("T", "S", "S"))
    if (states := transition.shape[-1]) > MAX_STATES:
        raise arrays.error(f"transition has {states:,} states, and the limit is {MAX_STATES:,}.")
    initial = _initial(arrays, transition)
    steps = _recorded_steps(source.recorded, transition)
    chain = Chain.of(initial, transition) if steps is None else Chain.with_gaps(initial, transition, steps)
    sensors = _sensors(source, states, source.settings.sensors)
    covered = len(transition) if transition.ndim == 3 else None
    if source.recorded is None:
        return _model(source, HiddenChain(chain), sensors, None, covered)

    symbols = _symbols(source.recorded, "symbols", sensors.alphabets)
    if covered and covered < len(symbols) - 1:
        raise arrays.error(f"transition covers {covered} steps, and the recording {len(symbols)} epochs.")
    labels = _labels(source.recorded, states, (len(symbols),))[:, None]
    next_labels = np.vstack([labels[1:], [[UNKNOWN]]])
    if steps is not None:
        next_labels[steps == 0] = UNKNOWN
    model = _model(source, HiddenChain(chain), sensors, Recording(symbols, labels, next_labels), len(symbols))
    return replace(model, steps=steps)


def load_field(source: Source) -> DiscreteModel:
    hidden = _field(source)
    sites = len(hidden.site_potential)
    sensors = _sensors(source, hidden.states, sites)
    if sensors.count != sites:
        raise source.arrays.error(f"emission has {sensors.count} sensors and site_potential {sites} sites.")
    if source.recorded is None:
        return _model(source, hidden, sensors, None, None)
    symbols = _symbols(source.recorded, "symbols", sensors.alphabets)
    labels = _labels(source.recorded, hidden.states, (len(symbols), sites))
    return _model(source, hidden, sensors, Recording(symbols, labels, labels), len(symbols))


def _model(
    source: Source,
    hidden: DiscreteHidden,
    sensors: SensorBank,
    recording: Recording | None,
    covered: int | None,
) -> DiscreteModel:
    arrays = source.arrays
    training = _symbols(arrays, "design_symbols", sensors.alphabets) if "design_symbols" in arrays else None
    training_run = _symbols(arrays, "design_run", sensors.alphabets) if "design_run" in arrays else None
    replayed = None if recording is None else recording.readings
    logged = [symbols for symbols in (training, training_run, replayed) if symbols is not None]
    has_gaps = any(((symbols == MISSING) & (sensors.channels >= 0)).any() for symbols in logged)
    return Model(
        hidden=hidden,
        sensors=replace(sensors, can_miss=sensors.can_miss or has_gaps),
        sensor_names=arrays.names("sensor_names", sensors.count),
        state_names=arrays.names("state_names", hidden.states),
        missing=source.settings.missing,
        recording=recording,
        training=training,
        covered_epochs=covered,
        fingerprint=source.fingerprint,
        training_run=training_run,
    )


def _initial(arrays: Arrays, transition: Floats) -> Floats:
    if "initial" in arrays:
        return arrays.distributions("initial", transition.shape[-1:])
    first = transition.reshape(-1, *transition.shape[-2:])[0]
    stationary = stationary_distribution(first)
    if stationary is None or not np.allclose(stationary @ transition, stationary, rtol=1e-6, atol=0):
        raise arrays.error("this chain has no single stationary distribution, so it needs `initial`.")
    return stationary


def _recorded_steps(recorded: Arrays | None, transition: Floats) -> Ints | None:
    if recorded is None or "steps" not in recorded:
        return None
    if transition.ndim == 3:
        raise recorded.error("steps needs one fixed transition matrix, and the model has one for each epoch.")
    rows = len(recorded.numbers("symbols", ("T", "K", "window")))
    return recorded.integers("steps", 0, _LARGEST_INTEGER, (rows,))


def _field(source: Source) -> HiddenField:
    arrays = source.arrays
    emission = arrays.numbers("emission", ("K", "S", "Y"), ("S", "Y"))
    states = emission.shape[-2]
    edge_shapes = ("E", 2), (0, 2), (0,)
    site_potential = arrays.weights("site_potential", ("K", states), (states,))
    if site_potential.ndim == 2:
        sites, counted_by = len(site_potential), "site_potential"
    elif emission.ndim == 3:
        sites, counted_by = len(emission), "emission"
    elif source.settings.sensors:
        sites, counted_by = source.settings.sensors, "model.sensors"
    else:
        sites, counted_by = _sites_named(source), "the recording"
    edges = arrays.integers("edges", 0, MAX_SENSORS - 1, *edge_shapes).reshape(-1, 2)
    if edges.max(initial=0) >= sites:
        raise arrays.error(
            f"edges name site {edges.max()}, counting from 0, and {counted_by} has {sites} sites."
        )
    pair_shape = len(edges), states, states
    pair_potential = np.broadcast_to(arrays.weights("pair_potential", pair_shape, pair_shape[1:]), pair_shape)
    hidden = HiddenField(edges, pair_potential, np.broadcast_to(site_potential, (sites, states)))
    try:
        hidden.field  # noqa: B018  Building it is what checks the potentials.
    except InputError as error:
        raise arrays.error(str(error)) from None
    return hidden


def _sites_named(source: Source) -> int:
    """Where no array gives their number: as many as were recorded, or else as the edges reach."""
    if source.recorded:
        return source.recorded.numbers("symbols", ("T", "K", "window")).shape[1]
    edges = source.arrays.integers("edges", 0, MAX_SENSORS - 1, ("E", 2), (0, 2), (0,))
    return max(int(edges.max(initial=0)) + 1, len(source.settings.sensor_names or ()))


def _sensors(source: Source, states: int, alike: int | None) -> SensorBank:
    """`alike` sensors share a 2-D emission: by default as many as were recorded, or else one."""
    arrays = source.arrays
    emission = arrays.distributions("emission", ("K", states, "Y"), (states, "Y"))
    tables = emission.reshape(-1, *emission.shape[-2:])
    symbols = tables.shape[2]
    sizes: Ints = np.full(len(tables), symbols)
    exponents: Floats = np.ones(len(tables))
    if "channel_sensor" in arrays:
        channels = _fitted_channels(arrays, emission)
        sizes = arrays.integers("channel_symbols", 1, symbols, sizes.shape).astype(np.int64)
        exponents = arrays.weights("channel_exponent", exponents.shape)
        if (tables * (np.arange(symbols) >= sizes[:, None, None])).any():
            raise arrays.error("emission gives weight to symbols beyond channel_symbols.")
    else:
        channels = _repeated_channels(source, emission, alike)
    _check_size(source, *channels.shape)
    return SensorBank.of(tables, channels, sizes, exponents, can_miss=source.settings.missing > 0)


def _repeated_channels(source: Source, emission: Floats, alike: int | None) -> Ints:
    """(K, W): every slot of a sensor's window follows that sensor's one table."""
    recorded_sensors = recorded_window = 1
    if source.recorded:
        _, recorded_sensors, recorded_window = source.recorded.numbers("symbols", ("T", "K", "window")).shape
    tables = np.arange(len(emission)) if emission.ndim == 3 else np.zeros(alike or recorded_sensors, np.int64)
    return np.broadcast_to(tables[:, None], (len(tables), source.settings.window or recorded_window))


def _fitted_channels(arrays: Arrays, emission: Floats) -> Ints:
    """(K, W): each sensor's own channels, then -1."""
    owners = arrays.integers("channel_sensor", 0, len(emission) - 1, emission.shape[:-2])
    counts = np.bincount(owners)
    if not counts.all():
        raise arrays.error(f"channel_sensor gives sensor {counts.argmin()} no channel.")
    channels = np.full((len(counts), counts.max()), -1)
    channels[np.arange(counts.max()) < counts[:, None]] = np.argsort(owners, kind="stable")
    return channels


def _check_size(source: Source, sensors: int, window: int) -> None:
    if sensors > MAX_SENSORS:
        raise source.arrays.error(f"emission has {sensors:,} sensors, and the limit is {MAX_SENSORS:,}.")
    for key, found in ("sensors", sensors), ("window", window):
        if (given := getattr(source.settings, key)) not in (None, found):
            raise InputError(f"model.{key} is {given}, but the model's emission fixes it at {found}.")
    block_bytes = _BLOCK_BYTES_A_READING * sensors * window
    require_memory("A block of readings", block_bytes, scales_with="sensors", count=sensors)


def _symbols(arrays: Arrays, name: str, alphabets: Ints) -> Ints:
    return arrays.integers(name, MISSING, alphabets - 1, ("T", *alphabets.shape))


def _labels(recorded: Arrays, states: int, shape: tuple[int, ...]) -> Ints:
    if "states" not in recorded:
        return np.full(shape, UNKNOWN)
    return recorded.integers("states", UNKNOWN, states - 1, shape)
