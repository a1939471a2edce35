"""A field of states, one at each sensor's site, drawn afresh in every epoch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.recursion import log_of
from wsn_sim.inference.revision import LateEvidence
from wsn_sim.models.discrete import SPREAD_RUNS, DiscreteHidden, Distributions, path_figures, shrunk
from wsn_sim.models.hidden import Estimator, Hindsight
from wsn_sim.models.linearised import Linearised, shifted

if TYPE_CHECKING:
    from wsn_sim.inference.graphs import PairwiseField

_SAMPLE_SITES = 2048  # epochs × sites: each epoch is slow to infer, and averages over all its sites


@dataclass(frozen=True, eq=False)
class HiddenField(DiscreteHidden):
    """Epochs are independent, so it is its own estimator, and late evidence is of no use to later epochs."""

    edges: Ints  # (E, 2)
    pair_potential: Floats  # (E, S, S)
    site_potential: Floats  # (K, S)
    shares_state = False
    change_rate = 1.0

    @cached_property
    def field(self) -> "PairwiseField":
        from wsn_sim.inference.graphs import PairwiseField  # slow to import, and chains do not need it

        return PairwiseField(self.edges, self.pair_potential, self.site_potential)

    @cached_property
    def prior(self) -> Floats:
        return self.field.marginals(np.zeros((1, *self.evidence_shape))).probabilities[0]

    @property
    def evidence_shape(self) -> tuple[int, int]:
        sites, states = self.site_potential.shape
        return sites, states

    @property
    def sample_epochs(self) -> int:
        return max(_SAMPLE_SITES // len(self.site_potential), 8)

    def notes(self) -> list[str]:
        if self.field.exact:
            return []
        return ["The field is too wide for exact inference, so the reference is approximate too."]

    def estimator(self, target: str, history: int = 0) -> Estimator:
        return self

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Distributions:
        marginals = self.field.marginals(evidence)
        return Distributions(marginals.probabilities, marginals.impossible, ~marginals.converged)

    def about(self, target: str) -> dict[str, Any]:
        return {
            "target": "field",
            "states": self.states,
            "inference": self.field.method,
            "reference_exact": self.field.exact,
            "field_sampler": self.field.sampler,
        }

    def paths(self, lengths: Iterable[int], rng: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        """Fields (n, K), twice over: an epoch's estimate is always of that epoch's field."""
        for length in lengths:
            fields = self.field.sample(length, rng)
            yield fields, fields

    def unheard(self, epochs: Ints, target: str) -> Distributions:
        return Distributions.of(np.broadcast_to(self.prior, (len(epochs), *self.evidence_shape)))

    def hindsight(self, heard: Floats, everything: Floats, states: Ints) -> Hindsight:
        path = self.field.most_probable(heard)
        figures = path_figures(path, self.field.most_probable(everything), states)
        return Hindsight(figures | {"smoother_kl": None}, {"map_path": path})

    def mean_marginals(self, epochs: int) -> Floats:
        return self.prior

    def chain_at(self, prior: Floats) -> Chain:
        """One that stands still."""
        return Chain.of(prior, np.eye(len(prior)))

    def run_means(self, values: Floats, epochs: int, rng: np.random.Generator) -> Floats:
        fields = self.field.sample(SPREAD_RUNS, rng)
        return shrunk(values[np.arange(len(values)), fields].mean(axis=1), 1 / epochs)

    def linearised(self, memory: bool) -> "LinearisedField":
        return LinearisedField(self)


@dataclass(frozen=True, eq=False)
class LinearisedField(Linearised):
    """Each site's shifted posterior, over its prior, stands in for its likelihood."""

    hidden: HiddenField
    shares_state = False

    def estimator(self, target: str, history: int = 0) -> Estimator:
        return self

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Distributions:
        prior = self.hidden.prior
        by_site = shifted(prior, evidence)
        likelihoods = np.divide(by_site.probabilities, prior, out=np.ones(evidence.shape), where=prior > 0)
        return replace(by_site, **vars(self.hidden.feed(log_of(likelihoods))))
