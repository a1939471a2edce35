"""Times that are spread over several columns, or written in a format that the user names."""

import re
import shlex
from collections.abc import Sequence

import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.tables.table import Table
from wsn_sim.tables.text import NO_VALUE, fold, without

SPREADSHEET_1970 = 25569  # the day number that spreadsheets give to 1970-01-01
_PARTS = ("year|yr", "month|mnth", "day", "hour|hr", "minute|min", "second|sec")
_DATE_PARTS = 3
_OTHER_CALENDAR = re.compile(r"week|weekday|day[ _]?of[ _]?(?:week|month|year)")


def is_calendar_name(column: str) -> bool:
    """`min` and `sec` are left to the company of the others: alone, they may be readings."""
    name = fold(column)
    return name not in ("min", "sec") and (_part(column) is not None or bool(_OTHER_CALENDAR.fullmatch(name)))


def calendar_columns(table: Table, *, after_a_date: bool = False) -> list[str]:
    """Columns named year, month, day, hour and so on, as far as none is skipped; or only from the hour on."""
    by_part = {_part(column): column for column in reversed(table.columns)}
    found = []
    for part in range(_DATE_PARTS if after_a_date else 0, len(_PARTS)):
        if part not in by_part:
            break
        found.append(by_part[part])
    return found if after_a_date or len(found) >= _DATE_PARTS else []


def _part(column: str) -> int | None:
    return next((part for part, names in enumerate(_PARTS) if re.fullmatch(names, fold(column))), None)


def joined(cells: Sequence[pl.Series], separator: str = " ") -> pl.Series:
    """Null where any of them is missing."""
    frame = pl.DataFrame({str(place): without(column, NO_VALUE) for place, column in enumerate(cells)})
    return frame.select(pl.concat_str(pl.all(), separator=separator).alias("")).to_series()


def date_and_clock(table: Table, columns: Sequence[str]) -> pl.Series:
    """The columns as one text. Year, month and day may each have a column, and so may the clock's parts."""
    if all(_part(column) is not None for column in columns):
        columns = sorted(columns, key=lambda column: _part(column) or 0)
    cells = [table.text(column) for column in columns]
    if len(cells) == 1:
        return joined(cells)
    cells = [column.str.replace(r"^(\d+)[.,]0+$", "${1}") for column in cells]  # 7.0 for 7
    if len(cells) >= _DATE_PARTS and _are_small_numbers(cells[0]):
        date = joined(cells[:_DATE_PARTS], "-")
        clock = cells[_DATE_PARTS:]
    else:
        date = _bare_date(cells[0])
        clock = cells[1:]
    if clock and _are_small_numbers(clock[0]):
        padded = [column.str.replace(r"^(\d)([.,]|$)", "0${1}${2}") for column in clock]
        clock = [joined(padded, ":") + (":00" if len(clock) == 1 else "")]
    return joined([date, *clock])


def _are_small_numbers(cells: pl.Series) -> bool:
    return without(cells.head(100), NO_VALUE).str.contains(r"^\d{1,4}$").all()


def _bare_date(cells: pl.Series) -> pl.Series:
    """A date beside a time may end in midnight, or be a spreadsheet's day number."""
    cells = cells.str.replace(r"[ T]0?0:00(?::00)?(?:\.0+)?$", "")
    days = cells.str.extract(r"^(\d{5})$").cast(pl.Int32) - SPREADSHEET_1970
    return days.cast(pl.Date).cast(pl.String).fill_null(cells)


def parsed(text: pl.Series, time_format: str, kind: type[pl.Datetime] | type[pl.Time]) -> pl.Series:
    """By strftime's codes; null where a cell does not fit. A time with a zone comes back in UTC."""
    # polars spells two of Python's codes otherwise: decimals, and a zone that may be "Z" or have a colon.
    pattern = re.sub("%:?z", "%#z", time_format.replace(".%f", "%.f"))
    if re.search("%[HI]", pattern) and "%M" not in pattern:  # polars takes no hour without minutes
        text = text + " 00"
        pattern += " %M"
    # With no point before them, it must be told how many decimals there are.
    patterns = dict.fromkeys(pattern.replace("%f", f"%{digits}f") for digits in (3, 6, 9))
    try:
        return min(
            (text.str.strptime(kind, each, strict=False) for each in patterns), key=pl.Series.null_count
        )
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"--time-format {time_format!r} cannot be used: {cause}") from None


def format_advice(columns: Sequence[str], text: pl.Series) -> str:
    """The options that would read these times, with a format that has their punctuation.

    >>> format_advice(["Date", "Time"], pl.Series(["13/03/2004 18.00.00"]))
    "Give --time Date,Time and its format, such as --time-format '%d/%m/%Y %H.%M.%S'."
    """
    cells = text.drop_nulls()
    numbers = re.findall(r"\d+", cells[0])
    example = "%d/%m/%Y %H.%M.%S"
    if _DATE_PARTS <= len(numbers) <= len(_PARTS):
        year = "%Y" if len(numbers[2]) == 4 else "%y"
        is_month_first = (cells.str.extract(r"\d+\D+(\d{1,2})").cast(pl.Int32) > 12).any()
        date = ["%m", "%d", year] if is_month_first else ["%d", "%m", year]
        codes = iter([*(["%Y", "%m", "%d"] if len(numbers[0]) == 4 else date), "%H", "%M", "%S"])
        example = re.sub(r"\d+", lambda _: next(codes), cells[0])
    return (
        f"Give --time {shlex.quote(','.join(columns))} and its format, "
        f"such as --time-format {shlex.quote(example)}."
    )
