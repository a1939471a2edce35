"""Runs a node over blocks of epochs, as the simulator needs."""

import numpy as np

from wsn_sim.arrays import Bytes, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.tolerance.node import Memory, new_memory, step
from wsn_sim.tolerance.tables import NodeDesign, Paths, Records
from wsn_sim.tolerance.waiting import new_paths, step_waiting


class Sender:
    def __init__(self, design: NodeDesign) -> None:
        self._design = design
        self._memory = new_memory(design)
        self._paths = new_paths(design) if design.setting("span") > 1 else None

    def encode(self, counts: Ints, last_row: int | None = None) -> tuple[Ints, Bytes]:
        """Each epoch's message from readings (n, C): its bits or SILENT (n,), and its bytes (n, max_bytes).

        `last_row`, which may lie outside this block, ends a run: from there on nothing waits. If its readings
        do not fit in the message that was waiting, they go in the next row's.
        """
        node = kernel_input(self._design.node)
        channels = kernel_input(self._design.channels)
        counts = kernel_input(counts, np.int32)
        bits = np.empty(len(counts), np.int64)
        data = np.zeros((len(counts), self._design.max_bytes), np.uint8)
        if self._paths is None:
            _run(node, channels, self._memory, counts, bits, data)
        else:
            last_row = len(counts) if last_row is None else last_row
            _run_waiting(node, channels, self._memory, self._paths, counts, last_row, bits, data)
        return bits, data


@compiled
def _run(nodes: Records, channels: Records, memory: Memory, counts: Ints, bits: Ints, data: Bytes) -> None:
    for row in range(len(counts)):
        bits[row] = step(nodes[0], channels, memory, counts[row], data[row])


@compiled
def _run_waiting(
    nodes: Records,
    channels: Records,
    memory: Memory,
    paths: Paths,
    counts: Ints,
    last_row: int,
    bits: Ints,
    data: Bytes,
) -> None:
    for row in range(len(counts)):
        bits[row] = step_waiting(nodes[0], channels, memory, paths, counts[row], row >= last_row, data[row])
