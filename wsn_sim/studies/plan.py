"""The cheapest design that is good enough: search on one seed, and confirm on others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.folders import write_json
from wsn_sim.simulation.scenario import CompareSettings, Scenario
from wsn_sim.simulation.setup import topology_of
from wsn_sim.simulation.summary import mean_breakdowns, provenance
from wsn_sim.simulation.world import World
from wsn_sim.spreadsheet import write_csv
from wsn_sim.studies import verdict
from wsn_sim.studies.goal import Goal
from wsn_sim.studies.rows import Row, results_table, study_json
from wsn_sim.studies.runner import Runner
from wsn_sim.studies.search import Search
from wsn_sim.studies.space import KEYS, RAW, Candidate, Space
from wsn_sim.threads import one_thread

FILES = ("best.toml", "summary.json", "results.csv", "study.json")
_SEARCH_REPLICATIONS, _FRESH_REPLICATIONS = 3, 5  # at most, and at least
_FRESH_SEEDS_FROM = 1000
_BOLD_CONFIRMATIONS, _MOST_CONFIRMATIONS = 2, 8
_NEAR_MISS = 1.15  # if nothing passes, a design this near may only have been unlucky
_MOST_MARGIN = 1.5


@dataclass(frozen=True, eq=False)
class Plan:
    best: Scenario | None  # with the seed and replications of its confirmation
    summary: dict[str, Any] | None  # summary.json
    table: pl.DataFrame  # results.csv: every design tried, from the cheapest
    study: dict[str, Any]  # study.json

    @property
    def binding(self) -> str | None:
        """If nothing qualifies, which limit binds and how near the best came."""
        return self.study["binding"]

    def write(self, folder: Path, home: Path) -> None:
        write_csv(self.table, folder / "results.csv")
        write_json(folder / "study.json", self.study)
        if self.best:
            write_json(folder / "summary.json", self.summary)
            (folder / "best.toml").write_text(self.best.to_toml(home), encoding="utf-8")


class Planner:
    def __init__(self, scenario: Scenario, goal: Goal, runner: Runner) -> None:
        self._fresh_replications = max(scenario.replications, _FRESH_REPLICATIONS)
        searched = {"replications": min(scenario.replications, _SEARCH_REPLICATIONS)}
        self._base = scenario.model_copy(update={"compare": CompareSettings(vary={})}).with_values(searched)
        self._goal, self._runner, self._space = goal, runner, _space(scenario)
        self._search = Search(self._space, goal, self._run)
        self._refutations: list[Row] = []
        relay = scenario.network.relay.replace("sum", "pack")  # readings cannot be added up
        raw = Candidate(RAW, 1.0, self._space.given._replace(relay=relay))
        self._baseline = runner.row(self._base, raw.values, raw.changes | {"encoder.max_bits": None})
        self._own = _own_design(self._base)

    @property
    def _rows(self) -> list[Row]:
        return [*self._search.tried.values(), *self._own]

    def plan(self) -> Plan:
        best, goal, search = self._confirmed(), self._goal, self._search
        rows = sorted(self._rows, key=lambda row: (goal.cost(row), goal.lost_ratio(row)))
        frontier = verdict.frontier(rows, goal)
        for row in rows:
            row.verdicts = {"qualifies": bool(best) and search.passes(row), "frontier": row in frontier}
            if goal.excess(row) <= 1 and not row.verdicts["qualifies"] and row not in search.refuted:
                row.notes.append("Too near the limit to be trusted on fresh seeds.")
        study = study_json("plan", self._base, KEYS, rows, [])
        if best and search.confirmed:
            least = min(goal.cost(row) for row in rows if search.passes(row))
            if least < (cost := goal.cost(search.confirmed)):
                study["notes"].append(
                    f"A design that costs {1 - least / cost:.2%} less also passed, but nearer the limits."
                )
            study["notes"].append(verdict.confirmation(best))
        if search.was_cut_short:
            study["notes"].append(
                f"The search stopped after {len(search.tried)} designs, with some still open."
            )
        for note in study["notes"]:
            self._runner.say_once(note)
        study |= {
            "minimize": goal.minimize,
            "limits": {"information_lost": goal.max_lost, "latency_p95_s": goal.max_latency_s},
            "best": best and best.as_json(),
            "baseline": self._baseline.as_json() if self._baseline.figures else None,
            "binding": None if best else verdict.binding(rows, self._refutations, goal),
        }
        table = results_table(rows, KEYS)
        return Plan(best.scenario, _summary(best), table, study) if best else Plan(None, None, table, study)

    def _run(self, designs: Sequence[Candidate]) -> list[Row]:
        rows = [self._runner.row(self._base, design.values, design.changes) for design in designs]
        tried = len(self._search.tried)
        first = [] if tried else [self._baseline, *self._own]
        self._runner.fill([*rows, *first], f"Trying designs {tried + 1} to {tried + len(rows)}")
        return rows

    def _confirmed(self) -> Row | None:
        search, goal = self._search, self._goal
        for attempt in range(_MOST_CONFIRMATIONS):
            search.advance()
            self._require_figures()
            candidates = [row for row in self._rows if row not in search.refuted]
            if not candidates:
                return None
            is_last = attempt == _MOST_CONFIRMATIONS - 1
            chosen = min(candidates, key=goal.excess) if is_last else search.choice(candidates)
            if goal.excess(chosen) > (1 if self._refutations else _NEAR_MISS):
                return None
            fresh = self._on_fresh_seeds(chosen, attempt)
            if goal.excess(fresh, upper=True) <= 1:
                search.confirmed = chosen
                return fresh
            self._refutations.append(fresh)
            search.refuted.add(chosen)
            chosen.notes.append(f"It failed on fresh seeds: {verdict.missed(fresh, goal)}")
            if fresh.figures and goal.lost_ratio(fresh, upper=True) > 1 and goal.lost_ratio(chosen) > 0:
                # Bolder at first: a margin that is too wide passes over designs that would have held.
                is_wary = attempt >= _BOLD_CONFIRMATIONS
                shortfall = goal.lost_ratio(fresh, upper=is_wary) / goal.lost_ratio(chosen)
                search.margin = min(max(search.margin, shortfall), _MOST_MARGIN)
        return None

    def _on_fresh_seeds(self, row: Row, attempt: int) -> Row:
        """Each attempt has seeds of its own, since those of the last one have now steered the search."""
        changes = {
            "seed": self._base.seed + _FRESH_SEEDS_FROM + attempt,
            "replications": self._fresh_replications,
        }
        fresh = self._runner.row(row.scenario, row.values, changes)
        self._runner.fill([fresh], "Confirming on fresh seeds")
        return fresh

    def _require_figures(self) -> None:
        ran = [row.figures for row in self._rows if row.figures]
        if not ran:
            raise InputError(f"no design can run. The first: {self._rows[0].reason}")
        if all(figures["information_lost"] is None for figures in ran):
            raise InputError(
                "model: its readings say nothing of the state, so there is no information to lose."
            )
        if self._goal.minimize == "energy_j" and not any(figures["energy_j"] for figures in ran):
            raise InputError("no node runs on a battery, so energy is always 0. Minimize air or bits.")


@one_thread()
def _space(scenario: Scenario) -> Space:
    world = World.of(scenario)
    raw_bits = float(world.model.sensors.raw_bits.max())
    sites, _ = world.model.hidden.evidence_shape
    return Space(scenario, raw_bits, relays=not topology_of(scenario, world).single_hop, spatial=sites > 1)


def _own_design(scenario: Scenario) -> list[Row]:
    """The scenario as written, if the search would never come to its kind of encoder."""
    encoder, network = scenario.encoder, scenario.network
    if encoder.scheme in ("auto", "raw") and encoder.rank is None:
        return []
    scheme = Path(encoder.scheme).name if encoder.plugin_file else encoder.scheme
    values = scheme, encoder.bits, encoder.send_fraction, network.batch, network.relay
    return [Row(dict(zip(KEYS, values, strict=True)), scenario)]


def _summary(best: Row) -> dict[str, Any]:
    """With a run's names. Only a run follows single epochs, as its ladder and hindsight need."""
    return best.figures | {
        "ci95": best.ci95,
        **mean_breakdowns([each.breakdowns for each in best.replications]),
        "ladder": None,
        "hindsight": None,
        "notes": [*best.notes, verdict.confirmation(best)],
        "about": best.about,
        **provenance(best.scenario),
    }
