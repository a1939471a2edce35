"""The joint model: how a channel moves while it cannot be heard, given what else is known.

For each of a grid of leads, the epochs since the channel was last known, the model is a zero-mean Gaussian
over its change since then and its `clues`, all in tolerances.

The server conditions on whichever clues it has, so any set of nodes may be out together. Past the last lead,
or if the channel was never heard, every change is taken from the channels' centres instead.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.tolerance.clues import CLUES, NEIGHBOURS, Past, find_clues, find_level_clues, recall
from wsn_sim.tolerance.counts import centres_of

COVERAGE = 0.9  # of the interval whose width is checked on held-out rows

_FROM_CENTRES = 0  # in place of a lead
_LEAD_RATIO = 1.5
_LONGEST_LEAD_DAYS = 2
_MOST_VALUES = 20_000_000  # channel-epochs that the server may keep
_PAIRS = 2000  # of times (s, t), for each lead
_ALL_PAIRS = 200_000  # and for all channels together, down to a tenth of that
_FOLDS = 4
_LEAST_PAIRS = 8
_SHRINKAGE = 4.0  # independent stretches of rows that it takes to half believe a correlation
_OUTLIER_SHARE = 0.01
_OUTLIER_REACH = 1.5
_UNKNOWN_SD = 10.0  # tolerances, where no channel of a kind has enough readings


@dataclass(frozen=True, eq=False)
class JointModel:
    """For C channels and L leads, with one more row for changes from the centres."""

    centres: Floats  # (C,)
    neighbours: Ints  # (C, NEIGHBOURS); -1 where there are too few channels
    leads: Ints  # (L,)
    day_epochs: int  # 0: yesterday is no clue
    covariances: Floats  # (C, L + 1, CLUES + 1, CLUES + 1), with the channel's own change last
    limits: Floats  # (C, L + 1, CLUES): each clue is cut to this size, so that a spike moves no other channel
    widths: Floats  # (C, L + 1): what the conditional sd must be multiplied by to be honest

    @property
    def history(self) -> int:
        """Epochs that the server must remember: the longest lead that is used, and a day before it."""
        return 2 * int(self.leads[-1]) + self.day_epochs + 2


def learn_joint_model(values: Floats, kinds: Ints, day_epochs: int) -> JointModel:
    """From training readings (T, C) in tolerances, with NaN where they are missing."""
    epochs, count = values.shape
    most_history = _MOST_VALUES // count
    longest = max(min(_LONGEST_LEAD_DAYS * day_epochs, epochs // 8, most_history), 1)
    steps = int(np.log(longest) / np.log(_LEAD_RATIO)) + 1
    leads = np.unique(np.rint(np.geomspace(1, longest, steps + 1)).astype(np.int64))
    day_epochs = day_epochs if day_epochs <= min(epochs // 2, most_history) else 0
    centres = centres_of(values, kinds)
    values = (values - centres).astype(np.float32)
    pairs = min(epochs, _PAIRS, max(_ALL_PAIRS // count, _PAIRS // 10))
    times = np.linspace(0, epochs - 1, pairs).astype(np.int64)
    neighbours = _most_alike(_changes(values, times, int(leads[len(leads) * 2 // 3])))

    rows = []
    past = Past(kernel_input(values), kernel_input(neighbours, np.int64), day_epochs)
    samples = np.empty((count, pairs, CLUES + 1), np.float32)
    for lead in [*leads.tolist(), _FROM_CENTRES]:
        _fill_samples(past, times, lead, samples)
        stretches = epochs / (2 * (longest if lead == _FROM_CENTRES else lead))
        rows.append(_fit(np.ascontiguousarray(samples.mT), stretches))
    covariances, limits, widths = (np.stack(part, axis=1) for part in zip(*rows, strict=True))
    _fill_unknown(covariances, kinds)
    return JointModel(centres, neighbours, leads, day_epochs, covariances, limits, widths)


def _changes(values: Floats, times: Ints, lead: int) -> Floats:
    """y(t) − y(t − lead) at each time, (n, C)."""
    changes = values[times.clip(0)] - values[(times - lead).clip(0)]
    changes[times < lead] = np.nan
    return changes


def _quantile(sizes: Floats, share: float) -> Floats:
    """Along the last axis, passing over NaN; 0 where there is nothing else. Far quicker than nanquantile."""
    place = (share * ((~np.isnan(sizes)).sum(axis=-1, keepdims=True) - 1)).astype(int)
    return np.nan_to_num(np.take_along_axis(np.sort(sizes, axis=-1), place.clip(0), axis=-1)[..., 0])


def _most_alike(changes: Floats) -> Ints:
    series = changes.T
    reach = _quantile(np.abs(series), 1 - 5 * _OUTLIER_SHARE)[:, None]
    series = np.nan_to_num(series.clip(-reach, reach))
    series /= np.linalg.norm(series, axis=1, keepdims=True) + 1e-9
    likeness = np.abs(series @ series.T)
    np.fill_diagonal(likeness, -1)
    order = np.argsort(-likeness, axis=1, kind="stable")[:, : min(NEIGHBOURS, len(series) - 1)]
    return np.pad(order, ((0, 0), (0, NEIGHBOURS - order.shape[1])), constant_values=-1)


@compiled
def _fill_samples(past: Past, times: Ints, lead: int, samples: Floats) -> None:
    """Each channel's clues and then its own change (C, n, CLUES + 1), with NaN where one is not known."""
    for row, now in enumerate(times):
        for channel in range(len(samples)):
            sample = samples[channel, row]
            anchor = 0.0
            if lead == _FROM_CENTRES:
                find_level_clues(past, channel, now, sample)
            else:
                anchor = recall(past, channel, now - lead, now)
                find_clues(past, channel, anchor, now - lead, now, sample)
            sample[CLUES] = past.values[now, channel] - anchor


