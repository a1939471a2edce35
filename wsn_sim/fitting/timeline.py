"""A log without labels as a table with a row for every period, whether or not anything was read in it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.fitting.channels import Channel, read_channels, require_matches
from wsn_sim.fitting.epochs import Epochs, find_epochs
from wsn_sim.fitting.log import Log, check_test_rows, read_rows
from wsn_sim.fitting.readings import read_readings
from wsn_sim.fitting.request import Request
from wsn_sim.limits import require_memory
from wsn_sim.tables.table import listing
from wsn_sim.tolerance.counts import MAX_LOG_CHANNELS, day_epochs

_LONGEST_GAP = 5000  # epochs. Nodes live through gaps, but a longer one is cut down to about this
_BETWEEN_FILES = 100  # epochs without readings


class _NodeFile(NamedTuple):
    log: Log
    channels: list[Channel]


class Stretch(NamedTuple):
    values: Floats  # (T, C), NaN where there is no reading
    seconds: Floats  # (T,)
    steps: Ints  # (T,): periods to the next epoch; 1 but where a gap was cut


@dataclass(frozen=True)
class Timeline:
    channels: list[Channel]  # each node's stand together
    training: Stretch
    test: Stretch
    period_s: float
    is_dated: bool


def read_timeline(request: Request, notes: list[str]) -> Timeline:
    return _one_file_a_node(request, notes) if request.node_per_file else _shared_rows(request, notes)


def _shared_rows(request: Request, notes: list[str]) -> Timeline:
    readings = read_readings(request, notes)
    epochs = readings.epochs
    _require_room(request, len(epochs.steps), len(readings.channels))
    values = _values([(epochs, channel) for channel in readings.channels], notes)
    seconds = readings.log.seconds[np.searchsorted(epochs.of_row, np.arange(len(values)))]
    return _timeline(request, readings.channels, Stretch(values, seconds, epochs.steps), epochs, readings.log)


def _one_file_a_node(request: Request, notes: list[str]) -> Timeline:
    """The files' rows are laid on one grid of periods, which starts with the earliest."""
    nodes = _node_files(request, notes)
    channels = [channel for node in nodes for channel in node.channels]
    usual_s = _usual_step(request, nodes)
    period_s = request.period_s or usual_s
    start_s = min(node.log.seconds[0] for node in nodes)
    slack_s = min(period_s, usual_s) / 2

    def places(log: Log) -> Ints:
        return np.floor((log.seconds - start_s + slack_s) / period_s).astype(np.int64)

    used = np.unique(np.concatenate([places(node.log) for node in nodes]))
    _require_room(request, len(used), len(channels))
    first_test = min(places(node.log)[node.log.is_test].min(initial=used[-1]) for node in nodes)
    grid = Epochs(period_s, used, np.diff(used, append=used[-1] + 1), used >= first_test)
    columns = []
    for node in nodes:
        epochs = replace(grid, of_row=np.searchsorted(used, places(node.log)))
        columns += [(epochs, channel) for channel in node.channels]
    whole = Stretch(_values(columns, notes), start_s + used * period_s, grid.steps)
    return _timeline(request, channels, whole, grid, nodes[0].log)


def _node_files(request: Request, notes: list[str]) -> list[_NodeFile]:
    """Those that have a column to use."""
    logs = [read_rows(replace(request, csv=[file]), notes) for file in request.csv]
    _require_one_clock(logs)
    logs = _split_together(request, logs, notes)
    nodes = []
    for log, name in zip(logs, _node_names(request), strict=True):
        _, channels = read_channels(log, request, notes)
        nodes.append(_NodeFile(log, [replace(channel, node=name) for channel in channels]))
    notes[:] = dict.fromkeys(notes)  # each file says much the same
    require_matches(request, [channel for node in nodes for channel in node.channels], logs)
    if unused := [str(node.log.first.path) for node in nodes if not node.channels]:
        notes.append(f"Left out, as they have no column to use: {listing(unused)}.")
    return [node for node in nodes if node.channels]


