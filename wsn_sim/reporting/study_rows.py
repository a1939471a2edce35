"""The rows of a comparison or a plan: their names, their series, and their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Cell, Table
from wsn_sim.reporting.words import MEASURES

LOST, SCHEME = "information_lost", "encoder.scheme"
BUDGETS = ("encoder.bits", "encoder.rank", "encoder.max_bits", "encoder.bits_per_value")
REFERENCES = ("raw", "thesis", "on_change")
NODES = "encoder.nodes"
COLUMNS = {
    "information_lost": "Information lost",
    "within_tolerance": "Within tolerance",
    "frame_share": "Frames",
    "payload_bits": "Payload (bits)",
    "air_time_s": "Air time",
    "energy_j": "Energy",
    "latency_p95_s": "Latency, p95",
    "delivery_ratio": "Delivered",
    "messages_dropped": "Dropped",
    "messages_pending": "Pending",
    "lifetime_days": "Lifetime",
    "accuracy": "Accuracy",
    "rmse": "RMS error",
    "log_loss": "Log loss (nats)",
}
BRIEF_COLUMNS = {
    name: COLUMNS[name]
    for name in (
        LOST,
        "within_tolerance",
        "frame_share",
        "payload_bits",
        "delivery_ratio",
        "latency_p95_s",
        "energy_j",
    )
}
_MOST_TABLE_ROWS, _MOST_NOTES = 2000, 40
_HOVERED = (
    "information_lost",
    "within_tolerance",
    "frame_share",
    "lifetime_days",
    "payload_bits",
    "air_bits",
    "air_time_s",
    "energy_j",
    "latency_p95_s",
    "delivery_ratio",
)


def short(key: str) -> str:
    return key.removeprefix("encoder.").removeprefix("network.")


def _written(key: str, value: Any) -> str:
    """Single sensors' settings would fill a page, so they are counted."""
    if key != NODES or not isinstance(value, dict):
        return words.setting(value)
    off = sum(bool(node.get("off")) for node in value.values())
    counts = {"off": off, "set apart": len(value) - off}
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def described(values: dict[str, Any], *, unset: bool = False) -> str:
    """
    >>> described({"encoder.scheme": "codebook", "encoder.bits": 4, "encoder.rank": None})
    'codebook, bits = 4'
    """
    given = {key: _written(key, value) for key, value in values.items() if unset or value is not None}
    scheme = [given.pop(SCHEME)] if SCHEME in given else []
    return ", ".join([*scheme, *(f"{short(key)} = {text}" for key, text in given.items())])


@dataclass(frozen=True, eq=False)
class Row:
    record: Record
    is_reference: bool = False

    def __getitem__(self, name: str) -> Any:
        """A figure's mean, or None."""
        return (self.record["figures"] or {}).get(name)

    @property
    def values(self) -> dict[str, Any]:
        return self.record["values"]

    @property
    def ran(self) -> bool:
        return self.record["figures"] is not None

    @property
    def scheme(self) -> str:
        return self.values.get(SCHEME) or (self.record["about"] or {}).get("scheme", "")

    @property
    def is_ours(self) -> bool:
        """False for plain raw readings, the plain thesis and sending on change, which have fixed marks."""
        if self.scheme not in REFERENCES:
            return True
        is_partly_silent = self.record["about"]["send_fraction"] < 1 or bool(self.values.get(NODES))
        return self.scheme != "on_change" and is_partly_silent

    @property
    def error_name(self) -> str:
        """The figure that says how far out the server is, for this kind of model."""
        return LOST if self["rmse_tolerances"] is None else "rmse_tolerances"

    def has(self, name: str) -> bool:
        """Whether a figure is worth showing. A log's owner asked for tolerances, and not for information."""
        return self[name] is not None and (name != LOST or self.error_name == LOST)

    @property
    def error(self) -> Any:
        return self[self.error_name]

    @property
    def shared_values(self) -> dict[str, Any]:
        """The keys that apply to every sensor, less those that only say what is usual."""
        usual = {"network.batch": 1, "network.relay": "forward", "encoder.send_fraction": 1}
        return {key: value for key, value in self.values.items() if key != NODES and value != usual.get(key)}

    @property
    def name(self) -> str:
        return described(self.values) or self.scheme

    def half_width(self, name: str) -> float:
        return (self.record["ci95"] or {}).get(name) or 0.0

    def shown(self, name: str) -> str:
        return words.figure(name, {name: self[name]}, self.record["ci95"])

    @property
    def details(self) -> str:
        lines = (f"{MEASURES[name].label}: {self.shown(name)}" for name in _HOVERED if self.has(name))
        return "\n".join([self.name, *lines])


