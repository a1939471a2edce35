"""Thresholds for `triggered`. They come from a rehearsal, never from the rows that are scored."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.cache import cached
from wsn_sim.encoders.news_budget import NewsBudget
from wsn_sim.encoders.rehearsal import Rehearsal
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Scheme
from wsn_sim.encoders.triggered import DRIFT_UNITS_A_NAT, Triggered
from wsn_sim.encoders.triggered_tables import TableMaker, with_leases
from wsn_sim.errors import InputError
from wsn_sim.models.sensors import DiscreteModel

DEFAULT_THRESHOLD = 0.02  # nats
# In nats: the thresholds that a cap chooses among. Lower ones would chase rounding.
_THRESHOLDS = 2.0 ** np.arange(3, -14, -2)
# The share of its cap that a design spends on the rehearsal, by its threshold in nats. New readings may be
# livelier, so some is kept in hand. But a high threshold hides whole changes of state. It is better then to
# start lower, and leave the cap to raise the threshold if the readings do turn out as lively as the
# rehearsal's.
_SPENT_AT = {0.03: 0.85, 0.2: 1.2}
# On an axis. A message this coarse can move the server further from the truth, so more of them may lose more.
_COARSE_CELLS = 16
# Ranks are compared at one rate, which is low enough that no rank's rounding keeps a node talking.
_TRIAL_MOST_FRAMES = 0.03
_TRIAL_DOUBLING_FRAMES = 2


class _Rehearsed(NamedTuple):
    """One kind of sensor, tried at each of the thresholds."""

    scheme: Triggered
    rates: Floats  # frames an epoch
    least_threshold: float  # that is worth using
    favoured_shares: Floats  # (S,)

    def rate_at(self, threshold: float) -> float:
        """Between those that were measured, it is close to a power of the threshold."""
        place = -np.log(max(threshold, _THRESHOLDS[-1]))
        return float(np.interp(place, -np.log(_THRESHOLDS), self.rates**0.25)) ** 4


def design_triggered(request: Request, sensors: list[int]) -> dict[int, Scheme]:
    model: DiscreteModel = request.model
    if not model.hidden.shares_state:
        raise InputError(
            "encoder.scheme: triggered needs a state that persists. For a field, use on_change or every."
        )
    settings = request.sensor_settings[sensors[0]]
    budget = NewsBudget(request, sensors)
    first_of = model.sensors.first_of_each_kind(sensors)
    of_first = {first: _rehearsed(request, first, budget) for first in set(first_of.values())}
    rehearsed = [of_first[first_of[number]] for number in sensors]
    if settings.threshold is None:
        shared = _threshold_for(rehearsed, budget.spendable) if budget.cap < 1 else DEFAULT_THRESHOLD
        nats = [max(shared, each.least_threshold) for each in rehearsed]
    else:
        nats = [settings.threshold] * len(sensors)
    rates = np.array([each.rate_at(threshold) for each, threshold in zip(rehearsed, nats, strict=True)])
    thresholds = [int(threshold * DRIFT_UNITS_A_NAT) for threshold in nats]
    paced = dict(zip(sensors, budget.pacings(thresholds, rates), strict=True))
    schemes = {
        first: with_leases(
            replace(own.scheme, pacing=paced[first].pacing, send_share=paced[first].send_share),
            own.favoured_shares,
            budget.usual_heartbeat_epochs(first, rates.mean()),
        )
        for first, own in of_first.items()
    }
    return {number: schemes[first_of[number]] for number in sensors}


def _threshold_for(rehearsed: list[_Rehearsed], cap: float) -> float:
    low, high = _THRESHOLDS[-1], _THRESHOLDS[0]
    for _ in range(16):
        middle = np.sqrt(low * high)
        spent = np.interp(np.log(middle), np.log(list(_SPENT_AT)), list(_SPENT_AT.values()))
        rates = [each.rate_at(max(middle, each.least_threshold)) for each in rehearsed]
        if np.mean(rates) > spent * cap:
            low = middle
        else:
            high = middle
    return float(high)


def _rehearsed(request: Request, number: int, budget: NewsBudget) -> _Rehearsed:
    settings = request.sensor_settings[number]
    pacing = budget.rehearsal_pacing(number)
    usual_heartbeat = budget.usual_heartbeat_epochs(number, budget.cap)

    def rehearse() -> _Rehearsed:
        maker = TableMaker(request.model, Rehearsal.of(request), number, settings)
        trial = pacing._replace(threshold=int(DEFAULT_THRESHOLD * DRIFT_UNITS_A_NAT))
        scheme = maker.best(trial.capped(min(budget.cap, _TRIAL_MOST_FRAMES), _TRIAL_DOUBLING_FRAMES))
        scheme = with_leases(replace(scheme, pacing=pacing), maker.favoured_shares, usual_heartbeat)
        thresholds = (_THRESHOLDS * DRIFT_UNITS_A_NAT).astype(int).tolist()
        tried = [maker.steps(replace(scheme, pacing=pacing._replace(threshold=each))) for each in thresholds]
        rates = np.maximum.accumulate([maker.rate(steps) for steps in tried])
        is_coarse = scheme.mirror.cells <= _COARSE_CELLS
        best = np.argmin([maker.loss(steps) for steps in tried]) if is_coarse else -1
        return _Rehearsed(scheme, rates, float(_THRESHOLDS[best]), maker.favoured_shares)

    size = settings.budget, settings.rank, settings.bits_per_value, settings.max_table_bytes
    pace = pacing, budget.cap, usual_heartbeat, settings.every
    return cached("triggered", (request.run_key, settings.seed, number, size, pace), rehearse)
