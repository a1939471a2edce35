"""What a node remembers of each channel's past, and the inputs that a forecast takes from that.

It keeps changes, never levels, so a reading far outside the training range is like any other. Changes are
cut to a few bounds, so a spike and its return cancel. The inputs are, in order:

    the reading's distance from each running mean;
    the change that is usual at this time of day: just before, just after, and later;
    the recent trends of two of the node's other channels;
    a constant, since a quantity may rise and fall in different ways;
    and, not signed, the mean size of a change and another constant.
"""

from wsn_sim.arrays import Ints
from wsn_sim.tolerance.bits import clamp, nearest_quotient
from wsn_sim.tolerance.counts import MISSING
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import DAY_SLOTS, INPUTS, MEANS, MOST_MISSED, SIGNED_INPUTS, Record, Records

FRACTION = 64  # distances and roughness are in 64ths of a count
INPUT_ONE = 64  # the input that stands for 1
_INPUT_LIMIT = 3 * INPUT_ONE
_LARGEST_DISTANCE = 2**23  # its product with the limit of an input fits in 32 bits
_LARGEST_CHANGE = 16  # bounds an epoch
_LARGEST_ROUGHNESS = 4  # bounds an epoch
_ROUGHNESS_EPOCHS = 8
_PROFILE_UNITS = 16  # in a bound
_PROFILE_DAYS = 4  # the profile is a running mean over about so many
_SLOT_PARTS = 16  # the profile is interpolated within a slot
PROFILE = MEANS  # where each kind of input starts
OTHERS = PROFILE + 3
_BIAS = OTHERS + 2
_RECENT_MEAN = 1  # the one that other channels see
_CONSTANT = 64
_STEADY_MEAN = 2
_STEADY_CHANGES = 8  # usual changes by which a steady trend has left that mean behind


@routine
def observe(node: Record, channels: Records, state: Record, memory: Records, readings: Ints) -> None:
    """Takes in one epoch's readings (C,)."""
    for number in range(len(channels)):
        _observe_channel(node, channels[number], memory[number], readings[number])
    _advance_day(node, channels, state, memory)


@routine
def _observe_channel(node: Record, channel: Record, own: Record, reading: int) -> None:
    change = 0
    if reading == MISSING:
        own.missed = min(own.missed, MOST_MISSED - 1) + 1
    else:
        if own.missed < node.patience:  # what happened during an absence is no trend
            change = clamp(reading - own.last, _LARGEST_CHANGE * channel.bound)
            change = clamp(change, _LARGEST_DISTANCE // FRACTION)
        own.last = reading
        own.missed = 0
    for mean in range(MEANS):
        distance = own.distances[mean]
        distance -= nearest_quotient(distance, 1 << node.mean_shifts[mean])
        own.distances[mean] = clamp(distance + FRACTION * change, _LARGEST_DISTANCE)
    size = FRACTION * min(abs(change), _LARGEST_ROUGHNESS * channel.bound)
    own.roughness += nearest_quotient(size - own.roughness, _ROUGHNESS_EPOCHS)
    own.slot_change = clamp(own.slot_change + change, _LARGEST_DISTANCE)


@routine
def _advance_day(node: Record, channels: Records, state: Record, memory: Records) -> None:
    slot = state.phase * DAY_SLOTS // node.day_epochs
    state.phase += 1
    if state.phase * DAY_SLOTS // node.day_epochs == slot:
        return
    for number in range(len(channels)):
        own = memory[number]
        change = clamp(nearest_quotient(own.slot_change * _PROFILE_UNITS, channels[number].bound + 1), 127)
        own.profile[slot] += nearest_quotient(change - own.profile[slot], state.days + 1)
        own.slot_change = 0
    if state.phase == node.day_epochs:
        state.phase = 0
        state.days = min(state.days + 1, _PROFILE_DAYS - 1)


@routine
def _usual_change(node: Record, state: Record, own: Record, slots_ahead: int) -> int:
    """The profile's change over one slot's time that starts so many slots from now."""
    place = state.phase * DAY_SLOTS * _SLOT_PARTS // node.day_epochs
    slot = place // _SLOT_PARTS + DAY_SLOTS + slots_ahead
    part = place % _SLOT_PARTS
    return own.profile[slot % DAY_SLOTS] * (_SLOT_PARTS - part) + own.profile[(slot + 1) % DAY_SLOTS] * part


@routine
def steady_side(own: Record) -> int:
    """1 for a steady rise, −1 for a steady fall, and 0 for neither."""
    distance = own.distances[_STEADY_MEAN]
    if abs(distance) <= _STEADY_CHANGES * own.roughness:
        return 0
    return 1 if distance > 0 else -1


@routine
def measure(node: Record, state: Record, memory: Records, number: int, inputs: Ints) -> None:
    """Writes one channel's trends into `inputs` (INPUTS,), each in its own units."""
    own = memory[number]
    for mean in range(MEANS):
        inputs[mean] = own.distances[mean]
    inputs[PROFILE] = _usual_change(node, state, own, -1)
    inputs[PROFILE + 1] = _usual_change(node, state, own, 0)
    inputs[PROFILE + 2] = _usual_change(node, state, own, 1) + _usual_change(node, state, own, 2)
    for ahead in range(1, _BIAS - OTHERS + 1):
        other = memory[(number + ahead) % len(memory)]
        inputs[OTHERS + ahead - 1] = other.distances[_RECENT_MEAN] if ahead < len(memory) else 0
    inputs[_BIAS] = _CONSTANT
    inputs[SIGNED_INPUTS] = own.roughness
    inputs[SIGNED_INPUTS + 1] = _CONSTANT


@routine
def squash(channel: Record, inputs: Ints) -> None:
    """Brings each trend x to 3 x / (|x| + knee), so that none can lead a forecast far astray."""
    for index in range(INPUTS):
        trend = inputs[index]
        inputs[index] = nearest_quotient(trend * _INPUT_LIMIT, abs(trend) + channel.knees[index])
