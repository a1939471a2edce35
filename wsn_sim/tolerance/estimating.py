"""The server's estimate and error bar for every channel, from what `tracking` knows and the joint model.

For a channel whose node is silent there are two stories. In one, the silence is true: the reading is within
its margin of the value v that the server holds. In the other a message went unheard, and the reading is N(μ,
σ²) by the joint model. With m the chance that a message goes unheard, and q the least chance since the last
message that the joint model gave to a reading within the margin,

    P(unheard | silence) = m (1 − q) / (m (1 − q) + q).

The error bar is that of the mixture. The estimate is v, and so within tolerance, unless a message is known to
be missing and the second story is the likelier.
"""

import math
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled, inner
from wsn_sim.tolerance.clues import CLUES, NEIGHBOURS, Past, find_clues, find_level_clues
from wsn_sim.tolerance.neighbours import JointModel
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import Records
from wsn_sim.tolerance.tracking import ANCHOR, ANCHOR_AGE, LOSS, MARGIN, SILENCE, TRUST, VALUE

_LEAST_UNHEARD = 0.25  # m for a node that has lost little: an outage gives no warning
_ROUNDED_SD = 3**-0.5  # of a reading that is anywhere within a margin of 1
_SILENT_SD = 0.45  # of one that has stayed within it, which is more often near the middle
# The joint model's widths are for any hours, and exact clues. But a silence is broken when there is news.
_UNHEARD_WIDENING = 1.35
_KEPT_PART = 4  # a belief is kept for this part of the silence so far
_UNSEEN = -(2**62)  # the epoch of an anchor that does not exist

_STATE = np.dtype(
    [
        ("anchor_epoch", "i8"),
        ("least_chance", "f8"),  # q
        # While only the error bar rests on it, the joint model's belief is kept for a few epochs.
        ("stale_at", "i8"),
        ("free_mean", "f8"),
        ("free_variance", "f8"),
        # The last regression is kept, since its lead and its clues seldom change from one epoch to the next.
        ("row", "i8"),
        ("available", "i8"),  # a bit for each clue
        ("weights", "f8", CLUES),
        ("variance", "f8"),
    ],
    align=True,
)


class _Tables(NamedTuple):
    centres: Floats
    leads: Ints
    covariances: Floats
    limits: Floats
    widths: Floats
    noises: Floats  # (C,): the variance of a value that the server holds
    holds: Bools  # (C,): its estimate is always the last value heard


class _Memory(NamedTuple):
    states: Records  # (C,) of _STATE
    past: Past
    clues: Floats  # (CLUES,), and the rest: working space
    factor: Floats  # (CLUES, CLUES)


class JointEstimator:
    """Answers consecutive blocks of epochs, from epoch 0. Everything here is in tolerances."""

    def __init__(self, model: JointModel, margins: Floats, holds: Bools) -> None:
        """margins (C,) are those of silent epochs. One that `holds` never takes the joint model's mean."""
        self._tables = _Tables(
            kernel_input(model.centres, float),
            kernel_input(model.leads, np.int64),
            kernel_input(model.covariances, np.float32),
            kernel_input(model.limits, np.float32),
            kernel_input(model.widths, float),
            kernel_input((_SILENT_SD * margins) ** 2, float),
            kernel_input(holds, bool),
        )
        states = np.zeros(len(margins), _STATE)
        states["anchor_epoch"] = _UNSEEN
        states["row"] = -1
        nothing = np.full((model.history, len(margins)), np.nan)
        past = Past(nothing, kernel_input(model.neighbours, np.int64), int(model.day_epochs))
        self._memory = _Memory(states, past, np.zeros(CLUES), np.zeros((CLUES, CLUES)))
        self._epoch = 0

    def feed(self, known: Floats) -> tuple[Floats, Floats]:
        """Estimates and their sds (n, C), from what is known (n, C, KNOWN_COLUMNS)."""
        estimates = np.empty(known.shape[:2])
        sds = np.empty_like(estimates)
        _estimate(self._tables, self._memory, np.ascontiguousarray(known, float), self._epoch, estimates, sds)
        self._epoch += len(known)
        return estimates, sds


@compiled
def _estimate(
    tables: _Tables, memory: _Memory, known: Floats, first_epoch: int, estimates: Floats, sds: Floats
) -> None:
    for row in range(len(known)):
        epoch = first_epoch + row
        now = memory.past.values[epoch % len(memory.past.values)]
        for channel in range(len(now)):
            is_trusted = known[row, channel, TRUST] > 0.5
            now[channel] = known[row, channel, VALUE] - tables.centres[channel] if is_trusted else np.nan
        for channel in range(len(now)):
            estimate, variance = _estimate_channel(tables, memory, known[row, channel], channel, epoch)
            estimates[row, channel] = estimate
            sds[row, channel] = math.sqrt(variance)


