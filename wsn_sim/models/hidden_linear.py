"""A linear dynamical system with normal noise, and sensors that read linear functions of its state."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.gaussian import Gaussians, KalmanFilter, LinearSensors, LinearSystem, kl_divergence
from wsn_sim.inference.gaussian.divergence import log_losses
from wsn_sim.inference.gaussian.evidence import EXTRA_COLUMNS, evidence_of
from wsn_sim.inference.gaussian.smoother import smooth
from wsn_sim.inference.gaussian.system import square_root
from wsn_sim.inference.revision import LateEvidence
from wsn_sim.models.hidden import Estimate, Estimator, Hidden, Hindsight, NamedArrays, Score
from wsn_sim.models.model import Model

READING_BITS = 32  # a plain reading is a single-precision float
_PLAINLY_UNSTABLE = 1.0001  # a repeated eigenvalue of 1 can be computed nearly this large
_DIGITS_SPENT = 1e13
_SAMPLE_NUMBERS = 2**22  # of evidence or covariance
_MOST_SAMPLE_EPOCHS = 4096


@dataclass(frozen=True, eq=False)
class Normals(Estimate):
    beliefs: Gaussians
    typical_variances: Floats  # (D,): what a variance is small beside

    def divergence(self, other: Self) -> Floats:
        return kl_divergence(self.beliefs, other.beliefs, self.typical_variances)

    def scores(self, targets: Floats) -> dict[str, Score]:
        """`targets` (n, D) is NaN where a state is not known."""
        is_known = np.asarray(~np.isnan(targets).any(axis=1))
        targets = np.where(is_known[:, None], targets, self.beliefs.means)
        cases = is_known.astype(np.int64)
        return {
            "squared_error": Score(((targets - self.beliefs.means) ** 2).mean(axis=1), cases),
            "log_loss": Score(log_losses(self.beliefs, targets, self.typical_variances) * cases, cases),
        }

    def arrays(self, name: str) -> NamedArrays:
        return {f"{name}_mean": self.beliefs.means, f"{name}_covariance": self.beliefs.covariances}

    def excerpt(self, name: str) -> NamedArrays:
        """Within the range of single precision, in which excerpts are kept."""
        most = float(np.finfo(np.float32).max)
        return {
            f"{name}_mean": np.clip(self.beliefs.means, -most, most),
            f"{name}_sd": np.minimum(np.sqrt(self.beliefs.variances), most),
        }

    @classmethod
    def joined(cls, parts: Sequence[Self], count: int) -> Self:
        means, tables, numbers = zip(*(part.beliefs for part in parts), strict=True)
        offsets = np.cumsum([0, *map(len, tables[:-1])])
        numbers = tuple(own + offset for own, offset in zip(numbers, offsets, strict=True))
        beliefs = Gaussians(
            np.concatenate(means)[:count], np.concatenate(tables), np.concatenate(numbers)[:count]
        )
        return cls(beliefs, parts[0].typical_variances)


@dataclass(frozen=True, eq=False)
class HiddenLinear(Hidden):
    """Each sensor is a site of its own, whose evidence is `rows` measurements of the one state."""

    system: LinearSystem
    sensors: int
    rows: int
    encoder_keys = ("bits_per_value",)

    @property
    def evidence_shape(self) -> tuple[int, int]:
        return self.sensors, self.rows * (self.system.states + EXTRA_COLUMNS)

    @property
    def epoch_numbers(self) -> int:
        return math.prod(self.evidence_shape) + self.system.states**2

    @property
    def sample_epochs(self) -> int:
        return min(max(_SAMPLE_NUMBERS // self.epoch_numbers, 64), _MOST_SAMPLE_EPOCHS)

    def estimator(self, target: str, history: int = 0) -> Estimator:
        return _Filter(self.system, self.sensors * self.rows, target, history)

    def about(self, target: str) -> dict[str, Any]:
        return {
            "process": "linear",
            "target": target,
            "states": self.system.states,
            "inference": "Kalman filter",
        }

    def paths(self, lengths: Iterable[int], rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """x[t] and x[t+1] for each epoch t, both (n, D)."""
        system = self.system
        state = system.initial_mean + square_root(system.initial_covariance) @ rng.standard_normal(
            system.states
        )
        for length in lengths:
            path = system.walk(state, rng.standard_normal((length, system.states)))
            yield path[:-1], path[1:]
            state = path[-1]

    def unheard(self, epochs: Ints, target: str) -> Normals:
        """For consecutive epochs."""
        nothing = np.zeros((len(epochs), 0, self.system.states + EXTRA_COLUMNS))
        return _Filter(self.system.after(int(epochs[0])), 0, target, history=0).feed(nothing)

    def notes(self) -> list[str]:
        growth = np.abs(np.linalg.eigvals(self.system.dynamics)).max()
        if growth < _PLAINLY_UNSTABLE:
            return []
        epochs = math.log(_DIGITS_SPENT, growth)
        return [
            f"This system is unstable. After about {epochs:,.0f} epochs its state is "
            "too large for floats to hold the noise beside it, and later figures mean little."
        ]

    def hindsight(self, heard: Floats, everything: Floats, states: Floats) -> Hindsight:
        typical = self.system.typical_variances
        smoothed = Normals(smooth(self.system, heard), typical)
        exact = Normals(smooth(self.system, everything), typical)
        return Hindsight(
            {"smoother_kl": float(exact.divergence(smoothed).mean())}, smoothed.arrays("smoothed")
        )

    def figures(self, scores: dict[str, float | None]) -> dict[str, float | None]:
        figures = {}
        for name, mean in scores.items():
            if name.endswith("squared_error"):
                figures[name.replace("squared_error", "rmse")] = None if mean is None else mean**0.5
            else:
                figures[name] = mean
        return figures


class _Filter:
    def __init__(self, system: LinearSystem, rows: int, target: str, history: int) -> None:
        self._filter = KalmanFilter(system, rows, history, predicts=target == "predict")
        self._typical_variances = system.typical_variances

    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Normals:
        return Normals(self._filter.feed(evidence, late), self._typical_variances)


@dataclass(frozen=True, eq=False)
class LinearSensorBank:
    """Each sensor's window is its M readings of one epoch."""

    linear: LinearSensors
    missing_share: float  # of readings: as asked for, or as recorded
    missing_value = np.nan

    @property
    def count(self) -> int:
        return len(self.linear.measurement)

    @property
    def window(self) -> int:
        return self.linear.measurement.shape[1]

    @property
    def raw_bits(self) -> Ints:
        return np.full(self.count, READING_BITS * self.window)

    def sample(self, states: Floats, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((len(states), self.count, self.window))
        noise = (self._noise_roots @ normals.transpose(1, 2, 0)).transpose(2, 0, 1)
        return np.tensordot(states, self.linear.measurement, (1, 2)) + noise

    def evidence(self, readings: Floats, site_of: Ints) -> Floats:
        return evidence_of(self.linear, readings).reshape(len(readings), self.count, -1)

    def windows_of(self, number: int, readings: Floats) -> Floats:
        return readings[:, number]

    @cached_property
    def _noise_roots(self) -> Floats:
        return square_root(self.linear.noise)


LinearModel = Model[HiddenLinear, LinearSensorBank]
