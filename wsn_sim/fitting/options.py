"""The options of `fit`, each declared once: for the command line, for Python's keywords and for fit.json.

`wsn-sim --help` imports this file, so it imports nothing slow. `request.py` checks the values.
"""

# ruff: noqa: RUF009  (`_option` gives a dataclass field, not a shared default)

import argparse
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from wsn_sim.errors import InputError

DEFAULT_BINS = 16
DEFAULT_TEST_SHARE = 0.25
_LEAST_TOLERANCE = 1e-100
_FRAME_TRAITS = ("columns", "__arrow_c_stream__")
_COLUMNS = "columns"
_TEST_ROWS = "test rows, which the fit never sees"
_MODEL = "model"
_SPELLING = "how the file is written"


def several(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _as_given(given: Any) -> Any:
    return given


def _text(given: Any) -> str | None:
    return None if given is None else str(given).strip()


def _texts(given: Any) -> list[str]:
    return [str(item).strip() for item in several(given)]


def _names(given: Any) -> list[str]:
    """A list, or one text with commas."""
    return _texts(given.split(",") if isinstance(given, str) else given)


def _logs(given: Any) -> list[Any]:
    """Paths, and data frames as they came."""
    is_one_frame = isinstance(given, Mapping) or any(hasattr(type(given), name) for name in _FRAME_TRAITS)
    logs = [given] if is_one_frame else several(given)
    return [Path(log) if isinstance(log, str | os.PathLike) else log for log in logs]


def _globs_by_node(given: Any) -> dict[str, list[str]]:
    if isinstance(given, Mapping):
        return {str(name): [str(glob) for glob in several(globs)] for name, globs in given.items()}
    nodes: dict[str, list[str]] = {}
    for item in several(given):
        name, _, glob = (part.strip() for part in item.partition("="))
        if not name or not glob:
            raise InputError(f"--node {item!r}: write a name and its columns, such as 'desk=S1_*'.")
        nodes.setdefault(name, []).append(glob)
    return nodes


def _tolerances_by_glob(given: Any) -> dict[str, float]:
    if isinstance(given, Mapping):
        pairs = [(str(glob), value) for glob, value in given.items()]
    else:
        pairs = [item.rpartition("=")[::2] for item in _texts(given)]
    tolerances = {}
    for glob, value in pairs:
        try:
            tolerance = float(value)
        except (TypeError, ValueError):
            tolerance = math.nan
        if not glob.strip() or not _LEAST_TOLERANCE < tolerance < 1 / _LEAST_TOLERANCE:
            written = f"{glob}={value}" if glob else str(value)
            raise InputError(
                f"--tolerance {written!r}: write columns and a number above zero, in their own units and "
                "with a decimal point, such as 'temp*=0.3'."
            )
        tolerances[glob.strip()] = tolerance
    return tolerances


def _option(group: str, metavar: str | None, tidy: Callable[[Any], Any], help: str, **argument: Any) -> Any:
    """`tidy` takes the command's text, or a script's value, to one form. `argument` is for argparse."""
    argument |= {"help": help} | ({"metavar": metavar} if metavar else {})
    return field(metadata={"group": group, "tidy": tidy, "argument": argument})


@dataclass(frozen=True)
class Options:
    csv: list[Any] = _option("", "CSV", _logs, "a sensor log; each file is its own recording", nargs="+")
    state: str | None = _option(_COLUMNS, "COLUMN", _text, "the column with the true state, if there is one")
    tolerance: dict[str, float] = _option(
        _COLUMNS,
        "GLOB=VALUE",
        _tolerances_by_glob,
        "with no --state: how far from these columns' readings the server may be, in their own units; "
        "repeatable (default: guessed)",
        action="append",
    )
    time: list[str] = _option(
        _COLUMNS,
        "COLUMN[,COLUMN...]",
        _names,
        "the time, in any number of columns (default: found by content)",
    )
    node: dict[str, list[str]] = _option(
        _COLUMNS,
        "NAME=GLOB",
        _globs_by_node,
        "a node and the columns that it reads; repeatable (default: a node for each numeric column)",
        action="append",
    )
    node_per_file: bool = _option(
        _COLUMNS, None, bool, "with no --state: each file is a node, named after it", action="store_true"
    )
    ignore: list[str] = _option(_COLUMNS, "GLOB", _texts, "columns to leave out; repeatable", action="append")
    long: list[str] = _option(
        _COLUMNS, "COLUMN[,COLUMN]", _names, "in a log with a row for each reading: whose it is"
    )
    value: list[str] = _option(
        _COLUMNS, "COLUMN[,COLUMN]", _names, "in such a log: the reading (default: the other columns)"
    )

    test_from: str | None = _option(_TEST_ROWS, "DATE", _text, "rows from this time on")
    test: list[Any] = _option(_TEST_ROWS, "CSV", _logs, "a separate file; repeatable", action="append")
    test_share: float | None = _option(
        _TEST_ROWS, "SHARE", _as_given, f"the last rows (default: {DEFAULT_TEST_SHARE})", type=float
    )

    period: str | None = _option(
        _MODEL, "TIME", _text, "one epoch, such as '30 s' (default: the usual step between rows)"
    )
    bins: int = _option(
        _MODEL, "N", _as_given, "most bins a column (default: %(default)s)", type=int, default=DEFAULT_BINS
    )

    missing: list[str] = _option(
        _SPELLING, "CODE", _texts, "a code for no reading, such as -999; repeatable", action="append"
    )
    header: list[str] = _option(
        _SPELLING, "NAME,NAME,...", _names, "column names for a file with none (default: 1, 2, ...)"
    )
    dates: str | None = _option(
        _SPELLING, None, _text, "how to read 01/02/03", choices=["day-first", "month-first", "year-first"]
    )
    decimal: str | None = _option(
        _SPELLING, None, _text, "the decimal mark, where 1,234 leaves a doubt", choices=["point", "comma"]
    )
    time_format: str | None = _option(
        _SPELLING, "FORMAT", _text, "of unusual times, in strftime's codes, such as '%%d/%%m/%%Y %%H.%%M.%%S'"
    )
    row_period: str | None = _option(
        _SPELLING, "TIME", _text, "the time between rows, in a log with no time column (default: the period)"
    )
    time_unit: str | None = _option(
        _SPELLING, "UNIT", _text, "of a time column of plain numbers: ns to d, or such as '100 ns'"
    )
    encoding: str | None = _option(_SPELLING, "NAME", _text, "such as cp1252 or utf-16 (default: UTF-8)")

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From the command's strings, or the lists, dicts, dates and numbers of a script."""
        if unknown := given.keys() - {option.name for option in fields(cls)}:
            raise TypeError(f"fit() got an unexpected keyword argument {min(unknown)!r}")
        values = {}
        for option in fields(cls):
            argument = option.metadata["argument"]
            value = given.get(option.name)
            value = option.metadata["tidy"](argument.get("default") if value is None else value)
            if "choices" in argument and value not in (None, *argument["choices"]):
                raise InputError(
                    f"{_flag(option.name)}: {value!r} is not one of {', '.join(argument['choices'])}."
                )
            values[option.name] = value
        return cls(**values)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    groups = {title: parser.add_argument_group(title) for title in (_COLUMNS, _TEST_ROWS, _MODEL, _SPELLING)}
    for option in fields(Options):
        argument = option.metadata["argument"]
        if title := option.metadata["group"]:
            groups[title].add_argument(_flag(option.name), **argument)
        else:
            parser.add_argument(option.name, **argument)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
