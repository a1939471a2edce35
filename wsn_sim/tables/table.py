"""One reader for delimited files. Cells stay text until a caller asks for numbers or times."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from wsn_sim.arrays import Ints
from wsn_sim.errors import InputError, suggestion
from wsn_sim.tables.layout import BLANKS, COMMENT, SAMPLE_LINES, Layout, find_layout, name_and_unit
from wsn_sim.tables.text import fold

_QUOTED = r'"(?:[^"]|"")*"'
_TOTAL = r"(?i)^(?:grand )?(?:totals?|sum|summe|gesamt):?$"


@dataclass
class Table:
    """Trimmed text cells, null where empty. A column with no name goes by its number: "1", "2", ..."""

    path: Path | str  # or what to call a table that is not a file
    columns: list[str]
    cells: pl.DataFrame  # under numbers, because polars reads a name such as "^a.*$" or "*" as a pattern
    lines: Ints  # each row's line in the file, from 1
    has_header: bool
    unnamed: set[str]
    units: dict[str, str]  # of every column; "" where none is given
    has_options: bool = False  # whether messages may point to the options of `wsn-sim fit`
    short_line: int | None = None  # where blanks separate cells, the first row that lacks one
    notes: list[str] = field(default_factory=list)

    @property
    def height(self) -> int:
        return self.cells.height

    def text(self, column: str) -> pl.Series:
        return self.cells.to_series(self.columns.index(column))

    def find(self, name: str) -> str | None:
        """The column that `name` means: as typed, in any letter case, without its unit, or by number."""
        if name in self.units:
            return name
        columns = self.columns
        for matches in (
            [column for column in columns if fold(column) == fold(name)],
            [column for column in columns if fold(name_and_unit(column)[0]) == fold(name)],
            [column for number, column in enumerate(columns, 1) if str(number) == name],
        ):
            if len(matches) > 1:
                raise InputError(f"{self.path}: {name!r} may mean any of the columns {listing(matches)}.")
            if matches:
                return matches[0]
        return None

    def column(self, name: str) -> str:
        if found := self.find(name):
            return found
        columns = self.columns
        if not self.has_header:
            known = f"No header was found, so the columns go by number, 1 to {len(columns)}."
        else:
            known = f"Its columns are {listing(columns)}.{suggestion(name, columns)}"
        raise InputError(f"{self.path}: there is no column {name!r}. {known}")

    def error(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}, column {column!r}: {cause}")


def listing(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def read_table(
    path: str | Path,
    wanted: Sequence[str] = (),
    *,
    names: Sequence[str] = (),
    encoding: str = "utf-8-sig",
    has_options: bool = False,
) -> Table:
    """Read a delimited file. `wanted` column names help to find the header; `names` stand in for one."""
    path = Path(path)
    text = pl.Series(_read_text(path, encoding, has_options).split("\n"))
    layout = find_layout(text.head(SAMPLE_LINES).to_list(), wanted)
    if layout.separator == BLANKS and _has_empty_cells(text[layout.first_line :]):
        layout = replace(layout, separator=" ")
    cells, lines = _split_cells(path, text, layout, len(names))
    if cells.is_empty():
        raise InputError(f"{path}: there are no rows of data.")

    header = list(names or layout.header or [])
    filled = [number for number, column in enumerate(cells, 1) if column.null_count() < len(column)]
    if header and filled[-1] > len(header):
        row = cells[:, len(header) :].select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_max()
        raise InputError(
            f"{path}, line {lines[row or 0]}: the row has more cells than the {len(header)} that are named. "
            f"Put quotes round a cell that holds the separator, {layout.separator[0]!r}."
        )
    header = header or [""] * filled[-1]
    table = table_of(path, cells[:, : len(header)], lines, header, layout.units, has_options=has_options)
    _drop_total(table)
    if layout.separator == BLANKS and (last := table.cells[:, -1]).has_nulls():
        table.short_line = int(table.lines[last.is_null().arg_true()[0]])
    return table


def table_of(
    path: Path | str,
    cells: pl.DataFrame,
    lines: Ints,
    header: Sequence[str],
    units_row: Sequence[str],
    *,
    has_options: bool,
) -> Table:
    """`header` has a name for each column of `cells`, or "" for none."""
    columns = [unicodedata.normalize("NFC", name) or str(number) for number, name in enumerate(header, 1)]
    if len(set(columns)) < len(columns):
        twice = next(name for name in columns if columns.count(name) > 1)
        raise InputError(f"{path}: two columns are named {twice!r}. Give each its own name, in one row.")
    units = {name: name_and_unit(name)[1] for name in columns}
    units |= {name: unit for name, unit in zip(columns, units_row, strict=False) if unit}
    unnamed = {column for column, name in zip(columns, header, strict=True) if not name}
    return Table(path, columns, cells, lines, any(header), unnamed, units, has_options)


def _read_text(path: Path, encoding: str, has_options: bool) -> str:
    try:
        return path.read_text(encoding=encoding).replace("\0", "")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeError:
        name = encoding.removesuffix("-sig").upper()
        option = ", or give its --encoding, such as cp1252 or utf-16" if has_options else ""
        raise InputError(f'{path}: this is not {name} text. Save it as "CSV UTF-8"{option}.') from None
    except LookupError:
        raise InputError(f"{encoding!r} is not a text encoding. Try cp1252 or utf-16.") from None


def _has_empty_cells(text: pl.Series) -> bool:
    """Whether every row has as many spaces but not as many words: then each space ends a cell."""
    text = text.filter(text != "")
    if text.str.count_matches(" ", literal=True).n_unique() > 1 or text.str.contains('["\t]').any():
        return False
    return text.str.contains("^ |  | $").any() and text.str.count_matches(r"\S+").n_unique() > 1


def _split_cells(path: Path, text: pl.Series, layout: Layout, named: int) -> tuple[pl.DataFrame, Ints]:
    """The cells of every row that holds data, in at least as many columns as any row has."""
    separator = layout.separator
    rows = pl.DataFrame({"text": text}).with_row_index("line", 1).slice(layout.first_line)
    line = pl.col("text")
    if separator == BLANKS:
        separator = "\x1f"
        cell = line.str.extract_all(rf"{_QUOTED}|[^ \t]+")
        rows = rows.with_columns(cell.list.join(separator))
    mark = re.escape(separator)
    is_quoted = rows["text"].str.contains(rf'(?:^|{mark}) *"').any()
    if is_quoted:
        rows = _join_quoted_lines(path, rows, mark)
    rows = rows.filter(~line.str.contains(COMMENT.replace(r"\s|$", r" |\x1f|$")))

    width = max(rows["text"].str.count_matches(separator, literal=True).to_numpy().max(initial=0) + 1, 1)
    width = max(width, len(layout.header or ()), named)
    top = separator.join(map(str, range(width + 1)))
    numbered = rows.select(pl.concat_str("line", "text", separator=separator).str.join("\n")).item()
    try:
        cells = pl.read_csv(
            f"{top}\n{numbered}".encode(),
            separator=separator,
            quote_char='"' if is_quoted else None,
            infer_schema=False,
        )
    except pl.exceptions.ComputeError:
        raise InputError(f"{path}: a quotation mark is not closed, or stands inside a cell.") from None
    cells = cells.select(pl.all().str.strip_chars()).select(
        pl.when(pl.all() != "").then(pl.all()).name.keep()
    )
    keep = pl.any_horizontal(pl.exclude("0").is_not_null())
    if layout.header:  # files joined end to end repeat their header
        repeats = [pl.nth(index).eq_missing(name) for index, name in enumerate(layout.header, 1) if name]
        keep &= ~pl.all_horizontal(repeats)
    cells = cells.filter(keep)
    return cells.drop("0"), cells["0"].cast(pl.Int64).to_numpy()


def _join_quoted_lines(path: Path, rows: pl.DataFrame, mark: str) -> pl.DataFrame:
    """One row for each record, though a quoted cell may hold line breaks."""
    line = pl.col("text")
    is_open = line.str.count_matches('"', literal=True).cum_sum() % 2 == 1
    if rows.select(is_open.any()).item():
        record = (~is_open.shift(fill_value=False)).cum_sum().alias("record")
        rows = rows.group_by(record, maintain_order=True).agg(pl.col("line").first(), line.str.join("\n"))
    cell = rf'(?: *{_QUOTED} *|[^"\n{mark}]*)'
    broken = rows.filter(~line.str.contains(rf"^{cell}(?:{mark}{cell})*$") & ~line.str.contains(COMMENT))
    if broken.height:
        raise InputError(
            f"{path}, line {broken['line'][0]}: a quotation mark is not closed, or stands inside a cell. "
            'Put quotes round such a cell, and write its own as "".'
        )
    if rows["text"].str.contains(rf'(?:^|{mark}) +"|" +(?:{mark}|$)').any():
        rows = rows.with_columns(line.str.replace_all(rf" *({_QUOTED}) *", "${1}"))
    return rows


def _drop_total(table: Table) -> None:
    """Leave out a last row that says "Total" and does hold the sum of a column."""
    cells = table.cells
    if cells.height < 2 or not any(cell and re.match(_TOTAL, cell) for cell in cells.row(-1)):
        return
    values = cells.select(pl.all().str.replace(",", ".").cast(pl.Float64, strict=False)).to_numpy()
    if np.isclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-3).any():
        table.notes.append(f"{table.path}: line {table.lines[-1]} is a row of totals, and was left out.")
        table.cells = cells[:-1]
        table.lines = table.lines[:-1]
