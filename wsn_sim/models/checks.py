"""Reading a model's arrays, and refusing those that are not what they should be."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError, suggestion
from wsn_sim.limits import require_memory

_ENTRY_ROUNDING = 0.0051  # the most for one entry: two typed decimals
_ROW_ROUNDING = 0.0201  # the most for a whole row
_ARITHMETIC_ERROR = 1e-6  # of a row kept in 32-bit floats
_MOST_TYPED_DECIMALS = 6
_FOR_THE_USER = {"design_states"}  # `fit` writes it, and no run reads it


class Arrays:
    """Named arrays that know where they came from, so that every complaint can say so."""

    def __init__(self, source: str, arrays: dict[str, Any]) -> None:
        self.source = source
        self._arrays = arrays
        self._sought: set[str] = set()

    @classmethod
    def from_file(cls, path: Path) -> "Arrays":
        if not path.is_file():
            raise InputError(f"{path}: no such file.")
        if not zipfile.is_zipfile(path):
            raise InputError(f"{path}: not an .npz file. Write it with numpy.savez.")
        try:
            with np.load(path, allow_pickle=False) as archive:
                size = sum(member.file_size for member in archive.zip.infolist())
                require_memory(str(path), 4 * size, scales_with="MB of arrays", count=size // 10**6)
                return cls(str(path), {name.lower(): np.asarray(archive[name]) for name in archive.files})
        except InputError:
            raise
        except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            cause = "it holds Python objects, which are never loaded" if "pickle" in str(error) else error
            raise InputError(f"{path}: cannot be read: {cause}.") from None

    def __contains__(self, name: str) -> bool:
        self._sought.add(name)
        return name in self._arrays

    def misspellings(self) -> list[str]:
        """A sentence for each array that was not read, and is named much like one that was looked for."""
        absent = sorted(self._sought - self._arrays.keys())
        unread = [name for name in self._arrays if name not in self._sought | _FOR_THE_USER]
        hints = {name: suggestion(name, absent) for name in unread}
        return [
            f"{Path(self.source).name}: {name!r} is not used.{hint}" for name, hint in hints.items() if hint
        ]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.source}: {message}")

    def numbers(self, name: str, *shapes: tuple[int | str, ...], may_be_missing: bool = False) -> Floats:
        """The array, if it has one of the shapes. A size given as text may be anything above zero.

        With `may_be_missing`, it may hold NaN.
        """
        if name not in self:
            held = f" It holds: {', '.join(self._arrays) or 'nothing'}."
            raise self.error(f"{name} is missing.{held}{suggestion(name, self._arrays)}")
        array = np.asarray(self._arrays[name])
        if array.dtype.kind not in "iufb":
            raise self.error(f"{name} should hold numbers, not {array.dtype}.")
        if not any(_fits(array.shape, shape) for shape in shapes):
            wanted = " or ".join(f"({', '.join(map(str, shape))})" for shape in shapes)
            raise self.error(f"{name} has shape {array.shape}, and should be {wanted}.")
        is_bad = np.isinf(array) if may_be_missing else ~np.isfinite(array)
        self._refuse(name, array, is_bad, "is not a finite number")
        return array

    def integers(self, name: str, low: int, high: int | Ints, *shapes: tuple[int | str, ...]) -> Ints:
        array = self.numbers(name, *shapes)
        if array.dtype.kind == "f":
            self._refuse(name, array, array != np.round(array), "is not a whole number")
        outside = (array < low) | (array > high)
        if outside.any():
            most = np.broadcast_to(high, array.shape).flat[outside.argmax()]
            self._refuse(name, array, outside, f"is outside {low} to {most}")
        return np.ascontiguousarray(array, np.int32)

    def weights(self, name: str, *shapes: tuple[int | str, ...]) -> Floats:
        array = self.numbers(name, *shapes)
        self._refuse(name, array, array < 0, "is negative")
        return np.asarray(array, float)

    def distributions(self, name: str, *shapes: tuple[int | str, ...]) -> Floats:
        """Rows that sum to 1, give or take the rounding of typed figures, which is then taken out."""
        array = self.weights(name, *shapes)
        sums = array.sum(axis=-1, keepdims=True)
        errors = np.abs(sums[..., 0] - 1)
        wrong = np.asarray(errors > _ARITHMETIC_ERROR)
        wrong[wrong] = errors[wrong] > _rounding_allowed(array[wrong]) + _ARITHMETIC_ERROR
        if wrong.any():
            where = np.unravel_index(wrong.argmax(), wrong.shape)
            row = f" row {', '.join(map(str, where))} (counting from 0)" if where else ""
            is_turned = array.ndim > 1 and np.abs(array.sum(axis=-2) - 1).max() < min(
                _ROW_ROUNDING, errors[where] / 2
            )
            hint = (
                " Its columns sum to 1: transpose it, so that each row is one state's." if is_turned else ""
            )
            raise self.error(f"{name}{row} sums to {sums[where][0]:.7g}, not 1.{hint}")
        array /= sums
        return array

    def names(self, name: str, count: int, may_repeat: bool = False) -> list[str] | None:
        if name not in self:
            return None
        given = np.ravel(self._arrays[name]).tolist()
        names = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in given]
        if may_repeat and len(names) != count:
            raise self.error(f"{name} should be {count} names; it has {len(names)}.")
        if not may_repeat and (len(names) != count or len(set(names)) != count):
            raise self.error(f"{name} should be {count} different names; it has {len(set(names))}.")
        return names

    def overridden(self, arrays: dict[str, Any]) -> "Arrays":
        source = f"{self.source} with [model]" if arrays and self.source != "model" else self.source
        return Arrays(source, self._arrays | arrays)

    def _refuse(self, name: str, array: Any, bad: Any, reason: str) -> None:
        if bad.any():
            where = np.unravel_index(bad.argmax(), bad.shape)
            raise self.error(f"{name}[{', '.join(map(str, where))}] = {array[where]} {reason}.")


def _rounding_allowed(rows: Floats) -> Floats:
    """How far from 1 each of the (N, Y) rows could sum, if its entries were rounded as they were typed.

    People round to so many decimals or to so many significant digits, and drop final zeros. So each entry
    is taken to have as many of either as any in its row. A row of computed numbers shows no digits to go by.

    >>> _rounding_allowed(np.array([[0.9995, 0.005], [0.99, 0.0067]])).round(6)
    array([0.0001 , 0.00505])
    """
    decimals = np.full(rows.shape, np.inf)
    for count in range(_MOST_TYPED_DECIMALS, -1, -1):
        decimals[np.isclose(rows, rows.round(count), rtol=1e-7, atol=0)] = count
    is_typed = np.isfinite(decimals).all(axis=1, keepdims=True)
    is_zero = rows == 0
    whole_digits = np.floor(np.log10(np.where(is_zero, 1, rows)) + 1e-7) + 1  # -2 for 0.005
    significant = np.where(is_zero, 0, decimals + whole_digits).max(axis=1, keepdims=True)
    places = np.minimum(
        decimals.max(axis=1, keepdims=True), np.where(is_zero, np.inf, significant - whole_digits)
    )
    each = np.where(is_typed, np.minimum(0.5 * 10.0**-places, _ENTRY_ROUNDING), _ENTRY_ROUNDING)
    return np.minimum(each.sum(axis=1), _ROW_ROUNDING)


def _fits(actual: tuple[int, ...], wanted: tuple[int | str, ...]) -> bool:
    named: dict[str, int] = {}
    return len(actual) == len(wanted) and all(
        size == want if not isinstance(want, str) else size == named.setdefault(want, size) and size > 0
        for size, want in zip(actual, wanted, strict=True)
    )
