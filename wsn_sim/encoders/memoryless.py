"""Designing schemes whose messages each tell of one epoch, with a gate in front if they are capped."""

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
from wsn_sim.encoders.gate import MESSAGE_CREDIT, Gate, Gated, design_gate
from wsn_sim.encoders.plugin import encoder_class
from wsn_sim.encoders.raw import Raw
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.samples import design_run, design_sample, is_listed
from wsn_sim.encoders.scheme import Scheme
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
SLOW_CHANGE_RATE = 0.12  # a state that changes in more epochs than this is not worth remembering
_SUMMABLE = ("auto", "weighted", "thesis", "full")
_SAMPLE_WINDOWS = 8192
_SAMPLE_READINGS = 2**21
_MANY_KINDS = 256
_TRIAL_EPOCHS = 1024
_TRIAL_MESSAGES = 2**16
_LEAST_PRIOR = 1e-4  # of an even share
# Apart from the streams of a run.
_SAMPLE_STREAM = 101
_TRIAL_STREAM = 102
_AIM = 0.97  # of a gate's allowance, so that it saves up credit for lively spells
# Where a run's lively and quiet spells average out, the thresholds alone keep to the cap. A node may then
# earn more than its allowance, so that it is not short of credit just when it has most to say.
_AVERAGED_AIM = 0.95
_AVERAGED_EARNING = 1.5
_AVERAGED_MESSAGES = 5000  # in a run: for independent ones, the room above the aim is 3.5 standard deviations
_LEAST_HEARTBEAT_EPOCHS = 64
_MESSAGES_A_HEARTBEAT = 16  # by default
_LEAST_FOR_MESSAGES = 0.5  # of the cap, however often `heartbeat` asks for frames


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


def design_memoryless(request: Request, sensors: list[int], process: DiscreteProcess) -> dict[int, Scheme]:
    """For sensors that have the same settings, or whose messages are added."""
    return _Designer(request, sensors, process).design()


class _Designer:
    def __init__(self, request: Request, sensors: list[int], process: DiscreteProcess) -> None:
        self._request = request
        self._process = process
        self._model: DiscreteModel = request.model
        self._settings = request.sensor_settings[sensors[0]]
        self._target = request.target if process.shares_state else "filter"
        self._site_of = self._model.site_of
        self._priors, kind_of = cached(
            "kinds", request.run_key, lambda: _Kinds.of(self._model, request.epochs)
        )
        self._kind_of = {number: kind_of[number] for number in sensors}
        self._kinds = sorted(set(self._kind_of.values()))
        cap = self._settings.send_fraction
        self._heartbeat_epochs = request.heartbeat_epochs(
            sensors[0], max(_MESSAGES_A_HEARTBEAT / cap, _LEAST_HEARTBEAT_EPOCHS)
        )
        # A share `cap` of the heartbeats' turns have a message anyway.
        heartbeats = 0 if request.summing else (1 - cap) / self._heartbeat_epochs
        self._allowance = max(cap - heartbeats, _LEAST_FOR_MESSAGES * cap) * self._settings.every
        self._is_gated = cap * self._settings.every < 1
        averages_out = (
            self._model.recording is None
            and self._model.hidden.change_rate > SLOW_CHANGE_RATE
            and cap * request.epochs * len(sensors) >= _AVERAGED_MESSAGES
        )
        self._aim = self._allowance * (_AVERAGED_AIM if averages_out else _AIM)
        self._earning = min(self._allowance * (_AVERAGED_EARNING if averages_out else 1), 1)

    def design(self) -> dict[int, Scheme]:
        offer = self._offerer()
        offered: dict[int, list[Scheme]] = {}
        for task in self._shared_tasks() if self._request.summing else self._tasks():
            offered[task.kind] = [self._gated(scheme, task) for scheme in offer(task.brief)]
            self._request.on_progress(len(offered) / len(self._kinds))
        chosen = {kind: schemes[0] for kind, schemes in offered.items()}
        if not self._settings.off and any(len(schemes) > 1 for schemes in offered.values()):
            chosen = self._design_run().choose(self._model, offered, self._kind_of)
        return {number: chosen[kind] for number, kind in self._kind_of.items()}

    def _offerer(self) -> Callable[[Brief], list[Scheme]]:
        """What gives the candidates for a kind of sensor."""
        scheme = self._settings.scheme
        if scheme == "auto":
            # A plan tries many designs that differ only in which other sensors are on.
            step = "candidates", self._settings.model_dump_json()
            return lambda brief: brief.for_group((step, brief.sample_key), lambda: auto.candidates(brief))
        design = _BUILT_IN.get(scheme) or partial(Custom.design, encoder_class(self._settings))
        return lambda brief: [design(brief)]

    def _tasks(self) -> Iterator[_Task]:
        """One at a time, since a brief holds its sample's posteriors."""
        for kind in self._kinds:
            if self._is_gated:
                yield _behind_a_gate(kind, self._brief(kind, self._gate_windows()), self._aim)
            else:
                yield _Task(kind, self._brief(kind, _SAMPLE_WINDOWS))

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
        brief = task.brief
        # A sum has no sequence tags, and an encoder's own silences cannot be told from the gate's.
        is_read = not self._request.summing and inner.pace.send_share == 1
        silence = self._process.evidence_of(task.gate.silent_chances, brief.prior)
        return Gated(
            inner=inner,
            prior=brief.prior,
            gate=task.gate,
            silence=silence if is_read else np.zeros_like(silence),
            allowance=self._allowance,
            earned=max(int(self._earning * MESSAGE_CREDIT), 1),
            heartbeat_epochs=self._heartbeat_epochs if is_read else 0,
            every=self._settings.every,
        )

    def _gate_windows(self) -> int:
        """Enough that the part which is sent can still design a scheme."""
        return _SAMPLE_WINDOWS if self._settings.send_fraction >= 0.5 else 2 * _SAMPLE_WINDOWS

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
            is_logged=model.training is not None,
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
    behind = replace(brief, draw=lambda: sent, sample_key=(brief.sample_key, rate), node_cost=gate.around)
    return _Task(kind, behind, gate)
