"""A trellis-coded quantiser for short vectors (Marcellin and Fischer 1990): its levels, and their search.

Each of a vector's r components has two interleaved sets of levels. The trellis state says which set is in
use, and the parity of the level that is picked moves the state on. Searching the whole path packs the
cells closer than rounding each component alone can. With a single state this is a plain scalar quantiser.

For a vector z, the search finds the levels l_1 … l_r with the least

    Σ_i (z_i − values[i, set(s_i), l_i])² + price × costs[i, set(s_i), l_i],

where s_1 = 0 and s_{i+1} = next_states[s_i, parity(l_i)].

Levels are designed and decoded as real numbers. The search is the node's, and runs on a grid of integers.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.encoders.grid import Grid

_COST_BITS = 8  # a node's costs are multiples of 2^-8 bits
_GRID_TOP = 2**16 - 1
_GRID_SPAN = 2  # times the widest range of levels, so that a value well beyond them still counts as such
_UNREACHED = 1 << 60  # a total that no path has. Penalties are below 2^52, so adding them cannot overflow


class Trellis(NamedTuple):
    next_states: Ints  # (states, 2): after an even level, and after an odd one
    sets: Ints  # (states,): the set of levels in use


SCALAR = Trellis(next_states=np.array([[0, 0]]), sets=np.array([0]))
# The trellis of dependent quantisation in H.266. More states gain nothing on short vectors.
FOUR_STATES = Trellis(next_states=np.array([[0, 2], [2, 0], [1, 3], [3, 1]]), sets=np.array([0, 0, 1, 1]))


class NodeLevels(NamedTuple):
    """Levels as points of their grid. Component i's are columns starts[i] up to starts[i + 1]."""

    next_states: Ints  # (states, 2) uint8
    sets: Ints  # (states,) uint8
    starts: Ints  # (r + 1,) int32
    centres: Ints  # (r,) uint16
    values: Ints  # (sets, levels) uint16
    costs: Ints  # (sets, levels) uint16
    commonest: Ints  # (r,) uint16: the value of each component's cheapest level in set 0
    price: int  # int32: the squared steps that one bit is worth

    @property
    def size_bytes(self) -> int:
        return sum(table.nbytes for table in self[:-1])

    def for_kernels(self) -> "NodeLevels":
        return NodeLevels._make([*map(kernel_input, self[:-1]), self.price])


class Levels(NamedTuple):
    next_states: Ints  # these two as in Trellis
    sets: Ints
    counts: Ints  # (r,): levels of each component, in either set. At least 2
    centres: Ints  # (r,): a level is even when it lies an even number of places from this one
    values: Floats  # (r, sets, most): rising
    costs: Floats  # (r, sets, most): −log2 of each level's chance
    price: float  # the squared error that one bit is worth

    @property
    def rank(self) -> int:
        return len(self.counts)

    @property
    def states(self) -> int:
        return len(self.sets)

    @property
    def grid(self) -> Grid:
        """All components have one step, since their squared errors are added."""
        lows = self.values[:, :, 0].min(axis=1)
        highs = self.values[np.arange(self.rank), :, self.counts - 1].max(axis=1)
        step = _GRID_SPAN * (highs - lows).max(initial=0) / _GRID_TOP or 1.0
        return Grid((lows + highs - step * _GRID_TOP) / 2, np.full(self.rank, step), _GRID_TOP)

    def for_node(self) -> NodeLevels:
        grid = self.grid
        components, places = np.nonzero(np.arange(self.values.shape[2]) < self.counts[:, None])
        steps = (self.values[components, :, places].T - grid.lowest[components]) / grid.step[components]
        values = np.rint(steps).astype(np.uint16)
        starts = np.cumsum([0, *self.counts], dtype=np.int32)
        return NodeLevels(
            next_states=self.next_states.astype(np.uint8),
            sets=self.sets.astype(np.uint8),
            starts=starts,
            centres=self.centres.astype(np.uint16),
            values=values,
            costs=np.rint(self.costs[components, :, places].T * 2**_COST_BITS).astype(np.uint16),
            commonest=values[0, starts[:-1] + self.costs[:, 0].argmin(axis=1)],
            price=min(round(self.price / grid.step[0] ** 2), 2**31 - 1) if self.rank else 0,
        )

    def for_kernels(self) -> "Levels":
        return Levels(
            next_states=kernel_input(self.next_states, np.int64),
            sets=kernel_input(self.sets, np.int64),
            counts=kernel_input(self.counts, np.int64),
            centres=kernel_input(self.centres, np.int64),
            values=kernel_input(self.values, np.float64),
            costs=kernel_input(self.costs, np.float64),
            price=float(self.price),
        )


