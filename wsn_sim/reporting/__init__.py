"""Result folders to charts and pages. Nothing here knows how the results were made."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from wsn_sim.errors import InputError
from wsn_sim.folders import staged
from wsn_sim.reporting.files import Record, damage_reported, read_record
from wsn_sim.reporting.page import Cell, Page, Table
from wsn_sim.reporting.vega import save_chart
from wsn_sim.reporting.words import NOTHING
from wsn_sim.reporting.writing import write_page
from wsn_sim.watcher import Watcher

__all__ = ["add_page", "draw", "save_chart", "terminal_summary"]


class _Author(Protocol):
    """A module that describes one kind of result."""

    def page(self, record: Record, folder: Path) -> Page: ...

    def brief(self, record: Record, folder: Path) -> tuple[str, Table]:
        """For the terminal: the page's opening, and a short table."""


class _Kind(NamedTuple):
    file: str
    authors: dict[str | None, str]  # by the `process` in the file's `about`; None for any other
    keeps_charts: bool = False


_KINDS = {
    "run": _Kind("summary.json", {None: "runs.page", "linear": "runs.linear_page", "log": "runs.log_page"}),
    "design": _Kind("design.json", {None: "design_page", "linear": "linear_design_page"}),
    "compare": _Kind("study.json", {None: "studies.compare_page"}, keeps_charts=True),
    "plan": _Kind("study.json", {None: "studies.plan_page"}, keeps_charts=True),
}


def add_page(kind: str, folder: Path, watcher: Watcher) -> None:
    """Draw the page of results that are already published, so that no failure here can cost them."""
    watcher.progress("Drawing the report", 0)
    try:
        with staged(folder, kind, keep_rest=True) as scratch:
            draw(kind, folder, scratch)
    except BaseException as error:
        error.add_note(f"The results are in {folder}, without their page. `wsn-sim report` draws it.")
        raise


def draw(kind: str, results: Path, out: Path, *, everything: bool = False) -> None:
    """Write report.html into `out` from the files in `results`; with `everything`, summary.md and charts too.

    A comparison's and a plan's charts are always saved, as charts/NAME.svg and charts/NAME.pdf.
    """
    with damage_reported(results):
        author, record = _read(kind, results)
        page = author.page(record, results)
    write_page(page, out, charts=everything or _KINDS[kind].keeps_charts, markdown=everything)


def terminal_summary(kind: str, folder: Path) -> tuple[str, list[str], list[list[str]]]:
    """The page's opening, and the header and rows of a short table."""
    with damage_reported(folder):
        author, record = _read(kind, folder)
        opening, table = author.brief(record, folder)
    rows = [[text for cell in row for text in _unspanned(cell)] for row in table.rows]
    width = max(map(len, [table.header, *rows]))
    header, *rows = ([*row, *[""] * (width - len(row))] for row in [table.header, *rows])
    return opening, header, rows


def _unspanned(cell: str | Cell) -> list[str]:
    """A terminal's cells cannot span, so such text goes after the columns rather than stretch one."""
    return [NOTHING] * cell.span + [cell.text] if isinstance(cell, Cell) and cell.span > 1 else [str(cell)]


def _read(kind: str, folder: Path) -> tuple[_Author, Record]:
    if kind not in _KINDS:
        raise InputError(
            f"{folder}: holds the results of `{kind}`, which have no report. These do: {', '.join(_KINDS)}."
        )
    record = read_record(folder / _KINDS[kind].file)
    authors = _KINDS[kind].authors
    module = authors.get(record.get("about", {}).get("process"), authors[None])
    return cast(_Author, import_module(f"{__name__}.{module}")), record
