"""LoRaWAN's regional limits, from LoRaMac-node's src/mac/region, and LoRa's time on air."""

import math
from dataclasses import dataclass
from functools import cache

from wsn_sim.units import TICKS_PER_SECOND

LORAWAN_BYTES = 13
_UPLINK_HZ = 125_000
_PREAMBLE_SYMBOLS = 8


@dataclass(frozen=True)
class Region:
    name: str
    max_payload_bytes: dict[int, int]  # by the spreading factors that it allows, fastest first
    rule: str  # where those sizes come from
    duty_cycle: float
    usual_channels: int
    most_channels: int
    most_dbm: float
    reference_loss_db: float  # of free space, at 1 m
    downlink_hz: int
    second_window_factor: int


_DWELL_BYTES = {7: 242, 8: 125, 9: 53, 10: 11}
_DWELL_RULE = "a frame may be on air for at most 400 ms"


def _like_us915(name: str) -> Region:
    return Region(
        name=name,
        max_payload_bytes=_DWELL_BYTES,
        rule=_DWELL_RULE,
        duty_cycle=1,
        usual_channels=8,
        most_channels=64,
        most_dbm=30,
        reference_loss_db=31.7,
        downlink_hz=500_000,
        second_window_factor=12,
    )


REGIONS = {
    "EU868": Region(
        name="EU868",
        max_payload_bytes={7: 242, 8: 242, 9: 115, 10: 51, 11: 51, 12: 51},
        rule="LoRaWAN limits each data rate's payload",
        duty_cycle=0.01,
        usual_channels=3,
        most_channels=16,
        most_dbm=16,
        reference_loss_db=31.2,
        downlink_hz=125_000,
        second_window_factor=9,  # as The Things Network sets it
    ),
    "US915": _like_us915("US915"),
    "AU915": _like_us915("AU915"),
    "AS923": Region(
        name="AS923",
        max_payload_bytes=_DWELL_BYTES,
        rule=_DWELL_RULE,
        duty_cycle=1,
        usual_channels=2,
        most_channels=16,
        most_dbm=16,
        reference_loss_db=31.8,
        downlink_hz=125_000,
        second_window_factor=10,
    ),
}


def _symbol_ticks(spreading_factor: int, hertz: int) -> int:
    return (TICKS_PER_SECOND << spreading_factor) // hertz


@cache
def air_ticks(spreading_factor: int, phy_bytes: int) -> int:
    """Time on air at 125 kHz and coding rate 4/5, with an explicit header and a checksum (Semtech AN1200.13).

    >>> air_ticks(7, 10) / 1e6
    41.216
    """
    symbol_ticks = _symbol_ticks(spreading_factor, _UPLINK_HZ)
    low_data_rate = symbol_ticks > 16_000_000
    bits_a_block = 4 * (spreading_factor - 2 * low_data_rate)
    blocks = math.ceil((8 * phy_bytes - 4 * spreading_factor + 44) / bits_a_block)
    return round(symbol_ticks * (_PREAMBLE_SYMBOLS + 4.25 + 8 + 5 * max(blocks, 0)))


def empty_window_ticks(spreading_factor: int, hertz: int) -> int:
    """LoRaMac-node listens for 4 symbols and 10 ms of clock error each way, and for at least 6 symbols.

    >>> [empty_window_ticks(factor, 125_000) / 1e6 for factor in (7, 9, 12)]
    [24.576, 36.864, 196.608]
    """
    symbol_ticks = _symbol_ticks(spreading_factor, hertz)
    return symbol_ticks * max(4 + math.ceil(2 * 10_000_000 / symbol_ticks), 6)
