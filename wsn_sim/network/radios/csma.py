"""IEEE 802.15.4 with unslotted CSMA/CA, ACKs and retries."""

from collections.abc import Sequence
from functools import cache

from wsn_sim.network.fates import CHANNEL_BUSY, COLLISION, DELIVERED
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.links import milliwatts
from wsn_sim.network.load import Load
from wsn_sim.network.meter import Activity
from wsn_sim.network.radios.base import Sending, network_keys
from wsn_sim.network.radios.ieee802154 import Ieee802154Radio
from wsn_sim.network.radios.medium import Medium
from wsn_sim.network.radios.oqpsk import (
    ACK_BYTES,
    ACK_TICKS,
    ACK_WAIT_TICKS,
    ASSESSMENT_TICKS,
    BACKOFF_TICKS,
    LONG_PAUSE_TICKS,
    OVERHEAD_BYTES,
    SHORT_PAUSE_TICKS,
    SHORT_PAYLOAD_BYTES,
    TURNAROUND_TICKS,
    air_ticks,
)
from wsn_sim.network.site import Site
from wsn_sim.network.station import Station
from wsn_sim.units import ticks
from wsn_sim.wire import Frame

# Past this share of the time, unslotted CSMA starts to drop frames in earnest.
_CROWDED_SHARE = 0.5
# With this many worst-case hops of time for each node, the channel is busy for a few percent of a stage.
_HOPS_A_NODE = 2
_ANSWERING = Activity(transmit_ticks=ACK_TICKS, ack_bits=8 * ACK_BYTES)
_ACK_ENDS_TICKS = TURNAROUND_TICKS + ACK_TICKS  # after its frame
# How long a sender listens, beside its assessments, in a try that gets its ACK and in one that does not.
_ANSWERED_TICKS = 2 * TURNAROUND_TICKS + ACK_TICKS
_UNANSWERED_TICKS = TURNAROUND_TICKS + ACK_WAIT_TICKS


