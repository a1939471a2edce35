"""`fit`: a log in; a model, its scores and a replay scenario out. A labelled log gives a calibrated chain."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wsn_sim.arrays import Floats
from wsn_sim.errors import InputError
from wsn_sim.fitting import files
from wsn_sim.fitting.calibration import Holdout, Score, calibrate, freshness, held_out_trials, score
from wsn_sim.fitting.counts import Counts
from wsn_sim.fitting.dataset import Dataset, read_dataset
from wsn_sim.fitting.readings import MIN_TRAINING_EPOCHS
from wsn_sim.fitting.request import Request
from wsn_sim.fitting.unlabelled import fit_unlabelled, unlabelled_table
from wsn_sim.folders import staged, write_json
from wsn_sim.limits import require_memory
from wsn_sim.tables.table import listing

# Exponents fitted to noise still gain a little on the rows that chose them.
_LEAST_GAIN = 0.02
_FEW_CHANGES = 50
_PARTS = {"held_out": "held-out training", "test": "test"}


@dataclass(frozen=True)
class Fit:
    """What `fit` wrote. `summary` is the content of fit.json; `notes` say what was assumed or is in doubt."""

    scenario_path: Path
    notes: list[str]
    summary: dict[str, Any]

    def table(self) -> list[tuple[str, str]]:
        summary = self.summary
        if summary["settings"]["state"] is None:
            return unlabelled_table(summary)
        nodes = list(dict.fromkeys(channel["node"] for channel in summary["channels"]))
        heeded = sum(channel["exponent"] > 0 for channel in summary["channels"])
        rows = [
            ("States", f"{len(summary['states'])}: {listing(summary['states'], 8)}"),
            ("Nodes", f"{len(nodes)}: {listing(nodes, 8)}"),
            ("Channels", f"{len(summary['channels'])}, of which {heeded} have an exponent above 0"),
            ("Period", files.period_text(summary["period_s"])),
            (
                "Training epochs",
                f"{summary['training_epochs']:,}, with {summary['state_changes']:,} changes of state",
            ),
            ("Test epochs", f"{summary['test_epochs']:,}"),
        ]
        for part, name in _PARTS.items():
            if scores := summary[part]:
                for key, label in (("accuracy", "Accuracy"), ("log_loss", "Log loss")):
                    ours = scores["model"][key]
                    blind = scores["no_sensors"][key]
                    rows.append((f"{label}, {name}", f"{ours:.3f} (ignoring the sensors: {blind:.3f})"))
        return rows


def fit(csv: Any, *, out: str | Path, **options: Any) -> Fit:
    """Fit a model to the training rows of `csv`, and write it to `out` with a scenario for the test rows.

    `csv` is a path, a data frame, or a list of them. The keywords are the options of `wsn-sim fit`,
    such as `state="people"` or `tolerance={"temp*": 0.3}`. docs/fitting.md describes them.
    """
    request = Request.of(csv=csv, **options)
    folder = Path(out)
    notes: list[str] = []
    # The matrices are small: more BLAS threads only wait on each other.
    with staged(folder, "fit", files.NAMES) as scratch, threadpool_limits(1, "blas"):
        summary = (fit_unlabelled if request.state is None else _fit_chain)(request, scratch, notes)
        summary |= {"notes": notes, "settings": request.as_json()}
        write_json(scratch / files.SUMMARY, summary)
    return Fit(folder / files.SCENARIO, notes, summary)


def _fit_chain(request: Request, folder: Path, notes: list[str]) -> dict[str, Any]:
    data = read_dataset(request, notes)
    needed_bytes = 32 * len(data.test) * (len(data.state_names) + len(data.codings))
    require_memory("Scoring the fit", needed_bytes, scales_with="test epochs", count=len(data.test))
    counts = Counts.of(data.training, len(data.state_names), data.alphabets)
    _require_moves(request, data, counts)
    trials = held_out_trials(data.training, counts, data.alphabets)
    exponents = calibrate(trials, freshness(data.training), counts.changes)
    model = counts.model(data.alphabets)
    files.write_replay(folder, data, model, exponents)

    summary = {
        "held_out": _scores(trials, exponents),
        "test": _scores([Holdout(model, data.test)], exponents),
        **_description(data, counts, exponents),
    }
    notes += _findings(data, summary)
    return summary


def _require_moves(request: Request, data: Dataset, counts: Counts) -> None:
    period = files.period_text(data.period_s)
    if len(data.training) < MIN_TRAINING_EPOCHS:
        raise InputError(f"{request.titles[0]}: the training rows fill too few periods of {period}.")
    if not counts.moves.any():
        raise InputError(
            f"{request.titles[0]}: no two labelled training rows are one period ({period}) apart, so no "
            "transition can be counted. Give the time between labels as --period."
        )


def _scores(trials: list[Holdout], exponents: Floats) -> dict[str, Any] | None:
    choices = {"model": exponents, "no_sensors": 0 * exponents, "uncalibrated": np.ones_like(exponents)}
    scores: dict[str, Score | None] = {name: score(trials, choice) for name, choice in choices.items()}
    return {name: asdict(result) for name, result in scores.items() if result} or None


def _description(data: Dataset, counts: Counts, exponents: Floats) -> dict[str, Any]:
    return {
        "period_s": data.period_s,
        "training_epochs": len(data.training),
        "test_epochs": len(data.test),
        "gaps": sum(int(np.count_nonzero(series.steps > 1)) for series in (data.training, data.test)),
        "state_changes": counts.changes,
        "states": data.state_names,
        "transition_counts": counts.moves.tolist(),
        "channels": [
            {"name": coding.name, "node": coding.node, "exponent": exponent}
            | ({"edges": coding.edges.tolist()} if coding.labels is None else {"labels": coding.labels})
            for coding, exponent in zip(data.codings, exponents.tolist(), strict=True)
        ],
    }


def _findings(data: Dataset, summary: dict[str, Any]) -> list[str]:
    notes = []
    if summary["gaps"]:
        notes.append(f"The log has {summary['gaps']:,} gap(s) in time. No transition was counted across one.")
    if summary["state_changes"] < _FEW_CHANGES:
        changes = summary["state_changes"]
        notes.append(
            f"The state changes only {changes} time(s) in training, so the model and scores are rough."
        )
    tested = np.unique(data.test.states[data.test.states >= 0])
    if summary["test"] is None:
        notes.append("The test rows have no states to score against.")
    elif len(tested) == 1:
        notes.append(
            f"The state is always {data.state_names[tested[0]]!r} in the test rows, so they test little."
        )
    for part, name in _PARTS.items():
        if scores := summary[part]:
            ours = scores["model"]["log_loss"]
            blind = scores["no_sensors"]["log_loss"]
            if ours > (1 - _LEAST_GAIN) * blind:
                notes.append(
                    f"On the {name} rows the model does no better than ignoring the sensors: "
                    f"log loss {ours:.3f} against {blind:.3f}."
                )
    return notes
