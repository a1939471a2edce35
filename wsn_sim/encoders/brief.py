"""What a scheme is told when it is designed."""

import copy
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.cache import cached
from wsn_sim.compiling import compiled
from wsn_sim.encoders.posterior import PosteriorTables
from wsn_sim.encoders.scheme import NodeCost
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.inference.chain import Chain, cumulative
from wsn_sim.inference.recursion import log_of
from wsn_sim.models.sensors import Sensor

Step = TypeVar("Step")
_CACHED_ENTRIES = 2**15  # so many at a time stay in the processor's cache from one pass to the next
_DEEPEST_SINGLE = -60.0  # nats. Subnormal numbers make some processors a hundred times slower


class Sample(NamedTuple):
    """Windows of readings like those of a run, but never the run's own."""

    symbols: Ints  # (N, W)
    weights: Floats  # (N,), summing to 1


@dataclass(frozen=True, eq=False)
class Brief:
    settings: EncoderSettings
    sensor: Sensor
    prior: Floats  # (S,): the state's mean distribution over the run, nowhere zero
    chain: Chain  # for a spatial model, one that stands still at this site's marginal
    target: str
    epochs: int
    seed: np.random.SeedSequence
    draw: Callable[[], Sample]
    is_exhaustive: bool  # whether the sample lists every window that can occur
    is_logged: bool  # whether it lists the distinct windows of a fitted model's training rows
    sample_key: Hashable  # names the sample, for the cache
    chain_key: Hashable  # likewise the chain, prior, target and epochs
    #: Where relays add messages: every kind of sensor's brief, for they must all share one H.
    sharing: tuple["Brief", ...] = ()
    #: From a scheme's cost to the whole node's, where a gate stands in front of it.
    node_cost: Callable[[NodeCost], NodeCost] = lambda cost: cost

    def __deepcopy__(self, memo: object) -> "Brief":
        return self

    @property
    def bits(self) -> float | None:
        """The most bits that a mean message may take."""
        return self.settings.budget

    @property
    def options(self) -> dict[str, Any]:
        return self.settings.options

    @property
    def group(self) -> tuple["Brief", ...]:
        """The briefs of all the sensors that use this one's H."""
        return self.sharing or (self,)

    @cached_property
    def sample(self) -> Sample:
        return self.draw()

    @cached_property
    def posteriors(self) -> Floats:
        """p(state | window) for the sample, (N, S), in single precision."""
        return posteriors(self.sensor, self.prior, self.sample.symbols)

    @cached_property
    def posterior_tables(self) -> PosteriorTables:
        return PosteriorTables.of(self.sensor, self.prior)

    def spare_bytes(self, cost: NodeCost) -> float:
        """What a scheme of this cost would leave of `max_table_bytes`: negative if it does not fit."""
        most = self.settings.max_table_bytes
        return math.inf if most is None else most - (self.node_cost(cost).table_bytes or 0)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def draws(self, count: int) -> Ints:
        """`count` equally likely windows from the sample, in random order."""
        return self.sample.symbols[even_draws(self.sample.weights, count, self.rng())]

    def private(self) -> "Brief":
        """For a user's code: what it may change is a copy, and the rest is read-only."""
        return replace(
            self,
            settings=self.settings.model_copy(update={"options": copy.deepcopy(self.options)}),
            prior=self.prior.copy(),
            draw=lambda: copy.deepcopy(self.sample),
        )

    def for_group(self, step: Hashable, compute: Callable[[], Step]) -> Step:
        """A design step that depends only on the group's samples, which other budgets need not repeat."""
        return cached("design step", (tuple(brief.sample_key for brief in self.group), step), compute)

    def for_chain(self, step: Hashable, compute: Callable[[], Step]) -> Step:
        """A design step that all sensors of one chain share."""
        return cached("chain step", (self.chain_key, step), compute)


def even_draws(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """In random order. Evenly spaced quantiles give each outcome its due, which random ones do on average."""
    in_order = np.searchsorted(cumulative(weights), (np.arange(count) + 0.5) / count)
    return in_order[rng.permutation(count)]


def posteriors(sensor: Sensor, prior: Floats, symbols: Ints, dtype: type = np.float32) -> Floats:
    """p(state | window), (n, S), from one prior or one for each window. An impossible window says nothing."""
    deepest = _DEEPEST_SINGLE if dtype == np.float32 else -np.inf
    log_priors = np.array(log_of(prior), order="C", ndmin=2)
    all_weights: Floats = np.empty((len(symbols), sensor.states), dtype)
    step = max(_CACHED_ENTRIES // sensor.states, 1)
    for start in range(0, len(symbols), step):
        rows = slice(start, start + step)
        weights = all_weights[rows]
        logs = sensor.log_likelihoods(symbols[rows])
        _add_prior_and_level(logs, log_priors[rows] if len(log_priors) > 1 else log_priors, deepest)
        weights[:] = logs
        np.exp(weights, out=weights)
        weights /= np.einsum("ns->n", weights)[:, None]
    return all_weights


@compiled
def _add_prior_and_level(logs: Floats, log_priors: Floats, deepest: float) -> None:
    """Each row of log-likelihoods becomes a log-posterior whose largest entry is 0."""
    for row in range(len(logs)):
        prior = min(row, len(log_priors) - 1)
        top = -np.inf
        for x in range(logs.shape[1]):
            logs[row, x] += log_priors[prior, x]
            top = max(top, logs[row, x])
        for x in range(logs.shape[1]):
            logs[row, x] = max(logs[row, x] - top if top > -np.inf else log_priors[prior, x], deepest)
