"""A code for vectors that keeps within a budget of bits: a cap on the mean message, and one on each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled, inner
from wsn_sim.encoders.grid import Grid
from wsn_sim.encoders.lloyd_max import fixed_length
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.trellis import Levels, NodeLevels, TrellisPaths, Workspace, as_points, find_paths
from wsn_sim.encoders.trellis_design import TRIAL_ROWS, entropy_coded
from wsn_sim.encoders.trellis_words import (
    MOST_RUN_SYMBOLS,
    NodeWords,
    Runs,
    Words,
    find_words,
    huffman_runs,
    message_ends,
    read,
)
from wsn_sim.wire import MessageEnds

# Entropy coding always wins with enough bits to average over, and room for the messages' lengths to vary.
_AMPLE_MEAN_BITS = 10
_AMPLE_MAX_OVER_MEAN = 1.5

_BIT_CREDIT = 1 << 8  # units of credit that a bit spends
_MOST_CREDIT = 1 << 30

# A message that is too long is quantised again, in retreats that each give up a little more. Retreat t of T
# raises the price of a bit by 1.25 ** t, and quantises k z + (1 − k) c in place of the vector z, where c is
# the commonest vector. With k = 1 − (t / T) ** 2.5, the first retreats hardly move z, and rely on the price.
_RETREATS = np.arange(1, 25)
_FRACTION_BITS = 12
_WHOLE = 1 << _FRACTION_BITS
_PRICE_RISES = np.rint(_WHOLE * 1.25**_RETREATS).astype(np.int64)
_KEPT_SHARES = np.rint(_WHOLE * (1 - (_RETREATS / _RETREATS[-1]) ** 2.5)).astype(np.int64)

# What a node needs, for reports.
_PRICING_OPERATIONS = 8  # two levels' errors, squared, with their priced costs added
_STATE_OPERATIONS = 3  # two additions and a comparison


@dataclass(frozen=True)
class BudgetCode:
    """A quantiser and a prefix code for the first `rank` components of a vector."""

    levels: Levels
    runs: Runs
    mean_bits: float
    max_bits: int
    node_levels: NodeLevels

    @classmethod
    def of(cls, levels: Levels, runs: Runs, mean_bits: float, max_bits: int) -> "BudgetCode":
        return cls(levels, runs, mean_bits, min(max_bits, runs.longest_bits), levels.for_node())

    @property
    def grid(self) -> Grid:
        return self.levels.grid

    @property
    def earned(self) -> int:
        """The credit that each message brings."""
        return int(min(self.mean_bits, self.max_bits) * _BIT_CREDIT)

    @property
    def rank(self) -> int:
        return self.levels.rank

    @property
    def table_bytes(self) -> int:
        return self.node_levels.size_bytes + self.runs.words.size_bytes

    @property
    def operations(self) -> int:
        """For each component: a bisection and the pricing in each set, and one step of the path search."""
        each_set = np.ceil(np.log2(self.levels.counts)) + _PRICING_OPERATIONS
        sets = self.levels.values.shape[1]
        return int(each_set.sum()) * sets + _STATE_OPERATIONS * self.levels.states * self.rank

    def fields(self, vectors: Floats) -> Ints:
        """The points of the grid (n, rank) for vectors (n, R ≥ rank)."""
        return self.grid.nearest(vectors)

    def pack(self, points: Ints, credit: int) -> tuple[Messages, int]:
        """Messages for points of the grid, and the credit that is left for the next ones.

        Each message adds `mean_bits` to the credit and spends its own length, and none overdraws.
        """
        words, credit = _write(self.node_levels, self.runs.words, points, self.earned, self.max_bits, credit)
        return Messages.from_fields(words.values, words.lengths), credit

    def unpack(self, messages: Received) -> Floats:
        """The vectors (n, rank)."""
        return read(self.levels, self.runs, messages.data)

    def ends(self) -> MessageEnds:
        """How a reader of frames finds where one of these messages ends."""
        return message_ends(self.levels, self.runs)

    def squared_error(self, vectors: Floats) -> float:
        """In all, across a perfect link. The components that are not sent are taken as 0."""
        messages, _ = self.pack(self.fields(vectors), 0)
        decoded = self.unpack(messages.received(np.arange(len(vectors))))
        sent_error = ((vectors[:, : self.rank] - decoded) ** 2).sum()
        return float(sent_error + (vectors[:, self.rank :] ** 2).sum())


def budget_code(
    vectors: Floats, mean_bits: float, max_bits: int, run_symbols: int = MOST_RUN_SYMBOLS
) -> BudgetCode:
    """The better of a fixed-length and an entropy code, for sample vectors of falling variance and mean 0."""
    mean_bits = float(min(mean_bits, max_bits))
    variable = _variable_length_code(vectors, mean_bits, max_bits, run_symbols)
    if variable is None:
        return _fixed_length_code(vectors, int(mean_bits))
    if mean_bits >= _AMPLE_MEAN_BITS and max_bits >= _AMPLE_MAX_OVER_MEAN * mean_bits:
        return variable
    fixed = _fixed_length_code(vectors, int(mean_bits))
    trial = vectors[:TRIAL_ROWS]
    return variable if variable.squared_error(trial) < fixed.squared_error(trial) else fixed


def _fixed_length_code(vectors: Floats, bits: int) -> BudgetCode:
    levels = fixed_length(vectors, bits)
    length = int(np.log2(levels.counts).sum())
    # Words of whole bits gain nothing from being joined in runs.
    return BudgetCode.of(levels, huffman_runs(levels, most_symbols=1), float(length), length)


def _variable_length_code(
    vectors: Floats, mean_bits: float, max_bits: int, run_symbols: int
) -> BudgetCode | None:
    """None where there is nothing to send, or no such code could promise to keep the caps."""
    if not vectors.any() or mean_bits <= 1:
        return None
    code = BudgetCode.of(*entropy_coded(vectors, mean_bits, run_symbols), mean_bits, max_bits)
    # With no credit, a message takes the last retreat, which gives the same words for any vector.
    anything = np.zeros((1, code.rank), np.int64)
    last_resort, _ = _write(code.node_levels, code.runs.words, anything, earned=0, max_bits=0, credit=0)
    return code if last_resort.lengths.sum() <= mean_bits else None


class _Retreat(NamedTuple):
    """Room to quantise one vector again."""

    point: Ints  # (1, r)
    path: TrellisPaths
    words: Words


def _write(
    levels: NodeLevels, runs: NodeWords, points: Ints, earned: int, max_bits: int, credit: int
) -> tuple[Words, int]:
    levels = levels.for_kernels()
    runs = runs.for_kernels()
    points = as_points(points)
    count, rank = points.shape
    work = Workspace.of(levels)
    paths = TrellisPaths.empty(count, rank)
    words = Words.empty(count, runs)
    find_paths(levels, work, points, levels.price, paths)
    find_words(levels, runs, paths, words)

    retreat = _Retreat(np.empty((1, rank), np.int64), TrellisPaths.empty(1, rank), Words.empty(1, runs))
    return words, _keep_within_caps(levels, runs, work, retreat, points, words, earned, max_bits, credit)


@compiled
def _keep_within_caps(
    levels: NodeLevels,
    runs: NodeWords,
    work: Workspace,
    retreat: _Retreat,
    points: Ints,
    words: Words,
    earned: int,
    max_bits: int,
    credit: int,
) -> int:
    """Replace the words of each message that is too long, and return the credit that is left."""
    for row in range(len(points)):
        credit = min(credit + earned, _MOST_CREDIT)
        most_bits = min(credit // _BIT_CREDIT, max_bits)
        if _length(words, row) > most_bits:
            _retreat(levels, runs, work, retreat, points[row], most_bits, words, row)
        credit -= _length(words, row) * _BIT_CREDIT
    return credit


@inner
def _retreat(
    levels: NodeLevels,
    runs: NodeWords,
    work: Workspace,
    retreat: _Retreat,
    point: Ints,
    most_bits: int,
    words: Words,
    row: int,
) -> None:
    """Take the first retreat that fits. The last always does."""
    for stage in range(len(_KEPT_SHARES)):
        kept = _KEPT_SHARES[stage]
        for component, commonest in enumerate(levels.commonest):
            mixed = kept * point[component] + (_WHOLE - kept) * commonest
            retreat.point[0, component] = mixed >> _FRACTION_BITS
        price = levels.price * _PRICE_RISES[stage] >> _FRACTION_BITS  # in 64 bits
        find_paths(levels, work, retreat.point, price, retreat.path)
        find_words(levels, runs, retreat.path, retreat.words)
        if _length(retreat.words, 0) <= most_bits:
            break
    for run in range(words.lengths.shape[1]):
        words.values[row, run] = retreat.words.values[0, run]
        words.lengths[row, run] = retreat.words.lengths[0, run]


@inner
def _length(words: Words, row: int) -> int:
    length = 0
    for run in range(words.lengths.shape[1]):
        length += words.lengths[row, run]
    return length
