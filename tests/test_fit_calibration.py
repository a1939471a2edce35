"""Counting and calibration, against logs whose true model is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wsn_sim.fitting.bins import bin_edges
from wsn_sim.fitting.calibration import Holdout, calibrate, freshness, held_out_trials, score
from wsn_sim.fitting.counts import CountedModel, Counts, Series

TRANSITION = np.array([[0.9, 0.1], [0.1, 0.9]])


def draw(epochs, rights, seed=0):
    """A two-state chain, and binary sensors that are right with the given probabilities."""
    random = np.random.default_rng(seed)
    states = np.cumsum(random.random(epochs) < TRANSITION[0, 1]) % 2
    symbols = states[:, None] ^ (random.random((epochs, len(rights))) > rights)
    return Series(symbols, states, np.append(np.ones(epochs - 1, int), 0))


def fit_series(series):
    alphabets = np.full(series.symbols.shape[1], 2)
    counts = Counts.of(series, 2, alphabets)
    trials = held_out_trials(series, counts, alphabets)
    return counts.model(alphabets), calibrate(trials, freshness(series), counts.changes)


@pytest.mark.parametrize("epochs", [20_000, 200_000])
def test_a_true_model_is_recovered_and_keeps_its_full_weight(epochs):
    rights = np.array([0.9, 0.75, 0.7])
    model, exponents = fit_series(draw(epochs, rights))
    np.testing.assert_allclose(model.transition, TRANSITION, atol=0.01)
    np.testing.assert_allclose(model.emission[:, 0, 0], rights, atol=0.015)
    assert exponents.min() > 0.85

    test = draw(20_000, rights, seed=1)
    truth = CountedModel(np.full(2, 0.5), TRANSITION, np.array([[[p, 1 - p], [1 - p, p]] for p in rights]))
    best = score([Holdout(truth, test)], np.ones(3))
    assert score([Holdout(model, test)], exponents).log_loss == pytest.approx(best.log_loss, abs=0.003)


def test_four_copies_of_a_sensor_count_as_one():
    series = draw(20_000, [0.8, 0.8])
    exponents = fit_series(Series(series.symbols[:, [0, 0, 0, 0, 1]], series.states, series.steps))[1]
    np.testing.assert_allclose([exponents[:4].sum(), exponents[4]], 1, atol=0.12)


def test_a_reading_held_for_five_epochs_is_a_ninth_as_fresh():
    noise = np.random.default_rng(0).integers(0, 4, (50_000, 2))
    noise[:, 1] = noise[:10_000, 1].repeat(5)  # neighbours are the same draw 4 times in 5
    states = draw(50_000, []).states
    fresh = freshness(Series(noise + states[:, None], states, np.ones(50_000, int)))
    np.testing.assert_allclose(fresh, [1, 0.2 / 1.8], rtol=0.05)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.integers(0, 10_000))
def test_the_gradient_matches_finite_differences_through_gaps_and_blanks(seed):
    random = np.random.default_rng(seed)
    alphabets = np.array([2, 5, 3])
    steps = np.append(random.choice([0, 1, 1, 1, 4], 39), 0)
    series = Series(random.integers(-1, alphabets, (40, 3)), random.integers(-1, 3, 40), steps)
    model = Counts.of(series, 3, alphabets).model(alphabets)
    np.testing.assert_allclose(model.emission.sum(axis=2), 1)
    assert ((model.emission > 0).sum(axis=2) == alphabets[:, None]).all()

    trial, at = Holdout(model, series), random.random(3)
    rises = [
        trial.loss_and_hits(at + step)[0] - trial.loss_and_hits(at - step)[0] for step in 1e-6 * np.eye(3)
    ]
    np.testing.assert_allclose(trial.loss_and_gradient(at)[1], np.array(rises) / 2e-6, atol=1e-6)


def test_a_held_out_block_is_not_in_its_own_model():
    series = draw(90, [0.8])
    changed = Series(series.symbols.copy(), series.states, series.steps)
    changed.symbols[:30] = 0
    alphabets = np.array([2])
    ours, theirs = (
        held_out_trials(one, Counts.of(one, 2, alphabets), alphabets) for one in (series, changed)
    )
    np.testing.assert_array_equal(ours[0].logs, theirs[0].logs)
    assert not np.array_equal(ours[1].logs, theirs[1].logs)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-20, 20), min_size=2, unique=True), st.integers(2, 16), st.integers(0, 50))
def test_no_bin_is_empty(levels, bins, repeats):
    values = np.array(levels + levels[:1] * repeats, float)
    edges = bin_edges(values, np.arange(len(values)) % 2, bins)
    assert 1 <= len(edges) < bins
    assert np.bincount(np.digitize(values, edges), minlength=len(edges) + 1).all()


def test_a_rare_state_gets_its_share_of_bins():
    values = np.arange(1000.0)
    assert bin_edges(values, (values >= 980).astype(int), 4).tolist() == [489.5, 979.5, 989.5]
