"""Energy, batteries, outages, deaths and healing."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.network_rig import carry, chain, make_plan, node_file, steady
from wsn_sim.errors import InputError
from wsn_sim.network import FATES, FaultSettings

RADIO_ONLY = {"radio_only": True, "chip": "cc2420"}
SHARING = [
    {"radio": "link"},
    {"radio": "ieee802154"},
    {"radio": "ieee802154", "mac": "tdma", "spare_slots": 3},
]


def fates_of(run, sensor):
    return [FATES[fate] for fate in run.fate[run.sensor == sensor]]


def diamond(folder):
    """One sensor, two relays that can each reach the sink, and "a" the nearer."""
    return {
        "nodes": node_file(folder, ["n,20,0,", "a,11,0,relay", "b,10,4,relay", "s,0,0,sink"]),
        "range": "12 m",
    }


def test_listening_and_sleep_have_their_own_currents(tmp_path):
    silence = {"radio": "ieee802154", "energy": RADIO_ONLY, **chain(tmp_path, 2)}
    assert carry(steady(1, 2, -1), period_s=0.1, **silence).node("n0")["energy_j"] == pytest.approx(5.64e-3)
    assert carry(steady(1, 2, -1), period_s=3600, **silence).node("n1")["energy_j"] == pytest.approx(0.216)


def test_board_sensing_and_self_discharge_shorten_life():
    energy = {
        "board_sleep_current": "5 uA",
        "reading_energy": "1 mJ",
        "self_discharge": 0.05,
        "battery": "1 Ah",
    }
    run = carry(steady(10, 1, -1), period_s=100, energy=energy)
    battery_j = 3600 * 3
    watts = 3 * 3.05e-6 + 3 * 5e-6 + 1e-3 / 100 + 0.05 * battery_j / (365.25 * 86_400)
    assert run.totals.energy_j == pytest.approx(1000 * watts)
    assert run.totals.lifetime_days == pytest.approx(battery_j / watts / 86_400)
    assert run.node("sink")["lifetime_days"] is None


def test_a_long_deadline_does_not_flatter_the_battery():
    short, long = (carry(steady(20, 2, 80), deadline_s=s, radio="link").totals for s in (0.5, 200))
    assert short.lifetime_days == pytest.approx(long.lifetime_days)


def test_mains_nodes_are_left_out_of_energy_and_lifetime(tmp_path):
    nodes = node_file(tmp_path, ["n,20,0,,", "r,10,0,relay,mains", "s,0,0,sink,"], "name,x,y,role,power")
    run = carry(steady(10, 1, 8), radio="ieee802154", nodes=nodes, range="10 m")
    assert run.totals.energy_j == pytest.approx(run.node("n")["energy_j"])
    assert run.totals.lifetime_days > 500 and run.node("r")["receive_s"] > 9.9


@pytest.mark.parametrize("network", [{}, *SHARING, {"radio": "lora", "period_s": 10}], ids=str)
def test_a_battery_runs_flat_when_it_was_forecast_to(network):
    def run(epochs):
        return carry(
            steady(epochs, 1, 80),
            energy={"battery": "0.05 mAh" if "period_s" in network else "0.6 uAh"},
            **network,
        )

    forecast, flat = run(32), run(400)
    node, period_s = flat.node("n0"), network.get("period_s", 1)
    assert node["died_s"] == pytest.approx(forecast.totals.lifetime_days * 86_400, rel=0.02, abs=period_s)
    assert flat.totals.lifetime_days * 86_400 == pytest.approx(node["died_s"])
    assert node["off_s"] == pytest.approx(400 * period_s - node["died_s"])
    assert flat.counts["unsampled"] == (flat.sampled_ticks >= node["died_s"] * 1e9).sum() > 0


@pytest.mark.parametrize("network", [{}, *SHARING], ids=str)
def test_routes_heal_round_a_dead_relay(tmp_path, network):
    faults = {"deaths": [{"nodes": ["a"], "at": "3 s"}], "healing_delay": "1.5 s"}
    run = carry(steady(8, 1, 8), faults=faults, **network, **diamond(tmp_path))
    assert fates_of(run, 0) == ["delivered"] * 3 + ["node dead"] * 2 + ["delivered"] * 3
    assert run.node("n")["parent"] == "b" and run.node("a")["off_s"] == 5
    run = carry(steady(8, 1, 8), faults=faults | {"heal": False}, **network, **diamond(tmp_path))
    assert run.counts == {"delivered": 3, "node dead": 5}


def test_a_flat_relay_hands_over_to_the_next(tmp_path):
    settings = {"energy": {"battery": "0.018 mAh"}, "faults": {"healing_delay": "0 s"}, **diamond(tmp_path)}
    run = carry(steady(30, 1, 8), radio="ieee802154", **settings)
    listening_s = 0.018 * 3600 / 6.53
    assert run.node("a")["died_s"] == pytest.approx(listening_s, rel=0.01)
    assert run.node("b")["died_s"] == pytest.approx(10 + listening_s, rel=0.01)
    assert fates_of(run, 0)[20:] == ["no route"] * 10


@pytest.mark.parametrize("network", [{}, *SHARING], ids=str)
def test_a_sink_outage_loses_exactly_its_epochs(network):
    run = carry(steady(6, 2, 8), faults={"outages": [{"start": "2 s", "duration": "2 s"}]}, **network)
    assert fates_of(run, 1) == ["delivered"] * 2 + ["outage"] * 2 + ["delivered"] * 2


def test_routes_avoid_a_relay_during_a_long_outage(tmp_path):
    faults = {"outages": [{"nodes": "a", "start": "2 s", "duration": "5 s"}], "healing_delay": "1 s"}
    run = carry(steady(10, 1, 8), radio="link", faults=faults, **diamond(tmp_path))
    assert run.counts == {"delivered": 9, "outage": 1}
    assert (run.node("a")["frames_sent"], run.node("b")["frames_sent"]) == (4, 5)


def test_a_fraction_dies_and_each_seed_picks_its_own():
    def dead(seed):
        run = carry(steady(4, 20, 8), seed=seed, faults={"deaths": [{"fraction": 0.2, "at": "2 s"}]})
        assert run.counts == {"delivered": 72, "unsampled": 8}
        return run.totals.nodes["died_s"]

    assert dead(0) == dead(0) != dead(1)


def test_bursts_have_the_stated_share_and_length():
    run = carry(steady(40_000, 1, 8), radio="link", faults={"burst_loss": 0.2, "burst_length": "20 s"})
    lost = ~run.delivered
    assert lost.mean() == pytest.approx(0.2, abs=0.03)
    assert lost.sum() / np.sum(lost[1:] & ~lost[:-1]) == pytest.approx(20, rel=0.15)


def test_faults_that_cannot_be_are_refused_or_noted():
    with pytest.raises(InputError, match=r"faults\.deaths: no node is named 'N1'\. Did you mean 'n1'"):
        make_plan(steady(2, 2, 8), faults={"deaths": [{"nodes": ["N1"], "at": "1 s"}]})
    with pytest.raises(ValidationError, match="either"):
        FaultSettings(deaths=[{"at": "1 s"}])
    plan = make_plan(steady(2, 2, 8), faults={"deaths": [{"fraction": 0.5, "at": "1 h"}]})
    assert plan.notes == ["The fault at 1 h never happens: the run ends at 2 s."]
