"""The best design that meets the limits: chosen on some data, and confirmed on other data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.folders import write_json
from wsn_sim.simulation.measures import ratio
from wsn_sim.simulation.scenario import CompareSettings, Scenario
from wsn_sim.simulation.setup import topology_of
from wsn_sim.simulation.summary import mean_breakdowns, provenance
from wsn_sim.simulation.world import World
from wsn_sim.spreadsheet import write_csv
from wsn_sim.studies import verdict
from wsn_sim.studies.families import BATCH, BITS, RELAY, SCHEME, SEND_FRACTION, USUAL_KEYS, Candidate
from wsn_sim.studies.goal import ALLOWANCE, Goal, error_figure
from wsn_sim.studies.rows import Row, results_table, study_json
from wsn_sim.studies.runner import Runner
from wsn_sim.studies.sampling import SEARCH_REPLICATIONS, Sampler
from wsn_sim.studies.search import Search, Trial
from wsn_sim.studies.space import Facts, Space
from wsn_sim.threads import one_thread
from wsn_sim.units import DAY_S

FILES = ("best.toml", "summary.json", "results.csv", "study.json")
_MOST_CONFIRMATIONS = 8
_NEAR_MISS = 1.15  # if nothing passes, a design this near may only have been unlucky
# The effort after which a search tries no further changes. A million is some 12 s on one core.
_EFFORT = 4e6
_WHY_ABSENT = {
    "information_lost": "its readings say nothing of the state, so there is no information to lose",
    "accuracy": "it has no known discrete states, so there is no accuracy",
    "within_tolerance": "it has no tolerances. `wsn-sim fit` with --tolerance makes a model that has",
    "events": "only a chain with known states has events",
}


@dataclass(frozen=True, eq=False)
class Plan:
    best: Scenario | None  # with the seed and replications of its confirmation
    summary: dict[str, Any] | None  # summary.json
    table: pl.DataFrame  # results.csv: every design tried, from the best objective
    study: dict[str, Any]  # study.json

    @property
    def binding(self) -> str | None:
        """If nothing qualifies, which limit binds and how near the best came."""
        return self.study["binding"]

    def write(self, folder: Path, home: Path) -> None:
        write_csv(self.table, folder / "results.csv")
        self.study["folder"] = home.as_posix()  # for the commands that the page gives
        write_json(folder / "study.json", self.study)
        if self.best:
            write_json(folder / "summary.json", self.summary)
            (folder / "best.toml").write_text(self.best.to_toml(home), encoding="utf-8")


class _Winner(NamedTuple):
    chosen: Trial  # as it ran in the search
    confirmed: Trial  # and on other data


class Planner:
    """Our schemes and sending on change are searched apart and by the same rules, and the better wins."""

    def __init__(self, scenario: Scenario, goal: Goal, runner: Runner) -> None:
        self._scenario = scenario.model_copy(update={"compare": CompareSettings(vary={})})
        self._goal = goal
        self._runner = runner
        self._facts = _facts(scenario)
        self._space = Space(self._scenario, self._facts, frames_cost=goal.cost_figure != "payload_bits")
        self._sampler = Sampler(self._scenario, goal, self._space, runner)
        self._searches: list[Search] = []
        self._refutations: list[Row] = []

    def plan(self) -> Plan:
        raw = self._raw_readings()
        starts = self._space.starts()
        self._sampler.size_the_search(starts[0])
        self._search(starts, _EFFORT)
        # Real readings move slowly, which makes it a real rival. A model draws fresh noise in every epoch.
        effort = _EFFORT if self._scenario.model.observations else _EFFORT / 4
        on_change = self._search(self._space.on_change_starts(), effort)
        if as_written := self._space.as_written():
            self._new_search(effort=0).start(as_written)
        _require_figures([trial.row for trial in self._trials], self._goal)
        winner = self._confirmed()
        rival = on_change.leader()
        return self._result(winner, raw, rival if on_change.passes(rival) else None)

    @property
    def _trials(self) -> list[Trial]:
        """Without the schemes that this kind of model cannot use at all, unless none can run."""
        trials = [trial for search in self._searches for trial in search.trials]
        usable = {trial.candidate.values[SCHEME] for trial in trials if trial.row.figures}
        usable |= {candidate.values[SCHEME] for candidate in self._space.as_written()}
        return [trial for trial in trials if trial.candidate.values[SCHEME] in usable] or trials

    def _raw_readings(self) -> Row:
        """The baseline. It comes first, so that a limit which the model cannot have is refused at once."""
        replications = min(self._scenario.replications, SEARCH_REPLICATIONS)
        scenario = self._scenario.with_raw_readings().with_values({"replications": replications})
        network = scenario.network
        values = {SCHEME: "raw", BITS: None, SEND_FRACTION: 1.0, BATCH: network.batch, RELAY: network.relay}
        raw = Row(values, scenario)
        self._runner.fill([raw], "Running raw readings")
        if raw.figures:
            _require_figures([raw], self._goal)
        return raw

    def _search(self, starts: Sequence[Candidate], effort: float) -> Search:
        search = self._new_search(effort)
        search.start(starts)
        search.improve()
        return search

    def _new_search(self, effort: float) -> Search:
        last_effort = self._sampler.effort + effort
        search = Search(
            self._space, self._goal, self._sampler.run, lambda: self._sampler.effort < last_effort
        )
        self._searches.append(search)
        return search

    def _confirmed(self) -> _Winner | None:
        for attempt in range(_MOST_CONFIRMATIONS):
            search = min(self._searches, key=lambda each: each.merit(each.leader()))
            chosen = search.choice()
            if attempt == _MOST_CONFIRMATIONS - 1:
                chosen = search.safest()
            allowed = 1 if self._refutations else _NEAR_MISS
            if chosen in search.refuted or self._goal.excess(chosen.evidence) > allowed:
                return None
            fresh = self._sampler.confirm(chosen)
            if self._goal.excess(fresh.evidence, cautious=True) <= 1:
                return _Winner(chosen, fresh)
            self._refutations.append(fresh.evidence)
            chosen.row.notes.append(f"It failed on other data: {verdict.missed(fresh.evidence, self._goal)}")
            search.refute(chosen, fresh.evidence)
            search.improve()
        return None

    def _result(self, winner: _Winner | None, raw: Row, on_change: Trial | None) -> Plan:
        goal = self._goal
        chosen, confirmed = winner or (None, None)
        rows = sorted(
            (trial.row for trial in self._trials), key=lambda row: (goal.objective(row), goal.excess(row))
        )
        self._mark(rows, chosen)
        given = [key for row in rows for key, value in row.values.items() if value is not None]
        keys = list(dict.fromkeys([*USUAL_KEYS, *given]))
        study = study_json("plan", self._scenario, keys, rows, [])
        if winner:
            study["notes"] += self._notes(winner)
        if any(search.was_cut_short for search in self._searches):
            study["notes"].append(f"The search stopped after {len(rows)} designs, with some changes untried.")
        for note in study["notes"]:
            self._runner.say_once(note)
        sample = next(row for row in rows if row.figures)
        evidence = [trial.evidence for trial in self._trials]
        study |= {
            "minimize": goal.objective_figure(sample),
            "error": error_figure(sample),
            "limits": {"information_lost": None, "latency_p95_s": None}
            | {limit.figure: limit.bound for limit in goal.asked},
            "best": confirmed and confirmed.evidence.as_json(),
            "nodes": confirmed and _node_duties(confirmed.row, self._facts),
            "baseline": raw.as_json() if raw.figures else None,
            "on_change": on_change and on_change.row.as_json(),
            "binding": None if winner else verdict.binding(evidence, self._refutations, goal),
        }
        table = results_table(rows, keys)
        if confirmed is None:
            return Plan(None, None, table, study)
        return Plan(confirmed.row.scenario, _summary(confirmed, goal), table, study)

    def _mark(self, rows: Sequence[Row], chosen: Trial | None) -> None:
        frontier = verdict.frontier(rows, self._goal)
        for search in self._searches:
            for trial in search.trials:
                row = trial.row
                is_within = self._goal.excess(row) <= 1
                qualifies = trial is chosen or (chosen is not None and is_within and search.passes(trial))
                row.verdicts = {
                    "qualifies": qualifies,
                    "frontier": row in frontier,
                    "chosen": trial is chosen,
                }
                if row.figures and ALLOWANCE.ratio(row) > 1:
                    row.notes.append("It sends more than the radio's hourly or daily allowance can keep up.")
                if is_within and not qualifies and trial not in search.refuted:
                    row.notes.append("Too near a limit to be trusted on other data.")

    def _notes(self, winner: _Winner) -> list[str]:
        notes = verdict.confirmation(winner.confirmed.evidence, self._goal)
        qualifying = [trial.evidence for trial in self._trials if trial.row.verdicts["qualifies"]]
        least = min(map(self._goal.objective, qualifying))
        cost = self._goal.objective(winner.chosen.evidence)
        if least < cost:
            saving = 1 - least / cost
            notes.insert(0, f"A design that costs {saving:.2%} less also passed, but nearer the limits.")
        return notes


def _require_figures(rows: Sequence[Row], goal: Goal) -> None:
    ran = [row for row in rows if row.figures]
    if not ran:
        raise InputError(f"no design can run. The first: {rows[0].reason}")
    needed = {goal.objective_figure(ran[0]), *(limit.figure for limit in goal.limits)}
    if "missed_share" in needed:  # which is also null where no event happened to occur
        needed.add("events")
    for figure, reason in _WHY_ABSENT.items():
        if figure in needed and all(row.figures.get(figure) is None for row in ran):
            raise InputError(f"model: {reason}.")
    if needed & {"energy_j", "lifetime_days"} and not any(row.figures["energy_j"] for row in ran):
        raise InputError("no node runs on a battery, so energy is always 0. Minimize air, frames or bits.")


@one_thread()
def _facts(scenario: Scenario) -> Facts:
    world = World.of(scenario)
    topology = topology_of(scenario, world)
    sensors = world.model.sensors
    parents = {parent for parent in topology.parents.tolist() if parent >= 0} - {topology.deployment.sink}
    return Facts(
        sensor_names=list(topology.names[: sensors.count]),
        epochs=world.epochs,
        raw_bits=int(sensors.raw_bits.max()),
        relay_names={topology.names[parent] for parent in parents},
        is_spatial=world.model.hidden.about(scenario.target)["target"] == "field",
    )


def _node_duties(row: Row, facts: Facts) -> list[dict[str, Any]]:
    """What each sensor does in a design: its scheme, its own settings, and its traffic."""
    epochs = row.about["epochs"] - row.about["warmup_epochs"]
    days = epochs * row.about["period_s"] / DAY_S
    own = row.scenario.encoder.model_dump(exclude_unset=True).get("nodes", {})
    runs = [replication.sensors for replication in row.replications]
    messages = np.mean([run["messages_offered"] for run in runs], axis=0).tolist()
    bits = (epochs * np.mean([run["payload_bits"] for run in runs], axis=0)).tolist()
    return [
        {
            "name": name,
            "scheme": runs[0]["scheme"][number],
            "settings": own.get(name, {}),
            "relays": name in facts.relay_names,
            "messages_per_day": messages[number] / days,
            "message_bits": ratio(bits[number], messages[number]),
        }
        for number, name in enumerate(runs[0]["name"])
    ]


def _summary(confirmed: Trial, goal: Goal) -> dict[str, Any]:
    """With a run's names. Only a run follows single epochs, as its ladder and hindsight need."""
    row = confirmed.row
    return row.figures | {
        "ci95": row.ci95,
        **mean_breakdowns([each.breakdowns for each in row.replications]),
        "ladder": None,
        "hindsight": None,
        "notes": row.notes + verdict.confirmation(confirmed.evidence, goal),
        "about": row.about,
        **provenance(row.scenario),
    }
