"""A server's memory in a file, with no pickle.

The file holds only numbers, each under the path of attributes that leads to it from the `Server`. Reading
makes no objects: it writes those numbers into a new server of the same design. So a listener or an estimator
needs no code for saving, as long as all that it changes is arrays and numbers in a fixed arrangement.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsn_sim.models.hidden import NamedArrays

_NUMBERS = (np.ndarray, np.generic, int, float)


def numbers_in(whole: Any, path: str = "server") -> Iterator[tuple[str, Any]]:
    if isinstance(whole, _NUMBERS):
        yield path, whole
    for name, part in _parts(whole).items():
        yield from numbers_in(part, f"{path}.{name}")


def refilled(whole: Any, saved: NamedArrays, path: str = "server") -> Any:
    """`whole` with the saved numbers. Arrays change in place where they can, since parts share them."""
    if isinstance(whole, np.ndarray):
        return _refilled_array(whole, saved[path])
    if isinstance(whole, _NUMBERS):
        return type(whole)(saved[path])
    parts = {name: refilled(part, saved, f"{path}.{name}") for name, part in _parts(whole).items()}
    if not parts:
        return whole
    if hasattr(whole, "_asdict"):
        return type(whole)(**parts)
    if isinstance(whole, list | tuple):
        return type(whole)(parts.values())
    (whole if isinstance(whole, dict) else vars(whole)).update(parts)
    return whole


def _refilled_array(array: np.ndarray, saved: np.ndarray) -> np.ndarray:
    if array.shape != saved.shape or array.dtype != saved.dtype:
        return saved
    if array.flags.writeable:
        array[...] = saved
    return array if array.tobytes() == saved.tobytes() else saved


def _parts(whole: Any) -> Mapping[Any, Any]:
    """A design's tables are dataclasses, and never change."""
    if hasattr(whole, "_asdict"):
        return whole._asdict()
    if isinstance(whole, list | tuple):
        return dict(enumerate(whole))
    if isinstance(whole, dict):
        return whole
    return {} if is_dataclass(whole) else getattr(whole, "__dict__", {})


def write_atomically(path: Path, arrays: NamedArrays) -> None:
    """A kill or a power cut leaves the old file or the new one."""
    unfinished = path.with_name(f"{path.name}.unfinished")
    with unfinished.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)
