"""What firmware usually does: send the readings when one has moved, and let the server hold them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.encoders.holding import HeldEvidence, Mirror
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.pacing import KEEP_SILENT, SEND_NEWS, Pacing, decide, new_pacer
from wsn_sim.encoders.raw import Raw
from wsn_sim.encoders.scheme import (
    MessageSize,
    NodeCost,
    NodeEnd,
    Pace,
    Place,
    Scheme,
    ServerEnd,
)
from wsn_sim.models.sensors import MISSING

_SYMBOL = 256  # units of drift, so that a cap can raise a deadband by less than a symbol
_MOST_SYMBOLS = 2**22
_NOTHING_SENT = -2


@dataclass(frozen=True, eq=False)
class OnChange(Scheme):
    raw: Raw
    pacing: Pacing
    every: int
    send_share: float  # on design readings
    name = "on_change"
    listeners = ("holding",)

    @property
    def size(self) -> MessageSize:
        return self.raw.size

    @property
    def cost(self) -> NodeCost:
        return NodeCost(table_bytes=0, operations=3 * len(self.raw.widths))

    @property
    def pace(self) -> Pace:
        return Pace.with_silences(self.send_share, self.pacing.heartbeat_epochs)

    @property
    def mirror(self) -> Mirror:
        return Mirror.none(self.raw.sensor.states)

    def node_end(self, place: Place) -> NodeEnd:
        return OnChangeNode(self)

    def server_end(self) -> ServerEnd:
        return self

    def decode(self, messages: Received) -> Floats:
        return self.raw.decode(messages)

    def decode_held(self, messages: Received) -> HeldEvidence:
        evidence = self.decode(messages)
        return HeldEvidence.of(evidence, evidence)

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        return self.raw.could_send(messages, bits)

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        return self.raw.stages(place, epochs, windows)


class OnChangeSteps(NamedTuple):
    """What a node did with n samples."""

    sends: Bools  # (n,)
    held: Ints  # (n, W): the readings that it last sent


class OnChangeNode:
    def __init__(self, scheme: OnChange) -> None:
        self._scheme = scheme
        self._pacer = new_pacer()
        self._sent = np.full(len(scheme.raw.widths), _NOTHING_SENT)

    def run(self, windows: Ints) -> OnChangeSteps:
        scheme = self._scheme
        alphabets = kernel_input(scheme.raw.sensor.alphabets, np.int64)
        steps = OnChangeSteps(np.empty(len(windows), bool), np.empty(windows.shape, np.int32))
        _run(
            scheme.pacing,
            self._pacer,
            scheme.every,
            alphabets,
            self._sent,
            kernel_input(windows, np.int32),
            steps,
        )
        return steps

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        sends, held = self.run(windows)
        return self._scheme.raw.encode(epochs[sends], held[sends]).scattered(sends)


@compiled
def _run(
    pacing: Pacing, pacer: Any, every: int, alphabets: Ints, sent: Ints, windows: Ints, out: OnChangeSteps
) -> None:
    """Drift is the furthest that any slot has moved. A reading that comes or goes has moved all the way."""
    for row in range(len(windows)):
        moved = 0
        for slot in range(len(sent)):
            reading = windows[row, slot]
            if sent[slot] == _NOTHING_SENT:
                moved = _MOST_SYMBOLS + 1
            elif (reading == MISSING) != (sent[slot] == MISSING):
                moved = max(moved, alphabets[slot])
            else:
                moved = max(moved, abs(reading - sent[slot]))
        decision = decide(pacing, pacer[0], moved * _SYMBOL, every)
        out.sends[row] = decision != KEEP_SILENT
        for slot in range(len(sent)):
            if decision == SEND_NEWS:
                sent[slot] = windows[row, slot]
            out.held[row, slot] = sent[slot]


def threshold_of(deadband: float) -> int:
    return min(int(deadband), _MOST_SYMBOLS) * _SYMBOL + _SYMBOL // 2
