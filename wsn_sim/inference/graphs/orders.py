"""Elimination orders, and what each would cost."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from wsn_sim.inference.graphs.factors import NumberedGraph

# networkx's minimum fill-in rescans the graph at every step, so it orders only this many last variables.
MIN_FILL_VARIABLES = 300

Adjacency = dict[int, set[int]]


@dataclass(frozen=True)
class Order:
    """Variables, first eliminated first, and the sizes of the tables over the cliques that they leave."""

    variables: list[int]
    width: int  # variables in the largest clique, less one
    largest_entries: int
    total_entries: int


def measured_order(graph: NumberedGraph, variables: list[int]) -> Order:
    """Find an order's cliques without making a table. Bit masks keep even a hopeless order quick."""
    position = {variable: step for step, variable in enumerate(variables)}
    having_size: dict[int, int] = defaultdict(int)
    for step, variable in enumerate(variables):
        having_size[graph.sizes[variable]] |= 1 << step
    inherited: dict[int, int] = defaultdict(int)
    width = largest = total = 0
    for step, variable in enumerate(variables):
        clique = inherited.pop(step, 0) | 1  # bit i is the variable eliminated i steps from now
        for other in graph.neighbours[variable]:
            if position[other] > step:
                clique |= 1 << (position[other] - step)
        entries = math.prod(size ** (mask >> step & clique).bit_count() for size, mask in having_size.items())
        width = max(width, clique.bit_count() - 1)
        largest = max(largest, entries)
        total += entries
        if separator := clique - 1:
            steps_to_parent = (separator & -separator).bit_length() - 1
            inherited[step + steps_to_parent] |= separator >> steps_to_parent
    return Order(variables, width, largest, total)


def leaves_first(graph: NumberedGraph) -> list[int]:
    """The variables that can be plucked as leaves, in turn. That is all of them only in a tree or forest."""
    members = [set(scope) for scope in graph.scopes]
    factors_of: list[set[int]] = [set() for _ in graph.sizes]
    for factor, scope in enumerate(graph.scopes):
        for variable in scope:
            factors_of[variable].add(factor)
    leaves = [variable for variable, factors in enumerate(factors_of) if len(factors) <= 1]
    for leaf in leaves:  # grows as it is read
        for factor in factors_of[leaf]:
            members[factor].remove(leaf)
            if len(members[factor]) == 1:
                (parent,) = members[factor]
                factors_of[parent].remove(factor)
                if len(factors_of[parent]) == 1:
                    leaves.append(parent)
    return leaves


def core_sweep(graph: NumberedGraph, leaves: list[int]) -> list[int]:
    """The other variables in reverse Cuthill-McKee order, which crosses a grid as a narrow front."""
    core = sorted(set(range(len(graph.sizes))) - set(leaves))
    if not core:
        return []
    place = {variable: index for index, variable in enumerate(core)}
    rows = [sorted(place[other] for other in graph.neighbours[v] if other in place) for v in core]
    columns = [column for row in rows for column in row]
    matrix = csr_array((np.ones(len(columns)), columns, np.cumsum([0, *map(len, rows)])))
    return [core[index] for index in reverse_cuthill_mckee(matrix, symmetric_mode=True)]


def best_order(graph: NumberedGraph, hopeless_entries: float = math.inf, cheap_entries: int = 0) -> Order:
    """The order with the smallest largest table among a sweep, minimum degree and minimum fill-in.

    Leaves always go first. A heuristic that reaches a table of `hopeless_entries` is finished by the
    sweep, which keeps the search short on graphs that are too wide anyway. A sweep of at most
    `cheap_entries` in all is taken without a search.
    """
    leaves = leaves_first(graph)
    sweep = core_sweep(graph, leaves)
    swept = measured_order(graph, leaves + sweep)
    if not sweep or swept.total_entries <= cheap_entries:
        return swept

    from networkx.algorithms.approximation.treewidth import MinDegreeHeuristic, min_fill_in_heuristic

    limit = min(hopeless_entries, swept.largest_entries)
    core = set(sweep)
    remaining = {variable: graph.neighbours[variable] & core for variable in sorted(core)}
    opening = _follow(MinDegreeHeuristic(remaining).best_node, remaining, graph, limit, MIN_FILL_VARIABLES)
    endings: list[list[int]] = [[]]
    if len(remaining) <= MIN_FILL_VARIABLES:
        copy = {variable: set(others) for variable, others in remaining.items()}
        endings = [
            _follow(MinDegreeHeuristic(copy).best_node, copy, graph, limit),
            _follow(min_fill_in_heuristic, remaining, graph, limit),
        ]
    # Each variable keeps its first place, so the sweep supplies whatever a heuristic left.
    greedy = [measured_order(graph, list(dict.fromkeys(leaves + opening + end + sweep))) for end in endings]
    return min([swept, *greedy], key=lambda order: (order.largest_entries, order.total_entries))


def _follow(
    choose: Callable[[Adjacency], int | None],
    remaining: Adjacency,
    graph: NumberedGraph,
    limit_entries: float,
    leave: int = 0,
) -> list[int]:
    """Eliminate from `remaining` as a networkx heuristic chooses, until a table would pass the limit."""
    chosen = []
    while len(remaining) > leave and (variable := choose(remaining)) is not None:
        others = remaining[variable]
        if graph.sizes[variable] * math.prod(graph.sizes[other] for other in others) > limit_entries:
            break
        for other in remaining.pop(variable):
            remaining[other] |= others
            remaining[other] -= {other, variable}
        chosen.append(variable)
    return chosen
