"""The page of a comparison."""

from collections.abc import Sequence
from pathlib import Path

from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Chart, Page, Section, Table, provenance
from wsn_sim.reporting.studies import tables
from wsn_sim.reporting.studies.charts import Marked, against_cost, against_key
from wsn_sim.reporting.studies.compare_opening import battery_saving, opening, title
from wsn_sim.reporting.studies.rows import LIFETIME, LOST, SCHEME, Row, rows_of
from wsn_sim.reporting.words import number

_BUDGETS = ("encoder.bits", "encoder.rank", "encoder.max_bits", "encoder.bits_per_value")
_RATES = ("encoder.send_fraction", "encoder.threshold", "encoder.tolerance", "encoder.every")
_COSTS = ("payload_bits", "air_time_s", "energy_j", "latency_p95_s")
_REMARKS = "Notes on single settings"
_SMALL_LOSS = 1e-3  # to someone who is saving a battery, smaller losses are all alike
_MOST_BRIEF_ROWS = 40
_MOST_KEY_CHARTS = 4


def brief(study: Record, _folder: Path) -> tuple[str, Table]:
    rows = rows_of(study | {"rows": study["rows"][:_MOST_BRIEF_ROWS]})
    cut = f" The first {_MOST_BRIEF_ROWS} rows follow." if len(study["rows"]) > _MOST_BRIEF_ROWS else ""
    return opening(study) + cut, tables.table(rows, study["varied"], tables.BRIEF_COLUMNS)


def page(study: Record, _folder: Path) -> Page:
    rows = rows_of(study)
    charts = list(filter(None, _charts(study, rows)))
    remarks = tables.row_notes(rows, study)
    reading = f"The grey band is the frontier: the least loss found at each cost. {tables.intervals(study)}"
    heading = "Information lost" if all(row.error_name == LOST for row in rows) else "The error"
    sections = [
        Section(heading, [reading, *charts] if charts else []),
        Section("Every setting", [tables.table(rows, study["varied"], tables.COLUMNS)]),
        Section(_REMARKS, [remarks]),
        provenance(study, tables.facts(study)),
    ]
    notes = tables.notes(study) + ([f"Some runs need care: see “{_REMARKS}”, below."] if remarks else [])
    return Page("Comparison", title(study), opening(study), sections, notes)


def _charts(study: Record, rows: Sequence[Row]) -> list[Chart | None]:
    charts = []
    if saving := battery_saving(rows):
        along = _key_for_lines(study, _RATES)
        marked = Marked(saving.row, f"{number(saving.times)} times raw's life")
        charts += [
            against_cost(rows, cost, along=along, marked=marked, least_loss=_SMALL_LOSS)
            for cost in (LIFETIME, "frame_share")
        ]
    keys = [key for key in study["varied"] if key not in (SCHEME, *_BUDGETS)]
    charts += [against_key(rows, key) for key in keys[:_MOST_KEY_CHARTS]]
    return charts + [against_cost(rows, cost, along=_key_for_lines(study, _BUDGETS)) for cost in _COSTS]


def _key_for_lines(study: Record, preferred: Sequence[str]) -> str | None:
    """One of the preferred keys if it varies, or else the key with the most values."""
    keys = [key for key in study["varied"] if key != SCHEME]
    counts = {key: len({repr(row["values"].get(key)) for row in study["rows"]}) for key in keys}
    return max(keys, key=lambda key: (key in preferred and counts[key] > 1, counts[key]), default=None)
