"""Where a run's energy and air time went, in all and node by node."""

import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing.bars import bars
from wsn_sim.reporting.drawing.colours import GREY, PALE
from wsn_sim.reporting.page import Block, Cell, Chart, Table
from wsn_sim.reporting.runs.maps import fate
from wsn_sim.reporting.runs.results import IS_DEAD, Results
from wsn_sim.reporting.words import DAY_S, MEASURES, number

_MOST_ROWS = 200
_STANDING_USES = {"board": "Rest of the board", "sensing": "Sensing", "self_discharge": "Self-discharge"}
_BESIDE_THE_RADIO = {"processor": "Processor", **_STANDING_USES}
_AIR_USES = {
    "payload": "Payload",
    "headers": "Headers",
    "retries": "Retries",
    "acks": "ACKs",
    "upkeep": "Beacons, keep-alives",
}
_TABLED = ("messages_delivered", "messages_dropped", "messages_pending", "air_bits", "energy_j")


def energy(run: Results) -> Block:
    if not (energy_j := run.summary["energy_j"]):
        return "No battery was drained: energy counts only the nodes that run on one."
    uses = {
        _BESIDE_THE_RADIO.get(use, f"Radio: {use}"): spent
        for use, spent in run.summary["energy_by_state_j"].items()
        if spent or use not in _BESIDE_THE_RADIO
    }
    unit, unit_name = words.prefixed(max(uses.values()), "J")
    written = words.with_share(words.joules, energy_j)
    drawing = bars(
        uses, f"Energy ({unit_name})", written, dict.fromkeys(_STANDING_USES.values(), PALE), unit=unit
    )
    caption = "All battery nodes together"
    caption += ", without sensing or self-discharge." if run.about["radio_only"] else "."
    if run.about["access"] in ("ideal", "link") and not run.about.get("service"):
        caption += " This radio has no hardware of its own: its energy is a convention for ranking designs."
    return Chart("energy-by-state", "Energy by radio state", caption, drawing)


def air(run: Results) -> Chart | None:
    summary = run.summary
    if run.about["access"] == "ideal" or not summary["air_bits"]:
        return None
    always_shown = ("payload", "headers", "retries", "acks") if run.about["radio"] == "ieee802154" else ()
    split = {
        _AIR_USES[use]: bits for use, bits in summary["air_split_bits"].items() if bits or use in always_shown
    }
    unit, unit_name = words.prefixed(max(split.values()), "bit")
    overheads = dict.fromkeys(split.keys() - {"Payload"}, GREY)
    written = words.with_share(words.bits, summary["air_bits"])
    caption = f"{words.seconds(summary['air_time_s'])} of air time in all. Headers include padding."
    if run.about["radio"] == "lora":
        caption += " Shares are of bits: LoRa's preamble and coding take further time."
    drawing = bars(split, f"Sent ({unit_name})", written, overheads, unit=unit)
    return Chart("air-split", "What the air carried", caption, drawing)


def node_table(run: Results) -> Table:
    """The dead come first, and are never left out."""
    living = run.nodes.filter(~IS_DEAD)
    title = f"All {len(run.nodes):,} nodes"
    caption = ""
    if len(living) > _MOST_ROWS:
        living = living.sort("air_bits", descending=True, maintain_order=True).head(_MOST_ROWS)
        dead = f"{len(run.dead):,} dead and the " if len(run.dead) else ""
        title = f"The {dead}{_MOST_ROWS} busiest of {len(run.nodes):,} nodes"
        caption = "nodes.csv has them all."
    rows = [
        [
            node["name"],
            f"{node['role']}, {node['power']}",
            node["scheme"] or words.NOTHING,
            node["parent"] or words.NOTHING,
            Cell(number(node["hops"]), node["hops"]),
            *(Cell(words.figure(name, node), node[name]) for name in _TABLED),
            Cell(fate(node), node["lifetime_days"] if node["died_s"] is None else node["died_s"] / DAY_S),
        ]
        for node in pl.concat([run.dead, living]).iter_rows(named=True)
    ]
    measures = ("Energy" if name == "energy_j" else MEASURES[name].label for name in _TABLED)
    header = ["Node", "Role", "Scheme", "Next hop", "Hops", *measures, "Lifetime"]
    return Table(header, rows, caption, labels=4, sortable=True, folded=title)
