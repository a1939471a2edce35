"""The hardware of a run, and where the energy of the first battery to run out went."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record, read_nodes
from wsn_sim.reporting.marks import bars
from wsn_sim.reporting.page import Block, Chart
from wsn_sim.reporting.render import PALE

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
    name: str
    shares: dict[str, float]  # of its energy, by use, largest first


def first_battery(nodes: pl.DataFrame) -> FirstBattery | None:
    drained = nodes.filter(pl.col("lifetime_days").is_not_null() & (pl.col("energy_j") > 0))
    if drained.is_empty():
        return None
    node = drained.sort("lifetime_days", maintain_order=True).row(0, named=True)
    shares = {
        use: sum(node.get(column, 0) for column in columns) / node["energy_j"]
        for use, columns in (_RADIO_USES | _STANDING_USES).items()
    }
    largest_first = sorted(shares.items(), key=lambda item: -item[1])
    return FirstBattery(node["name"], {use: share for use, share in largest_first if share})


def _uses(battery: FirstBattery) -> str:
    largest = list(battery.shares.items())[:_MOST_USES]
    return ", ".join(f"{share:.0%} {use}" for use, share in largest if share >= _SMALL_SHARE)


def _little_to_save(battery: FirstBattery) -> str | None:
    standing = {use: share for use, share in battery.shares.items() if use in _STANDING_USES}
    share = sum(standing.values())
    if share < _LITTLE_TO_SAVE:
        return None
    *others, last = (use for use in standing if standing[use] >= _SMALL_SHARE)
    uses = f"{', '.join(others)} and {last} take" if others else f"{last} takes"
    return (
        f"{uses.capitalize()} {share:.0%} of the first battery to run out, so there is little "
        f"for the radio to save: with no radio at all it would last only {max(1 / share - 1, 0):.0%} longer."
    )


def brief(summary: Record, folder: Path) -> tuple[str | None, list[list[str]]]:
    """For the terminal: a sentence to follow the opening, if there is one to say, and rows for the table."""
    rows = []
    if summary.get("frame_cost"):
        rows.append(["Price of the frames", _price(summary)])
    if board := summary["about"].get("board"):
        rows.append(["Board", board])
    battery = first_battery(read_nodes(folder))
    if battery is None:
        return None, rows
    rows.append(["First battery to run out", f"{battery.name}: {_uses(battery)}"])
    return _little_to_save(battery), rows


def _price(summary: Record) -> str:
    about = summary["about"]
    days = (about["epochs"] - about["warmup_epochs"]) * about["period_s"] / 86_400
    cost = summary["frame_cost"]
    return f"{words.number(cost)} in all, or {words.number(cost / days)} a day"


def blocks(summary: Record, nodes: pl.DataFrame) -> list[Block]:
    """For the page."""
    board = summary["about"].get("board")
    sentences = [f"Each node is billed as the {board} preset."] if board else []
    if summary.get("frame_cost"):
        sentences.append(f"The price of the frames was {_price(summary)}.")
    battery = first_battery(nodes)
    if battery is None:
        return [" ".join(sentences)] if sentences else []
    sentences.append(f"The first battery to run out is that of {battery.name}: {_uses(battery)}.")
    if sentence := _little_to_save(battery):
        sentences.append(sentence)
    shares = {use.capitalize(): share for use, share in battery.shares.items()}
    pale = {use.capitalize(): PALE for use in _STANDING_USES}
    spec = bars(shares, "Share of its energy (%)", words.percent, pale, unit=0.01)
    caption = f"The energy of {battery.name}. No saving on the radio shortens the pale bars."
    return [" ".join(sentences), Chart("first-battery", "Where the first battery went", caption, spec)]
