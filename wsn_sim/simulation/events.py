"""Events, and how well a server notices them.

An *event* is a stay outside the chain's commonest state. An *alarm* is a stretch in which the most probable
state is not the commonest. An event is caught at its first epoch under an alarm, and an alarm that touches
no event is false. Epochs whose true state is unknown are passed over.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from wsn_sim.arrays import Bools, Ints
from wsn_sim.cache import cached
from wsn_sim.models.discrete import UNKNOWN, Distributions
from wsn_sim.simulation.observers import Answered
from wsn_sim.simulation.setup import Setup

_DAY_S = 86_400
_SCORES = ("events_caught", "missed_share", "detection_delay_s", "false_alarms_per_day")
EVENT_FIGURES = ("events", *(who + name for who in ("", "exact_") for name in _SCORES))


@dataclass
class Stretches:
    """Counts the stretches of a signal that another signal touches, a block of epochs at a time.

    A stretch is counted when it is first touched, or else when it ends. So one that the end of the run cuts
    short is not held against anyone.
    """

    touched: int = 0
    untouched: int = 0
    wait_epochs: int = 0  # from each touched stretch's start to its first touch
    _open_since: int | None = None  # the start of the stretch that the last block ended in
    _is_open_touched: bool = False

    def add(self, epochs: Ints, signal: Bools, touch: Bools) -> None:
        if not len(epochs):
            return
        if self._open_since is not None:  # one epoch stands for the part that came before
            epochs = np.append(self._open_since, epochs)
            signal = np.append(True, signal)
            touch = np.append(self._is_open_touched, touch)
            self.touched -= self._is_open_touched
        edges = np.flatnonzero(np.diff(signal, prepend=False, append=False))
        starts = edges[0::2]
        ends = edges[1::2]
        touches = np.append(np.flatnonzero(touch), len(signal))
        first_touches = touches[np.searchsorted(touches, starts)]
        is_touched = first_touches < ends
        self.touched += int(is_touched.sum())
        self.untouched += int((~is_touched & (ends < len(signal))).sum())
        self.wait_epochs += int((epochs[first_touches[is_touched]] - epochs[starts[is_touched]]).sum())
        self._open_since = int(epochs[starts[-1]]) if signal[-1] else None
        self._is_open_touched = bool(signal[-1] and is_touched[-1])


class Detector:
    """One estimator's record."""

    def __init__(self) -> None:
        self.events = Stretches()
        self.alarms = Stretches()

    def add(self, epochs: Ints, is_event: Bools, is_alarm: Bools) -> None:
        self.events.add(epochs, is_event, is_alarm)
        self.alarms.add(epochs, is_alarm, is_event)


class EventTally:
    """For the server and for the exact filter. It counts nothing unless the process has a usual state."""

    def __init__(self, setup: Setup) -> None:
        world = setup.world
        key = world.model.fingerprint, world.epochs
        self._usual_state = cached("usual state", key, lambda: world.model.hidden.usual_state(world.epochs))
        self._period_s = float(setup.scenario.period)
        self._known_epochs = 0
        self.server = Detector()
        self.exact = Detector()

    def add(self, block: Answered, counted: slice) -> None:
        if self._usual_state is None:
            return
        states = block.truth.targets[counted, 0]
        is_known = states != UNKNOWN
        epochs = block.truth.epochs[counted][is_known]
        self._known_epochs += len(epochs)
        for detector, estimate in ((self.server, block.server), (self.exact, block.truth.exact)):
            guesses = cast(Distributions, estimate).probabilities[counted, 0].argmax(axis=1)
            detector.add(
                epochs, states[is_known] != self._usual_state, guesses[is_known] != self._usual_state
            )

    def figures(self) -> dict[str, float | None]:
        figures: dict[str, float | None] = dict.fromkeys(EVENT_FIGURES)
        if not self._known_epochs:
            return figures
        figures["events"] = self.server.events.touched + self.server.events.untouched
        days = self._known_epochs * self._period_s / _DAY_S
        for who, detector in (("", self.server), ("exact_", self.exact)):
            events = detector.events
            figures[who + "events_caught"] = events.touched
            figures[who + "false_alarms_per_day"] = detector.alarms.untouched / days
            if counted := events.touched + events.untouched:
                figures[who + "missed_share"] = events.untouched / counted
            if events.touched:
                figures[who + "detection_delay_s"] = events.wait_epochs * self._period_s / events.touched
        return figures
