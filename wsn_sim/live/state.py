"""All that a live server knows beside its `Server`, and the file that keeps both."""

import secrets
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import filelock
import numpy as np
from pydantic import ConfigDict, TypeAdapter

from wsn_sim.errors import InputError
from wsn_sim.live.devices import Device
from wsn_sim.live.snapshot import numbers_in, refilled, write_atomically
from wsn_sim.live.timeline import Timeline
from wsn_sim.live.uplinks import Reason, Uplink
from wsn_sim.server import Server


@dataclass
class Bookmark:
    """How far a file has been read. The checksum tells whether a later file begins in the same way."""

    size_bytes: int = 0
    checksum: int = 0


@dataclass
class Progress:
    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    design_hash: str
    start_ns: int | None  # of epoch 0, from 1970. Until it is known, None
    is_start_given: bool
    devices: list[Device]
    timeline: Timeline
    first_epoch: int = 0  # the `Server`'s epoch 0, which is a later one once it has started afresh
    answered: int = 0  # epochs, by that `Server`
    clock_ticks: int = 0  # from the start of its epoch 0
    newest_epoch: int = -1  # of the uplinks that it has heard
    queue: list[Uplink] = field(default_factory=list)  # believed, and waiting to be put in order
    used: int = 0
    passed_over: Counter[Reason] = field(default_factory=Counter)
    bookmark: Bookmark = field(default_factory=Bookmark)
    client_id: str = field(default_factory=lambda: f"wsnsim{secrets.token_hex(8)}")  # names it to a broker


_PROGRESS = TypeAdapter(Progress)


def claim_state(path: Path) -> filelock.BaseFileLock:
    """Keeps other processes off the file while the lock is referred to. The system frees it after a kill."""
    lock = filelock.FileLock(f"{path.resolve()}.lock", is_singleton=True, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{path} is in use by another server. Stop it, or name another file.") from None
    return lock


def write_state(path: Path, progress: Progress, server: Server) -> None:
    text = np.frombuffer(_PROGRESS.dump_json(progress), np.uint8)
    write_atomically(path, {"progress": text, **dict(numbers_in(server))})


def read_state(path: Path, design_hash: str, new_server: Server) -> Progress:
    """Also puts the saved server's memory into `new_server`."""
    advice = "Name another file, or delete this one to start afresh."
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            saved = dict(archive)
        progress = _PROGRESS.validate_json(saved["progress"].tobytes())
        if progress.design_hash == design_hash:
            refilled(new_server, saved)
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path}: not a state file of this release, or a damaged one. {advice}") from None
    if progress.design_hash != design_hash:
        raise InputError(f"{path} is the state of another design. {advice}")
    return progress
