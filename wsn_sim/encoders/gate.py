"""Staying silent when there is little to say, in front of any scheme.

Silence stands for one posterior q, the mean of those that are not sent. A window with posterior p is sent if
KL(p ‖ q) passes a threshold. The server can then read silence as evidence, since p(silent | x) ∝ q / prior.

A node earns `allowance` of a message in each epoch. As its credit runs low it moves up through LEVELS
thresholds, each of which sends less, and the last nothing. So the cap holds at every point of a run, however
long that is. The server counts the credit from sequence tags, and reads silence by the level that the node is
at.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.compiling import compiled, inner
from wsn_sim.encoders.brief import Brief, Sample, posteriors
from wsn_sim.encoders.messages import SILENT, Messages
from wsn_sim.encoders.scheme import (
    EMPTY_RECORD,
    NEARLY_ALWAYS,
    MessageSize,
    NodeCost,
    NodeEnd,
    Pace,
    Place,
    Scheme,
    ServerEnd,
    heartbeat_turn,
)
from wsn_sim.encoders.values import ValueCode
from wsn_sim.models.sensors import Sensor

LEVELS = 9
_CREDIT_A_LEVEL = 0.5  # messages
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
    thresholds: Floats  # (LEVELS,)
    tie_shares: Floats  # (LEVELS,): of the epochs on the threshold itself, the share that send
    silent_chances: Floats  # (LEVELS, S): p(silent | state)

    def open_levels(self, place: Place, epochs: Ints, points: Floats) -> Ints:
        """How many levels would send each epoch. Sensors break their ties in different epochs."""
        scores = _negative_entropy(points) - points @ self.log_quiet
        draws = ((epochs + 1) * _EPOCH_STRIDE + place.number * _SENSOR_STRIDE) % 1
        return (draws < _send_chances(scores, self.thresholds[:, None], self.tie_shares[:, None])).sum(axis=0)


@inner
def level_at(credit: float) -> int:
    """0 with ample credit, and the last level with less than one message's."""
    return LEVELS - 1 - int(min(max((credit - 1) / _CREDIT_A_LEVEL + 1, 0), LEVELS - 1))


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
        thresholds, tie_shares = _thresholds(scores, weights, np.array([rate]))
        quiet = (weights * (1 - _send_chances(scores, thresholds, tie_shares))).astype(np.float32) @ points
    thresholds, tie_shares = _thresholds(scores, weights, np.linspace(rate, 0, LEVELS))
    sends = _send_chances(scores, thresholds[:, None], tie_shares[:, None])
    silent_chances = np.clip(
        (weights * (1 - sends)).astype(np.float32) @ points / whole, _LEAST_CHANCE, 1
    ).astype(float)
    silent_chances[-1] = 1
    sent = weights * sends[0]
    sample = Sample(brief.sample.symbols[sent > 0], sent[sent > 0] / sent.sum())
    return GateDesign(Gate(log_quiet, thresholds, tie_shares, silent_chances), sample)


def _negative_entropy(points: Floats) -> Floats:
    return np.einsum("ns,ns->n", points, np.log(points)).astype(float)


def _thresholds(scores: Floats, weights: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """For each rate, the score with that much weight above it, and the share of its ties to send."""
    order = np.argsort(-scores)
    thresholds = scores[order[np.searchsorted(np.cumsum(weights[order][:-1]), rates)]]
    above = _send_chances(scores, thresholds[:, None], 0.0) @ weights
    with_ties = _send_chances(scores, thresholds[:, None], 1.0) @ weights
    return thresholds, np.clip((rates - above) / (with_ties - above), 0, 1)


def _send_chances(scores: Floats, threshold: Floats, tie_share: Floats | float) -> Floats:
    is_tie = np.abs(scores - threshold) <= _RELATIVE_TIE * np.abs(threshold) + _ABSOLUTE_TIE
    return np.where(is_tie, tie_share, scores > threshold)


@dataclass(frozen=True, eq=False)
class Gated(Scheme):
    inner: Scheme
    sensor: Sensor
    prior: Floats  # (S,)
    gate: Gate
    silence: Floats  # (S,): the evidence of an epoch that is known to be silent
    allowance: float  # messages earned in each sampled epoch
    heartbeat_epochs: int  # 0 where the server does not read silence
    every: int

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
        heartbeats = self.every / self.heartbeat_epochs if self.heartbeat_epochs else 0
        return Pace(min(self.allowance + heartbeats, NEARLY_ALWAYS), self.heartbeat_epochs)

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
        self._credit = 0.0

    def sends(self, epochs: Ints, windows: Ints) -> Bools:
        """Which epochs pass the gate. This spends credit."""
        scheme = self._scheme
        open_levels = scheme.gate.open_levels(
            self._place, epochs, posteriors(scheme.sensor, scheme.prior, windows)
        )
        sends = np.empty(len(epochs), bool)
        self._credit = _spend(open_levels, scheme.allowance, self._credit, sends)
        return sends

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        sends = self.sends(epochs, windows)
        if sends.any():
            messages = self._inner.encode(epochs[sends], windows[sends]).scattered(sends)
        else:
            messages = Messages.silence(len(epochs))
        if interval := self._scheme.heartbeat_epochs:
            # Where the inner scheme holds back what passed the gate, silence would be misread.
            must_send = sends | (
                epochs % interval == heartbeat_turn(self._place, interval, self._scheme.every)
            )
            messages.bits[must_send & (messages.bits == SILENT)] = EMPTY_RECORD
        return messages


@compiled
def _spend(open_levels: Ints, allowance: float, credit: float, sends: Bools) -> float:
    for row in range(len(sends)):
        credit += allowance
        sends[row] = level_at(credit) < open_levels[row]
        credit -= sends[row]
    return credit
