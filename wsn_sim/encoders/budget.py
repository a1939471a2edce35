"""Sharing a budget of bits among a vector's components."""

import math
from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled
from wsn_sim.encoders import trellis
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.trellis import Levels, Runs
from wsn_sim.wire import MessageEnds

_MOST_LEVELS = 2048
_PRICE = 0.25  # of a bit, in squared half-steps of the trellis
_FAINTEST = 0.52  # a component with less spread than this many half-steps is not sent
_SLACK_BITS = 0.07  # aiming a little under the cap builds the credit that long messages draw on
_SEARCH_ROWS = 2048


@dataclass(frozen=True)
class BudgetCode:
    """A quantiser and prefix code for the first `rank` components, with caps on the mean and each message."""

    levels: Levels
    runs: Runs
    mean_bits: float
    max_bits: int

    @property
    def rank(self) -> int:
        return len(self.levels.counts)

    @property
    def table_bytes(self) -> int:
        """Each level and its cost in single precision, and each word with its length."""
        word_bytes = (int(self.runs.lengths.max(initial=0)) + 7) // 8 + 1
        levels_bytes = 8 * int(self.levels.counts.sum()) * self.levels.values.shape[1]
        return levels_bytes + self.runs.words.size * word_bytes

    @property
    def operations(self) -> int:
        """Finding each component's nearest levels, pricing them, and one step of the path search."""
        finding = (np.ceil(np.log2(self.levels.counts)) + 8) * self.levels.values.shape[1]
        return int(finding.sum()) + 3 * len(self.levels.trellis) * self.rank

    def pack(self, vectors: Floats, credit: float) -> tuple[Messages, float]:
        words, lengths, credit = trellis.write(
            self.levels, self.runs, vectors, self.mean_bits, self.max_bits, credit
        )
        return Messages.from_fields(words, lengths), credit

    def unpack(self, messages: Received) -> Floats:
        return trellis.read(self.levels, self.runs, messages.data)

    def ends(self) -> MessageEnds:
        return trellis.ends(self.levels, self.runs)

    def squared_error(self, vectors: Floats) -> float:
        decoded = self.unpack(self.pack(vectors, 0.0)[0].received(np.arange(len(vectors))))
        return float(((vectors[:, : self.rank] - decoded) ** 2).sum() + (vectors[:, self.rank :] ** 2).sum())


def budget_code(vectors: Floats, mean_bits: float, max_bits: int) -> BudgetCode:
    """The better of a fixed-length and an entropy code, for sample vectors of falling variance and mean 0."""
    mean_bits = float(min(mean_bits, max_bits))
    coded = _entropy_coded(vectors, mean_bits, max_bits) if vectors.any() and mean_bits > 1 else None
    # Entropy coding always wins where messages have room to vary, and enough components to average over.
    if coded and mean_bits >= 10 and max_bits >= 1.5 * mean_bits:
        return coded
    fixed = _fixed_length(vectors, int(mean_bits))
    trial = vectors[:_SEARCH_ROWS]
    return coded if coded and coded.squared_error(trial) < fixed.squared_error(trial) else fixed


def _fixed_length(vectors: Floats, bits: int) -> BudgetCode:
    """Each next bit goes to the component whose Lloyd-Max quantiser gains most by it."""
    columns = np.sort(np.ascontiguousarray(vectors[:, :bits].T), axis=1)
    held = [_lloyd_max(column, 1) for column in columns]
    offered = [_lloyd_max(column, 2) for column in columns]
    for _ in range(bits if len(columns) else 0):
        gains = [then[1] - now[1] for now, then in zip(held, offered, strict=True)]
        # Components are sent from the first on, so one gets its first bit only after those before it.
        best = int(np.argmax(gains[: 1 + sum(len(points) > 1 for points, _ in held)]))
        if gains[best] <= 0:
            break
        held[best] = offered[best]
        offered[best] = _lloyd_max(columns[best], min(2 * len(held[best][0]), _MOST_LEVELS))
    counts = np.array([len(points) for points, _ in held if len(points) > 1], np.int64)
    values, costs = np.full((2, len(counts), 1, counts.max(initial=2)), np.inf)
    for component, count in enumerate(counts):
        values[component, 0, :count], costs[component, 0, :count] = held[component][0], math.log2(count)
    levels = Levels(trellis.SCALAR, counts, np.zeros_like(counts), values, costs, 0.0)
    length = int(np.log2(counts).sum())
    return BudgetCode(levels, trellis.huffman_runs(levels), float(length), length)


def _lloyd_max(ordered: Floats, count: int) -> tuple[Floats, float]:
    """Levels for sorted values, and the part of their sum of squares that the levels keep."""
    places = (np.arange(count) + 0.5) / count
    # The best levels lie between evenly filled cells and evenly spaced ones.
    points = 0.7 * ordered[(places * len(ordered)).astype(int)] + 0.3 * (
        ordered[0] + places * np.ptp(ordered)
    )
    return points, _settle(ordered, np.concatenate([[0], np.cumsum(ordered)]), points)


