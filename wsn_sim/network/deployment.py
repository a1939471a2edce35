"""Which nodes there are and where they stand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError, suggestion
from wsn_sim.network.settings import NetworkSettings
from wsn_sim.network.traces import LinkTrace, is_trace, read_trace

if TYPE_CHECKING:  # reading tables is slow to import, and most layouts need none
    from wsn_sim.tables.nodes import NodeRow

# A node at exactly `range` is in range, whatever the rounding of its position.
RANGE_TOLERANCE = 1 + 1e-9


@dataclass(frozen=True)
class Deployment:
    """N nodes: the sensors first, in the model's order, then relays, and the sink last.

    `positions` is (N, 2) in metres. A trace has no positions, so its nodes are placed by link strength,
    which is good for a map and nothing else.
    """

    names: list[str]
    positions: Floats
    floors: Ints
    mains: list[bool]
    sensors: int
    floor_height_m: float
    range_m: float | None
    trace: LinkTrace | None = None

    @property
    def sink(self) -> int:
        return len(self.names) - 1

    @property
    def roles(self) -> list[str]:
        return ["sensor"] * self.sensors + ["relay"] * (self.sink - self.sensors) + ["sink"]

    @property
    def points(self) -> Floats:
        """(N, 3) positions with the height of each floor."""
        return np.column_stack([self.positions, self.floors * self.floor_height_m])

    def neighbours(self, reach_m: float | None = None) -> Ints:
        """(E, 2) pairs of sensors within reach: by default `range`, or just enough to connect them all.

        In a trace, neighbours are the pairs of which either heard the other at the start.
        """
        from scipy.spatial import KDTree

        if self.trace:
            heard = [
                sorted((sender, receiver))
                for sender in range(self.sensors)
                for receiver in self.trace.heard(sender, 0)
                if sender != receiver and receiver < self.sensors
            ]
            return np.unique(np.array(heard, int).reshape(-1, 2), axis=0)
        points = self.points[: self.sensors]
        reach_m = reach_m or self.range_m or 1.01 * _connecting_distance(points)
        pairs = KDTree(points).query_pairs(reach_m * RANGE_TOLERANCE, output_type="ndarray")
        return np.unique(pairs, axis=0)

    def index(self, name: str, key: str) -> int:
        if name in self.names:
            return self.names.index(name)
        if name.lower() == "sink":
            return self.sink
        raise InputError(f"{key}: no node is named {name!r}.{suggestion(name, [*self.names, 'sink'])}")


def deploy(
    network: NetworkSettings, sensors: int | None, sensor_names: Sequence[str] | None = None
) -> Deployment:
    """Place the model's sensors. With `sensors` None, a node file says how many there are."""
    if sensor_names is not None:
        sensors = len(sensor_names)
    if network.layout == "file":
        return _from_file(network, sensors, sensor_names)
    if sensors is None:
        raise InputError(f'The "{network.layout}" layout needs the number of sensors: set model.sensors.')
    names = list(sensor_names or (f"n{k}" for k in range(sensors)))
    return Deployment(
        names=[*names, _sink_name(names)],
        positions=np.vstack([_positions(network, sensors), [0.0, 0.0]]),
        floors=np.zeros(sensors + 1, int),
        mains=[False] * sensors + [True],
        sensors=sensors,
        floor_height_m=float(network.floor_height),
        range_m=network.range,
    )


def _positions(network: NetworkSettings, count: int) -> Floats:
    if network.layout == "star":
        angles = 2 * np.pi * np.arange(1, count + 1) / count
        return network.radius * np.column_stack([np.cos(angles), np.sin(angles)])
    if network.layout == "grid":
        rows, columns = np.divmod(np.arange(count), math.isqrt(count - 1) + 1)
        cells = np.column_stack([columns, rows])
        return network.spacing * (cells - cells.max(axis=0) / 2)
    return network.area * (np.random.default_rng(network.layout_seed).random((count, 2)) - 0.5)


def _sink_name(taken: Sequence[str]) -> str:
    name = "sink"
    while name in taken:
        name += "'"
    return name


