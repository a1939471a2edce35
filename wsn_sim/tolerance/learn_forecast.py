"""Learns the weights of `forecast` from training rows, so that readings stay within their bounds for longest.

Adam (Kingma and Ba, 2015) raises the mean of `forecast_aims` over times at which a node would speak.

A log of a few days holds few such times. So the rows are also used at twice their size, and a channel's
weights are the sum of a part shared by all channels, one shared by its *kind* (those with the same
tolerance), and its own.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wsn_sim.arrays import Floats, Ints
from wsn_sim.cache import cached
from wsn_sim.tolerance import trends
from wsn_sim.tolerance.counts import MISSING, side_by_side
from wsn_sim.tolerance.examples import Examples, gather_examples, knees_of, runs_from, squash_inputs
from wsn_sim.tolerance.forecast import FINE_STEPS, TERM_LIMITS, TERM_STEPS, WEIGHT_ONE
from wsn_sim.tolerance.forecast_aims import TERM_BOUNDS, Aims, Times
from wsn_sim.tolerance.tables import (
    CHANNEL,
    FORECAST_TABLES,
    HIDDEN,
    INPUTS,
    SIGNED_INPUTS,
    TERMS,
    NodeDesign,
    Records,
    by_node,
)

_NO_PROFILE_SHARE = 0.25  # of examples go without the daily profile, as a node does on its first day
_STEPS = 800
_BATCH = 768  # channel-times in a step
_RATE = 0.02
_GRADIENT_MEMORY = 0.9
_SQUARE_MEMORY = 0.99
_PART_RATES = (1.0, 1.0, 0.3)  # shared, kind, own
_DECAY_TIMES = 1200.0  # weights decay by this over the number of times, so few times give plain forecasts
_MOST_DECAY = 5.0
_SOFTNESS = (0.25, 0.1)  # in bounds, at the first step and the last


class _Weights(NamedTuple):
    hidden: Floats  # (..., INPUTS, HIDDEN)
    output: Floats  # (..., HIDDEN, TERMS)
    direct: Floats  # (..., SIGNED_INPUTS, TERMS)

    @classmethod
    def of(cls, flat: Floats) -> "_Weights":
        hidden, output, direct = np.split(flat, [INPUTS * HIDDEN, (INPUTS + TERMS) * HIDDEN], axis=1)
        rows = len(flat)
        return cls(
            hidden.reshape(rows, INPUTS, -1), output.reshape(rows, -1, TERMS), direct.reshape(rows, -1, TERMS)
        )

    def flat(self) -> Floats:
        return np.concatenate([part.reshape(len(part), -1) for part in self], axis=1)


_WEIGHTS = (INPUTS + TERMS) * HIDDEN + SIGNED_INPUTS * TERMS


def learn_forecasts(designs: Sequence[NodeDesign], training: Sequence[Ints], kinds: Ints, seed: int) -> None:
    """Fills in each design's knees and weights, from its node's counts (T, C). kinds (ΣC,) count from 0."""
    # A study's designs mostly differ in heartbeats, deadlines and frames, on which these do not depend.
    given = [kinds, *training]
    for design in designs:
        given += [design.node[name] for name in ("patience", "day_epochs", "shape_epochs", "mean_shifts")]
        given.append(design.channels["bound"])
    key = seed, *((array.shape, hashlib.sha1(array.tobytes()).digest()) for array in given)
    learnt = cached("forecasts", key, lambda: _learn(designs, training, kinds, np.random.default_rng(seed)))
    for design, own in zip(designs, by_node(learnt, designs), strict=True):
        for name in FORECAST_TABLES:
            design.channels[name] = own[name]


def _learn(
    designs: Sequence[NodeDesign], training: Sequence[Ints], kinds: Ints, rng: np.random.Generator
) -> Records:
    """Every node's channels (ΣC,), with their forecasts' tables."""
    channels = np.concatenate([design.channels for design in designs], dtype=CHANNEL)
    examples = gather_examples(designs, training, kinds, rng)
    if len(examples.epoch) == 0:
        return channels
    channels["knees"] = knees_of(examples, kinds)
    squash_inputs(examples, channels)
    bounds = channels["bound"].clip(1)
    counts = side_by_side(training)
    values = np.where(counts == MISSING, np.nan, counts / bounds).T
    weights = _Weights.of(_train(examples, values, designs[0].node["shape_epochs"][0], kinds, rng))
    steps_in_bound = bounds / channels["fine"]["step"]
    units = (steps_in_bound[:, None] * TERM_BOUNDS / TERM_STEPS)[:, None, :]
    channels["hidden_weights"] = _fixed_point(weights.hidden).mT
    channels["output_weights"] = _fixed_point(weights.output * units).mT
    channels["direct_weights"] = _fixed_point(weights.direct * units).mT
    return channels


def _fixed_point(weights: Floats) -> Ints:
    return np.rint(weights * WEIGHT_ONE).clip(-32767, 32767).astype(np.int16)


def _train(
    examples: Examples, values: Floats, shape_epochs: Ints, kinds: Ints, rng: np.random.Generator
) -> Floats:
    """Each channel's weights (ΣC, _WEIGHTS), from readings (ΣC, T) in bounds."""
    parts_of, rates = _parts(kinds)
    parts = np.zeros((len(rates), _WEIGHTS), np.float32)
    parts[0, : INPUTS * HIDDEN] = rng.normal(size=INPUTS * HIDDEN) / np.sqrt(INPUTS)
    mean_gradient = np.zeros_like(parts)
    mean_square = np.zeros_like(parts)
    decay = min(_DECAY_TIMES / examples.weight.sum(), _MOST_DECAY)
    aims = Aims(values, shape_epochs)
    first_rows = np.cumsum(examples.channels) - examples.channels
    batch = max(_BATCH // int(examples.channels.mean()), 16)
    batches = rng.choice(len(examples.epoch), (_STEPS, batch), p=examples.weight / examples.weight.sum())
    for step, chosen in enumerate(batches, start=1):
        widths = examples.channels[chosen]
        inputs = examples.inputs[runs_from(first_rows[chosen], widths)].astype(np.float32) / trends.INPUT_ONE
        inputs[rng.random(len(inputs)) < _NO_PROFILE_SHARE, trends.PROFILE : trends.OTHERS] = 0
        times = Times(examples.epoch[chosen], examples.size[chosen], examples.first_channel[chosen], widths)
        rows_parts = parts_of[runs_from(times.first_channel, widths)]
        network = _Pass(_Weights.of(rows_parts @ parts), inputs)
        pulls = aims.pulls(times, network.terms, softness=np.interp(step, (1, _STEPS), _SOFTNESS))
        gradient = rows_parts.T @ network.gradient(pulls).flat()
        mean_gradient += (1 - _GRADIENT_MEMORY) * (gradient - mean_gradient)
        mean_square += (1 - _SQUARE_MEMORY) * (gradient**2 - mean_square)
        size = np.sqrt(mean_square / (1 - _SQUARE_MEMORY**step)) + 1e-8
        direction = mean_gradient / (1 - _GRADIENT_MEMORY**step) / size
        parts += _RATE * (1 - step / _STEPS) * (rates * direction - decay * parts)
    return parts_of @ parts


def _parts(kinds: Ints) -> tuple[sparse.csr_array, Floats]:
    """Which parts (ΣC, P) add up to each channel's weights, and each part's rate of learning (P, 1)."""
    count = len(kinds)
    kind_count = kinds.max() + 1
    members = np.column_stack([np.zeros(count, int), 1 + kinds, 1 + kind_count + np.arange(count)])
    ones = np.ones(members.size, np.float32)
    parts_of = sparse.csr_array((ones, members.ravel(), np.arange(0, members.size + 1, members.shape[1])))
    return parts_of, np.repeat(_PART_RATES, [1, kind_count, count])[:, None].astype(np.float32)


class _Pass:
    """The network of `forecast` in floating point, on rows that each have their own weights."""

    def __init__(self, weights: _Weights, inputs: Floats) -> None:
        self._weights = weights
        self._signed = inputs[:, :SIGNED_INPUTS]
        self._unsigned = inputs[:, SIGNED_INPUTS:]
        signed = np.einsum("ri,riu->ru", self._signed, weights.hidden[:, :SIGNED_INPUTS])
        unsigned = np.einsum("ri,riu->ru", self._unsigned, weights.hidden[:, SIGNED_INPUTS:])
        self._upright = np.maximum(unsigned + signed, 0)
        self._mirrored = np.maximum(unsigned - signed, 0)
        self._activity = self._upright - self._mirrored
        free_terms = np.einsum("ru,rut->rt", self._activity, weights.output)
        free_terms += np.einsum("ri,rit->rt", self._signed, weights.direct)
        limits = np.array(TERM_LIMITS) * TERM_STEPS / (FINE_STEPS * TERM_BOUNDS)
        self.terms = np.clip(free_terms, -limits, limits).astype(np.float32)
        self._excess = free_terms - self.terms

    def gradient(self, pulls: Floats) -> _Weights:
        """From the gradient with respect to the terms. A term at its limit is only ever pulled back."""
        pulls = pulls * (pulls * self._excess <= 0)
        on_activity = np.einsum("rt,rut->ru", pulls, self._weights.output)
        upright = on_activity * (self._upright > 0)
        mirrored = on_activity * (self._mirrored > 0)
        on_signed = np.einsum("ri,ru->riu", self._signed, upright + mirrored)
        on_unsigned = np.einsum("ri,ru->riu", self._unsigned, upright - mirrored)
        return _Weights(
            hidden=np.concatenate([on_signed, on_unsigned], axis=1),
            output=np.einsum("ru,rt->rut", self._activity, pulls),
            direct=np.einsum("ri,rt->rit", self._signed, pulls),
        )
