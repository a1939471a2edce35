"""A LoRaWAN gateway: what it can hear, how many frames at once, and which overlaps a frame survives."""

from collections import defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple

from wsn_sim.network.fates import COLLISION, DELIVERED, GATEWAY_BUSY
from wsn_sim.network.links import milliwatts
from wsn_sim.network.settings import NetworkSettings

# Both tables are those of ns-3's LoRaWAN module (signetlabdei/lorawan).
SENSITIVITY_DBM = {7: -130.0, 8: -132.5, 9: -135.0, 10: -137.5, 11: -140.0, 12: -142.5}
# How much stronger than a frame (row) those of another spreading factor (column) may be. After Goursaud.
_REJECTION_DB = {
    7: {8: 16, 9: 18, 10: 19, 11: 19, 12: 20},
    8: {7: 24, 9: 20, 10: 22, 11: 22, 12: 22},
    9: {7: 27, 8: 27, 10: 23, 11: 25, 12: 25},
    10: {7: 30, 8: 30, 9: 30, 11: 26, 12: 28},
    11: {7: 33, 8: 33, 9: 33, 10: 33, 12: 29},
    12: {7: 36, 8: 36, 9: 36, 10: 36, 11: 36},
}
# Received powers are whole numbers of this unit, so that running sums of them are exact.
_POWER_UNIT_MW = 1e-24
# A frame that leads by exactly the margin survives, whatever the rounding.
_ROUNDING = 1 + 1e-9


class _OnAir(NamedTuple):
    end: int
    factor: int
    power: int


class _Channel:
    """For each spreading factor, the powers of all frames that have started, and of all that have ended.

    What overlaps a frame is what has started by its end, less what had ended by its start.
    """

    def __init__(self) -> None:
        self.started: dict[int, int] = defaultdict(int)
        self.ended = dict.fromkeys(SENSITIVITY_DBM, 0)
        self.on_air: list[_OnAir] = []


@dataclass(slots=True)
class Reception:
    channel: _Channel
    factor: int
    power: int
    ended_before: dict[int, int]
    has_demodulator: bool


class Gateway:
    def __init__(self, settings: NetworkSettings) -> None:
        self._demodulators = settings.gateway_frames
        self._demodulating_until: list[int] = []
        self._channels: dict[int, _Channel] = defaultdict(_Channel)
        # The most interference of each spreading factor that a frame survives, over its own power.
        own = milliwatts(-settings.capture_margin) * _ROUNDING if settings.capture else 0.0
        self._tolerance = {
            factor: {factor: own} | {other: milliwatts(db) for other, db in row.items()}
            for factor, row in _REJECTION_DB.items()
        }

    def begin(self, channel_number: int, factor: int, power_mw: float, start: int, end: int) -> Reception:
        """A frame starts. One that finds every demodulator taken is lost, but still interferes."""
        channel = self._channels[channel_number]
        while channel.on_air and channel.on_air[0].end <= start:
            over = heappop(channel.on_air)
            channel.ended[over.factor] += over.power
        power = round(power_mw / _POWER_UNIT_MW)
        heappush(channel.on_air, _OnAir(end, factor, power))
        channel.started[factor] += power

        taken = self._demodulating_until
        while taken and taken[0] <= start:
            heappop(taken)
        has_demodulator = len(taken) < self._demodulators
        if has_demodulator:
            heappush(taken, end)
        return Reception(channel, factor, power, channel.ended.copy(), has_demodulator)

    def fate(self, frame: Reception) -> int:
        """Of a frame that has just ended."""
        if not frame.has_demodulator:
            return GATEWAY_BUSY
        tolerance = self._tolerance[frame.factor]
        for factor, started in frame.channel.started.items():
            interference = started - frame.ended_before[factor]
            if factor == frame.factor:
                interference -= frame.power
            if interference > tolerance[factor] * frame.power:
                return COLLISION
        return DELIVERED
