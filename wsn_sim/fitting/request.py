"""The options of a fit, checked against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsn_sim.errors import InputError
from wsn_sim.fitting.options import DEFAULT_TEST_SHARE, Options
from wsn_sim.units import TIME

MAX_BINS = 256
_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Request(Options):
    def __post_init__(self) -> None:
        paths = [path.resolve() for path in self.csv + self.test if isinstance(path, Path)]
        if not self.csv:
            raise InputError("Give at least one file to fit.")
        if len(set(paths)) < len(paths):
            raise InputError(f"{max(paths, key=paths.count)} is given twice. A file may be used once only.")
        if bool(self.test) + (self.test_from is not None) + (self.test_share is not None) > 1:
            raise InputError("Give only one of --test, --test-from and --test-share.")
        if self.state is not None and (self.tolerance or self.node_per_file):
            raise InputError(
                "--tolerance and --node-per-file are for a log without labels. Leave out --state."
            )
        if self.node_per_file and (self.node or self.test):
            raise InputError("With --node-per-file every file is one node. Leave out --node and --test.")
        if self.test_share is not None and not 0 < self.test_share < 1:
            raise InputError(f"--test-share must lie between 0 and 1, and {self.test_share} does not.")
        if self.bins not in range(2, MAX_BINS + 1):
            raise InputError(f"--bins must be a whole number from 2 to {MAX_BINS}, and {self.bins} is not.")
        if self.time_format and (self.dates or self.time_unit):
            raise InputError("--time-format says how times are written. Leave out --dates and --time-unit.")
        if self.time_unit not in TIME.units:
            _seconds("--time-unit", self.time_unit)
        _seconds("--period", self.period)
        _seconds("--row-period", self.row_period)

    @property
    def titles(self) -> list[str]:
        """What to call each log of `csv`, and then of `test`."""
        logs = enumerate(self.csv + self.test, 1)
        return [str(log) if isinstance(log, Path) else f"data frame {number}" for number, log in logs]

    @property
    def last_share(self) -> float | None:
        """The share of rows at the end that are for the test, unless a time or files say which are."""
        if self.test or self.test_from is not None:
            return None
        return self.test_share or DEFAULT_TEST_SHARE

    @property
    def period_s(self) -> float | None:
        return _seconds("--period", self.period)

    @property
    def row_period_s(self) -> float | None:
        return _seconds("--row-period", self.row_period)

    @property
    def decimal_mark(self) -> str | None:
        return _MARKS.get(self.decimal or "")

    def as_json(self) -> dict[str, Any]:
        files = {"csv": self.titles[: len(self.csv)], "test": self.titles[len(self.csv) :]}
        return vars(self) | files | {"test_share": self.last_share}


def _seconds(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        seconds = float(TIME.parse(text))
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None
    if seconds == 0:
        raise InputError(f"{option} must be above zero.")
    return seconds
