from dataclasses import dataclass, replace
from itertools import groupby
from random import Random

import numpy as np
import pytest

from wsn_sim.errors import InputError
from wsn_sim.wire import (
    Fragmenter,
    FrameFormat,
    FrameReader,
    Frames,
    FrameWriter,
    MessageEnds,
    RecordFormat,
    bits,
    shares_frames,
)
from wsn_sim.wire.reader import _read_bodies

PERIOD = 1000
# Ones up to the first zero, and then two more bits.
UNARY = MessageEnds(np.array([0, 2]), np.array([[1, 0], [-1, -1]]))
USUAL_BITS = 6


@dataclass
class Record:
    epoch: int
    sensor: int
    value: int
    bits: int
    payload_bits: int
    tag: int = 0
    message: str | None = None


def record(epoch, sensor, text):
    return Record(epoch, sensor, int(text or "0", 2), len(text), len(text), message=text)


def as_text(data):
    return "".join(f"{byte:08b}" for byte in data)


def random_text(rng, length):
    return "".join(rng.choices("01", k=length))


def rows_of(heard):
    """(epoch, sensor, tag, contributors, message) for each row."""
    messages = [
        as_text(data)[:length] if has_message else None
        for data, length, has_message in zip(heard.data, heard.bits, heard.has_message, strict=True)
    ]
    columns = heard.epoch, heard.sensor, heard.tag, heard.contributors
    return list(zip(*(column.tolist() for column in columns), messages, strict=True))


def star(sensors=1, message_bits=8, **settings):
    shared = shares_frames(
        settings.get("batch", 1), settings.get("relay", "forward"), settings.get("relayed")
    )
    records = RecordFormat.of([MessageEnds.fixed(message_bits)] * sensors, shared_frames=bool(shared))
    return FrameFormat(records, PERIOD, np.array([sensors] * sensors + [-1]), **settings)


def received(format, pieces, tick, sender=0):
    stated = None if format.header_bytes is None else [piece.stated for piece in pieces]
    return Frames.of([piece.data for piece in pieces], [tick] * len(pieces), [sender] * len(pieces), stated)


