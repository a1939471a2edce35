"""A block of records, as the objects that each sensor's node takes one after another."""

from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from struct import Struct
from typing import Any

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.traffic import CarriedRecord
from wsn_sim.wire import NO_COUNTER, Frame, Records
from wsn_sim.wire.records import NOTHING


class LoneFrame(Frame):
    """A frame that can only ever hold one record. It is that record too, which saves making both."""

    __slots__ = ("epoch", "hops", "message_bits", "sampled_tick", "sensor")
    is_silent = False

    def __init__(
        self,
        sampled_tick: int,
        epoch: int,
        sensor: int,
        message_bits: int,
        payload_bits: int,
        stated: int,
        limit_bytes: int,
        size: int,
        padded_data: bytes,
    ) -> None:
        self.sampled_tick = sampled_tick
        self.epoch = epoch
        self.sensor = sensor
        self.message_bits = message_bits  # -1 for a heartbeat
        self.hops = 0
        self.data = padded_data[:size]
        self.payload_bits = payload_bits
        self.stated = stated
        self.limit_bytes = limit_bytes
        self.counter = NO_COUNTER

    @property
    def records(self) -> tuple[Any]:  # type: ignore[override]
        return (self,)


#: What a node is given for an epoch in which it has something to do.
Sample = LoneFrame | CarriedRecord


class Sampler:
    """Gives each record the tick at which it is sampled, and deals the records out to their sensors."""

    def __init__(self, plan: NetworkPlan, jitter_rng: np.random.Generator) -> None:
        self._plan = plan
        self._timing = plan.topology.timing
        self._jitter_rng = jitter_rng
        self._sensors = plan.topology.deployment.sensors
        self._turns = np.array(plan.topology.turns[: self._sensors])
        self._limit_bytes = np.array(plan.radio.limit_bytes)
        # For each sensor, the epoch in which its latest record's batch is flushed.
        self._last_flushes = np.full(self._sensors, -1)

    def samples(self, epochs: range, records: Records) -> Iterator[tuple[int, Iterator[Sample]]]:
        """Each sensor that has any, with its own."""
        if self._timing.batch > 1:
            if epochs.stop >= self._timing.epochs:  # the last batches leave at their usual turns
                epochs = range(epochs.start, epochs.stop + self._timing.batch - 1)
            records = self._with_flushes(epochs, records)
        # Silent epochs have their draws too, so that a record's time does not depend on what else is sent.
        draws = self._jitter_rng.random((len(epochs), self._sensors))
        delays = draws[records.epochs - epochs.start, records.sensors] * self._plan.jitter_ticks
        ticks = records.epochs * self._timing.period_ticks + delays.astype(np.int64)

        is_shared = self._plan.frame_format.records.shared_frames
        samples_in = self._as_records(ticks, records) if is_shared else self._as_frames(ticks, records)
        bounds = [0, *np.cumsum(np.bincount(records.sensors)).tolist()]
        for sensor, (start, stop) in enumerate(pairwise(bounds)):
            if stop > start:
                yield sensor, samples_in(slice(start, stop))

    def _with_flushes(self, epochs: range, records: Records) -> Records:
        """Add a silent record wherever a sensor has a batch to flush, and nothing new to put in it."""
        flushes = records.epochs + (self._turns[records.sensors] - records.epochs) % self._timing.batch
        flushers = np.concatenate([np.arange(self._sensors), records.sensors])
        flushes = np.concatenate([self._last_flushes, flushes])
        np.maximum.at(self._last_flushes, flushers, flushes)

        # A sensor and an epoch as one number, which sorts as the records do.
        is_due = (epochs.start <= flushes) & (flushes < epochs.stop)
        record_keys = records.sensors * epochs.stop + records.epochs
        keys = np.union1d(record_keys, flushers[is_due] * epochs.stop + flushes[is_due])
        sensors, all_epochs = np.divmod(keys, epochs.stop)
        bits = np.full(len(keys), NOTHING)
        payload_bits = bits.copy()
        data = np.zeros((len(keys), records.data.shape[1]), np.uint8)
        rows = np.searchsorted(keys, record_keys)
        bits[rows] = records.bits
        payload_bits[rows] = records.payload_bits
        data[rows] = records.data
        return Records(all_epochs, sensors, bits, payload_bits, data)

    def _as_records(self, ticks: Ints, records: Records) -> Callable[[slice], Iterator[Sample]]:
        message_bits = records.payload_bits.tolist()
        made = list(
            map(
                CarriedRecord,
                ticks.tolist(),
                records.epochs.tolist(),
                records.sensors.tolist(),
                message_bits,
                records.values(),
                records.bits.tolist(),
                message_bits,
            )
        )
        return lambda rows: iter(made[rows])

    def _as_frames(self, ticks: Ints, records: Records) -> Callable[[slice], Iterator[Sample]]:
        """Each stays a packed row until its node needs it, since a block of objects would fill the caches."""
        frames = self._plan.writer.lone_frames(records)
        numbers = [
            ticks,
            records.epochs,
            records.sensors,
            records.payload_bits,
            records.payload_bits.clip(0),
            frames.stated,
            self._limit_bytes[records.sensors],
            frames.sizes,
        ]
        packed = np.hstack([np.stack(numbers, axis=1, dtype=np.int64).view(np.uint8), frames.data])
        unpack = Struct(f"={len(numbers)}q{frames.data.shape[1]}s").iter_unpack
        return lambda rows: starmap(LoneFrame, unpack(packed[rows].data))
