"""Sensors with a finite set of readings: how these are drawn from a state, and what they say about it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.cache import read_only
from wsn_sim.compiling import compiled
from wsn_sim.inference.chain import cumulative
from wsn_sim.inference.recursion import log_of
from wsn_sim.models.discrete import DiscreteHidden
from wsn_sim.models.model import Model

MISSING = -1
_DRAWS_AT_ONCE = 2**15  # so that they stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Sensor:
    """One sensor's model. Reading y in slot w has log-likelihood `log_table[offsets[w] + y]`."""

    log_table: Floats  # (rows, S)
    offsets: Ints  # (W,)
    alphabets: Ints  # (W,): how many values each slot's reading can take
    can_miss: bool  # whether a reading may be missing, which is written -1

    def __deepcopy__(self, memo: object) -> "Sensor":
        return self

    @property
    def states(self) -> int:
        return self.log_table.shape[1]

    @property
    def reading_bits(self) -> Ints:
        """The plain width of each slot's reading."""
        return _widths(self.alphabets, self.can_miss)

    def log_likelihoods(self, symbols: Ints) -> Floats:
        """log p(window | state), (n, S), for windows (n, W)."""
        return self.add_rows(self.log_table, symbols)

    def add_rows(self, table: Floats, symbols: Ints) -> Floats:
        """For each window, the sum of its readings' rows in a table laid out like `log_table`."""
        if np.shape(symbols)[1:] != self.offsets.shape:
            raise ValueError(f"windows have shape {np.shape(symbols)}, not (n, {len(self.offsets)})")
        return _sum_rows(table, self.offsets[None], np.zeros(1, np.int64), symbols[:, None])[:, 0]

    def mean_row(self, table: Floats, symbols: Ints, weights: Floats) -> Floats:
        """The weighted mean of `add_rows`, without forming it."""
        present = symbols != MISSING
        each = np.broadcast_to(weights[:, None], symbols.shape)[present]
        return np.bincount((symbols + self.offsets)[present], each, len(table)) @ table


