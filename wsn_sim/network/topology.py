"""A network that is placed and routed, but does not know its traffic yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.network.deployment import Deployment, deploy
from wsn_sim.network.links import Links, MeasuredLinks
from wsn_sim.network.radios.base import Radio
from wsn_sim.network.radios.registry import RADIOS
from wsn_sim.network.routing import Router, Routes
from wsn_sim.network.settings import NetworkSettings
from wsn_sim.network.site import NodeOutage, Site
from wsn_sim.network.spec import NetworkSpec
from wsn_sim.network.timing import Timing
from wsn_sim.units import ticks
from wsn_sim.wire import MessageEnds, RecordFormat, shares_frames


@dataclass(frozen=True)
class Topology:
    """`routes` are the planned ones. `asked_relay` is the scenario's, even after `with_relay`."""

    site: Site
    router: Router
    routes: Routes
    asked_relay: str

    @property
    def spec(self) -> NetworkSpec:
        return self.site.spec

    @property
    def settings(self) -> NetworkSettings:
        return self.site.spec.network

    @property
    def timing(self) -> Timing:
        return self.site.timing

    @property
    def deployment(self) -> Deployment:
        return self.site.deployment

    @property
    def names(self) -> list[str]:
        return self.deployment.names

    @property
    def parents(self) -> Ints:
        """(N,) next hops: -1 for the sink, and for a node with no route."""
        return np.array(self.routes.parents)

    @property
    def has_relays(self) -> bool:
        """Whether some sensor's planned route goes through another node."""
        return max(self.routes.hops[: self.deployment.sensors]) > 1

    @property
    def single_hop(self) -> bool:
        """Whether no route can ever have a relay, however the network heals."""
        return self.router.direct_only and not self.deployment.trace

    @property
    def shares_frames(self) -> bool:
        """Whether a frame can hold several records, which their format must allow for."""
        return shares_frames(self.settings.batch, self.settings.relay, relayed=not self.single_hop)

    def record_format(
        self, ends: Sequence[MessageEnds | None], tag_bits: int | Ints, usual_bits: int | Ints
    ) -> RecordFormat:
        """How such messages are laid out here. Tags are dropped where the radio's frame counter serves."""
        counts_frames = RADIOS[self.settings.access].counts_frames
        return RecordFormat.of(ends, tag_bits, usual_bits, self.shares_frames, counts_frames)

    @cached_property
    def turns(self) -> list[int]:
        """For each node, the epoch of a batch in which it flushes. A branch that packs flushes together."""
        routes = self.routes
        turns = list(range(len(routes.parents)))
        if self.settings.relay != "forward":
            branches = 0
            for node in reversed(routes.order):
                if routes.hops[node] == 1:
                    turns[node] = branches
                    branches += 1
                else:
                    turns[node] = turns[routes.parents[node]]
        return [turn % self.settings.batch for turn in turns]

    def with_relay(self, relay: Literal["forward", "pack", "sum"]) -> "Topology":
        """The same nodes and routes, with relays that do something else."""
        spec = replace(self.spec, network=self.settings.model_copy(update={"relay": relay}))
        return replace(self, site=replace(self.site, spec=spec))

    def new_radio(self) -> Radio:
        return RADIOS[self.settings.access](self.site)

    def router_at(self, tick: int) -> Router:
        """The links at some moment. Only those of a trace change."""
        return Router(self.new_radio(), self.site.links, tick) if self.deployment.trace else self.router


def place_network(spec: NetworkSpec) -> Topology:
    """Place the nodes, and find each one's route to the sink."""
    timing = Timing.of(spec)
    deployment = deploy(spec.network, spec.sensors, spec.sensor_names)
    for death in spec.faults.deaths:
        for name in death.nodes:
            deployment.index(name, "faults.deaths")  # refuses an unknown name before the run
    outages = [
        NodeOutage(
            deployment.index(name, "faults.outages"), ticks(each.start), ticks(each.start + each.duration)
        )
        for each in spec.faults.outages
        for name in each.nodes
    ]
    radio_type = RADIOS[spec.network.access]
    links_type = MeasuredLinks if deployment.trace else Links
    links = links_type(spec.network, deployment, radio_type.received_at_1_m_dbm(spec))
    site = Site(spec, timing, deployment, links, outages)
    router = Router(radio_type(site), links)
    return Topology(site, router, router.routes(), spec.network.relay)
