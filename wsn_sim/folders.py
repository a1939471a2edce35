"""Result folders: written whole or not at all, and never at the cost of someone else's file."""

import hashlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from wsn_sim.errors import InputError
from wsn_sim.version import __version__

Folder = str | os.PathLike[str]

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
_LEAST_FREE_BYTES = 2**18  # about one page
_SCRATCH = ".unfinished"
_LOCK = ".unfinished.lock"


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None


def read_manifest(folder: Path) -> dict[str, Any]:
    """What wrote a result folder (`kind`), and the hash of each file that it wrote (`files`)."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder}: not a result folder: it has no {MANIFEST}.")
    manifest = read_json(path)
    if not isinstance(manifest, dict) or not {"format_version", "kind", "files"} <= manifest.keys():
        raise InputError(f"{path}: wsn-sim did not write this file. Choose another folder.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder}: result format {manifest['format_version']} is newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade wsn_sim."
        )
    return manifest


@contextmanager
def staged(
    folder: Path, kind: str, expected: Iterable[str] = (), *, keep_rest: bool = False
) -> Iterator[Path]:
    """Give a scratch folder whose files move into `folder` once the block succeeds.

    A clash with one of the `expected` names is refused before the work starts. Files left from earlier
    results of the same `kind` are removed, unless they were edited since or `keep_rest` is set.
    """
    with _claimed(folder) as scratch:
        earlier = _earlier_files(folder, kind)
        _refuse_clashes(folder, expected, earlier)
        if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
            raise InputError(f"{folder}: the disk is full.")
        yield scratch
        _publish(scratch, folder, kind, earlier, keep_rest)


@contextmanager
def _claimed(folder: Path) -> Iterator[Path]:
    """An empty scratch folder inside `folder`, which no other command can write to meanwhile."""
    is_new = not folder.exists()
    scratch = folder / _SCRATCH
    lock = filelock.FileLock(folder / _LOCK)  # the system frees it if this process is killed
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
        shutil.rmtree(scratch, ignore_errors=True)  # a killed command could not remove its own
        scratch.mkdir()
    except filelock.Timeout:
        raise InputError(
            f"{folder}: another wsn-sim command is writing here. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write results here: {error.strerror}.") from None
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):  # Windows refuses, and removes it on release
            (folder / _LOCK).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):  # unless it is empty
                folder.rmdir()


def _earlier_files(folder: Path, kind: str) -> dict[str, str]:
    if not (folder / MANIFEST).exists():
        return {}
    manifest = read_manifest(folder)
    if manifest["kind"] != kind:
        raise InputError(f"{folder}: holds the results of `{manifest['kind']}`. Choose another folder.")
    inside = folder.resolve()
    files = manifest["files"].items()
    return {name: digest for name, digest in files if (folder / name).resolve().is_relative_to(inside)}


def _is_ours(folder: Path, name: str, earlier: dict[str, str]) -> bool:
    return name in earlier and (folder / name).is_file() and file_hash(folder / name) == earlier[name]


def _refuse_clashes(folder: Path, names: Iterable[str], earlier: dict[str, str]) -> None:
    for name in names:
        if (folder / name).exists() and not _is_ours(folder, name, earlier):
            cause = "was edited after wsn-sim wrote it" if name in earlier else "was not written by wsn-sim"
            raise InputError(
                f"{folder / name} {cause}, and would be replaced. Move it or choose another folder."
            )


def _publish(scratch: Path, folder: Path, kind: str, earlier: dict[str, str], keep_rest: bool) -> None:
    paths = sorted(path for path in scratch.rglob("*") if path.is_file())
    written = {path.relative_to(scratch).as_posix(): file_hash(path) for path in paths}
    _refuse_clashes(folder, written, earlier)
    left_over = set() if keep_rest else earlier.keys() - written.keys()
    stale = [name for name in left_over if _is_ours(folder, name, earlier)]
    files = earlier | written if keep_rest else written
    write_json(
        scratch / MANIFEST,
        {"format_version": FORMAT_VERSION, "kind": kind, "wsn_sim": __version__, "files": files},
    )
    with _uninterrupted():
        for name in [*written, MANIFEST]:
            (folder / name).parent.mkdir(exist_ok=True)
            (scratch / name).replace(folder / name)
        for name in stale:
            (folder / name).unlink()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Finish the few renames even on Ctrl-C, so that a folder never mixes two runs."""
    is_main = threading.current_thread() is threading.main_thread()
    stops = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {stop: signal.signal(stop, signal.SIG_IGN) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