def _node_names(request: Request) -> list[str]:
    files = zip(request.csv, request.titles, strict=True)
    names = [file.stem if isinstance(file, Path) else title for file, title in files]
    if len(set(names)) < len(names):
        raise InputError(
            f"--node-per-file: two files would both be the node {max(names, key=names.count)!r}."
        )
    return names


def _require_one_clock(logs: list[Log]) -> None:
    cannot = "so its rows cannot be placed among the other files'"
    for log in logs:
        if not log.is_dated and any(other.is_dated for other in logs):
            raise InputError(f"{log.first.path}: it has no dates, {cannot}.")
        if log.local_offset_s is None and any(other.local_offset_s for other in logs):
            raise InputError(f"{log.first.path}: its times name no zone, {cannot}. Add one, such as +01:00.")


def _split_together(request: Request, logs: list[Log], notes: list[str]) -> list[Log]:
    """One moment divides training from test in every file."""
    if request.last_share is None:
        check_test_rows(request, np.concatenate([log.is_test for log in logs]))
        return logs
    times = np.unique(np.concatenate([log.seconds for log in logs]))
    cut_s = times[min(round(len(times) * (1 - request.last_share)), len(times) - 1)]
    notes.append(
        f"The last {request.last_share:.0%} of the times were held out for the test. "
        "Choose others with --test-from or --test-share."
    )
    return [replace(log, is_test=log.seconds >= cut_s) for log in logs]


def _usual_step(request: Request, nodes: list[_NodeFile]) -> float:
    """The shortest of the files' own periods, so that no node's readings are averaged away."""
    trained = [(log, own) for log, own in nodes if len(np.unique(log.seconds[~log.is_test])) > 1]
    if not trained:
        raise InputError(
            f"{request.titles[0]}: no file has training rows at two different times. Check --time."
        )
    return min(find_epochs(log, own, None, []).period_s for log, own in trained)


def _values(columns: list[tuple[Epochs, Channel]], notes: list[str]) -> Floats:
    read = [epochs.readings(channel) for epochs, channel in columns]
    if averaged := sum(count for _, count in read):
        notes.append(
            f"{averaged:,} time(s), several readings of a channel fell in one period and were averaged."
        )
    return np.column_stack([values for values, _ in read])


def _require_room(request: Request, epochs: int, channels: int) -> None:
    if channels > MAX_LOG_CHANNELS:
        raise InputError(
            f"{request.titles[0]}: {channels:,} channels; a log without labels may have {MAX_LOG_CHANNELS:,}."
        )
    require_memory("This fit", 64 * epochs * channels, scales_with="epochs", count=epochs)


def _timeline(
    request: Request, channels: list[Channel], whole: Stretch, epochs: Epochs, log: Log
) -> Timeline:
    whole = whole._replace(seconds=whole.seconds + (log.local_offset_s or 0))
    parts = []
    for rows, name in ((~epochs.is_test, "training"), (epochs.is_test, "test")):
        part = Stretch._make(column[rows] for column in whole)
        if np.isnan(part.values).all():
            raise InputError(f"{request.titles[0]}: the {name} rows hold no readings.")
        parts.append(_with_gaps_filled(request, part, epochs.period_s))
    return Timeline(channels, parts[0], parts[1], epochs.period_s, log.is_dated)


def _with_gaps_filled(request: Request, stretch: Stretch, period_s: float) -> Stretch:
    """A long gap loses whole days where it can, so that the time of day goes on as it should."""
    steps = np.where(stretch.steps == 0, 1 + _BETWEEN_FILES, stretch.steps)
    steps[-1] = 1
    day = day_epochs(period_s)
    unit = day if 1 < day < _LONGEST_GAP // 2 else 1
    cut = unit * np.ceil((steps - _LONGEST_GAP).clip(0) / unit).astype(np.int64)
    kept = steps - cut
    _require_room(request, int(kept.sum()), stretch.values.shape[1])
    places = np.cumsum(kept) - kept
    values = np.full((kept.sum(), stretch.values.shape[1]), np.nan)
    values[places] = stretch.values
    seconds = np.repeat(stretch.seconds - places * period_s, kept) + np.arange(len(values)) * period_s
    filled_steps = np.ones(len(values), np.int64)
    filled_steps[places + kept - 1] += cut
    return Stretch(values, seconds, filled_steps)
