"""Frames to records: the server's end of the layout that writer.py states."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Bytes, Ints, kernel_input
from wsn_sim.compiling import compiled, inner
from wsn_sim.errors import InputError
from wsn_sim.wire.bits import bit_at, bit_lengths, copy_bits, int64, number_at, zeros_at
from wsn_sim.wire.format import FrameFormat
from wsn_sim.wire.fragments import Reassembler
from wsn_sim.wire.packets import NO_COUNTER, Frames, Heard
from wsn_sim.wire.records import HEARTBEAT, RecordTables, read_record

_MALFORMED = -1


class _Layout(NamedTuple):
    """A FrameFormat as compiled code takes it."""

    members: Ints  # these two as in Members
    member_bounds: Ints
    place_bits: Ints  # (N + 1,): the width of a place in each row of members
    sum_bits: Ints
    sums: bool
    padded: bool
    batch: int


class _Bodies(NamedTuple):
    """The frames to read, a row each."""

    starts: Ints  # the first bit after the header
    ends: Ints  # the bit after the frame
    member_rows: Ints  # the row of Members that its rosters range over
    newest_epochs: Ints
    is_flagged: Bools


class _Found(NamedTuple):
    """The records and sums in them, a row each."""

    body: Ints
    epoch: Ints
    sensor: Ints
    tag: Ints
    contributors: Ints
    start: Ints  # the message's first bit
    bits: Ints


class FrameReader:
    """Reads what the sink receives, in order. It keeps unfinished fragments from one call to the next.

    A frame that does not follow the format to its last bit is passed over whole.
    """

    def __init__(self, format: FrameFormat) -> None:
        self._format = format
        self._header = format.header
        self._record_tables = format.records.tables()
        members = format.members()
        self._layout = _Layout(
            members=kernel_input(members.sensors, np.int64),
            member_bounds=kernel_input(members.bounds, np.int64),
            place_bits=kernel_input(bit_lengths(np.diff(members.bounds) - 1), np.int64),
            sum_bits=kernel_input([] if format.sum_bits is None else format.sum_bits, np.int64),
            sums=bool(format.sums),
            padded=bool(format.padded),
            batch=int(format.batch),
        )
        self._reassembler = Reassembler()
        self._not_ours = 0

    @property
    def passed_over(self) -> int:
        """How many frames so far were not ours, and how many fragments were part of no whole frame."""
        return self._not_ours + self._reassembler.passed_over

    def read(self, received: Frames) -> Heard:
        if self._format.records.counted and received.counters is None and len(received) > 0:
            raise InputError("These frames have no tags, so each needs the link layer's frame counter.")
        frames = self._reassembler.whole_frames(self._with_what_is_stated(received))
        data = kernel_input(frames.data, np.uint8)
        bodies, rows = self._bodies(frames)
        found, malformed = self._find(bodies, data)
        self._not_ours += len(frames) - len(rows) + malformed

        width = (int(found.bits.max(initial=0)) + 7) // 8
        messages = np.zeros((len(found.bits), width), np.uint8)
        copy_bits(data, found.start, found.bits, messages, 8 * width * np.arange(len(messages)))
        is_tagged = self._record_tables.tag_bits[found.sensor] > 0
        is_heartbeat = is_tagged & (found.tag == HEARTBEAT) & (found.contributors == 1)
        rows = rows[found.body]
        counters = np.full(len(rows), NO_COUNTER)
        tags = found.tag
        if self._format.records.counted and frames.counters is not None:
            is_heartbeat = bodies.is_flagged[found.body]
            tags = np.where(is_heartbeat, HEARTBEAT, 1)
            counters = frames.counters[rows]
        return Heard(
            arrived_ticks=frames.arrived_ticks[rows],
            epoch=found.epoch,
            sensor=found.sensor,
            tag=tags,
            counter=counters,
            has_message=~is_heartbeat,
            contributors=found.contributors,
            bits=found.bits,
            data=messages,
        )

    def _with_what_is_stated(self, received: Frames) -> Frames:
        """A default header is read from the bytes alone, and an explicit one from `stated` alone."""
        if not self._header.is_explicit:
            return received if received.stated is None else replace(received, stated=None)
        if received.stated is None and len(received) > 0:
            raise InputError(
                "These frames have an explicit network.header_bytes, so their bytes alone do not say "
                "whose they are, or of which epoch."
            )
        return received

    def _bodies(self, frames: Frames) -> tuple[_Bodies, Ints]:
        """The bodies of the frames whose headers are ours, and which rows they are."""
        headers = self._header.read(frames, self._format.period_ticks)
        nodes = len(self._format.parents)
        rows = np.flatnonzero(headers.is_ours & (headers.origins >= 0) & (headers.origins < nodes))
        starts = frames.starts[rows]
        bodies = _Bodies(
            starts=kernel_input(8 * (starts + self._header.size_bytes), np.int64),
            ends=kernel_input(8 * (starts + frames.sizes[rows]), np.int64),
            member_rows=kernel_input(np.where(headers.is_open, nodes, headers.origins)[rows], np.int64),
            newest_epochs=kernel_input(headers.newest_epochs[rows], np.int64),
            is_flagged=kernel_input(headers.is_flagged[rows], np.bool_),
        )
        return bodies, rows

    def _find(self, bodies: _Bodies, data: Bytes) -> tuple[_Found, int]:
        """The rows, and how many bodies were malformed."""
        roster = np.empty(self._format.records.sensors, np.int64)
        # A first guess: a row for each frame and, where frames are shared, for each byte.
        room = len(bodies.starts) + len(data) * self._record_tables.shared_frames
        while True:
            table = np.empty((len(_Found._fields), room + 1), np.int64)
            count, malformed = _read_bodies(
                self._layout, self._record_tables, bodies, data, roster, _Found(*table)
            )
            if count <= room:
                return _Found(*table[:, :count]), malformed
            room = count


@compiled
def _read_bodies(
    layout: _Layout, tables: RecordTables, bodies: _Bodies, data: Bytes, roster: Ints, found: _Found
) -> tuple[int, int]:
    """Fill `found`, and count its rows and the malformed bodies. Its last row takes all that do not fit."""
    count = int64(0)
    malformed = 0
    for body in range(len(bodies.starts)):
        new_count = _read_body(layout, tables, bodies, body, data, roster, found, count)
        if new_count == _MALFORMED:
            malformed += 1
        else:
            count = new_count
    return count, malformed


@inner
def _read_body(
    layout: _Layout,
    tables: RecordTables,
    bodies: _Bodies,
    body: int,
    data: Bytes,
    roster: Ints,
    found: _Found,
    count: int,
) -> int:
    """Add one body's rows to the `count` that `found` has. Returns the new count, or _MALFORMED."""
    at = bodies.starts[body]
    end = bodies.ends[body]
    epoch = bodies.newest_epochs[body]
    is_heartbeat = bodies.is_flagged[body] and tables.counted
    is_whole_batch = bodies.is_flagged[body] and not tables.counted
    oldest_in_batch = max(epoch - layout.batch + 1, 0)
    while True:
        present, at = _read_roster(layout, bodies.member_rows[body], data, at, roster)
        if present == 0:
            return _MALFORMED
        contributors = present if layout.sums else 1
        for entry in range(present // contributors):
            if contributors > 1:
                tag = 0
                start = at
                at += layout.sum_bits[contributors]
            elif is_heartbeat:
                tag = HEARTBEAT
                start = at
            else:
                tag, start, at = read_record(tables, roster[entry], data, at, end)
            if at > end:
                return _MALFORMED
            row = min(count, len(found.body) - 1)
            found.body[row] = body
            found.epoch[row] = epoch
            found.sensor[row] = roster[entry]
            found.tag[row] = tag
            found.contributors[row] = contributors
            found.start[row] = start
            found.bits[row] = at - start
            count += 1

        if is_whole_batch and epoch > oldest_in_batch:
            epoch -= 1
            continue
        zeros = zeros_at(data, at, end)
        if at + zeros == end:
            is_padding = zeros < 8 or layout.padded
            return count if is_padding else _MALFORMED
        gap = zeros + 1
        at += gap
        epoch -= gap
        if is_whole_batch or epoch < 0 or not tables.shared_frames:
            return _MALFORMED


@inner
def _read_roster(layout: _Layout, member_row: int, data: Bytes, at: int, roster: Ints) -> tuple[int, int]:
    """Put a group's sensors in `roster`. Returns how many, or 0 if it is malformed, and the next bit."""
    first = layout.member_bounds[member_row]
    members = layout.member_bounds[member_row + 1] - first
    if members == 1:
        roster[0] = layout.members[first]
    if members <= 1:
        return members, at

    present = 0
    is_map = bit_at(data, at) == 0
    at += 1
    if is_map:
        for place in range(members):
            if bit_at(data, at + place) == 1:
                roster[present] = layout.members[first + place]
                present += 1
        return present, at + members

    place_bits = layout.place_bits[member_row]
    previous = -1
    has_more = True
    while has_more:
        place = number_at(data, at, place_bits)
        if not previous < place < members:
            return 0, at
        roster[present] = layout.members[first + place]
        present += 1
        previous = place
        has_more = bit_at(data, at + place_bits) == 1
        at += place_bits + 1
    return present, at
