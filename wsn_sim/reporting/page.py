"""What a page is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wsn_sim.reporting.drawing.svg import Drawing


@dataclass(frozen=True)
class Cell:
    """Text that sorts by a number, or that spans several columns."""

    text: str
    order: float | None = None
    span: int = 1

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    labels: int = 1  # leading columns of text; the rest hold numbers
    sortable: bool = False
    folded: str = ""  # if given, the table is closed under this heading


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    title: str
    caption: str
    drawing: Drawing


class Tile(NamedTuple):
    label: str
    value: str
    detail: str


Block = str | Table | Chart


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block | None]


@dataclass(frozen=True)
class Page:
    kind: str  # such as "Run"
    title: str  # what tells it from others of its kind. A browser's tab shows only the first words
    opening: str  # a paragraph to a line
    sections: Sequence[Section]
    notes: Sequence[str] = ()
    tiles: Sequence[Tile] = ()

    @property
    def blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks if block]


def provenance(record: dict[str, Any], facts: Sequence[Sequence[str]] = ()) -> Section:
    """What is needed to make the same results again."""
    made = {"wsn_sim": "wsn_sim version", "format_version": "Result format", "seed": "Seed"}
    rows = [*facts, *([label, str(record[key])] for key, label in made.items() if key in record)]
    for key, source in record.get("inputs", {}).items():
        rows.append([key, f"{source['file']}, SHA-256 {source['sha256']}"])
    return Section("How this was made", [Table((), rows, labels=2)])
