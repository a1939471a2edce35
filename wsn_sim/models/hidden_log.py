"""A log without labels: the readings themselves are what the server must know.

Its K sensors have C channels in all, and each channel has a tolerance. True states and estimates are counted
in tolerances, so that channels in different units can be scored together.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.revision import LateEvidence
from wsn_sim.models.hidden import Estimate, Estimator, Hidden, NamedArrays, Score, States
from wsn_sim.models.model import Windows

INTERVAL_SDS = 1.6448536269514722  # half the width of a normal 90% interval
_RAW_BITS = 16


@dataclass(frozen=True, eq=False)
class LogChannels:
    """Each sensor's channels stand together, and fill the slots of its window in order."""

    names: list[str]
    sensor: Ints  # (C,)
    tolerances: Floats  # in each channel's own units
    scales: Floats  # a node's reading is round(value × scale)

    @cached_property
    def slot(self) -> Ints:
        return np.arange(len(self.sensor)) - np.searchsorted(self.sensor, self.sensor)

    @cached_property
    def counts(self) -> Ints:
        """(K,): how many each sensor has."""
        return np.bincount(self.sensor)

    @property
    def kinds(self) -> Ints:
        """Channels with the same tolerance are taken to measure the same kind of thing."""
        return np.unique(self.tolerances, return_inverse=True)[1]

    def of(self, sensor: int) -> slice:
        return slice(*np.searchsorted(self.sensor, [sensor, sensor + 1]))

    def flat(self, windows: Windows) -> Floats:
        """(n, K, W, ...) to (n, C, ...)."""
        count, sensors, slots, *rest = windows.shape
        # Indexing by two arrays would put the channels outermost in memory, which slows all that follows.
        every_slot = windows.reshape(count, sensors * slots, *rest)
        return every_slot.take(self.sensor * slots + self.slot, axis=1)

    def windows(self, values: Floats) -> Windows:
        """(n, C) to (n, K, W), with NaN in the slots that a sensor does not use."""
        windows = np.full((len(values), len(self.counts), self.counts.max()), np.nan)
        windows[:, self.sensor, self.slot] = values
        return windows


@dataclass(frozen=True, eq=False)
class LogEstimate(Estimate):
    mean: Floats  # (n, C). In the exact estimate, NaN where there was no reading
    sd: Floats

    def divergence(self, other: Self) -> Floats:
        """Half the mean square error: the KL between normal beliefs whose sd is one tolerance."""
        squares = (self.mean - other.mean) ** 2
        return np.nansum(squares, axis=1) / (2 * squares.shape[1])

    def scores(self, targets: States) -> dict[str, Score]:
        errors = np.abs(self.mean - targets)
        readings = (~np.isnan(targets)).sum(axis=1)
        return {
            "within_tolerance": Score((errors <= 1).sum(axis=1), readings),
            "squared_error": Score(np.nansum(errors**2, axis=1), readings),
            "interval_coverage": Score((errors <= INTERVAL_SDS * self.sd).sum(axis=1), readings),
        }

    def arrays(self, name: str) -> NamedArrays:
        return {f"{name}_mean": self.mean, f"{name}_sd": self.sd}

    def excerpt(self, name: str) -> NamedArrays:
        return {}  # the page draws from a table in the user's own units and times


@dataclass(frozen=True, eq=False)
class LogSensors:
    channels: LogChannels

    @property
    def count(self) -> int:
        return len(self.channels.counts)

    @property
    def window(self) -> int:
        return int(self.channels.counts.max())

    @property
    def missing_value(self) -> float:
        return np.nan

    @property
    def raw_bits(self) -> Ints:
        return _RAW_BITS * self.channels.counts

    def sample(self, states: States, rng: np.random.Generator) -> Windows:
        return self.channels.windows(states * self.channels.tolerances)

    def evidence(self, readings: Windows, site_of: Ints) -> Floats:
        return readings

    def windows_of(self, number: int, readings: Windows) -> Windows:
        return readings[:, number, : self.channels.counts[number]]


class _EveryReading:
    def __init__(self, channels: LogChannels) -> None:
        self._channels = channels

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> LogEstimate:
        mean = self._channels.flat(evidence) / self._channels.tolerances
        return LogEstimate(mean, np.zeros_like(mean))


@dataclass(frozen=True, eq=False)
class HiddenLog(Hidden):
    channels: LogChannels
    centres: Floats  # (C,): the training readings' medians, in tolerances
    spreads: Floats  # and their root mean square distances from those
    period_s: float | None  # of the training rows
    times: Floats | None  # (T,): of the recorded epochs, in seconds
    is_dated: bool  # those count from 1970

    encoder_keys = ("tolerance", "repeats")
    has_tolerances = True

    @property
    def evidence_shape(self) -> tuple[int, int]:
        return len(self.channels.counts), int(self.channels.counts.max())

    @property
    def sample_epochs(self) -> int:
        return 2**20  # a log's days differ, so only the whole of it is a fair sample

    def estimator(self, target: str, history: int = 0) -> Estimator:
        return _EveryReading(self.channels)

    def about(self, target: str) -> dict[str, Any]:
        return describe_log(self.channels)

    def paths(self, lengths: Iterable[int], rng: np.random.Generator) -> Iterator[tuple[States, States]]:
        raise TypeError("a log is replayed, never sampled")

    def unheard(self, epochs: Ints, target: str) -> LogEstimate:
        shape = (len(epochs), len(self.centres))
        return LogEstimate(np.broadcast_to(self.centres, shape), np.broadcast_to(self.spreads, shape))

    def figures(self, scores: dict[str, float | None]) -> dict[str, float | None]:
        figures = {name: scores[name] for name in ("within_tolerance", "prior_within_tolerance")}
        for who in ("", "prior_"):
            squared = scores[f"{who}squared_error"]
            figures[f"{who}rmse_tolerances"] = None if squared is None else squared**0.5
        return figures | {"interval_coverage": scores["interval_coverage"]}


def describe_log(channels: LogChannels) -> dict[str, Any]:
    return {
        "process": "log",
        "target": "filter",
        "states": None,
        "channels": len(channels.names),
        "inference": "a forecast shared with each node, and a regression on the others",
    }
