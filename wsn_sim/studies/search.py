"""Finding the best design in few runs.

A *family* of designs differs in one setting only, whose values form a ladder from light to heavy. Heavier
rungs cost more and err less, until the network is crowded, so bisection finds a family's best rung. The
search climbs a few starting families, and then changes one thing at a time about the leader. Each change is
tried at the leader's rung, and gets a climb of its own only if it beats the leader's family at the same cost.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from wsn_sim.studies.families import Candidate, Family
from wsn_sim.studies.goal import Goal, Limit, error_figure, mean, on_time
from wsn_sim.studies.rows import Row
from wsn_sim.studies.space import Space

# Of the share that is on time under the lightest load. ALOHA carries most at 1/e.
_UNCROWDED = 0.9
_SWAMPED = 0.3
_NEGLIGIBLE = 0.003  # a share of the objective that is not worth another run
_WORTH_ANOTHER_PASS = 0.02
_UNRIVALLED = 100.0  # more than any difference between logarithms
_CLIMBED_AT_ONCE = 2  # of the changes that look promising
_LAST_STRIDE = 6  # the longest that may end on a ladder's top rung
_RETRIED = 4  # of the sensors that an earlier step has tried to leave out
_MOST_TIGHTENING = 1.5  # at one refutation: a margin that is too wide passes over designs that would hold

_SAFE_SHARE = 0.85  # of a limit; past it, single runs often exceed the limit
_PRICE_OF_SAFETY = 0.05  # of what a design costs beyond the lightest
# Next week will differ from a log by more than its interval shows, so there a wider margin is worth more.
_SAFE_SHARE_OF_A_REPLAY = 0.4
_PRICE_OF_SAFETY_OF_A_REPLAY = 0.03  # of the whole cost
_WORTH_A_SENSOR = 1.25  # a further sensor must cut the error by this factor
_SAFER_STRIDES = (2, 6)

_PASSES, _MISSES, _REFUTED = range(3)


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    row: Row  # of the whole run, for the results
    evidence: Row  # the part that a choice may rest on


def _left_out(family: Family, leader: Trial) -> frozenset[str]:
    return family.off - leader.candidate.family.off


class Search:
    def __init__(
        self,
        space: Space,
        goal: Goal,
        run: Callable[[Sequence[Candidate]], list[Trial]],
        may_go_on: Callable[[], bool],
    ) -> None:
        self._space = space
        self._goal = goal
        self._run = run
        self._may_go_on = may_go_on
        self._by_family: dict[Family, dict[int, Trial]] = defaultdict(dict)
        self._climbed: dict[Family, None] = {}  # in order, so that the search is repeatable
        self._starts: set[Family] = set()
        self._gain_without: dict[frozenset[str], float] = {}  # by sensors, when they were last left out
        self.trials: list[Trial] = []
        self.refuted: set[Trial] = set()  # met the limits here, and not when confirmed
        #: What each limit's ratio is multiplied by, once confirmations have shown the search to be lucky.
        self.margins: dict[Limit, float] = dict.fromkeys(goal.limits, 1.0)
        self.was_cut_short = False

    def ratio(self, trial: Trial, limit: Limit) -> float:
        """A replay's error must hold at the end of its interval, since its few events are all there are."""
        cautious = limit.is_on_error and trial.row.about.get("replayed", False)
        return limit.ratio(trial.evidence, cautious=cautious)

    def excess(self, trial: Trial) -> float:
        return max(margin * self.ratio(trial, limit) for limit, margin in self.margins.items())

    def passes(self, trial: Trial) -> bool:
        return trial not in self.refuted and self.excess(trial) <= 1

    def leader(self) -> Trial:
        """The best that passes, or else the nearest miss."""
        return min(self.trials, key=self.merit)

    def choice(self) -> Trial:
        """The leader; but if that is near a limit, a safer design that costs next to nothing more."""
        leader = self.leader()
        if not self._goal.cost_figure or not self.passes(leader):
            return leader
        cost = self._objective(leader)
        safe = _SAFE_SHARE
        price = _PRICE_OF_SAFETY * (cost - min(map(self._objective, self.trials)))
        if leader.row.about["replayed"]:
            safe = _SAFE_SHARE_OF_A_REPLAY
            price = max(price, _PRICE_OF_SAFETY_OF_A_REPLAY * cost)
        if self.excess(leader) <= safe:
            return leader
        family = leader.candidate.family
        heavier = (leader.candidate.rung + stride for stride in _SAFER_STRIDES)
        self.try_once(Candidate(family, rung) for rung in heavier if rung < len(family.ladder.rungs))

        def risk(trial: Trial) -> float:
            sensors_added = len(family.off) - len(trial.candidate.family.off)
            return max(self.excess(trial), safe) * _WORTH_A_SENSOR**sensors_added

        affordable = [
            trial for trial in self.trials if self.passes(trial) and self._objective(trial) <= cost + price
        ]
        return min(affordable, key=lambda trial: (risk(trial), self.merit(trial)))

    def safest(self) -> Trial:
        """The furthest within the limits, of those that no confirmation has refuted."""
        return min(self.trials, key=lambda trial: (trial in self.refuted, self.excess(trial)))

    def refute(self, trial: Trial, evidence: Row) -> None:
        """A design failed on other data. Ask more of the next, by the gap that this one showed."""
        self.refuted.add(trial)
        for limit in self.margins:
            shown = limit.ratio(evidence, cautious=True)
            if 1 < shown < math.inf and (expected := self.ratio(trial, limit)) > 0:
                self.margins[limit] = max(self.margins[limit], min(shown, _MOST_TIGHTENING) / expected)

    def start(self, candidates: Sequence[Candidate]) -> None:
        self.try_once(candidates)
        self._starts = {candidate.family for candidate in candidates}
        self._climb(trial.candidate.family for trial in self.trials if trial.row.figures)

    def try_once(self, candidates: Iterable[Candidate]) -> list[Trial]:
        candidates = list(dict.fromkeys(candidates))
        new = [each for each in candidates if each.rung not in self._by_family[each.family]]
        for trial in self._run(new) if new else ():
            self._by_family[trial.candidate.family][trial.candidate.rung] = trial
            self.trials.append(trial)
        return [self._by_family[each.family][each.rung] for each in candidates]

    def improve(self) -> None:
        """Until no single change helps. It can go on after `refuted` or `margins` change."""
        self._climb(self._climbed)
        while True:
            before = self.leader()
            for changes in self._space.moves:
                while self._step(changes):
                    pass
            if not self._is_much_better(self.leader(), before, _WORTH_ANOTHER_PASS):
                return

    def _step(self, changes: Callable[[Candidate, Row], list[Family]]) -> bool:
        """Try one kind of change to the leader. True if another of the kind may help."""
        leader = self.leader()
        if not leader.row.figures or not (families := changes(leader.candidate, leader.row)):
            return False
        if not self._may_go_on():
            self.was_cut_short = True
            return False
        promising = self._promising(leader, self._worth_trying(leader, families))
        promising += self._promising(leader, self._space.together(leader.candidate.family, promising))
        best_first = self._promising(leader, promising)
        self._climb([*best_first[:_CLIMBED_AT_ONCE], self.leader().candidate.family])
        return self._is_much_better(self.leader(), leader, _NEGLIGIBLE)

    def _worth_trying(self, leader: Trial, families: Sequence[Family]) -> list[Family]:
        """Of the sensors that were left out before, only those that were least missed are tried again.

        A sensor is missed more, not less, once others have gone.
        """
        gains = {family: self._gain_without.get(_left_out(family, leader)) for family in families}
        known = {family: gain for family, gain in gains.items() if gain is not None}
        retried = sorted(known, key=lambda family: -known[family])[:_RETRIED]
        return [family for family in families if family not in known or family in retried]

    def _promising(self, leader: Trial, families: Sequence[Family]) -> list[Family]:
        """Those that, at the leader's rung, do better than its own family would at their cost. Best first."""
        trials = self.try_once(Candidate(family, leader.candidate.rung) for family in families)
        gains = {trial.candidate.family: self._gain(trial, leader) for trial in trials}
        for family, gain in gains.items():
            if sensors := _left_out(family, leader):
                self._gain_without[sensors] = gain
        return sorted((family for family in gains if gains[family] > 0), key=lambda family: -gains[family])

    def _gain(self, trial: Trial, leader: Trial) -> float:
        """How far below the leader's family it lies, in a plot of log excess against the objective."""
        objectives: list[float] = []
        heights: list[float] = []
        for each in sorted(self._by_family[leader.candidate.family].values(), key=self._objective):
            if self._height(each) < min(heights, default=math.inf):
                objectives.append(self._objective(each))
                heights.append(self._height(each))
        if not heights or math.isinf(self._height(trial)):
            return float(math.isfinite(self._height(trial)))
        if self._objective(trial) < objectives[0]:  # cheaper than any of them: then the least excess is best
            return _UNRIVALLED - self._height(trial)
        return float(np.interp(self._objective(trial), objectives, heights)) - self._height(trial)

    def _height(self, trial: Trial) -> float:
        return math.log(self.excess(trial) + 0.01)  # raw readings have no excess at all

    def _climb(self, families: Iterable[Family]) -> None:
        """Each round tries one more rung of every family that may yet beat the leader."""
        families = list(dict.fromkeys(families))
        self._climbed |= dict.fromkeys(families)
        while True:
            leader = self.leader()
            rungs = {family: self._next_rung(family, leader) for family in families}
            candidates = [Candidate(family, rung) for family, rung in rungs.items() if rung is not None]
            if not candidates:
                return
            self.try_once(candidates)

    def _next_rung(self, family: Family, leader: Trial) -> int | None:
        tried = self._by_family[family]
        top = len(family.ladder.rungs) - 1
        above = min(
            (rung for rung, trial in tried.items() if not self._should_be_heavier(trial)), default=top + 1
        )
        below = max((rung for rung in tried if rung < above), default=-1)
        if above - below == 1:
            return None
        to_beat = (1 - _NEGLIGIBLE) * self._objective(leader)
        if self.passes(leader) and self._least_objective(family, below, above) >= to_beat:
            return None
        # Strides double until the best rung is bracketed, and then the bracket is halved.
        stride = 2 ** len(tried)
        if below not in tried:
            return max(above - stride, 0)
        if above not in tried:
            # Silence tells something too, so a short message that is always sent may be past the best.
            furthest = top if top - below <= _LAST_STRIDE else (below + top) // 2
            return min(below + stride, furthest)
        return (below + above) // 2

    def _least_objective(self, family: Family, below: int, above: int) -> float:
        """The best that a passing rung between these two could do."""
        tried = self._by_family[family]
        end = tried.get(below if self._goal.cost_figure else above)
        if end is None or not end.row.figures or self._is_crowded(end):
            return -math.inf
        lighter = [rung for rung in tried if rung < below]
        if not lighter or not self._goal.cost_figure or family in self._starts:
            return self._objective(end)
        # Each further saving of error costs more than the last, so a straight line on is hopeful.
        before = tried[max(lighter)]
        paid = self._objective(end) - self._objective(before)
        saved = self.excess(before) - self.excess(end)
        if paid <= 0 or not math.isfinite(saved):
            return self._objective(end)
        by_line = self._objective(end) + max(self.excess(end) - 1, 0) * paid / max(saved, _NEGLIGIBLE)
        # Near rungs may differ mostly by chance, so there is always the hope that error falls as 1 / cost.
        return min(by_line, self._objective(end) * max(self.excess(end), 1))

    def _should_be_heavier(self, trial: Trial) -> bool:
        if self._is_overloaded(trial):  # unless a heavier rung shows that the load is not to blame
            siblings = self._by_family[trial.candidate.family].values()
            return any(
                each.candidate.rung > trial.candidate.rung and not self._is_overloaded(each)
                for each in siblings
            )
        if self._goal.cost_figure:
            return not self.passes(trial)
        return trial not in self.refuted

    def _is_overloaded(self, trial: Trial) -> bool:
        if not trial.row.figures or self._is_crowded(trial):
            return True
        on_load = (limit for limit in self.margins if not limit.is_on_error)
        is_broken = any(self.margins[limit] * self.ratio(trial, limit) > 1 for limit in on_load)
        return is_broken and bool(trial.row.figures["messages_offered"])

    def _is_crowded(self, trial: Trial) -> bool:
        """Whether so many messages are lost or late that sending fewer would tell the server more."""
        siblings = self._by_family[trial.candidate.family]
        lighter = [
            each.evidence
            for rung, each in siblings.items()
            if rung < trial.candidate.rung and each.row.figures.get("messages_offered")
        ]
        if not lighter:
            return False
        share = on_time(trial.row)
        best_share = max(map(on_time, lighter))
        error = error_figure(trial.row)
        is_past_its_peak = any(mean(each, error) < mean(trial.evidence, error) for each in lighter)
        return share < _SWAMPED * best_share or (share < _UNCROWDED * best_share and is_past_its_peak)

    def _objective(self, trial: Trial) -> float:
        return self._goal.objective(trial.evidence)

    def merit(self, trial: Trial) -> tuple[float, ...]:
        """A key to sort by, best first. Of equals, fewer sensors win, and then fewer settings."""
        if not self.passes(trial):
            standing = _REFUTED if trial in self.refuted else _MISSES
            return standing, not trial.row.figures, self.excess(trial), self._objective(trial)
        family = trial.candidate.family
        settings = len(family.settings) + len(family.shifts)
        return _PASSES, self._objective(trial), -len(family.off), settings, self.excess(trial)

    def _is_much_better(self, trial: Trial, before: Trial, share: float) -> bool:
        if self.passes(trial) != self.passes(before):
            return self.passes(trial)
        if not self.passes(trial):
            return self.excess(trial) < (1 - share) * self.excess(before)
        has_fewer_sensors = trial.candidate.family.off > before.candidate.family.off
        return has_fewer_sensors or self._objective(trial) < (1 - share) * self._objective(before)
