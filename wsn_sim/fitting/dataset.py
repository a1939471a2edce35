"""A log as the model sees it: states and binned readings for each epoch, split into training and test."""

from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.fitting.bins import Bins, bin_edges
from wsn_sim.fitting.counts import Series
from wsn_sim.fitting.readings import read_readings
from wsn_sim.fitting.request import Request
from wsn_sim.fitting.states import read_states
from wsn_sim.limits import require_memory

MAX_EMISSIONS = 20_000_000  # channels × states × bins


@dataclass(frozen=True)
class Coding:
    """How one channel's readings become symbols: by `edges`, or for text by `labels`."""

    name: str
    node: str
    edges: Floats
    labels: list[str] | None

    @property
    def symbols(self) -> int:
        return max(len(self.edges) + 1 if self.labels is None else len(self.labels), 2)


@dataclass(frozen=True)
class Dataset:
    training: Series
    test: Series
    period_s: float
    state_names: list[str]
    codings: list[Coding]

    @property
    def alphabets(self) -> Ints:
        return np.array([coding.symbols for coding in self.codings])

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(coding.node for coding in self.codings))


def read_dataset(request: Request, notes: list[str]) -> Dataset:
    readings = read_readings(request, notes)
    channels = readings.channels
    epochs = readings.epochs
    labelled = read_states(readings, str(request.state), notes)
    states = labelled.of_epoch
    is_training = ~epochs.is_test
    require_memory("This fit", 8 * len(states) * len(channels), scales_with="epochs", count=len(states))
    if len(channels) > (most := MAX_EMISSIONS // (len(labelled.names) * request.bins)):
        raise InputError(
            f"{request.titles[0]}: with these states and --bins, up to {most:,} channels would fit."
        )

    symbols = np.empty((len(states), len(channels)), np.int16, order="F")
    codings = []
    crowded = 0
    for number, channel in enumerate(channels):
        values, several = epochs.readings(channel)
        crowded += several
        edges: Floats = np.empty(0)
        if channel.labels is None:
            edges = bin_edges(values[is_training], states[is_training], request.bins)
        bins = Bins.of(edges).symbols(values) if channel.labels is None else values
        symbols[:, number] = np.where(np.isnan(values), -1, bins)
        codings.append(Coding(channel.name, channel.node, edges, channel.labels))
    if crowded:
        notes.append(
            f"{crowded:,} time(s) a channel had several readings in one epoch. "
            "Numbers were averaged; of texts and states, the last was kept."
        )
    series = Series(symbols, states, epochs.steps)
    training, test = (series.take(np.flatnonzero(part)) for part in (is_training, epochs.is_test))
    return Dataset(training, test, epochs.period_s, labelled.names, codings)
