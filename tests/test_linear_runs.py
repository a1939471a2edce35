"""Linear dynamical systems through the whole product."""

import json

import numpy as np
import pytest

import wsn_sim
from tests.linear_rig import by_statsmodels, random_model, sample
from wsn_sim.server import NetworkDesign, Server, read_frames

TARGET = {"generator": "moving_target", "sensors": 4}
# A level that changes slowly beside its readings' noise.
SLOW = {
    "dynamics": [[0.999]],
    "process_noise": [[0.002]],
    "measurement": [[1]],
    "measurement_noise": [[1]],
    "sensors": 4,
}


def typed(system, sensors):
    return {
        "dynamics": system.dynamics,
        "process_noise": system.process_noise,
        "initial_mean": system.initial_mean,
        "initial_covariance": system.initial_covariance,
        "measurement": sensors.measurement,
        "measurement_noise": sensors.noise,
    }


def run(model, epochs=400, save_posteriors=False, **sections):
    scenario = wsn_sim.Scenario(model=model, epochs=epochs, **{"target": "filter"} | sections)
    return wsn_sim.run(scenario, save_posteriors=save_posteriors)


@pytest.mark.parametrize("target", ["filter", "predict"])
@pytest.mark.parametrize("encoder", [{"scheme": "raw"}, {"scheme": "weighted", "rank": 3}])
def test_a_replay_at_64_bits_matches_statsmodels(tmp_path, encoder, target):
    rng = np.random.default_rng(0)
    system, sensors = random_model(rng, 4, 2, 3)
    states, values = sample(rng, system, sensors, 200, missing=0.3)
    np.savez(tmp_path / "model.npz", **typed(system, sensors))
    np.savez(tmp_path / "seen.npz", values=values, states=states)
    model = {"file": tmp_path / "model.npz", "observations": tmp_path / "seen.npz"}
    result = run(model, None, True, encoder=encoder | {"bits_per_value": 64}, target=target)
    peer = by_statsmodels(system, sensors, values)
    means, covariances = peer.filtered_state.T, peer.filtered_state_cov.T
    errors = means - states
    if target == "predict":
        means, covariances = peer.predicted_state.T[1:], peer.predicted_state_cov.T[1:]
        errors = means[:-1] - states[1:]
    for who in ("exact", "server"):
        np.testing.assert_allclose(result.posteriors[f"{who}_mean"], means, atol=1e-9)
        np.testing.assert_allclose(result.posteriors[f"{who}_covariance"], covariances, atol=1e-9)
    np.testing.assert_allclose(result.posteriors["smoothed_mean"], peer.smoothed_state.T, atol=1e-9)
    assert result["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    assert result["message_bits"] == 3 * 64
    assert not result["notes"]


def test_as_many_numbers_as_states_are_exact_with_readings_missing():
    system, sensors = random_model(np.random.default_rng(0), 2, 2, 5)
    model = typed(system, sensors) | {"missing": 0.3}
    result = run(model, encoder={"rank": 2, "bits_per_value": 64})
    assert result["kl_mean"] < 1e-12
    assert result["message_bits"] == 2 * 64 + 5


@pytest.mark.parametrize("missing", [0, 0.2])
def test_more_bits_lose_less_and_the_server_knows_its_error(missing):
    losses = []
    for bits in (4, 8, 16, 32):
        result = run(TARGET | {"missing": missing}, 2000, True, encoder={"bits": bits})
        assert result["message_bits"] <= bits
        losses.append(result["information_lost"])
        found = result.posteriors
        errors = (found["states"] - found["server_mean"])[..., None]
        assert 0.6 < (errors * np.linalg.solve(found["server_covariance"], errors)).mean() < 1.5
    assert losses == sorted(losses, reverse=True)
    assert losses[0] < 0.5 and losses[2] < 0.02


def test_a_late_message_counts_at_its_own_epoch():
    rng = np.random.default_rng(0)
    system, sensors = random_model(rng, 3, 2, 2)
    encoder = {"scheme": "raw", "bits_per_value": 64}
    result = run(
        typed(system, sensors), 50, True, encoder=encoder, network={"radio": "link", "delay": "2.5 s"}
    )
    found = result.posteriors
    two_steps = system.dynamics @ system.dynamics
    np.testing.assert_allclose(found["server_mean"][2:], found["exact_mean"][:-2] @ two_steps.T, atol=1e-9)


def test_the_design_gives_the_error_that_a_run_has(tmp_path):
    scenario = wsn_sim.Scenario(model=TARGET, epochs=8000, encoder={"rank": 1})
    design = wsn_sim.design(scenario, tmp_path / "design", max_error=0.2)
    summary = design.summary
    result = wsn_sim.run(scenario)
    assert summary["error_by_rank"][1] == pytest.approx(result["kl_mean"], rel=0.15)
    assert summary["error_by_rank"][0] == pytest.approx(result["kl_prior"], rel=0.1)
    for rank in (1, 2):
        rivals = summary["principal_error_by_rank"][rank], summary["random_error_by_rank"][rank]
        assert summary["error_by_rank"][rank] < min(rivals)
    assert summary["error_by_rank"][summary["rank"]] <= 0.2 < summary["error_by_rank"][summary["rank"] - 1]
    assert np.load(tmp_path / "design/design.npz")["H"].shape == (4, summary["rank"], 3)
    assert "Principal components" in (tmp_path / "design/report.html").read_text(encoding="utf-8")


def test_triggered_beats_sending_in_turns_within_the_same_cap():
    in_turns, triggered, chosen = (
        run(SLOW, 4000, encoder={"scheme": scheme, "send_fraction": 0.1})
        for scheme in ("raw", "triggered", "auto")
    )
    assert max(in_turns["frame_share"], triggered["frame_share"]) <= 0.1
    assert triggered["information_lost"] < in_turns["information_lost"] / 4
    assert chosen["about"]["schemes_chosen"] == {"triggered": 4}


def test_single_nodes_have_their_own_settings():
    nodes = {"a": {"off": True}, "b": {"bits": 5, "every": 4}, "c": {"threshold": 50, "heartbeat": "10 s"}}
    result = run(TARGET | {"sensor_names": list("abcd")}, encoder={"nodes": nodes})
    sensors = result.nodes.head(4)
    assert sensors["scheme"].to_list() == ["off", "weighted", "triggered", "raw"]
    assert sensors["messages_offered"].to_list() == pytest.approx([0, 100, 40, 400], abs=2)
    assert 0.02 < result["information_lost"] < 0.2


@pytest.mark.parametrize("every", [1, 3])
def test_one_node_with_no_threshold_loses_only_what_it_does_not_sample(every):
    model = TARGET | {"sensors": 1}
    raw = run(model, encoder={"every": every})
    triggered = run(model, encoder={"every": every, "threshold": 0, "bits_per_value": 16})
    assert triggered["information_lost"] == pytest.approx(raw["information_lost"], abs=0.002)


def test_a_triggered_message_repairs_earlier_losses():
    encoder = {"scheme": "triggered", "send_fraction": 0.1}
    lossy = run(SLOW, 4000, encoder=encoder, network={"radio": "link", "loss": 0.2})
    assert lossy["delivery_ratio"] < 0.85
    assert lossy["kl_mean"] < 2.5 * run(SLOW, 4000, encoder=encoder)["kl_mean"]


def test_repeats_make_up_for_loss_where_news_is_rare():
    network = {"radio": "link", "loss": 0.3}
    once, twice = (
        run(SLOW, 4000, encoder={"threshold": 1, "repeats": repeats}, network=network) for repeats in (0, 1)
    )
    assert twice["frame_share"] > 1.5 * once["frame_share"]
    assert twice["kl_mean"] < 0.9 * once["kl_mean"]


def test_what_is_held_fades_in_an_outage_and_comes_back_after_it():
    result = run(
        TARGET,
        1500,
        True,
        encoder={"scheme": "triggered", "send_fraction": 0.3},
        network={"radio": "link"},
        faults={"outages": [{"start": "300 s", "duration": "800 s"}]},
    )
    kl, kl_prior = result.epochs["kl"].to_numpy(), result.epochs["kl_prior"].to_numpy()
    assert kl[300:1100].mean() < kl_prior[300:1100].mean()
    assert result.posteriors["server_covariance"][1099, 0, 0] == pytest.approx(30**2, rel=0.05)
    assert kl[1130:].mean() < 1.5 * kl[:300].mean()


def test_the_rate_cap_holds_on_readings_much_livelier_than_the_model(tmp_path):
    walk = np.cumsum(0.3 * np.random.default_rng(0).standard_normal(3000))
    np.savez(tmp_path / "seen.npz", values=np.tile(3 * np.sin(walk)[:, None, None], (1, 4, 1)))
    model = SLOW | {"observations": tmp_path / "seen.npz"}
    assert (
        0.045
        < run(model, None, encoder={"scheme": "triggered", "send_fraction": 0.05})["frame_share"]
        < 0.053
    )


@pytest.mark.parametrize(
    "encoder",
    [
        {"bits": 12},
        {"scheme": "raw", "send_fraction": 0.5},
        {"scheme": "triggered", "send_fraction": 0.3},
        {"threshold": 0.3, "every": 3},
    ],
)
def test_the_saved_design_and_frames_give_the_posteriors_in_any_blocks(encoder):
    network = {
        "radio": "link",
        "layout": "grid",
        "range": "25 m",
        "relay": "pack",
        "batch": 3,
        "loss": 0.1,
        "delay": "0.4 s",
    }
    model = TARGET | {"missing": 0.1, "sensors": 8}
    scenario = wsn_sim.Scenario(model=model, epochs=200, encoder=encoder, network=network)
    result = wsn_sim.run(scenario, save_posteriors=True, save_frames=True)
    assert result["messages_late"] > 0 and result["messages_dropped"] > 0
    server = Server(NetworkDesign.load(result.folder / "network-design.npz"))
    server.receive(read_frames(result.folder / "frames.parquet"))
    means = np.concatenate([server.answer(count).estimate.beliefs.means for count in (1, 2, 90, 107)])
    np.testing.assert_allclose(means, result.posteriors["server_mean"], atol=1e-9)
    assert result.messages["hops"].max() > 1
    assert result["information_lost"] < 0.7


@pytest.mark.parametrize(
    "encoder", [{}, {"rank": 1}, {"bits": 6}, {"scheme": "triggered", "send_fraction": 0.2}]
)
@pytest.mark.parametrize(
    "changes", [{"radius": 1.02}, {"radius": 2.0}, {"noise_rank": 0}, {"noise_rank": 1, "process_rank": 0}]
)
def test_unstable_unobservable_and_singular_systems_stay_finite(changes, encoder):
    system, sensors = random_model(np.random.default_rng(0), 3, 2, 2, **changes)
    system.dynamics[:2, 2] = 0
    system.dynamics[2, 2] = changes.get("radius", 1)
    sensors.measurement[..., 2] = 0
    result = run(typed(system, sensors) | {"missing": 0.1}, 600, True, encoder=encoder)
    json.dumps(result.summary, allow_nan=False)
    assert all(np.isfinite(array).all() for array in result.posteriors.values())
    if not encoder:
        assert result["information_lost"] < 1e-6


def test_triggered_allows_for_a_lossy_link():
    """A server that took each lost message for a silence would do worse than one that heard nothing."""
    system, sensors = random_model(np.random.default_rng(1), 2, 2, 3, radius=0.5, noise_rank=1)
    lossy = {"radio": "link", "loss": 0.4}
    result = run(typed(system, sensors), 1000, encoder={"scheme": "triggered", "rank": 1}, network=lossy)
    assert result["information_lost"] < 0.7


def test_triggered_helps_on_average_where_only_the_start_is_random():
    system, sensors = random_model(np.random.default_rng(1), 4, 3, 2, radius=1.02, process_rank=0)
    encoder = {"scheme": "triggered", "send_fraction": 0.05}
    result = run(typed(system, sensors), 300, encoder=encoder, replications=6)
    assert result["information_lost"] < 0.5


def test_a_field_diffuses_over_the_deployment(tmp_path):
    scenario = wsn_sim.Scenario(
        model={"generator": "diffusion", "sensors": 9}, epochs=300, encoder={"bits": 6}
    )
    result = wsn_sim.run(scenario, tmp_path / "run", save_posteriors=True)
    assert result.posteriors["exact_covariance"].shape == (300, 9, 9)
    assert result["information_lost"] < 0.05
    assert result["prior_rmse"] > 2 * result["rmse"]
    assert "90% interval" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_names_may_be_bytes_and_a_recorded_gap_is_not_passed_over(tmp_path):
    one = np.ones((1, 1))
    names = ["café".encode()]
    arrays = {"dynamics": one / 2, "process_noise": one, "measurement": one, "measurement_noise": one}
    np.savez(tmp_path / "model.npz", sensor_names=names, **arrays)
    assert wsn_sim.run({"model": {"file": tmp_path / "model.npz"}}).nodes["name"][0] == "café"
    np.savez(tmp_path / "seen.npz", values=np.zeros((3, 1, 1)), steps=[1, 5, 1])
    with pytest.raises(wsn_sim.InputError, match="each epoch of a gap as NaN"):
        wsn_sim.run({"model": {"file": tmp_path / "model.npz", "observations": tmp_path / "seen.npz"}})


def test_compare_and_plan_take_linear_systems():
    scenario = wsn_sim.Scenario(model=SLOW, epochs=300, network={"radio": "link"})
    table = wsn_sim.compare(scenario, {"encoder.bits": [2, 6]}, jobs=1).table
    assert table["information_lost"][0] > 10 * table["information_lost"][1]
    plan = wsn_sim.plan(scenario, max_lost=0.2, minimize="bits", jobs=1)
    assert wsn_sim.run(plan.best)["payload_bits"] < 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dynamics": [[1.0]]}, "needs initial_mean and initial_covariance"),
        ({"dynamics": [[1.0, 0]]}, r"dynamics has shape \(1, 2\)"),
        ({"process_noise": [[-1.0]]}, "negative variance"),
        ({"process_noise": None}, "process_noise is missing"),
        ({"measurement": [[1], [1]], "measurement_noise": [[1, 2], [2, 1]]}, "negative eigenvalue"),
        ({"measurement": [[1], [1]], "measurement_noise": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"measurement": [[[1]], [[1]]]}, "2 sensors, and model.sensors is 4"),
        ({"initial": [1]}, "mix a linear system"),
        ({"window": 3}, "window does not apply"),
    ],
)
def test_bad_models_are_refused_with_the_cause(changes, cause):
    with pytest.raises(wsn_sim.InputError, match=cause):
        run(SLOW | changes)


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"encoder": {"scheme": "codebook"}}, "does not apply to a linear system"),
        ({"encoder": {"rank": 5}}, "only 4 states"),
        ({"encoder": {"scheme": "raw", "bits": 20}}, "take 96 bits, over the cap of 20"),
        (
            {
                "encoder": {"bits": 8},
                "network": {"radio": "link", "layout": "grid", "range": "25 m", "relay": "sum"},
            },
            "be added",
        ),
    ],
)
def test_schemes_that_do_not_apply_are_refused(sections, cause):
    with pytest.raises(wsn_sim.InputError, match=cause):
        run(TARGET | {"sensors": 8}, **sections)
