"""Levels for an entropy-coded trellis quantiser whose messages have a given mean length.

Every component starts with the same even grid, since at a given rate the squared error is least when all
components that are sent have the same error (reverse water-filling: Cover and Thomas 2006, section 10.3.3).
One number, the half step Δ, sets that grid: one set has the even multiples of Δ, and the other the odd
multiples and zero. The design then takes three steps, each on sample vectors (n, R):

1. Guess Δ from the rate that normal components of these spreads σ would have.
2. Correct Δ by the entropy that the quantiser really has, refitting its levels and costs to their use.
3. Build the Huffman codes, and trim the price of a bit until their mean length is right.

The constants with no derivation were set by trial. They change how near the best a design comes, and never
whether it keeps to its caps, which BudgetCode enforces on each message.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.trellis import FOUR_STATES, Levels, TrellisPaths, search
from wsn_sim.encoders.trellis_words import Runs, code_words, huffman_runs

MOST_LEVELS = 2048  # of one component, which bounds a node's tables
TRIAL_ROWS = 2048  # of the sample: enough to compare two quantisers
_SLACK_BITS = 0.07  # aiming a little under the cap builds the credit that long messages draw on

# The grid. Lengths are in half steps.
_FAINTEST = 0.52  # about the quantiser's own error, so a component with less spread is not worth sending
_PRICE = 0.25  # of a bit, in squared half steps
_REACH = 1.1  # the grid goes this far beyond the sample's range
_FINEST_MARGIN = 0.8  # of the widest range over MOST_LEVELS. With _REACH, that leaves about 1,400 levels
_NORMAL_BITS = 0.72  # 1 / (2 ln 2): a normal variable z costs this many bits more for each unit of z² / σ²
_DEAREST_BITS = 12  # no level starts dearer, so that the first search can still pick the far ones

# Step 1. A normal variable in fine cells of width 2Δ takes log2(σ / cΔ) bits, with c = 2 / √(2πe) = 0.48.
_SPREAD_OF_NO_BITS = 0.47  # c, as used for cells that are not fine
_GUESSES = 400

# Step 2.
_STEP_ROUNDS = 8
_REFITS_EACH_ROUND = 3
_STEP_TOLERANCE_BITS = 0.06
_HUFFMAN_WASTE_BITS = 0.04  # times √rank: how far the words' mean length lies above the entropy
_RESPONSIVE_SPREAD = 0.6  # a component with more spread gives up about a bit when Δ doubles

# Step 3.
_PRICE_ROUNDS = 5
_PRICE_TOLERANCE_BITS = _SLACK_BITS / 3
_PRICE_GAIN = 3  # the price doubles this many times for each √rank bits too many
_PRICE_FACTORS = (0.6, 1.7)  # the least and the most by which one round changes it

# Refitting.
_ANCHOR_USES = 4  # a level's old value counts as this many vectors, so that rare levels move little
_PRIOR_USES = 0.3  # added to each level's count, so that unused ones stay in reach


class _Sample(NamedTuple):
    """Sample vectors (n, R), and the extent of each component."""

    vectors: Floats
    spreads: Floats
    least: Floats
    most: Floats

    @classmethod
    def of(cls, vectors: Floats) -> "_Sample":
        columns = np.ascontiguousarray(vectors.T)
        return cls(vectors, columns.std(axis=1), columns.min(axis=1), columns.max(axis=1))

    def half_steps(self) -> Floats:
        """The values of Δ to consider: from the finest that the tables allow, to one that sends nothing."""
        widest = np.maximum(self.most - self.least, np.abs(self.most)).max()
        finest = _FINEST_MARGIN * widest / MOST_LEVELS
        return np.geomspace(finest, max(self.spreads[0] / _FAINTEST, finest), _GUESSES)


class _Refit(NamedTuple):
    levels: Levels
    entropy_bits: float  # of a vector


def entropy_coded(vectors: Floats, mean_bits: float, run_symbols: int) -> tuple[Levels, Runs]:
    """For sample vectors of falling variance and mean 0."""
    sample = _Sample.of(vectors)
    goal_bits = mean_bits - _SLACK_BITS
    levels, can_be_finer = _fit_half_step(sample, goal_bits)
    return _fit_price(levels, vectors, goal_bits, can_be_finer, run_symbols)


def _fit_half_step(sample: _Sample, goal_bits: float) -> tuple[Levels, bool]:
    """Steps 1 and 2. Also says whether the tables have room for a finer grid."""
    half_steps = sample.half_steps()
    finest = half_steps[0]
    coarsest = half_steps[-1]
    normal_bits = np.log2(np.maximum(sample.spreads / (_SPREAD_OF_NO_BITS * half_steps[:, None]), 1))
    half_step = half_steps[np.argmin(np.abs(normal_bits.sum(axis=1) - goal_bits))]

    trial = sample.vectors[:TRIAL_ROWS]
    for _ in range(_STEP_ROUNDS):
        levels = _grid(sample, half_step)
        for _ in range(_REFITS_EACH_ROUND):
            levels, entropy_bits = _refitted(levels, trial, search(levels, trial))
        excess_bits = entropy_bits + _HUFFMAN_WASTE_BITS * levels.rank**0.5 - goal_bits
        responsive = max((sample.spreads > _RESPONSIVE_SPREAD * half_step).sum(), 1)
        wanted = half_step * 2 ** (excess_bits / responsive)
        is_stuck = half_step == finest and wanted < finest
        if abs(excess_bits) < _STEP_TOLERANCE_BITS or is_stuck:
            break
        half_step = float(np.clip(wanted, finest, coarsest))
    return levels, half_step != finest


def _fit_price(
    levels: Levels, vectors: Floats, goal_bits: float, can_be_finer: bool, run_symbols: int
) -> tuple[Levels, Runs]:
    """Step 3. Dearer bits draw vectors to the commoner levels, whose words are shorter."""
    levels = _refitted(levels, vectors, search(levels, vectors)).levels
    runs = huffman_runs(levels, run_symbols)
    for _ in range(_PRICE_ROUNDS):
        paths = search(levels, vectors)
        excess_bits = code_words(levels, runs, paths).lengths.sum() / len(vectors) - goal_bits
        if abs(excess_bits) < _PRICE_TOLERANCE_BITS or (excess_bits < 0 and not can_be_finer):
            break
        factor = np.clip(2 ** (_PRICE_GAIN * excess_bits / levels.rank**0.5), *_PRICE_FACTORS)
        levels = _refitted(levels, vectors, paths).levels._replace(price=float(levels.price * factor))
        runs = huffman_runs(levels, run_symbols)
    return levels, runs


def _grid(sample: _Sample, half_step: float) -> Levels:
    """Evenly spaced levels, with the costs that they would have for normal components."""
    rank = max(int((sample.spreads > _FAINTEST * half_step).sum()), 1)

    def levels_out_to(ends: Floats) -> Floats:
        return np.floor(_REACH * np.abs(ends[:rank]) / (2 * half_step)) + 1

    below = levels_out_to(sample.least).astype(np.int64)
    above = levels_out_to(sample.most).astype(np.int64)
    counts = below + above + 1
    numbers = np.arange(counts.max()) - below[:, None]
    values = half_step * np.stack([2 * numbers, 2 * numbers - np.sign(numbers)], axis=1)
    # Rounding to cells of width 2Δ adds (2Δ)² / 12 to the variance.
    variances = sample.spreads[:rank, None, None] ** 2 + half_step**2 / 3
    return Levels(
        next_states=FOUR_STATES.next_states,
        sets=FOUR_STATES.sets,
        counts=counts,
        centres=below,
        values=values,
        costs=np.minimum(_NORMAL_BITS * values**2 / variances, _DEAREST_BITS),
        price=float(_PRICE * half_step**2),
    )


def _refitted(levels: Levels, vectors: Floats, paths: TrellisPaths) -> _Refit:
    """One round of Chou, Lookabaugh and Gray (1989): levels at their cells' means, costs from their use."""
    shape = levels.values.shape
    rank, sets, most = shape
    cells = ((sets * np.arange(rank) + paths.sets) * most + paths.levels).ravel()
    uses = np.bincount(cells, minlength=levels.values.size).reshape(shape)
    sums = np.bincount(cells, vectors[:, :rank].ravel(), levels.values.size).reshape(shape)

    counts = levels.counts[:, None, None]
    means = (sums + _ANCHOR_USES * levels.values) / (uses + _ANCHOR_USES)
    values = np.sort(np.where(np.arange(most) < counts, means, np.inf))
    costs = np.log2((uses.sum(axis=2, keepdims=True) + _PRIOR_USES * counts) / (uses + _PRIOR_USES))
    entropy_bits = float((uses * costs).sum() / len(vectors))
    return _Refit(levels._replace(values=values, costs=costs), entropy_bits)
