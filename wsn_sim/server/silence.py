"""Reading a gate's silence as evidence, but only as far as it can be told from loss, lateness and death."""

from typing import cast

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.encoders.gate import Gated, heartbeat_turn
from wsn_sim.models.discrete import DiscreteProcess
from wsn_sim.server.delivery import Turns
from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.listening import Arrivals, EvidenceSheet, Listener
from wsn_sim.server.liveness import Silences, Tracker

_NO_LIMIT = 2**62
_LEAST_CHANCE = 1e-6


def silence_listener(agreed: NetworkDesign, sensors: Ints) -> Listener:
    shares_state = cast(DiscreteProcess, agreed.design.process).shares_state
    return (_SharedStateSilence if shares_state else _OwnSiteSilence)(agreed, sensors)


class _Silence:
    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        design = agreed.design
        self._process = cast(DiscreteProcess, design.process)
        self._sensors = sensors
        self._history = agreed.history
        self._site_of = design.process.site_of(len(design.schemes))
        gated = [cast(Gated, design.schemes[sensor]) for sensor in sensors]
        self._quota = gated[0].quota
        self._priors = np.array([scheme.prior for scheme in gated])
        self._silent_chances = np.ones((len(design.schemes), self._priors.shape[1]))
        self._silent_chances[sensors] = [scheme.gate.silent_chance for scheme in gated]
        self._is_mine = np.isin(np.arange(len(design.schemes)), sensors)
        intervals = np.where(self._is_mine, design.heartbeat_epochs, _NO_LIMIT)
        turns = [
            heartbeat_turn(place, interval)
            for place, interval in zip(design.places(), intervals.tolist(), strict=True)
        ]
        self._turns = Turns(intervals, np.where(self._is_mine, turns, -1))

    def _hear_withheld(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        """An empty record out of turn says that the gate opened, and the encoder behind it held back."""
        interval, turn = (column[arrivals.sensors] for column in self._turns)
        is_withheld = ~arrivals.has_message & (arrivals.epochs % interval != turn)
        is_recent = arrivals.known_at - arrivals.epochs <= self._history
        for sensor, own in arrivals.where(np.flatnonzero(is_withheld & is_recent)).by_sensor():
            opens = np.maximum(1 - self._silent_chances[sensor], _LEAST_CHANCE)
            evidence = self._process.evidence_of(opens, self._priors[np.searchsorted(self._sensors, sensor)])
            sheet.add(
                own.known_at, own.epochs, self._site_of[sensor], np.tile(evidence, (len(own.epochs), 1))
            )

    def _follow(self, tracker: Tracker, arrivals: Arrivals, sheet: EvidenceSheet) -> Silences:
        epochs = sheet.first + np.arange(sheet.count)
        allowances = self._quota.allowance(epochs) if self._quota else np.full(sheet.count, _NO_LIMIT)
        return tracker.follow(
            sheet.first, allowances, arrivals.where(np.flatnonzero(self._is_mine[arrivals.sensors]))
        )


class _SharedStateSilence(_Silence):
    """All silences are weighed together, and again as late records come."""

    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        super().__init__(agreed, sensors)
        self._tracker = Tracker(
            self._silent_chances, self._turns, agreed.frame_format.parents, agreed.history
        )
        self._given = np.zeros((agreed.history + 1, self._priors.shape[1]))  # a ring of recent epochs

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        self._hear_withheld(arrivals, sheet)
        known_at, epochs, chances = self._follow(self._tracker, arrivals, sheet).weighings
        evidence = self._process.evidence_of(chances, self._priors[0])
        _subtract_given(kernel_input(known_at), kernel_input(epochs), evidence, self._given)
        sheet.add(known_at, epochs, 0, evidence)


class _OwnSiteSilence(_Silence):
    """Each silence is evidence about its own site. Epochs are independent, so none is weighed again."""

    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        super().__init__(agreed, sensors)
        overall = np.ones((len(self._silent_chances), 1))
        overall[sensors, 0] = (self._silent_chances[sensors] * self._priors).sum(axis=1)
        self._tracker = Tracker(overall, self._turns, agreed.frame_format.parents, history=0)

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        self._hear_withheld(arrivals, sheet)
        doubts = self._follow(self._tracker, arrivals, sheet).doubts[:, self._sensors, None]
        chances = doubts + (1 - doubts) * self._silent_chances[self._sensors]
        sheet.on_time[:, self._sensors] += self._process.evidence_of(chances, self._priors)


@compiled
def _subtract_given(known_at: Ints, epochs: Ints, evidence: Floats, given: Floats) -> None:
    """An epoch that is weighed again adds only the difference from what it was given before."""
    for row in range(len(epochs)):
        before = given[epochs[row] % len(given)]
        if known_at[row] == epochs[row]:
            before.fill(0.0)
        for x in range(len(before)):
            whole = evidence[row, x]
            evidence[row, x] -= before[x]
            before[x] = whole
