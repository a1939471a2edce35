"""IEEE 802.15.4 TSCH: frames go in scheduled slots, and radios sleep outside them. It is `mac = "tdma"`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from wsn_sim.network.fates import DELIVERED, LOST_ON_LINK
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.load import Load
from wsn_sim.network.meter import Activity
from wsn_sim.network.radios.base import REROUTED, Sending, network_keys
from wsn_sim.network.radios.ieee802154 import Ieee802154Radio
from wsn_sim.network.radios.oqpsk import BYTE_TICKS
from wsn_sim.network.radios.pcap import TschPcap
from wsn_sim.network.radios.tsch_schedule import Scheduler, Turn
from wsn_sim.network.radios.tsch_slots import (
    ACK_BYTES,
    ACK_DELAY_TICKS,
    ACK_TICKS,
    MAX_PAYLOAD_BYTES,
    OVERHEAD_BYTES,
    Slot,
)
from wsn_sim.network.radios.tsch_timetable import TimetablePlanner
from wsn_sim.network.radios.tsch_upkeep import Recurrence, TschUpkeep
from wsn_sim.network.site import Site
from wsn_sim.network.station import Station
from wsn_sim.network.timing import time_text
from wsn_sim.units import divide_up, ticks
from wsn_sim.wire import Frame

# Links are planned as if they delivered at least this share, as routing would otherwise drop them.
_LEAST_SUCCESS = 0.01
# A link is said to lack slots only if it needs this many times what it has.
_NOTICEABLY_MORE = 1.01


@dataclass(frozen=True, slots=True)
class _Exchange:
    """What one try takes at each end of its link."""

    sending: Activity
    receiving: Activity


class TschRadio(Ieee802154Radio):
    """In each *round* every node has one *turn* of slots in a row, after those of its children.

    A parent listens in the first slot of a turn, and in the next for as long as more may come.
    """

    title = "ieee802154 radio with TDMA"
    keys = Ieee802154Radio.keys | network_keys("guard spare_slots round_epochs beacon_period keep_alive")
    pcap_type = TschPcap

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.limit_bytes = [MAX_PAYLOAD_BYTES] * len(self.names)
        self._slot = Slot(ticks(self.settings.guard), self.board)
        # A frame that waits a whole round arrives a little into the slot after that.
        self.longest_pause_ticks = self._slot.ticks
        self._turns: dict[int, Recurrence] = {}
        # A node keeps a slot when routes change, since older frames may still be queued.
        self._has_had_turn = [False] * len(self.names)

    def arrange(self, load: Load, jitter_ticks: int, now: int) -> None:
        super().arrange(load, jitter_ticks, now)
        self._most_frames = load.most_frames()
        self._tries = [0.0] * len(self.names)
        for node in load.routes.order:
            self._tries[node] = self._expected_tries(node, load.routes.parents[node], now)
        # Interference is not known for the pairs that a trace leaves out, so there no channel is shared.
        power_mw = None if self._measured else partial(self._links.power_mw, tick=now)
        new_scheduler = partial(Scheduler, noise_mw=self._noise_mw, power_mw=power_mw)
        self._planner = TimetablePlanner(
            self.site,
            load,
            self._slot.ticks,
            jitter_ticks,
            np.array(self._tries),
            self._has_had_turn,
            new_scheduler,
        )
        self.timetable = self._planner.choose()
        self._turns = {node: self._in_time(turn, load, now) for node, turn in self.timetable.turns.items()}
        for node in self._turns:
            self._has_had_turn[node] = True

    def _expected_tries(self, node: int, parent: int, now: int) -> float:
        """Of one frame, or 0 where there are no retries to plan for."""
        if not self._retries or self._is_sure(node, parent):
            return 0.0
        success = max(self.success(node, parent, now) * (1 - self.settings.loss) ** 2, _LEAST_SUCCESS)
        return (1 - (1 - success) ** (1 + self._retries)) / success

    def _in_time(self, turn: Turn, load: Load, now: int) -> Recurrence:
        timing = self.timing
        round_ticks = self.timetable.round_ticks
        rounds, slot = divmod(turn.start, max(round_ticks // self._slot.ticks, 1))
        first_tick = now + self._jitter_ticks + slot * self._slot.ticks
        flush_turn = load.only_turn(turn.node)
        saves_battery = timing.batch > 1 and not self.site.deployment.mains[turn.parent]
        if saves_battery and flush_turn is not None and round_ticks == timing.period_ticks:
            # All that it sends is flushed in one epoch of each batch, so its parent sleeps through the rest.
            epochs_ahead = (flush_turn + rounds - now // timing.period_ticks) % timing.batch
            return Recurrence(first_tick + epochs_ahead * timing.period_ticks, timing.batch_ticks, turn.slots)
        return Recurrence(first_tick, round_ticks, turn.slots)

    def shortfall(self, load: Load) -> str | None:
        timetable = self.timetable
        length = time_text(timetable.length_ticks)
        if timetable.round_ticks > timetable.round_epochs * self.timing.period_ticks:
            return (
                f"The TSCH schedule takes {length}, in slots of {time_text(self._slot.ticks)}, so rounds run "
                f"back to back and messages fall behind. The shortest period that works is "
                f"{time_text(timetable.length_ticks / timetable.round_epochs)}."
            )
        if not self._planner.is_on_time(timetable):
            latest = time_text(self._planner.latest_ticks(timetable))
            return f"The TSCH schedule takes {length}, so a frame may need {latest}, and miss the deadline."
        frames = self._most_frames * divide_up(timetable.round_epochs, self.timing.batch)
        if frames > self.queue_frames + 1:
            return (
                f"A node may have {frames} frames to send in its TSCH turn, and its queue will drop some. "
                f"Set network.queue to {frames - 1} or more."
            )
        wanted = load.mean(lambda node, size: 1) * self._tries
        for node, turn in self._turns.items():
            if wanted[node] * turn.every_ticks > _NOTICEABLY_MORE * turn.slots * self.timing.period_ticks:
                return (
                    f"The TSCH schedule has too few spare slots for the retries of {self.names[node]}, so "
                    "its queue will grow. Lengthen the period, or send fewer frames."
                )
        return None

    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        turn = self._turns[node]
        tries = 1 + self._retries if self._tries[node] else 1
        return divide_up(len(sizes) * tries, turn.slots) * turn.every_ticks

    def longest_hold_ticks(self) -> int:
        return self._jitter_ticks + max((turn.every_ticks for turn in self._turns.values()), default=0)

    def start(self, stations: Sequence[Station], hazards: Hazards) -> None:
        super().start(stations, hazards)
        self._upkeep = TschUpkeep(self.site, self._slot, stations)
        self._exchange = cache(self._exchange_of)

    def _exchange_of(self, air_bytes: int, is_retry: bool, is_answered: bool) -> _Exchange:
        sending = Activity.of_frame(air_bytes * BYTE_TICKS, 8 * air_bytes, is_retry) + self._slot.sending(
            air_bytes
        )
        receiving = self._slot.receiving(air_bytes)
        if self._ack:
            sending += self._slot.waiting_for_ack(comes=is_answered)
        if is_answered:
            receiving += self._slot.answering + Activity(transmit_ticks=ACK_TICKS, ack_bits=8 * ACK_BYTES)
        return _Exchange(sending, receiving)

    def follow(self, load: Load, now: int) -> None:
        super().follow(load, now)
        self._upkeep.follow(self._turns, now)

    def release_tick(self, node: Station, epoch: int, now: int) -> int:
        turn = self._turns.get(node.index)
        return now if turn is None else turn.next_from(now)

    def _next_slot(self, node: Station, turn: Recurrence, now: int) -> tuple[int, int]:
        """The start of the next slot in which the node's parent listens, and its number in the turn."""
        if now <= node.free_at and turn.first_tick < node.free_at:  # it has just sent
            number = (node.free_at - turn.first_tick) % turn.every_ticks // self._slot.ticks
            if 0 < number < turn.slots:
                return node.free_at, number
        return turn.next_from(max(now, node.free_at)), 0

    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        air_bytes = OVERHEAD_BYTES + len(piece.data)
        fate = LOST_ON_LINK
        retry = 0
        while retry <= self._retries:
            turn = self._turns[node.index]
            slot_start, number = self._next_slot(node, turn, now)
            start = slot_start + self._slot.frame_offset_ticks
            now = start + air_bytes * BYTE_TICKS
            yield node.sleep_until(now)
            if self._turns.get(node.index) is not turn:  # routes have changed, and that slot is no longer its
                node.free_at = 0
                if node.parent is not parent:
                    return DELIVERED if fate == DELIVERED and whole is not None else REROUTED
                continue

            node.free_at = slot_start + self._slot.ticks
            if number == 0:
                self._upkeep.use_turn(node, slot_start)
            if self._tries[node.index] and turn.slots > 1:
                self._bill_staying(parent, number, turn)
            sure = node.sure_of is parent and parent.died_at is None
            outcome = DELIVERED if sure else self._fate_alone(node, parent, start, now)
            is_answered = self._ack and outcome == DELIVERED
            exchange = self._exchange(air_bytes, retry > 0, is_answered)
            node.meter.count_frame(exchange.sending, now, piece.payload_bits)
            if self._pcap is not None:
                self._pcap.data(start, node.index, parent.index, piece.data, retry > 0)
            if fate != DELIVERED:  # or else this copy is a duplicate
                fate = outcome
                if outcome == DELIVERED:
                    node.hand_over(parent, piece, whole, now)
            if not is_answered:
                parent.meter.counts[exchange.receiving] += 1
            elif self._ack_arrives(node, parent, exchange, now, sure):
                self._upkeep.synchronise(node, slot_start)
                break
            retry += 1
        return fate

    def _bill_staying(self, parent: Station, number: int, turn: Recurrence) -> None:
        """A frame says whether another follows. But a parent whose ACK may be lost must stay in any case.

        It then listens in vain in the slot after the last that is used, if the turn has one.
        """
        if number == 0:
            parent.meter.counts[self._slot.hearing_nothing] += 1
        elif number == turn.slots - 1:  # every slot was used after all
            parent.meter.counts[self._slot.hearing_nothing] -= 1

    def _ack_arrives(
        self, node: Station, parent: Station, exchange: _Exchange, frame_end: int, sure: bool
    ) -> bool:
        start = frame_end + ACK_DELAY_TICKS
        end = start + ACK_TICKS
        parent.meter.count_ack(exchange.receiving, end)
        if self._pcap is not None:
            self._pcap.ack(start, node.index)
        return sure or self._fate_alone(parent, node, start, end) == DELIVERED
