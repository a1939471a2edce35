"""The first battery to run out: whose it is, and why."""

from typing import NamedTuple

import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing.bars import bars
from wsn_sim.reporting.drawing.colours import PALE
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Chart
from wsn_sim.reporting.runs.results import Results

# Columns of nodes.csv, by what a reader is told that they went on.
_RADIO_USES = {
    "sending": ("transmit_j",),
    "listening": ("receive_j",),
    "waking and processing": ("idle_j", "processor_j"),
}
_STANDING_USES = {
    "sleep": ("sleep_j", "board_j"),
    "self-discharge": ("self_discharge_j",),
    "sensing": ("sensing_j",),
}
# A use smaller than this is not worth naming in a sentence.
_SMALL_SHARE = 0.01
_MOST_USES = 4
# From this share of standing costs up, no saving on the radio can double the lifetime.
_LITTLE_TO_SAVE = 0.5


class FirstBattery(NamedTuple):
    node: Record
    shares: dict[str, float]  # of its energy, by use, largest first

    @property
    def name(self) -> str:
        return self.node["name"]

    @property
    def uses(self) -> str:
        largest = list(self.shares.items())[:_MOST_USES]
        return ", ".join(f"{share:.0%} {use}" for use, share in largest if share >= _SMALL_SHARE)


def _by_lifetime(run: Results) -> pl.DataFrame:
    drained = run.nodes.filter(pl.col("lifetime_days").is_not_null() & (pl.col("energy_j") > 0))
    return drained.sort("lifetime_days", maintain_order=True)


def first_battery(run: Results) -> FirstBattery | None:
    """A node that a fault killed never runs out, so it is passed over."""
    spared = _by_lifetime(run).filter(~pl.col("was_killed"))
    if spared.is_empty():
        return None
    node = spared.row(0, named=True)
    shares = {
        use: sum(node.get(column, 0) for column in columns) / node["energy_j"]
        for use, columns in (_RADIO_USES | _STANDING_USES).items()
    }
    largest_first = sorted(shares.items(), key=lambda item: -item[1])
    return FirstBattery(node, {use: share for use, share in largest_first if share})


def sentence(run: Results) -> str | None:
    """For the opening."""
    battery = first_battery(run)
    if battery is None:
        return None
    node = battery.node
    said = f"is that of {battery.name}, after {words.lifespan(node['lifetime_days'])}"
    if node["ran_flat"]:
        said = f"was that of {battery.name}, after {words.duration(node['died_s'])}"
    little_to_save = _little_to_save(battery)
    if not little_to_save:
        said += f", mainly because of {_radio_cause(run, battery)}"
    return words.sentences(
        f"The first battery to run out {said}.", little_to_save, _shorter_life(run, battery)
    )


def _little_to_save(battery: FirstBattery) -> str | None:
    standing = {use: share for use, share in battery.shares.items() if use in _STANDING_USES}
    share = sum(standing.values())
    if share < _LITTLE_TO_SAVE:
        return None
    uses = [use for use in standing if standing[use] >= _SMALL_SHARE]
    take = "takes" if len(uses) == 1 else "take"
    gain = 1 / share - 1
    longer = f"only {gain:.0%} longer" if gain >= _SMALL_SHARE else "hardly any longer"
    return (
        f"{words.listed(uses).capitalize()} {take} {share:.0%} of it, so there is little for the radio to "
        f"save: with no radio at all it would last {longer}."
    )


def _shorter_life(run: Results, battery: FirstBattery) -> str | None:
    """The run's `lifetime_days` counts killed nodes too, at the rate that they drained while they lived."""
    shortest = _by_lifetime(run).row(0, named=True)
    if words.days(shortest["lifetime_days"]) == words.days(battery.node["lifetime_days"]):
        return None
    return f"The lifetime below is shorter: it is at the rate of {shortest['name']}, until that node died."


def _radio_cause(run: Results, battery: FirstBattery) -> str:
    """The largest cause of the radio's energy.

    A meter does not know whose message it pays for. So a relay's listening is put down to relaying, and
    the rest is shared out: to upkeep by its frames, and then to relaying by `_relayed_share`.
    """
    node = battery.node
    behind = _nodes_behind(run.nodes, battery.name)
    relayed_share = _relayed_share(run, node, behind)
    radio = sum(battery.shares.get(use, 0) for use in _RADIO_USES)
    listening = battery.shares.get("listening", 0) if len(behind) or relayed_share > _SMALL_SHARE else 0
    upkeep_frames = node.get("upkeep_frames", 0)
    upkeep = (radio - listening) * upkeep_frames / (upkeep_frames + node["frames_sent"] or 1)
    carrying = radio - listening - upkeep
    # Once a relay is dead, the routes at the end of the run no longer show whom it served.
    served = words.counted(len(behind), "other node") if len(behind) and not len(run.dead) else "other nodes"
    causes = {
        "its own traffic": carrying * (1 - relayed_share),
        f"relaying for {served}": listening + carrying * relayed_share,
        "the beacons and keep-alives that hold the network in step": upkeep,
    }
    return max(causes, key=causes.__getitem__)


def _relayed_share(run: Results, node: Record, behind: pl.DataFrame) -> float:
    """Of the payload that a node sent. Results of the first release have only the routes to go by."""
    if "carried_bits" in node:
        own = (node["payload_bits"] or 0) * (run.about["epochs"] - run.about["warmup_epochs"])
        whole = node["carried_bits"]
    else:
        own = node["messages_offered"] or 0
        whole = own + behind["messages_offered"].sum()
    return max(1 - own / whole, 0) if whole else 0


def _nodes_behind(nodes: pl.DataFrame, name: str) -> pl.DataFrame:
    """Those whose routes pass through a node."""
    found: set[str] = set()
    newest = {name}
    while newest := set(nodes.filter(pl.col("parent").is_in(list(newest)))["name"]) - found - {name}:
        found |= newest
    return nodes.filter(pl.col("name").is_in(list(found)))


def rows(run: Results) -> list[list[str]]:
    """For a table of figures. Results of the first release do not name their board."""
    found = []
    if cost := run.summary.get("frame_cost"):
        days = (run.about["epochs"] - run.about["warmup_epochs"]) * run.about["period_s"] / words.DAY_S
        found.append(
            ["Price of the frames", f"{words.number(cost)} in all, or {words.number(cost / days)} a day"]
        )
    if board := run.about.get("board"):
        found.append(["Board", board])
    return found


def terminal_rows(run: Results) -> list[list[str]]:
    battery = first_battery(run)
    return rows(run) + ([["First battery to run out", f"{battery.name}: {battery.uses}"]] if battery else [])


def chart(run: Results) -> Chart | None:
    battery = first_battery(run)
    if battery is None:
        return None
    shares = {use.capitalize(): share for use, share in battery.shares.items()}
    pale = {use.capitalize(): PALE for use in _STANDING_USES}
    drawing = bars(shares, "Share of its energy (%)", words.percent, pale, unit=0.01)
    caption = f"The energy of {battery.name}. No saving on the radio shortens the grey bars."
    return Chart("first-battery", "Where the first battery went", caption, drawing)
