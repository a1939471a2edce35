"""What every section of a scenario shares. Each layer declares its own section beside its code."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator

from wsn_sim.errors import suggestion


def locate(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    # A scenario written on Windows should open anywhere.
    return (folder / Path(str(path).replace("\\", "/")).expanduser()).resolve()


InputFile = Annotated[Path, AfterValidator(locate)]


def _choices(annotation: Any) -> set[Any]:
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return set().union(*map(_choices, get_args(annotation)))


class Section(BaseModel):
    """Frozen settings. Keys and named choices are read in any letter case; unknown keys are errors."""

    model_config = ConfigDict(frozen=True, validate_default=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = {}
        for key, value in given.items():
            name = str(key).strip().lower().replace("-", "_")
            if name not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}.{cls._hint(name)}")
            if name in values:
                raise ValueError(f"{name!r} is given twice")
            values[name] = value
        return values

    @classmethod
    def _hint(cls, name: str) -> str:
        if name in ("epochs", "warmup", "period", "replications", "target"):
            return " It belongs at the top of the file, before any [section]."
        return suggestion(name, cls.model_fields) or f" Known keys: {', '.join(cls.model_fields)}."

    @field_validator("*", mode="before")
    @classmethod
    def _plain_value(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            raise ValueError("true or false is not a value for this key")
        if isinstance(value, str) and value.strip().lower() in _choices(annotation):
            return value.strip().lower()
        return value
