"""Learns the weights of `forecast` from training rows, so that readings stay within their bounds for longest.

With errors e in bounds, a node that spoke at t is still silent at t + h with the smoothed chance

    S(h) = Π over leads j ≤ h and its channels of sigmoid((1 − |e(j)|) / softness).

Adam (Kingma and Ba, 2015) raises the mean of log(1 + Σ S(h)) over times at which a node would speak. A spike
only ends a silence, whatever its size, so it cannot pull on the weights as it would in least squares.

A log of a few days holds few such times. So the rows are also used at twice their size, and a channel's
weights are the sum of a part shared by all channels, one shared by its *kind* (those with the same
tolerance), and its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled
from wsn_sim.tolerance import trends
from wsn_sim.tolerance.counts import MISSING, side_by_side
from wsn_sim.tolerance.examples import Examples, gather_examples, runs_from
from wsn_sim.tolerance.forecast import FINE_STEPS, TERM_LIMITS, TERM_STEPS, WEIGHT_ONE
from wsn_sim.tolerance.tables import HIDDEN, INPUTS, MEANS, SIGNED_INPUTS, TERMS, NodeDesign

_NO_PROFILE_SHARE = 0.25  # of examples go without the daily profile, as a node does on its first day
_STEPS = 800
_BATCH = 768  # channel-times in a step
_RATE = 0.02
_GRADIENT_MEMORY = 0.9
_SQUARE_MEMORY = 0.99
_PART_RATES = (1.0, 1.0, 0.3)  # shared, kind, own
_DECAY_TIMES = (
    1200.0  # weights decay by this over the number of times, so that few times give plain forecasts
)
_MOST_DECAY = 5.0
_SOFTNESS = (0.25, 0.1)  # in bounds, at the first step and the last
_TERM_BOUNDS = np.array([1.0, 1.5, 4.0])  # bounds in one unit of each of the network's outputs
_LONGEST_LEAD = 16 / 3  # times the slower curve's half-way lead
_LEADS = 400  # the most that are looked at; in a slower log they are spaced out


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


def learn_forecasts(
    designs: Sequence[NodeDesign], training: Sequence[Ints], kinds: Ints, rng: np.random.Generator
) -> None:
    """Fills in each design's knees and weights, from its node's counts (T, C). kinds (ΣC,) count from 0."""
    bounds = np.concatenate([design.channels["bound"] for design in designs]).clip(1)
    examples = gather_examples(designs, training, kinds, rng)
    if len(examples.epoch) == 0:
        return
    counts = side_by_side(training)
    values = np.where(counts == MISSING, np.nan, counts / bounds).T
    weights = _Weights.of(_train(examples, values, designs[0].node["shape_epochs"][0], kinds, rng))
    first = 0
    for design in designs:
        own = slice(first, first + len(design.channels))
        first = own.stop
        steps_in_bound = bounds[own] / design.channels["fine"]["step"]
        units = (steps_in_bound[:, None] * _TERM_BOUNDS / TERM_STEPS)[:, None, :]
        design.channels["hidden_weights"] = _fixed_point(weights.hidden[own])
        design.channels["output_weights"] = _fixed_point(weights.output[own] * units)
        design.channels["direct_weights"] = _fixed_point(weights.direct[own] * units)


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
    leads, curves = _curves(shape_epochs)
    values = np.ascontiguousarray(values)
    first_rows = np.cumsum(examples.channels) - examples.channels
    batch = max(_BATCH // int(examples.channels.mean()), 16)
    batches = rng.choice(len(examples.epoch), (_STEPS, batch), p=examples.weight / examples.weight.sum())
    for step, chosen in enumerate(batches, start=1):
        widths = examples.channels[chosen]
        inputs = examples.inputs[runs_from(first_rows[chosen], widths)].astype(np.float32) / trends.INPUT_ONE
        inputs[rng.random(len(inputs)) < _NO_PROFILE_SHARE, MEANS:SIGNED_INPUTS] = 0
        rows_parts = parts_of[runs_from(examples.first_channel[chosen], widths)]
        network = _Pass(_Weights.of(rows_parts @ parts), inputs)
        pulls = np.zeros_like(network.terms)
        _pull_on_terms(
            values,
            examples.epoch[chosen],
            examples.size[chosen],
            examples.first_channel[chosen],
            widths,
            network.terms,
            leads,
            curves,
            np.interp(step, (1, _STEPS), _SOFTNESS),
            np.zeros(len(leads)),
            np.zeros((len(leads), widths.max())),
            pulls,
        )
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


def _curves(shape_epochs: Ints) -> tuple[Ints, Floats]:
    """The leads (H,) at which a forecast is judged, and what one unit of each term adds there (H, TERMS)."""
    longest = int(_LONGEST_LEAD * shape_epochs.max())
    leads = np.unique(np.rint(np.geomspace(1, longest, _LEADS)).astype(np.int64))
    curves = np.column_stack([np.ones(len(leads)), leads[:, None] / (leads[:, None] + shape_epochs)])
    return leads, curves * _TERM_BOUNDS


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
        limits = np.array(TERM_LIMITS) * TERM_STEPS / (FINE_STEPS * _TERM_BOUNDS)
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


@compiled
def _pull_on_terms(
    values: Floats,
    epochs: Ints,
    sizes: Floats,
    first_channels: Ints,
    widths: Ints,
    terms: Floats,
    leads: Ints,
    curves: Floats,
    softness: float,
    silent_epochs: Floats,
    slopes: Floats,
    pulls: Floats,
) -> None:
    """Adds the gradient of log(1 + Σ S(h)) to `pulls`, which like `terms` has a row for each channel-time.

    silent_epochs (H,) and slopes (H, C) are working space: each lead's part of the sum, and ∂ log S / ∂ f.
    """
    row = 0
    for example in range(len(epochs)):
        start = epochs[example]
        chance = 1.0
        total = 1.0
        reached = 0
        while reached < len(leads) and start + leads[reached] < values.shape[1] and chance > 0.01:
            for number in range(widths[example]):
                series = values[first_channels[example] + number]
                error = sizes[example] * (series[start + leads[reached]] - series[start])
                for term in range(TERMS):
                    error -= terms[row + number, term] * curves[reached, term]
                room = (1 - abs(error)) / softness
                slopes[reached, number] = 0.0
                if room < 7:  # not so for a missing reading, or one so well inside that the sigmoid is 1
                    inside = 1 / (1 + np.exp(-max(room, -30.0)))
                    chance *= inside
                    slopes[reached, number] = (1 - inside) / softness * np.sign(error)
            silent_epochs[reached] = chance * (leads[reached] - (leads[reached - 1] if reached > 0 else 0))
            total += silent_epochs[reached]
            reached += 1
        at_stake = 0.0
        for lead in range(reached - 1, -1, -1):
            at_stake += silent_epochs[lead] / total
            for number in range(widths[example]):
                for term in range(TERMS):
                    pulls[row + number, term] += at_stake * slopes[lead, number] * curves[lead, term]
        row += widths[example]
