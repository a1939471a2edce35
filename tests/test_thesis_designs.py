"""What the link designs promise, on ordinary and awkward chains."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.thesis_chains import (
    AWKWARD,
    DESIGNS,
    estimates,
    literal_transfers,
    product,
    random_chain,
    random_phis,
    stationary,
)
from wsn_sim.errors import InputError
from wsn_sim.inference import Chain
from wsn_sim.inference.designs import design_link, weight_matrix
from wsn_sim.inference.revision import LinearRecursion
from wsn_sim.inference.trade_off import trade_off
from wsn_sim.models.generators import thesis

KINDS = ["stationary", "unsettled", "varying"]
CHAINS = AWKWARD | {kind: random_chain(0, 5, kind) for kind in KINDS}
every_design = pytest.mark.parametrize("design", DESIGNS)
every_target = pytest.mark.parametrize("target", ["predict", "filter"])
every_chain = pytest.mark.parametrize("name", CHAINS)


def error_of(bases, transfers, gamma):
    """Σ γ[t] ‖Φ(t←j) (I − V[j] V[j]ᵀ)‖², straight from its definition."""
    left_out = [np.eye(len(v)) - v @ v.T for v in bases]
    pairs = [(t, j) for t in range(len(gamma)) for j in range(t + 1)]
    return sum(gamma[t] * np.sum((product(transfers[j : t + 1]) @ left_out[j]) ** 2) for t, j in pairs)


def unconstrained(chain, phis, target, memory=True):
    m, rows = np.zeros(chain.states), []
    for b, phi in zip(literal_transfers(chain, len(phis)), phis, strict=True):
        now = memory * m + phi
        m = b @ now
        rows.append(now if target == "filter" else m)
    return np.array(rows)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"design": "single-index", "horizon": 2}, 150),
        ({"design": "multi-index", "horizon": 3, "weights": [0, 0.5, 0.5]}, 150),
        ({"design": "single-step"}, 146),
        ({"design": "multi-step", "horizon": 10}, 150),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_link_sizes_on_the_thesis_model(options, size, seed):
    chain = stationary(thesis(np.random.default_rng(seed), symbols=2)[0])
    assert abs(design_link(chain, matrix="dtm", epochs=1000, **options).min_rank(5) - size) <= 1


@settings(derandomize=True, deadline=None, database=None, max_examples=120)
@given(st.integers(0, 9999), st.sampled_from(DESIGNS), st.sampled_from(["cdm", "dtm"]), st.data())
def test_error_is_its_definition_and_no_random_h_does_better(seed, design, matrix, data):
    rng, states, horizon = (
        np.random.default_rng(seed),
        data.draw(st.integers(2, 6)),
        data.draw(st.integers(1, 4)),
    )
    sparse = rng.random((horizon + 1, states, states)) ** 4 * (
        rng.random((horizon + 1, states, states)) < 0.6
    )
    sparse[sparse.sum(axis=2) == 0] = 1
    sparse /= sparse.sum(axis=2, keepdims=True)
    chain = Chain.of(sparse[0, 0], sparse[1:])
    options = {"design": design, "horizon": horizon, "weights": rng.random(horizon), "matrix": matrix}
    link = design_link(chain, epochs=1, **options)
    transfers, numbers = (
        literal_transfers(chain, horizon, matrix),
        link.basis_numbers(np.arange(link.horizon)),
    )
    assert (np.diff(link.error_by_rank) <= 0).all()
    for rank, error in enumerate(link.error_by_rank):
        ours = [link.basis(number)[:, :rank] for number in numbers]
        assert error_of(ours, transfers, link.gamma) == pytest.approx(error, abs=1e-10)
        assert link.gamma @ link.prediction_errors(rank) == pytest.approx(error, abs=1e-10)
        for spread in (0.05, 100):
            noise = spread * rng.standard_normal((link.horizon, states, rank))
            rivals = [np.linalg.qr(v + noise[number])[0] for v, number in zip(ours, numbers, strict=True)]
            assert error_of(rivals, transfers, link.gamma) >= error - 1e-10


@every_design
@pytest.mark.parametrize(("matrix", "rank"), [("dtm", 3), ("cdm", 2)])
def test_a_singular_chain_has_no_error_at_its_matrixs_rank(design, matrix, rank):
    rng = np.random.default_rng(0)
    chain = stationary(rng.dirichlet(np.full(3, 0.3), 8) @ rng.dirichlet(np.full(8, 0.3), 3))
    link = design_link(chain, design=design, horizon=3, matrix=matrix, epochs=9)
    assert link.min_rank(0) == rank
    assert (np.diff(link.error_by_rank[: rank + 1]) < 0).all()
    phis = random_phis(chain, 9)
    assert_allclose(
        estimates(link, rank, phis), unconstrained(chain, phis, "predict", link.memory), atol=1e-9
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_of_section_3_1_2(seed):
    chain, horizon = random_chain(seed, 8), 6
    s = np.linalg.svd(literal_transfers(chain, 1)[0], compute_uv=False)
    errors = design_link(chain, design="single-index", horizon=horizon, matrix="dtm", epochs=6).error_by_rank
    bounds = np.array([np.sum(s[1] ** (2 * np.arange(horizon))) * np.sum(s[r:] ** 2) for r in range(9)])
    assert (errors[1:] <= bounds[1:] + 1e-12).all()
    assert errors[0] > bounds[0]  # the top mode never decays


@every_design
@pytest.mark.parametrize("kind", KINDS)
def test_spherical_phi_has_the_design_error_as_its_mean_squared_error(design, kind):
    chain, rank, radius = random_chain(1, 6, kind), 3, 0.3
    link = design_link(chain, design=design, horizon=3, weights=[1, 2, 3], matrix="dtm", epochs=1)
    phis = np.random.default_rng(0).standard_normal((link.horizon, 6, 40_000))
    phis *= radius / np.linalg.norm(phis, axis=1, keepdims=True)
    hs, gs, fs = (np.broadcast_to(a, (link.horizon, *a.shape[-2:])) for a in link.matrices(rank))
    exact, ours, squared_error = np.zeros_like(phis[0]), np.zeros_like(phis[0]), 0
    for t, b in enumerate(literal_transfers(chain, link.horizon)):
        exact, ours = b @ (exact + phis[t]), fs[t] @ ours + gs[t] @ hs[t] @ phis[t]
        squared_error += link.gamma[t] * np.sum((exact - ours) ** 2, axis=0).mean()
    assert squared_error == pytest.approx(link.error_by_rank[rank] * radius**2 / 6, rel=0.01)


@every_design
@every_target
@every_chain
def test_the_last_direction_of_the_cdm_is_spare(design, target, name):
    chain, epochs = CHAINS[name], 14
    link = design_link(chain, design=design, horizon=3, target=target, epochs=epochs)
    for number, p in zip(link.basis_numbers(np.arange(epochs)), chain.marginals(epochs), strict=False):
        basis = link.basis(number)
        assert_allclose(basis.T @ basis, np.eye(chain.states), atol=1e-12)
        if link.index_specific or chain.is_stationary:
            assert_allclose(basis[:, -1], np.sqrt(p), atol=1e-9)
    # One H cannot leave out the √p of every epoch when p moves.
    full = chain.states - (link.index_specific or chain.is_stationary)
    phis = random_phis(chain, epochs)
    assert link.error_by_rank[full] == 0
    assert_allclose(estimates(link, full, phis), unconstrained(chain, phis, target, link.memory), atol=1e-9)


@every_design
@every_target
@pytest.mark.parametrize("matrix", ["cdm", "dtm"])
@pytest.mark.parametrize("name", [*KINDS, "absorbing", "periodic, unsettled", "singular"])
def test_the_streaming_server_is_the_literal_recursion(design, target, matrix, name):
    chain, epochs, rank = CHAINS[name], 15, 2
    link = design_link(chain, design=design, horizon=4, matrix=matrix, target=target, epochs=epochs)
    phis, p = random_phis(chain, epochs), chain.marginals(epochs)
    bases = np.array([link.basis(number)[:, :rank] for number in link.basis_numbers(np.arange(epochs))])
    shifts = np.sqrt(p[:-1]) * np.einsum("tsr,tqr,tq->ts", bases, bases, phis)
    if matrix == "cdm":  # which passes nothing along √p
        shifts -= p[:-1] * shifts.sum(axis=1, keepdims=True)
    filtered, predicted, _ = LinearRecursion(chain, memory=link.memory).feed(shifts)
    streamed, roots = (filtered, np.sqrt(p[:-1])) if target == "filter" else (predicted, np.sqrt(p[1:]))
    assert_allclose(streamed, roots * estimates(link, rank, phis), atol=1e-12)


@every_design
@every_target
def test_the_dtm_needs_one_more_number_than_the_cdm(design, target):
    chain = random_chain(2, 6)
    options = {"design": design, "horizon": 3, "target": target, "epochs": 6}
    dtm, cdm = design_link(chain, matrix="dtm", **options), design_link(chain, **options)
    phis = random_phis(chain, 6)
    assert_allclose(dtm.error_by_rank[1:], cdm.error_by_rank[:-1], atol=1e-12)
    assert_allclose(estimates(dtm, 3, phis), estimates(cdm, 2, phis), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"design": "single-step", "target": "filter"},
        {"design": "single-index", "horizon": 2, "target": "filter"},
        {"design": "multi-index", "horizon": 2, "weights": [1, 0]},
    ],
)
def test_where_w_has_no_preference_the_next_step_decides(options):
    chain = random_chain(3, 6)
    link = design_link(chain, epochs=2, **options)
    right_vectors = np.linalg.svd(literal_transfers(chain, 1, "cdm")[0])[2]
    overlaps = right_vectors @ link.basis(link.basis_numbers(np.array([1]))[0])
    assert_allclose(np.abs(overlaps), np.eye(6), atol=1e-9)


def test_rounding_does_not_change_the_basis_of_a_chain_full_of_ties():
    transition = 0.5 * np.eye(6) + 0.5 / 6
    nudged = transition * (1 + 2e-16 * np.random.default_rng(0).integers(-1, 2, (6, 6)))
    first, second = (design_link(Chain.of(np.full(6, 1 / 6), p), epochs=9) for p in (transition, nudged))
    assert_allclose(first.basis(0), second.basis(0), atol=1e-9)


@every_design
@every_target
def test_one_matrix_repeated_designs_like_the_fixed_chain(design, target):
    fixed = random_chain(4, 5)
    repeated = Chain.of(fixed.initial, np.tile(fixed.transitions, (30, 1, 1)))
    a, b = (design_link(c, design=design, horizon=12, target=target, epochs=40) for c in (fixed, repeated))
    assert_allclose(a.error_by_rank, b.error_by_rank, atol=1e-11)
    assert_allclose(a.basis(0), b.basis(0), atol=1e-7)


@every_design
@pytest.mark.parametrize("name", ["unsettled", "varying", "periodic, unsettled", "absorbing"])
def test_error_is_the_mean_over_the_runs_horizons(design, name):
    chain, epochs = CHAINS[name], 1500
    link = design_link(chain, design=design, horizon=3, epochs=epochs)
    transfers = literal_transfers(chain, epochs, "cdm").reshape(-1, link.horizon, chain.states, chain.states)
    numbers = link.basis_numbers(np.arange(epochs)).reshape(-1, link.horizon)
    errors = [
        error_of([link.basis(number)[:, :1] for number in row], b, link.gamma)
        for row, b in zip(numbers, transfers, strict=True)
    ]
    assert not link.sampled
    assert link.error_by_rank[1] == pytest.approx(np.mean(errors), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "most"), [("stationary", 3), ("periodic, unsettled", 12), ("unsettled", 90)]
)
def test_a_long_run_needs_few_bases(name, most):
    link = design_link(CHAINS[name], design="multi-index", horizon=3, weights=[0, 1, 3], epochs=10**12)
    assert len(np.unique(link.basis_numbers(np.r_[0:3000, 10**12 - 3000 : 10**12]))) <= most


def test_a_schedule_that_never_settles_is_sampled_fairly():
    rng = np.random.default_rng(0)
    quick, slow = rng.dirichlet(np.ones(4), 4), 0.9 * np.eye(4) + 0.1 * rng.dirichlet(np.ones(4), 4)
    schedule = (rng.random(40_000) < np.linspace(0, 1, 40_000)).astype(int)
    chain = Chain(np.full(4, 0.25), np.array([quick, slow]), schedule)
    link = design_link(chain, design="single-step", matrix="dtm", epochs=40_000)
    p = chain.marginals(40_000)
    exact = np.mean(np.sum(p[:-1, :, None] * chain.transitions[schedule] ** 2 / p[1:, None], axis=(1, 2)))
    assert link.sampled
    assert link.error_by_rank[0] == pytest.approx(exact, rel=0.02)


def test_a_long_horizon_builds_no_stacked_matrix():
    chain, horizon = random_chain(0, 100, steps=1), 400
    tracemalloc.start()
    design_link(chain, horizon=horizon, epochs=horizon).basis(0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < horizon * chain.transitions.nbytes / 10


@every_target
@every_chain
def test_the_weight_matrix_prices_an_error_in_log_likelihood(target, name):
    chain, rng = CHAINS[name], np.random.default_rng(0)
    prior, error = rng.dirichlet(np.ones(chain.states)), rng.standard_normal(chain.states)
    p, b, lag = chain.marginals(6), literal_transfers(chain, 6), int(target == "filter")
    cost = 0
    for j in range(6):
        phi = np.sqrt(p[j]) * (error - p[j] @ error)
        cost += sum(np.sum((product(b[j : t + 1 - lag]) @ phi) ** 2) for t in range(j, j // 3 * 3 + 3)) / 6
    weight = weight_matrix(chain, horizon=3, target=target, epochs=6, prior=prior)
    phi = np.sqrt(prior) * (error - prior @ error)
    assert phi @ weight @ phi == pytest.approx(cost, abs=1e-10)
    assert_allclose(weight @ np.sqrt(prior), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": "multistep"}, "Did you mean 'multi-step'"),
        ({"matrix": "svd"}, "one of cdm, dtm"),
        ({"horizon": 0}, "horizon is 0"),
        ({"weights": [1, 2]}, "2 values and horizon is 10"),
        ({"horizon": 2, "weights": [0, 0]}, "not all zero"),
        ({"horizon": 2, "weights": [2, -1]}, "0 or more"),
        ({"horizon": 2, "weights": [1, np.nan]}, "finite"),
        ({"design": "single-index", "horizon": 10**12}, "horizon is 1000000000000"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        design_link(CHAINS["stationary"], epochs=10, **options)


@pytest.mark.parametrize("design", ["multi-index", "multi-step"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_gamma_is_best_for_its_own_weighted_sum(design, kind):
    options = {"horizon": 4, "design": design, "epochs": 8}
    gamma, earlier, later = trade_off(CHAINS[kind], (1, 3), 2, np.linspace(0, 1, 6), **options)
    assert (np.diff(earlier) < 0).all()
    assert (np.diff(later) > 0).all()
    for share in gamma:
        link = design_link(CHAINS[kind], weights=[0, share, 0, 1 - share], **options)
        assert np.min(share * earlier + (1 - share) * later) == pytest.approx(link.error_by_rank[2])
