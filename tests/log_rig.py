"""Made-up logs without labels, and a node and its tracker over a link that a test controls."""

import numpy as np
from scipy.signal import lfilter

from wsn_sim.tolerance.counts import bounds_of, to_counts
from wsn_sim.tolerance.designing import Demand, design_nodes
from wsn_sim.tolerance.sender import Sender
from wsn_sim.tolerance.tracking import Tracker

DAY = 48
TOLERANCES = np.array([0.3, 2.0])
SCALES = np.array([1000.0, 100.0])


def rooms(days, nodes=3, seed=0):
    """(T, nodes, 2): temperatures and humidities that share a daily swing and the weather."""
    rng = np.random.default_rng(seed)
    epochs = days * DAY
    weather = lfilter([0.02], [1, -1.8, 0.81], rng.normal(size=epochs)) * 4
    common = weather + 1.5 * np.sin(2 * np.pi * np.arange(epochs) / DAY)
    own = lfilter([0.02], [1, -0.95], rng.normal(size=(epochs, nodes, 2)), axis=0)
    gains = rng.uniform(0.6, 1.2, (nodes, 2)) * [1, -3]
    return np.array([20, 50]) + common[:, None, None] * gains + own * [1, 5]


def design(rule="forecast", training=None, **demand):
    counts = to_counts(rooms(20, 1)[:, 0] if training is None else training, SCALES)
    demands = [Demand("node", rule, bounds_of(TOLERANCES, SCALES), DAY, **demand)]
    return design_nodes(demands, [counts], np.arange(2))[0]


def sent(tables, values):
    return Sender(tables).encode(to_counts(values, SCALES), last_row=len(values) - 1)


def tracked(tables, bits, data, arrives=True, delays=0):
    """What the server knows of each epoch, if a message that is not delayed just meets its deadlines."""
    heard = np.flatnonzero((bits >= 0) & arrives)
    usable_from = (np.arange(len(bits)) + delays)[heard] - tables.setting("span") + 1
    tracker = Tracker(tables)
    tracker.receive(heard, usable_from, data[heard])
    return tracker.answer(0, len(bits))


def scenario(folder, training, test, **keys):
    """Of readings (T, K, 2), half an hour apart."""
    nodes = training.shape[1]
    np.savez(
        folder / "model.npz",
        channel_names=["temp", "humidity"] * nodes,
        channel_sensor=np.repeat(np.arange(nodes), 2),
        channel_tolerance=np.tile(TOLERANCES, nodes),
        channel_scale=np.tile(SCALES, nodes),
        sensor_names=[f"room{number}" for number in range(nodes)],
        training_values=training,
    )
    np.savez(folder / "observations.npz", values=test)
    model = {"file": folder / "model.npz", "observations": folder / "observations.npz"}
    return {"period": "30 min", "model": model, **keys}
