"""How strongly one node hears another: from path loss, or from a measured trace."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled, for_types_of
from wsn_sim.network.deployment import RANGE_TOLERANCE, Deployment
from wsn_sim.network.settings import NetworkSettings

_SHADOW_DRAWS = 2**16
# Every pair of up to 500 nodes; larger networks look only at each node's nearer candidates.
_CANDIDATE_LINKS = 250_000
_FEWEST_CANDIDATES = 16
# In a dense network the best next hop is not among the nearest: it lies this share of the reach ahead.
_LOOK_AHEAD = 0.8
_MOST_TABLE_ENTRIES = 2**23  # 64 MB, for 2,896 nodes
_FOREVER = 2**63


def milliwatts(dbm: float) -> float:
    return 10 ** (dbm / 10)


class Strengths(NamedTuple):
    """All that `received_mw` needs to know of N nodes' links at one time."""

    points: Floats  # (N, 3)
    floors: Ints  # (N,)
    at_1_m_mw: float
    exponent: float
    floor_gain: float
    # A pair's shadow is looked up by the XOR of two random keys: symmetric, and with no N x N table.
    shadow_keys: Ints  # (N,)
    shadow_gains: Floats  # empty with no shadowing
    table_mw: Floats  # (N, N) by receiver and sender, in place of all the above; or else empty


@compiled
def received_mw(strengths: Strengths, sender: int, receiver: int) -> float:
    """In dB, the power at d metres is at_1_m - 10 * exponent * log10(d) - floors * floor_loss + shadow."""
    if len(strengths.table_mw):
        return strengths.table_mw[receiver, sender]
    squared_metres = 0.0
    for axis in range(3):
        squared_metres += (strengths.points[sender, axis] - strengths.points[receiver, axis]) ** 2
    power = strengths.at_1_m_mw * max(squared_metres, 1.0) ** (-strengths.exponent / 2)
    for _ in range(abs(strengths.floors[sender] - strengths.floors[receiver])):
        power *= strengths.floor_gain
    if len(strengths.shadow_gains):
        power *= strengths.shadow_gains[strengths.shadow_keys[sender] ^ strengths.shadow_keys[receiver]]
    return power


@compiled
def _tabulate(strengths: Strengths, table_mw: Floats) -> None:
    for receiver in range(len(table_mw)):
        for sender in range(receiver + 1):
            table_mw[receiver, sender] = table_mw[sender, receiver] = received_mw(strengths, sender, receiver)


