"""The thesis's linear server. Its evidence is a shift of the distribution, p(x | y) − p(x) = √p ⊙ φ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wsn_sim.arrays import Bools, Floats
from wsn_sim.models.discrete import DiscreteHidden, DiscreteProcess, Distributions

_FLOOR = 0.001  # of the prior: shifts add up to negative probabilities when evidence is strong
_ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class FlooredDistributions(Distributions):
    floored: Bools  # (n,): the linear estimate went below its floor

    def flags(self) -> dict[str, Bools]:
        return super().flags() | {"floored": self.floored}


def shifted(prior: Floats, shifts: Floats) -> FlooredDistributions:
    """prior + shifts (n, sites, S), floored and normalised."""
    weights = prior + shifts
    floor = _FLOOR * prior
    floored: Any = (weights < floor - _ROUNDING).any(axis=(1, 2))
    np.maximum(weights, floor, out=weights)
    weights /= weights.sum(axis=-1, keepdims=True)
    never = np.zeros(len(weights), bool)
    return FlooredDistributions(weights, impossible=never, unconverged=never, floored=floored)


class Linearised(DiscreteProcess):
    """Each kind adds its estimator. There is no hindsight, since the server has no likelihoods."""

    hidden: DiscreteHidden

    @property
    def evidence_shape(self) -> tuple[int, int]:
        return self.hidden.evidence_shape

    def about(self, target: str) -> dict[str, Any]:
        return self.hidden.about(target) | {"linear": True}

    def mean_marginals(self, epochs: int) -> Floats:
        return self.hidden.mean_marginals(epochs)

    def evidence_of(self, likelihoods: Floats, prior: Floats) -> Floats:
        weights = prior * likelihoods
        return weights / weights.sum(axis=-1, keepdims=True) - prior
