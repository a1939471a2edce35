"""Charts of a whole run, epoch by epoch: the server's error, and the messages that were dropped."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.reporting import words
from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.drawing.axes import Axis, LossAxis
from wsn_sim.reporting.drawing.colours import BLUE, BROWN, GREEN, GREY, INK, RED, SKY
from wsn_sim.reporting.drawing.legends import DASHED, DOTTED, Look
from wsn_sim.reporting.drawing.timeline import Readout, TimeAxis, TimePlot, stairs
from wsn_sim.reporting.files import read_epoch_means, read_outcomes
from wsn_sim.reporting.page import Chart
from wsn_sim.reporting.runs import faults
from wsn_sim.reporting.runs.figures import reference_name
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import number

SERVER = Look(BLUE)
REFERENCE = Look(RED, dash=DOTTED)
BAND = Look(SKY, "square", opacity=0.35)
BAND_DEVIATIONS = 1.645  # 90% of a normal distribution
TRUTH = Look(INK, thickness=1)
_PRIOR = Look(GREY, dash=DASHED)
_MOST_POINTS = 250
_DROP_COLOURS = (RED, BLUE, GREEN, BROWN, SKY, INK, GREY)


class Bins(NamedTuple):
    """The first `epochs` epochs, in groups of `span`. On a chart, epoch t reaches from t to t + 1."""

    epochs: int
    span: int = 1

    @classmethod
    def of(cls, run: Results) -> "Bins":
        return cls(run.about["epochs"], math.ceil(run.about["epochs"] / _MOST_POINTS))

    @property
    def edges(self) -> Ints:
        return np.r_[0 : self.epochs : self.span, self.epochs]

    @property
    def middles(self) -> np.ndarray:
        return (self.edges[:-1] + self.edges[1:]) / 2


def epoch_plot(
    run: Results, bins: Bins, y: Axis, lines: Mapping[str, Sequence[str]], height: float = 150
) -> TimePlot:
    """An empty chart of these epochs, with the faults marked. `lines` are read out, an entry for each bin."""
    period_s = run.about["period_s"]
    starts = bins.edges[:-1].tolist()
    lasts = (bins.edges[1:] - 1).tolist()
    headings = [
        (f"Epoch {first:,}" if first == last else f"Epochs {first:,} to {last:,}")
        + f", {words.duration(first * period_s)}"
        for first, last in zip(starts, lasts, strict=True)
    ]
    dead = np.searchsorted(run.dead["died_s"].to_numpy(), bins.edges * period_s).tolist()  # by each edge
    names = run.dead["name"].to_list()
    lines = {
        **lines,
        "Died here": [words.listed(names[before:after]) for before, after in pairwise(dead)],
        "Nodes dead": [f"{count:,}" if count else "" for count in dead[1:]],
    }
    x = TimeAxis.counting(f"Epoch ({words.duration(period_s)} each)", 0, bins.epochs)
    plot = TimePlot(x, y, Readout(bins.middles, headings, lines), height)
    faults.mark(run, plot)
    return plot


def _averaging(run: Results, bins: Bins) -> str:
    return words.sentences(
        f"Each point is a mean of {bins.span:,} epochs." if bins.span > 1 else None,
        "Replications are averaged." if run.about["replications"] > 1 else None,
    )


def _written(curves: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    return {name: ["" if math.isnan(y) else number(y) for y in ys.tolist()] for name, ys in curves.items()}


def errors(run: Results) -> list[Chart]:
    bins = Bins.of(run)
    means = read_epoch_means(run.folder, bins.span)
    reference = reference_name(run.about)
    looks = {"Hearing nothing": _PRIOR, reference: REFERENCE, "Server": SERVER}

    def draw(plot: TimePlot, curves: Mapping[str, Sequence[float] | np.ndarray]) -> None:
        for name, ys in curves.items():
            plot.line(bins.middles, ys, looks[name])
            plot.looks[name] = looks[name]

    kls = {"Hearing nothing": means["kl_prior"].to_numpy(), "Server": means["kl"].to_numpy()}
    y = LossAxis.over(np.concatenate(list(kls.values())).tolist(), "KL (nats)", as_percent=False)
    plot = epoch_plot(run, bins, y, _written(kls), height=170)
    draw(plot, {name: [y.place(kl) for kl in values] for name, values in kls.items()})
    caption = f"KL from the belief given every reading to the server's. {_averaging(run, bins)}"
    charts = [Chart("error-over-time", "Error over time", caption, plot.drawing())]
    if means["log_loss"].count():
        columns = {"Hearing nothing": "prior_log_loss", reference: "exact_log_loss", "Server": "log_loss"}
        losses = {name: means[column].to_numpy() for name, column in columns.items()}
        values = np.concatenate(list(losses.values()))
        plot = epoch_plot(run, bins, axes.around("Log loss (nats)", values), _written(losses))
        draw(plot, losses)
        caption = "Minus the logarithm of the probability given to the true state. Lower is better."
        charts.append(Chart("log-loss-over-time", "Score against the truth", caption, plot.drawing()))
    return charts


def drops(run: Results) -> Chart | None:
    """Stacked by reason, the commonest at the foot."""
    if not run.summary["messages_dropped"]:
        return None
    bins = Bins.of(run)
    epochs = np.diff(bins.edges) * run.about["replications"]
    rates = {}
    for (outcome,), counted in read_outcomes(run.folder, bins.span).group_by("outcome"):
        counts = np.bincount(counted["group"], counted["len"], minlength=len(epochs))
        is_drop = outcome not in ("delivered", "pending")
        rates[f"Dropped: {outcome}" if is_drop else str(outcome).capitalize()] = counts / epochs
    reasons = sorted(rates.keys() - {"Delivered", "Pending"}, key=lambda name: (-rates[name].sum(), name))
    tops = np.cumsum([rates[reason] for reason in reasons], axis=0)
    lines = {
        name: [f"{number(rate)} an epoch" if rate else "" for rate in rates[name].tolist()]
        for name in [*reasons, "Delivered"]
        if name in rates
    }
    plot = epoch_plot(run, bins, axes.around("Dropped an epoch", tops[-1], from_zero=True), lines)
    for place, (reason, top) in enumerate(zip(reasons, tops, strict=True)):
        look = Look(_DROP_COLOURS[place % len(_DROP_COLOURS)], "square")
        xs, highs = stairs(bins.edges, top)
        plot.area(xs, highs - np.repeat(rates[reason], 2), highs, look)
        plot.looks[reason] = look
    caption = f"By the epoch of their readings, and stacked by reason. {_averaging(run, bins)}"
    return Chart("drops-over-time", "Messages dropped over time", caption, plot.drawing())
