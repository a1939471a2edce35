"""A node that gathers records into frames: its own in batches, and its children's if it packs or sums."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

import simpy

from wsn_sim.network.fates import Ledger
from wsn_sim.network.node import Node
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.radios.base import Radio
from wsn_sim.network.samples import Sample
from wsn_sim.network.sleeping import NEVER
from wsn_sim.network.traffic import CarriedRecord
from wsn_sim.wire import Frame, Summand


class GatheringNode(Node):
    """A record goes from the samples through the batch and, at a packing relay, the hold, into the queue."""

    __slots__ = ("_batch", "_batch_size", "_held", "_packs", "_release_at", "_sums", "_turn")

    def __init__(
        self, env: simpy.Environment, index: int, rng: Random, plan: NetworkPlan, radio: Radio, ledger: Ledger
    ) -> None:
        super().__init__(env, index, rng, plan, radio, ledger)
        self._packs = plan.frame_format.packs
        self._sums = plan.frame_format.sums
        self._batch_size = plan.topology.timing.batch
        self._turn = plan.topology.turns[index]
        self._batch: list[CarriedRecord] = []
        self._held: list[CarriedRecord] = []
        self._release_at = NEVER

    def catch_up(self, tick: int) -> None:
        while (now := self._due_at) <= tick:
            if self._next_sample.sampled_tick == now:
                self._add_to_batch(self._take_sample(), now)
            else:
                self._release(now)
            self._due_at = min(self._next_sample.sampled_tick, self._release_at)

    def _add_to_batch(self, record: CarriedRecord, now: int) -> None:
        if not record.is_silent:
            self._batch.append(record)
        if self._batch and record.epoch % self._batch_size == self._turn:
            if self.relays and self._packs:
                self._hold(self._batch, record.epoch, now)
            else:
                self._enqueue_records(self._batch, now)
            self._batch = []

    def _relay(self, frame: Frame, now: int) -> None:
        if not self._packs:
            self._enqueue(frame, now)
            return
        # Frames start with their newest epoch. A batch may have been flushed some silent epochs later.
        newest = frame.records[0]
        silent_epochs = (self._plan.topology.turns[newest.sensor] - newest.epoch) % self._batch_size
        self._hold(frame.records, newest.epoch + silent_epochs, now)

    def _hold(self, records: Sequence[CarriedRecord], flush_epoch: int, now: int) -> None:
        if not self._held:
            self._release_at = max(now, self._radio.release_tick(self, flush_epoch, now))
            self._due_at = min(self._due_at, self._release_at)
        self._held += records

    def _release(self, now: int) -> None:
        if self._sums:
            self._add_up(self._held)
        self._enqueue_records(self._held, now)
        self._held = []
        self._release_at = NEVER

    def _add_up(self, records: list[CarriedRecord]) -> None:
        """Join the records of each epoch in one sum."""
        combine = self._plan.traffic.combine
        assert combine is not None
        by_epoch: dict[int, list[CarriedRecord]] = defaultdict(list)
        for record in records:
            by_epoch[record.epoch].append(record)
        for group in by_epoch.values():
            # Equal sums of different sensors are different parts, so parts are told apart by identity.
            payloads = [record.total or Summand(record.value, record.bits, 1) for record in group]
            parts = {id(payload): payload for payload in payloads}
            if len(parts) > 1:
                total = Summand(*combine(list(parts.values())))
                for record in group:
                    record.total = total
                    record.value = total.value
                    record.bits = record.payload_bits = total.bits

    def _enqueue_records(self, records: list[CarriedRecord], now: int) -> None:
        for frame in self._plan.writer.frames(self.index, records, self._radio.limit_bytes[self.index]):
            self._enqueue(frame, now)

    def give_up_records(self) -> list[Sample]:
        records = [*self._held, *self._batch, *super().give_up_records()]
        self._held = []
        self._batch = []
        self._release_at = NEVER
        return records
