"""What a node's firmware is handed in each epoch: a whole number for each channel, round(value × scale)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.fitting.bins import Bins
from wsn_sim.models.checks import Arrays
from wsn_sim.models.hidden_log import LogSensors
from wsn_sim.models.model import Windows
from wsn_sim.models.sensors import MISSING as MISSING_SYMBOL
from wsn_sim.models.sensors import Sensor, SensorBank
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING, to_counts


class Channel(Protocol):
    """Its methods take one column (n,) of the simulator's readings."""

    @property
    def name(self) -> str: ...

    @property
    def scale(self) -> float: ...

    def reachable(self, column: Windows) -> Windows:
        """The nearest that a real node could read."""

    def readings_of(self, column: Windows) -> Ints:
        """What the firmware is handed for them."""


class MeasuredChannel(NamedTuple):
    """Of a log with tolerances."""

    name: str
    scale: float

    def reachable(self, column: Floats) -> Floats:
        return column

    def readings_of(self, column: Floats) -> Ints:
        return to_counts(column, np.array(self.scale))


class SymbolChannel(NamedTuple):
    """Of a chain or a field."""

    name: str
    symbols: int
    raw_bits: int
    stand_in: int  # for a missing reading in a message: MISSING_SYMBOL, if there is a code for that
    bins: Bins | None = None  # None: the reading is the symbol

    @property
    def scale(self) -> float:
        return 1.0 if self.bins is None else self.bins.scale

    def reachable(self, column: Ints) -> Ints:
        """No reading falls in a bin that is narrower than a count, so its symbol gives way to a later one."""
        if self.bins is None:
            return column
        thresholds = self.bins.thresholds
        later = np.searchsorted(thresholds, thresholds[np.maximum(column - 1, 0)], side="right")
        return np.where(column > 0, later, column)

    def readings_of(self, column: Ints) -> Ints:
        """In turn the least and the greatest that each symbol stands for."""
        readings = column
        if self.bins is not None:
            least = np.concatenate([[-LARGEST_COUNT], self.bins.thresholds])
            greatest = np.concatenate([self.bins.thresholds - 1, [LARGEST_COUNT]])
            readings = np.where(np.arange(len(column)) % 2, least[column], greatest[column])
        return np.where(column == MISSING_SYMBOL, MISSING, readings)


def _measured_channels(sensors: LogSensors, model_file: Arrays | None) -> list[list[MeasuredChannel]]:
    channels = sensors.channels
    everyone = list(map(MeasuredChannel, channels.names, channels.scales.tolist()))
    return [everyone[channels.of(number)] for number in range(sensors.count)]


def _symbol_channels(sensors: SensorBank, model_file: Arrays | None) -> list[list[SymbolChannel]]:
    """A model that was fitted to a log has the names and the bins of its columns. Any other takes symbols."""
    nodes = [_slots_of(sensors[number]) for number in range(sensors.count)]
    if model_file is None or "channel_edges" not in model_file:
        return nodes
    count = len(sensors.starts) - 1
    edges = model_file.numbers("channel_edges", (count, "bins"), may_be_missing=True)
    names = model_file.names("channel_names", count, may_repeat=True) or [str(row) for row in range(count)]

    def fitted(channel: SymbolChannel, row: int) -> SymbolChannel:
        own = edges[row, : channel.symbols - 1]
        is_text = np.isnan(own).all()
        return channel._replace(name=names[row], bins=None if is_text else Bins.of(own[~np.isnan(own)]))

    return [list(map(fitted, channels, rows)) for channels, rows in zip(nodes, sensors.channels, strict=True)]


def _slots_of(sensor: Sensor) -> list[SymbolChannel]:
    channels = []
    for slot, (first, symbols) in enumerate(zip(sensor.offsets, sensor.alphabets.tolist(), strict=True)):
        logs = sensor.log_table[first : first + symbols]
        stand_in = MISSING_SYMBOL if sensor.can_miss else _least_telling(logs)
        channels.append(SymbolChannel(f"slot{slot}", symbols, int(sensor.reading_bits[slot]), stand_in))
    return channels


def _least_telling(logs: Floats) -> int:
    """Of symbols' log-likelihoods (Y, S), the one that favours any state over another by the least."""
    is_possible = np.isfinite(logs).all(axis=1)
    spreads = np.full(len(logs), np.inf)
    spreads[is_possible] = np.ptp(logs[is_possible], axis=1)
    return int(spreads.argmin())


#: Each node's channels, for each kind of sensors that has firmware. They are given the model's file, if any.
CHANNELS: dict[type, Callable[[Any, Arrays | None], Sequence[Sequence[Channel]]]] = {
    LogSensors: _measured_channels,
    SensorBank: _symbol_channels,
}
