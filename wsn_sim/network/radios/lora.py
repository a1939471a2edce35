"""LoRaWAN class A uplinks: one hop to the gateway, unconfirmed, within the limits of a region."""

from collections.abc import Sequence
from functools import cache

from wsn_sim.errors import InputError
from wsn_sim.network.boards import BOARDS, Board
from wsn_sim.network.fates import DELIVERED
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.links import milliwatts
from wsn_sim.network.load import Load
from wsn_sim.network.meter import Activity, Usage
from wsn_sim.network.radios.allowance import DAY_TICKS, HOUR_TICKS, Allowance, Credit
from wsn_sim.network.radios.base import LOSS_KEYS, PATH_LOSS_KEYS, Radio, Sending, network_keys
from wsn_sim.network.radios.gateway import SENSITIVITY_DBM, Gateway
from wsn_sim.network.radios.regions import LORAWAN_BYTES, REGIONS, air_ticks, empty_window_ticks
from wsn_sim.network.site import Site
from wsn_sim.network.spec import NetworkSpec
from wsn_sim.network.station import Station
from wsn_sim.network.timing import time_text
from wsn_sim.units import TICKS_PER_SECOND, ticks
from wsn_sim.wire import FRAME_COUNTS, Frame

_USUAL_POWER_DBM = 14.0
_SECOND_WINDOW_OPENS_TICKS = 2 * TICKS_PER_SECOND


def _tx_power_dbm(spec: NetworkSpec) -> float:
    return _USUAL_POWER_DBM if spec.network.tx_power is None else spec.network.tx_power


