"""What a TSCH network costs with no data to carry: beacons, keep-alives, and listening for silent children.

None of it takes an event. It is counted up whenever a meter is read or a link is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from wsn_sim.network.meter import Activity
from wsn_sim.network.radios.oqpsk import BYTE_TICKS
from wsn_sim.network.radios.tsch_slots import ACK_BYTES, BEACON_BYTES, KEEP_ALIVE_BYTES, Slot
from wsn_sim.network.site import Site
from wsn_sim.network.station import Station
from wsn_sim.units import ticks


@dataclass(frozen=True, slots=True)
class Recurrence:
    """A node's turn in time: `slots` slots from `first_tick`, and again every `every_ticks`."""

    first_tick: int
    every_ticks: int
    slots: int

    def begun_before(self, tick: int) -> int:
        return -((self.first_tick - tick) // self.every_ticks) if tick > self.first_tick else 0

    def next_from(self, tick: int) -> int:
        """The start of the first turn at or after this tick."""
        return (
            tick + (self.first_tick - tick) % self.every_ticks if tick > self.first_tick else self.first_tick
        )


@dataclass(slots=True)
class _Uplink:
    node: Station
    parent: Station
    turn: Recurrence | None  # None for a node with nothing to send or relay
    turns_billed: int = 0


class TschUpkeep:
    def __init__(self, site: Site, slot: Slot, stations: Sequence[Station]) -> None:
        self._hearing_nothing = slot.hearing_nothing
        self._beacon = slot.sending(BEACON_BYTES) + _on_air(BEACON_BYTES, frames=1)
        self._keep_alive = (
            slot.sending(KEEP_ALIVE_BYTES)
            + _on_air(KEEP_ALIVE_BYTES, frames=1)
            + slot.waiting_for_ack(comes=True)
        )
        self._keep_alive_answer = (
            slot.receiving(KEEP_ALIVE_BYTES) + slot.answering + _on_air(ACK_BYTES, frames=0)
        )
        self._stations = stations
        self._billed_until = site.timing.epochs_end_ticks
        self._beacon_ticks = ticks(site.spec.network.beacon_period)
        self._keep_alive_ticks = ticks(site.spec.network.keep_alive)
        self._uplinks: dict[int, _Uplink] = {}
        self._downlinks: list[list[_Uplink]] = [[] for _ in stations]
        # For each node: when an ACK last set its clock, and how many of its beacons have been due.
        self._synchronised_at = [0] * len(stations)
        self._beacons_due = [0] * len(stations)
        for station in stations:
            station.meter.before_reading = partial(self._bill_node, station)

    def follow(self, turns: dict[int, Recurrence], now: int) -> None:
        """The nodes have new parents and turns."""
        for station in self._stations:
            self._bill_node(station, min(now, self._billed_until))
        joined = self._uplinks.keys()
        self._uplinks = {}
        self._downlinks = [[] for _ in self._stations]
        for node in self._stations:
            if node.parent is not None:
                self._uplinks[node.index] = link = _Uplink(node, node.parent, turns.get(node.index))
                self._downlinks[node.parent.index].append(link)
                if node.index not in joined:
                    self._synchronised_at[node.index] = now

    def use_turn(self, node: Station, turn_start: int) -> None:
        """The node has something to send in this turn, so its parent does not listen in vain."""
        link = self._uplinks[node.index]
        self._bill_link(link, min(turn_start, self._billed_until))
        assert link.turn is not None
        link.turns_billed = link.turn.begun_before(turn_start + 1)

    def synchronise(self, node: Station, now: int) -> None:
        """An ACK has set the node's clock, which puts off its next keep-alive."""
        if now > self._synchronised_at[node.index]:
            self._synchronised_at[node.index] = now

    def _bill_node(self, node: Station, until: int) -> None:
        if self._beacon_ticks:
            # The first is due half a period in, so that a short run has its fair share.
            due = (until + self._beacon_ticks // 2) // self._beacon_ticks
            beacons = due - self._beacons_due[node.index]
            self._beacons_due[node.index] = due
            if node.index in self._uplinks or self._downlinks[node.index]:
                node.meter.counts[self._beacon] += beacons
        if node.index in self._uplinks:
            self._bill_link(self._uplinks[node.index], until)
        for link in self._downlinks[node.index]:
            self._bill_link(link, until)

    def _bill_link(self, link: _Uplink, until: int) -> None:
        keep_alives = self._bill_keep_alives(link, until)
        turn = link.turn
        if turn is None:
            return
        # A keep-alive takes one of the node's turns, unless they are too far apart and it needs a slot apart.
        if turn.every_ticks <= self._keep_alive_ticks:
            link.turns_billed += keep_alives
        silent_turns = turn.begun_before(until) - link.turns_billed
        if silent_turns > 0:
            link.parent.meter.counts[self._hearing_nothing] += silent_turns
            link.turns_billed += silent_turns

    def _bill_keep_alives(self, link: _Uplink, until: int) -> int:
        """Each is taken to get through at its first try. Returns how many there were."""
        node = link.node
        if node.died_at is not None:
            until = min(until, node.died_at)
        silence = until - self._synchronised_at[node.index]
        if not 0 < self._keep_alive_ticks < silence:
            return 0
        count = (silence - 1) // self._keep_alive_ticks
        self._synchronised_at[node.index] += count * self._keep_alive_ticks
        node.meter.counts[self._keep_alive] += count
        link.parent.meter.counts[self._keep_alive_answer] += count
        return count


def _on_air(air_bytes: int, frames: int) -> Activity:
    return Activity(transmit_ticks=air_bytes * BYTE_TICKS, upkeep_frames=frames, upkeep_bits=8 * air_bytes)
