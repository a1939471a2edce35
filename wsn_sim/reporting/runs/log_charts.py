"""A log's readings, the server's estimates and the moments of sending, in the user's units and times."""

import numpy as np
import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.drawing.colours import GREY, RED
from wsn_sim.reporting.drawing.legends import Look
from wsn_sim.reporting.drawing.timeline import Readout, TimeAxis, TimePlot
from wsn_sim.reporting.files import Record, read_log_excerpt, read_sendings
from wsn_sim.reporting.page import Block, Chart
from wsn_sim.reporting.runs import faults
from wsn_sim.reporting.runs.over_time import BAND, BAND_DEVIATIONS, SERVER, TRUTH
from wsn_sim.reporting.runs.results import Results

_MOST_CHARTS = 6
_MOST_POINTS = 6000  # of all the charts together, which keeps the page small
_MESSAGE_LOOKS = {"Message": Look(GREY, thickness=1.2), "Message lost": Look(RED)}
_MESSAGE_HEIGHT = 0.06  # of the panel


def readings(run: Results, channels: pl.DataFrame) -> list[Block]:
    excerpt = read_log_excerpt(run.folder)
    chosen = _chosen(channels.join(excerpt.drop_nulls("reading"), on=["node", "channel"], how="semi"))
    excerpt = excerpt.filter(pl.col("epoch") < _MOST_POINTS // max(len(chosen), 1))
    epochs = excerpt["epoch"].n_unique()
    sendings = read_sendings(run.folder, epochs)
    said = (
        f"{len(chosen)} of the {words.counted(len(channels), 'channel')}, over "
        f"{words.covered(epochs, run.about)}: drag across a chart to zoom. Each estimate is the one made at "
        "its reading's deadline. With --save-posteriors, estimates.parquet holds them all."
    )
    charts = [_chart(run, place, channel, excerpt, sendings) for place, channel in enumerate(chosen, 1)]
    return [said, *charts]


def _chosen(channels: pl.DataFrame) -> list[Record]:
    """The least well known first, spread over the nodes and over the kinds of channel."""
    ordered = channels.sort("within_tolerance", "rmse_tolerances", descending=[False, True], nulls_last=True)
    turn = pl.max_horizontal(pl.int_range(pl.len()).over(key) for key in ("node", "tolerance"))
    return ordered.sort(turn, maintain_order=True).head(_MOST_CHARTS).to_dicts()


def _chart(run: Results, place: int, channel: Record, excerpt: pl.DataFrame, sendings: pl.DataFrame) -> Chart:
    fate = pl.when(pl.col("outcome") == "delivered").then(pl.lit("Message")).otherwise(pl.lit("Message lost"))
    sent = sendings.filter(sensor=channel["node"]).select("epoch", sent=fate).unique("epoch")
    own = excerpt.filter(node=channel["node"], channel=channel["channel"])
    own = own.join(sent, on="epoch", how="left", maintain_order="left")
    x, xs, headings = _times(own["time"], run.about["period_s"])
    readings = own["reading"].to_numpy()
    estimates = own["estimate"].to_numpy()
    reaches = BAND_DEVIATIONS * own["sd"].to_numpy()
    lines = {
        "Reading": ["missing" if np.isnan(reading) else f"{reading:g}" for reading in readings],
        "Estimate": [f"{mean:.5g} ± {reach:.2g}" for mean, reach in zip(estimates, reaches, strict=True)],
        "Sent": own["sent"].str.to_lowercase().fill_null("").to_list(),
    }
    # The interval of a node that is dead grows without end, so the axis allows only for a tolerance.
    values = np.r_[readings, estimates]
    y = axes.around(channel["channel"], np.r_[values - channel["tolerance"], values + channel["tolerance"]])
    plot = TimePlot(x, y, Readout(xs, headings, lines))
    plot.looks = {"Reading": TRUTH, "Estimate": SERVER, "90% interval": BAND}
    # Past the excerpt's last epoch, a fault is off the chart.
    faults.mark(run, plot, lambda epoch: float(np.interp(epoch, own["epoch"], xs, right=np.inf)))
    plot.area(xs, np.maximum(estimates - reaches, y.low), np.minimum(estimates + reaches, y.high), BAND)
    plot.line(xs, estimates, SERVER)
    plot.line(xs, readings, TRUTH)
    tip = y.low + _MESSAGE_HEIGHT * (y.high - y.low)
    for name, look in _MESSAGE_LOOKS.items():
        if name in own["sent"]:
            plot.segments([(at, y.low, at, tip) for at in xs[own["sent"].eq_missing(name).to_numpy()]], look)
            plot.looks[name] = look
    title = ": ".join(dict.fromkeys([channel["node"], channel["channel"]]))
    caption = f"Tolerance {channel['tolerance']:g}. The marks at the foot are the node's messages."
    return Chart(f"readings-{place}", title, caption, plot.drawing())


def _times(times: pl.Series, period_s: float) -> tuple[TimeAxis, np.ndarray, list[str]]:
    """The axis, each row's place on it, and each row's time in words."""
    if times.dtype.is_temporal():
        xs = times.dt.epoch("ms").to_numpy() / 1000
        pattern = "%Y-%m-%d %H:%M" if period_s % 60 == 0 else "%Y-%m-%d %H:%M:%S%.f"
        return TimeAxis.dated(xs.min(), xs.max() + period_s), xs, times.dt.strftime(pattern).to_list()
    xs = times.to_numpy()
    axis = TimeAxis.counting("Time (s)", xs.min(), xs.max() + period_s, period_s)
    return axis, xs, [f"{axes.label(at)} s" for at in xs]
