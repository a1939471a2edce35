"""A quantiser of posteriors, with KL as its distance: the message names a cell.

A window whose posterior is p goes to the cell c with the least KL(p ‖ c), which is the largest p · log c.
The best c for a set of windows is their mean posterior, so Lloyd's algorithm applies (Banerjee, Merugu,
Dhillon and Ghosh 2005, "Clustering with Bregman divergences"). Then c / prior is p(cell | x) up to a
constant.

The node works in integers. It picks the first cell with the least Σ_x weights[x] costs[cell, x], where the
weights are p in multiples of 2^-16, and the costs are −log c, less each state's least, scaled to 15 bits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.encoders.brief import Brief
from wsn_sim.encoders.fixed_point import CHANCE_BITS
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.posterior import Posterior, PosteriorTables, find_posterior
from wsn_sim.encoders.scheme import MemorylessScheme, MessageSize, NodeCost, Place
from wsn_sim.models.sensors import Sensor

DEFAULT_BITS = 8
MOST_BITS = 10
_LEAST_CELLS = 2
_COST_BYTES = 2
_WEIGHT_BITS = 16
_WEIGHT_SHIFT = CHANCE_BITS - _WEIGHT_BITS
_LEAST_SHARE = 1e-8  # of the prior in every cell: a finite sample cannot prove a state impossible
_WELL_SERVED = 1e-6  # nats: a window this close to its cell needs no new one
_STRIDE = 0.2  # of the way from a cell to a badly served window, where a new cell starts
_WINDOWS_A_CELL = 16  # enough to place cells while they are still being added
_TRAINING_WORK = 2**22  # windows × cells × rounds, at 4 to 16 rounds


@dataclass(frozen=True, eq=False)
class Codebook(MemorylessScheme):
    sensor: Sensor
    prior: Floats  # (S,)
    log_cells: Floats  # (cells, S)
    posterior: PosteriorTables
    costs: Ints  # (cells, S) uint16
    name = "codebook"

    @classmethod
    def design(cls, brief: Brief, most_bits: int = MOST_BITS) -> "Codebook":
        bits = DEFAULT_BITS if brief.bits is None else min(int(brief.bits), most_bits)
        without_cells = NodeCost(brief.posterior_tables.size_bytes, operations=0, has_posterior=True)
        affordable = brief.spare_bytes(without_cells) / (_COST_BYTES * brief.sensor.states)
        cells = int(min(2**bits, max(affordable, _LEAST_CELLS)))
        log_cells = brief.for_group(("cells", cells), lambda: _log_cells(brief, cells))
        return cls(brief.sensor, brief.prior, log_cells, brief.posterior_tables, _costs(log_cells))

    @property
    def _width(self) -> int:
        return (len(self.log_cells) - 1).bit_length()

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(self._width)

    @property
    def cost(self) -> NodeCost:
        cells, states = self.costs.shape
        operations = (len(self.sensor.alphabets) + 2 + 2 * cells) * states
        return NodeCost(self.posterior.size_bytes + self.costs.nbytes, operations, has_posterior=True)

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        weights = np.empty((len(windows), self.sensor.states), np.float32)  # which holds them exactly
        tables = self.posterior.for_kernels()
        _find_weights(tables, kernel_input(windows, np.int32), Posterior.empty(tables), weights)
        rough_totals = weights @ self.costs.T.astype(np.float32)
        cells = rough_totals.argmin(axis=1)
        _settle_close_calls(weights, kernel_input(self.costs), rough_totals, cells)
        return Messages.from_fields(cells, self._width)

    def decode(self, messages: Received) -> Floats:
        return (self.log_cells - np.log(self.prior))[messages.fields(self._width)]

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        return messages.fields(self._width) < len(self.log_cells)

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        exact = self.sensor.log_likelihoods(windows)
        return {"unlimited": exact, "quantised": self.delivered(place, epochs, windows)}


@compiled
def _find_weights(tables: PosteriorTables, windows: Ints, posterior: Posterior, weights: Floats) -> None:
    for row in range(len(windows)):
        find_posterior(tables, windows[row], posterior)
        for x in range(weights.shape[1]):
            weights[row, x] = posterior.chances[x] + (1 << _WEIGHT_SHIFT - 1) >> _WEIGHT_SHIFT


@compiled
def _settle_close_calls(weights: Floats, costs: Ints, rough_totals: Floats, cells: Ints) -> None:
    """The node sums every cell's total. Here that is needed only for those that BLAS could not rule out.

    A sum of S products, none negative, is within S × 2^-24 of itself in single precision, in any order.
    """
    states = weights.shape[1]
    for row in range(len(cells)):
        rough = rough_totals[row]
        within_reach = np.float32(rough[cells[row]] * (1 + states * 2.0**-22))
        rivals = 0
        for cell in range(len(rough)):
            rivals += rough[cell] <= within_reach
        if rivals == 1:
            continue
        least = 2**31
        for cell in range(len(rough)):
            if rough[cell] <= within_reach:
                total = 0
                for x in range(states):
                    total += int(weights[row, x]) * costs[cell, x]
                if total < least:
                    least = total
                    cells[row] = cell


def _costs(log_cells: Floats) -> Ints:
    """As fine as they can be while a cell's total fits an int32, even if every weight was rounded up."""
    most = (2**31 - 1) // (2**_WEIGHT_BITS + log_cells.shape[1])
    costs = log_cells.max(axis=0) - log_cells
    return np.rint(costs / (costs.max() or 1) * most).astype(np.uint16)


