"""Records to frames.

After the header comes a group for each epoch, newest first. Zeros pad the last byte. A group is:

gap      before each group but the first: g − 1 zeros and a one, for a step back of g epochs.
         A frame that is one sensor's whole batch says so in its header, and has no gaps.
roster   whose records follow, where the sender has m > 1 members: 0 and an m-bit map, or 1 and for each
         sensor its place among the members and a bit that says whether another follows.
records  in the roster's order; or, where relays add them up, one sum.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bytes, Ints
from wsn_sim.wire.format import FrameFormat
from wsn_sim.wire.header import IS_HEARTBEAT, WHOLE_BATCH, HeaderWriter
from wsn_sim.wire.packets import Frame, Record
from wsn_sim.wire.records import Records

_epoch_of = attrgetter("epoch")
_sensor_of = attrgetter("sensor")


class LoneFrames(NamedTuple):
    """Frames of one record each, a row each."""

    sizes: Ints
    stated: Ints
    data: Bytes  # (n, width): the frame, and then zeros


class FrameWriter:
    """Builds the frames of every node."""

    def __init__(self, format: FrameFormat) -> None:
        header = format.header
        self._headers = HeaderWriter(header)
        self._open_flag = header.open_flag
        self._header_bytes = header.size_bytes
        self._batch = format.batch
        self._sums = format.sums
        self._counted = format.records.counted
        members = format.members()
        sensors = members.sensors.tolist()
        # For each node, and last for an open roster: the place of each sensor among its members.
        *self._places, self._open_places = (
            {sensor: place for place, sensor in enumerate(sensors[start:stop])}
            for start, stop in pairwise(members.bounds.tolist())
        )

    def lone_frames(self, records: Records) -> LoneFrames:
        """For a format whose frames cannot be shared. With no gap and no roster, a record is a whole body."""
        flags = IS_HEARTBEAT * (self._counted & (records.payload_bits < 0))
        headers, stated = self._headers.write_all(records.sensors, records.epochs, flags)
        sizes = self._header_bytes + (records.bits + 7 >> 3)
        return LoneFrames(sizes, stated, np.hstack([headers, records.data]))

    def frames(
        self, node: int, records: Sequence[Record], limit_bytes: int, may_be_whole: bool = True
    ) -> list[Frame]:
        """Fill frames in turn, newest epoch first. What is too long even alone will go in fragments."""
        if not records:
            return []
        records = sorted(records, key=_sensor_of)
        records.sort(key=_epoch_of, reverse=True)
        frame = self._frame(node, records, limit_bytes, may_be_whole)
        if len(frame.data) <= limit_bytes:
            return [frame]
        return self._split(node, records, limit_bytes, may_be_whole)

    def _split(self, node: int, records: list[Record], limit_bytes: int, may_be_whole: bool) -> list[Frame]:
        # A unit is what cannot be split between frames: a record, or the contributors to one sum.
        if self._sums:
            units = [list(same_epoch) for _, same_epoch in groupby(records, _epoch_of)]
        else:
            units = [[record] for record in records]
        bits_before = [0, *accumulate(unit[0].bits for unit in units)]

        def frame_of(start: int, stop: int) -> Frame:
            return self._frame(node, list(chain.from_iterable(units[start:stop])), limit_bytes, may_be_whole)

        frames = []
        start = 0
        while start < len(units):
            # Try as many units as would fit with no header, gaps or rosters, and search only if they do not.
            stop = max(bisect_right(bits_before, bits_before[start] + 8 * limit_bytes) - 1, start + 1)
            frame = frame_of(start, stop)
            if len(frame.data) > limit_bytes and stop > start + 1:
                stops = range(start + 2, stop)
                fitting = bisect_right(stops, limit_bytes, key=lambda each: len(frame_of(start, each).data))
                stop = start + 1 + fitting
                frame = frame_of(start, stop)
            frames.append(frame)
            start = stop
        return frames

    def _frame(self, node: int, records: list[Record], limit_bytes: int, may_be_whole: bool) -> Frame:
        flags = 0
        places = self._places[node]
        if not all(map(places.__contains__, map(_sensor_of, records))):
            if not self._open_flag:
                raise ValueError(f"Node {node} cannot speak for other sensors in this frame format.")
            flags |= self._open_flag
            places = self._open_places
        is_whole = may_be_whole and len(places) == 1 and self._is_whole_batch(records)
        if is_whole:
            flags |= WHOLE_BATCH
        if self._counted and records[0].payload_bits < 0:
            flags |= IS_HEARTBEAT

        newest = previous = records[0].epoch
        body = bits = payload_bits = 0
        for epoch, same_epoch in groupby(records, _epoch_of):
            group = list(same_epoch)
            if epoch != newest and not is_whole:
                gap = previous - epoch
                body = body << gap | 1
                bits += gap
            if len(places) > 1:
                roster, roster_bits = _roster([places[record.sensor] for record in group], len(places))
                body = body << roster_bits | roster
                bits += roster_bits
            for record in group[:1] if self._sums else group:
                body = body << record.bits | record.value
                bits += record.bits
                if record.payload_bits > 0:
                    payload_bits += record.payload_bits
            previous = epoch
        header, stated = self._headers.write(node, newest, flags)
        padded_body = (body << (-bits & 7)).to_bytes(bits + 7 >> 3)
        return Frame(records, header + padded_body, payload_bits, stated, limit_bytes)

    def _is_whole_batch(self, records: list[Record]) -> bool:
        """Whether one sensor's records are of `batch` epochs in a row, or of every epoch so far."""
        newest = records[0].epoch
        span = newest - records[-1].epoch + 1
        has_room_for_flag = self._header_bytes > 0
        return has_room_for_flag and 1 < len(records) == span == min(self._batch, newest + 1)


def _roster(places: list[int], members: int) -> tuple[int, int]:
    """The shorter of the map and the list, as a number and its length.

    >>> "{:0{}b}".format(*_roster([0, 2], 4)), "{:0{}b}".format(*_roster([5], 16))
    ('01010', '101010')
    """
    entry_bits = (members - 1).bit_length() + 1
    if members <= entry_bits * len(places):
        return sum([1 << members - 1 - place for place in places]), 1 + members
    value = 1
    for place in places:
        value = value << entry_bits | place << 1 | 1
    no_more_after_the_last = value - 1
    return no_more_after_the_last, 1 + entry_bits * len(places)
