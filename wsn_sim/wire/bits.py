"""Bit strings in arrays of bytes. Bit 0 is the highest bit of byte 0."""

from collections.abc import Callable
from typing import cast

import numpy as np

from wsn_sim.arrays import Bytes, Ints, kernel_input
from wsn_sim.compiling import compiled, inner

# In compiled code, int64(0) is a plain integer. A bare 0 has a type of its own, for which numba would compile
# each function that it is passed to once more.
int64 = cast(Callable[[int], int], np.int64)


def bit_lengths(numbers: Ints) -> Ints:
    """`int.bit_length` of each number below 2**53."""
    return np.frexp(numbers)[1].astype(np.int64)


def copy_bits(source: Bytes, starts: Ints, counts: Ints, target: Bytes, places: Ints) -> None:
    """Copy counts[i] bits from bit starts[i] of `source` to bit places[i] of `target`, which is zero there.

    Both arrays are taken as flat, and `target` must be contiguous.
    """
    flat_source = kernel_input(source, np.uint8).reshape(-1)
    _copy(
        flat_source,
        kernel_input(starts, np.int64),
        kernel_input(counts, np.int64),
        target.reshape(-1),
        kernel_input(places, np.int64),
    )


def put_numbers(numbers: Ints, widths: Ints, target: Bytes, places: Ints) -> None:
    """Write the low widths[i] bits of numbers[i] at bit places[i] of `target`, as `copy_bits` would."""
    _put(
        kernel_input(numbers, np.int64),
        kernel_input(widths, np.int64),
        target.reshape(-1),
        kernel_input(places, np.int64),
    )


@inner
def _byte_at(data: Bytes, place: int) -> int:
    return int64(data[place]) if place < len(data) else 0


@inner
def bit_at(data: Bytes, at: int) -> int:
    """Bits beyond the array are 0."""
    return _byte_at(data, at >> 3) >> (7 - (at & 7)) & 1


@inner
def number_at(data: Bytes, at: int, width: int) -> int:
    """The `width` bits from bit `at`, as a number. Bits beyond the array are 0."""
    number = 0
    while width > 0:
        room = 8 - (at & 7)
        taken = min(width, room)
        number = number << taken | _byte_at(data, at >> 3) >> (room - taken) & (1 << taken) - 1
        width -= taken
        at += taken
    return number


@inner
def put_number(data: Bytes, at: int, width: int, number: int) -> None:
    """Write the number's low `width` bits, at most 64, from bit `at`. `data` must be zero there."""
    while width > 0:
        room = 8 - (at & 7)
        taken = min(width, room)
        width -= taken
        chunk = number >> width & (1 << taken) - 1
        data[at >> 3] |= chunk << (room - taken)
        at += taken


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
        # Up to 8 bits at a time, at the top of a window of two bytes.
        for done in range(0, counts[row], 8):
            at = start + done >> 3
            window = (_byte_at(source, at) << 8 | _byte_at(source, at + 1)) << (start & 7)
            wanted = 0xFFFF ^ 0xFFFF >> min(counts[row] - done, 8)
            window = (window & wanted) >> (place & 7)
            to = place + done >> 3
            target[to] |= window >> 8
            if window & 0xFF:
                target[to + 1] |= window & 0xFF


@compiled
def _put(numbers: Ints, widths: Ints, target: Bytes, places: Ints) -> None:
    for row in range(len(numbers)):
        put_number(target, places[row], widths[row], numbers[row])
