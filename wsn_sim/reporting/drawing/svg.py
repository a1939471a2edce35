"""SVG's elements, as text. Users' words enter only through `tag` and `text`, which escape them."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.reporting.drawing.colours import INK, PAPER

# The first comes with vl-convert, which makes the PDFs. The rest are about as wide.
FONT = "Liberation Sans, Arial, Helvetica, DejaVu Sans Condensed, sans-serif"
FONT_SIZE = 12
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

# Each marker's corners, about a centre, for a radius of 1. A circle has none.
_CORNERS: dict[str, list[tuple[float, float]]] = {
    "square": [(-1, -1), (1, -1), (1, 1), (-1, 1)],
    "diamond": [(0, -1.3), (1.3, 0), (0, 1.3), (-1.3, 0)],
    "up": [(0, -1.3), (1.25, 0.9), (-1.25, 0.9)],
    "down": [(0, 1.3), (1.25, -0.9), (-1.25, -0.9)],
    "left": [(-1.3, 0), (0.9, -1.25), (0.9, 1.25)],
    "right": [(1.3, 0), (-0.9, -1.25), (-0.9, 1.25)],
    "bar": [(-1.3, -0.5), (1.3, -0.5), (1.3, 0.5), (-1.3, 0.5)],
    "cross": [
        *[(-1.2, -0.7), (-0.7, -1.2), (0, -0.5), (0.7, -1.2), (1.2, -0.7), (0.5, 0)],
        *[(1.2, 0.7), (0.7, 1.2), (0, 0.5), (-0.7, 1.2), (-1.2, 0.7), (-0.5, 0)],
    ],
}


class Drawing(NamedTuple):
    """Markup, and the pixels that it takes."""

    width: float
    height: float
    markup: str
    timeline: dict[str, Any] | None = None  # what the page needs to zoom a chart over time

    def svg(self) -> str:
        return tag(
            "svg",
            tag("rect", width="100%", height="100%", fill=PAPER) + tag("g", self.markup, fill=INK),
            xmlns="http://www.w3.org/2000/svg",
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {self.width:g} {self.height:g}",
            font_family=FONT,
            font_size=FONT_SIZE,
        )


def stacked(drawings: Sequence[Drawing]) -> Drawing:
    """One under another."""
    markup = ""
    top = 0.0
    for drawing in drawings:
        markup += moved(drawing.markup, 0, top)
        top += drawing.height
    return Drawing(max(drawing.width for drawing in drawings), top, markup)


def tag(name: str, inside: str = "", hover: str | None = None, **attributes: str | float | None) -> str:
    """`inside` is markup, and `hover` is what the page shows when the pointer is on the element.

    >>> tag("rect", hover="a<b", class_="bar", stroke_width=0.333, fill=None)
    '<rect class="bar" stroke-width="0.33" role="img" aria-label="a&lt;b"/>'
    """
    if hover:
        attributes |= {"role": "img", "aria_label": hover}
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{written}>{inside}</{name}>" if inside else f"<{name}{written}/>"


def _attribute(value: str | float) -> str:
    return escape(fit_for_xml(value)) if isinstance(value, str) else f"{round(value, 2):g}"


def fit_for_xml(words: str) -> str:
    return _NOT_XML.sub("\ufffd", words)


def moved(markup: str, right: float, down: float) -> str:
    return tag("g", markup, transform=f"translate({right:g} {down:g})")


def text(words: str, x: float, y: float, anchor: str | None = None, **attributes: Any) -> str:
    """One line, whose middle is at the height y."""
    baseline = y + 0.35 * FONT_SIZE
    return tag("text", escape(fit_for_xml(words)), x=x, y=baseline, text_anchor=anchor, **attributes)


def width_of(words: str) -> float:
    """An estimate that errs wide, since the reader's fonts are not known."""
    return FONT_SIZE * sum(map(_ems, words))


def _ems(letter: str) -> float:
    if letter in "MWmw%@" or unicodedata.east_asian_width(letter) in "WF":
        return 1
    if letter in " .,:;'|!()fijlrt":
        return 0.33
    return 0.72 if letter.isupper() else 0.58


def shortened(words: str, width: float) -> str:
    if width_of(words) <= width:
        return words
    ends = np.cumsum([width_of(letter) for letter in words])
    return words[: np.searchsorted(ends, width - FONT_SIZE)] + "…"


def marker(shape: str, x: float, y: float, radius: float, **attributes: Any) -> str:
    if shape == "circle":
        return tag("circle", cx=x, cy=y, r=radius, **attributes)
    corners = (f"{x + radius * right:.1f} {y + radius * down:.1f}" for right, down in _CORNERS[shape])
    return tag("path", d=f"M{' '.join(corners)}z", **attributes)


def polyline(xs: Floats, ys: Floats) -> str:
    """A path through points, in few bytes: each step is relative, and a level stretch is one step.

    >>> polyline(np.array([0, 1, 2, 3.]), np.array([5, 5, 5, 7.]))
    'M0 5l2 0 1 2'
    """
    xs = xs.round(2)  # finer than y, since x may be zoomed
    ys = ys.round(1)
    is_corner = np.ones(len(xs), bool)
    is_corner[1:-1] = (ys[1:-1] != ys[:-2]) | (ys[1:-1] != ys[2:])
    steps = zip(np.diff(xs[is_corner]).tolist(), np.diff(ys[is_corner]).tolist(), strict=True)
    written = " ".join(f"{right:g} {down:g}" for right, down in steps)
    return f"M{xs[0]:g} {ys[0]:g}l{written or '0 0'}"  # a step of no length shows as a dot
