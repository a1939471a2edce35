"""Replayed data has no fresh readings, so a plan chooses on some of its rows and confirms on the others.

A replay is cut into blocks of consecutive epochs, which go to the two halves in turn, so that each half has
days and nights. Neighbouring rows are much alike, and whole blocks are nearly independent: an interval comes
from the spread between blocks (the method of batch means).
"""

from collections import defaultdict

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.simulation.events import EventTally
from wsn_sim.simulation.observers import Answered, Observer
from wsn_sim.simulation.setup import Setup

BLOCKS = 20
CHOOSING = slice(0, None, 2)
CONFIRMING = slice(1, None, 2)
_SCORES = ("accuracy", "within_tolerance")

#: For each figure that is a ratio, its numerator and its denominator in each block.
BlockSums = dict[str, dict[str, list[float]]]


class BlockTally(Observer):
    def __init__(self, setup: Setup) -> None:
        self._edges = np.linspace(setup.warmup_epochs, setup.world.epochs, BLOCKS + 1).astype(int)
        self._parts: dict[str, Floats] = defaultdict(lambda: np.zeros(BLOCKS))
        self._wholes: dict[str, Floats] = defaultdict(lambda: np.zeros(BLOCKS))
        self._events = EventTally(setup)

    def answered(self, block: Answered) -> None:
        cuts = np.clip(self._edges - block.truth.first, 0, len(block.truth.epochs))
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            rows = slice(cuts[number], cuts[number + 1])
            self._add("information_lost", number, block.kl[rows].sum(), block.truth.kl_prior[rows].sum())
            for name in block.scores.keys() & _SCORES:
                score = block.scores[name]
                self._add(name, number, score.total[rows].sum(), score.cases[rows].sum())
            self._add_events(number, block, rows)

    def _add_events(self, number: int, block: Answered, rows: slice) -> None:
        events = self._events.server.events
        missed_before = events.untouched
        caught_before = events.touched
        self._events.add(block, rows)
        missed = events.untouched - missed_before
        self._add("missed_share", number, missed, missed + events.touched - caught_before)

    def _add(self, figure: str, number: int, part: float, whole: float) -> None:
        self._parts[figure][number] += part
        self._wholes[figure][number] += whole

    def sums(self) -> BlockSums:
        return {
            figure: {"parts": parts.tolist(), "wholes": self._wholes[figure].tolist()}
            for figure, parts in self._parts.items()
        }
