"""What a node's firmware is handed in each epoch: a whole number for each channel, round(value × scale)."""

import math
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.models.checks import Arrays
from wsn_sim.models.hidden_log import LogChannels
from wsn_sim.models.sensors import MISSING as MISSING_SYMBOL
from wsn_sim.models.sensors import SensorBank
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING

_HEADROOM = 256  # a reading so many times the largest edge must still fit 32 bits
_TINY_EDGE = 1e-30  # `fit` puts an edge just above zero for a sensor that never fired


class Channel(NamedTuple):
    name: str
    scale: float
    symbols: int | None = None  # None in a log with tolerances, whose readings are not binned
    thresholds: Ints | None = None  # the least reading of each symbol from 1 up. None: it is the symbol

    def reachable(self, symbols: Ints) -> Ints:
        """No reading falls in a bin that is narrower than a count, so its symbol gives way to a later one."""
        if self.thresholds is None:
            return symbols
        later = np.searchsorted(self.thresholds, self.thresholds[np.maximum(symbols - 1, 0)], side="right")
        return np.where(symbols > 0, later, symbols)

    def readings_of(self, symbols: Ints) -> Ints:
        """A reading for each symbol: in turn the least and the greatest that it stands for."""
        readings = symbols
        if self.thresholds is not None:
            least = np.concatenate([[-LARGEST_COUNT], self.thresholds])
            greatest = np.concatenate([self.thresholds - 1, [LARGEST_COUNT]])
            readings = np.where(np.arange(len(symbols)) % 2, least[symbols], greatest[symbols])
        return np.where(symbols == MISSING_SYMBOL, MISSING, readings)


def log_channels(channels: LogChannels, sensor: int) -> list[Channel]:
    own = channels.of(sensor)
    return [
        Channel(name, float(scale))
        for name, scale in zip(channels.names[own], channels.scales[own], strict=True)
    ]


def symbol_channels(sensors: SensorBank, sensor: int, model_file: Arrays | None) -> list[Channel]:
    """A model that was fitted to a log has the names and the bins of its columns. Any other takes symbols."""
    alphabets = sensors[sensor].alphabets.tolist()
    if model_file is None or "channel_edges" not in model_file:
        return [Channel(f"slot{slot}", 1.0, symbols) for slot, symbols in enumerate(alphabets)]
    count = len(sensors.starts) - 1
    edges = model_file.numbers("channel_edges", (count, "bins"), may_be_missing=True)
    names = model_file.names("channel_names", count, may_repeat=True) or [str(n) for n in range(count)]
    rows = sensors.channels[sensor, : len(alphabets)]
    return [
        binned_channel(names[row], symbols, edges[row, : symbols - 1])
        for row, symbols in zip(rows, alphabets, strict=True)
    ]


def binned_channel(name: str, symbols: int, edges: Floats) -> Channel:
    """`fit` puts a value above every edge that it reaches. The thresholds do the same for readings.

    >>> binned_channel("temperature", 3, np.array([20.5, 25.03]))
    Channel(name='temperature', scale=100000.0, symbols=3, thresholds=array([2050000, 2503000]))
    """
    edges = edges[~np.isnan(edges)]
    if len(edges) == 0:  # a column of text
        return Channel(name, 1.0, symbols)
    largest = float(np.abs(edges).max())
    size = largest if largest > _TINY_EDGE else 1.0
    scale = 10.0 ** math.floor(math.log10(LARGEST_COUNT / (_HEADROOM * size)))
    nearest = np.rint(edges * scale)
    # A reading may lie on an edge, so it is compared as the number that a log would hold.
    return Channel(name, scale, symbols, (nearest + (nearest / scale < edges)).astype(np.int64))
