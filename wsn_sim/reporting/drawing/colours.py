"""Okabe and Ito's colours. Series also differ in shape or dash, for print in grey."""

from collections.abc import Sequence

import numpy as np

BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
ORANGE = "#e69f00"
PURPLE = "#cc79a7"
SKY = "#56b4e9"
BROWN = "#8c6d31"
INK = "#1c2430"
GREY = "#6b7480"
PALE = "#c9ced6"
FAINT = "#eceef1"
PAPER = "#ffffff"

#: What a dark page shows in each colour's place. The SVG itself stays light, and so does a saved chart.
IN_THE_DARK = {
    BLUE: "#4a9fe8",
    RED: "#f0803c",
    BROWN: "#b8975a",
    INK: "#e4e8ee",
    GREY: "#9aa4b1",
    PALE: "#566070",
    FAINT: "#2a313b",
    PAPER: "#14181e",
}

# Ramps, from least to most. Neither end is lost on a light or a dark page.
HEAT = ("#fdeeb3", "#f6a03f", "#d6384f", "#86207f")
COOL = ("#f0e4a0", "#56b4e9", "#1f56a0")


def along(ramp: Sequence[str], shares: Sequence[float] | np.ndarray) -> list[str]:
    """The colour at each share of the way along a ramp.

    >>> along(["#000000", "#ff0080"], [0, 0.5, 1])
    ['#000000', '#800040', '#ff0080']
    """
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in ramp])
    places = np.linspace(0, 1, len(ramp))
    mixed = np.column_stack([np.interp(shares, places, channel) for channel in stops.T])
    return [f"#{colour.tobytes().hex()}" for colour in mixed.round().astype(np.uint8)]
