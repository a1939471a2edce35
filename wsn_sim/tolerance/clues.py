"""What may tell how a channel has moved while it could not be heard.

Let y be a channel, last known h epochs ago at s = t − h, in tolerances from its centre. Its *clues* are

    the change y_j(t) − y_j(s) of each of a few neighbours, the channels whose changes are most like its own;
    its own change over the same hours a day earlier, y(t − day) − y(s − day);
    the way from y(s) to where it was a day before now, y(t − day);
    its own last changes before s, over a quarter of the lead and over all of it;
    the distance of y(s) from its own mean over the day before, and from its centre.

Learning and the server both take them from here.
"""

import math
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.tolerance.routines import routine

NEIGHBOURS = 10
_YESTERDAY, _TO_YESTERDAY, _RECENT, _EARLIER, _EXCESS, _LEVEL, CLUES = range(NEIGHBOURS, NEIGHBOURS + 7)
_MEAN_POINTS = 8  # spread over a day, for that mean


class Past(NamedTuple):
    values: Floats  # (epochs, C), a ring: each value that was trusted, or NaN
    neighbours: Ints  # (C, NEIGHBOURS); -1 where there are too few channels
    day_epochs: int  # 0: yesterday is no clue


@routine
def recall(past: Past, channel: int, then: int, now: int) -> float:
    """The value that was trusted in an epoch, or NaN."""
    if channel < 0 or then < 0 or then > now or now - then >= len(past.values):
        return np.nan
    return past.values[then % len(past.values), channel]


@routine
def find_level_clues(past: Past, channel: int, now: int, clues: Floats) -> None:
    """For a channel with no recent value, which is taken from its centre: the neighbours from theirs."""
    for clue in range(CLUES):
        clues[clue] = recall(past, past.neighbours[channel, clue], now, now) if clue < NEIGHBOURS else np.nan


@routine
def find_clues(past: Past, channel: int, anchor: float, then: int, now: int, clues: Floats) -> None:
    """Fills `clues` (CLUES,) for a channel whose value was `anchor` in the epoch `then`. NaN: not known."""
    for clue in range(NEIGHBOURS):
        neighbour = past.neighbours[channel, clue]
        clues[clue] = recall(past, neighbour, now, now) - recall(past, neighbour, then, now)
    lead = now - then
    day = past.day_epochs
    yesterday = recall(past, channel, now - day, now) if lead <= day else np.nan
    clues[_YESTERDAY] = yesterday - recall(past, channel, then - day, now)
    clues[_TO_YESTERDAY] = yesterday - anchor
    clues[_RECENT] = anchor - recall(past, channel, then - max(lead // 4, 1), now)
    clues[_EARLIER] = anchor - recall(past, channel, then - lead - 1, now)
    clues[_EXCESS] = 0.0 if day > 0 else np.nan
    for point in range(1, _MEAN_POINTS + 1):
        change = anchor - recall(past, channel, then - point * day // _MEAN_POINTS, now)
        clues[_EXCESS] += 0.0 if math.isnan(change) else change / _MEAN_POINTS
    clues[_LEVEL] = anchor
