"""The schemes for a log without labels, and the server's view of it, over `wsn_sim.tolerance`."""

from dataclasses import dataclass
from typing import Any

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.scheme import NEARLY_ALWAYS, MessageSize, NodeCost, Pace, Place, Scheme, ServerEnd
from wsn_sim.inference.revision import LateEvidence
from wsn_sim.models.hidden import Process
from wsn_sim.models.hidden_log import LogChannels, LogEstimate, describe_log
from wsn_sim.models.model import Windows
from wsn_sim.tolerance.checking import are_whole
from wsn_sim.tolerance.counts import to_counts
from wsn_sim.tolerance.estimating import JointEstimator
from wsn_sim.tolerance.neighbours import JointModel
from wsn_sim.tolerance.sender import Sender
from wsn_sim.tolerance.tables import NodeDesign
from wsn_sim.tolerance.tracking import ANCHOR, KNOWN_COLUMNS, MARGIN, VALUE
from wsn_sim.units import divide_up


@dataclass(frozen=True, eq=False)
class ToleranceScheme(Scheme):
    """Its tables count time in the epochs that the sensor samples."""

    rule: str  # "forecast", "on_change" or "raw"
    tables: NodeDesign
    scales: Floats  # (C,)
    every: int
    run_epochs: int  # a simulated node sends what is waiting when the run ends
    send_share: float  # on the training rows
    mean_bits: float

    @property
    def name(self) -> str:
        return self.rule

    @property
    def size(self) -> MessageSize:
        return MessageSize(self.tables.setting("max_bits"), self.mean_bits, None)

    @property
    def cost(self) -> NodeCost:
        return NodeCost(table_bytes=self.tables.used_bytes)

    @property
    def pace(self) -> Pace:
        waits = self.tables.setting("span") - 1
        return Pace(
            send_share=min(self.send_share, NEARLY_ALWAYS),  # an epoch may have no readings
            reach_epochs=waits * self.every,
            overtime_epochs=self.every if waits else 0,
            chooses_silence=not self.is_raw,
        )

    @property
    def is_raw(self) -> bool:
        return self.rule == "raw"

    @property
    def listeners(self) -> tuple[str, ...]:
        return ("tolerance",)

    def node_end(self, place: Place) -> "_ToleranceNode":
        return _ToleranceNode(self)

    def server_end(self) -> ServerEnd:
        raise TypeError("these messages tell of many epochs, and only their listener reads them")

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        return are_whole(self.tables, messages.data, bits)


class _ToleranceNode:
    def __init__(self, scheme: ToleranceScheme) -> None:
        self._scheme = scheme
        self._sender = Sender(scheme.tables)

    def encode(self, epochs: Ints, windows: Windows) -> Messages:
        scheme = self._scheme
        last_row = (scheme.run_epochs - 1 - int(epochs[0])) // scheme.every
        bits, data = self._sender.encode(to_counts(windows, scheme.scales), last_row)
        return Messages(bits, data[:, : divide_up(bits.max(), 8)])


@dataclass(frozen=True, eq=False)
class WatchedLog(Process):
    """A sensor's evidence is what `wsn_sim.tolerance.tracking` knows of each of its channels, end to end."""

    channels: LogChannels
    joint: JointModel
    margins: Floats  # (C,): how far a reading may stray while its node is silent, in tolerances
    holds: Bools  # (C,): the server only ever holds the last value heard

    @property
    def evidence_shape(self) -> tuple[int, int]:
        return len(self.channels.counts), int(self.channels.counts.max()) * KNOWN_COLUMNS

    def estimator(self, target: str, history: int = 0) -> "_LogEstimator":
        return _LogEstimator(self)

    def about(self, target: str) -> dict[str, Any]:
        return describe_log(self.channels)


class _LogEstimator:
    def __init__(self, process: WatchedLog) -> None:
        self._channels = process.channels
        self._joint = JointEstimator(process.joint, process.margins, process.holds)

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> LogEstimate:
        """A late message is in the evidence of the epochs after its arrival, so `late` is always empty."""
        channels = self._channels
        known = channels.flat(evidence.reshape(*evidence.shape[:2], -1, KNOWN_COLUMNS))
        for column in (VALUE, MARGIN, ANCHOR):
            known[..., column] /= channels.scales * channels.tolerances
        return LogEstimate(*self._joint.feed(known))
