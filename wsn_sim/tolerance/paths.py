"""The search for the path of fewest bits that stays within a channel's bound.

The coarse grid's step is about one bound, so each reading allows two or three levels. This is Viterbi's
search with per-survivor processing (Raheli, Polydoros and Tzou, 1995): of the paths that agree in level, last
move and age class only the cheapest lives on, and of those only the cheapest few. Each carries its own coded
bits. So the node stores no readings, does the same work in every epoch, and always knows its message's exact
length.
"""

from wsn_sim.arrays import Bytes
from wsn_sim.tolerance import arithmetic
from wsn_sim.tolerance.bits import bit_at, count_of, level_of, write_bits, write_level
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING
from wsn_sim.tolerance.path_code import age_class, begin_path, current_level, follow, put_step
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import SURVIVORS, Record, Records

FREE = -1  # the cost of a place that holds no path


@routine
def _candidates(reading: int, level: int) -> range:
    reach = 0 if reading == MISSING else 1
    return range(level - reach, level + reach + 1)


@routine
def _allows(channel: Record, reading: int, level: int) -> bool:
    return abs(level) <= LARGEST_COUNT and abs(count_of(channel.coarse, level) - reading) <= channel.bound


@routine
def start_paths(channel: Record, heads: Records, bits: Bytes, reading: int) -> None:
    """One path from each level that the reading allows. heads (SURVIVORS,), bits (SURVIVORS, bytes)."""
    for place in range(len(bits)):
        heads[place].cost = FREE
    nearest = level_of(channel.coarse, reading)
    place = 0
    for level in _candidates(reading, nearest):
        if reading == MISSING or _allows(channel, reading, level):
            path = heads[place]
            begin_path(path, channel, level)
            arithmetic.start_code(path, write_level(bits[place], 0, channel.coarse, level))
            path.cost = arithmetic.COST_UNITS * path.position
            place += 1


@routine
def extend_paths(
    channel: Record, old: Records, old_bits: Bytes, new: Records, new_bits: Bytes, reading: int, absent: bool
) -> None:
    """The next generation. A reading that is missing, but not yet `absent`, lets each path stay as it is."""
    for place in range(len(old_bits)):
        new[place].cost = FREE
    nearest = level_of(channel.coarse, reading)
    for parent in range(len(old_bits)):
        if old[parent].cost == FREE:
            continue
        stays = reading == MISSING and not absent
        for level in _candidates(reading, current_level(old[parent]) if stays else nearest):
            if reading == MISSING or _allows(channel, reading, level):
                _offer(channel, old, old_bits, new, parent, level)
    for place in range(len(old_bits)):
        if new[place].cost != FREE:
            _write_step(channel, old, old_bits, new, new_bits, place)


@routine
def _offer(channel: Record, old: Records, old_bits: Bytes, new: Records, parent: int, level: int) -> None:
    """Gives a path's next step the place of its like, or a free one, or the dearest, if it is cheaper."""
    cost = old[parent].cost + put_step(old[parent], old_bits[parent], False, channel, level)
    new[SURVIVORS] = old[parent]
    offered = new[SURVIVORS]
    follow(offered, level)
    offered.cost = cost
    offered.parent = parent
    rival = 0
    for place in range(len(old_bits)):
        path = new[place]
        if path.cost == FREE or _are_alike(path, offered):  # places fill in order, so its like comes first
            rival = place
            break
        if path.cost > new[rival].cost:
            rival = place
    if new[rival].cost == FREE or cost < new[rival].cost:
        new[rival] = offered


@routine
def _are_alike(path: Record, other: Record) -> bool:
    if current_level(path) != current_level(other) or path.move != other.move:
        return False
    return age_class(path.age) == age_class(other.age)


@routine
def _write_step(
    channel: Record, old: Records, old_bits: Bytes, new: Records, new_bits: Bytes, place: int
) -> None:
    """Gives a surviving path its parent's bits, and then those of its own step."""
    parent = new[place].parent
    level = current_level(new[place])
    cost = new[place].cost
    for index in range(min((old[parent].position + 7) >> 3, old_bits.shape[1])):
        new_bits[place, index] = old_bits[parent, index]
    new[place] = old[parent]
    put_step(new[place], new_bits[place], True, channel, level)
    follow(new[place], level)
    new[place].cost = cost


@routine
def shortest(heads: Records) -> int:
    """The place of the path with the fewest bits."""
    best = 0
    for place in range(1, len(heads) - 1):
        is_shorter = arithmetic.closed_length(heads[place]) < arithmetic.closed_length(heads[best])
        if heads[place].cost != FREE and is_shorter:
            best = place
    return best


@routine
def write_path(data: Bytes, position: int, path: Record, bits: Bytes, epochs: int) -> int:
    if epochs > 1:
        arithmetic.close_code(path, bits)
    for index in range(path.position):
        position = write_bits(data, position, bit_at(bits, index), 1)
    return position
