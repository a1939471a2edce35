"""The true state of each epoch, from the labels on a log's rows."""

import shlex
from dataclasses import dataclass

import numpy as np
import polars as pl

from wsn_sim.arrays import Ints
from wsn_sim.errors import InputError
from wsn_sim.fitting.log import Log
from wsn_sim.fitting.readings import LogReadings
from wsn_sim.tables.labels import Labels, read_labels
from wsn_sim.tables.table import listing

MAX_STATES = 500
_FEW_ROWS = 5
_MOST_OVERRULED = 0.1  # of a label's rows; fewer are taken for slips


@dataclass(frozen=True)
class States:
    names: list[str]
    of_epoch: Ints  # -1 where unknown


def read_states(readings: LogReadings, column: str, notes: list[str]) -> States:
    """An epoch's state is its last label."""
    assert readings.state_cells is not None
    labels = _labels(readings.log, readings.state_cells, column, notes)
    states = readings.epochs.last(np.arange(len(labels.codes)), labels.codes)
    if any(len(channel.rows) < len(labels.codes) for channel in readings.channels):  # a long log
        _require_agreement(readings, labels, states, column, notes)
    return States(labels.names, states)


def _labels(log: Log, cells: pl.Series, column: str, notes: list[str]) -> Labels:
    where = f"{log.first.path}: the state {column!r}"
    # Spellings are merged later, so this quick check leaves room for them.
    count = cells.filter(~log.is_test).n_unique()
    if count <= 10 * MAX_STATES:
        labels = read_labels(cells, ~log.is_test, as_numbers=True)
        count = len(labels.names)
    if count > MAX_STATES:
        raise InputError(
            f"{where} has {count:,} values; a fit takes up to {MAX_STATES}. Group them into classes."
        )
    if count < 2:
        found = f"is always {labels.names[0]!r}" if count else "is empty"
        raise InputError(f"{where} {found} in the training rows. They need at least two states.")
    if labels.merged:
        notes.append(f"Read as other spellings of a state: {listing(labels.merged)}.")
    if labels.unknown:
        rows = cells.is_in(labels.unknown).sum()
        notes.append(
            f"The training rows never have the state(s) {listing(labels.unknown)}. The model cannot predict "
            f"them, and their {rows:,} test row(s) are left out of every score."
        )
    seen = np.bincount(labels.codes[~log.is_test] + 1, minlength=count + 1)[1:]
    if rare := [name for name, rows in zip(labels.names, seen, strict=True) if rows < _FEW_ROWS]:
        notes.append(f"Fewer than {_FEW_ROWS} training rows have the state(s) {listing(rare)}.")
    return labels


def _require_agreement(
    readings: LogReadings, labels: Labels, states: Ints, column: str, notes: list[str]
) -> None:
    """Refuse a log in which each node has a state of its own: the model has one for the whole network."""
    overruled = _overruled_rows(readings, labels.codes, states)
    if overruled.is_empty():
        return
    first = overruled.row(0, named=True)
    node, other = (readings.channels[first[key]].node for key in ("channel", "winning_channel"))
    conflict = (
        f"node {node!r} says {labels.names[first['code']]!r} and node {other!r} says "
        f"{labels.names[states[first['epoch']]]!r} of the same time. "
        f"Nodes disagree on {overruled.height:,} row(s)"
    )
    all_rows = np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.names))
    if (np.bincount(overruled["code"], minlength=len(all_rows)) <= _MOST_OVERRULED * all_rows).all():
        notes.append(f"In {column!r}, {conflict}. The last row of each epoch was believed.")
        return
    others = ",".join(channel.name for channel in readings.channels if channel.node == other)
    raise readings.log.error(
        first["row"],
        column,
        f"{conflict}, but a model has one state for the whole network. Give --state a column that all nodes "
        f"agree on, or leave out the nodes that differ, as in --ignore {shlex.quote(others)}.",
    )


def _overruled_rows(readings: LogReadings, codes: Ints, states: Ints) -> pl.DataFrame:
    """Rows whose label lost to another node's, where no change of the shared state can explain that.

    Nodes that report in turn see a change at different times. So a label is overruled only if it is not the
    state of its epoch or of one beside it, and it either has the winner's very time or is one that its node
    gives before and after.
    """
    channel_of_row = np.full(len(codes), -1)
    for number, channel in enumerate(readings.channels):
        channel_of_row[channel.rows] = number
    epochs = readings.epochs.of_row
    padded = np.pad(states, 1, mode="edge")
    is_nearby = (codes == padded[epochs]) | (codes == padded[epochs + 1]) | (codes == padded[epochs + 2])
    rows = pl.DataFrame(
        {
            "row": np.arange(len(codes)),
            "epoch": epochs,
            "seconds": readings.log.seconds,
            "channel": channel_of_row,
            "code": codes,
            "is_nearby": is_nearby,
        }
    ).filter((channel_of_row >= 0) & (codes >= 0))
    if rows["is_nearby"].all():
        return rows.clear()
    code = pl.col("code")
    is_last_word = pl.col("epoch").ne_missing(pl.col("epoch").shift(-1)).over("channel")
    is_steady = ((code == code.shift(1)) & (code == code.shift(-1))).over("channel")
    is_at_once = pl.col("seconds") == pl.col("seconds").last().over("epoch")
    return rows.with_columns(winning_channel=pl.col("channel").last().over("epoch")).filter(
        ~pl.col("is_nearby") & is_last_word & (is_steady | is_at_once)
    )
