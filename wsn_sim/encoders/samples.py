"""Readings to design encoders on. They come from streams of their own, never from a run that is scored."""

import math

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.brief import Sample, even_draws
from wsn_sim.models.hidden import Hidden
from wsn_sim.models.sensors import MISSING, DiscreteModel

_MOST_LISTED = 2**15


def design_sample(
    model: DiscreteModel, number: int, prior: Floats, count: int, seed: np.random.SeedSequence
) -> Sample:
    """A fitted model's training rows; else every window, where they are few; else `count` drawn ones."""
    sensor = model.sensors[number]
    slots = len(sensor.alphabets)
    if model.training is not None:
        symbols, counts = np.unique(model.training[:, number, :slots], axis=0, return_counts=True)
        return Sample(symbols, counts / counts.sum())
    if is_listed(model, number):
        sizes = sensor.alphabets + sensor.can_miss
        symbols = np.indices(tuple(sizes), np.int32).reshape(slots, -1).T - np.int32(sensor.can_miss)
        weights = np.exp(sensor.log_likelihoods(symbols)) @ prior
        weights *= _pattern_chances(model, slots)[(symbols == MISSING).sum(axis=1)]
        return Sample(symbols[weights > 0], weights[weights > 0] / weights.sum())
    rng = np.random.default_rng(seed)
    states = even_draws(prior, count, rng)
    symbols = model.sensors.sample(states[:, None], rng, np.array([number]))[:, 0, :slots]
    return Sample(_with_gaps(model, symbols, rng), np.full(count, 1 / count))


def is_listed(model: DiscreteModel, number: int) -> bool:
    sensor = model.sensors[number]
    return (
        np.log2(sensor.alphabets + sensor.can_miss).sum() <= math.log2(_MOST_LISTED)
        and len(sensor.alphabets) < 16
    )


def design_run(model: DiscreteModel, epochs: int, rng: np.random.Generator) -> Ints:
    """Every sensor's readings (n, K, W) along one path."""
    if model.training is not None:
        return model.training[:: math.ceil(len(model.training) / epochs)]
    return sampled_run(model, model.hidden, epochs, rng)


def sampled_run(model: DiscreteModel, hidden: Hidden, epochs: int, rng: np.random.Generator) -> Ints:
    states, _ = next(hidden.paths([epochs], rng))
    return _with_gaps(model, model.sensors.sample(states, rng), rng)


def _missing_count_chances(model: DiscreteModel, slots: int) -> Floats:
    """The chance that 0, 1, ... readings of a window are missing. With no rate given, each is as likely."""
    if model.sensors.can_miss and not model.missing:
        return np.full(slots + 1, 1 / (slots + 1))
    chances = np.ones(1)
    for _ in range(slots):
        chances = np.convolve(chances, [1 - model.missing, model.missing])
    return chances


def _pattern_chances(model: DiscreteModel, slots: int) -> Floats:
    return _missing_count_chances(model, slots) / [math.comb(slots, count) for count in range(slots + 1)]


def _with_gaps(model: DiscreteModel, symbols: Ints, rng: np.random.Generator) -> Ints:
    if not model.sensors.can_miss:
        return symbols
    slots = symbols.shape[-1]
    counts = rng.choice(slots + 1, (*symbols.shape[:-1], 1), p=_missing_count_chances(model, slots))
    return np.where(rng.random(symbols.shape).argsort(axis=-1) < counts, np.int32(MISSING), symbols)
