import itertools
from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import wsn_sim
from tests.rig import dotted, figures, lost, prepared, random_model
from wsn_sim.inference import forward_filter
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.latencies import Latencies
from wsn_sim.simulation.world import World

MODEL = random_model()
SMALL = {"model": MODEL, "epochs": 120}
GRID = dotted(network__layout="grid", network__spacing="20 m", network__range="25 m")


def log_likelihoods(scenario):
    symbols = np.concatenate([block.readings for block in prepared(scenario).world.truth(0, 0)])
    emission = scenario["model"]["emission"]
    return np.log(emission[np.arange(len(emission))[:, None], :, symbols]).sum(axis=2)


def test_a_replay_matches_hmmlearn(tmp_path):
    model = random_model(sensors=1, window=1)
    peer = CategoricalHMM(5, n_features=6)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (
        np.full(5, 0.2),
        model["transition"],
        model["emission"][0],
    )
    symbols, states = peer.sample(200, random_state=1)
    np.savez(tmp_path / "log.npz", symbols=symbols[:, None], states=states)
    model |= {"initial": peer.startprob_, "observations": tmp_path / "log.npz"}
    result = wsn_sim.run({"model": model}, save_posteriors=True)
    predicted = np.array([peer.predict_proba(symbols[: t + 1])[-1] for t in range(200)]) @ peer.transmat_
    np.testing.assert_allclose(result.posteriors["server"], predicted, atol=1e-9)
    np.testing.assert_allclose(result.posteriors["smoothed"], peer.predict_proba(symbols), atol=1e-9)
    np.testing.assert_array_equal(result.posteriors["map_path"], peer.decode(symbols)[1])
    np.testing.assert_array_equal(result.posteriors["states"], states)
    assert result["accuracy"] == (predicted[:-1].argmax(axis=1) == states[1:]).mean()
    assert result["log_loss"] == pytest.approx(-np.log(predicted[np.arange(199), states[1:]]).mean())
    priors = np.array([peer.startprob_ @ np.linalg.matrix_power(peer.transmat_, t + 1) for t in range(200)])
    assert result["kl_prior"] == pytest.approx((predicted * np.log(predicted / priors)).sum(axis=1).mean())


def test_sampled_states_and_readings_follow_the_model():
    blocks = list(prepared(SMALL, epochs=40_000).world.truth(0, 0))
    states, symbols = (
        np.concatenate([getattr(block, name) for block in blocks]) for name in ("states", "readings")
    )
    for sources, outcomes, table in (
        (states[:-1, 0], states[1:, 0], MODEL["transition"]),
        (states[:, 0], symbols[:, 2, 1], MODEL["emission"][2]),
    ):
        counts = np.zeros(table.shape)
        np.add.at(counts, (sources, outcomes), 1)
        np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), table, atol=0.025)


@pytest.mark.parametrize(("deadline_s", "history"), [(1, 64), (0.2, 2), (2.5, 3), (0, 0)])
def test_each_estimate_uses_exactly_what_had_arrived_by_its_deadline(deadline_s, history):
    values = dotted(
        network__radio="link",
        network__bandwidth="15.5 bit/s",
        network__loss=0.2,
        network__jitter="1 s",
        network__header_bytes=1,
        server__deadline=f"{deadline_s} s",
        server__history=history,
    )
    result = wsn_sim.run(SMALL, set=values, save_posteriors=True)
    arrived = np.full((120, 3), np.inf)
    for row in result.messages.filter(outcome="delivered").iter_rows(named=True):
        arrived[row["epoch"], int(row["sensor"][1:])] = row["sampled_s"] + row["latency_s"]
    usable = arrived <= np.arange(120)[:, None] + history + deadline_s
    evidence, initial = log_likelihoods(SMALL), prepared(SMALL).world.model.hidden.chain.initial
    for t in range(120):
        heard = (evidence * (usable & (arrived <= t + deadline_s))[..., None]).sum(axis=1)
        expected = forward_filter(initial, MODEL["transition"], heard).predicted[t]
        np.testing.assert_allclose(result.posteriors["server"][t], expected, atol=1e-9)
    delivered = np.isfinite(arrived)
    assert result["messages_late"] == (delivered & (arrived > np.arange(120)[:, None] + deadline_s)).sum() > 0
    assert result["messages_unused"] == (delivered & ~usable).sum()


