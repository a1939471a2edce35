"""A frame that is too long for its link goes in fragments.

A fragment starts with the bits 000111, a flag for the first fragment, a flag for the last, and its
sender's 16-bit count of fragments. A frame is whole when its fragments came with no gap in that count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Bools
from wsn_sim.wire.packets import FRAGMENT_HEADER_BYTES, Frame, Frames

_MARK = 0x1C
_FIRST = 0x02
_LAST = 0x01
_MARK_MASK = 0xFF ^ _FIRST ^ _LAST
_COUNTER_BYTES = FRAGMENT_HEADER_BYTES - 1
_COUNTS = 1 << 8 * _COUNTER_BYTES


class Fragmenter:
    """One node's end: it numbers the fragments that the node sends, its own and those that it forwards."""

    __slots__ = ("_count",)

    def __init__(self) -> None:
        self._count = 0

    def pieces(self, frame: Frame) -> Sequence[Frame]:
        """What goes on air, in turn, to carry the frame over one hop."""
        if len(frame.data) <= frame.limit_bytes:
            return (frame,)
        fragments = []
        start = 0
        payload_bits_left = frame.payload_bits
        for size in frame.piece_sizes():
            stop = start + size - FRAGMENT_HEADER_BYTES
            mark = _MARK | _FIRST * (start == 0) | _LAST * (stop == len(frame.data))
            data = bytes([mark]) + self._count.to_bytes(_COUNTER_BYTES) + frame.data[start:stop]
            payload_bits = min(payload_bits_left, 8 * (stop - start))
            # An explicit header may be empty, so that a frame's own first byte could pass for the mark.
            # So the mark is stated too, below what is stated of the frame.
            stated = frame.stated << 8 | mark if frame.stated else 0
            fragments.append(Frame((), data, payload_bits, stated, frame.limit_bytes))
            payload_bits_left -= payload_bits
            start = stop
            self._count = (self._count + 1) % _COUNTS
        return fragments


@dataclass
class _Unfinished:
    parts: list[bytes]
    last_count: int


class Reassembler:
    """The sink's end. It keeps each sender's unfinished frame from one call to the next."""

    def __init__(self) -> None:
        self.passed_over = 0  # fragments that proved to be part of no whole frame
        self._unfinished: dict[int, _Unfinished] = {}

    def whole_frames(self, received: Frames) -> Frames:
        """The same table with no fragments. A frame takes the place, and the time, of its last one."""
        is_fragment = _are_fragments(received)
        if not is_fragment.any():
            return received
        payloads = received.payloads()
        is_whole = ~is_fragment
        for row in np.flatnonzero(is_fragment).tolist():
            frame = self._add(int(received.senders[row]), payloads[row])
            if frame is not None:
                payloads[row] = frame
                is_whole[row] = True
        rows = np.flatnonzero(is_whole)
        stated = None
        if received.stated is not None:
            stated = np.where(is_fragment, received.stated >> 8, received.stated)[rows]
        kept = [payloads[row] for row in rows.tolist()]
        counters = None if received.counters is None else received.counters[rows]
        return Frames.of(kept, received.arrived_ticks[rows], received.senders[rows], stated, counters)

    def _add(self, sender: int, fragment: bytes) -> bytes | None:
        """The frame that this fragment completes, if there is one."""
        mark = fragment[0]
        count = int.from_bytes(fragment[1:FRAGMENT_HEADER_BYTES])
        frame = self._unfinished.get(sender)
        if mark & _FIRST:
            self._give_up(sender)
            frame = self._unfinished[sender] = _Unfinished([], count)
        elif frame is not None and count == frame.last_count:
            # A repeat, as after a lost ACK, leaves no gap.
            self.passed_over += 1
            return None
        elif frame is None or count != (frame.last_count + 1) % _COUNTS:
            self._give_up(sender)
            self.passed_over += 1
            return None
        frame.parts.append(fragment[FRAGMENT_HEADER_BYTES:])
        frame.last_count = count
        if mark & _LAST:
            return b"".join(self._unfinished.pop(sender).parts)
        return None

    def _give_up(self, sender: int) -> None:
        if sender in self._unfinished:
            self.passed_over += len(self._unfinished.pop(sender).parts)


def _are_fragments(received: Frames) -> Bools:
    is_fragment = received.sizes > FRAGMENT_HEADER_BYTES
    rows = np.flatnonzero(is_fragment)
    marks = received.data[received.starts[rows]] if received.stated is None else received.stated[rows]
    is_fragment[rows] = marks & _MARK_MASK == _MARK
    return is_fragment
