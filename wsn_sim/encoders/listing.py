"""Which readings a `triggered` message lists, and how finely, within its bits.

A slot that gets w bits has its readings merged into 2^w groups with similar log-likelihoods, by Ward's
method: the two groups whose merging adds the least variance go first. Each bit goes to the slot whose
variance it cuts most.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.fixed_point import as_logs

_WORTH_A_BIT = 1e-4  # of all the slots' variance. Bits that are not spent here go to the belief
_NO_VARIANCE = 1e-14
_UNSEEN_COUNT = 0.5  # for each reading, so that one which the rehearsal lacks still has a place


class Listing(NamedTuple):
    """Field f of a message is the code of one recent reading. Its row of `logs` adds to h."""

    slots: Ints  # (F,)
    lags: Ints  # (F,): 0 for the latest reading, 1 for the one before
    widths: Ints  # (F,)
    starts: Ints  # (F,): where its codes' rows start in `logs`
    codes: Ints  # (rows,): the code of each reading, laid out like the node's table of readings
    logs: Ints  # (codes, S): halved where a slot is listed twice

    @classmethod
    def none(cls, states: int) -> "Listing":
        nothing = np.zeros(0, np.int64)
        return cls(nothing, nothing, nothing, nothing, nothing, nothing.reshape(0, states))


class SlotReadings(NamedTuple):
    logs: Floats  # (Y + 1, S): the log-likelihood of a missing reading, and then of each other
    chances: Floats  # (Y + 1,)

    @classmethod
    def of(cls, logs: Floats, column: Ints, can_miss: bool) -> "SlotReadings":
        counts = np.bincount(column + 1, minlength=len(logs)) + _UNSEEN_COUNT
        counts[0] *= can_miss
        return cls(logs, counts / counts.sum())


class _Grouping(NamedTuple):
    codes: Ints  # (Y + 1,)
    logs: Floats  # (2^w, S): each group's mean
    variance: float  # that is lost


def design_listing(slots: list[SlotReadings], prior: Floats, bits: int) -> Listing:
    """Every slot is listed, in no bits if need be. Spare bits list the reading before the latest too."""
    groupings = [_groupings(slot, prior) for slot in slots]
    widths = [0] * len(slots)

    def gain(slot: int) -> float:
        now, *finer = groupings[slot][widths[slot] :]
        return now.variance - finer[0].variance if finer else 0.0

    least_gain = _WORTH_A_BIT * sum(own[0].variance for own in groupings) + _NO_VARIANCE
    while bits and gain(best := max(range(len(slots)), key=gain)) > least_gain:
        widths[best] += 1
        bits -= 1
    fields = [(slot, 0) for slot in range(len(slots))]
    for slot in sorted(range(len(slots)), key=lambda slot: -groupings[slot][0].variance):
        if 0 < widths[slot] <= bits:
            fields.append((slot, 1))
            bits -= widths[slot]
    listed_slots, lags = np.array(fields).T
    chosen = [own[width] for own, width in zip(groupings, widths, strict=True)]
    shares = 1 / np.bincount(listed_slots)
    logs = [share * grouping.logs for share, grouping in zip(shares, chosen, strict=True)]
    starts = np.cumsum([0, *map(len, logs)])
    codes = np.concatenate([grouping.codes for grouping in chosen])
    return Listing(
        listed_slots,
        lags,
        np.array(widths)[listed_slots],
        starts[listed_slots],
        codes,
        as_logs(np.vstack(logs)),
    )


def _groupings(slot: SlotReadings, prior: Floats) -> list[_Grouping]:
    """One for each width, from no bits to enough for every reading."""
    weights = (prior + 1 / len(prior)) / 2
    possible = np.flatnonzero(slot.chances)
    points = (slot.logs[possible] - (slot.logs[possible] @ weights)[:, None]) * np.sqrt(weights)
    masses = slot.chances[possible]
    group_of = np.arange(len(possible))
    variance = 0.0
    groupings = []
    for width in range((len(possible) - 1).bit_length(), -1, -1):
        while len(masses) > 2**width:
            added, kept, gone = _closest_pair(points, masses)
            variance += added
            points[kept] = np.average(points[[kept, gone]], axis=0, weights=masses[[kept, gone]])
            masses[kept] += masses[gone]
            points, masses = np.delete(points, gone, axis=0), np.delete(masses, gone)
            group_of = np.where(group_of == gone, kept, group_of - (group_of > gone))
        codes = np.zeros(len(slot.logs), np.int64)
        codes[possible] = group_of
        means = np.zeros((2**width, len(prior)))
        np.add.at(means, group_of, (slot.chances[possible] / masses[group_of])[:, None] * slot.logs[possible])
        groupings.append(_Grouping(codes, means, variance))
    return groupings[::-1]


def _closest_pair(points: Floats, masses: Floats) -> tuple[float, int, int]:
    """The least variance that merging two groups adds, and their places, the lower first."""
    norms = (points**2).sum(axis=1)
    distances = np.maximum(np.add.outer(norms, norms) - 2 * points @ points.T, 0)
    added = distances * np.outer(masses, masses) / np.add.outer(masses, masses)
    added[np.tril_indices(len(masses))] = np.inf
    lower, higher = np.unravel_index(added.argmin(), added.shape)
    return float(added[lower, higher]), int(lower), int(higher)
