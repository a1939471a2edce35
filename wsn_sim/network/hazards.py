"""The faults and chances that lose a transmission, whatever the radio."""

import math
from collections import defaultdict
from typing import NamedTuple

from wsn_sim.network.fates import DELIVERED, LOST_ON_LINK, NODE_DEAD, OUTAGE
from wsn_sim.network.site import NodeOutage, Site
from wsn_sim.network.station import Station
from wsn_sim.units import ticks


class _BurstState(NamedTuple):
    tick: int
    inside: bool


def has_hazards(site: Site) -> bool:
    """Whether anything but a death, noise or another transmission can lose a frame."""
    spec = site.spec
    return bool(spec.network.loss or spec.faults.burst_loss or site.outages or site.deployment.trace)


class Hazards:
    def __init__(self, site: Site) -> None:
        faults = site.spec.faults
        self._links = site.links
        self._loss = site.spec.network.loss
        self._measured = site.deployment.trace is not None
        self._burst_share = faults.burst_loss
        self._burst_memory_ticks = max(ticks(faults.burst_length) * (1 - faults.burst_loss), 1)
        self._bursts: dict[int, _BurstState] = {}
        self._outages: dict[int, list[NodeOutage]] = defaultdict(list)
        for outage in site.outages:
            self._outages[outage.node].append(outage)

    def fault(self, sender: Station, receiver: Station, start: int, end: int) -> int:
        """The fate of a transmission over a perfect link: only a death or an outage can lose it."""
        if receiver.died_at is not None:
            return NODE_DEAD
        if self._outages and (self._is_down(sender, start, end) or self._is_down(receiver, start, end)):
            return OUTAGE
        return DELIVERED

    def fate(self, sender: Station, receiver: Station, start: int, end: int) -> int:
        """The fate of a transmission that neither noise nor another transmission spoils."""
        fate = self.fault(sender, receiver, start, end)
        if fate != DELIVERED:
            return fate
        if self._loss and sender.rng.random() < self._loss:
            return LOST_ON_LINK
        # An ACK shares the bursts of the link that it answers.
        if self._burst_share and self._in_burst(receiver if receiver.parent is sender else sender, start):
            return LOST_ON_LINK
        if self._measured and sender.rng.random() >= self._links.delivery(
            sender.index, receiver.index, start
        ):
            return LOST_ON_LINK
        return DELIVERED

    def _is_down(self, node: Station, start: int, end: int) -> bool:
        """Whether an outage touches the time from start to end, which may be a single instant."""
        end = max(end, start + 1)
        return any(start < outage.end and outage.start < end for outage in self._outages.get(node.index, ()))

    def _in_burst(self, node: Station, now: int) -> bool:
        """Gilbert's two-state chain in continuous time, advanced only when a frame asks.

        With a share p of the time in bursts, P(burst after t) = p + (was in one - p) * exp(-t / memory).
        """
        chance = self._burst_share
        if last := self._bursts.get(node.index):
            chance += (last.inside - chance) * math.exp(-abs(now - last.tick) / self._burst_memory_ticks)
        inside = node.rng.random() < chance
        self._bursts[node.index] = _BurstState(now, inside)
        return inside
