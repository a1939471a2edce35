"""One replication: a SimPy process feeds the nodes, and another asks the server for its estimates."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np
import simpy

from wsn_sim.collector import no_cycle_collection
from wsn_sim.encoders.plugin import faults_reported
from wsn_sim.network import DELIVERED, UNSAMPLED, Fates, Network
from wsn_sim.server.server import Server, first_deadline
from wsn_sim.simulation.measures import Outcome, Tally
from wsn_sim.simulation.observers import Answered, MessageRows, Observer
from wsn_sim.simulation.senders import Senders
from wsn_sim.simulation.setup import Setup
from wsn_sim.simulation.world import CHANNEL_STREAM, Truth, stream
from wsn_sim.threads import one_thread
from wsn_sim.wire import Frames

Steps = Generator[simpy.Event, None, None]


@one_thread()
def simulate(
    setup: Setup, replication: int = 0, observers: Sequence[Observer] = (), pcap: Path | None = None
) -> Outcome:
    # A block holds many small objects and no cycles, which the collector would walk in vain.
    with faults_reported(setup.encoder), no_cycle_collection():
        return _Replication(setup, replication, observers, pcap).run()


class _Replication:
    """Nothing flows back from the server to the nodes, so both can work a block of epochs at a time."""

    def __init__(
        self, setup: Setup, replication: int, observers: Sequence[Observer], pcap: Path | None
    ) -> None:
        self._setup = setup
        self._replication = replication
        self._env = simpy.Environment()
        channel_seed = stream(setup.scenario.seed, replication, CHANNEL_STREAM)
        self._network = Network(self._env, setup.plan, channel_seed, pcap)
        self._senders = Senders(setup)
        self._server = Server(setup.agreed)
        self._tally = Tally(setup)
        self._observers = [self._tally, *observers]
        self._unanswered: deque[Truth] = deque()

    def run(self) -> Outcome:
        blocks = self._setup.world.truth(self._setup.scenario.seed, self._replication)
        self._offer(next(blocks))
        self._env.process(self._feed(blocks))
        self._env.run(self._env.process(self._serve()))
        fates, frames, totals = self._network.close()
        self._report(fates, frames)
        return self._tally.outcome(totals)

    def _offer(self, truth: Truth) -> None:
        epochs = self._senders.with_overtime(range(truth.first, truth.first + len(truth.epochs)))
        self._network.offer(epochs, self._senders.records(truth.epochs, truth.readings))
        self._unanswered.append(truth)

    def _feed(self, blocks: Iterator[Truth]) -> Steps:
        """Each block is offered one tick before it starts."""
        world = self._setup.world
        for first in range(world.block_epochs, world.epochs, world.block_epochs):
            yield self._until(first * self._setup.plan.period_ticks - 1)
            self._offer(next(blocks))

    def _serve(self) -> Steps:
        """Each block is answered at its last deadline."""
        world = self._setup.world
        plan = self._setup.plan
        for first in range(0, world.epochs, world.block_epochs):
            count = min(world.block_epochs, world.epochs - first)
            yield self._until((first + count - 1) * plan.period_ticks + plan.deadline_ticks)
            fates, frames = self._network.collect()
            self._report(fates, frames)
            self._server.receive(frames)
            answered = Answered(self._replication, self._unanswered.popleft(), self._server.answer(count))
            for observer in self._observers:
                observer.answered(answered)

    def _until(self, tick: int) -> simpy.Event:
        return self._env.timeout(tick - self._env.now)

    def _report(self, fates: Fates, frames: Frames) -> None:
        """Tell the observers what became of each message, and what the sink received."""
        plan = self._setup.plan
        in_time_for = first_deadline(fates.settled_ticks, plan.deadline_ticks, plan.period_ticks)
        epochs_late = np.maximum(in_time_for - fates.epoch, 0) * (fates.fate == DELIVERED)
        records = MessageRows(
            epoch=fates.epoch,
            sensor=fates.sensor,
            bits=fates.payload_bits,
            sampled_ticks=fates.sampled_ticks,
            settled_ticks=fates.settled_ticks,
            fate=fates.fate,
            hops=fates.hops,
            epochs_late=epochs_late,
        )
        messages = records.where((fates.payload_bits >= 0) & (fates.fate != UNSAMPLED))
        for observer in self._observers:
            observer.settled(self._replication, messages)
            observer.received(self._replication, frames)
