"""The ground that a map is drawn on."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.drawing.legends import WIDTH
from wsn_sim.reporting.drawing.plot import Plot, left_margin
from wsn_sim.reporting.drawing.svg import Drawing, stacked, text
from wsn_sim.reporting.files import Record

_MOST_FLOORS = 6  # more are drawn as one
_MOST_WIDTH = 335
_MOST_HEIGHT = 320
_TICK_GAP = 45


class Ground:
    """A plot for each floor, with a metre as long across as up."""

    def __init__(self, nodes: pl.DataFrame) -> None:
        floors = nodes["floor"].unique().sort(descending=True).to_list()
        self._has_floors = 1 < len(floors) <= _MOST_FLOORS
        floors = floors if self._has_floors else [None]
        places = nodes.select("x_m", "y_m").to_numpy()
        middle = (places.max(axis=0) + places.min(axis=0)) / 2
        longest = np.ptp(places, axis=0).max() or 1.0
        # A margin of about half the gap between nodes, and some breadth even for nodes in a line.
        margin = longest * np.clip(1.2 / len(nodes) ** 0.5, 0.06, 0.16)
        extent = np.maximum(np.ptp(places, axis=0), longest / 5) + margin
        most_height = _MOST_HEIGHT / len(floors) ** 0.5
        pixels_a_metre = min(_MOST_WIDTH / extent[0], most_height / extent[1])
        width, height = (extent * pixels_a_metre).tolist()
        x = _axis("x (m)", middle[0], extent[0], width)
        y = _axis("y (m)", middle[1], extent[1], height)
        right = WIDTH - left_margin(y) - width
        self._plots = {floor: Plot(x, y, height, right=right) for floor in floors}
        self._area = width * height * len(floors)

    def plot_of(self, node: Record) -> Plot:
        return self._plots[node["floor"] if self._has_floors else None]

    def by_floor(self, nodes: Iterable[Record]) -> Iterator[tuple[Plot, list[Record]]]:
        nodes = list(nodes)
        for plot in self._plots.values():
            yield plot, [node for node in nodes if self.plot_of(node) is plot]

    def spacing(self, count: int) -> float:
        """The pixels between so many nodes, if they were spread evenly."""
        return (self._area / count) ** 0.5

    def drawing(self, *keys: Drawing) -> Drawing:
        parts = list(keys)
        for floor, plot in self._plots.items():
            if self._has_floors:
                parts.append(Drawing(WIDTH, 10, text(f"Floor {floor}", 4, 12, font_weight="bold")))
            parts.append(plot.drawing())
        return stacked(parts)


def _axis(title: str, middle: float, extent: float, pixels: float) -> axes.Axis:
    steps = max(int(pixels / _TICK_GAP), 2)
    return axes.linear(title, middle - extent / 2, middle + extent / 2, steps=steps, has_grid=False)


def one_a_cell(nodes: pl.DataFrame, most: int) -> pl.DataFrame:
    """The first node in each cell of a grid, for a deployment too large to draw whole."""
    if len(nodes) <= most:
        return nodes
    floors = nodes["floor"].n_unique()
    apart = [pl.col("floor")] if floors <= _MOST_FLOORS else []
    side = int((most / (floors if apart else 1)) ** 0.5)
    for place in (pl.col("x_m"), pl.col("y_m")):
        apart.append(((place - place.min()) / (place.max() - place.min() + 1e-9) * side).floor())
    return nodes.filter(pl.struct(apart).is_first_distinct())
