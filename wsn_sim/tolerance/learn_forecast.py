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

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.tolerance import trends
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING, side_by_side
from wsn_sim.tolerance.forecast import FINE_STEPS, TERM_LIMITS, TERM_STEPS, WEIGHT_ONE
from wsn_sim.tolerance.node import Memory, new_memory
from wsn_sim.tolerance.tables import HIDDEN, INPUTS, MEANS, SIGNED_INPUTS, TERMS, NodeDesign, Records

_SIZES = (1, 2)  # at which the rows are used
_DEADBANDS = (0.7, 0.85, 1.0, 1.2, 1.4, 1.7)  # sending on change by these many bounds gives the times
_CALM_SHARE = 0.1  # times drawn evenly, for each of those
_MOST_TIMES = 4_000_000  # channel-times kept, for each size
_KNEE = 4.0  # times a trend's mean size
_BUSIEST_SHARE = 4.0  # times the median node's: a broken sensor must not take all of the attention

_NO_PROFILE_SHARE = 0.25  # of examples go without the daily profile, as a node does on its first day
_STEPS = 800
_BATCH = 768  # channel-times in a step
_RATE = 0.02
_PART_RATES = (1.0, 1.0, 0.3)  # shared, kind, own
_DECAY_TIMES = (
    1200.0  # weights decay by this over the number of times, so that few times give plain forecasts
)
_MOST_DECAY = 5.0
_SOFTNESS = (0.25, 0.1)  # in bounds, at the first step and the last
_TERM_BOUNDS = np.array([1.0, 1.5, 4.0])  # bounds in one unit of each of the network's outputs
_LONGEST_LEAD = 16  # times the mean silence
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


class _Examples(NamedTuple):
    """Times at which a node would speak. Each has a row of `inputs` for each of the node's channels."""

    epoch: Ints
    size: Floats
    first_channel: Ints
    channels: Ints
    weight: Floats
    inputs: Ints  # (Σ channels, INPUTS)


def change_times(counts: Ints, deadbands: Floats | Ints) -> Bools:
    """The epochs in which a node with readings (T, C) would send on change."""
    speaks = np.zeros(len(counts), bool)
    held = np.full(len(deadbands), MISSING, np.int64)
    _mark_changes(kernel_input(counts, np.int32), kernel_input(deadbands, float), held, speaks)
    return speaks


@compiled
def _mark_changes(counts: Ints, deadbands: Floats, held: Ints, speaks: Bools) -> None:
    for epoch in range(len(counts)):
        for channel in range(len(held)):
            reading = counts[epoch, channel]
            speaks[epoch] |= reading != MISSING and abs(reading - held[channel]) > deadbands[channel]
        for channel in range(len(held)):
            if speaks[epoch] and counts[epoch, channel] != MISSING:
                held[channel] = counts[epoch, channel]


def learn_forecasts(
    designs: Sequence[NodeDesign], training: Sequence[Ints], kinds: Ints, rng: np.random.Generator
) -> None:
    """Fills in each design's knees and weights, from its node's counts (T, C). kinds (ΣC,) count from 0."""
    bounds = np.concatenate([design.channels["bound"] for design in designs]).clip(1)
    examples = _examples(designs, training, kinds, rng)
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


