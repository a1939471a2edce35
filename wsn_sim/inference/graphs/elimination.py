"""Variable elimination, for a batch of evidence at once.

The inward pass works on logarithms and leaves p(variable | the rest of its clique). The outward pass
multiplies these into marginals, or follows them to a sample. With leaves first on a tree, the two passes are
sum-product (or max-product).

A clique's axes are its variable, the others from last eliminated to first, then the batch. Factors then
vary along the outer axes, which leaves NumPy long inner loops.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial, reduce

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.inference.graphs.factors import NumberedGraph, Scope
from wsn_sim.inference.graphs.orders import Order

MAX_BYTES = 2 * 2**30
ENTRY_BYTES = 8
BATCH_ENTRIES = 2**23  # of all the tables of one batch
CACHED_ENTRIES = 2**19  # of its largest table, which is quickest while it stays in the processor's cache
LOWEST = np.finfo(float).min  # stands in for a peak of -inf, since -inf less -inf is NaN
EVERY = slice(None)


@dataclass
class Clique:
    """What is multiplied when `variable` is eliminated. Its message is a table over `separator`."""

    variable: int
    states: slice  # the variable's part of `log_unary`
    separator: Scope
    log_factors: list[Floats]
    children: dict[Scope, list[int]]  # steps, by their separator


class Elimination:
    """A graph prepared for one order. `log_unary` arguments are (n, states) and replace the graph's own."""

    def __init__(self, graph: NumberedGraph, order: Order, max_bytes: float = MAX_BYTES) -> None:
        _refuse_unless_fits(order, max_bytes)
        self.graph = graph
        self.cliques = _cliques(graph, order.variables)
        in_memory = BATCH_ENTRIES // max(order.total_entries, 1)
        in_cache = CACHED_ENTRIES // max(order.largest_entries, 1)
        self._batch = min(in_memory, in_cache)

    def log_partition(self) -> float:
        _, log_totals = self._inward(self.graph.log_unary[None], _sum_out)
        return float(log_totals[0])

    def marginals(self, log_unary: Floats) -> tuple[Floats, Floats]:
        """Probabilities (n, states) and log Z (n,). Where log Z is -inf the probabilities mean nothing."""
        probabilities = np.empty(log_unary.shape)
        log_partition = np.empty(len(log_unary))
        for rows in batches(len(log_unary), self._batch):
            tables, log_partition[rows] = self._inward(log_unary[rows], _sum_out)
            outside: dict[int, Floats] = {}  # the marginal of each waiting clique's separator
            for step, clique in reversed(list(enumerate(self.cliques))):
                joint = tables.pop()
                if clique.separator:
                    joint *= outside.pop(step)
                scope = (clique.variable, *clique.separator)
                smallest = joint
                for separator, children in clique.children.items():
                    smallest = _sum_onto(separator, joint, scope)
                    # The children have this clique's variable as their last axis before the batch.
                    turned = smallest.transpose(*range(1, len(separator)), 0, -1).copy()
                    outside.update(dict.fromkeys(children, turned))
                by_row = smallest.reshape(len(joint), -1, joint.shape[-1]).transpose(2, 0, 1)
                probabilities[rows, clique.states] = np.ascontiguousarray(by_row).sum(axis=2)
        return probabilities, log_partition

    def most_probable(self, log_unary: Floats) -> tuple[Ints, Floats]:
        """A heaviest configuration (n, variables) and its log weight (n,)."""
        states = np.empty((len(log_unary), len(self.cliques)), dtype=np.int64)
        log_weight = np.empty(len(log_unary))
        for rows in batches(len(log_unary), self._batch):
            choices, log_weight[rows] = self._inward(log_unary[rows], _max_out)
            chosen = states[rows].T
            batch = np.arange(chosen.shape[1])
            for clique in reversed(self.cliques):
                chosen[clique.variable] = choices.pop()[(*chosen[list(clique.separator)], batch)]
        return states, log_weight

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Ints, float]:
        """Independent exact draws (n, variables) and log Z. Each draw uses its own run of `rng`."""
        conditionals, log_partition = self._inward(self.graph.log_unary[None], _sum_out)
        states = np.empty((n, len(self.cliques)), dtype=np.int64)
        for rows in batches(n, BATCH_ENTRIES // max(len(self.graph.log_unary), 1)):
            drawn = states[rows].T
            uniforms = 1.0 - rng.random(states[rows].shape).T  # above 0, so that no weight of 0 is drawn
            for clique, conditional in zip(self.cliques[::-1], conditionals[::-1], strict=True):
                given = np.moveaxis(conditional[..., 0], 0, -1)[tuple(drawn[list(clique.separator)])]
                cumulative = given.cumsum(axis=-1)
                threshold = uniforms[clique.variable, :, None] * cumulative[..., -1:]
                drawn[clique.variable] = (cumulative < threshold).sum(axis=-1)
        return states, float(log_partition[0])

    def _inward(
        self, log_unary: Floats, eliminate: Callable[[Floats], tuple[np.ndarray, Floats]]
    ) -> tuple[list[np.ndarray], Floats]:
        """What `eliminate` keeps of each clique for the way back, and the log of the whole sum or maximum."""
        # Every peak is moved into the total: logarithms near zero keep their digits, however large the graph.
        peaks = np.maximum.reduceat(log_unary, self.graph.starts[:-1], axis=1)
        log_total = self.graph.log_constant + np.ascontiguousarray(peaks).sum(axis=1)
        own = (log_unary - np.repeat(np.maximum(peaks, LOWEST), self.graph.sizes, axis=1)).T.copy()
        messages: dict[int, Floats] = {}
        kept = []
        for step, clique in enumerate(self.cliques):
            scope = (clique.variable, *clique.separator)
            terms = [_spread(own[clique.states], scope[:1], scope), *clique.log_factors]
            for separator, children in clique.children.items():
                heard = reduce(np.add, map(messages.pop, children))
                terms.append(_spread(heard.transpose(-2, *range(len(separator) - 1), -1), separator, scope))
            keep, message = eliminate(reduce(partial(np.add, order="C"), terms))
            peak = message.reshape(-1, len(log_total)).max(axis=0)
            log_total += peak
            messages[step] = message - np.maximum(peak, LOWEST)
            kept.append(keep)
        return kept, log_total


def batches(n: int, size: int) -> Iterator[slice]:
    """Slices that cover range(n), each of at most `size` rows and at least one."""
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, n, size))


