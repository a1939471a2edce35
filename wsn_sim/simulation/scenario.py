"""The scenario: one schema for files, scripts and the command line."""

import inspect
import os
import tomllib
from collections.abc import Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, PlainSerializer, PlainValidator, ValidationError, field_validator

from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.errors import InputError, suggestion
from wsn_sim.limits import MAX_EPOCHS, MAX_REPLICATIONS
from wsn_sim.models.settings import ModelSettings
from wsn_sim.network.settings import EnergySettings, FaultSettings, NetworkSettings
from wsn_sim.settings import Section
from wsn_sim.units import POSITIVE, TIME, Seconds, divide_up, ticks

DEFAULT_EPOCHS = 1000
_DEFAULTS: Any = {}  # a section that is left out
FILE_KEYS = ("model.file", "model.observations", "encoder.scheme", "encoder.projection", "network.nodes")


def _epochs_or_time(given: Any) -> int | float:
    if isinstance(given, Integral) and int(given) < 0:
        raise ValueError("cannot be negative")
    return int(given) if isinstance(given, Integral) else TIME.parse(given)


def _as_written(value: int | float) -> int | str:
    return value if isinstance(value, int) else str(value)


class ServerSettings(Section):
    """When the server answers, and how long it remembers."""

    deadline: Seconds | None = Field(
        None,
        description="Epoch t's estimate uses what has arrived this long after t starts. Default: a period.",
    )
    history: int = Field(
        64, ge=0, le=100_000, description="A message more epochs late than this is counted and not used."
    )


class CompareSettings(Section):
    """What `compare` varies when it is not told."""

    vary: dict[str, Any] = Field(
        {}, description='Lists of values by key, such as `"encoder.bits" = [2, 4, 8]`.'
    )

    @field_validator("vary")
    @classmethod
    def _dotted_lists(cls, given: dict[str, Any]) -> dict[str, Any]:
        vary = dict(_flattened(given))
        for key, values in vary.items():
            if not isinstance(values, list | tuple) or not values:
                raise ValueError(f"{key} should be a list of one value or more")
        return vary


