"""Learns the chances of `path_code` from training rows."""

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.tolerance.arithmetic import CERTAIN
from wsn_sim.tolerance.node import SILENT
from wsn_sim.tolerance.path_code import CHANGES, TURNS, VANISHES
from wsn_sim.tolerance.sender import Sender
from wsn_sim.tolerance.tables import CHANNEL, NodeDesign, by_node
from wsn_sim.tolerance.tracking import Tracker

_ROUNDS = 4
_MOST_VALUES = 600_000  # channel-epochs on which path codes are learnt
_PRIOR_DECISIONS = 6.0  # the weight of what other channels and situations say of a chance


def learn_codes(designs: list[NodeDesign], training: list[Ints], kinds: Ints) -> None:
    """Viterbi training: the cheapest paths under the present chances are counted to give the next."""
    rows = max(_MOST_VALUES // len(kinds), 1000)
    chances = np.full((len(kinds), *CHANNEL["chances"].shape), 0.5)
    chances[..., CHANGES] = 0.05
    chances[..., VANISHES] = 0.01
    chances[..., TURNS] = 0.3
    for round_number in range(_ROUNDS + 1):
        for design, own in zip(designs, by_node(chances, designs), strict=True):
            design.channels["chances"] = np.rint(own * CERTAIN).clip(2, CERTAIN - CERTAIN // 64)
        if round_number < _ROUNDS:
            tallies = [
                _tally(design, counts[-rows:]) for design, counts in zip(designs, training, strict=True)
            ]
            chances = _smoothed_chances(np.concatenate(tallies), kinds)


def _tally(design: NodeDesign, counts: Ints) -> Ints:
    bits, data = Sender(design).encode(counts, last_row=len(counts) - 1)
    sent = np.flatnonzero(bits != SILENT)
    tracker = Tracker(design)
    tracker.receive(sent, np.zeros_like(sent), data[sent])
    tracker.answer(0, len(counts))
    return tracker.tally


def _smoothed_chances(tally: Ints, kinds: Ints) -> Floats:
    """From noes and yeses (ΣC, sizes, ages, decisions, 2). Each wider pool is the prior of the next."""

    def updated(prior: Floats | float, counted: Floats | Ints) -> Floats:
        return (counted[..., 1] + _PRIOR_DECISIONS * prior) / (counted.sum(axis=-1) + _PRIOR_DECISIONS)

    # A broken sensor makes far more moves than the others, and must not set their chances.
    moves = tally[..., CHANGES, 1].sum(axis=(1, 2))
    pooled = tally / np.maximum(1, moves / (4 * np.median(moves) + 1))[:, None, None, None, None]
    chances = updated(0.5, pooled.sum(axis=(0, 1, 2)))
    chances = updated(chances, pooled.sum(axis=(0, 1)))
    chances = updated(chances, pooled.sum(axis=0))
    by_kind = np.zeros((kinds.max() + 1, *tally.shape[1:]))
    np.add.at(by_kind, kinds, pooled)
    return updated(updated(chances, by_kind)[kinds], tally)
