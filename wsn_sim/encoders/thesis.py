"""The thesis's messages: projections of the information vector φ = (p(x | y) − p) / √p (AlHajri 2023).

Their evidence is the shift √p ⊙ φ, for the linear server of `wsn_sim.models.linearised`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.brief import Brief, posteriors
from wsn_sim.encoders.projection import EvenProjection, Projector
from wsn_sim.encoders.scheme import NodeCost, Scheme
from wsn_sim.encoders.values import DEFAULT_WIDTH, MOST_LEVEL_BITS, ValueCode, rank_and_width
from wsn_sim.errors import InputError
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.designs import LinkDesign, design_link
from wsn_sim.inference.modal import information_vector
from wsn_sim.limits import require_memory
from wsn_sim.models.checks import Arrays
from wsn_sim.models.sensors import Sensor

_FITTED_EPOCHS = 16  # whose H and prior stand for the run's when the quantiser is fitted
_FITTED_WINDOWS = 4096


@dataclass(frozen=True, eq=False)
class Full(Projector):
    """All of φ: the thesis's unconstrained link."""

    sensor: Sensor
    chain: Chain
    prior: Floats  # (S,): the mean over the run
    name = "full"

    def project(self, epochs: Ints, windows: Ints) -> Floats:
        prior = self.chain.marginals_at(epochs)
        return information_vector(posteriors(self.sensor, prior, windows, np.float64), prior)

    def evidence(self, values: Floats, epochs: Ints, contributors: int = 1) -> Floats:
        return np.sqrt(self.chain.marginals_at(epochs)) * values

    def unlimited(self, epochs: Ints, windows: Ints) -> Floats:
        prior = self.chain.marginals_at(epochs)
        return posteriors(self.sensor, prior, windows, np.float64) - prior

    def strength(self, epochs: Ints, windows: Ints) -> float:
        return float((self.unlimited(epochs, windows) ** 2 / self.prior).sum(axis=1).mean())

    def cost(self, code_bytes: int, code_operations: int) -> NodeCost:
        return self._cost(rank=self.sensor.states, matrix_entries=0)

    def _cost(self, rank: int, matrix_entries: int) -> NodeCost:
        sensor = self.sensor
        operations = (len(sensor.alphabets) + 4) * sensor.states + 2 * matrix_entries + rank
        return NodeCost(4 * (sensor.log_table.size + matrix_entries), operations, rank)


@dataclass(frozen=True, eq=False)
class Matrices:
    """Each epoch's H and its pseudo-inverse. An index-specific design has several."""

    forth: Floats  # (B, r, S)
    back: Floats  # (B, S, r)
    schedule: Ints  # which of them serves each of the first epochs
    cycle_start: int  # after its end, the schedule repeats from here

    def serving(self, epochs: Ints) -> Iterator[tuple[Bools, int]]:
        """The rows that share one H, and its number."""
        cycle = len(self.schedule) - self.cycle_start
        repeated = self.cycle_start + (epochs - self.cycle_start) % cycle
        numbers = self.schedule[np.where(epochs < self.cycle_start, epochs, repeated)]
        for number in np.unique(numbers).tolist():
            yield numbers == number, number


@dataclass(frozen=True, eq=False)
class Thesis(Full):
    """z = H φ, with H from one of the thesis's four designs, or the user's own."""

    matrices: Matrices
    is_centred: bool  # the CDM's evidence has no part along √p
    gamma: Floats | None  # an index-specific design's weight for each position of its horizon
    name = "thesis"

    def project(self, epochs: Ints, windows: Ints) -> Floats:
        vectors = super().project(epochs, windows)
        values = np.empty((len(vectors), self.matrices.forth.shape[1]))
        for rows, number in self.matrices.serving(epochs):
            values[rows] = vectors[rows] @ self.matrices.forth[number].T
        return values

    def evidence(self, values: Floats, epochs: Ints, contributors: int = 1) -> Floats:
        vectors = np.empty((len(values), self.sensor.states))
        for rows, number in self.matrices.serving(epochs):
            vectors[rows] = values[rows] @ self.matrices.back[number].T
        shifts = super().evidence(vectors, epochs)
        if self.is_centred:
            shifts -= shifts.sum(axis=1, keepdims=True) * self.chain.marginals_at(epochs)
        return shifts

    def emphasis(self, epochs: Ints) -> Floats | None:
        return None if self.gamma is None else self.gamma[epochs % len(self.gamma)]

    def cost(self, code_bytes: int, code_operations: int) -> NodeCost:
        _, rank, states = self.matrices.forth.shape
        return self._cost(rank, matrix_entries=rank * states)


