"""Layouts, node files, traces and routes."""

import gzip
import pickle
from itertools import permutations

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components, dijkstra

from tests.network_rig import carry, make_plan, node_file, place, steady
from tests.shared import SHARED, needs_shared
from wsn_sim.errors import InputError
from wsn_sim.network import NetworkSettings, deploy
from wsn_sim.network.k7 import read_k7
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


@pytest.mark.parametrize(("sensors", "side"), [(60, "200 m"), (700, "330 m")])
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


def write_trace(folder, rows, head=K7_HEAD):
    """Each row is (hour, src, dst, pdr), or a line as it stands."""
    lines = [
        row if isinstance(row, str) else "2020-01-01T{:02}:00:00,{},{},,-70,{},100".format(*row)
        for row in rows
    ]
    path = folder / "trace.k7.gz"
    path.write_bytes(gzip.compress((head + "\n".join(lines)).encode()))
    return path


TRIANGLE = list(permutations(range(3), 2))


@pytest.mark.parametrize(
    "later",
    [[(1, a, b, 1.0) for a, b in TRIANGLE if (a, b) != (1, 0)], [(1, 1, 0, 0)]],
    ids=["left out of a sweep", "listed as dead"],
)
def test_a_link_dies_and_routes_follow(tmp_path, later):
    path = write_trace(tmp_path, later + [(0, a, b, 1.0) for a, b in TRIANGLE])
    run = carry(
        steady(10, 1, 8), period_s=600, radio="ieee802154", nodes=path, faults={"healing_delay": "15 min"}
    )
    assert run.plan.names == ["1", "2", "0"]
    assert deploy(run.plan.topology.settings, None, None).neighbours(None).tolist() == [[0, 1]]
    assert run.delivered.tolist() == [True] * 6 + [False] * 2 + [True] * 2
    assert run.hops[run.delivered].tolist() == [1] * 6 + [2] * 2


def test_a_trace_that_lists_only_changes_keeps_its_other_links(tmp_path):
    changes = [(1, 1, 2, 0.5), (2, 0, 2, 0.9), (3, 1, 2, 0.6)]
    trace = read_trace(write_trace(tmp_path, [(0, a, b, 1.0) for a, b in TRIANGLE] + changes), None, 0)
    heard = [
        {to: link.delivery for to, link in trace.heard(1, hour * 3600 * 10**9).items()} for hour in range(4)
    ]
    assert heard == [{0: 1, 2: pdr} for pdr in (1, 0.5, 0.5, 0.6)]


def test_a_trace_measured_towards_the_sink_only_is_mirrored_and_finds_its_sink(tmp_path):
    path = write_trace(tmp_path, [(hour, a, b, 0.99) for hour in (0, 1) for a, b in [(0, 1), (1, 3), (2, 3)]])
    run = carry(steady(200, 3, 8), radio="ieee802154", nodes=path)
    assert run.plan.names[-1] == "3" and run.delivered.mean() > 0.99
    assert any("reverse links mirror the measured ones" in note for note in run.plan.notes)


def test_empty_cells_are_read(tmp_path):
    rows = ["2020-01-01,1,0,,,0.9,100", "2020-01-01,,,11,-74.5,0.5,100", "2020-01-01,2,,,-60,0.8,100"]
    trace = read_trace(write_trace(tmp_path, rows), None, 0)
    assert trace.heard(1, 0)[0].delivery == 0.9
    assert {to: link.delivery for to, link in trace.heard(2, 0).items()} == {0: 0.8, 1: 0.8}
    trace = read_trace(write_trace(tmp_path, rows[1:2]), None, 0)
    assert trace.names == ["0", "1", "2"] and trace.heard(2, 0)[1] == (0.5, -74.5)


def test_a_trace_that_pandas_saved_again_is_the_same_trace(tmp_path):
    (tmp_path / "clean.k7").write_text(
        "{}\ndatetime,src,dst,channel,mean_rssi,pdr\n"
        "2018-01-11T16:00:00,1,2,11,,0.5\n2018-01-11T16:30:00,2,1,,-70,1\n"
    )
    (tmp_path / "saved.k7").write_text(
        "{}\n,DateTime,Src ,Dst,Channel,Mean_RSSI,PDR\n"
        "0,2018-01-11 17:00:00+01:00,1.0,2,11.0,NaN,0.5\n1,2018-01-11 18:30:00+02:00,2.0,1,,-70.0,1.0\n"
    )
    assert read_k7(tmp_path / "saved.k7") == read_k7(tmp_path / "clean.k7")


def test_a_network_that_can_deliver_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"No sensor has a route to the sink.*Move the nodes closer"):
        make_plan(steady(1, 2, 8), radio="ieee802154", radius="5 km")
    with pytest.raises(InputError, match=r"No sensor has a route to the sink, '0'.*network\.sink"):
        make_plan(steady(1, 2, 8), nodes=write_trace(tmp_path, [(0, 1, 2, 1), (0, 1, 0, 0.01)]), sink="0")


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
