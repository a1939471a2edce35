"""Arrays and records as C constants. Those that are equal are defined once."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wsn_sim.errors import InputError
from wsn_sim.tolerance.counts import MISSING

_FIELD_BYTES = 4  # of a number or a pointer in a struct, at most


class Value(NamedTuple):
    """A C expression, and the bytes that it takes where it stands and in the constants that it points to."""

    text: str
    own_bytes: int = _FIELD_BYTES
    pointed_to: Mapping[str, int] = {}

    @property
    def total_bytes(self) -> int:
        return self.own_bytes + sum(self.pointed_to.values())


NULL = Value("NULL")
Field = Value | int | np.integer


def struct(**fields: Field) -> Value:
    values = {name: _value(field, name) for name, field in fields.items()}
    return _braced([value._replace(text=f".{name} = {value.text}") for name, value in values.items()])


def listed(fields: Sequence[Field]) -> Value:
    """An array that stands inside a struct."""
    return _braced([_value(field, "table") for field in fields])


def _value(field: Field, name: str) -> Value:
    return field if isinstance(field, Value) else Value(_numbers("int32", field, name)[0])


def _braced(values: Sequence[Value]) -> Value:
    lines = textwrap.indent("".join(f"{value.text},\n" for value in values), "    ")
    pointed_to = {name: size for value in values for name, size in value.pointed_to.items()}
    return Value(f"{{\n{lines}}}", sum(value.own_bytes for value in values), pointed_to)


def _numbers(dtype: str, values: ArrayLike, name: str) -> list[str]:
    numbers = np.ravel(values).astype(np.int64)
    if (numbers.astype(dtype) != numbers).any():
        raise InputError(f"This design's {name} does not fit the firmware's {dtype}_t.")
    return ["WSN_MISSING" if number == MISSING else str(number) for number in numbers.tolist()]


class Constants:
    """The definitions of one C file, each after those that it points to."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self.definitions: list[str] = []

    def array(self, name: str, dtype: str, values: ArrayLike) -> Value:
        numbers = _numbers(dtype, values, name)
        if not numbers:
            return NULL
        lines = textwrap.indent(textwrap.fill(", ".join(numbers), 104), "    ")
        return self._pointer(
            name, f"{dtype}_t", Value(f"{{\n{lines}\n}}", len(numbers) * np.dtype(dtype).itemsize)
        )

    def structs(self, name: str, c_type: str, values: Sequence[Value]) -> Value:
        return self._pointer(name, c_type, _braced(values)) if values else NULL

    def _pointer(self, name: str, c_type: str, content: Value) -> Value:
        key = c_type, content.text
        if key not in self._names:
            self._names[key] = f"{name}_{len(self._names)}"
            self.definitions.append(f"static WSN_ROM {c_type} {self._names[key]}[] = {content.text};")
        defined = self._names[key]
        return Value(defined, pointed_to={**content.pointed_to, defined: content.own_bytes})
