"""The local geometry of chapter 2 of AlHajri's thesis (MIT, 2023), with its scale factor ε taken as 1.

A state of probability zero has no coordinate in this geometry: its entries are zero throughout.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.errors import InputError

_SUM_TOLERANCE = 1e-6


class Modes(NamedTuple):
    """p(x, y) = p(x) p(y) (1 + Σ σ[i] f[x, i] g[y, i]). Features have mean 0 and are orthonormal under p."""

    sigma: Floats  # (N,), largest first
    f: Floats  # (X, N)
    g: Floats  # (Y, N)


def information_vector(posterior: Floats, prior: Floats) -> Floats:
    """φ = (posterior − prior) / √prior over the last axis (equation 2.26).

    >>> information_vector([0.5, 0.5, 0], [0.25, 0.75, 0]).round(3)
    array([ 0.5  , -0.289,  0.   ])
    """
    prior = np.asarray(prior, float)
    return (np.asarray(posterior, float) - prior) * _inverse_root(prior)


def dtm(prior: Floats, transition: Floats) -> Floats:
    """The divergence transfer matrix (equation 2.9) of a transition or emission matrix whose row = from.

    Its own column = from, so that `dtm(...) @ φ` is the information vector one step later.

    >>> dtm([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    array([[0.9, 0.1],
           [0.1, 0.9]])
    """
    prior = np.asarray(prior, float)
    transition = np.asarray(transition, float)
    if transition.ndim != 2 or prior.shape != transition.shape[:1]:
        raise InputError(
            f"prior has shape {prior.shape} and the matrix {transition.shape}: "
            "they should be (S,) and (S, Y), with row = from."
        )
    return (np.sqrt(prior)[:, None] * transition * _inverse_root(prior @ transition)).T


def cdm(prior: Floats, transition: Floats) -> Floats:
    """The canonical dependence matrix (equation 2.22): the DTM less its top mode.

    >>> cdm([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    array([[ 0.4, -0.4],
           [-0.4,  0.4]])
    """
    matrix = dtm(prior, transition)
    matrix -= np.outer(np.sqrt(prior), np.sqrt(np.asarray(prior) @ transition)).T
    return matrix


def modal_decomposition(joint: Floats) -> Modes:
    """Proposition 2.2, for a joint distribution (X, Y). Only values that can occur have a mode.

    >>> modal_decomposition([[0.45, 0.05], [0.05, 0.45]]).sigma
    array([0.8])
    """
    joint = np.asarray(joint, float)
    if joint.ndim != 2:
        raise InputError(f"joint has shape {joint.shape}: it should be (X, Y).")
    _require_distributions("joint", joint.ravel())
    root_x, root_y = np.sqrt(joint.sum(axis=1)), np.sqrt(joint.sum(axis=0))
    xs, ys = root_x > 0, root_y > 0
    root_x, root_y = root_x[xs, None], root_y[ys, None]
    # Doubling the top mode keeps it apart from other singular values of 1, and from a null space.
    raised = joint[np.ix_(xs, ys)] / root_x / root_y.T + root_x * root_y.T
    left, sigma, right = np.linalg.svd(raised, full_matrices=False)
    left *= (signs := column_signs(left))
    f, g = np.zeros((len(xs), len(sigma) - 1)), np.zeros((len(ys), len(sigma) - 1))
    f[xs], g[ys] = left[:, 1:] / root_x, (right.T * signs)[:, 1:] / root_y
    return Modes(np.minimum(sigma[1:], 1), f, g)


def epsilon(prior: Floats, emission: Floats) -> float:
    """The least ε for which a state and one reading are ε-dependent (Definition 2.3).

    ε² is the χ² divergence of their joint distribution from independence, and the mean of ‖φ‖².

    >>> round(epsilon([0.5, 0.5], [[0.6, 0.4], [0.4, 0.6]]), 12)
    0.2
    """
    _require_distributions("prior", np.asarray(prior, float))
    _require_distributions("each row of emission", np.asarray(emission, float))
    return float(np.linalg.norm(cdm(prior, emission)))


def column_signs(vectors: Floats) -> Floats:
    """The ±1 that makes each column's largest entry positive; the first of them, if several are as large."""
    sizes = np.abs(vectors)
    leading = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=0), axis=0)
    return np.sign(vectors[leading, np.arange(vectors.shape[1])])


def _inverse_root(probabilities: Floats) -> Floats:
    return np.divide(1, np.sqrt(probabilities), out=np.zeros(probabilities.shape), where=probabilities > 0)


def _require_distributions(name: str, rows: Floats) -> None:
    if not ((rows >= 0).all() and (np.abs(rows.sum(axis=-1) - 1) <= _SUM_TOLERANCE).all()):
        raise InputError(f"{name} should hold probabilities that sum to 1.")
