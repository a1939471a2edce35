"""The SimPy process of a sensor or relay, whatever its radio: sample, batch, relay, queue and send."""

from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from random import Random
from typing import Any

import simpy

from wsn_sim.network.fates import DELIVERED, NO_ROUTE, NODE_DEAD, QUEUE_FULL, UNSAMPLED, Ledger
from wsn_sim.network.meter import Meter
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.radios.base import REROUTED, Radio, Sending
from wsn_sim.network.station import Alarm, Station
from wsn_sim.network.traffic import CarriedRecord, records_in
from wsn_sim.wire import Fragmenter, Frame, FrameWriter, Summand

_NEVER = 2**63 - 1


class Node(Station):
    """A record goes from `samples` through the batch and, at a packing relay, the hold, into the queue.

    A busy node takes no event for a sample or a release: `catch_up` replays them before the queue changes.
    """

    __slots__ = (
        *("samples", "_plan", "_radio", "_settle", "_writer", "_lone_frame", "_fragmenter"),
        *("_limit_bytes", "_packs"),
        *("_sends_singly", "_batch_size", "_turn", "_batch", "_held", "_release_at", "_queue", "_idle_until"),
    )

    def __init__(
        self,
        env: simpy.Environment,
        index: int,
        rng: Random,
        plan: NetworkPlan,
        radio: Radio,
        writer: FrameWriter,
        ledger: Ledger,
    ) -> None:
        topology = plan.topology
        super().__init__(env, index, rng, Meter(topology.timing.epochs_end_ticks))
        self._plan = plan
        self._radio = radio
        self._settle = ledger.settle
        self._writer = writer
        self._lone_frame = writer.lone_frame
        self._fragmenter = Fragmenter()
        self._limit_bytes = 0
        self._packs = topology.settings.relay != "forward"
        self._sends_singly = False
        self._batch_size = topology.timing.batch
        self._turn = topology.turns[index]
        # Records still to be sampled, in order.
        self.samples: deque[CarriedRecord] = deque()
        self._batch: list[CarriedRecord] = []
        self._held: list[CarriedRecord] = []
        self._release_at = _NEVER
        # The first frame is the one being sent.
        self._queue: deque[Frame] = deque()
        # When the alarm of a node with nothing to send will ring. None while the node is busy.
        self._idle_until: int | None = None

    def route(self, parent: Station | None, relays: bool, priority: int, now: int) -> None:
        self.parent = parent
        self.relays = relays
        self.priority = priority
        self._limit_bytes = self._radio.limit_bytes[self.index]
        self._sends_singly = self._batch_size == 1 and not (relays and self._packs)
        self.nudge(now, reschedule=True)

    def start(self) -> None:
        self.env.process(self._run())

    def _run(self) -> Generator[simpy.Event, None, None]:
        samples = self.samples
        queue = self._queue
        send = self._radio.send
        single_hop = self._plan.topology.single_hop
        # A node that nothing can disturb makes its next frame ahead of time, and most radios wait for it.
        runs_ahead = single_hop and self._batch_size == 1
        radio_waits = self._radio.waits_first
        now = 0
        while self.died_at is None:
            parent = self.parent
            if queue:
                frame = queue[0]
            elif runs_ahead and samples and parent is not None:
                record = samples.popleft()
                now = record.sampled_tick
                frame = self._lone_frame(record, self._limit_bytes)
                queue.append(frame)
                if not radio_waits:
                    yield self.sleep_until(now)
            else:
                yield self._idle()
                self._clock = self._woke_at = now = int(self.env.now)
                self._idle_until = None
                self.catch_up(now)
                continue

            if not single_hop:
                self.meter.sends_own = any(record.hops == 0 for record in records_in(frame))
            if parent is None:
                fate = NO_ROUTE
            elif len(frame.data) <= frame.limit_bytes:
                fate = yield from send(self, parent, frame, frame, now)
            else:
                fate = yield from self._send_fragments(parent, frame, now)
            now = self._clock
            if fate != DELIVERED:
                if fate == REROUTED:
                    continue
                self._settle(frame.records, now, fate)

            if (samples and samples[0].sampled_tick <= now) or self._release_at <= now:
                # A sample at the very tick that a frame leaves finds its place free.
                self.catch_up(now - 1)
                queue.popleft()
                self.catch_up(now)
            else:
                queue.popleft()
            self._handed_over = False

    def _send_fragments(self, parent: Station, frame: Frame, now: int) -> Sending:
        """Every fragment is sent. The frame takes the fate of the first that is lost."""
        fate = DELIVERED
        pieces = self._fragmenter.pieces(frame)
        for piece in pieces:
            completes = piece is pieces[-1] and fate == DELIVERED
            outcome = yield from self._radio.send(self, parent, piece, frame if completes else None, now)
            now = self._clock
            if outcome == REROUTED:
                return REROUTED
            if fate == DELIVERED:
                fate = outcome
        return fate

    def _next_due(self) -> int:
        """When the node next has to sample or release."""
        return min(self.samples[0].sampled_tick if self.samples else _NEVER, self._release_at)

    def _idle(self) -> Alarm:
        self._idle_until = self._next_due()
        if self._idle_until < _NEVER:
            return self.sleep_until(self._idle_until)
        self._alarm.callbacks = []
        return self._alarm

    def nudge(self, now: int, reschedule: bool = False) -> None:
        """If the node is idle, bring its alarm forward to whatever it now has to do first.

        With `reschedule`, set the alarm again in any case, because the node's priority has changed.
        """
        if self._idle_until is None:
            return
        tick: Any = now if self._queue else self._next_due()
        if tick < self._idle_until or (reschedule and tick < _NEVER):
            # SimPy cannot unschedule an event, so the old alarm rings with no one waiting.
            waiting = self._alarm.callbacks
            self._alarm.callbacks = []
            self._alarm = Alarm(self.env, waiting)
            self._idle_until = tick
            self.env.schedule(self._alarm, self.priority, tick - self.env.now)

    def catch_up(self, tick: int) -> None:
        """Take the samples and release the held records that are due by this tick, in their order."""
        samples = self.samples
        while True:
            if samples and samples[0].sampled_tick <= tick and samples[0].sampled_tick <= self._release_at:
                self._sample(samples.popleft())
            elif self._release_at <= tick:
                self._release()
            else:
                return

    def _sample(self, record: CarriedRecord) -> None:
        now = record.sampled_tick
        if self._sends_singly:
            self._enqueue(self._lone_frame(record, self._limit_bytes), now)
            return
        if not record.is_silent:
            self._batch.append(record)
        if self._batch and record.epoch % self._batch_size == self._turn:
            if self.relays and self._packs:
                self._hold(self._batch, record.epoch, now)
            else:
                self._enqueue_records(self._batch, now)
            self._batch = []

    def _hold(self, records: Sequence[CarriedRecord], flush_epoch: int, now: int) -> None:
        if not self._held:
            self._release_at = max(now, self._radio.release_tick(self, flush_epoch, now))
        self._held += records

    def _release(self) -> None:
        if self._plan.topology.settings.relay == "sum":
            self._add_up(self._held)
        self._enqueue_records(self._held, self._release_at)
        self._held = []
        self._release_at = _NEVER

    def _add_up(self, records: list[CarriedRecord]) -> None:
        """Join the records of each epoch in one sum."""
        combine = self._plan.traffic.combine
        assert combine is not None
        by_epoch: dict[int, list[CarriedRecord]] = defaultdict(list)
        for record in records:
            by_epoch[record.epoch].append(record)
        for group in by_epoch.values():
            # Equal sums of different sensors are different parts, so parts are told apart by identity.
            payloads = [record.total or Summand(record.value, record.bits, 1) for record in group]
            parts = {id(payload): payload for payload in payloads}
            if len(parts) > 1:
                total = Summand(*combine(list(parts.values())))
                for record in group:
                    record.total = total
                    record.value = total.value
                    record.bits = record.payload_bits = total.bits

    def _enqueue_records(self, records: list[CarriedRecord], now: int) -> None:
        for frame in self._writer.frames(self.index, records, self._limit_bytes):
            self._enqueue(frame, now)

    def _enqueue(self, frame: Frame, now: int) -> None:
        if self.parent is None:
            self._settle(frame.records, now, NO_ROUTE)
        elif len(self._queue) <= self._radio.queue_frames:
            self._queue.append(frame)
        else:
            self._settle(frame.records, now, QUEUE_FULL)

    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None:
        if whole is None:
            return
        if self.died_at is not None:
            self._settle(whole.records, now, NODE_DEAD)
            return
        self.catch_up(now - 1)
        records = records_in(whole)
        for record in records:
            record.hops += 1
        if self._packs:
            # Frames start with their newest epoch. A batch may have been flushed some silent epochs later.
            newest = records[0]
            silent_epochs = (self._plan.topology.turns[newest.sensor] - newest.epoch) % self._batch_size
            self._hold(records, newest.epoch + silent_epochs, now)
        else:
            self._enqueue(whole, now)
        self.nudge(now)

    def die(self, now: int) -> None:
        self.catch_up(now - 1)
        super().die(now)
        self._idle_until = None
        self._alarm.callbacks = []
        records = self.give_up_records()
        self._settle([record for record in records if record.sampled_tick < now], now, NODE_DEAD)
        self._settle([record for record in records if record.sampled_tick >= now], now, UNSAMPLED)

    def give_up_records(self) -> list[CarriedRecord]:
        """Every record that the node still has, or has yet to sample."""
        if self._handed_over:
            self._queue.popleft()
        records = [record for frame in self._queue for record in records_in(frame)]
        records += self._held
        records += self._batch
        records += [record for record in self.samples if not record.is_silent]
        for store in (self._queue, self._held, self._batch, self.samples):
            store.clear()
        self._release_at = _NEVER
        self._handed_over = False
        return records
