"""The rows of every file, joined: when each was taken, and whether it is kept for the test."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.fitting import untimed
from wsn_sim.fitting.options import several
from wsn_sim.fitting.request import Request
from wsn_sim.tables.frames import table_from_frame
from wsn_sim.tables.numbers import NumberReader
from wsn_sim.tables.table import Table, listing, read_table
from wsn_sim.tables.times import Times, read_formatted_times, read_times, since, time_columns
from wsn_sim.units import DAY_S, HOUR_S

_ADVICE = (
    "If it means no reading, give it as --missing; if the column holds no readings, see --ignore and --long."
)
_MOST_UNTIMED = 0.1  # share of a file's rows
_CLOCKS_CHANGE_BY_S = 4 * HOUR_S  # after midnight


@dataclass(frozen=True)
class Log:
    """Rows in time order within each file. Columns go by their names in the first file."""

    readers: list[NumberReader]
    time_columns: list[str]  # or the one that counts each node's rows, or none
    row_period_s: float | None  # where the log has no times of its own, those in `seconds` go by this
    missing: list[str]
    source: Ints  # each row's place in the files, laid end to end
    recording: Ints  # each row's file
    seconds: Floats  # from 1970 if `is_dated`
    is_dated: bool
    is_test: Bools
    local_offset_s: float | None  # the clock's lead on `seconds` at the log's end; None if that is not known

    @property
    def first(self) -> Table:
        return self.readers[0].table

    def cells(self, column: str) -> pl.Series:
        """A column's text, null where it is empty or a declared missing-value code."""
        tables = [reader.table for reader in self.readers]
        end_to_end = pl.concat([table.text(table.column(column)).alias("") for table in tables])
        cells = end_to_end.gather(self.source)
        if not self.missing:
            return cells
        is_code = cells.is_in(self.missing) | _as_number(cells).is_in(self._codes)
        return cells.set(is_code.fill_null(False), None)

    def numbers(self, column: str) -> tuple[Floats, Bools]:
        """A column's numbers, NaN where there is none, and the rows that hold other text."""
        parts = [reader.attempt(reader.table.column(column)) for reader in self.readers]
        values = np.concatenate([values for values, _ in parts])[self.source]
        is_text = np.concatenate([unread.to_numpy() for _, unread in parts])[self.source]
        values[np.isin(values, self._codes)] = np.nan
        if is_text.any():
            is_text &= self.cells(column).is_not_null().to_numpy()
        return values, is_text

    def error(self, row: int, column: str, cause: str) -> InputError:
        """A complaint that names the row's own file and line."""
        recording = self.recording[row]
        rows_before = sum(reader.table.height for reader in self.readers[:recording])
        return self.readers[recording].table.error(self.source[row] - rows_before, column, cause)

    def not_a_number(self, row: int, column: str) -> InputError:
        return self.error(row, column, f"{self.cells(column)[row]!r} is not a number. {_ADVICE}")

    @property
    def _codes(self) -> list[float]:
        return _as_number(pl.Series(self.missing, dtype=pl.String)).drop_nulls().to_list()


@dataclass(frozen=True)
class _FileRows:
    """One file's rows, in time order."""

    places: Ints
    seconds: Floats
    is_test: Bools
    is_dated: bool
    local_offset_s: float | None  # at its last row


def read_log(request: Request, notes: list[str]) -> Log:
    log = read_rows(request, notes)
    if request.last_share is None:
        check_test_rows(request, log.is_test)
        return log
    is_test = _last_rows(log.recording, log.seconds, request.last_share)
    notes.append(
        f"The last {is_test.mean():.0%} of the rows were held out for the test. "
        "Choose others with --test-from, --test or --test-share."
    )
    return replace(log, is_test=is_test)


def check_test_rows(request: Request, is_test: Bools) -> None:
    title = request.titles[0]
    if is_test.all():
        raise InputError(f"--test-from: {title} has no rows before {request.test_from} to train on.")
    if not is_test.any():
        raise InputError(f"--test-from: {title} has no rows from {request.test_from} to test on.")


