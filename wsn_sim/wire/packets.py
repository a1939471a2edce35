"""What the writer takes and makes, and what the reader takes and makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from wsn_sim.arrays import Bools, Bytes, Ints
from wsn_sim.errors import InputError

FRAGMENT_HEADER_BYTES = 3
#: The link layer's count of a node's frames starts at 0, and comes round after this many, as LoRaWAN's does.
FRAME_COUNTS = 2**16
NO_COUNTER = -1


class Record(Protocol):
    """One sensor's bits for one epoch. Each contributor to a sum has the sum's bits in place of its own."""

    @property
    def epoch(self) -> int: ...

    @property
    def sensor(self) -> int: ...

    @property
    def value(self) -> int:
        """The bit string as a number."""

    @property
    def bits(self) -> int:
        """Its length."""

    @property
    def payload_bits(self) -> int:
        """The length of its message, or -1 for a heartbeat."""


@dataclass(slots=True, eq=False)
class Frame:
    """A frame as its node made it, or one fragment of a frame."""

    records: Sequence[Any]  # the very Records that the writer was given, newest first. A fragment has none
    data: bytes  # all that follows the radio's own headers
    payload_bits: int  # how many of those bits are messages
    stated: int  # what the user's own protocol says of the frame: see Header. 0 with the default header
    limit_bytes: int  # a longer frame goes in fragments
    counter: int = NO_COUNTER  # set as it is sent, by a link layer that counts frames

    def piece_sizes(self) -> list[int]:
        """The bytes of each transmission that carries the frame over one hop."""
        size = len(self.data)
        if size <= self.limit_bytes:
            return [size]
        room = self.limit_bytes - FRAGMENT_HEADER_BYTES
        return [FRAGMENT_HEADER_BYTES + min(room, size - start) for start in range(0, size, room)]


@dataclass(frozen=True, eq=False)
class Frames:
    """The frames and fragments that the sink received, a row each, in order of arrival."""

    arrived_ticks: Ints
    senders: Ints  # the node at the other end of the last hop, as the link layer names it
    sizes: Ints  # in bytes
    data: Bytes  # all of their bytes, end to end
    stated: Ints | None = None  # only with an explicit header_bytes
    counters: Ints | None = None  # only where the link layer's count of frames stands in for tags

    def __post_init__(self) -> None:
        columns = [self.arrived_ticks, self.senders, self.sizes]
        columns += [column for column in (self.stated, self.counters) if column is not None]
        fits = (
            all(column.shape == (len(self),) for column in columns)
            and 0 <= self.sizes.min(initial=0) <= self.sizes.max(initial=0) <= self.data.size
            and self.data.shape == (self.sizes.sum(),)
        )
        if not fits:
            raise InputError("Each frame needs one arrival time, one sender, and a size that fits its bytes.")

    @classmethod
    def of(
        cls,
        payloads: Sequence[bytes],
        arrived_ticks: ArrayLike,
        senders: ArrayLike,
        stated: ArrayLike | None = None,
        counters: ArrayLike | None = None,
    ) -> "Frames":
        return cls(
            arrived_ticks=np.asarray(arrived_ticks, np.int64),
            senders=np.asarray(senders, np.int64),
            sizes=np.fromiter(map(len, payloads), np.int64, len(payloads)),
            data=np.frombuffer(b"".join(payloads), np.uint8),
            stated=None if stated is None else np.asarray(stated, np.int64),
            counters=None if counters is None else np.asarray(counters, np.int64),
        )

    @classmethod
    def joined(cls, parts: Sequence["Frames"]) -> "Frames":
        """One table after another."""
        if not parts:
            return cls.of([], [], [])
        stated = [part.stated for part in parts if part.stated is not None]
        counters = [part.counters for part in parts if part.counters is not None]
        return cls(
            arrived_ticks=np.concatenate([part.arrived_ticks for part in parts]),
            senders=np.concatenate([part.senders for part in parts]),
            sizes=np.concatenate([part.sizes for part in parts]),
            data=np.concatenate([part.data for part in parts]),
            stated=np.concatenate(stated) if stated else None,
            counters=np.concatenate(counters) if counters else None,
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> Ints:
        """Where each row's bytes begin in `data`."""
        return np.cumsum(self.sizes) - self.sizes

    def payloads(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:stop] for start, stop in pairwise([*self.starts.tolist(), len(data)])]


@dataclass(frozen=True, eq=False)
class Heard:
    """The records and sums that some frames held, a row each, in order of arrival."""

    arrived_ticks: Ints
    epoch: Ints
    sensor: Ints  # of a sum, its first contributor
    tag: Ints  # 0 for a heartbeat, and for a sensor with no tag. Where frames are counted, 1 for any message
    counter: Ints  # of its frame, where that stands in for the tag; or else NO_COUNTER
    has_message: Bools  # False for a heartbeat
    contributors: Ints  # 1, or how many messages were added up
    bits: Ints  # the message's length. One that runs to the end of its frame includes the padding
    data: Bytes  # (n, width): the message, and then zeros

    def __len__(self) -> int:
        return len(self.epoch)


class Summand(NamedTuple):
    """What a summing relay adds: a bit string as a number, and how many sensors' messages it already sums."""

    value: int
    bits: int
    contributors: int