class RandomNetwork:
    """A seeded format with every kind of sensor, and the frames of one of its nodes."""

    def __init__(self, seed):
        self.rng = rng = Random(seed)
        self.sensors = rng.choice([1, 2, 5, 19, 40])
        nodes = self.sensors + rng.randrange(3)
        relay = rng.choice(["forward", "pack", "sum"])
        relayed = rng.random() < 0.8
        batch = rng.choice([1, 1, 3, 6])
        self.parents = [rng.randint(i + 1, min(i + 3, nodes)) if relayed else nodes for i in range(nodes)]
        self.parents.append(-1)
        self.kinds = rng.choices([0, 1, 8, 13, 70, "unary", "unknown"], k=self.sensors)
        self.tag_bits = rng.choices([0] if relay == "sum" else [0, 3], k=self.sensors)
        ends = {kind: MessageEnds.fixed(kind) for kind in (0, 1, 8, 13, 70)} | {"unary": UNARY}
        self.shared = batch > 1 or (relayed and relay != "forward")
        self.format = FrameFormat(
            RecordFormat.of([*map(ends.get, self.kinds)], np.array(self.tag_bits), USUAL_BITS, self.shared),
            PERIOD,
            np.array(self.parents),
            batch,
            relay,
            relayed,
            oldest_epochs=rng.choice([0, 15, 16, 3000, 10**6]),
            header_bytes=rng.choice([None, None, None, 0, 1, 5, 14]),
            sum_bits=9 + np.arange(self.sensors + 1),
        )
        self.packs = relayed and relay != "forward"
        self.sums = relayed and relay == "sum"
        self.node = rng.randrange(nodes if self.packs else self.sensors)
        self.sender = rng.randrange(nodes) if relayed and not self.packs else self.node
        self.records = self._records()
        self.limit = rng.choice([5, 11, 30, 116])
        self.frames = FrameWriter(self.format).frames(self.node, self.records, self.limit)

    def members(self, node):
        def is_behind(other):
            return other == node or (self.packs and other >= 0 and is_behind(self.parents[other]))

        return [sensor for sensor in range(self.sensors) if is_behind(sensor)]

    def _message(self, kind):
        rng = self.rng
        if kind == "unary":
            return "1" * rng.randrange(12) + "0" + random_text(rng, 2)
        return random_text(rng, rng.choice([USUAL_BITS, rng.randrange(90)]) if kind == "unknown" else kind)

    def _records(self):
        rng = self.rng
        speakers = self.members(self.node)
        if self.packs and (not speakers or rng.random() < 0.3):
            speakers = range(self.sensors)
        epochs = self.format.batch + self.packs * rng.randrange(3)
        first = rng.choice([0, rng.randrange(10**7)])
        share = rng.choice([0.1, 0.6, 1])
        cells = [(row, k) for row in range(epochs) for k in speakers if rng.random() < share]
        cells = cells or [(0, speakers[0])]

        shape = epochs, self.sensors
        tags = np.array([rng.randint(1, 7) for _ in range(epochs * self.sensors)]).reshape(shape)
        lengths = np.full(shape, -1)
        # Whatever follows a message in its bytes must not be sent.
        data = np.full((*shape, 12), 255, np.uint8)
        messages = {}
        for cell in cells:
            if not self.tag_bits[cell[1]] or rng.random() < 0.8:
                messages[cell] = text = self._message(self.kinds[cell[1]])
                lengths[cell] = len(text)
                data[cell] = list(int(text.ljust(96, "1"), 2).to_bytes(12))
        rows, sensors = np.array(cells).T
        lengths = lengths[rows, sensors]
        written = self.format.records.write(
            first + rows, sensors, tags[rows, sensors], lengths, data[rows, sensors]
        )
        assert np.array_equal(written.payload_bits, lengths)
        longest = np.zeros(self.sensors, int)
        np.maximum.at(longest, sensors, lengths)
        assert (written.bits <= self.format.records.longest_bits(longest)[sensors]).all()

        self.written = written
        columns = written.epochs.tolist(), sensors.tolist(), written.values(), written.bits.tolist()
        records = list(map(Record, *columns, lengths.tolist()))
        for cell, each in zip(cells, records, strict=True):
            each.message = messages.get(cell)
            each.tag = int(tags[cell]) if self.tag_bits[each.sensor] and cell in messages else 0
        return self._summed(records) if self.sums else records

    def _summed(self, records):
        summed = []
        for epoch, same_epoch in groupby(records, lambda each: each.epoch):
            group = list(same_epoch)
            text = random_text(self.rng, 9 + len(group))
            summed += group if len(group) == 1 else [record(epoch, each.sensor, text) for each in group]
        return summed

    def arrival(self, frame):
        age = self.rng.choice([0, self.format.oldest_epochs])
        return (frame.records[0].epoch + age) * PERIOD + self.rng.choice([0, PERIOD - 1])

    def expected(self, frame):
        rows = []
        for _, same_epoch in groupby(frame.records, lambda each: each.epoch):
            group = list(same_epoch)
            contributors = len(group) if self.sums else 1
            rows += [(r.epoch, r.sensor, r.tag, contributors, r.message) for r in group[::contributors]]
        epoch, sensor, tag, contributors, message = rows[0]
        if self.kinds[sensor] == "unknown" and not self.shared and message is not None:
            padding = "0" * (-frame.records[0].bits % 8)
            return [(epoch, sensor, tag, contributors, message + padding)]
        return rows