def _from_file(
    network: NetworkSettings, sensors: int | None, sensor_names: Sequence[str] | None
) -> Deployment:
    from wsn_sim.tables.nodes import NodeRow, read_nodes

    path = network.nodes
    assert path is not None
    trace = None
    if is_trace(path):
        trace = read_trace(path, network.trace_channel, network.trace_start)
        rows = [NodeRow(name, x, y) for name, (x, y) in zip(trace.names, _sketch(trace), strict=True)]
    else:
        rows = read_nodes(path)

    sink = _sink_row(path, rows, network.sink, sensor_names or (), trace)
    sensor_rows = _sensor_rows(path, rows, sink, sensors, sensor_names)
    if sink is None:
        sink = len(rows)
        x = _middle([row.x for row in rows])
        y = _middle([row.y for row in rows])
        floor = math.floor(_middle([row.floor for row in rows]))
        rows.append(NodeRow(_sink_name([row.name for row in rows]), x, y, floor))
    relay_rows = sorted(set(range(len(rows))) - {*sensor_rows, sink})
    order = [*sensor_rows, *relay_rows, sink]

    names = [rows[row].name for row in order]
    if sensor_names:  # as the model spells them
        names[: len(sensor_names)] = sensor_names
    mains = [rows[row].power == "mains" for row in order]
    mains[-1] = rows[sink].power != "battery"
    return Deployment(
        names=names,
        positions=np.array([(rows[row].x, rows[row].y) for row in order], float),
        floors=np.array([rows[row].floor for row in order]),
        mains=mains,
        sensors=len(sensor_rows),
        floor_height_m=float(network.floor_height),
        range_m=None if trace else network.range,
        trace=trace.reordered(order) if trace else None,
    )


def _middle(values: Sequence[float]) -> float:
    return (min(values) + max(values)) / 2


def _sink_row(
    path: Path, rows: "list[NodeRow]", named: str | None, sensor_names: Sequence[str], trace: LinkTrace | None
) -> int | None:
    """The row that the scenario names, or that has the role, or is called "sink". None if there is none."""
    names = [row.name for row in rows]
    if named is not None:
        [sink] = _find([named], names, f"network.sink: {path} has no node")
        return sink
    taken = {name.casefold() for name in sensor_names}
    free = [i for i, row in enumerate(rows) if row.role is None and row.name.casefold() not in taken]
    by_role = [i for i, row in enumerate(rows) if row.role == "sink"]
    sinks = by_role or [i for i in free if names[i].lower() == "sink"]
    if len(sinks) > 1:
        raise InputError(f"{path}: {names[sinks[0]]!r} and {names[sinks[1]]!r} are both sinks. Keep one.")
    if sinks:
        return sinks[0]
    if trace is None:
        return None
    if not free:
        raise InputError(f"{path}: every node of the trace is a sensor, and one must be the sink.")
    return min(free, key=lambda row: trace.best_reached.index(names[row]))


def _sensor_rows(
    path: Path,
    rows: "list[NodeRow]",
    sink: int | None,
    sensors: int | None,
    sensor_names: Sequence[str] | None,
) -> list[int]:
    """The row of each of the model's sensors: by name if they have names, and otherwise in order."""
    able = [i for i, row in enumerate(rows) if row.role in (None, "sensor") and i != sink]
    if sensor_names is None:
        if len(able) < (sensors or 1):
            raise InputError(f"{path} has {len(able)} sensor nodes, and the model needs {sensors or 'some'}.")
        return able[:sensors]
    chosen = _find(sensor_names, [row.name for row in rows], f"{path} has no node for the model's sensor")
    for i in set(chosen) - set(able):
        role = "the sink" if i == sink else f"a {rows[i].role}"
        raise InputError(f"{path}: {rows[i].name!r} is {role}, but the model has a sensor of that name.")
    return chosen


def _find(wanted: Sequence[str], names: list[str], complaint: str) -> list[int]:
    """Rows by exact name, or else by name in any letter case."""
    exact = {name: i for i, name in enumerate(names)}
    loose = {name.casefold(): exact[name] for name in sorted(exact.keys() - set(wanted))}
    found = []
    for name in wanted:
        row = exact[name] if name in exact else loose.pop(name.casefold(), None)
        if row is None:
            hint = suggestion(name, exact.keys() - set(wanted)) or f" Its first node is {names[0]!r}."
            raise InputError(f"{complaint} {name!r}.{hint}")
        found.append(row)
    return found


def _sketch(trace: LinkTrace) -> list[list[float]]:
    """Positions in a 100 m square that put strongly linked nodes near each other."""
    import networkx as nx

    graph = nx.empty_graph(len(trace.names))
    for sender in range(len(trace.names)):
        graph.add_weighted_edges_from(
            (sender, to, link.delivery) for to, link in trace.heard(sender, 0).items()
        )
    places = nx.spring_layout(graph, seed=0, scale=50, iterations=200)
    return [places[node].tolist() for node in graph]


def _connecting_distance(points: Floats) -> float:
    """The longest edge of the minimum spanning tree, by Prim's method, which needs no N x N table."""
    newest = points[0]
    # The first `left` rows are the points not yet in the tree, and their squared distances to it.
    rest = points[1:].copy()
    gaps = np.full(len(rest), np.inf)
    longest = 0.0
    for left in range(len(rest), 0, -1):
        steps = rest[:left] - newest
        np.minimum(gaps[:left], np.einsum("ij,ij->i", steps, steps), out=gaps[:left])
        nearest = gaps[:left].argmin()
        newest = rest[nearest].copy()
        longest = max(longest, gaps[nearest])
        rest[nearest] = rest[left - 1]
        gaps[nearest] = gaps[left - 1]
    return math.sqrt(longest)
