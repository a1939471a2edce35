"""The server's end of `triggered` for a linear system: from a node's estimates and silences to evidence.

A message is the node's own estimate a of its states s, whose error has covariance I. Some epochs later the
server holds b, the message carried forward, and doubts it by Δ = cov(a − b). So from this node alone it
believes s ~ N(b, I + Δ). An epoch's evidence is that belief divided by the last epoch's, carried forward:
what is new, with nothing counted twice (the channel filter of Grime and Durrant-Whyte 1994).

Δ depends only on the message's age. Left alone, a − b would drift to a covariance Δ_free. Silence says that
it has not passed the threshold, which keeps it to (Δ_free⁻¹ + I / v)⁻¹. But a silence that is much longer
than usual more likely means a lost message or a dead node. So Δ moves from the second to the first with age,
and the evidence fades to nothing.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.gaussian.evidence import EXTRA_COLUMNS, VALUE, VARIANCE
from wsn_sim.inference.gaussian.system import standard_deviations

# Shares of the precision held before. A message gains at least the first, since one that moved the mean and
# gained nothing would stand for an infinitely distant measurement. A gain below the second is rounding.
_LEAST_GAIN = 0.01
_NO_GAIN = 1e-6
_ROUNDING = 1e-12


class Holding(NamedTuple):
    """All in the standard form of the node's n states, of which a message holds the first r."""

    directions: Floats  # (r, D): those states, as functions of the system's
    dynamics: Floats  # (n, n): F
    drift: Floats  # (n, n): the covariance of the change that one epoch's readings make to a
    message_variances: Floats  # (n,): of a − b when a message is new: rounding, or all of a state not sent
    unheard_mean: Floats  # (n,): of a, over a run
    unheard_covariance: Floats  # (n, n)
    silent_variance: float  # v
    discount: float  # a factor on the variance of all its evidence, for errors that other nodes share
    usual_gap: float  # epochs between messages
    miss_chance: float  # that the news which should have ended a silence did not arrive
    oldest: int  # a message of this age no longer counts
    # While the node's filter is new, its error is larger than I.
    early_ends: Ints  # (rows − 1,): the epoch at which each row gives way to the next
    early_variances: Floats  # (rows, r): the excess


class _Messages(NamedTuple):
    known_at: Ints  # (m,), sorted
    epochs: Ints
    estimates: Floats  # (m, r)


class _Case(NamedTuple):
    """All that the precision of an epoch's evidence depends on."""

    age_before: Ints  # of the newest message, in the epoch before
    age: Ints
    early_row_before: Ints  # of `early_variances`, for that message
    early_row: Ints


class _Gain(NamedTuple):
    """For each of U cases, in the first r states."""

    precision_before: Floats  # (U, r, r): of the last epoch's belief, carried forward
    axes: Floats  # (U, r, r): as rows, the eigenvectors of J, the precision that the epoch adds
    roots: Floats  # (U, r): the square roots of its eigenvalues


