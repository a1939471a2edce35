"""A study's table of rows, its notes, and what it was run on."""

from collections.abc import Sequence

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Cell, Table
from wsn_sim.reporting.studies.rows import LOST, SCHEME, Row, described, rows_of, short, written

COLUMNS = {
    "information_lost": "Information lost",
    "within_tolerance": "Within tolerance",
    "lifetime_days": "Lifetime",
    "frame_share": "Frames",
    "payload_bits": "Payload (bits)",
    "air_time_s": "Air time",
    "energy_j": "Energy",
    "latency_p95_s": "Latency, p95",
    "delivery_ratio": "Delivered",
    "messages_dropped": "Dropped",
    "messages_pending": "Pending",
    "accuracy": "Accuracy",
    "rmse": "RMS error",
    "log_loss": "Log loss (nats)",
}
BRIEF_COLUMNS = {
    name: COLUMNS[name]
    for name in (
        LOST,
        "within_tolerance",
        "lifetime_days",
        "frame_share",
        "payload_bits",
        "delivery_ratio",
        "latency_p95_s",
        "energy_j",
    )
}
_MOST_TABLE_ROWS = 2000
_MOST_NOTES = 40


def table(rows: Sequence[Row], varied: Sequence[str], columns: dict[str, str], folded: str = "") -> Table:
    """A column for each key, and one for each figure that some row has."""
    caption = "Latency covers delivered messages only."
    if len(rows) > _MOST_TABLE_ROWS:
        caption += (
            f" The first {_MOST_TABLE_ROWS:,} rows and the references are shown; results.csv has every row."
        )
        rows = [row for number, row in enumerate(rows) if number < _MOST_TABLE_ROWS or row.is_reference]
    keys = list(dict.fromkeys([SCHEME, *varied, *(key for row in rows for key in row.values)]))
    if len(rows) > 1:
        # A key with one value needs no column.
        shared = [key for key in keys[1:] if len({repr(row.values.get(key)) for row in rows}) == 1]
        keys = [key for key in keys if key not in shared]
        if common := described({key: rows[0].values.get(key) for key in shared}):
            caption = f"In every row, {common}. {caption}"
    columns = {name: label for name, label in columns.items() if _is_worth_a_column(name, rows)}

    header = [*map(short, keys), *(columns.values() or ["Result"])]
    cells = [_cells(row, keys, list(columns)) for row in rows]
    return Table(header, cells, caption, len(keys), sortable=True, folded=folded)


def _is_worth_a_column(name: str, rows: Sequence[Row]) -> bool:
    if name in ("messages_dropped", "messages_pending"):
        return any(row[name] for row in rows)
    return any(row.has(name) for row in rows)


def _cells(row: Row, keys: Sequence[str], figures: Sequence[str]) -> list[Cell]:
    values = row.values | {SCHEME: f"{row.scheme} (ref.)" if row.is_reference else row.scheme or None}
    labels = [
        Cell(words.NOTHING)
        if values.get(key) is None
        else Cell(written(key, values[key]), words.magnitude(values[key]))
        for key in keys
    ]
    if not row.ran:
        return [*labels, Cell(f"Not run: {row.record['reason']}", span=max(len(figures), 2))]
    return [*labels, *(Cell(row.shown(name), row[name]) for name in figures)]


def notes(study: Record) -> list[str]:
    abouts = (row["about"] for row in study["rows"] if row["about"])
    inexact = [words.approximate_reference(about) for about in abouts if not about["reference_exact"]]
    return study["notes"] + inexact[:1]


def row_notes(rows: Sequence[Row], study: Record) -> Table | None:
    """What was said of some rows and not of the whole study."""
    noted = [
        [row.name, " ".join(own)]
        for row in rows
        if (own := [note for note in row.record["notes"] if note not in study["notes"]])
    ]
    caption = (
        f"study.json has the notes of {len(noted) - _MOST_NOTES:,} more." if len(noted) > _MOST_NOTES else ""
    )
    return Table((), noted[:_MOST_NOTES], caption, labels=2) if noted else None


def intervals(study: Record) -> str:
    counts = sorted({row["replications"] for row in study["rows"] if row["figures"]})
    if counts == [1]:
        return "With one replication there are no intervals."
    said = f"Bars and ± are 95% Student-t intervals over {' or '.join(map(str, counts))} replications"
    fewest = min((row["replications"] for row in study["references"] if row["figures"]), default=None)
    said += f" ({fewest} for references)." if fewest and fewest not in counts else "."
    is_cut = any(row.half_width(LOST) > (row[LOST] or 0) > words.ROUNDING for row in rows_of(study))
    return f"{said} A dotted bar reaches zero." if is_cut else said


def _model(about: Record) -> str:
    sizes = {"state": about["states"], "channel": about.get("channels"), "sensor": about["sensors"]}
    return ", ".join(words.counted(count, noun) for noun, count in sizes.items() if count)


def facts(study: Record) -> list[list[str]]:
    """What the rows were run on, with every value that occurs."""
    abouts = [row["about"] for row in study["rows"] if row["about"]]
    found = {
        "Model": list(map(_model, abouts)),
        "Time": [f"{words.counted(a['epochs'], 'epoch')} of {words.duration(a['period_s'])}" for a in abouts],
        "Network": [f"{words.radio(a)}, layout {a['layout']}" for a in abouts],
    }
    return [[label, "; ".join(dict.fromkeys(texts))] for label, texts in found.items() if texts]
