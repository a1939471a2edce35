"""What a linear system's designs are made from and tried on. They never see the run that is scored."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.cache import cached
from wsn_sim.encoders.linear.spread import Spread
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Design, is_sampled
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.inference.gaussian.projections import ProjectionProblem
from wsn_sim.inference.gaussian.system import is_stable
from wsn_sim.models.hidden_linear import LinearModel, Normals

_SAMPLE_MESSAGES = 100  # that a threshold is set on
_SAMPLE_READINGS = 2**23
_TRIAL_MESSAGES = 2**16
_FEWEST_EPOCHS = 256
_SAMPLE_STREAM = 101  # apart from the streams of a run
_START_STREAM = 104


def sending_share(settings: EncoderSettings) -> float:
    """The cap on the share of a sensor's samples that it sends."""
    return min(settings.send_fraction * settings.every, 1.0)


class Trial:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.model: LinearModel = request.model
        self._is_on = request.every > 0

    @cached_property
    def spread(self) -> Spread:
        request = self.request
        return cached("spread", request.run_key, lambda: Spread.of(self.model.hidden.system, request.epochs))

    @cached_property
    def problem(self) -> ProjectionProblem:
        sensors = self.model.sensors.linear
        working = sensors._replace(measurement=sensors.measurement * self._is_on[:, None, None])
        predicts = self.request.target == "predict"
        return ProjectionProblem(self.model.hidden.system, working, self.spread.covariance, predicts)

    def projections(self, rank: int) -> Floats:
        """The best H (K, r, M)."""
        seed = self.request.settings.seed
        rng = np.random.default_rng([seed, _START_STREAM])
        key = self.request.run_key, self._is_on.tobytes(), seed, rank
        return cached("projections", key, lambda: self.problem.best(rank, rng))

    @cached_property
    def sample(self) -> Floats:
        """Readings (T, K, M), drawn afresh even where a recording is replayed."""
        model = self.model
        settings = self.request.settings
        rarest = min(min(each.send_fraction, 1 / each.every) for each in self.request.sensor_settings)
        wanted = max(int(_SAMPLE_MESSAGES / rarest), 2 * _FEWEST_EPOCHS, model.hidden.sample_epochs)
        epochs = min(
            wanted, max(_SAMPLE_READINGS // (model.sensors.count * model.sensors.window), _FEWEST_EPOCHS)
        )
        if not is_stable(model.hidden.system.dynamics):
            epochs = min(epochs, self.request.epochs)  # or it would outgrow the levels
        sampled = replace(model, recording=None, missing=model.sensors.missing_share)
        return next(
            sampled.recordings([epochs], np.random.SeedSequence([settings.seed, _SAMPLE_STREAM]))
        ).readings

    def kl(self, design: Design) -> float:
        """The mean KL of a design over a perfect link."""
        epochs = np.arange(len(self._readings))
        evidence = np.zeros((len(epochs), *design.process.evidence_shape))
        for scheme, place, every in zip(design.schemes, design.places(), design.every, strict=True):
            rows = scheme.delivered(place, epochs, self._readings[:, place.number])
            evidence[:, place.number, : rows.shape[1]] = (
                rows * is_sampled(place.number, every, epochs)[:, None]
            )
        server = design.process.estimator(design.target).feed(evidence)
        return float(self._exact.divergence(server).mean())

    @cached_property
    def kl_prior(self) -> float:
        unheard = self.model.hidden.unheard(np.arange(len(self._readings)), self.request.target)
        return float(self._exact.divergence(unheard).mean())

    @cached_property
    def _readings(self) -> Floats:
        affordable = max(_TRIAL_MESSAGES // self.model.sensors.count, _FEWEST_EPOCHS)
        return self.sample[: min(affordable, self.model.hidden.sample_epochs)]

    @cached_property
    def _exact(self) -> Normals:
        model = self.model
        evidence = model.sensors.evidence(self._readings, model.site_of)
        return model.hidden.estimator(self.request.target).feed(evidence)
