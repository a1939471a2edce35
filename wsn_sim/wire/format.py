"""All that the two ends of a network must agree on before a frame can be read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.errors import InputError
from wsn_sim.wire.header import Header
from wsn_sim.wire.records import RecordFormat

_RELAYS = ("forward", "pack", "sum")


def shares_frames(batch: int, relay: str, relayed: bool) -> bool:
    """Whether a frame can hold several records."""
    return batch > 1 or (relayed and relay != "forward")


class Members(NamedTuple):
    """Row i is sensors[bounds[i] : bounds[i + 1]], in rising order."""

    sensors: Ints
    bounds: Ints


@dataclass(frozen=True, eq=False)
class FrameFormat:
    """The frames of a network of N nodes, of which the first K are sensors."""

    records: RecordFormat
    period_ticks: int
    parents: Ints  # (N,): each node's next hop on the planned routes. -1 for the sink, and for no route
    batch: int = 1
    relay: str = "forward"
    relayed: bool = False  # whether a frame can ever cross a relay, on the planned routes or on later ones
    oldest_epochs: int = 0  # at most this many epochs start after a frame's newest one before it arrives
    header_bytes: int | None = None  # None for the default header
    sum_bits: Ints | None = None  # (K + 1,): the length of a sum of so many messages
    padded: bool = False  # whether the link adds whole bytes of zeros to a frame

    def __post_init__(self) -> None:
        # The compiled reader trusts these tables, and they may come from a file.
        sensors = self.records.sensors
        sums_fit = self.sum_bits is not None and len(self.sum_bits) > sensors and self.sum_bits.min() >= 0
        rules = {
            "the period and the batch must be positive": self.period_ticks > 0 and self.batch > 0,
            "the header's size cannot be negative": (self.header_bytes or 0) >= 0,
            f"the relay must be one of {', '.join(_RELAYS)}": self.relay in _RELAYS,
            "the routes must name every sensor, and only nodes": (
                len(self.parents) >= sensors and self.parents.max(initial=-1) < len(self.parents)
            ),
            "its records must be laid out for frames that hold several exactly if they can": (
                self.records.shared_frames == shares_frames(self.batch, self.relay, self.relayed)
            ),
            "it needs the length of each sum": sums_fit or not self.sums,
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"The frame format is not usable: {rule}.")

    @property
    def packs(self) -> bool:
        """Whether a node's frames can hold other sensors' records, or sums of them."""
        return self.relayed and self.relay != "forward"

    @property
    def sums(self) -> bool:
        return self.relayed and self.relay == "sum"

    @property
    def header(self) -> Header:
        origin_bits = None
        if self.relayed and self.relay == "forward":
            origin_bits = (self.records.sensors - 1).bit_length()
        if self.header_bytes is None:
            return Header.smallest(origin_bits, self.packs, int(self.oldest_epochs))
        return Header(self.header_bytes, True, origin_bits, self.packs)

    def members(self) -> Members:
        """The sensors that a roster ranges over.

        Row i is for node i: itself if it is a sensor and, if relays pack or sum, those behind it on the
        planned routes. One more row, N, is for open rosters, and holds every sensor.
        """
        count = len(self.parents)
        sensors = np.arange(self.records.sensors)
        nodes: Ints = sensors
        all_nodes = [nodes, np.full(len(sensors), count)]
        all_sensors = [sensors, sensors]
        # Every sensor climbs towards the sink, a hop at a time, and is a member of each relay on its way.
        while self.packs and len(sensors) > 0:
            if len(all_nodes) > count + 2:
                raise InputError("The frame format is not usable: its routes run in a circle.")
            nodes = self.parents[nodes]
            is_relay = (nodes >= 0) & (self.parents[nodes] >= 0)
            nodes = nodes[is_relay]
            sensors = sensors[is_relay]
            all_nodes.append(nodes)
            all_sensors.append(sensors)
        rows = np.concatenate(all_nodes)
        members = np.concatenate(all_sensors)
        order = np.lexsort((members, rows))
        return Members(sensors=members[order], bounds=np.searchsorted(rows[order], np.arange(count + 2)))
