"""How a node's SimPy process waits."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import simpy

NEVER = 2**63 - 1
_NO_TICK = -1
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


class Sleeper:
    """One process's clock and alarms."""

    __slots__ = (
        "_alarm",
        "_idle_until",
        "_spare_alarm",
        "_spare_rings_at",
        "_woke_at",
        "clock",
        "env",
        "priority",
    )

    def __init__(self, env: simpy.Environment) -> None:
        self.env = env
        self.priority: Any = 0
        # The time that the node's process has reached. If nothing at all happens until after some tick, a
        # radio may move it there and save an event. That leaves `_woke_at`, which is env.now, behind.
        self.clock = self._woke_at = 0
        self._alarm = Alarm(env, [])
        # When the alarm of a node with nothing to send will ring. _NO_TICK while the node is busy.
        self._idle_until = _NO_TICK
        # SimPy cannot unschedule an event. So a node that is woken early leaves its alarm in the queue, with
        # no one waiting, and takes it up again if it is still the right one.
        self._spare_alarm = Alarm(env, [])
        self._spare_rings_at = _NO_TICK

    def sleep_until(self, tick: int) -> Alarm:
        """The event for the node's process to wait for."""
        alarm = self._alarm
        alarm.callbacks = []
        self.env.schedule(alarm, self.priority, tick - self._woke_at)
        self.clock = self._woke_at = tick
        return alarm

    def idle_until(self, tick: int) -> Alarm:
        """The same for a wait that `wake_by` may cut short. `end_idling` must follow it."""
        self._idle_until = tick
        if tick == self._spare_rings_at and self._spare_alarm.callbacks is not None:
            self._alarm, self._spare_alarm = self._spare_alarm, self._alarm
            self._spare_rings_at = _NO_TICK
        elif tick < NEVER:
            self.sleep_until(tick)
        else:
            self._alarm.callbacks = []
        return self._alarm

    def end_idling(self) -> int:
        """Returns the time."""
        self.clock = self._woke_at = now = self._idle_until
        self._idle_until = _NO_TICK
        return now

    def wake_by(self, tick: int) -> None:
        """If the node is idle, and would be for longer, bring its alarm forward."""
        if tick < self._idle_until:
            self._move_alarm(tick)

    def change_priority(self, priority: int) -> None:
        self.priority = priority
        if _NO_TICK < self._idle_until < NEVER:
            self._move_alarm(self._idle_until)
        self._spare_rings_at = _NO_TICK

    def sleep_for_ever(self) -> None:
        self._idle_until = _NO_TICK
        self._alarm.callbacks = []

    def _move_alarm(self, tick: int) -> None:
        if self._idle_until < NEVER:
            has_rung = self._spare_alarm.callbacks is None
            fresh = self._spare_alarm if has_rung else Alarm(self.env, [])
            fresh.callbacks = self._alarm.callbacks
            self._alarm.callbacks = []
            self._spare_alarm = self._alarm
            self._spare_rings_at = self._idle_until
            self._alarm = fresh
        self._idle_until = tick
        self.env.schedule(self._alarm, self.priority, tick - self.env.now)
