"""The SimPy process of a sensor or relay, whatever its radio: sample, queue, send and forward."""

from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain
from operator import attrgetter
from random import Random
from typing import Any

import simpy

from wsn_sim.network.fates import DELIVERED, NO_ROUTE, NODE_DEAD, QUEUE_FULL, UNSAMPLED, Ledger
from wsn_sim.network.meter import Meter
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.radios.base import REROUTED, Radio, Sending
from wsn_sim.network.samples import Sample
from wsn_sim.network.sleeping import NEVER
from wsn_sim.network.station import Station
from wsn_sim.network.traffic import CarriedRecord
from wsn_sim.wire import Fragmenter, Frame

_NO_SAMPLE = CarriedRecord(NEVER, epoch=0, sensor=0, message_bits=-1, value=0, bits=-1, payload_bits=-1)
_hops_of = attrgetter("hops")


class Node(Station):
    """Each of its samples is a whole frame, and it forwards its children's frames as they are.

    A busy node takes no event for a sample: `catch_up` replays those that are due before the queue changes.
    """

    __slots__ = (
        *("_plan", "_radio", "_ledger", "_fragmenter", "_queue"),
        *("_next_sample", "_later_samples", "_due_at"),
    )

    def __init__(
        self, env: simpy.Environment, index: int, rng: Random, plan: NetworkPlan, radio: Radio, ledger: Ledger
    ) -> None:
        super().__init__(env, index, rng, Meter(plan.topology.timing.epochs_end_ticks))
        self._plan = plan
        self._radio = radio
        self._ledger = ledger
        self._fragmenter = Fragmenter()
        # The first frame is the one being sent.
        self._queue: deque[Frame] = deque()
        self._next_sample: Any = _NO_SAMPLE
        self._later_samples: Iterator[Sample] = iter(())
        # When `catch_up` next has something to do.
        self._due_at = NEVER

    def route(self, parent: Station | None, relays: bool, priority: int) -> None:
        self.parent = parent
        self.relays = relays
        self.change_priority(priority)

    def start(self) -> None:
        self.env.process(self._run())

    def expect(self, samples: Iterator[Sample]) -> None:
        """These follow any samples that the node has yet to take."""
        if self.died_at is not None:
            self._ledger.settle([sample for sample in samples if not sample.is_silent], 0, UNSAMPLED)
        elif self._next_sample is _NO_SAMPLE:
            self._next_sample = next(samples)
            self._later_samples = samples
            self._due_at = min(self._due_at, self._next_sample.sampled_tick)
            self.wake_by(self._due_at)
        else:
            left = list(self._later_samples)
            self._later_samples = chain(left, samples) if left else samples

    def _run(self) -> Generator[simpy.Event, None, None]:
        queue = self._queue
        send = self._radio.send
        single_hop = self._plan.topology.single_hop
        # A node that nothing can disturb takes its next frame ahead of time, and most radios wait for it.
        runs_ahead = single_hop and self._plan.topology.timing.batch == 1
        radio_waits = self._radio.waits_first
        now = 0
        while self.died_at is None:
            parent = self.parent
            if queue:
                frame = queue[0]
                if not single_hop:
                    self.meter.sends_own = 0 in map(_hops_of, frame.records)
            elif runs_ahead and self._due_at < NEVER and parent is not None:
                now = self._due_at
                frame = self._take_sample()
                queue.append(frame)
                if not radio_waits:
                    yield self.sleep_until(now)
            else:
                yield self.idle_until(self._due_at)
                now = self.end_idling()
                if self._due_at <= now:
                    self.catch_up(now)
                continue

            if parent is None:
                fate = NO_ROUTE
            elif len(frame.data) <= frame.limit_bytes:
                fate = yield from send(self, parent, frame, frame, now)
            else:
                fate = yield from self._send_fragments(parent, frame, now)
            now = self.clock
            if fate != DELIVERED:
                if fate == REROUTED:
                    continue
                self._ledger.settle(frame.records, now, fate)

            if self._due_at <= now:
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
            now = self.clock
            if outcome == REROUTED:
                return REROUTED
            if fate == DELIVERED:
                fate = outcome
        return fate

    def catch_up(self, tick: int) -> None:
        """Do what is due by this tick, in its order."""
        while (now := self._due_at) <= tick:
            self._enqueue(self._take_sample(), now)

    def _take_sample(self) -> Any:
        sample = self._next_sample
        self._next_sample = following = next(self._later_samples, _NO_SAMPLE)
        self._due_at = following.sampled_tick
        return sample

    def _enqueue(self, frame: Frame, now: int) -> None:
        if self.parent is None:
            self._ledger.settle(frame.records, now, NO_ROUTE)
        elif len(self._queue) <= self._radio.queue_frames:
            self._queue.append(frame)
        else:
            self._ledger.settle(frame.records, now, QUEUE_FULL)

    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None:
        if whole is None:
            return
        if self.died_at is not None:
            self._ledger.settle(whole.records, now, NODE_DEAD)
            return
        if self._due_at < now:
            self.catch_up(now - 1)
        for record in whole.records:
            record.hops += 1
        self._relay(whole, now)
        self.wake_by(now if self._queue else self._due_at)

    def _relay(self, frame: Frame, now: int) -> None:
        self._enqueue(frame, now)

    def die(self, now: int) -> None:
        self.catch_up(now - 1)
        super().die(now)
        records = self.give_up_records()
        self._ledger.settle([record for record in records if record.sampled_tick < now], now, NODE_DEAD)
        self._ledger.settle([record for record in records if record.sampled_tick >= now], now, UNSAMPLED)

    def give_up_records(self) -> list[Sample]:
        """Every record that the node still has, or has yet to sample."""
        if self._handed_over:
            self._queue.popleft()
            self._handed_over = False
        records = [record for frame in self._queue for record in frame.records]
        self._queue.clear()
        samples = [self._next_sample, *self._later_samples]
        self._next_sample = _NO_SAMPLE
        self._due_at = NEVER
        return records + [sample for sample in samples if not sample.is_silent]
