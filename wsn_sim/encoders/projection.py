"""Schemes that send z = H φ: a projector makes the r numbers, and a code makes them bits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.budget import BudgetCode
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.scheme import MemorylessScheme, MessageSize, NodeCost, NodeEnd, Place, Scheme, ServerEnd
from wsn_sim.encoders.values import ValueCode
from wsn_sim.errors import InputError
from wsn_sim.models.model import Windows

_LARGEST_NUMBER = 1e30  # a float that is larger, or NaN, is no projection of a log-likelihood


class Projector(ABC):
    """From readings to z on the node, and from z to evidence on the server."""

    name: str

    @abstractmethod
    def project(self, epochs: Ints, windows: Windows) -> Floats:
        """z, (n, r)."""

    @abstractmethod
    def evidence(self, values: Floats, epochs: Ints, contributors: int = 1) -> Floats:
        """From z, or from sums of so many sensors' z."""

    @abstractmethod
    def unlimited(self, epochs: Ints, windows: Windows) -> Floats:
        """The evidence if messages had no limit."""

    @abstractmethod
    def cost(self, code_bytes: int, code_operations: int) -> NodeCost:
        """What a node needs, with a code that needs so much."""

    def fields(self, epochs: Ints, windows: Windows, code: ValueCode | BudgetCode) -> Ints:
        """z as the whole numbers (n, r) that the code packs."""
        return code.fields(self.project(epochs, windows))

    def strength(self, epochs: Ints, windows: Windows) -> float | None:
        return None

    def emphasis(self, epochs: Ints) -> Floats | None:
        return None


class _Projecting(Scheme):
    projector: Projector

    @property
    def name(self) -> str:
        return self.projector.name

    def stages(self, place: Place, epochs: Ints, windows: Windows) -> dict[str, Floats]:
        return {
            "unlimited": self.projector.unlimited(epochs, windows),
            "rank cut": self.projector.evidence(self.projector.project(epochs, windows), epochs),
            "quantised": self.delivered(place, epochs, windows),
        }

    def strength(self, epochs: Ints, windows: Windows) -> float | None:
        return self.projector.strength(epochs, windows)

    def emphasis(self, epochs: Ints) -> Floats | None:
        return self.projector.emphasis(epochs)


@dataclass(frozen=True, eq=False)
class EvenProjection(_Projecting, MemorylessScheme):
    """Every number takes the same bits, so relays can add messages."""

    projector: Projector
    code: ValueCode

    @classmethod
    def within(cls, cap: float | None, projector: Projector, code: ValueCode) -> "EvenProjection":
        if cap is not None and (bits := code.sum_bits(1)) > cap:
            raise InputError(
                f"encoder: {code.rank} values of {code.width} bits take {bits} bits, over the cap of {cap:g}."
            )
        return cls(projector, code)

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(self.code.sum_bits(1))

    @property
    def cost(self) -> NodeCost:
        # Each number is clipped, scaled and rounded.
        return self.projector.cost(0, 3 * self.code.rank)

    @property
    def sum_code(self) -> ValueCode:
        return self.code

    def encode(self, epochs: Ints, windows: Windows) -> Messages:
        return self.code.pack(self.projector.fields(epochs, windows, self.code))

    def decode(self, messages: Received) -> Floats:
        return self.decode_sums(messages, 1)

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        with np.errstate(invalid="ignore"):  # some NaNs signal
            return abs(self.code.unpack(messages)).max(axis=1, initial=0) < _LARGEST_NUMBER

    def decode_sums(self, sums: Received, contributors: int) -> Floats:
        return self.projector.evidence(self.code.unpack(sums, contributors), sums.epochs, contributors)


@dataclass(frozen=True, eq=False)
class BudgetedProjection(_Projecting):
    """The numbers share a budget of bits, and messages may differ in length."""

    projector: Projector
    code: BudgetCode

    @property
    def size(self) -> MessageSize:
        return MessageSize(self.code.max_bits, self.code.mean_bits, self.code.ends())

    @property
    def cost(self) -> NodeCost:
        return self.projector.cost(self.code.table_bytes, self.code.operations)

    def node_end(self, place: Place) -> NodeEnd:
        return _BudgetedNode(self)

    def server_end(self) -> ServerEnd:
        return self

    def decode(self, messages: Received) -> Floats:
        return self.projector.evidence(self.code.unpack(messages), messages.epochs)


class _BudgetedNode:
    def __init__(self, scheme: BudgetedProjection) -> None:
        self._scheme = scheme
        self._credit = 0  # saved by short messages, for long ones to draw on

    def encode(self, epochs: Ints, windows: Windows) -> Messages:
        code = self._scheme.code
        messages, self._credit = code.pack(self._scheme.projector.fields(epochs, windows, code), self._credit)
        return messages
