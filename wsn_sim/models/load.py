"""From a scenario's [model] section to a checked model, of whichever kind its arrays describe."""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.cache import cached
from wsn_sim.errors import InputError
from wsn_sim.folders import file_hash
from wsn_sim.limits import require_memory
from wsn_sim.models import generators, linear_generators
from wsn_sim.models.checks import Arrays
from wsn_sim.models.load_discrete import load_chain, load_field
from wsn_sim.models.load_linear import load_linear
from wsn_sim.models.load_log import load_log
from wsn_sim.models.model import AnyModel
from wsn_sim.models.settings import ARRAY_KEYS, LINEAR_GENERATORS, ModelSettings
from wsn_sim.models.source import Source
from wsn_sim.threads import one_thread

#: Each kind of model, by an array that only that kind has. Anything else is read as a chain.
LOADERS: dict[str, Callable[[Source], AnyModel]] = {
    "edges": load_field,
    "transition": load_chain,
    "dynamics": load_linear,
    "measurement": load_linear,
    "channel_tolerance": load_log,
}


class Neighbours(NamedTuple):
    """The deployment's sites, for a generator that lays its process over them."""

    sites: int
    edges: Ints  # (E, 2)


def load_model(settings: ModelSettings, neighbours: Neighbours | None = None) -> AnyModel:
    fingerprint = _fingerprint(settings, neighbours)

    def load() -> AnyModel:
        arrays = _source_arrays(settings, neighbours)
        recorded = Arrays.from_file(settings.observations) if settings.observations else None
        loader = next((loader for name, loader in LOADERS.items() if name in arrays), load_chain)
        model = loader(Source(settings, arrays, recorded, fingerprint))
        return replace(model, notes=(*arrays.misspellings(), *(recorded.misspellings() if recorded else ())))

    return cached("model", fingerprint, load)


def _fingerprint(settings: ModelSettings, neighbours: Neighbours | None) -> str:
    digest = hashlib.sha256(settings.model_dump_json(exclude={"file", "observations"}).encode())
    for path in (settings.file, settings.observations):
        if path and not path.is_file():
            raise InputError(f"{path}: no such file.")
        digest.update(file_hash(path).encode() if path else b"-")
    if neighbours:
        digest.update(str(neighbours.sites).encode() + neighbours.edges.tobytes())
    return digest.hexdigest()


def _source_arrays(settings: ModelSettings, neighbours: Neighbours | None) -> Arrays:
    keys = (*ARRAY_KEYS, "sensor_names", "state_names")
    typed = {key: getattr(settings, key) for key in keys if getattr(settings, key) is not None}
    if settings.file:
        return Arrays.from_file(settings.file).overridden(typed)
    return Arrays("model", (_generated(settings, neighbours) if settings.generator else {}) | typed)


def _generated(settings: ModelSettings, neighbours: Neighbours | None) -> dict[str, Any]:
    if settings.generator in LINEAR_GENERATORS:
        return linear_generators.generated(settings, neighbours)
    generate: Callable[..., Any] = getattr(generators, str(settings.generator))
    values = {
        name: parameter.default if getattr(settings, name) is None else getattr(settings, name)
        for name, parameter in inspect.signature(generate).parameters.items()
        if parameter.default is not parameter.empty
    }
    states = values.get("states") or values["side"] ** 2
    require_memory("This model", 48 * states**2, scales_with="states", count=states, power=2)
    tables = values.get("sensors", 1)
    table_bytes = 24 * tables * states * values["symbols"]
    key, count = ("sensors", tables) if tables > values["symbols"] else ("symbols", values["symbols"])
    require_memory("This model", table_bytes, scales_with=key, count=count)
    if settings.generator == "potts":
        if neighbours is None:
            raise InputError("model.generator: a Potts field is spatial, and this needs a hidden chain.")
        return generate(neighbours.edges, neighbours.sites, **values)
    with one_thread():
        transition, emission = generate(np.random.default_rng(settings.seed), **values)
    return {"transition": transition, "emission": emission}
