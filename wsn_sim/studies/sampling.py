"""Running a plan's designs: on the data that chooses among them, and on other data that confirms one."""

import math
from collections.abc import Sequence

from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.studies.blocks import CHOOSING, CONFIRMING
from wsn_sim.studies.evidence import judged
from wsn_sim.studies.families import Candidate
from wsn_sim.studies.goal import Goal
from wsn_sim.studies.rows import Row
from wsn_sim.studies.runner import Runner
from wsn_sim.studies.search import Trial
from wsn_sim.studies.space import Space

SEARCH_REPLICATIONS = 3  # at most, unless events are rare
_FRESH_REPLICATIONS = 5  # at least
_FRESH_SEEDS_FROM = 1000
_SECOND_LOOK = 3  # times the replications, for a design that only the width of its interval fails

# Where events are rare they carry nearly all the information, and a few of them give a skewed sample whose
# interval is too narrow. So replications are added until there are this many ...
_CHOOSING_EVENTS = 40
CONFIRMING_EVENTS = 150
# ... or the runs of one design come to this many sensor-epochs.
_CHOOSING_SENSOR_EPOCHS = 500_000
_CONFIRMING_SENSOR_EPOCHS = 8_000_000
_RUN_SENSOR_EPOCHS = 2000  # a replication costs at least as much as this many
_EVENTS_A_MISS = 8  # to confirm a share m of events missed takes about this many over m
_SPARE_EVENTS = 1.05  # aiming a little high usually saves a round
_MOST_GROWTH = 8  # of the replications in one round: a count of few events says little of their rate

# Effort is counted in messages and not in seconds, so that a plan does not depend on the machine.
_SENSOR_EPOCHS_A_MESSAGE = 20
_EFFORT_OF_A_RUN = 300
_EFFORT_OF_A_DESIGN = 25_000
_EFFORT_OF_TUNING_DEADBANDS = 100_000


class Sampler:
    def __init__(self, scenario: Scenario, goal: Goal, space: Space, runner: Runner) -> None:
        self._scenario = scenario
        self._goal = goal
        self._space = space
        self._runner = runner
        self._replications = min(scenario.replications, SEARCH_REPLICATIONS)
        self._designs = 0
        self._confirmations = 0
        self.effort = 0.0

    def size_the_search(self, lightest: Candidate) -> None:
        """Give every design enough replications to see events, counted on the one that runs quickest."""
        row = self._with_events(
            self._row(lightest), _CHOOSING_EVENTS, _CHOOSING_SENSOR_EPOCHS, "Counting events"
        )
        self._replications = row.scenario.replications

    def run(self, candidates: Sequence[Candidate]) -> list[Trial]:
        rows = [self._row(candidate) for candidate in candidates]
        self._runner.fill(rows, f"Trying designs {self._designs + 1} to {self._designs + len(rows)}")
        self._designs += len(rows)
        self.effort += sum(map(_effort, rows))
        return [Trial(each, row, judged(row, CHOOSING)) for each, row in zip(candidates, rows, strict=True)]

    def confirm(self, trial: Trial) -> Trial:
        """The design on data that had no part in choosing it. Each confirmation has a seed of its own."""
        stage = "Confirming on other data"
        changes = {
            "seed": self._scenario.seed + _FRESH_SEEDS_FROM + self._confirmations,
            "replications": max(self._scenario.replications, _FRESH_REPLICATIONS),
        }
        self._confirmations += 1
        row = self._runner.row(trial.row.scenario, trial.row.values, changes)
        row = self._with_events(row, CONFIRMING_EVENTS, _CONFIRMING_SENSOR_EPOCHS, stage)
        evidence = judged(row, CONFIRMING)
        is_in_doubt = self._goal.excess(evidence) <= 1 < self._goal.excess(evidence, cautious=True)
        if is_in_doubt and not row.about["replayed"]:
            most = _affordable(row, _CONFIRMING_SENSOR_EPOCHS)
            row = self._repeated(row, min(_SECOND_LOOK * len(row.replications), most), stage)
        return Trial(trial.candidate, row, judged(row, CONFIRMING))

    def _row(self, candidate: Candidate) -> Row:
        changes = self._space.scenario_changes(candidate) | {"replications": self._replications}
        return self._runner.row(self._scenario, candidate.values, changes)

    def _with_events(self, row: Row, events: float, sensor_epochs: int, stage: str) -> Row:
        """The row, run until it has seen so many events, or has come to so many sensor-epochs."""
        if limit := self._goal.limit_on("missed_share"):
            to_confirm = _EVENTS_A_MISS / max(limit.bound, 1e-6)
            events *= max(to_confirm / CONFIRMING_EVENTS, 1)
        self._runner.fill([row], stage)
        while has_rare_events(row, self._goal):
            count = len(row.replications)
            seen = count * (row.figures["events"] or 0)
            growth = _SPARE_EVENTS * events / max(seen, events / _MOST_GROWTH)
            wanted = min(math.ceil(count * growth), _affordable(row, sensor_epochs))
            if seen >= events or wanted <= count:
                break
            row = self._repeated(row, wanted, stage)
        return row

    def _repeated(self, row: Row, replications: int, stage: str) -> Row:
        changes = {"replications": max(replications, len(row.replications))}
        longer = self._runner.row(row.scenario, row.values, changes)
        self._runner.fill([longer], stage)
        return longer


def has_rare_events(row: Row, goal: Goal) -> bool:
    """Whether more replications would show more events, and the figures rest on those."""
    if row.figures.get("events") is None or row.about["replayed"]:
        return False
    is_mostly_usual = (row.figures["prior_accuracy"] or 0) > 0.5
    return is_mostly_usual or goal.limit_on("missed_share") is not None


def _sensor_epochs(row: Row) -> int:
    return row.about["sensors"] * row.about["epochs"]


def _affordable(row: Row, sensor_epochs: int) -> int:
    return sensor_epochs // max(_sensor_epochs(row), _RUN_SENSOR_EPOCHS)


def _effort(row: Row) -> float:
    if not row.figures:
        return _EFFORT_OF_A_RUN
    messages = row.figures["messages_offered"] or 0
    each = _EFFORT_OF_A_RUN + messages + _sensor_epochs(row) / _SENSOR_EPOCHS_A_MESSAGE
    return _design_effort(row.scenario.encoder) + each * len(row.replications)


def _design_effort(encoder: EncoderSettings) -> float:
    """A threshold or a deadband is used as it is. Anything else is fitted on a sample."""
    if encoder.threshold is not None or encoder.deadband is not None:
        return _EFFORT_OF_A_DESIGN / 5
    return _EFFORT_OF_TUNING_DEADBANDS if encoder.scheme == "on_change" else _EFFORT_OF_A_DESIGN
