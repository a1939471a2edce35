"""`fit` with no state: a model of tolerances and training rows, and a scenario that replays the test rows."""

from pathlib import Path
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.errors import InputError
from wsn_sim.fitting import files
from wsn_sim.fitting.readings import MIN_TRAINING_EPOCHS
from wsn_sim.fitting.request import Request
from wsn_sim.fitting.timeline import Timeline, read_timeline
from wsn_sim.fitting.tolerances import guessed_tolerance
from wsn_sim.models.hidden_log import LogChannels
from wsn_sim.tables.table import listing
from wsn_sim.tolerance.counts import LARGEST_COUNT, bounds_of, choose_scale, day_epochs, to_counts
from wsn_sim.tolerance.designing import Demand, Rule, design_nodes, rehearse

_MOST_TRAINING_VALUES = 4_000_000  # of the latest training rows, kept in the model
_LEAST_BOUND = 2  # counts
_BUSY_SHARE = 0.5  # of its epochs, in which a channel moves by more than its tolerance

_SCENARIO = """\
# Replays the {epochs:,} test epochs of a sensor log. Nodes keep the server within tolerance of them.
# {summary} has the tolerances and the fit's settings.

period = "{period}"

[model]
file = "{model}"
observations = "{observations}"

[encoder]
tolerance = 1.0  # times the tolerances of the fit

# As it stands, nothing is lost on the way, and every reading is known within a period.
# To let nodes wait and send many epochs at once, over a real radio:
#
# [server]
# deadline = "6 h"
#
# [network]
# radio = "lora"
"""


