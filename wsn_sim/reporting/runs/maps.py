"""Maps of the network: its routes, its traffic and energy, its dead, and the first battery to run out."""

from typing import NamedTuple

import numpy as np
import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing import colours
from wsn_sim.reporting.drawing.colours import BLUE, GREY, HEAT, INK, PAPER
from wsn_sim.reporting.drawing.legends import Look, colour_bar, legend
from wsn_sim.reporting.drawing.plot import RING
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Chart
from wsn_sim.reporting.runs.battery import first_battery
from wsn_sim.reporting.runs.ground import Ground, one_a_cell
from wsn_sim.reporting.runs.results import IS_DEAD, Results

_MOST_NODES = 600
_ALIKE = 0.1  # a spread under this share of the highest is worth a warning, since the colours magnify it
_LOOKS = {
    "sensor": Look(PAPER, "circle", outline=GREY),
    "relay": Look(PAPER, "diamond", outline=GREY),
    "no route": Look(PAPER, "square", outline=GREY),
    "sink": Look(BLUE, "up", outline=PAPER),
    "dead": Look(INK, "cross"),
}

_ROUTE = Look(GREY, thickness=1, opacity=0.55)
_IS_SINK = pl.col("role") == "sink"
_STATUS = (
    pl.when(IS_DEAD)
    .then(pl.lit("dead"))
    .when(pl.col("parent").is_null() & ~_IS_SINK)
    .then(pl.lit("no route"))
    .otherwise("role")
)


class _Shading(NamedTuple):
    name: str
    column: str
    title: str
    written: words.Written
    applies: pl.Expr
    caption: str


_TRAFFIC = _Shading("traffic", "air_bits", "Sent, relaying included", words.bits, ~_IS_SINK, "")
_ENERGY = _Shading(
    "energy", "energy_j", "Energy used", words.joules, pl.col("power") == "battery", "Mains nodes are hollow."
)


def network(run: Results) -> list[Chart]:
    has_batteries = "battery" in run.nodes["power"]
    return [_map(run, shading) for shading in ([_TRAFFIC, _ENERGY] if has_batteries else [_TRAFFIC])]


def _map(run: Results, shading: _Shading) -> Chart:
    # A dead node stopped early, so its figure would only stretch the scale.
    value = pl.when(shading.applies & ~IS_DEAD).then(shading.column)
    nodes = run.nodes.with_columns(status=_STATUS, value=value)
    battery = first_battery(run)
    ground = Ground(nodes)
    if len(nodes) <= _MOST_NODES:
        drawn = nodes
        scope = _draw_routes(ground, nodes)
    else:
        is_kept = _IS_SINK | IS_DEAD | pl.col("name").is_in([battery.name] if battery else [])
        highest_first = nodes.filter(~is_kept).sort("value", descending=True, nulls_last=True)
        drawn = pl.concat([one_a_cell(highest_first, _MOST_NODES), nodes.filter(is_kept)])
        scope = f"Of {len(nodes):,} nodes, the highest in each neighbourhood is drawn, without routes"
        scope += ", and so is every dead one." if len(run.dead) else "."

    values = nodes["value"].drop_nulls().to_list()
    least = min(values, default=0)
    most = max(values, default=0)
    fills = colours.along(HEAT, (drawn["value"].fill_null(least).to_numpy() - least) / (most - least or 1))
    radius = float(np.clip(ground.spacing(len(drawn)) * 0.3, 2.8, 7))
    for node, fill in zip(drawn.iter_rows(named=True), fills, strict=True):
        look = _LOOKS[node["status"]]
        look = look if node["value"] is None else look._replace(colour=fill)
        size = max(radius, 6) if node["role"] == "sink" else radius
        ground.plot_of(node).point(node["x_m"], node["y_m"], look, size, _details(node))

    looks = {status: look for status, look in _LOOKS.items() if status in nodes["status"]}
    if battery:
        ground.plot_of(battery.node).point(battery.node["x_m"], battery.node["y_m"], RING, radius + 5)
        looks[f"first battery: {battery.name}"] = RING
    keys = [legend(looks)]
    if values:
        keys.insert(0, colour_bar(shading.title, HEAT, shading.written(least), shading.written(most)))
    spread = None
    if 0 < most - least < _ALIKE * most:
        spread = f"The colours span a difference of only {words.percent(1 - least / most)}."
    caption = words.sentences(scope, shading.caption, spread)
    return Chart(f"map-{shading.name}", f"The network by {shading.name}", caption, ground.drawing(*keys))


def _draw_routes(ground: Ground, nodes: pl.DataFrame) -> str:
    """Returns how to read them."""
    parents = nodes.select(parent="name", to_x="x_m", to_y="y_m", to_floor="floor")
    links = nodes.filter(~IS_DEAD).join(parents, on="parent", maintain_order="left")
    climbs = pl.col("floor") != pl.col("to_floor")
    for look, alike in ((_ROUTE, links.filter(~climbs)), (_ROUTE._replace(dash="3 3"), links.filter(climbs))):
        for plot, own in ground.by_floor(alike.iter_rows(named=True)):
            plot.segments([(link["x_m"], link["y_m"], link["to_x"], link["to_y"]) for link in own], look)
    said = "Lines are the routes at the end of the run."
    if len(links.filter(climbs)):
        said += " A route to another floor is dashed, and cannot be seen if it is vertical."
    return said


def fate(node: Record) -> str:
    """A node's lifetime, or how it died."""
    if node["died_s"] is None:
        return words.days(node["lifetime_days"])
    return f"{'ran flat' if node['ran_flat'] else 'died'} at {words.duration(node['died_s'])}"


def _details(node: Record) -> str:
    lines = [f"{node['name']} ({node['role']}, {node['power']})"]
    if node["died_s"] is not None:
        return f"{lines[0]}\n{fate(node).capitalize()}"
    if node["parent"] is not None:
        lines.append(f"Next hop: {node['parent']}, {words.counted(node['hops'], 'hop')} from the sink")
    lines.append(f"Sent {words.bits(node['air_bits'])}, used {words.joules(node['energy_j'])}")
    if node["lifetime_days"] is not None:
        lines.append(f"Lifetime: {fate(node)}")
    return "\n".join(lines)
