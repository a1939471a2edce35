"""Exact inference on a hidden chain, as pure functions of log-likelihoods."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.errors import InputError
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.recursion import (
    FILTERED,
    PREDICTED,
    Beliefs,
    Steps,
    Trace,
    compressed_columns,
    log_of,
    prepare_steps,
    sweep,
)

SMALLEST_PROBABILITY = 1e-230


class Filtered(NamedTuple):
    filtered: Floats  # (..., T, S): row t is p(x[t] | y[0..t])
    predicted: Floats  # (..., T, S): row t is p(x[t+1] | y[0..t])
    log_evidence: Floats  # (...): log p(y), over the steps that were possible
    impossible: Bools  # (..., T): steps whose evidence had probability zero, and was passed over


def forward_filter(initial: Floats, transition: Floats | Chain, log_likelihoods: Floats) -> Filtered:
    """The sum-product forward recursion, on one sequence (T, S) or several (R, T, S).

    >>> stay = np.array([[0.9, 0.1], [0.1, 0.9]])
    >>> forward_filter([0.5, 0.5], stay, np.log([[0.8, 0.2], [0.2, 0.8]])).filtered.round(3)
    array([[0.8  , 0.2  ],
           [0.416, 0.584]])
    """
    chain, evidence = _checked(initial, transition, log_likelihoods, (2, 3))
    trace = _swept(chain.steps, chain.schedule, initial, evidence if evidence.ndim == 3 else evidence[None])
    impossible = trace.scales == 0
    trace.scales[impossible] = 1
    trace.log_scales[impossible] = 0
    each = Filtered(
        filtered=trace.filtered.swapaxes(0, 1),
        predicted=trace.predicted.swapaxes(0, 1),
        log_evidence=trace.log_scales.sum(axis=0) + np.log(trace.scales).sum(axis=0),
        impossible=impossible.T,
    )
    return each if evidence.ndim == 3 else Filtered._make(part[0] for part in each)


def smooth(initial: Floats, transition: Floats | Chain, log_likelihoods: Floats) -> Floats:
    """Row t is p(x[t] | every y). Impossible evidence is passed over, as in `forward_filter`."""
    chain, evidence = _checked(initial, transition, log_likelihoods, (2,))
    forward = _swept(chain.steps, chain.schedule, initial, evidence[None], with_logs=True)
    evidence = np.where(forward.scales == 0, 0.0, evidence)
    # The backward recursion is the forward one, on transposed matrices and reversed time.
    transposed = prepare_steps(chain.transitions.transpose(0, 2, 1))
    schedule = chain.matrix_numbers(0, len(evidence) - 1)[::-1].copy()
    flat = np.full(chain.states, 1 / chain.states)
    backward = _swept(transposed, schedule, flat, evidence[None, :0:-1].copy(), with_logs=True)
    forward.logs[FILTERED, :-1] += backward.logs[PREDICTED, ::-1]
    return normalised(forward.logs[FILTERED, :, 0])


def viterbi(initial: Floats, transition: Floats | Chain, log_likelihoods: Floats) -> Ints:
    """The most probable sequence of states. Impossible evidence is passed over, as in `forward_filter`."""
    chain, evidence = _checked(initial, transition, log_likelihoods, (2,))
    starts, sources, values = compressed_columns(chain.transitions)
    scores = np.tile(log_of(np.asarray(initial, float)), (2, 1))
    came_from = np.zeros(evidence.shape, np.int32)
    path = np.zeros(len(evidence), np.int64)
    _viterbi(
        starts, sources, np.log(values), chain.matrix_numbers(0, len(path)), evidence, scores, came_from, path
    )
    return path


def normalised(log_weights: Floats) -> Floats:
    """Distributions over the last axis, in proportion to exp(log_weights)."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def floored(log_likelihoods: Floats, depth: float) -> Floats:
    """Each row from 0 down to −depth, so that it is finite. An impossible reading says nothing.

    >>> floored(np.array([[-1, -3, -np.inf], [-np.inf, -np.inf, -np.inf]]), 5)
    array([[ 0., -2., -5.],
           [ 0.,  0.,  0.]])
    """
    rows = np.array(log_likelihoods, float, order="C")
    _floor_rows(rows, float(depth))
    return rows


def kl_divergence(p: Floats, q: Floats) -> Floats:
    """KL(p ‖ q) in nats over the last axis. It stays finite: q counts as at least 1e-230."""
    ratio = np.maximum(p, SMALLEST_PROBABILITY) / np.maximum(q, SMALLEST_PROBABILITY)
    return np.maximum(np.einsum("...s,...s->...", p, np.log(ratio, out=ratio)), 0)


def _checked(
    initial: Floats, transition: Floats | Chain, log_likelihoods: Floats, dimensions: tuple[int, ...]
) -> tuple[Chain, Floats]:
    chain = transition if isinstance(transition, Chain) else Chain.of(initial, transition)
    evidence = np.ascontiguousarray(log_likelihoods, float)
    if evidence.ndim not in dimensions or not evidence.shape[-1] == chain.states == len(initial):
        raise InputError(f"log_likelihoods has shape {evidence.shape}: it should be (T, {chain.states}).")
    if not evidence.max(initial=0) < np.inf:
        raise InputError("log_likelihoods holds NaN or +inf. Give a missing reading as a row of zeros.")
    return chain, evidence


def _swept(steps: Steps, schedule: Ints, initial: Floats, evidence: Floats, with_logs: bool = False) -> Trace:
    count, length, states = evidence.shape
    trace = Trace.empty(length, count, states, with_logs)
    is_worth_unrolling = count == 1 and states <= 8 and length >= 20_000
    unrolled = (0,) * states * is_worth_unrolling
    sweep(steps, kernel_input(schedule), 0, Beliefs.of(initial, count), evidence, trace, unrolled)
    return trace


@compiled
def _floor_rows(rows: Floats, depth: float) -> None:
    """Compiled, because NumPy is several times slower along short rows."""
    for row in range(len(rows)):
        peak = -np.inf
        for x in range(rows.shape[1]):
            peak = max(peak, rows[row, x])
        for x in range(rows.shape[1]):
            rows[row, x] = max(rows[row, x] - peak, -depth) if peak > -np.inf else 0.0


@compiled
def _viterbi(
    starts: Ints,
    sources: Ints,
    log_values: Floats,
    numbers: Ints,
    evidence: Floats,
    scores: Floats,
    came_from: Ints,
    path: Ints,
) -> None:
    epochs, states = evidence.shape
    reached = scores[0]
    best = scores[1]
    last = 0
    for t in range(epochs):
        top = -np.inf
        for x in range(states):
            top = max(top, reached[x] + evidence[t, x])
        for x in range(states):
            best[x] = reached[x] + evidence[t, x] - top if top > -np.inf else reached[x]
            last = x if x == 0 or best[x] > best[last] else last
        for to in range(states):
            score, source = -np.inf, 0
            for entry in range(starts[numbers[t] * states + to], starts[numbers[t] * states + to + 1]):
                if best[sources[entry]] + log_values[entry] > score:
                    score, source = best[sources[entry]] + log_values[entry], sources[entry]
            reached[to] = score
            came_from[t, to] = source
    for t in range(epochs - 1, -1, -1):
        path[t] = last if t == epochs - 1 else came_from[t, path[t + 1]]
