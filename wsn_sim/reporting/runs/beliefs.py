"""The server's belief about a chain's state, in every epoch of the excerpt."""

import math
from itertools import pairwise

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.reporting import words
from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.drawing.colours import BLUE, INK, PALE, RED, SKY
from wsn_sim.reporting.drawing.legends import Look
from wsn_sim.reporting.drawing.timeline import TimePlot, stairs
from wsn_sim.reporting.page import Chart
from wsn_sim.reporting.runs.over_time import Bins, epoch_plot
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import percent

_MOST_LANES = 8
_LANE_HEIGHT = 0.7  # of the distance between lanes
_MOST_ROWS = 72
_MOST_CELLS = 6000
_FAINTEST = 0.05  # of the strongest cell
_SHADES = 5


def against_truth(run: Results) -> Chart:
    belief = run.excerpt["server"][:, 0].astype(float)  # (epochs, states)
    truth = run.excerpt["targets"][:, 0]  # (epochs,), and -1 where it is not known
    draw = _lanes if run.about["states"] <= _MOST_LANES else _heat
    plot, reading = draw(run, belief, truth)
    title = "The server's belief" + (" against the true state" if (truth >= 0).any() else "")
    return Chart("belief", title, f"{reading} {scope(run, len(truth))}", plot.drawing())


def scope(run: Results, epochs: int) -> str:
    said = f"Over {words.covered(epochs, run.about)}: drag across the chart to zoom."
    if run.about["target"] == "predict":
        said += " The estimate at each epoch is of the next epoch's state."
    return said


def _readout(run: Results, belief: Floats, truth: Ints) -> dict[str, list[str]]:
    names = run.state_names

    def with_chances(states: Ints) -> list[str]:
        chances = belief[np.arange(len(states)), states].tolist()
        pairs = zip(states.tolist(), chances, strict=True)
        return [f"{names[state]} ({chance:.1%})" if state >= 0 else "" for state, chance in pairs]

    return {"Server's likeliest": with_chances(belief.argmax(axis=1)), "True state": with_chances(truth)}


def _stays(values: Ints) -> list[tuple[int, int, int]]:
    """The start, end and value of each stretch in which the value does not change."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [(start, end, int(values[start])) for start, end in pairwise(edges)]


def _lanes(run: Results, belief: Floats, truth: Ints) -> tuple[TimePlot, str]:
    bins = Bins(len(truth))
    names = [f"State {name}" if name.isdigit() else name for name in run.state_names]
    ticks = {state + _LANE_HEIGHT / 2: name for state, name in enumerate(names)}
    y = axes.Axis("", -0.2, len(names) - 0.2, ticks, has_grid=False)
    plot = epoch_plot(run, bins, y, _readout(run, belief, truth), height=max(52 * len(names), 120))
    plot.looks["Server's probability"] = filled = Look(SKY, "square")
    for state, chances in enumerate(belief.T):
        rulers = [(0, at, bins.epochs, at) for at in (state, state + _LANE_HEIGHT)]
        plot.segments(rulers, Look(PALE, thickness=0.5))
        xs, tops = stairs(bins.edges, state + _LANE_HEIGHT * chances.round(2))
        plot.area(xs, np.full(len(xs), state), tops, filled)
    if stays := [
        ((start, end), (state - 0.13, state - 0.04)) for start, end, state in _stays(truth) if state >= 0
    ]:
        plot.looks["True state"] = underline = Look(INK, "bar")
        plot.boxes(stays, underline)
    return plot, "A lane for each state, which is full when the server is sure of it."


def _heat(run: Results, belief: Floats, truth: Ints) -> tuple[TimePlot, str]:
    epochs, states = belief.shape
    span = math.ceil(states / _MOST_ROWS)
    pooled = np.add.reduceat(belief, np.arange(0, states, span), axis=1)
    strongest = pooled.max()
    # A vague belief would fill every cell, and the page with them.
    faintest = max(_FAINTEST * strongest, np.sort(pooled, axis=None)[-_MOST_CELLS:][0])
    shades = np.digitize(pooled, np.linspace(faintest, strongest, _SHADES, endpoint=False))  # 0 is blank
    y = axes.whole_numbers("State number", -0.5, states - 0.5)
    plot = epoch_plot(run, Bins(epochs), y, _readout(run, belief, truth), height=270)
    cells = [
        (shade, ((start, end), (row * span - 0.5, min((row + 1) * span, states) - 0.5)))
        for row, along in enumerate(shades.T)
        for start, end, shade in _stays(along)
        if shade
    ]
    for shade in range(1, _SHADES + 1):
        look = Look(BLUE, "square", opacity=(shade + 1) / (_SHADES + 1))
        plot.boxes([cell for own, cell in cells if own == shade], look)
        if chance := {1: faintest, _SHADES: strongest}.get(shade):
            plot.looks[f"Server: {percent(chance)}"] = look
    if stays := [(start, state, end, state) for start, end, state in _stays(truth) if state >= 0]:
        plot.looks["True state"] = line = Look(RED, thickness=1.2)
        plot.segments(stays, line)
    pooling = f"Each row adds up {span} states." if span > 1 else None
    return plot, words.sentences(pooling, f"Probabilities under {percent(faintest)} are blank.")