class Scenario(Section):
    """Everything about a run. Sections are dictionaries with the keys of the scenario file.

    >>> scenario = Scenario(model={"generator": "tracking"}, encoder={"bits": 4}, period="10 s")
    >>> scenario.with_values({"encoder.bits": 8}).encoder.bits
    8
    """

    seed: int = Field(0, ge=0, description="Of what a replication redraws: hidden path, readings, channel.")
    epochs: int | None = Field(
        None, ge=1, le=MAX_EPOCHS, description="Default: 1000, or all that are recorded."
    )
    warmup: Annotated[int | float, PlainValidator(_epochs_or_time), PlainSerializer(_as_written)] = Field(
        0,
        description='Epochs at the start, or a time such as "5 min", that the figures leave out.',
    )
    period: Annotated[Seconds, POSITIVE] = Field(
        TIME.parse("1 s"), description="A sensor makes at most one message in each."
    )
    replications: int = Field(1, ge=1, le=MAX_REPLICATIONS, description="Independent runs, for intervals.")
    target: Literal["predict", "filter"] = Field(
        "predict", description="Estimate the next epoch's state, or this epoch's. Spatial models ignore it."
    )
    model: ModelSettings
    encoder: EncoderSettings = _DEFAULTS
    network: NetworkSettings = _DEFAULTS
    server: ServerSettings = _DEFAULTS
    energy: EnergySettings = _DEFAULTS
    faults: FaultSettings = _DEFAULTS
    compare: CompareSettings = _DEFAULTS

    def __init__(self, /, **values: Any) -> None:
        self._fill(values, Path.cwd())

    def _fill(self, values: dict[str, Any], folder: Path) -> Self:
        try:
            self.__pydantic_validator__.validate_python(
                values, self_instance=self, context={"folder": folder}
            )
        except ValidationError as error:
            raise InputError(_complaint(error)) from None
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str], values: Mapping[str, Any] | None = None) -> Self:
        """From a TOML file, with any dotted keys in `values` replaced."""
        path = Path(path)
        try:
            folder = path.resolve().parent
            content = _changed(_read_toml(path), located(values or {}, folder))
            scenario = cls.__new__(cls)._fill(content, folder)
            vary = located_lists(scenario.compare.vary, folder)
            return scenario.model_copy(update={"compare": CompareSettings(vary=vary)}) if vary else scenario
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with dotted keys replaced. None puts a key back to its default."""
        return type(self)(**_changed(self.model_dump(exclude_unset=True), values))

    def with_raw_readings(self) -> Self:
        """The baseline: the same model and network, with every reading sent as it is."""
        changes: dict[str, Any] = {"encoder": {"scheme": "raw"}}
        if self.network.relay == "sum":
            changes["network.relay"] = "pack"  # readings cannot be added up
        return self.with_values(changes)

    def warmup_epochs(self, epochs: int) -> int:
        """The epochs that start within the warm-up, in a run of this length."""
        count = (
            self.warmup
            if isinstance(self.warmup, int)
            else divide_up(ticks(self.warmup), max(ticks(self.period), 1))
        )
        if count >= epochs:
            raise InputError(f"warmup takes {count:,} epochs, and the run has only {epochs:,}.")
        return count

    def to_toml(self, folder: Path, *, complete: bool = False) -> str:
        """As a file kept in `folder`. With `complete`, defaults are written out too."""
        content = self.model_dump(exclude_none=True, exclude_unset=not complete)
        if complete:
            content["encoder"]["horizon"] = self.encoder.predictions
        for key in FILE_KEYS:
            section, name = key.split(".")
            if name in content.get(section, {}):
                content[section][name] = _relative(content[section][name], folder)
        if vary := content.get("compare", {}).get("vary"):
            for key, listed in vary.items():
                spelled = ["none" if value is None else value for value in listed]
                vary[key] = [_relative(value, folder) for value in spelled] if key in FILE_KEYS else spelled
        else:
            content.pop("compare", None)
        try:
            return tomli_w.dumps(content)
        except TypeError as error:
            raise InputError(f"encoder.options must hold only what a TOML file can: {error}.") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.to_toml(Path(path).resolve().parent), encoding="utf-8")

    @property
    def deadline_s(self) -> float:
        return self.period if self.server.deadline is None else self.server.deadline

    def input_files(self) -> dict[str, Path]:
        """Every file that a run reads, by the key that names it."""
        encoder = self.encoder
        named = (
            self.model.file,
            self.model.observations,
            encoder.plugin_file,
            encoder.projection,
            self.network.nodes,
        )
        return {key: path for key, path in zip(FILE_KEYS, named, strict=True) if isinstance(path, Path)}

    @classmethod
    def keys_by_section(cls) -> dict[str, type[Section]]:
        fields = {name: field.annotation for name, field in cls.model_fields.items()}
        sections = {
            name: kind for name, kind in fields.items() if inspect.isclass(kind) and issubclass(kind, Section)
        }
        return {"": cls} | sections

    @classmethod
    def dotted_keys(cls) -> list[str]:
        sections = cls.keys_by_section()
        return [
            f"{name}.{key}".lstrip(".") for name, section in sections.items() for key in section.model_fields
        ]

    @classmethod
    def _hint(cls, name: str) -> str:
        homes = [key for key in cls.dotted_keys() if key.endswith(f".{name}")]
        return f" Did you mean {homes[0]!r}?" if homes else super()._hint(name)


ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]


def as_scenario(given: ScenarioLike, values: Mapping[str, Any] | None = None) -> Scenario:
    """From a scenario, a dictionary of its keys or the path of its file, with dotted `values` replaced."""
    if isinstance(given, Scenario):
        return given.with_values(values) if values else given
    if isinstance(given, Mapping):
        return Scenario(**_changed(dict(given), values or {}))
    return Scenario.load(given, values)


def plain_key(key: str) -> str:
    """A dotted key in its one spelling; an unknown one is an error."""
    parts = key.strip().split(".")
    known = ".".join(parts[:2]).lower().replace("-", "_")
    if known not in (keys := Scenario.dotted_keys()):
        homes = [each for each in keys if each.endswith(f".{known.rpartition('.')[2]}")]
        hint = f" Did you mean {homes[0]!r}?" if homes else suggestion(known, keys)
        raise InputError(f"unknown key {key!r}.{hint}")
    return ".".join([known, *parts[2:]])


def parse_value(text: str) -> Any:
    """A value as typed on the command line: TOML if it reads as that, `none`, or else plain text.

    >>> [parse_value(text) for text in ("8", "1 kbit/s", "[0, 0.5]", "none")]
    [8, '1 kbit/s', [0, 0.5], None]
    """
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None if text.strip().lower() == "none" else text.strip()


def located(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """With each file looked for beside the scenario, and failing that in the current folder."""

    def find(value: Any) -> Any:
        if not isinstance(value, str | Path):
            return value
        file, name = _file_and_class(value)
        return next(
            (f"{home / file}{name}" for home in (folder, Path.cwd()) if (home / file).is_file()), value
        )

    keyed = {plain_key(key): value for key, value in values.items()}
    is_named = EncoderSettings.is_scheme_name
    return {
        key: find(value) if key in FILE_KEYS and not is_named(value) else value
        for key, value in keyed.items()
    }


def located_lists(vary: Mapping[str, Any], folder: Path) -> dict[str, list[Any]]:
    return {
        plain_key(key): [
            None if value == "none" else located({key: value}, folder).popitem()[1] for value in values
        ]
        for key, values in vary.items()
    }


def _file_and_class(value: str | Path) -> tuple[str, str]:
    file, colon, name = str(value).rpartition(":")
    return (file, colon + name) if file.lower().endswith(".py") else (str(value), "")


def _relative(value: Any, folder: Path) -> Any:
    if isinstance(value, type):
        source = getattr(inspect.getmodule(value), "__file__", None) or "not_in_a_file.py"
        value = f"{Path(source).resolve()}:{value.__name__}"
    if not isinstance(value, str | Path):
        return value
    file, name = _file_and_class(value)
    if not Path(file).is_absolute() or Path(file).drive != folder.resolve().drive:
        return str(value)
    return Path(os.path.relpath(file, folder.resolve())).as_posix() + name


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the scenario: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("a scenario must be TOML text, saved as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = 'Text and quantities need straight quotes, as in period = "1 s"; decimals need a point.'
        if "\\" in text and any(word in str(error) for word in ("scape", "hex", "Unicode")):
            hint = "Write paths with / in place of \\."
        raise InputError(f"not valid TOML: {error}. {hint}") from None


def _changed(content: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in values.items():
        *sections, last = plain_key(key).split(".")
        if sections[:2] == ["encoder", "nodes"] and len(sections) > 3:
            sections[2:] = [".".join(sections[2:])]  # a sensor's name may hold dots
        table = content
        for section in sections:
            spelled = _spelling(table, section)
            if not isinstance(table.setdefault(spelled, {}), dict):
                raise InputError(f"cannot set {key}: {section} is not a section.")
            table[spelled] = table = dict(table[spelled])
        table.pop(_spelling(table, last), None)
        if value is not None:
            table[last] = value
    return content


def _spelling(table: dict[str, Any], name: str) -> str:
    return next((key for key in table if key.lower().replace("-", "_") == name), name)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from (
            _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )


def _complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    parts = [str(part) for part in first["loc"]]
    is_nested = parts[:1] == ["faults"] or parts[:2] == ["encoder", "nodes"]
    depth = 4 if is_nested else 2  # deeper parts name pydantic's alternatives, not keys
    key = ".".join(parts[:depth])
    if first["type"] == "missing":
        return f"{key} is missing." if "." in key else f"the [{key}] section is missing."
    message = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if first["type"] == "model_type":
        message = "should be a section of keys"
    elif first["type"] != "value_error":
        message += f", not {first['input']!r:.60}"
    return f"{key}: " * bool(key) + message + "." * (message[-1] not in ".?")
