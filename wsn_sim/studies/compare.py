"""Every combination of some keys' values, on the same readings."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.folders import write_json
from wsn_sim.limits import MAX_COMBINATIONS
from wsn_sim.simulation.scenario import FILE_KEYS, CompareSettings, Scenario, located_lists, plain_key
from wsn_sim.spreadsheet import write_csv
from wsn_sim.studies.references import references
from wsn_sim.studies.rows import replications_table, results_table, study_json
from wsn_sim.studies.runner import Runner

FILES = ("results.csv", "replications.csv", "scenario.toml", "study.json")


@dataclass(frozen=True, eq=False)
class Comparison:
    scenario: Scenario  # with what was varied as its [compare.vary]
    table: pl.DataFrame  # results.csv
    replications: pl.DataFrame  # replications.csv
    study: dict[str, Any]  # study.json

    def write(self, folder: Path, home: Path) -> None:
        write_csv(self.table, folder / "results.csv")
        write_csv(self.replications, folder / "replications.csv")
        write_json(folder / "study.json", self.study)
        (folder / "scenario.toml").write_text(self.scenario.to_toml(home), encoding="utf-8")


class Grid:
    """The values to try. Files are looked for in `folder`, and rows name them as the user did.

    Without `vary`, they are the scenario's own, less the keys that the user has `fixed`.
    """

    def __init__(
        self, scenario: Scenario, vary: Mapping[str, Iterable[Any]] | None, fixed: Iterable[str], folder: Path
    ) -> None:
        settled = set(map(plain_key, fixed))
        own = {key: values for key, values in scenario.compare.vary.items() if plain_key(key) not in settled}
        self.labels: dict[str, list[Any]] = {}
        for given, values in (vary or own).items():
            if (key := plain_key(given)) in self.labels:
                raise InputError(f"{key} is varied twice. Give all its values in one list.")
            self.labels[key] = _listed(key, values)
        if not self.labels:
            raise InputError("nothing to vary. Add --vary encoder.bits=2,4,8, or a [compare.vary] section.")
        if (count := math.prod(map(len, self.labels.values()))) > MAX_COMBINATIONS:
            raise InputError(f"{count:,} combinations are too many: at most {MAX_COMBINATIONS:,} would fit.")
        self.values = located_lists(self.labels, folder)
        if not vary:  # loading the scenario made its own paths absolute
            for key in self.labels.keys() & FILE_KEYS:
                self.labels[key] = [_from_folder(value, folder) for value in self.labels[key]]


def compare(scenario: Scenario, grid: Grid, runner: Runner, *, with_references: bool) -> Comparison:
    varied = list(grid.labels)
    combinations = (itertools.product(*lists.values()) for lists in (grid.labels, grid.values))
    rows = [
        runner.row(scenario, dict(zip(varied, labels, strict=True)), dict(zip(varied, values, strict=True)))
        for labels, values in zip(*combinations, strict=True)
    ]
    runner.fill(rows, "Comparing")
    if not any(row.figures for row in rows):
        raise InputError(f"no combination can run. The first: {rows[0].reason}")
    extra = references(rows) if with_references else []
    runner.fill(extra, "Running the references")
    # Not every kind of model can send on change.
    extra = [row for row in extra if row.figures or row.scenario.encoder.scheme != "on_change"]
    study = study_json("compare", scenario, varied, rows, extra)
    for note in study["notes"]:
        runner.say_once(note)
    scenario = scenario.model_copy(update={"compare": CompareSettings(vary=grid.values)})
    return Comparison(scenario, results_table(rows, varied), replications_table(rows, varied), study)


def _listed(key: str, values: Any) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    listed = list(itertools.islice(values, MAX_COMBINATIONS + 1)) if is_list else []
    if not 0 < len(listed) <= MAX_COMBINATIONS:
        raise InputError(f"vary: {key} should be a list of 1 to {MAX_COMBINATIONS:,} values.")
    listed = [each.tolist() if isinstance(each, np.generic | np.ndarray) else each for each in listed]
    return [None if each == "none" else each for each in listed]


def _from_folder(value: Any, folder: Path) -> Any:
    is_file = isinstance(value, str | Path) and Path(value).is_absolute()
    return os.path.relpath(value, folder) if is_file else value
