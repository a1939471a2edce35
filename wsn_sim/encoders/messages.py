"""Messages as real bit strings: packed by the node, and read back by the server."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wsn_sim.arrays import Bools, Bytes, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.errors import InputError
from wsn_sim.wire.bits import int64, number_at, put_number

SILENT = -1
_MOST_FIELD_BITS = 64

# The noise after a message comes from the example `rand` of the C standard.
_NOISE_MULTIPLIER = 1103515245
_NOISE_INCREMENT = 12345
_NOISE_MASK = 0x7FFFFFFF


@dataclass(frozen=True)
class Messages:
    """One bit string for each epoch of a block, most significant bit first."""

    bits: Ints  # (n,): each message's length, or SILENT
    data: Bytes  # (n, width)

    @classmethod
    def from_fields(cls, values: ArrayLike, widths: ArrayLike) -> "Messages":
        """Each row of unsigned integers (n, F), or (n,), in fields of `widths` bits, at most 64 each.

        `widths` is one number, or has one for each field, or has the shape of `values`.

        >>> Messages.from_fields([[5, 1], [0, 0]], [3, 1]).strings()
        ['1011', '0000']
        """
        numbers = np.asarray(values)
        sizes = np.asarray(widths, np.int64)
        if numbers.ndim == 1:
            numbers = numbers[:, None]
            sizes = sizes.reshape(-1, 1)
        if numbers.ndim != 2 or numbers.dtype.kind not in "iub" or numbers.min(initial=0) < 0:
            raise InputError("a message's fields must be whole numbers, none negative.")
        count, fields = numbers.shape
        sizes = np.atleast_2d(sizes)
        has_shape = sizes.ndim == 2 and sizes.shape[0] in (1, count) and sizes.shape[1] in (1, fields)
        if not has_shape or sizes.min(initial=0) < 0 or sizes.max(initial=0) > _MOST_FIELD_BITS:
            raise InputError(f"give a width of 0 to {_MOST_FIELD_BITS} bits for each field.")

        sizes = sizes + np.zeros(fields, np.int64)  # (1, F) or (n, F)
        bits = np.full(count, sizes.sum(axis=1))
        data = np.zeros((count, (bits.max(initial=0) + 7) // 8), np.uint8)
        all_fit = _pack(kernel_input(numbers, np.uint64), kernel_input(sizes, np.int64), data)
        if not all_fit:
            raise InputError("a value is too large for the width of its field.")
        return cls(bits, data)

    @classmethod
    def from_strings(cls, strings: Sequence[str | None]) -> "Messages":
        """From text such as "0110"; None stays silent."""
        if any(text and text.strip("01") for text in strings):
            raise InputError("a message's string may hold only 0 and 1.")
        bits = np.array([SILENT if text is None else len(text) for text in strings], np.int64)
        longest = int(bits.max(initial=0))
        padded = "".join((text or "").ljust(longest, "0") for text in strings)
        digits = np.frombuffer(padded.encode(), np.uint8) - ord("0")
        return cls(bits, np.packbits(digits.reshape(len(strings), longest), axis=1))

    @classmethod
    def silence(cls, epochs: int) -> "Messages":
        return cls(np.full(epochs, SILENT), np.zeros((epochs, 0), np.uint8))

    def strings(self) -> list[str | None]:
        """Each message as text such as "0110", or None for silence."""
        texts = _as_text(self.data)
        return [None if bits == SILENT else text[:bits] for text, bits in zip(texts, self.bits, strict=True)]

    def scattered(self, sends: Bools) -> "Messages":
        """These messages in the epochs that `sends` marks, and silence in the others."""
        bits = np.full(len(sends), SILENT)
        bits[sends] = self.bits
        data = np.zeros((len(sends), self.data.shape[1]), np.uint8)
        data[sends] = self.data
        return Messages(bits, data)

    def received(self, epochs: Ints) -> "Received":
        """What a perfect link delivers."""
        sent = self.bits != SILENT
        return Received(epochs[sent], followed_by_noise(self.data[sent], self.bits[sent]))


@dataclass(frozen=True)
class Received:
    """Messages that reached the server, in order of arrival.

    No lengths come with them, and other bits follow each one as they would in a frame. So a code must
    say where it ends, and cannot carry information in its length for free.
    """

    epochs: Ints  # (n,)
    data: Bytes  # (n, width)

    def __len__(self) -> int:
        return len(self.epochs)

    def fields(self, widths: ArrayLike) -> Ints:
        """The leading unsigned fields (n, F) of each message; (n,) for a single width."""
        sizes = np.asarray(widths, np.int64)
        if sizes.min(initial=0) < 0:
            raise InputError("a field's width cannot be negative.")
        values = np.empty((len(self.data), sizes.size), np.int64)
        _unpack(kernel_input(self.data, np.uint8), kernel_input(sizes.ravel(), np.int64), values)
        return values[:, 0] if sizes.ndim == 0 else values

    def strings(self) -> list[str]:
        """Each message, and the bits that follow it, as text such as "0110"."""
        return _as_text(self.data)


def _as_text(data: Bytes) -> list[str]:
    return [row.tobytes().decode() for row in np.unpackbits(data, axis=1) + ord("0")]


def followed_by_noise(data: Bytes, bits: Ints) -> Bytes:
    """The first bits[i] bits of each row of `data` (n, width), and then noise, in width + 1 bytes."""
    noisy = np.empty((len(data), data.shape[1] + 1), np.uint8)
    _add_noise(kernel_input(data, np.uint8), kernel_input(bits, np.int64), noisy)
    return noisy


@compiled
def _add_noise(data: Bytes, bits: Ints, noisy: Bytes) -> None:
    noise = 1
    for row in range(len(data)):
        whole_bytes = bits[row] >> 3
        spare_bits = bits[row] & 7
        for byte in range(whole_bytes):
            noisy[row, byte] = data[row, byte]
        for byte in range(whole_bytes, noisy.shape[1]):
            noise = (noise * _NOISE_MULTIPLIER + _NOISE_INCREMENT) & _NOISE_MASK
            noisy[row, byte] = noise >> 16 & 0xFF  # its low bits repeat soon
        if spare_bits > 0:
            noise_mask = 0xFF >> spare_bits
            message_part = data[row, whole_bytes] & (0xFF - noise_mask)
            noisy[row, whole_bytes] = message_part | noisy[row, whole_bytes] & noise_mask


@compiled
def _pack(values: Ints, widths: Ints, data: Bytes) -> bool:
    """Returns whether every value fitted its field. `widths` may have one row for all messages."""
    all_fit = True
    for row in range(len(values)):
        message = data[row]
        row_widths = widths[min(row, len(widths) - 1)]
        at = int64(0)
        for field, width in enumerate(row_widths):
            value = values[row, field]
            # A shift by all 64 bits is undefined.
            all_fit &= width == _MOST_FIELD_BITS or value >> np.uint64(width) == 0
            put_number(message, at, width, int64(value))
            at += width
    return all_fit


@compiled
def _unpack(data: Bytes, widths: Ints, values: Ints) -> None:
    for row in range(len(data)):
        message = data[row]
        at = int64(0)
        for field, width in enumerate(widths):
            values[row, field] = number_at(message, at, width)
            at += width
