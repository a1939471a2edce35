"""W, the quadratic form that says what an error in an information vector costs the weighted predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.horizons import Horizon
from wsn_sim.inference.modal import cdm, dtm

_STRIDE = 5


@dataclass(frozen=True, eq=False)
class Objective:
    chain: Chain
    gamma: Floats  # the weight of the estimate made after each position of a horizon
    matrix: str  # cdm | dtm
    target: str  # predict | filter

    def transfer(self, epoch: int, marginal: Floats) -> Floats:
        """B[epoch]."""
        return self._fixed_transfer if self.chain.is_stationary else self._transfer(epoch, marginal)

    def identity(self, marginal: Floats) -> Floats:
        """The B of standing still: I, less impossible states and, for the CDM, the direction of √p."""
        identity = np.diag((marginal > 0).astype(float))
        if self.matrix == "cdm":
            identity -= np.outer(np.sqrt(marginal), np.sqrt(marginal))
        return identity

    def forms(self, horizon: Horizon) -> Iterator[tuple[int, Floats]]:
        """(j, W[j]), latest first. W[j] = Σ γ[t] Φ(t←j)ᵀ Φ(t←j) is summed by Horner's rule."""
        later: Floats | None = None
        for j in reversed(range(len(self.gamma))):
            marginal = horizon.marginals[j]
            transfer = self.transfer(horizon.first + j, marginal)
            if self.target == "filter":
                form = self.gamma[j] * self.identity(marginal)
                later = form if later is None else form + transfer.T @ (later @ transfer)
            else:
                form = self.gamma[j] * transfer
                later = transfer.T @ (form if later is None else form + later @ transfer)
            yield j, later

    def total(self, horizon: Horizon, prior: Floats | None = None) -> Floats:
        """Σ W[j]. With `prior`, each term is first taken from the coordinates of p[j] to those of `prior`."""
        terms = [(0, self._power_series())] if self.chain.is_stationary else self.forms(horizon)
        total = np.zeros((self.chain.states,) * 2)
        for j, form in terms:
            scale = None if prior is None else np.sqrt(horizon.marginals[j] / prior)
            total += form if scale is None else form * scale * scale[:, None]
        return total

    def _power_series(self) -> Floats:
        """For a fixed B, Σ W[j] is Theorem 4.1's Σ c[k] (Bᵏ)ᵀ Bᵏ, where c sums γ from the latest back.

        Paterson and Stockmeyer's scheme takes Horner's rule several powers at a stride: half the products.
        """
        coefficients = np.cumsum(self.gamma[::-1])[::-1]
        transfer = self._fixed_transfer
        stride = min(len(coefficients), _STRIDE)
        grams = [self.identity(self.chain.initial)] if self.target == "filter" else []
        for power in accumulate([transfer] * stride, np.matmul):
            if len(grams) < stride:
                grams.append(power.T @ power)
        total = np.zeros_like(transfer)
        for start in reversed(range(0, len(coefficients), stride)):
            if total.any():
                total = power.T @ (total @ power)
            for coefficient, gram in zip(coefficients[start:], grams, strict=False):
                total += coefficient * gram
        return total

    def _transfer(self, epoch: int, marginal: Floats) -> Floats:
        return (cdm if self.matrix == "cdm" else dtm)(marginal, self.chain.transition(epoch))

    @cached_property
    def _fixed_transfer(self) -> Floats:
        return self._transfer(0, self.chain.initial)
