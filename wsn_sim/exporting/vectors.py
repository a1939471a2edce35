"""Test vectors: readings for each node, and the frames that the simulator's own nodes make of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.exporting.nodes import AnyNode
from wsn_sim.models.model import Windows
from wsn_sim.network.traffic import CarriedRecord
from wsn_sim.simulation.senders import Senders
from wsn_sim.simulation.setup import Setup
from wsn_sim.simulation.world import READINGS_STREAM, stream
from wsn_sim.wire import FrameWriter, Records

_USUAL_EPOCHS = 400
_MOST_EPOCHS = 2000  # they must fit a small part's flash beside the firmware


class Vector(NamedTuple):
    readings: Ints  # (epochs, channels)
    frames: list[list[bytes]]  # of each epoch


def vectors_of(setup: Setup, nodes: list[AnyNode]) -> list[Vector]:
    """From the start of the scenario's own run. They stop before its end, where a simulated node flushes."""
    model = setup.world.model
    longest_wait = max(setup.plan.frame_format.batch + node.scheme.pace.reach_epochs for node in nodes)
    wanted = int(np.clip(2 * longest_wait, _USUAL_EPOCHS, _MOST_EPOCHS))
    count = max(min(wanted, setup.world.epochs - int(setup.design.every.max())), 1)
    [recording] = model.recordings([count], stream(setup.scenario.seed, 0, READINGS_STREAM))
    readings = recording.readings.copy()
    for node in nodes:
        for slot, channel in enumerate(node.channels):
            readings[:, node.place.number, slot] = channel.reachable(readings[:, node.place.number, slot])
    records = Senders(setup).records(np.arange(count), readings)
    writer = FrameWriter(setup.plan.frame_format)
    return [
        Vector(
            _readings_of(node, model.sensors.windows_of(node.place.number, readings)),
            list(_frames(node, records, writer, setup.plan.frame_format.batch, count)),
        )
        for node in nodes
    ]


def _readings_of(node: AnyNode, windows: Windows) -> Ints:
    """What the firmware is handed, where the simulator's node is handed these windows (n, C)."""
    columns = zip(node.channels, windows.T, strict=True)
    return np.column_stack([channel.readings_of(column) for channel, column in columns])


def _frames(
    node: AnyNode, records: Records, writer: FrameWriter, batch: int, count: int
) -> Iterator[list[bytes]]:
    number = node.place.number
    own = records.of_sensor(number)
    rows = zip(own.epochs.tolist(), own.payload_bits.tolist(), own.values(), own.bits.tolist(), strict=True)
    sent = {
        epoch: CarriedRecord(0, epoch, number, message_bits, value, bits, message_bits)
        for epoch, message_bits, value, bits in rows
    }
    waiting = []
    for epoch in range(count):
        if epoch in sent:
            waiting.append(sent[epoch])
        if epoch % batch == node.turn:
            yield [frame.data for frame in writer.frames(number, waiting, node.frame_bytes)]
            waiting = []
        else:
            yield []
