"""What became of each record."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from struct import Struct
from typing import Any

import numpy as np

from wsn_sim.arrays import Ints

FATES = (
    "delivered",
    "pending",
    "queue full",
    "lost on link",
    "channel busy",
    "collision",
    "gateway busy",
    "out of range",
    "outage",
    "node dead",
    "no route",
    "too old",
    "unsampled",
)
(
    DELIVERED,
    PENDING,
    QUEUE_FULL,
    LOST_ON_LINK,
    CHANNEL_BUSY,
    COLLISION,
    GATEWAY_BUSY,
    OUT_OF_RANGE,
    OUTAGE,
    NODE_DEAD,
    NO_ROUTE,
    TOO_OLD,
    UNSAMPLED,
) = range(len(FATES))


@dataclass(frozen=True)
class Fates:
    """What became of some records, a row each."""

    epoch: Ints
    sensor: Ints
    payload_bits: Ints  # of the sensor's own message; -1 for a heartbeat
    sampled_ticks: Ints
    settled_ticks: Ints
    fate: Ints  # an index into FATES
    hops: Ints  # the links that the record crossed

    def __len__(self) -> int:
        return len(self.epoch)


_COLUMNS = len(fields(Fates))
_pack_row = Struct(f"{_COLUMNS}q").pack


class Ledger:
    """Settled records that have not been collected yet.

    Each is packed into a row of bytes at once. Keeping the objects would cost a tenth of a star's run.
    """

    def __init__(self) -> None:
        self._rows = bytearray()

    def settle(self, records: Iterable[Any], tick: int, fate: int) -> None:
        """`records` are `CarriedRecord`s."""
        for record in records:
            self._rows += _pack_row(
                record.epoch, record.sensor, record.message_bits, record.sampled_tick, tick, fate, record.hops
            )

    def collect(self) -> Fates:
        """Everything settled since the last call."""
        fates = Fates(*np.frombuffer(self._rows, np.int64).reshape(-1, _COLUMNS).T.copy())
        self._rows = bytearray()
        np.copyto(fates.settled_ticks, fates.sampled_ticks, where=fates.fate == UNSAMPLED)
        fates.hops[fates.fate == DELIVERED] += 1  # the last, to the sink
        return fates