def test_arrival_exactly_at_the_deadline_is_on_time():
    result = figures(SMALL, network__radio="link", network__bandwidth="160 bit/s", period="0.1 s")
    assert (result["messages_late"], result["messages_pending"], result["latency_p95_s"]) == (
        0,
        0,
        pytest.approx(0.1),
    )
    assert result["kl_mean"] < 1e-12


def test_with_nothing_delivered_latency_is_null_and_everything_is_lost():
    result = figures(SMALL, network__radio="link", network__loss=1)
    assert (result["latency_mean_s"], result["latency_p50_s"], result["delivery_ratio"]) == (None, None, 0)
    assert result["information_lost"] == pytest.approx(1)


def test_error_free_sensors_that_disagree_are_counted(tmp_path):
    np.savez(tmp_path / "log.npz", symbols=[[[0], [0]], [[0], [1]], [[1], [1]]])
    model = {
        "transition": [[0.9, 0.1], [0.1, 0.9]],
        "emission": np.eye(2),
        "observations": tmp_path / "log.npz",
    }
    result = wsn_sim.run({"model": model}, save_posteriors=True)
    assert result["epochs_impossible"] == 1
    assert result["accuracy"] is None
    np.testing.assert_allclose(result.posteriors["server"][:, 0], [0.9, 0.82, 0.1])


def test_latency_quantiles_match_numpy():
    ticks, latencies = np.random.default_rng(0).lognormal(15, 2, 5000).round(), Latencies()
    for piece in np.split(ticks, 5):
        latencies.add(piece)
    assert latencies.mean_s() == pytest.approx(ticks.mean() / 1e9, rel=1e-12)
    for share in (0.5, 0.95):
        assert latencies.quantile_s(share) == pytest.approx(np.quantile(ticks, share) / 1e9, rel=3e-4)


@pytest.mark.parametrize("encoder", [{"bits": 5, "scheme": "weighted"}, {"bits": 3, "send_fraction": 0.5}])
def test_results_do_not_depend_on_how_epochs_are_cut_into_blocks(encoder):
    network = {"radio": "link", "bandwidth": "14 bit/s", "loss": 0.1, "batch": 2}
    setup = prepared(SMALL | {"encoder": encoder, "network": network}, server__deadline="2.5 s", epochs=121)
    whole = simulate(setup).figures
    in_pairs = replace(setup, world=replace(setup.world, block_epochs=2))
    assert simulate(in_pairs).figures == pytest.approx(whole)


def test_the_same_seed_gives_the_same_files_and_another_does_not():
    values = dotted(network__radio="ieee802154", network__loss=0.3, encoder__bits=3, replications=2)
    first, again, other = (wsn_sim.run(SMALL, set=values | {"seed": seed}) for seed in (1, 1, 2))
    for name in ("summary.json", "epochs.parquet", "messages.parquet", "nodes.csv"):
        assert (
            (first.folder / name).read_bytes()
            == (again.folder / name).read_bytes()
            != (other.folder / name).read_bytes()
        )
    assert first["kl_mean"] == pytest.approx(first.epochs["kl"].mean())
    assert first["ci95"]["kl_mean"] > 0
    assert first["ci95"]["payload_bits"] is None


