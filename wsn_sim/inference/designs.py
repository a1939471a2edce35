"""The four link designs of chapters 3 and 4 of AlHajri's thesis (MIT, 2023), as one computation.

A node sends z = H φ, and the server runs m ← F m + G z. The rows of H are the top eigenvectors of a weight
matrix W, so one decomposition serves every rank, and no stacked matrix or inverse of B is needed.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError, suggestion
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.directions import ranked_directions
from wsn_sim.inference.horizons import Horizon, Horizons
from wsn_sim.inference.objective import Objective
from wsn_sim.limits import require_memory

DESIGNS = ("single-index", "multi-index", "single-step", "multi-step")
_LONGEST_HORIZON = 100_000
_MOST_BASES_BYTES = 2 * 2**30  # for one horizon of an index-specific design
_WORKING_MATRICES = 11
_CACHE_BYTES = 128 * 2**20
_DESIGN_WORK = 3e10  # in epochs × S³, spent on a varying chain before its horizons are sampled
_WEIGHT_WORK = 2e9


class Spectrum(NamedTuple):
    values: Floats
    vectors: Floats  # as columns


class LinkDesign:
    """One design at every rank. Made by `design_link`.

    A design error is that of one horizon (one epoch, for single-step); where B varies, the run's mean.
    """

    def __init__(self, design: str, objective: Objective, epochs: int) -> None:
        self.design = design
        self.gamma = objective.gamma
        self.horizon = len(objective.gamma)
        self.memory = design != "single-step"
        self.index_specific = design.endswith("index")
        self._objective = objective
        self.chain = objective.chain
        self._horizons = Horizons(self.chain, self.horizon, epochs)
        self._shares = self._horizons.shares(_affordable(objective, _DESIGN_WORK))
        # Whether means over the run are estimates.
        self.sampled = len(self._shares) < self._horizons.kind_count
        self._recent: dict[int, list[Spectrum]] = {}

    @property
    def nbytes(self) -> int:
        """The most that its bases take, for a cache to count."""
        bases = self._horizons.kind_count * self.horizon if self.index_specific else 1
        basis_bytes = 8 * self.chain.states**2
        return min(bases * basis_bytes, _CACHE_BYTES + self.horizon * basis_bytes)

    @cached_property
    def error_by_rank(self) -> Floats:
        """The design error at r = 0, ..., S: the sum of the eigenvalues of W that H leaves out."""
        values = np.zeros(self.chain.states)
        for kind, share in self._shares.items():
            spectra = self._spectra(kind) if self.index_specific else [self._shared]
            values += share * sum(spectrum.values for spectrum in spectra)
        return np.r_[np.cumsum(values[::-1])[::-1], 0.0]

    def min_rank(self, max_error: float) -> int:
        """The smallest link whose design error is at most `max_error`."""
        if not max_error >= 0:
            raise InputError(f"max_error is {max_error}: it should be 0 or more.")
        return int(np.argmax(self.error_by_rank <= max_error * (1 + 1e-12)))

    def basis_numbers(self, epochs: Ints) -> Ints:
        """Which basis serves each epoch. Ask for bases in rising order, and each is worked out once."""
        numbers, positions = np.divmod(np.asarray(epochs, np.int64), self.horizon)
        if not self.index_specific:
            return np.zeros_like(numbers)
        return self._horizons.kinds(numbers) * self.horizon + positions

    def basis_schedule(self) -> tuple[Ints, int]:
        """Which basis serves each of the first epochs, and the epoch from which that list repeats."""
        if not self.index_specific:
            return np.zeros(1, np.int64), 0
        listed, cycle_start = self._horizons.cycle
        return self.basis_numbers(np.arange(listed * self.horizon)), cycle_start * self.horizon

    def basis(self, number: int) -> Floats:
        """Orthonormal columns, best first: H = basis[:, :r].T."""
        kind, position = divmod(int(number), self.horizon)
        return (self._spectra(kind)[position] if self.index_specific else self._shared).vectors

    def matrices(self, rank: int, epochs: int | None = None) -> tuple[Floats, Floats, Floats]:
        """H (r, S), G (S, r) and F (S, S).

        Those that can change come stacked for the first `epochs`, by default one horizon: all three for an
        index-specific design, and G and F for an index-free design on a chain that is not stationary.
        """
        self._check_rank(rank)
        stacked = self.index_specific or not self.chain.is_stationary
        count = (epochs or self.horizon) if stacked else 1
        states = self.chain.states
        marginals = self.chain.marginals(count)
        h = np.array([self.basis(n)[:, :rank].T for n in self.basis_numbers(np.arange(count))])
        g = np.empty((count, states, rank))
        f = np.zeros((count, states, states))
        lag = int(self._objective.target == "filter")
        for t in range(count):
            if self.memory and (t >= lag or self.chain.is_stationary):
                f[t] = self._objective.transfer(t - lag, marginals[t - lag])
            read = (
                self._objective.identity(marginals[t]) if lag else self._objective.transfer(t, marginals[t])
            )
            g[t] = read @ h[t].T
        return (h if self.index_specific else h[0]), (g if stacked else g[0]), (f if stacked else f[0])

    def prediction_errors(self, rank: int) -> Floats:
        """The error of each estimate of a horizon, before weighting: `gamma @` these is the design error."""
        self._check_rank(rank)
        errors = np.zeros(self.horizon)
        objective = self._objective
        for kind, share in self._shares.items():
            first, marginals = self._horizons.horizon(kind)
            missed = np.zeros((self.chain.states,) * 2)  # the covariance of m − m̂, for white φ
            for j, marginal in enumerate(marginals):
                left_out = objective.identity(marginal) @ self.basis(first + j)[:, rank:]
                transfer = objective.transfer(first + j, marginal)
                now = missed + left_out @ left_out.T
                missed = transfer @ now @ transfer.T
                errors[j] += share * np.trace(now if objective.target == "filter" else missed)
        return np.maximum(errors, 0)

    @cached_property
    def _shared(self) -> Spectrum:
        weight = np.zeros((self.chain.states,) * 2)
        horizons = [self._copy_of(kind) for kind in self._shares]
        for horizon, share in zip(horizons, self._shares.values(), strict=True):
            weight += share * self._objective.total(horizon)
        return self._decompose(weight, horizons, list(self._shares.values()))

    def _spectra(self, kind: int) -> list[Spectrum]:
        """One for each position of a horizon. The kinds last used are kept."""
        if (spectra := self._recent.pop(kind, None)) is None:
            first, marginals = horizon = self._horizons.horizon(kind)
            spectra = [
                self._decompose(form, [Horizon(first + j, marginals[j : j + 1])], [1.0])
                for j, form in self._objective.forms(horizon)
            ][::-1]
            if len(self._recent) > _CACHE_BYTES // (self.horizon * (spectra[0].vectors.nbytes + 512)):
                del self._recent[next(iter(self._recent))]
        self._recent[kind] = spectra
        return spectra

    def _decompose(self, weight: Floats, served: list[Horizon], shares: list[float]) -> Spectrum:
        """Ties go to what matters one step on (BᵀB), and then to the directions that φ can take."""
        marginals = np.concatenate([horizon.marginals for horizon in served])
        epochs = np.concatenate([horizon.first + np.arange(len(horizon.marginals)) for horizon in served])
        chances = np.repeat(shares, len(served[0].marginals)) / len(served[0].marginals)
        if self.chain.is_stationary:
            marginals = marginals[:1]
            epochs = epochs[:1]
            chances = np.ones(1)
        roots = np.sqrt(marginals)

        def one_step() -> Floats:
            transfers = map(self._objective.transfer, epochs, marginals)
            return np.asarray(sum(chance * (b.T @ b) for chance, b in zip(chances, transfers, strict=True)))

        def reachable() -> Floats:
            return np.diag(chances @ (roots > 0)) - (roots.T * chances) @ roots

        useless = np.equal.outer(np.arange(len(weight)), np.flatnonzero(~roots.any(axis=0))).astype(float)
        if self._objective.matrix == "cdm" and np.abs(roots - roots[0]).max() < 1e-9:
            useless = np.c_[useless, roots[0] / np.linalg.norm(roots[0])]
        values, vectors = ranked_directions(weight, useless, [one_step, reachable])
        vectors.flags.writeable = False
        return Spectrum(values, vectors)

    def _copy_of(self, kind: int) -> Horizon:
        first, marginals = self._horizons.horizon(kind)
        return Horizon(first, marginals.copy())  # a view would keep its whole block alive

    def _check_rank(self, rank: int) -> None:
        if not 0 <= rank <= self.chain.states:
            raise InputError(
                f"rank is {rank}: it should be from 0 to {self.chain.states}, the number of states."
            )


def design_link(
    chain: Chain,
    *,
    design: str = "multi-step",
    horizon: int = 10,
    weights: Sequence[float] | Floats | None = None,
    matrix: str = "cdm",
    target: str = "predict",
    epochs: int,
) -> LinkDesign:
    """Design the link for a run of `epochs`. The two multi designs take `weights`, earliest first.

    >>> chain = Chain.of([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    >>> design_link(chain, design="single-step", matrix="dtm", epochs=100).error_by_rank
    array([1.64, 0.64, 0.  ])
    """
    objective = _objective(chain, design, horizon, weights, matrix, target, epochs)
    most = _MOST_BASES_BYTES // (8 * chain.states**2)
    if design.endswith("index") and horizon > most:
        raise InputError(
            f"horizon is {horizon}, and {design} holds a {chain.states} × {chain.states} matrix for each "
            f"position: at most {most} fit. Shorten the horizon, or use multi-step."
        )
    return LinkDesign(design, objective, epochs)


def weight_matrix(chain: Chain, *, horizon: int, target: str, epochs: int, prior: Floats) -> Floats:
    """The multi-step CDM design's W, as a form in φ = √prior (ℓ − E ℓ) for a log-likelihood ℓ.

    `prior` is strictly positive, and need not be any epoch's marginal. √prior is a null vector.
    """
    objective = _objective(chain, "multi-step", horizon, None, "cdm", target, epochs)
    horizons = Horizons(chain, horizon, epochs)
    weight = np.zeros((chain.states, chain.states))
    for kind, share in horizons.shares(_affordable(objective, _WEIGHT_WORK)).items():
        weight += share * objective.total(horizons.horizon(kind), prior)
    return (weight + weight.T) / 2


def _objective(
    chain: Chain,
    design: str,
    horizon: int,
    weights: Sequence[float] | Floats | None,
    matrix: str,
    target: str,
    epochs: int,
) -> Objective:
    needed_bytes = _WORKING_MATRICES * 8 * chain.states**2
    require_memory("Designing H", needed_bytes, scales_with="states", count=chain.states, power=2)
    choices = ("design", design, DESIGNS), ("matrix", matrix, ("cdm", "dtm"))
    for key, word, known in (*choices, ("target", target, ("predict", "filter"))):
        if word not in known:
            raise InputError(
                f"{key} is {word!r}: it should be one of {', '.join(known)}.{suggestion(word, known)}"
            )
    for key, count in ("horizon", horizon), ("epochs", epochs):
        if count < 1:
            raise InputError(f"{key} is {count}: it should be 1 or more.")
    if horizon > _LONGEST_HORIZON:
        raise InputError(f"horizon is {horizon}: it can be at most {_LONGEST_HORIZON}.")
    if design == "single-step":
        gamma = np.ones(1)
    elif design == "single-index":
        gamma = np.r_[np.zeros(horizon - 1), 1.0]
    else:
        gamma = np.ones(horizon) if weights is None else np.array(weights, float)
        if gamma.shape != (horizon,):
            raise InputError(
                f"weights has {gamma.size} values and horizon is {horizon}: give one for each prediction."
            )
        if not (gamma.min() >= 0 and 0 < gamma.sum() < np.inf):
            raise InputError("weights should be finite, 0 or more, and not all zero.")
    return Objective(chain, gamma / gamma.sum(), matrix, target)


def _affordable(objective: Objective, work: float) -> int:
    """How many horizons to work through. Below 128 states, calls cost more than their arithmetic."""
    return max(8, int(work / (len(objective.gamma) * max(objective.chain.states, 128) ** 3)))