class TrellisPaths(NamedTuple):
    """What was picked for each component of n vectors."""

    levels: Ints  # (n, r)
    sets: Ints  # (n, r)

    @classmethod
    def empty(cls, count: int, rank: int) -> "TrellisPaths":
        return cls(np.empty((count, rank), np.int32), np.empty((count, rank), np.int32))


class Workspace(NamedTuple):
    """The trellis seen from each state's two incoming branches, and room for one vector's search.

    A branch allows the levels of one set and one parity. These are a subset, numbered 2 × set + parity.
    """

    sources: Ints  # (states, 2): the state that each branch comes from
    subsets: Ints  # (states, 2): the subset that it allows
    nearest: Ints  # (r, 4): the nearest level in each subset
    penalties: Ints  # (4,): the squared error plus the priced bits of each, for the present component
    totals: Ints  # (r + 1, states): the least penalty of a path to each state, after so many components
    best_branches: Ints  # (r, states): the branch by which that path comes in

    @classmethod
    def of(cls, levels: NodeLevels) -> "Workspace":
        rank = len(levels.centres)
        states = len(levels.sets)
        incoming = np.argsort(levels.next_states.ravel(), kind="stable").reshape(states, 2)
        sources, parities = np.divmod(incoming, 2)
        totals = np.full((rank + 1, states), _UNREACHED)
        totals[0, 0] = 0
        return cls(
            sources=sources,
            subsets=2 * levels.sets[sources] + parities,
            nearest=np.empty((rank, 4), np.int64),
            penalties=np.empty(4, np.int64),
            totals=totals,
            best_branches=np.empty((rank, states), np.int64),
        )


def as_points(points: Ints) -> Ints:
    """The one kind of array that `find_paths` is compiled for."""
    return np.require(points, np.int64, ["C_CONTIGUOUS", "WRITEABLE"])


def search(levels: Levels, vectors: Floats) -> TrellisPaths:
    """The best path for the first r components of each vector."""
    node = levels.for_node().for_kernels()
    paths = TrellisPaths.empty(len(vectors), levels.rank)
    find_paths(node, Workspace.of(node), as_points(levels.grid.nearest(vectors)), node.price, paths)
    return paths


@compiled
def find_paths(levels: NodeLevels, work: Workspace, points: Ints, price: int, paths: TrellisPaths) -> None:
    """The Viterbi algorithm, for each point of the grid in turn. Penalties and totals take 64 bits."""
    rank, states = work.best_branches.shape
    for row in range(len(points)):
        for component in range(rank):
            # The two levels of a set that lie on either side of the value are its nearest even and odd ones.
            value = points[row, component]
            start = levels.starts[component]
            for level_set in range(len(levels.values)):
                below = 0
                span = levels.starts[component + 1] - start - 1
                while span > 1:  # a bisection with no branch to mispredict
                    half = span >> 1
                    below += half * (levels.values[level_set, start + below + half] <= value)
                    span -= half
                for level in range(below, below + 2):
                    subset = 2 * level_set + ((level ^ levels.centres[component]) & 1)
                    error = value - levels.values[level_set, start + level]
                    cost = levels.costs[level_set, start + level]
                    work.penalties[subset] = (error * error << _COST_BITS) + price * cost
                    work.nearest[component, subset] = level

            # Each state keeps the better of the two paths that come into it.
            for state in range(states):
                first = (
                    work.totals[component, work.sources[state, 0]] + work.penalties[work.subsets[state, 0]]
                )
                other = (
                    work.totals[component, work.sources[state, 1]] + work.penalties[work.subsets[state, 1]]
                )
                work.totals[component + 1, state] = min(first, other)
                work.best_branches[component, state] = other < first

        # Trace back from the best last state.
        state = 0
        for candidate in range(1, states):
            if work.totals[rank, candidate] < work.totals[rank, state]:
                state = candidate
        for component in range(rank - 1, -1, -1):
            branch = work.best_branches[component, state]
            subset = work.subsets[state, branch]
            paths.levels[row, component] = work.nearest[component, subset]
            paths.sets[row, component] = subset >> 1
            state = work.sources[state, branch]
