"""What a node remembers of each channel's past, and the inputs that a forecast takes from that.

It keeps changes, never levels, so a reading far outside the training range is like any other. Changes are
cut to a few bounds, so a spike and its return cancel.
"""

from wsn_sim.arrays import Ints
from wsn_sim.tolerance.bits import clamp, nearest_quotient
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import DAY_SLOTS, INPUTS, MEANS, SIGNED_INPUTS, Record, Records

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


@routine
def observe(node: Record, channels: Records, state: Record, memory: Records, readings: Ints) -> None:
    """Takes in one epoch's readings (C,)."""
    for number in range(len(channels)):
        _observe_channel(node, channels[number], memory[number], readings[number])
    if node.day_epochs > 0:
        _advance_day(node, channels, state, memory)


@routine
def _observe_channel(node: Record, channel: Record, own: Record, reading: int) -> None:
    change = 0
    if reading == MISSING:
        own.missed = min(own.missed, LARGEST_COUNT - 1) + 1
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
    place = state.phase * DAY_SLOTS * _SLOT_PARTS // max(node.day_epochs, 1)
    slot = place // _SLOT_PARTS + DAY_SLOTS + slots_ahead
    part = place % _SLOT_PARTS
    return own.profile[slot % DAY_SLOTS] * (_SLOT_PARTS - part) + own.profile[(slot + 1) % DAY_SLOTS] * part


@routine
def measure(node: Record, state: Record, own: Record, inputs: Ints) -> None:
    """Writes a channel's trends into `inputs` (INPUTS,), each in its own units."""
    for mean in range(MEANS):
        inputs[mean] = own.distances[mean]
    inputs[MEANS] = _usual_change(node, state, own, -1)
    inputs[MEANS + 1] = _usual_change(node, state, own, 0)
    inputs[MEANS + 2] = _usual_change(node, state, own, 1) + _usual_change(node, state, own, 2)
    inputs[SIGNED_INPUTS] = own.roughness


@routine
def squash(channel: Record, inputs: Ints) -> None:
    """Brings each trend x to 3 x / (|x| + knee), so that none can lead a forecast far astray."""
    for index in range(INPUTS - 1):
        trend = inputs[index]
        inputs[index] = nearest_quotient(trend * _INPUT_LIMIT, abs(trend) + channel.knees[index])
    inputs[INPUTS - 1] = INPUT_ONE
