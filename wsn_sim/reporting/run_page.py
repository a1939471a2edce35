"""The page of one run."""

from collections.abc import Sequence
from pathlib import Path

from wsn_sim.reporting import battery, beliefs, ladder, maps, run_figures, traffic, words
from wsn_sim.reporting.files import Record, read_excerpt, read_nodes
from wsn_sim.reporting.page import Block, Page, Section, provenance
from wsn_sim.reporting.words import counted

_TARGETS = {"predict": "the next epoch's state", "filter": "the present state", "field": "each site's state"}


def page(summary: Record, folder: Path) -> Page:
    """For a chain or a field."""
    about = summary["about"]
    excerpt = read_excerpt(folder)
    if about["target"] == "field":
        return page_with(maps.field(about, excerpt, read_nodes(folder)), summary, folder)
    return page_with([beliefs.against_truth(about, excerpt)], summary, folder)


def page_with(belief: Sequence[Block | None], summary: Record, folder: Path) -> Page:
    """For any process that is judged by information lost. `belief` shows what the server made of it."""
    about = summary["about"]
    figures = [
        run_figures.estimates(summary),
        run_figures.events(summary),
        run_figures.traffic(summary),
        run_figures.delivery(summary),
    ]
    sections = [
        Section("Key figures", [_intervals(about["replications"]), *figures]),
        Section("What the server knew", [*beliefs.over_time(about, folder), *belief]),
        Section("Where the information went", ladder.blocks(summary)),
        Section("Is the evidence weak enough for the thesis's method?", ladder.weakness(summary)),
        Section("In hindsight", ladder.hindsight(summary)),
        *network_sections(summary, folder),
        provenance(summary, _facts(about)),
    ]
    opening = run_figures.opening(summary)
    return Page("Run report", opening, sections, run_figures.notes(summary), run_figures.tiles(summary))


def network_sections(summary: Record, folder: Path) -> list[Section]:
    """The same for every kind of process."""
    nodes = read_nodes(folder)
    return [
        Section("Messages", traffic.messages(summary, read_excerpt(folder), nodes)),
        Section(
            "Network and energy",
            [
                *maps.network(nodes),
                *battery.blocks(summary, nodes),
                *traffic.costs(summary),
                traffic.table(nodes),
            ],
        ),
    ]


def _intervals(replications: int) -> str:
    if replications == 1:
        return "One replication, so there are no intervals."
    return f"Means of {replications} replications. ± is half the width of a 95% Student-t interval."


def _facts(about: Record) -> list[list[str]]:
    source = "recorded" if about["replayed"] else "sampled"
    timing = f"{counted(about['epochs'], 'epoch')} of {words.seconds(about['period_s'])}"
    drawn = {"Gibbs": "; true fields drawn by Gibbs sampling", "exact": "; true fields drawn exactly"}
    sensors = f"{counted(about['sensors'], 'sensor')} with a window of {about['window']}; {source} readings"
    return [
        ["Model", f"{counted(about['states'], 'state')}; {sensors}{drawn.get(about['field_sampler'], '')}"],
        ["Server", f"Estimates {_TARGETS[about['target']]} by {about['inference']}"],
        ["Time", f"{timing}; deadline {words.seconds(about['deadline_s'])}"],
        ["Network", f"{words.radio(about)}; layout {about['layout']}; relay {about['relay']}"],
    ]
