"""Axes: where a value lies along one, and which values are labelled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wsn_sim.reporting.words import NEGLIGIBLE, ROUNDING


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    is_log: bool = False
    has_grid: bool = True
    cut: float | None = None  # where the scale is broken

    def share(self, values: Any) -> Any:
        """How far along the axis a value, or each of an array's, lies: 0 at its low end and 1 at its high."""
        if self.is_log:
            return np.log(np.clip(values, self.low, self.high) / self.low) / math.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is no less than `least`.

    >>> round_step(0.03), round_step(200), round_step(501)
    (0.05, 200.0, 1000.0)
    """
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least * (1 - 1e-9))


def multiples(step: float, low: float, high: float) -> list[float]:
    first = math.ceil(low / step - 1e-9)
    last = math.floor(high / step + 1e-9)
    return [count * step for count in range(first, last + 1)]


def label(value: float) -> str:
    """Every digit that a tick has, without the arithmetic's noise.

    >>> label(0.1 * 3), label(25000.0), label(2e-5)
    ('0.3', '25,000', '0.00002')
    """
    return f"{value:,.9f}".rstrip("0").rstrip(".") if 1e-7 <= abs(value) < 1 else f"{value:,.10g}"


def linear(
    title: str, low: float, high: float, *, steps: int = 6, least_step: float = 0, has_grid: bool = True
) -> Axis:
    """With no more than `steps` steps between its ticks."""
    if high - low <= ROUNDING * abs(high):
        high = low + (abs(low) or 1)
    step = round_step(max((high - low) / steps, least_step))
    return Axis(title, low, high, {at: label(at) for at in multiples(step, low, high)}, has_grid=has_grid)


def around(title: str, values: Sequence[float] | np.ndarray, *, from_zero: bool = False) -> Axis:
    """A linear axis that holds the values, with a margin. It does not go below zero unless they do."""
    finite = np.asarray(values, float)[np.isfinite(values)].tolist()
    low = 0 if from_zero else min(finite, default=0)
    high = max(finite, default=0)
    margin = (high - low or abs(high) or 1) / 20
    return linear(title, low - margin if low < 0 else max(low - margin, 0), high + margin)


def whole_numbers(title: str, low: float, high: float) -> Axis:
    return linear(title, low, high, least_step=1, has_grid=False)


def logarithmic(title: str, low: float, high: float) -> Axis:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 2, 5) if high / low < 300 else (1,)
    ticks = [at for power in powers for step in steps if low <= (at := step * 10.0**power) <= high]
    return Axis(f"{title}, log scale", low, high, {at: label(at) for at in ticks}, is_log=True)


def categories(title: str, names: Sequence[str]) -> Axis:
    """The first is at 0, the next at 1, and so on."""
    return Axis(title, -0.5, len(names) - 0.5, dict(enumerate(names)), has_grid=False)


@dataclass(frozen=True)
class LossAxis(Axis):
    """A logarithmic axis for losses, which run from rounding error to more than 1.

    Losses under `least_loss` would squeeze the rest together, so they share a row at the foot.
    """

    least_loss: float = 0
    lowest_tick: float = 0  # above the foot
    foot: float = 0

    @classmethod
    def over(
        cls, losses: Sequence[float], title: str, least_loss: float = NEGLIGIBLE, *, as_percent: bool
    ) -> "LossAxis":
        def written(loss: float) -> str:
            return f"{label(100 * loss)}%" if as_percent else label(loss)

        small = [loss for loss in losses if loss < least_loss]
        shown = [loss for loss in losses if loss >= least_loss] or [1.0]
        top = math.ceil(math.log10(max(shown)) - 1e-9)
        bottom = math.floor(math.log10(min(min(shown) / 1.1, max(shown) / 10)))  # two ticks at the least
        high = min(10.0**top, max(shown) * 2) * 1.3
        ticks = {at: written(at) for power in range(bottom, top + 1) if (at := 10.0**power) <= high}
        low = foot = lowest_tick = 10.0**bottom
        cut = None
        if small:
            gap = (high / lowest_tick) ** 0.08  # that share of the axis
            cut = lowest_tick / gap
            foot = cut / gap
            low = foot / gap**0.7
            ticks[foot] = "≈0" if max(small) < ROUNDING else f"<{written(least_loss)}"
        return cls(
            f"{title}, log scale",
            low,
            high,
            ticks,
            is_log=True,
            cut=cut,
            least_loss=least_loss,
            lowest_tick=lowest_tick,
            foot=foot,
        )

    def place(self, loss: float) -> float:
        """Where a loss is drawn. The end of an interval stops at the edge of the axis."""
        return self.foot if loss < self.least_loss else min(max(loss, self.lowest_tick), self.high)
