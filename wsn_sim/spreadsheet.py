"""CSV files in which users' text stays text."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

# A spreadsheet would run a cell that starts with one of these. A plain negative quantity is harmless.
_FORMULA = r"^[=+\-@\t\r]"
_NEGATIVE_QUANTITY = r"^-\d+(\.\d+)?( ?[A-Za-z]+)?$"


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """Cells that a spreadsheet would take for a formula get a leading apostrophe."""

    def as_text(name: str) -> pl.Expr:
        cell = pl.col(name)
        is_formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_NEGATIVE_QUANTITY)
        return pl.when(is_formula).then("'" + cell).otherwise(cell).alias(name)

    texts = [name for name, kind in table.schema.items() if kind == pl.String]
    table.with_columns(map(as_text, texts)).write_csv(path)


def read_csv(path: Path, text: Sequence[str] = ()) -> pl.DataFrame:
    """What `write_csv` was given. Columns named in `text` stay text even if they look like numbers."""
    header = pl.read_csv(path, n_rows=0, glob=False).columns
    overrides = {name: pl.String for name in text if name in header}
    table = pl.read_csv(path, schema_overrides=overrides, infer_schema_length=None, glob=False)
    return table.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA[1:]})", "$1"))
