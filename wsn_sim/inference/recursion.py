"""The forward recursion, compiled: weigh a belief by evidence, then move it along the chain.

Beliefs are ordinary numbers. But rescaling alone would round an unlikely state to zero for good, where
later evidence can bring it back, and logarithms throughout would cost ten times as much. So a probability
below SMALL is also kept in a `deep` array (2, S), as mantissa × SMALL ** level.
"""

import math
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import allocating, compiled, in_order, inner

SMALL = 2.0**-256
LEVEL_NATS = -math.log(SMALL)
NEVER = 1e30  # the level of probability zero
# The rows of a `deep` array, and of a trace's `logs`.
MANTISSA, LEVEL = range(2)
FILTERED, PREDICTED = range(2)
_HEADROOM = 2**16  # the backward pass is not normalised, and may grow by the number of states
_SPARSE_BELOW = 0.2  # share of non-zero transitions
_BLAS_FROM = 1024  # multiplications that repay the cost of the call
_CHUNK = 2048  # likelihoods worked out at a time
_ROUNDER = 1.5 * 2**52  # adding this leaves a number's nearest integer in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))

# Empty; or, for one sequence, an item for each state. A tuple's length is known to the compiler, which then
# unrolls the loops: twice as fast with a handful of states, at the cost of compiling for that number.
Unrolled = tuple[int, ...]


class Steps(NamedTuple):
    """Transition matrices; and, where any entry is zero or tiny, the same by compressed columns."""

    dense: Floats  # (M, S, S)
    is_sparse: bool
    starts: Ints  # (M * S + 1,), or empty
    sources: Ints
    values: Floats
    deep: Floats  # (2, entries)


class Beliefs(NamedTuple):
    """One belief for each of R sequences."""

    plain: Floats  # (R, S)
    deep: Floats  # (R, 2, S)

    @classmethod
    def of(cls, distribution: Floats, count: int) -> "Beliefs":
        plain = np.tile(np.asarray(distribution, float), (count, 1))
        return cls(plain, np.ascontiguousarray(_split(plain).transpose(1, 0, 2)))


class Trace(NamedTuple):
    """What `sweep` writes, and the room that it works in."""

    filtered: Floats  # (T, R, S)
    predicted: Floats  # (T, R, S)
    scales: Floats  # (T, R): a step's evidence has probability scales × exp(log_scales)
    log_scales: Floats  # (T, R)
    logs: Floats  # (2, T, R, S): both estimates again, as logarithms; or empty
    weighed: Floats  # (R, 2, S)

    @classmethod
    def empty(cls, steps: int, count: int, states: int, with_logs: bool = False) -> "Trace":
        shape = steps, count, states
        return cls(
            filtered=np.empty(shape),
            predicted=np.empty(shape),
            scales=np.empty((steps, count)),
            log_scales=np.empty((steps, count)),
            logs=np.empty((2 if with_logs else 0, *shape)),
            weighed=np.empty((count, 2, states)),
        )


