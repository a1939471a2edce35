"""Encoders from users' own Python files."""

import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsn_sim.encoders.custom import Encoder
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.errors import InputError, suggestion
from wsn_sim.folders import file_hash


def encoder_class(settings: EncoderSettings) -> type[Encoder]:
    """The class that `scheme` is, or names. Naming a file runs it."""
    found = settings.scheme
    if path := settings.plugin_file:
        name = settings.scheme.rpartition(":")[2]
        module = _module(path)
        if (found := getattr(module, name, None)) is None:
            raise InputError(f"encoder.scheme: {path} defines no {name}.{suggestion(name, vars(module))}")
    if not (isinstance(found, type) and issubclass(found, Encoder)):
        raise InputError(f"encoder.scheme: {settings.scheme} is not a subclass of wsn_sim.Encoder.")
    return found


@contextmanager
def faults_reported(settings: EncoderSettings) -> Iterator[None]:
    """A fault inside the user's file is bad input: name its line, without our own traceback."""
    try:
        yield
    except Exception as error:
        path = str(settings.plugin_file)
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        if isinstance(error, SyntaxError) and error.filename == path:
            lines.append(error.lineno)
        if not lines:
            raise
        raise InputError(f"{path}, line {lines[-1]}: {type(error).__name__}: {error}") from error


def _module(path: Path) -> types.ModuleType:
    if not path.is_file():
        raise InputError(f"encoder.scheme: {path}: no such file.")
    # Named by content and compiled from source, so that neither Python's caches nor ours outlive an edit.
    name = f"wsn_sim_plugin_{file_hash(path)[:16]}"
    if name not in sys.modules or sys.modules[name].__file__ != str(path):
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
