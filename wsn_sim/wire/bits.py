"""Bit strings in arrays of bytes. Bit 0 is the highest bit of byte 0."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wsn_sim.arrays import Bytes, Ints
from wsn_sim.compiling import compiled, inner


def kernel_input(values: ArrayLike, dtype: DTypeLike = np.int64) -> NDArray[Any]:
    """A read-only, contiguous view. numba would compile a loop again for each other kind of array."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def bit_lengths(numbers: Ints) -> Ints:
    """`int.bit_length` of each number below 2**53."""
    return np.frexp(numbers)[1].astype(np.int64)


def copy_bits(source: Bytes, starts: Ints, counts: Ints, target: Bytes, places: Ints) -> None:
    """Copy counts[i] bits from bit starts[i] of `source` to bit places[i] of `target`, which is zero there.

    Both arrays are taken as flat, and `target` must be contiguous.
    """
    flat_source = kernel_input(source, np.uint8).reshape(-1)
    _copy(flat_source, kernel_input(starts), kernel_input(counts), target.reshape(-1), kernel_input(places))


def put_numbers(numbers: Ints, widths: Ints, target: Bytes, places: Ints) -> None:
    """Write numbers[i] in widths[i] bits, at most 64, as `copy_bits` would."""
    as_bytes = numbers.astype(">i8").view(np.uint8)
    ends = 64 * np.arange(1, len(numbers) + 1)
    copy_bits(as_bytes, ends - widths, widths, target, places)


@inner
def bit_at(data: Bytes, at: int) -> int:
    """Bits beyond the array are 0."""
    if at >> 3 >= len(data):
        return 0
    return data[at >> 3] >> (7 - (at & 7)) & 1


@inner
def number_at(data: Bytes, at: int, width: int) -> int:
    number = 0
    for place in range(at, at + width):
        number = 2 * number + bit_at(data, place)
    return number


@inner
def zeros_at(data: Bytes, at: int, end: int) -> int:
    """How many zeros come before the next one, or before bit `end`."""
    place = at
    while place < end and bit_at(data, place) == 0:
        place += 1
    return place - at


@compiled
def _copy(source: Bytes, starts: Ints, counts: Ints, target: Bytes, places: Ints) -> None:
    for row in range(len(counts)):
        start = starts[row]
        place = places[row]
        left = counts[row]
        while left > 0:
            # As many bits as lie within one byte of each array.
            source_room = 8 - (start & 7)
            target_room = 8 - (place & 7)
            taken = min(left, source_room, target_room)
            chunk = source[start >> 3] >> (source_room - taken) & (1 << taken) - 1
            target[place >> 3] |= chunk << (target_room - taken)
            start += taken
            place += taken
            left -= taken
