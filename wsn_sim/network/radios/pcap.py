"""Every 802.15.4 transmission as a pcap file, stamped in simulated time."""

import struct
from binascii import crc_hqx
from pathlib import Path

from wsn_sim.errors import InputError
from wsn_sim.network.settings import NetworkSettings
from wsn_sim.units import TICKS_PER_SECOND

_NANOSECOND_MAGIC = 0xA1B23C4D
_LINK_TYPE_WITH_CHECKSUM = 195
# A data frame with short addresses and one PAN identifier.
_DATA_CONTROL, _ACK_REQUEST, _ACK_CONTROL = 0x8841, 0x0020, 0x0002
_PAN = 0x0007
_MOST_NODES = 0xFFFE
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Pcap:
    """The sink has address 0, and every other node its place in the list of nodes, counted from 1."""

    def __init__(self, path: Path, nodes: int, network: NetworkSettings) -> None:
        if nodes > _MOST_NODES:
            raise InputError(f"A pcap file has addresses for {_MOST_NODES:,} nodes, not {nodes:,}.")
        self._control = _DATA_CONTROL | network.ack * _ACK_REQUEST
        self._marked = network.header_bytes != 0
        self._sequence = [255] * nodes
        self._file = path.open("wb")
        self._file.write(
            struct.pack("<IHHiIII", _NANOSECOND_MAGIC, 2, 4, 0, 0, 127, _LINK_TYPE_WITH_CHECKSUM)
        )

    def data(self, tick: int, sender: int, receiver: int, payload: bytes, retry: int) -> None:
        if not retry:
            self._sequence[sender] = (self._sequence[sender] + 1) % 256
        addresses = ((node + 1) % len(self._sequence) for node in (receiver, sender))
        header = struct.pack("<HBHHH", self._control, self._sequence[sender], _PAN, *addresses)
        # Wireshark takes a single byte, or bytes that do not start with our mark, for broken ZigBee or
        # 6LoWPAN. Such a frame is recorded with its true length, but only its MAC header is captured.
        recognisable = not payload or (self._marked and len(payload) > 1)
        self._write(tick, header + payload, None if recognisable else len(header))

    def ack(self, tick: int, of_sender: int) -> None:
        self._write(tick, struct.pack("<HB", _ACK_CONTROL, self._sequence[of_sender]))

    def _write(self, tick: int, frame: bytes, captured_bytes: int | None = None) -> None:
        # 802.15.4 uses the ITU-T checksum with the lowest bit first.
        frame += crc_hqx(frame.translate(_MIRRORED), 0).to_bytes(2).translate(_MIRRORED)
        captured = frame[:captured_bytes]
        self._file.write(struct.pack("<IIII", *divmod(tick, TICKS_PER_SECOND), len(captured), len(frame)))
        self._file.write(captured)

    def close(self) -> None:
        self._file.close()
