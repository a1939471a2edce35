"""The server: frames go in as they arrive, and an estimate comes out for each epoch's deadline."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.revision import LateEvidence
from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.holding import HoldingListener
from wsn_sim.server.listening import Arrivals, EvidenceSheet, Listener
from wsn_sim.server.messages import MessageListener
from wsn_sim.server.silence import silence_listener
from wsn_sim.server.tracks import TrackListener
from wsn_sim.server.within_tolerance import ToleranceListener
from wsn_sim.threads import one_thread
from wsn_sim.wire import FrameReader, Frames, Heard

#: What a scheme's `listeners` may name.
LISTENERS: dict[str, Callable[[NetworkDesign, Ints], Listener]] = {
    "messages": MessageListener,
    "silence": silence_listener,
    "tracks": TrackListener,
    "tolerance": ToleranceListener,
    "holding": HoldingListener,
}


class Answer(NamedTuple):
    """For some consecutive epochs: the estimates, and the evidence behind them."""

    estimate: Any  # the process's kind of Estimate
    on_time: Floats  # (n, sites, width)
    late: LateEvidence


class Server:
    """Time is in nanoseconds from the start of epoch 0. How epochs are cut into calls makes no difference."""

    def __init__(self, agreed: NetworkDesign) -> None:
        design = agreed.design
        self._agreed = agreed
        self._reader = FrameReader(agreed.frame_format)
        self._estimator = design.process.estimator(design.target, agreed.history)
        self._reach_epochs = np.array([scheme.pace.reach_epochs for scheme in design.schemes])
        self._next_epoch = 0
        self._waiting = self._arrivals(self._reader.read(Frames.of([], [], [])))
        sensors_of = defaultdict(list)
        for sensor, scheme in enumerate(design.schemes):
            for name in scheme.listeners if design.every[sensor] else ():
                sensors_of[name].append(sensor)
        self._listeners = [LISTENERS[name](agreed, np.array(sensors)) for name, sensors in sensors_of.items()]

    def receive(self, frames: Frames) -> None:
        """Take the frames that reached the sink, in order of arrival."""
        self.hear(self._reader.read(frames))

    def hear(self, records: Heard) -> None:
        """Take records that were read from frames already, in order of arrival."""
        self._waiting = self._waiting.joined(self._arrivals(records))

    @one_thread()
    def answer(self, count: int) -> Answer:
        """The estimates of the next `count` epochs. Call it once the last of their deadlines has passed."""
        shape = self._agreed.design.process.evidence_shape
        sheet = EvidenceSheet(self._next_epoch, count, shape, self._agreed.history)
        self._next_epoch += count
        arrivals = self._take_due()
        for listener in self._listeners:
            listener.hear(arrivals, sheet)
        late = sheet.late()
        return Answer(self._estimator.feed(sheet.on_time, late), sheet.on_time, late)

    def _arrivals(self, heard: Heard) -> Arrivals:
        agreed = self._agreed
        in_time_for = first_deadline(
            heard.arrived_ticks, agreed.deadline_ticks, agreed.frame_format.period_ticks
        )
        oldest_told_of = heard.epoch - self._reach_epochs[heard.sensor]
        return Arrivals(
            # A frame that is handed over after its deadline was answered counts from the next answer.
            known_at=np.maximum(np.maximum(in_time_for, oldest_told_of), self._next_epoch),
            epochs=heard.epoch,
            sensors=heard.sensor,
            tags=heard.tag,
            counters=heard.counter,
            has_message=heard.has_message,
            contributors=heard.contributors,
            bits=heard.bits,
            data=heard.data,
        )

    def _take_due(self) -> Arrivals:
        """What is known by the last deadline answered. A long deadline lets later epochs arrive before it."""
        waiting = self._waiting
        order = np.argsort(waiting.known_at, kind="stable")
        due = np.searchsorted(waiting.known_at[order], self._next_epoch)
        self._waiting = waiting.where(order[due:])
        return waiting.where(order[:due])


def first_deadline(ticks: Ints, deadline_ticks: int, period_ticks: int) -> Ints:
    """The first epoch whose deadline is at or after each time."""
    return -((deadline_ticks - ticks) // period_ticks)
