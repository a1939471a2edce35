"""Codes for real numbers that tell the server how much error they add."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints

MOST_LEVEL_BITS = 31
_NEGLIGIBLE = 1e-6  # a rounding variance this far below the noise's is left out, so the filter can settle


class Decoded(NamedTuple):
    values: Floats  # (n, r), NaN where a number says nothing
    variances: Floats  # (n, r) or (r,): of the code's error, which is independent of all else


class NumberCode(Protocol):
    @property
    def widths(self) -> Ints:
        """The bits (r,) of each number."""

    def holds(self, values: Floats) -> Bools:
        """Which rows (n,) are worth sending."""

    def fields(self, values: Floats, epochs: Ints) -> Ints: ...

    def decoded(self, fields: Ints, epochs: Ints) -> Decoded: ...


@dataclass(frozen=True, eq=False)
class FloatCode:
    """IEEE floats. Their rounding matters only once an unstable system has grown very large."""

    width: int  # 32 or 64
    noise_variances: Floats  # (r,): beside which rounding is small or not; infinite where there is none

    @property
    def widths(self) -> Ints:
        return np.full(len(self.noise_variances), self.width)

    def holds(self, values: Floats) -> Bools:
        return np.ones(len(values), bool)

    def fields(self, values: Floats, epochs: Ints) -> Ints:
        real = f"float{self.width}"
        fits = np.abs(values) < np.finfo(real).max
        return np.where(fits, values, np.nan).astype(real).view(f"uint{self.width}")

    def decoded(self, fields: Ints, epochs: Ints) -> Decoded:
        values = fields.astype(f"uint{self.width}").view(f"float{self.width}")
        values = np.where(np.isfinite(values), values, np.nan)
        variances = np.spacing(values).astype(float) ** 2 / 12
        return Decoded(
            values.astype(float), np.where(variances > _NEGLIGIBLE * self.noise_variances, variances, 0)
        )


@dataclass(frozen=True, eq=False)
class DitheredLevels:
    """Evenly spaced levels, shifted in each epoch by an amount that both ends know (subtractive dither).

    Plain rounding would repeat one error for as long as a slow quantity stays put, and the server would grow
    sure of a wrong value. With dither the errors are independent, with variance step² / 12 (Schuchman 1964).
    """

    widths: Ints  # (r,)
    lowest: Floats  # (r,)
    steps: Floats  # (r,)
    seed: int

    @property
    def variances(self) -> Floats:
        return self.steps**2 / 12

    def holds(self, values: Floats) -> Bools:
        """A number far outside the levels is not sent, since the server would believe the outermost one."""
        levels = (values - self.lowest) / self.steps
        return np.asarray(((levels > -1) & (levels < 2**self.widths)).all(axis=1))

    def fields(self, values: Floats, epochs: Ints) -> Ints:
        levels = np.rint((values - self.lowest) / self.steps + self._dither(epochs))
        return np.clip(levels, 0, 2**self.widths - 1).astype(np.int64)

    def decoded(self, fields: Ints, epochs: Ints) -> Decoded:
        return Decoded(self.lowest + (fields - self._dither(epochs)) * self.steps, self.variances)

    def _dither(self, epochs: Ints) -> Floats:
        """Even over ±½ (n, r): a hash of the seed, the epoch and the number's place (SplitMix64)."""
        counters = ((self.seed << 32) + epochs[:, None]).astype(np.uint64) * np.uint64(len(self.widths))
        mixed = (counters + np.arange(1, len(self.widths) + 1, dtype=np.uint64)) * np.uint64(
            0x9E3779B97F4A7C15
        )
        mixed = (mixed ^ mixed >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
        return mixed / 2.0**64 - 0.5


def reach(widths: Ints) -> Floats:
    """The standard deviations to either side that levels should cover. Finer ones can afford more."""
    return np.minimum(1.5 + 0.45 * widths, 6.0)


def level_steps(deviations: Floats, widths: Ints) -> Floats:
    return 2 * reach(widths) * deviations / (2.0**widths - 1)


def shared_out(bits: int, deviations: Floats) -> Ints:
    """Widths (r,) of at least 1 for numbers whose errors cost the same: each bit goes to the coarsest."""
    widths = np.ones(len(deviations), np.int64)
    for _ in range(min(bits, MOST_LEVEL_BITS * len(widths)) - len(widths)):
        steps = level_steps(deviations, widths)
        widths[np.where(widths < MOST_LEVEL_BITS, steps, -1).argmax()] += 1
    return widths