def _examples(
    designs: Sequence[NodeDesign], training: Sequence[Ints], kinds: Ints, rng: np.random.Generator
) -> _Examples:
    """Also sets the knees, which the inputs need."""
    first_channels = np.cumsum([0] + [len(design.channels) for design in designs])
    parts = []
    for size in _SIZES:
        for design, counts, first in zip(designs, training, first_channels, strict=False):
            parts.append(_node_examples(design, counts, size, first, _MOST_TIMES // len(kinds), rng))
    most_weight = _BUSIEST_SHARE * np.median([part.weight.sum() for part in parts if len(part.epoch)] or [1])
    parts = [part._replace(weight=part.weight / max(1, part.weight.sum() / most_weight)) for part in parts]
    examples = _Examples(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    channel_of_row = _channels_of(examples.first_channel, examples.channels)
    knees = _knees(examples.inputs, kinds[channel_of_row], kinds.max() + 1)[kinds]
    for design, first in zip(designs, first_channels, strict=False):
        design.channels["knees"] = knees[first : first + len(design.channels)]
    channels = np.concatenate([design.channels for design in designs], dtype=designs[0].channels.dtype)
    _squash_all(kernel_input(channels), channel_of_row, examples.inputs)
    return examples


def _node_examples(
    design: NodeDesign, counts: Ints, size: int, first_channel: int, most: int, rng: np.random.Generator
) -> _Examples:
    centres = design.channels["fine"]["centre"].astype(np.int64) * design.channels["fine"]["step"]
    enlarged = np.clip((counts - centres) * size, -LARGEST_COUNT, LARGEST_COUNT)
    counts = np.where(counts == MISSING, MISSING, enlarged).astype(np.int32)
    votes = np.sum([change_times(counts, design.channels["bound"] * band) for band in _DEADBANDS], axis=0)
    # A forecast that goes wrong in a calm makes the node speak there, so calms need their own examples.
    has_reading = (counts != MISSING).any(axis=1)
    votes += has_reading & (rng.random(len(votes)) < _CALM_SHARE * votes.sum() / max(has_reading.sum(), 1))
    epochs = np.flatnonzero(votes)
    kept = np.sort(rng.permutation(epochs)[:most])
    weight = votes[kept] * len(epochs) / max(len(kept), 1) / (len(_DEADBANDS) * size)
    width = counts.shape[1]
    inputs = np.zeros((len(kept), width, INPUTS), np.int32)
    _measure_at(
        kernel_input(design.node), kernel_input(design.channels), new_memory(design), counts, kept, inputs
    )
    alike = np.ones(len(kept), np.int64)
    return _Examples(
        kept, alike * float(size), alike * first_channel, alike * width, weight, inputs.reshape(-1, INPUTS)
    )


@compiled
def _measure_at(
    nodes: Records, channels: Records, memory: Memory, counts: Ints, epochs: Ints, inputs: Ints
) -> None:
    done = 0
    for row in range(len(epochs)):
        while done <= epochs[row]:
            trends.observe(nodes[0], channels, memory.state[0], memory.channels, counts[done])
            done += 1
        for number in range(len(channels)):
            trends.measure(nodes[0], memory.state[0], memory.channels[number], inputs[row, number])


@compiled
def _squash_all(channels: Records, channel_of_row: Ints, inputs: Ints) -> None:
    for row in range(len(inputs)):
        trends.squash(channels[channel_of_row[row]], inputs[row])


def _channels_of(firsts: Ints, counts: Ints) -> Ints:
    """first, first + 1, ... for each pair, end to end."""
    return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def _knees(measured: Ints, kind_of_row: Ints, kinds: int) -> Ints:
    """(kinds, INPUTS − 1). The largest tenth of each trend is cut, as it may be a broken sensor's."""
    knees = np.ones((kinds, INPUTS - 1), np.int64)
    for kind in np.unique(kind_of_row):
        sizes = np.abs(measured[kind_of_row == kind, :-1])
        knees[kind] += (_KNEE * np.minimum(sizes, np.quantile(sizes, 0.9, axis=0)).mean(axis=0)).astype(int)
    return knees


def _train(
    examples: _Examples, values: Floats, shape_epochs: Ints, kinds: Ints, rng: np.random.Generator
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
        inputs = (
            examples.inputs[_channels_of(first_rows[chosen], widths)].astype(np.float32) / trends.INPUT_ONE
        )
        inputs[rng.random(len(inputs)) < _NO_PROFILE_SHARE, MEANS:SIGNED_INPUTS] = 0
        rows_parts = parts_of[_channels_of(examples.first_channel[chosen], widths)]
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
        mean_gradient += 0.1 * (gradient - mean_gradient)
        mean_square += 0.01 * (gradient**2 - mean_square)
        direction = mean_gradient / (1 - 0.9**step) / (np.sqrt(mean_square / (1 - 0.99**step)) + 1e-8)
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
    longest = _LONGEST_LEAD * shape_epochs.max() // 3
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
