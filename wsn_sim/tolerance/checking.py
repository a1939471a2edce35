"""Telling messages from other bits. Any bits can be read as a message, but few end where their frame does."""

import numpy as np

from wsn_sim.arrays import Bools, Bytes, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.tolerance.bits import bit_at
from wsn_sim.tolerance.messages import Reading, read_body, read_header
from wsn_sim.tolerance.tables import NodeDesign, Records
from wsn_sim.tolerance.tracking import new_reading


def are_whole(design: NodeDesign, data: Bytes, bits: Ints) -> Bools:
    """Whether the first bits[i] bits of each row of `data` are one message, and then only zeros."""
    is_whole = np.empty(len(data), bool)
    _check(
        kernel_input(design.node),
        kernel_input(design.channels),
        new_reading(design),
        np.array(data, np.uint8, order="C"),  # writable, as the tracker's are, so the readers compile once
        kernel_input(bits, np.int64),
        is_whole,
    )
    return is_whole


@compiled
def _check(
    nodes: Records, channels: Records, reading: Reading, data: Bytes, bits: Ints, is_whole: Bools
) -> None:
    node = nodes[0]
    for row in range(len(data)):
        end, _ = read_body(data[row], node, channels, read_header(data[row], node), reading)
        is_whole[row] = end <= min(bits[row], node.max_bits)
        for position in range(end, bits[row]):
            if bit_at(data[row], position) == 1:
                is_whole[row] = False
