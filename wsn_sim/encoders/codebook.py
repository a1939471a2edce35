"""A quantiser of posteriors, with KL as its distance: the message names a cell.

A window whose posterior is p goes to the cell c with the least KL(p ‖ c), which is the largest p · log c.
The best c for a set of windows is their mean posterior, so Lloyd's algorithm applies (Banerjee, Merugu,
Dhillon and Ghosh 2005, "Clustering with Bregman divergences"). Then c / prior is p(cell | x) up to a
constant.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.encoders.brief import Brief, posteriors
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.scheme import MemorylessScheme, MessageSize, NodeCost, Place
from wsn_sim.models.sensors import Sensor

DEFAULT_BITS = 8
MOST_BITS = 10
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
    name = "codebook"

    @classmethod
    def design(cls, brief: Brief, most_bits: int = MOST_BITS) -> "Codebook":
        bits = DEFAULT_BITS if brief.bits is None else min(int(brief.bits), most_bits)
        return cls(
            brief.sensor, brief.prior, brief.for_group(("cells", bits), lambda: _log_cells(brief, 2**bits))
        )

    @property
    def _width(self) -> int:
        return (len(self.log_cells) - 1).bit_length()

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(self._width)

    @property
    def cost(self) -> NodeCost:
        """With few possible windows, a node needs only a list of each one's cell."""
        sensor = self.sensor
        cells, states = self.log_cells.shape
        slots = len(sensor.alphabets)
        windows = math.prod((sensor.alphabets + sensor.can_miss).tolist())
        listed_bytes = windows * (1 if cells <= 256 else 2)
        computed_bytes = 4 * (sensor.log_table.size + cells * states)
        if listed_bytes <= computed_bytes:
            return NodeCost(listed_bytes, operations=2 * slots)
        return NodeCost(computed_bytes, operations=(slots + 2 + 2 * cells) * states)

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        closeness = posteriors(self.sensor, self.prior, windows) @ self.log_cells.T.astype(np.float32)
        return Messages.from_fields(closeness.argmax(axis=1), self._width)

    def decode(self, messages: Received) -> Floats:
        return (self.log_cells - np.log(self.prior))[messages.fields(self._width)]

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        exact = self.sensor.log_likelihoods(windows)
        return {"unlimited": exact, "quantised": self.delivered(place, epochs, windows)}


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
        count *= 2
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
