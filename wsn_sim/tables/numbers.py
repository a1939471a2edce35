"""Columns of numbers, with either decimal mark."""

import numpy as np
import polars as pl

from wsn_sim.arrays import Floats
from wsn_sim.tables.table import Table
from wsn_sim.tables.text import NO_NUMBER, NO_VALUE, without

_EVIDENCE_ROWS = 1000
_OTHER_MARK = {".": ",", ",": "."}
_TWO_READINGS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_UNIT = r"^[-+.,\d ]*\d ?([%°\p{L}][%°/\p{L}]*)$"


class NumberReader:
    """Reads "1,234" by how the rest of its column, or else of the table, writes decimals."""

    def __init__(self, table: Table, decimal: str | None = None) -> None:
        self.table = table
        self.decimal = decimal
        self.table_mark = _decimal_mark(pl.concat(table.cells.head(_EVIDENCE_ROWS).get_columns()))

    def read(self, column: str) -> Floats:
        """NaN where a value is missing. Any other cell that is not a number is an error."""
        values, unread = self.attempt(column)
        if unread.any():
            row = int(unread.arg_true()[0])
            raise self.table.error(row, column, f"{self.table.text(column)[row]!r} is not a number.")
        return values

    def attempt(self, column: str) -> tuple[Floats, pl.Series]:
        """The numbers, and which cells hold other text. A unit after every number goes to `table.units`."""
        cells = self.table.text(column)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count() or (self.decimal or self.table_mark) == ",":
            spellings = cells.drop_nulls().unique(maintain_order=True)
            tidy = self._tidy(spellings, column)
            values = cells.replace_strict(
                spellings, self._parse(tidy, spellings, column), return_dtype=pl.Float64
            )
            cells = cells.replace_strict(spellings, tidy, return_dtype=pl.String)
        numbers = values.to_numpy()
        return np.where(np.isfinite(numbers), numbers, np.nan), values.is_null() & cells.is_not_null()

    def _tidy(self, spellings: pl.Series, column: str) -> pl.Series:
        tidy = without(without(spellings.str.normalize("NFKC"), NO_VALUE), NO_NUMBER)
        tidy = tidy.str.replace(r"^[−–]", "-")
        units = tidy.drop_nulls().str.extract(_UNIT).unique()
        if len(units) == 1 and units[0]:
            self.table.units[column] = units[0]
            tidy = tidy.str.strip_suffix(units[0]).str.strip_chars()
        return tidy

    def _parse(self, tidy: pl.Series, spellings: pl.Series, column: str) -> pl.Series:
        mark = self.decimal or _decimal_mark(tidy) or self.table_mark
        if mark is None:
            doubtful = spellings.filter(tidy.str.contains(_TWO_READINGS) & tidy.str.contains(","))
            if len(doubtful):
                row = int((self.table.text(column) == doubtful[0]).arg_true()[0])
                cause = f"the comma in {doubtful[0]!r} may mark decimals or thousands."
                fix = (
                    "Give --decimal point or --decimal comma."
                    if self.table.has_options
                    else "Use a point or nothing."
                )
                raise self.table.error(row, column, f"{cause} {fix}")
        mark = mark or "."
        return _with_mark(tidy, mark).fill_null(_with_mark(tidy, _OTHER_MARK[mark]))


def _grammar(mark: str) -> str:
    thousands = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]} '’]\d{{3}})+"
    return rf"^[-+]?(?:{thousands}|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"


def _with_mark(cells: pl.Series, mark: str) -> pl.Series:
    plain = cells.str.replace_many([_OTHER_MARK[mark], " ", "'", "’", mark], ["", "", "", "", "."])
    values = plain.cast(pl.Float64, strict=False)
    return values.set(~cells.str.contains(_grammar(mark)).fill_null(False), None)


def _decimal_mark(cells: pl.Series) -> str | None:
    """The mark that most cells use, among those that can be read only one way."""
    certain = cells.filter(~cells.str.contains(_TWO_READINGS))
    points, commas = (
        (certain.str.contains(_grammar(mark)) & certain.str.contains(rf"[{mark}]\d")).sum() for mark in ".,"
    )
    return None if points == commas else "." if points > commas else ","
