"""Choosing each sensor's scheme by trying the candidates on a design run."""

from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.brief import Brief
from wsn_sim.encoders.codebook import DEFAULT_BITS, Codebook
from wsn_sim.encoders.raw import Raw
from wsn_sim.encoders.scheme import Place, Scheme
from wsn_sim.encoders.weighted import design_weighted
from wsn_sim.models.discrete import Distributions
from wsn_sim.models.sensors import MISSING, DiscreteModel

_DEEPEST = 60.0  # nats


def candidates(brief: Brief) -> list[Scheme]:
    if brief.settings.rank is not None or brief.sharing:
        return [design_weighted(brief)]
    if brief.bits is None or brief.sensor.reading_bits.sum() <= brief.bits:
        return [Raw.design(brief)]
    codebook = Codebook.design(brief, DEFAULT_BITS)
    has_a_cell_for_each = brief.is_exhaustive and len(brief.sample.weights) <= len(codebook.log_cells)
    if has_a_cell_for_each and brief.spare_bytes(codebook.cost) >= 0:
        return [codebook]
    schemes = [codebook, design_weighted(brief)]
    fitting = [scheme for scheme in schemes if brief.spare_bytes(scheme.cost) >= 0]
    return fitting or [max(schemes, key=lambda scheme: brief.spare_bytes(scheme.cost))]


@dataclass(frozen=True, eq=False)
class DesignRun:
    """Readings that are not a run's own, with their exact posteriors, against which candidates are scored."""

    target: str
    symbols: Ints  # (n, K, W)
    exact: Distributions
    filtered: Floats  # (n, sites, S), in single precision

    @classmethod
    def of(cls, model: DiscreteModel, symbols: Ints, target: str) -> "DesignRun":
        evidence = model.sensors.evidence(symbols, model.site_of)
        filtered = model.hidden.estimator("filter").feed(evidence).probabilities.astype(np.float32)
        return cls(target, symbols, model.hidden.estimator(target).feed(evidence), filtered)

    def choose(
        self, model: DiscreteModel, offered: dict[int, list[Scheme]], kind_of: dict[int, int]
    ) -> dict[int, Scheme]:
        """One of the schemes `offered` for each kind of sensor.

        Each is judged with the other sensors exact. Errors can conspire, so that mix then has to beat
        each single scheme on the whole run. `kind_of` has the sensors to choose for; the rest stay exact.
        """
        best: dict[int, int] = {}
        firsts = dict.fromkeys(offered, 0)
        lasts = {kind: len(schemes) - 1 for kind, schemes in offered.items()}
        plans = [best, firsts, lasts]
        others = self.symbols.copy()
        others[:, list(kind_of)] = MISSING
        site_of = model.site_of
        totals = np.tile(model.sensors.evidence(others, site_of), (len(plans), 1, 1, 1))
        epochs = np.arange(len(self.symbols))
        for number, kind in kind_of.items():
            site = site_of[number]
            windows = model.sensors.windows_of(number, self.symbols)
            heard = [
                scheme.delivered(Place(number, model.sensors.count), epochs, windows)
                for scheme in offered[kind]
            ]
            if kind not in best:
                exact = model.sensors[number].log_likelihoods(windows)
                best[kind] = int(np.argmin([_harm(self.filtered[:, site], each, exact) for each in heard]))
            for total, plan in zip(totals, plans, strict=True):
                total[:, site] += heard[plan[kind]]

        def loss(number: int) -> float:
            return self.exact.divergence(model.hidden.estimator(self.target).feed(totals[number])).mean()

        distinct = [number for number, plan in enumerate(plans) if plan not in plans[:number]]
        winner = plans[min(distinct, key=loss)]
        return {kind: offered[kind][choice] for kind, choice in winner.items()}


def _harm(beliefs: Floats, heard: Floats, exact: Floats) -> float:
    """KL from the exact beliefs b to the same with one sensor's evidence replaced by what was heard.

    With the error e in its log-likelihood, that is log E_b exp(e − E_b e), summed over epochs.
    """
    with np.errstate(invalid="ignore"):
        error = (heard - np.fmax(exact, exact.max(axis=1, keepdims=True) - _DEEPEST)).astype(np.float32)
    error = np.nan_to_num(error, posinf=0)
    error -= np.einsum("ns,ns->n", beliefs, error)[:, None]
    return float(np.log(np.einsum("ns,ns->n", beliefs, np.exp(np.clip(error, -_DEEPEST, _DEEPEST)))).sum())
