"""The page of a plan: its recommendation, and then the search that led to it."""

from dataclasses import replace
from pathlib import Path

from wsn_sim.reporting import recommendation, study_rows
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Page, Section, Table, Tile, provenance
from wsn_sim.reporting.recommendation import brief as brief
from wsn_sim.reporting.recommendation import limits, named_row
from wsn_sim.reporting.study_charts import COST_FIGURES, against_cost
from wsn_sim.reporting.study_rows import COLUMNS, Row, rows_of
from wsn_sim.reporting.words import MEASURES

_RUNNERS_UP = 5
_MOST_TILES = 5
_TABLED = ("lifetime_days", "energy_j", "frame_share", "payload_bits", "latency_p95_s", "delivery_ratio")


def _tiles(study: Record, best: Row) -> list[Tile]:
    raw = named_row(study, "baseline")
    bounds = limits(study)
    tiles = []
    for name in dict.fromkeys(["lifetime_days", *bounds, study["minimize"], best.error_name, "frame_share"]):
        if best[name] is not None:
            measure = MEASURES[name]
            beside = (
                ("limit", bounds[name]) if name in bounds else ("raw readings", raw[name] if raw else None)
            )
            tiles.append(Tile(measure.label, best.shown(name), f"{beside[0]}: {measure.written(beside[1])}"))
    return tiles[:_MOST_TILES]


def _search(study: Record, rows: list[Row], best: Row | None) -> Section:
    cost = study["minimize"] if study["minimize"] in COST_FIGURES else "energy_j"
    second = "latency_p95_s" if "latency_p95_s" in limits(study) else "payload_bits"
    costs = [cost, "energy_j" if second == cost else second]
    reading = "The grey band is the frontier: the least error found at each cost."
    if best:
        reading += " Faint designs do not qualify. The ring is the winner, as it ran in the search."
    winner = _as_searched(rows, best)
    return Section(
        "The search", [reading, *(against_cost(rows, name, None, study, winner) for name in costs)]
    )


def _as_searched(rows: list[Row], best: Row | None) -> Row | None:
    """The winner on the search's own seed, where it can be set beside the other designs."""
    return next((row for row in rows if best and row.ran and row.values == best.values), None)


def page(study: Record, _folder: Path) -> Page:
    rows = rows_of(study)
    best = named_row(study, "best")
    raw = named_row(study, "baseline")
    if raw and not any(row.values == raw.values for row in rows):
        rows.append(raw)
    error = next(row.error_name for row in rows if row.ran)
    figures = dict.fromkeys([error, *limits(study), study["minimize"], *_TABLED])
    columns = {name: COLUMNS.get(name, MEASURES[name].label) for name in figures}

    def table(chosen: list[Row], folded: str = "") -> list[Table]:
        return [study_rows.table(chosen, study["varied"], columns, folded)] if chosen else []

    winner = _as_searched(rows, best)
    others = [row for row in recommendation.ranked(study) if not best or row.values != best.values][
        :_RUNNERS_UP
    ]
    frontier = [row for row in rows if row.record.get("frontier") or row is winner]
    sections = []
    if best and winner:
        tables = [recommendation.node_table(study), recommendation.comparison(study, best)]
        sections.append(Section("The recommendation", [*tables, recommendation.commands(study)]))
    sections.append(_search(study, rows, best))
    if winner:
        same_seed = (
            "The winner comes first. All are on the search's seed, so they differ from the figures above."
        )
        sections.append(Section("Runners-up", [same_seed, *table([winner, *others])]))
    else:
        sections.append(Section("The nearest designs", table(others)))
    folded = table(frontier, "The frontier") + table(rows, "Every design tried")
    folded += [
        replace(notes, folded="Notes on single designs") for notes in study_rows.row_notes(rows, study)
    ]
    sections += [Section("In detail", folded), provenance(study, study_rows.facts(study))]
    notes = list(dict.fromkeys(study_rows.notes(study) + (best.record["notes"] if best else [])))
    return Page(
        "Deployment plan", recommendation.opening(study), sections, notes, _tiles(study, best) if best else []
    )
