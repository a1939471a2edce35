"""A code for r numbers of one fixed width, whose messages relays can add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.grid import Grid
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.wire import Summand

DEFAULT_WIDTH = 32
MOST_LEVEL_BITS = 16
_FITTED_ON = 2048  # vectors
_REACHES = np.geomspace(0.7, 12, 14)  # ranges that are tried, in standard deviations
_FINE_WIDTH = 8  # from here on, clipping costs more than coarser levels do


class _FloatForm(NamedTuple):
    real: Any
    whole: Any  # the unsigned integer with the same bits


_FLOATS = {32: _FloatForm(np.float32, np.uint32), 64: _FloatForm(np.float64, np.uint64)}


@dataclass(frozen=True, eq=False)
class ValueCode:
    """IEEE floats of 32 or 64 bits; or, for 1 to 16, evenly spaced levels from `lowest` up by `step`."""

    width: int
    lowest: Floats  # (r,)
    step: Floats  # (r,)

    @classmethod
    def fitted(cls, values: Floats, width: int) -> "ValueCode":
        """With the range that gives each component (N, r) the least squared error."""
        rank = values.shape[1]
        if width in _FLOATS:
            return cls(width, np.zeros(rank), np.ones(rank))
        codes = [cls._spanning(low, high, width) for low, high in _ranges(values, width)]
        trial = values[:: len(values) // _FITTED_ON + 1]
        best = np.argmin([code.squared_errors(trial) for code in codes], axis=0)
        lowest = np.array([code.lowest for code in codes])
        step = np.array([code.step for code in codes])
        return cls(width, lowest[best, np.arange(rank)], step[best, np.arange(rank)])

    @classmethod
    def _spanning(cls, low: Floats, high: Floats, width: int) -> "ValueCode":
        return cls(width, low, np.maximum(high - low, 1e-300) / (2**width - 1))

    @property
    def rank(self) -> int:
        return len(self.step)

    @property
    def grid(self) -> Grid | None:
        """None for floats."""
        return None if self.width in _FLOATS else Grid(self.lowest, self.step, 2**self.width - 1)

    def squared_errors(self, values: Floats) -> Floats:
        return ((self._values(self.fields(values), 1) - values) ** 2).sum(axis=0)

    def fields(self, values: Floats) -> Ints:
        if (grid := self.grid) is not None:
            return grid.nearest(values)
        form = _FLOATS[self.width]
        largest = np.finfo(form.real).max
        return np.clip(values, -largest, largest).astype(form.real).view(form.whole)

    def pack(self, fields: Ints) -> Messages:
        return Messages.from_fields(fields, self.width)

    def unpack(self, messages: Received, contributors: int = 1) -> Floats:
        """The numbers (n, r) in messages, or in sums that each have this many contributors."""
        return self._values(messages.fields(np.full(self.rank, self._sum_width(contributors))), contributors)

    def sum_bits(self, contributors: int) -> int:
        return self.rank * self._sum_width(contributors)

    def add(self, summands: Sequence[Summand]) -> Summand:
        """What a relay sends on. Levels add exactly, in fields wide enough for the carry."""
        contributors = sum(summand.contributors for summand in summands)
        parts = [self._split(summand) for summand in summands]
        if self.width in _FLOATS:
            fields = self.fields(self._values(np.array(parts, np.uint64), 1).sum(axis=0)).tolist()
        else:
            fields = [sum(column) for column in zip(*parts, strict=True)]
        width = self._sum_width(contributors)
        value = 0
        for field in fields:
            value = value << width | field
        return Summand(value, self.rank * width, contributors)

    def _sum_width(self, contributors: int) -> int:
        return self.width if self.width in _FLOATS else (contributors * (2**self.width - 1)).bit_length()

    def _split(self, summand: Summand) -> list[int]:
        width = self._sum_width(summand.contributors)
        mask = (1 << width) - 1
        return [summand.value >> shift & mask for shift in range(summand.bits - width, -1, -width)]

    def _values(self, fields: Ints, contributors: int) -> Floats:
        if form := _FLOATS.get(self.width):
            return fields.astype(form.whole).view(form.real).astype(float)
        return contributors * self.lowest + fields * self.step


def _ranges(values: Floats, width: int) -> list[tuple[Floats, Floats]]:
    """The lowest and highest levels that are worth trying."""
    # Fine levels can afford room for evidence beyond any that the design saw.
    room = np.ptp(values, axis=0) * max(width + 1 - _FINE_WIDTH, 0) / 16
    least = values.min(axis=0) - room
    most = values.max(axis=0) + room
    mean = values.mean(axis=0)
    reaches = np.outer(_REACHES, values.std(axis=0)) if width < _FINE_WIDTH else np.empty(0)
    clipping = [(np.maximum(mean - reach, least), np.minimum(mean + reach, most)) for reach in reaches]
    return [*clipping, (least, most)]


def rank_and_width(variances: Floats, bits: float, width: int | None) -> tuple[int, int]:
    """How many equally wide numbers to send in `bits`, for components of falling variance."""

    def rank_at(width: int) -> int:
        return min(int(bits // width), len(variances))

    def error(width: int) -> float:
        # Close to the error of the best even quantiser of a normal variable: 0.36, 0.12, 0.037, 0.012.
        rounding = (1.1 + 0.4 * width) / 4**width
        return variances[: rank_at(width)].sum() * rounding + variances[rank_at(width) :].sum()

    if width is None or width > bits:
        width = min(range(1, min(int(bits), MOST_LEVEL_BITS) + 1), key=error)
    return rank_at(width), width
