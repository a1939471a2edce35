"""Which readings a log holds, and which node takes each. Only training rows decide."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.fitting.globs import matches, require_match
from wsn_sim.fitting.log import Log
from wsn_sim.fitting.long_logs import MAX_CHANNELS, Source, find_id_columns, long_sources
from wsn_sim.fitting.request import MAX_BINS, Request
from wsn_sim.fitting.tolerances import given_tolerance
from wsn_sim.tables.labels import read_labels
from wsn_sim.tables.table import listing
from wsn_sim.tables.text import fold
from wsn_sim.tables.time_text import is_calendar_name

_IDENTIFIER = re.compile(r"(?:.*[ _-]|node|sensor|mote|device|receiver)?id")
_USUAL_CODES = (-9999, -999, -999.9, -99.9, -99.99)
_MOST_NUMBERS_AMONG_TEXT = 10  # different ones; with more, the column is a spoilt column of numbers


@dataclass(frozen=True)
class Channel:
    """One stream of readings: a column, or in a long log one node's rows of a column."""

    name: str
    node: str
    rows: Ints  # of the log
    values: Floats  # NaN where missing; for text, a place in `labels`
    labels: list[str] | None = None
    tolerance: float | None = None  # where the request gives it one
    aliases: tuple[str, ...] = ()  # the names that --tolerance may call it by


def read_channels(log: Log, request: Request, notes: list[str]) -> tuple[pl.Series | None, list[Channel]]:
    """Each row's state label if the request names a state, and the channels in node order."""
    table = log.first
    whose, columns = _id_and_value_columns(log, request, notes)
    if whose:
        labels, sources = long_sources(log, request.state, whose, columns, notes)
    else:
        rows = np.arange(len(log.source))
        labels = None if request.state is None else log.cells(request.state)
        sources = [Source(name, name, name, rows) for name in columns]
    all_sources = sources
    names = [source.name for source in sources]
    for glob in request.ignore:
        require_match("--ignore", glob, list(dict.fromkeys([*table.columns, *names])))
    ignored = {name for glob in request.ignore for name in matches(glob, names)}
    sources = [source for source in sources if source.name not in ignored]
    if request.node:
        sources = _group(sources, request.node, notes)
    if request.tolerance:
        sources = _with_tolerances(sources, request, notes)
    if len(sources) > MAX_CHANNELS:
        raise InputError(f"{table.path}: {len(sources):,} channels; a fit takes up to {MAX_CHANNELS:,}.")

    if whose and labels is not None:
        labels = _without_unused_nodes(labels, all_sources, sources)

    is_named = bool(request.node or request.value or (whose and len(columns) == 1))
    channels = list(_read(log, sources, request, is_named and request.state is not None, notes))
    nodes = {node: place for place, node in enumerate(dict.fromkeys(source.node for source in sources))}
    return labels, sorted(channels, key=lambda channel: nodes[channel.node])


def require_matches(request: Request, channels: list[Channel], logs: list[Log]) -> None:
    """Refuses a --tolerance that names no column, and a fit that is left with no channel."""
    columns = [column for log in logs for column in log.first.columns]
    aliases = [alias for channel in channels for alias in channel.aliases]
    for glob in request.tolerance:
        require_match("--tolerance", glob, list(dict.fromkeys([*columns, *aliases])))
    if not channels:
        advice = " Name text columns with --node." if request.state else ""
        raise InputError(f"{logs[0].first.path}: no column of numbers is left to use.{advice}")


def _aliases(source: Source) -> tuple[str, ...]:
    """In a long log, "desk_light" is also its column, and the quantity "light"."""
    return source.name, source.column, source.quantity or source.name


def _with_tolerances(sources: list[Source], request: Request, notes: list[str]) -> list[Source]:
    has_one = {source.name for source in sources if given_tolerance(request.tolerance, _aliases(source))}
    if others := [source.name for source in sources if source.name not in has_one]:
        notes.append(f"Left out, as they match no --tolerance: {listing(others)}.")
    return [source for source in sources if source.name in has_one]


def _without_unused_nodes(labels: pl.Series, sources: list[Source], used: list[Source]) -> pl.Series:
    """A node that is left out has no say in the state, unless only such nodes give it."""
    is_unused = np.zeros(len(labels), bool)
    for source in sources:
        is_unused[source.rows] = True
    for source in used:
        is_unused[source.rows] = False
    kept = labels.set(pl.Series(is_unused), None)
    return kept if kept.count() else labels