def design_full(brief: Brief) -> Scheme:
    affordable = DEFAULT_WIDTH if brief.bits is None else int(brief.bits // brief.sensor.states)
    width = DEFAULT_WIDTH if affordable >= DEFAULT_WIDTH else min(max(affordable, 1), MOST_LEVEL_BITS)
    return _coded(
        brief, lambda each: Full(each.sensor, each.chain, each.prior), brief.settings.bits_per_value or width
    )


def design_thesis(brief: Brief) -> Scheme:
    settings = brief.settings
    link = link_design(brief)
    width = settings.bits_per_value or DEFAULT_WIDTH
    if settings.projection is not None:
        matrices = _users_matrices(brief)
    elif settings.rank is None and brief.bits is not None:
        rank, width = rank_and_width(-np.diff(link.error_by_rank), brief.bits, settings.bits_per_value)
        matrices = _designed_matrices(brief, rank)
    else:
        matrices = _designed_matrices(brief, brief.sensor.states if settings.rank is None else settings.rank)
    gamma = link.gamma if link.index_specific else None

    def projector(each: Brief) -> Thesis:
        return Thesis(each.sensor, each.chain, each.prior, matrices, settings.matrix == "cdm", gamma)

    return _coded(brief, projector, width)


def link_design(brief: Brief) -> LinkDesign:
    settings = brief.settings
    return brief.for_chain(
        ("link", _link_key(brief)),
        lambda: design_link(
            brief.chain,
            design=settings.design,
            horizon=settings.predictions,
            weights=settings.weights or None,
            matrix=settings.matrix,
            target=brief.target,
            epochs=brief.epochs,
        ),
    )


def _link_key(brief: Brief) -> str:
    settings = brief.settings
    return f"{settings.design} {settings.predictions} {settings.weights} {settings.matrix}"


def _designed_matrices(brief: Brief, rank: int) -> Matrices:
    states = brief.sensor.states
    if rank > states:
        raise InputError(f"encoder.rank is {rank}, and the model has only {states} states.")

    def tabulate() -> Matrices:
        link = link_design(brief)
        bases, cycle_start = link.basis_schedule()
        needed, schedule = np.unique(bases, return_inverse=True)
        require_memory(
            "This design", 8 * len(needed) * states * rank, scales_with="matrices H", count=len(needed)
        )
        back = np.empty((len(needed), states, rank))
        for matrix, number in zip(back, needed.tolist(), strict=True):
            matrix[:] = link.basis(number)[:, :rank]
        return Matrices(back.transpose(0, 2, 1), back, schedule, cycle_start)

    return brief.for_chain(("matrices", _link_key(brief), rank), tabulate)


def _users_matrices(brief: Brief) -> Matrices:
    given = brief.settings.projection
    states = brief.sensor.states
    arrays = (
        Arrays.from_file(given) if isinstance(given, Path) else Arrays("encoder.projection", {"h": given})
    )
    matrix = np.atleast_2d(arrays.numbers("h", ("r", states), (states,))).astype(float)
    if (rank := brief.settings.rank) not in (None, len(matrix)):
        raise InputError(f"encoder.rank is {rank}, but encoder.projection has {len(matrix)} rows.")
    return Matrices(matrix[None], np.linalg.pinv(matrix)[None], np.zeros(1, np.int64), 0)


def _coded(brief: Brief, projector_for: Callable[[Brief], Full], width: int) -> Scheme:
    """With levels fitted to the whole group's values. Floats need no fitting, so one window each will do."""

    def fit() -> ValueCode:
        count = max(_FITTED_WINDOWS // len(brief.group), 64) if width < DEFAULT_WIDTH else 1
        some_epochs = brief.group[0].rng().integers(brief.epochs, size=_FITTED_EPOCHS)
        epochs = np.sort(np.resize(some_epochs, count))
        values = [projector_for(member).project(epochs, member.draws(count)) for member in brief.group]
        return ValueCode.fitted(np.vstack(values), width)

    is_shared = bool(brief.sharing) and brief.settings.projection is None  # a file may change under its name
    code = brief.for_group(("levels", brief.settings.model_dump_json()), fit) if is_shared else fit()
    return EvenProjection.within(brief.bits, projector_for(brief), code)
