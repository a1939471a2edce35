"""The times in the training rows at which a node would speak, and what it would know at each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.tolerance import trends
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING
from wsn_sim.tolerance.node import Memory, new_memory
from wsn_sim.tolerance.tables import INPUTS, NodeDesign, Records

_SIZES = (1, 2)  # at which the rows are used
_DEADBANDS = (0.7, 0.85, 1.0, 1.2, 1.4, 1.7)  # sending on change by these many bounds gives the times
_CALM_SHARE = 0.1  # times drawn evenly, for each of those
_MOST_TIMES = 4_000_000  # channel-times kept, for each size
_KNEE = 3.0  # times a trend's mean size
_BUSIEST_SHARE = 4.0  # times the median node's: a broken sensor must not take all of the attention


class Examples(NamedTuple):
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


def gather_examples(
    designs: Sequence[NodeDesign], training: Sequence[Ints], kinds: Ints, rng: np.random.Generator
) -> Examples:
    """Their inputs are as measured, not yet squashed."""
    first_channels = np.cumsum([0] + [len(design.channels) for design in designs])
    parts = []
    for size in _SIZES:
        for design, counts, first in zip(designs, training, first_channels, strict=False):
            parts.append(_node_examples(design, counts, size, first, _MOST_TIMES // len(kinds), rng))
    most_weight = _BUSIEST_SHARE * np.median([part.weight.sum() for part in parts if len(part.epoch)] or [1])
    parts = [part._replace(weight=part.weight / max(1, part.weight.sum() / most_weight)) for part in parts]
    return Examples(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _node_examples(
    design: NodeDesign, counts: Ints, size: int, first_channel: int, most: int, rng: np.random.Generator
) -> Examples:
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
    return Examples(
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
            trends.measure(nodes[0], memory.state[0], memory.channels, number, inputs[row, number])


def squash_inputs(examples: Examples, channels: Records) -> None:
    """In place, by the knees of every node's channels (ΣC,)."""
    _squash_all(
        kernel_input(channels.copy()), runs_from(examples.first_channel, examples.channels), examples.inputs
    )


@compiled
def _squash_all(channels: Records, channel_of_row: Ints, inputs: Ints) -> None:
    for row in range(len(inputs)):
        trends.squash(channels[channel_of_row[row]], inputs[row])


def runs_from(firsts: Ints, counts: Ints) -> Ints:
    """first, first + 1, ... for each pair, end to end."""
    return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def knees_of(examples: Examples, kinds: Ints) -> Ints:
    """(ΣC, INPUTS), alike within a kind. Each trend's largest tenth is cut: it may be a broken sensor's."""
    kind_of_row = kinds[runs_from(examples.first_channel, examples.channels)]
    knees = np.ones((kinds.max() + 1, INPUTS), np.int64)
    for kind in np.unique(kind_of_row):
        sizes = np.abs(examples.inputs[kind_of_row == kind])
        knees[kind] += (_KNEE * np.minimum(sizes, np.quantile(sizes, 0.9, axis=0)).mean(axis=0)).astype(int)
    return knees[kinds]
