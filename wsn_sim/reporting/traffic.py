"""What became of a run's messages, and what they cost in air time and energy."""

import math

import numpy as np
import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.marks import WIDE, bars, guide, keyed, layer, plot, quantity
from wsn_sim.reporting.page import Block, Cell, Chart, Table
from wsn_sim.reporting.render import BLUE, GREY, ORANGE, PALE, RED, SKY
from wsn_sim.reporting.words import MEASURES, number, percent

_MOST_BARS, _MOST_ROWS, _LATENCY_BINS = 64, 200, 36
_FATES = {"Delivered": SKY, "Pending": ORANGE, "Dropped": "#8f2d00"}
_BESIDE_THE_RADIO = {
    "processor": "Processor",
    "board": "Rest of the board",
    "sensing": "Sensing",
    "self_discharge": "Self-discharge",
}
_AIR_USES = {
    "payload": "Payload",
    "headers": "Headers",
    "retries": "Retries",
    "acks": "ACKs",
    "upkeep": "Beacons and keep-alives",
}


def messages(summary: Record, excerpt: Record, nodes: pl.DataFrame) -> list[Block]:
    if not summary["messages_offered"]:
        return ["No sensor sent a message."]
    blocks = [
        _latency(summary, excerpt),
        _fates(summary),
        _by_sensor(nodes.head(summary["about"]["sensors"])),
    ]
    return [block for block in blocks if block is not None]


def _share_of(whole: float, written: words.Written) -> words.Written:
    return lambda part: f"{written(part)} ({percent((part or 0) / whole)})"


def _fates(summary: Record) -> Chart:
    late, drops = summary["messages_late"], summary["drops"]
    counts = {
        "On time": summary["messages_delivered"] - late,
        "Late": late,
        "Pending": summary["messages_pending"],
    }
    reasons = sorted(drops, key=drops.get, reverse=True)
    dropped = {f"Dropped: {reason}": drops[reason] for reason in reasons} or {"Dropped": 0}
    colours = {"Late": SKY, "Pending": ORANGE} | dict.fromkeys(dropped, RED)
    written = _share_of(summary["messages_offered"], number)
    spec = bars(
        counts | dropped, "Messages offered (%)", written, colours, unit=summary["messages_offered"] / 100
    )
    caption = "Drops are split by reason. A pending message was still on its way at the last deadline."
    return Chart("message-fates", "What became of the messages", caption, spec)


