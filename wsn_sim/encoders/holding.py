"""What the server needs of a scheme whose messages go on counting until the next one."""

from typing import NamedTuple, Protocol

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import inner
from wsn_sim.encoders.fixed_point import SimpleChain, likelihoods_of, log_of_chance, weigh
from wsn_sim.encoders.messages import Received
from wsn_sim.encoders.pacing import NEVER
from wsn_sim.inference.filters import floored

AXIS_BITS = 14  # an axis's entries are multiples of 2^-14
# In nats. It stands for a likelihood of zero, which could be neither faded nor taken back.
_DEEPEST_HELD = 700.0


class Mirror(NamedTuple):
    """Tables for a filter on one sensor's evidence alone, and for summing up its belief in r small numbers.

    Number i is the cell, of `cells` that are `steps[i]` wide from `lowest[i]` up, that holds axes[i] · log
    belief.
    """

    chain: SimpleChain
    axes: Ints  # (r, S): H, with orthonormal rows that each sum to zero
    lowest: Ints  # (r,)
    steps: Ints  # (r,)
    cells: int

    @classmethod
    def none(cls, states: int) -> "Mirror":
        """For a scheme whose messages hold no belief."""
        nothing = np.zeros(0, np.int64)
        return cls(
            SimpleChain(*np.ones((3, states), np.int64)), nothing.reshape(0, states), nothing, nothing, 1
        )

    def for_kernels(self) -> "Mirror":
        arrays = map(kernel_input, (self.axes, self.lowest, self.steps))
        return Mirror._make([SimpleChain._make(map(kernel_input, self.chain)), *arrays, self.cells])


class HeldEvidence(NamedTuple):
    """What n messages say."""

    own_epoch: Floats  # (n, S): the evidence of the message's epoch
    later: Floats  # (n, S): that of each silent epoch after it,
    leases: Ints  # (n,): for so many epochs
    cells: Ints  # (n, r): the node's belief after the message's epoch, as its Mirror sums it up

    @classmethod
    def of(cls, own_epoch: Floats, later: Floats) -> "HeldEvidence":
        return cls(
            own_epoch=floored(own_epoch, _DEEPEST_HELD),
            later=floored(later, _DEEPEST_HELD),
            leases=np.full(len(later), NEVER),
            cells=np.zeros((len(later), 0), np.int64),
        )


class HoldingEnd(Protocol):
    """The server's end of a scheme whose listener is "holding"."""

    @property
    def mirror(self) -> Mirror: ...

    def decode_held(self, messages: Received) -> HeldEvidence: ...


@inner
def position(mirror: Mirror, belief: Ints, axis: int) -> int:
    """axes[axis] · log belief, from that axis's lowest cell."""
    total = 0
    for x in range(len(belief)):
        total += mirror.axes[axis, x] * log_of_chance(belief[x])
    return (total >> AXIS_BITS) - mirror.lowest[axis]


@inner
def cell_of(mirror: Mirror, axis: int, place: int) -> int:
    return min(max(place // mirror.steps[axis], 0), mirror.cells - 1)


@inner
def correct(mirror: Mirror, cells: Ints, belief: Ints, correction: Ints, scratch: Ints) -> None:
    """Move `belief` into a message's cells. The log-likelihood that does so is left in `correction`.

    An axis on which it is in the right cell already is left alone, so rounding adds no noise to a good
    belief.
    """
    correction.fill(0)
    for axis in range(len(cells)):
        place = position(mirror, belief, axis)
        if cell_of(mirror, axis, place) != cells[axis]:
            gap = cells[axis] * mirror.steps[axis] + (mirror.steps[axis] >> 1) - place
            for x in range(len(belief)):
                correction[x] += gap * mirror.axes[axis, x] >> AXIS_BITS
    # The whole correction may be deeper than one likelihood can be, so it goes in three parts.
    for x in range(len(belief)):
        scratch[x] = correction[x] // 3
    likelihoods_of(scratch, scratch)
    for _ in range(3):
        weigh(belief, scratch)
