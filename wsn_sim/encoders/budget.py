"""A code for vectors that keeps within a budget of bits: a cap on the mean message, and one on each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.compiling import compiled
from wsn_sim.encoders.lloyd_max import fixed_length
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.trellis import Levels, TrellisPaths, Workspace, as_vectors, find_paths
from wsn_sim.encoders.trellis_design import TRIAL_ROWS, entropy_coded
from wsn_sim.encoders.trellis_words import Runs, Words, find_words, huffman_runs, message_ends, read
from wsn_sim.wire import MessageEnds

# Entropy coding always wins with enough bits to average over, and room for the messages' lengths to vary.
_AMPLE_MEAN_BITS = 10
_AMPLE_MAX_OVER_MEAN = 1.5

# A message that is too long is quantised again, in retreats that each give up a little more.
_RETREATS = 24
_PRICE_RISE = 1.25  # of a bit, at each retreat
_SHRINK_POWER = 2.5  # above 1, so that the first retreats hardly move the vector, and rely on the price

# What a node needs, for reports.
_LEVEL_BYTES = 8  # a level and its cost, in single precision
_PRICING_OPERATIONS = 8  # two levels' errors, squared, with their priced costs added
_STATE_OPERATIONS = 3  # two additions and a comparison


@dataclass(frozen=True)
class BudgetCode:
    """A quantiser and a prefix code for the first `rank` components of a vector."""

    levels: Levels
    runs: Runs
    mean_bits: float
    max_bits: int

    @property
    def rank(self) -> int:
        return self.levels.rank

    @property
    def table_bytes(self) -> int:
        """Each level with its cost, and each word with a byte for its length."""
        level_count = int(self.levels.counts.sum()) * self.levels.values.shape[1]
        word_bytes = (int(self.runs.lengths.max(initial=0)) + 7) // 8 + 1
        return level_count * _LEVEL_BYTES + self.runs.words.size * word_bytes

    @property
    def operations(self) -> int:
        """For each component: a bisection and the pricing in each set, and one step of the path search."""
        each_set = np.ceil(np.log2(self.levels.counts)) + _PRICING_OPERATIONS
        sets = self.levels.values.shape[1]
        return int(each_set.sum()) * sets + _STATE_OPERATIONS * self.levels.states * self.rank

    def pack(self, vectors: Floats, credit: float) -> tuple[Messages, float]:
        """Messages for vectors (n, R ≥ rank), and the credit of bits that is left for the next ones.

        Each message adds `mean_bits` to the credit and spends its own length, and none overdraws.
        """
        words, credit = _write(self.levels, self.runs, vectors, self.mean_bits, self.max_bits, credit)
        return Messages.from_fields(words.values, words.lengths), credit

    def unpack(self, messages: Received) -> Floats:
        """The vectors (n, rank)."""
        return read(self.levels, self.runs, messages.data)

    def ends(self) -> MessageEnds:
        """How a reader of frames finds where one of these messages ends."""
        return message_ends(self.levels, self.runs)

    def squared_error(self, vectors: Floats) -> float:
        """In all, across a perfect link. The components that are not sent are taken as 0."""
        messages, _ = self.pack(vectors, 0.0)
        decoded = self.unpack(messages.received(np.arange(len(vectors))))
        sent_error = ((vectors[:, : self.rank] - decoded) ** 2).sum()
        return float(sent_error + (vectors[:, self.rank :] ** 2).sum())


def budget_code(vectors: Floats, mean_bits: float, max_bits: int) -> BudgetCode:
    """The better of a fixed-length and an entropy code, for sample vectors of falling variance and mean 0."""
    mean_bits = float(min(mean_bits, max_bits))
    variable = _variable_length_code(vectors, mean_bits, max_bits)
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
    return BudgetCode(levels, huffman_runs(levels), mean_bits=float(length), max_bits=length)


def _variable_length_code(vectors: Floats, mean_bits: float, max_bits: int) -> BudgetCode | None:
    """None where there is nothing to send, or no such code could promise to keep the caps."""
    if not vectors.any() or mean_bits <= 1:
        return None
    levels, runs = entropy_coded(vectors, mean_bits)
    # With a debt, a message goes through every retreat. The last gives the same words for any vector.
    last_resort, _ = _write(levels, runs, np.zeros((1, levels.rank)), mean_bits=0.0, max_bits=0, credit=-1.0)
    if last_resort.lengths.sum() > mean_bits:
        return None
    return BudgetCode(levels, runs, mean_bits, min(max_bits, runs.longest_bits))


class _Retreat(NamedTuple):
    """Room to quantise one vector again."""

    commonest: Floats  # (r,): the vector of each component's cheapest level
    vector: Floats  # (1, r)
    path: TrellisPaths
    words: Words


def _write(
    levels: Levels, runs: Runs, vectors: Floats, mean_bits: float, max_bits: int, credit: float
) -> tuple[Words, float]:
    levels = levels.for_kernels()
    runs = runs.for_kernels()
    vectors = as_vectors(vectors)
    work = Workspace.of(levels)
    paths = TrellisPaths.empty(len(vectors), levels.rank)
    words = Words.empty(len(vectors), runs)
    find_paths(levels, work, vectors, levels.price, paths)
    find_words(levels, runs, paths, words)

    retreat = _Retreat(
        commonest=levels.values[np.arange(levels.rank), 0, levels.costs[:, 0].argmin(axis=1)],
        vector=np.empty((1, levels.rank)),
        path=TrellisPaths.empty(1, levels.rank),
        words=Words.empty(1, runs),
    )
    credit = _keep_within_caps(
        levels, runs, work, retreat, vectors, words, float(mean_bits), int(max_bits), float(credit)
    )
    return words, credit


@compiled
def _keep_within_caps(
    levels: Levels,
    runs: Runs,
    work: Workspace,
    retreat: _Retreat,
    vectors: Floats,
    words: Words,
    mean_bits: float,
    max_bits: int,
    credit: float,
) -> float:
    """Replace the words of each message that is too long, and return the credit that is left.

    Retreat t of T raises the price of a bit by _PRICE_RISE ** t, and quantises k z + (1 − k) c in place of
    the vector z, where c is the commonest vector and k = 1 − (t / T) ** _SHRINK_POWER.
    """
    for row in range(len(vectors)):
        credit += mean_bits
        length = 0
        for run in range(words.lengths.shape[1]):
            length += words.lengths[row, run]
        for stage in range(1, _RETREATS + 1):
            if length <= min(credit, max_bits):
                break
            kept = 1 - (stage / _RETREATS) ** _SHRINK_POWER
            for component, commonest in enumerate(retreat.commonest):
                retreat.vector[0, component] = kept * vectors[row, component] + (1 - kept) * commonest
            find_paths(levels, work, retreat.vector, levels.price * _PRICE_RISE**stage, retreat.path)
            find_words(levels, runs, retreat.path, retreat.words)
            length = 0
            for run in range(words.lengths.shape[1]):
                words.values[row, run] = retreat.words.values[0, run]
                words.lengths[row, run] = retreat.words.lengths[0, run]
                length += words.lengths[row, run]
        credit -= length
    return credit
