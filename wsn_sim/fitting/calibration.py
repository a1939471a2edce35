"""An exponent for each channel's likelihood, chosen on training rows that the counts have not seen.

Real sensors repeat one another and themselves, so the plain product of their likelihoods is far too sure.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import allocating
from wsn_sim.fitting.counts import CountedModel, Counts, Series
from wsn_sim.inference import forward_filter

# Long blocks show slow drift; short ones leave more to train on. Both cuts are scored together.
BLOCK_COUNTS = (3, 7)
_LEAST_DOUBLING = -7
_MOST_CORRELATION = 0.999
# Scored in each cut of a long log.
_MOST_EPOCHS = 40_000
_FEWEST_EPOCHS = 4_000
_MOST_PRODUCTS = 2e7  # multiplications in one pass over them
_STRETCH = 500  # epochs in a row, where only some of a block is scored
_MOST_ITERATIONS = 40


@dataclass(frozen=True)
class Score:
    """Of the prediction after each epoch against the next epoch's state. Log loss is in nats."""

    log_loss: float
    accuracy: float
    epochs: int


class Holdout:
    """A model and the epochs that it is tried on."""

    def __init__(self, model: CountedModel, series: Series) -> None:
        channels, states, width = model.emission.shape
        self.chain = model.chain(series.steps)
        self.targets = np.where(series.steps > 0, np.roll(series.states, -1), -1)
        self.scored = np.flatnonzero(self.targets >= 0)
        logs = np.log(model.emission, out=np.zeros(model.emission.shape), where=model.emission > 0)
        self.logs = logs.transpose(0, 2, 1)  # (C, Y, S)
        # A sparse table of which (channel, symbol) each epoch holds turns every sum into one product.
        is_read = series.symbols >= 0
        places = (series.symbols + width * np.arange(channels))[is_read]
        starts = np.append(0, np.cumsum(is_read.sum(axis=1)))
        self.holds = csr_array((np.ones(len(places)), places, starts), shape=(len(series), channels * width))
        self.states = states

    def _filter(self, exponents: Floats) -> tuple[Floats, Floats]:
        evidence = self.holds @ (exponents[:, None, None] * self.logs).reshape(-1, self.states)
        result = forward_filter(self.chain.initial, self.chain, evidence)
        return result.filtered, result.predicted

    def _loss(self, predicted: Floats) -> float:
        return float(-np.log(predicted[self.scored, self.targets[self.scored]]).sum())

    def loss_and_hits(self, exponents: Floats) -> tuple[float, int]:
        predicted = self._filter(exponents)[1]
        return self._loss(predicted), int(np.count_nonzero(predicted.argmax(axis=1) == self.targets))

    def loss_and_gradient(self, exponents: Floats) -> tuple[float, Floats]:
        filtered, predicted = self._filter(exponents)
        slopes = _evidence_slopes(
            filtered, predicted, self.chain.transitions, self.chain.schedule, self.targets
        )
        by_symbol = (self.holds.T @ slopes).reshape(self.logs.shape)
        return self._loss(predicted), (by_symbol * self.logs).sum(axis=(1, 2))


def score(trials: list[Holdout], exponents: Floats) -> Score | None:
    epochs = sum(len(trial.scored) for trial in trials)
    if not epochs:
        return None
    loss, hits = np.sum([trial.loss_and_hits(exponents) for trial in trials], axis=0) / epochs
    return Score(float(loss), float(hits), epochs)


def held_out_trials(training: Series, counts: Counts, alphabets: Ints) -> list[Holdout]:
    """Each block of the training epochs, with a model counted from the other blocks."""
    states = len(counts.states)
    budget = np.clip(_MOST_PRODUCTS / (states * (states + len(alphabets))), _FEWEST_EPOCHS, _MOST_EPOCHS)
    trials = []
    for blocks in BLOCK_COUNTS:
        for epochs in np.array_split(np.arange(len(training)), min(blocks, len(training))):
            block = training.take(epochs)
            model = (counts - Counts.of(block, states, alphabets)).model(alphabets)
            trials.append(Holdout(model, block.take(_stretches(len(block), int(budget / blocks)))))
    return [trial for trial in trials if len(trial.scored)]