@dataclass(frozen=True, eq=False)
class SensorBank:
    """All of a model's sensors. A channel is one emission table; sensors and slots may share channels."""

    channels: Ints  # (K, W): each slot's channel, or -1 for an unused slot
    alphabets: Ints  # (K, W): how many values each slot's reading can take
    starts: Ints  # (C + 1,): where each channel's rows start in `log_table`
    log_table: Floats  # (rows, S)
    cumulative: Floats  # (C, S, Y): running sums of the emission, to draw readings from
    first_alike: Ints  # (K,): the first sensor with the same model
    can_miss: bool
    missing_value = MISSING

    @classmethod
    def of(cls, emission: Floats, channels: Ints, sizes: Ints, exponents: Floats, can_miss: bool) -> Self:
        """From `emission` (C, S, Y), which is overwritten, as it may be most of the memory that there is.

        Channel c has `sizes[c]` symbols, and its likelihood is raised to `exponents[c]`.
        """
        alphabets = np.where(channels >= 0, sizes[channels], 0)
        starts = np.concatenate([[0], np.cumsum(sizes)])
        log_table = np.zeros((starts[-1], emission.shape[1]))
        for channel in np.flatnonzero(exponents):
            logs = log_of(emission[channel, :, : sizes[channel]].T)
            log_table[starts[channel] : starts[channel + 1]] = exponents[channel] * logs
        first_alike = _first_alike(emission, exponents, channels, alphabets)
        for table in emission:
            table[:] = cumulative(table)
        channels = np.ascontiguousarray(channels, np.int64)
        return cls(
            channels, alphabets, starts, log_table, np.ascontiguousarray(emission), first_alike, can_miss
        )

    @property
    def count(self) -> int:
        return len(self.channels)

    @property
    def window(self) -> int:
        return self.channels.shape[1]

    @property
    def raw_bits(self) -> Ints:
        return _widths(self.alphabets, self.can_miss).sum(axis=1)

    @cached_property
    def _slots(self) -> list[int]:
        return (self.channels >= 0).sum(axis=1).tolist()

    def __getitem__(self, number: int) -> Sensor:
        used = self.channels[number, : self._slots[number]]
        first = self.starts[used.min()]
        end = self.starts[used.max() + 1]
        alphabets = self.alphabets[number, : len(used)]
        return read_only(
            Sensor(self.log_table[first:end], self.starts[used] - first, alphabets, self.can_miss)
        )

    def first_of_each_kind(self, numbers: Sequence[int]) -> dict[int, int]:
        """For each of these sensors, the first of them that has the same model."""
        firsts: dict[int, int] = {}
        return {number: firsts.setdefault(int(self.first_alike[number]), number) for number in numbers}

    def windows_of(self, number: int, readings: Ints) -> Ints:
        return readings[:, number, : self._slots[number]]

    def sample(self, states: Ints, rng: np.random.Generator, sensors: Ints | slice = slice(None)) -> Ints:
        """Readings (n, K, W) given each epoch's state (n, 1), or each sensor's own (n, K)."""
        channels = kernel_input(self.channels[sensors])
        shape = len(states), len(channels)
        symbols = np.empty((*shape, self.window), np.int32)
        states = kernel_input(np.broadcast_to(states, shape), np.int64)
        tables = kernel_input(self.cumulative), kernel_input(self._guides)
        step = max(_DRAWS_AT_ONCE // channels.size, 1)
        for start in range(0, len(symbols), step):
            rows = slice(start, start + step)
            _draw(*tables, channels, states[rows], rng.random(symbols[rows].shape), symbols[rows])
        return symbols

    @cached_property
    def _guides(self) -> Ints:
        """(C, S, G): the reading that a draw of g / G gives. G is a power of two, so that is exact."""
        channels, states, symbols = self.cumulative.shape
        guides = np.empty((channels, states, 1 << symbols.bit_length() - 1), np.int32)
        _fill_guides(kernel_input(self.cumulative), guides)
        return guides

    def evidence(self, readings: Ints, site_of: Ints) -> Floats:
        """The log-likelihood (n, sites, S) of every reading (n, K, W), each added to its sensor's site."""
        return _sum_rows(self.log_table, self.starts[np.maximum(self.channels, 0)], site_of, readings)


DiscreteModel = Model[DiscreteHidden, SensorBank]


def _first_alike(emission: Floats, exponents: Floats, channels: Ints, alphabets: Ints) -> Ints:
    digests = [
        hashlib.sha1(table.tobytes() + power.tobytes()).digest()
        for table, power in zip(emission, exponents, strict=True)
    ]
    _, channel_kinds = np.unique(digests, return_inverse=True)
    traits = np.hstack([channel_kinds[channels], alphabets])
    _, firsts, kinds = np.unique(traits, axis=0, return_index=True, return_inverse=True)
    return firsts[kinds.ravel()]


def _widths(alphabets: Ints, can_miss: bool) -> Ints:
    return np.ceil(np.log2(np.maximum(alphabets + can_miss, 1))).astype(np.int64)


def _sum_rows(table: Floats, offsets: Ints, site_of: Ints, symbols: Ints) -> Floats:
    totals = np.empty((len(symbols), site_of[-1] + 1, table.shape[1]))
    symbols = kernel_input(symbols, np.int32)
    _add_rows(kernel_input(table), kernel_input(offsets), kernel_input(site_of), symbols, totals)
    return totals


@compiled
def _add_rows(table: Floats, offsets: Ints, site_of: Ints, symbols: Ints, totals: Floats) -> None:
    for t in range(len(symbols)):
        for site in range(totals.shape[1]):
            for x in range(table.shape[1]):
                totals[t, site, x] = 0.0
        for sensor in range(symbols.shape[1]):
            site = site_of[sensor]
            for slot in range(symbols.shape[2]):
                if symbols[t, sensor, slot] != MISSING:
                    row = offsets[sensor, slot] + symbols[t, sensor, slot]
                    if not 0 <= row < len(table):
                        raise IndexError("a reading is outside the sensor's alphabet")
                    for x in range(table.shape[1]):
                        totals[t, site, x] += table[row, x]


@compiled
def _fill_guides(cumulative: Floats, guides: Ints) -> None:
    channels, states, count = guides.shape
    for channel in range(channels):
        for state in range(states):
            symbol = 0
            for guide in range(count):
                while cumulative[channel, state, symbol] <= guide / count:
                    symbol += 1
                guides[channel, state, guide] = symbol


@compiled
def _draw(
    cumulative: Floats, guides: Ints, channels: Ints, states: Ints, uniforms: Floats, symbols: Ints
) -> None:
    """Inverts each running sum, searching on from a guide (Chen and Asau, 1974)."""
    for t in range(len(symbols)):
        for sensor in range(symbols.shape[1]):
            state = states[t, sensor]
            for slot in range(symbols.shape[2]):
                channel = channels[sensor, slot]
                symbol = MISSING
                if channel >= 0:
                    uniform = uniforms[t, sensor, slot]
                    symbol = guides[channel, state, int(uniform * guides.shape[2])]
                    # Half of the draws take this first step, so a branch here could not be predicted.
                    symbol += cumulative[channel, state, symbol] <= uniform
                    while cumulative[channel, state, symbol] <= uniform:
                        symbol += 1
                symbols[t, sensor, slot] = symbol
