"""A message, in both directions. It needs no clock and no earlier message, and says where it ends.

    counter    counter_bits   Messages so far, so that the server can count those lost.
    backoff    backoff_bits   The promise: the next message comes within shortest_silence × 2^backoff epochs.

With a span of 1 there follows a *snapshot* of this epoch: for each channel a level of its fine grid and, if
the design forecasts, the terms. Where a snapshot could be too long, a bit comes first, and 1 means that each
channel has only a level of its coarse grid. With a longer span there follows a *stretch* of earlier epochs:

    full       1              It is `span` epochs long, and ends in this epoch. If not:
      length   length_bits      its epochs, less one
      behind   1                it ends in the epoch before this one, for which there was no room
    paths                     One for each channel; see `path_code`.
    snapshot   1              Only if the design forecasts: a snapshot follows.

After a message without terms, the server holds its last levels.
"""

from typing import NamedTuple

from wsn_sim.arrays import Bytes, Ints
from wsn_sim.tolerance.bits import (
    bit_at,
    clamp,
    count_of,
    level_of,
    read_bits,
    read_level,
    read_signed,
    write_bits,
    write_level,
    write_signed,
)
from wsn_sim.tolerance.counts import MISSING
from wsn_sim.tolerance.path_code import read_path
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import TERMS, Record, Records

TERM_ORDERS = (2, 1, 1)  # of each term's Exp-Golomb code


class Header(NamedTuple):
    counter: int
    promise: int  # epochs from the last that it tells of to the next message, at most
    epochs: int  # that it tells of
    behind: int  # epochs from the last of those to its sending
    has_paths: bool
    position: int  # of what follows


class Reading(NamedTuple):
    """Where a message is read to."""

    counts: Ints  # (C, span): each channel's value in the epochs that it tells of, or MISSING
    held: Records  # (C,) of FORECAST, from the last of those epochs on
    path: Records  # (1,) of PATH: working space
    tally: Ints  # (C, SIZE_CLASSES, AGE_CLASSES, DECISIONS, 2); see `read_path`


@routine
def promise_of(node: Record, backoff: int) -> int:
    return min(node.shortest_silence << backoff, node.longest_silence)


@routine
def hold(held: Record, count: int) -> None:
    held.reading = count
    for term in range(TERMS):
        held.terms[term] = 0


@routine
def write_header(data: Bytes, node: Record, state: Record) -> int:
    position = write_bits(data, 0, state.counter, node.counter_bits)
    return write_bits(data, position, state.backoff, node.backoff_bits)


@routine
def write_length(data: Bytes, position: int, node: Record, epochs: int, behind: int) -> int:
    if epochs == node.span and behind == 0:
        return write_bits(data, position, 1, 1)
    return write_bits(data, position, 2 * (epochs - 1) + behind, 1 + node.length_bits + 1)


@routine
def framing_bits(node: Record) -> int:
    """The most that a stretch takes besides its paths and its snapshot."""
    return node.counter_bits + node.backoff_bits + 1 + node.length_bits + 1 + node.forecasts


@routine
def write_snapshot(data: Bytes, position: int, node: Record, channel: Record, held: Record) -> int:
    """One channel's part."""
    position = write_level(data, position, channel.fine, level_of(channel.fine, held.reading))
    if node.forecasts == 1 and held.reading != MISSING:
        for term in range(TERMS):
            position = write_signed(data, position, held.terms[term], TERM_ORDERS[term])
    return position


@routine
def _read_snapshot(data: Bytes, position: int, node: Record, channel: Record, held: Record) -> int:
    level, position = read_level(data, position, channel.fine)
    hold(held, count_of(channel.fine, level))
    if node.forecasts == 1 and level != MISSING:
        for term in range(TERMS):
            value, position = read_signed(data, position, TERM_ORDERS[term])
            held.terms[term] = clamp(value, 127)
    return position


@routine
def read_header(data: Bytes, node: Record) -> Header:
    counter, position = read_bits(data, 0, node.counter_bits)
    backoff, position = read_bits(data, position, node.backoff_bits)
    promise = promise_of(node, backoff)
    if node.span == 1:
        is_coarse, position = read_bits(data, position, node.may_be_coarse)
        return Header(counter, promise, 1, 0, is_coarse == 1, position)
    is_full, position = read_bits(data, position, 1)
    epochs = node.span
    behind = 0
    if is_full == 0:
        length, position = read_bits(data, position, node.length_bits)
        behind, position = read_bits(data, position, 1)
        epochs = min(length + 1, node.span)
    return Header(counter, promise, epochs, behind, True, position)


@routine
def read_body(
    data: Bytes, node: Record, channels: Records, header: Header, into: Reading
) -> tuple[int, bool]:
    """Returns the message's length in bits, and whether it had a snapshot."""
    position = header.position
    last = header.epochs - 1
    has_snapshot = not header.has_paths
    if header.has_paths:
        for number in range(len(channels)):
            counts = into.counts[number, : header.epochs]
            position = read_path(data, position, channels[number], into.path[0], into.tally[number], counts)
            hold(into.held[number], counts[last])
        if node.span > 1 and node.forecasts == 1:
            has_snapshot = bit_at(data, position) == 1
            position += 1
    if has_snapshot:
        for number in range(len(channels)):
            position = _read_snapshot(data, position, node, channels[number], into.held[number])
            into.counts[number, last] = into.held[number].reading
    return position, has_snapshot