@pytest.mark.parametrize(
    "encoder", [{"scheme": "weighted", "rank": 3, "bits_per_value": 6}, {"scheme": "thesis", "rank": 3}]
)
def test_summing_relays_change_the_traffic_and_not_the_estimate(encoder):
    scenario = {"model": random_model(sensors=25, sharpness=0.2), "encoder": encoder, "epochs": 40}
    network = dotted(network__radio="ieee802154", network__mac="tdma", network__relay="sum")
    grid = figures(scenario, **network, **GRID)
    setup = prepared(scenario, **network, **GRID)
    truth, design = next(setup.world.truth(0, 0)), setup.design
    unsummed = sum(
        scheme.delivered(place, truth.epochs, truth.readings[:, place.number])
        for scheme, place in zip(design.schemes, design.places(), strict=True)
    )
    estimate = design.process.estimator("predict").feed(unsummed[:, None])
    assert grid["kl_mean"] == pytest.approx(truth.exact.divergence(estimate).mean(), rel=1e-4)
    assert grid["air_bits"] < figures(scenario, **network | GRID | {"network.relay": "pack"})["air_bits"]


def test_fit_asks_for_the_largest_message_that_arrives_on_time():
    scenario = {"model": {"generator": "features", "states": 16, "sensors": 2, "window": 16}, "epochs": 100}
    result = wsn_sim.run(
        scenario, set=dotted(encoder__bits="fit", network__radio="link", network__bandwidth="35 bit/s")
    )
    assert result["about"]["bits"] == 24
    assert (result["messages_late"], result["delivery_ratio"]) == (0, 1)


def test_a_spatial_run_matches_every_field_listed(tmp_path):
    rng = np.random.default_rng(0)
    edges = np.array([[0, 1], [2, 1], [2, 3], [3, 0]])
    pairs, sites, emission = rng.random((4, 2, 2)), rng.random((4, 2)), rng.dirichlet(np.ones(3), (4, 2))
    np.savez(
        tmp_path / "field.npz", edges=edges, pair_potential=pairs, site_potential=sites, emission=emission
    )
    scenario = {"model": {"file": tmp_path / "field.npz"}, "epochs": 20}
    result = wsn_sim.run(scenario, save_posteriors=True)
    fields, each = np.array(list(itertools.product(range(2), repeat=4))), np.arange(4)
    prior = sites[each, fields].prod(axis=1) * pairs[
        each, fields[:, edges[:, 0]], fields[:, edges[:, 1]]
    ].prod(axis=1)
    for t, symbols in enumerate(next(prepared(scenario).world.truth(0, 0)).readings):
        weights = prior * emission[each, fields, symbols[:, 0]].prod(axis=1)
        np.testing.assert_allclose(
            result.posteriors["server"][t, :, 1], weights @ fields / weights.sum(), atol=1e-9
        )
        np.testing.assert_array_equal(result.posteriors["map_path"][t], fields[weights.argmax()])
    assert result["about"]["inference"] == "variable elimination"
    assert lost(scenario, encoder__scheme="full", encoder__bits_per_value=64) < 1e-9


def test_an_approximate_reference_is_said_to_be_so():
    result = wsn_sim.run({"model": {"generator": "potts", "sensors": 196}, "epochs": 4}, set=GRID)
    assert (result["about"]["reference_exact"], result["about"]["field_sampler"]) == (False, "Gibbs")
    assert any("approximate" in note for note in result["notes"])


models = st.one_of(
    st.builds(
        random_model,
        st.integers(0, 3),
        st.integers(1, 4),
        st.integers(1, 5),
        st.integers(1, 9),
        st.integers(1, 3),
    ),
    st.fixed_dictionaries(
        {"generator": st.just("potts"), "sensors": st.integers(1, 9), "window": st.integers(1, 2)}
    ),
)
encoders = st.sampled_from(
    [
        {},
        {"scheme": "raw"},
        {"scheme": "full", "bits_per_value": 3},
        {"scheme": "thesis", "rank": 1, "design": "multi-index", "horizon": 3},
        {"scheme": "thesis", "bits": 6, "design": "single-step", "matrix": "dtm"},
        {"scheme": "weighted", "bits": 4.5},
        {"scheme": "weighted", "rank": 1},
        {"scheme": "codebook", "bits": 1},
        {"bits": 2},
    ]
)
networks = st.fixed_dictionaries(
    {
        "radio": st.sampled_from(["ideal", "link", "ieee802154", "lora"]),
        "mac": st.sampled_from(["csma", "tdma"]),
        "relay": st.sampled_from(["forward", "pack", "sum"]),
        "layout": st.sampled_from(["star", "grid", "random"]),
        "range": st.sampled_from([None, "25 m"]),
        "bandwidth": st.sampled_from(["12 bit/s", "1 kbit/s"]),
        "loss": st.sampled_from([0, 0.4]),
        "batch": st.integers(1, 3),
        "queue": st.sampled_from([0, 64]),
        "ack": st.booleans(),
    }
)
faults = st.sampled_from(
    [
        {},
        {"burst_loss": 0.3},
        {"outages": [{"start": "3 s", "duration": "5 s"}]},
        {"deaths": [{"fraction": 0.5, "at": "4 s"}], "healing_delay": "2 s"},
    ]
)