def _id_and_value_columns(log: Log, request: Request, notes: list[str]) -> tuple[list[str], list[str]]:
    table = log.first
    state = request.state and table.find(request.state)
    ignored = {name for glob in request.ignore for name in matches(glob, table.columns)}
    others = [name for name in table.columns if name not in (state, *log.time_columns)]
    others = [name for name in others if name not in ignored]
    whose = [table.column(name) for name in request.long]
    if not whose and (log.time_columns or not request.node):
        whose = find_id_columns(log, others, notes)
    columns = [table.column(name) for name in request.value]
    if state in (*columns, *whose, *log.time_columns):
        raise InputError(f"{table.path}: {state!r} is the state, and cannot also be a reading, node or time.")
    if columns:
        return whose, columns
    columns = [name for name in others if name not in whose]
    if request.node and not whose:
        return whose, columns
    if labelling := [name for name in columns if is_calendar_name(name) or _IDENTIFIER.fullmatch(fold(name))]:
        option = "--value" if whose else "--node"
        notes.append(
            f"Left out, as identifiers or parts of the date: {listing(labelling)}. "
            f"To use one as a reading, name it with {option}."
        )
        columns = [name for name in columns if name not in labelling]
    counters = [name for name in columns if _counts_rows(log, name)] if len(columns) > 1 else []
    if counters:
        notes.append(f"Left out, as they only count the rows: column {listing(counters)}.")
    columns = [name for name in columns if name not in counters]
    if whose:  # a column of remarks must not make "value" one of several
        numeric = [name for name in columns if table.text(name).str.contains(r"^\W?\d").any()]
        if numeric and (texts := [name for name in columns if name not in numeric]):
            notes.append(f"Left out, as they hold text: {listing(texts)}.")
            return whose, numeric
    return whose, columns


def _counts_rows(log: Log, column: str) -> bool:
    table = log.first
    if column == "1" and table.has_header and column in table.unnamed:
        return True
    counts = table.text(column).head(1000).cast(pl.Int64, strict=False).to_numpy()
    steps = np.diff(counts)
    return len(steps) >= 5 and bool(steps[0] != 0 and (steps == steps[0]).all())


def _group(sources: list[Source], nodes: dict[str, list[str]], notes: list[str]) -> list[Source]:
    by_name = {source.name: source for source in sources}
    names = list(by_name)
    owners: dict[str, str] = {}
    for node, globs in nodes.items():
        for glob in globs:
            require_match(f"--node {node}", glob, names)
            for name in matches(glob, names):
                if owners.setdefault(name, node) != node:
                    raise InputError(f"--node: {name!r} is given to both {owners[name]!r} and {node!r}.")
    if unused := [name for name in names if name not in owners]:
        notes.append(f"No node reads {listing(unused)}.")
    return [replace(by_name[name], node=node) for name, node in owners.items()]


def _read(
    log: Log, sources: list[Source], request: Request, takes_text: bool, notes: list[str]
) -> Iterator[Channel]:
    by_column = defaultdict(list)
    for source in sources:
        by_column[source.column].append(source)
    texts = []
    empties = []
    for column, own in by_column.items():
        numbers, is_text = log.numbers(column)
        cells = log.cells(column) if is_text.any() else None
        for source in own:
            rows = source.rows
            values = numbers[rows]
            training = ~log.is_test[rows]
            seen = values[~np.isnan(values) & training]
            is_mostly_text = np.count_nonzero(is_text[rows] & training) > len(seen)
            if cells is not None and is_mostly_text and len(np.unique(seen)) <= _MOST_NUMBERS_AMONG_TEXT:
                if takes_text:
                    yield _text_channel(source, cells.gather(rows), training)
                else:
                    texts.append(source.name)
            elif not len(seen) and (not request.tolerance or np.isnan(values).all()):
                # With a tolerance, a sensor that starts late needs nothing else.
                empties.append(source.name)
            elif is_text[rows].any():
                raise log.not_a_number(int(rows[is_text[rows].argmax()]), column)
            else:
                if seen.min(initial=0) in _USUAL_CODES:
                    notes.append(
                        f"{source.name!r} holds {seen.min():g}. If that means no reading, give --missing."
                    )
                aliases = _aliases(source)
                tolerance = given_tolerance(request.tolerance, aliases)
                yield Channel(source.name, source.node, rows, values, tolerance=tolerance, aliases=aliases)
    for why, names in (("hold text", texts), ("have no training readings", empties)):
        if names:
            notes.append(f"Left out, as they {why}: {listing(names)}.")


def _text_channel(source: Source, cells: pl.Series, training: Bools) -> Channel:
    if (count := cells.filter(training).n_unique()) > MAX_BINS:
        raise InputError(
            f"{source.name!r} holds {count:,} different texts, such as {cells.drop_nulls()[0]!r}; "
            f"a reading may have up to {MAX_BINS}. Leave it out with --ignore."
        )
    labels = read_labels(cells, training, as_numbers=True)
    values = np.where(labels.codes < 0, np.nan, labels.codes)
    return Channel(source.name, source.node, source.rows, values, labels.names)
