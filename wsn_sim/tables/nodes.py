"""The node file: where each node stands, and optionally its floor, role and power supply."""

import math
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import polars as pl

from wsn_sim.errors import InputError, suggestion
from wsn_sim.tables.numbers import NumberReader
from wsn_sim.tables.table import Table, read_table
from wsn_sim.tables.text import fold
from wsn_sim.units import LENGTH

_HEADINGS = {
    "name": ("name", "node", "id", "node name", "node_name", "node id", "node_id", "mote", "label"),
    "x": ("x", "x_m"),
    "y": ("y", "y_m"),
    "floor": ("floor",),
    "role": ("role",),
    "power": ("power",),
}
_WORDS = {"role": ("sensor", "relay", "sink"), "power": ("battery", "mains")}


@dataclass(frozen=True)
class NodeRow:
    """One node, with x and y in metres. None means that the file does not say."""

    name: str
    x: float
    y: float
    floor: int = 0
    role: Literal["sensor", "relay", "sink"] | None = None
    power: Literal["battery", "mains"] | None = None


def read_nodes(path: str | Path) -> list[NodeRow]:
    """Read columns name, x, y and optionally floor, role, power. With no header, they come in that order."""
    table = read_table(path, ["x", "y"])
    columns = _named_columns(table) if table.has_header else _columns_by_position(table)
    numbers = NumberReader(table)
    fields: dict[str, list[Any]] = {"name": _names(table, columns["name"])}
    fields |= {axis: _metres(numbers, columns[axis]) for axis in "xy"}
    if "floor" in columns:
        fields["floor"] = _floors(numbers, columns["floor"])
    fields |= {key: _words(table, columns[key], words) for key, words in _WORDS.items() if key in columns}
    return [NodeRow(**dict(zip(fields, row, strict=True))) for row in zip(*fields.values(), strict=True)]


def _named_columns(table: Table) -> dict[str, str]:
    found = {key: next(filter(None, map(table.find, names)), None) for key, names in _HEADINGS.items()}
    if found["name"] is None and "1" in table.unnamed:
        found["name"] = "1"
    for key in ("name", "x", "y"):
        found[key] = found[key] or table.column(key)
    absent = [key for key, column in found.items() if column is None]
    for column in table.columns:
        # A misspelt heading would otherwise drop its column without a word.
        near = get_close_matches(fold(column), absent, n=1, cutoff=0.75)
        if near and column not in found.values():
            raise InputError(f"{table.path}: the column {column!r} is not known. Did you mean {near[0]!r}?")
    return {key: column for key, column in found.items() if column}


def _columns_by_position(table: Table) -> dict[str, str]:
    columns = table.columns
    if len(columns) < 3:
        raise InputError(f"{table.path}: each row needs a name, x and y, but has {len(columns)} cell(s).")
    found = dict(zip(("name", "x", "y"), columns, strict=False))
    for column in columns[3:]:
        cells = {fold(cell) for cell in table.text(column).drop_nulls()}
        key = next((key for key, words in _WORDS.items() if cells & set(words)), "floor")
        if cells and found.setdefault(key, column) != column:
            raise InputError(f"{table.path}: column {column} needs a header to say what it holds.")
    return found


def _names(table: Table, column: str) -> list[str]:
    rows: dict[str, int] = {}
    for row, name in enumerate(table.text(column).str.normalize("NFC")):
        if name is None:
            raise table.error(row, column, "the node has no name.")
        if rows.setdefault(name, row) != row:
            raise table.error(row, column, f"{name!r} is also the name on line {table.lines[rows[name]]}.")
    return list(rows)


def _metres(numbers: NumberReader, column: str) -> list[float]:
    values = numbers.read(column)
    table = numbers.table
    unit = fold(table.units[column])
    unit = "m" if unit in ("", "-", "metres", "meters") else unit
    if unit not in LENGTH.units:
        known = ", ".join(LENGTH.units)
        raise InputError(f"{table.path}: column {column!r} is in {unit!r}. Use one of: {known}.")
    for row in pl.Series(values).is_nan().arg_true():
        raise table.error(row, column, "the position is missing.")
    return (values * float(LENGTH.units[unit])).tolist()


def _floors(numbers: NumberReader, column: str) -> list[int]:
    floors = [0.0 if math.isnan(floor) else floor for floor in numbers.read(column).tolist()]
    for row, floor in enumerate(floors):
        if not floor.is_integer():
            raise numbers.table.error(row, column, f"a floor is a whole number, and {floor:g} is not.")
    return [int(floor) for floor in floors]


def _words(table: Table, column: str, known: tuple[str, ...]) -> list[str | None]:
    words = [cell and fold(cell) for cell in table.text(column)]
    for row, word in enumerate(words):
        if word is not None and word not in known:
            cause = f"{table.text(column)[row]!r} is not one of {', '.join(known)}."
            raise table.error(row, column, cause + suggestion(word, known))
    return words
