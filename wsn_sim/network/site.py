"""The nodes and the air between them: all that a radio needs to know of a network before it is routed."""

from dataclasses import dataclass
from typing import NamedTuple

from wsn_sim.network.deployment import Deployment
from wsn_sim.network.links import Links
from wsn_sim.network.spec import NetworkSpec
from wsn_sim.network.timing import Timing


class NodeOutage(NamedTuple):
    """Everything to or from a node is lost from the tick `start` until just before `end`."""

    node: int
    start: int
    end: int


@dataclass(frozen=True)
class Site:
    spec: NetworkSpec
    timing: Timing
    deployment: Deployment
    links: Links
    outages: list[NodeOutage]
