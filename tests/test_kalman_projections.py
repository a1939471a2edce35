import numpy as np
import pytest
from scipy.linalg import block_diag, solve_discrete_are

from tests.linear_rig import random_model, sample
from wsn_sim.inference.gaussian import LinearSensors, LinearSystem, kalman_filter, kl_divergence
from wsn_sim.inference.gaussian.projections import ProjectionProblem, principal_components, projected


def problem_of(system, sensors, predicts=False):
    unheard = kalman_filter(system, sensors, np.full((200, *sensors.noise.shape[:2]), np.nan))
    return ProjectionProblem(system, sensors, unheard.covariances.mean(axis=0), predicts)


def entropy_by_scipy(system, sensors, predicts):
    design = sensors.measurement.reshape(-1, system.states)
    noise = block_diag(*sensors.noise)
    steady = solve_discrete_are(system.dynamics.T, design.T, system.process_noise, noise)
    if not predicts:
        steady -= steady @ design.T @ np.linalg.solve(design @ steady @ design.T + noise, design @ steady)
    return np.linalg.slogdet(steady)[1] / 2


def measured_kl(system, sensors, projections, values):
    exact = kalman_filter(system, sensors, values)
    sent = np.einsum("krm,tkm->tkr", projections, values)
    server = kalman_filter(system, projected(sensors, projections), sent)
    return kl_divergence(exact, server, system.typical_variances).mean()


@pytest.mark.parametrize("seed", range(6))
def test_neither_random_directions_nor_principal_components_do_better(seed):
    rng = np.random.default_rng(seed)
    count, rank, predicts = 1 + seed % 3, 1 + seed // 3, seed % 2 == 1
    system, sensors = random_model(rng, 5, count, 4, radius=(0.9, 1.02)[seed % 2])
    problem = problem_of(system, sensors, predicts)
    best = problem.best(rank, rng)
    rivals = [
        principal_components(sensors, problem.state_covariance, rank),
        *rng.standard_normal((60, *best.shape)),
        *(best + 0.02 * rng.standard_normal((20, *best.shape))),
    ]
    ours = entropy_by_scipy(system, projected(sensors, best), predicts)
    assert ours < min(entropy_by_scipy(system, projected(sensors, rival), predicts) for rival in rivals)
    assert problem.loss(best) == pytest.approx(ours - entropy_by_scipy(system, sensors, predicts), abs=1e-5)


def test_the_predicted_loss_is_the_kl_of_a_run():
    rng = np.random.default_rng(0)
    system, sensors = random_model(rng, 4, 2, 3)
    problem = problem_of(system, sensors)
    best = problem.best(1, rng)
    values = sample(rng, system, sensors, 40_000)[1]
    assert measured_kl(system, sensors, best, values) == pytest.approx(problem.loss(best), rel=0.03)


@pytest.mark.parametrize("rank", [2, 3, 5])
def test_as_many_numbers_as_states_lose_nothing(rank):
    rng = np.random.default_rng(rank)
    system, sensors = random_model(rng, 2, 3, 5)
    best = problem_of(system, sensors).best(rank, rng)
    assert measured_kl(system, sensors, best, sample(rng, system, sensors, 100)[1]) < 1e-13


def test_sensors_that_are_alike_share_out_the_states():
    system = LinearSystem(np.diag([0.99, 0.98]), np.eye(2), np.zeros(2), np.eye(2))
    sensors = LinearSensors(np.tile(np.eye(2), (2, 1, 1)), np.tile(np.eye(2), (2, 1, 1)))
    best = problem_of(system, sensors).best(1, np.random.default_rng(0))[:, 0]
    best /= np.linalg.norm(best, axis=1, keepdims=True)
    assert abs(best[0] @ best[1]) < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_designs_exist_for_singular_unstable_and_blind_models(seed):
    rng = np.random.default_rng(seed)
    system, sensors = random_model(rng, 4, 2, 3, (1.0, 1.3)[seed % 2], seed % 3, process_rank=seed % 4)
    sensors.measurement[seed % 2 :] *= seed > 1
    problem = problem_of(system, sensors)
    best = problem.for_quantising(problem.best(2, rng))
    assert np.isfinite(best).all()
    assert np.isfinite(measured_kl(system, sensors, best, sample(rng, system, sensors, 50)[1]))


def test_numbers_for_a_quantiser_cost_the_same_for_the_same_error():
    rng = np.random.default_rng(0)
    problem = problem_of(*random_model(rng, 4, 2, 4))
    best = problem.best(3, rng)
    mixed = problem.for_quantising(best)
    assert problem.loss(mixed) == pytest.approx(problem.loss(best), abs=1e-9)
    for added in 1e-5 * np.eye(6).reshape(6, 2, 3):
        assert problem.loss(mixed, added) - problem.loss(mixed) == pytest.approx(0.5e-5, rel=0.02)
