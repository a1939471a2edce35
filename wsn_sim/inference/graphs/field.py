"""A field of sites whose neighbours are alike, queried for many epochs of evidence at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.inference.graphs.elimination import BATCH_ENTRIES, Elimination, batches
from wsn_sim.inference.graphs.factors import NumberedGraph, log_weights, numbered_graph
from wsn_sim.inference.graphs.orders import best_order, leaves_first

if TYPE_CHECKING:
    from wsn_sim.inference.graphs.gibbs import Gibbs
    from wsn_sim.inference.graphs.loopy import Propagation

# Limits on the entries of all of an elimination's tables.
EPOCH_ENTRIES = 2_000_000  # marginals eliminate once an epoch
SAMPLING_ENTRIES = 30_000_000  # one elimination serves every draw
ENTRIES_PER_PAIR_ENTRY = 30  # up to this, elimination is no slower than loopy propagation

# Damping doubles the sweeps of an epoch that would settle without it, so it starts late. Where neighbours
# attract, an epoch that has not settled is usually creeping, not oscillating, so it starts later still.
UNDAMPED_SWEEPS = 60
UNDAMPED_SWEEPS_IF_ALIKE = 600
DAMPED_SWEEPS = 400
DAMPING = 0.5
TOLERANCE = 1e-5

Method = Literal["tree sum-product", "variable elimination", "loopy belief propagation"]


@dataclass(frozen=True, eq=False)
class FieldMarginals:
    probabilities: Floats  # (n, K, S)
    converged: Bools  # (n,); always true for an exact method
    impossible: Bools  # (n,); the evidence has probability zero, and the prior's marginals stand in


class PairwiseField:
    """p(x) proportional to the product of site_potential[k, x[k]] and pair_potential[e, x[i], x[j]].

    Edge e joins sites (i, j) = edges[e]. `log_evidence` is (n, K, S): each epoch's log-likelihood of each
    site's states, up to a constant. An epoch's result never depends on the others in its batch.

    >>> field = PairwiseField([[0, 1]], [[[3, 1], [1, 3]]], [[1, 1], [1, 1]])
    >>> field.method
    'tree sum-product'
    >>> field.marginals([[[0, -np.inf], [0, 0]]]).probabilities[0, 1].round(2).tolist()
    [0.75, 0.25]
    """

    def __init__(self, edges: ArrayLike, pair_potential: ArrayLike, site_potential: ArrayLike) -> None:
        self._graph = graph = _checked_graph(edges, pair_potential, site_potential)
        self._shape = (len(graph.sizes), graph.sizes[0])
        order = best_order(graph, SAMPLING_ENTRIES)
        is_tree = len(leaves_first(graph)) == len(graph.sizes)
        cheap_entries = ENTRIES_PER_PAIR_ENTRY * sum(table.size for table in graph.log_tables)
        eliminable = is_tree or order.total_entries <= SAMPLING_ENTRIES
        is_cheap = order.total_entries <= max(EPOCH_ENTRIES, cheap_entries)
        self.exact: bool = is_tree or (eliminable and is_cheap)
        self.method: Method = "loopy belief propagation"
        if self.exact:
            self.method = "tree sum-product" if is_tree else "variable elimination"
        self.width: int | None = order.width if eliminable else None
        self.sampler: Literal["exact", "Gibbs"] = "exact" if eliminable else "Gibbs"
        if eliminable:
            self._elimination = Elimination(graph, order, max_bytes=np.inf)
            possible = self._elimination.log_partition() > -np.inf
        else:
            possible = graph.log_constant > -np.inf and self._witness is not None
        if not possible:
            raise InputError(
                "Every configuration of the field has weight zero: the zeros in site_potential and "
                "pair_potential rule out all of them."
            )

    def marginals(self, log_evidence: ArrayLike) -> FieldMarginals:
        """p(x[k] | the epoch's evidence) for every epoch and site."""
        evidence = self._checked(log_evidence)
        n = len(evidence)
        probabilities = np.empty(evidence.shape)
        converged = np.ones(n, dtype=bool)
        impossible = np.zeros(n, dtype=bool)
        for rows in batches(n, BATCH_ENTRIES // len(self._graph.log_unary)):
            log_unary = self._log_unary(evidence[rows])
            if self.exact:
                flat, log_partition = self._elimination.marginals(log_unary)
                impossible[rows] = log_partition == -np.inf
            else:
                propagated = self._propagation.marginals(log_unary)
                flat = propagated.beliefs
                converged[rows] = propagated.converged
                impossible[rows] = propagated.impossible
            probabilities[rows] = flat.reshape(-1, *self._shape)
        if impossible.any():
            probabilities[impossible] = self._prior.probabilities
            converged[impossible] = self._prior.converged
        return FieldMarginals(probabilities, converged, impossible)

    def most_probable(self, log_evidence: ArrayLike) -> Ints:
        """Each epoch's most probable configuration (n, K); the prior's where the evidence is impossible.

        Unless `exact`, it is max-product's estimate, and always has positive weight.
        """
        evidence = self._checked(log_evidence)
        states = np.empty(evidence.shape[:2], dtype=np.int64)
        found = np.empty(len(evidence), dtype=bool)
        for rows in batches(len(evidence), BATCH_ENTRIES // len(self._graph.log_unary)):
            states[rows], found[rows] = self._decode(self._log_unary(evidence[rows]))
        if not found.all():
            states[~found] = self._prior_configuration
        return states

    def sample(self, n: int, rng: np.random.Generator) -> Ints:
        """Independent draws (n, K) from the prior. Two calls give the draws of one call of their total."""
        if n < 0:
            raise InputError(f"The number of draws must be 0 or more, not {n}.")
        return self._elimination.sample(n, rng)[0] if self.sampler == "exact" else self._gibbs.sample(n, rng)

    @property
    def burn_in_sweeps(self) -> int:
        """The sweeps behind each Gibbs draw, measured on first use; 0 for the exact sampler."""
        return 0 if self.sampler == "exact" else self._gibbs.burn_in_sweeps

    def _checked(self, log_evidence: ArrayLike) -> Floats:
        evidence = np.asarray(log_evidence)
        if evidence.shape[1:] != self._shape:
            sites, states = self._shape
            raise InputError(
                f"log_evidence must have shape (epochs, {sites}, {states}), not {evidence.shape}."
            )
        if not evidence.max(initial=0) < np.inf:
            epoch, site, _ = np.argwhere(~(evidence < np.inf))[0]
            raise InputError(f"log_evidence holds NaN or +inf for epoch {epoch}, site {site}.")
        return evidence

    def _log_unary(self, evidence: Floats) -> Floats:
        # A large common term would swallow the digits of the site potential.
        peak = evidence.max(axis=2, keepdims=True).astype(float)
        levelled = evidence - np.where(peak > -np.inf, peak, 0.0)
        return np.ascontiguousarray(levelled.reshape(len(evidence), -1) + self._graph.log_unary)

    def _decode(self, log_unary: Floats) -> tuple[Ints, Bools]:
        if not self.exact:
            return self._propagation.most_probable(log_unary)
        states, log_weight = self._elimination.most_probable(log_unary)
        return states, log_weight > -np.inf

    @cached_property
    def _prior(self) -> FieldMarginals:
        return self.marginals(np.zeros((1, *self._shape)))

    @cached_property
    def _prior_configuration(self) -> Ints:
        states, found = self._decode(self._graph.log_unary[None])
        return states[0] if found[0] else np.asarray(self._witness)

    @cached_property
    def _propagation(self) -> "Propagation":
        from wsn_sim.inference.graphs.loopy import Propagation  # numba is slow to import

        alike = all((table.diagonal() == table.max(axis=1)).all() for table in self._graph.log_tables)
        undamped = UNDAMPED_SWEEPS_IF_ALIKE if alike else UNDAMPED_SWEEPS
        return Propagation(self._graph, DAMPING, TOLERANCE, undamped + DAMPED_SWEEPS, undamped)

    @cached_property
    def _gibbs(self) -> "Gibbs":
        from wsn_sim.inference.graphs.gibbs import Gibbs

        assert self._witness is not None
        return Gibbs(self._propagation.wiring, self._graph.log_unary.reshape(self._shape), self._witness)

    @cached_property
    def _witness(self) -> Ints | None:
        """Some configuration of positive weight, or None if there is none."""
        if self.sampler == "exact":
            return self._elimination.most_probable(self._graph.log_unary[None])[0][0]

        from wsn_sim.inference.graphs.support import FOUND, UNDECIDED, find_configuration

        states = np.empty(self._shape[0], dtype=np.int64)
        log_unary = self._graph.log_unary
        outcome = find_configuration(self._propagation.wiring, log_unary, log_unary, states)
        if outcome == UNDECIDED:
            raise InputError(
                "The zeros in pair_potential may give every configuration weight zero: the field is too wide "
                "to check exactly, and a search found no other. Replace the zeros with small weights."
            )
        return states if outcome == FOUND else None


def _checked_graph(edges: ArrayLike, pair_potential: ArrayLike, site_potential: ArrayLike) -> NumberedGraph:
    log_sites = log_weights(site_potential, "site_potential")
    log_pairs = log_weights(pair_potential, "pair_potential")
    ends = np.asarray(edges)
    if log_sites.ndim != 2 or log_sites.size == 0:
        raise InputError(f"site_potential must have shape (sites, states), not {log_sites.shape}.")
    sites, states = log_sites.shape
    if ends.size == 0 and log_pairs.size == 0:
        ends = np.empty((0, 2), dtype=int)
        log_pairs = np.empty((0, states, states))
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise InputError(f"edges must have shape (edges, 2), not {ends.shape}.")
    if log_pairs.shape != (len(ends), states, states):
        raise InputError(
            f"pair_potential must have shape {(len(ends), states, states)}, a table for each edge, "
            f"not {log_pairs.shape}."
        )
    for edge in np.flatnonzero(~np.isin(ends, np.arange(sites)).all(axis=1)):
        raise InputError(f"edges[{edge}] is {ends[edge].tolist()}, but the sites are 0 to {sites - 1}.")
    for edge in np.flatnonzero(ends[:, 0] == ends[:, 1]):
        raise InputError(f"edges[{edge}] joins site {int(ends[edge, 0])} to itself.")
    scopes = [(site,) for site in range(sites)] + [tuple(pair) for pair in ends.astype(int).tolist()]
    return numbered_graph([states] * sites, zip(scopes, [*log_sites, *log_pairs], strict=True), {})
