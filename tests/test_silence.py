from dataclasses import replace

import numpy as np
import pytest

import wsn_sim
from tests.rig import dotted, figures, lost, prepared, random_model
from wsn_sim.encoders import gate
from wsn_sim.encoders.brief import posteriors
from wsn_sim.encoders.fixed_point import LOG_UNITS_A_NAT
from wsn_sim.encoders.scheme import Place
from wsn_sim.inference.filters import kl_divergence
from wsn_sim.server.listening import Arrivals
from wsn_sim.server.liveness import Tracker
from wsn_sim.server.schedule import Gates, Schedule
from wsn_sim.simulation.engine import simulate

TRACKING = {
    "model": {"generator": "tracking", "side": 7, "sensors": 16, "window": 4},
    "encoder": {"bits": 4, "send_fraction": 0.25},
    "network": {"radio": "link"},
    "epochs": 1500,
}


def heartbeat_turns(epochs, sensors):
    return np.arange(epochs)[:, None] % 64 == np.arange(sensors) * (64 // sensors)


def silence_ratios(silent_chances, arrives, tags, counters=None):
    """For each epoch of a star, p(its silences | state 1) over p(its silences | state 0)."""
    epochs, sensors = arrives.shape
    when, who = np.nonzero(arrives)
    schedule = Schedule(
        np.full(sensors, 64),
        np.arange(sensors) * (64 // sensors),
        np.ones(sensors, int),
        False,
        np.zeros(sensors, bool),
    )
    gates = Gates(np.repeat(silent_chances[:, None], 9, axis=1), np.full(sensors, gate.MESSAGE_CREDIT))
    tracker = Tracker(gates, schedule, np.array([sensors] * sensors + [-1]), 4)
    counters = np.full(arrives.shape, -1) if counters is None else counters
    arrivals = Arrivals(when, when, who, tags[when, who], counters[when, who], *[None] * 4)
    chances = tracker.follow(0, epochs, arrivals).weighings.chances
    return chances[:, 1] / chances[:, 0]


def test_the_chance_of_silence_is_what_the_sensors_really_do():
    scenario = {"model": random_model(sensors=1), "encoder": {"send_fraction": 0.4}, "epochs": 30_000}
    result = wsn_sim.run(scenario, set={"target": "filter"})
    silent = ~np.isin(np.arange(30_000), result.messages["epoch"])
    states = result.epochs["true_state"].to_numpy()
    measured = np.bincount(states, silent) / np.bincount(states)
    np.testing.assert_allclose(
        prepared(scenario, target="filter").design.schemes[0].gate.silent_chances[0], measured, atol=0.03
    )


@pytest.mark.parametrize("epochs", [30, 1500])
def test_the_share_that_sends_stays_under_the_cap(epochs):
    shares = [figures(TRACKING, seed=seed, epochs=epochs)["send_share"] for seed in range(8)]
    assert 0.05 < min(shares) <= max(shares) <= 0.25


@pytest.mark.parametrize("seed", range(4))
def test_a_sensor_with_two_readings_can_still_send_any_share(seed):
    # Its two readings are equally surprising, so the share comes from breaking ties alone.
    model = {"transition": [[0.9, 0.1], [0.1, 0.9]], "emission": [[0.9, 0.1], [0.1, 0.9]]}
    encoder = {"scheme": "raw", "send_fraction": 0.2}
    share = figures({"model": model, "encoder": encoder, "epochs": 5000, "seed": seed})["send_share"]
    assert 0.15 < share <= 0.2


def test_a_node_earns_more_than_its_allowance_only_where_a_run_averages_out():
    def earned_over_allowance(**values):
        scheme = prepared(TRACKING, encoder__scheme="codebook", **values).design.schemes[0]
        return scheme.earned / gate.MESSAGE_CREDIT / scheme.allowance

    assert earned_over_allowance() == pytest.approx(1.5)
    assert earned_over_allowance(epochs=300) == pytest.approx(1)


def test_a_recording_livelier_than_its_model_stays_under_the_cap(tmp_path):
    np.savez(tmp_path / "lively.npz", symbols=np.ones((200, 1, 1), int))
    model = {"transition": [[0.99, 0.01], [0.3, 0.7]], "emission": [[0.95, 0.05], [0.1, 0.9]]}
    values = dotted(
        model__observations=tmp_path / "lively.npz", encoder__send_fraction=0.2, encoder__scheme="raw"
    )
    sent = np.sort(wsn_sim.run({"model": model}, set=values).messages["epoch"])
    # At every point of the run, and evenly: the node is never struck dumb.
    assert (np.arange(1, len(sent) + 1) <= 0.2 * (sent + 1)).all()
    assert len(sent) >= 34
    assert np.diff(sent).max() <= 2 / 0.2


@pytest.mark.parametrize("sharpness", [0.05, 1, 8])
def test_a_node_s_integer_score_is_its_kl_from_silence(sharpness):
    model = random_model(states=12, symbols=16, sensors=1, window=6, sharpness=sharpness) | {"missing": 0.2}
    scheme = prepared({"model": model}, encoder__scheme="raw", encoder__send_fraction=0.3).design.schemes[0]
    windows = np.random.default_rng(0).integers(-1, 16, (500, 6))
    windows[:, 1:] = windows[:, 1:] if sharpness < 8 else -1  # sharp readings at odds would pass the floor
    quiet = np.exp(-scheme.gate.quiet_depths / LOG_UNITS_A_NAT)
    exact = kl_divergence(posteriors(scheme.inner.sensor, scheme.prior, windows, np.float64), quiet)
    scores = gate._scores(scheme.gate.posterior, scheme.gate.quiet_depths, windows)
    np.testing.assert_allclose(scores / LOG_UNITS_A_NAT, exact, rtol=1e-3, atol=3e-4)


def test_a_window_stranger_than_any_in_the_design_does_not_overdraw_the_credit():
    model = {"transition": [[0.99, 0.01], [0.3, 0.7]], "emission": [[0.6, 0.4], [0.5, 0.5]], "window": 200}
    scheme = prepared({"model": model}, encoder__scheme="raw", encoder__send_fraction=0.2).design.schemes[0]
    sends = scheme.node_end(Place(0, 1)).passes(np.arange(100), np.ones((100, 200), int)).sends
    assert (np.cumsum(sends) <= 0.2 * np.arange(1, 101)).all()
    assert sends.sum() >= 15


def test_reading_silence_beats_ignoring_it():
    setup = prepared(TRACKING)
    deaf_to_silence = tuple(replace(scheme, heartbeat_epochs=0) for scheme in setup.design.schemes)
    ignoring = replace(
        setup, agreed=replace(setup.agreed, design=replace(setup.design, schemes=deaf_to_silence))
    )
    assert lost(TRACKING) < 0.7 * simulate(ignoring).figures["information_lost"]


def test_tags_and_heartbeats_are_paid_for_on_the_air():
    result = wsn_sim.run(TRACKING, set={"network.header_bytes": 0})
    spoke = np.zeros((1500, 16), bool)
    spoke[result.messages["epoch"], [int(name[1:]) for name in result.messages["sensor"]]] = True
    heartbeats = heartbeat_turns(1500, 16) & ~spoke
    assert result["air_bits"] == 8 * (spoke.sum() + heartbeats.sum())
    assert result["payload_bits"] == pytest.approx(4 * spoke.mean())


@pytest.mark.parametrize(
    "trouble",
    [
        {"network__loss": 0.9},
        {"network__loss": 0.99},
        {"network__delay": "2.5 s"},
        {"network__delay": "90 s"},
        {"network__bandwidth": "3 bit/s"},
        {"faults__burst_loss": 0.7, "faults__burst_length": "100 s"},
        {"faults__deaths": {"fraction": 0.9, "at": "100 s"}},
    ],
)
def test_trouble_is_not_mistaken_for_silence(trouble):
    # With next to nothing heard the loss is about 1, give or take the seed.
    assert lost(TRACKING) < lost(TRACKING, **trouble) <= 1.2


def test_the_server_is_no_worse_than_deaf_during_an_outage_and_recovers():
    outage = {"faults.outages": {"start": "500 s", "duration": "300 s"}}
    epochs = wsn_sim.run(TRACKING, set=outage).epochs
    during, after = epochs[500:800], epochs[900:]
    assert 0.7 < during["kl"].sum() / during["kl_prior"].sum() < 1.1
    assert after["kl"].sum() / after["kl_prior"].sum() < 2 * lost(TRACKING)


@pytest.mark.parametrize("seed", range(4))
def test_the_server_learns_the_loss_rate_from_sequence_numbers_alone(seed):
    rng, epochs, sensors = np.random.default_rng(seed), 6000, 8
    sends = (rng.random((epochs, sensors)) < 0.5) | heartbeat_turns(epochs, sensors)
    tags = (np.cumsum(sends, axis=0) - 1) % 7 + 1
    silent = np.ones((sensors, 2))
    silent[0, 1] = 1e-6
    ratios = silence_ratios(silent, sends & (rng.random(sends.shape) > 0.3), tags)[1000:]
    assert np.median(ratios[ratios < 0.99]) == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("loss", [0.3, 0.9])
def test_the_server_learns_the_loss_rate_from_a_frame_counter_that_wraps(loss):
    rng, epochs, sensors = np.random.default_rng(0), 6000, 8
    speaks = rng.random((epochs, sensors)) < 0.5
    sends = speaks | heartbeat_turns(epochs, sensors)
    counters = (np.cumsum(sends, axis=0) - 1 + 64_000) % 2**16
    silent = np.ones((sensors, 2))
    silent[0, 1] = 1e-6
    arrives = sends & (rng.random(sends.shape) > loss)
    ratios = silence_ratios(silent, arrives, speaks.astype(int), counters)[3000:]
    assert np.median(ratios[ratios < 0.99]) == pytest.approx(loss, abs=0.05)


def test_lorawans_frame_counter_serves_as_well_as_tags_and_saves_their_bits():
    keys = {"period": "10 min", "network.loss": 0.2, "encoder.bits": 8, "encoder.max_bits": 8}
    counted = wsn_sim.run(TRACKING, set=keys | {"network.radio": "lora", "network.channels": 16})
    tagged = wsn_sim.run(TRACKING, set=keys | {"network.radio": "link"})
    assert counted["information_lost"] < 1.25 * tagged["information_lost"]
    frames = counted.nodes["frames_sent"].sum()
    assert counted["air_bits"] == 8 * (13 + 1) * frames + 8 * counted["messages_offered"]


def test_heartbeats_alone_teach_the_server_that_silence_is_real():
    ratios = silence_ratios(np.tile([1, 1e-6], (4, 1)), heartbeat_turns(1000, 4), np.zeros((1000, 4), int))
    assert np.log(ratios[1]) > -2
    # No further: the sink may have failed since the last heartbeat.
    assert -7 < np.log(ratios[-1]) < -4


def test_the_ladder_reads_silence_as_the_server_does_while_credit_is_low():
    result = wsn_sim.run(TRACKING, set=dotted(epochs=60, model__sensors=64, network__radio="ideal"))
    rungs = {rung["step"]: rung["kl"] for rung in result["ladder"]["rungs"]}
    assert rungs["silence"] == pytest.approx(rungs["network"], rel=0.1)