def read_by_the_manual(network, data, tick):
    """A frame with the default header, read as docs/frames.md says, with none of the package's code."""
    format = network.format
    names_origin = format.relayed and format.relay == "forward"
    origin_bits = (network.sensors - 1).bit_length() if names_origin else 0
    further_epoch_bits = max(format.oldest_epochs.bit_length() - 4, 0)
    size = 1 + -(-(origin_bits + network.packs + further_epoch_bits) // 8)
    assert data[0] >> 5 == 0b001
    is_whole = data[0] >> 4 & 1
    rest, origin = divmod(int.from_bytes(data[1:size], "little"), 2**origin_bits)
    rest, is_open = divmod(rest, 2**network.packs)
    modulus = 2 ** (8 * size - 4 - origin_bits - network.packs)
    epoch = tick // PERIOD - (tick // PERIOD - 16 * rest - data[0] % 16) % modulus
    members = network.members(origin if names_origin else network.sender)
    if is_open:
        members = range(network.sensors)
    text = as_text(data[size:])

    def take(count):
        nonlocal text
        assert count <= len(text)
        taken, text = text[:count], text[count:]
        return taken

    def roster():
        if len(members) == 1:
            return members
        if take(1) == "0":
            return [sensor for sensor in members if take(1) == "1"]
        listed = []
        while not listed or take(1) == "1":
            listed.append(members[int(take((len(members) - 1).bit_length()), 2)])
        return listed

    def message(kind):
        if kind == "unary":
            return take(text.index("0") + 3)
        if kind != "unknown":
            return take(kind)
        if not network.shared:
            return take(len(text))
        return take(USUAL_BITS if take(1) == "0" else int(take(2 * text.index("1") + 1), 2) - 1)

    rows = []
    oldest = max(epoch - format.batch + 1, 0)
    while True:
        sensors = roster()
        if network.sums and len(sensors) > 1:
            rows.append((epoch, sensors[0], 0, len(sensors), take(9 + len(sensors))))
            sensors = []
        for sensor in sensors:
            tag = take(network.tag_bits[sensor])
            content = None if tag == "000" else message(network.kinds[sensor])
            rows.append((epoch, sensor, int(tag or "0", 2), 1, content))
        if is_whole and epoch > oldest:
            epoch -= 1
        elif "1" in text:
            epoch -= len(take(text.index("1") + 1))
        else:
            assert len(text) < 8
            return rows


@pytest.fixture(scope="module")
def networks():
    return [RandomNetwork(seed) for seed in range(500)]


def test_the_reader_finds_every_record_that_was_written(networks):
    for network in networks:
        fragmenter = Fragmenter()
        parts = []
        expected = []
        ticks = []
        for frame in network.frames:
            pieces = fragmenter.pieces(frame)
            assert [len(piece.data) for piece in pieces] == frame.piece_sizes()
            assert max(frame.piece_sizes()) <= network.limit
            rows = network.expected(frame)
            tick = network.arrival(frame)
            parts.append(received(network.format, pieces, tick, network.sender))
            expected += rows
            ticks += [tick] * len(rows)
        reader = FrameReader(network.format)
        heard = reader.read(Frames.joined(parts))
        assert rows_of(heard) == expected
        assert heard.arrived_ticks.tolist() == ticks
        assert reader.passed_over == 0


def test_frames_are_as_the_manual_says(networks):
    for network in networks:
        for frame in network.frames if network.format.header_bytes is None else []:
            assert read_by_the_manual(network, frame.data, network.arrival(frame)) == network.expected(frame)


def test_every_record_is_framed_once_newest_first_and_its_payload_is_counted(networks):
    for network in networks:
        framed = [each for frame in network.frames for each in frame.records]
        assert framed == sorted(network.records, key=lambda each: (-each.epoch, each.sensor))
        for frame in network.frames:
            counted = {(r.epoch, 0 if network.sums else r.sensor): r.message or "" for r in frame.records}
            assert frame.payload_bits == sum(map(len, counted.values()))
            assert frame.payload_bits == sum(piece.payload_bits for piece in Fragmenter().pieces(frame))


def test_a_lone_frame_is_the_frame_of_that_one_record(networks):
    unshared = [network for network in networks if not network.format.records.shared_frames]
    assert len(unshared) > 10
    for network in unshared:
        writer = FrameWriter(network.format)
        for each, size, stated, data in zip(
            network.records, *writer.lone_frames(network.written), strict=True
        ):
            [frame] = writer.frames(each.sensor, [each], network.limit)
            assert (data[:size].tobytes(), stated) == (frame.data, frame.stated)


def test_the_manual_s_example():
    records = RecordFormat.of([MessageEnds.fixed(4)] * 3, tag_bits=3, shared_frames=True)
    format = FrameFormat(records, PERIOD, np.array([3, 0, 0, -1]), relay="pack", relayed=True)
    held = [record(37, 0, "0011010"), record(37, 2, "000"), record(35, 1, "1010110")]
    [frame] = FrameWriter(format).frames(0, held, 100)
    assert frame.data.hex(" ") == "25 04 53 41 2a c0"


@pytest.mark.parametrize(
    ("sensors", "settings", "size"),
    [
        (1000, {"oldest_epochs": 15}, 1),
        (1000, {"oldest_epochs": 16}, 2),
        (1000, {"oldest_epochs": 4096}, 3),
        (256, {"relayed": True}, 2),
        (257, {"relayed": True}, 3),
        (64, {"relayed": True, "oldest_epochs": 63}, 2),
        (64, {"relayed": True, "oldest_epochs": 64}, 3),
        (1000, {"relay": "pack"}, 1),
        (1000, {"relay": "pack", "relayed": True, "oldest_epochs": 2047}, 2),
        (1000, {"relayed": True, "header_bytes": 0}, 0),
    ],
)
def test_a_header_has_as_few_bytes_as_suffice(sensors, settings, size):
    assert star(sensors, **settings).header.size_bytes == size


def test_an_explicit_header_holds_the_first_byte_the_address_and_the_epoch():
    format = star(300, header_bytes=6)
    [frame] = FrameWriter(format).frames(299, [record(0x1234, 299, "11110000")], 100)
    assert frame.data.hex(" ") == "24 2c 01 23 01 00 f0"
    with pytest.raises(InputError, match="header_bytes"):
        FrameReader(format).read(Frames.of([frame.data], [0x1234 * PERIOD], [299]))


def test_a_length_is_billed_only_where_nothing_else_ends_the_message():
    ends = [None, MessageEnds.fixed(6)]
    shared = RecordFormat.of(ends, tag_bits=3, usual_bits=6, shared_frames=True)
    assert shared.mean_bits(np.array([6.0, 6.0])).tolist() == [3 + 1 + 6, 3 + 6]
    # A message of 5 bits needs a 1 and 00110.
    assert shared.longest_bits(np.array([6, 6])).tolist() == [3 + 6 + 5, 3 + 6]
    assert shared.mean_bits(np.array([5.5, 6.0])).tolist() == [3 + 6 + 5.5, 3 + 6]
    assert RecordFormat.of(ends, tag_bits=3).longest_bits(np.array([6, 6])).tolist() == [9, 9]


@pytest.mark.parametrize(("tag_bits", "tag", "length"), [(0, 0, -1), (3, 0, 4), (3, 8, 4), (3, 1, 9)])
def test_a_record_that_would_be_misread_is_not_written(tag_bits, tag, length):
    one = np.ones(1, int)
    with pytest.raises(ValueError, match=r"tag|longer"):
        RecordFormat.of([None], tag_bits).write(
            one, 0 * one, tag * one, length * one, np.zeros((1, 1), np.uint8)
        )


def test_tables_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="where a message ends"):
        MessageEnds(np.array([0]), np.array([[0, 1]]))
    with pytest.raises(InputError, match="records"):
        replace(star().records, first_states=np.array([1]))
    with pytest.raises(InputError, match="hold several"):
        replace(star(), batch=2)
    with pytest.raises(InputError, match="each sum"):
        star(relay="sum", relayed=True)
    with pytest.raises(InputError, match="circle"):
        FrameReader(replace(star(2, relay="pack", relayed=True), parents=np.array([1, 0, -1])))
    with pytest.raises(InputError, match="one sender"):
        Frames.of([b"a", b"b"], [0, 0], [0])


