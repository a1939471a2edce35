"""The page of a plan: the cheapest design that meets the limits, or why there is none."""

from pathlib import Path

from wsn_sim.reporting import study_rows, words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Page, Section, Table, Tile, provenance
from wsn_sim.reporting.study_charts import against_cost
from wsn_sim.reporting.study_rows import BRIEF_COLUMNS, COLUMNS, LOST, Row, rows_of
from wsn_sim.reporting.words import MEASURES, counted, number, percent

_COST_NAMES = {"payload_bits": "payload", "air_bits": "traffic on the air", "energy_j": "battery energy"}
_RUNNERS_UP = 5
_CONFIRMED = (
    LOST,
    "payload_bits",
    "air_bits",
    "energy_j",
    "lifetime_days",
    "latency_p95_s",
    "delivery_ratio",
    "messages_dropped",
    "messages_pending",
    "accuracy",
    "log_loss",
)


def _row(study: Record, key: str) -> Row | None:
    record = study[key]
    return Row(record, is_reference=key == "baseline") if record and record["figures"] else None


def _limits(study: Record) -> str:
    lost, latency_s = study["limits"][LOST], study["limits"]["latency_p95_s"]
    latency = "" if latency_s is None else f" and {words.seconds(latency_s)} of p95 latency"
    return f"{percent(lost)} information lost{latency}"


def _saving(study: Record) -> float | None:
    """As a share of raw's cost."""
    best, raw, cost = _row(study, "best"), _row(study, "baseline"), study["minimize"]
    return 1 - best[cost] / raw[cost] if best and raw and raw[cost] else None


def _opening(study: Record) -> str:
    best, cost, saving = _row(study, "best"), _COST_NAMES[study["minimize"]], _saving(study)
    tried = f"Of {counted(len(study['rows']), 'design')} tried"
    if best is None:
        return f"{tried}, none stays within {_limits(study)}. {study['binding']}"
    said = f"{tried}, the choice for the least {cost} within {_limits(study)} is: {best.name}."
    said += f" On fresh seeds it lost {best.shown(LOST)}"
    if saving is None or best.values == study["baseline"]["values"]:
        return f"{said}."
    if abs(saving) < 1e-9:
        return f"{said}, with the same {cost} as raw readings."
    return f"{said}, with {percent(abs(saving))} {'less' if saving > 0 else 'more'} {cost} than raw readings."


def _cheapest(study: Record) -> list[Row]:
    """Those that qualify; or, if none does, those that lose least."""
    rows = [row for row in map(Row, study["rows"]) if row[LOST] is not None]
    if qualified := [row for row in rows if row.record["qualifies"]]:
        return sorted(qualified, key=lambda row: row[study["minimize"]])
    return sorted(rows, key=lambda row: row[LOST])


def _confirmation(study: Record, best: Row) -> Table:
    searched = next((row for row in map(Row, study["rows"]) if row.values == best.values and row.ran), None)
    columns = {"On fresh seeds": best, "In the search": searched, "Raw readings": _row(study, "baseline")}
    shown = {name: row for name, row in columns.items() if row}
    rows = [
        [MEASURES[name].label, *(row.shown(name) for row in shown.values())]
        for name in _CONFIRMED
        if best[name] is not None
    ]
    caption = (
        "The search favours designs that were lucky, so quote the figures from fresh seeds "
        f"({counted(best.record['replications'], 'replication')}). To run the design: wsn-sim run best.toml"
    )
    return Table(["Figure", *shown], rows, caption)


def brief(study: Record) -> tuple[str, Table]:
    if best := _row(study, "best"):
        return _opening(study), _confirmation(study, best)
    return _opening(study), study_rows.table(_cheapest(study)[:_RUNNERS_UP], study["varied"], BRIEF_COLUMNS)


def _tiles(study: Record, best: Row) -> list[Tile]:
    raw, cost, saving = _row(study, "baseline"), study["minimize"], _saving(study)
    tiles = [Tile("Information lost", best.shown(LOST), f"limit: {percent(study['limits'][LOST])}")]
    for name in dict.fromkeys([cost, "payload_bits", "lifetime_days"]):
        label = "Bits a sensor an epoch" if name == "payload_bits" else MEASURES[name].label
        tiles.append(
            Tile(label, best.shown(name), f"raw: {MEASURES[name].written(raw[name] if raw else None)}")
        )
    if saving is not None and saving < 1:
        tiles.append(
            Tile("Saving against raw", percent(saving), f"raw costs {number(1 / (1 - saving))} times this")
        )
    return tiles


def page(study: Record, _folder: Path) -> Page:
    rows, best, raw, cost = rows_of(study), _row(study, "best"), _row(study, "baseline"), study["minimize"]
    if raw and not any(row.values == raw.values for row in rows):
        rows.append(raw)
    second = "latency_p95_s" if study["limits"]["latency_p95_s"] is not None else "payload_bits"
    costs = dict.fromkeys([cost, "energy_j" if second == cost else second])
    charts = [against_cost(rows, name, None, study, best) for name in costs]
    reading = (
        "The grey band is the frontier: the least loss found at each cost."
        + " Faint designs do not qualify. The ring is the winner, on fresh seeds." * bool(best)
    )
    columns = {LOST: COLUMNS[LOST], cost: COLUMNS.get(cost, MEASURES[cost].label)}
    columns |= {
        name: label for name, label in COLUMNS.items() if name not in ("accuracy", "rmse", "log_loss")
    }
    others = [row for row in _cheapest(study) if not best or row.values != best.values][:_RUNNERS_UP]
    edge = sorted((row for row in rows if row.record.get("frontier")), key=lambda row: row[cost])

    def table(chosen: list[Row], folded: str = "") -> list[Table]:
        return [study_rows.table(chosen, study["varied"], columns, folded)] if chosen else []

    sections = [
        Section("The winner", [_confirmation(study, best)] if best else []),
        Section("The search", [reading, *charts]),
        Section("Runners-up" if best else "The nearest designs", table(others)),
        Section("The frontier", table(edge) + table(rows, "Every design tried")),
        Section("Notes on single designs", study_rows.row_notes(rows, study)),
        provenance(study, study_rows.facts(study)),
    ]
    notes = list(dict.fromkeys(study_rows.notes(study) + (best.record["notes"] if best else [])))
    return Page("Deployment plan", _opening(study), sections, notes, _tiles(study, best) if best else [])
