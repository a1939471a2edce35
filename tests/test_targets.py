"""The product's claims, on the benchmark models and public data."""

from itertools import pairwise

import numpy as np
import pytest

import wsn_sim
from benchmarks import news
from tests.rig import dotted, figures, lost, prepared
from tests.shared import ROOT, SHARED, needs_shared
from wsn_sim.simulation.engine import simulate

QUIET = dotted(encoder__bits=4, encoder__send_fraction=0.15)


@pytest.mark.parametrize(
    ("model", "bits", "send_fraction", "most"),
    [
        ("faint", 26, 1, 0.01),
        ("features", 26, 1, 0.01),
        ("tracking", 4, 1, 0.01),
        ("ble", 6, 1, 0.05),
        ("thesis", 15, 1, 1e-12),
        ("tracking64", 4, 0.3, 0.025),
    ],
)
def test_a_few_bits_keep_the_information(benchmark_models, model, bits, send_fraction, most):
    result = figures(
        benchmark_models / f"{model}.toml", encoder__bits=bits, encoder__send_fraction=send_fraction
    )
    assert result["information_lost"] <= most
    assert result["message_bits"] <= bits
    assert result["send_share"] <= send_fraction


def test_silence_survives_a_bad_network():
    model = {"generator": "tracking", "sensors": 64, "window": 4}
    scenario = wsn_sim.Scenario(model=model, epochs=4000).with_values(QUIET | {"network.radio": "link"})
    assert lost(scenario, network__loss=0.3) <= 0.16
    # A server that ignored every message would lose 1.
    assert lost(scenario, network__delay="2.5 s") <= 0.45
    assert lost(scenario, network__loss=0.99) <= 0.85
    dying = dotted(
        network__radio="ieee802154",
        network__ack=False,
        network__loss=0.3,
        faults__deaths={"fraction": 0.2, "at": "2000 s"},
    )
    assert lost(scenario, **dying) <= 0.16
    assert lost(scenario, **dying, encoder__send_fraction=1) <= 0.05


def test_silence_and_packing_save_air_energy_and_battery():
    scenario = wsn_sim.Scenario.load(ROOT / "scenarios/grid.toml")
    ours = figures(scenario)
    raw = figures(scenario, encoder__bits=None, encoder__send_fraction=1, network__relay="forward")
    assert ours["information_lost"] <= 0.06
    assert raw["air_bits"] >= 9 * ours["air_bits"]
    assert raw["energy_j"] >= 5 * ours["energy_j"]
    assert ours["lifetime_days"] >= 9 * raw["lifetime_days"]
    cut_off = {"nodes": ["n27", "n28", "n35"], "at": "0 s"}
    assert lost(scenario, faults__deaths=cut_off, faults__heal=False) < 0.8


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folders = SHARED / "data", tmp_path_factory.mktemp("logs")
    return {"room": news.room(*folders), "office": news.office(*folders)}


@needs_shared
@pytest.mark.parametrize("name", ["room", "office"])
def test_real_logs_need_one_frame_in_two_hundred_epochs(logs, name):
    ours = figures(logs[name], encoder__send_fraction=0.005)
    assert ours["frame_share"] <= 0.005
    assert ours["information_lost"] <= 0.02
    assert lost(logs[name], encoder__scheme="on_change", encoder__send_fraction=0.015) > 0.02


@needs_shared
@pytest.mark.parametrize("name", ["room", "office"])
def test_more_allowance_never_loses_much_more_on_real_logs(logs, name):
    losses = [lost(logs[name], encoder__send_fraction=float(cap)) for cap in np.geomspace(0.001, 1, 20)]
    assert all(later <= max(1.5 * earlier, earlier + 0.01) for earlier, later in pairwise(losses))


@needs_shared
def test_the_room_survives_lost_frames_without_acks(logs):
    values = dotted(
        encoder__send_fraction=0.012, network__radio="ieee802154", network__ack=False, network__loss=0.1
    )
    runs = [figures(logs["room"], **values, seed=seed) for seed in range(9)]
    assert runs[0]["frame_share"] <= 0.012
    assert np.median([run["information_lost"] for run in runs]) <= 0.03


@needs_shared
def test_weighted_stays_small_on_the_room_with_bits_to_spare(logs):
    setup = prepared(logs["room"], encoder__scheme="weighted", encoder__bits=16)
    assert max(each.cost.table_bytes for each in setup.design.schemes) <= 4096
    assert simulate(setup).figures["information_lost"] <= 0.001


@needs_shared
def test_the_room_needs_four_bits_a_node(logs):
    scenario = logs["room"]
    raw, ours = figures(scenario, encoder__scheme="raw"), figures(scenario, encoder__bits=4)
    assert raw["accuracy"] >= 0.9
    assert raw["log_loss"] <= 0.4
    assert ours["payload_bits"] <= 4
    assert ours["accuracy"] >= raw["accuracy"] - 0.02
    assert ours["log_loss"] <= raw["log_loss"] + 0.05
