"""Staying silent when there is little to say, in front of any scheme.

Silence stands for one posterior q, the mean of those that are not sent. A window with posterior p is sent if
KL(p ‖ q) passes a threshold. The server can then read silence as evidence, since p(silent | x) ∝ q / prior.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.brief import Brief, Sample, posteriors
from wsn_sim.encoders.messages import SILENT, Messages
from wsn_sim.encoders.scheme import (
    EMPTY_RECORD,
    MessageSize,
    NodeCost,
    NodeEnd,
    Pace,
    Place,
    Scheme,
    ServerEnd,
)
from wsn_sim.encoders.values import ValueCode
from wsn_sim.models.sensors import Sensor

HEARTBEAT_EPOCHS = 64
_RELATIVE_TIE = 1e-4  # scores this close may differ by rounding alone
_ABSOLUTE_TIE = 1e-6
_LEAST_CHANCE = 1e-6
_DESIGN_ROUNDS = 4  # of choosing the threshold for q, and q for the threshold
# Multiples of an irrational number spread evenly over [0, 1): one for the epochs, another for the sensors.
_EPOCH_STRIDE = (5**0.5 - 1) / 2
_SENSOR_STRIDE = 2**0.5 - 1


@dataclass(frozen=True, eq=False)
class Gate:
    log_quiet: Floats  # (S,): log q
    threshold: float
    tie_share: float  # of the epochs on the threshold itself, the share that send
    silent_chance: Floats  # (S,): p(silent | state)

    def opens(self, place: Place, epochs: Ints, points: Floats) -> Bools:
        """Which epochs send. Sensors break their ties in different epochs, so that some are always heard."""
        scores = _negative_entropy(points) - points @ self.log_quiet
        draws = ((epochs + 1) * _EPOCH_STRIDE + place.number * _SENSOR_STRIDE) % 1
        return draws < _send_chances(scores, self.threshold, self.tie_share)


class GateDesign(NamedTuple):
    gate: Gate
    sent: Sample  # the part of the design sample that it sends


def design_gate(brief: Brief, rate: float) -> GateDesign:
    """A gate that sends `rate` of the design sample."""
    points = brief.posteriors
    weights = brief.sample.weights
    own_fit = _negative_entropy(points)
    whole = quiet = weights.astype(np.float32) @ points
    for _ in range(_DESIGN_ROUNDS):
        log_quiet = np.log(quiet / quiet.sum() + _LEAST_CHANCE * brief.prior).astype(np.float32)
        scores = own_fit - points @ log_quiet
        threshold, tie_share = _threshold(scores, weights, rate)
        sends = _send_chances(scores, threshold, tie_share)
        quiet = (weights * (1 - sends)).astype(np.float32) @ points
    silent_chance = np.clip(quiet / whole, _LEAST_CHANCE, 1).astype(float)
    sent = weights * sends
    sample = Sample(brief.sample.symbols[sent > 0], sent[sent > 0] / sent.sum())
    return GateDesign(Gate(log_quiet, threshold, tie_share, silent_chance), sample)


def _negative_entropy(points: Floats) -> Floats:
    return np.einsum("ns,ns->n", points, np.log(points)).astype(float)


def _threshold(scores: Floats, weights: Floats, rate: float) -> tuple[float, float]:
    """The score that `rate` of the weight lies above, and the share of its ties that makes the rate exact."""
    order = np.argsort(-scores)
    threshold = float(scores[order[np.searchsorted(np.cumsum(weights[order][:-1]), rate)]])
    above = weights @ _send_chances(scores, threshold, 0.0)
    with_ties = weights @ _send_chances(scores, threshold, 1.0)
    return threshold, float(np.clip((rate - above) / (with_ties - above), 0, 1))


def _send_chances(scores: Floats, threshold: float, tie_share: float) -> Floats:
    is_tie = np.abs(scores - threshold) <= _RELATIVE_TIE * abs(threshold) + _ABSOLUTE_TIE
    return np.where(is_tie, tie_share, scores > threshold)


def heartbeat_turn(place: Place, interval: int) -> int:
    """The epoch of each interval in which a sensor always sends. Turns are spread, so outages soon show."""
    return place.number * max(interval // place.sensors, 1) % interval


@dataclass(frozen=True)
class Quota:
    """A node's hard limit, for recorded data that may be livelier than the model expects.

    Half of the run's messages may go at any time; the other half is released evenly.
    """

    messages: int
    epochs: int

    def allowance(self, epochs: Ints) -> Ints:
        return np.floor(self.messages * (1 + (epochs + 1) / self.epochs) / 2).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Gated(Scheme):
    inner: Scheme
    sensor: Sensor
    prior: Floats  # (S,)
    gate: Gate
    silence: Floats  # (S,): the evidence of an epoch that is known to be silent
    send_share: float
    heartbeat_epochs: int  # 0 where the server does not read silence
    quota: Quota | None

    @property
    def listeners(self) -> tuple[str, ...]:
        return ("messages", "silence") if self.heartbeat_epochs else ("messages",)

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def size(self) -> MessageSize:
        return self.inner.size

    @property
    def cost(self) -> NodeCost:
        table_bytes, operations, rank = self.inner.cost
        if table_bytes is None or operations is None:
            return NodeCost(rank=rank)
        sensor = self.sensor
        table_bytes += 4 * (sensor.log_table.size + sensor.states)
        operations += (len(sensor.alphabets) + 5) * sensor.states
        return NodeCost(table_bytes, operations, rank)

    @property
    def pace(self) -> Pace:
        return Pace(send_share=self.send_share, heartbeat_epochs=self.heartbeat_epochs)

    @property
    def sum_code(self) -> ValueCode | None:
        return self.inner.sum_code

    def node_end(self, place: Place) -> NodeEnd:
        return _GatedNode(self, place)

    def server_end(self) -> ServerEnd:
        return self.inner.server_end()

    def strength(self, epochs: Ints, windows: Ints) -> float | None:
        return self.inner.strength(epochs, windows)

    def emphasis(self, epochs: Ints) -> Floats | None:
        return self.inner.emphasis(epochs)

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        """Silenced epochs stay whole at the `quantised` stage, since their loss has a stage of its own."""
        stages = self.inner.stages(place, epochs, windows)
        whole = stages.get("rank cut", stages["unlimited"])
        sends = _GatedNode(self, place).sends(epochs, windows)
        delivered = self.delivered(place, epochs, windows)
        return stages | {"quantised": np.where(sends[:, None], delivered, whole), "silence": delivered}

    def delivered(self, place: Place, epochs: Ints, windows: Ints) -> Floats:
        evidence = np.tile(self.silence, (len(epochs), 1))
        if (sends := _GatedNode(self, place).sends(epochs, windows)).any():
            evidence[sends] = self.inner.delivered(place, epochs[sends], windows[sends])
        return evidence


class _GatedNode:
    def __init__(self, scheme: Gated, place: Place) -> None:
        self._scheme = scheme
        self._place = place
        self._inner = scheme.inner.node_end(place)
        self._sent = 0

    def sends(self, epochs: Ints, windows: Ints) -> Bools:
        """Which epochs pass the gate. This uses up the quota."""
        scheme = self._scheme
        sends = scheme.gate.opens(self._place, epochs, posteriors(scheme.sensor, scheme.prior, windows))
        if scheme.quota is None:
            return sends
        # The count sent by each epoch is the most that both the wishes and every allowance so far permit.
        wished = self._sent + np.cumsum(sends)
        refused = np.maximum.accumulate(np.maximum(wished - scheme.quota.allowance(epochs), 0))
        sends = np.diff(wished - refused, prepend=self._sent) > 0
        self._sent += int(sends.sum())
        return sends

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        sends = self.sends(epochs, windows)
        if sends.any():
            messages = self._inner.encode(epochs[sends], windows[sends]).scattered(sends)
        else:
            messages = Messages.silence(len(epochs))
        if interval := self._scheme.heartbeat_epochs:
            # Where the inner scheme holds back what passed the gate, silence would be misread.
            must_send = sends | (epochs % interval == heartbeat_turn(self._place, interval))
            messages.bits[must_send & (messages.bits == SILENT)] = EMPTY_RECORD
        return messages
