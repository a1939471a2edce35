"""A node as its radio sees it: something that can sleep, keep a meter and take in a frame."""

from abc import ABC, abstractmethod
from random import Random
from typing import Protocol

import simpy

from wsn_sim.network.meter import Meter
from wsn_sim.network.sleeping import Sleeper
from wsn_sim.wire import Frame


class Receiver(Protocol):
    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None:
        """Take in one transmission that is not a duplicate.

        A `piece` is a frame, or a fragment of one. `whole` is the frame, if this piece completes it.
        """


class Station(Sleeper, ABC):
    """What the sink and the other nodes have in common."""

    # With thousands of nodes, the time goes on fetching each one from memory.
    __slots__ = ("_handed_over", "died_at", "free_at", "index", "meter", "parent", "relays", "rng", "sure_of")

    def __init__(self, env: simpy.Environment, index: int, rng: Random, meter: Meter) -> None:
        super().__init__(env)
        self.index = index
        self.rng = rng
        self.meter = meter
        self.parent: Station | None = None
        # Whether some sensor's route goes through this node.
        self.relays = False
        self.died_at: int | None = None
        # Kept for the radio: the earliest tick of its next transmission, and the parent that it is sure to
        # reach while that lives and nothing else is on the air.
        self.free_at = 0
        self.sure_of: Station | None = None
        # Whether the frame being sent has reached the next hop, so that any further copy is a duplicate.
        self._handed_over = False

    def hand_over(self, receiver: Receiver, piece: Frame, whole: Frame | None, now: int) -> None:
        """A piece has got across for the first time."""
        self._handed_over = whole is not None
        receiver.receive(self.index, piece, whole, now)

    @abstractmethod
    def receive(self, sender: int, piece: Frame, whole: Frame | None, now: int) -> None: ...

    def die(self, now: int) -> None:
        self.died_at = now
        self.sleep_for_ever()
        self.meter.stop(now, rests_until=now)