def _stretches(length: int, most: int) -> Ints:
    if length <= most:
        return np.arange(length)
    starts = np.linspace(0, length - _STRETCH, most // _STRETCH).astype(int)
    return (starts[:, None] + np.arange(_STRETCH)).ravel()


def freshness(training: Series) -> Floats:
    """For each channel, the share of a reading that is news, given the state.

    Errors with a correlation ρ from one reading to the next carry (1 − ρ) / (1 + ρ) as much as independent
    ones: a thermometer says the same thing for an hour, where a microphone listens afresh.
    """
    correlations = []
    for symbols in training.symbols.T:
        known = (symbols >= 0) & (training.states >= 0)
        symbols = symbols[known]
        states = training.states[known]
        weights = 1 / np.bincount(states)[states]  # a rare state counts as much as a common one
        errors = symbols - np.bincount(states, weights * symbols)[states]
        weighted = weights * errors
        correlations.append(weighted[1:] @ errors[:-1] / (weighted @ errors + 1e-12))
    correlation = np.clip(correlations, 0, _MOST_CORRELATION)
    return (1 - correlation) / (1 + correlation)


def calibrate(trials: list[Holdout], fresh: Floats, changes: int) -> Floats:
    """Exponents in [0, 1] with a low held-out log loss.

    They start as the best multiple of each channel's freshness. Each may then move, against a pull that
    fades with the number of changes of state: a few changes cannot vouch for many free exponents.
    """
    if not trials:  # a handful of rows
        return fresh
    multiples = 2.0 ** np.arange(_LEAST_DOUBLING, np.ceil(-np.log2(fresh.min())) + 1)
    candidates = np.minimum(multiples[:, None] * fresh, 1)
    start = min(candidates, key=lambda at: sum(trial.loss_and_hits(at)[0] for trial in trials))
    pull = 1 / (max(changes, 1) * len(start))

    def objective(ratios: Floats) -> tuple[float, Floats]:
        losses, gradients = zip(*(trial.loss_and_gradient(ratios * start) for trial in trials), strict=True)
        moved = ratios - 1
        slopes = start * np.sum(gradients, axis=0)
        return np.log(sum(losses)) + pull * moved @ moved, slopes / sum(losses) + 2 * pull * moved

    bounds = [(0, most) for most in 1 / start]
    options = {"maxiter": _MOST_ITERATIONS, "maxfun": 2 * _MOST_ITERATIONS, "ftol": 1e-6}
    best = minimize(
        objective, np.ones(len(start)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.clip(best.x * start, 0, 1)


@allocating
def _evidence_slopes(
    filtered: Floats, predicted: Floats, transitions: Floats, schedule: Ints, targets: Ints
) -> Floats:
    """d(total log loss) / d(log-likelihood[t, x]), by running the filter's chain rule backwards."""
    epochs, states = filtered.shape
    slopes = np.empty((epochs, states))
    by_prediction = np.zeros(states)
    for t in range(epochs - 1, -1, -1):
        if targets[t] >= 0:
            by_prediction[targets[t]] -= 1 / predicted[t, targets[t]]
        mean = 0.0
        for x in range(states):
            by_belief = 0.0
            for to in range(states):
                by_belief += transitions[schedule[t], x, to] * by_prediction[to]
            slopes[t, x] = by_belief
            mean += filtered[t, x] * by_belief
        for x in range(states):
            slopes[t, x] = filtered[t, x] * (slopes[t, x] - mean)
            by_prediction[x] = slopes[t, x] / predicted[max(t - 1, 0), x]
    return slopes
