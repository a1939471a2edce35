"""The [encoder] section of a scenario."""

from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from wsn_sim.errors import InputError, suggestion
from wsn_sim.models.settings import Numbers
from wsn_sim.settings import InputFile, Section, locate
from wsn_sim.units import POSITIVE, Seconds

SCHEMES = ("raw", "full", "thesis", "weighted", "codebook", "triggered", "on_change", "auto")
_MIXABLE_SCHEMES = tuple(name for name in SCHEMES if name not in ("full", "thesis"))
_THESIS_KEYS = ("design", "horizon", "weights", "matrix", "projection")
_KEYS_OF_SCHEME = {
    "raw": (),
    "full": ("bits_per_value",),
    "thesis": ("rank", "bits_per_value", *_THESIS_KEYS),
    "weighted": ("rank", "bits_per_value", "horizon"),
    "codebook": (),
    "triggered": ("rank", "bits_per_value", "threshold", "repeats"),
    "on_change": ("deadband", "repeats"),
    "auto": ("rank", "bits_per_value", "horizon", "threshold", "repeats"),
}


def _scheme(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, type):
        return given
    if not isinstance(given, str):
        raise ValueError("should be a scheme's name, or an Encoder class")
    if EncoderSettings.is_scheme_name(given):
        return given.strip().lower()
    file, _, name = given.strip().rpartition(":")
    if not (file.lower().endswith(".py") and name.isidentifier()):
        choices = f'{", ".join(SCHEMES)} or "my_file.py:MyEncoder"'
        raise ValueError(f"{given!r} is not a scheme.{suggestion(given, SCHEMES)} Use one of {choices}")
    return f"{locate(Path(file), info)}:{name}"


def _listed(given: Any) -> Any:
    return given.split(",") if isinstance(given, str) else given


def _cap(given: Any) -> Any:
    if given is None or (isinstance(given, str) and given.strip().lower() == "fit"):
        return given and "fit"
    given = int(given) if isinstance(given, str) and given.strip().isdecimal() else given
    if isinstance(given, bool) or not isinstance(given, Real) or not 1 <= float(given) <= 10**9:
        raise ValueError(f'should be a number of bits, 1 or more, or "fit"; not {given!r}')
    return int(float(given)) if float(given).is_integer() else float(given)


class NodeSettings(Section):
    """What may be set for one sensor alone. Keys that it leaves out are those of [encoder]."""

    scheme: Annotated[Any, PlainValidator(_scheme), PlainSerializer(lambda scheme: scheme)] = Field(
        "auto", description=f'{", ".join(SCHEMES)}, or "my_file.py:MyEncoder".'
    )
    bits: Annotated[int | float | Literal["fit"] | None, BeforeValidator(_cap)] = Field(
        None,
        description='Cap on the mean payload bits of a message that is sent; "fit" is the most that the '
        "network can carry on time. With no cap, auto loses nothing.",
    )
    send_fraction: float = Field(
        1.0, gt=0, le=1, description="Cap on the share of sensor-epochs that send. The others stay silent."
    )
    threshold: float | None = Field(
        None, ge=0, le=100, description="triggered: send when the server's view is this many nats out."
    )
    deadband: float | None = Field(
        None,
        ge=0,
        description="on_change: send when a reading moves by more symbols, or tolerances, than this.",
    )
    tolerance: float | None = Field(
        None,
        gt=0,
        description="Logs without labels: keep the server within this many tolerances of a reading.",
    )
    heartbeat: Annotated[Seconds, POSITIVE] | None = Field(
        None, description="The longest silence. Default: at most about a third of the frames, and a day."
    )
    repeats: int | None = Field(
        None,
        ge=0,
        le=7,
        description="triggered, on_change: times that news is said again. Default: to suit the loss.",
    )
    every: int = Field(1, ge=1, le=10**6, description="Sample and send in one epoch of this many.")
    max_table_bytes: int | None = Field(
        None, ge=0, description="Cap on the bytes of tables in a node. Schemes are designed to fit it."
    )
    off: bool = Field(False, description="Take no readings and send nothing. The node may still relay.")


def _only_the_keys_given(nodes: dict[str, NodeSettings]) -> dict[str, Any]:
    return {name: node.model_dump(exclude_unset=True, exclude_none=True) for name, node in nodes.items()}


