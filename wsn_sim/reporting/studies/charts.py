"""The error against a cost, or against a varied key."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.drawing.axes import Axis, LossAxis
from wsn_sim.reporting.drawing.colours import PALE
from wsn_sim.reporting.drawing.legends import Look
from wsn_sim.reporting.drawing.plot import RING, Plot
from wsn_sim.reporting.drawing.svg import width_of
from wsn_sim.reporting.drawing.timeline import stairs
from wsn_sim.reporting.page import Chart
from wsn_sim.reporting.studies.rows import LIFETIME, LOST, Row, frontier, short
from wsn_sim.reporting.studies.series import Place, Series
from wsn_sim.reporting.words import NEGLIGIBLE


class _Cost(NamedTuple):
    name: str
    title: str
    unit: str = ""  # if it takes a prefix, such as k or m


COST_FIGURES = {
    LIFETIME: _Cost("battery life", "Life of the first battery (days)"),
    "payload_bits": _Cost("bits", "Payload (bits a sensor an epoch)"),
    "air_bits": _Cost("air bits", "Bits on the air", "bit"),
    "air_time_s": _Cost("air time", "Air time", "s"),
    "energy_j": _Cost("energy", "Battery energy", "J"),
    "frame_share": _Cost("frames", "Frames a sensor an epoch"),
    "latency_p95_s": _Cost("latency", "p95 latency of delivered messages", "s"),
}
_MOST_POINTS = 400
_MOST_LABELS = 8
_LOG_RANGE = 8  # an axis is logarithmic if its ends differ by more than this factor
_ALIKE = 0.2  # costs within this share of each other are said to be so
_FRONTIER = Look(PALE, thickness=6, opacity=0.6)


class Marked(NamedTuple):
    """A row to ring, and the word beside it."""

    row: Row
    word: str


def against_cost(
    rows: Sequence[Row],
    cost: str,
    *,
    along: str | None = None,
    limits: Mapping[str, float] | None = None,
    edge: Sequence[Row] | None = None,
    marked: Marked | None = None,
    least_loss: float = NEGLIGIBLE,
) -> Chart | None:
    """Lines run `along` a key. The frontier is drawn through `edge`, by default the rows that none beats."""
    rows = [row for row in rows if row[cost] is not None and row.error is not None]
    costs = [row[cost] for row in rows]
    if not any(costs):
        return None
    name, title, unit = COST_FIGURES[cost]
    size = 1.0
    if unit:
        size, unit_name = words.prefixed(max(costs), unit)
        title = f"{title} ({unit_name})"
    edge = frontier(rows, cost) if edge is None else edge
    drawn = _thinned(rows, [*([marked.row] if marked else []), *edge])
    places = {row: Place(row[cost] / size, _order(row, along), row.half_width(cost) / size) for row in drawn}
    ends = [place.x + reach for place in places.values() for reach in (0, place.half_width)]
    plot, y = _loss_plot(_amounts(title, ends, from_zero=not limits), drawn, limits or {}, least_loss)
    if (limit := (limits or {}).get(cost)) and plot.x.low <= limit / size <= plot.x.high:
        plot.upright(limit / size, f"limit {words.MEASURES[cost].written(limit)}")
    if len(edge) > 1:
        xs = [row[cost] / size for row in edge]
        plot.line(*stairs([*xs, xs[-1]], [y.place(row.error) for row in edge]), _FRONTIER)
        plot.looks["frontier"] = _FRONTIER
    series = Series(drawn, along)
    series.draw(plot, y, places)
    if marked and marked.row in places:
        plot.point(places[marked.row].x, y.place(marked.row.error), RING, 10)
        plot.looks[marked.word] = RING
    if along:
        _label_line(plot, y, series, places, along)
    spread = 1 - min(costs) / max(costs)
    caption = words.sentences(
        f"Of {len(rows):,} rows, {len(drawn):,} are drawn." if len(drawn) < len(rows) else None,
        "Lower and further right is better." if cost == LIFETIME else None,
        f"The lowest {name} is only {words.percent(spread)} under the highest."
        if 0 < spread < _ALIKE
        else None,
    )
    return Chart(f"lost-against-{name.replace(' ', '-')}", f"Against {name}", caption, plot.drawing())


def against_key(rows: Sequence[Row], key: str) -> Chart | None:
    if not (rows := [row for row in rows if row.error is not None]):
        return None
    rows = _thinned(rows, [])
    # A reference that has no such setting, as raw has no share of silence, is a level line.
    level = [row for row in rows if row.is_reference and row.values.get(key) is None]
    x, places = _key_axis([row for row in rows if row not in level], key)
    plot, y = _loss_plot(x, rows, {}, NEGLIGIBLE)
    series = Series(rows, key)
    for row in level:
        plot.line([x.low, x.high], [y.place(row.error)] * 2, series.stroke(row))
        plot.point(x.high, y.place(row.error), series.look(row), hover=row.details)
    series.draw(plot, y, places)
    caption = "Level lines are references to which this key does not apply." if level else ""
    name = re.sub("[^a-z0-9]+", "-", key.lower())
    return Chart(f"lost-against-{name}", f"Against {short(key)}", caption, plot.drawing())


def _key_axis(rows: Sequence[Row], key: str) -> tuple[Axis, dict[Row, Place]]:
    """A scale if the key's values are amounts in one unit, and otherwise a place for each value."""
    amounts = {row: found for row in rows if (found := words.amount(row.values.get(key))) and found[0] >= 0}
    if len(amounts) == len(rows) and len(units := {unit for _, unit in amounts.values()}) == 1:
        title = f"{key} ({unit})" if (unit := units.pop()) else key
        places = {row: Place(size, size) for row, (size, _) in amounts.items()}
        return _amounts(title, [place.x for place in places.values()]), places
    values = {row: words.setting(row.values.get(key)) for row in rows}
    names = list(dict.fromkeys(values.values())) or [""]
    return axes.categories(key, names), {row: Place(*[names.index(name)] * 2) for row, name in values.items()}


