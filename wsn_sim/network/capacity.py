"""The largest message that a network can carry on time, and the largest that one frame takes."""

from bisect import bisect_left
from contextlib import suppress

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.errors import InputError
from wsn_sim.network.plan import plan_frames
from wsn_sim.network.topology import Topology
from wsn_sim.network.traffic import Traffic
from wsn_sim.units import TICKS_PER_SECOND
from wsn_sim.wire import MessageEnds, RecordFormat

# Far beyond any sensor's message; it only ends the search on a very fast link.
_MOST_BITS = 2**24


def largest_message_bits(
    topology: Topology, tag_bits: int = 0, may_be_silent: bool = False, self_delimiting: bool = True
) -> int:
    """The most payload bits that every sensor can send in every epoch, with none late or dropped.

    A message that is not `self_delimiting` states its length wherever frames can hold several.
    A sum is taken to be as long as its parts together, and frames to need no retry.
    """
    _refuse_if_hopeless(topology)

    def obstacle(bits: int) -> str | None:
        ends = MessageEnds.fixed(bits) if self_delimiting else None
        records = topology.record_format([ends] * topology.deployment.sensors, tag_bits, bits)
        try:
            plan = plan_frames(topology, _steady_traffic(records, bits, may_be_silent))
        except InputError as too_long:
            return str(too_long)
        return plan.radio.shortfall(plan.load)

    if reason := obstacle(1):
        raise InputError(f'encoder.bits = "fit": not one bit fits. {reason}')
    fits = 1
    while fits < _MOST_BITS and not obstacle(2 * fits):
        fits *= 2
    larger = range(fits + 1, min(2 * fits, _MOST_BITS))
    return fits + bisect_left(larger, True, key=lambda bits: obstacle(bits) is not None)


def frame_message_bits(topology: Topology, tag_bits: int = 0, self_delimiting: bool = False) -> Ints:
    """(K,): the longest message of each sensor that goes in one frame, or 2**24 where frames have no limit.

    It allows for the header that such a message in every epoch would need, for a roster, and for its length.
    """
    sensors = topology.deployment.sensors
    limit_bits = 8 * np.array(topology.new_radio().limit_bytes[:sensors])
    if limit_bits.min() >= _MOST_BITS:
        return np.full(sensors, _MOST_BITS)
    # Any MessageEnds will do: what matters is that no length is stated.
    ends = MessageEnds.fixed(0) if self_delimiting else None
    records = topology.record_format([ends] * sensors, tag_bits, usual_bits=0)
    beside_message = records.longest_bits(limit_bits) - limit_bits
    if topology.settings.relay != "forward" and not topology.single_hop:
        beside_message += 2 + (sensors - 1).bit_length()  # a roster of one among all sensors
    header_bytes = topology.settings.header_bytes or 0
    while True:
        bits = np.maximum(limit_bits - 8 * header_bytes - beside_message, 0)
        with suppress(InputError):  # too long for a frame, with the header that it turns out to need
            plan = plan_frames(topology, _steady_traffic(records, bits, may_be_silent=True))
            if plan.frame_format.header.size_bytes <= header_bytes:
                return bits
        if not bits.any():
            return bits
        header_bytes += 1


def transit_s(topology: Topology, bits: Ints) -> float:
    """From an epoch's start until messages of `bits` (K,) have surely arrived, if they meet no queue."""
    records = RecordFormat.of([None] * len(bits), shared_frames=topology.shares_frames)
    plan = plan_frames(topology, _steady_traffic(records, bits, may_be_silent=True))
    radio = topology.new_radio()
    radio.arrange(plan.load, plan.jitter_ticks, 0)
    frames = [(node, frame) for node in plan.load.routes.order for frame in plan.load.frames[node]]
    hop = max((radio.longest_send_ticks(node, frame.sizes[:1]) for node, frame in frames), default=0)
    hops = max(*topology.routes.hops[: len(bits)], 1)
    holds = (hops - 1) * radio.longest_hold_ticks() if topology.settings.relay != "forward" else 0
    batch = (topology.timing.batch - 1) * topology.timing.period_ticks
    return (batch + plan.jitter_ticks + hops * (hop + radio.delay_ticks) + holds) / TICKS_PER_SECOND


def _refuse_if_hopeless(topology: Topology) -> None:
    if cause := topology.new_radio().why_no_capacity:
        raise InputError(f'encoder.bits = "fit" needs the link radio, LoRa or network.mac = "tdma": {cause}.')
    if topology.timing.slack_ticks < 0:
        cause = f"the oldest message of a batch of {topology.timing.batch} is late before it is sent"
        raise InputError(f'encoder.bits = "fit": {cause}. Raise server.deadline or lower network.batch.')
    if not any(topology.routes.hops[: topology.deployment.sensors]):
        raise InputError('encoder.bits = "fit": no sensor has a route to the sink.')


def _steady_traffic(records: RecordFormat, bits: int | Ints, may_be_silent: bool) -> Traffic:
    sensors = records.sensors
    return Traffic(
        record_format=records,
        max_bits=np.full(sensors, bits),
        mean_bits=np.full(sensors, bits, float),
        # Any fraction below 1 means that a batch must say which epochs it holds.
        send_fraction=np.full(sensors, 0.5 if may_be_silent else 1.0),
        readings=np.ones(sensors),
        sum_bits=lambda count: count * int(np.max(bits)),
    )
