"""The tree of least expected transmissions towards the sink (ETX: De Couto et al., 2003)."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from wsn_sim.network.links import Links

# Costs are whole hundredths of a transmission, so that equally good routes tie exactly.
_COST_UNITS = 100
_WORST_USABLE_SUCCESS = 0.1


@dataclass(frozen=True)
class Routes:
    """The sink is the last node."""

    parents: list[int]  # -1 for the sink, and for nodes with no route
    hops: list[int]  # 0 for the same nodes
    order: list[int]  # the nodes that have a route, with children before their parents

    @classmethod
    def of(cls, parents: list[int]) -> "Routes":
        children: list[list[int]] = [[] for _ in parents]
        for node, parent in enumerate(parents):
            if parent >= 0:
                children[parent].append(node)
        hops = [0] * len(parents)
        from_the_sink = []
        waiting = list(children[-1])
        while waiting:
            node = waiting.pop()
            from_the_sink.append(node)
            hops[node] = hops[parents[node]] + 1
            waiting += children[node]
        return cls(parents, hops, from_the_sink[::-1])


class LinkQuality(Protocol):
    """What routing asks of a radio."""

    can_relay: bool
    weakest_mw: float

    def success(self, sender: int, receiver: int, tick: int) -> float: ...


class _Edge(NamedTuple):
    """Points away from the sink, as the search does."""

    parent: int
    child: int
    cost: int


class Router:
    """The usable links at one moment, and the best routes over them."""

    def __init__(self, radio: LinkQuality, links: Links, tick: int = 0) -> None:
        self._links = links
        self._sink = sink = links.nodes - 1
        self._edges: list[_Edge] = []
        far = []
        for node in range(sink):
            success = radio.success(node, sink, tick)
            self._add_if_usable(sink, node, success)
            # Two hops take at least two transmissions, so most nodes of a star need no search.
            if success < 1 / 2:
                far.append(node)
        direct_edges = len(self._edges)
        if far and radio.can_relay:
            for node, candidates in zip(far, links.candidates(far, radio.weakest_mw, tick), strict=True):
                for parent in candidates:
                    if parent != sink:
                        self._add_if_usable(parent, node, radio.success(node, parent, tick))
        self.direct_only = len(self._edges) == direct_edges

    def _add_if_usable(self, parent: int, child: int, success: float) -> None:
        if success >= _WORST_USABLE_SUCCESS:
            self._edges.append(_Edge(parent, child, round(_COST_UNITS / success)))

    def routes(self, dead: Collection[int] = (), down: Collection[int] = ()) -> Routes:
        """Dead nodes are left out. Nodes that are down for a while keep a route, but relay for no one."""
        edges = [
            edge
            for edge in self._edges
            if edge.child not in dead and (edge.parent == self._sink or edge.parent not in down)
        ]
        parents = [-1] * (self._sink + 1)
        for node, best in self._best_parents(edges).items():
            parents[node] = min(best, key=lambda parent: self._preference(node, parent), default=-1)
        return Routes.of(parents)

    def _best_parents(self, edges: list[_Edge]) -> dict[int, list[int]]:
        if self.direct_only:
            return {edge.child: [edge.parent] for edge in edges}
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_node(self._sink)
        graph.add_weighted_edges_from(edges)
        predecessors, _ = nx.dijkstra_predecessor_and_distance(graph, self._sink)
        return dict(predecessors)

    def _preference(self, node: int, parent: int) -> tuple[float, ...]:
        """Of equally good parents the nearest, and then the one nearest to the sink."""
        distance_m = self._links.distance_m
        return round(distance_m(node, parent), 6), round(distance_m(parent, self._sink), 6), parent