@inner  # a call would copy all the tables' headers, for each channel in each epoch
def _estimate_channel(
    tables: _Tables, memory: _Memory, known: Floats, channel: int, epoch: int
) -> tuple[float, float]:
    """The estimate, and the mean square error of that estimate."""
    state = memory.states[channel]
    anchor_epoch = epoch + 1 - int(known[ANCHOR_AGE]) if known[ANCHOR_AGE] > 0 else _UNSEEN
    if anchor_epoch != state.anchor_epoch:
        state.anchor_epoch = anchor_epoch
        state.least_chance = 1.0
        state.stale_at = epoch
    held = known[VALUE]
    held_variance = ((_SILENT_SD if known[SILENCE] > 0 else _ROUNDED_SD) * known[MARGIN]) ** 2
    if known[TRUST] == 1 and known[SILENCE] == 0:
        return held, held_variance

    may_move = known[TRUST] < 1
    if may_move or epoch >= state.stale_at:
        state.free_mean, state.free_variance = _free_belief(tables, memory, known[ANCHOR], channel, epoch)
        state.stale_at = epoch + 1 + int(known[SILENCE]) // _KEPT_PART
        if known[TRUST] > 0:
            chance = _chance_within(known[MARGIN], held - state.free_mean, state.free_variance)
            state.least_chance = min(state.least_chance, chance)
    mean = state.free_mean
    lost_news = max(known[LOSS], _LEAST_UNHEARD) * (1 - state.least_chance)
    unheard = 1 - known[TRUST] * state.least_chance / (lost_news + state.least_chance)

    estimate = mean if may_move and unheard > 0.5 else held
    if tables.holds[channel] and anchor_epoch != _UNSEEN:
        estimate = held if known[SILENCE] > 0 else known[ANCHOR]
    if_true = held_variance + (held - estimate) ** 2
    widening = _UNHEARD_WIDENING if tables.noises[channel] > 0 and anchor_epoch != _UNSEEN else 1.0
    if_unheard = widening**2 * state.free_variance + (mean - estimate) ** 2
    return estimate, (1 - unheard) * if_true + unheard * if_unheard


@routine
def _chance_within(margin: float, offset: float, variance: float) -> float:
    """That a normal reading is within a margin of a value, which is `offset` from its mean. Never 0."""
    spread = math.sqrt(2 * variance)
    return max((math.erf((offset + margin) / spread) - math.erf((offset - margin) / spread)) / 2, 1e-9)


@routine
def _free_belief(
    tables: _Tables, memory: _Memory, anchor: float, channel: int, epoch: int
) -> tuple[float, float]:
    """(μ, σ²): the joint model's belief, given nothing of this channel since its anchor."""
    state = memory.states[channel]
    clues = memory.clues
    centre = tables.centres[channel]
    row = _nearest_row(tables.leads, epoch - state.anchor_epoch)
    from_centres = row == len(tables.leads)
    if from_centres:
        find_level_clues(memory.past, channel, epoch, clues)
    else:
        find_clues(memory.past, channel, anchor - centre, state.anchor_epoch, epoch, clues)

    limits = tables.limits[channel, row]
    available = 0
    for clue in range(CLUES):
        if limits[clue] > 0 and not math.isnan(clues[clue]):
            available |= 1 << clue
    if row != state.row or available != state.available:
        state.row = row
        state.available = available
        _regress(tables, memory, channel)
    mean = centre if from_centres else anchor
    for clue in range(CLUES):
        if (available >> clue) & 1 == 1:
            mean += state.weights[clue] * max(-limits[clue], min(limits[clue], clues[clue]))
    return mean, state.variance


@routine
def _nearest_row(leads: Ints, lead: int) -> int:
    """The lead on the grid that is nearest by ratio, or the centres' row if it is past twice the last."""
    row = 0
    while row + 1 < len(leads) and float(lead) ** 2 > leads[row] * leads[row + 1]:
        row += 1
    return len(leads) if lead > 2 * leads[-1] else row


@routine
def _regress(tables: _Tables, memory: _Memory, channel: int) -> None:
    """Solves (Σ + noise) w = σ over the clues that are available, by Cholesky's method. The rest get 0."""
    state = memory.states[channel]
    factor = memory.factor
    covariance = tables.covariances[channel, state.row]
    weights = state.weights
    explained = 0.0
    for clue in range(len(factor)):
        source = memory.past.neighbours[channel, clue] if clue < NEIGHBOURS else channel
        is_available = (state.available >> clue) & 1 == 1
        pivot = covariance[clue, clue] + 2 * tables.noises[source] if is_available else 1.0
        shared = covariance[clue, CLUES] if is_available else 0.0
        for earlier in range(clue):
            entry = (
                covariance[clue, earlier] if is_available and (state.available >> earlier) & 1 == 1 else 0.0
            )
            for column in range(earlier):
                entry -= factor[clue, column] * factor[earlier, column]
            factor[clue, earlier] = entry / factor[earlier, earlier]
            pivot -= factor[clue, earlier] ** 2
            shared -= factor[clue, earlier] * weights[earlier]
        factor[clue, clue] = math.sqrt(max(pivot, 1e-12))
        weights[clue] = shared / factor[clue, clue]
        explained += weights[clue] ** 2
    for clue in range(len(factor) - 1, -1, -1):
        for later in range(clue + 1, len(factor)):
            weights[clue] -= factor[later, clue] * weights[later]
        weights[clue] /= factor[clue, clue]
    left = max(covariance[CLUES, CLUES] - explained, 0.0)
    state.variance = left * tables.widths[channel, state.row] ** 2 + tables.noises[channel] + 1e-6
