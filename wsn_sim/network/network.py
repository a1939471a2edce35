"""A running network: records go in by the block, and their fates and the sink's frames come out."""

from pathlib import Path
from random import Random

import numpy as np
import simpy

from wsn_sim.errors import InputError
from wsn_sim.network.fates import PENDING, Fates, Ledger
from wsn_sim.network.gathering import GatheringNode
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.load import Load
from wsn_sim.network.node import Node
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.routing import Routes
from wsn_sim.network.samples import Sampler
from wsn_sim.network.sink import Sink
from wsn_sim.network.station import Station
from wsn_sim.network.totals import Totals, add_up
from wsn_sim.network.upkeep import Upkeep
from wsn_sim.wire import Frames, Records


class Network:
    """Starts a process for each node in an environment whose time is integer nanoseconds from 0.

    At any one tick, all of the network's events come before SimPy's ordinary ones.
    """

    def __init__(
        self,
        env: simpy.Environment,
        plan: NetworkPlan,
        seed: np.random.SeedSequence,
        pcap: Path | None = None,
    ) -> None:
        self._plan = plan
        self._ledger = Ledger()
        self._radio = plan.topology.new_radio()
        if pcap:
            self._radio.capture_to(pcap)
        # Not seed.spawn, which would give a second network with the same seed different streams.
        jitter_rng, death_rng, node_rng = np.random.default_rng(seed.generate_state(8)).spawn(3)
        # Each node has a stream of its own, so its draws do not depend on the order of other nodes' events.
        *rngs, sink_rng = map(Random, node_rng.integers(2**63, size=len(plan.names)).tolist())
        self._sampler = Sampler(plan, jitter_rng)
        node_type = GatheringNode if plan.frame_format.records.shared_frames else Node
        self._nodes = [
            node_type(env, index, rng, plan, self._radio, self._ledger) for index, rng in enumerate(rngs)
        ]
        self._sink = Sink(env, sink_rng, plan, self._ledger)
        self._stations: list[Station] = [*self._nodes, self._sink]

        self._radio.start(self._stations, Hazards(plan.topology.site))
        self._follow(plan.load, 0)
        self._upkeep = Upkeep(env, plan, self._stations, self._reroute, death_rng)
        for node in sorted(self._nodes, key=lambda node: node.priority):
            node.start()

    def _reroute(self, routes: Routes, now: int) -> None:
        for node in self._nodes:
            node.catch_up(now - 1)
        self._follow(self._plan.load_on(routes), now)

    def _follow(self, load: Load, now: int) -> None:
        """Use this load's routes from now on."""
        routes = load.routes
        self._radio.arrange(load, self._plan.jitter_ticks, now)
        for node in self._nodes:
            parent = routes.parents[node.index]
            # Within a tick the furthest nodes go first, and all come before SimPy's priorities of 0 and 1.
            priority = node.index - (routes.hops[node.index] + 2) * len(self._stations)
            node.route(self._stations[parent] if parent >= 0 else None, load.relays[node.index], priority)
        self._sink.relays = True
        self._radio.follow(load, now)

    def offer(self, epochs: range, records: Records) -> None:
        """Give the sensors their records for the next epochs, before the first of them starts.

        The records are in order of sensor, and then of epoch.
        """
        is_too_long = records.bits > self._plan.traffic.max_record_bits[records.sensors]
        if self._radio.has_fixed_frames and is_too_long.any():
            raise InputError("The encoder made a message longer than the max_bits that frames were cut for.")
        for sensor, samples in self._sampler.samples(epochs, records):
            self._nodes[sensor].expect(samples)

    def collect(self) -> tuple[Fates, Frames]:
        """The records settled since the last call, and the frames that the sink received."""
        return self._ledger.collect(), self._sink.collect()

    def close(self) -> tuple[Fates, Frames, Totals]:
        """After the events of `plan.end_ticks`: the rest, and the totals. What is on its way is pending."""
        timing = self._plan.topology.timing
        end = timing.end_ticks
        for node in self._nodes:
            if node.died_at is None:
                node.catch_up(end)
                self._ledger.settle(node.give_up_records(), end, PENDING)
        for frame in self._radio.close():
            self._ledger.settle(frame.records, end, PENDING)
        for station in self._stations:
            station.meter.stop(end, rests_until=timing.epochs_end_ticks)
        return *self.collect(), add_up(self._plan, self._stations, self._upkeep)
