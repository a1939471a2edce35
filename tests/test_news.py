"""Schemes that send only news: `triggered`, `on_change`, `every`, and encoders that explain their silence."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

import wsn_sim
from tests.rig import dotted, figures, lost, prepared, random_model
from wsn_sim import InputError, Messages
from wsn_sim.encoders import fixed_point
from wsn_sim.encoders.scheme import Place
from wsn_sim.inference import forward_filter
from wsn_sim.server import Server
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.observers import Observer
from wsn_sim.simulation.paths import Paths
from wsn_sim.wire import Frames

LINK = dotted(network__radio="link")


def slow_model(seed=0, states=5, sensors=8):
    """A state that changes about once in 250 epochs, seen through weak readings."""
    rng = np.random.default_rng(seed)
    transition = 0.995 * np.eye(states) + 0.005 * rng.dirichlet(np.ones(states), states)
    emission = np.exp(0.35 * rng.standard_normal((sensors, states, 16)))
    return {"transition": transition, "emission": emission / emission.sum(axis=2, keepdims=True)}


def write_log(folder, seed=0, states=3, rows=24_000):
    """A fitted log like real ones: state 0 is usual, and readings drift, flicker and repeat themselves."""
    rng = np.random.default_rng(seed)
    stays = [(0 if turn % 2 == 0 else rng.integers(1, states)) for turn in range(rows // 50)]
    path = np.repeat(
        stays, [rng.integers(400, 900) if state == 0 else rng.integers(60, 200) for state in stays]
    )[:rows]
    levels = rng.normal(0, 2, (states, 8))
    noise = np.repeat(rng.normal(0, 1, (rows // 40, 8)), 40, axis=0) + rng.normal(0, 0.25, (rows, 8))
    header = ",".join([*(f"n{k // 2}_{k}" for k in range(8)), "state"])
    np.savetxt(folder / "log.csv", np.c_[levels[path] + noise, path], "%.3f", ",", header=header, comments="")
    nodes = {f"n{k}": f"n{k}_*" for k in range(4)}
    return wsn_sim.fit(
        folder / "log.csv", state="state", period="1 min", node=nodes, out=folder / "fit"
    ).scenario_path


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("log"))


def posteriors(setup):
    paths = Paths(setup, setup.world.epochs)
    simulate(setup, observers=[paths])
    return paths.posteriors()


def own_log_likelihoods(setup):
    """(T, K, S)."""
    readings = np.concatenate([block.readings for block in setup.world.truth(setup.scenario.seed, 0)])
    sensors = setup.world.model.sensors
    return np.stack(
        [sensors[k].log_likelihoods(sensors.windows_of(k, readings)) for k in range(sensors.count)], axis=1
    )


def predicted(setup, evidence):
    chain = setup.world.model.hidden.chain
    return forward_filter(chain.initial, chain, evidence).predicted


def test_the_integer_filter_follows_the_exact_one():
    @njit
    def follow(chain, logs, out):
        belief, likelihoods = chain.start.copy(), chain.start.copy()
        for t in range(len(logs)):
            fixed_point.likelihoods_of(logs[t], likelihoods)
            fixed_point.weigh(belief, likelihoods)
            for x in range(len(belief)):
                out[t, x] = fixed_point.log_of_chance(belief[x])
            fixed_point.predict(chain, belief)

    rng = np.random.default_rng(0)
    leave, land = rng.uniform(0.001, 0.05, 6), rng.dirichlet(np.ones(6))
    evidence, logs = rng.normal(0, 1, (500, 6)), np.empty((500, 6), np.int64)
    follow(
        fixed_point.SimpleChain(*map(fixed_point.as_chances, (land, leave, land))),
        fixed_point.as_logs(evidence),
        logs,
    )
    exact = forward_filter(land, np.diag(1 - leave) + np.outer(leave, land), evidence).filtered
    np.testing.assert_allclose(logs / fixed_point.LOG_UNITS_A_NAT, np.log(exact), atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_chain_needs_six_frames_in_a_hundred(seed):
    result = figures({"model": slow_model(seed), "epochs": 20_000, "seed": seed}, encoder__send_fraction=0.06)
    assert result["frame_share"] <= 0.06
    assert result["information_lost"] <= 0.06


def test_auto_keeps_the_gate_where_the_state_moves_and_takes_triggered_where_it_stays(log):
    tracking = {"model": {"generator": "tracking", "side": 5}}
    assert "triggered" not in prepared(tracking, encoder__send_fraction=0.2).design.names
    assert set(prepared(log, encoder__send_fraction=0.01).design.names) == {"triggered"}


def test_triggered_beats_every_at_the_same_cap_on_a_log(log):
    ours = figures(log, encoder__send_fraction=0.02)
    assert ours["frame_share"] <= 0.024  # the run is short, and its nodes end in debt
    assert ours["information_lost"] < lost(log, encoder__every=50) / 2


def test_triggered_beats_on_change_where_readings_are_drawn_afresh():
    scenario = {"model": slow_model(), "epochs": 10_000}
    on_change = lost(scenario, encoder__send_fraction=0.06, encoder__scheme="on_change")
    assert lost(scenario, encoder__send_fraction=0.06) < on_change / 2


@pytest.mark.parametrize("states", [2, 9, 32])
def test_a_message_fits_the_smallest_lorawan_frame(states):
    setup = prepared(
        {"model": slow_model(states=states, sensors=2), "epochs": 3000}, encoder__scheme="triggered", **LINK
    )
    result = simulate(setup).figures
    assert result["air_bits"] <= 88 * result["frame_share"] * 6000
    assert result["information_lost"] < 0.1


def test_the_server_gets_the_evidence_that_the_node_thinks_it_does(log):
    setup = prepared(log, encoder__scheme="triggered")
    truth = next(setup.world.truth(0, 0))
    sensors = setup.world.model.sensors
    given = sum(
        scheme.delivered(Place(k, 4), truth.epochs, sensors.windows_of(k, truth.readings))
        for k, scheme in enumerate(setup.design.schemes)
    )
    np.testing.assert_allclose(posteriors(setup)["server"][: len(given)], predicted(setup, given), atol=1e-9)


@pytest.mark.parametrize(("deadband", "delay"), [(0, 0), (2, 0), (1, 3)])
def test_on_change_is_the_filter_on_the_last_readings_sent(deadband, delay):
    values = dotted(encoder__scheme="on_change", encoder__deadband=deadband, encoder__heartbeat="1 d")
    scenario = {"model": random_model(window=1) | {"missing": 0.1}, "epochs": 150}
    setup = prepared(scenario, **values, **LINK, network__delay=f"{delay} s")
    readings, evidence = next(setup.world.truth(0, 0)).readings[..., 0], own_log_likelihoods(setup)
    last_sent = np.zeros(readings.shape, int)
    for t, k in np.ndindex(readings.shape):
        held = readings[last_sent[t - 1, k], k]
        has_moved = abs(readings[t, k] - held) > deadband or (readings[t, k] < 0) != (held < 0)
        last_sent[t, k] = t if t == 0 or has_moved else last_sent[t - 1, k]
    assert simulate(setup).figures["messages_offered"] == (last_sent == np.arange(150)[:, None]).sum()
    server = posteriors(setup)["server"]
    for t in range(delay, 150, 7):
        known = last_sent[np.minimum(np.arange(t + 1), t - delay)]
        np.testing.assert_allclose(
            server[t], predicted(setup, evidence[known, np.arange(3)].sum(axis=1))[t], atol=1e-9
        )


def test_every_and_off_leave_out_readings_and_their_energy():
    values = dotted(encoder__every=4, encoder__nodes={"n1": {"off": True}, "n2": {"every": 1}})
    scenario = {"model": random_model(), "epochs": 200}
    result = wsn_sim.run(scenario, set=values, save_posteriors=True)
    setup = prepared(scenario, **values)
    evidence = own_log_likelihoods(setup)
    heard = evidence[:, 0] * (np.arange(200) % 4 == 0)[:, None] + evidence[:, 2]
    np.testing.assert_allclose(result.posteriors["server"], predicted(setup, heard), atol=1e-9)
    assert result.nodes["frames_sent"].to_list() == [50, 0, 200, 0]
    assert result.nodes["scheme"].to_list() == ["raw", "off", "raw", None]
    assert result["frame_share"] == 250 / 600
    sensing = result.nodes["sensing_j"].to_numpy()
    np.testing.assert_allclose(sensing / sensing[2], [0.25, 0, 1, 0])
    rungs = {rung["step"]: rung["kl"] for rung in result["ladder"]["rungs"]}
    assert rungs["silence"] == pytest.approx(result["kl_mean"])


def test_a_sensor_that_is_off_still_relays():
    values = dotted(network__layout="grid", network__range="20 m", encoder__nodes={"n5": {"off": True}})
    result = wsn_sim.run({"model": random_model(sensors=16), "epochs": 10}, set=values)
    assert result.nodes["frames_sent"][5] > 0 == result.nodes["messages_offered"][5]
    assert result["messages_delivered"] == 150


def test_sensors_may_each_have_their_own_scheme(log):
    nodes = {
        "n0": {"scheme": "on_change", "deadband": 1},
        "n1": {"scheme": "raw"},
        "n2": {"bits": 2, "scheme": "codebook"},
    }
    setup = prepared(log, encoder__threshold=0.05, encoder__nodes=nodes)
    assert setup.design.names == ["on_change", "raw", "codebook", "triggered"]
    assert simulate(setup).figures["information_lost"] < 0.2


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"encoder.nodes.n7.off": True}, "no sensor is named 'n7'"),
        ({"encoder.nodes.n0.horizon": 3}, "encoder.nodes.n0: unknown key 'horizon'"),
        ({"encoder.nodes.n0.scheme": "thesis"}, "nodes.n0.scheme should be one of"),
        (
            {"encoder.scheme": "triggered", "model": {"generator": "potts", "sensors": 4}},
            "use on_change or every",
        ),
        ({"encoder.heartbeat": 5}, "needs a unit"),
    ],
)
def test_impossible_settings_are_refused(values, complaint):
    with pytest.raises(InputError, match=complaint):
        wsn_sim.run({"model": random_model()}, set=values)


def test_on_change_serves_a_field():
    scenario = {
        "model": {"generator": "potts", "sensors": 9},
        "epochs": 60,
        "encoder": {"scheme": "on_change"},
    }
    assert lost(scenario) < 1e-9 < lost(scenario, encoder__deadband=2) < lost(scenario, encoder__deadband=5)


@pytest.mark.parametrize("scheme", ["triggered", "on_change", "raw"])
@pytest.mark.parametrize("every", [1, 3])
def test_no_silence_outlasts_the_heartbeat(log, scheme, every):
    values = dotted(
        encoder__scheme=scheme, encoder__send_fraction=0.02, encoder__heartbeat="3 h", encoder__every=every
    )
    heard = Heard()
    simulate(prepared(log, **values), observers=[heard])
    longest = 0
    for sender in range(4):
        minutes = heard.frames.arrived_ticks[heard.frames.senders == sender] / 60e9
        longest = max(longest, np.diff(minutes).max())
    assert longest == 180


@pytest.mark.parametrize("cap", [0.005, 0.02, 0.1])
def test_default_heartbeats_are_a_third_of_the_frames_at_most_and_a_day_apart(log, cap):
    result = wsn_sim.run(log, set={"encoder.send_fraction": cap})
    interval = prepared(log, encoder__send_fraction=cap).design.heartbeat_epochs.max()
    gaps = (
        result.messages.sort("epoch")
        .group_by("sensor")
        .agg(pl.col("epoch").diff())["epoch"]
        .explode()
        .drop_nulls()
    )
    assert gaps.max() <= interval <= 24 * 60
    assert (gaps == interval).sum() <= 0.36 * len(result.messages)


def test_a_lively_recording_is_held_near_the_cap_without_knowing_its_length(log, tmp_path):
    with np.load(log.parent / "observations.npz") as recorded:
        shuffled = np.random.default_rng(0).permutation(
            np.tile(recorded["symbols"], (8, 1, 1)).reshape(-1, 20, 4, 2)
        )
    np.savez(tmp_path / "lively.npz", symbols=shuffled.reshape(-1, 4, 2))
    values = dotted(model__observations=tmp_path / "lively.npz", encoder__scheme="triggered")
    assert figures(log, **values, encoder__threshold=0.1)["frame_share"] > 0.025
    whole, start = (
        wsn_sim.run(log, set=values | {"encoder.send_fraction": 0.01, "epochs": n}) for n in (None, 5000)
    )
    assert whole["frame_share"] < 0.011
    assert whole.epochs["server_state"][:5000].equals(start.epochs["server_state"])


def test_more_allowance_never_loses_much_more():
    scenario = {"model": slow_model(sensors=4), "epochs": 6000}
    losses = [lost(scenario, encoder__send_fraction=float(cap)) for cap in np.geomspace(0.01, 0.9, 10)]
    assert all(later <= max(1.5 * earlier, earlier + 0.01) for earlier, later in pairwise(losses))
    assert losses[-1] < 0.005 < 0.1 < losses[0]


class Heard(Observer):
    def __init__(self):
        self.frames = Frames.of([], [], [])

    def received(self, replication, frames):
        self.frames = Frames.joined([self.frames, frames])


def estimates_without(setup, frames, is_lost):
    rows, payloads = np.flatnonzero(~is_lost), frames.payloads()
    server = Server(setup.agreed)
    server.receive(
        Frames.of([payloads[row] for row in rows], frames.arrived_ticks[rows], frames.senders[rows])
    )
    return server.answer(setup.world.epochs).estimate.probabilities[:, 0]


def test_one_message_repairs_all_earlier_losses():
    setup = prepared({"model": slow_model(sensors=1), "epochs": 3000}, encoder__scheme="triggered")
    simulate(setup, observers=[heard := Heard()])
    epochs = heard.frames.arrived_ticks // 10**9
    whole = estimates_without(setup, heard.frames, epochs < 0)
    gapped = estimates_without(setup, heard.frames, (epochs > 500) & (epochs < 2000))
    first_after = epochs[epochs >= 2000].min()
    assert np.abs(gapped - whole)[1500:first_after].max() > 0.3
    assert np.abs(gapped - whole)[first_after].max() < 0.03


@pytest.mark.parametrize("scheme", ["triggered", "on_change"])
def test_what_a_dead_node_reported_stops_counting_after_two_heartbeats(log, scheme):
    setup = prepared(log, encoder__scheme=scheme, encoder__heartbeat="1 h")
    simulate(setup, observers=[heard := Heard()])
    states = setup.world.model.recording.states[:, 0]
    death = np.flatnonzero(states > 0)[20]
    epochs = heard.frames.arrived_ticks // (60 * 10**9)
    rows = np.flatnonzero((heard.frames.senders == 0) & (epochs <= death))
    server = Server(setup.agreed)
    payloads = heard.frames.payloads()
    server.receive(
        Frames.of([payloads[row] for row in rows], heard.frames.arrived_ticks[rows], [0] * len(rows))
    )
    counted = np.ptp(server.answer(len(states)).on_time[epochs[rows[-1]] :, 0], axis=1)
    assert counted[1] == counted[59] > counted[61]
    assert not counted[120:].any()


def alarm_model():
    """A rare state that one sensor sees clearly, and two others faintly."""
    emission = [[[0.999, 0.001], [0.001, 0.999]], *[[[0.51, 0.49], [0.49, 0.51]]] * 2]
    return {"transition": [[0.9998, 0.0002], [0.02, 0.98]], "emission": emission}


def test_telling_sensors_get_more_of_the_heartbeats():
    design = prepared({"model": alarm_model(), "epochs": 20_000}, encoder__send_fraction=0.005).design
    telling, faint, _ = design.heartbeat_epochs
    assert 4 * telling < faint
    assert (1 / design.heartbeat_epochs).mean() <= 0.005 / 3


def test_news_of_a_rare_state_lapses_long_before_the_heartbeat(log):
    setup = prepared(log, encoder__send_fraction=0.005)
    simulate(setup, observers=[heard := Heard()])
    states = setup.world.model.recording.states[:, 0]
    epochs, payloads = heard.frames.arrived_ticks // (60 * 10**9), heard.frames.payloads()
    lasted = {False: [], True: []}
    for row in np.flatnonzero((heard.frames.senders == 0) & (epochs < len(states) - 1500)):
        server = Server(setup.agreed)
        server.receive(Frames.of([payloads[row]], heard.frames.arrived_ticks[[row]], [0]))
        counted = np.ptp(server.answer(len(states)).on_time[:, 0], axis=1) > 0
        lasted[bool(states[epochs[row]])].append(counted.sum() / setup.design.heartbeat_epochs[0])
    assert np.median(lasted[True]) < 0.7
    assert np.median(lasted[False]) > 0.95


def test_the_rank_of_a_short_message_suits_the_model():
    """One sensor tells two halves of the states apart, and the other all four."""
    transition = 0.995 * np.eye(4) + 0.005 / 4
    halves = [[0.4, 0.4, 0.1, 0.1]] * 2 + [[0.1, 0.1, 0.4, 0.4]] * 2
    model = {"transition": transition, "emission": [halves, 0.1 + 0.6 * np.eye(4)]}
    values = dotted(encoder__scheme="triggered", encoder__bits=6, encoder__send_fraction=0.03)
    schemes = prepared({"model": model, "epochs": 5000}, **values).design.schemes
    assert [len(scheme.mirror.axes) for scheme in schemes] == [1, 3]


def test_coarse_messages_are_not_sent_more_often_than_helps():
    scenario = {"model": slow_model(), "epochs": 4000, "encoder": {"scheme": "triggered", "bits": 4}}
    free, capped = (figures(scenario, encoder__send_fraction=cap) for cap in (1, 0.03))
    assert free["frame_share"] < 0.1
    assert free["information_lost"] < 1.5 * capped["information_lost"]


def test_the_estimate_survives_deaths_and_comes_back_after_an_outage(log):
    values = dotted(encoder__send_fraction=0.01, **LINK)
    death = np.flatnonzero(prepared(log).world.model.recording.states[:, 0] > 0)[20]
    assert lost(log, **values, faults__deaths={"nodes": "n0", "at": f"{death} min"}) < 1
    result = wsn_sim.run(log, set=values | {"faults.outages": {"start": f"{death} min", "duration": "1 d"}})
    after = slice(death + 1440 + 340, None)
    undisturbed = wsn_sim.run(log, set=values).epochs[after]
    excess = result.epochs[after]["kl"].sum() - undisturbed["kl"].sum()
    assert excess / undisturbed["kl_prior"].sum() < 0.01
    assert result["information_lost"] < 1


def test_repeats_follow_the_set_loss_and_make_up_for_it(log):
    values = dotted(encoder__threshold=0.05, network__loss=0.1, **LINK)
    assert prepared(log, **values).design.schemes[0].pacing.repeats == 2
    assert prepared(log, **values | {"network__radio": "ieee802154"}).design.schemes[0].pacing.repeats == 0
    lossless = lost(log, **values | {"network.loss": 0})
    assert np.median([lost(log, **values, seed=seed) for seed in range(8)]) < lossless + 0.04
    values["network.loss"] = 0.4
    repeated, once = (
        [lost(log, **values, encoder__repeats=n, seed=seed) for seed in range(8)] for n in (None, 0)
    )
    assert np.mean(repeated) < np.mean(once)


@settings(max_examples=20)
@given(
    st.sampled_from(["triggered", "on_change"]),
    st.sampled_from(["forward", "pack"]),
    st.sampled_from([1, 4]),
    st.sampled_from([1, 2]),
    st.integers(2, 50),
)
def test_batches_relays_and_blocks_change_nothing_that_arrives_in_time(
    scheme, relay, batch, every, block_epochs
):
    encoder = {"scheme": scheme, "heartbeat": "1 d", "every": every}
    scenario = {"model": slow_model(sensors=16), "encoder": encoder, "epochs": 150}
    network = {"radio": "link", "layout": "grid", "range": "25 m", "relay": relay, "batch": batch}
    setup = prepared(scenario | {"network": network}, server__deadline="12 s")
    in_blocks = replace(setup, world=replace(setup.world, block_epochs=block_epochs))
    np.testing.assert_allclose(
        posteriors(in_blocks)["server"], posteriors(prepared(scenario))["server"], atol=1e-9
    )


def test_a_delay_of_many_heartbeats_still_fills_the_silences_between_messages():
    scenario = {"model": random_model(window=1, sharpness=3), "epochs": 300}
    values = LINK | dotted(encoder__scheme="on_change", encoder__heartbeat="4 s", network__delay="20 s")
    late, raw = (wsn_sim.run(scenario, set=values | own) for own in ({}, {"encoder.scheme": "raw"}))
    assert late["send_share"] < 0.8
    assert late["hindsight"]["smoother_kl"] == pytest.approx(raw["hindsight"]["smoother_kl"], rel=0.1)


def test_late_news_is_put_at_its_own_epoch():
    scenario = {"model": slow_model(), "epochs": 4000, "encoder": {"scheme": "triggered"}}
    late = wsn_sim.run(scenario, set=LINK | {"network.delay": "3 s"})
    on_time = wsn_sim.run(scenario)
    assert late["messages_late"] == late["messages_delivered"]
    assert on_time["information_lost"] < late["information_lost"] < 0.25
    assert late["hindsight"]["smoother_kl"] == pytest.approx(on_time["hindsight"]["smoother_kl"], rel=0.1)


@pytest.mark.parametrize("scheme", ["triggered", "on_change"])
def test_messages_that_come_too_late_to_use_do_not_keep_old_evidence_alive(scheme):
    overloaded = LINK | dotted(network__bandwidth="8 bit/s", encoder__scheme=scheme)
    result = figures({"model": random_model(sharpness=3), "epochs": 2000}, **overloaded)
    assert result["latency_p95_s"] > 64
    assert result["information_lost"] < 1.1


class SameAsLastTime(wsn_sim.Encoder):
    last = None

    def encode(self, readings):
        strings = []
        for (reading,), is_due in zip(readings.symbols, readings.due, strict=True):
            strings.append(f"{reading:03b}" if is_due or reading != self.last else None)
            self.last = reading
        return Messages.from_strings(strings)

    def decode(self, messages):
        return self.sensor.log_likelihoods(messages.fields([3]))

    def silence(self, last):
        return last


def test_a_user_s_encoder_can_say_that_silence_means_the_same_as_last_time():
    scenario = {"model": random_model(window=1, sharpness=3), "epochs": 400}
    result = figures(scenario, encoder__scheme=SameAsLastTime, encoder__heartbeat="20 s")
    assert result["kl_mean"] < 1e-12
    assert result["send_share"] == result["frame_share"] < 0.7
    assert (
        result["send_share"]
        > figures(scenario, encoder__scheme=SameAsLastTime, encoder__heartbeat="1 d")["send_share"]
    )
