"""A binary arithmetic coder in 16 bits (Witten, Neal and Cleary, 1987), on the fields of a PATH record.

Each shift of the interval is one bit, and two more end the code whatever follows it. So the reader, which
makes the same shifts, knows where a code ends.
"""

from wsn_sim.arrays import Bytes
from wsn_sim.tolerance.bits import bit_at, bit_length, write_bits
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import Record

CHANCE_BITS = 12
CERTAIN = 1 << CHANCE_BITS
EVEN = CERTAIN // 2
COST_UNITS = 16  # in a bit
CLOSING_BITS = 2
_WIDTH = 16
_HALF = 1 << (_WIDTH - 1)
_QUARTER = _HALF // 2
_NO_SHIFT = -1


@routine
def cost_of(chance: int) -> int:
    """−log₂(chance / CERTAIN) in COST_UNITS, taken as straight between powers of two."""
    whole = bit_length(chance) - 1
    return COST_UNITS * (CHANCE_BITS - whole + 1) - ((chance * COST_UNITS) >> whole)


@routine
def start_code(coder: Record, position: int) -> None:
    coder.position = position
    coder.pending = 0
    coder.low = 0
    coder.high = 2 * _HALF - 1


@routine
def _first_no(coder: Record, chance: int) -> int:
    """The interval's lower part stands for yes. This is where the rest begins."""
    return coder.low + (((coder.high - coder.low + 1) * chance) >> CHANCE_BITS)


@routine
def _narrow(coder: Record, chance: int, yes: bool) -> None:
    if yes:
        coder.high = _first_no(coder, chance) - 1
    else:
        coder.low = _first_no(coder, chance)


@routine
def _shift(coder: Record) -> int:
    """Doubles an interval that lies in the lower, upper or middle half, and returns where that half began."""
    if coder.high < _HALF:
        start = 0
    elif coder.low >= _HALF:
        start = _HALF
    elif coder.low >= _QUARTER and coder.high < _HALF + _QUARTER:
        start = _QUARTER
    else:
        return _NO_SHIFT
    coder.low = 2 * (coder.low - start)
    coder.high = 2 * (coder.high - start) + 1
    return start


@routine
def _emit(coder: Record, data: Bytes, bit: int) -> None:
    coder.position = write_bits(data, coder.position, bit, 1)
    for _ in range(coder.pending):
        coder.position = write_bits(data, coder.position, 1 - bit, 1)
    coder.pending = 0


@routine
def encode(coder: Record, data: Bytes, chance: int, yes: bool) -> None:
    _narrow(coder, chance, yes)
    start = _shift(coder)
    while start != _NO_SHIFT:
        if start == _QUARTER:
            coder.pending += 1
        else:
            _emit(coder, data, start // _HALF)
        start = _shift(coder)


@routine
def closed_length(coder: Record) -> int:
    return coder.position + coder.pending + CLOSING_BITS


@routine
def close_code(coder: Record, data: Bytes) -> None:
    coder.pending += 1
    _emit(coder, data, 0 if coder.low < _QUARTER else 1)


@routine
def start_reading(coder: Record, data: Bytes, position: int) -> None:
    """A reader owes no bits, so `pending` holds the 16 that it is looking at."""
    start_code(coder, position)
    for place in range(_WIDTH):
        coder.pending = 2 * coder.pending + bit_at(data, position + place)


@routine
def decode(coder: Record, data: Bytes, chance: int) -> bool:
    yes = coder.pending < _first_no(coder, chance)
    _narrow(coder, chance, yes)
    start = _shift(coder)
    while start != _NO_SHIFT:
        coder.pending = 2 * (coder.pending - start) + bit_at(data, coder.position + _WIDTH)
        coder.position += 1
        start = _shift(coder)
    return yes
