"""A study's rows, and the tables made of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from wsn_sim.simulation.measures import Figures
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.simulation.summary import provenance, remarks, summarised
from wsn_sim.studies.journal import Replication
from wsn_sim.studies.tasks import Failure, Results


@dataclass(eq=False)
class Row:
    """One combination. Once run, it has either figures or a reason."""

    values: dict[str, Any]
    scenario: Scenario
    reason: str | None = None
    replications: list[Replication] = field(default_factory=list)
    figures: Figures = field(default_factory=dict)
    ci95: Figures = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    verdicts: dict[str, Any] = field(default_factory=dict)  # a plan's further columns
    events_seen: int = 0  # that a plan's figures rest on

    def take(self, known: Results) -> None:
        """Summarise the replications that the scenario asks for, or say why the first to fail did."""
        replications = []
        for number in range(self.scenario.replications):
            result = known[number]
            if isinstance(result, Failure):
                self.reason = result.reason
                return
            replications.append(result)
        self.replications = replications
        self.figures, self.ci95 = summarised([each.figures for each in replications])
        self.about = replications[0].about | {"replications": len(replications)}
        encoder = self.scenario.encoder.model_copy(update={"bits": self.about["bits"]})
        self.notes = replications[0].notes + remarks(encoder, self.about["replayed"], self.figures)

    def as_json(self) -> dict[str, Any]:
        return {
            "values": {key: plain(value) for key, value in self.values.items()},
            "reason": self.reason,
            "figures": self.figures or None,
            "ci95": self.ci95 or None,
            "about": self.about or None,
            "notes": self.notes,
            "replications": len(self.replications),
            **self.verdicts,
        }


def plain(value: Any) -> Any:
    """A varied value as JSON can hold it."""

    def spelled(other: Any) -> str:
        return other.__name__ if isinstance(other, type) else str(other)

    return json.loads(json.dumps(value, default=spelled), parse_constant=str)


def results_table(rows: Sequence[Row], varied: Sequence[str]) -> pl.DataFrame:
    """A line for each row: the varied keys, each figure's mean and interval, and why it could not run."""
    names = next(row.figures for row in rows if row.figures)
    columns = _value_columns(rows, varied)
    columns += [_numbers(name, [row.figures.get(name) for row in rows]) for name in names]
    columns += [_numbers(f"{name}_ci95", [row.ci95.get(name) for row in rows]) for name in names]
    chosen = ["+".join(sorted(row.about.get("schemes_chosen", ()))) or None for row in rows]
    return pl.DataFrame(
        [
            *columns,
            pl.Series("scheme_chosen", chosen, pl.String),
            _numbers("bits_cap", [row.about.get("bits") for row in rows]),
            *(pl.Series(name, [row.verdicts[name] for row in rows]) for name in rows[0].verdicts),
            pl.Series("reason", [row.reason for row in rows], pl.String),
        ]
    )


def replications_table(rows: Sequence[Row], varied: Sequence[str]) -> pl.DataFrame:
    """Lines with the same `replication` had the same readings, unless the model or the seed was varied."""
    runs = [each.figures for row in rows for each in row.replications]
    row_of_run = [place for place, row in enumerate(rows) for _ in row.replications]
    numbers = [number for row in rows for number in range(len(row.replications))]
    return pl.DataFrame(
        [
            *(column.gather(row_of_run) for column in _value_columns(rows, varied)),
            pl.Series("replication", numbers),
            *(_numbers(name, [figures[name] for figures in runs]) for name in runs[0]),
        ]
    )


def study_json(
    kind: str, base: Scenario, varied: Sequence[str], rows: Sequence[Row], references: Sequence[Row]
) -> dict[str, Any]:
    """The content of study.json. Its notes are those that hold for every row."""
    ran = [row for row in rows if row.figures]
    return {
        "kind": kind,
        "varied": list(varied),
        "rows": [row.as_json() for row in rows],
        "references": [row.as_json() for row in references],
        "notes": [note for note in ran[0].notes if all(note in row.notes for row in ran)],
        **provenance(ran[0].scenario),
        "seed": base.seed,
        "inputs": _all_inputs(ran),
    }


def _all_inputs(rows: Sequence[Row]) -> dict[str, Any]:
    """Each file that any row read, once. A key that names several files is numbered."""
    inputs: dict[str, Any] = {}
    hashed: set[Path] = set()
    for row in rows:
        paths = set(row.scenario.input_files().values())
        if paths <= hashed:
            continue
        hashed |= paths
        for key, file in provenance(row.scenario)["inputs"].items():
            if file not in inputs.values():
                inputs[f"{key} ({len(inputs) + 1})" if key in inputs else key] = file
    return inputs


def _value_columns(rows: Sequence[Row], varied: Sequence[str]) -> list[pl.Series]:
    columns = []
    for key in varied:
        values = [plain(row.values.get(key)) for row in rows]
        kinds = {type(value) for value in values if value is not None}
        if not (kinds <= {int, float} or kinds == {bool}):
            values = [each if each is None or isinstance(each, str) else json.dumps(each) for each in values]
        columns.append(pl.Series(key, values, strict=False))
    return columns


def _numbers(name: str, values: Sequence[float | None]) -> pl.Series:
    is_whole = {type(value) for value in values if value is not None} == {int}
    return pl.Series(name, values, pl.Int64 if is_whole else pl.Float64, strict=False)
