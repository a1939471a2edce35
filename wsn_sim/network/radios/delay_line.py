"""Frames that have left one node and will reach the next after a fixed delay."""

from collections import deque
from typing import NamedTuple

import simpy

from wsn_sim.network.sleeping import Alarm
from wsn_sim.network.station import Station
from wsn_sim.wire import Frame


class _InFlight(NamedTuple):
    receiver: Station
    piece: Frame
    whole: Frame | None
    arrival: int


class DelayLine:
    """Takes a node's frames in place of `receiver`, its parent, and passes each on when it is due."""

    def __init__(self, node: Station, delay_ticks: int) -> None:
        self.receiver = node
        self._node = node
        self._delay_ticks = delay_ticks
        self._in_flight: deque[_InFlight] = deque()

    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None:
        self._in_flight.append(_InFlight(self.receiver, piece, whole, now + self._delay_ticks))
        env = self._node.env
        env.schedule(Alarm(env, [self._land]), self._node.priority, self._delay_ticks)

    def _land(self, _alarm: simpy.Event) -> None:
        landed = self._in_flight.popleft()
        landed.receiver.receive(self._node.index, landed.piece, landed.whole, landed.arrival)

    def frames(self) -> list[Frame]:
        return [each.whole for each in self._in_flight if each.whole is not None]
