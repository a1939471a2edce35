"""The rows of every file, joined: when each was taken, and whether it is kept for the test."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.fitting.request import Request
from wsn_sim.tables.numbers import NumberReader
from wsn_sim.tables.table import Table, listing, read_table
from wsn_sim.tables.times import DAY_S, HOUR_S, Times, read_times, since, time_columns

_ADVICE = (
    "If it means no reading, give it as --missing; if the column holds no readings, see --ignore and --long."
)
_MOST_UNTIMED = 0.1  # share of a file's rows
_CLOCKS_CHANGE_BY_S = 4 * HOUR_S  # after midnight


@dataclass(frozen=True)
class Log:
    """Rows in time order within each file. Columns go by their names in the first file."""

    readers: list[NumberReader]
    time_columns: list[str]
    missing: list[str]
    source: Ints  # each row's place in the files, laid end to end
    recording: Ints
    seconds: Floats | None
    is_test: Bools

    @property
    def first(self) -> Table:
        return self.readers[0].table

    def cells(self, column: str) -> pl.Series:
        """A column's text, null where it is empty or a declared missing-value code."""
        tables = [reader.table for reader in self.readers]
        cells = pl.concat([table.cells[table.column(column)].alias("") for table in tables]).gather(
            self.source
        )
        is_code = cells.is_in(self.missing) | _as_number(cells).is_in(self._codes) if self.missing else None
        return cells if is_code is None else cells.set(is_code.fill_null(False), None)

    def numbers(self, column: str) -> tuple[Floats, Bools]:
        """A column's numbers, NaN where there is none, and the rows that hold other text."""
        parts = [reader.attempt(reader.table.column(column)) for reader in self.readers]
        values = np.concatenate([values for values, _ in parts])[self.source]
        is_text = np.concatenate([unread.to_numpy() for _, unread in parts])[self.source]
        values[np.isin(values, self._codes)] = np.nan
        if is_text.any():
            is_text &= self.cells(column).is_not_null().to_numpy()
        return values, is_text

    def not_a_number(self, row: int, column: str) -> InputError:
        before = sum(reader.table.cells.height for reader in self.readers[: self.recording[row]])
        cause = f"{self.cells(column)[row]!r} is not a number. {_ADVICE}"
        return self.readers[self.recording[row]].table.error(self.source[row] - before, column, cause)

    @property
    def _codes(self) -> list[float]:
        return _as_number(pl.Series(self.missing, dtype=pl.String)).drop_nulls().to_list()


def read_log(request: Request, notes: list[str]) -> Log:
    # In a long log the state may be a node's name, and no column's.
    wanted = [*request.time, *(request.long + request.value or [request.state])]
    encoding = request.encoding or "utf-8-sig"
    readers = []
    for path in request.csv + request.test:
        table = read_table(path, wanted, names=request.header, encoding=encoding, has_options=True)
        if table.short_line:
            cause = "the row lacks a cell, and blanks cannot show which. Write NA for each missing value"
            raise InputError(f"{path}, line {table.short_line}: {cause}.")
        readers.append(NumberReader(table, request.decimal_mark))
    first = readers[0].table
    columns = [first.column(name) for name in request.time]
    if not columns:
        columns = [name for name in time_columns(first) if name != first.find(request.state)]
        found = f"The time was taken from {listing(columns)}."
        notes.append(found if columns else "No time column was found: rows are taken in order, with no gaps.")
    if request.test_from is not None and not columns:
        raise InputError(f"{first.path}: --test-from needs a time column. Give --time, or use --test-share.")

    sources, seconds, tests, before = [], [], [], 0
    for number, reader in enumerate(readers):
        table = reader.table
        order: Ints = np.arange(table.cells.height)
        is_test = np.full(len(order), number >= len(request.csv))
        if columns:
            own = [table.column(name) for name in columns]
            times = read_times(reader, own, request.dates, request.time_unit, request.test_from is not None)
            order, in_order = _time_order(table, own[0], times)
            seconds.append(in_order)
            if request.test_from is not None:
                is_test = _is_from(times, request.test_from)
        sources.append(before + order)
        tests.append(is_test[order])
        before += table.cells.height
        notes += table.notes

    recording = np.repeat(np.arange(len(readers)), [len(source) for source in sources])
    all_seconds, is_test = np.concatenate(seconds) if columns else None, np.concatenate(tests)
    if request.last_share is not None:
        is_test = _last_rows(recording, all_seconds, request.last_share)
        notes.append(
            f"The last {is_test.mean():.0%} of the rows were held out for the test. "
            "Choose others with --test-from, --test or --test-share."
        )
    elif is_test.all() or not is_test.any():
        side, use = ("before", "train") if is_test.all() else ("from", "test")
        raise InputError(f"--test-from: {first.path} has no rows {side} {request.test_from} to {use} on.")
    return Log(readers, columns, request.missing, np.concatenate(sources), recording, all_seconds, is_test)


def _as_number(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _is_from(times: Times, moment: str) -> Bools:
    try:
        return since(times, moment) >= 0
    except InputError as error:
        raise InputError(f"--test-from: {error}") from None


def _time_order(table: Table, column: str, times: Times) -> tuple[Ints, Floats]:
    """The rows that have a time, earliest first, and their times."""
    untimed = np.flatnonzero(np.isnan(times.seconds))
    if len(untimed) > _MOST_UNTIMED * len(times.seconds):
        raise table.error(untimed[0], column, f"the time is missing, as it is in {len(untimed):,} rows.")
    if len(untimed):
        line = table.lines[untimed[0]]
        table.notes.append(
            f"{table.path}: {len(untimed):,} row(s) with no time were left out, from line {line}."
        )
    rows = np.flatnonzero(~np.isnan(times.seconds))
    if np.sign(np.diff(times.seconds[rows])).sum() < 0:
        rows = rows[::-1]  # so that rows with equal times are reversed too
    seconds = times.seconds[rows]
    if times.order is not None and times.offset_s is None:
        seconds = _undo_clock_change(table, rows, seconds)
    order = np.argsort(seconds, kind="stable")
    return rows[order], seconds[order]


def _undo_clock_change(table: Table, rows: Ints, seconds: Floats) -> Floats:
    """Where local time only ever steps back by an hour at night, summer time ended: keep the file's order."""
    steps = np.diff(seconds)
    back = np.flatnonzero(steps < 0)
    if not len(back) or not (steps > 0).any():
        return seconds
    usual = np.median(steps[steps > 0])
    is_an_hour = (steps[back] >= -HOUR_S) & (steps[back] <= 3 * usual - HOUR_S)
    if usual > HOUR_S / 4 or not (is_an_hour & (seconds[back + 1] % DAY_S < _CLOCKS_CHANGE_BY_S)).all():
        return seconds
    line = table.lines[rows[back[0] + 1]]
    table.notes.append(
        f"{table.path}: the clock goes back an hour on line {line}, taken as summer time's end."
    )
    return seconds + HOUR_S * np.cumsum(np.append(False, steps < 0))


def _last_rows(recording: Ints, seconds: Floats | None, share: float) -> Bools:
    cut = min(round(len(recording) * (1 - share)), len(recording) - 1)
    if seconds is not None:  # rows that share a time stay together
        cut = int(np.argmax((recording == recording[cut]) & (seconds == seconds[cut]))) or cut
    return np.arange(len(recording)) >= cut
