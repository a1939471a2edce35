"""What a linear system's designs are made from and tried on. They never see the run that is scored."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from wsn_sim.arrays import Bools, Floats
from wsn_sim.cache import cached
from wsn_sim.encoders.linear.measurements import LinearScheme
from wsn_sim.encoders.linear.spread import Spread
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Design, is_sampled
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.inference.gaussian.projections import ProjectionProblem
from wsn_sim.inference.gaussian.system import LinearSystem, is_stable
from wsn_sim.models.hidden_linear import LinearModel, Normals

_SAMPLE_MESSAGES = 100  # that a threshold is set on
_SAMPLE_READINGS = 2**23
_TRIAL_MESSAGES = 2**16
_FEWEST_EPOCHS = 256
_STARTS = 12  # runs, for a system that remembers its start
_REMEMBERED = 0.1  # of a state's variance at the end
_SAMPLE_STREAM = 101  # apart from the streams of a run
_START_STREAM = 104
_LOSS_STREAM = 105


def sending_share(settings: EncoderSettings) -> float:
    """The cap on the share of a sensor's samples that it sends."""
    return min(settings.send_fraction * settings.every, 1.0)


class _Run(NamedTuple):
    readings: Floats  # (T, K, M)
    arrives: Bools  # (T, K): whether a frame would
    exact: Normals

    def kl(self, design: Design) -> float:
        epochs = np.arange(len(self.readings))
        evidence = np.zeros((len(epochs), *design.process.evidence_shape))
        for scheme, place, every in zip(design.schemes, design.places(), design.every, strict=True):
            number = place.number
            rows = cast(LinearScheme, scheme).heard(
                place, epochs, self.readings[:, number], self.arrives[:, number]
            )
            evidence[:, number, : rows.shape[1]] = rows * is_sampled(number, every, epochs)[:, None]
        server = design.process.estimator(design.target).feed(evidence)
        return float(self.exact.divergence(server).mean())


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
        rarest = min(min(each.send_fraction, 1 / each.every) for each in self.request.sensor_settings)
        wanted = max(int(_SAMPLE_MESSAGES / rarest), 2 * _FEWEST_EPOCHS, model.hidden.sample_epochs)
        epochs = min(
            wanted, max(_SAMPLE_READINGS // (model.sensors.count * model.sensors.window), _FEWEST_EPOCHS)
        )
        if not is_stable(model.hidden.system.dynamics):
            epochs = min(epochs, self.request.epochs)  # or it would outgrow the levels
        return self._drawn(epochs, _SAMPLE_STREAM)

    def kl(self, design: Design) -> float:
        """The mean KL of a design, over a link that loses the share of frames that the network is set to."""
        return float(np.mean([run.kl(design) for run in self._runs]))

    def surely_helps(self, design: Design) -> bool:
        """Whether it loses less than hearing nothing: by two standard errors, if there are several runs."""
        unheard = self.model.hidden.unheard(np.arange(len(self._runs[0].readings)), self.request.target)
        gains = np.array([run.exact.divergence(unheard).mean() - run.kl(design) for run in self._runs])
        return bool(gains.mean() >= 2 * gains.std() / np.sqrt(len(gains)))

    def _drawn(self, epochs: int, *stream: int) -> Floats:
        sampled = replace(self.model, recording=None, missing=self.model.sensors.missing_share)
        seed = np.random.SeedSequence([self.request.settings.seed, *stream])
        return next(sampled.recordings([epochs], seed)).readings

    @cached_property
    def _runs(self) -> list[_Run]:
        """Where a run's whole course hangs on its first state, one run is a single draw, and says little."""
        model = self.model
        affordable = max(_TRIAL_MESSAGES // model.sensors.count, _FEWEST_EPOCHS)
        paths = [self.sample[: min(affordable, model.hidden.sample_epochs)]]
        epochs = min(len(paths[0]), self.request.epochs)
        if _remembers_its_start(model.hidden.system, len(paths[0])):
            paths = [self._drawn(epochs, _SAMPLE_STREAM, number) for number in range(_STARTS)]
        rng = np.random.default_rng([self.request.settings.seed, _LOSS_STREAM])
        runs = []
        for readings in paths:
            evidence = model.sensors.evidence(readings, model.site_of)
            exact = model.hidden.estimator(self.request.target).feed(evidence)
            runs.append(_Run(readings, rng.random(readings.shape[:2]) >= self.request.loss, exact))
        return runs


def _remembers_its_start(system: LinearSystem, epochs: int) -> bool:
    """As one does that is unstable, or has no noise."""
    noiseless = replace(system, process_noise=np.zeros_like(system.process_noise))
    from_start = np.diag(noiseless.after(epochs).initial_covariance)
    return bool((from_start >= _REMEMBERED * np.diag(system.after(epochs).initial_covariance)).any())
