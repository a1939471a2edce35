"""A weight matrix's eigenvectors, best first, in an order that ties do not leave to chance."""

from collections.abc import Callable, Sequence

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.inference.modal import column_signs

_ROUNDING = np.finfo(float).eps


def ranked_directions(
    weight: Floats, useless: Floats, tie_breaks: Sequence[Callable[[], Floats]]
) -> tuple[Floats, Floats]:
    """Eigenvalues, falling, and orthonormal eigenvectors as columns.

    The columns of `useless` are orthonormal null vectors of `weight`, and come last, in their own order.
    Equal eigenvalues are ordered by each symmetric matrix of `tie_breaks` in turn, and then by state.
    """
    states = len(weight)
    useful = len(weight) - useless.shape[1]
    # Pushed below zero, they cannot mix with other directions whose weight is lost in rounding.
    scale = max(np.abs(weight).max(), _ROUNDING)
    values, vectors = _falling(weight - scale * useless @ useless.T)
    tolerance = _tolerance(states, max(values[0], scale))
    values[values < tolerance] = 0
    by_state = [lambda: np.diag(np.linspace(1, 0, states))]
    _break_ties(values[:useful], vectors[:, :useful], tolerance, [*tie_breaks, *by_state])
    vectors[:, useful:] = useless
    return values, vectors * column_signs(vectors)


def _break_ties(
    values: Floats, vectors: Floats, tolerance: float, tie_breaks: Sequence[Callable[[], Floats]]
) -> None:
    """Rotate each run of columns with equal values, in place."""
    runs = _tied(np.arange(len(values)), values, tolerance)
    for tie_break in tie_breaks:
        if not runs:
            return
        # One product for all the runs: a symmetric chain can have a thousand of them.
        images = tie_break() @ vectors[:, np.concatenate(runs)]
        ends = np.cumsum([len(run) for run in runs])
        still_tied = []
        for run, image in zip(runs, np.split(images, ends[:-1], axis=1), strict=True):
            scores, rotation = _falling(vectors[:, run].T @ image)
            vectors[:, run] = vectors[:, run] @ rotation
            still_tied += _tied(run, scores, _tolerance(len(vectors), 1.0))
        runs = still_tied


def _tied(columns: Ints, values: Floats, tolerance: float) -> list[Ints]:
    return [
        run for run in np.split(columns, np.flatnonzero(-np.diff(values) > tolerance) + 1) if len(run) > 1
    ]


def _falling(symmetric: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1].copy(), vectors[:, ::-1].copy()


def _tolerance(states: int, largest: float) -> float:
    return float((states + 64) * _ROUNDING * largest)
