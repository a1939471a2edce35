"""The [network], [energy] and [faults] sections of a scenario."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, model_validator

from wsn_sim.settings import InputFile, Section
from wsn_sim.units import (
    POSITIVE,
    Amperes,
    BitsPerSecond,
    Coulombs,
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


def _upper_case(given: Any) -> Any:
    return given.strip().upper() if isinstance(given, str) else given


def _rising(sizes: tuple[int, ...]) -> tuple[int, ...]:
    if not sizes or sizes[0] < 1 or list(sizes) != sorted(set(sizes)):
        raise ValueError("give one or more sizes of at least 1 byte, in rising order")
    return sizes


# Node files often number their nodes, and `sink = 3` should mean the node named "3".
NodeName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
NodeNames = Annotated[tuple[NodeName, ...], BeforeValidator(_as_list)]
SpreadingFactor = Annotated[Literal["auto", 7, 8, 9, 10, 11, 12], BeforeValidator(_digits_as_number)]
RegionName = Annotated[Literal["EU868", "US915", "AU915", "AS923"], BeforeValidator(_upper_case)]
PayloadSizes = Annotated[tuple[int, ...], BeforeValidator(_as_list), AfterValidator(_rising)]
Prices = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_as_list), Field(min_length=1)]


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

    service: Literal["sigfox", "iridium"] | None = _key(
        None,
        "link: a preset for the next five keys and for the energy. Giving it alone selects the link radio.",
    )
    bandwidth: Annotated[BitsPerSecond, POSITIVE] | None = _key(
        None, "link: the rate of each node's link. Default: 250 kbit/s."
    )
    delay: Seconds | None = _key(
        None, "link: time from a frame's last bit to its arrival, on each hop. Default: 0 s."
    )
    payload_sizes: PayloadSizes | None = _key(
        None,
        "link: a frame is padded to the next of these sizes, in bytes, and cannot be longer than the last.",
    )
    daily_frames: int | None = _key(None, "link: the most frames that a node may send in any 24 hours.", ge=1)
    frame_price: Prices | None = _key(
        None, "link: the price of a frame, or a list with one for each payload size, in any currency."
    )

    mac: Literal["csma", "tdma"] = _key(
        "csma", "ieee802154: unslotted CSMA/CA, or TSCH with a collision-free schedule towards the sink."
    )
    ack: bool = _key(True, "ieee802154: acknowledge each frame, and send it again if no ACK comes.")
    retries: int = _key(3, "ieee802154: further transmissions of a frame that gets no ACK.", ge=0, le=7)
    noise: Dbm | None = _key(
        None, "ieee802154: noise power at a receiver. Default: 0.4 dB below the chip's sensitivity."
    )
    min_backoff_exponent: int = _key(3, "CSMA: the first backoff is below 2^this units.", ge=0, le=8)
    max_backoff_exponent: int = _key(5, "CSMA: the backoff exponent grows no further.", ge=3, le=8)
    max_backoffs: int = _key(4, "CSMA: busy assessments after which one more drops the frame.", ge=0, le=5)
    cca_threshold: Dbm | None = _key(
        None, "CSMA: the channel is busy at this received power. Default: the chip's, -90 dBm."
    )
    guard: Seconds = _key(
        "2.2 ms", "TDMA: how long a receiver listens in a silent slot. Half of it comes before a frame."
    )
    spare_slots: int | None = _key(
        None,
        "TDMA: slots for retries in each node's turn. Default: what its losses need, or as many as fit.",
        ge=0,
    )
    round_epochs: int | None = _key(
        None,
        "TDMA: the epochs from one round of turns to the next. Default: 1, or as many as the deadline and "
        "the queue allow if a relay is on a battery.",
        ge=1,
        le=100_000,
    )
    beacon_period: Seconds = _key("16 s", "TDMA: each node sends a beacon this often. 0 s for never.")
    keep_alive: Seconds = _key(
        "60 s", "TDMA: a node that has had no ACK for this long sends a keep-alive. 0 s for never."
    )

    region: RegionName = _key(
        "EU868", "lora: whose limits on payload, time on air, power and channels apply."
    )
    spreading_factor: SpreadingFactor = _key(
        "auto", "lora: 7 to 12, or for each node the fastest that reaches the gateway with `link_margin`."
    )
    link_margin: Decibels = _key("10 dB", 'lora: what `spreading_factor = "auto"` keeps in hand.')
    channels: int | None = _key(
        None,
        "lora: channels, of which each frame takes one at random. Default: 3 in EU868, 2 in AS923, "
        "and 8 in the other regions.",
        ge=1,
        le=64,
    )
    duty_cycle: float | None = _key(
        None,
        "lora: share of any hour that a node may transmit, on all channels together. Default: 0.01 in "
        "EU868, and 1 in the other regions.",
        gt=0,
        le=1,
    )
    daily_airtime: Annotated[Seconds, POSITIVE] | None = _key(
        None, "lora: how long a node may transmit in any 24 hours. The Things Network allows 30 s."
    )
    gateway_frames: int = _key(8, "lora: frames that the gateway can receive at once.", ge=1)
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
        None,
        'layout "file": the node that is the sink. Default: by role, or the node of a trace that the '
        "most others can reach.",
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
        None, "Path loss at 1 m. Default: 46.68 dB for ieee802154, 31.2 to 31.8 dB for lora, by region."
    )
    path_loss_exponent: float = _key(3.0, "Path loss grows by 10 times this, in dB, a decade.", ge=1, le=10)
    floor_loss: Decibels = _key("15 dB", "Further loss for each floor between two nodes.")
    floor_height: Metres = _key("3 m", "Height of one floor.")
    shadowing: Decibels = _key("0 dB", "Standard deviation of a fixed, symmetric loss drawn for each pair.")

    @model_validator(mode="before")
    @classmethod
    def _a_node_file_or_a_service_selects_its_kind(cls, given: Any) -> Any:
        if isinstance(given, dict):
            keys = {str(key).strip().lower() for key, value in given.items() if value is not None}
            if "nodes" in keys and "layout" not in keys:
                given = {**given, "layout": "file"}
            if "service" in keys and "radio" not in keys:
                given = {**given, "radio": "link"}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.layout == "file" and self.nodes is None:
            raise ValueError('layout = "file" needs `nodes`, the path of a node file or a k7 trace')
        if self.min_backoff_exponent > self.max_backoff_exponent:
            raise ValueError("min_backoff_exponent cannot be above max_backoff_exponent")
        for key in ("shadowing", "floor_loss", "capture_margin", "reference_loss", "link_margin"):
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

    radio_only: bool = _key(False, "Leave out `board_sleep_current`, sensing and self-discharge.")
    chip: Literal["auto", "nrf52840", "cc2650", "sx1262", "cc2420", "sx127x"] = _key(
        "auto", "The hardware. auto is sx1262 for lora, a service's own module, and otherwise nrf52840."
    )
    voltage: Annotated[Volts, POSITIVE] = _key("3 V", "Supply voltage.")
    battery: Annotated[MilliampHours, POSITIVE] = _key("2500 mAh", "Usable charge of each node's battery.")
    self_discharge: float = _key(0.02, "Share of a full battery that leaks away in a year.", ge=0, le=1)
    board_sleep_current: Amperes | None = _key(
        None,
        "What is drawn all the time beside the preset's sleep current. Default: none for a whole board, and "
        "10 µA for the bare cc2420 and sx127x.",
    )
    reading_energy: Joules = _key("30 µJ", "Energy to take and process one reading.")
    node_reading_energy: dict[NodeName, Joules] | None = _key(
        None, 'Replaces `reading_energy` for some sensors, by name or pattern, such as {"co2*" = "20 mJ"}.'
    )
    frame_charge: Coulombs | None = _key(
        None, "Replaces the preset's fixed cost of sending or receiving a frame, beside its time on air."
    )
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
