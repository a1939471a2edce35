"""The node at which records are delivered, and which keeps every frame for the server."""

from random import Random
from struct import Struct

import numpy as np
import simpy

from wsn_sim.network.fates import DELIVERED, NODE_DEAD, TOO_OLD, Ledger
from wsn_sim.network.meter import Meter
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.station import Station
from wsn_sim.wire import Frame, Frames

_COLUMNS = 5
_pack_row = Struct(f"{_COLUMNS}q").pack


class Sink(Station):
    def __init__(self, env: simpy.Environment, rng: Random, plan: NetworkPlan, ledger: Ledger) -> None:
        timing = plan.topology.timing
        super().__init__(env, plan.topology.deployment.sink, rng, Meter(timing.epochs_end_ticks))
        self._ledger = ledger
        self._period_ticks = timing.period_ticks
        self._header_is_stated = plan.frame_format.header_bytes is not None
        self._is_counted = plan.frame_format.records.counted
        # A header holds the low bits of an epoch, so it cannot name one that is this many ago.
        self._too_old_epochs = 2**plan.frame_format.header.epoch_bits
        # What has arrived since `collect`: the bytes end to end, and a packed row for each piece.
        self._data = bytearray()
        self._rows = bytearray()

    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None:
        if self.died_at is not None:
            if whole is not None:
                self._ledger.settle(whole.records, now, NODE_DEAD)
            return
        if whole is not None:
            records = whole.records
            # The header is sized for the planned routes at their worst. Should detours take longer still,
            # the last hop gives the frame up, so that it is never taken for one of a later epoch.
            if now // self._period_ticks - records[0].epoch >= self._too_old_epochs:
                self._ledger.settle(records, now, TOO_OLD)
                return
            self._ledger.settle(records, now, DELIVERED)
        self._data += piece.data
        self._rows += _pack_row(now, sender, len(piece.data), piece.stated, piece.counter)

    def collect(self) -> Frames:
        """The frames and fragments received since the last call, in order."""
        arrived_ticks, senders, sizes, stated, counters = (
            np.frombuffer(self._rows, np.int64).reshape(-1, _COLUMNS).T.copy()
        )
        data = np.frombuffer(self._data, np.uint8)
        self._data = bytearray()
        self._rows = bytearray()
        return Frames(
            arrived_ticks,
            senders,
            sizes,
            data,
            stated=stated if self._header_is_stated else None,
            counters=counters if self._is_counted else None,
        )
