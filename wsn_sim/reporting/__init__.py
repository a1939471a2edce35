"""Result folders to charts and pages. Nothing here knows how the results were made."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from wsn_sim.errors import InputError
from wsn_sim.folders import staged
from wsn_sim.reporting import (
    battery,
    compare_page,
    design_page,
    linear_design_page,
    linear_run_page,
    log_run_page,
    plan_page,
    run_figures,
    run_page,
)
from wsn_sim.reporting.files import Record, damage_reported, read_record
from wsn_sim.reporting.page import Cell, Chart, Page, Table, write_page
from wsn_sim.reporting.render import NO_ROOM, make_room_for_engine, save_chart
from wsn_sim.reporting.words import NOTHING
from wsn_sim.watcher import Watcher

__all__ = ["add_page", "draw", "save_chart", "terminal_summary"]

_NO_CHARTS = f"The page has no charts: {NO_ROOM} `wsn-sim report` adds them where there is no such limit."


class _Kind(NamedTuple):
    file: str
    brief: Callable[[dict[str, Any]], tuple[str, Table]]
    page: Callable[[dict[str, Any], Path], Page]
    keeps_charts: bool = False


_KINDS = {
    "run": _Kind("summary.json", run_figures.brief, run_page.page),
    "design": _Kind("design.json", design_page.brief, design_page.page),
    "compare": _Kind("study.json", compare_page.brief, compare_page.page, keeps_charts=True),
    "plan": _Kind("study.json", plan_page.brief, plan_page.page, keeps_charts=True),
}
#: A kind of hidden process may have pages of its own, by the kind of result and the `process` in its `about`.
_OWN_PAGES: dict[tuple[str, str], _Kind] = {
    ("run", "linear"): _Kind("summary.json", run_figures.brief, linear_run_page.page),
    ("design", "linear"): _Kind("design.json", linear_design_page.brief, linear_design_page.page),
    ("run", "log"): _Kind("summary.json", log_run_page.brief, log_run_page.page),
}


def add_page(kind: str, folder: Path, watcher: Watcher) -> None:
    """Draw the page of results that are already published, so that no failure here can cost them."""
    watcher.progress("Drawing the report", 0)
    if not make_room_for_engine():
        watcher.note(_NO_CHARTS)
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
        known, record = _read(kind, results)
        page = known.page(record, results)
    if not make_room_for_engine():
        page = _without_charts(page)
    write_page(page, out, charts=everything or known.keeps_charts, markdown=everything)


def _without_charts(page: Page) -> Page:
    sections = [
        section._replace(blocks=[block for block in section.blocks if block and not isinstance(block, Chart)])
        for section in page.sections
    ]
    return replace(page, sections=sections, notes=[*page.notes, _NO_CHARTS])


def terminal_summary(kind: str, folder: Path) -> tuple[str, list[str], list[list[str]]]:
    """The page's opening sentence, and the header and rows of a short table."""
    with damage_reported(folder):
        known, record = _read(kind, folder)
        sentence, table = known.brief(record)
        remark, node_rows = battery.brief(record, folder) if kind == "run" else (None, [])
    rows = [[text for cell in row for text in _unspanned(cell)] for row in table.rows] + node_rows
    width = max(map(len, [table.header, *rows]))
    header, *rows = ([*row, *[""] * (width - len(row))] for row in [table.header, *rows])
    return f"{sentence} {remark}" if remark else sentence, header, rows


def _unspanned(cell: str | Cell) -> list[str]:
    """A terminal's cells cannot span, so such text goes after the columns rather than stretch one."""
    return [NOTHING] * cell.span + [cell.text] if isinstance(cell, Cell) and cell.span > 1 else [str(cell)]


def _read(kind: str, folder: Path) -> tuple[_Kind, Record]:
    """The folder's record, and what draws it."""
    if kind not in _KINDS:
        raise InputError(
            f"{folder}: holds the results of `{kind}`, which have no report. These do: {', '.join(_KINDS)}."
        )
    record = read_record(folder / _KINDS[kind].file)
    process = record.get("about", {}).get("process")
    return _OWN_PAGES.get((kind, process), _KINDS[kind]), record
