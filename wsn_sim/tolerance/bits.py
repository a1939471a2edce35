"""Whole numbers to bits and back, most significant bit first.

A writer returns the position after it. Bits past a buffer's end are counted but not stored, so a caller can
write first and then see whether it fitted. A reader returns (value, position), and finds zeros past the end.
"""

from wsn_sim.arrays import Bytes
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import Record

LONGEST_PREFIX = 33  # of an Exp-Golomb code: enough for any difference of two counts


@routine
def clamp(value: int, limit: int) -> int:
    return max(-limit, min(limit, value))


@routine
def nearest_quotient(value: int, divisor: int) -> int:
    """value / divisor, rounded half away from zero. It divides no negative number, where C would differ."""
    size = (abs(value) + divisor // 2) // divisor
    return size if value >= 0 else -size


@routine
def bit_length(value: int) -> int:
    length = 0
    while value >> length > 0:
        length += 1
    return length


@routine
def write_bits(data: Bytes, position: int, value: int, width: int) -> int:
    """The rest of the last byte is cleared, so that a message's padding is zeros."""
    for place in range(width - 1, -1, -1):
        if position >> 3 < len(data):
            before = data[position >> 3] & (0xFF00 >> (position & 7))
            data[position >> 3] = before | (((value >> place) & 1) << (7 - (position & 7)))
        position += 1
    return position


@routine
def bit_at(data: Bytes, position: int) -> int:
    if position >> 3 >= len(data):
        return 0
    return (data[position >> 3] >> (7 - (position & 7))) & 1


@routine
def read_bits(data: Bytes, position: int, width: int) -> tuple[int, int]:
    value = 0
    for place in range(width):
        value = 2 * value + bit_at(data, position + place)
    return value, position + width


@routine
def folded(value: int) -> int:
    """0, -1, 1, -2, ... as 0, 1, 2, 3, ..."""
    return 2 * value if value >= 0 else -2 * value - 1


@routine
def unfolded(code: int) -> int:
    return code >> 1 if code & 1 == 0 else -((code + 1) >> 1)


@routine
def write_signed(data: Bytes, position: int, value: int, order: int) -> int:
    """An Exp-Golomb code (Teuhola, 1978), whose shortest words have order + 1 bits."""
    shifted = folded(value) + (1 << order)
    return write_bits(data, position, shifted, 2 * bit_length(shifted) - 1 - order)


@routine
def read_signed(data: Bytes, position: int, order: int) -> tuple[int, int]:
    zeros = 0
    while zeros < LONGEST_PREFIX and bit_at(data, position + zeros) == 0:
        zeros += 1
    rest, position = read_bits(data, position + zeros + 1, zeros + order)
    return unfolded((1 << (zeros + order)) + rest - (1 << order)), position


@routine
def level_of(grid: Record, count: int) -> int:
    return MISSING if count == MISSING else nearest_quotient(count, grid.step)


@routine
def count_of(grid: Record, level: int) -> int:
    return MISSING if level == MISSING else clamp(level * grid.step, LARGEST_COUNT)


@routine
def write_level(data: Bytes, position: int, grid: Record, level: int) -> int:
    """0 and its distance from the centre, where a code of zero means absent; or else 1 and the level."""
    near_code = 0 if level == MISSING else folded(level - grid.centre) + 1
    if near_code < 1 << grid.near_bits:
        return write_bits(data, position, near_code, 1 + grid.near_bits)
    return write_bits(data, position, (1 << grid.far_bits) + folded(level), 1 + grid.far_bits)


@routine
def read_level(data: Bytes, position: int, grid: Record) -> tuple[int, int]:
    if bit_at(data, position) == 1:
        code, position = read_bits(data, position + 1, grid.far_bits)
        return unfolded(code), position
    code, position = read_bits(data, position + 1, grid.near_bits)
    return (MISSING if code == 0 else grid.centre + unfolded(code - 1)), position
