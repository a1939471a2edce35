"""The interface for users' own encoders, and what makes one a scheme."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.brief import Brief
from wsn_sim.encoders.holding import HeldEvidence, Mirror
from wsn_sim.encoders.messages import SILENT, Messages, Received
from wsn_sim.encoders.scheme import (
    EMPTY_RECORD,
    MessageSize,
    NodeCost,
    NodeEnd,
    Pace,
    Place,
    Scheme,
    ServerEnd,
    heartbeat_turn,
)
from wsn_sim.errors import InputError
from wsn_sim.models.sensors import Sensor
from wsn_sim.wire import MessageEnds

_MEASURED_WINDOWS = 2048
_LEAST_SEND_SHARE = 0.5  # for planning: a run's readings may make it speak more than the samples did


class Readings:
    """A block of one sensor's epochs, in order. The arrays are the encoder's own, to change if it likes."""

    def __init__(self, sensor: Sensor, epochs: Ints, symbols: Ints, due: Bools | None = None) -> None:
        self.sensor = sensor
        self.epochs = np.array(epochs)  # (n,)
        self.symbols = np.array(symbols)  # (n, W), -1 where a reading is missing
        self.due = np.zeros(len(epochs), bool) if due is None else np.array(due)  # (n,): a heartbeat's epochs

    def __len__(self) -> int:
        return len(self.epochs)

    @cached_property
    def log_likelihoods(self) -> Floats:
        """log p(window | state), (n, S)."""
        return self.sensor.log_likelihoods(self.symbols)


class Encoder:
    """Turns a sensor's readings into bits, and those bits into evidence. Override `encode` and `decode`.

    `__init__` designs the encoder, once for each kind of sensor. Every node, and the server's end of
    every node's link, then gets a copy of its own, so state may be kept on `self` but never shared.
    """

    #: The longest and the mean message. Where they are None, they are measured on design samples.
    max_bits: int | None = None
    mean_bits: float | None = None
    #: Whether every message takes `max_bits`. If not, a frame of several messages must give their lengths.
    fixed_length = False
    #: For reports: the bytes of tables and the arithmetic operations for each message that a node needs.
    table_bytes: int | None = None
    operations: int | None = None
    rank: int | None = None

    def __init__(self, sensor: Sensor, brief: Brief) -> None:
        self.sensor = sensor
        self.prior = brief.prior
        self.options = brief.options

    @property
    def name(self) -> str:
        return type(self).__name__

    def encode(self, readings: Readings) -> Messages:
        """On the node: one message, or silence, for each epoch. Blocks come in order."""
        raise InputError(f"{self.name} has no encode method.")

    def decode(self, messages: Received) -> Floats:
        """On the server: log-likelihoods (n, S) of the messages that arrived. Others may be lost or late."""
        raise InputError(f"{self.name} has no decode method.")

    def silence(self, last: Floats) -> Floats:
        """On the server: what a silent epoch means (n, S), after messages that decoded to `last`.

        Override it to have silence read. `return last` means "the same as last time".
        """
        return np.zeros_like(last)


@dataclass(frozen=True, eq=False)
class Custom(Scheme):
    """A user's encoder as it stood after design. It is never run: each end runs a copy."""

    encoder: Encoder
    sensor: Sensor
    max_bits: int
    mean_bits: float
    send_share: float  # on design samples
    heartbeat_epochs: int = 0  # above 0 where its silence is read
    every: int = 1

    @classmethod
    def design(cls, encoder_class: type[Encoder], brief: Brief) -> "Custom":
        own_brief = brief.private()
        encoder = encoder_class(brief.sensor, own_brief)
        if not hasattr(encoder, "sensor"):
            Encoder.__init__(encoder, brief.sensor, own_brief)
        trial = _Checked(encoder, brief.sensor)
        bits = trial.encode(np.arange(_MEASURED_WINDOWS), brief.draws(_MEASURED_WINDOWS)).bits
        sent = bits[bits != SILENT]
        encoder.max_bits = encoder.max_bits or max(int(sent.max(initial=0)), brief.settings.max_bits or 0)
        encoder.mean_bits = encoder.mean_bits or float(sent.sum() / max(len(sent), 1))
        return cls(encoder, brief.sensor, encoder.max_bits, encoder.mean_bits, len(sent) / len(bits))

    @property
    def name(self) -> str:
        return self.encoder.name

    @property
    def size(self) -> MessageSize:
        ends = MessageEnds.fixed(self.max_bits) if self.encoder.fixed_length else None
        return MessageSize(self.max_bits, self.mean_bits, ends)

    @property
    def cost(self) -> NodeCost:
        return NodeCost(self.encoder.table_bytes, self.encoder.operations, self.encoder.rank)

    @property
    def pace(self) -> Pace:
        if self.send_share == 1 and not self.heartbeat_epochs:
            return Pace()
        return Pace.with_silences(max(self.send_share, _LEAST_SEND_SHARE), self.heartbeat_epochs)

    @property
    def listeners(self) -> tuple[str, ...]:
        return ("holding",) if self.heartbeat_epochs else ("messages",)

    @property
    def explains_silence(self) -> bool:
        return type(self.encoder).silence is not Encoder.silence

    @property
    def may_hold_back(self) -> bool:
        return True

    def node_end(self, place: Place) -> NodeEnd:
        if not self.heartbeat_epochs:
            return _Checked(self.encoder, self.sensor)
        return _Beating(self, heartbeat_turn(place, self.heartbeat_epochs, self.every))

    def server_end(self) -> ServerEnd:
        return _Checked(self.encoder, self.sensor)

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        exact = self.sensor.log_likelihoods(windows)
        if self.heartbeat_epochs:
            return {"unlimited": exact}
        return {"unlimited": exact, "quantised": self.delivered(place, epochs, windows)}

    def delivered(self, place: Place, epochs: Ints, windows: Ints) -> Floats:
        messages = self.node_end(place).encode(epochs, windows)
        evidence = np.zeros((len(epochs), self.sensor.states))
        if (sent := messages.bits != SILENT).any():
            evidence[sent] = self.server_end().decode(messages.received(epochs))
        return evidence


