"""How widely a linear system's state ranges over a run, for setting a quantiser's levels."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.inference.gaussian import LinearSystem

_EPOCHS_LOOKED_AT = 12


class Spread(NamedTuple):
    """The state's distribution in some epochs from the first of a run to its last."""

    means: Floats  # (E, D)
    covariances: Floats  # (E, D, D)

    @classmethod
    def of(cls, system: LinearSystem, epochs: int) -> "Spread":
        early = np.geomspace(1, epochs + 1, _EPOCHS_LOOKED_AT // 2) - 1
        even = np.linspace(0, epochs, _EPOCHS_LOOKED_AT // 2)
        later = [system.after(epoch) for epoch in np.unique(np.r_[early, even].round().astype(int)).tolist()]
        means = np.array([each.initial_mean for each in later])
        return cls(means, np.array([each.initial_covariance for each in later]))

    @property
    def mean(self) -> Floats:
        return self.means.mean(axis=0)

    @property
    def covariance(self) -> Floats:
        """About `mean`, over all the epochs."""
        offsets = self.means - self.mean
        return self.covariances.mean(axis=0) + offsets.T @ offsets / len(offsets)

    def until(self, directions: Floats, limits: Floats) -> "Spread":
        """Without the later epochs in which any of the directions (r, D) has outgrown its limit."""
        squares = np.einsum("erd,rd->er", directions @ self.covariances, directions)
        is_within = (squares + (self.means @ directions.T) ** 2 <= limits**2).all(axis=1)
        kept = max(int(np.cumprod(is_within).sum()), 1)
        return Spread(self.means[:kept], self.covariances[:kept])

    def deviations(self, directions: Floats, noise_variances: Floats | float = 0.0) -> Floats:
        """For directions (r, D), how far each strays (r,) from its value at `mean`, in its widest epoch.

        A mean that moves, as in a decaying oscillation, counts as spread: it may be anywhere between epochs.
        """
        variances = np.einsum("erd,rd->er", directions @ self.covariances, directions)
        offsets = (self.means - self.mean) @ directions.T
        return np.sqrt(np.maximum((variances + offsets**2).max(axis=0) + noise_variances, 0))
