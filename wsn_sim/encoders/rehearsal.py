"""Consecutive readings that are not a run's own, on which schemes with memory are tuned and compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.cache import cached
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.samples import sampled_run
from wsn_sim.inference.filters import floored, normalised
from wsn_sim.inference.recursion import log_of
from wsn_sim.models.discrete import DiscreteHidden, Distributions
from wsn_sim.models.model import stretches
from wsn_sim.models.sensors import DiscreteModel

_STREAM = 104  # apart from those of a run and of the other design samples
_DEEPEST = 60.0  # nats: so that one sensor's evidence can be taken out of the sum again
_MOST_CELLS = 2**23  # epochs × sensors × states
_MOST_FILTERING = 2**30  # epochs × kinds of sensor × states²
_SAMPLED_EPOCHS = 16_384
_LEAST_EPOCHS = 64
_STRENGTH_STRIDE = 7  # a sample of the epochs is enough


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """A fitted model's training rows, or else a sample. Sensors that are off have no part in its evidence."""

    hidden: DiscreteHidden
    target: str
    symbols: Ints  # (n, K, W)
    evidence: Floats  # (n, sites, S)
    exact: Distributions

    @classmethod
    def of(cls, request: Request) -> "Rehearsal":
        model: DiscreteModel = request.model
        is_on = request.every > 0

        def rehearse() -> Rehearsal:
            hidden = model.hidden.steady()
            symbols = _symbols(model, hidden, request.settings.seed)
            evidence = np.zeros((len(symbols), *hidden.evidence_shape))
            site_of = model.site_of
            for number in np.flatnonzero(is_on).tolist():
                evidence[:, site_of[number]] += _own_evidence(model, symbols, number)
            return cls(
                hidden, request.target, symbols, evidence, hidden.estimator(request.target).feed(evidence)
            )

        return cached("rehearsal", (request.run_key, request.settings.seed, is_on.tobytes()), rehearse)

    @property
    def epochs(self) -> Ints:
        return np.arange(len(self.symbols))

    @property
    def kl_prior(self) -> float:
        unheard = cast(Distributions, self.hidden.unheard(self.epochs, self.target))
        return float(self.exact.divergence(unheard).mean())

    def strength(self, model: DiscreteModel, number: int) -> float:
        """In nats: the mean gap between the states that one sensor's window favours most and least."""
        return float(np.ptp(_own_evidence(model, self.symbols[::_STRENGTH_STRIDE], number), axis=1).mean())

    def errors(self, model: DiscreteModel, heard: Iterable[tuple[int, Floats]]) -> Floats:
        """The error (n, sites, S) in the evidence, given what was heard (n, S) from some sensors."""
        errors = np.zeros(self.evidence.shape)
        site_of = model.site_of
        for number, rows in heard:
            errors[:, site_of[number]] += floored(rows, _DEEPEST) - _own_evidence(model, self.symbols, number)
        return errors

    def loss(self, errors: Floats) -> float:
        """The mean KL. For a field, each error counts only at its own site, which needs no inference."""
        if self.hidden.shares_state:
            estimate = self.hidden.estimator(self.target).feed(self.evidence + errors)
        else:
            estimate = Distributions.of(normalised(log_of(self.exact.probabilities) + errors))
        return float(self.exact.divergence(estimate).mean())


def _own_evidence(model: DiscreteModel, symbols: Ints, number: int) -> Floats:
    return floored(model.sensors[number].log_likelihoods(model.sensors.windows_of(number, symbols)), _DEEPEST)


def _symbols(model: DiscreteModel, hidden: DiscreteHidden, seed: int) -> Ints:
    kinds = len(set(model.sensors.first_alike.tolist()))
    affordable = min(
        _MOST_CELLS // (model.sensors.count * hidden.states), _MOST_FILTERING // (kinds * hidden.states**2)
    )
    epochs = max(affordable, _LEAST_EPOCHS)
    rows = model.training if model.training_run is None else model.training_run
    if rows is None:
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAM,)))
        return sampled_run(model, hidden, min(epochs, _SAMPLED_EPOCHS, 4 * hidden.sample_epochs), rng)
    return stretches(rows, epochs)
