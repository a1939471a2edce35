"""The page of a comparison."""

from collections.abc import Sequence
from pathlib import Path

from wsn_sim.reporting import study_rows, words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Page, Section, Table, provenance
from wsn_sim.reporting.study_charts import against_cost, against_key
from wsn_sim.reporting.study_rows import BRIEF_COLUMNS, BUDGETS, COLUMNS, LOST, SCHEME, Row, rows_of, short
from wsn_sim.reporting.words import counted, number, percent

_COSTS = ("payload_bits", "air_time_s", "energy_j", "latency_p95_s")
_REMARKS = "Notes on single settings"
_GOOD_ENOUGH = (0.01, 0.05)
_MOST_BRIEF_ROWS, _MOST_KEY_CHARTS = 40, 4


def _opening(study: Record) -> str:
    measured = [row for row in rows_of(study) if row[LOST] is not None]
    tried = [row for row in measured if not row.is_reference]
    across = f"{counted(len(study['rows']), 'setting')} of {' and '.join(map(short, study['varied']))}"
    if measured and measured[0].error_name != LOST:
        return " ".join([_tolerance_opening(across, tried), *_on_change(measured), *_failures(study)])
    said = [f"Across {across}, {_range_of_losses(tried)}.", *_fewest_bits(tried)]
    if raw := [row for row in measured if row.scheme == "raw" and not row.is_ours]:
        loss = _span(raw, LOST, words.loss)
        said.append(f"Raw readings take {_span(raw, 'payload_bits', number)} bits and lose {loss}.")
    said += _on_change(measured)
    if thesis := [row for row in measured if row.scheme == "thesis"]:
        row = min(thesis, key=lambda row: row[LOST])
        size = counted(row["payload_bits"], "bit")
        said.append(f"The thesis's method at its best here takes {size} and loses {words.loss(row[LOST])}.")
    return " ".join(said + _failures(study))


def _tolerance_opening(across: str, rows: Sequence[Row]) -> str:
    return (
        f"Across {across}, {_span(rows, 'within_tolerance', percent)} of readings were within tolerance, "
        f"with a frame in {_span(rows, 'frame_share', percent)} of a sensor's epochs."
    )


def _failures(study: Record) -> list[str]:
    failed = sum(row["figures"] is None for row in study["rows"])
    return [f"{counted(failed, 'setting')} could not run."] if failed else []


def _on_change(rows: Sequence[Row]) -> list[str]:
    """What it costs, and whether it wins."""
    rivals = [row for row in rows if row.scheme == "on_change"]
    if not rivals:
        return []
    outcome = f"loses {_span(rivals, LOST, words.loss)}"
    if rivals[0].error_name != LOST:
        outcome = f"keeps {_span(rivals, 'within_tolerance', percent)} within tolerance"
    said = f"Sending on change has a frame in {_span(rivals, 'frame_share', percent)} of epochs and {outcome}"
    ours = [row for row in rows if row.is_ours and not row.is_reference]
    if beaten := sum(any(_beats(rival, row) for rival in rivals) for row in ours):
        said += (
            f": it beats {beaten:,} of the {counted(len(ours), 'setting')} on both error and bits on the air"
        )
    elif ours and len(rivals) > 1:
        best = min(ours, key=lambda row: row.error)
        if shares := [rival["frame_share"] for rival in rivals if _is_as_good(rival, best)]:
            said += (
                f". To match the best setting here it took {percent(min(shares))}, "
                f"against {percent(best['frame_share'])}"
            )
    return [f"{said}."]


def _beats(rival: Row, row: Row) -> bool:
    return _is_as_good(rival, row) and rival["air_bits"] < row["air_bits"]


def _is_as_good(rival: Row, row: Row) -> bool:
    is_same_setting = all(
        rival.values.get(key) == value for key, value in row.values.items() if not key.startswith("encoder.")
    )
    return is_same_setting and rival.error <= row.error + words.ROUNDING


def _span(rows: Sequence[Row], name: str, written: words.Written) -> str:
    values = [row[name] for row in rows]
    least, most = written(min(values)), written(max(values))
    return least if least == most else f"{least.replace('nothing', '0%')} to {most}"


def _range_of_losses(rows: Sequence[Row]) -> str:
    if not rows:
        return "no run had any information to lose"
    least, most = min(rows, key=lambda row: row[LOST]), max(rows, key=lambda row: row[LOST])
    if percent(least[LOST]) == percent(most[LOST]):
        return f"the server lost {percent(least[LOST])} of the information"
    ends = f"{percent(least[LOST])} ({least.name}) and {percent(most[LOST])} ({most.name})"
    return f"the server lost between {ends} of the information"


def _fewest_bits(rows: Sequence[Row]) -> list[str]:
    if len({round(row["payload_bits"], 1) for row in rows}) > 1:
        for limit in _GOOD_ENOUGH:
            if good := [row for row in rows if row[LOST] <= limit]:
                row = min(good, key=lambda row: (row["payload_bits"], row[LOST]))
                size = f"{counted(row['payload_bits'], 'bit')} a sensor an epoch"
                which = "" if row.name == f"bits = {number(row['payload_bits'])}" else f" ({row.name})"
                return [f"The smallest that kept {percent(1 - limit)} sent {size}{which}."]
    return []


def _main_key(study: Record) -> str | None:
    """The key that lines run along: the budget, or else the key with the most values."""
    keys = [key for key in study["varied"] if key != SCHEME]
    counts = {key: len({repr(row["values"].get(key)) for row in study["rows"]}) for key in keys}
    return max(keys, key=lambda key: (key in BUDGETS and counts[key] > 1, counts[key]), default=None)


def brief(study: Record) -> tuple[str, Table]:
    rows = rows_of(study | {"rows": study["rows"][:_MOST_BRIEF_ROWS]})
    cut = f" The first {_MOST_BRIEF_ROWS} rows follow." * (len(study["rows"]) > _MOST_BRIEF_ROWS)
    return _opening(study) + cut, study_rows.table(rows, study["varied"], BRIEF_COLUMNS)


def page(study: Record, _folder: Path) -> Page:
    rows, along = rows_of(study), _main_key(study)
    keys = [key for key in study["varied"] if key not in (SCHEME, *BUDGETS)][:_MOST_KEY_CHARTS]
    by_cost = [chart for cost in _COSTS if (chart := against_cost(rows, cost, along))]
    by_key = [chart for key in keys if (chart := against_key(rows, key))]
    charts, remarks = by_key + by_cost, study_rows.row_notes(rows, study)
    reading = (
        f"The grey band is the frontier: the least loss found at each cost. {study_rows.intervals(study)}"
    )
    sections = [
        Section(
            "The error" if any(row["rmse_tolerances"] for row in rows) else "Information lost",
            [reading, *charts] if charts else [],
        ),
        Section("Every setting", [study_rows.table(rows, study["varied"], COLUMNS)]),
        Section(_REMARKS, remarks),
        provenance(study, study_rows.facts(study)),
    ]
    notes = study_rows.notes(study) + [f"Some runs need care: see “{_REMARKS}”, below."] * len(remarks)
    return Page("Comparison", _opening(study), sections, notes)
