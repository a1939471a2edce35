import numpy as np
import pytest
from scipy.linalg import block_diag, solve_discrete_lyapunov
from scipy.stats import multivariate_normal

from tests.linear_rig import by_statsmodels, covariance, random_model, sample
from wsn_sim.errors import InputError
from wsn_sim.inference.gaussian import (
    Gaussians,
    KalmanFilter,
    LinearSensors,
    LinearSystem,
    kalman_filter,
    kalman_smoother,
    kl_divergence,
    stationary_covariance,
)
from wsn_sim.inference.gaussian.divergence import log_losses
from wsn_sim.inference.gaussian.evidence import evidence_of
from wsn_sim.inference.revision import LateEvidence


def assert_same(beliefs, means, covariances, within=1e-9):
    np.testing.assert_allclose(beliefs.means, means, atol=within, rtol=0)
    np.testing.assert_allclose(beliefs.covariances, covariances, atol=within, rtol=0)


def assert_sound(beliefs):
    covariances = beliefs.distinct_covariances
    assert np.isfinite(beliefs.means).all() and np.isfinite(covariances).all()
    assert (covariances == covariances.mT).all()
    values = np.linalg.eigvalsh(covariances)
    assert (values[:, 0] >= -1e-12 * values[:, -1] - 1e-300).all()


def one(mean, covariance):
    return Gaussians(np.array([mean], float), np.array([covariance], float), np.zeros(1, np.int64))


@pytest.mark.parametrize("missing", [0, 0.2, 0.9])
@pytest.mark.parametrize(
    ("states", "count", "readings", "changes"),
    [
        (1, 1, 1, {}),
        (4, 4, 2, {}),
        (3, 30, 3, {}),
        (40, 2, 25, {}),
        (5, 2, 2, {"radius": 1.03}),
        (5, 2, 2, {"process_rank": 1}),
        (6, 1, 3, {"noise_rank": 1}),
        (4, 1, 2, {"process_rank": 0}),
    ],
)
def test_filter_and_smoother_match_statsmodels(states, count, readings, changes, missing):
    rng = np.random.default_rng(states)
    system, sensors = random_model(rng, states, count, readings, **changes)
    values = sample(rng, system, sensors, 150, missing)[1]
    peer = by_statsmodels(system, sensors, values)
    filtered = kalman_filter(system, sensors, values)
    assert_same(filtered, peer.filtered_state.T, peer.filtered_state_cov.T)
    assert_same(kalman_smoother(system, sensors, values), peer.smoothed_state.T, peer.smoothed_state_cov.T)
    predicted = kalman_filter(system, sensors, values, predicts=True)
    assert_same(predicted, peer.predicted_state.T[1:], peer.predicted_state_cov.T[1:])


def test_a_settled_filter_shares_covariances_and_notices_a_gap():
    rng = np.random.default_rng(0)
    system, sensors = random_model(rng, 4, 2, 2)
    values = sample(rng, system, sensors, 30_000)[1]
    values[10_000] = np.nan
    values[20_000:, 1] = np.nan
    peer = by_statsmodels(system, sensors, values)
    filtered = kalman_filter(system, sensors, values)
    assert len(filtered.distinct_covariances) < 500
    assert_same(filtered, peer.filtered_state.T, peer.filtered_state_cov.T)


