"""What every budget and network shares: the model, its readings, and the exact answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.cache import cached
from wsn_sim.errors import InputError
from wsn_sim.models.hidden import Estimate, Process, States
from wsn_sim.models.load import Neighbours, load_model
from wsn_sim.models.model import AnyModel, Sensors, Windows
from wsn_sim.models.settings import SITED_GENERATORS
from wsn_sim.network import deploy
from wsn_sim.simulation.scenario import DEFAULT_EPOCHS, Scenario

READINGS_STREAM, CHANNEL_STREAM = 0, 1
_KEPT_BYTES = 2**26  # a replication's truth is kept for the next budget only if it is this small
_DEFAULT_SITES = 64
_MOST_SENSOR_EPOCHS = 2**20  # in a block


class Truth(NamedTuple):
    """A block of epochs as they really were."""

    epochs: Ints  # (n,), consecutive
    readings: Windows  # (n, K, W)
    states: States  # x[t]
    targets: States  # the state that the estimate made after epoch t is of
    exact: Estimate  # given every reading
    unheard: Estimate  # given none
    kl_prior: Floats  # (n,): the divergence between those two

    @property
    def first(self) -> int:
        return int(self.epochs[0])

    @classmethod
    def joined(cls, blocks: Sequence["Truth"], count: int) -> "Truth":
        """The first `count` epochs of consecutive blocks."""

        def join(parts: Sequence[Any]) -> Any:
            return (
                parts[0].joined(parts, count)
                if isinstance(parts[0], Estimate)
                else np.concatenate(parts)[:count]
            )

        return cls._make(map(join, zip(*blocks, strict=True)))


@dataclass(frozen=True, eq=False)
class World:
    model: AnyModel
    target: str
    epochs: int
    block_epochs: int  # epochs that are sampled, encoded and inferred at a time

    @classmethod
    def of(cls, scenario: Scenario) -> "World":
        model = model_of(scenario)
        return cls(
            model, scenario.target, _run_epochs(scenario, model), _block_epochs(model.sensors, model.hidden)
        )

    def for_design(self, process: Process, send_share: float) -> "World":
        """With longer blocks, if sensors send in only this share of epochs and the server has room."""
        usual = _block_epochs(self.model.sensors, self.model.hidden)
        multiple = _block_epochs(self.model.sensors, process, send_share) // usual
        return replace(self, block_epochs=max(multiple, 1) * usual)

    def truth(self, seed: int, replication: int) -> Iterator[Truth]:
        model = self.model
        epoch_bytes = 16 * model.hidden.epoch_numbers + 4 * model.sensors.count * model.sensors.window
        if self.epochs * epoch_bytes > _KEPT_BYTES:
            return self._sample(seed, replication, self.block_epochs)
        # It is kept in blocks of the usual length, so that designs with any traffic can share it.
        kept_epochs = min(self.block_epochs, _block_epochs(model.sensors, model.hidden))
        draw = None if model.recording else (seed, replication)
        key = model.fingerprint, self.target, self.epochs, kept_epochs, draw
        kept = cached("truth", key, lambda: list(self._sample(seed, replication, kept_epochs)))
        together = self.block_epochs // kept_epochs
        starts = range(0, len(kept), together)
        return (Truth.joined(kept[start : start + together], self.block_epochs) for start in starts)

    def _sample(self, seed: int, replication: int, block_epochs: int) -> Iterator[Truth]:
        model = self.model
        firsts = range(0, self.epochs, block_epochs)
        lengths = [min(block_epochs, self.epochs - first) for first in firsts]
        pieces = model.recordings(lengths, stream(seed, replication, READINGS_STREAM))
        estimator = model.hidden.estimator(self.target)
        for first, piece in zip(firsts, pieces, strict=True):
            epochs = first + np.arange(len(piece.readings))
            targets = piece.next_states if self.target == "predict" else piece.states
            exact = estimator.feed(model.sensors.evidence(piece.readings, model.site_of))
            unheard = model.hidden.unheard(epochs, self.target)
            yield Truth(
                epochs, piece.readings, piece.states, targets, exact, unheard, exact.divergence(unheard)
            )


def stream(seed: int, replication: int, purpose: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(purpose, replication, 0))


def model_of(scenario: Scenario) -> AnyModel:
    settings = scenario.model
    if settings.generator not in SITED_GENERATORS:
        return load_model(settings)
    sites = settings.sensors or (None if scenario.network.layout == "file" else _DEFAULT_SITES)
    deployment = deploy(scenario.network, sites, settings.sensor_names)
    return load_model(settings, Neighbours(deployment.sensors, deployment.neighbours(settings.reach)))


def _run_epochs(scenario: Scenario, model: AnyModel) -> int:
    covered = model.covered_epochs
    if scenario.epochs is None:
        return (
            len(model.recording.readings)
            if model.recording
            else min(covered or DEFAULT_EPOCHS, DEFAULT_EPOCHS)
        )
    # Filtering the last epoch takes no further transition.
    spare = scenario.target == "filter" and model.recording is None
    if covered and scenario.epochs > covered + spare:
        source = "model.observations holds" if model.recording else "the model's transitions cover"
        raise InputError(f"epochs is {scenario.epochs}, but {source} only {covered}.")
    return scenario.epochs


def _block_epochs(sensors: Sensors, process: Process, send_share: float = 1.0) -> int:
    """Long enough that each sensor's array calls are cheap for each epoch; short enough to stay small."""
    usual = max(2**16 // sensors.count, min(256, 2**19 // sensors.count))
    # A silent epoch takes little memory. The cap is for a design that sends far more than it expected to.
    by_messages = min(int(usual / max(send_share, 1e-6)), _MOST_SENSOR_EPOCHS // sensors.count)
    sites, _ = process.evidence_shape
    by_evidence = min(2**18 * sites, 2**22) // process.epoch_numbers  # many sites mean many calls
    by_readings = 2**23 // (sensors.count * sensors.window)
    return max(min(by_messages, by_evidence, by_readings), 8)