@compiled
def _settle(ordered: Floats, sums: Floats, points: Floats) -> float:
    kept = 0.0
    for _ in range(40):
        start, kept = 0, 0.0
        for cell in range(len(points)):
            end = (
                len(ordered)
                if cell == len(points) - 1
                else np.searchsorted(ordered, (points[cell] + points[cell + 1]) / 2)
            )
            if end > start:
                points[cell] = (sums[end] - sums[start]) / (end - start)
                kept += (end - start) * points[cell] ** 2
                start = end
    return kept


def _entropy_coded(vectors: Floats, mean_bits: float, max_bits: int) -> BudgetCode | None:
    columns = np.ascontiguousarray(vectors.T)
    spreads, least, most = columns.std(axis=1), columns.min(axis=1), columns.max(axis=1)
    goal, finest = mean_bits - _SLACK_BITS, 0.8 * np.maximum(most - least, np.abs(most)).max() / _MOST_LEVELS
    half_steps = np.geomspace(finest, max(spreads[0] / _FAINTEST, finest), 400)
    normal_bits = np.log2(np.maximum(spreads / (0.47 * half_steps[:, None]), 1)).sum(axis=1)
    half_step, trial = half_steps[np.argmin(np.abs(normal_bits - goal))], vectors[:_SEARCH_ROWS]
    for _ in range(8):
        levels = _grid(spreads, least, most, half_step)
        for _ in range(3):
            levels, bits = _refitted(levels, trial, *trellis.search(levels, trial))
        excess = bits + 0.04 * len(levels.counts) ** 0.5 - goal
        wider = half_step * 2 ** (excess / max((spreads > 0.6 * half_step).sum(), 1))
        if abs(excess) < 0.06 or wider < finest == half_step:
            break
        half_step = float(np.clip(wider, finest, half_steps[-1]))

    # The price of a bit trims the rate that the step left a little off.
    levels = _refitted(levels, vectors, *trellis.search(levels, vectors))[0]
    for attempt in range(6):
        runs, (picked, sets) = trellis.huffman_runs(levels), trellis.search(levels, vectors)
        excess = trellis.code_words(levels, runs, picked)[1].sum() / len(vectors) - goal
        if abs(excess) < _SLACK_BITS / 3 or attempt == 5 or (excess < 0 and half_step == finest):
            break
        factor = np.clip(2 ** (3 * excess / len(levels.counts) ** 0.5), 0.6, 1.7)
        levels = _refitted(levels, vectors, picked, sets)[0]._replace(price=float(levels.price * factor))
    if trellis.last_resort_bits(levels, runs) > mean_bits:
        return None
    longest = int(np.maximum.reduceat(runs.lengths.max(axis=0), runs.offsets[:-1]).sum())
    return BudgetCode(levels, runs, mean_bits, min(max_bits, longest))


def _grid(spreads: Floats, least: Floats, most: Floats, half_step: float) -> Levels:
    """Even multiples of the half step in one set; odd multiples and zero in the other."""
    rank = max(int((spreads > _FAINTEST * half_step).sum()), 1)
    below, above = (
        np.floor(1.1 * np.abs(end[:rank]) / (2 * half_step)).astype(np.int64) + 1 for end in (least, most)
    )
    counts = below + above + 1
    numbers = np.arange(counts.max()) - below[:, None]
    values = half_step * np.stack([2 * numbers, 2 * numbers - np.sign(numbers)], axis=1)
    costs = 0.72 * values**2 / (spreads[:rank, None, None] ** 2 + half_step**2 / 3)
    return Levels(
        trellis.FOUR_STATES, counts, below, values, np.minimum(costs, 12), float(_PRICE * half_step**2)
    )


def _refitted(levels: Levels, vectors: Floats, picked: Ints, sets: Ints) -> tuple[Levels, float]:
    """Levels at their cells' means, costs from their use, and the entropy of a vector in bits."""
    rank, _, most = shape = levels.values.shape
    cells = ((2 * np.arange(rank) + sets) * most + picked).ravel()
    used = np.bincount(cells, minlength=levels.values.size).reshape(shape)
    sums = np.bincount(cells, vectors[:, :rank].ravel(), levels.values.size).reshape(shape)
    counts = levels.counts[:, None, None]
    # Rare levels stay near where they were, and unused ones stay in reach.
    values = np.sort(np.where(np.arange(most) < counts, (sums + 4 * levels.values) / (used + 4), np.inf))
    costs = np.log2((used.sum(axis=2, keepdims=True) + 0.3 * counts) / (used + 0.3))
    return levels._replace(values=values, costs=costs), float((used * costs).sum() / len(vectors))
