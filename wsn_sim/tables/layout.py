"""Where the table is in a file: its separator, its header and its first row of data."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from wsn_sim.tables.text import fold, is_value

SAMPLE_LINES = 300
BLANKS = " +"  # any run of spaces and tabs
SEPARATORS = ("\t", ";", "|", ",", BLANKS)  # the earlier one wins a tie
COMMENT = r"^\s*(?:#+(?:\s|$)|```)"

_UNSPLIT = re.compile(r"[\t;|,]|\d\s+[-\d]")
_CLOCK_AND_CELLS = re.compile(r".*:\d\d(?:\.\d+)?,.*")  # what blanks leave of "2026-03-02 09:00,21.5"
_NAME_AND_UNIT = re.compile(r"(.+?)\s*[\[(](.+)[\])]")
_UNIT = re.compile(
    r"[\[(].*[\])]|[°%].*|-|units?|deg.*|[kcmµun]?(?:m|s|v|a|w|g|pa|hz)(?:/\S+)?"
    r"|ft|met(?:re|er)s|sec|min|h|c|f|k|hpa|pp[mb]|lu?x|db[ma]?|counts?|utc|[ymdhs:/ -]{5,}",
    re.IGNORECASE,
)

Rows = dict[int, list[str]]  # cells by line, counted from 0


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str] | None  # "" for a column with no name
    units: list[str]
    first_line: int  # of data, counted from 0


def name_and_unit(heading: str) -> tuple[str, str]:
    """
    >>> name_and_unit("x [cm]"), name_and_unit("x")
    (('x', 'cm'), ('x', ''))
    """
    match = _NAME_AND_UNIT.fullmatch(heading)
    return (match[1], match[2]) if match else (heading, "")


def find_layout(lines: Sequence[str], wanted: Sequence[str]) -> Layout:
    """Read the layout from a file's first lines. A row that holds the `wanted` names is the header."""
    splits = {separator: _split(lines, separator) for separator in SEPARATORS}
    names = {fold(name) for name in wanted if not is_value(name)}
    headers = {separator: _row_naming(rows, names) for separator, rows in splits.items()}
    candidates = [separator for separator in SEPARATORS if headers[separator] is not None] or list(SEPARATORS)
    if (tabbed := headers["\t"]) is not None and _tabs_suffice(lines, splits["\t"], tabbed):
        candidates = [separator for separator in candidates if separator != BLANKS]
    separator = max(candidates, key=lambda separator: _tidiness(splits[separator]))
    rows = splits[separator]
    top = headers[separator]
    if top is None:
        rows = {line: cells for line, cells in rows.items() if not re.match(COMMENT, lines[line])}
        top = _first_table_row(rows)
        if top is None or _is_data(rows, top):
            return Layout(separator, None, [], top or 0)

    header = ["" if re.fullmatch(r"Unnamed: \d+", name) else name for name in rows[top]]
    below = [line for line in rows if line > top and not re.match(COMMENT, lines[line])]
    units: list[str] = []
    if below and _is_units(rows[below[0]]):
        top = below.pop(0)
        units = [cell.strip("[]()") for cell in rows[top]]
    if _has_row_numbers([rows[line] for line in below], len(header)):
        header, units = ["", *header], ["", *units]
    return Layout(separator, header, units, top + 1)


def _tabs_suffice(lines: Sequence[str], rows: Rows, header: int) -> bool:
    """Whether tabs alone give the header's columns, so that spaces and quoted line breaks are text."""
    below = {line: cells for line, cells in rows.items() if line > header}
    return _usual_width(below) == len(rows[header]) or any(line.count('"') % 2 for line in lines)


def _split(lines: Sequence[str], separator: str) -> Rows:
    rows = {}
    for number, line in enumerate(lines):
        line = re.sub(r"^#+ +", "", line)[: csv.field_size_limit()]  # NumPy writes its header as a comment
        if separator == BLANKS:
            line = line.replace("\t", " ").strip()
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator[0], skipinitialspace=True))
        ]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number] = cells
    return rows


def _row_naming(rows: Rows, names: set[str]) -> int | None:
    """The row that holds the names. A title or a row of data may hold them too, but is not the header."""
    naming = [
        line
        for line, cells in rows.items()
        if names and names <= {fold(name) for cell in cells for name in (cell, name_and_unit(cell)[0])}
    ]
    width = _usual_width(rows)

    def doubts(line: int) -> tuple[bool, bool, int]:
        lacking = max(width - len(rows[line]), 0)
        return lacking > 1, _is_data(rows, line), lacking

    line = min(naming, key=doubts, default=None)
    first = _first_table_row(rows)
    if line is not None and first is not None and first < line and _is_data(rows, line):
        return None if len(rows[first]) >= len(rows[line]) else line
    return line


def _usual_width(rows: Rows) -> int:
    counts = Counter(len(cells) for cells in rows.values() if len(cells) > 1)
    return max(counts, key=lambda width: width * counts[width], default=1)


def _tidiness(rows: Rows) -> float:
    """Counts rows that were split, less for odd widths and for cells that still hold a separator."""
    width = _usual_width(rows)
    score = 0.0
    for cells in rows.values():
        if len(cells) > 1:
            unsplit = sum(map(_is_unsplit, cells))
            score += (1 if len(cells) == width else 0.8) * (1 - unsplit / len(cells))
    return score


def _is_unsplit(cell: str) -> bool:
    return bool(_UNSPLIT.search(cell)) and (not is_value(cell) or bool(_CLOCK_AND_CELLS.fullmatch(cell)))


def _first_table_row(rows: Rows) -> int | None:
    """Pass over titles: the first row of data, or the row of names just above it."""
    width = _usual_width(rows)
    lines = [line for line, cells in rows.items() if 2 * len(cells) > width and not cells[0].endswith(":")]
    first = next((line for line in lines if any(map(is_value, rows[line]))), None)
    if first is None:
        return lines[0] if lines else None
    above = [line for line in lines if line < first and not _is_units(rows[line])]
    return above[-1] if above and len(rows[above[-1]]) >= len(rows[first]) - 1 else first


def _is_data(rows: Rows, line: int) -> bool:
    return any(map(is_value, rows[line]))


def _is_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    units = sum(_UNIT.fullmatch(cell) is not None for cell in filled)
    return 2 * units >= len(filled) and not any(map(is_value, filled))


def _has_row_numbers(rows: list[list[str]], named: int) -> bool:
    """R writes a number before each row, and nothing for it in the header."""
    firsts = [cells[0] for cells in rows]
    longer = sum(len(cells) == named + 1 for cells in rows)
    return 2 * longer > len(rows) and all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
