"""The page of a plan: its recommendation, and then the search that led to it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Page, Section, Table, Tile, provenance
from wsn_sim.reporting.studies import recommendation, tables
from wsn_sim.reporting.studies.charts import COST_FIGURES, Marked, against_cost
from wsn_sim.reporting.studies.recommendation import limits, named_row
from wsn_sim.reporting.studies.rows import LIFETIME, Row, described, rows_of
from wsn_sim.reporting.words import MEASURES, percent

_RUNNERS_UP = 5
_MOST_TILES = 5
_TABLED = (LIFETIME, "energy_j", "frame_share", "payload_bits", "latency_p95_s", "delivery_ratio")


def brief(study: Record, _folder: Path) -> tuple[str, Table]:
    opening = recommendation.opening(study)
    if best := named_row(study, "best"):
        return opening, recommendation.comparison(study, best)
    nearest = _ranked(study, rows_of(study))[:_RUNNERS_UP]
    return opening, tables.table(nearest, study["varied"], tables.BRIEF_COLUMNS)


def page(study: Record, _folder: Path) -> Page:
    rows = rows_of(study)
    # The winner ran twice: in the search, beside the other designs, and on fresh data to confirm it.
    best = named_row(study, "best")
    winner = next((row for row in rows if best and row.ran and row.values == best.values), None)
    others = [row for row in _ranked(study, rows) if row is not winner][:_RUNNERS_UP]
    raw = named_row(study, "baseline")
    if raw and not any(row.values == raw.values for row in rows):
        rows.append(raw)
    frontier = [row for row in rows if row.record.get("frontier") or row is winner]
    notes = tables.notes(study)
    if best and winner:
        advice = [recommendation.node_table(study), recommendation.comparison(study, best)]
        sections = [
            Section("The recommendation", [*advice, recommendation.commands(study)]),
            _search(study, rows, frontier, winner),
            Section("Runners-up", [_beside_winner(study, winner, others), _table(study, [winner, *others])]),
        ]
        notes = list(dict.fromkeys(notes + best.record["notes"]))
    else:
        sections = [
            _search(study, rows, frontier, None),
            Section("The nearest designs", [_table(study, others)]),
        ]
    remarks = tables.row_notes(rows, study)
    folded = [
        _table(study, frontier, "The frontier"),
        _table(study, rows, "Every design tried"),
        remarks and replace(remarks, folded="Notes on single designs"),
    ]
    sections += [Section("In detail", folded), provenance(study, tables.facts(study))]
    title = f"{described(best.shared_values) if best else 'No design'}, for {recommendation.wanted(study)}"
    return Page(
        "Plan", title, recommendation.opening(study), sections, notes, _tiles(study, best) if best else []
    )


def _ranked(study: Record, rows: Sequence[Row]) -> list[Row]:
    """Those that qualify, best first; or, if none does, those that err least."""
    rows = [row for row in rows if row.error is not None]
    if qualified := [row for row in rows if row.record["qualifies"]]:
        return sorted(qualified, key=lambda row: row[study["minimize"]])
    return sorted(rows, key=lambda row: row.error)


def _table(study: Record, rows: Sequence[Row], folded: str = "") -> Table | None:
    if not rows:
        return None
    figures = dict.fromkeys([rows[0].error_name, *limits(study), study["minimize"], *_TABLED])
    columns = {name: tables.COLUMNS.get(name, MEASURES[name].label) for name in figures}
    return tables.table(rows, study["varied"], columns, folded)


def _beside_winner(study: Record, winner: Row, others: Sequence[Row]) -> str:
    said = (
        "The winner comes first. All these figures are from the search's seed, so that they can be compared "
        "with each other. The figures at the top of the page are from other seeds or rows, and cannot be "
        "compared with them."
    )
    cost = study["minimize"]
    if others and others[0][cost] < winner[cost]:
        said += (
            f" The next looks {percent(1 - others[0][cost] / winner[cost])} better, but it is nearer the "
            "limits, and was not confirmed on other data."
        )
    return said


def _tiles(study: Record, best: Row) -> list[Tile]:
    raw = named_row(study, "baseline")
    bounds = limits(study)
    tiles = []
    for name in dict.fromkeys([LIFETIME, *bounds, study["minimize"], best.error_name, "frame_share"]):
        label, written = MEASURES[name]
        beside = (
            f"limit: {written(bounds[name])}"
            if name in bounds
            else f"raw: {written(raw[name] if raw else None)}"
        )
        if best[name] is not None:
            tiles.append(Tile(label, best.shown(name), beside))
    return tiles[:_MOST_TILES]


def _search(study: Record, rows: Sequence[Row], frontier: Sequence[Row], winner: Row | None) -> Section:
    bounds = limits(study)
    cost = study["minimize"] if study["minimize"] in COST_FIGURES else "energy_j"
    limited = [name for name in ("latency_p95_s", LIFETIME) if name in bounds]
    second = next(name for name in [*limited, "payload_bits", "energy_j"] if name != cost)
    reading = words.sentences(
        "The grey band is the frontier: the least error found at each cost.",
        "Faint designs do not qualify. The ring is the winner, as it ran in the search." if winner else None,
    )
    if winner and not winner.record.get("frontier"):
        reading += (
            " The band takes in the winner, though a design less sure of the limits beat it on this seed."
        )
    marked = Marked(winner, "winner") if winner else None
    edge = sorted(frontier, key=lambda row: (row[cost], row.error))
    charts = [
        against_cost(rows, cost, limits=bounds, edge=edge, marked=marked),
        against_cost(rows, second, limits=bounds, marked=marked),
    ]
    return Section("The search", [reading, *charts])
