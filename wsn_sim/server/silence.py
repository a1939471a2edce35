"""Reading a gate's silence as evidence, but only as far as it can be told from loss, lateness and death."""

from typing import cast

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.encoders.gate import LEVELS, Gated
from wsn_sim.models.discrete import DiscreteProcess
from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.listening import Arrivals, EvidenceSheet, Listener
from wsn_sim.server.liveness import Silences, Tracker
from wsn_sim.server.schedule import Gates, Schedule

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
        count = len(design.schemes)
        self._priors = np.array([scheme.prior for scheme in gated])
        self._gates = Gates(np.ones((count, LEVELS, self._priors.shape[1])), np.zeros(count, np.int64))
        self._gates.silent_chances[sensors] = [scheme.gate.silent_chances for scheme in gated]
        self._gates.earned[sensors] = [scheme.earned for scheme in gated]
        self._schedule = Schedule.of_turns(design, sensors)
        self._schedule.follows[sensors] = [not scheme.inner.may_hold_back for scheme in gated]
        self._is_mine = np.isin(np.arange(count), sensors)

    def _hear_withheld(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        """An empty record out of turn says that the gate opened, and the encoder behind it held back."""
        is_in_turn = (
            arrivals.epochs % self._schedule.interval[arrivals.sensors]
            == self._schedule.turn[arrivals.sensors]
        )
        may_hold_back = self._is_mine & ~self._schedule.follows
        is_withheld = may_hold_back[arrivals.sensors] & ~arrivals.has_message & ~is_in_turn
        is_recent = arrivals.known_at - arrivals.epochs <= self._history
        for sensor, own in arrivals.where(np.flatnonzero(is_withheld & is_recent)).by_sensor():
            opens = np.maximum(1 - self._gates.silent_chances[sensor, 0], _LEAST_CHANCE)
            evidence = self._process.evidence_of(opens, self._priors[np.searchsorted(self._sensors, sensor)])
            sheet.add(
                own.known_at, own.epochs, self._site_of[sensor], np.tile(evidence, (len(own.epochs), 1))
            )

    def _follow(self, tracker: Tracker, arrivals: Arrivals, sheet: EvidenceSheet) -> Silences:
        return tracker.follow(
            sheet.first, sheet.count, arrivals.where(np.flatnonzero(self._is_mine[arrivals.sensors]))
        )


class _SharedStateSilence(_Silence):
    """All silences are weighed together, and again as late records come."""

    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        super().__init__(agreed, sensors)
        self._tracker = Tracker(self._gates, self._schedule, agreed.frame_format.parents, agreed.history)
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
        overall = np.ones((len(self._is_mine), LEVELS, 1))
        overall[sensors] = self._gates.silent_chances[sensors] @ self._priors[..., None]
        gates = self._gates._replace(silent_chances=overall)
        self._tracker = Tracker(gates, self._schedule, agreed.frame_format.parents, history=0)

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        self._hear_withheld(arrivals, sheet)
        silences = self._follow(self._tracker, arrivals, sheet)
        doubts = silences.doubts[:, self._sensors, None]
        silent = self._gates.silent_chances[self._sensors, silences.levels[:, self._sensors]]
        chances = doubts + (1 - doubts) * silent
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
