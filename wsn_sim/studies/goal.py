"""What a plan must achieve, and how a run measures up to it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from wsn_sim.errors import InputError
from wsn_sim.studies.rows import Row
from wsn_sim.units import DAY_S, TIME, Dimension

COSTS = {"bits": "payload_bits", "air": "air_bits", "energy": "energy_j", "frames": "frame_share"}
#: Latency is measured on delivered messages alone, so it counts only if they are at least this share.
LEAST_DELIVERED = 0.5
_ROUNDING = 1e-9  # raw readings lose this little, and not quite nothing
_DAYS_IN = {"week": 7, "month": 30.4375, "year": 365.25}
_LONG_TIME = Dimension(
    "time",
    TIME.units
    | {unit + plural: str(days * DAY_S) for unit, days in _DAYS_IN.items() for plural in ("", "s")},
    any_case=True,
)


@dataclass(frozen=True)
class Limit:
    """A ceiling on a share, which sending more helps to meet. Its subclasses are the other kinds."""

    figure: str
    words: str
    bound: float

    is_on_error = True  # otherwise it is sending less that helps
    unit = ""
    bad_side = +1

    @staticmethod
    def parse(given: Any) -> float:
        if not isinstance(given, Real) or not 0 <= float(given) < 1:
            raise ValueError(f"give a share from 0 to under 1, such as 0.05 for 5%, not {given!r}")
        return float(given)

    @property
    def name(self) -> str:
        return f"limit on {self.words}"

    def ratio(self, row: Row, *, cautious: bool = False) -> float:
        """1 or less where the limit is met. If `cautious`, at the worse end of the 95% interval."""
        if not row.figures:
            return math.inf
        value = row.figures.get(self.figure)
        if value is None:  # an error that nobody measured; or no battery or allowance to run out
            return math.inf if self.is_on_error else 0.0
        return self._ratio(self.worst(row) if cautious else value)

    def worst(self, row: Row) -> float:
        return mean(row, self.figure) + self.bad_side * (row.ci95[self.figure] or 0)

    def _ratio(self, value: float) -> float:
        return value / max(self.bound, _ROUNDING)


class LeastShare(Limit):
    bad_side = -1

    @staticmethod
    def parse(given: Any) -> float:
        if not isinstance(given, Real) or not 0 < float(given) <= 1:
            raise ValueError(f"give a share above 0 and up to 1, such as 0.95 for 95%, not {given!r}")
        return float(given)

    def _ratio(self, value: float) -> float:
        return (1 - value) / max(1 - self.bound, _ROUNDING)


class MostLatency(Limit):
    is_on_error = False
    unit = " s"

    @staticmethod
    def parse(given: Any) -> float:
        return float(TIME.parse(given))

    @property
    def name(self) -> str:
        return "latency limit"

    def ratio(self, row: Row, *, cautious: bool = False) -> float:
        return super().ratio(row, cautious=cautious) if delivers(row) else math.inf


class MostAllowance(Limit):
    is_on_error = False


class LeastLifetime(Limit):
    is_on_error = False
    unit = " days"
    bad_side = -1

    @staticmethod
    def parse(given: Any) -> float:
        return float(_LONG_TIME.parse(given)) / DAY_S

    def _ratio(self, value: float) -> float:
        return self.bound / max(value, _ROUNDING)


#: A node starts with its whole hourly or daily allowance, so a short run can send more than a long one.
#: Every plan therefore has this limit, beside those that were asked for.
ALLOWANCE = MostAllowance("allowance_share", "use of the radio's hourly or daily allowance", 1.0)

_LIMITS = {
    "max_lost": (Limit, "information_lost", "information lost"),
    "min_accuracy": (LeastShare, "accuracy", "accuracy"),
    "min_within": (LeastShare, "within_tolerance", "the share within tolerance"),
    "max_missed": (Limit, "missed_share", "the share of events missed"),
    "max_latency": (MostLatency, "latency_p95_s", "p95 latency"),
    "min_lifetime": (LeastLifetime, "lifetime_days", "lifetime"),
}


@dataclass(frozen=True)
class Goal:
    asked: list[Limit]
    cost_figure: str | None  # what is minimised; None for the error

    @classmethod
    def of(cls, options: Mapping[str, Any], minimize: str | None) -> Self:
        """With no limit on the error, the cheapest design would say nothing: so the error is minimised."""
        limits = []
        for option, (kind, figure, words) in _LIMITS.items():
            if options.get(option) is not None:
                try:
                    limits.append(kind(figure, words, kind.parse(options[option])))
                except ValueError as error:
                    raise InputError(f"{option}: {error}.") from None
        if not limits:
            flags = ", ".join("--" + option.replace("_", "-") for option in _LIMITS)
            raise InputError(f"a plan needs at least one limit: {flags}.")
        if minimize is None:
            minimize = "energy" if any(limit.is_on_error for limit in limits) else "error"
        if minimize not in (*COSTS, "error"):
            raise InputError(f"minimize is {minimize!r}: it should be one of {', '.join(COSTS)}, error.")
        return cls(limits, COSTS.get(minimize))

    @property
    def limits(self) -> list[Limit]:
        return [*self.asked, ALLOWANCE]

    def limit_on(self, figure: str) -> Limit | None:
        return next((limit for limit in self.limits if limit.figure == figure), None)

    def objective_figure(self, row: Row) -> str:
        return self.cost_figure or error_figure(row)

    def objective(self, row: Row) -> float:
        """Rounded, so that designs which differ only in the arithmetic's error are equal."""
        return float(f"{round(mean(row, self.objective_figure(row)), 9):.9g}")

    def excess(self, row: Row, *, cautious: bool = False) -> float:
        """1 or less where every limit is met."""
        return max(limit.ratio(row, cautious=cautious) for limit in self.limits)

    def tightest(self, row: Row) -> Limit:
        return max(self.limits, key=lambda limit: limit.ratio(row, cautious=True))


def error_figure(row: Row) -> str:
    """How far from the truth the server is, in the terms of the row's kind of model."""
    return "information_lost" if row.figures.get("rmse_tolerances") is None else "rmse_tolerances"


def mean(row: Row, name: str) -> float:
    """Infinite where the run gave no such figure."""
    value = row.figures.get(name)
    return math.inf if value is None else value


def delivers(row: Row) -> bool:
    return (row.figures.get("delivery_ratio") or 0) >= LEAST_DELIVERED


def on_time(row: Row) -> float:
    """The share of messages that met their deadline."""
    offered = mean(row, "messages_offered")
    return (mean(row, "messages_delivered") - mean(row, "messages_late")) / offered if offered else 1.0
