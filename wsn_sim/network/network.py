"""A running network: records go in by the block, and their fates and the sink's frames come out."""

from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import simpy

from wsn_sim.arrays import Ints
from wsn_sim.errors import InputError
from wsn_sim.network.fates import PENDING, UNSAMPLED, Fates, Ledger
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.load import Load
from wsn_sim.network.node import Node
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.routing import Routes
from wsn_sim.network.sink import Sink
from wsn_sim.network.station import Station
from wsn_sim.network.totals import Totals, add_up
from wsn_sim.network.traffic import CarriedRecord
from wsn_sim.network.upkeep import Upkeep
from wsn_sim.wire import Frames, FrameWriter, Records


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
        self._jitter_rng, death_rng, node_rng = np.random.default_rng(seed.generate_state(8)).spawn(3)
        # Each node has a stream of its own, so its draws do not depend on the order of other nodes' events.
        *rngs, sink_rng = map(Random, node_rng.integers(2**63, size=len(plan.names)).tolist())
        writer = FrameWriter(plan.frame_format)
        self._nodes = [
            Node(env, index, rng, plan, self._radio, writer, self._ledger) for index, rng in enumerate(rngs)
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
            node.route(
                self._stations[parent] if parent >= 0 else None, load.relays[node.index], priority, now
            )
        self._sink.relays = True
        self._radio.follow(load, now)

    def offer(self, first_epoch: int, records: Records) -> None:
        """Give the sensors their records for the next n epochs, before the first of them starts."""
        plan = self._plan
        if self._radio.has_fixed_frames and (records.bits > plan.traffic.max_record_bits).any():
            raise InputError("The encoder made a message longer than the max_bits that frames were cut for.")
        self._schedule_samples(first_epoch, records)
        timing = plan.topology.timing
        next_epoch = first_epoch + len(records.bits)  # past the run's end, if nodes send what was waiting
        if next_epoch >= timing.epochs and timing.batch > 1:
            # The sensors go on waking, so the last batches leave at their usual turns.
            silence = np.full((timing.batch - 1, records.bits.shape[1]), -1)
            self._schedule_samples(
                next_epoch, Records(silence, silence, np.zeros((*silence.shape, 1), np.uint8))
            )

    def _schedule_samples(self, first_epoch: int, records: Records) -> None:
        topology = self._plan.topology
        count, sensors = records.bits.shape
        epochs = first_epoch + np.arange(count)[:, None]
        delays = (self._jitter_rng.random((count, sensors)) * self._plan.jitter_ticks).astype(np.int64)
        wakes = records.bits >= 0
        if topology.timing.batch > 1:
            wakes |= epochs % topology.timing.batch == np.array(topology.turns[:sensors])

        # Made in the order that they will be used, so that neighbours in time are neighbours in memory.
        row, sensor = np.nonzero(wakes)
        message_bits = records.payload_bits[row, sensor].tolist()
        made = map(
            CarriedRecord,
            (epochs * topology.timing.period_ticks + delays)[row, sensor].tolist(),
            (first_epoch + row).tolist(),
            sensor.tolist(),
            message_bits,
            records.values(row, sensor),
            records.bits[row, sensor].tolist(),
            message_bits,
        )
        self._deal_out(list(made), sensor)

    def _deal_out(self, records: list[CarriedRecord], sensors: Ints) -> None:
        """Add each record to its sensor's samples."""
        by_sensor = [records[place] for place in np.argsort(sensors, kind="stable").tolist()]
        bounds = [0, *np.cumsum(np.bincount(sensors)).tolist()]
        for node, (start, stop) in zip(self._nodes, pairwise(bounds), strict=False):
            own = by_sensor[start:stop]
            if node.died_at is not None:
                self._ledger.settle([record for record in own if not record.is_silent], 0, UNSAMPLED)
            elif own:
                node.samples.extend(own)
                node.nudge(int(node.env.now))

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
