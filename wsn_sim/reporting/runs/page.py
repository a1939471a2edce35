"""The page of one run of a chain or a field, and the sections that every run's page has."""

from collections.abc import Sequence
from pathlib import Path

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Block, Page, Section, Table, provenance
from wsn_sim.reporting.runs import (
    battery,
    beliefs,
    costs,
    faults,
    field_maps,
    figures,
    ladder,
    maps,
    over_time,
    traffic,
)
from wsn_sim.reporting.runs.opening import opening, title
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import counted

_TARGETS = {"predict": "the next epoch's state", "filter": "the present state", "field": "each site's state"}


def page(summary: Record, folder: Path) -> Page:
    run = Results(summary, folder)
    is_field = run.about["target"] == "field"
    return page_with(run, field_maps.blocks(run) if is_field else [beliefs.against_truth(run)])


def brief(summary: Record, folder: Path) -> tuple[str, Table]:
    run = Results(summary, folder)
    return opening(run), figures.for_terminal(run)


def page_with(run: Results, belief: Sequence[Block | None]) -> Page:
    """For any process that is judged by information lost. `belief` shows what the server made of it."""
    tables = [figures.estimates(run), figures.traffic(run), figures.delivery(run), figures.events(run)]
    sections = [
        faults_section(run),
        Section("Key figures", [_intervals(run.about["replications"]), *tables]),
        Section("What the server knew", [*over_time.errors(run), *belief]),
        Section("Where the information went", ladder.blocks(run)),
        Section("Is the evidence weak enough for the thesis's method?", ladder.weakness(run)),
        Section("In hindsight", ladder.hindsight(run)),
        *network_sections(run),
        provenance(run.summary, _facts(run.about)),
    ]
    return Page("Run", title(run), opening(run), sections, figures.notes(run), figures.tiles(run))


def faults_section(run: Results) -> Section:
    table = faults.table(run)
    return Section("What went wrong", [table, over_time.drops(run)] if table else [])


def network_sections(run: Results) -> list[Section]:
    energy = [battery.chart(run), costs.energy(run), costs.air(run)]
    drops = None if faults.table(run) else over_time.drops(run)  # or it is beside the faults
    return [
        Section("Network and energy", [*maps.network(run), *energy, costs.node_table(run)]),
        Section("Messages", [*traffic.blocks(run), drops]),
    ]


def _intervals(replications: int) -> str:
    if replications == 1:
        return "One replication, so there are no intervals."
    return f"Means of {replications} replications. ± is half the width of a 95% Student-t interval."


def _facts(about: Record) -> list[list[str]]:
    source = "recorded" if about["replayed"] else "sampled"
    timing = f"{counted(about['epochs'], 'epoch')} of {words.duration(about['period_s'])}"
    drawn = {"Gibbs": "; true fields drawn by Gibbs sampling", "exact": "; true fields drawn exactly"}
    sensors = f"{counted(about['sensors'], 'sensor')} with a window of {about['window']}; {source} readings"
    return [
        ["Model", f"{counted(about['states'], 'state')}; {sensors}{drawn.get(about['field_sampler'], '')}"],
        ["Server", f"Estimates {_TARGETS[about['target']]} by {about['inference']}"],
        ["Time", f"{timing}; deadline {words.duration(about['deadline_s'])}"],
        ["Network", f"{words.radio(about)}; layout {about['layout']}; relay {about['relay']}"],
    ]
