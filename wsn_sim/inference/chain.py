"""A hidden Markov chain whose transitions may change from step to step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled, count_at_most
from wsn_sim.errors import InputError
from wsn_sim.inference.recursion import Steps, advance, prepare_steps

_STRETCHES_KEPT = 4


@dataclass(frozen=True, eq=False)
class Chain:
    """`transitions[schedule[t]]` (row = from) takes x[t] to x[t+1]. The schedule's last entry repeats."""

    initial: Floats  # (S,)
    transitions: Floats  # (M, S, S)
    schedule: Ints  # (T,)

    @classmethod
    def of(cls, initial: Floats, transition: Floats) -> "Chain":
        """From one transition matrix (S, S), or one for each step (T, S, S)."""
        initial = np.array(initial, float)
        stack = np.ascontiguousarray(transition, float)
        if initial.ndim != 1 or stack.ndim not in (2, 3) or stack.shape[-2:] != 2 * initial.shape:
            raise InputError(
                f"initial has shape {initial.shape} and transition {stack.shape}: "
                "they should be (S,), and (S, S) or (T, S, S)."
            )
        stack = stack.reshape(-1, *stack.shape[-2:])
        return cls(initial, stack, np.arange(len(stack)))

    @classmethod
    def with_gaps(cls, initial: Floats, transition: Floats, steps: Ints) -> "Chain":
        """Row t is `steps[t]` transitions before the next row; after 0 the chain starts afresh."""
        lengths, schedule = np.unique(steps, return_inverse=True)
        restart = np.broadcast_to(initial, transition.shape)
        stack = np.array([np.linalg.matrix_power(transition, n) if n else restart for n in lengths])
        return cls(np.array(initial, float), stack / stack.sum(axis=2, keepdims=True), schedule)

    @property
    def states(self) -> int:
        return len(self.initial)

    @cached_property
    def is_stationary(self) -> bool:
        """Whether one matrix serves every step and leaves the first distribution as it is."""
        if len(self.transitions) > 1:
            return False
        return np.allclose(self.initial @ self.transitions[0], self.initial, rtol=1e-9, atol=0)

    @cached_property
    def steps(self) -> Steps:
        return prepare_steps(self.transitions)

    def matrix_numbers(self, first: int, count: int) -> Ints:
        return self.schedule.take(np.arange(first, first + count), mode="clip")

    def transition(self, epoch: int) -> Floats:
        return self.transitions[self.schedule[min(epoch, len(self.schedule) - 1)]]

    def marginals(self, count: int, first: int = 0, start: Floats | None = None) -> Floats:
        """p[first], ..., p[first + count], where p[first] is `start`, by default the initial distribution."""
        start = self.initial if start is None else start
        if self.is_stationary and np.array_equal(start, self.initial):
            return np.broadcast_to(start, (count + 1, self.states))
        rows = np.tile(np.asarray(start, float), (count + 1, 1))
        _marginals(self.steps, self.matrix_numbers(first, count), rows)
        return rows

    def marginals_at(self, epochs: Ints) -> Floats:
        """p[t] for any epochs, (n, S). Quick when successive calls ask about nearby times."""
        if self.is_stationary:
            return np.broadcast_to(self.initial, (len(epochs), self.states))
        rows = np.empty((len(epochs), self.states))
        stretches, places = np.divmod(epochs, self._stretch_epochs)
        for number in np.unique(stretches).tolist():
            rows[stretches == number] = self._stretch(number)[places[stretches == number]]
        return rows

    @property
    def _stretch_epochs(self) -> int:
        return max(256, 2**19 // self.states)

    def _stretch(self, number: int) -> Floats:
        starts, kept = self.__dict__.setdefault("_stretches", ([self.initial], {}))
        while number not in kept:
            next_up = min(number, len(starts) - 1)
            if len(kept) == _STRETCHES_KEPT:
                del kept[next(iter(kept))]
            rows = self.marginals(self._stretch_epochs, next_up * self._stretch_epochs, starts[next_up])
            kept[next_up] = rows
            if next_up == len(starts) - 1:
                starts.append(rows[-1].copy())
        return kept[number]

    def walk(self, state: int, first: int, uniforms: Floats) -> Ints:
        """x[first] = `state`, and one more state for each uniform draw."""
        path = np.full(len(uniforms) + 1, state)
        _walk(self._cumulative, self.matrix_numbers(first, len(uniforms)), uniforms, path)
        return path

    @cached_property
    def _cumulative(self) -> Floats:
        return cumulative(self.transitions)


def cumulative(probabilities: Floats) -> Floats:
    """Running sums that end at exactly 1, so that no draw lands on an outcome of probability zero."""
    sums = np.cumsum(probabilities, axis=-1)
    sums /= sums[..., -1:].copy()
    return sums


def stationary_distribution(transition: Floats) -> Floats | None:
    """The chain's one stationary distribution, or None if it has several.

    >>> stationary_distribution(np.array([[0.9, 0.1], [0.3, 0.7]]))
    array([0.75, 0.25])
    """
    recurrent = np.ones(len(transition), bool)
    if not (transition > 0).all():
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        graph = csr_array(transition > 0)
        count, classes = connected_components(graph, connection="strong")
        sources, targets = (classes[ends] for ends in graph.nonzero())
        closed = np.setdiff1d(np.arange(count), sources[sources != targets])
        if len(closed) > 1:
            return None
        recurrent = classes == closed[0]
    distribution = np.zeros(len(transition))
    distribution[recurrent] = _state_reduction(transition[np.ix_(recurrent, recurrent)])
    return distribution


def _state_reduction(matrix: Floats, panel: int = 64) -> Floats:
    """Grassmann, Taksar and Heyman's elimination: it never subtracts, so rare states keep their digits."""
    for end in range(len(matrix), 1, -panel):
        low = max(end - panel, 1)
        for k in range(end - 1, low - 1, -1):
            matrix[k, :k] += matrix[k, k + 1 : end] @ matrix[k + 1 : end, :k]
            matrix[:k, k] += matrix[:k, k + 1 : end] @ matrix[k + 1 : end, k]
            matrix[:k, k] /= matrix[k, :k].sum()
        matrix[:low, :low] += matrix[:low, low:end] @ matrix[low:end, :low]
    weights = np.ones(len(matrix))
    for k in range(1, len(matrix)):
        weights[k] = weights[:k] @ matrix[:k, k]
        weights[: k + 1] /= weights[: k + 1].sum()
    return weights


@compiled
def _marginals(steps: Steps, numbers: Ints, rows: Floats) -> None:
    for t in range(len(numbers)):
        advance(steps, numbers[t], rows[t : t + 1], rows[t + 1 : t + 2], ())


@compiled
def _walk(cumulative_rows: Floats, numbers: Ints, uniforms: Floats, path: Ints) -> None:
    for t in range(len(uniforms)):
        path[t + 1] = count_at_most(cumulative_rows[numbers[t], path[t]], uniforms[t])
