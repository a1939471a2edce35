"""What went wrong in a run: in words, in a table, and as marks on every chart over time."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing.colours import ORANGE, PURPLE
from wsn_sim.reporting.drawing.legends import Look
from wsn_sim.reporting.drawing.timeline import TimePlot
from wsn_sim.reporting.page import Table
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import counted, duration, listed, percent

_MOST_IN_A_SENTENCE = 3
_OUTAGE = Look(ORANGE, "square", opacity=0.3, outline=ORANGE)
_DEATH = Look(PURPLE, dash="5 3", thickness=2)


class Incident(NamedTuple):
    what: str
    nodes: list[str]
    start_s: float
    end_s: float  # of an outage; or the last of several deaths

    @property
    def when(self) -> str:
        if self.start_s == self.end_s:
            return f"at {duration(self.start_s)}"
        return f"from {duration(self.start_s)} to {duration(self.end_s)}"

    @property
    def in_full(self) -> str:
        """With every node named."""
        return f"{self.what}: {', '.join(self.nodes)}" if len(self.nodes) > _MOST_IN_A_SENTENCE else self.what

    def __str__(self) -> str:
        return f"{self.what} {self.when}"


def outages(run: Results) -> list[Incident]:
    """Those that began before the run's end. Results of the first release did not record them."""
    run_s = run.about["epochs"] * run.about["period_s"]
    return [
        Incident(
            f"an outage cut off {_names(outage['nodes'])}",
            outage["nodes"],
            outage["start_s"],
            min(outage["start_s"] + outage["duration_s"], run_s),
        )
        for outage in run.about.get("faults", {}).get("outages", [])
        if outage["start_s"] < run_s
    ]


def deaths(run: Results) -> list[Incident]:
    """One for each time at which nodes were killed, and one for all the batteries that ran flat."""
    killed = run.dead.filter("was_killed").partition_by("died_s")
    flat = run.dead.filter("ran_flat")
    found = [_death_of(nodes, "died") for nodes in killed]
    return [*found, _death_of(flat, "ran flat")] if len(flat) else found


def _death_of(nodes: pl.DataFrame, verb: str) -> Incident:
    names = nodes["name"].to_list()
    who = _names(names) if len(names) <= _MOST_IN_A_SENTENCE else counted(len(names), "node")
    return Incident(f"{who} {verb}", names, start_s=nodes["died_s"][0], end_s=nodes["died_s"][-1])


def _names(nodes: list[str]) -> str:
    return listed(["the sink" if name == "sink" else name for name in nodes], _MOST_IN_A_SENTENCE)


def _bursts(run: Results) -> str | None:
    faults = run.about.get("faults", {})
    if not faults.get("burst_loss"):
        return None
    length = duration(faults["burst_length_s"])
    return f"each link was down {percent(faults['burst_loss'])} of the time, in bursts of about {length}"


def sentence(run: Results) -> str | None:
    """For the opening."""
    cuts = [str(outage) for outage in outages(run)]
    if len(cuts) > _MOST_IN_A_SENTENCE:
        cuts = [f"there were {counted(len(cuts), 'outage')}"]
    losses = [str(death) for death in deaths(run)]
    if len(losses) > _MOST_IN_A_SENTENCE:
        losses = [str(_death_of(run.dead, "died"))]
    said = list(filter(None, [*cuts, *losses, _bursts(run)]))
    return f"Faults: {'; '.join(said)}." if said else None


def table(run: Results) -> Table | None:
    incidents = sorted([*outages(run), *deaths(run)], key=lambda incident: incident.start_s)
    rows = [[f"{each.when.capitalize()} ({_epochs(run, each)})", each.in_full] for each in incidents]
    if bursts := _bursts(run):
        rows.append(["Throughout", bursts])
    caption = ""
    if len(run.dead):
        caption = "A dead node counts as silent in every mean over sensors."
        if run.about["replications"] > 1:
            caption += " These deaths, the maps and the table of nodes are the first replication's."
    return Table(["When", "What"], rows, caption, labels=2) if rows else None


def _epochs(run: Results, incident: Incident) -> str:
    first, last = (f"{time_s / run.about['period_s']:,.0f}" for time_s in (incident.start_s, incident.end_s))
    return f"epoch {first}" if first == last else f"epochs {first} to {last}"


def mark(run: Results, plot: TimePlot, place: Callable[[float], float] = float) -> None:
    """Shade the outages and rule the deaths. `place` gives an epoch's x, on an axis of other units."""

    def x_of(time_s: float) -> float:
        return place(time_s / run.about["period_s"])

    for outage in outages(run):
        if x_of(outage.start_s) < plot.x.high:
            band = (x_of(outage.start_s), min(x_of(outage.end_s), plot.x.high)), (plot.y.low, plot.y.high)
            plot.boxes([band], _OUTAGE, hover=words.capitalised(str(outage)))
            plot.looks["Outage"] = _OUTAGE
    xs = [x for x in map(x_of, run.dead["died_s"]) if x <= plot.x.high]
    if xs:
        plot.segments([(x, plot.y.low, x, plot.y.high) for x in xs], _DEATH)
        plot.looks[f"Death of {run.dead['name'][0] if len(xs) == 1 else counted(len(xs), 'node')}"] = _DEATH
