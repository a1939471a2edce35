"""What processes with a finite set of states share. Their evidence is a log-likelihood of each state."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.filters import SMALLEST_PROBABILITY, kl_divergence
from wsn_sim.models.hidden import Estimate, Hidden, NamedArrays, Process, Score

UNKNOWN = -1  # a true state that nobody labelled
SPREAD_RUNS = 256  # drawn to see how much a run's mean varies


@dataclass(frozen=True, eq=False)
class Distributions(Estimate):
    probabilities: Floats  # (n, sites, S)
    impossible: Bools  # (n,): the evidence had probability zero, and was passed over
    unconverged: Bools  # (n,): loopy propagation did not settle

    @classmethod
    def of(cls, probabilities: Floats) -> "Distributions":
        never = np.zeros(len(probabilities), bool)
        return Distributions(probabilities, impossible=never, unconverged=never)

    def divergence(self, other: Self) -> Floats:
        return kl_divergence(self.probabilities, other.probabilities).mean(axis=1)

    def scores(self, targets: Ints) -> dict[str, Score]:
        is_known = targets != UNKNOWN
        known = is_known.sum(axis=1)
        chances = np.take_along_axis(self.probabilities, targets[..., None], axis=2)[..., 0]
        losses = -np.log(np.clip(chances, SMALLEST_PROBABILITY, 1))
        is_right = self.probabilities.argmax(axis=2) == targets
        return {
            "accuracy": Score(is_right.sum(axis=1), known),
            "log_loss": Score(losses.sum(axis=1, where=is_known), known),
        }

    def arrays(self, name: str) -> NamedArrays:
        return {name: self.probabilities}

    def flags(self) -> dict[str, Bools]:
        return {"impossible": self.impossible, "unconverged": self.unconverged}


class DiscreteProcess(Process):
    #: Whether all sensors watch one state. Otherwise each has a site of its own.
    shares_state: bool

    @abstractmethod
    def mean_marginals(self, epochs: int) -> Floats:
        """Each site's distribution (sites, S), averaged over a run."""

    def evidence_of(self, likelihoods: Floats, prior: Floats) -> Floats:
        """The evidence of an event whose chance in each state is `likelihoods` (..., S)."""
        return np.log(likelihoods)


class DiscreteHidden(DiscreteProcess, Hidden):
    """Adds what designing an encoder needs to know."""

    @property
    def states(self) -> int:
        return self.evidence_shape[1]

    @property
    @abstractmethod
    def change_rate(self) -> float:
        """The share of epochs after which a site's state is drawn again."""

    def steady(self) -> "DiscreteHidden":
        """The same process with its usual step in every epoch, and none of a recording's gaps."""
        return self

    @abstractmethod
    def chain_at(self, prior: Floats) -> Chain:
        """The dynamics that a sensor at a site with this prior is designed for."""

    @abstractmethod
    def run_means(self, values: Floats, epochs: int, rng: np.random.Generator) -> Floats:
        """Draws of the mean, over a run and over sensors, of `values[sensor, state]`."""

    @abstractmethod
    def linearised(self, memory: bool) -> DiscreteProcess:
        """The same process as the thesis's linear server sees it."""


def shrunk(means: Floats, variance_ratio: float) -> Floats:
    """Draws of a mean over a few epochs, scaled to vary as a mean over more epochs would."""
    return means.mean() + (means - means.mean()) * np.sqrt(variance_ratio)


def path_figures(path: Ints, exact_path: Ints, states: Ints) -> dict[str, float | None]:
    """The server's most probable states against those given every reading, and each against the truth."""
    known = int((states != UNKNOWN).sum())
    return {
        "path_agreement": float((path == exact_path).mean()),
        "path_accuracy": int((path == states).sum()) / known if known else None,
        "exact_path_accuracy": int((exact_path == states).sum()) / known if known else None,
    }