class _Checked:
    """One end of one link: a copy of the encoder, whose results are checked before they are used."""

    def __init__(self, encoder: Encoder, sensor: Sensor) -> None:
        self._encoder = copy.deepcopy(encoder)
        self._sensor = sensor
        self._name = encoder.name

    @property
    def mirror(self) -> Mirror:
        return Mirror.none(self._sensor.states)

    def encode(self, epochs: Ints, windows: Ints, due: Bools | None = None) -> Messages:
        encoder = self._encoder
        messages = encoder.encode(Readings(self._sensor, epochs, windows, due))
        if not isinstance(messages, Messages) or len(messages.bits) != len(epochs):
            raise InputError(f"{self._name}.encode must return Messages, with one for each of its epochs.")
        if messages.bits.max() > 8 * messages.data.shape[1] or messages.bits.min() < SILENT:
            raise InputError(f"{self._name}.encode gave a length that its bytes do not hold.")
        lengths = set(messages.bits.tolist()) - {SILENT} if encoder.fixed_length else set()
        if len(lengths | {encoder.max_bits} - {None}) > 1:
            raise InputError(f"{self._name} has fixed_length, and its messages are not all max_bits long.")
        return messages

    def decode(self, messages: Received) -> Floats:
        own_copy = Received(np.array(messages.epochs), np.array(messages.data))
        return self._checked("decode", self._encoder.decode(own_copy), len(messages))

    def decode_held(self, messages: Received) -> HeldEvidence:
        evidence = self.decode(messages)
        return HeldEvidence.of(
            evidence, self._checked("silence", self._encoder.silence(evidence.copy()), len(messages))
        )

    def _checked(self, method: str, returned: Floats, count: int) -> Floats:
        evidence = np.asarray(returned, float)
        if evidence.shape != (shape := (count, self._sensor.states)):
            raise InputError(f"{self._name}.{method} returned shape {evidence.shape}, not {shape}.")
        if not evidence.max() < np.inf:
            raise InputError(f"{self._name}.{method} returned NaN or infinite evidence.")
        return evidence


class _Beating:
    """The node of an encoder whose silence is read. If that lets a heartbeat pass, an empty record goes."""

    def __init__(self, scheme: Custom, turn: int) -> None:
        self._node = _Checked(scheme.encoder, scheme.sensor)
        self._interval = scheme.heartbeat_epochs
        self._turn = turn

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        due = epochs % self._interval == self._turn
        messages = self._node.encode(epochs, windows, due)
        return Messages(np.where(due & (messages.bits == SILENT), EMPTY_RECORD, messages.bits), messages.data)
