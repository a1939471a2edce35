"""The error against a cost, or against a varied key."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.marks import WIDTH, LossAxis, guide, keyed, layer, plot, quantity
from wsn_sim.reporting.page import Chart
from wsn_sim.reporting.render import BLUE, INK, PALE, Spec
from wsn_sim.reporting.study_rows import LOST, Row, frontier, short
from wsn_sim.reporting.study_series import Series


class _Cost(NamedTuple):
    name: str
    title: str
    unit: str = ""


COST_FIGURES = {
    "payload_bits": _Cost("bits", "Payload (bits a sensor an epoch)"),
    "air_bits": _Cost("air bits", "Bits on the air", "bit"),
    "air_time_s": _Cost("air time", "Air time", "s"),
    "energy_j": _Cost("energy", "Battery energy", "J"),
    "frame_share": _Cost("frames", "Frames a sensor an epoch"),
    "latency_p95_s": _Cost("latency", "p95 latency of delivered messages", "s"),
}
_MOST_POINTS, _MOST_LABELS, _LOG_RANGE, _ALIKE = 400, 8, 8, 0.2
_SIZE = {"width": WIDTH - 45, "height": 260}
_BAND = {"interpolate": "step-after", "strokeWidth": 6, "opacity": 0.6, "strokeCap": "round"}
_FRONTIER = keyed({"frontier": PALE}, orient="bottom-left", offset=3, symbolType="M-1,-.3H1V.3H-1ZM-1,0H1")
_RING = {"filled": False, "stroke": INK, "size": 320, "strokeWidth": 1.6}


def against_cost(
    rows: Sequence[Row], cost: str, along: str | None, plan: Record | None = None, best: Row | None = None
) -> Chart | None:
    """A `plan` adds its limits and its own frontier, and its `best` row is ringed."""
    rows = [row for row in rows if row[cost] is not None and row.error is not None]
    if not any(row[cost] for row in rows):
        return None
    name, title, unit = COST_FIGURES[cost]
    costs, size = [row[cost] for row in rows], 1.0
    if unit:
        size, unit_name = words.prefixed(max(costs), unit)
        title = f"{title} ({unit_name})"
    limits, edge = plan["limits"] if plan else None, frontier(rows, cost)
    if plan and plan["minimize"] == cost:
        edge = frontier([row for row in rows if row.record.get("frontier")], cost)
    drawn, ringed = _thinned(rows, edge), [best] if best and best[cost] is not None else []
    ends = [(row[cost] + extra) / size for row in drawn + ringed for extra in (0, row.half_width(cost))]
    x, axis = _amounts(ends, title, from_zero=plan is None), _loss_axis(drawn + ringed, limits)
    (left, right), series = x["scale"]["domain"], Series(drawn, along)
    places = {
        row: {
            "x": row[cost] / size,
            "x_low": max((row[cost] - row.half_width(cost)) / size, left),
            "x_high": (row[cost] + row.half_width(cost)) / size,
            "order": _order(row, along),
        }
        for row in drawn
    }

    def at(row: Row) -> Spec:
        return {"x": row[cost] / size, "y": axis.place(row.error)}

    steps = [at(row) | {"series": "frontier"} for row in edge] if len(edge) > 1 else []
    layers = [
        layer("line", steps, _BAND, x=x, y=axis.channel, stroke=_FRONTIER),
        *_guides(rows, axis, limits),
    ]
    if limits and limits.get(cost) is not None and left <= limits[cost] / size <= right:
        layers += guide("x", limits[cost] / size, f"limit {words.seconds(limits[cost])}")
    layers += series.layers(places, x, axis)
    rings = [at(row) | {"hover": f"The winner: {row.details}"} for row in ringed]
    layers.append(layer("point", rings, _RING, x=x, y=axis.channel))
    winner = {"text": "winner", "align": "left", "dx": 12, "dy": 12}
    layers.append(layer("text", list(map(at, ringed)), winner, x=x, y=axis.channel))
    if along and cost != "payload_bits":
        layers.append(_labels(series, places, along, x, axis))
    caption = f"Of {len(rows):,} rows, {len(drawn):,} are drawn. " if len(drawn) < len(rows) else ""
    if 0 < (spread := 1 - min(costs) / max(costs)) < _ALIKE:
        caption += f"The lowest {name} is only {words.percent(spread)} under the highest."
    return Chart(f"lost-against-{name.replace(' ', '-')}", f"Against {name}", caption, plot(*layers, **_SIZE))


def against_key(rows: Sequence[Row], key: str) -> Chart | None:
    if not (rows := [row for row in rows if row.error is not None]):
        return None
    rows = _thinned(rows, [])
    # A reference that has no such setting, as raw has no share of silence, is a level line.
    level = [row for row in rows if row.is_reference and row.values.get(key) is None]
    values = {row: row.values.get(key) for row in rows if row not in level}
    amounts = {
        row: found for row, value in values.items() if (found := words.amount(value)) and found[0] >= 0
    }
    places: dict[Row, Spec]
    if len(amounts) == len(values) and len(units := {unit for _, unit in amounts.values()}) == 1:
        places = {row: {"x": size, "order": size} for row, (size, _) in amounts.items()}
        x = _amounts(
            [size for size, _ in amounts.values()], f"{key} ({unit})" if (unit := units.pop()) else key
        )
    else:
        names = list(dict.fromkeys(map(words.setting, values.values())))
        places = {
            row: {"x": (name := words.setting(values[row])), "order": names.index(name)} for row in values
        }
        x = {"field": "x", "type": "ordinal", "title": key, "scale": {"domain": names, "type": "point"}}
        x["axis"] = {"labelAngle": 0, "labelOverlap": True}
    axis, series = _loss_axis(rows), Series(rows, key)
    levels = [{"y": axis.place(row.error), "series": row.scheme, "hover": row.details} for row in level]
    spec = plot(
        *_guides(rows, axis),
        layer("rule", levels, {"strokeWidth": 1.6}, y=axis.channel, color=series.colour),
        *series.layers(places, x, axis),
        **_SIZE,
    )
    caption = "Level lines are references to which this key does not apply." if level else ""
    return Chart(f"lost-against-{re.sub('[^a-z0-9]+', '-', key.lower())}", f"Against {key}", caption, spec)


def _order(row: Row, along: str | None) -> float:
    size = words.magnitude(row.values.get(along)) if along else None
    return row["payload_bits"] if size is None else size


def _thinned(rows: Sequence[Row], kept: Sequence[Row]) -> list[Row]:
    step, always = math.ceil(len(rows) / _MOST_POINTS), set(kept[:_MOST_POINTS])
    return [row for number, row in enumerate(rows) if number % step == 0 or row.is_reference or row in always]


def _loss_axis(rows: Sequence[Row], limits: Record | None = None) -> LossAxis:
    losses = [loss for row in rows for loss in (row.error, row.error + row.half_width(row.error_name))]
    if rows[0].error_name != LOST:
        return LossAxis(losses, "Typical error (tolerances)", as_percent=False)
    return LossAxis([*losses, 1, (limits or {}).get(LOST) or 1], "Information lost", as_percent=True)


def _guides(rows: Sequence[Row], axis: LossAxis, limits: Record | None = None) -> list[Spec]:
    if rows[0].error_name != LOST:
        return axis.cut
    layers = [*axis.cut, *guide("y", 1, "hearing\nnothing")]
    if limits and limits[LOST] is not None:
        layers += guide("y", axis.place(limits[LOST]), f"limit\n{words.percent(limits[LOST])}")
    return layers


def _amounts(values: Sequence[float], title: str, *, from_zero: bool = True) -> Spec:
    """An axis that is logarithmic if the values are far apart."""
    low, high = min(values), max(values)
    if not 0 < low < high / _LOG_RANGE:
        margin = ((high if from_zero else high - low) or high or 1) / 20
        domain = [0 if from_zero else max(low - margin, 0), high + margin]
        return quantity("x", title, {"format": ",~r"}, domain=domain, nice=False)
    steps = (1, 2, 5) if high / low < 200 else (1,)
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    axis = {"values": ticks, "tickCount": len(ticks), "labelExpr": "format(datum.value, ',~r')"}
    margin = (high / low) ** 0.06
    domain = [low / margin, high * margin]
    return quantity("x", f"{title}, log scale", axis, type="log", domain=domain, nice=False)


def _labels(series: Series, places: dict[Row, Spec], along: str, x: Spec, axis: LossAxis) -> Spec:
    """On a lone short line, the key's value beside each point that has room for it."""
    ours, labels = [row for row in places if row.is_ours], list[Spec]()
    if len({series.label[row] for row in ours}) == 1 and len(ours) <= _MOST_LABELS:
        for row in ours:
            y, text = axis.place(row.error), words.setting(row.values.get(along))
            if all(axis.apart(y, label["y"]) > 0.05 for label in labels):
                text = text if labels or " " in text else f"{short(along)} = {text}"
                labels.append({"x": places[row]["x"], "y": y, "text": text})
    left, right = x["scale"]["domain"]
    middle = math.sqrt(left * right) if left else right / 2
    side = (
        {"align": "right", "dx": -9}
        if all(label["x"] > middle for label in labels)
        else {"align": "left", "dx": 9}
    )
    style = side | {"color": BLUE, "fontSize": 10.5}
    shown = labels if len(labels) > 1 else []  # on a level line, a label would only be struck through
    return layer("text", shown, style, x=x, y=axis.channel, text={"field": "text"})
