"""802.15.4 frames and their ACKs as a pcap file, stamped in simulated time."""

import struct
from binascii import crc_hqx
from heapq import heappop, heappush
from pathlib import Path
from typing import NamedTuple

from wsn_sim.errors import InputError
from wsn_sim.network.settings import NetworkSettings
from wsn_sim.units import TICKS_PER_SECOND

_NANOSECOND_MAGIC = 0xA1B23C4D
_LINK_TYPE_WITH_CHECKSUM = 195
_LONGEST_FRAME_BYTES = 127
# Bits of the frame control field.
_DATA_CONTROL = 0x8841  # a data frame with short addresses and one PAN identifier
_ACK_CONTROL = 0x0002
_ACK_REQUEST = 0x0020
_SECURED_2015 = 0x2008
_ENHANCED_ACK_CONTROL = 0x2E02  # of 2015, with information elements and the long address of its receiver
_PAN = 0x0007
_MOST_NODES = 0xFFFE
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# Radios report a frame at most this long before or after it starts, so waiting this long puts them in order.
_SORTING_TICKS = 20_000_000


class _Packet(NamedTuple):
    tick: int
    length: int
    captured: bytes


class Pcap:
    """The sink has address 0, and every other node its place in the list of nodes, counted from 1."""

    def __init__(self, path: Path, nodes: int, network: NetworkSettings) -> None:
        if nodes > _MOST_NODES:
            raise InputError(f"A pcap file has addresses for {_MOST_NODES:,} nodes, not {nodes:,}.")
        self._control = _DATA_CONTROL | (_ACK_REQUEST if network.ack else 0)
        self._marked = network.header_bytes != 0
        self._sequence = [255] * nodes
        self._unwritten: list[_Packet] = []
        self._file = path.open("wb")
        header = (_NANOSECOND_MAGIC, 2, 4, 0, 0, _LONGEST_FRAME_BYTES, _LINK_TYPE_WITH_CHECKSUM)
        self._file.write(struct.pack("<IHHiIII", *header))

    def _address(self, node: int) -> int:
        return (node + 1) % len(self._sequence)

    def data(self, tick: int, sender: int, receiver: int, payload: bytes, is_retry: bool) -> None:
        if not is_retry:
            self._sequence[sender] = (self._sequence[sender] + 1) % 256
        addressing = struct.pack(
            "<BHHH", self._sequence[sender], _PAN, self._address(receiver), self._address(sender)
        )
        self._add_data(tick, addressing, payload)

    def _add_data(self, tick: int, addressing: bytes, payload: bytes) -> None:
        header = struct.pack("<H", self._control) + addressing
        # Wireshark takes a single byte, or bytes that do not start with our mark, for broken ZigBee or
        # 6LoWPAN. Such a frame is recorded with its true length, but only its MAC header is captured.
        recognisable = not payload or (self._marked and len(payload) > 1)
        self._add(tick, header + payload, None if recognisable else len(header))

    def ack(self, tick: int, of_sender: int) -> None:
        self._add(tick, struct.pack("<HB", _ACK_CONTROL, self._sequence[of_sender]))

    def _add(self, tick: int, frame: bytes, captured_bytes: int | None = None) -> None:
        # 802.15.4 uses the ITU-T checksum with the lowest bit first.
        frame += crc_hqx(frame.translate(_MIRRORED), 0).to_bytes(2).translate(_MIRRORED)
        heappush(self._unwritten, _Packet(tick, len(frame), frame[:captured_bytes]))
        while self._unwritten[0].tick < tick - _SORTING_TICKS:
            self._write(heappop(self._unwritten))

    def _write(self, packet: _Packet) -> None:
        seconds, nanoseconds = divmod(packet.tick, TICKS_PER_SECOND)
        self._file.write(struct.pack("<IIII", seconds, nanoseconds, len(packet.captured), packet.length))
        self._file.write(packet.captured)

    def close(self) -> None:
        for packet in sorted(self._unwritten):
            self._write(packet)
        self._file.close()


class TschPcap(Pcap):
    """Frames are secured, but not encrypted, and their integrity code is zeros. ACKs correct the clock."""

    # A 4-byte integrity code, a key named by its index, and the slot's number in place of a frame counter.
    _SECURITY_HEADER = bytes([0x69, 1])
    _INTEGRITY_CODE = bytes(4)
    _NO_TIME_CORRECTION = bytes([0x02, 0x0F, 0, 0])

    def _add_data(self, tick: int, addressing: bytes, payload: bytes) -> None:
        header = struct.pack("<H", self._control | _SECURED_2015) + addressing + self._SECURITY_HEADER
        self._add(tick, header + payload + self._INTEGRITY_CODE)

    def ack(self, tick: int, of_sender: int) -> None:
        fields = (_ENHANCED_ACK_CONTROL, self._sequence[of_sender], _PAN, self._address(of_sender))
        self._add(tick, struct.pack("<HBHQ", *fields) + self._NO_TIME_CORRECTION)
