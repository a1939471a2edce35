"""An entropy-coded trellis quantiser for short vectors: its tables, and the loops that run it.

Each component has two interleaved sets of levels. The trellis state says which set is in use, and the
parity of the level that is picked moves the state on. Searching the whole path packs the cells closer
than rounding each component alone can. With a single state this is a plain scalar quantiser.
Runs of components share one Huffman code, which wastes far less than a code for each.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bytes, Floats, Ints
from wsn_sim.compiling import compiled
from wsn_sim.encoders.huffman import huffman
from wsn_sim.wire import MessageEnds
from wsn_sim.wire.ends import STOP

# Rows are states: the next state after an even level, after an odd one, and the set of levels in use.
SCALAR = np.array([[0, 0, 0]])
FOUR_STATES = np.array([[0, 2, 0], [2, 0, 0], [1, 3, 1], [3, 1, 1]])  # more gain nothing on short vectors
_RUN_SYMBOLS = 512
_RETREATS = 24


class Levels(NamedTuple):
    trellis: Ints  # (states, 3)
    counts: Ints  # (r,): levels of each component, in either set
    centres: Ints  # (r,): the level that counts as even
    values: Floats  # (r, sets, most): rising
    costs: Floats  # (r, sets, most): -log2 of each level's chance
    price: float  # the squared error that one bit is worth


class Runs(NamedTuple):
    firsts: Ints  # (runs + 1,): the components of run i are firsts[i] up to firsts[i + 1]
    offsets: Ints  # (runs + 1,): its symbols, likewise, in the tables below
    words: Ints  # (states, symbols): by the state in which the run is entered
    lengths: Ints
    trees: Ints  # (states, symbols, 2)


class _Search(NamedTuple):
    """The trellis seen from each state's two incoming branches, and room for one vector's search."""

    sources: Ints  # (states, 2)
    offers: Ints  # (states, 2): 2 × set + parity
    choices: Ints  # (r, 4): the nearest level for each offer
    penalties: Floats  # (4,)
    totals: Floats  # (r + 1, states)
    branches: Ints  # (r, states)

    @classmethod
    def of(cls, levels: Levels) -> "_Search":
        rank, states = len(levels.counts), len(levels.trellis)
        sources, parities = np.divmod(
            np.argsort(levels.trellis[:, :2].ravel(), kind="stable").reshape(-1, 2), 2
        )
        totals = np.full((rank + 1, states), np.inf)
        totals[0, 0] = 0
        offers = 2 * levels.trellis[sources, 2] + parities
        return cls(
            sources,
            offers,
            np.empty((rank, 4), np.int64),
            np.empty(4),
            totals,
            np.empty((rank, states), np.int64),
        )


def huffman_runs(levels: Levels) -> Runs:
    # Grouping from the end leaves no run that holds only near-certain components.
    firsts, size = [len(levels.counts)], _RUN_SYMBOLS + 1
    for component in reversed(range(len(levels.counts))):
        size *= levels.counts[component]
        if size > _RUN_SYMBOLS:
            firsts.append(component)
            size = levels.counts[component]
        firsts[-1] = component
    bounds, states = np.array(firsts[::-1]), len(levels.trellis)
    offsets = np.cumsum([0, *(levels.counts[first:end].prod() for first, end in pairwise(bounds))])
    words, lengths = np.zeros((2, states, offsets[-1]), np.int64)
    trees = np.zeros((states, offsets[-1], 2), np.int32)
    for (first, end), (start, stop) in zip(pairwise(bounds), pairwise(offsets), strict=True):
        state, rest, costs = (
            np.arange(states)[:, None],
            np.arange(stop - start),
            np.zeros((states, stop - start)),
        )
        for component in range(first, end):
            rest, level = np.divmod(rest, levels.counts[component])
            costs += levels.costs[component, levels.trellis[state, 2], level]
            state = levels.trellis[state, (level - levels.centres[component]) & 1]
        for entry, chances in enumerate(2.0**-costs):
            words[entry, start:stop], lengths[entry, start:stop], trees[entry, start:stop] = huffman(chances)
    return Runs(bounds, offsets, words, lengths, trees)


def search(levels: Levels, vectors: Floats) -> tuple[Ints, Ints]:
    """For each vector, the levels (n, r) with the least squared error plus priced bits, and their sets."""
    picked, sets = np.empty((2, len(vectors), len(levels.counts)), np.int32)
    _search(levels, _Search.of(levels), np.ascontiguousarray(vectors), levels.price, picked, sets)
    return picked, sets


def code_words(levels: Levels, runs: Runs, picked: Ints) -> tuple[Ints, Ints]:
    """The word and its length for each run of each row."""
    words, lengths = np.empty((2, len(picked), len(runs.firsts) - 1), np.int64)
    _code_words(levels, runs, picked, words, lengths)
    return words, lengths


def write(
    levels: Levels, runs: Runs, vectors: Floats, mean_bits: float, max_bits: int, credit: float
) -> tuple[Ints, Ints, float]:
    """Words and lengths that never overdraw: each message adds `mean_bits` to the credit and spends its own.

    A message that is too long is quantised again with dearer bits, and drawn towards the commonest vector.
    The last such retreat gives the same words for any vector, and `mean_bits` must cover them.
    """
    vectors, rank = np.ascontiguousarray(vectors), len(levels.counts)
    words, lengths = code_words(levels, runs, search(levels, vectors)[0])
    commonest = levels.values[np.arange(rank), 0, levels.costs[:, 0].argmin(axis=1)]
    room = _Search.of(levels), np.empty((1, rank)), np.empty((2, 1, rank), np.int32)
    credit = _keep_within(
        levels, runs, *room, commonest, vectors, words, lengths, mean_bits, max_bits, credit
    )
    return words, lengths, credit


def last_resort_bits(levels: Levels, runs: Runs) -> int:
    return int(write(levels, runs, np.zeros((1, len(levels.counts))), 0.0, 0, -1.0)[1].sum())


def read(levels: Levels, runs: Runs, data: Bytes) -> Floats:
    vectors = np.empty((len(data), len(levels.counts)))
    _read(levels, runs, np.ascontiguousarray(data), vectors)
    return vectors


def ends(levels: Levels, runs: Runs) -> MessageEnds:
    """The Huffman trees, with each leaf joined to the root of the tree that reads the next run."""
    starts = runs.offsets[:-1]
    shortest = np.minimum.reduceat(runs.lengths.min(axis=0), starts)
    longest = np.maximum.reduceat(runs.lengths.max(axis=0), starts)
    if np.array_equal(shortest, longest):
        return MessageEnds.fixed(int(longest.sum()))

    # Row i of a run's tree for entry state s becomes the automaton's state
    # states × offset + s × symbols + (symbols − 2 − i), so that the first root is state 0.
    # Each tree's spare last row is reached by nothing, and the very last stands for the message's end.
    states = len(levels.trellis)
    symbol_counts = np.diff(runs.offsets)
    final = states * runs.offsets[-1] - 1
    roots = states * starts[:, None] + np.arange(states) * symbol_counts[:, None]
    roots = np.vstack([roots, np.full(states, final)])
    branches = np.full((final + 1, 2), STOP, np.int32)
    for run, (start, symbols) in enumerate(zip(starts, symbol_counts, strict=True)):
        exits = _walk(levels, runs.firsts[run], runs.firsts[run + 1])[1]
        for state, root in enumerate(roots[run]):
            tree = runs.trees[state, start : start + symbols - 1][::-1]
            is_leaf = tree < 0
            targets = root + symbols - 2 - tree
            targets[is_leaf] = roots[run + 1, exits[state, -1 - tree[is_leaf]]]
            branches[root : root + symbols - 1] = targets
    return MessageEnds(np.zeros(len(branches), np.int32), branches)


def _walk(levels: Levels, first: int, end: int) -> tuple[Floats, Ints]:
    """For each entry state and each symbol of a run: its cost in bits, and the state that it leaves."""
    rest = np.arange(levels.counts[first:end].prod())
    state = np.arange(len(levels.trellis))[:, None]
    costs = np.zeros((len(state), len(rest)))
    for component in range(first, end):
        rest, level = np.divmod(rest, levels.counts[component])
        costs += levels.costs[component, levels.trellis[state, 2], level]
        state = levels.trellis[state, (level - levels.centres[component]) & 1]
    return costs, state


@compiled
def _search(levels: Levels, room: _Search, vectors: Floats, price: float, picked: Ints, sets: Ints) -> None:
    _, counts, centres, values, costs, _ = levels
    sources, offers, choices, penalties, totals, branches = room
    rank, states = branches.shape
    for row in range(len(vectors)):
        for component in range(rank):
            value = vectors[row, component]
            for subset in range(values.shape[1]):
                below, span = 0, counts[component] - 1
                while span > 1:
                    half = span >> 1
                    below += half * (values[component, subset, below + half] <= value)
                    span -= half
                for level in range(below, below + 2):
                    offer = 2 * subset + ((level - centres[component]) & 1)
                    error = value - values[component, subset, level]
                    penalties[offer] = error * error + price * costs[component, subset, level]
                    choices[component, offer] = level
            for state in range(states):
                first = totals[component, sources[state, 0]] + penalties[offers[state, 0]]
                second = totals[component, sources[state, 1]] + penalties[offers[state, 1]]
                totals[component + 1, state] = min(first, second)
                branches[component, state] = second < first
        state = 0
        for other in range(1, states):
            if totals[rank, other] < totals[rank, state]:
                state = other
        for component in range(rank - 1, -1, -1):
            offer = offers[state, branches[component, state]]
            picked[row, component], sets[row, component] = choices[component, offer], offer >> 1
            state = sources[state, branches[component, state]]


@compiled
def _code_words(levels: Levels, runs: Runs, picked: Ints, words: Ints, lengths: Ints) -> None:
    for row in range(len(picked)):
        state = 0
        for run in range(words.shape[1]):
            entry, symbol, place = state, runs.offsets[run], 1
            for component in range(runs.firsts[run], runs.firsts[run + 1]):
                symbol += place * picked[row, component]
                place *= levels.counts[component]
                state = levels.trellis[state, (picked[row, component] - levels.centres[component]) & 1]
            words[row, run], lengths[row, run] = runs.words[entry, symbol], runs.lengths[entry, symbol]


@compiled
def _keep_within(
    levels: Levels,
    runs: Runs,
    room: _Search,
    nearer: Floats,
    found: Ints,
    commonest: Floats,
    vectors: Floats,
    words: Ints,
    lengths: Ints,
    mean_bits: float,
    max_bits: int,
    credit: float,
) -> float:
    for row in range(len(vectors)):
        credit += mean_bits
        for stage in range(1, _RETREATS + 2):
            length = 0
            for run in range(lengths.shape[1]):
                length += lengths[row, run]
            if length <= min(credit, max_bits) or stage > _RETREATS:
                credit -= length
                break
            kept = 1 - (stage / _RETREATS) ** 2.5
            for component in range(len(commonest)):
                nearer[0, component] = kept * vectors[row, component] + (1 - kept) * commonest[component]
            _search(levels, room, nearer, levels.price * 1.25**stage, found[0], found[1])
            _code_words(levels, runs, found[0], words[row : row + 1], lengths[row : row + 1])
    return credit


@compiled
def _read(levels: Levels, runs: Runs, data: Bytes, vectors: Floats) -> None:
    for row in range(len(data)):
        state = at = 0
        for run in range(len(runs.firsts) - 1):
            node = runs.offsets[run + 1] - runs.offsets[run] - 2
            while node >= 0:
                bit = data[row, at >> 3] >> (7 - (at & 7)) & 1 if at >> 3 < data.shape[1] else 0
                node, at = runs.trees[state, runs.offsets[run] + node, bit], at + 1
            rest = -1 - node
            for component in range(runs.firsts[run], runs.firsts[run + 1]):
                rest, level = divmod(rest, levels.counts[component])
                vectors[row, component] = levels.values[component, levels.trellis[state, 2], level]
                state = levels.trellis[state, (level - levels.centres[component]) & 1]
