"""Two axes and the marks between them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.reporting.drawing.axes import Axis
from wsn_sim.reporting.drawing.colours import FAINT, GREEN, GREY
from wsn_sim.reporting.drawing.legends import DOTTED, WIDTH, Look, legend
from wsn_sim.reporting.drawing.svg import (
    Drawing,
    marker,
    moved,
    polyline,
    shortened,
    stacked,
    tag,
    text,
    width_of,
)

Values = Sequence[float] | np.ndarray
Range = tuple[float, float]

TOP = 18  # pixels above the panel, for a guide's label
RING = Look("none", "circle", outline=GREEN, thickness=2.2)
_BOTTOM = 42
_TITLE_WIDTH = 20
_LONGEST_LABEL = 150
_GUIDE = Look(GREY, dash="4 4", thickness=1)
_GRID = Look(FAINT, thickness=1)
_EDGE = Look(GREY, thickness=1)


def left_margin(y: Axis) -> int:
    longest = min(max(map(width_of, y.ticks.values()), default=0), _LONGEST_LABEL)
    return math.ceil(longest) + 10 + (_TITLE_WIDTH if y.title else 0)


class Plot:
    """Marks are placed by the axes' values, and later ones cover earlier ones.

    `width` is that of the whole chart. `height` is that of the panel, the rectangle between the axes.
    """

    least_left = 0  # pixels

    def __init__(
        self, x: Axis, y: Axis, height: float = 220, width: float = WIDTH, right: float = 16
    ) -> None:
        self.x = x
        self.y = y
        self.looks: dict[str, Look] = {}  # for the legend
        self._width = width
        self._left = max(left_margin(y), self.least_left)
        self._panel_width = width - self._left - right
        self._panel_height = height
        self._marks: list[str] = []
        self._draw_grid()

    def line(self, xs: Values, ys: Values, look: Look, hover: str | None = None) -> None:
        """It breaks where a y is NaN."""
        across = self._across(xs)
        down = self._down(ys)
        path = "".join(polyline(across[part], down[part]) for part in _unbroken(down))
        self._marks.append(tag("path", hover=hover, d=path, **look.as_line))

    def area(self, xs: Values, lows: Values, highs: Values, look: Look) -> None:
        across = self._across(xs)
        bottom = self._down(lows)
        top = self._down(highs)
        path = "".join(
            polyline(np.r_[across[part], across[part][::-1]], np.r_[top[part], bottom[part][::-1]]) + "z"
            for part in _unbroken(top + bottom)
        )
        self._marks.append(tag("path", d=path, **look.as_fill))

    def segments(self, ends: Iterable[tuple[float, float, float, float]], look: Look) -> None:
        """Straight lines, each from (x, y) to (x, y)."""
        x, y, to_x, to_y = np.array(list(ends), float).reshape(-1, 4).T
        pixels = zip(self._across(x), self._down(y), self._across(to_x), self._down(to_y), strict=True)
        if path := "".join(dict.fromkeys("M{:.2f} {:.1f} {:.2f} {:.1f}".format(*each) for each in pixels)):
            self._marks.append(tag("path", d=path, **look.as_line))

    def boxes(self, ranges: Iterable[tuple[Range, Range]], look: Look, hover: str | None = None) -> None:
        """Rectangles, each over a range of x and a range of y."""
        corners = np.array(list(ranges), float).reshape(-1, 2, 2)
        across = self._across(corners[:, 0]).round(2).tolist()
        down = self._down(corners[:, 1]).round(1).tolist()
        path = "".join(
            f"M{left:g} {top:g}H{right:g}V{bottom:g}H{left:g}"
            for (left, right), (bottom, top) in zip(across, down, strict=True)
        )
        if path:
            self._marks.append(tag("path", hover=hover, d=path, **look.as_fill))

    def point(self, x: float, y: float, look: Look, radius: float = 4.5, hover: str | None = None) -> None:
        shape = look.shape or "circle"
        self._marks.append(marker(shape, *self.pixel(x, y), radius, hover=hover, **look.as_fill))

    def label(self, x: float, y: float, words: str, right: float = 0, down: float = 0, **style: Any) -> None:
        """Words so many pixels from a place: they start there, or end there if they are to its left."""
        across, height = self.pixel(x, y)
        anchor = "end" if right < 0 else "start"
        self._marks.append(text(words, across + right, height + down, anchor, **style))

    def name_point(self, x: float, y: float, words: str, gap: float, **style: Any) -> None:
        """Words beside a point, on the side that has more room."""
        self.label(x, y, words, gap if self.x.share(x) < 0.5 else -gap, **style)

    def level(self, y: float, *lines: str) -> None:
        """A guide across the panel. Its lines of text go in the right margin."""
        self.segments([(self.x.low, y, self.x.high, y)], _GUIDE)
        for place, line in enumerate(lines):
            down = 12 * (place - (len(lines) - 1) / 2)
            self.label(self.x.high, y, line, 4, down, fill=GREY, font_size=11)

    def upright(self, x: float, words: str) -> None:
        """A guide up the panel, named at its top."""
        self.segments([(x, self.y.low, x, self.y.high)], _GUIDE)
        self.name_point(x, self.y.high, words, 1, down=-8, fill=GREY, font_size=11)

    def pixel(self, x: float, y: float) -> tuple[float, float]:
        return self._panel_width * self.x.share(x), self._panel_height * (1 - self.y.share(y))

    def drawing(self) -> Drawing:
        inside = self._panel("".join(self._marks)) + self._x_labels() + self._y_labels()
        height = TOP + self._panel_height + _BOTTOM
        return stacked([legend(self.looks), Drawing(self._width, height, moved(inside, self._left, TOP))])

    def _across(self, xs: Values) -> Floats:
        return self._panel_width * self.x.share(np.asarray(xs, float))

    def _down(self, ys: Values) -> Floats:
        return self._panel_height * (1 - self.y.share(np.asarray(ys, float)))

    def _panel(self, marks: str) -> str:
        return tag("g", marks, class_="marks")

    def _draw_grid(self) -> None:
        x = self.x
        y = self.y
        self.segments([(at, y.low, at, y.high) for at in x.ticks if x.has_grid], _GRID)
        self.segments([(x.low, at, x.high, at) for at in y.ticks if y.has_grid], _GRID)
        self.segments([(x.low, y.low, x.high, y.low), (x.low, y.low, x.low, y.high)], _EDGE)
        if y.cut:
            self.segments([(x.low, y.cut, x.high, y.cut)], _EDGE._replace(dash=DOTTED))

    def _x_labels(self) -> str:
        labels = [shortened(label, _LONGEST_LABEL) for label in self.x.ticks.values()]
        places = self._across(list(self.x.ticks))
        ticks = ""
        free_from = -math.inf
        for across, label in zip(places.tolist(), labels, strict=True):
            half = width_of(label) / 2
            # A label that would touch the one before it, or be cut by the chart's edge, is left out.
            if across - half >= free_from and self._left + across + half <= self._width + 2:
                ticks += tag("path", d=f"M{across:.1f} 0v4", stroke=GREY) + text(label, across, 13, "middle")
                free_from = across + half + 4
        title = text(self.x.title, self._panel_width / 2, 31, "middle", class_="x-title")
        return moved(tag("g", ticks, class_="x-ticks") + title, 0, self._panel_height)

    def _y_labels(self) -> str:
        places = self._down(list(self.y.ticks)).tolist()
        labels = (shortened(label, _LONGEST_LABEL) for label in self.y.ticks.values())
        ticks = "".join(text(label, -6, down, "end") for down, label in zip(places, labels, strict=True))
        title = shortened(self.y.title, self._panel_height + 2 * TOP)
        return ticks + text(title, -self._panel_height / 2, 9 - self._left, "middle", transform="rotate(-90)")


def _unbroken(values: Floats) -> list[slice]:
    """The stretches that hold no NaN or infinity."""
    edges = np.flatnonzero(np.diff(np.r_[False, np.isfinite(values), False]))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]
