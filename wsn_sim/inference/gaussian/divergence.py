"""How far one normal belief is from another, and from the true state."""

import math

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import compiled, inner
from wsn_sim.inference.gaussian.loops import dot
from wsn_sim.inference.gaussian.system import Gaussians

# A belief that is certain of something would be infinitely far from any other. So each state's variance is
# raised by a share of its typical variance, and by a share of itself that covers its own rounding.
_BLUR_OF_TYPICAL = 1e-10
_BLUR_OF_OWN = 1e-12
_MEAN_ROUNDING = 1e-13  # two means that differ by this share of their size are the same


def kl_divergence(p: Gaussians, q: Gaussians, typical_variances: Floats) -> Floats:
    """KL(p ‖ q) in nats for each epoch (n,). It stays finite where a covariance is singular.

    With the covariances as P = L Lᵀ and Q = M Mᵀ, and d the difference of the means, it is
    ½ (‖M⁻¹ L‖² − D + ‖M⁻¹ d‖²) + Σ log(Mᵢᵢ / Lᵢᵢ). A direction that both are certain of adds nothing if they
    agree. One that only p is certain of adds about 11 nats.
    """
    states = len(typical_variances)
    divergences = np.empty(len(p.means))
    room = np.zeros((3, states, states))
    _kl_divergence(
        _locked(p), _locked(q), _BLUR_OF_TYPICAL * typical_variances, room[0], room[1], room[2], divergences
    )
    return divergences


def log_losses(beliefs: Gaussians, states: Floats, typical_variances: Floats) -> Floats:
    """Minus the log density (n,) that each epoch's belief gives to its true state (n, D)."""
    size = len(typical_variances)
    losses = np.empty(len(states))
    _log_losses(
        _locked(beliefs),
        kernel_input(states, float),
        _BLUR_OF_TYPICAL * typical_variances,
        np.zeros((size, size)),
        np.empty(size),
        losses,
    )
    return losses


def entropies(beliefs: Gaussians, typical_variances: Floats) -> Floats:
    """Each belief's entropy (n,), which is the log loss that it expects.

    If q is the exact belief given a part of p's evidence, the mean of KL(p ‖ q) is q's entropy less p's.
    """
    return log_losses(beliefs, beliefs.means, typical_variances) + len(typical_variances) / 2


def _locked(beliefs: Gaussians) -> Gaussians:
    return Gaussians._make(map(kernel_input, beliefs))


@compiled
def _kl_divergence(
    p: Gaussians, q: Gaussians, blur: Floats, p_root: Floats, q_root: Floats, room: Floats, out: Floats
) -> None:
    states = len(blur)
    of_covariances = 0.0
    for t in range(len(out)):
        p_is_new = _take_root(p.distinct_covariances, p.covariance_numbers, t, blur, p_root)
        q_is_new = _take_root(q.distinct_covariances, q.covariance_numbers, t, blur, q_root)
        if p_is_new or q_is_new:
            of_covariances = 0.0
            for column in range(states):
                for i in range(column, states):
                    room[column, i] = p_root[i, column]
                of_covariances += (_squared_distance(q_root, room[column], column) - 1) / 2
                of_covariances += math.log(q_root[column, column] / p_root[column, column])
        _difference(p.means[t], q.means[t], room[0])
        out[t] = max(of_covariances + _squared_distance(q_root, room[0], 0) / 2, 0.0)


@compiled
def _log_losses(
    beliefs: Gaussians, states: Floats, blur: Floats, root: Floats, room: Floats, out: Floats
) -> None:
    at_mean = 0.0
    for t in range(len(out)):
        if _take_root(beliefs.distinct_covariances, beliefs.covariance_numbers, t, blur, root):
            at_mean = 0.0
            for i in range(len(root)):
                at_mean += math.log(root[i, i] * math.sqrt(2 * math.pi))
        _difference(states[t], beliefs.means[t], room)
        out[t] = at_mean + _squared_distance(root, room, 0) / 2


@inner
def _take_root(covariances: Floats, numbers: Ints, t: int, blur: Floats, root: Floats) -> bool:
    """The Cholesky factor of epoch t's blurred covariance. False if `root` holds it from the epoch before."""
    if t > 0 and numbers[t] == numbers[t - 1]:
        return False
    covariance = covariances[numbers[t]]
    for i in range(len(root)):
        for j in range(i):
            root[i, j] = (covariance[i, j] - dot(root[i, :j], root[j, :j])) / root[j, j]
        left = covariance[i, i] - dot(root[i, :i], root[i, :i])
        root[i, i] = math.sqrt(abs(left) + blur[i] + _BLUR_OF_OWN * abs(covariance[i, i]))
    return True


@inner
def _difference(left: Floats, right: Floats, out: Floats) -> None:
    for i in range(len(out)):
        gap = left[i] - right[i]
        out[i] = gap if abs(gap) > _MEAN_ROUNDING * abs(left[i]) else 0.0


@inner
def _squared_distance(root: Floats, vector: Floats, first: int) -> float:
    """‖root⁻¹ vector‖², for a vector that counts as zero before `first`. The vector is overwritten."""
    total = 0.0
    for i in range(first, len(root)):
        vector[i] = (vector[i] - dot(root[i, first:i], vector[first:i])) / root[i, i]
        total += vector[i] ** 2
    return total
