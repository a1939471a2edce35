"""LoRaWAN class A uplinks in EU868: one hop to the gateway, unconfirmed, under a duty cycle."""

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from heapq import heappop, heappush

from wsn_sim.errors import InputError
from wsn_sim.network.fates import COLLISION, DELIVERED
from wsn_sim.network.links import milliwatts
from wsn_sim.network.load import Load
from wsn_sim.network.meter import LISTENING
from wsn_sim.network.radios.base import LOSS_KEYS, PATH_LOSS_KEYS, Radio, Sending, network_keys
from wsn_sim.network.site import Site
from wsn_sim.network.spec import NetworkSpec
from wsn_sim.network.station import Station
from wsn_sim.network.timing import time_text
from wsn_sim.network.traffic import Traffic
from wsn_sim.units import TICKS_PER_SECOND
from wsn_sim.wire import Frame

LORAWAN_BYTES = 13
MAX_PAYLOAD_BYTES = {7: 222, 8: 222, 9: 115, 10: 51, 11: 51, 12: 51}
SENSITIVITY_DBM = {7: -124, 8: -127, 9: -130, 10: -133, 11: -135, 12: -137}
_CHIP_TICKS = TICKS_PER_SECOND // 125_000
_PREAMBLE_SYMBOLS = 8
# An empty receive window lasts as long as a preamble. The second opens after 2 s, at SF12.
_SECOND_WINDOW_TICKS = _PREAMBLE_SYMBOLS * 2**12 * _CHIP_TICKS
_WINDOWS_CLOSE_TICKS = 2 * TICKS_PER_SECOND + _SECOND_WINDOW_TICKS
# Received powers are whole numbers of this unit, so that running sums of them are exact.
_POWER_UNIT_MW = 1e-24


@cache
def air_ticks(spreading_factor: int, phy_bytes: int) -> int:
    """Time on air at 125 kHz and coding rate 4/5, with an explicit header and a checksum.

    >>> air_ticks(7, 10) / 1e6
    41.216
    """
    symbol_ticks = 2**spreading_factor * _CHIP_TICKS
    low_data_rate = symbol_ticks > 16_000_000
    blocks = math.ceil(
        (8 * phy_bytes - 4 * spreading_factor + 44) / (4 * (spreading_factor - 2 * low_data_rate))
    )
    return round(symbol_ticks * (_PREAMBLE_SYMBOLS + 4.25 + 8 + 5 * max(blocks, 0)))


class _Band:
    """One spreading factor on one channel. Running sums give a frame's interference without a search."""

    def __init__(self) -> None:
        self.started = self.ended = 0
        self.on_air: list[tuple[int, int]] = []


def _tx_power_dbm(spec: NetworkSpec) -> float:
    return 14.0 if spec.network.tx_power is None else spec.network.tx_power