def read_rows(request: Request, notes: list[str]) -> Log:
    """Its test rows are those of --test or --test-from, and otherwise none yet."""
    readers = [
        _reader(log, title, request)
        for log, title in zip(request.csv + request.test, request.titles, strict=True)
    ]
    first = readers[0].table
    columns = _time_columns(first, request, notes)
    counters = [] if columns else untimed.counter_columns(first, request)
    if not columns:
        notes += untimed.assumptions(counters, request)
    if request.test_from is not None and not (columns or counters):
        raise InputError(f"{first.path}: --test-from needs a time column. Give --time, or use --test-share.")

    files = []
    for number, reader in enumerate(readers):
        table = reader.table
        own = [table.column(name) for name in columns or counters]
        times = _times(reader, own, request) if columns else untimed.counted_times(table, own, request)
        places, seconds = _time_order(table, own, times)
        is_test = np.full(table.height, number >= len(request.csv))
        if request.test_from is not None:
            is_test = _is_from(times, request.test_from)
        offset_s = times.local_offset_s(places[-1])
        files.append(_FileRows(places, seconds, is_test[places], times.is_dated, offset_s))
        notes += table.notes

    starts = np.cumsum([0, *(reader.table.height for reader in readers[:-1])])
    return Log(
        readers=readers,
        time_columns=columns or counters,
        row_period_s=None if columns else untimed.row_period_s(request),
        missing=request.missing,
        source=np.concatenate([start + file.places for start, file in zip(starts, files, strict=True)]),
        recording=np.repeat(np.arange(len(files)), [len(file.places) for file in files]),
        seconds=np.concatenate([file.seconds for file in files]),
        is_dated=all(file.is_dated for file in files),
        is_test=np.concatenate([file.is_test for file in files]),
        local_offset_s=files[-1].local_offset_s,
    )


def _reader(log: object, title: str, request: Request) -> NumberReader:
    if not isinstance(log, Path):
        return NumberReader(table_from_frame(log, title), request.decimal_mark or ".")
    # In a long log the state may be a node's name, and no column's.
    wanted = request.time + (request.long + request.value or several(request.state))
    encoding = request.encoding or "utf-8-sig"
    table = read_table(log, wanted, names=request.header, encoding=encoding, has_options=True)
    if table.short_line:
        cause = "the row lacks a cell, and blanks cannot show which. Write NA for each missing value"
        raise InputError(f"{title}, line {table.short_line}: {cause}.")
    return NumberReader(table, request.decimal_mark)


def _time_columns(table: Table, request: Request, notes: list[str]) -> list[str]:
    columns = [table.column(name) for name in request.time]
    if not columns:
        state = request.state and table.find(request.state)
        columns = [name for name in time_columns(table) if name != state]
        if columns:
            notes.append(f"The time was taken from {listing(columns)}.")
    if request.time_format and not columns:
        raise InputError(f"{table.path}: no time column was found for --time-format. Name it with --time.")
    if request.row_period and columns:
        raise InputError(f"{table.path}: the time is in {listing(columns)}, so leave out --row-period.")
    return columns


def _times(reader: NumberReader, columns: list[str], request: Request) -> Times:
    if request.time_format:
        return read_formatted_times(reader.table, columns, request.time_format)
    return read_times(reader, columns, request.dates, request.time_unit, request.test_from is not None)


def _as_number(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _is_from(times: Times, moment: str) -> Bools:
    try:
        return since(times, moment) >= 0
    except InputError as error:
        raise InputError(f"--test-from: {error}") from None


def _time_order(table: Table, columns: list[str], times: Times) -> tuple[Ints, Floats]:
    """The rows that have a time, earliest first, and their times."""
    timeless = np.flatnonzero(np.isnan(times.seconds))
    if len(timeless) > _MOST_UNTIMED * len(times.seconds):
        raise table.error(
            timeless[0], columns[0], f"the time is missing, as it is in {len(timeless):,} rows."
        )
    if len(timeless):
        line = table.lines[timeless[0]]
        table.notes.append(
            f"{table.path}: {len(timeless):,} row(s) with no time were left out, from line {line}."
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


def _last_rows(recording: Ints, seconds: Floats, share: float) -> Bools:
    cut = min(round(len(recording) * (1 - share)), len(recording) - 1)
    # Rows that share a time stay together.
    cut = int(np.argmax((recording == recording[cut]) & (seconds == seconds[cut]))) or cut
    return np.arange(len(recording)) >= cut
