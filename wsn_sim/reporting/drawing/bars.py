"""Horizontal bars from zero, each with its value written beside it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from wsn_sim.reporting.drawing.axes import categories, linear
from wsn_sim.reporting.drawing.colours import BLUE
from wsn_sim.reporting.drawing.legends import Look
from wsn_sim.reporting.drawing.plot import Plot
from wsn_sim.reporting.drawing.svg import Drawing, width_of
from wsn_sim.reporting.words import ROUNDING

_ROW_HEIGHT = 27
_HALF_THICKNESS = 0.3  # of a row


def bars(
    values: Mapping[str, float],
    title: str,
    written: Callable[[float], str],
    colours: Mapping[str, str],
    *,
    unit: float = 1,
) -> Drawing:
    """Bars are blue unless `colours` names them. The axis counts in `unit`."""
    longest = max(values.values())
    x = linear(title, 0, longest / unit if longest > ROUNDING else 1, steps=5)
    y = categories("", list(values))
    top_down = replace(y, low=y.high, high=y.low)
    room = max(width_of(written(value)) for value in values.values()) + 8
    plot = Plot(x, top_down, _ROW_HEIGHT * len(values), right=room)
    for row, (name, value) in enumerate(values.items()):
        bar = (0, value / unit), (row - _HALF_THICKNESS, row + _HALF_THICKNESS)
        plot.boxes([bar], Look(colours.get(name, BLUE)), hover=f"{name}\n{written(value)}")
        plot.label(value / unit, row, written(value), 5, class_="value")
    return plot.drawing()
