"""Staying silent when there is little to say, in front of any scheme.

Silence stands for one posterior q, the mean of those that are not sent. A window with posterior p is sent if
KL(p ‖ q) passes a threshold. The server can then read silence as evidence, since p(silent | x) ∝ q / prior.

A node earns a share of a message in each epoch. As its credit runs low it moves up through LEVELS thresholds,
each of which sends less, and the last nothing. So it never sends more than it has earned, at any point of a
run. The server counts the credit from sequence tags, and reads silence by the level that the node is at.

The node works in integers, in the units of fixed_point.py. Its score is KL(p ‖ q), in units of a logarithm.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled, inner
from wsn_sim.encoders.brief import Brief, Sample
from wsn_sim.encoders.fixed_point import CHANCE_BITS, as_logs, log_of_chance
from wsn_sim.encoders.messages import SILENT, Messages, Received
from wsn_sim.encoders.posterior import Posterior, PosteriorTables, find_posterior
from wsn_sim.encoders.scheme import (
    EMPTY_RECORD,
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

LEVELS = 9
MESSAGE_CREDIT = 1 << 30  # units of credit that a message spends
_CREDIT_A_LEVEL = MESSAGE_CREDIT // 2
_NEVER = 2**31 - 1  # a threshold that no score reaches
_LEAST_CHANCE = 1e-6
_DESIGN_ROUNDS = 4  # of choosing the threshold for q, and q for the threshold
# Multiples of an irrational number spread evenly over [0, 1), here in units of 2^-30.
_DRAWS = 1 << 30
_EPOCH_STRIDE = int((5**0.5 - 1) / 2 * _DRAWS)
_SENSOR_STRIDE = int((2**0.5 - 1) * _DRAWS)


@dataclass(frozen=True, eq=False)
class Gate:
    posterior: PosteriorTables
    quiet_depths: Ints  # (S,) int32: −log q
    thresholds: Ints  # (LEVELS,) int32
    tie_shares: Ints  # (LEVELS,) int32: a score on the threshold itself is sent if its draw is below this
    silent_chances: Floats  # (LEVELS, S): p(silent | state), for the server

    def around(self, inner: NodeCost) -> NodeCost:
        """What a node needs with this gate in front of a scheme."""
        if inner.table_bytes is None or inner.operations is None:
            return NodeCost(rank=inner.rank)
        own_bytes = self.quiet_depths.nbytes + self.thresholds.nbytes + self.tie_shares.nbytes
        posterior_bytes = 0 if inner.has_posterior else self.posterior.size_bytes
        operations = inner.operations + (len(self.posterior.offsets) + 5) * len(self.quiet_depths)
        table_bytes = inner.table_bytes + own_bytes + posterior_bytes
        return NodeCost(table_bytes, operations, inner.rank, has_posterior=True)


def _scores(tables: PosteriorTables, quiet_depths: Ints, windows: Ints) -> Ints:
    scores = np.empty(len(windows), np.int64)
    windows = kernel_input(windows, np.int32)
    _find_scores(tables.for_kernels(), kernel_input(quiet_depths), windows, Posterior.empty(tables), scores)
    return scores


@compiled
def _find_scores(
    tables: PosteriorTables, quiet_depths: Ints, windows: Ints, posterior: Posterior, scores: Ints
) -> None:
    for row in range(len(windows)):
        log_likeliest = log_of_chance(find_posterior(tables, windows[row], posterior))
        total = 0
        for x in range(len(quiet_depths)):
            total += posterior.chances[x] * (log_likeliest - posterior.depths[x] + quiet_depths[x])
        scores[row] = max(total, 0) >> CHANCE_BITS  # only rounding can make it negative


@inner
def level_at(credit: int) -> int:
    """0 with ample credit, and the last level with less than one message's.

    Credit grows without bound, so it takes 64 bits. Only the server's count of it can be negative.
    """
    return LEVELS - 1 - min(max(credit // _CREDIT_A_LEVEL - 1, 0), LEVELS - 1)


class GateDesign(NamedTuple):
    gate: Gate
    sent: Sample  # the part of the design sample that it sends


def design_gate(brief: Brief, rate: float) -> GateDesign:
    """A gate that sends `rate` of the design sample."""
    points = brief.posteriors
    weights = brief.sample.weights
    own_fit = np.einsum("ns,ns->n", points, np.log(points)).astype(float)
    whole = quiet = weights.astype(np.float32) @ points
    for _ in range(_DESIGN_ROUNDS):
        log_quiet = np.log(quiet / quiet.sum() + _LEAST_CHANCE * brief.prior).astype(np.float32)
        scores = own_fit - points @ log_quiet
        thresholds, tie_shares = _thresholds(scores, weights, np.array([rate]))
        quiet = (weights * (1 - _send_chances(scores, thresholds, tie_shares))).astype(np.float32) @ points
    # The server is told what the node really does, so the thresholds come from the node's own scores.
    quiet_depths = as_logs(-log_quiet).astype(np.int32)
    scores = _scores(brief.posterior_tables, quiet_depths, brief.sample.symbols).astype(float)
    thresholds, tie_shares = _thresholds(scores, weights, np.linspace(rate, 0, LEVELS))
    thresholds[-1] = _NEVER
    sends = _send_chances(scores, thresholds[:, None], tie_shares[:, None])
    silent_chances = np.clip(
        (weights * (1 - sends)).astype(np.float32) @ points / whole, _LEAST_CHANCE, 1
    ).astype(float)
    silent_chances[-1] = 1
    sent = weights * sends[0]
    sample = Sample(brief.sample.symbols[sent > 0], sent[sent > 0] / sent.sum())
    gate = Gate(
        posterior=brief.posterior_tables,
        quiet_depths=quiet_depths,
        thresholds=thresholds.astype(np.int32),
        tie_shares=np.rint(tie_shares * _DRAWS).astype(np.int32),
        silent_chances=silent_chances,
    )
    return GateDesign(gate, sample)


def _thresholds(scores: Floats, weights: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """For each rate, the score with that much weight above it, and the share of its ties to send."""
    order = np.argsort(-scores)
    thresholds = scores[order[np.searchsorted(np.cumsum(weights[order][:-1]), rates)]]
    above = _send_chances(scores, thresholds[:, None], 0.0) @ weights
    with_ties = _send_chances(scores, thresholds[:, None], 1.0) @ weights
    return thresholds, np.clip((rates - above) / (with_ties - above), 0, 1)


def _send_chances(scores: Floats, threshold: Floats, tie_share: Floats | float) -> Floats:
    return np.where(scores == threshold, tie_share, scores > threshold)


@dataclass(frozen=True, eq=False)
class Gated(Scheme):
    inner: Scheme
    prior: Floats  # (S,)
    gate: Gate
    silence: Floats  # (LEVELS, S): the evidence of an epoch that is known to be silent
    allowance: float  # the share of sampled epochs that it is meant to send at most
    earned: int  # credit in each sampled epoch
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
        return self.gate.around(self.inner.cost)

    @property
    def pace(self) -> Pace:
        heartbeats = self.every / self.heartbeat_epochs if self.heartbeat_epochs else 0
        return Pace.with_silences(self.allowance + heartbeats, self.heartbeat_epochs)

    @property
    def sum_code(self) -> ValueCode | None:
        return self.inner.sum_code

    def node_end(self, place: Place) -> NodeEnd:
        return _GatedNode(self, place)

    def server_end(self) -> ServerEnd:
        return self.inner.server_end()

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        return self.inner.could_send(messages, bits)

    def strength(self, epochs: Ints, windows: Ints) -> float | None:
        return self.inner.strength(epochs, windows)

    def emphasis(self, epochs: Ints) -> Floats | None:
        return self.inner.emphasis(epochs)

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        """Silenced epochs stay whole at the `quantised` stage, since their loss has a stage of its own."""
        stages = self.inner.stages(place, epochs, windows)
        whole = stages.get("rank cut", stages["unlimited"])
        passes = _GatedNode(self, place).passes(epochs, windows)
        delivered = self._evidence(place, epochs, windows, passes)
        return stages | {"quantised": np.where(passes.sends[:, None], delivered, whole), "silence": delivered}

    def delivered(self, place: Place, epochs: Ints, windows: Ints) -> Floats:
        return self._evidence(place, epochs, windows, _GatedNode(self, place).passes(epochs, windows))

    def _evidence(self, place: Place, epochs: Ints, windows: Ints, passes: "_Passes") -> Floats:
        sends = passes.sends
        evidence = self.silence[passes.levels]
        if sends.any():
            evidence[sends] = self.inner.delivered(place, epochs[sends], windows[sends])
        return evidence


class _Passes(NamedTuple):
    sends: Bools  # (n,): which epochs pass the gate
    levels: Ints  # (n,): and the level that it was at


class _GatedNode:
    def __init__(self, scheme: Gated, place: Place) -> None:
        self._scheme = scheme
        self._place = place
        self._inner = scheme.inner.node_end(place)
        self._credit = 0

    def passes(self, epochs: Ints, windows: Ints) -> _Passes:
        """This spends credit."""
        gate = self._scheme.gate
        scores = _scores(gate.posterior, gate.quiet_depths, windows)
        # Sensors break their ties in different epochs. In C, these products may wrap round in a uint32.
        draws = ((epochs.astype(np.int64) + 1) * _EPOCH_STRIDE + self._place.number * _SENSOR_STRIDE) % _DRAWS
        rule = _Rule(kernel_input(gate.thresholds), kernel_input(gate.tie_shares), self._scheme.earned)
        passes = _Passes(np.empty(len(epochs), bool), np.empty(len(epochs), np.int8))
        self._credit = _spend(rule, scores, draws, self._credit, passes)
        return passes

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        sends = self.passes(epochs, windows).sends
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


class _Rule(NamedTuple):
    thresholds: Ints
    tie_shares: Ints
    earned: int


@compiled
def _spend(rule: _Rule, scores: Ints, draws: Ints, credit: int, out: _Passes) -> int:
    for row in range(len(scores)):
        credit += rule.earned
        level = level_at(credit)
        wins_a_tie = scores[row] == rule.thresholds[level] and draws[row] < rule.tie_shares[level]
        out.levels[row] = level
        out.sends[row] = scores[row] > rule.thresholds[level] or wins_a_tie
        if out.sends[row]:
            credit -= MESSAGE_CREDIT
    return credit
