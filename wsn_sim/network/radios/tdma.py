"""IEEE 802.15.4 frames on a collision-free slot schedule, with radios asleep outside their slots."""

from collections.abc import Sequence

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.network.fates import DELIVERED, LOST_ON_LINK
from wsn_sim.network.load import Load
from wsn_sim.network.meter import RadioStates
from wsn_sim.network.radios.base import REROUTED, Sending, network_keys
from wsn_sim.network.radios.ieee802154 import Ieee802154Radio
from wsn_sim.network.radios.oqpsk import (
    ACK_BYTES,
    ACK_TICKS,
    BYTE_TICKS,
    MAX_PAYLOAD_BYTES,
    OVERHEAD_BYTES,
    TURNAROUND_TICKS,
    air_ticks,
)
from wsn_sim.network.site import Site
from wsn_sim.network.station import Station
from wsn_sim.network.timing import divide_up, time_text
from wsn_sim.units import ticks
from wsn_sim.wire import FRAGMENT_HEADER_BYTES, Frame


class TdmaRadio(Ieee802154Radio):
    """In each round every node has one turn of equal slots, after its children's. No slot is used twice."""

    title = "ieee802154 radio with TDMA"
    keys = Ieee802154Radio.keys | network_keys("guard spare_slots")
    has_fixed_frames = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._guard_ticks = ticks(self.settings.guard)
        self._reply_ticks = self.settings.ack * (TURNAROUND_TICKS + ACK_TICKS)
        self._slot_bytes = np.zeros(len(self.names), int)
        self._slots = [0] * len(self.names)

    def arrange(self, load: Load, jitter_ticks: int, now: int) -> None:
        super().arrange(load, jitter_ticks, now)
        order = load.routes.order
        self._parents = load.routes.parents
        self._most_frames = load.most_frames()
        # Slots never shrink or vanish when routes change, since older frames may still be queued.
        largest = [max(load.sizes(node), default=0) for node in range(len(self.names))]
        self._slot_bytes = sizes = np.maximum(largest, self._slot_bytes)
        if load.relayed and self.settings.relay == "forward":
            sizes[:] = sizes.max()
        elif load.relayed:
            # There must be room for a fragment of a record or sum that was not foreseen.
            sizes[:] = np.maximum(sizes, 2 * FRAGMENT_HEADER_BYTES)
        slot_ticks = self._guard_ticks + air_ticks(0) + sizes * BYTE_TICKS + self._reply_ticks
        needed = np.zeros(len(sizes), int)
        most_pieces = load.busiest(lambda node, size: 1)
        for node in order:
            needed[node] = max(most_pieces[node], needed[node], self._slots[node] > 0)
            if load.routes.hops[node] > 1:
                needed[load.routes.parents[node]] |= needed[node] > 0
        self.limit_bytes = np.where(needed > 0, sizes, MAX_PAYLOAD_BYTES).tolist()
        slots = needed + self._spare_slots(load, needed, slot_ticks, now)
        ends = np.zeros(len(sizes), int)
        ends[order] = np.cumsum((slots * slot_ticks)[order])
        self._slot_ticks = slot_ticks.tolist()
        self._slots = np.where(needed > 0, slots, np.minimum(self._slots, 1)).tolist()
        self._turn_starts = (now + jitter_ticks + ends - slots * slot_ticks).tolist()
        self._length_ticks = int(ends.max())
        self._round_ticks = max(self._length_ticks, self.timing.period_ticks)
        self._arranged_at = now

    def _spare_slots(self, load: Load, needed: Ints, slot_ticks: Ints, now: int) -> Ints:
        """Room for a link's usual retries and for one frame's worst luck, cut down evenly to what fits."""
        if self.settings.spare_slots is not None:
            return (needed > 0) * self.settings.spare_slots * bool(self._retries)
        tries = np.ones(len(needed))
        for node in load.routes.order:
            tries[node] = 1 / max(self.success(node, load.routes.parents[node], now), 0.1)
        tries = np.minimum(tries / max(1 - self.settings.loss, 0.1) ** 2, self._retries + 1)
        usual = needed * (tries - 1) + 2 * np.sqrt(needed * tries * (tries - 1))
        wanted = np.minimum(usual.round() + self._retries, needed * self._retries)
        bare = needed @ slot_ticks
        on_time = min(self.timing.slack_ticks - self._jitter_ticks, self.timing.period_ticks)
        room = (on_time if bare <= on_time else self.timing.period_ticks) - bare
        return np.floor(wanted * np.clip(room / max(wanted @ slot_ticks, 1), 0, 1)).astype(int)

    def shortfall(self, load: Load) -> str | None:
        length = time_text(self._length_ticks)
        if self._length_ticks > self.timing.period_ticks:
            return (
                f"The TDMA schedule takes {length}, which is longer than the period, so rounds run back to "
                f"back and messages fall behind. The shortest period that works is {length}."
            )
        if self.timing.misses_deadline(self._jitter_ticks + self._length_ticks):
            return f"The TDMA schedule takes {length}, so its last slots end after the deadline."
        if (frames := self._most_frames) > self.queue_frames + 1:
            return (
                f"A node may have {frames} frames to send in its TDMA turn, and its queue will drop some. "
                f"Set network.queue to {frames - 1} or more."
            )
        return None

    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        tries = 1 if self._is_sure(node, self._parents[node]) else 1 + self._retries
        return divide_up(len(sizes) * tries, self._slots[node]) * self._round_ticks

    def longest_hold_ticks(self) -> int:
        return self._jitter_ticks + self._round_ticks

    def follow(self, load: Load, now: int) -> None:
        children = [0] * len(self._slots)
        for node in load.routes.order:
            children[load.routes.parents[node]] += self._slots[node] > 0
        for listener, turns in zip(self._stations, children, strict=True):
            # A parent wakes and listens through the first guard of each child's turn, even a silent one.
            listening = turns * self._guard_ticks / self._round_ticks
            waking = min(turns * self._wake_ticks / self._round_ticks, 1 - listening)
            listener.meter.rest(now, RadioStates(0, listening, waking, 1 - listening - waking))

    def release_tick(self, node: Station, epoch: int, now: int) -> int:
        first = self._turn_starts[node.index]
        return int(max(now + (first - now) % self._round_ticks, first))

    def _next_slot(self, node: int, now: int) -> tuple[int, int]:
        """The start and number of the node's first slot from now."""
        first, slot_ticks = self._turn_starts[node], self._slot_ticks[node]
        rounds, into_round = divmod(max(now - first, 0), self._round_ticks)
        slot = -(-into_round // slot_ticks)
        if slot >= self._slots[node]:
            rounds, slot = rounds + 1, 0
        return first + rounds * self._round_ticks + slot * slot_ticks, slot

    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        index, pcap, duration = node.index, self._pcap, air_ticks(len(piece.data))
        fate, retry = LOST_ON_LINK, 0
        while retry <= self._retries:
            arranged_at = self._arranged_at
            slot_start, slot = self._next_slot(index, now)
            start = slot_start + self._guard_ticks
            now = start + duration
            yield node.sleep_until(now)
            if self._arranged_at != arranged_at:
                if node.parent is not parent:
                    return DELIVERED if fate == DELIVERED and whole is not None else REROUTED
                continue
            unused_ticks = self._slot_ticks[index] - duration - self._reply_ticks - self._guard_ticks
            assert unused_ticks >= 0, "a frame overran its slot"
            node.meter.count_frame(
                now, duration, 8 * (OVERHEAD_BYTES + len(piece.data)), piece.payload_bits, retry
            )
            node.meter.receive_ticks += self._reply_ticks
            awake = slot_start == node.free_at and slot > 0
            node.meter.idle_ticks += self._guard_ticks + unused_ticks if awake else self._wake_ticks
            node.free_at = slot_start + self._slot_ticks[index]
            parent.meter.receive_ticks += duration
            if slot + 1 < self._slots[index]:
                # Having heard something, even garbled, the parent stays for the next slot's guard.
                parent.meter.idle_ticks += unused_ticks
                parent.meter.receive_ticks += self._guard_ticks
            if pcap:
                pcap.data(start, index, parent.index, piece.data, retry)

            outcome = self._fate_alone(node, parent, start, now)
            if fate != DELIVERED:
                fate = outcome
                if outcome == DELIVERED:
                    node.hand_over(parent, piece, whole, now)
            if self._reply_ticks and outcome == DELIVERED:
                ack_start, ack_end = now + TURNAROUND_TICKS, now + self._reply_ticks
                parent.meter.receive_ticks += TURNAROUND_TICKS
                parent.meter.count_ack(ack_end, ACK_TICKS, 8 * ACK_BYTES)
                if pcap:
                    pcap.ack(ack_start, index)
                if self._fate_alone(parent, node, ack_start, ack_end) == DELIVERED:
                    break
            retry += 1
        return fate
