"""Designing every sensor's scheme for a model with finite states and readings."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.cache import cached
from wsn_sim.encoders import auto
from wsn_sim.encoders.brief import Brief
from wsn_sim.encoders.codebook import Codebook
from wsn_sim.encoders.custom import Custom
from wsn_sim.encoders.gate import HEARTBEAT_EPOCHS, Gate, Gated, Quota, design_gate
from wsn_sim.encoders.plugin import encoder_class
from wsn_sim.encoders.raw import Raw
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.samples import design_run, design_sample, is_listed
from wsn_sim.encoders.scheme import Design, Scheme
from wsn_sim.encoders.thesis import design_full, design_thesis
from wsn_sim.encoders.weighted import design_weighted
from wsn_sim.errors import InputError
from wsn_sim.models.discrete import DiscreteProcess
from wsn_sim.models.sensors import DiscreteModel

_BUILT_IN: dict[str, Callable[[Brief], Scheme]] = {
    "raw": Raw.design,
    "full": design_full,
    "thesis": design_thesis,
    "weighted": design_weighted,
    "codebook": Codebook.design,
}
_SUMMABLE = ("auto", "weighted", "thesis", "full")
_SAMPLE_WINDOWS = 8192
_SAMPLE_READINGS = 2**21
_RATE_WINDOWS = 2048  # enough to tell how a gate's rate depends on the state
_MANY_KINDS = 256
_TRIAL_EPOCHS = 1024
_TRIAL_MESSAGES = 2**16
_LEAST_PRIOR = 1e-4  # of an even share
_RATE_MARGIN = 3.5  # standard deviations
_SAMPLE_STREAM, _TRIAL_STREAM, _SPREAD_STREAM = 101, 102, 103  # apart from the streams of a run


class _Kinds(NamedTuple):
    """Sensors with the same model and prior are of one kind, which is known by the first of them."""

    priors: Floats  # (sites, S), nowhere zero
    kind_of: list[int]  # (K,)

    @classmethod
    def of(cls, model: DiscreteModel, epochs: int) -> "_Kinds":
        priors = np.maximum(model.hidden.mean_marginals(epochs), _LEAST_PRIOR / model.hidden.states)
        priors /= priors.sum(axis=1, keepdims=True)
        _, site_kinds = np.unique(np.log(priors).round(5), axis=0, return_inverse=True)
        traits = np.column_stack([model.sensors.first_alike, site_kinds.ravel()[model.site_of]])
        _, firsts, kinds = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        return cls(priors, firsts[kinds.ravel()].tolist())


class _Task(NamedTuple):
    """One kind of sensor to design for. Behind a gate, its brief holds only the windows that are sent."""

    kind: int
    brief: Brief
    gate: Gate | None = None


def design_discrete(request: Request) -> Design:
    return _Designer(request).design()


class _Designer:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._model: DiscreteModel = request.model
        self._settings = request.settings
        hidden = self._model.hidden
        self._target = request.target if hidden.shares_state else "filter"
        self._site_of = self._model.site_of
        self._priors, self._kind_of = cached(
            "kinds", request.run_key, lambda: _Kinds.of(self._model, request.epochs)
        )
        self._kinds = sorted(set(self._kind_of))
        self._process: DiscreteProcess = hidden
        if self._settings.scheme in ("full", "thesis"):
            is_single_step = self._settings.scheme == "thesis" and self._settings.design == "single-step"
            self._process = hidden.linearised(memory=not is_single_step)

    def design(self) -> Design:
        offer = self._offerer()
        offered: dict[int, list[Scheme]] = {}
        for task in self._shared_tasks() if self._request.summing else self._tasks():
            offered[task.kind] = [self._gated(scheme, task) for scheme in offer(task.brief)]
            self._request.on_progress(len(offered) / len(self._kinds))
        chosen = {kind: schemes[0] for kind, schemes in offered.items()}
        if any(len(schemes) > 1 for schemes in offered.values()):
            chosen = self._design_run().choose(self._model, offered, self._kind_of)
        return Design(
            self._process, self._target, tuple(chosen[kind] for kind in self._kind_of), self._request.every
        )

    def _offerer(self) -> Callable[[Brief], list[Scheme]]:
        """What gives the candidates for a kind of sensor."""
        scheme = self._settings.scheme
        if scheme == "auto":
            return auto.candidates
        design = _BUILT_IN.get(scheme) or partial(Custom.design, encoder_class(self._settings))
        return lambda brief: [design(brief)]

    def _tasks(self) -> Iterator[_Task]:
        """One at a time, since a brief holds its sample's posteriors."""
        if self._settings.send_fraction == 1:
            yield from (_Task(kind, self._brief(kind, _SAMPLE_WINDOWS)) for kind in self._kinds)
            return
        rate_key = self._request.run_key, self._settings.seed, self._settings.send_fraction
        rate = cached("send rate", rate_key, self._send_rate)
        for kind in self._kinds:
            yield _behind_a_gate(kind, self._brief(kind, self._gate_windows()), rate)

    def _shared_tasks(self) -> Iterator[_Task]:
        if not self._model.hidden.shares_state:
            raise InputError(
                'network.relay = "sum" adds evidence about one state, and each site has its own.'
            )
        if self._settings.scheme not in _SUMMABLE:
            raise InputError(
                'network.relay = "sum" needs messages that share one H: '
                "set encoder.scheme to weighted, thesis, full or auto."
            )
        tasks = list(self._tasks())
        sharing = tuple(task.brief for task in tasks)
        return (task._replace(brief=replace(task.brief, sharing=sharing)) for task in tasks)

    def _gated(self, inner: Scheme, task: _Task) -> Scheme:
        if task.gate is None:
            return inner
        request, brief = self._request, task.brief
        # A sum has no sequence tags, and an encoder's own silences cannot be told from the gate's.
        is_read = not request.summing and inner.pace.send_share == 1
        silence = self._process.evidence_of(task.gate.silent_chance, brief.prior)
        cap = self._settings.send_fraction
        quota = Quota(int(cap * request.epochs + 1e-9), request.epochs) if self._model.recording else None
        return Gated(
            inner=inner,
            sensor=brief.sensor,
            prior=brief.prior,
            gate=task.gate,
            silence=silence if is_read else np.zeros_like(silence),
            send_share=cap,
            heartbeat_epochs=HEARTBEAT_EPOCHS if is_read else 0,
            quota=quota,
        )

    def _gate_windows(self) -> int:
        """Enough that the part which is sent can still design a scheme."""
        return _SAMPLE_WINDOWS if self._settings.send_fraction >= 0.5 else 2 * _SAMPLE_WINDOWS

    def _send_rate(self) -> float:
        """A mean rate far enough under the cap that chance does not take a run over it."""
        model = self._model
        cap = self._settings.send_fraction
        epochs = self._request.epochs
        if model.recording is not None:
            return cap
        gates = {kind: design_gate(self._brief(kind, _RATE_WINDOWS), cap).gate for kind in self._kinds}
        sends = 1 - np.array([gates[kind].silent_chance for kind in self._kind_of])  # (K, S)
        runs = model.hidden.run_means(sends, epochs, self._rng(_SPREAD_STREAM))
        # A run's rate varies with its hidden path, with its readings, and with the design's own sample.
        variance = runs.var() + (self._priors * sends * (1 - sends)).sum() / len(sends) ** 2 / epochs
        if not all(is_listed(model, kind) for kind in self._kinds):
            variance += cap * (1 - cap) / (self._affordable(self._gate_windows()) * len(self._kinds))
        margin = max(_RATE_MARGIN * math.sqrt(variance), runs.max() - runs.mean())
        return cap * cap / (cap + margin)

    def _affordable(self, windows: int) -> int:
        """With very many kinds of sensor, their small errors average out, and their design time adds up."""
        if len(self._kinds) > _MANY_KINDS:
            windows //= 4
        return min(windows, _SAMPLE_READINGS // self._model.sensors.window)

    def _brief(self, kind: int, windows: int) -> Brief:
        model = self._model
        site = int(self._site_of[kind])
        prior = self._priors[site]
        windows = self._affordable(windows)
        seed = np.random.SeedSequence(self._settings.seed, spawn_key=(_SAMPLE_STREAM, kind))
        sample_key = f"{self._request.run_key} {kind} {self._settings.seed} {windows}"
        return Brief(
            settings=self._settings,
            sensor=model.sensors[kind],
            prior=prior,
            chain=model.hidden.chain_at(prior),
            target=self._target,
            epochs=self._request.epochs,
            seed=seed,
            draw=lambda: cached(
                "sample", sample_key, lambda: design_sample(model, kind, prior, windows, seed)
            ),
            is_exhaustive=is_listed(model, kind) and model.training is None,
            sample_key=sample_key,
            chain_key=(self._request.run_key, site),
        )

    def _design_run(self) -> auto.DesignRun:
        model = self._model
        epochs = min(
            max(_TRIAL_MESSAGES // model.sensors.count, 16), _TRIAL_EPOCHS, model.hidden.sample_epochs
        )
        return cached(
            "design run",
            (self._request.run_key, self._settings.seed),
            lambda: auto.DesignRun.of(
                model, design_run(model, epochs, self._rng(_TRIAL_STREAM)), self._target
            ),
        )

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._settings.seed, spawn_key=(stream,)))


def _behind_a_gate(kind: int, brief: Brief, rate: float) -> _Task:
    gate, sent = brief.for_group(("gate", rate), lambda: design_gate(brief, rate))
    return _Task(kind, replace(brief, draw=lambda: sent, sample_key=(brief.sample_key, rate)), gate)
