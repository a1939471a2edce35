"""A node whose deadline is long: it records paths while its news waits, and sends them as one stretch."""

import numpy as np

from wsn_sim.arrays import Bytes, Ints
from wsn_sim.tolerance import messages
from wsn_sim.tolerance.arithmetic import closed_length
from wsn_sim.tolerance.bits import count_of, write_bits
from wsn_sim.tolerance.node import SILENT, Memory, begin_message, latest, take_readings, write_forecasts
from wsn_sim.tolerance.path_code import current_level
from wsn_sim.tolerance.paths import extend_paths, shortest, start_paths, write_path
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import PATH, SURVIVORS, NodeDesign, Paths, Record, Records


def new_paths(design: NodeDesign) -> Paths:
    count = len(design.channels)
    heads = np.zeros((2, count, SURVIVORS + 1), PATH)
    return Paths(heads, np.zeros((2, count, SURVIVORS, design.max_bytes), np.uint8))


@routine
def step_waiting(
    node: Record,
    channels: Records,
    memory: Memory,
    paths: Paths,
    readings: Ints,
    closing: bool,
    data: Bytes,
) -> int:
    """One epoch. Writes any message into `data`, and returns its bits or SILENT.

    `closing` is for a run that ends: nothing waits.
    """
    state = memory.state[0]
    is_due = take_readings(node, channels, memory, readings, closing)
    # If a message is due in every span anyway, it records all epochs: a full stretch has a short header.
    records_all = node.longest_silence == node.span and state.has_read == 1
    if not (is_due or records_all or state.waited > 0):
        return SILENT
    room_before = _room(node, paths.heads[state.generation], state.recorded)
    behind = 0 if _record(node, channels, memory, paths) else 1
    room = _room(node, paths.heads[state.generation], state.recorded)
    is_full = room < room_before - room  # another epoch like this one would not fit
    if not (is_due or behind == 1 or is_full or state.recorded == node.span):
        return SILENT
    bits = _send_stretch(node, channels, memory, paths, behind, data)
    if behind == 1:  # there was no room for this epoch, so it starts the next stretch
        _start(node, channels, memory, paths)
        state.waited = 1
        state.has_read = 1
    return bits


@routine
def _room(node: Record, heads: Records, epochs: int) -> int:
    """The bits that a message would have left, after the shortest of each channel's paths."""
    room = node.max_bits - messages.framing_bits(node)
    for number in range(len(heads) if epochs > 0 else 0):
        path = heads[number, shortest(heads[number])]
        room -= closed_length(path) if epochs > 1 else path.position
    return room


@routine
def _start(node: Record, channels: Records, memory: Memory, paths: Paths) -> None:
    state = memory.state[0]
    for number in range(len(channels)):
        heads = paths.heads[state.generation, number]
        bits = paths.bits[state.generation, number]
        start_paths(channels[number], heads, bits, latest(node, memory.channels[number]))
    state.recorded = 1


@routine
def _record(node: Record, channels: Records, memory: Memory, paths: Paths) -> bool:
    """Adds this epoch to the paths. False, with the paths as they were, if the message would be too long."""
    state = memory.state[0]
    if state.recorded == 0:
        _start(node, channels, memory, paths)  # a design leaves room for any single epoch
        return True
    old = state.generation
    new = 1 - old
    for number in range(len(channels)):
        extend_paths(
            channels[number],
            paths.heads[old, number],
            paths.bits[old, number],
            paths.heads[new, number],
            paths.bits[new, number],
            memory.readings[number],
            memory.channels[number].missed >= node.patience,
        )
    if _room(node, paths.heads[new], state.recorded + 1) < 0:
        return False
    state.generation = new
    state.recorded += 1
    return True


@routine
def _send_stretch(
    node: Record, channels: Records, memory: Memory, paths: Paths, behind: int, data: Bytes
) -> int:
    state = memory.state[0]
    position = begin_message(node, state, behind, data)
    position = messages.write_length(data, position, node, state.recorded, behind)
    for number in range(len(channels)):
        heads = paths.heads[state.generation, number]
        bits = paths.bits[state.generation, number]
        best = shortest(heads)
        position = write_path(data, position, heads[best], bits[best], state.recorded)
        heads[0] = heads[best]  # its last level is held, if no snapshot follows
    state.recorded = 0
    if node.forecasts == 1 and behind == 0:
        end = write_forecasts(node, channels, memory, data, write_bits(data, position, 1, 1))
        if end <= node.max_bits:
            return end
    for number in range(len(channels)):
        level = current_level(paths.heads[state.generation, number, 0])
        messages.hold(memory.channels[number].held, count_of(channels[number].coarse, level))
    return write_bits(data, position, 0, node.forecasts)
