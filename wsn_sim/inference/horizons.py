"""A run cut into horizons. Those with the same first marginal and transitions are of one kind."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.recursion import log_of
from wsn_sim.units import divide_up

_BLOCK_EPOCHS = 1024  # one marginal is kept for each block, and the rest are worked out again
_DECIMALS = 10  # of log p, to which two marginals must agree to count as the same


class Horizon(NamedTuple):
    first: int  # epoch
    marginals: Floats  # (length, S)


class Horizons:
    """The horizons that cover `epochs`; the last may reach past them.

    The walk along the chain stops once the transitions no longer change and a kind comes round again,
    which is when the marginals have converged, or have settled into a periodic chain's cycle.
    """

    def __init__(self, chain: Chain, length: int, epochs: int) -> None:
        self.chain = chain
        self.length = length
        self.count = divide_up(epochs, length)
        self._block_size = max(1, min(_BLOCK_EPOCHS // length, self.count))
        self._checkpoints = [chain.initial]
        self._held: tuple[int, Floats] = (-1, np.empty(0))
        self._kinds, self._cycle_start = self._classify()

    def kinds(self, numbers: Ints) -> Ints:
        """For each horizon, the number of the first one of its kind. Past the run, a cycle goes on."""
        start = self._cycle_start
        cycle = len(self._kinds) - self._cycle_start
        return self._kinds[np.where(numbers < start, numbers, start + (numbers - start) % cycle)]

    def horizon(self, number: int) -> Horizon:
        block, place = divmod(number, self._block_size)
        return Horizon(number * self.length, self._block(block)[place * self.length :][: self.length])

    def shares(self, most: int) -> dict[int, float]:
        """Each kind's share of the run; estimated from `most` horizons if there are more kinds than that."""
        counts = np.bincount(self._kinds[: self._cycle_start], minlength=len(self._kinds))
        cycle = self._kinds[self._cycle_start :]
        rounds, rest = divmod(self.count - self._cycle_start, len(cycle))
        np.add.at(counts, cycle, rounds + (np.arange(len(cycle)) < rest))
        if np.count_nonzero(counts) > most:
            # One draw in each stretch of the run: even spacing could fall in step with a daily schedule.
            places = (np.arange(most) + np.random.default_rng(0).random(most)) * self.count / most
            counts = np.bincount(self.kinds(places.astype(np.int64)))
        shares = counts / counts.sum()
        return {int(kind): float(shares[kind]) for kind in np.flatnonzero(counts)}

    @property
    def cycle(self) -> tuple[int, int]:
        """How many horizons pass before their kinds repeat, and the horizon that they repeat from."""
        return len(self._kinds), self._cycle_start

    @property
    def kind_count(self) -> int:
        return len(np.unique(self._kinds))

    def _classify(self) -> tuple[Ints, int]:
        kinds: list[int] = []
        first_seen: dict[bytes, int] = {}
        seen_settled: dict[bytes, int] = {}
        for number, key in enumerate(self._keys()):
            if key in seen_settled:
                return np.array(kinds), seen_settled[key]
            if number * self.length >= len(self.chain.schedule) - 1:
                seen_settled[key] = number
            kinds.append(first_seen.setdefault(key, number))
        return np.array(kinds), len(kinds) - 1

    def _keys(self) -> Iterator[bytes]:
        for number in range(self.count):
            first, marginals = self.horizon(number)
            logs = log_of(marginals[0]).round(_DECIMALS) + 0.0  # not −0.0
            matrices = self.chain.matrix_numbers(first, self.length)
            yield hashlib.blake2b(logs.tobytes() + matrices.tobytes(), digest_size=16).digest()

    def _block(self, block: int) -> Floats:
        if self._held[0] != block:
            epochs = self._block_size * self.length
            marginals = self.chain.marginals(epochs, block * epochs, self._checkpoints[block])
            if block + 1 == len(self._checkpoints):
                self._checkpoints.append(marginals[-1].copy())
            self._held = block, marginals
        return self._held[1]
