"""All that a network's nodes and its server have agreed on, and the file that holds it."""

import os
from dataclasses import dataclass
from pathlib import Path

from wsn_sim.archive import read_archive, write_archive
from wsn_sim.encoders.catalogue import DESIGN_CLASSES
from wsn_sim.encoders.custom import Encoder
from wsn_sim.encoders.scheme import Design
from wsn_sim.errors import InputError
from wsn_sim.wire import FrameFormat


@dataclass(frozen=True, eq=False)
class NetworkDesign:
    design: Design
    frame_format: FrameFormat
    deadline_ticks: int  # after an epoch starts
    history: int  # a message more epochs late than this is not used
    node_names: list[str]  # sensors, relays, sink. A frame's sender is a place in this list

    def save(self, path: str | os.PathLike[str], encoder: type[Encoder] | None = None) -> None:
        """`encoder` is the user's own class, if that is the scheme. Its code is not saved."""
        write_archive(Path(path), self, _classes(encoder))

    @classmethod
    def load(cls, path: str | os.PathLike[str], encoder: type[Encoder] | None = None) -> "NetworkDesign":
        loaded = read_archive(Path(path), _classes(encoder))
        if not isinstance(loaded, cls):
            raise InputError(f"{path}: not a network's design file.")
        return loaded


def _classes(encoder: type[Encoder] | None) -> dict[str, type]:
    users = {f"encoder class {encoder.__name__}": encoder} if encoder else {}
    return {**DESIGN_CLASSES, "NetworkDesign": NetworkDesign, **users}