@pytest.mark.parametrize(
    ("payload", "sender"),
    [
        ("", 0),
        ("41 a0", 0),  # another protocol
        ("21", 0),  # cut short
        ("21 a0 00", 0),  # more than padding
        ("21 a1", 0),  # padding that is not zero
        ("22 a0", 0),  # from before the first epoch
        ("21 a0", 1),  # from the sink
        ("21 a0", 7),
        ("21 a0", -1),
        ("1d 00 05 21 a0", 0),  # a last fragment with no first
    ],
)
def test_a_frame_that_is_not_ours_is_passed_over_and_counted(payload, sender):
    reader = FrameReader(star(message_bits=4))
    payloads = [bytes.fromhex(each) for each in ("20 50", payload, "21 f0")]
    heard = reader.read(Frames.of(payloads, [PERIOD] * 3, [0, sender, 0]))
    assert rows_of(heard) == [(0, 0, 0, 1, "0101"), (1, 0, 0, 1, "1111")]
    assert reader.passed_over == 1


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(3) if data else 0):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data[: rng.randint(0, 2 * len(data))]) + rng.choice([b"", rng.randbytes(9), bytes(9)])


def test_damaged_frames_give_what_the_manual_reads_in_each_alone_or_nothing(networks):
    rng = Random(0)
    accepted = refused = 0
    for network in networks:
        if network.format.header_bytes is not None:
            continue
        tick = network.arrival(network.frames[0])
        payloads = [damaged(rng, rng.choice(network.frames).data) for _ in range(20)]
        payloads = [data for data in payloads if not data or data[0] >> 2 != 0b000111]
        # The time tells the frames apart.
        ticks = tick - tick % PERIOD + np.arange(len(payloads))
        reader = FrameReader(network.format)
        heard = reader.read(Frames.of(payloads, ticks, [network.sender] * len(payloads)))
        rows = rows_of(heard)
        read = np.unique(heard.arrived_ticks % PERIOD).tolist()
        for number in read:
            own = [rows[row] for row in np.flatnonzero(heard.arrived_ticks == ticks[number])]
            assert own == read_by_the_manual(network, payloads[number], tick)
        assert reader.passed_over == len(payloads) - len(read)
        accepted += len(read)
        refused += reader.passed_over
    assert min(accepted, refused) > 300


