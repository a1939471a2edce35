"""How a series looks, and the keys that say what each look or colour means."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.reporting.drawing import colours
from wsn_sim.reporting.drawing.svg import Drawing, marker, shortened, tag, text, width_of

WIDTH = 420  # of a chart. Two fit across a laptop or a sheet of A4, and one across a phone
DASHED = "6 3"
DOTTED = "1 3.5"
_ROW = 19
_SWATCH = 18
_BAR_WIDTH = 240
_BAR_STRIPS = 40


class Look(NamedTuple):
    colour: str
    shape: str | None = None  # of its markers; none for a line
    dash: str | None = None
    thickness: float = 1.6
    opacity: float | None = None
    outline: str | None = None

    @property
    def as_line(self) -> dict[str, Any]:
        return {
            "fill": "none",
            "stroke": self.colour,
            "stroke_width": self.thickness,
            "stroke_dasharray": self.dash,
            "stroke_linecap": "round",
            "stroke_linejoin": "round",
            "opacity": self.opacity,
        }

    @property
    def as_fill(self) -> dict[str, Any]:
        hollow = {"stroke_width": self.thickness} if self.colour == "none" else {}
        return {"fill": self.colour, "stroke": self.outline, "opacity": self.opacity, **hollow}


def legend(looks: Mapping[str, Look]) -> Drawing:
    """In as many rows as it needs."""
    markup = ""
    x = 0.0
    y = _ROW / 2
    for name, look in looks.items():
        name = shortened(name, WIDTH - 2 * _SWATCH)
        width = _SWATCH + 5 + width_of(name)
        if x + width > WIDTH:
            x = 0
            y += _ROW
        if look.shape:
            markup += marker(look.shape, x + _SWATCH / 2, y, 5, **look.as_fill)
        else:
            markup += tag("path", d=f"M{x + 3:g} {y:g}h{_SWATCH - 4}", **look.as_line)
        markup += text(name, x + _SWATCH + 3, y)
        x += width + 8
    return Drawing(WIDTH, y + _ROW / 2 if looks else 0, markup)


def colour_bar(title: str, ramp: Sequence[str], least: str, most: str) -> Drawing:
    strip = _BAR_WIDTH / _BAR_STRIPS
    markup = text(title, 4, 9)
    for place, colour in enumerate(colours.along(ramp, np.linspace(0, 1, _BAR_STRIPS))):
        markup += tag("rect", x=4 + place * strip, y=19, width=strip + 0.5, height=9, fill=colour)
    markup += text(least, 4, 38) + text(most, 4 + _BAR_WIDTH, 38, "end")
    return Drawing(WIDTH, 48, markup)
