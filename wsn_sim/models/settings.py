"""The [model] section of a scenario."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from wsn_sim.limits import MAX_SENSORS, MAX_STATES, MAX_WINDOW
from wsn_sim.settings import InputFile, Section
from wsn_sim.units import Metres

_STARTING_KEYS = ("initial", "initial_mean", "initial_covariance")  # these may be typed beside any source
_LINEAR_KEYS = ("dynamics", "process_noise", "measurement", "measurement_noise")
ARRAY_KEYS = (
    "transition",
    "emission",
    "edges",
    "pair_potential",
    "site_potential",
    *_LINEAR_KEYS,
    *_STARTING_KEYS,
)
LINEAR_GENERATORS = ("moving_target", "diffusion")
#: Generators that lay their process over the deployment's sites.
SITED_GENERATORS = ("potts", "diffusion")
GENERATOR_KEYS = {
    "thesis": ("states", "symbols", "strength"),
    "tracking": ("side", "symbols"),
    "features": ("states", "symbols", "strength"),
    "potts": ("states", "symbols", "coupling", "noise", "reach"),
    "moving_target": ("noise",),
    "diffusion": ("coupling", "noise", "reach"),
}


def _nested_lists(given: Any) -> Any:
    try:
        array = np.asarray(given)
    except ValueError:
        raise ValueError("its rows differ in length") from None
    if array.dtype.kind not in "iuf" or array.ndim == 0:
        raise ValueError("should be a list of numbers, or of lists of numbers")
    return array.tolist()


Numbers = Annotated[list[Any], BeforeValidator(_nested_lists)]


class ModelSettings(Section):
    """The hidden process and its sensors: a file, a built-in generator, or arrays typed in place."""

    file: InputFile | None = Field(None, description="A model file (.npz).")
    generator: Literal["thesis", "tracking", "features", "potts", "moving_target", "diffusion"] | None = (
        Field(None, description="A built-in model.")
    )
    transition: Numbers | None = Field(None, description="(S, S), row = from; or (T, S, S).")
    emission: Numbers | None = Field(None, description="(K, S, Y), or (S, Y) for sensors that are alike.")
    initial: Numbers | None = Field(None, description="(S,). By default the stationary distribution.")
    edges: Numbers | None = Field(None, description="Spatial: (E, 2) pairs of neighbouring sites.")
    pair_potential: Numbers | None = Field(None, description="Spatial: (E, S, S), or one (S, S) for all.")
    site_potential: Numbers | None = Field(None, description="Spatial: (K, S), or one (S,) for all.")
    dynamics: Numbers | None = Field(None, description="Linear: A (D, D), in x[t+1] = A x[t] + noise.")
    process_noise: Numbers | None = Field(None, description="Linear: the covariance (D, D) of that noise.")
    measurement: Numbers | None = Field(
        None, description="Linear: C (K, M, D), or (M, D) for sensors that are alike."
    )
    measurement_noise: Numbers | None = Field(
        None, description="Linear: the covariance (K, M, M), or (M, M), of a sensor's noise."
    )
    initial_mean: Numbers | None = Field(None, description="Linear: (D,). By default the stationary one.")
    initial_covariance: Numbers | None = Field(
        None, description="Linear: (D, D). By default the stationary one."
    )
    sensor_names: list[str] | None = Field(None, description="Matched to the node file's names.")
    state_names: list[str] | None = Field(None, description="Shown in reports.")
    sensors: int | None = Field(
        None,
        ge=1,
        le=MAX_SENSORS,
        description="How many share a 2-D emission or measurement (1), or a generator makes.",
    )
    window: int | None = Field(
        None, ge=1, le=MAX_WINDOW, description="Readings a sensor takes in an epoch: 1, or as recorded."
    )
    missing: float = Field(0.0, ge=0, lt=1, description="The chance that a sampled reading is missing.")
    observations: InputFile | None = Field(None, description="Recorded readings (.npz) to replay.")
    seed: int = Field(0, ge=0, description="The generator's own seed.")
    states: int | None = Field(None, ge=2, le=MAX_STATES, description="thesis, features, potts: S.")
    symbols: int | None = Field(None, ge=2, description="Generators: Y, the values that a reading can take.")
    side: int | None = Field(None, ge=2, le=int(MAX_STATES**0.5), description="tracking: cells along a side.")
    strength: float | None = Field(None, ge=0, le=50, description="thesis, features: the evidence's scale.")
    coupling: float | None = Field(
        None,
        ge=-50,
        le=50,
        description="potts: log weight of equal neighbours. diffusion: the flow along an edge in an epoch.",
    )
    noise: float | None = Field(
        None,
        gt=0,
        description="potts: a reading's spread, in steps of the state. "
        "diffusion: the same, against the field's own. moving_target: a factor on it.",
    )
    reach: Metres | None = Field(None, description="potts, diffusion: sites this close are neighbours.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        typed = [key for key in ARRAY_KEYS if key not in _STARTING_KEYS and getattr(self, key) is not None]
        sources = [key for key in ("file", "generator") if getattr(self, key)] + typed[:1]
        if len(sources) != 1:
            found = f"It has {' and '.join(sources)}" if sources else "It has none"
            raise ValueError(
                f"give one of: file, generator, or arrays such as transition or dynamics. {found}"
            )
        given = [key for key in ARRAY_KEYS if getattr(self, key) is not None]
        is_linear = {key in _LINEAR_KEYS or key.startswith("initial_") for key in given}
        if self.generator:
            is_linear.add(self.generator in LINEAR_GENERATORS)
            given.insert(0, self.generator)
        if len(is_linear) > 1:
            raise ValueError(f"{', '.join(given)} mix a linear system with a model of finite states")
        for key in sorted(set().union(*GENERATOR_KEYS.values()) - set(self.generator_keys)):
            if getattr(self, key) is not None:
                users = ", ".join(name for name, keys in GENERATOR_KEYS.items() if key in keys)
                raise ValueError(f"{key} applies only to these generators: {users}")
        return self

    @property
    def generator_keys(self) -> tuple[str, ...]:
        return GENERATOR_KEYS[self.generator] if self.generator else ()
