"""Slow designs, kept in the user's own cache folder. WSN_SIM_CACHE moves it; an empty value turns it off."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from wsn_sim.archive import read_archive, write_archive
from wsn_sim.cache import size_bytes
from wsn_sim.encoders.catalogue import DESIGN_CLASSES
from wsn_sim.encoders.scheme import Design
from wsn_sim.errors import InputError
from wsn_sim.version import code_fingerprint

_WORTH_KEEPING_S = 1.0
_MOST_BYTES = 2**29
_MOST_DESIGN_BYTES = 2**26


def stored(key: str, compute: Callable[[], Design]) -> Design:
    """`compute()`, or what it gave before for this key and this very code. A broken cache only costs time."""
    given = os.environ.get("WSN_SIM_CACHE")
    if given == "":
        return compute()
    folder = (Path(given) if given else user_cache_path("wsn_sim")) / "designs"
    path = folder / f"{hashlib.sha256((code_fingerprint() + key).encode()).hexdigest()}.design"
    with suppress(OSError, InputError):
        return read_archive(path, DESIGN_CLASSES)
    started = time.process_time()
    design = compute()
    if time.process_time() - started > _WORTH_KEEPING_S and size_bytes(design) < _MOST_DESIGN_BYTES:
        with suppress(OSError):
            _keep(path, design)
    return design


def _keep(path: Path, design: Design) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        write_archive(Path(scratch, path.name), design, DESIGN_CLASSES)
        Path(scratch, path.name).replace(path)
    kept_bytes = 0
    for file in sorted(path.parent.glob("*.design"), key=lambda file: -file.stat().st_mtime):
        kept_bytes += file.stat().st_size
        if kept_bytes > _MOST_BYTES:
            file.unlink()
