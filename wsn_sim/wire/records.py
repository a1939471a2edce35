"""A record is one sensor's bits for one epoch: a sequence tag, a length where one is needed, and a message.

tag      as wide as the sensor's `tag_bits`. HEARTBEAT ends the record: the sensor only says that it lives.
length   only where nothing else says where the message ends: 0 for the sensor's usual length, or else
         1 and the length n as an Exp-Golomb code (n + 1 in binary, after one zero fewer than it has digits).
message  the encoder's bits.

Where the link layer counts frames, and each holds one record, that count does the work of the tags. There are
then none, and a heartbeat is a record of no bits, which its frame's header marks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import rshift
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Bytes, Floats, Ints, kernel_input
from wsn_sim.compiling import inner
from wsn_sim.errors import InputError
from wsn_sim.wire.bits import bit_at, bit_lengths, copy_bits, number_at, put_numbers, zeros_at
from wsn_sim.wire.ends import MessageEnds, message_end, side_by_side

HEARTBEAT = 0
NOTHING = -1  # as a length: there is no such record or message
NO_ENDS = -1  # as a first state: the sensor has no MessageEnds
_MOST_TAG_BITS = 32
_MOST_LENGTH_ZEROS = 31  # so that a length field fits in 64 bits. The message would be 512 MB


@dataclass(frozen=True, eq=False)
class Records:
    """Some sensors' records, a row each."""

    epochs: Ints
    sensors: Ints
    bits: Ints
    payload_bits: Ints  # the length of the message, or NOTHING for a heartbeat
    data: Bytes  # (n, width): the record, and then zeros

    def __len__(self) -> int:
        return len(self.epochs)

    def of_sensor(self, sensor: int) -> "Records":
        own = self.sensors == sensor
        return Records(
            self.epochs[own], self.sensors[own], self.bits[own], self.payload_bits[own], self.data[own]
        )

    def values(self) -> list[int]:
        """The bit strings as numbers, which is how a FrameWriter takes them."""
        width = self.data.shape[1]
        strings = self.data.view(f"V{width}")[:, 0].tolist()
        padding = 8 * width - self.bits
        return list(map(rshift, map(int.from_bytes, strings), padding.tolist()))


