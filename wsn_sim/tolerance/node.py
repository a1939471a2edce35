"""A node's end: when to speak, and what to say.

The node holds a copy of the server's forecast. A reading outside its bound is *news*, which must be sent
before the span has passed. With a span of 1 that is at once; `waiting` has the step for a longer one.

It also runs a *shadow* of sending on change, and keeps the frames that it has saved as credit. A forecast may
fail before the shadow speaks, which costs one frame, so the node may owe that much. While it does, it asks
the server to hold what the shadow holds, and so speaks only when the shadow does. From the shadow's eleventh
frame on, each earns a tenth more. So whatever the readings, it sends at most a tenth more than on change, or
one frame more if that is more. Heartbeats count, and repeats do not.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bytes, Ints
from wsn_sim.tolerance import messages, trends
from wsn_sim.tolerance.bits import clamp, count_of, level_of, nearest_quotient, write_bits, write_level
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING
from wsn_sim.tolerance.forecast import choose_terms, forecast_at, is_safe
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import (
    CHANNEL_STATE,
    INPUTS,
    MOST_MISSED,
    NODE_STATE,
    TERMS,
    NodeDesign,
    Record,
    Records,
)

SILENT = -1  # in place of a message's length
_FRAME = 10  # the credit that a frame costs
_LOAN_FRAMES = 10  # of the shadow's, of which the one frame that may be owed is a tenth
_SPARE_CREDIT = 4 * _FRAME  # with less, it spends nothing on early heartbeats or on telling of an absence
_MOST_CREDIT = 32 * _FRAME  # old savings must not hide a forecast that has stopped working


class Memory(NamedTuple):
    """All of a node's RAM, but for the paths of one that waits."""

    state: Records  # (1,) of NODE_STATE
    channels: Records  # (C,) of CHANNEL_STATE
    readings: Ints  # (C,): this epoch's
    inputs: Ints  # (INPUTS,): working space
    sums: Ints  # (TERMS,): working space


def new_memory(design: NodeDesign) -> Memory:
    count = len(design.channels)
    channels = np.zeros(count, CHANNEL_STATE)
    channels["missed"] = MOST_MISSED
    channels["shadow"] = MISSING
    channels["held"]["reading"] = MISSING
    state = np.zeros(1, NODE_STATE)
    state["promise"] = LARGEST_COUNT
    return Memory(state, channels, *(np.zeros(size, np.int32) for size in (count, INPUTS, TERMS)))


@routine
def step(node: Record, channels: Records, memory: Memory, readings: Ints, data: Bytes) -> int:
    """One epoch with a span of 1. Writes any message into `data`, and returns its bits or SILENT."""
    if take_readings(node, channels, memory, readings, False):
        return _send_snapshot(node, channels, memory, data)
    return SILENT


@routine
def take_readings(node: Record, channels: Records, memory: Memory, readings: Ints, closing: bool) -> bool:
    """Takes in one epoch's readings (C,), and says whether a message is due. If `closing`, nothing waits."""
    state = memory.state[0]
    for number in range(len(channels)):
        memory.readings[number] = MISSING
        if readings[number] != MISSING:
            memory.readings[number] = clamp(readings[number], channels[number].largest)
            state.has_read = 1
    trends.observe(node, channels, state, memory.channels, memory.readings)
    _run_shadow(node, channels, memory, memory.readings)
    state.age = min(state.age, LARGEST_COUNT - 1) + 1
    if state.waited > 0 or _has_news(node, channels, memory, memory.readings):
        state.waited += 1
    spare_epochs = 0 if closing else node.span - 1
    # A node with no readings has nothing to vouch for, and so sends no heartbeats. At the close it sends
    # the one that the server would expect by the last reading's deadline.
    early_epochs = node.span - 1 if closing else 0
    owes_heartbeat = state.has_read == 1 and state.age + early_epochs >= state.promise
    return state.waited > spare_epochs or owes_heartbeat or state.repeats_left > 0


@routine
def latest(node: Record, own: Record) -> int:
    """A channel's last reading, or MISSING once it is absent."""
    return own.last if own.missed < node.patience else MISSING


@routine
def _is_wrong(node: Record, channel: Record, held: Record, age: int, reading: int) -> bool:
    return held.reading == MISSING or abs(reading - forecast_at(node, channel, held, age)) > channel.bound


@routine
def _has_news(node: Record, channels: Records, memory: Memory, readings: Ints) -> bool:
    state = memory.state[0]
    for number in range(len(channels)):
        own = memory.channels[number]
        channel = channels[number]
        if readings[number] == MISSING:
            # Saying that a channel is absent costs a frame now, and one when it returns.
            is_newly_absent = own.held.reading != MISSING and own.missed >= node.patience
            if is_newly_absent and node.forecasts == 1 and state.credit >= _SPARE_CREDIT:
                return True
        elif _is_wrong(node, channel, own.held, state.age, readings[number]):
            return True
    return False


