"""Draws from a pairwise field that is too wide for exact samples. Each draw is the end of its own chain.

A sweep flips whole clusters (Swendsen-Wang), then redraws every site given its neighbours. Without the
clusters a strongly coupled field would keep the patches that it started with.
"""

from functools import cached_property

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled, unreordered
from wsn_sim.errors import InputError
from wsn_sim.inference.graphs.support import FOUND, find_configuration
from wsn_sim.inference.graphs.wiring import Wiring

FORBIDDEN = -1e12  # the log of a zero weight, finite so that differences of two are defined
PILOT_CHAINS = 16  # from each of the two kinds of start
PILOT_SWEEPS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
STANDARD_ERRORS = 2.5
SAFETY_FACTOR = 4


class Gibbs:
    """`log_sites` is (K, S); `witness` is any configuration of positive weight."""

    def __init__(self, wiring: Wiring, log_sites: Floats, witness: Ints) -> None:
        self._wiring = wiring
        self._log_unary = log_sites.ravel()
        self._witness = witness
        self._log_sites = np.maximum(log_sites, FORBIDDEN)
        size = log_sites.shape[1]
        self._log_pairs = np.maximum(wiring.log_tables, FORBIDDEN).reshape(-1, size, size)

    def sample(self, n: int, rng: np.random.Generator) -> Ints:
        draws = np.empty((n, len(self._witness)), dtype=np.int64)
        for draw in draws:
            draw[:] = self._start(rng.random(self._log_sites.shape))
            self._advance(draw, self.burn_in_sweeps, rng)
        return draws

    @cached_property
    def burn_in_sweeps(self) -> int:
        """A multiple of the sweeps after which pilot chains show no trace of how they started.

        Half start at random and half in one state everywhere. They have settled when the halves have the
        same mean log weight, twice the sweeps do not move it, and no chain is nearer to its own start than
        another chain is. The pilot has its own stream: the burn-in is a property of the field alone.
        """
        rng = np.random.default_rng(0)
        shape = self._log_sites.shape
        starts = np.array(
            [self._start(rng.random(shape)) for _ in range(PILOT_CHAINS)]
            + [
                self._start(rng.random(shape) + (np.arange(shape[1]) == c % shape[1]))
                for c in range(PILOT_CHAINS)
            ]
        )
        chains = starts.copy()
        done = 0
        settled: dict[int, Floats] = {}
        for sweeps in PILOT_SWEEPS:
            for chain in chains:
                self._advance(chain, sweeps - done, rng)
            done = sweeps
            log_weight = np.array([self._log_weight(chain) for chain in chains])
            memory = (chains == starts).mean(axis=1) - (np.roll(chains, 1, axis=0) == starts).mean(axis=1)
            differences = [log_weight[:PILOT_CHAINS] - log_weight[PILOT_CHAINS:], *np.split(memory, 2)]
            if all(map(_is_noise, differences)):
                if sweeps // 2 in settled and _is_noise(log_weight - settled[sweeps // 2]):
                    return SAFETY_FACTOR * (sweeps // 2)
                settled[sweeps] = log_weight
        raise InputError(
            "The field is too wide for exact samples, and Gibbs chains still depend on their start "
            f"after {done} sweeps, so their draws would not follow it. Weaken the pair potentials, or use "
            "fewer edges."
        )

    def _start(self, preference: Floats) -> Ints:
        states = np.empty_like(self._witness)
        outcome = find_configuration(self._wiring, self._log_unary, preference.ravel(), states)
        return states if outcome == FOUND else self._witness.copy()

    def _advance(self, states: Ints, sweeps: int, rng: np.random.Generator) -> None:
        _sweep(self._wiring, self._log_sites, self._log_pairs, states, sweeps, rng)

    def _log_weight(self, states: Ints) -> float:
        ends = states[self._wiring.variable]
        pairs = self._log_pairs[np.arange(0, len(ends), 2), ends[::2], ends[1::2]]
        return float(pairs.sum() + self._log_sites[np.arange(len(states)), states].sum())


def _is_noise(differences: Floats) -> bool:
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    return bool(abs(differences.mean()) <= STANDARD_ERRORS * standard_error + 1e-9)


@unreordered
def _sweep(
    wiring: Wiring, log_sites: Floats, log_pairs: Floats, states: Ints, times: int, rng: np.random.Generator
) -> None:
    for _ in range(times):
        _flip_clusters(wiring.variable, log_sites, log_pairs, states, rng)
        _redraw_sites(wiring, log_sites, log_pairs, states, rng)


@unreordered
def _redraw_sites(
    wiring: Wiring, log_sites: Floats, log_pairs: Floats, states: Ints, rng: np.random.Generator
) -> None:
    # Edge e has ports 2e and 2e + 1, so `port ^ 1` is its other end.
    size = log_sites.shape[1]
    weights = np.empty(size)
    for site in range(len(states)):
        peak = -np.inf
        for state in range(size):
            weight = log_sites[site, state]
            for slot in range(wiring.port_start[site], wiring.port_start[site + 1]):
                port = wiring.ports[slot]
                weight += log_pairs[port, state, states[wiring.variable[port ^ 1]]]
            weights[state] = weight
            peak = max(peak, weight)
        total = 0.0
        for state in range(size):
            total += np.exp(weights[state] - peak)
            weights[state] = total
        drawn = 0
        threshold = (1.0 - rng.random()) * total
        for state in range(size - 1):
            drawn += weights[state] < threshold
        states[site] = drawn


@unreordered
def _flip_clusters(
    ends: Ints, log_sites: Floats, log_pairs: Floats, states: Ints, rng: np.random.Generator
) -> None:
    """Pair the states at random, and let each site keep its state or take its partner.

    Whatever the potentials, these choices form an Ising model: each edge's four weights are a coupling
    and a pull on either end. One Swendsen-Wang step on that model leaves the field's distribution as it is.
    """
    partner = np.arange(log_sites.shape[1])
    unpaired = partner.copy()
    for count in range(len(partner), 1, -2):
        first = _take(unpaired, count, rng.random())
        second = _take(unpaired, count - 1, rng.random())
        partner[first], partner[second] = second, first
    parent = np.arange(len(states))
    pull = np.empty(len(states))
    for site in range(len(states)):
        pull[site] = log_sites[site, partner[states[site]]] - log_sites[site, states[site]]
    for port in range(0, len(ends), 2):
        first, second = ends[port], ends[port + 1]
        a, b = states[first], states[second]
        neither, both = log_pairs[port, a, b], log_pairs[port, partner[a], partner[b]]
        first_only, second_only = log_pairs[port, partner[a], b], log_pairs[port, a, partner[b]]
        pull[first] += ((both - neither) + (first_only - second_only)) / 2
        pull[second] += ((both - neither) - (first_only - second_only)) / 2
        coupling = ((neither - first_only) + (both - second_only)) / 2
        if coupling > 0.0 and rng.standard_exponential() < coupling:
            first, second = _root(parent, first), _root(parent, second)
            parent[max(first, second)] = min(first, second)
    for site in range(len(states) - 1, -1, -1):  # a parent always has the lower number
        if parent[site] != site:
            pull[parent[site]] += pull[site]
    flipped = np.empty(len(states), dtype=np.bool_)
    for site in range(len(states)):
        if parent[site] == site:
            flipped[site] = rng.random() * (1.0 + np.exp(-pull[site])) < 1.0
        else:
            flipped[site] = flipped[parent[site]]
        if flipped[site]:
            states[site] = partner[states[site]]


@unreordered
def _take(items: Ints, count: int, uniform: float) -> int:
    """Remove one of the first `count` items at random. The library's shuffles take seconds to compile."""
    index = int(uniform * count)
    item = items[index]
    items[index] = items[count - 1]
    return item


@compiled
def _root(parent: Ints, site: int) -> int:
    while parent[site] != site:
        parent[site] = parent[parent[site]]
        site = parent[site]
    return site
