"""Transitions and emissions, counted from labelled epochs."""

from dataclasses import dataclass, fields

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference import Chain


@dataclass(frozen=True)
class Series:
    """Epochs in order. -1 is a missing reading or an unknown state."""

    symbols: Ints  # (T, C)
    states: Ints  # (T,)
    steps: Ints  # (T,): periods to the next epoch; 0 where that starts afresh

    def __len__(self) -> int:
        return len(self.states)

    def take(self, epochs: Ints) -> "Series":
        steps = np.where(np.diff(epochs, append=-1) == 1, self.steps[epochs], 0)
        return Series(self.symbols[epochs], self.states[epochs], steps)


@dataclass(frozen=True)
class CountedModel:
    initial: Floats  # (S,)
    transition: Floats  # (S, S)
    emission: Floats  # (C, S, Y), zero past a channel's alphabet

    def chain(self, steps: Ints) -> Chain:
        return Chain.with_gaps(self.initial, self.transition, steps)


@dataclass(frozen=True)
class Counts:
    states: Ints  # (S,)
    moves: Ints  # (S, S)
    readings: Ints  # (C, S, Y)

    @classmethod
    def of(cls, series: Series, state_count: int, alphabets: Ints) -> "Counts":
        states, width = series.states, int(alphabets.max())
        is_move = (series.steps[:-1] == 1) & (states[:-1] >= 0) & (states[1:] >= 0)
        # Shifted by one, so that unknown states and missing readings are counted apart and then dropped.
        size, offsets = (state_count + 1) * (width + 1), (states + 1) * (width + 1) + 1
        readings = np.array([np.bincount(offsets + symbols, minlength=size) for symbols in series.symbols.T])
        moves = np.bincount((states[:-1] * state_count + states[1:])[is_move], minlength=state_count**2)
        return cls(
            np.bincount(states + 1, minlength=state_count + 1)[1:],
            moves.reshape(state_count, state_count),
            readings.reshape(-1, state_count + 1, width + 1)[:, 1:, 1:],
        )

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(*(getattr(self, field.name) - getattr(other, field.name) for field in fields(self)))

    @property
    def changes(self) -> int:
        return int(self.moves.sum() - self.moves.trace())

    def model(self, alphabets: Ints) -> CountedModel:
        """Add a few imagined counts, so that nothing unseen is impossible.

        Each state gets one move, spread evenly, and one reading for each bin, spread as the channel's
        readings are overall: a state with few rows then leans towards saying nothing.
        """
        is_used = np.arange(self.readings.shape[2]) < alphabets[:, None, None]
        overall = _shares(self.readings.sum(axis=1, keepdims=True) + is_used)
        return CountedModel(
            _shares(self.states + 1),
            _shares(self.moves + 1 / len(self.states)),
            _shares(self.readings + alphabets[:, None, None] * overall),
        )


def _shares(weights: Floats | Ints) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