@routine
def _run_shadow(node: Record, channels: Records, memory: Memory, readings: Ints) -> None:
    state = memory.state[0]
    state.shadow_age = min(state.shadow_age + 1, node.longest_silence)
    has_news = False
    for number in range(len(channels)):
        if readings[number] != MISSING:
            shadow = memory.channels[number].shadow
            has_news |= shadow == MISSING or abs(readings[number] - shadow) > channels[number].bound
            state.shadow_has_read = 1
    owes_heartbeat = state.shadow_has_read == 1 and state.shadow_age == node.longest_silence
    if not (has_news or owes_heartbeat):
        return
    state.shadow_has_read = 0
    state.is_brisk = state.shadow_frames > 0 and state.shadow_age * _LOAN_FRAMES <= node.day_epochs
    state.shadow_age = 0
    if state.shadow_frames < _LOAN_FRAMES:
        state.shadow_frames += 1
    else:
        state.credit += 1
    state.credit = min(state.credit + _FRAME, _MOST_CREDIT)
    for number in range(len(channels)):
        grid = channels[number].fine
        own = memory.channels[number]
        own.shadow = count_of(grid, level_of(grid, latest(node, own)))


@routine
def begin_message(node: Record, state: Record, behind: int, data: Bytes) -> int:
    """Pays for a frame, makes the next promise, and writes the header."""
    is_repeat = state.waited == 0 and state.repeats_left > 0
    most_backoff = (1 << node.backoff_bits) - 1
    if is_repeat:
        state.repeats_left -= 1
    else:
        state.credit = clamp(state.credit - _FRAME, _MOST_CREDIT)
        state.repeats_left = node.repeats if state.waited > 0 else 0
        state.backoff = 0 if state.waited > 0 else min(state.backoff + 1, most_backoff)
    if state.credit < _SPARE_CREDIT:
        state.backoff = most_backoff
    state.promise = messages.promise_of(node, state.backoff)
    state.counter = (state.counter + 1) & 0xFF
    state.age = behind
    state.waited = 0
    state.has_read = 0
    return messages.write_header(data, node, state)


@routine
def write_forecasts(node: Record, channels: Records, memory: Memory, data: Bytes, position: int) -> int:
    """Makes each channel's new forecast, and writes it."""
    state = memory.state[0]
    for number in range(len(channels)):
        own = memory.channels[number]
        channel = channels[number]
        messages.hold(own.held, count_of(channel.fine, level_of(channel.fine, latest(node, own))))
        if node.forecasts == 1:
            trends.measure(node, state, memory.channels, number, memory.inputs)
            trends.squash(channel, memory.inputs)
            choose_terms(channel, memory.inputs, memory.sums, own.held)
            if not _can_afford(state, own):
                _follow_shadow(channel, own)
        position = messages.write_snapshot(data, position, node, channel, own.held)
    return position


@routine
def _can_afford(state: Record, own: Record) -> bool:
    """With nothing saved, a node risks a frame only on a safe forecast, or to keep a lead on the shadow.

    And only if one frame is soon little: the shadow has sent ten, or is brisk enough to send them in a day.
    """
    if state.credit >= _FRAME:
        return True
    may_owe = state.shadow_frames == _LOAN_FRAMES or state.is_brisk == 1
    return state.credit >= 0 and may_owe and (is_safe(own) or state.shadow_age > 0)


@routine
def _follow_shadow(channel: Record, own: Record) -> None:
    """The offset alone leads to the shadow's value. An absent channel's return must cost no frame either."""
    messages.hold(own.held, own.shadow if own.held.reading == MISSING else own.held.reading)
    if own.shadow != MISSING:
        own.held.terms[0] = clamp(nearest_quotient(own.shadow - own.held.reading, channel.fine.step), 127)


@routine
def _send_snapshot(node: Record, channels: Records, memory: Memory, data: Bytes) -> int:
    start = begin_message(node, memory.state[0], 0, data)
    position = write_bits(data, start, 0, node.may_be_coarse)
    position = write_forecasts(node, channels, memory, data, position)
    if position <= node.max_bits:
        return position
    position = write_bits(data, start, 1, 1)
    for number in range(len(channels)):
        own = memory.channels[number]
        grid = channels[number].coarse
        level = level_of(grid, latest(node, own))
        messages.hold(own.held, count_of(grid, level))
        position = write_level(data, position, grid, level)
    return position
