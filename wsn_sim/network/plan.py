"""Everything about a network that is fixed before it runs."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.errors import InputError
from wsn_sim.network.ages import oldest_epochs
from wsn_sim.network.load import Load
from wsn_sim.network.notes import notes_on
from wsn_sim.network.power import PowerModel
from wsn_sim.network.radios.base import Radio
from wsn_sim.network.routing import Routes
from wsn_sim.network.topology import Topology
from wsn_sim.network.traffic import Traffic
from wsn_sim.units import TICKS_PER_SECOND, ticks
from wsn_sim.wire import FrameFormat, FrameWriter


@dataclass(frozen=True)
class NetworkPlan:
    """A topology, timed for its traffic. Runs only read it, so replications can share one."""

    topology: Topology
    traffic: Traffic
    frame_format: FrameFormat
    load: Load  # the longest messages, on the planned routes
    jitter_ticks: int
    radio: Radio  # arranged for that load, and only asked about it: each run makes its own
    notes: list[str] = field(default_factory=list)  # what a user should know before the run

    @property
    def names(self) -> list[str]:
        return self.topology.names

    @property
    def parents(self) -> Ints:
        return self.topology.parents

    @property
    def period_ticks(self) -> int:
        return self.topology.timing.period_ticks

    @property
    def deadline_ticks(self) -> int:
        return self.topology.timing.deadline_ticks

    @property
    def end_ticks(self) -> int:
        return self.topology.timing.end_ticks

    @property
    def jitter_s(self) -> float:
        return self.jitter_ticks / TICKS_PER_SECOND

    @cached_property
    def power(self) -> PowerModel:
        return PowerModel(
            self.topology.site, self.radio.board, self.radio.billed_power_dbm, self.traffic.readings
        )

    @cached_property
    def writer(self) -> FrameWriter:
        return FrameWriter(self.frame_format)

    def load_on(self, routes: Routes, typical: bool = False) -> Load:
        limit_bytes = self.radio.limit_bytes
        return Load(self.frame_format, self.traffic, routes, self.topology.turns, limit_bytes, typical)


def plan_network(topology: Topology, traffic: Traffic) -> NetworkPlan:
    """Time a network for its traffic, fix the format of its frames, and note what a user should know."""
    if topology.settings.relay == "sum" and traffic.combine is None and not topology.single_hop:
        raise InputError('network.relay = "sum" needs an encoder whose messages can be added up.')
    _refuse_if_cut_off(topology)
    plan = plan_frames(topology, traffic)
    shortfall = plan.radio.shortfall(plan.load_on(topology.routes, typical=True))
    notes = [shortfall, *notes_on(topology), *plan.radio.notes(), *plan.power.notes]
    return replace(plan, notes=[note for note in notes if note])


def _refuse_if_cut_off(topology: Topology) -> None:
    """A run in which nothing can ever be delivered would only give a lifetime that means nothing."""
    deployment = topology.deployment
    later = deployment.trace.change_ticks if deployment.trace and topology.spec.faults.heal else set()
    for tick in [0, *sorted(tick for tick in later if tick < topology.timing.end_ticks)]:
        routes = topology.router_at(tick).routes() if tick else topology.routes
        if any(routes.hops[: deployment.sensors]):
            return
    cure = "Move the nodes closer, or raise network.tx_power or network.range."
    if deployment.trace:
        cure = "Name another network.sink, or another network.trace_channel."
    sink = topology.names[deployment.sink]
    raise InputError(f"No sensor has a route to the sink, {sink!r}, so nothing can be delivered. {cure}")


def plan_frames(topology: Topology, traffic: Traffic) -> NetworkPlan:
    """The plan without its notes.

    The header must name the oldest frame, and a longer header makes frames slower and so older. It
    therefore grows until it is long enough for the frames that it heads.
    """
    settings = topology.settings
    frame_format = _frame_format(topology, traffic)
    while True:
        radio = topology.new_radio()
        radio.check_messages(traffic, frame_format.header.size_bytes)
        load = Load(frame_format, traffic, topology.routes, topology.turns, radio.limit_bytes)
        radio.check_load(load)
        jitter_ticks = radio.default_jitter_ticks(load) if settings.jitter is None else ticks(settings.jitter)
        radio.arrange(load, jitter_ticks, 0)
        oldest = oldest_epochs(topology, radio, load, jitter_ticks)
        header_bytes = frame_format.header.size_bytes
        frame_format = replace(frame_format, oldest_epochs=max(oldest, frame_format.oldest_epochs))
        if frame_format.header.size_bytes == header_bytes:
            return NetworkPlan(topology, traffic, frame_format, load, jitter_ticks, radio)


def _frame_format(topology: Topology, traffic: Traffic) -> FrameFormat:
    """The format for frames that arrive at once."""
    settings = topology.settings
    sum_bits = None
    if settings.relay == "sum" and traffic.sum_bits is not None:
        counts = range(2, topology.deployment.sensors + 1)
        sum_bits = np.array([0, 0, *map(traffic.sum_bits, counts)])
    return FrameFormat(
        records=traffic.record_format,
        period_ticks=topology.timing.period_ticks,
        parents=topology.parents,
        batch=settings.batch,
        relay=settings.relay,
        relayed=not topology.single_hop,
        header_bytes=settings.header_bytes,
        sum_bits=sum_bits,
        padded=topology.new_radio().pads_frames,
    )
