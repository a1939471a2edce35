"""Time columns, as dates and clock times or as plain numbers, read into seconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from wsn_sim.arrays import Floats
from wsn_sim.errors import InputError
from wsn_sim.tables.dates import ORDERS, day_numbers
from wsn_sim.tables.layout import name_and_unit
from wsn_sim.tables.numbers import NumberReader
from wsn_sim.tables.table import Table
from wsn_sim.tables.text import fold
from wsn_sim.tables.time_text import (
    SPREADSHEET_1970,
    calendar_columns,
    date_and_clock,
    format_advice,
    joined,
    parsed,
)
from wsn_sim.units import DAY_S, HOUR_S, TIME

_SPREADSHEET_DAYS = (30000, 60000)  # 1982 to 2064
_UNIX_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"), (1e8, "s"))  # by the size of a recent time
_NAME = re.compile(
    r"(?:unix|elapsed)?[ _]?(?:date|time|date[ _]?time|time[ _]?stamp|seconds)(?:_(\w+))?|t_(m?s)"
)
_SHORT_NAMES = ("t", "ts", "epoch", "step", "sec", "secs")
_PACKED = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)[T_ ]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z?)$"
_PACKED_DATE = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d$"
_CLOCK = (
    r"(?i-u)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)? ?(?:([-+][0-9]{1,2}):?([0-9]{2})?\b)?"
)


@dataclass(frozen=True)
class Times:
    seconds: Floats  # NaN where a row has no time
    offset_s: Floats | None = None  # local time less UTC, where the file gives it
    is_dated: bool = False  # whether `seconds` counts from 1970
    unit_s: float = 1.0  # of a column of plain numbers
    order: str | None = None  # of day, month and year, or the format that was given

    def local_offset_s(self, row: int) -> float | None:
        """The clock's lead on `seconds`. None for dates that name no zone; plain numbers need none."""
        if self.offset_s is not None:
            return float(np.nan_to_num(self.offset_s[row]))
        return 0.0 if self.order is None else None


def time_columns(table: Table) -> list[str]:
    """The columns that hold the time, judged by their first cells and then by their names."""
    head = {name: cells for name in table.columns if len(cells := table.text(name).head(100).drop_nulls())}
    named = [name for name in head if _time_name(name)]
    firsts = _split(pl.Series([cells[0] for cells in head.values()], dtype=pl.String))
    dates: list[str] = []
    clocks: list[str] = []
    for name, (day, clock) in zip(head, firsts[["day", "clock"]].rows(), strict=True):
        if day_numbers(day) and not day.isdecimal():
            if _split(head[name])["clock"].max():  # some programs add midnight to a bare date
                return [name]
            dates.append(name)
        elif clock is not None and not day:
            clocks.append(name)
    dates += [name for name in named if fold(name) == "date" and name not in clocks]
    if not dates and (calendar := calendar_columns(table)):
        return calendar + clocks[:1] if len(calendar) == 3 else calendar
    if dates and not clocks and head[dates[0]].is_duplicated().any():  # the time of day is in another form
        unusual = [name for name in named if fold(name) == "time" and name not in dates]
        clocks = calendar_columns(table, after_a_date=True) or unusual
        return dates[:1] + clocks
    return dates[:1] + clocks[:1] or named[:1] or [name for name in head if _is_a_clock(name, head[name])][:1]


def _is_a_clock(name: str, cells: pl.Series) -> bool:
    """Numbers that only run one way, and are Unix times or have a name that could mean time."""
    values = cells.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    steps = np.diff(values)
    is_one_way = steps.any() and ((steps >= 0).all() or (steps <= 0).all())
    return bool(is_one_way and (values.min() >= 1e9 or (name in _SHORT_NAMES and steps.all())))


def read_times(
    numbers: NumberReader, columns: Sequence[str], order: str | None, unit: str | None, exact_dates: bool
) -> Times:
    """`exact_dates` asks for an error even where a doubt over day and month changes no interval."""
    table = numbers.table
    column = columns[0]
    text = date_and_clock(table, columns)
    sample = text.drop_nulls().head(100)
    if sample.is_empty():
        raise InputError(f"{table.path}: the time column {column!r} is empty.")
    is_packed = not unit and (sample.str.contains(_PACKED) | sample.str.contains(_PACKED_DATE)).all()
    if is_packed:
        text = text.str.replace(_PACKED, "${1} ${2}:${3}:${4}${5}").str.replace(r":(Z?)$", "${1}")
    elif len(columns) == 1 and sample.str.contains(r"^[-+]?[\d, ]*\.?[\d,]*(?:[eE][-+]?\d+)?$").any():
        return _plain_times(numbers, column, unit)

    parts = _split(text)
    if parts["is_wrong"].any():
        row = int(parts["is_wrong"].arg_true()[0])
        raise table.error(row, column, f"{text[row]!r} is not a time of day. {format_advice(columns, text)}")
    clock = parts["clock"].to_numpy()
    if (parts["day"] == "").all():
        return Times(_count_days(clock))
    offset_s = parts["offset"].to_numpy() if parts["offset"].is_not_null().any() else None
    lacking = parts["offset"].is_null() & parts["clock"].is_not_null()
    if offset_s is not None and lacking.any():
        row = int(lacking.arg_true()[0])
        raise table.error(row, column, f"{text[row]!r} has no time zone, but other rows have one.")
    clock = np.nan_to_num(clock) - (0 if offset_s is None else np.nan_to_num(offset_s))
    readings = _date_readings(table, columns, text, parts["day"], order)
    order = _choose_order(table, column, parts["day"], readings, clock, exact_dates)
    return Times(readings[order] * DAY_S + clock, offset_s, is_dated=True, order=order)


