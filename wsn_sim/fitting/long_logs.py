"""Logs with a row for each reading: (time, node, value)."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from wsn_sim.arrays import Ints
from wsn_sim.errors import InputError, suggestion
from wsn_sim.fitting.log import Log
from wsn_sim.fitting.untimed import NODE_HEADING
from wsn_sim.tables.labels import read_labels
from wsn_sim.tables.layout import name_and_unit
from wsn_sim.tables.table import listing
from wsn_sim.tables.text import fold

MAX_CHANNELS = 10_000
_QUANTITY_HEADING = re.compile(
    r"(?:sensor[ _])?(?:quantity|type|variable|measurement|metric|channel|parameter)"
)
_VALUE_HEADING = re.compile(r"value|reading|rssi")


@dataclass(frozen=True)
class Source:
    """Where one channel's readings are: some rows of a column."""

    name: str
    node: str
    column: str
    rows: Ints
    quantity: str = ""  # in a long log with a column for it


def find_id_columns(log: Log, others: list[str], notes: list[str]) -> list[str]:
    """Which of the `others` say whose reading a row is. None do in a wide log."""
    if len(others) < 2:
        return []
    training = ~log.is_test
    has_value = any(_VALUE_HEADING.fullmatch(fold(name_and_unit(name)[0])) for name in others)
    found = []
    for pattern in (NODE_HEADING, _QUANTITY_HEADING) if log.time_columns else (NODE_HEADING,):
        for name in [name for name in others if pattern.fullmatch(fold(name))]:
            ids = log.cells(name).filter(training)
            if not 1 < ids.n_unique() < len(ids) / 2 or ids.str.contains(r"^-|^\d+[.,]\d*[1-9]\d*$").any():
                continue
            # Whole numbers under "sensor" may well be readings.
            is_named = fold(name) != "sensor" or ids.str.contains(r"\pL").all()
            if has_value or (pattern is NODE_HEADING and (is_named or _takes_turns(log, ids))):
                found.append(name)
    if found:
        notes.append(f"This was read as a long log: {listing(found)} says whose reading each row is.")
    elif 2 * np.count_nonzero(np.diff(log.seconds[training])) < training.sum():
        for name in others:
            if _takes_turns(log, log.cells(name).filter(training)):
                cause = f"times repeat, once for each value of {name!r}"
                raise InputError(f"{log.first.path}: {cause}. Give --long {name!r}.")
    return found


def _takes_turns(log: Log, ids: pl.Series) -> bool:
    """Whether rows share their times, and a few identifiers tell such rows apart."""
    rows = pl.DataFrame({"file": log.recording, "time": log.seconds}).filter(~log.is_test)
    most = int(rows.group_by(pl.all()).len()["len"].to_numpy().max(initial=0))
    is_few = ids.n_unique() <= min(2 * most, len(ids) / 2)
    return most > 1 and is_few and rows.with_columns(id=ids).n_unique() > 0.95 * len(ids)


def long_sources(
    log: Log, state: str | None, whose: list[str], columns: list[str], notes: list[str]
) -> tuple[pl.Series | None, list[Source]]:
    """Each row's state label, and a source for each identifier and value column."""
    path = log.first.path
    if not log.time_columns:
        raise InputError(
            f"{path}: {listing(whose)} says whose reading each row is, and a long log needs a time column, "
            "or one that numbers each node's rows. Give --time."
        )
    parts = pl.DataFrame({str(place): log.cells(name) for place, name in enumerate(whose)})
    if parts.filter(~log.is_test).n_unique() > MAX_CHANNELS:
        raise InputError(
            f"{path}: {listing(whose)} has over {MAX_CHANNELS:,} values, the most that a fit takes."
        )
    joined = pl.concat_str(pl.all(), separator="_", ignore_nulls=True).replace("", None)
    ids = read_labels(parts.select(joined).to_series(), ~log.is_test, as_numbers=False)
    nodes = read_labels(parts.to_series(), ~log.is_test, as_numbers=False)
    if strays := np.count_nonzero(ids.codes < 0):
        notes.append(
            f"{strays:,} row(s) name no node that the training rows have. Their readings were left out."
        )
    order = np.argsort(ids.codes, kind="stable")
    groups = np.split(order, np.searchsorted(ids.codes[order], np.arange(len(ids.names))))[1:]
    rows_of = dict(zip(ids.names, groups, strict=True))

    if state is None:
        labels = None
    elif log.first.find(state):
        labels = log.cells(state)
    else:  # the state comes in rows of its own
        name = next((name for name in ids.names if fold(name) == fold(state)), None)
        if name is None:
            hint = suggestion(state, [*log.first.columns, *ids.names])
            raise InputError(f"{path}: {state!r} is neither a column nor a value of {listing(whose)}.{hint}")
        if len(columns) != 1:
            raise InputError(f"{path}: say which of {listing(columns)} holds {name!r}, with --value.")
        labels = log.cells(columns[0]).set(pl.Series(ids.codes != ids.names.index(name)), None)
        del rows_of[name]
    sources = []
    for name, rows in rows_of.items():
        node = nodes.names[code] if (code := nodes.codes[rows[0]]) >= 0 else name
        quantity = name.removeprefix(f"{node}_")
        for column in columns:
            sources.append(
                Source(f"{name}_{column}" if len(columns) > 1 else name, node, column, rows, quantity)
            )
    return labels, sources
