"""A scheme is one sensor's design: read-only tables, from which the node and the server each run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.values import ValueCode
from wsn_sim.models.hidden import Process
from wsn_sim.models.model import Windows
from wsn_sim.wire import MessageEnds

#: In place of a message's length: the node sends a record with nothing in it, to show that it is alive.
EMPTY_RECORD = -2
#: A message's sequence tag counts from 1 to this and round again. Tag 0 marks an empty record.
TAG_BITS = 3
SEQUENCE_NUMBERS = 2**TAG_BITS - 1
#: The most that a node which can ever be silent gives as its `Pace.send_share`.
NEARLY_ALWAYS = 0.9999
#: The causes of loss that a report's ladder switches on one after another, before the network's.
STAGES = ("unlimited", "rank cut", "quantised", "silence")


class Place(NamedTuple):
    """Which sensor this is, of how many. Sensors that are alike use it to act at different times."""

    number: int
    sensors: int


class MessageSize(NamedTuple):
    max_bits: int
    mean_bits: float
    ends: MessageEnds | None  # how a frame's reader finds a message's end. None: the frame must say

    @classmethod
    def fixed(cls, bits: int) -> "MessageSize":
        return cls(bits, bits, MessageEnds.fixed(bits))


class NodeCost(NamedTuple):
    """What a node needs, for reports. None: not known."""

    table_bytes: int | None = None
    operations: int | None = None  # for each message
    rank: int | None = None  # numbers in a message
    has_posterior: bool = False  # whether the tables include those of posterior.py, which a gate would share


class Pace(NamedTuple):
    """How often a node does things."""

    send_share: float = 1.0  # of sampled epochs, heartbeats included; exactly 1 only if it is never silent
    heartbeat_epochs: int = 0  # its longest silence. Where that is bounded, records carry sequence tags
    reach_epochs: int = 0  # how many epochs before its own a message may tell of
    overtime_epochs: int = 0  # after a run's last, with no readings, in which it may send what is waiting
    chooses_silence: bool = False  # whether its readings' values decide when it is silent

    @classmethod
    def with_silences(cls, send_share: float, heartbeat_epochs: int = 0) -> "Pace":
        """Of a node that may stay silent, however often it spoke on design readings."""
        return cls(min(send_share, NEARLY_ALWAYS), heartbeat_epochs, chooses_silence=True)


class NodeEnd(Protocol):
    def encode(self, epochs: Ints, windows: Windows) -> Messages:
        """A message, SILENT or EMPTY_RECORD for each epoch. These are the sampled ones, in order."""


class ServerEnd(Protocol):
    def decode(self, messages: Received) -> Floats:
        """Evidence (n, width) from the messages that arrived. Others may be lost or late.

        Columns of zeros at the end may be left out.
        """


class SummingEnd(ServerEnd, Protocol):
    def decode_sums(self, sums: Received, contributors: int) -> Floats:
        """Evidence (n, width) from sums, each of so many sensors' messages."""


class Scheme(ABC):
    """Each is a frozen dataclass of arrays and numbers. Whatever changes in a run lives in its two ends."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def size(self) -> MessageSize: ...

    @property
    @abstractmethod
    def cost(self) -> NodeCost: ...

    @property
    def pace(self) -> Pace:
        return Pace()

    @property
    def is_raw(self) -> bool:
        """Whether it sends every reading as it is."""
        return self.name == "raw" and self.pace.send_share == 1

    @property
    def listeners(self) -> tuple[str, ...]:
        """What turns its records into evidence, by name in `wsn_sim.server.server.LISTENERS`."""
        return ("messages",)

    @property
    def explains_silence(self) -> bool:
        """Whether it is a user's encoder that says what its own silence means."""
        return False

    @property
    def may_hold_back(self) -> bool:
        """Whether it may stay silent in an epoch that a gate in front of it has let through."""
        return False

    @property
    def sum_code(self) -> ValueCode | None:
        """The code in which relays can add its messages, if they can. Its server's end is a SummingEnd."""
        return None

    def fits(self, table_bytes: int | None) -> bool:
        """Whether a node's tables are within a cap, as far as their size is known."""
        return table_bytes is None or (self.cost.table_bytes or 0) <= table_bytes

    @abstractmethod
    def node_end(self, place: Place) -> NodeEnd:
        """As it stands at the start of a run."""

    @abstractmethod
    def server_end(self) -> ServerEnd:
        """For one sensor, as it stands at the start of a run."""

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        """Which of these, `bits` long with any padding, are its messages. Only those may be decoded."""
        return np.ones(len(messages), bool)

    def stages(self, place: Place, epochs: Ints, windows: Windows) -> dict[str, Floats]:
        """For the ladder: the evidence that gets across after each of the STAGES that applies."""
        return {}

    def strength(self, epochs: Ints, windows: Windows) -> float | None:
        """The mean of ‖φ‖², where the server's recursion needs that to be small."""
        return None

    def emphasis(self, epochs: Ints) -> Floats | None:
        """The weight of each epoch's estimate, where the design favours some."""
        return None

    def delivered(self, place: Place, epochs: Ints, windows: Windows) -> Floats:
        """The evidence that a new node and server get across a perfect link."""
        messages = self.node_end(place).encode(epochs, windows)
        return self.server_end().decode(messages.received(epochs))


class MemorylessScheme(Scheme):
    """A scheme whose tables are both of its ends."""

    @abstractmethod
    def encode(self, epochs: Ints, windows: Windows) -> Messages: ...

    @abstractmethod
    def decode(self, messages: Received) -> Floats: ...

    def node_end(self, place: Place) -> NodeEnd:
        return self

    def server_end(self) -> ServerEnd:
        return self


@dataclass(frozen=True, eq=False)
class Design:
    """Every sensor's scheme, and the process that the server tracks with their evidence."""

    process: Process
    target: str
    schemes: tuple[Scheme, ...]  # sensors that are alike share one
    every: Ints  # (K,): each sensor samples in one epoch of this many. 0: it is off

    def places(self) -> list[Place]:
        return [Place(number, len(self.schemes)) for number in range(len(self.schemes))]

    @property
    def names(self) -> list[str]:
        return [
            scheme.name if every else "off" for scheme, every in zip(self.schemes, self.every, strict=True)
        ]

    @property
    def heartbeat_epochs(self) -> Ints:
        return np.array([scheme.pace.heartbeat_epochs for scheme in self.schemes]) * (self.every > 0)

    @property
    def sample_shares(self) -> Floats:
        return (self.every > 0) / np.maximum(self.every, 1)


def is_sampled(number: int, every: int, epochs: Ints) -> Bools:
    """Whether a sensor takes its readings in these epochs. Sensors take turns, so that some always do."""
    return (epochs - number) % every == 0 if every else np.zeros(len(epochs), bool)


def heartbeat_turn(place: Place, interval: int, every: int) -> int:
    """The sampled epoch of each interval in which a sensor always sends. Spread turns show outages soon."""
    turn = place.number * max(interval // place.sensors, 1) % interval
    return turn - turn % every + place.number % every