def fit_unlabelled(request: Request, folder: Path, notes: list[str]) -> dict[str, Any]:
    """Writes the model, the test rows and the scenario, and returns the summary."""
    timeline = read_timeline(request, notes)
    if len(timeline.training.values) < MIN_TRAINING_EPOCHS:
        period = files.period_text(timeline.period_s)
        raise InputError(f"{request.titles[0]}: the training rows fill too few periods of {period}.")
    nodes = list(dict.fromkeys(channel.node for channel in timeline.channels))
    training = timeline.training.values[-(_MOST_TRAINING_VALUES // len(timeline.channels)) :]
    channels = _channels(timeline, nodes, training, notes)
    _write(folder, timeline, channels, nodes, training)
    notes += _findings(timeline, channels, training)
    return {
        "period_s": timeline.period_s,
        "training_epochs": len(training),
        "test_epochs": len(timeline.test.values),
        "test": {"frame_share": _frame_shares(timeline, channels, nodes, training)},
        "channels": [
            {"name": name, "node": nodes[sensor], "tolerance": tolerance, "scale": scale}
            for name, sensor, tolerance, scale in zip(
                channels.names,
                channels.sensor,
                channels.tolerances.tolist(),
                channels.scales.tolist(),
                strict=True,
            )
        ],
    }


def unlabelled_table(summary: dict[str, Any]) -> list[tuple[str, str]]:
    channels = summary["channels"]
    nodes = list(dict.fromkeys(channel["node"] for channel in channels))
    rows = [("Nodes", f"{len(nodes)}: {listing(nodes, 8)}"), ("Channels", str(len(channels)))]
    for tolerance in dict.fromkeys(channel["tolerance"] for channel in channels):
        names = dict.fromkeys(channel["name"] for channel in channels if channel["tolerance"] == tolerance)
        rows.append((f"Tolerance {tolerance:g}", listing(list(names), 12)))
    shares = summary["test"]["frame_share"]
    return [
        *rows,
        ("Period", files.period_text(summary["period_s"])),
        ("Training epochs", f"{summary['training_epochs']:,}"),
        ("Test epochs", f"{summary['test_epochs']:,}"),
        ("Test epochs that need a frame", f"{shares['forecast']:.2%} (on change: {shares['on_change']:.2%})"),
    ]


def _channels(timeline: Timeline, nodes: list[str], training: Floats, notes: list[str]) -> LogChannels:
    names = [channel.name for channel in timeline.channels]
    tolerances = np.array([channel.tolerance or np.nan for channel in timeline.channels])
    if np.isnan(tolerances).any():
        # Columns of one name, in different files, share a tolerance.
        for name in set(names):
            alike = np.flatnonzero(np.array(names) == name)
            guesses = sorted(guessed_tolerance(training[:, column]) for column in alike)
            tolerances[alike] = guesses[(len(guesses) - 1) // 2]
        notes.append(
            "With no --state, the readings themselves are what the server must know. The tolerances are "
            "guesses, of about a twentieth of each column's range. Give your own as --tolerance NAME=VALUE."
        )
    scales = np.array([choose_scale(*pair) for pair in zip(tolerances, training.T, strict=True)])
    if (bounds := bounds_of(tolerances, scales)).min() < _LEAST_BOUND:
        finest = bounds.argmin()
        raise InputError(
            f"--tolerance: {tolerances[finest]:g} is too fine for the large readings of {names[finest]!r}, "
            "which must fit a node's 32 bits. Give a larger one, or subtract a constant from the column."
        )
    places = {node: place for place, node in enumerate(nodes)}
    sensor = np.array([places[channel.node] for channel in timeline.channels])
    return LogChannels(names, sensor, tolerances, scales)


def _write(
    folder: Path, timeline: Timeline, channels: LogChannels, nodes: list[str], training: Floats
) -> None:
    np.savez_compressed(
        folder / files.MODEL,
        channel_names=np.array(channels.names),
        channel_sensor=channels.sensor,
        channel_tolerance=channels.tolerances,
        channel_scale=channels.scales,
        sensor_names=np.array(nodes),
        period_s=timeline.period_s,
        training_values=channels.windows(training),
    )
    test = timeline.test
    np.savez_compressed(
        folder / files.OBSERVATIONS,
        values=channels.windows(test.values),
        times=test.seconds,
        is_dated=timeline.is_dated,
        steps=test.steps,
    )
    text = _SCENARIO.format(
        epochs=len(test.values),
        period=files.period_text(timeline.period_s),
        model=files.MODEL,
        observations=files.OBSERVATIONS,
        summary=files.SUMMARY,
    )
    (folder / files.SCENARIO).write_text(text, encoding="utf-8")


def _frame_shares(
    timeline: Timeline, channels: LogChannels, nodes: list[str], training: Floats
) -> dict[str, float]:
    """What the test rows need with a deadline of one period: a first look at whether the tolerances suit."""
    parts = [channels.of(number) for number in range(len(nodes))]
    bounds = bounds_of(channels.tolerances, channels.scales)
    training_counts = to_counts(training, channels.scales)
    test_counts = to_counts(timeline.test.values, channels.scales)

    def share(rule: Rule) -> float:
        day = day_epochs(timeline.period_s)
        demands = [Demand(node, rule, bounds[own], day) for node, own in zip(nodes, parts, strict=True)]
        tables = design_nodes(demands, [training_counts[:, own] for own in parts], channels.kinds)
        traffic = [rehearse(table, test_counts[:, own]) for table, own in zip(tables, parts, strict=True)]
        return float(np.mean([each.send_share for each in traffic]))

    return {"forecast": share("forecast"), "on_change": share("on_change")}


def _findings(timeline: Timeline, channels: LogChannels, training: Floats) -> list[str]:
    has_repeats = len(set(channels.names)) < len(channels.names)
    names = np.array(
        [f"{channel.node} {channel.name}" if has_repeats else channel.name for channel in timeline.channels]
    )
    test = timeline.test.values
    steps = np.abs(np.diff(training, axis=0))
    is_busy = (steps > channels.tolerances).sum(axis=0) > _BUSY_SHARE * (~np.isnan(steps)).sum(axis=0)
    remarks = {
        "These have no training readings, and are taken to be like others of their tolerance": (
            np.isnan(training).all(axis=0)
        ),
        "These have no test readings": np.isnan(test).all(axis=0),
        "These move by more than their tolerance in most epochs, so may be broken or need a larger one": (
            is_busy
        ),
        "These have test readings too large for a node's 32 bits, which cannot be delivered": (
            (np.abs(test) * channels.scales > LARGEST_COUNT).any(axis=0)
        ),
    }
    return [
        f"{remark}: {listing(names[which].tolist())}." for remark, which in remarks.items() if which.any()
    ]
