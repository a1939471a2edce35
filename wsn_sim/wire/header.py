"""A frame's header says whose it is and which epoch, wherever the link layer and the arrival time do not.

The header is one little-endian number. From its lowest bit:

4 bits   the low bits of the newest epoch in the frame
1 bit    WHOLE_BATCH; or, where the link layer counts frames and so there are no batches, IS_HEARTBEAT
3 bits   001, which marks the frame as ours
         the origin's number, only where relays forward frames unchanged
1 bit    the open roster flag, only where relays pack or sum
         further bits of the epoch, to the end of the header
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Bytes, Ints
from wsn_sim.errors import InputError
from wsn_sim.wire.packets import Frames

# First bytes from 0x10 to 0x3F are "not a LoWPAN frame" to every other protocol on the channel.
_MARK = 0x20
_MARK_MASK = 0xE0
WHOLE_BATCH = IS_HEARTBEAT = 0x10
_LOW_EPOCH_BITS = 4
_LOW_EPOCH_MASK = 0x0F
_ORIGIN_SHIFT = 8
_MOST_BITS = 55  # so that a stated header, and a fragment's mark beside it, fit a signed 64-bit number

# The bytes of an explicit header after the first: the origin's link address, and the rest of the epoch.
_EXPLICIT_ADDRESS_MASK = 0xFFFF
_EXPLICIT_EPOCH_SHIFT = 24


class Headers(NamedTuple):
    """What each of some frames' headers says. The other columns mean nothing where `is_ours` is False."""

    is_ours: Bools
    origins: Ints
    newest_epochs: Ints
    is_flagged: Bools  # WHOLE_BATCH or IS_HEARTBEAT
    is_open: Bools


@dataclass(frozen=True)
class Header:
    """The layout of a network's headers.

    An explicit header stands for the user's own protocol. It has the size that they set, and is not read.
    Instead the number above, with the whole epoch in it, travels beside the frame's bytes as `stated`.
    """

    size_bytes: int
    is_explicit: bool
    origin_bits: int | None  # None where the link layer's sender is the origin
    has_open_flag: bool

    @classmethod
    def smallest(cls, origin_bits: int | None, has_open_flag: bool, oldest_epochs: int) -> "Header":
        """The default: as few bytes as name the epoch of a frame that is up to `oldest_epochs` old."""
        for size_bytes in range(1, _MOST_BITS // 8 + 1):
            header = cls(size_bytes, False, origin_bits, has_open_flag)
            if header.epoch_bits >= max(oldest_epochs.bit_length(), _LOW_EPOCH_BITS):
                return header
        raise InputError(f"A frame could be {oldest_epochs:,} epochs old, which no header can say.")

    @property
    def open_flag(self) -> int:
        return self.has_open_flag << (_ORIGIN_SHIFT + (self.origin_bits or 0))

    @property
    def high_epoch_shift(self) -> int:
        return _ORIGIN_SHIFT + (self.origin_bits or 0) + self.has_open_flag

    @property
    def epoch_bits(self) -> int:
        """A frame's epoch is read rightly while the frame is less than 2**epoch_bits epochs old."""
        bits = _MOST_BITS if self.is_explicit else 8 * self.size_bytes
        return _LOW_EPOCH_BITS + bits - self.high_epoch_shift

    def read(self, frames: Frames, period_ticks: int) -> Headers:
        numbers = self._numbers(frames)
        origins = frames.senders
        if self.origin_bits is not None:
            origins = numbers >> _ORIGIN_SHIFT & (1 << self.origin_bits) - 1

        # No frame comes before its epoch starts, so its epoch is the latest so far that ends in these bits.
        last_bits = numbers >> self.high_epoch_shift << _LOW_EPOCH_BITS | numbers & _LOW_EPOCH_MASK
        arrival_epochs = frames.arrived_ticks // period_ticks
        ages = (arrival_epochs - last_bits) & (1 << self.epoch_bits) - 1
        newest_epochs = arrival_epochs - ages

        is_marked = numbers & _MARK_MASK == _MARK
        return Headers(
            is_ours=is_marked & (frames.sizes >= self.size_bytes) & (newest_epochs >= 0),
            origins=origins,
            newest_epochs=newest_epochs,
            is_flagged=numbers & WHOLE_BATCH != 0,
            is_open=numbers & self.open_flag != 0,
        )

    def _numbers(self, frames: Frames) -> Ints:
        if frames.stated is not None:
            return frames.stated
        data = np.concatenate([frames.data, np.zeros(self.size_bytes, np.uint8)])
        starts = frames.starts
        numbers = np.zeros(len(frames), np.int64)
        for place in range(self.size_bytes):
            numbers |= data[starts + place].astype(np.int64) << 8 * place
        return numbers


class HeaderWriter:
    """Writes one layout of header. One is written for every frame, so the layout is worked out once."""

    def __init__(self, header: Header) -> None:
        self._size_bytes = header.size_bytes
        self._is_explicit = header.is_explicit
        self._size_mask = (1 << 8 * header.size_bytes) - 1
        self._origin_unit = 0 if header.origin_bits is None else 1 << _ORIGIN_SHIFT
        self._high_epoch_shift = header.high_epoch_shift

    def write(self, origin: int, newest_epoch: int, flags: int) -> tuple[bytes, int]:
        """The bytes that go on air, and what is stated beside them."""
        on_air, stated = self._numbers(origin, newest_epoch, flags)
        return (on_air & self._size_mask).to_bytes(self._size_bytes, "little"), stated

    def write_all(self, origins: Ints, newest_epochs: Ints, flags: Ints) -> tuple[Bytes, Ints]:
        """The same for n frames. The bytes are (n, size_bytes)."""
        on_air, stated = self._numbers(origins, newest_epochs, flags)
        low_bytes = on_air.astype("<i8")[:, None].view(np.uint8)[:, : self._size_bytes]
        return np.pad(low_bytes, ((0, 0), (0, self._size_bytes - low_bytes.shape[1]))), stated

    def _numbers(self, origin: Any, newest_epoch: Any, flags: Any) -> tuple[Any, Any]:
        """What goes on air and what is stated, for integers or arrays of them."""
        first_byte = _MARK | flags | newest_epoch & _LOW_EPOCH_MASK
        high_epoch = newest_epoch >> _LOW_EPOCH_BITS
        number = first_byte | origin * self._origin_unit | high_epoch << self._high_epoch_shift
        if not self._is_explicit:
            return number, 0 * number
        address = origin + 1 & _EXPLICIT_ADDRESS_MASK
        return first_byte & 0xFF | address << _ORIGIN_SHIFT | high_epoch << _EXPLICIT_EPOCH_SHIFT, number