class EncoderSettings(NodeSettings):
    """How a node turns its readings into a message, and when it sends one."""

    max_bits: int | None = Field(None, ge=1, description="Hard cap on any one message.")
    rank: int | None = Field(None, ge=0, description="thesis, weighted: numbers in a message. Or give bits.")
    bits_per_value: int | None = Field(
        None, description="With rank, and for full: 1 to 16 quantised; 32 (the default) and 64 IEEE floats."
    )
    design: Literal["single-index", "multi-index", "single-step", "multi-step"] = Field(
        "multi-step", description="thesis: which of its four designs."
    )
    horizon: int = Field(10, ge=1, le=10_000, description="Predictions that a design weighs together.")
    weights: Annotated[list[Annotated[float, Field(ge=0)]], BeforeValidator(_listed)] | None = Field(
        None, description="thesis: one for each prediction in the horizon, earliest first. Default: equal."
    )
    matrix: Literal["cdm", "dtm"] = Field("cdm", description="thesis: the matrix that is decomposed.")
    projection: InputFile | Numbers | None = Field(
        None, description="thesis: your own H (r, S), typed in place or as `H` in an .npz file."
    )
    seed: int = Field(0, ge=0, description="Seed of the samples that encoders are designed on.")
    options: dict[str, Any] = Field({}, description="Handed to your own encoder as `brief.options`.")
    nodes: Annotated[dict[str, NodeSettings], PlainSerializer(_only_the_keys_given)] = Field(
        {}, description="Settings for single sensors by name, as in `[encoder.nodes.door]`."
    )

    @field_validator("bits_per_value")
    @classmethod
    def _known_width(cls, width: int | None) -> int | None:
        if width not in (None, *range(1, 17), 32, 64):
            raise ValueError(f"should be 1 to 16, 32 or 64, not {width}")
        return width

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.rank is not None and self.bits is not None and self.uses("rank") and self.is_built_in:
            raise ValueError("give rank or bits, not both. `--set encoder.bits=none` takes a key away")
        if self.weights is not None and self.uses("weights"):
            if not any(self.weights):
                raise ValueError("weights needs at least one entry above zero")
            if "horizon" in self.model_fields_set and len(self.weights) != self.horizon:
                raise ValueError(f"weights has {len(self.weights)} entries, and horizon is {self.horizon}")
        for name, node in self.nodes.items():
            if "scheme" in node.model_fields_set and node.scheme not in _MIXABLE_SCHEMES:
                raise ValueError(f"nodes.{name}.scheme should be one of {', '.join(_MIXABLE_SCHEMES)}")
            if "scheme" in node.model_fields_set and self.scheme in ("full", "thesis"):
                raise ValueError(
                    f"the server of {self.scheme} is linear, so nodes.{name} cannot use another scheme"
                )
            if node.bits == "fit":
                raise ValueError(f'nodes.{name}.bits should be a number: "fit" is for all sensors together')
        return self

    def by_sensor(self, names: Sequence[str]) -> tuple["EncoderSettings", ...]:
        """Each sensor's own settings. Sensors with none of their own share one object."""
        for name in self.nodes.keys() - set(names):
            raise InputError(f"encoder.nodes: no sensor is named {name!r}.{suggestion(name, names)}")
        common = self.model_copy(update={"nodes": {}})
        return tuple(common._for_node(self.nodes[name]) if name in self.nodes else common for name in names)

    def _for_node(self, node: NodeSettings) -> "EncoderSettings":
        changes = {key: getattr(node, key) for key in node.model_fields_set}
        if changes.get("bits") is not None:
            changes["rank"] = None
        return self.model_copy(update=changes)

    @staticmethod
    def is_scheme_name(value: Any) -> bool:
        return isinstance(value, str) and value.strip().lower() in SCHEMES

    @property
    def is_built_in(self) -> bool:
        return self.is_scheme_name(self.scheme)

    @property
    def plugin_file(self) -> Path | None:
        is_file = isinstance(self.scheme, str) and not self.is_built_in
        return Path(self.scheme.rpartition(":")[0]) if is_file else None

    @property
    def predictions(self) -> int:
        """The horizon, which a list of weights also sets."""
        return len(self.weights) if self.weights and self.uses("weights") else self.horizon

    @property
    def budget(self) -> float | None:
        """The most bits that a mean message may take."""
        caps = [cap for cap in (self.bits, self.max_bits) if isinstance(cap, int | float)]
        return min(caps, default=None)

    @property
    def may_be_silent(self) -> bool:
        has_trigger = self.scheme in ("triggered", "on_change") or self.threshold is not None
        return has_trigger or self.send_fraction < 1

    def uses(self, key: str) -> bool:
        return not self.is_built_in or key in _KEYS_OF_SCHEME[self.scheme]

    def ignored_keys(self) -> list[str]:
        keys = ("rank", "bits_per_value", "threshold", "deadband", "repeats", *_THESIS_KEYS, "options")
        changed = [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]
        own = [self._for_node(node) for node in self.nodes.values()]
        return [key for key in changed if not any(each.uses(key) for each in (self, *own))]
