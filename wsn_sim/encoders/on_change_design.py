"""Deadbands for `on_change`, tuned sensor by sensor on a rehearsal, as thresholds for `triggered` are."""

from collections.abc import Mapping
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.news_budget import NewsBudget
from wsn_sim.encoders.on_change import OnChange, OnChangeNode, OnChangeSteps, threshold_of
from wsn_sim.encoders.raw import Raw
from wsn_sim.encoders.rehearsal import Rehearsal
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Scheme
from wsn_sim.models.sensors import DiscreteModel

_SPENT = 0.95  # of the cap, on the rehearsal
# One doubling silences a sensor with two readings altogether, so a busy spell must not bring it on.
_MOST_DOUBLING_FRAMES = 400
_DEADBANDS_TRIED = 12
_TUNING_WORK = 2**31  # rounds × deadbands × kinds of sensor × the work of scoring one
_MOST_ROUNDS = 4


class _Option(NamedTuple):
    deadband: int
    rate: float
    loss: float


class _Step(NamedTuple):
    """Narrowing one sensor's deadband. The best step sorts first."""

    loss_a_frame: float  # negative
    sensor: int
    option: _Option


def design_on_change(request: Request, sensors: list[int]) -> dict[int, Scheme]:
    """With `send_fraction` and no `deadband`, each sensor gets its own."""
    settings = request.sensor_settings[sensors[0]]
    budget = NewsBudget(request, sensors, _MOST_DOUBLING_FRAMES)
    tuner = _Tuner(request, sensors, budget)
    if settings.deadband is None and settings.send_fraction < 1:
        deadbands = tuner.tuned(_SPENT * budget.spendable)
    else:
        deadbands = dict.fromkeys(sensors, int(settings.deadband or 0))
    rates = np.array([tuner.rate(number, deadbands[number]) for number in sensors])
    paced = budget.pacings([threshold_of(deadbands[number]) for number in sensors], rates)
    return {
        number: OnChange(tuner.raw_of(number), pacing, settings.every, share)
        for number, (pacing, share) in zip(sensors, paced, strict=True)
    }


class _Tuner:
    def __init__(self, request: Request, sensors: list[int], budget: NewsBudget) -> None:
        self._model: DiscreteModel = request.model
        self._sensors = sensors
        self._budget = budget
        self._rehearsal = Rehearsal.of(request)
        settings = request.sensor_settings[sensors[0]]
        self._every = settings.every
        self._first_of = self._model.sensors.first_of_each_kind(sensors)
        self._raws = {
            first: Raw.within(settings.budget, self._model.sensors[first])
            for first in set(self._first_of.values())
        }
        self._rates: dict[tuple[int, int], float] = {}

    def raw_of(self, number: int) -> Raw:
        return self._raws[self._first_of[number]]

    def rate(self, number: int, deadband: int) -> float:
        key = self._first_of[number], deadband
        if key not in self._rates:
            sends = self._steps(self._first_of[number], deadband).sends
            self._rates[key] = float(sends.mean()) / self._every
        return self._rates[key]

    def tuned(self, rate: float) -> dict[int, int]:
        """A round scores each sensor's deadbands with the others as the last round left them, or exact."""
        rehearsal = self._rehearsal
        work = _DEADBANDS_TRIED * len(self._raws) * rehearsal.evidence.size * (rehearsal.hidden.states + 64)
        errors: Floats = np.zeros(rehearsal.evidence.shape)
        deadbands: dict[int, int] = {}
        tried = []
        for _ in range(np.clip(_TUNING_WORK // work, 1, _MOST_ROUNDS)):
            options = {first: self._options(first, errors, deadbands.get(first)) for first in self._raws}
            deadbands = _cheapest_first(
                {number: options[self._first_of[number]] for number in self._sensors}, rate
            )
            errors = self._errors(deadbands)
            tried.append((rehearsal.loss(errors), deadbands))
        _, best = min(tried, key=lambda pair: pair[0])
        return best

    def _options(self, number: int, errors: Floats, present: int | None) -> list[_Option]:
        """From the widest deadband, with which only heartbeats go, to none."""
        others = errors if present is None else errors - self._errors({number: present})
        widest = int(self.raw_of(number).sensor.alphabets.max())
        deadbands = np.unique(np.geomspace(1, widest + 1, _DEADBANDS_TRIED).round().astype(int) - 1)
        return [
            _Option(
                each,
                self.rate(number, each),
                self._rehearsal.loss(others + self._errors({number: each})),
            )
            for each in reversed(deadbands.tolist())
        ]

    def _errors(self, deadbands: Mapping[int, int]) -> Floats:
        heard = ((number, self._heard(number, deadband)) for number, deadband in deadbands.items())
        return self._rehearsal.errors(self._model, heard)

    def _heard(self, number: int, deadband: int) -> Floats:
        held = self._steps(number, deadband).held
        return self.raw_of(number).sensor.log_likelihoods(held)[self._rehearsal.epochs // self._every]

    def _steps(self, number: int, deadband: int) -> OnChangeSteps:
        pacing = self._budget.rehearsal_pacing(number)._replace(threshold=threshold_of(deadband))
        node = OnChangeNode(OnChange(self.raw_of(number), pacing, self._every, send_share=1.0))
        return node.run(self._model.sensors.windows_of(number, self._rehearsal.symbols[:: self._every]))


def _cheapest_first(options: Mapping[int, list[_Option]], rate: float) -> dict[int, int]:
    """Narrow one deadband at a time, where that saves the most loss for each frame, while frames last."""
    chosen = {sensor: own[0] for sensor, own in options.items()}
    left = rate * len(options) - sum(option.rate for option in chosen.values())

    def steps(sensor: int) -> list[_Step]:
        now = chosen[sensor]
        better = [each for each in options[sensor] if each.deadband < now.deadband and each.loss < now.loss]
        return [
            _Step((each.loss - now.loss) / max(each.rate - now.rate, 1e-12), sensor, each) for each in better
        ]

    waiting = [step for sensor in options for step in steps(sensor)]
    heapify(waiting)
    while waiting:
        step = heappop(waiting)
        extra = step.option.rate - chosen[step.sensor].rate
        if extra <= left and step in steps(step.sensor):
            chosen[step.sensor] = step.option
            left -= extra
            for further in steps(step.sensor):
                heappush(waiting, further)
    return {sensor: option.deadband for sensor, option in chosen.items()}