class _Windows(NamedTuple):
    """Design windows, as points to be clustered."""

    points: Floats  # (N, S): posteriors
    weights: Floats  # (N,)
    own_fit: Floats  # (N,): p · log p
    prior: Floats  # (S,)

    def thinned(self, wanted: int) -> "_Windows":
        """About `wanted` of them, if they are all equally likely."""
        is_even = self.weights.var() < 1e-30
        rows = slice(None, None, max(len(self.points) // wanted, 1) if is_even else 1)
        return _Windows(self.points[rows], self.weights[rows], self.own_fit[rows], self.prior)

    def logs(self, cells: Floats) -> Floats:
        return np.log(cells + _LEAST_SHARE * self.prior)

    def nearest(self, cells: Floats) -> tuple[Ints, Floats]:
        """Each window's cell, and its weighted KL from that cell."""
        closeness = self.points @ self.logs(cells).T.astype(np.float32)
        cell_of = closeness.argmax(axis=1)
        divergences = np.maximum(self.own_fit - closeness[np.arange(len(cell_of)), cell_of], 0)
        return cell_of, divergences * self.weights

    def means(self, cell_of: Ints, count: int) -> Floats:
        """The means of the cells that are not empty."""
        sums = np.zeros((count, self.points.shape[1]))
        masses = np.bincount(cell_of, self.weights, count)
        _add_to_cells(kernel_input(self.points), kernel_input(self.weights), cell_of, sums)
        return sums[masses > 0] / masses[masses > 0, None]

    def improved(self, cells: Floats) -> Floats:
        """One round of Lloyd's algorithm."""
        cell_of, _ = self.nearest(cells)
        return self.means(cell_of, len(cells))

    def grown(self, cells: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Up to `count` cells. New ones lean towards windows drawn in proportion to their loss."""
        cell_of, losses = self.nearest(cells)
        served_badly = np.flatnonzero(losses > _WELL_SERVED * self.weights)
        priorities = losses[served_badly] / rng.exponential(size=len(served_badly))
        drawn = served_badly[np.argsort(-priorities)[: count - len(cells)]]
        # A cell placed on the window itself would, with many states, win that window alone.
        return np.vstack([cells, (1 - _STRIDE) * cells[cell_of[drawn]] + _STRIDE * self.points[drawn]])


def _log_cells(brief: Brief, wanted: int) -> Floats:
    """Cells are added in doubling batches, and then all are settled together."""
    points = brief.posteriors
    own_fit = np.einsum("ns,ns->n", points, np.log(np.maximum(points, np.float32(1e-30))))
    windows = _Windows(points, brief.sample.weights, own_fit, brief.prior)
    if len(points) <= wanted:
        return windows.logs(points.astype(float))
    rng = brief.rng()
    cells = windows.means(np.zeros(len(points), np.int64), 1)
    count = 1
    while count < wanted:
        count = min(2 * count, wanted)
        few = windows.thinned(max(_WINDOWS_A_CELL * count, 1024))
        cells = few.improved(few.improved(few.grown(cells, count, rng)))
    for _ in range(int(np.clip(_TRAINING_WORK / (len(points) * wanted), 4, 16))):
        if len(cells) < wanted:
            cells = windows.grown(cells, wanted, rng)
        cells = windows.improved(cells)
    return windows.logs(cells)


@compiled
def _add_to_cells(points: Floats, weights: Floats, cell_of: Ints, sums: Floats) -> None:
    for row in range(len(points)):
        cell = cell_of[row]
        weight = weights[row]
        for x in range(points.shape[1]):
            sums[cell, x] += weight * points[row, x]
