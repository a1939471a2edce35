"""Cases: scenarios made ready to travel to a worker, and named by everything that their results depend on."""

import hashlib
import inspect
import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from wsn_sim.errors import InputError
from wsn_sim.folders import file_hash
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.version import code_fingerprint

_NO_BEARING_ON_A_RUN = {"replications", "compare"}
_WORLD_KEYS = ("model", "seed", "epochs", "target")


class StudyStopped(InputError):
    """A fault of the whole study, which no single row should take the blame for."""


@dataclass(frozen=True)
class HashedFile:
    """An input file. Its path is text, because a Windows `Path` cannot be unpickled on a Linux worker."""

    path: str
    name: str
    digest: str

    def copy_in(self, folder: Path) -> Path:
        return folder / self.digest / self.name

    def require_unchanged(self, digest_now: str) -> None:
        if digest_now != self.digest:
            raise StudyStopped(f"{self.path} changed while the study was running. Run it again.")


@dataclass(frozen=True)
class Case:
    key: str  # equal keys give equal results
    world_key: str  # cases with the same one share readings and the exact filter
    pickled_scenario: bytes
    inputs: dict[str, HashedFile]  # by the scenario key that names each
    can_be_stored: bool
    wants_details: bool = False  # of single sensors and of blocks of rows, which only a plan uses

    def scenario(self, copies: Path | None) -> Scenario:
        """Reading its files where they were, or else from a worker's folder of `copies`."""
        content = cloudpickle.loads(self.pickled_scenario)
        if copies:
            _rename_files(content, {key: str(file.copy_in(copies)) for key, file in self.inputs.items()})
        return Scenario(**content)


class CaseMaker:
    """Makes the cases of one study. Each file is hashed once."""

    def __init__(self, *, wants_details: bool) -> None:
        self._wants_details = wants_details
        self._files: dict[Path, HashedFile] = {}
        self._tokens: dict[int, str] = {}  # by the id of a Python object, such as a user's class
        self._objects: list[Any] = []  # kept alive, so that no other object takes their id

    def case(self, scenario: Scenario) -> Case:
        inputs = {key: self._hashed(path) for key, path in scenario.input_files().items()}

        identity = scenario.model_dump(exclude=_NO_BEARING_ON_A_RUN)
        identity["encoder"]["horizon"] = scenario.encoder.predictions
        _rename_files(identity, {key: f"{file.digest}/{file.name}" for key, file in inputs.items()})

        content = scenario.model_dump(exclude=_NO_BEARING_ON_A_RUN, exclude_unset=True)
        _rename_files(content, {key: file.path for key, file in inputs.items()})
        return Case(
            key=self._digest(identity),
            world_key=self._digest([identity[key] for key in _WORLD_KEYS]),
            pickled_scenario=_pickled(content, scenario.encoder.scheme),
            inputs=inputs,
            # A class may depend on anything in its script or notebook, so no key could vouch for its results.
            can_be_stored=_is_plain_data(identity),
            wants_details=self._wants_details,
        )

    def _hashed(self, path: Path) -> HashedFile:
        if path not in self._files:
            if not path.is_file():
                raise InputError(f"{path}: no such file.")
            self._files[path] = HashedFile(str(path), path.name, file_hash(path))
        return self._files[path]

    def _digest(self, content: Any) -> str:
        text = json.dumps(
            [code_fingerprint(), np.__version__, self._wants_details, content], default=self._token
        )
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _token(self, python_object: Any) -> str:
        """Text that stands for this very object, in this study only."""
        if id(python_object) not in self._tokens:
            self._tokens[id(python_object)] = uuid.uuid4().hex
            self._objects.append(python_object)
        return self._tokens[id(python_object)]


def _is_plain_data(content: Any) -> bool:
    try:
        json.dumps(content)
    except TypeError:
        return False
    return True


def _rename_files(content: dict[str, Any], names: Mapping[str, str]) -> None:
    for key, name in names.items():
        section, field = key.split(".")
        if key == "encoder.scheme":  # FILE:CLASS
            name += ":" + content[section][field].rpartition(":")[2]
        content[section][field] = name


def _pickled(content: dict[str, Any], scheme: Any) -> bytes:
    """A user's class goes with its code, since a worker may have no way to import it."""
    module = inspect.getmodule(scheme) if isinstance(scheme, type) else None
    if module is None or module.__name__.startswith("wsn_sim.encoders"):
        return cloudpickle.dumps(content)
    cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(content)
    finally:
        cloudpickle.unregister_pickle_by_value(module)
