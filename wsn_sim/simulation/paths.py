"""Whole paths from the start of the first replication: for pictures, hindsight, and `--save-posteriors`."""

from functools import cached_property
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.limits import require_memory
from wsn_sim.models.hidden import Estimate, Hindsight, NamedArrays
from wsn_sim.simulation.observers import Answered, Observer
from wsn_sim.simulation.setup import Setup
from wsn_sim.simulation.world import Truth

_EXCERPT_EPOCHS = 2000
_EXCERPT_CELLS = 2**19
_BYTES_A_CELL = 80  # ten arrays of doubles, while hindsight is worked out


class Paths(Observer):
    """Keeps the first `epochs` epochs."""

    def __init__(self, setup: Setup, epochs: int) -> None:
        shape = setup.design.process.evidence_shape
        self._cells = setup.design.process.epoch_numbers
        require_memory(
            "Keeping the posteriors", _BYTES_A_CELL * epochs * self._cells, scales_with="epochs", count=epochs
        )
        self._setup = setup
        self._epochs = epochs
        self._truths: list[Truth] = []
        self._estimates: list[Estimate] = []
        self._heard = np.zeros((epochs, *shape))  # all the evidence that the server accepted

    def answered(self, block: Answered) -> None:
        if block.replication > 0:
            return
        if (first := block.truth.first) < self._epochs:
            self._truths.append(block.truth)
            self._estimates.append(block.server)
            on_time = block.answer.on_time[: self._epochs - first]
            self._heard[first : first + len(on_time)] = on_time
        late = block.answer.late
        is_kept = late.epochs < self._epochs
        np.add.at(self._heard, late.epochs[is_kept], late.rows[is_kept])

    def truth(self, epochs: int) -> Truth:
        return Truth.joined(self._truths, epochs)

    def server(self, epochs: int) -> Estimate:
        return self._estimates[0].joined(self._estimates, epochs)

    @cached_property
    def _hindsight(self) -> Hindsight | None:
        model = self._setup.world.model
        truth = self.truth(self._epochs)
        everything: Floats = model.sensors.evidence(truth.readings, model.site_of)
        return self._setup.design.process.hindsight(self._heard, everything, truth.states)

    def hindsight(self) -> dict[str, Any] | None:
        """How far the server's view of the whole run is from the one given every reading."""
        return None if self._hindsight is None else {"epochs": self._epochs} | self._hindsight.figures

    def posteriors(self) -> NamedArrays:
        truth = self.truth(self._epochs)
        arrays = (
            truth.exact.arrays("exact")
            | self.server(self._epochs).arrays("server")
            | {"states": truth.states}
        )
        if self._hindsight is not None:
            arrays |= self._hindsight.arrays
        return self._setup.world.model.hidden.posteriors(arrays)

    def excerpt(self) -> NamedArrays:
        """The first epochs, small enough to keep with every result."""
        epochs = min(self._epochs, _EXCERPT_EPOCHS, max(_EXCERPT_CELLS // self._cells, 1))
        truth = self.truth(epochs)
        beliefs = truth.exact.excerpt("exact") | self.server(epochs).excerpt("server")
        return {name: array.astype(np.float32) for name, array in beliefs.items()} | {
            "targets": truth.targets
        }
