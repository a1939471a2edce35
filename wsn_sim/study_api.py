"""`compare` and `plan`: many runs in, one table and its page out."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from wsn_sim.errors import InputError
from wsn_sim.exporting.nodes import refuse_model, refuse_network
from wsn_sim.folders import Folder, staged
from wsn_sim.reporting import add_page
from wsn_sim.simulation.scenario import Scenario, ScenarioLike, as_scenario
from wsn_sim.simulation.setup import set_up
from wsn_sim.simulation.world import model_of
from wsn_sim.studies import compare as comparing
from wsn_sim.studies import plan as planning
from wsn_sim.studies.goal import Goal
from wsn_sim.studies.runner import Runner
from wsn_sim.watcher import Watcher

Result = TypeVar("Result", comparing.Comparison, planning.Plan)


def compare(
    scenario: ScenarioLike,
    vary: Mapping[str, Iterable[Any]] | None = None,
    out: Folder | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    watcher: Watcher | None = None,
) -> comparing.Comparison:
    """Run every combination of the values in `vary`, or in the scenario's [compare.vary].

    With `out`, the result files and report.html are written there, and an interrupted study resumes.

    >>> scenario = {"model": {"generator": "tracking", "side": 4}, "epochs": 50}
    >>> compare(scenario, {"model.window": [1, 2]}).table["payload_bits"].to_list()
    [6.0, 12.0]
    """
    beside = Path(scenario).resolve().parent if isinstance(scenario, str | os.PathLike) else Path.cwd()
    scenario = as_scenario(scenario, set)
    grid = comparing.Grid(scenario, vary, set or (), beside)

    def study(runner: Runner) -> comparing.Comparison:
        return comparing.compare(scenario, grid, runner, with_references=out is not None)

    return _carried_out("compare", study, comparing.FILES, out, jobs, scheduler, watcher)


def plan(
    scenario: ScenarioLike,
    out: Folder | None = None,
    *,
    max_lost: float | None = None,
    min_accuracy: float | None = None,
    min_within: float | None = None,
    max_missed: float | None = None,
    max_latency: str | None = None,
    min_lifetime: str | None = None,
    minimize: str | None = None,
    set: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    watcher: Watcher | None = None,
) -> planning.Plan:
    """Find the design with the least "energy", "air", "bits", "frames" or "error" that meets the limits.

    The first four limits are shares, and the last two are times such as "2 s" or "5 years". `minimize` is
    "energy" unless only those two are given, and then "error". If nothing qualifies, the result's `best` is
    None and its `binding` says why.
    """
    limits = {
        "max_lost": max_lost,
        "min_accuracy": min_accuracy,
        "min_within": min_within,
        "max_missed": max_missed,
        "max_latency": max_latency,
        "min_lifetime": min_lifetime,
    }
    goal = Goal.of(limits, minimize)
    scenario = as_scenario(scenario, set)

    def study(runner: Runner) -> planning.Plan:
        result = planning.Planner(scenario, goal, runner).plan()
        if out is not None and result.best is not None:
            result.study["can_export"] = _can_export(result.best)
        return result

    return _carried_out("plan", study, planning.FILES, out, jobs, scheduler, watcher)


def _can_export(scenario: Scenario) -> bool:
    """A recommendation gives no command that would be refused."""
    try:
        refuse_model(model_of(scenario))
        refuse_network(set_up(scenario))
    except InputError:
        return False
    return scenario.encoder.is_built_in


def _carried_out(
    kind: str,
    study: Callable[[Runner], Result],
    files: Iterable[str],
    out: Folder | None,
    jobs: int | None,
    scheduler: str | None,
    watcher: Watcher | None,
) -> Result:
    runner = Runner(
        None if out is None else Path(out),
        jobs,
        scheduler,
        watcher or Watcher(),
        wants_details=kind == "plan",
    )
    if out is None:
        with runner:
            return study(runner)
    with staged(Path(out), kind, [*files, "report.html"]) as scratch:
        with runner:
            result = study(runner)
        result.write(scratch, Path(out))
    add_page(kind, Path(out), runner.watcher)
    return result