class LoraRadio(Radio):
    title = "lora radio"
    keys = (
        LOSS_KEYS
        | PATH_LOSS_KEYS
        | network_keys("region spreading_factor link_margin channels duty_cycle daily_airtime")
        | network_keys("gateway_frames capture capture_margin receive_windows")
    )
    counts_frames = True
    has_fixed_frames = True
    can_relay = False

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        if site.deployment.trace:
            raise InputError("network.nodes: a k7 trace measures 802.15.4 links, and says nothing of LoRa.")
        settings = self.settings
        self._region = region = REGIONS[settings.region]
        self._channels = settings.channels or region.usual_channels
        self._duty_cycle = settings.duty_cycle or region.duty_cycle
        self._allowances = self._air_time_allowances()
        self.longest_pause_ticks = sum(allowance.window_ticks for allowance in self._allowances)
        self.billed_power_dbm = _tx_power_dbm(site.spec)

        sink = site.deployment.sink
        self._powers_mw = [site.links.power_mw(node, sink, 0) for node in range(sink)]
        self._factors = self._spreading_factors()
        self.limit_bytes = [region.max_payload_bytes[factor] for factor in self._factors] + [0]

        # After a frame: how long each spreading factor listens, and how long until the second window closes.
        self._listen_ticks = dict.fromkeys(region.max_payload_bytes, 0)
        self._windows_close_ticks = 0
        if settings.receive_windows:
            second = empty_window_ticks(region.second_window_factor, region.downlink_hz)
            self._windows_close_ticks = _SECOND_WINDOW_OPENS_TICKS + second
            for factor in self._listen_ticks:
                self._listen_ticks[factor] = empty_window_ticks(factor, region.downlink_hz) + second

    def usual_board(self) -> Board:
        return BOARDS["sx1262"]

    def _air_time_allowances(self) -> list[Allowance]:
        allowances = []
        if self._duty_cycle < 1:
            rule = f"The {100 * self._duty_cycle:g}% duty cycle"
            allowances.append(Allowance(rule, round(self._duty_cycle * HOUR_TICKS), HOUR_TICKS))
        if (daily := self.settings.daily_airtime) is not None:
            allowances.append(Allowance(f"The daily air time of {daily}", ticks(daily), DAY_TICKS))
        return allowances

    def _spreading_factors(self) -> list[int]:
        """As adaptive data rate settles: the fastest that keeps the margin in hand, or else the slowest."""
        region = self._region
        allowed = list(region.max_payload_bytes)
        chosen = self.settings.spreading_factor
        if chosen != "auto":
            if chosen not in allowed:
                raise InputError(
                    f"network.spreading_factor: {region.name} forbids SF{chosen}, since {region.rule}. "
                    f"Use {allowed[0]} to {allowed[-1]}."
                )
            allowed = [chosen]
        needed_mw = {
            factor: milliwatts(SENSITIVITY_DBM[factor] + self.settings.link_margin) for factor in allowed
        }
        return [
            next((factor for factor in allowed if power_mw >= needed_mw[factor]), allowed[-1])
            for power_mw in self._powers_mw
        ]

    @classmethod
    def received_at_1_m_dbm(cls, spec: NetworkSpec) -> float:
        loss_db = spec.network.reference_loss
        if loss_db is None:
            loss_db = REGIONS[spec.network.region].reference_loss_db
        return _tx_power_dbm(spec) - loss_db

    def success(self, sender: int, receiver: int, tick: int) -> float:
        is_heard = self._powers_mw[sender] >= milliwatts(SENSITIVITY_DBM[self._factors[sender]])
        return super().success(sender, receiver, tick) if is_heard else 0.0

    def notes(self) -> list[str]:
        region = self._region
        limits = [
            ("tx_power", self.billed_power_dbm, region.most_dbm, "dBm"),
            ("channels", self._channels, region.most_channels, "channels"),
            ("duty_cycle", self._duty_cycle, region.duty_cycle, "as the duty cycle of a sub-band"),
        ]
        notes = [
            f"network.{key} is {given:g}, and {region.name} allows {most:g} {unit}. It is simulated as given."
            for key, given, most, unit in limits
            if given > most
        ]
        if self.board.receiver is not None:
            notes.append(f"The {self.board.name} is not a LoRa radio, and is billed as if it were.")
        return notes

    def frame_rule(self, node: int) -> str:
        region = self._region
        return f"In {region.name} {region.rule}, and the node is at SF{self._factors[node]}"

    def check_load(self, load: Load) -> None:
        for node in load.routes.order:
            duration = self._air_ticks(node, max(load.sizes(node), default=0))
            for allowance in self._allowances:
                if duration > allowance.amount:
                    raise InputError(
                        f"{allowance.rule} allows {time_text(allowance.amount)} on air in all, and one frame "
                        f"from {self.names[node]} takes {time_text(duration)} at SF{self._factors[node]}."
                    )

    def _air_ticks(self, node: int, size: int) -> int:
        return air_ticks(self._factors[node], LORAWAN_BYTES + size)

    def _flush_ticks(self, load: Load) -> int:
        """The longest time from a flush to the end of its last frame, for a node with credit in hand."""
        longest = 0
        for node in load.routes.order:
            sizes = load.sizes(node)
            on_air = sum(self._air_ticks(node, size) for size in sizes)
            longest = max(longest, on_air + (len(sizes) - 1) * self._windows_close_ticks)
        return longest

    def default_jitter_ticks(self, load: Load) -> int:
        spread = self.timing.window_ticks - self._flush_ticks(load)
        # If no frame can be on time, it is better late than collided.
        return spread if spread >= 0 else self.timing.period_ticks

    def _spacings(self, node: int, size: int) -> dict[str, int]:
        """The least time between such frames that each rule allows in the long run."""
        duration = self._air_ticks(node, size)
        rule = "A class A node, which waits for its receive windows," if self._windows_close_ticks else "LoRa"
        spacings = {allowance.rule: allowance.spacing_ticks(duration) for allowance in self._allowances}
        return spacings | {rule: duration + self._windows_close_ticks}

    def _spacing_ticks(self, node: int, size: int) -> int:
        return max(self._spacings(node, size).values())

    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        return sum(self._spacing_ticks(node, size) for size in sizes)

    def allowance_share(self, usage: Usage) -> float | None:
        shares = (each.share_used(usage.transmit_ticks, usage.billed_ticks) for each in self._allowances)
        return max(shares, default=None)

    def shortfall(self, load: Load) -> str | None:
        needed = load.mean(self._spacing_ticks)
        node = int(needed.argmax())
        if needed[node] > self.timing.period_ticks:
            size = max(load.sizes(node))
            spacings = self._spacings(node, size)
            about = "about " if load.frames[node][0].share < 1 else ""
            return (
                f"{max(spacings, key=spacings.__getitem__)} cannot carry the period: a frame from "
                f"{self.names[node]} is on air for {time_text(self._air_ticks(node, size))} at "
                f"SF{self._factors[node]}. The shortest period that works is "
                f"{about}{time_text(needed[node])}. Sooner or later messages will be late or dropped."
            )
        latest = self._flush_ticks(load) + self._jitter_ticks
        if self.timing.misses_deadline(latest):
            return f"A LoRa frame may arrive {time_text(latest)} after its epoch starts, past the deadline."
        return None

    def start(self, stations: Sequence[Station], hazards: Hazards) -> None:
        super().start(stations, hazards)
        self._gateway = Gateway(self.settings)
        self._counters = [0] * len(stations)
        self._credits = [[Credit(allowance) for allowance in self._allowances] for _ in stations]
        self._sending = cache(self._sending_of)
        stations[self.site.deployment.sink].meter.listen(0, always=True)

    def _sending_of(self, factor: int, size: int) -> Activity:
        # A node wakes for the frame, and for each window.
        waking = Activity(idle_ticks=self._wake_ticks * (3 if self.settings.receive_windows else 1))
        return Activity.of_frame(air_ticks(factor, size), 8 * size) + self._handling(size) + waking

    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        index = node.index
        meter = node.meter
        factor = self._factors[index]
        sending = self._sending(factor, LORAWAN_BYTES + len(piece.data))
        duration = sending.transmit_ticks
        start = max(now, node.free_at)
        for credit in self._credits[index]:
            start = credit.wait_for(duration, start)
        for credit in self._credits[index]:
            credit.spend(duration, start)
        yield node.sleep_until(start)

        end = start + duration
        node.free_at = end + self._windows_close_ticks
        piece.counter = self._counters[index] % FRAME_COUNTS
        self._counters[index] += 1
        meter.count_frame(sending, end, piece.payload_bits)
        channel = int(node.rng.random() * self._channels)
        reception = self._gateway.begin(channel, factor, self._powers_mw[index], start, end)
        if node.env.peek() <= end:
            yield node.sleep_until(end)
        node.clock = end

        meter.receive_ticks += self._listen_ticks[factor]
        fate = self._hazards.fate(node, parent, start, end)
        if fate == DELIVERED:
            fate = self._gateway.fate(reception)
        if fate == DELIVERED:
            node.hand_over(parent, piece, whole, end)
        return fate