class LoraRadio(Radio):
    title = "lora radio"
    keys = (
        LOSS_KEYS
        | PATH_LOSS_KEYS
        | network_keys("spreading_factor channels duty_cycle capture capture_margin receive_windows")
    )
    default_board = "sx127x"
    has_fixed_frames = True
    can_relay = False

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        if site.deployment.trace:
            raise InputError("network.nodes: a k7 trace measures 802.15.4 links, and says nothing of LoRa.")
        self.billed_power_dbm = _tx_power_dbm(site.spec)
        sink = site.deployment.sink
        powers_mw = [site.links.power_mw(node, sink, 0) for node in range(sink)]
        self._reaching = [self._fastest_factor(power_mw) for power_mw in powers_mw]
        self._factors = [factor or 12 for factor in self._reaching]
        self.limit_bytes = [MAX_PAYLOAD_BYTES[factor] for factor in self._factors] + [0]
        self._powers = [round(power_mw / _POWER_UNIT_MW) for power_mw in powers_mw]
        self._duty = Fraction(repr(self.settings.duty_cycle)).as_integer_ratio()
        self._lead = milliwatts(self.settings.capture_margin) * (1 - 1e-9)
        self._bands: dict[tuple[int, int], _Band] = defaultdict(_Band)

    def _fastest_factor(self, power_mw: float) -> int | None:
        chosen = self.settings.spreading_factor
        allowed = list(SENSITIVITY_DBM) if chosen == "auto" else [chosen]
        return next((factor for factor in allowed if power_mw >= milliwatts(SENSITIVITY_DBM[factor])), None)

    @classmethod
    def received_at_1_m_dbm(cls, spec: NetworkSpec) -> float:
        loss_db = spec.network.reference_loss
        return _tx_power_dbm(spec) - (31.2 if loss_db is None else loss_db)

    def success(self, sender: int, receiver: int, tick: int) -> float:
        return super().success(sender, receiver, tick) if self._reaching[sender] else 0.0

    def check_messages(self, traffic: Traffic, header_bytes: int) -> None:
        sink = self.site.deployment.sink
        sensors = [node for node in range(self.site.deployment.sensors) if self.success(node, sink, 0)]
        room = {node: 8 * (self.limit_bytes[node] - header_bytes) for node in sensors}
        if too_long := [node for node in sensors if traffic.max_record_bits[node] > room[node]]:
            node = min(too_long, key=room.__getitem__)
            fits = room[node] - (traffic.max_record_bits[node] - traffic.max_bits[node])
            cure = (
                f"Set encoder.bits and encoder.max_bits to {fits} or less" if fits > 0 else "Cut header_bytes"
            )
            raise InputError(
                f"A message of {traffic.max_bits[node]} bits does not fit a LoRa frame: "
                f"{self.names[node]} sends at SF{self._factors[node]}, which allows "
                f"{self.limit_bytes[node]} bytes, network.header_bytes included. {cure}."
            )

    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        return sum(self._cycle_ticks(node, size) for size in sizes)

    def _air_ticks(self, node: int, size: int) -> int:
        return air_ticks(self._factors[node], LORAWAN_BYTES + size)

    def _cycle_ticks(self, node: int, size: int) -> int:
        """From the start of a frame until the node may start another."""
        duration = self._air_ticks(node, size)
        windows = self.settings.receive_windows * _WINDOWS_CLOSE_TICKS
        return max(-(-duration * self._duty[1] // self._duty[0]), duration + windows)

    def _flush_ticks(self, load: Load) -> int:
        """The longest time from a flush to the end of its last frame."""
        longest = 0
        for node in load.routes.order:
            if sizes := load.sizes(node):
                longest = max(
                    longest, self.longest_send_ticks(node, sizes[:-1]) + self._air_ticks(node, sizes[-1])
                )
        return longest

    def default_jitter_ticks(self, load: Load) -> int:
        spread = self.timing.window_ticks - self._flush_ticks(load)
        # If no frame can be on time, it is better late than collided.
        return spread if spread >= 0 else self.timing.period_ticks

    def shortfall(self, load: Load) -> str | None:
        cycles = load.mean(self._cycle_ticks)
        if cycles.max() > self.timing.period_ticks:
            node = int(cycles.argmax())
            size = max(load.sizes(node))
            duration = self._air_ticks(node, size)
            cause = f"The {100 * self.settings.duty_cycle:g}% duty cycle"
            if self._cycle_ticks(node, size) == duration + _WINDOWS_CLOSE_TICKS:
                cause = "A class A node, which waits for its receive windows,"
            return (
                f"{cause} cannot carry the period: a frame from {self.names[node]} is on air for "
                f"{time_text(duration)} at SF{self._factors[node]}. The shortest period that works is "
                f"{'about ' * (load.frames[node][0].share < 1)}{time_text(cycles.max())}. "
                "Messages will queue, and arrive late or be dropped."
            )
        if self.timing.misses_deadline(needed := self._flush_ticks(load) + self._jitter_ticks):
            return f"A LoRa frame may arrive {time_text(needed)} after its epoch starts, past the deadline."
        return None

    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        index, settings, size = node.index, self.settings, len(piece.data)
        start = max(now, node.free_at)
        yield node.sleep_until(start)
        factor, power, duration = self._factors[index], self._powers[index], self._air_ticks(index, size)
        end, node.free_at = start + duration, start + self._cycle_ticks(index, size)
        node.meter.count_frame(end, duration, 8 * (LORAWAN_BYTES + size), piece.payload_bits)
        node.meter.idle_ticks += self._wake_ticks
        band = self._bands[factor, int(node.rng.random() * settings.channels)]
        while band.on_air and band.on_air[0][0] <= start:
            band.ended += heappop(band.on_air)[1]
        heappush(band.on_air, (end, power))
        band.started += power
        ended_before = band.ended
        yield node.sleep_until(end)

        if settings.receive_windows:
            node.meter.receive_ticks += _PREAMBLE_SYMBOLS * 2**factor * _CHIP_TICKS + _SECOND_WINDOW_TICKS
            node.meter.idle_ticks += 2 * self._wake_ticks
        if (fate := self._hazards.fate(node, parent, start, end)) != DELIVERED:
            return fate
        interference = band.started - ended_before - power
        if interference and not (settings.capture and power >= self._lead * interference):
            return COLLISION
        node.hand_over(parent, piece, whole, end)
        return fate

    def follow(self, load: Load, now: int) -> None:
        self._stations[-1].meter.rest(now, LISTENING)
