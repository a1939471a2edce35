"""The options of a fit, checked against each other."""

from dataclasses import dataclass
from typing import Any

from wsn_sim.errors import InputError
from wsn_sim.fitting.options import DEFAULT_TEST_SHARE, Options
from wsn_sim.units import TIME

MAX_BINS = 256
_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Request(Options):
    def __post_init__(self) -> None:
        paths = [path.resolve() for path in self.csv + self.test]
        if not self.csv:
            raise InputError("Give at least one file to fit.")
        if len(set(paths)) < len(paths):
            raise InputError(f"{max(paths, key=paths.count)} is given twice. A file may be used once only.")
        if bool(self.test) + (self.test_from is not None) + (self.test_share is not None) > 1:
            raise InputError("Give only one of --test, --test-from and --test-share.")
        if self.test_share is not None and not 0 < self.test_share < 1:
            raise InputError(f"--test-share must lie between 0 and 1, and {self.test_share} does not.")
        if self.bins not in range(2, MAX_BINS + 1):
            raise InputError(f"--bins must be a whole number from 2 to {MAX_BINS}, and {self.bins} is not.")
        if self.time_unit not in (None, *TIME.units):
            raise InputError(f"--time-unit: {self.time_unit!r} is not one of {', '.join(TIME.units)}.")
        if self.period_s == 0:
            raise InputError("--period must be above zero.")

    @property
    def last_share(self) -> float | None:
        """The share of rows at the end that are for the test, unless a time or files say which are."""
        if self.test or self.test_from is not None:
            return None
        return self.test_share or DEFAULT_TEST_SHARE

    @property
    def period_s(self) -> float | None:
        try:
            return None if self.period is None else float(TIME.parse(self.period))
        except ValueError as error:
            raise InputError(f"--period: {error}.") from None

    @property
    def decimal_mark(self) -> str | None:
        return _MARKS.get(self.decimal or "")

    def as_json(self) -> dict[str, Any]:
        files = {"csv": list(map(str, self.csv)), "test": list(map(str, self.test))}
        return vars(self) | files | {"test_share": self.last_share}
