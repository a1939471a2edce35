"""The page of a run on a log without labels: how well the readings were known, and for how few frames."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record, read_channels
from wsn_sim.reporting.page import Block, Cell, Page, Section, Table, Tile, provenance
from wsn_sim.reporting.runs import battery, faults, figures, log_charts
from wsn_sim.reporting.runs.page import faults_section, network_sections
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import MEASURES, counted, number, percent

_REFERENCES = {"on_change": "On change", "raw": "Raw readings"}
_COMPARED = ("within_tolerance", "rmse_tolerances", "frame_share", "payload_bits", "lifetime_days")
_MOST_CHANNEL_ROWS = 200
_MOST_OPEN_ROWS = 30
_WORTH_SAYING = 1.02  # a ratio of frames nearer to 1 than this is "about as many"


def page(summary: Record, folder: Path) -> Page:
    run = Results(summary, folder)
    channels = read_channels(folder)
    sections = [
        faults_section(run),
        Section("Key figures", [_against_references(run), figures.traffic(run), figures.delivery(run)]),
        Section("What the server knew", log_charts.readings(run, channels)),
        Section("Each channel", _channel_table(channels)),
        *network_sections(run),
        provenance(summary, _facts(run.about)),
    ]
    title = (
        f"{percent(summary['within_tolerance'])} within tolerance, {percent(summary['frame_share'])} frames, "
        f"{counted(run.about['sensors'], 'node')}, {words.radio(run.about)}"
    )
    return Page("Run", title, _opening(run), sections, summary["notes"], _tiles(run))


def brief(summary: Record, folder: Path) -> tuple[str, Table]:
    run = Results(summary, folder)
    table = _against_references(run)
    return _opening(run), replace(table, rows=[*table.rows, *battery.terminal_rows(run)])


def _references(run: Results) -> dict[str, Record]:
    """Those that were run, beside this run."""
    ladder = run.summary["ladder"]
    return {name: ladder[name] for name in _REFERENCES if ladder[name] and "refused" not in ladder[name]}


def _opening(run: Results) -> str:
    if run.summary["within_tolerance"] is None:
        return "These epochs hold no readings."
    about = run.about
    known = (
        f"The server knew {run.shown('within_tolerance')} of the readings to within their tolerance, "
        f"at most {words.duration(about['deadline_s'])} after they were taken."
    )
    sent = (
        f"{counted(about['sensors'], 'node')} sent a frame in {run.shown('frame_share')} of epochs, "
        f"over {words.radio(about)}."
    )
    return words.paragraphs(
        words.sentences(known, sent, faults.sentence(run)),
        words.sentences(_against_on_change(run), battery.sentence(run)),
    )


def _against_on_change(run: Results) -> str:
    other = _references(run).get("on_change")
    if (
        other is None
        or not run.summary["frame_share"]
        or run.summary["ladder"]["epochs"] < run.about["epochs"]
    ):
        return ""
    ratio = other["frame_share"] / run.summary["frame_share"]
    if ratio > _WORTH_SAYING:
        verdict = f"needs {ratio:.2f} times as many frames"
    else:
        verdict = "needs about as many frames" if ratio > 1 / _WORTH_SAYING else "needs fewer frames"
    if (other["lifetime_days"] or 0) > (run.summary["lifetime_days"] or 0) * _WORTH_SAYING:
        verdict += ", and its batteries last longer"
    if other["within_tolerance"] != run.summary["within_tolerance"]:
        verdict += f"; it keeps {percent(other['within_tolerance'])} within tolerance"
    return f"Sending on change {verdict}."


def _tiles(run: Results) -> list[Tile]:
    def beside(name: str) -> str:
        others = _references(run).items()
        return "; ".join(f"{_REFERENCES[key].lower()}: {words.figure(name, other)}" for key, other in others)

    is_drained = run.summary["lifetime_days"] is not None
    return [
        Tile("Within tolerance", run.shown("within_tolerance"), "of readings, at their deadline"),
        Tile("Epochs with a frame", run.shown("frame_share"), beside("frame_share")),
        Tile(
            "Lifetime",
            run.shown("lifetime_days"),
            beside("lifetime_days") if is_drained else "no battery is drained",
        ),
        Tile("Error", run.shown("rmse_tolerances"), "root mean square, in tolerances"),
        Tile("Delivered", run.shown("delivery_ratio"), "of messages"),
    ]


def _against_references(run: Results) -> Table:
    others = _references(run)
    rows = [
        [MEASURES[name].label, run.shown(name), *(words.figure(name, other) for other in others.values())]
        for name in _COMPARED
    ]
    ladder = run.summary["ladder"]
    caption = "Frames include heartbeats and repeats. Lifetime is that of the first battery to run out"
    caption += ", which feeds only the radio chip." if run.about["radio_only"] else "."
    if others:
        caption += (
            f" The other columns cover {words.covered(ladder['epochs'], run.about)}, "
            "over the same network, and send at once."
        )
    for name, label in _REFERENCES.items():
        if ladder[name] and "refused" in ladder[name]:
            caption += f" {label} could not be run: {ladder[name]['refused']}"
    return Table(["Figure", "This run", *(_REFERENCES[name] for name in others)], rows, caption)


def _channel_table(channels: pl.DataFrame) -> list[Block]:
    columns = {
        "tolerance": ("Tolerance", lambda value: f"{value:g}"),
        "readings": ("Readings", number),
        "within_tolerance": ("Within tolerance", percent),
        "rmse": ("Root mean square error", number),
        "largest_error": ("Largest error", number),
        "interval_coverage": (MEASURES["interval_coverage"].label, percent),
    }
    rows = [
        [
            row["node"],
            row["channel"],
            *(Cell(write(row[key]), row[key]) for key, (_, write) in columns.items()),
        ]
        for row in channels.head(_MOST_CHANNEL_ROWS).iter_rows(named=True)
    ]
    caption = (
        "Tolerances and errors are in each channel's own units. An interval allows for any reading that the "
        "node's silence permits, so on a good link it covers more than 90%."
    )
    if len(channels) > _MOST_CHANNEL_ROWS:
        caption += f" channels.csv has all {len(channels):,}."
    header = ["Node", "Channel", *(label for label, _ in columns.values())]
    folded = counted(len(channels), "channel") if len(channels) > _MOST_OPEN_ROWS else ""
    return [Table(header, rows, caption, labels=2, sortable=True, folded=folded)]


def _facts(about: Record) -> list[list[str]]:
    timing = f"{counted(about['epochs'], 'epoch')} of {words.duration(about['period_s'])}"
    schemes = ", ".join(f"{name} ({count})" for name, count in about["schemes_chosen"].items())
    return [
        ["Model", f"A log of {counted(about['channels'], 'channel')} on {counted(about['sensors'], 'node')}"],
        ["Nodes", schemes],
        ["Server", f"Estimates each reading by {about['inference']}"],
        ["Time", f"{timing}; deadline {words.duration(about['deadline_s'])}"],
        ["Network", f"{words.radio(about)}; layout {about['layout']}; relay {about['relay']}"],
    ]
