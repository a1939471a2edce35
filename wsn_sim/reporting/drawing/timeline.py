"""Charts over time. The page can zoom them, fit them to a phone, and read out any moment (timeline.js)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.reporting.drawing.axes import Axis, label, multiples, round_step
from wsn_sim.reporting.drawing.legends import WIDTH
from wsn_sim.reporting.drawing.plot import Plot, Values
from wsn_sim.reporting.drawing.svg import Drawing, tag

_WIDE = 970
_RIGHT = 24
_LEFT = 78  # at the least, so that the charts of a page line up
_TICK_GAP = 70  # the fewest pixels between ticks
_HOUR_S = 3600
_DAY_S = 24 * _HOUR_S
_CLOCK_STEPS_S = [
    *(1, 5, 15, 60, 300, 900),
    *(hours * _HOUR_S for hours in (1, 3, 6, 12)),
    *(days * _DAY_S for days in (1, 2, 7, 14, 30, 90, 365, 3650)),
]


@dataclass(frozen=True)
class TimeAxis(Axis):
    steps: Sequence[float] = ()  # the distances between ticks that a zoom may choose from, smallest first
    is_dated: bool = False

    @classmethod
    def counting(cls, title: str, low: float, high: float, least_step: float = 1) -> "TimeAxis":
        steps = [round_step(least_step)]
        while steps[-1] < high - low:
            steps.append(round_step(1.5 * steps[-1]))
        ticks = {at: label(at) for at in _ticks(steps, low, high)}
        return cls(title, low, high, ticks, has_grid=False, steps=steps)

    @classmethod
    def dated(cls, low_s: float, high_s: float) -> "TimeAxis":
        """Seconds since 1970. A log's times are kept as if in UTC, so the reader's zone cannot move them."""
        ticks = {at: _clock(at) for at in _ticks(_CLOCK_STEPS_S, low_s, high_s)}
        title = f"Time, from {datetime.fromtimestamp(low_s, UTC):%Y-%m-%d %H:%M}"
        return cls(title, low_s, high_s, ticks, has_grid=False, steps=_CLOCK_STEPS_S, is_dated=True)


def _ticks(steps: Sequence[float], low: float, high: float) -> list[float]:
    least = (high - low) * _TICK_GAP / (_WIDE - _LEFT - _RIGHT)
    return multiples(next((step for step in steps if step >= least), steps[-1]), low, high)


def _clock(at_s: float) -> str:
    pattern = "%b %d" if at_s % _DAY_S == 0 else "%H:%M" if at_s % 60 == 0 else "%H:%M:%S"
    return datetime.fromtimestamp(at_s, UTC).strftime(pattern)


class Readout(NamedTuple):
    """What is shown for the moment nearest to the pointer. Each list has an entry for each moment."""

    at: Values
    headings: Sequence[str]
    lines: Mapping[str, Sequence[str]]  # an empty entry is left out


class TimePlot(Plot):
    """A zoom stretches the panel sideways, so it takes lines, areas and boxes, and no markers or words."""

    x: TimeAxis
    least_left = _LEFT

    def __init__(self, x: TimeAxis, y: Axis, readout: Readout, height: float = 150) -> None:
        super().__init__(x, y, height, _WIDE, _RIGHT)
        self._readout = readout

    def drawing(self) -> Drawing:
        timeline = {
            "low": self.x.low,
            "high": self.x.high,
            "steps": self.x.steps,
            "isDated": self.x.is_dated,
            "tickGap": _TICK_GAP,
            "leastWidth": WIDTH,
            "at": np.asarray(self._readout.at, float).tolist(),
            "headings": self._readout.headings,
            "lines": [(name, values) for name, values in self._readout.lines.items() if any(values)],
        }
        self.looks = dict(reversed(self.looks.items()))  # what was drawn on top comes first
        return super().drawing()._replace(timeline=timeline)

    def _panel(self, marks: str) -> str:
        """An inner <svg> clips its marks, and its viewBox is the stretch of time on show."""
        return tag(
            "svg",
            marks,
            class_="marks",
            width=self._panel_width,
            height=self._panel_height,
            viewBox=f"0 0 {self._panel_width:g} {self._panel_height:g}",
            preserveAspectRatio="none",
        )


def stairs(edges: Values, heights: Values) -> tuple[Floats, Floats]:
    """The xs and ys of a line that holds each height from one edge to the next."""
    return np.repeat(edges, 2)[1:-1], np.repeat(heights, 2)
