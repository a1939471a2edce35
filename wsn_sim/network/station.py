"""A node as its radio sees it: something that can sleep, keep a meter and take in a frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from random import Random
from types import SimpleNamespace
from typing import Any, Protocol

import simpy

from wsn_sim.network.meter import Meter
from wsn_sim.wire import Frame

# Stands in for the environment while an alarm is made, since `succeed` would otherwise ring it at once.
_UNSCHEDULED: Any = SimpleNamespace(schedule=lambda event: None)


class Alarm(simpy.Event):
    """A timeout that is scheduled by hand, with a priority, and can be used again once it has rung.

    Priorities put the events of one tick in a fixed order, whenever each was scheduled: faults first, then
    nodes from the furthest inwards, and all of them before SimPy's ordinary events.
    """

    def __init__(self, env: simpy.Environment, callbacks: list[Callable[[Any], None]]) -> None:
        super().__init__(_UNSCHEDULED)
        self.succeed()
        self.env = env
        self.callbacks = callbacks


class Receiver(Protocol):
    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None:
        """Take in one transmission that is not a duplicate.

        A `piece` is a frame, or a fragment of one. `whole` is the frame, if this piece completes it.
        """


class Station(ABC):
    """What the sink and the other nodes have in common."""

    # With thousands of nodes, the time goes on fetching each one from memory.
    __slots__ = (
        *("env", "index", "rng", "meter", "parent", "relays", "priority", "died_at", "free_at"),
        *("_handed_over", "_alarm", "_clock", "_woke_at"),
    )

    def __init__(self, env: simpy.Environment, index: int, rng: Random, meter: Meter) -> None:
        self.env = env
        self.index = index
        self.rng = rng
        self.meter = meter
        self.parent: Station | None = None
        # Whether some sensor's route goes through this node.
        self.relays = False
        self.priority: Any = 0
        self.died_at: int | None = None
        # Kept for the radio: the earliest tick of its next transmission.
        self.free_at = 0
        # Whether the frame being sent has reached the next hop, so that any further copy is a duplicate.
        self._handed_over = False
        self._alarm = Alarm(env, [])
        # The time that the node's process has reached, and env.now, which `skips_to` leaves behind.
        self._clock = self._woke_at = 0

    def sleep_until(self, tick: int) -> Alarm:
        """The event for the node's process to wait for."""
        alarm = self._alarm
        alarm.callbacks = []
        self.env.schedule(alarm, self.priority, tick - self._woke_at)
        self._clock = self._woke_at = tick
        return alarm

    def skips_to(self, tick: int) -> bool:
        """If nothing at all happens until after this tick, move the node's clock there and save an event."""
        if self.env.peek() <= tick:
            return False
        self._clock = tick
        return True

    def hand_over(self, receiver: Receiver, piece: Frame, whole: Frame | None, now: int) -> None:
        """A piece has got across for the first time."""
        self._handed_over = whole is not None
        receiver.receive(self.index, piece, whole, now)

    @abstractmethod
    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None: ...

    def die(self, now: int) -> None:
        self.died_at = now
        self.meter.stop(now, rests_until=now)