@settings(max_examples=200)
@given(
    models,
    encoders,
    st.sampled_from([1, 0.4]),
    st.sampled_from([0, 0.3]),
    networks,
    faults,
    st.integers(1, 25),
    st.sampled_from(["0.3 s", "1 s", "3 s"]),
)
def test_any_valid_scenario_keeps_its_books(
    model, encoder, send_fraction, missing, network, fault, epochs, deadline
):
    can_sum = "generator" not in model and encoder.get("scheme") not in ("raw", "codebook")
    assume(can_sum or network["relay"] != "sum")
    scenario = wsn_sim.Scenario(
        epochs=epochs,
        model=model | {"missing": missing},
        encoder=encoder | {"send_fraction": send_fraction},
        network=network,
        faults=fault,
        server={"deadline": deadline, "history": 4},
    )
    try:
        result = wsn_sim.run(scenario, save_posteriors=True)
    except wsn_sim.InputError as error:
        assume("No sensor has a route" not in str(error))
        raise
    for name in ("exact", "server"):
        assert result.posteriors[name].min() >= 0
        np.testing.assert_allclose(result.posteriors[name].sum(axis=-1), 1, atol=1e-9)
    assert 0 <= result.epochs["kl"].min() <= result.epochs["kl"].max() < np.inf
    parts = [result[f"messages_{fate}"] for fate in ("delivered", "dropped", "pending")]
    assert (
        result["messages_offered"]
        == sum(parts)
        == len(result.messages.unique(["epoch", "sensor"]))
        == len(result.messages)
    )
    assert sum(result["drops"].values()) == result["messages_dropped"]
    if send_fraction == 1 and "deaths" not in fault:
        assert result["messages_offered"] == epochs * result["about"]["sensors"]
    assert result["energy_j"] > 0


def test_a_misspelt_array_gets_a_note_and_an_unrelated_one_does_not(tmp_path):
    np.savez(tmp_path / "seen.npz", symbols=np.zeros((9, 1, 1), int), state=np.zeros(9), comment=np.zeros(1))
    model = {"transition": [[0.9, 0.1], [0.1, 0.9]], "emission": [[0.8, 0.2], [0.2, 0.8]], "sensors": 1}
    notes = wsn_sim.run({"model": model | {"observations": tmp_path / "seen.npz"}})["notes"]
    assert [note for note in notes if "is not used" in note] == [
        "seen.npz: 'state' is not used. Did you mean 'states'?"
    ]


def test_quiet_sensors_get_longer_blocks_and_the_same_results():
    model = {"transition": [[0.99, 0.01], [0.01, 0.99]], "emission": [[0.8, 0.2], [0.2, 0.8]], "sensors": 100}
    scenario = {"model": model, "encoder": {"scheme": "raw", "send_fraction": 0.02}, "network": {"batch": 3}}
    setup = prepared(scenario, epochs=1500, server__deadline="3 s")
    usual = World.of(setup.scenario)
    assert usual.block_epochs < 1500 < setup.world.block_epochs
    assert simulate(replace(setup, world=usual)).figures == pytest.approx(simulate(setup).figures)
