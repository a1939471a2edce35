"""The frames that each node will have to send, worked out with the real writer before they exist."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.network.routing import Routes
from wsn_sim.network.traffic import CarriedRecord, Traffic
from wsn_sim.wire import FrameFormat, FrameWriter


class PlannedFrame(NamedTuple):
    """A frame that a node builds once in each batch."""

    turn: int  # the epoch of the batch in which it is built
    sizes: list[int]  # the bytes of each transmission: one, unless it goes in fragments
    share: float  # of the batches in which it is built at all


class _Offer(NamedTuple):
    """What one sensor puts in a batch."""

    sensor: int
    bits: int  # of each record
    records: int  # in a batch that holds any
    share: float  # of the batches that hold any
    never_silent: bool


class Load:
    """The frames if every sensor sent its longest message in every epoch, or else its `typical` traffic."""

    def __init__(
        self,
        frame_format: FrameFormat,
        traffic: Traffic,
        routes: Routes,
        turns: Sequence[int],
        limit_bytes: Sequence[int],
        typical: bool = False,
    ) -> None:
        self.routes = routes
        # The most that any node fills of the frames planned for it. A relay that packs may fill them all.
        self.busy_share = min(frame_format.batch * float(traffic.send_fraction.max()), 1.0)
        if frame_format.packs:
            self.busy_share = 1.0
        self._format = frame_format
        self._writer = FrameWriter(frame_format)
        self._turns = max(turns) + 1
        self._forwards = frame_format.relay == "forward"
        # For each node: the frames that it builds, and whether some sensor's route goes through it.
        self.frames: list[list[PlannedFrame]] = [[] for _ in routes.parents]
        self.relays = [False] * len(routes.parents)

        # The offers in each node's frames. A relay that packs or sums has its children's too.
        offers: list[list[_Offer]] = [[] for _ in routes.parents]
        for offer in _offers(traffic, frame_format.batch, typical):
            offers[offer.sensor].append(offer)
        for node in routes.order:
            by_turn = defaultdict(list)
            for offer in offers[node]:
                by_turn[turns[offer.sensor]].append(offer)
            for turn, together in by_turn.items():
                self.frames[node] += self._plan_frames(node, turn, together, limit_bytes[node])
            parent = routes.parents[node]
            self.relays[parent] |= bool(offers[node]) or self.relays[node]
            if not self._forwards:
                offers[parent] += offers[node]

    def _plan_frames(
        self, node: int, turn: int, offers: list[_Offer], limit_bytes: int
    ) -> list[PlannedFrame]:
        sum_bits = 0
        if self._format.sum_bits is not None and len(offers) > 1:
            sum_bits = max(int(self._format.sum_bits[len(offers)]), *(offer.bits for offer in offers))
        records = []
        for offer in offers:
            bits = sum_bits or offer.bits
            records += [
                CarriedRecord(0, epoch, offer.sensor, bits, value=0, bits=bits, payload_bits=bits)
                for epoch in range(offer.records)
            ]
        # A whole batch needs no gaps between its epochs. The run's last batch is not whole, and is the
        # longer of the two if its gaps outweigh the record that it lacks.
        whole = all(offer.never_silent and offer.bits >= self._format.batch - 2 for offer in offers)
        share = sum(offer.share for offer in offers) / len(offers)
        frames = self._writer.frames(node, records, limit_bytes, may_be_whole=whole)
        return [PlannedFrame(turn, frame.piece_sizes(), share) for frame in frames]

    def sizes(self, node: int) -> list[int]:
        """The bytes of each transmission of the frames that a node builds."""
        return [size for frame in self.frames[node] for size in frame.sizes]

    def busiest(self, cost: Callable[[int, int], float]) -> Floats:
        """(N,): cost(node that built it, bytes) summed over all that a node sends in its busiest epoch."""
        return self._by_turn(lambda node, frame: sum(cost(node, size) for size in frame.sizes)).max(axis=1)

    def mean(self, cost: Callable[[int, int], float]) -> Floats:
        """(N,): the same sum in the mean epoch."""
        sums = self._by_turn(lambda node, frame: frame.share * sum(cost(node, size) for size in frame.sizes))
        return sums.sum(axis=1) / self._format.batch

    def most_frames(self) -> int:
        """The most frames that any node has to queue in one epoch."""
        return int(self._frames_by_turn.max())

    def only_turn(self, node: int) -> int | None:
        """The epoch of a batch in which all that a node sends is flushed, if there is just one."""
        turns = np.flatnonzero(self._frames_by_turn[node])
        return int(turns[0]) if len(turns) == 1 else None

    @cached_property
    def _frames_by_turn(self) -> Floats:
        return self._by_turn(lambda node, frame: 1)

    def _by_turn(self, cost: Callable[[int, PlannedFrame], float]) -> Floats:
        """(N, turns): the cost of the frames that a node builds or forwards in each epoch of a batch."""
        totals = np.zeros((len(self.frames), self._turns))
        for node in self.routes.order:
            for frame in self.frames[node]:
                totals[node, frame.turn] += cost(node, frame)
            if self._forwards and self.routes.hops[node] > 1:
                totals[self.routes.parents[node]] += totals[node]
        return totals


def _offers(traffic: Traffic, batch: int, typical: bool) -> Iterator[_Offer]:
    lengths = (traffic.mean_record_bits if typical else traffic.max_record_bits).tolist()
    for sensor, fraction in enumerate(traffic.send_fraction.tolist()):
        if traffic.is_off(sensor) or (typical and fraction == 0):
            continue
        share = 1 - (1 - fraction) ** batch if typical else 1.0
        records = round(batch * fraction / share) if typical and share else batch
        yield _Offer(sensor, math.ceil(lengths[sensor]), records, share, never_silent=fraction == 1)