def read_formatted_times(table: Table, columns: Sequence[str], time_format: str) -> Times:
    """By strftime's codes. Several columns are joined by spaces."""
    text = joined([table.text(column) for column in columns])
    has_date = re.search("%[YyFDsGcxv+]", time_format) is not None
    if not has_date and re.search("%[dejmbB]", time_format):
        raise InputError(f"--time-format {time_format!r} has a day and no year. Add the year to the log.")
    moments = parsed(text, time_format, pl.Datetime if has_date else pl.Time)
    unread = moments.is_null() & text.is_not_null()
    if has_date:  # polars would take "26" for a whole year
        unread |= (moments.dt.year() < 1000).fill_null(False)
    if unread.any():
        row = int(unread.arg_true()[0])
        raise table.error(row, columns[0], f"{text[row]!r} does not fit --time-format {time_format!r}.")
    if not has_date:
        return Times(_count_days(moments.cast(pl.Int64).to_numpy() / 1e9))
    seconds = moments.dt.epoch("us").to_numpy() / 1e6
    offset_s = None
    if re.search(r"%(:?z|\+)", time_format):
        zones = text.str.extract(r".*([-+]\d\d:?\d\d|Z)")
        offset_s = _split("0:00" + zones)["offset"].to_numpy()
    return Times(seconds, offset_s, is_dated=True, order=time_format)


def unit_seconds(unit: str) -> float:
    """
    >>> unit_seconds("ms"), unit_seconds("100 ns")
    (0.001, 1e-07)
    """
    return float(TIME.units[unit] if unit in TIME.units else TIME.parse(unit))


def since(times: Times, moment: str) -> Floats:
    """Seconds from `moment` to each row. With no zone of its own, `moment` is in the log's local time."""
    day, clock, offset_s, is_wrong = _split(pl.Series([moment])).row(0)
    days = day_numbers(day)
    if times.is_dated and days and not is_wrong:
        if len(set(days.values())) > 1:
            raise InputError(f"{moment!r} may be read in more than one way. Write it as year-month-day.")
        local_s = next(iter(days.values())) * DAY_S + (clock or 0)
        if offset_s is None and times.offset_s is not None:
            return times.seconds + np.nan_to_num(times.offset_s) - local_s
        return times.seconds - local_s + (offset_s or 0)
    if not times.is_dated and not day and clock is not None:
        return times.seconds - clock
    if times.order is None and re.fullmatch(r"[-+]?\d+\.?\d*(?:[eE]\+?\d+)?", moment):
        start_s = SPREADSHEET_1970 * DAY_S if times.is_dated and times.unit_s == DAY_S else 0
        return times.seconds + start_s - float(moment) * times.unit_s
    like = (
        "a date, such as 2024-03-01 or '2024-03-01 14:30'" if times.is_dated else "a value of its time column"
    )
    raise InputError(f"{moment!r} is not a time in this log. Give {like}.")


def _count_days(clock: Floats) -> Floats:
    """With no dates, a log that is otherwise in order starts a new day wherever its clock falls back."""
    known = np.flatnonzero(~np.isnan(clock))
    steps = np.diff(clock[known])
    direction = 1 if np.sign(steps).sum() >= 0 else -1
    is_new_day = direction * steps < -HOUR_S
    seconds = clock.copy()
    if is_new_day.sum() <= max(1, len(steps) / 10):
        seconds[known[1:]] += direction * DAY_S * np.cumsum(is_new_day)
    return seconds - DAY_S * (np.nanmin(seconds) // DAY_S)


def _time_name(column: str) -> re.Match[str] | None:
    match = _NAME.fullmatch(fold(name_and_unit(column)[0]))
    return match if match and (match[1] or "s") in (*TIME.units, "utc") else None


def _split(text: pl.Series) -> pl.DataFrame:
    """Each cell's `day` (text), `clock` and zone `offset` (seconds), and whether the clock `is_wrong`."""
    text = text.str.replace_all(r"[^\S ]", " ")
    groups = text.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second, half, utc, zone_hour, zone_minute = map(pl.col, groups.columns)
    hour, minute = hour.cast(pl.Int64), minute.cast(pl.Int64)
    second = second.str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.is_in(["p", "P"]))
    zone = zone_hour.cast(pl.Int64).abs() * HOUR_S + zone_minute.cast(pl.Int64).fill_null(0) * 60
    zone = pl.when(zone_hour.str.starts_with("-")).then(-zone).otherwise(zone)
    return groups.select(
        day=text.str.replace(_CLOCK, " ").str.strip_chars(),
        clock=hours * HOUR_S + minute * 60 + second,
        offset=pl.coalesce(zone, pl.when(utc.is_not_null()).then(0)).cast(pl.Float64),
        is_wrong=(hour > pl.when(half.is_null()).then(24).otherwise(12)) | (minute > 59) | (second >= 61),
    )


