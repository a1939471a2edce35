"""One state that moves in time, which every sensor watches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.chain import Chain, cumulative
from wsn_sim.inference.filters import kl_divergence, smooth, viterbi
from wsn_sim.inference.revision import LateEvidence, LinearRecursion, RevisingFilter
from wsn_sim.models.discrete import SPREAD_RUNS, UNKNOWN, DiscreteHidden, Distributions, path_figures, shrunk
from wsn_sim.models.hidden import Estimator, Hindsight, NamedArrays
from wsn_sim.models.linearised import Linearised, shifted

_LONGEST_AVERAGE = 4096  # epochs; a chain is taken to have settled by then
_SAMPLE_CELLS = 2**22  # epochs × states


@dataclass(frozen=True, eq=False)
class HiddenChain(DiscreteHidden):
    chain: Chain
    shares_state = True

    @property
    def evidence_shape(self) -> tuple[int, int]:
        return 1, self.chain.states

    @property
    def sample_epochs(self) -> int:
        return min(max(_SAMPLE_CELLS // self.states, 8), _LONGEST_AVERAGE)

    def estimator(self, target: str, history: int = 0) -> Estimator:
        return _Filter(self.chain, target, history)

    def about(self, target: str) -> dict[str, Any]:
        return {"target": target, "states": self.states, "inference": "forward filter"}

    def paths(self, lengths: Iterable[int], rng: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        """x[t] and x[t+1] for each epoch t, both (n, 1)."""
        state = int(np.searchsorted(cumulative(self.chain.initial), rng.random(), side="right"))
        first = 0
        for length in lengths:
            path = self.chain.walk(state, first, rng.random(length))[:, None]
            yield path[:-1], path[1:]
            state = int(path[-1, 0])
            first += length

    def unheard(self, epochs: Ints, target: str) -> Distributions:
        return Distributions.of(self.chain.marginals_at(epochs + (target == "predict"))[:, None])

    def hindsight(self, heard: Floats, everything: Floats, states: Ints) -> Hindsight:
        chain = self.chain
        path, exact_path = (
            viterbi(chain.initial, chain, each[:, 0])[:, None] for each in (heard, everything)
        )
        smoothed, exact = (smooth(chain.initial, chain, each[:, 0])[:, None] for each in (heard, everything))
        figures = path_figures(path, exact_path, states)
        figures["smoother_kl"] = float(kl_divergence(exact, smoothed).mean())
        return Hindsight(figures, {"map_path": path, "smoothed": smoothed})

    def columns(self, server: Distributions, targets: Ints) -> dict[str, Any]:
        return {
            "true_state": np.ma.masked_equal(targets[:, 0].astype(np.int32), UNKNOWN),
            "server_state": server.probabilities[:, 0].argmax(axis=1).astype(np.int32),
        }

    def posteriors(self, arrays: NamedArrays) -> NamedArrays:
        """Without the axis of sites."""
        return {name: array[:, 0] for name, array in arrays.items()}

    def mean_marginals(self, epochs: int) -> Floats:
        followed = min(epochs, _LONGEST_AVERAGE)
        marginals = self.chain.marginals(followed)
        settled = marginals[-2:].mean(axis=0)  # two, for a chain that alternates
        total = marginals[:-1].sum(axis=0) + (epochs - followed) * settled
        return total[None] / epochs

    def usual_state(self, epochs: int) -> int:
        shares = self.chain.initial if self.chain.is_stationary else self.mean_marginals(epochs)[0]
        return int(shares.round(9).argmax())  # of equals, the first

    @property
    def change_rate(self) -> float:
        return float(self.chain.initial @ (1 - np.diag(self.steady().chain.transitions[0])))

    def steady(self) -> "HiddenChain":
        if len(self.chain.transitions) == 1:
            return self
        usual = np.bincount(self.chain.schedule).argmax()
        return HiddenChain(Chain.of(self.chain.initial, self.chain.transitions[usual]))

    def chain_at(self, prior: Floats) -> Chain:
        return self.chain

    def run_means(self, values: Floats, epochs: int, rng: np.random.Generator) -> Floats:
        by_state = values.mean(axis=0)
        followed = min(epochs, _LONGEST_AVERAGE)
        runs = (next(self.paths([followed], rng)) for _ in range(SPREAD_RUNS))
        return shrunk(np.array([by_state[states].mean() for states, _ in runs]), followed / epochs)

    def linearised(self, memory: bool) -> "LinearisedChain":
        return LinearisedChain(self, memory)


@dataclass(frozen=True, eq=False)
class LinearisedChain(Linearised):
    hidden: HiddenChain
    memory: bool  # False for the single-step design, which keeps nothing of earlier epochs
    shares_state = True

    def estimator(self, target: str, history: int = 0) -> Estimator:
        return _LinearFilter(self, target, history)


class _Filter:
    def __init__(self, chain: Chain, target: str, history: int) -> None:
        self._filter = RevisingFilter(chain, history)
        self._predicts = target == "predict"

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Distributions:
        answers = self._filter.feed(evidence[:, 0], _at_the_site(late))
        probabilities = answers.predicted if self._predicts else answers.filtered
        return Distributions(probabilities[:, None], answers.impossible, np.zeros(len(evidence), bool))


class _LinearFilter:
    def __init__(self, process: LinearisedChain, target: str, history: int) -> None:
        self._hidden = process.hidden
        self._target = target
        self._recursion = LinearRecursion(process.hidden.chain, history, memory=process.memory)
        self._next_epoch = 0

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Distributions:
        answers = self._recursion.feed(evidence[:, 0], _at_the_site(late))
        shifts = answers.predicted if self._target == "predict" else answers.filtered
        prior = self._hidden.unheard(self._next_epoch + np.arange(len(evidence)), self._target)
        self._next_epoch += len(evidence)
        return shifted(prior.probabilities, shifts[:, None])


def _at_the_site(late: LateEvidence | None) -> LateEvidence | None:
    return None if late is None else late._replace(rows=late.rows[:, 0])
