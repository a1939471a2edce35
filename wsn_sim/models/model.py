"""A loaded model of any kind, and the readings that a run of it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from wsn_sim.arrays import Floats, Ints
from wsn_sim.models.hidden import Hidden, States
from wsn_sim.units import divide_up

Windows = NDArray[Any]  # readings, with one epoch's window on the last axis
_STRETCHES = 8
_MOST_SKIPPED = 0.01  # periods in gaps, for each epoch, that pass without a note


class Sensors(Protocol):
    """All of a model's sensors, whatever they read."""

    @property
    def count(self) -> int: ...

    @property
    def window(self) -> int:
        """The most readings that a sensor takes in an epoch."""

    @property
    def missing_value(self) -> float:
        """What stands for a reading that is missing."""

    @property
    def raw_bits(self) -> Ints:
        """The plain width of each sensor's window."""

    def sample(self, states: States, rng: np.random.Generator) -> Windows:
        """Readings (n, K, W) given each epoch's state."""

    def evidence(self, readings: Windows, site_of: Ints) -> Floats:
        """The evidence (n, sites, width) of all the readings (n, K, W)."""

    def windows_of(self, number: int, readings: Windows) -> Windows:
        """One sensor's part of the readings (n, K, W), without the slots that it does not use."""


class Recording(NamedTuple):
    readings: Windows  # (T, K, W)
    states: States
    next_states: States  # what a prediction made after each epoch is scored against


HiddenKind = TypeVar("HiddenKind", bound=Hidden, covariant=True)
SensorKind = TypeVar("SensorKind", bound=Sensors, covariant=True)


@dataclass(frozen=True, eq=False)
class Model(Generic[HiddenKind, SensorKind]):
    hidden: HiddenKind
    sensors: SensorKind
    sensor_names: list[str] | None
    state_names: list[str] | None
    missing: float  # the chance that a sampled reading is missing
    recording: Recording | None  # replayed in place of sampling
    training: Windows | None  # (N, K, W): a fitted model's own training rows
    covered_epochs: int | None  # where transitions or a recording run out
    fingerprint: str  # changes whenever anything else here does
    training_run: Windows | None = None  # consecutive training rows, where `training` is a sample of them
    steps: Ints | None = None  # (T,): the periods from each recorded epoch to the next, where a log has gaps
    notes: tuple[str, ...] = ()  # about the files that it came from

    @property
    def site_of(self) -> Ints:
        return self.hidden.site_of(self.sensors.count)

    def gap_notes(self, epochs: int) -> list[str]:
        """Nodes do not live through a log's gaps, so a reader must know what the figures cover."""
        skipped = 0 if self.steps is None else int((self.steps[: epochs - 1].clip(1) - 1).sum())
        if skipped <= _MOST_SKIPPED * epochs:
            return []
        return [
            f"The replay skips the log's gaps, and covers {epochs / (epochs + skipped):.1%} of the time "
            "that it spans. Traffic and energy are for that part alone; "
            "lifetimes are for nodes that never pause."
        ]

    def recordings(self, lengths: Sequence[int], seed: np.random.SeedSequence) -> Iterator[Recording]:
        """A run in consecutive pieces: the replayed recording, or else a fresh sample."""
        if self.recording is None:
            yield from self._samples(lengths, seed)
            return
        for end, length in zip(np.cumsum(lengths), lengths, strict=True):
            yield Recording(*(array[end - length : end] for array in self.recording))

    def _samples(self, lengths: Sequence[int], seed: np.random.SeedSequence) -> Iterator[Recording]:
        path_rng, reading_rng, missing_rng = np.random.default_rng(seed).spawn(3)
        for states, next_states in self.hidden.paths(lengths, path_rng):
            readings = self.sensors.sample(states, reading_rng)
            if self.missing:
                readings[missing_rng.random(readings.shape) < self.missing] = self.sensors.missing_value
            yield Recording(readings, states, next_states)


AnyModel = Model[Hidden, Sensors]


def stretches(rows: Windows, most: int) -> Windows:
    """About `most` rows in a few stretches. Spread out, they see more of a log than its start would."""
    return np.concatenate([part[: divide_up(most, _STRETCHES)] for part in np.array_split(rows, _STRETCHES)])
