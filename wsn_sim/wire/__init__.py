"""The wire format, in both directions. docs/frames.md gives it bit by bit.

Each file states one level of it, for the node that writes and the server that reads:
`ends` (where a message stops), `records` (one sensor's bits for one epoch), `header`, and `fragments` (a
frame too long for its link). `writer` packs records into frames, and `reader` finds them again. `format` is
what both ends agree on, and `packets` what they exchange.
"""

from wsn_sim.wire.ends import MessageEnds
from wsn_sim.wire.format import FrameFormat, shares_frames
from wsn_sim.wire.fragments import Fragmenter
from wsn_sim.wire.packets import (
    FRAGMENT_HEADER_BYTES,
    FRAME_COUNTS,
    NO_COUNTER,
    Frame,
    Frames,
    Heard,
    Record,
    Summand,
)
from wsn_sim.wire.reader import FrameReader
from wsn_sim.wire.records import HEARTBEAT, RecordFormat, Records
from wsn_sim.wire.writer import FrameWriter

__all__ = [
    "FRAGMENT_HEADER_BYTES",
    "FRAME_COUNTS",
    "HEARTBEAT",
    "NO_COUNTER",
    "Fragmenter",
    "Frame",
    "FrameFormat",
    "FrameReader",
    "FrameWriter",
    "Frames",
    "Heard",
    "MessageEnds",
    "Record",
    "RecordFormat",
    "Records",
    "Summand",
    "shares_frames",
]