def _order(row: Row, along: str | None) -> float:
    size = words.magnitude(row.values.get(along)) if along else None
    return row["payload_bits"] if size is None else size


def _thinned(rows: Sequence[Row], kept: Sequence[Row]) -> list[Row]:
    step = math.ceil(len(rows) / _MOST_POINTS)
    always = set(kept[:_MOST_POINTS])
    return [row for number, row in enumerate(rows) if number % step == 0 or row.is_reference or row in always]


def _loss_plot(
    x: Axis, rows: Sequence[Row], limits: Mapping[str, float], least_loss: float
) -> tuple[Plot, LossAxis]:
    losses = [loss for row in rows for loss in (row.error, row.error + row.half_width(row.error_name))]
    if rows[0].error_name != LOST:
        y = LossAxis.over(losses, "Typical error (tolerances)", least_loss, as_percent=False)
        return Plot(x, y, height=260), y
    y = LossAxis.over([*losses, 1, limits.get(LOST, 1)], "Information lost", least_loss, as_percent=True)
    plot = Plot(x, y, height=260, right=48)
    plot.level(1, "hearing", "nothing")
    if LOST in limits:
        plot.level(y.place(limits[LOST]), "limit", words.percent(limits[LOST]))
    return plot, y


def _amounts(title: str, values: Sequence[float], *, from_zero: bool = True) -> Axis:
    low = min(values)
    high = max(values)
    if not 0 < low < high / _LOG_RANGE:
        return axes.around(title, values, from_zero=from_zero)
    margin = (high / low) ** 0.06
    return axes.logarithmic(title, low / margin, high * margin)


def _label_line(plot: Plot, y: LossAxis, series: Series, places: Mapping[Row, Place], along: str) -> None:
    """On a lone short line, the key's value beside each point that has room for it."""
    ours = [row for row in places if row.is_ours]
    if len({series.name_of[row] for row in ours}) != 1 or len(ours) > _MOST_LABELS:
        return
    pixels = {row: plot.pixel(place.x, y.place(row.error)) for row, place in places.items()}
    is_first = True
    for row in ours:
        value = words.setting(row.values.get(along))
        text = f"{short(along)} = {value}" if is_first else value
        across, down = pixels[row]
        others = (pixel for other, pixel in pixels.items() if other is not row)
        if all(abs(down - height) > 12 or abs(across - x) > width_of(text) + 20 for x, height in others):
            style = {"fill": series.look(row).colour, "font_size": 11}
            plot.name_point(places[row].x, y.place(row.error), text, 13, **style)
            is_first = False