def _date_readings(
    table: Table, columns: Sequence[str], text: pl.Series, days: pl.Series, order: str | None
) -> dict[str, Floats]:
    """Each row's day number, under every order that fits the whole column."""
    spellings = days.drop_nulls().unique(maintain_order=True)
    orders = [order] if order else list(ORDERS)
    found = []
    for spelling in spellings:
        found.append(day_numbers(spelling))
        fitting = [order for order in orders if order in found[-1]]
        if not fitting:
            row = int((days == spelling).arg_true()[0])
            if found[-1]:
                raise table.error(row, columns[0], f"{spelling!r} is not a {orders[0]} date.")
            cause = f"{text[row]!r} is not a date or time, such as 2024-03-01 14:30:00."
            raise table.error(row, columns[0], f"{cause} {format_advice(columns, text[row:])}")
        orders = fitting
    distinct = {tuple(numbers[order] for numbers in found): order for order in reversed(orders)}
    return {
        order: days.replace_strict(spellings, numbers, return_dtype=pl.Float64).to_numpy()
        for numbers, order in reversed(distinct.items())
    }


def _choose_order(
    table: Table, column: str, days: pl.Series, readings: dict[str, Floats], clock: Floats, exact_dates: bool
) -> str:
    if len(readings) == 1 or (days.drop_nulls().n_unique() == 1 and not exact_dates):
        return next(iter(readings))
    # A log that runs through midnight shows which dates are neighbours.
    unbroken = [order for order, day in readings.items() if _runs_through_midnight(day, clock)]
    if len(unbroken) == 1:
        table.notes.append(
            f"{table.path}: dates were read {unbroken[0]}: only so does it run through midnight."
        )
        return unbroken[0]
    row = int(np.argmax(np.ptp(list(readings.values()), axis=0) > 0))
    choices = " or ".join(f"--dates {order}" for order in readings)
    raise table.error(row, column, f"{days[row]!r} may be read in more than one way. Give {choices}.")


def _runs_through_midnight(day: Floats, clock: Floats) -> bool:
    seconds = day * DAY_S + clock
    order = np.argsort(seconds)
    return bool(((np.diff(day[order]) == 1) & (np.diff(seconds[order]) <= HOUR_S)).any())


def _plain_times(numbers: NumberReader, column: str, unit: str | None) -> Times:
    table = numbers.table
    values = numbers.read(column)
    low = np.nanmin(values)
    name = _time_name(column)
    in_header = (fold(table.units[column]), name and (name[1] or name[2]))
    unit = unit or next((unit for unit in in_header if unit in TIME.units), None)
    if _SPREADSHEET_DAYS[0] < low <= np.nanmax(values) < _SPREADSHEET_DAYS[1]:
        step_ms = 1000 * np.nanmin(np.diff(np.unique(values)), initial=1)
        if unit is None and abs(step_ms - round(step_ms)) < 1e-3:
            cause = "these may be seconds or a spreadsheet's days. Give --time-unit s or --time-unit d."
            raise table.error(int(np.nanargmin(values)), column, cause)
        if unit is None or unit_seconds(unit) == DAY_S:
            table.notes.append(f"{table.path}: {column!r} was read as a spreadsheet's day numbers.")
            return Times(np.round((values - SPREADSHEET_1970) * DAY_S, 3), is_dated=True, unit_s=DAY_S)
    if unit is None and (unit := next((unit for least, unit in _UNIX_UNITS if low >= least), None)):
        start = np.datetime64(int(np.minimum(low * unit_seconds(unit), 1e12)), "s").astype("datetime64[D]")
        table.notes.append(
            f"{table.path}: {column!r} was read as Unix time in {unit}, which starts the log on {start}. "
            "If it is not, give --time-unit, such as ms or '100 ns'."
        )
    if unit is None:
        table.notes.append(f"{table.path}: {column!r} was read as seconds. If it is not, give --time-unit.")
    unit_s = unit_seconds(unit or "s")
    return Times(values * unit_s, is_dated=bool(low * unit_s >= _UNIX_UNITS[-1][0]), unit_s=unit_s)
