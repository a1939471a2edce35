"""How strongly one node hears another: from path loss, or from a measured trace."""

import math
from collections.abc import Iterator

import numpy as np

from wsn_sim.network.deployment import RANGE_TOLERANCE, Deployment
from wsn_sim.network.settings import NetworkSettings

_SHADOW_DRAWS = 2**16
# Every pair of up to 500 nodes; larger networks look only at each node's nearer candidates.
_CANDIDATE_LINKS = 250_000
_FEWEST_CANDIDATES = 16
# In a dense network the best next hop is not among the nearest: it lies this share of the reach ahead.
_LOOK_AHEAD = 0.8


def milliwatts(dbm: float) -> float:
    return 10 ** (dbm / 10)


class Links:
    """Log-distance path loss, with floor loss and shadowing. Nothing is stored for each pair.

    In dB, the power at d metres is at_1_m - 10 * exponent * log10(d) - floors * floor_loss + shadow.
    """

    def __init__(self, network: NetworkSettings, deployment: Deployment, at_1_m_dbm: float) -> None:
        self.nodes = len(deployment.names)
        self._deployment = deployment
        self._at_1_m_mw = milliwatts(at_1_m_dbm)
        self._exponent = network.path_loss_exponent
        self._floor_gain = milliwatts(-network.floor_loss)
        self._points = [tuple(point) for point in deployment.points.tolist()]
        self._floors = deployment.floors.tolist()
        self._range_m = (deployment.range_m or math.inf) * RANGE_TOLERANCE
        self._shadows: list[float] = []
        if network.shadowing:
            # A pair's draw is looked up by the XOR of two random keys: symmetric, and with no N x N table.
            rng = np.random.default_rng([network.layout_seed, 1])
            self._shadows = (10 ** (rng.normal(0, network.shadowing, _SHADOW_DRAWS) / 10)).tolist()
            self._keys = rng.integers(_SHADOW_DRAWS, size=self.nodes).tolist()

    def distance_m(self, sender: int, receiver: int) -> float:
        return math.dist(self._points[sender], self._points[receiver])

    def power_mw(self, sender: int, receiver: int, tick: int) -> float:
        metres = math.dist(self._points[sender], self._points[receiver])
        power: float = self._at_1_m_mw * metres**-self._exponent if metres > 1 else self._at_1_m_mw
        if floors := self._floors[sender] - self._floors[receiver]:
            power *= self._floor_gain ** abs(floors)
        if self._shadows:
            power *= self._shadows[self._keys[sender] ^ self._keys[receiver]]
        return power

    def delivery(self, sender: int, receiver: int, tick: int) -> float:
        """The chance that a frame gets across, before the radio's own noise: 1 within `range`, or else 0."""
        return float(self.distance_m(sender, receiver) <= self._range_m)

    def candidates(self, senders: list[int], weakest_mw: float, tick: int) -> Iterator[list[int]]:
        """For each sender, the nodes worth trying as its next hop, if a receiver needs `weakest_mw`."""
        from scipy.spatial import KDTree

        points = self._deployment.points
        reach_m = self._range_m
        if weakest_mw:
            reach_m = min(reach_m, (self._at_1_m_mw / weakest_mw) ** (1 / self._exponent))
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

    def power_mw(self, sender: int, receiver: int, tick: int) -> float:
        link = self._heard(sender, tick).get(receiver)
        return milliwatts(link.rssi_dbm) if link else 0.0

    def delivery(self, sender: int, receiver: int, tick: int) -> float:
        link = self._heard(sender, tick).get(receiver)
        return link.delivery if link else 0.0

    def candidates(self, senders: list[int], weakest_mw: float, tick: int) -> Iterator[list[int]]:
        return (sorted(self._heard(sender, tick).keys() - {sender}) for sender in senders)