@dataclass(frozen=True, eq=False)
class RecordFormat:
    """How each of K sensors' records is laid out."""

    tag_bits: Ints  # (K,)
    ends: MessageEnds  # of all sensors, side by side
    first_states: Ints  # (K,): where each sensor starts in `ends`, or NO_ENDS
    usual_bits: Ints  # (K,): the message length that costs least to state
    shared_frames: bool  # whether a frame can hold several records. If not, its own end ends the message
    counted: bool = False  # whether the link layer's count of frames stands in for tags

    def __post_init__(self) -> None:
        # The compiled reader trusts these tables, and they may come from a file.
        fits = (
            self.tag_bits.shape == self.first_states.shape == self.usual_bits.shape == (self.sensors,)
            and ((self.tag_bits >= 0) & (self.tag_bits <= _MOST_TAG_BITS)).all()
            and ((self.first_states >= NO_ENDS) & (self.first_states < len(self.ends.skips))).all()
            and (self.usual_bits >= 0).all()
            and not (self.counted and (self.shared_frames or self.tag_bits.any()))
        )
        if not fits:
            raise InputError("The tables that describe the sensors' records do not fit together.")

    @classmethod
    def of(
        cls,
        ends: Sequence[MessageEnds | None],
        tag_bits: int | Ints = 0,
        usual_bits: int | Ints = 0,
        shared_frames: bool = False,
        link_counts_frames: bool = False,
    ) -> "RecordFormat":
        """From each sensor's MessageEnds. Sensors that are given the same object share its table."""
        distinct = list(dict.fromkeys(each for each in ends if each is not None))
        table, first_states = side_by_side(distinct)
        first_state_of = dict(zip([None, *distinct], [NO_ENDS, *first_states], strict=True))
        counted = link_counts_frames and not shared_frames and bool(np.any(tag_bits))
        return cls(
            tag_bits=np.full(len(ends), 0 if counted else tag_bits, np.int64),
            ends=table,
            first_states=np.array([first_state_of[each] for each in ends], np.int64),
            usual_bits=np.full(len(ends), usual_bits, np.int64),
            shared_frames=shared_frames,
            counted=counted,
        )

    @property
    def sensors(self) -> int:
        return len(self.tag_bits)

    def longest_bits(self, message_bits: Ints) -> Ints:
        """Each sensor's longest record, from its longest message (K,)."""
        longest = np.asarray(message_bits, np.int64)
        # Where the longest message is the usual one, the next shorter has a longer length field.
        candidates = np.stack([longest, np.maximum(longest - 1, 0)])
        length_bits = self._length_fields(np.arange(self.sensors), candidates).widths
        return self.tag_bits + (length_bits + candidates).max(axis=0)

    def mean_bits(self, message_bits: Floats) -> Floats:
        """Each sensor's mean record, from its mean message (K,). Exact but for lengths that vary."""
        mean = np.asarray(message_bits, float)
        # A mean other than the usual length shows that lengths vary. Each is then taken to be spelt out.
        typical = np.where(mean < self.usual_bits, np.floor(mean), np.ceil(mean)).astype(np.int64)
        return self.tag_bits + self._length_fields(np.arange(self.sensors), typical).widths + mean

    def write(self, epochs: Ints, sensors: Ints, tags: Ints, message_bits: Ints, messages: Bytes) -> Records:
        """A record for each row of `messages` (n, width). One of NOTHING bits is a heartbeat."""
        has_message = message_bits != NOTHING
        tag_bits = self.tag_bits[sensors]
        tags = np.where(has_message, tags, HEARTBEAT)
        if not self.counted:
            _check_tags(tags, tag_bits, has_message)
        if message_bits.max(initial=0) > 8 * messages.shape[1]:
            raise ValueError("A message is longer than its bytes.")

        length = self._length_fields(sensors, message_bits)
        prefix_bits = tag_bits + length.widths
        bits = prefix_bits + np.maximum(message_bits, 0)
        width = (int(bits.max(initial=1)) + 7) // 8
        data = np.zeros((len(bits), width), np.uint8)
        rows = np.arange(len(bits))
        starts = 8 * width * rows
        put_numbers(tags, tag_bits, data, starts)
        put_numbers(length.values, length.widths, data, starts + tag_bits)
        copy_bits(messages, 8 * messages.shape[1] * rows, message_bits, data, starts + prefix_bits)
        return Records(epochs, sensors, bits, message_bits, data)

    def _length_fields(self, sensors: Ints, message_bits: Ints) -> "_Fields":
        stated = self.shared_frames & (self.first_states[sensors] == NO_ENDS) & (message_bits != NOTHING)
        unusual = stated & (message_bits != self.usual_bits[sensors])
        fields = _Fields(values=np.zeros(stated.shape, np.int64), widths=stated.astype(np.int64))
        code = message_bits[unusual] + 1
        code_bits = 2 * bit_lengths(code) - 1
        fields.values[unusual] = 1 << code_bits | code
        fields.widths[unusual] = 1 + code_bits
        return fields

    def tables(self) -> "RecordTables":
        return RecordTables(
            tag_bits=kernel_input(self.tag_bits, np.int64),
            skips=kernel_input(self.ends.skips, np.int32),
            branches=kernel_input(self.ends.branches, np.int32),
            first_states=kernel_input(self.first_states, np.int64),
            usual_bits=kernel_input(self.usual_bits, np.int64),
            shared_frames=bool(self.shared_frames),
            counted=bool(self.counted),
        )


class _Fields(NamedTuple):
    values: Ints
    widths: Ints


def _check_tags(tags: Ints, tag_bits: Ints, has_message: Bools) -> None:
    """A reader would take any of these for something else."""
    tagged = tag_bits > 0
    if not (tagged | has_message).all():
        raise ValueError("A sensor with no tag cannot send a heartbeat.")
    if (tagged & has_message & ((tags == HEARTBEAT) | (tags >> tag_bits != 0))).any():
        raise ValueError("A message's tag must fit its field, and cannot be that of a heartbeat.")


class RecordTables(NamedTuple):
    """A RecordFormat as compiled code takes it."""

    tag_bits: Ints
    skips: Ints
    branches: Ints
    first_states: Ints
    usual_bits: Ints
    shared_frames: bool
    counted: bool


@inner
def read_record(tables: RecordTables, sensor: int, data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The tag of the record at bit `at`, the bit at which its message starts, and the bit after it.

    The last is beyond `end`, the end of the frame, if the record is cut short or malformed.
    """
    tag = number_at(data, at, tables.tag_bits[sensor])
    at += tables.tag_bits[sensor]
    if tables.tag_bits[sensor] > 0 and tag == HEARTBEAT:
        return tag, at, at
    state = tables.first_states[sensor]
    if state != NO_ENDS:
        return tag, at, message_end(tables.skips, tables.branches, state, data, at, end)
    if not tables.shared_frames:
        return tag, at, max(at, end)

    is_usual = bit_at(data, at) == 0
    at += 1
    if is_usual:
        return tag, at, at + tables.usual_bits[sensor]
    zeros = zeros_at(data, at, end)
    if zeros > _MOST_LENGTH_ZEROS:
        return tag, at, end + 1
    code = number_at(data, at + zeros, zeros + 1)
    at += 2 * zeros + 1
    return tag, at, at + max(code - 1, 0)