class Links:
    """Log-distance path loss, with floor loss and shadowing."""

    def __init__(self, network: NetworkSettings, deployment: Deployment, at_1_m_dbm: float) -> None:
        self.nodes = len(deployment.names)
        self._deployment = deployment
        self._points = [tuple(point) for point in deployment.points.tolist()]
        self._range_m = (deployment.range_m or math.inf) * RANGE_TOLERANCE
        rng = np.random.default_rng([network.layout_seed, 1])
        shadows_db = rng.normal(0, network.shadowing, _SHADOW_DRAWS if network.shadowing else 0)
        self._strengths = Strengths(
            points=kernel_input(deployment.points, float),
            floors=kernel_input(deployment.floors, np.int64),
            at_1_m_mw=milliwatts(at_1_m_dbm),
            exponent=float(network.path_loss_exponent),
            floor_gain=milliwatts(-network.floor_loss),
            shadow_keys=kernel_input(rng.integers(_SHADOW_DRAWS, size=self.nodes)),
            shadow_gains=kernel_input(10 ** (shadows_db / 10)),
            table_mw=kernel_input(np.zeros((0, 0))),
        )

    def __getstate__(self) -> dict[str, object]:
        """Compiled code cannot be pickled, and is found again when it is next needed."""
        return {name: value for name, value in vars(self).items() if name != "_received_mw"}

    def at(self, tick: int) -> Strengths:
        """For a caller that will ask about the same pairs many times."""
        if self.nodes**2 > _MOST_TABLE_ENTRIES:
            return self._strengths
        table_mw = np.empty((self.nodes, self.nodes))
        _tabulate(self._strengths, table_mw)
        return self._strengths._replace(table_mw=kernel_input(table_mw))

    def steady_span(self, tick: int) -> tuple[int, int]:
        """The first tick of the span around this one in which no link changes, and the tick after it."""
        return -_FOREVER, _FOREVER

    def distance_m(self, sender: int, receiver: int) -> float:
        return math.dist(self._points[sender], self._points[receiver])

    def power_mw(self, sender: int, receiver: int, tick: int) -> float:
        return self._received_mw(self._strengths, sender, receiver)

    @cached_property
    def _received_mw(self) -> Callable[[Strengths, int, int], float]:
        return for_types_of(received_mw, self._strengths, 0, 0)

    def delivery(self, sender: int, receiver: int, tick: int) -> float:
        """The chance that a frame gets across, before the radio's own noise: 1 within `range`, or else 0."""
        return float(self.distance_m(sender, receiver) <= self._range_m)

    def candidates(self, senders: list[int], weakest_mw: float, tick: int) -> Iterator[list[int]]:
        """For each sender, the nodes worth trying as its next hop, if a receiver needs `weakest_mw`."""
        from scipy.spatial import KDTree

        points = self._deployment.points
        reach_m = self._range_m
        if weakest_mw:
            reach_m = min(reach_m, (self._strengths.at_1_m_mw / weakest_mw) ** (1 / self._strengths.exponent))
        here = points[senders]
        to_sink = points[self._deployment.sink] - here
        to_sink /= np.maximum(np.linalg.norm(to_sink, axis=1, keepdims=True), 1e-9)
        count = min(max(_CANDIDATE_LINKS // self.nodes, _FEWEST_CANDIDATES), self.nodes)
        ranks = list(range(1, count + 1))
        tree = KDTree(points)
        _, nearest = tree.query(here, ranks)
        _, ahead = tree.query(here + _LOOK_AHEAD * reach_m * to_sink, ranks)
        for sender, found in zip(senders, np.hstack([nearest, ahead]), strict=True):
            in_range = found[np.linalg.norm(points[found] - points[sender], axis=1) <= self._range_m]
            yield sorted(set(in_range.tolist()) - {sender})


class MeasuredLinks(Links):
    """A trace's delivery ratios and received powers."""

    def __init__(self, network: NetworkSettings, deployment: Deployment, at_1_m_dbm: float) -> None:
        super().__init__(network, deployment, at_1_m_dbm)
        assert deployment.trace is not None
        self._heard = deployment.trace.heard
        self._changes = [-_FOREVER, *sorted(deployment.trace.change_ticks), _FOREVER]

    def at(self, tick: int) -> Strengths:
        table_mw = np.zeros((self.nodes, self.nodes))
        for sender in range(self.nodes):
            for receiver, link in self._heard(sender, tick).items():
                table_mw[receiver, sender] = milliwatts(link.rssi_dbm)
        return self._strengths._replace(table_mw=kernel_input(table_mw))

    def steady_span(self, tick: int) -> tuple[int, int]:
        next_change = bisect_right(self._changes, tick)
        return self._changes[next_change - 1], self._changes[next_change]

    def power_mw(self, sender: int, receiver: int, tick: int) -> float:
        link = self._heard(sender, tick).get(receiver)
        return milliwatts(link.rssi_dbm) if link else 0.0

    def delivery(self, sender: int, receiver: int, tick: int) -> float:
        link = self._heard(sender, tick).get(receiver)
        return link.delivery if link else 0.0

    def candidates(self, senders: list[int], weakest_mw: float, tick: int) -> Iterator[list[int]]:
        return (sorted(self._heard(sender, tick).keys() - {sender}) for sender in senders)
