"""The rows of a comparison or a plan: their names and their figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.words import MEASURES

LOST = "information_lost"
LIFETIME = "lifetime_days"
SCHEME = "encoder.scheme"
REFERENCES = ("raw", "thesis", "on_change")
NODES = "encoder.nodes"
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


def written(key: str, value: Any) -> str:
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
    given = {key: written(key, value) for key, value in values.items() if unset or value is not None}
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
    def is_raw(self) -> bool:
        return self.scheme == "raw" and not self.is_ours

    def shares_network(self, other: "Row") -> bool:
        """Whether only their encoders differ. A reference cannot sum, so its relays forward in that place."""
        values = {key: value for key, value in other.values.items() if not key.startswith("encoder.")}
        if self.is_reference and values.get("network.relay") == "sum":
            del values["network.relay"]
        return all(self.values.get(key) == value for key, value in values.items())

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
    def shortfall(self) -> float:
        """The share of the information that is lost; for a log, of the readings that are out of tolerance."""
        return self[LOST] if self.error_name == LOST else 1 - self["within_tolerance"]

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
    sign = -1 if cost == LIFETIME else 1  # a longer life is the cheaper
    best: list[Row] = []
    for row in sorted(rows, key=lambda row: (sign * row[cost], row.error)):
        if not best or row.error < best[-1].error - words.ROUNDING:
            best.append(row)
    return best
