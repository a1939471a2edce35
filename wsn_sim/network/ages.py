"""How old a frame can be when it reaches the sink, which decides the size of its header."""

from wsn_sim.network.load import Load
from wsn_sim.network.radios.base import Radio
from wsn_sim.network.timing import LONGEST_RUN_TICKS
from wsn_sim.network.topology import Topology

# Healed routes are allowed for up to this many times the hops of the longest planned one.
_DETOUR = 2


def oldest_epochs(topology: Topology, radio: Radio, load: Load, jitter_ticks: int) -> int:
    """The most epochs that can start between that of a frame's newest record and its arrival.

    The record waits for its batch to be flushed, and then travels. `radio` is arranged for `load`.
    """
    timing = topology.timing
    flushed = (timing.batch - 1) * timing.period_ticks + jitter_ticks
    travel = _direct_ticks(topology, radio, load) if topology.single_hop else _relayed_ticks(radio, load)
    return min(flushed + travel, LONGEST_RUN_TICKS) // timing.period_ticks


def _direct_ticks(topology: Topology, radio: Radio, load: Load) -> int:
    """A node that surely sends one batch before the next is flushed never has a backlog.

    Any other may have a full queue of its slowest frame.
    """
    longest = 0
    for node in load.routes.order:
        each_frame = [radio.longest_send_ticks(node, frame.sizes) for frame in load.frames[node]]
        if sum(each_frame) <= topology.timing.batch_ticks:
            longest = max(longest, sum(each_frame))
        else:
            longest = max(longest, (radio.queue_frames + 1) * max(each_frame) + radio.longest_pause_ticks)
    return longest + radio.delay_ticks


def _relayed_ticks(radio: Radio, load: Load) -> int:
    """Frames bunch up at relays, so any hop may have the longest hold and a full queue of the slowest."""
    sensors = radio.site.deployment.sensors
    slowest = max(
        (
            radio.longest_send_ticks(node, frame.sizes)
            for node in load.routes.order
            for frame in load.frames[node]
        ),
        default=0,
    )
    hold = radio.longest_hold_ticks() if radio.settings.relay != "forward" else 0
    hop = hold + (radio.queue_frames + 1) * slowest + radio.longest_pause_ticks + radio.delay_ticks
    return _DETOUR * max(*load.routes.hops[:sensors], 1) * hop