def test_random_bytes_never_stop_the_reader(networks):
    rng = np.random.default_rng(0)
    for network in networks[:150]:
        payloads = [bytes([first]) + rng.bytes(rng.integers(12)) for first in rng.integers(0x1C, 0x40, 100)]
        ticks = rng.integers(-PERIOD, 10**12, 100)
        stated = rng.integers(-(2**62), 2**62, 100) << 8 | rng.integers(0x1C, 0x40, 100)
        heard = FrameReader(network.format).read(Frames.of(payloads, ticks, rng.integers(-1, 6, 100), stated))
        assert ((heard.sensor >= 0) & (heard.sensor < network.sensors)).all()
        assert ((heard.epoch >= 0) & (heard.epoch <= heard.arrived_ticks // PERIOD)).all()
        assert ((heard.bits >= 0) & (heard.bits <= 8 * heard.data.shape[1])).all()


@pytest.mark.parametrize("header_bytes", [None, 0])
def test_exactly_the_frames_whose_fragments_all_came_are_read(header_bytes):
    rng = Random(1)
    format = star(2, message_bits=48, header_bytes=header_bytes)
    writer = FrameWriter(format)
    reader = FrameReader(format)
    fragmenters = [Fragmenter(), Fragmenter()]
    expected = []
    heard = []
    for epoch in range(150):
        records = [record(epoch, sensor, random_text(rng, 48)) for sensor in range(2)]
        sent = [fragmenters[each.sensor].pieces(*writer.frames(each.sensor, [each], 5)) for each in records]
        came = [[piece for piece in pieces if rng.random() < 0.7] for pieces in sent]
        expected += [(epoch, k, 0, 1, records[k].message) for k in range(2) if came[k] == sent[k]]
        # The senders take turns, some fragments come twice, and each is read in a call of its own.
        for turn in range(4):
            for sensor in range(2):
                for piece in came[sensor][turn : turn + 1] * rng.choice([1, 2]):
                    heard += rows_of(reader.read(received(format, [piece], epoch * PERIOD, sensor)))
    assert sorted(heard) == expected
    assert 30 < len(expected) < 150


def test_the_count_of_fragments_wraps_round_within_a_frame():
    format = star(message_bits=8 * 999)
    [frame] = FrameWriter(format).frames(0, [record(0, 0, "10" * 4 * 999)], 4)
    fragmenter = Fragmenter()
    for _ in range(66):
        pieces = fragmenter.pieces(frame)
    assert [pieces[0].data[:3].hex(), pieces[-1].data[:3].hex()] == [f"1e{65_000:04x}", f"1d{463:04x}"]
    assert rows_of(FrameReader(format).read(received(format, pieces, 0))) == [(0, 0, 0, 1, "10" * 4 * 999)]


def test_a_frame_can_hold_more_records_than_bits():
    format = star(message_bits=0, batch=50)
    [frame] = FrameWriter(format).frames(0, [record(epoch, 0, "") for epoch in range(50)], 10)
    assert len(frame.data) == 1
    assert FrameReader(format).read(received(format, [frame], 49 * PERIOD)).epoch.tolist() == [
        *range(49, -1, -1)
    ]


@pytest.mark.parametrize("header_bytes", [None, 2])
def test_no_frames_give_no_rows(header_bytes):
    assert len(FrameReader(star(header_bytes=header_bytes)).read(Frames.joined([]))) == 0


def test_each_loop_is_compiled_once_whatever_arrays_it_is_given():
    format = star()
    format.records.tag_bits.flags.writeable = False
    data = np.array([0x20, 7], np.uint8)
    given = Frames(np.zeros(1, np.int32), np.zeros(1, np.int16), np.array([2], np.int32), data)
    assert (
        len(FrameReader(format).read(given))
        == len(FrameReader(star()).read(Frames.of([b" a"], [0], [0])))
        == 1
    )
    assert len(_read_bodies.signatures) == len(bits._copy.signatures) == 1
