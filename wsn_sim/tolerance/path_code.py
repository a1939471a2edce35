"""The code for a *path*: one level of a channel's coarse grid for each epoch of a stretch.

The first level is written plainly. Each later epoch is a few yes-or-no decisions, arithmetic coded with
chances that depend on the size of the path's last move and the time since then:

    CHANGES?  no: the level stays.  Otherwise, if the channel was absent: a sign, and the move's size.
    VANISHES? yes: the channel is absent from here on.
    TURNS?    whether the move is against the last one, which at first counts as upward.
    LARGER?   than 1, than 2, and so on to 6; then the rest of its size.
"""

from wsn_sim.arrays import Bytes, Ints
from wsn_sim.tolerance import arithmetic
from wsn_sim.tolerance.arithmetic import CERTAIN, EVEN
from wsn_sim.tolerance.bits import LONGEST_PREFIX, bit_length, clamp, count_of, read_level
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import AGE_CLASSES, SIZE_CLASSES, Record

CHANGES = 0
VANISHES = 1
TURNS = 2
LARGER = 3  # the first of _SIZE_DECISIONS for moves that go on, and as many again for those that turn
_SIZE_DECISIONS = 2
_COUNTED_SIZES = 6
_AGE_CLASS_STARTS = (0, 1, 3, 8, 24, 96)


@routine
def age_class(age: int) -> int:
    index = 0
    while index + 1 < AGE_CLASSES and age >= _AGE_CLASS_STARTS[index + 1]:
        index += 1
    return index


@routine
def _larger(turns: bool, size: int) -> int:
    """The decision that asks whether a move is larger than `size`."""
    return LARGER + (_SIZE_DECISIONS if turns else 0) + min(size, _SIZE_DECISIONS) - 1


@routine
def begin_path(path: Record, channel: Record, level: int) -> None:
    path.absent = level == MISSING
    path.level = channel.coarse.centre if level == MISSING else level
    path.move = 0
    path.age = 0


@routine
def current_level(path: Record) -> int:
    return MISSING if path.absent == 1 else path.level


@routine
def follow(path: Record, level: int) -> None:
    """Moves a path on by one epoch, to a level or to MISSING."""
    if level == current_level(path):
        path.age += 1
        return
    is_move = level != MISSING and path.absent == 0
    path.move = clamp(level - path.level, SIZE_CLASSES - 1) if is_move else 0
    path.age = 0
    path.absent = level == MISSING
    if level != MISSING:
        path.level = level


@routine
def _put(path: Record, data: Bytes, writes: bool, chance: int, yes: bool) -> int:
    if writes:
        arithmetic.encode(path, data, chance, yes)
    return arithmetic.cost_of(chance if yes else CERTAIN - chance)


@routine
def _put_number(path: Record, data: Bytes, writes: bool, number: int) -> int:
    """A number from 0 up, as an Exp-Golomb code of even chances."""
    cost = 0
    for place in range(2 * bit_length(number + 1) - 2, -1, -1):
        cost += _put(path, data, writes, EVEN, ((number + 1) >> min(place, 63)) & 1 == 1)
    return cost


@routine
def put_step(path: Record, data: Bytes, writes: bool, channel: Record, level: int) -> int:
    """The cost of going on to `level`. If `writes`, the decisions are also added to the path's code."""
    chances = channel.chances[abs(path.move), age_class(path.age)]
    changes = level != current_level(path)
    cost = _put(path, data, writes, chances[CHANGES], changes)
    if not changes:
        return cost
    if path.absent == 1:
        cost += _put(path, data, writes, EVEN, level < path.level)
        return cost + _put_number(path, data, writes, abs(level - path.level))
    cost += _put(path, data, writes, chances[VANISHES], level == MISSING)
    if level == MISSING:
        return cost
    turns = (level < path.level) != (path.move < 0)
    cost += _put(path, data, writes, chances[TURNS], turns)
    size = abs(level - path.level)
    for smaller in range(1, min(size, _COUNTED_SIZES) + 1):
        cost += _put(path, data, writes, chances[_larger(turns, smaller)], size > smaller)
    if size > _COUNTED_SIZES:
        cost += _put_number(path, data, writes, size - _COUNTED_SIZES - 1)
    return cost


@routine
def _take(path: Record, data: Bytes, channel: Record, tally: Ints, decision: int) -> bool:
    size = abs(path.move)
    age = age_class(path.age)
    yes = arithmetic.decode(path, data, channel.chances[size, age, decision])
    tally[size, age, decision, int(yes)] += 1
    return yes


@routine
def _take_number(path: Record, data: Bytes) -> int:
    zeros = 0
    while zeros < LONGEST_PREFIX and not arithmetic.decode(path, data, EVEN):
        zeros += 1
    number = 1
    for _ in range(zeros):
        number = 2 * number + int(arithmetic.decode(path, data, EVEN))
    return number - 1


@routine
def _take_step(path: Record, data: Bytes, channel: Record, tally: Ints) -> int:
    """The next level, or MISSING."""
    if not _take(path, data, channel, tally, CHANGES):
        return current_level(path)
    if path.absent == 1:
        side = -1 if arithmetic.decode(path, data, EVEN) else 1
        return clamp(path.level + side * _take_number(path, data), LARGEST_COUNT)
    if _take(path, data, channel, tally, VANISHES):
        return MISSING
    turns = _take(path, data, channel, tally, TURNS)
    size = 1
    while size <= _COUNTED_SIZES and _take(path, data, channel, tally, _larger(turns, size)):
        size += 1
    if size > _COUNTED_SIZES:
        size += _take_number(path, data)
    falls = turns != (path.move < 0)
    return clamp(path.level - size if falls else path.level + size, LARGEST_COUNT)


@routine
def read_path(data: Bytes, position: int, channel: Record, path: Record, tally: Ints, counts: Ints) -> int:
    """Fills `counts` (n,), and returns the position after the path. `path` is working space.

    `tally` (SIZE_CLASSES, AGE_CLASSES, DECISIONS, 2) counts each no and yes, for learning the chances.
    """
    level, position = read_level(data, position, channel.coarse)
    counts[0] = count_of(channel.coarse, level)
    if len(counts) == 1:
        return position
    begin_path(path, channel, level)
    arithmetic.start_reading(path, data, position)
    for epoch in range(1, len(counts)):
        level = _take_step(path, data, channel, tally)
        follow(path, level)
        counts[epoch] = count_of(channel.coarse, level)
    return path.position + arithmetic.CLOSING_BITS
