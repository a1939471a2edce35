"""Sizing a linear system's messages by the KL that each rank loses. Nothing is simulated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.linear.trial import Trial
from wsn_sim.encoders.request import Request
from wsn_sim.folders import write_json
from wsn_sim.inference.gaussian import kalman_filter
from wsn_sim.inference.gaussian.divergence import entropies
from wsn_sim.inference.gaussian.projections import principal_components, projected
from wsn_sim.models.hidden_linear import READING_BITS
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.simulation.summary import provenance
from wsn_sim.simulation.world import World
from wsn_sim.studies.link_limits import LinkLimits
from wsn_sim.threads import one_thread

_RANDOM_DRAWS = 5
_COVARIANCE_NUMBERS = 2**24  # the curve covers as much of the run as this allows


@dataclass(frozen=True, eq=False)
class LinearDesignResult:
    summary: dict[str, Any]  # design.json
    H: Floats  # (K, r, M)

    @property
    def feasible(self) -> bool:
        """Whether some rank meets both limits."""
        return self.summary["feasible"]

    def write(self, folder: Path) -> None:
        write_json(folder / "design.json", self.summary)
        np.savez(folder / "design.npz", H=self.H)


class _Errors:
    """The mean KL that a run would have, from the filters' covariances alone, which need no readings."""

    def __init__(self, world: World, trial: Trial) -> None:
        self._system = trial.model.hidden.system
        self._sensors = trial.model.sensors.linear
        self._predicts = world.target == "predict"
        numbers = self._system.states**2 + trial.model.sensors.count * trial.model.sensors.window
        self.epochs = min(world.epochs, max(_COVARIANCE_NUMBERS // numbers, 64))
        self._exact_entropy = self._entropy(np.eye(trial.model.sensors.window))

    def of(self, projections: Floats) -> float:
        return max(self._entropy(projections) - self._exact_entropy, 0.0)

    def _entropy(self, projections: Floats) -> float:
        heard = projected(self._sensors, projections)
        values = np.zeros((self.epochs, *heard.noise.shape[:2]))
        beliefs = kalman_filter(self._system, heard, values, predicts=self._predicts)
        return float(entropies(beliefs, self._system.typical_variances).mean())


@one_thread()
def design_linear_link(scenario: Scenario, world: World, limits: LinkLimits) -> LinearDesignResult:
    """The error at each rank with our H, and with principal components and random directions beside it."""
    settings = scenario.encoder
    common = settings.model_copy(update={"nodes": {}, "off": False})
    request = Request(
        model=world.model,
        target=world.target,
        epochs=world.epochs,
        period_s=scenario.period,
        deadline_s=scenario.deadline_s,
        settings=common,
        sensor_settings=(common,) * world.model.sensors.count,
    )
    trial = Trial(request)
    sensors = trial.model.sensors.linear
    count, readings, states = sensors.measurement.shape
    errors = _Errors(world, trial)
    rng = np.random.default_rng(settings.seed)
    ranks = range(readings + 1)
    lossless_rank = min(readings, states)
    by_rank = [errors.of(trial.projections(rank)) if rank < lossless_rank else 0.0 for rank in ranks]
    principal = [errors.of(principal_components(sensors, trial.spread.covariance, rank)) for rank in ranks]
    random = [
        float(np.median(list(map(errors.of, rng.standard_normal((_RANDOM_DRAWS, count, rank, readings))))))
        for rank in ranks
    ]

    width = settings.bits_per_value or READING_BITS
    max_error = limits.max_error
    min_rank = None if max_error is None else next(rank for rank in ranks if by_rank[rank] <= max_error)
    wanted_rank = next(each for each in (min_rank, settings.rank, lossless_rank) if each is not None)
    rank = min(wanted_rank, limits.largest_rank(readings))
    summary = {
        "about": world.model.hidden.about(world.target),
        "settings": {"target": world.target, "epochs": errors.epochs},
        "states": states,
        "sensors": count,
        "readings": readings,
        **limits.verdict(min_rank, readings),
        "lossless_rank": lossless_rank,
        "rank": rank,
        "error": by_rank[rank],
        "kl_prior": by_rank[0],
        "bits_per_value": width,
        "link_bits": rank * width,
        "raw_bits": readings * width,
        "error_by_rank": by_rank,
        "principal_error_by_rank": principal,
        "random_error_by_rank": random,
        **provenance(scenario),
    }
    return LinearDesignResult(summary, np.array(trial.projections(rank)))
