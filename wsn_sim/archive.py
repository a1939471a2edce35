"""Nested tables in one .npz file, with no pickle. docs/designs.md gives the layout.

Reading never imports or runs anything that the file names: it builds only the classes that the caller lists.
"""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from wsn_sim.cache import read_only
from wsn_sim.errors import InputError

ARCHIVE_VERSION = 1
_SEQUENCES = {"tuple": tuple, "list": list}


def classes_in(*modules: str) -> dict[str, type]:
    """The public dataclasses and named tuples that these modules define, by name."""
    classes: dict[str, type] = {}
    for module in modules:
        for name, member in vars(import_module(module)).items():
            is_own = isinstance(member, type) and member.__module__ == module and not name.startswith("_")
            if is_own and (is_dataclass(member) or hasattr(member, "_fields")):
                assert name not in classes, f"two classes are named {name}"
                classes[name] = member
    return classes


def write_archive(path: Path, value: Any, classes: Mapping[str, type]) -> None:
    writer = _Writer({kind: name for name, kind in classes.items()})
    root = writer.described(value)
    layout = {"version": ARCHIVE_VERSION, "objects": writer.objects, "root": root}
    with path.open("wb") as file:
        np.savez(file, layout=np.frombuffer(json.dumps(layout).encode(), np.uint8), **writer.arrays)


def read_archive(path: Path, classes: Mapping[str, type]) -> Any:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            layout = json.loads(arrays["layout"].tobytes())
            if layout["version"] > ARCHIVE_VERSION:
                raise InputError(
                    f"its format, {layout['version']}, is newer than this release. Upgrade wsn_sim."
                )
            reader = _Reader(arrays, classes)
            for description in layout["objects"]:
                reader.build(description)
            return read_only(reader.value(layout["root"]))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path}: not a design file, or a damaged one.") from None


class _Writer:
    """Describes values as JSON. An array or an object that occurs twice is kept once."""

    def __init__(self, names: Mapping[type, str]) -> None:
        self._names = names
        self._references: dict[int, dict[str, Any]] = {}
        self.arrays: dict[str, Any] = {}
        self.objects: list[dict[str, Any]] = []  # each after those that it refers to

    def described(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) in _SEQUENCES.values():
            return {type(value).__name__: [self.described(item) for item in value]}
        if type(value) is dict:
            return {"dict": [[self.described(key), self.described(item)] for key, item in value.items()]}
        if id(value) not in self._references:
            self._references[id(value)] = self._kept(value)
        return self._references[id(value)]

    def _kept(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = f"array{len(self.arrays)}"
            self.arrays[name] = value
            return {"array": name}
        if type(value) not in self._names:
            raise InputError(
                "a design file holds only numbers, text and arrays, "
                f"and this design has a {type(value).__name__}."
            )
        members = {name: self.described(member) for name, member in _members(value).items()}
        self.objects.append({"class": self._names[type(value)], "members": members})
        return {"object": len(self.objects) - 1}


def _members(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else vars(value)


class _Reader:
    def __init__(self, arrays: Any, classes: Mapping[str, type]) -> None:
        self._arrays = arrays
        self._classes = classes
        self._objects: list[Any] = []

    def build(self, description: dict[str, Any]) -> None:
        name = description["class"]
        if name not in self._classes:
            raise InputError(f"it needs the {name}, which was not passed as `encoder`.")
        kind = self._classes[name]
        members = {key: self.value(member) for key, member in description["members"].items()}
        if is_dataclass(kind) or issubclass(kind, tuple):
            self._objects.append(kind(**members))
            return
        # A user's encoder is restored as it stood after design, so its __init__ does not run.
        restored: Any = object.__new__(kind)
        vars(restored).update(members)
        self._objects.append(restored)

    def value(self, description: Any) -> Any:
        if not isinstance(description, dict):
            return description
        [(form, content)] = description.items()
        if form == "array":
            return self._arrays[content]
        if form == "object":
            return self._objects[content]
        if form == "dict":
            return {self.value(key): self.value(item) for key, item in content}
        return _SEQUENCES[form](map(self.value, content))