def _fit(samples: Floats, stretches: float) -> tuple[Floats, Floats, Floats]:
    """One lead's covariances, limits and widths. The widths come from errors on held-out blocks of rows."""
    limits = _OUTLIER_REACH * _quantile(np.abs(samples), 1 - _OUTLIER_SHARE)
    is_scored = ~np.isnan(samples[:, CLUES])
    # A missing clue counts as no change. That keeps the covariance positive, and only weakens the clue.
    cut = np.nan_to_num(samples.clip(-limits[..., None], limits[..., None])) * is_scored[:, None]
    folds = np.array_split(cut, _FOLDS, axis=2)
    products = np.array([fold @ fold.transpose(0, 2, 1) for fold in folds], float)
    total = products.sum(axis=0)
    pairs = is_scored.sum(axis=1)
    errors = []
    for fold, product in zip(folds, products, strict=True):
        weights, _ = _conditioned(_shrunk(total - product, stretches))
        errors.append(np.einsum("cj,cjn->cn", weights, fold[:, :CLUES]))
    error_sizes = np.abs(samples[:, CLUES] - np.concatenate(errors, axis=1))
    covariances = _shrunk(total / pairs.clip(1)[:, None, None], stretches)
    widths = (
        _quantile(error_sizes, COVERAGE) / ndtri(0.5 + COVERAGE / 2) / np.sqrt(_conditioned(covariances)[1])
    )
    is_unknown = pairs < _LEAST_PAIRS
    covariances[is_unknown] = np.nan
    widths[is_unknown] = 1.0
    return covariances.astype(np.float32), limits[:, :CLUES], widths


def _shrunk(covariances: Floats, stretches: float) -> Floats:
    """Ridge regression, as noise on each clue: the fewer independent stretches the rows hold, the more."""
    shrunk = covariances.copy()
    diagonal = np.einsum("cjj->cj", shrunk)
    diagonal[:, :CLUES] *= 1 + _SHRINKAGE / stretches + 1e-3
    diagonal += 1e-6
    return shrunk


def _conditioned(covariances: Floats) -> tuple[Floats, Floats]:
    """Given every clue: their weights (C, CLUES), and the variance that is left (C,)."""
    shared = covariances[:, :CLUES, CLUES]
    weights = np.linalg.solve(covariances[:, :CLUES, :CLUES], shared[..., None])[..., 0]
    return weights, covariances[:, CLUES, CLUES] - (weights * shared).sum(axis=1)


def _fill_unknown(covariances: Floats, kinds: Ints) -> None:
    """A channel with too few readings has no clues, and moves as much as the liveliest of its kind."""
    variances = covariances[:, :, CLUES, CLUES].copy()
    for channel, row in np.argwhere(np.isnan(variances)):
        alike = variances[kinds == kinds[channel], row]
        alike = alike[~np.isnan(alike)]
        is_level = row == variances.shape[1] - 1  # its centre is a guess too
        variance = alike.max() if alike.size and not is_level else _UNKNOWN_SD**2
        covariances[channel, row] = variance * np.eye(CLUES + 1)
