"""Section 3.1 of the thesis: one prediction alone, at r × S multiplications an epoch.

Each message is carried straight to the predicted epoch by its own G, so the server only adds (F = I).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.errors import InputError
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.directions import ranked_directions
from wsn_sim.inference.horizons import Horizons
from wsn_sim.inference.modal import cdm

_MOST_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class SinglePrediction:
    """Predicts x[epochs.stop] from the readings of `epochs`. Earlier ones are too old to matter."""

    epochs: range
    H: Floats  # (len(epochs), r, S)
    G: Floats  # (len(epochs), S, r)
    marginal: Floats  # of the predicted state
    error: float  # the design error over `epochs`
    dropped_error: float  # an upper bound on what the earlier epochs add to it

    def encode(self, epoch: int, phi: Floats) -> Floats:
        """The r numbers that a node sends for its information vector."""
        if epoch not in self.epochs:
            raise InputError(
                f"epoch {epoch} is not sent: only {self.epochs.start} to {self.epochs.stop - 1} count."
            )
        return self.H[epoch - self.epochs.start] @ phi

    def predict(self, messages: Iterable[tuple[int, Floats]]) -> Floats:
        """p + √p m from (epoch, z) pairs, of any sensors and in any order. It is not floored at zero."""
        total = np.zeros(len(self.marginal))
        for epoch, z in messages:
            if epoch in self.epochs:
                total += self.G[epoch - self.epochs.start] @ z
        return self.marginal + np.sqrt(self.marginal) * total


def design_single_prediction(
    chain: Chain, *, epochs: int, rank: int, negligible: float = 1e-12
) -> SinglePrediction:
    """Design for x[epochs], back to where the product of CDMs has a squared norm of `negligible` or less.

    >>> chain = Chain.of([0.5, 0.5], [[0.75, 0.25], [0.25, 0.75]])
    >>> design_single_prediction(chain, epochs=1000, rank=1).epochs
    range(981, 1000)
    """
    states = chain.states
    if epochs < 1 or not 1 <= rank <= states or not negligible >= 0:
        raise InputError(
            f"epochs is {epochs}, rank {rank} and negligible {negligible}: "
            f"they should be 1 or more, from 1 to {states}, and 0 or more."
        )
    steps = Horizons(chain, 1, epochs + 1)

    def marginal(epoch: int) -> Floats:
        return steps.horizon(int(steps.kinds(np.array(epoch)))).marginals[0]

    most = _MOST_BYTES // (16 * rank * states)
    product = np.eye(states)
    first = epochs
    error = 0.0
    dropped_error = 0.0
    sends: list[Floats] = []
    carries: list[Floats] = []
    while first > 0:
        product = product @ cdm(marginal(first - 1), chain.transition(first - 1))
        if (size := float(np.sum(product**2))) <= negligible:
            dropped_error = first * size  # a CDM never stretches, so no older product is larger
            break
        if len(sends) == most:
            raise InputError(
                f"this chain still remembers {most} epochs back, and no more matrices of rank {rank} fit. "
                f"Lower the rank, or raise negligible above {size:.3g}."
            )
        first -= 1
        values, vectors = ranked_directions(product.T @ product, np.sqrt(marginal(first))[:, None], [])
        sends.append(vectors[:, :rank].T.copy())
        carries.append(product @ vectors[:, :rank])
        error += float(values[rank:].sum())
    h, g = np.reshape(sends[::-1], (-1, rank, states)), np.reshape(carries[::-1], (-1, states, rank))
    return SinglePrediction(range(first, epochs), h, g, marginal(epochs).copy(), error, dropped_error)