def _refuse_unless_fits(order: Order, max_bytes: float) -> None:
    # Every conditional is kept, and the messages and temporaries come to less than as much again.
    needed_bytes = ENTRY_BYTES * (2 * order.total_entries + order.largest_entries)
    if needed_bytes > max_bytes:
        raise InputError(
            f"Exact inference would not fit in memory: the elimination order has width {order.width} and "
            f"needs {Decimal(needed_bytes) / 2**30:.3g} GiB, where max_bytes allows {max_bytes / 2**30:.3g} "
            "GiB. Use loopy_propagation, or give evidence that cuts the graph."
        )


def _cliques(graph: NumberedGraph, variables: list[int]) -> list[Clique]:
    position = {variable: step for step, variable in enumerate(variables)}

    def in_axis_order(members: Iterable[int]) -> Scope:
        *later, first = sorted(members, key=position.__getitem__, reverse=True)
        return (first, *later)

    factors: list[list[tuple[Scope, Floats]]] = [[] for _ in variables]
    for scope, table in zip(graph.scopes, graph.log_tables, strict=True):
        ordered = in_axis_order(scope)
        factors[position[ordered[0]]].append((ordered, table.transpose([scope.index(v) for v in ordered])))
    children: list[dict[Scope, list[int]]] = [{} for _ in variables]
    cliques = []
    starts = graph.starts.tolist()
    for step, variable in enumerate(variables):
        whole = in_axis_order({variable}.union(*children[step], *(scope for scope, _ in factors[step])))
        tables = [_spread(table[..., None], scope, whole) for scope, table in factors[step]]
        states = slice(starts[variable], starts[variable + 1])
        cliques.append(Clique(variable, states, whole[1:], tables, children[step]))
        if len(whole) > 1:
            children[position[whole[-1]]].setdefault(whole[1:], []).append(step)
    return cliques


def _spread(table: Floats, scope: Scope, whole: Scope) -> Floats:
    """A view of `table` that broadcasts over the clique `whole`."""
    return table[tuple([EVERY if variable in scope else None for variable in whole])]


def _sum_onto(scope: Scope, table: Floats, whole: Scope) -> Floats:
    # Slices are added in turn: ndarray.sum groups its terms by memory layout, so its rounding would
    # depend on the size of the batch.
    axis = 0
    for variable in whole:
        if variable in scope:
            axis += 1
        else:
            table = reduce(np.add, table.transpose(axis, *range(axis), *range(axis + 1, table.ndim)))
    return table


def _sum_out(table: Floats) -> tuple[Floats, Floats]:
    """Turn log weights into p(first axis | the others) in place, and give the log of their sum."""
    peak = table.max(axis=0)
    table -= np.maximum(peak, LOWEST)
    np.exp(table, out=table)
    total = np.maximum(reduce(np.add, table), 1.0)  # the peak's own term is 1, unless every weight is 0
    table /= total
    return table, peak + np.log(total)


def _max_out(table: Floats) -> tuple[Ints, Floats]:
    return table.argmax(axis=0), table.max(axis=0)
