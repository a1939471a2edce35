"""Layouts, node files, traces and routes."""

import gzip
import pickle

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components, dijkstra

from tests.network_rig import carry, node_file, place, steady
from tests.shared import SHARED, needs_shared
from wsn_sim.errors import InputError
from wsn_sim.network import NetworkSettings, deploy
from wsn_sim.network.traces import read_trace

K7_HEAD = '{"node_count": 3}\ndatetime,src,dst,channel,mean_rssi,pdr,tx_count\n'


def test_star_and_grid_surround_the_sink():
    star = deploy(NetworkSettings(radius="7 m"), 5, None)
    assert np.hypot(*star.positions.T) == pytest.approx([7] * 5 + [0])
    assert star.names == ["n0", "n1", "n2", "n3", "n4", "sink"]
    grid = deploy(NetworkSettings(layout="grid", spacing="2 m"), 4, ["a", "b", "c", "sink"])
    assert grid.positions.tolist() == [[-1, -1], [1, -1], [-1, 1], [1, 1], [0, 0]]
    assert grid.neighbours(None).tolist() == [[0, 1], [0, 2], [1, 3], [2, 3]]
    assert len(set(grid.names)) == 5


def test_the_default_reach_only_just_connects_the_sensors():
    deployment = deploy(NetworkSettings(layout="random"), 80, None)

    def parts(edges):
        joined = np.zeros((80, 80))
        joined[*edges.T] = 1
        return connected_components(joined, directed=False)[0]

    edges = deployment.neighbours(None)
    longest_m = np.hypot(*(deployment.positions[edges[:, 0]] - deployment.positions[edges[:, 1]]).T).max()
    assert parts(edges) == 1 < parts(deployment.neighbours(longest_m / 1.011))


def test_a_node_file_is_matched_to_the_model_by_name(tmp_path):
    network = NetworkSettings(
        nodes=node_file(tmp_path, ["Hall,0,0,", "hub,1,0,sink", "attic,2,0,", "loft,3,0,"])
    )
    named = deploy(network, 2, ["loft", "hall"])
    assert named.names == ["loft", "hall", "attic", "hub"]
    assert named.roles == ["sensor", "sensor", "relay", "sink"]
    assert named.positions[:, 0].tolist() == [3, 0, 2, 1]
    assert deploy(network, 1, None).names == ["Hall", "attic", "loft", "hub"]
    assert deploy(network, None, None).sensors == 3
    for names, cause in [(["lofts"], "Did you mean 'loft'"), (["hub"], "is the sink")]:
        with pytest.raises(InputError, match=cause):
            deploy(network, 1, names)
    with pytest.raises(InputError, match="has 3 sensor nodes, and the model needs 4"):
        deploy(network, 4, None)


@pytest.mark.parametrize(("sensors", "side"), [(60, "300 m"), (700, "500 m")])
def test_routes_take_the_least_expected_transmissions(sensors, side):
    shadowing = "4 dB" if sensors < 500 else "0 dB"
    plan = place(sensors, radio="ieee802154", layout="random", area=side, shadowing=shadowing)
    radio = plan.new_radio()
    nodes = range(sensors + 1)
    successes = np.array([[radio.success(a, b, 0) for a in nodes] for b in nodes])
    costs = np.where(successes >= 0.1, 1 / successes.clip(0.1), np.inf)
    ours = np.zeros(sensors + 1)
    for node in reversed(plan.routes.order):
        ours[node] = ours[plan.parents[node]] + costs[plan.parents[node], node]
    assert ours == pytest.approx(dijkstra(costs, indices=sensors), rel=0.01)
    assert max(plan.routes.hops) > 1


def test_floors_and_shadowing_change_the_loss(tmp_path):
    nodes = node_file(tmp_path, ["a,8,0,2", "sink,0,0,0"], "name,x,y,floor")
    links = place(1, radio="ieee802154", nodes=nodes, tx_power="-5 dBm").site.links
    assert 10 * np.log10(links.power_mw(0, 1, 0)) == pytest.approx(-5 - 46.68 - 30 - 2 * 15)
    links = place(2000, radio="ieee802154", radius="10 m", shadowing="6 dB").site.links
    levels = 10 * np.log10([links.power_mw(node, 2000, 0) for node in range(2000)])
    assert (levels.mean(), levels.std()) == pytest.approx((-76.68, 6), abs=0.4)
    assert links.power_mw(3, 9, 0) == links.power_mw(9, 3, 0)


def test_unreachable_nodes_are_named_and_counted(tmp_path):
    run = carry(
        steady(3, 2, 8), radio="ieee802154", nodes=node_file(tmp_path, ["a,5,0,", "b,900,0,", "sink,0,0,"])
    )
    assert run.plan.parents.tolist() == [2, -1, -1]
    assert run.plan.notes[0].startswith("No route reaches the sink from b.")
    assert run.counts == {"delivered": 3, "no route": 3}


def test_a_topology_can_be_pickled():
    plan = place(9, radio="ieee802154", layout="grid", range="25 m", shadowing="2 dB")
    assert pickle.loads(pickle.dumps(plan)).parents.tolist() == plan.parents.tolist()


def test_a_link_absent_from_a_burst_is_dead_and_routes_follow(tmp_path):
    pairs = [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)]
    rows = [f"2020-01-01T00:00:00,{a},{b},,-70,1.0,100" for a, b in pairs]
    rows.insert(0, "2020-01-01T01:00:00,1,2,11,-70,1.0,100")
    path = tmp_path / "trace.k7.gz"
    path.write_bytes(gzip.compress((K7_HEAD + "\n".join(rows)).encode()))
    run = carry(
        steady(10, 1, 8), period_s=600, radio="ieee802154", nodes=path, faults={"healing_delay": "15 min"}
    )
    assert run.plan.names == ["1", "2", "0"]
    assert deploy(run.plan.topology.settings, None, None).neighbours(None).tolist() == [[0, 1]]
    assert run.delivered.tolist() == [True] * 6 + [False] * 2 + [True] * 2
    assert run.hops[run.delivered].tolist() == [1] * 6 + [2] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,x,y\n", "line 1: a k7 trace starts with a line of JSON"),
        ("{}\ndatetime,src,dst\n", "line 2: the header lacks channel"),
        (K7_HEAD, "no rows"),
        (K7_HEAD + "2020-01-01,0,1,11,-70,90,100\n", "line 3: pdr must be between 0 and 1"),
        (K7_HEAD + "2020-01-01,0,1\n", "line 3: the row has too few cells"),
        (K7_HEAD + "2020-01-01,0,1,11,-70,1,100\n", "no channel 12. It has 11"),
    ],
)
def test_a_bad_trace_is_refused_by_line(tmp_path, text, cause):
    (tmp_path / "bad.k7").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_trace(tmp_path / "bad.k7", 12, 0)


@needs_shared
def test_the_intel_lab_positions_run():
    run = carry(
        steady(30, 54, 24), radio="ieee802154", nodes=SHARED / "data/links/mote_locs.txt", range="10 m"
    )
    assert run.plan.names[-1] == "sink" and run.hops.max() == 4 and run.on_time.mean() > 0.98


@needs_shared
def test_the_grenoble_trace_runs_and_its_routes_move():
    network = {"radio": "ieee802154", "mac": "tdma", "relay": "pack"}
    run = carry(steady(96, 49, 24), period_s=1800, nodes=SHARED / "data/links/grenoble.k7.gz", **network)
    assert run.on_time.mean() > 0.9
    assert any(len(set(run.hops[run.delivered & (run.sensor == k)])) > 1 for k in range(49))