class Held:
    """What the server holds for one node."""

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        self._rank = len(holding.directions)
        self._powers = _powers(holding.dynamics, holding.oldest + 1)
        self._doubts = _doubts(holding, self._powers)
        # The newest message in use, and then any that wait for the node's next sample.
        self._messages = _Messages(np.full(1, -1), np.full(1, -holding.oldest - 1), np.zeros((1, self._rank)))

    def evidence(self, first: int, count: int, known_at: Ints, epochs: Ints, estimates: Floats) -> Floats:
        """Rows (count, r, D + 2) for the epochs from `first`, given the messages (m, r) that came in them.

        A late message counts from when it is known, at its true age.
        """
        holding = self._holding
        self._messages = _Messages._make(
            map(np.concatenate, zip(self._messages, (known_at, epochs, estimates), strict=True))
        )
        rows = np.empty((count, self._rank, holding.directions.shape[1] + EXTRA_COLUMNS))
        if count == 0:
            return rows
        now = np.arange(first - 1, first + count)  # with the epoch before
        epochs, estimates = self._newest(now)
        ages = np.minimum(now - epochs, holding.oldest)
        means = np.einsum("tij,tj->ti", self._powers[ages, :, : self._rank], estimates)
        means[ages == holding.oldest] = holding.unheard_mean
        early_rows = np.searchsorted(holding.early_ends, epochs, "right")
        cases, case_of = _distinct(_Case(ages[:-1], ages[1:], early_rows[:-1], early_rows[1:]))
        gain = self._gain(cases)

        # In information form the evidence is J, with the vector J b + precision before × the jump in b.
        jumps = (means[1:] - means[:-1] @ holding.dynamics.T)[:, : self._rank]
        pulls = np.einsum("tij,tj->ti", (gain.axes @ gain.precision_before)[case_of], jumps)
        held = np.einsum("tij,tj->ti", gain.axes[case_of], means[1:, : self._rank])
        roots = gain.roots[case_of]
        rows[..., :VALUE] = (gain.roots[..., None] * gain.axes @ holding.directions)[case_of]
        rows[..., VALUE] = roots * held + np.divide(pulls, roots, out=np.zeros_like(pulls), where=roots > 0)
        rows[..., VARIANCE] = holding.discount * (roots > 0)
        return rows

    def _newest(self, now: Ints) -> tuple[Ints, Floats]:
        """The epoch and content of the newest message at each time. One that was overtaken is passed over."""
        known_at, epochs, estimates = self._messages
        in_order = np.flatnonzero(epochs == np.maximum.accumulate(epochs))
        places = np.searchsorted(known_at[in_order], now, "right") - 1
        self._messages = _Messages._make(column[in_order[places[-1] :]] for column in self._messages)
        return epochs[in_order[places]], estimates[in_order[places]]

    def _gain(self, cases: _Case) -> _Gain:
        holding = self._holding
        sent = slice(self._rank)
        own_errors = (1 + holding.early_variances[..., None]) * np.eye(self._rank)
        carried = holding.dynamics @ self._doubts[cases.age_before] @ holding.dynamics.T + holding.drift
        before = _inverse(own_errors[cases.early_row_before] + carried[:, sent, sent])
        after = _inverse(own_errors[cases.early_row] + self._doubts[cases.age, sent, sent])
        gains, vectors = np.linalg.eigh(after - before)
        had = np.abs(np.einsum("uji,ujk,uki->ui", vectors, before, vectors))
        has_message = (cases.age <= cases.age_before)[:, None]
        gains = np.where(has_message, np.maximum(gains, _LEAST_GAIN * had), gains)
        gains[(gains < _NO_GAIN * had) | (cases.age == holding.oldest)[:, None]] = 0
        return _Gain(before, vectors.mT, np.sqrt(gains))


def _distinct(cases: _Case) -> tuple[_Case, Ints]:
    """The distinct cases, and which of them each epoch is."""
    shape = [int(column.max()) + 1 for column in cases]
    codes, numbers = np.unique(np.ravel_multi_index(cases, shape), return_inverse=True)
    return _Case(*np.unravel_index(codes, shape)), numbers


def _inverse(covariances: Floats) -> Floats:
    """An unstable state's variance can swamp the others' digits. They then count as no better than those."""
    scales = standard_deviations(covariances)[..., None]
    correlations = covariances / scales / scales.mT + _ROUNDING * np.eye(covariances.shape[-1])
    return np.linalg.inv(correlations) / scales / scales.mT


def _powers(matrix: Floats, count: int) -> Floats:
    powers = np.eye(len(matrix))[None]
    while len(powers) < count:
        powers = np.concatenate([powers, powers @ (powers[-1] @ matrix)])
    return powers[:count]


def _doubts(holding: Holding, powers: Floats) -> Floats:
    """Δ (oldest + 1, n, n) at each age."""
    rank = len(holding.directions)
    drifts = powers @ holding.drift @ powers.mT
    free = (powers * holding.message_variances) @ powers.mT + np.cumsum(drifts, axis=0) - drifts
    watched = free[:, :rank]
    # A node whose estimate is still nearest to the level that it sent has nothing better to send.
    in_silence = watched[..., :rank] + np.diag(holding.silent_variance + holding.message_variances[:rank])
    ruled_out = watched.mT @ _inverse(in_silence) @ watched
    ages = np.arange(len(powers))
    # The chance that a silence goes on falls about e times with each usual gap.
    goes_on = np.exp(-ages / holding.usual_gap)
    trust = goes_on / (goes_on + holding.miss_chance * (1 - goes_on)) * (ages > 0)
    doubts = free - trust[:, None, None] * ruled_out
    doubts[-1] = holding.unheard_covariance
    return doubts