@pytest.mark.parametrize("seed", range(12))
def test_singular_models_match_conditioning_the_joint_distribution(seed):
    """statsmodels cannot take readings that repeat each other without noise. A pseudo-inverse can."""
    rng = np.random.default_rng(seed)
    epochs, states = 5, 3
    system, sensors = random_model(rng, states, 2, 3, noise_rank=seed % 3, process_rank=seed // 3)
    values = sample(rng, system, sensors, epochs, 0.4)[1]
    powers = [np.linalg.matrix_power(system.dynamics, t) for t in range(epochs)]
    spread = np.block([[powers[t - s] * (s <= t) for s in range(epochs)] for t in range(epochs)])
    prior = spread @ block_diag(system.initial_covariance, *[system.process_noise] * (epochs - 1)) @ spread.T
    mean = spread[:, :states] @ system.initial_mean
    seen = ~np.isnan(values.ravel())
    design = np.kron(np.eye(epochs), sensors.measurement.reshape(-1, states))[seen]
    noise = block_diag(*list(sensors.noise) * epochs)[seen][:, seen]
    gain = prior @ design.T @ np.linalg.pinv(design @ prior @ design.T + noise, 1e-11, hermitian=True)
    joint = (prior - gain @ design @ prior).reshape(epochs, states, epochs, states)
    means = (mean + gain @ (values.ravel()[seen] - design @ mean)).reshape(epochs, states)
    smoothed = kalman_smoother(system, sensors, values)
    assert_same(smoothed, means, np.einsum("titj->tij", joint), within=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_late_evidence_counts_at_its_own_epoch_from_when_it_is_known(seed):
    rng = np.random.default_rng(seed)
    epochs, history = 90, 4
    system, sensors = random_model(rng, 3, 3, 2, radius=0.5)
    values = sample(rng, system, sensors, epochs, 0.1 * (seed % 2))[1]
    rows = evidence_of(sensors, values)
    delays = rng.integers(0, history + 1, (epochs, 3)) * (rng.random((epochs, 3)) < 0.5**seed)
    late_epochs, late_sensors = np.nonzero(delays)
    known_at = late_epochs + delays[late_epochs, late_sensors]
    late_rows = rows[late_epochs] * (np.arange(3) == late_sensors[:, None])[..., None, None]
    stream = KalmanFilter(system, 6, history)
    for block in np.split(np.arange(epochs), [1, 30, 33]):
        due = np.flatnonzero(np.isin(known_at, block))
        due = due[np.argsort(known_at[due])]
        on_time = rows[block] * (delays[block] == 0)[..., None, None]
        answers = stream.feed(on_time, LateEvidence(known_at[due], late_epochs[due], late_rows[due]))
        for row, now in enumerate(block):
            has_arrived = np.arange(epochs)[:, None] + delays <= now
            afresh = kalman_filter(
                system, sensors, np.where(has_arrived[..., None], values, np.nan)[: now + 1]
            )
            np.testing.assert_allclose(answers.means[row], afresh.means[-1], atol=1e-11)
            np.testing.assert_allclose(answers.covariances[row], afresh.covariances[-1], atol=1e-11)


def test_evidence_from_before_the_history_is_refused():
    system, _ = random_model(np.random.default_rng(0), 2, 1, 1)
    late = LateEvidence(np.array([5]), np.array([1]), np.ones((1, 1, 4)))
    with pytest.raises(ValueError, match="history"):
        KalmanFilter(system, 1, history=3).feed(np.zeros((6, 1, 4)), late)


@pytest.mark.parametrize(
    ("values", "cause"), [(np.zeros((3, 2)), "shape"), (np.full((3, 1, 1), np.inf), "NaN")]
)
def test_bad_readings_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        kalman_filter(*random_model(np.random.default_rng(0), 2, 1, 1), values)


def test_an_unseen_unstable_state_spoils_no_other_in_a_million_steps():
    rng = np.random.default_rng(0)
    seen, gauge = random_model(rng, 2, 1, 1)
    dynamics = block_diag(seen.dynamics, 1.5)
    dynamics[2, :2] = 1
    system = LinearSystem(
        dynamics,
        block_diag(seen.process_noise, 1),
        np.r_[seen.initial_mean, 1],
        block_diag(seen.initial_covariance, 1),
    )
    sensors = gauge._replace(measurement=np.pad(gauge.measurement, ((0, 0), (0, 0), (0, 1))))
    values = sample(rng, seen, gauge, 1_000_000, 0.2)[1]
    whole = kalman_filter(system, sensors, values)
    part = kalman_filter(seen, gauge, values)
    assert np.isfinite(whole.means).all() and np.isfinite(whole.distinct_covariances).all()
    assert np.abs(whole.means[:, :2] - part.means).max() < 1e-9
    assert np.abs(whole.variances[:, :2] - part.variances).max() < 1e-9


@pytest.mark.parametrize("seed", range(48))
def test_hard_systems_stay_finite_symmetric_and_positive(seed):
    rng = np.random.default_rng(seed)
    radius = (0.9, 1.0, 1.1, 3.0)[seed % 4]
    system, sensors = random_model(rng, 4, 2, 2, radius, noise_rank=seed % 3, process_rank=seed % 5)
    if seed % 16 >= 8:
        # No sensor sees the fastest mode, which lies along no axis.
        values, vectors = np.linalg.eig(system.dynamics)
        fastest = vectors[:, np.abs(values).argmax()]
        unseen = np.c_[fastest.real, fastest.imag]
        sensors = sensors._replace(
            measurement=sensors.measurement @ (np.eye(4) - unseen @ np.linalg.pinv(unseen))
        )
    values = sample(rng, system, sensors, 5000, 0.3)[1]
    values[1000:3000] = np.nan
    filtered = kalman_filter(system, sensors, values)
    assert_sound(filtered)
    assert_sound(kalman_smoother(system, sensors, values))
    unheard = kalman_filter(system, sensors, np.full_like(values, np.nan))
    assert np.isfinite(kl_divergence(filtered, unheard, system.typical_variances)).all()
    assert kl_divergence(filtered, filtered, system.typical_variances).max() < 1e-9


def test_an_unstable_filter_recovers_from_an_outage_that_outgrew_its_floats():
    rng = np.random.default_rng(1)
    system, sensors = random_model(rng, 3, 2, 2, radius=1.5)
    values = rng.standard_normal((1200, 2, 2))
    expected = kalman_filter(system, sensors, values)
    values[10:1000] = np.nan
    after = kalman_filter(system, sensors, values)
    np.testing.assert_allclose(after.means[-1], expected.means[-1], atol=1e-9)
    np.testing.assert_allclose(after.covariances[-1], expected.covariances[-1], atol=1e-9)


def test_kl_and_log_loss_match_their_closed_forms_in_any_units():
    rng = np.random.default_rng(0)
    p, q = covariance(rng, 5), covariance(rng, 5)
    gap = rng.standard_normal(5)
    ratio = np.linalg.solve(q, p)
    expected = (np.trace(ratio) - 5 + gap @ np.linalg.solve(q, gap) - np.linalg.slogdet(ratio)[1]) / 2
    for units in (np.ones(5), 10.0 ** np.array([-9, -3, 0, 4, 12])):
        scale = np.outer(units, units)
        found = kl_divergence(one(gap * units, p * scale), one(0 * gap, q * scale), units**2)
        assert found[0] == pytest.approx(expected, rel=1e-8)
    loss = log_losses(one(0 * gap, q), gap[None], np.ones(5))
    assert loss[0] == pytest.approx(-multivariate_normal(cov=q).logpdf(gap), rel=1e-8)


def test_kl_of_singular_beliefs_is_that_of_the_directions_that_vary():
    along = np.array([0.6, 0.8])
    line = np.outer(along, along)
    found = kl_divergence(one(along, line), one(0 * along, 4 * line), np.ones(2))
    assert found[0] == pytest.approx((1 / 4 - 1 + 1 / 4 + np.log(4)) / 2, abs=1e-3)
    assert 10 < kl_divergence(one(along, line), one(along, np.eye(2)), np.ones(2))[0] < 12


def test_the_stationary_covariance_exists_only_for_stable_systems():
    system, _ = random_model(np.random.default_rng(0), 6, 1, 1, radius=0.999)
    expected = solve_discrete_lyapunov(system.dynamics, system.process_noise)
    np.testing.assert_allclose(stationary_covariance(system.dynamics, system.process_noise), expected, 1e-9)
    assert stationary_covariance(np.array([[1.0, 1], [0, 1]]), np.eye(2)) is None
    assert stationary_covariance(np.array([[0.6, -0.8], [0.8, 0.6]]), np.eye(2)) is None


def test_a_quantisers_variance_counts_as_noise():
    rng = np.random.default_rng(0)
    system, sensors = random_model(rng, 3, 2, 3)
    values = sample(rng, system, sensors, 20, 0.2)[1]
    added = rng.random((2, 3))
    noisier = LinearSensors(sensors.measurement, sensors.noise + added[..., None] * np.eye(3))
    peer = by_statsmodels(system, noisier, values)
    found = KalmanFilter(system, 6).feed(evidence_of(sensors, values, added))
    assert_same(found, peer.filtered_state.T, peer.filtered_state_cov.T)