def log_of(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def prepare_steps(transitions: Floats) -> Steps:
    dense = kernel_input(transitions)
    states = transitions.shape[1]
    if dense.min() > SMALL * states:
        return Steps(
            dense,
            is_sparse=False,
            starts=np.empty(0, np.uint64),
            sources=np.empty(0, np.uint32),
            values=np.empty(0),
            deep=np.empty((2, 0)),
        )
    starts, sources, values = compressed_columns(dense)
    return Steps(dense, len(values) < _SPARSE_BELOW * dense.size, starts, sources, values, _split(values))


def compressed_columns(transitions: Floats) -> tuple[Ints, Ints, Floats]:
    """Where each matrix's each column starts among the non-zero entries, their rows, and their values."""
    count, states, _ = transitions.shape
    number, target, source = np.nonzero(transitions.transpose(0, 2, 1))
    starts = np.searchsorted(number * states + target, np.arange(count * states + 1))
    return starts.astype(np.uint64), source.astype(np.uint32), transitions[number, source, target]


def _split(probabilities: Floats) -> Floats:
    levels = np.maximum(-np.frexp(probabilities)[1] // 256, 0)
    return np.array([np.ldexp(probabilities, 256 * levels), np.where(probabilities > 0, levels, NEVER)])


@compiled
def sweep(
    steps: Steps,
    schedule: Ints,
    first: int,
    beliefs: Beliefs,
    evidence: Floats,
    trace: Trace,
    unrolled: Unrolled,
) -> None:
    """Filter `evidence` (R, T, S) from epoch `first`. `beliefs` go in as priors and come out as predictions.

    Evidence of probability zero is passed over, with a scale of zero.
    """
    count, length, states = (1, evidence.shape[1], len(unrolled)) if len(unrolled) else evidence.shape
    filtered, predicted, scales, log_scales, logs, weighed = trace
    plain, deep = beliefs
    chunk = max(_CHUNK // (count * states), 1)
    for start in range(0, length, chunk):
        end = min(start + chunk, length)
        _likelihoods(evidence, start, end, filtered, log_scales, unrolled)
        for t in range(start, end):
            for r in range(count):
                total = 0.0
                is_deep = False
                for x in range(states):
                    weight = filtered[t, r, x] * plain[r, x]
                    filtered[t, r, x] = weight
                    total += weight
                    is_deep |= weight < SMALL * _HEADROOM
                if is_deep:
                    total = _weigh_deep(
                        plain[r], deep[r], evidence[r, t], filtered[t, r], weighed[r], log_scales[t, r:]
                    )
                else:
                    scale = 1 / total
                    for x in range(states):
                        filtered[t, r, x] *= scale
                scales[t, r] = total
            number = schedule[min(first + t, len(schedule) - 1)]
            advance(steps, number, filtered[t], plain, unrolled)
            for r in range(count):
                if len(steps.starts):
                    _advance_deep(steps, number, filtered[t, r], weighed[r], plain[r], deep[r])
                for x in range(states):
                    predicted[t, r, x] = plain[r, x]
                if len(logs):
                    _logarithms(filtered[t, r], weighed[r], logs[FILTERED, t, r])
                    _logarithms(plain[r], deep[r], logs[PREDICTED, t, r])


@inner
def _likelihoods(
    evidence: Floats, start: int, end: int, out: Floats, log_scales: Floats, unrolled: Unrolled
) -> None:
    states = len(unrolled) or evidence.shape[2]
    for t in range(start, end):
        for r in range(len(evidence)):
            top = -1e300
            for x in range(states):
                top = max(top, evidence[r, t, x])
            log_scales[t, r] = top
            for x in range(states):
                out[t, r, x] = evidence[r, t, x] - top
    _exponentiate(out[start:end])


@in_order
def _exponentiate(block: Floats) -> None:
    """exp, as 2^k times a series, in a form that runs in vector registers: three times as fast as libm's.

    Anything under e^-400 comes out as that, and is then worked out again by `_weigh_deep`.
    """
    values = block.flat
    for i in range(block.size):
        power = max(float(values[i]), -400.0)
        rounded = np.float64(power * (1 / _LN2_HIGH) + _ROUNDER)
        whole = rounded - _ROUNDER
        rest = power - whole * _LN2_HIGH - whole * _LN2_LOW
        series = 0.0
        for coefficient in _EXP_SERIES:
            series = series * rest + coefficient
        values[i] = series * np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)


@inner
def advance(steps: Steps, number: int, rows: Floats, out: Floats, unrolled: Unrolled) -> None:
    """out = rows @ transition, by whichever product suits the matrix."""
    count, states = (1, len(unrolled)) if len(unrolled) else rows.shape
    dense = steps.dense
    starts = steps.starts
    if steps.is_sparse:
        for r in range(count):
            for to in range(states):
                total = 0.0
                for entry in range(starts[number * states + to], starts[number * states + to + 1]):
                    total += steps.values[entry] * rows[r, steps.sources[entry]]
                out[r, to] = total
    elif count * states * states < _BLAS_FROM:
        for r in range(count):
            for to in range(states):
                total = 0.0
                for x in range(states):
                    total += rows[r, x] * dense[number, x, to]
                out[r, to] = total
    else:
        _blas_product(rows, dense[number], out)


@allocating
def _blas_product(rows: Floats, matrix: Floats, out: Floats) -> None:
    if len(rows) == 1:
        np.dot(rows[0], matrix, out[0])
    else:
        np.dot(rows, matrix, out)


@inner
def _ordinary(mantissa: float, level: float) -> float:
    """Zero below about 1e-231."""
    return mantissa * (1.0 if level == 0 else SMALL if level == 1 else SMALL * SMALL if level == 2 else 0.0)


@inner
def _weigh_deep(
    plain: Floats, deep: Floats, evidence: Floats, out: Floats, weighed: Floats, top: Floats
) -> float:
    """Work out again the products in `out` that were too small, and normalise. Returns their scale.

    `top[0]` is the step's log scale, which this lowers by the levels that every product has in common.
    """
    lowest = NEVER
    for x in range(len(plain)):
        value, level = out[x], 0.0
        if plain[x] >= SMALL:
            deep[MANTISSA, x], deep[LEVEL, x] = plain[x], 0.0
        if value < SMALL:
            drop = min(top[0] - evidence[x], 1e15)
            whole = np.floor(drop / LEVEL_NATS)
            value, level = deep[MANTISSA, x] * math.exp(whole * LEVEL_NATS - drop), deep[LEVEL, x] + whole
            if value < SMALL:
                value, level = value / SMALL, level + 1
        weighed[MANTISSA, x], weighed[LEVEL, x] = value, level if evidence[x] > -np.inf else NEVER
        lowest = min(lowest, weighed[LEVEL, x])
    if lowest >= NEVER:
        for x in range(len(plain)):
            out[x], weighed[MANTISSA, x], weighed[LEVEL, x] = plain[x], deep[MANTISSA, x], deep[LEVEL, x]
        return 0.0
    total = 0.0
    for x in range(len(plain)):
        total += _ordinary(weighed[MANTISSA, x], weighed[LEVEL, x] - lowest)
    for x in range(len(plain)):
        value, level = weighed[MANTISSA, x] / total, weighed[LEVEL, x] - lowest
        if value > 1 and level > 0:
            value, level = value * SMALL, level - 1
        out[x], weighed[MANTISSA, x], weighed[LEVEL, x] = _ordinary(value, level), value, level
    top[0] -= lowest * LEVEL_NATS
    return total


@inner
def _advance_deep(
    steps: Steps, number: int, filtered: Floats, weighed: Floats, plain: Floats, deep: Floats
) -> None:
    """Sum again the predictions in `plain` that were too small."""
    states = len(plain)
    starts = steps.starts
    sources = steps.sources
    for x in range(states):
        if filtered[x] >= SMALL:
            weighed[MANTISSA, x], weighed[LEVEL, x] = filtered[x], 0.0
    for to in range(states):
        # Every term down to SMALL ** 3 went into `plain`, so here it still has all its digits.
        if plain[to] >= SMALL * SMALL:
            deep[MANTISSA, to], deep[LEVEL, to] = plain[to] / SMALL, 1.0
            continue
        first, end = starts[number * states + to], starts[number * states + to + 1]
        lowest = NEVER
        total = 0.0
        for entry in range(first, end):
            lowest = min(lowest, weighed[LEVEL, sources[entry]] + steps.deep[LEVEL, entry])
        for entry in range(first, end):
            level = weighed[LEVEL, sources[entry]] + steps.deep[LEVEL, entry] - lowest
            total += _ordinary(weighed[MANTISSA, sources[entry]] * steps.deep[MANTISSA, entry], level)
        if total < SMALL:
            total, lowest = total / SMALL, lowest + 1
        deep[MANTISSA, to], deep[LEVEL, to] = total, lowest


@inner
def _logarithms(plain: Floats, deep: Floats, out: Floats) -> None:
    for x in range(len(plain)):
        if plain[x] >= SMALL:
            out[x] = math.log(plain[x])
        elif deep[LEVEL, x] < NEVER:
            out[x] = math.log(deep[MANTISSA, x]) - deep[LEVEL, x] * LEVEL_NATS
        else:
            out[x] = -np.inf
