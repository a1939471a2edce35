"""Each sensor as its firmware needs it, and the networks that cannot have firmware."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from wsn_sim.encoders.scheme import Place, Scheme
from wsn_sim.errors import InputError
from wsn_sim.exporting.channels import CHANNELS, Channel
from wsn_sim.models.checks import Arrays
from wsn_sim.models.model import AnyModel
from wsn_sim.simulation.setup import Setup
from wsn_sim.units import divide_up

# With these, the lengths of frames in bits fit 16 bits, and sums over channels fit 32.
MOST_FRAME_BYTES = 2000
MOST_CHANNELS = 1000

ChannelKind = TypeVar("ChannelKind", bound=Channel, covariant=True)


@dataclass(frozen=True)
class Node(Generic[ChannelKind]):
    name: str
    place: Place
    scheme: Scheme
    every: int  # 0: it is off
    turn: int  # the epoch of a batch in which it sends
    channels: Sequence[ChannelKind]
    frame_bytes: int  # its longest frame


AnyNode = Node[Channel]


def refuse_model(model: AnyModel) -> None:
    if type(model.sensors) not in CHANNELS:
        raise InputError(
            "A linear system cannot be exported: its nodes work in floating point, and the firmware has "
            "only integers. Chains, fields and logs with tolerances can."
        )
    if model.sensors.window > MOST_CHANNELS:
        raise InputError(
            f"A node takes {model.sensors.window:,} readings an epoch; the limit is {MOST_CHANNELS:,}."
        )


def refuse_network(setup: Setup) -> None:
    frame_format = setup.plan.frame_format
    if frame_format.relayed:
        raise InputError(
            "This network has relays, and the firmware does not relay: on LoRaWAN each node speaks to a "
            "gateway. Export it with `--set network.layout=star`, and `--set network.radio=lora`."
        )
    if frame_format.header_bytes is not None:
        raise InputError(
            "network.header_bytes stands for a protocol of your own, which the firmware cannot write. "
            "Export with `--set network.header_bytes=none`."
        )


def nodes_of(setup: Setup) -> list[AnyNode]:
    design = setup.design
    sensors = setup.world.model.sensors
    file = setup.scenario.model.file
    channels = CHANNELS[type(sensors)](sensors, Arrays.from_file(file) if file else None)
    return [
        Node(
            name=setup.plan.names[place.number],
            place=place,
            scheme=design.schemes[place.number],
            every=int(design.every[place.number]),
            turn=setup.plan.topology.turns[place.number],
            channels=channels[place.number],
            frame_bytes=_frame_bytes(setup, place.number),
        )
        for place in design.places()
    ]


def _frame_bytes(setup: Setup, number: int) -> int:
    plan = setup.plan
    header_bytes = plan.frame_format.header.size_bytes
    if setup.design.every[number] == 0:
        return header_bytes
    batch = plan.frame_format.batch
    record_bits = int(plan.traffic.max_record_bits[number])
    gap_bits = batch - 1
    longest = header_bytes + divide_up(batch * record_bits + gap_bits, 8)
    limit = min(longest, int(plan.radio.limit_bytes[number]))
    if record_bits > 8 * (limit - header_bytes):
        raise InputError(
            f"A message of node {plan.names[number]} can take {record_bits} bits, so it would go in "
            f"fragments of {limit} bytes, which the firmware does not make. Lower encoder.max_bits."
        )
    if limit > MOST_FRAME_BYTES:
        raise InputError(
            f"A frame of node {plan.names[number]} can take {limit:,} bytes, and the firmware makes up to "
            f"{MOST_FRAME_BYTES:,}. Lower encoder.bits or network.batch."
        )
    return limit