def _latency(summary: Record, excerpt: Record) -> Block | None:
    values_s, counts = excerpt["latency_s"], excerpt["latency_counts"]
    if not len(values_s):
        return "No message was delivered, so there is no latency to show."
    low_s, high_s = float(values_s.min()), float(values_s.max())
    if low_s == high_s:
        return f"Every delivered message {f'took {words.seconds(high_s)}' if high_s else 'arrived at once'}."
    unit, unit_name = words.prefixed(high_s, "s")
    is_log = low_s > 0 and summary["latency_p50_s"] < high_s / _LATENCY_BINS  # or one bin would hold half
    edges_s = np.geomspace(low_s, high_s, _LATENCY_BINS) if is_log else np.linspace(0, high_s, _LATENCY_BINS)
    shares = np.histogram(values_s, edges_s, weights=counts)[0] / counts.sum()
    rows = [
        {"x": start / unit, "x2": end / unit, "y": 100 * share, "y2": 0}
        | {"hover": f"{words.seconds(start)} to {words.seconds(end)}\n{percent(share)} of delivered messages"}
        for start, end, share in zip(edges_s, edges_s[1:], shares, strict=False)
        if share
    ]
    title, scale = f"Latency ({unit_name}){', log scale' * is_log}", "log" if is_log else "linear"
    x = quantity("x", title, {"grid": False, "format": ",~r"}, type=scale, zero=not is_log)
    y, ends = quantity("y", "Delivered messages (%)"), {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    p95_s = summary["latency_p95_s"]
    spec = plot(
        layer("rect", rows, {"fill": BLUE}, x=x, y=y, **ends),
        *guide("x", p95_s / unit, f"p95 {words.seconds(p95_s)}"),
        height=170,
    )
    fates = (number(summary[f"messages_{fate}"]) for fate in ("delivered", "dropped", "pending"))
    caption = "From sampling to arrival. {} delivered; {} dropped and {} pending are not counted.".format(
        *fates
    )
    return Chart("latency", "Latency", caption, spec)


def _by_sensor(sensors: pl.DataFrame) -> Chart:
    span = math.ceil(len(sensors) / _MOST_BARS)
    groups = sensors.group_by(pl.int_range(pl.len()).alias("group") // span, maintain_order=True).agg(
        pl.col("^messages_.*$").mean(), pl.col("name").first(), last=pl.col("name").last()
    )
    rows = []
    for group in groups.iter_rows(named=True):
        counts = {fate: group[f"messages_{fate.lower()}"] for fate in _FATES}
        who = group["name"] if span == 1 else f"{group['name']} to {group['last']}, mean"
        hover = "\n".join([who, *(f"{fate}: {number(count)}" for fate, count in counts.items())])
        rows += [
            {"name": group["name"], "y": count, "series": fate, "order": order, "hover": hover}
            for order, (fate, count) in enumerate(counts.items())
            if count
        ]
    names = groups["name"].to_list()
    is_crowded = max(map(len, names)) * len(names) > 100
    x = {"field": "name", "title": "Sensor", "scale": {"domain": names, "paddingInner": 0.25}}
    x["axis"] = {"labelAngle": -90 * is_crowded, "labelLimit": 110, "labelFontSize": 10, "ticks": False}
    y = quantity("y", "Messages", {"format": ",~r", "tickCount": 4})
    bar = layer("bar", rows, x=x, y=y, color=keyed(_FATES), order={"field": "order"})
    caption = "A sensor's own messages, without those that it relays."
    caption += f" Each bar is the mean of {span} sensors, from the one named." if span > 1 else ""
    is_wide = len(names) > 8
    spec = plot(bar, width=WIDE if is_wide else min(380, 90 * len(names) + 90), height=150)
    return Chart("traffic-by-node", "Traffic for each sensor", caption, spec, wide=is_wide)


def costs(summary: Record) -> list[Block]:
    about, blocks = summary["about"], list[Block]()
    if about["access"] in ("ideal", "link") and not about.get("service"):
        blocks.append(
            "This radio has no hardware of its own: its energy is a convention for ranking designs."
        )
    if energy_j := summary["energy_j"]:
        uses = {
            _BESIDE_THE_RADIO.get(use, f"Radio: {use}"): spent
            for use, spent in summary["energy_by_state_j"].items()
            if spent or use not in _BESIDE_THE_RADIO
        }
        unit, unit_name = words.prefixed(max(uses.values()), "J")
        greys = {label: PALE for use, label in _BESIDE_THE_RADIO.items() if use != "processor"}
        spec = bars(uses, f"Energy ({unit_name})", _share_of(energy_j, words.joules), greys, unit=unit)
        caption = "All battery nodes together" + (
            ", without sensing or self-discharge." if about["radio_only"] else "."
        )
        blocks.insert(0, Chart("energy-by-state", "Energy by radio state", caption, spec))
    else:
        blocks = ["No battery was drained: energy counts only the nodes that run on one."]
    if about["access"] != "ideal" and summary["air_bits"]:
        always_shown = ("payload", "headers", "retries", "acks") if about["radio"] == "ieee802154" else ()
        split = {
            _AIR_USES[use]: bits
            for use, bits in summary["air_split_bits"].items()
            if bits or use in always_shown
        }
        unit, unit_name = words.prefixed(max(split.values()), "bit")
        written = _share_of(summary["air_bits"], words.bits)
        colours = dict.fromkeys(split, GREY) | {"Payload": BLUE}
        spec = bars(split, f"Sent ({unit_name})", written, colours, unit=unit)
        caption = f"{words.seconds(summary['air_time_s'])} of air time in all. Headers include padding."
        if about["radio"] == "lora":
            caption += " Shares are of bits: LoRa's preamble and coding take further time."
        blocks.insert(int(bool(energy_j)), Chart("air-split", "What the air carried", caption, spec))
    return blocks


def table(nodes: pl.DataFrame) -> Table:
    names = (
        "messages_delivered",
        "messages_dropped",
        "messages_pending",
        "air_bits",
        "energy_j",
        "lifetime_days",
    )
    title, caption = f"All {len(nodes):,} nodes", ""
    if len(nodes) > _MOST_ROWS:
        title, caption = f"The {_MOST_ROWS} busiest of {len(nodes):,} nodes", "nodes.csv has them all."
        nodes = nodes.sort("air_bits", descending=True, maintain_order=True).head(_MOST_ROWS)
    rows = [
        [
            node["name"],
            f"{node['role']}, {node['power']}",
            node["scheme"] or words.NOTHING,
            node["parent"] or words.NOTHING,
            Cell(number(node["hops"]), node["hops"]),
            *(Cell(words.figure(name, node), node[name]) for name in names),
        ]
        for node in nodes.iter_rows(named=True)
    ]
    measures = ("Energy" if name == "energy_j" else MEASURES[name].label for name in names)
    header = ["Node", "Role", "Scheme", "Next hop", "Hops", *measures]
    return Table(header, rows, caption, labels=4, sortable=True, folded=title)