def rows_of(study: Record) -> list[Row]:
    return [*map(Row, study["rows"]), *(Row(record, is_reference=True) for record in study["references"])]


def frontier(rows: Sequence[Row], cost: str) -> list[Row]:
    """The rows that no other beats on both the cost and the error, cheapest first."""
    best: list[Row] = []
    for row in sorted(rows, key=lambda row: (row[cost], row.error)):
        if not best or row.error < best[-1].error - words.ROUNDING:
            best.append(row)
    return best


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
    columns = {name: label for name, label in columns.items() if any(row.has(name) for row in rows)}

    def cells(row: Row) -> list[Cell]:
        values = row.values | {SCHEME: row.scheme + " (ref.)" * row.is_reference or None}
        labels = [
            Cell(words.NOTHING if value is None else _written(key, value), words.magnitude(value))
            for key in keys
            for value in [values.get(key)]
        ]
        if not row.ran:
            return [*labels, Cell(f"Not run: {row.record['reason']}", span=max(len(columns), 2))]
        return [*labels, *(Cell(row.shown(name), row[name]) for name in columns)]

    header = [*map(short, keys), *(columns.values() or ["Result"])]
    return Table(header, [cells(row) for row in rows], caption, len(keys), sortable=True, folded=folded)


def notes(study: Record) -> list[str]:
    abouts = (row["about"] for row in study["rows"] if row["about"])
    inexact = [words.approximate_reference(about) for about in abouts if not about["reference_exact"]]
    return study["notes"] + inexact[:1]


def row_notes(rows: Sequence[Row], study: Record) -> list[Table]:
    """What was said of some rows and not of the whole study."""
    noted = [
        [row.name, " ".join(own)]
        for row in rows
        if (own := [note for note in row.record["notes"] if note not in study["notes"]])
    ]
    caption = f"study.json has the notes of {len(noted) - _MOST_NOTES:,} more." * (len(noted) > _MOST_NOTES)
    return [Table((), noted[:_MOST_NOTES], caption, labels=2)] if noted else []


def intervals(study: Record) -> str:
    counts = sorted({row["replications"] for row in study["rows"] if row["figures"]})
    if counts == [1]:
        return "With one replication there are no intervals."
    said = f"Bars and ± are 95% Student-t intervals over {' or '.join(map(str, counts))} replications"
    fewest = min((row["replications"] for row in study["references"] if row["figures"]), default=None)
    said += f" ({fewest} for references)." if fewest and fewest not in counts else "."
    is_cut = any(row.half_width(LOST) > (row[LOST] or 0) > words.ROUNDING for row in rows_of(study))
    return said + " A dotted bar reaches zero." * is_cut


def _model(about: Record) -> str:
    sizes = {"state": about["states"], "channel": about.get("channels"), "sensor": about["sensors"]}
    return ", ".join(words.counted(count, noun) for noun, count in sizes.items() if count)


def facts(study: Record) -> list[list[str]]:
    """What the rows were run on, with every value that occurs."""
    abouts = [row["about"] for row in study["rows"] if row["about"]]
    described = {
        "Model": list(map(_model, abouts)),
        "Time": [f"{words.counted(a['epochs'], 'epoch')} of {words.seconds(a['period_s'])}" for a in abouts],
        "Network": [f"{words.radio(a)}, layout {a['layout']}" for a in abouts],
    }
    return [[label, "; ".join(dict.fromkeys(texts))] for label, texts in described.items() if texts]
