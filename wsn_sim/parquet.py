"""A Parquet file that is written a piece at a time, in memory that does not grow with it."""

import tempfile
from pathlib import Path
from typing import Self

import polars as pl

_PART_ROWS = 2**17


class ParquetLog:
    """Leaving the `with` block without an error completes the file. It needs at least one table."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._scratch = tempfile.TemporaryDirectory(dir=path.parent)
        self._parts: list[Path] = []
        self._held: list[pl.DataFrame] = []
        self._held_rows = 0

    def __enter__(self) -> Self:
        return self

    def append(self, table: pl.DataFrame) -> None:
        self._held.append(table)
        self._held_rows += len(table)
        if self._held_rows >= _PART_ROWS:
            self._parts.append(Path(self._scratch.name, f"{len(self._parts)}.arrow"))
            pl.concat(self._held).write_ipc(self._parts[-1], compression="lz4")
            self._held = [table.clear()]
            self._held_rows = 0

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        with self._scratch:
            if error_type is None:
                parts = [pl.scan_ipc(part, glob=False) for part in self._parts]
                whole = pl.concat([*parts, pl.concat(self._held).lazy()], parallel=False)
                whole.sink_parquet(self._path, compression="lz4", row_group_size=_PART_ROWS)
