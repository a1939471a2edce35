"""The page of a linear system's run: the usual one, with charts of its first few states."""

from pathlib import Path

import numpy as np

from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Chart, Page
from wsn_sim.reporting.runs.beliefs import scope
from wsn_sim.reporting.runs.over_time import BAND, BAND_DEVIATIONS, REFERENCE, SERVER, TRUTH, Bins, epoch_plot
from wsn_sim.reporting.runs.page import brief as brief
from wsn_sim.reporting.runs.page import page_with
from wsn_sim.reporting.runs.results import Results

_MOST_POINTS = 4000  # of all the charts together, which keeps the page small
_MOST_STATES = 4


def page(summary: Record, folder: Path) -> Page:
    run = Results(summary, folder)
    states = min(run.about["states"], _MOST_STATES)
    return page_with(run, [_one_state(run, state, _MOST_POINTS // states) for state in range(states)])


def _one_state(run: Results, state: int, epochs: int) -> Chart:
    def column(name: str) -> np.ndarray:
        return run.excerpt[name][:epochs, state].astype(float)

    means = column("server_mean")
    reaches = BAND_DEVIATIONS * column("server_sd")
    curves = {"True state": column("targets"), "Exact filter": column("exact_mean"), "Server": means}
    curves = {name: values for name, values in curves.items() if np.isfinite(values).any()}
    lines = {name: [f"{y:.4g}" if np.isfinite(y) else "" for y in values] for name, values in curves.items()}
    lines["90% interval"] = [f"± {reach:.2g}" for reach in reaches]

    # The interval before the first messages would dwarf the rest, so the axis allows only for a usual one.
    usual = float(np.nan_to_num(np.median(reaches), posinf=0))
    values = np.array(list(curves.values())).ravel()
    name = run.about["state_names"][state] if run.about["state_names"] else f"State {state}"
    y = axes.around(name, np.r_[values - usual, values + usual])
    bins = Bins(len(means))
    plot = epoch_plot(run, bins, y, lines)
    plot.area(bins.middles, np.maximum(means - reaches, y.low), np.minimum(means + reaches, y.high), BAND)
    for series, look in {"True state": TRUTH, "Exact filter": REFERENCE, "Server": SERVER}.items():
        if series in curves:
            plot.line(bins.middles, curves[series], look)
            plot.looks[series] = look
    plot.looks["90% interval"] = BAND
    return Chart(f"belief-{state}", f"The server's belief: {name}", scope(run, len(means)), plot.drawing())
