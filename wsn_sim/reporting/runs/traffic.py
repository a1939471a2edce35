"""What became of a run's messages."""

import math

import numpy as np
import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.drawing.bars import bars
from wsn_sim.reporting.drawing.colours import BLUE, ORANGE, RED, SKY
from wsn_sim.reporting.drawing.legends import Look
from wsn_sim.reporting.drawing.plot import Plot
from wsn_sim.reporting.page import Block, Chart
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import number, percent

_MOST_BARS = 64
_LATENCY_BINS = 36
_FATE_COLOURS = {"Delivered": SKY, "Pending": ORANGE, "Dropped": RED}


def blocks(run: Results) -> list[Block]:
    if not run.summary["messages_offered"]:
        return ["No sensor sent a message."]
    return [_latency(run), _fates(run), _by_sensor(run)]


def _fates(run: Results) -> Chart:
    summary = run.summary
    counts = {
        "On time": summary["messages_delivered"] - summary["messages_late"],
        "Late": summary["messages_late"],
        "Pending": summary["messages_pending"],
    }
    drops = sorted(summary["drops"].items(), key=lambda item: -item[1])
    dropped = {f"Dropped: {reason}": count for reason, count in drops} or {"Dropped": 0}
    colours = {"Late": SKY, "Pending": ORANGE} | dict.fromkeys(dropped, RED)
    offered = summary["messages_offered"]
    written = words.with_share(number, offered)
    drawing = bars(counts | dropped, "Messages offered (%)", written, colours, unit=offered / 100)
    caption = "Drops are split by reason. A pending message was still on its way at the last deadline."
    return Chart("message-fates", "What became of the messages", caption, drawing)


def _latency(run: Results) -> Block:
    values_s = run.excerpt["latency_s"]
    counts = run.excerpt["latency_counts"]
    if not len(values_s):
        return "No message was delivered, so there is no latency to show."
    low_s = float(values_s.min())
    high_s = float(values_s.max())
    if low_s == high_s:
        return f"Every delivered message {f'took {words.seconds(high_s)}' if high_s else 'arrived at once'}."
    unit, unit_name = words.prefixed(high_s, "s")
    title = f"Latency ({unit_name})"
    if low_s > 0 and run.summary["latency_p50_s"] < high_s / _LATENCY_BINS:  # one even bin would hold half
        edges_s = np.geomspace(low_s, high_s, _LATENCY_BINS)
        x = axes.logarithmic(title, low_s / unit, high_s / unit)
    else:
        edges_s = np.linspace(0, high_s, _LATENCY_BINS)
        x = axes.around(title, [high_s / unit], from_zero=True)
    shares = np.histogram(values_s, edges_s, weights=counts)[0] / counts.sum()
    plot = Plot(x, axes.around("Delivered messages (%)", 100 * shares, from_zero=True), height=160)
    for start_s, end_s, share in zip(edges_s, edges_s[1:], shares, strict=False):
        if share:
            hover = (
                f"{words.seconds(start_s)} to {words.seconds(end_s)}\n{percent(share)} of delivered messages"
            )
            plot.boxes([((start_s / unit, end_s / unit), (0, 100 * share))], Look(BLUE), hover)
    p95_s = run.summary["latency_p95_s"]
    plot.upright(p95_s / unit, f"p95 {words.seconds(p95_s)}")
    fates = (number(run.summary[f"messages_{fate.lower()}"]) for fate in _FATE_COLOURS)
    caption = "From sampling to arrival. {} delivered; {} pending and {} dropped are not counted.".format(
        *fates
    )
    return Chart("latency", "Latency", caption, plot.drawing())


def _by_sensor(run: Results) -> Chart:
    sensors = run.nodes.head(run.about["sensors"])
    span = math.ceil(len(sensors) / _MOST_BARS)
    groups = sensors.group_by(pl.int_range(pl.len()).alias("group") // span, maintain_order=True).agg(
        pl.col("^messages_.*$").mean(),
        pl.col("name").first(),
        last=pl.col("name").last(),
        dead=pl.col("died_s").count(),
    )
    x = axes.categories("Sensor", groups["name"].to_list())
    plot = Plot(x, axes.around("Messages", groups["messages_offered"].to_numpy(), from_zero=True), height=160)
    plot.looks = {fate: Look(colour, "square") for fate, colour in _FATE_COLOURS.items()}
    for place, group in enumerate(groups.iter_rows(named=True)):
        counts = {fate: group[f"messages_{fate.lower()}"] for fate in _FATE_COLOURS}
        lines = [group["name"] if span == 1 else f"{group['name']} to {group['last']}, mean"]
        lines += [f"{fate}: {number(count)}" for fate, count in counts.items()]
        if group["dead"]:
            lines.append("It died" if span == 1 else f"{group['dead']} of them died")
        bottom = 0
        for fate, count in counts.items():
            if count:
                box = (place - 0.4, place + 0.4), (bottom, bottom + count)
                plot.boxes([box], plot.looks[fate], "\n".join(lines))
            bottom += count
    caption = "A sensor's own messages, without those that it relays."
    if span > 1:
        caption += f" Each bar is the mean of {span} sensors, from the one named."
    return Chart("traffic-by-node", "Traffic for each sensor", caption, plot.drawing())
