"""`triggered` for a linear system: a node sends its own estimate when the server's copy has drifted.

Both ends count time in the node's samples, which with `every` are fewer than the epochs.
"""

from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.cache import read_only
from wsn_sim.encoders.linear.held import Held, Holding
from wsn_sim.encoders.linear.measurements import LinearScheme, sensor_evidence
from wsn_sim.encoders.linear.node import NodeState, NodeTables, run_node
from wsn_sim.encoders.messages import SILENT, Messages, Received
from wsn_sim.encoders.scheme import MessageSize, NodeCost, NodeEnd, Pace, Place, is_sampled
from wsn_sim.inference.gaussian import LinearSensors


@dataclass(frozen=True, eq=False)
class TriggeredEstimates(LinearScheme):
    sensor: LinearSensors
    number: int
    every: int
    node: NodeTables
    unit: float  # of the node's integer states
    holding: Holding
    name = "triggered"

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(int(self.node.widths.sum()))

    @property
    def cost(self) -> NodeCost:
        readings, states = self.node.measurement.mantissas.shape
        rank = len(self.node.widths)
        return NodeCost(self.node.table_bytes, 4 * states * (states + readings) + 12 * rank, rank)

    @property
    def pace(self) -> Pace:
        """Its records need no sequence tags, since the server goes by the age of the newest message."""
        return Pace.with_silences(1 / self.holding.usual_gap)

    @property
    def listeners(self) -> tuple[str, ...]:
        return ("tracks",)

    def node_end(self, place: Place) -> NodeEnd:
        return EstimatingNode(self.node)

    def server_end(self) -> "TrackEnd":
        return TrackEnd(self)

    def delivered(self, place: Place, epochs: Ints, windows: Floats) -> Floats:
        return self.heard(place, epochs, windows, np.ones(len(epochs), bool))

    def heard(self, place: Place, epochs: Ints, windows: Floats, arrives: Bools) -> Floats:
        sampled = is_sampled(self.number, self.every, epochs)
        sent = EstimatingNode(self.node).encode(epochs[sampled], windows[sampled])
        sent.bits[~arrives[sampled]] = SILENT
        messages = sent.received(epochs[sampled])
        rows = self.server_end().evidence(epochs[sampled], messages.epochs, messages)
        evidence = np.zeros((len(epochs), rows.shape[1]))
        evidence[sampled] = rows
        return evidence

    def stages(self, place: Place, epochs: Ints, windows: Floats) -> dict[str, Floats]:
        return {
            "unlimited": sensor_evidence(self.sensor, windows),
            "silence": self.delivered(place, epochs, windows),
        }


class EstimatingNode:
    def __init__(self, tables: NodeTables) -> None:
        self._tables = read_only(tables)  # as in a cached design, so that the loop is compiled once
        self._state = NodeState.at_start(tables)

    def step(self, readings: Ints) -> tuple[Bools, Ints]:
        sends = np.empty(len(readings), bool)
        levels = np.empty((len(readings), len(self._tables.widths)), np.int64)
        run_node(self._tables, self._state, np.ascontiguousarray(readings), sends, levels)
        return sends, levels

    def encode(self, epochs: Ints, windows: Floats) -> Messages:
        sends, levels = self.step(self._tables.integers(windows))
        messages = Messages.from_fields(levels, self._tables.widths)
        messages.bits[~sends] = SILENT
        return messages


class TrackEnd:
    """Unlike other server's ends, it has evidence for every sample, whether or not a message came."""

    def __init__(self, scheme: TriggeredEstimates) -> None:
        self._scheme = scheme
        self._held = Held(scheme.holding)

    def decode(self, messages: Received) -> Floats:
        """The node's estimates (m, r)."""
        node = self._scheme.node
        return (node.lowest + messages.fields(node.widths) * node.steps) * self._scheme.unit

    def evidence(self, epochs: Ints, known_at: Ints, messages: Received) -> Floats:
        """For the next sampled epochs (n, width), given the messages that have come since the last call."""
        first = int(self._sample_numbers(epochs)[0]) if len(epochs) else 0
        samples = self._sample_numbers(messages.epochs)
        rows = self._held.evidence(
            first, len(epochs), self._sample_numbers(known_at), samples, self.decode(messages)
        )
        return rows.reshape(len(rows), rows.shape[1] * rows.shape[2])

    def _sample_numbers(self, epochs: Ints) -> Ints:
        """Of the first sample that is taken in each epoch or after it."""
        every = self._scheme.every
        return -((self._scheme.number % every - epochs) // every)
