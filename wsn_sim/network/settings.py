"""The [network], [energy] and [faults] sections of a scenario."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from wsn_sim.settings import InputFile, Section
from wsn_sim.units import (
    POSITIVE,
    Amperes,
    BitsPerSecond,
    Dbm,
    Decibels,
    Joules,
    Metres,
    MilliampHours,
    Seconds,
    Volts,
)


def _key(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _digits_as_number(given: Any) -> Any:
    return int(given) if isinstance(given, str) and given.strip().isdecimal() else given


# Node files often number their nodes, and `sink = 3` should mean the node named "3".
NodeName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
NodeNames = Annotated[tuple[NodeName, ...], BeforeValidator(_as_list)]
SpreadingFactor = Annotated[Literal["auto", 7, 8, 9, 10, 11, 12], BeforeValidator(_digits_as_number)]


class NetworkSettings(Section):
    """Radios, where the nodes stand, and how messages are framed and relayed."""

    radio: Literal["ideal", "link", "ieee802154", "lora"] = _key(
        "ideal", "ideal is instant and lossless; link gives each node its own first-in, first-out link."
    )
    header_bytes: int | None = _key(
        None,
        "Bytes that your own protocol puts before a frame's payload, beside the radio's headers. Default: as "
        "few as name the frame's origin and epoch, which is 1 on most stars.",
        ge=0,
        le=100,
    )
    jitter: Seconds | None = _key(
        None,
        "A node samples at most this long after the epoch starts, drawn afresh each epoch. Default: 0 s, "
        "but with CSMA and LoRa as wide as the deadline and the period allow.",
    )
    batch: int = _key(1, "Epochs sent in one frame. Nodes take turns to flush.", ge=1, le=1024)
    queue: int = _key(
        64, "Frames that may wait at a node, beside the one being sent. A full queue drops the new one.", ge=0
    )
    relay: Literal["forward", "pack", "sum"] = _key(
        "forward", "A relay passes each frame on, packs its subtree's messages together, or adds them up."
    )
    loss: float = _key(
        0.0, "Chance that any one transmission, an ACK too, is lost. Every radio but ideal.", ge=0, le=1
    )

    bandwidth: Annotated[BitsPerSecond, POSITIVE] = _key("250 kbit/s", "link: the rate of each node's link.")
    delay: Seconds = _key("0 s", "link: time from a frame's last bit to its arrival, on each hop.")

    mac: Literal["csma", "tdma"] = _key(
        "csma", "ieee802154: unslotted CSMA/CA, or a collision-free slot schedule towards the sink."
    )
    ack: bool = _key(True, "ieee802154: acknowledge each frame, and send it again if no ACK comes.")
    retries: int = _key(3, "ieee802154: further transmissions of a frame that gets no ACK.", ge=0, le=7)
    noise: Dbm = _key("-107 dBm", "ieee802154: noise power at a receiver.")
    min_backoff_exponent: int = _key(3, "CSMA: the first backoff is below 2^this units.", ge=0, le=8)
    max_backoff_exponent: int = _key(5, "CSMA: the backoff exponent grows no further.", ge=3, le=8)
    max_backoffs: int = _key(4, "CSMA: busy assessments after which one more drops the frame.", ge=0, le=5)
    cca_threshold: Dbm = _key("-96.6 dBm", "CSMA: the channel is busy at this received power.")
    guard: Seconds = _key("0.32 ms", "TDMA: time at the start of a slot for which the receiver listens.")
    spare_slots: int | None = _key(
        None, "TDMA: slots for retries in each node's turn. Default: `retries`, or as many as fit.", ge=0
    )

    spreading_factor: SpreadingFactor = _key(
        "auto", "lora: 7 to 12, or for each node the fastest that reaches the gateway."
    )
    channels: int = _key(3, "lora: channels, of which each frame takes one at random.", ge=1, le=64)
    duty_cycle: float = _key(
        0.01, "lora: share of time that a node may transmit, on all channels together.", gt=0, le=1
    )
    capture: bool = _key(True, "lora: a frame survives an overlap if it is `capture_margin` stronger.")
    capture_margin: Decibels = _key("6 dB", "lora: lead over the overlapping frames that a frame needs.")
    receive_windows: bool = _key(
        True, "lora: open class A's two receive windows after each frame, and send nothing until they close."
    )

    layout: Literal["star", "grid", "random", "file"] = _key(
        "star", "Where the nodes stand. The sink is at the centre unless a node file places it."
    )
    nodes: InputFile | None = _key(
        None,
        'layout "file": a table of name, x, y, and optionally floor, role (sensor, relay, sink) and power '
        "(battery, mains); or a k7 link trace (.k7 or .k7.gz).",
    )
    sink: NodeName | None = _key(
        None, 'layout "file": the node that is the sink. Default: by role, or a trace\'s first node.'
    )
    radius: Annotated[Metres, POSITIVE] = _key("5 m", "star: distance from each sensor to the sink.")
    spacing: Annotated[Metres, POSITIVE] = _key("20 m", "grid: distance between neighbours.")
    area: Annotated[Metres, POSITIVE] = _key("100 m", "random: side of the square that holds the sensors.")
    range: Annotated[Metres, POSITIVE] | None = _key(
        None, "No link is longer than this. Interference still carries further."
    )
    layout_seed: int = _key(0, "Seed of random positions and of shadowing.", ge=0)
    trace_channel: int | None = _key(
        None, "k7 trace: the channel whose measurements are used. Default: the one that delivered most."
    )
    trace_start: Seconds = _key("0 s", "k7 trace: how far into the trace the run starts.")

    tx_power: Dbm | None = _key(None, "Transmit power. Default: 0 dBm for ieee802154, 14 dBm for lora.")
    reference_loss: Decibels | None = _key(
        None, "Path loss at 1 m. Default: 46.68 dB for ieee802154, 31.2 dB for lora."
    )
    path_loss_exponent: float = _key(3.0, "Path loss grows by 10 times this, in dB, a decade.", ge=1, le=10)
    floor_loss: Decibels = _key("15 dB", "Further loss for each floor between two nodes.")
    floor_height: Metres = _key("3 m", "Height of one floor.")
    shadowing: Decibels = _key("0 dB", "Standard deviation of a fixed, symmetric loss drawn for each pair.")

    @model_validator(mode="before")
    @classmethod
    def _a_node_file_is_the_layout(cls, given: Any) -> Any:
        if isinstance(given, dict):
            keys = {str(key).strip().lower() for key, value in given.items() if value is not None}
            if "nodes" in keys and "layout" not in keys:
                return {**given, "layout": "file"}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.layout == "file" and self.nodes is None:
            raise ValueError('layout = "file" needs `nodes`, the path of a node file or a k7 trace')
        if self.min_backoff_exponent > self.max_backoff_exponent:
            raise ValueError("min_backoff_exponent cannot be above max_backoff_exponent")
        for key in ("shadowing", "floor_loss", "capture_margin", "reference_loss"):
            if not 0 <= (getattr(self, key) or 0) <= 200:
                raise ValueError(f"{key} must be between 0 dB and 200 dB")
        for key in ("tx_power", "noise", "cca_threshold"):
            if abs(getattr(self, key) or 0) > 200:
                raise ValueError(f"{key} must be between -200 dBm and 200 dBm")
        return self

    @property
    def access(self) -> str:
        """How a node gets to send: ideal, link, csma, tdma or lora."""
        return self.mac if self.radio == "ieee802154" else self.radio


class EnergySettings(Section):
    """What a node draws, and from what battery."""

    radio_only: bool = _key(False, "Bill the radio chip alone: no board, sensing or self-discharge.")
    chip: Literal["auto", "cc2420", "sx127x"] = _key(
        "auto", "The chip whose currents are used. auto is sx127x for lora, and otherwise cc2420."
    )
    voltage: Annotated[Volts, POSITIVE] = _key("3 V", "Supply voltage.")
    battery: Annotated[MilliampHours, POSITIVE] = _key("2500 mAh", "Usable charge of each node's battery.")
    self_discharge: float = _key(0.02, "Share of a full battery that leaks away in a year.", ge=0, le=1)
    board_sleep_current: Amperes = _key("10 µA", "What the board draws all the time, beside the radio.")
    reading_energy: Joules = _key("30 µJ", "Energy to take and process one reading.")
    transmit_current: Annotated[Amperes, POSITIVE] | None = _key(
        None, "Replaces the chip's transmit current, which depends on `network.tx_power`."
    )
    receive_current: Annotated[Amperes, POSITIVE] | None = _key(
        None, "Replaces the chip's current when receiving or listening."
    )
    idle_current: Amperes | None = _key(None, "Replaces the chip's idle current.")
    sleep_current: Annotated[Amperes, POSITIVE] | None = _key(None, "Replaces the chip's sleep current.")
    wake_time: Seconds | None = _key(None, "Replaces the chip's time to wake, billed at the idle current.")


class Outage(Section):
    """For a while, everything to or from some nodes is lost."""

    nodes: NodeNames = _key(("sink",), 'Names of the nodes. "sink" always means the sink.', min_length=1)
    start: Seconds = Field(description="When the outage starts, from the start of the run.")
    duration: Annotated[Seconds, POSITIVE] = Field(description="How long it lasts.")


class Death(Section):
    """Some nodes stop for good."""

    nodes: NodeNames = _key((), "Names of the nodes that die. Give this or `fraction`.")
    fraction: float | None = _key(
        None, "Share of all nodes but the sink that die, drawn afresh in each replication.", ge=0, le=1
    )
    at: Seconds = Field(description="When they die, from the start of the run.")

    @model_validator(mode="after")
    def _says_who(self) -> Self:
        if bool(self.nodes) == (self.fraction is not None):
            raise ValueError("a death needs either `nodes` or `fraction`")
        return self


class FaultSettings(Section):
    """What goes wrong, and how soon routes recover."""

    burst_loss: float = _key(
        0.0, "Share of time that each node's link spends in bursts that lose every frame.", ge=0, lt=1
    )
    burst_length: Annotated[Seconds, POSITIVE] = _key("10 s", "Mean length of a burst.")
    outages: Annotated[tuple[Outage, ...], BeforeValidator(_as_list)] = _key(
        (), 'Timed outages, such as [{nodes = ["sink"], start = "100 s", duration = "1 min"}].'
    )
    deaths: Annotated[tuple[Death, ...], BeforeValidator(_as_list)] = _key(
        (), 'Nodes that die, such as [{nodes = ["n3"], at = "5 min"}] or [{fraction = 0.2, at = "5 min"}].'
    )
    heal: bool = _key(True, "Find new routes when a relay stops or a measured link changes.")
    healing_delay: Seconds = _key("30 s", "New routes apply from the first epoch this long after the change.")
