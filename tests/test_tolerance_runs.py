"""Logs without labels, through the network, the server, the result files and the page."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsn_sim
from tests.log_rig import DAY, TOLERANCES, rooms, scenario
from wsn_sim import InputError
from wsn_sim.server import NetworkDesign, Server, read_frames
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.scenario import as_scenario
from wsn_sim.simulation.setup import set_up
from wsn_sim.tolerance import neighbours, tracking
from wsn_sim.tolerance.estimating import JointEstimator

LOG = rooms(60, nodes=4)
TRAINING = LOG[: 40 * DAY]
TEST = LOG[40 * DAY :].copy()
TEST[100, 1, 0] = 1e6  # a spike
TEST[:30, 2] = np.nan  # a node that starts late
TEST[-200:, 3, 1] = np.nan  # a sensor that stops

NETWORKS = [
    {},
    {"radio": "lora", "spreading_factor": 12},
    {"radio": "link", "bandwidth": "0.5 bit/s"},
    {"radio": "ideal", "batch": 3},
    {"radio": "ieee802154", "mac": "tdma"},
    {
        "radio": "ieee802154",
        "mac": "tdma",
        "layout": "grid",
        "spacing": "20 m",
        "range": "25 m",
        "relay": "pack",
    },
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return scenario(tmp_path_factory.mktemp("log"), TRAINING, TEST)


def errors(run):
    """In tolerances (T, K, 2), from the file of estimates alone."""
    table = run.estimates
    return (table["estimate"] - table["reading"]).to_numpy().reshape(-1, 4, 2) / TOLERANCES


@pytest.mark.parametrize("network", NETWORKS, ids=str)
@pytest.mark.parametrize("deadline", ["2 h", "24 h"])
@pytest.mark.usefixtures("brief_training")
def test_every_reading_is_within_tolerance_over_a_lossless_network(base, network, deadline):
    setup = set_up(as_scenario(base, {"network": network, "server.deadline": deadline}))
    figures = simulate(setup).figures
    assert figures["delivery_ratio"] == 1
    assert figures["within_tolerance"] == 1


@pytest.mark.parametrize("changes", [{}, {"network.batch": 2}, {"encoder.nodes.room1.scheme": "raw"}])
@pytest.mark.usefixtures("brief_training")
def test_a_last_reading_that_does_not_fit_goes_after_the_run_s_end(tmp_path, changes):
    test = TEST[200:230].copy()
    test[-1] = 2e6
    given = scenario(tmp_path, TRAINING, test, encoder={"max_bits": 64}, server={"deadline": "6 h"})
    run = wsn_sim.run(given, set=changes)
    assert run.messages["epoch"].max() == len(test)
    assert run["within_tolerance"] == 1


@pytest.mark.usefixtures("brief_training")
def test_the_figures_and_files_agree_with_the_estimates(base):
    run = wsn_sim.run(
        base, set={"network.radio": "link", "network.loss": 0.2, "encoder.repeats": 0}, save_posteriors=True
    )
    assert run.estimates.columns == ["epoch", "time", "node", "channel", "reading", "estimate", "sd"]
    assert np.array_equal(run.estimates["reading"].to_numpy(), TEST.ravel(), equal_nan=True)
    assert run.estimates["reading"].null_count() == np.isnan(TEST).sum()
    assert np.isfinite(run.estimates.select("estimate", "sd").to_numpy()).all()
    error = errors(run)
    assert 0.7 < run["within_tolerance"] < 0.99
    assert run["within_tolerance"] == pytest.approx((np.abs(error) <= 1).sum() / np.isfinite(error).sum())
    assert run["rmse_tolerances"] == pytest.approx(np.sqrt(np.nanmean(error**2)))
    in_units = np.sqrt(np.nanmean(error**2, axis=0)) * TOLERANCES
    assert run.channels["rmse"].to_numpy() == pytest.approx(in_units.ravel())
    assert run["frame_share"] == run.nodes["frames_sent"].sum() / TEST[..., 0].size


def test_news_is_repeated_on_a_link_that_is_set_to_lose_frames(base):
    lossy = {"network.radio": "link", "network.loss": 0.1}
    usual = wsn_sim.run(base, set=lossy)
    once = wsn_sim.run(base, set=lossy | {"encoder.repeats": 0})
    assert 1 - usual["within_tolerance"] < 0.6 * (1 - once["within_tolerance"])
    assert 1.5 < usual["frame_share"] / once["frame_share"] < 2


def test_error_bars_are_not_far_too_wide_on_a_lossless_link(base):
    assert 0.9 < wsn_sim.run(base)["interval_coverage"] < 0.985


def test_the_references_are_runs_of_their_own(base):
    ours = wsn_sim.run(base)
    for scheme in ("on_change", "raw"):
        theirs = wsn_sim.run(base, set={"encoder.scheme": scheme})
        assert theirs["within_tolerance"] == 1
        assert ours["ladder"][scheme]["frame_share"] == theirs["frame_share"] > 1.4 * ours["frame_share"]
        assert theirs["ladder"][scheme] is None


@pytest.mark.usefixtures("brief_training")
def test_tolerances_and_deadbands_are_multiples_of_the_model_s(base):
    own = {
        "encoder.tolerance": 2,
        "encoder.nodes.room0.tolerance": 0.25,
        "encoder.nodes.room1.scheme": "on_change",
    }
    run = wsn_sim.run(base, set=own | {"encoder.nodes.room1.deadband": 4}, save_posteriors=True)
    largest = np.nanmax(np.abs(errors(run)), axis=(0, 2))
    assert (largest <= [0.25, 4, 2, 2]).all()
    assert (largest > [0.2, 3, 1.5, 1.5]).all()


@pytest.mark.usefixtures("brief_training")
def test_nodes_that_are_off_or_sample_seldom_are_estimated_from_the_others(base):
    changes = {"encoder.nodes.room0.off": True, "encoder.nodes.room2.every": 6}
    run = wsn_sim.run(base, set=changes, save_posteriors=True)
    error = errors(run)
    assert run.nodes["frames_sent"][0] == 0
    assert error[150:, 0].std() < 0.4 * (TEST[:, 0] / TOLERANCES).std()
    assert np.nanmax(np.abs(error[2::6, 2])) <= 1
    held = (np.repeat(TEST[32::6, 2], 6, axis=0)[: len(TEST) - 32] - TEST[32:, 2]) / TOLERANCES
    assert error[150:, 2].std() < 0.6 * held.std()


@pytest.mark.parametrize("encoder", [{"scheme": "raw"}, {}], ids=str)
def test_in_an_outage_the_other_nodes_help_and_the_error_bars_are_honest(base, encoder):
    starts = np.arange(150, len(TEST) - 12, 41)
    outages = [{"nodes": ["room0"], "start": f"{start / 2} h", "duration": "6 h"} for start in starts]
    run = wsn_sim.run(base, set={"encoder": encoder, "faults.outages": outages}, save_posteriors=True)
    out = starts[:, None] + np.arange(12)
    error = errors(run)[out, 0]
    held = (TEST[starts - 1, None, 0] - TEST[out, 0]) / TOLERANCES
    assert np.mean(error**2) < np.mean(held**2) / 2**2
    sds = run.estimates["sd"].to_numpy().reshape(-1, 4, 2)[out, 0] / TOLERANCES
    assert 0.8 < np.mean(np.abs(error) <= 1.645 * sds) < 0.99


def test_the_joint_model_conditions_as_a_gaussian_does():
    values = (TRAINING / TOLERANCES).reshape(len(TRAINING), -1)
    model = neighbours.learn_joint_model(values, np.tile([0, 1], 4), DAY)
    known = np.zeros((1, 8, tracking.KNOWN_COLUMNS))
    heard = [2, 3, 6]
    known[0, heard, tracking.VALUE] = values[700, heard]
    known[0, heard, tracking.TRUST] = 1
    means, sds = JointEstimator(model, np.zeros(8), np.zeros(8, bool)).feed(known)
    clues = np.flatnonzero(np.isin(model.neighbours[0], heard))
    others = model.neighbours[0, clues]
    covariance = model.covariances[0, -1].astype(float)
    weights = np.linalg.solve(covariance[np.ix_(clues, clues)], covariance[clues, -1])
    assert means[0, 0] == pytest.approx(model.centres[0] + weights @ (values[700] - model.centres)[others])
    variance = covariance[-1, -1] - weights @ covariance[clues, -1]
    assert sds[0, 0] == pytest.approx(np.sqrt(variance) * model.widths[0, -1], rel=1e-4)


def test_a_broken_sensor_spoils_no_other_node(base, tmp_path):
    broken = LOG.copy()
    rng = np.random.default_rng(0)
    broken[:, 3, 0] += (rng.random(len(LOG)) < 0.4) * rng.uniform(50, 400, len(LOG))
    off = {"encoder.nodes.room0.off": True}
    runs = [
        wsn_sim.run(scenario(tmp_path, log[: 40 * DAY], log[40 * DAY :]), set=off, save_posteriors=True)
        for log in (LOG, broken)
    ]
    sound, spoilt = (run.nodes["frames_sent"][1:3].sum() for run in runs)
    assert spoilt < 1.15 * sound
    assert errors(runs[1])[:, 0].std() < 1.3 * errors(runs[0])[:, 0].std()
    assert np.abs(errors(runs[1])[:, 1:]).max() <= 1


@settings(max_examples=6)
@given(
    network=st.sampled_from(NETWORKS),
    encoder=st.sampled_from([{}, {"scheme": "raw"}, {"repeats": 1, "every": 3}]),
    deadline=st.sampled_from(["1 s", "30 min", "6 h"]),
    block_epochs=st.sampled_from([8, 37]),
)
def test_the_server_stands_alone_and_blocks_do_not_matter(base, network, encoder, deadline, block_epochs):
    changes = {"network": network, "encoder": encoder, "server.deadline": deadline, "epochs": 150}
    changes |= {"faults.burst_loss": 0.2, "faults.burst_length": "1 h"}
    run = wsn_sim.run(base, set=changes, save_posteriors=True, save_frames=True)
    server = Server(NetworkDesign.load(run.folder / "network-design.npz"))
    server.receive(read_frames(run.folder / "frames.parquet"))
    estimate = server.answer(150).estimate
    assert (estimate.mean == run.posteriors["server_mean"]).all()
    assert (estimate.sd == run.posteriors["server_sd"]).all()

    setup = set_up(run.scenario)
    figures = simulate(replace(setup, world=replace(setup.world, block_epochs=block_epochs))).figures
    for name in ("rmse_tolerances", "interval_coverage", "air_bits"):
        assert figures[name] == pytest.approx(run[name], rel=1e-12)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"encoder.scheme": "codebook"}, "takes auto, on_change or raw"),
        ({"encoder.send_fraction": 0.1}, "raise encoder.tolerance"),
        ({"encoder.tolerance": 1e-4}, "finer than its readings"),
        ({"encoder.max_bits": 20}, "may have 20 bits"),
        ({"model.observations": None}, "can only be replayed"),
        ({"model.missing": 0.1}, "model.missing"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(base, changes, cause):
    with pytest.raises(InputError, match=cause):
        wsn_sim.run(base, set=changes)


@pytest.mark.usefixtures("brief_training")
def test_the_page_leads_with_what_was_asked_and_keeps_names_as_text(tmp_path):
    names = ["<b>=a</b>", "007", "x'y", "z"]
    given = scenario(tmp_path, TRAINING, TEST, epochs=200)
    run = wsn_sim.run(given, tmp_path / "run", set={"model.sensor_names": names})
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "The server knew 100% of the readings to within their tolerance, at most 30 min after" in page
    ratio = run["ladder"]["on_change"]["frame_share"] / run["frame_share"]
    assert f"Sending on change needs {ratio:.2f} times as many frames" in page
    assert page.count("The marks at the foot") == 6
    assert "<b>=a" not in page
    assert run.channels["node"].unique(maintain_order=True).to_list() == names
    assert "channels.csv" in json.loads((tmp_path / "run/manifest.json").read_text())["files"]


@pytest.mark.usefixtures("brief_training")
def test_compare_shows_what_a_deadline_buys(base, tmp_path):
    wsn_sim.compare(base, {"server.deadline": ["30 min", "6 h"]}, tmp_path / "study", jobs=1)
    results = pl.read_csv(tmp_path / "study/results.csv")
    assert results["within_tolerance"].to_list() == [1, 1]
    assert results["frame_share"][1] < results["frame_share"][0] / 2