class CsmaRadio(Ieee802154Radio):
    """A frame costs an event for its assessment and, if others are active, for its end and its ACK's.

    Relays that pack or sum send level by level, from the leaves inwards. Each level has its own *stage* of
    the epoch, within which its nodes send at random.
    """

    title = "ieee802154 radio with CSMA"
    keys = Ieee802154Radio.keys | network_keys(
        "min_backoff_exponent max_backoff_exponent max_backoffs cca_threshold"
    )
    why_no_capacity = "CSMA promises no delivery time"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        settings = self.settings
        if settings.ack:
            self._frame_c += self.board.ack_c
        # The backoff exponent before each assessment of one try.
        self._exponents = [
            min(settings.min_backoff_exponent + busy, settings.max_backoff_exponent)
            for busy in range(settings.max_backoffs + 1)
        ]
        self._longest_backoffs = sum(
            (2**each - 1) * BACKOFF_TICKS + ASSESSMENT_TICKS for each in self._exponents
        )
        self._spread_ticks = 0

    def _hop_ticks(self, load: Load) -> int:
        """What a hop may take on a quiet channel: every retry, each after the longest first backoff."""
        wait = BACKOFF_TICKS * 2 ** self._exponents[0] + ACK_WAIT_TICKS
        one_try = max(
            sum(wait + air_ticks(size) for size in load.sizes(node)) for node in range(len(self.names))
        )
        return max(1 + self._retries, 2) * one_try

    def _stages(self, load: Load) -> int:
        return 1 if self.settings.relay == "forward" else max(1, *load.routes.hops)

    def _window_ticks(self, load: Load) -> int:
        """Holding adds to latency, so stages take no longer than it takes to make collisions rare."""
        if self._stages(load) == 1:
            return self.timing.window_ticks
        ample = self._stages(load) * _HOPS_A_NODE * len(load.routes.order) * self._hop_ticks(load)
        return min(self.timing.window_ticks, ample + ticks(self.settings.jitter or 0))

    def default_jitter_ticks(self, load: Load) -> int:
        """The first stage, less the time that a frame needs to leave it."""
        stage = self._window_ticks(load) // self._stages(load)
        hops = max(load.routes.hops) + 2 if self._stages(load) == 1 else 1
        return stage - min(hops * self._hop_ticks(load), stage // 2)

    def arrange(self, load: Load, jitter_ticks: int, now: int) -> None:
        super().arrange(load, jitter_ticks, now)
        if self.settings.relay == "forward":
            return
        stages = self._stages(load)
        window = self._window_ticks(load)
        # The end of each stage is kept free, for its last frames to get across.
        margin = min(self._hop_ticks(load), window // stages // 2)
        stage = max((window - jitter_ticks - margin) // max(stages - 1, 1), 2 * margin)
        self._spread_ticks = stage - margin
        # The hops to each node from its furthest leaf.
        heights = [0] * len(self.names)
        for node in load.routes.order:
            parent = load.routes.parents[node]
            heights[parent] = max(heights[parent], heights[node] + 1)
        self._hold_ticks = [jitter_ticks + margin + (height - 1) * stage for height in heights]

    def shortfall(self, load: Load) -> str | None:
        ack_ticks = _ACK_ENDS_TICKS if self._ack else 0
        busy = load.mean(lambda node, size: air_ticks(size) + ack_ticks)
        at_sink = sum(busy[node] for node, hops in enumerate(load.routes.hops) if hops == 1)
        share = at_sink / self.timing.period_ticks
        if share <= _CROWDED_SHARE:
            return None
        return f"Frames need {share:.0%} of the air time at the sink before any retry, so many will be lost."

    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        waits = self._longest_backoffs + _UNANSWERED_TICKS
        return sum(LONG_PAUSE_TICKS + (1 + self._retries) * (waits + air_ticks(size)) for size in sizes)

    def longest_hold_ticks(self) -> int:
        return super().longest_hold_ticks() + self._spread_ticks

    def start(self, stations: Sequence[Station], hazards: Hazards) -> None:
        super().start(stations, hazards)
        threshold_dbm = self.settings.cca_threshold
        busy_dbm = self._receiver.busy_dbm if threshold_dbm is None else threshold_dbm
        self._medium = Medium(self.site.links, self._noise_mw, milliwatts(busy_dbm))
        self._tries = cache(self._tries_of)

    def _tries_of(self, size: int) -> list[Activity]:
        """Each try of a frame, from the assessment that finds the channel clear to its last bit."""
        air_bytes = OVERHEAD_BYTES + size
        around = self._handling(air_bytes) + Activity(receive_ticks=ASSESSMENT_TICKS)
        first = around + Activity.of_frame(air_ticks(size), 8 * air_bytes)
        retry = around + Activity.of_frame(air_ticks(size), 8 * air_bytes, is_retry=True)
        return [first] + [retry] * self._retries

    def follow(self, load: Load, now: int) -> None:
        super().follow(load, now)
        for node in self._stations:
            # A relay cannot know when a child will send.
            node.meter.listen(now, always=node.relays)

    def release_tick(self, node: Station, epoch: int, now: int) -> int:
        return super().release_tick(node, epoch, now) + int(node.rng.random() * self._spread_ticks)

    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        # One generator and not a step each, because most of a run's time is spent here.
        medium = self._medium
        meter = node.meter
        size = len(piece.data)
        idle = self._wake_ticks
        if now < node.free_at:  # still awake, in the pause after its last frame
            idle = node.free_at - now
            now = node.free_at
        fate = CHANNEL_BUSY
        for sending in self._tries(size):
            # Back off until the channel is clear.
            for exponent in self._exponents:
                backoff = node.rng.getrandbits(exponent) * BACKOFF_TICKS
                now += backoff + ASSESSMENT_TICKS
                yield node.sleep_until(now)
                meter.idle_ticks += idle + backoff
                idle = 0
                is_quiet = now > medium.busy_until
                if is_quiet or not medium.is_busy(node.index, now):
                    break
                meter.receive_ticks += ASSESSMENT_TICKS
            else:
                return DELIVERED if fate == DELIVERED else CHANNEL_BUSY

            # Send the frame. One that ends before anything else happens needs no event and no medium.
            end = now + TURNAROUND_TICKS + sending.transmit_ticks
            meter.count_frame(sending, end, piece.payload_bits)
            if self._pcap is not None:
                self._pcap.data(
                    now + TURNAROUND_TICKS, node.index, parent.index, piece.data, sending.retry_bits > 0
                )
            if is_quiet and node.env.peek() > end:
                node.clock = end
            else:
                medium.transmit(now, end, node.index, node.rng)
                yield node.sleep_until(end)
            sure = node.sure_of is parent and parent.died_at is None
            crowded = medium.crowded_at >= now
            outcome = DELIVERED
            if crowded or not sure:
                outcome = self._reception(node, parent, now, end, sure, crowded)
            if fate != DELIVERED:  # or else this copy is a duplicate
                fate = outcome
                if outcome == DELIVERED:
                    parent.meter.processor_c += self._frame_c
                    node.hand_over(parent, piece, whole, end)
            if not self._ack:
                meter.receive_ticks += TURNAROUND_TICKS
                now = end
                break

            # Wait for its ACK, which goes the same way.
            if outcome == DELIVERED:
                now = end + _ACK_ENDS_TICKS
                parent.meter.count_ack(_ANSWERING, now)
                if self._pcap is not None:
                    self._pcap.ack(end + TURNAROUND_TICKS, node.index)
                if end >= medium.busy_until and node.env.peek() > now:
                    node.clock = now
                else:
                    medium.transmit(end, now, parent.index, node.rng)
                    yield node.sleep_until(now)
                crowded = medium.crowded_at >= end
                if crowded or not sure:
                    outcome = self._reception(parent, node, end, now, sure, crowded)
                if outcome == DELIVERED:
                    meter.receive_ticks += _ANSWERED_TICKS
                    break
            meter.receive_ticks += _UNANSWERED_TICKS
            now = end + ACK_WAIT_TICKS
        else:
            yield node.sleep_until(now)
            return fate
        node.free_at = now + (SHORT_PAUSE_TICKS if size <= SHORT_PAYLOAD_BYTES else LONG_PAUSE_TICKS)
        return fate

    def _reception(
        self, sender: Station, receiver: Station, announced: int, end: int, sure: bool, crowded: bool
    ) -> int:
        """Only another transmission can spoil one that is `sure`. It is `crowded` if one was near in time."""
        start = announced + TURNAROUND_TICKS
        fate = DELIVERED if sure else self._fate_alone(sender, receiver, start, end)
        if fate != DELIVERED or not crowded:
            return fate
        # It has survived the noise, so what is left to draw is P(survives all) / P(survives the noise).
        alone = 1.0 if sure else self._noise_survival(sender.index, receiver.index, start, end)
        among_others = self._medium.survival(start, end, sender.index, receiver.index)
        return DELIVERED if sender.rng.random() * alone < among_others else COLLISION
