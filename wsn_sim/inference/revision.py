"""Streaming recursions that take late evidence at the epoch where it belongs.

Each keeps the evidence and the prior of its last `history` epochs in rings, where epoch t has row t modulo
their length, and runs again from the oldest epoch whose evidence changed.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled, copy_into, inner
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.recursion import Beliefs, Steps, Trace, advance, sweep


class LateEvidence(NamedTuple):
    """Row i adds to the evidence of `epochs[i]`, and is known from epoch `known_at[i]` (sorted) onwards."""

    known_at: Ints
    epochs: Ints
    rows: Floats

    @classmethod
    def none(cls, *shape: int) -> "LateEvidence":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, *shape)))


class Answers(NamedTuple):
    """What a recursion held at each epoch's deadline."""

    filtered: Floats  # (n, S): of x[t]
    predicted: Floats  # (n, S): of x[t+1]
    impossible: Bools  # (n,): the epoch's evidence had probability zero, and was passed over

    @classmethod
    def empty(cls, count: int, states: int) -> "Answers":
        return cls(np.empty((count, states)), np.empty((count, states)), np.zeros(count, bool))


class _Block(NamedTuple):
    first: int
    on_time: Floats  # (n, S)
    late: LateEvidence

    @classmethod
    def of(cls, first: int, on_time: Floats, late: LateEvidence | None) -> "_Block":
        late = late or LateEvidence.none(on_time.shape[1])
        return cls(first, kernel_input(on_time, float), LateEvidence._make(map(kernel_input, late)))


class RevisingFilter:
    """The forward filter. Evidence is a log-likelihood."""

    def __init__(self, chain: Chain, history: int = 0) -> None:
        self._chain = chain
        self._next_epoch = 0
        self._priors = Beliefs.of(chain.initial, history + 2)
        self._evidence = np.zeros((history + 2, 1, chain.states))

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Answers:
        """The answers of the next n epochs, from their on-time evidence (n, S)."""
        chain = self._chain
        block = _Block.of(self._next_epoch, evidence, late)
        self._next_epoch += len(evidence)
        answers = Answers.empty(len(evidence), chain.states)
        step = Trace.empty(1, 1, chain.states)
        _filter(chain.steps, kernel_input(chain.schedule), self._priors, self._evidence, block, step, answers)
        return answers


class LinearRecursion:
    """The thesis's m ← B (m + φ), written for the shift √p ⊙ m of the distribution. Evidence is √p ⊙ φ.

    Without `memory` it is the single-step design's m ← B φ (AlHajri 2023, chapters 3 and 4).
    """

    def __init__(self, chain: Chain, history: int = 0, *, memory: bool = True) -> None:
        self._chain = chain
        self._memory = memory
        self._next_epoch = 0
        self._shifts = np.zeros((history + 2, chain.states))
        self._evidence = np.zeros((history + 2, 1, chain.states))

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Answers:
        """The shifts of the next n epochs, from their on-time evidence (n, S)."""
        chain = self._chain
        block = _Block.of(self._next_epoch, evidence, late)
        self._next_epoch += len(evidence)
        answers = Answers.empty(len(evidence), chain.states)
        schedule = kernel_input(chain.schedule)
        _shift(chain.steps, schedule, self._memory, self._shifts, self._evidence, block, answers)
        return answers


@inner
def _take_evidence(block: _Block, row: int, taken: int, evidence: Floats) -> tuple[int, int]:
    """Put what one deadline knows in the ring. Returns the oldest epoch changed, and the late rows taken."""
    late = block.late
    epoch = block.first + row
    oldest = epoch
    copy_into(block.on_time[row], evidence[epoch % len(evidence), 0])
    while taken < len(late.epochs) and late.known_at[taken] <= epoch:
        place = late.epochs[taken] % len(evidence)
        for x in range(evidence.shape[2]):
            evidence[place, 0, x] += late.rows[taken, x]
        oldest = min(oldest, late.epochs[taken])
        taken += 1
    return oldest, taken


@compiled
def _filter(
    steps: Steps,
    schedule: Ints,
    priors: Beliefs,
    evidence: Floats,
    block: _Block,
    step: Trace,
    answers: Answers,
) -> None:
    ring = len(evidence)
    taken = 0
    for row in range(len(block.on_time)):
        epoch = block.first + row
        oldest, taken = _take_evidence(block, row, taken, evidence)
        for t in range(oldest, epoch + 1):
            here = t % ring
            after = (t + 1) % ring
            copy_into(priors.plain[here], priors.plain[after])
            copy_into(priors.deep[here, 0], priors.deep[after, 0])
            copy_into(priors.deep[here, 1], priors.deep[after, 1])
            belief = Beliefs(priors.plain[after : after + 1], priors.deep[after : after + 1])
            sweep(steps, schedule, t, belief, evidence[here : here + 1], step, ())
        copy_into(step.filtered[0, 0], answers.filtered[row])
        copy_into(priors.plain[(epoch + 1) % ring], answers.predicted[row])
        answers.impossible[row] = step.scales[0, 0] == 0


@compiled
def _shift(
    steps: Steps,
    schedule: Ints,
    memory: bool,
    shifts: Floats,
    evidence: Floats,
    block: _Block,
    answers: Answers,
) -> None:
    ring = len(evidence)
    taken = 0
    for row in range(len(block.on_time)):
        epoch = block.first + row
        oldest, taken = _take_evidence(block, row, taken, evidence)
        filtered = answers.filtered[row : row + 1]
        for t in range(oldest, epoch + 1):
            here = t % ring
            after = (t + 1) % ring
            for x in range(shifts.shape[1]):
                filtered[0, x] = evidence[here, 0, x] + memory * shifts[here, x]
            advance(steps, schedule[min(t, len(schedule) - 1)], filtered, shifts[after : after + 1], ())
        copy_into(shifts[(epoch + 1) % ring], answers.predicted[row])
