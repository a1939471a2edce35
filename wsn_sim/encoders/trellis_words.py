"""The bits that name a path through the trellis.

A Huffman code wastes up to a bit on each word, so a run of neighbouring components shares one word.
A run's symbol is its components' levels as one mixed-radix number, with the first component lowest.
Its chance depends on the state in which the run is entered, so each run has a code for each state.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bytes, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.encoders.huffman import huffman
from wsn_sim.encoders.trellis import Levels, NodeLevels, TrellisPaths
from wsn_sim.wire.bits import bit_at, int64
from wsn_sim.wire.ends import STOP, MessageEnds

MOST_RUN_SYMBOLS = 512  # bounds a node's tables. A component with more levels is a run by itself


class NodeWords(NamedTuple):
    """The word for symbol y of run i, entered in state s, is at starts[i, s] + y. States may share a code."""

    firsts: Ints  # (runs + 1,) uint16: as in Runs
    starts: Ints  # (runs, states) int32
    values: Ints  # uint16: a word that is longer than that begins with zeros
    lengths: Ints  # uint8

    @property
    def size_bytes(self) -> int:
        return sum(table.nbytes for table in self)

    def for_kernels(self) -> "NodeWords":
        return NodeWords._make(map(kernel_input, self))


class Runs(NamedTuple):
    firsts: Ints  # (runs + 1,): the components of run i are firsts[i] up to firsts[i + 1]
    offsets: Ints  # (runs + 1,): its symbols, likewise, in the tables below
    lengths: Ints  # (states, symbols): these two as in HuffmanCode, by the state in which a run is entered
    trees: Ints  # (states, symbols, 2)
    words: NodeWords

    @property
    def shortest_bits(self) -> int:
        """No message is shorter."""
        return int(np.minimum.reduceat(self.lengths.min(axis=0), self.offsets[:-1]).sum())

    @property
    def longest_bits(self) -> int:
        """No message is longer."""
        return int(np.maximum.reduceat(self.lengths.max(axis=0), self.offsets[:-1]).sum())

    def for_kernels(self) -> "Runs":
        return Runs(
            firsts=kernel_input(self.firsts, np.int64),
            offsets=kernel_input(self.offsets, np.int64),
            lengths=kernel_input(self.lengths, np.int64),
            trees=kernel_input(self.trees, np.int32),
            words=self.words.for_kernels(),
        )


class Words(NamedTuple):
    """n messages, as a code word for each run."""

    values: Ints  # (n, runs)
    lengths: Ints  # (n, runs)

    @classmethod
    def empty(cls, count: int, runs: Runs | NodeWords) -> "Words":
        shape = count, len(runs.firsts) - 1
        return cls(np.empty(shape, np.int64), np.empty(shape, np.int64))


class _Symbols(NamedTuple):
    """Each symbol of one run, by the state in which the run is entered."""

    costs: Floats  # (states, symbols): −log2 of its chance
    exit_states: Ints  # (states, symbols)


def huffman_runs(levels: Levels, most_symbols: int) -> Runs:
    firsts = _run_firsts(levels.counts, most_symbols)
    offsets = np.cumsum([0, *(levels.counts[first:end].prod() for first, end in pairwise(firsts))])
    lengths = np.zeros((levels.states, offsets[-1]), np.int64)
    trees = np.zeros((*lengths.shape, 2), np.int32)
    starts = np.zeros((len(firsts) - 1, levels.states), np.int32)
    node_values: list[int] = []
    node_lengths: list[int] = []
    for run, (start, stop) in enumerate(pairwise(offsets)):
        costs = _symbols(levels, firsts[run], firsts[run + 1]).costs
        for state in range(levels.states):
            # The first run is only ever entered in state 0.
            alike = 0 if run == 0 else int((costs == costs[state]).all(axis=1).argmax())
            if alike < state:
                lengths[state, start:stop] = lengths[alike, start:stop]
                trees[state, start:stop] = trees[alike, start:stop]
                starts[run, state] = starts[run, alike]
                continue
            code = huffman(2.0 ** -costs[state])
            lengths[state, start:stop] = code.lengths
            trees[state, start:stop] = code.tree
            starts[run, state] = len(node_values)
            node_values += code.words.tolist()
            node_lengths += code.lengths.tolist()
    words = NodeWords(
        firsts.astype(np.uint16), starts, np.array(node_values, np.uint16), np.array(node_lengths, np.uint8)
    )
    return Runs(firsts, offsets, lengths, trees, words)


def _run_firsts(counts: Ints, most_symbols: int) -> Ints:
    """Grouping from the end leaves no run that holds only near-certain components."""
    firsts = [len(counts)]
    symbols = most_symbols + 1  # so that the last component starts a run
    for component in reversed(range(len(counts))):
        symbols *= counts[component]
        if symbols > most_symbols:
            firsts.append(component)
            symbols = counts[component]
        else:
            firsts[-1] = component
    return np.array(firsts[::-1])


def _symbols(levels: Levels, first: int, end: int) -> _Symbols:
    """Of the run of components `first` up to `end`."""
    digits = np.arange(levels.counts[first:end].prod())
    states = np.arange(levels.states)[:, None]
    costs = np.zeros((levels.states, len(digits)))
    for component in range(first, end):
        digits, level = np.divmod(digits, levels.counts[component])
        costs += levels.costs[component, levels.sets[states], level]
        states = levels.next_states[states, (level - levels.centres[component]) & 1]
    return _Symbols(costs, exit_states=states)


def code_words(levels: Levels, runs: Runs, paths: TrellisPaths) -> Words:
    words = Words.empty(len(paths.levels), runs)
    find_words(levels.for_node().for_kernels(), runs.words.for_kernels(), paths, words)
    return words


def read(levels: Levels, runs: Runs, data: Bytes) -> Floats:
    """The vectors (n, r) that the messages at the start of `data` (n, width) name."""
    vectors = np.empty((len(data), levels.rank))
    _read(levels.for_kernels(), runs.for_kernels(), kernel_input(data, np.uint8), vectors)
    return vectors


def message_ends(levels: Levels, runs: Runs) -> MessageEnds:
    """The Huffman trees as one automaton: each leaf leads to the root of the tree that reads the next run."""
    if runs.shortest_bits == runs.longest_bits:
        return MessageEnds.fixed(runs.longest_bits)

    # The trees lie end to end, by run and then by state, each turned round so that its root comes first.
    forks = np.diff(runs.offsets) - 1
    tree_sizes = np.repeat(forks, levels.states)
    final = tree_sizes.sum()
    roots = (np.cumsum(tree_sizes) - tree_sizes).reshape(len(forks), levels.states)
    next_roots = np.vstack([roots[1:], np.full(levels.states, final)])

    branches = np.full((final + 1, 2), STOP, np.int32)
    for run, start in enumerate(runs.offsets[:-1]):
        exit_states = _symbols(levels, runs.firsts[run], runs.firsts[run + 1]).exit_states
        for state, root in enumerate(roots[run]):
            tree = runs.trees[state, start : start + forks[run]][::-1]
            targets = root + forks[run] - 1 - tree
            is_leaf = tree < 0
            symbols = -1 - tree[is_leaf]
            targets[is_leaf] = next_roots[run, exit_states[state, symbols]]
            branches[root : root + forks[run]] = targets
    return MessageEnds(skips=np.zeros(len(branches), np.int32), branches=branches)


@compiled
def find_words(levels: NodeLevels, runs: NodeWords, paths: TrellisPaths, words: Words) -> None:
    for row in range(len(paths.levels)):
        state = 0
        for run in range(len(runs.firsts) - 1):
            place = runs.starts[run, state]
            place_value = 1
            for component in range(runs.firsts[run], runs.firsts[run + 1]):
                level = paths.levels[row, component]
                place += place_value * level
                place_value *= levels.starts[component + 1] - levels.starts[component]
                state = levels.next_states[state, (level ^ levels.centres[component]) & 1]
            words.values[row, run] = runs.values[place]
            words.lengths[row, run] = runs.lengths[place]


@compiled
def _read(levels: Levels, runs: Runs, data: Bytes, vectors: Floats) -> None:
    for row in range(len(data)):
        message = data[row]
        state = 0
        at = int64(0)
        for run in range(len(runs.firsts) - 1):
            start = runs.offsets[run]
            entry = runs.offsets[run + 1] - start - 2  # the root
            while entry >= 0:
                entry = runs.trees[state, start + entry, bit_at(message, at)]
                at += 1
            digits = -1 - entry
            for component in range(runs.firsts[run], runs.firsts[run + 1]):
                digits, level = divmod(digits, levels.counts[component])
                vectors[row, component] = levels.values[component, levels.sets[state], level]
                state = levels.next_states[state, (level - levels.centres[component]) & 1]
