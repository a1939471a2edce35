"""The one cache of a process: models, true runs, designs and the steps towards them.

Every array in a cached value is read-only, so no run can change what a later one is given.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

Value = TypeVar("Value")

_MOST_BYTES = 2**28
_ENTRY_BYTES = 2**10  # what an entry costs beside its arrays, so that their number is bounded too


class _Entry(NamedTuple):
    value: Any
    size_bytes: int


class Cache:
    """Forgets what was used longest ago, but never the latest value of a kind, however large that is."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._held_bytes = 0
        self._entries: OrderedDict[tuple[str, Hashable], _Entry] = OrderedDict()
        self._latest: dict[str, Hashable] = {}

    def get(self, kind: str, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` gives or gave before. `key` must name everything that it depends on."""
        if (entry := self._entries.get((kind, key))) is None:
            value = read_only(make())
            entry = _Entry(value, _ENTRY_BYTES + size_bytes(value))
            self._entries[kind, key] = entry
            self._held_bytes += entry.size_bytes
        self._entries.move_to_end((kind, key))
        self._latest[kind] = key
        self._make_room()
        return entry.value

    def clear(self) -> None:
        self._entries.clear()
        self._latest.clear()
        self._held_bytes = 0

    def _make_room(self) -> None:
        spared = set(self._latest.items())
        while self._held_bytes > self._most_bytes and len(self._entries) > len(spared):
            oldest = next(name for name in self._entries if name not in spared)
            self._held_bytes -= self._entries.pop(oldest).size_bytes


CACHE = Cache(_MOST_BYTES)
cached = CACHE.get


def read_only(value: Value) -> Value:
    """The same value, with every array in it locked."""
    for part in _parts(value):
        if isinstance(part, np.ndarray):
            part.flags.writeable = False
    return value


def size_bytes(value: Any) -> int:
    """The size of the arrays in a value."""
    return sum(getattr(part, "nbytes", 0) for part in _parts(value))


def _parts(whole: Any) -> Iterator[Any]:
    """Each thing inside nested dataclasses, tuples and lists, once."""
    seen = set()
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if is_dataclass(part):
            waiting += [getattr(part, field.name) for field in fields(part)]
        elif isinstance(part, tuple | list):
            waiting += part
        else:
            yield part
