"""The C files of an export: one source for every design, and the sizes and tables of this one."""

import hashlib
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import jinja2

from wsn_sim.exporting import footprint
from wsn_sim.exporting.constants import NULL, Constants, Value, struct
from wsn_sim.exporting.nodes import AnyNode
from wsn_sim.exporting.programs import Program, program_of
from wsn_sim.exporting.vectors import Vector
from wsn_sim.units import divide_up
from wsn_sim.wire import FrameFormat
from wsn_sim.wire.records import NO_ENDS

#: The sections of wsn_node.c. Each uses only those before it.
_SECTIONS = (
    *("bits", "symbols", "fixed_point", "pacing", "on_change", "triggered", "codebook", "weighted"),
    *("forecast", "tolerance", "paths", "frames"),
)
_SCHEME_SIZES = (
    *("SYMBOL_SLOTS", "ON_CHANGE_SLOTS", "TRIGGERED_SLOTS", "TRIGGERED_STATES", "POSTERIOR_STATES"),
    *("RANK", "TOLERANCE_CHANNELS", "PATH_BYTES"),
)
_APPLICATION_PORTS = 223  # LoRaWAN keeps port 0, and those from 224 up, for itself
_OFF = Program((), NULL, {})


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wsn_sim.exporting", "c"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # Percent-encoded, a user's name can neither end a comment nor join lines.
    environment.filters["inert"] = lambda text: quote(text, safe=" ")
    return environment.get_template(template).render(values)


class Firmware:
    def __init__(self, nodes: list[AnyNode], frame_format: FrameFormat) -> None:
        self._nodes = nodes
        self._format = frame_format
        constants = Constants()
        self._programs = [program_of(node.scheme, node, constants) if node.every else _OFF for node in nodes]
        self._designs = [self._design(node) for node in nodes]
        self._definitions = constants.definitions
        self.sizes = {
            "NODES": len(nodes),
            "MAX_CHANNELS": max(len(node.channels) for node in nodes),
            "MAX_PAYLOAD": max(2, *(node.frame_bytes for node in nodes)),  # gcc warns of a header alone
            "MAX_MESSAGE": max(divide_up(node.scheme.size.max_bits, 8) if node.every else 0 for node in nodes)
            or 1,
            "BATCH": frame_format.batch,
            **{name: max(each.sizes.get(name, 0) for each in self._programs) for name in _SCHEME_SIZES},
        }
        self.port = self._port()
        self.notes = sorted({note for each in self._programs for note in each.notes})

    def _design(self, node: AnyNode) -> Value:
        number = node.place.number
        program = self._programs[number]
        records = self._format.records
        states_lengths = records.shared_frames and records.first_states[number] == NO_ENDS
        return struct(
            scheme=Value(program.functions[0]) if node.every else NULL,
            tables=program.tables,
            every=node.every,
            first_sample=number % max(node.every, 1),
            turn=node.turn,
            frame_bytes=node.frame_bytes,
            usual_bits=records.usual_bits[number] if states_lengths else -1,
            header_bytes=self._format.header.size_bytes,
            tag_bits=records.tag_bits[number],
            is_counted=records.counted,
        )

    def _port(self) -> int:
        """A hash of all that decides what the nodes send, so it changes only when they must be rebuilt."""
        scales = [[channel.scale for channel in node.channels] for node in self._nodes]
        designs = [design.text for design in self._designs]
        described = repr((self._definitions, designs, self.sizes, scales, int(self._format.period_ticks)))
        return 1 + int(hashlib.sha256(described.encode()).hexdigest(), 16) % _APPLICATION_PORTS

    def needs(self, node: AnyNode) -> dict[str, int]:
        number = node.place.number
        table_bytes = self._designs[number].total_bytes
        return {
            "max_payload_bytes": node.frame_bytes,
            "table_bytes": table_bytes,
            "flash_bytes": footprint.flash_bytes(self._programs[number].functions, table_bytes),
            "ram_bytes": footprint.state_bytes(self.sizes),
        }

    def sources(self) -> dict[str, str]:
        sections = files("wsn_sim.exporting") / "c"
        designs = [design.text for design in self._designs]
        return {
            "wsn_node.h": render("node.h", nodes=self._nodes, sizes=self.sizes, port=self.port),
            "wsn_node.c": "\n".join((sections / f"{name}.c").read_text("utf-8") for name in _SECTIONS),
            "wsn_designs.c": render(
                "designs.c", nodes=self._nodes, definitions=self._definitions, designs=designs
            ),
        }


def vectors_source(vectors: list[Vector]) -> str:
    constants = Constants()
    checks = [
        {
            "epochs": vector.readings.shape[0],
            "channels": vector.readings.shape[1],
            "readings": constants.array("readings", "int32", vector.readings).text,
            "frames": constants.array("frames", "uint8", list(with_lengths(vector.frames))).text,
        }
        for vector in vectors
    ]
    return render("vectors.c", definitions=constants.definitions, checks=checks)


def with_lengths(epochs: list[list[bytes]]) -> bytes:
    """Each frame after its length, and a length of zero after each epoch."""
    return b"".join(len(frame).to_bytes(2) + frame for frames in epochs for frame in [*frames, b""])
