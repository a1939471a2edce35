"""A data frame as a table, so that it is read by the same rules as a file."""

from typing import Any

import numpy as np
import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.tables.table import Table, table_of


def table_from_frame(frame: Any, title: str) -> Table:
    """From a polars frame, or whatever `polars.DataFrame` takes. Its rows are its lines, from 1."""
    columns = _as_polars(frame, title).get_columns()
    if not columns or columns[0].is_empty():
        raise InputError(f"{title}: there are no rows of data.")
    cells = pl.DataFrame({str(place): _as_text(column, title) for place, column in enumerate(columns)})
    units = ["s" if column.dtype == pl.Duration else "" for column in columns]
    lines = np.arange(1, cells.height + 1)
    return table_of(title, cells, lines, [column.name for column in columns], units, has_options=True)


def _as_polars(frame: Any, title: str) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if hasattr(frame, "reset_index") and (any(frame.index.names) or frame.index.dtype.kind == "M"):
        frame = frame.reset_index()  # pandas keeps times in an index, which polars would drop
    try:
        return pl.DataFrame(frame)
    except (TypeError, ValueError, ImportError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{title}: polars cannot convert it: {cause}") from None


def _as_text(column: pl.Series, title: str) -> pl.Series:
    values = column.alias("")
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise InputError(f"{title}: column {column.name!r} holds {column.dtype}, not one value in each cell.")
    if values.dtype == pl.Duration:
        values = values.dt.total_microseconds() / 1e6
    elif values.dtype == pl.Boolean:
        values = values.cast(pl.Int8)
    return values.cast(pl.String).str.strip_chars().replace("", None)
