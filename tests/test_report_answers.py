"""The pages answer what a user came to ask: what went wrong, what dies first, and what saves a battery."""

import json
import re
import shlex
import shutil

import polars as pl
import pytest

import wsn_sim
from tests.report_rig import CHAIN, SENSOR_NAMES, Document, read_number, results
from wsn_sim.cli import main
from wsn_sim.reporting import draw, terminal_summary

LINE = {"radio": "ieee802154", "mac": "tdma", "layout": "file", "nodes": "line.csv", "range": "25 m"}
SLOW = CHAIN | {"transition": [[0.998, 0.002, 0], [0.002, 0.996, 0.002], [0, 0.002, 0.998]], "window": 8}


def test_faults_are_said_in_the_opening_and_marked_on_every_chart_over_time():
    page = Document(results("faults"))
    said = "an outage cut off the sink from 30 s to 50 s; <script> and =1+1 died at 2 min"
    assert said in page.opening and said in terminal_summary("run", results("faults"))[0]
    over_time = [name for name, chart in page.charts.items() if chart["timeline"]]
    assert len(over_time) == page.text.count("Death of 2 nodes") == 4
    for name in over_time:
        assert page.hovers(name) == ["An outage cut off the sink from 30 s to 50 s"]
        assert page.readout(name)["Died here"][120] == "<script> and =1+1"
        assert page.readout(name)["Nodes dead"] == [""] * 120 + ["2"] * 80
    assert [page.row(name)[-1] for name in SENSOR_NAMES[:2]] == ["died at 2 min"] * 2
    assert "Faults" not in Document(results("run")).opening


def test_drops_over_time_are_the_message_logs():
    log = pl.read_parquet(results("faults") / "messages.parquet").filter(outcome="outage")
    shown = Document(results("faults")).readout("drops-over-time")["Dropped: outage"]
    counts = {epoch: read_number(text) for epoch, text in enumerate(shown) if text}
    assert counts and counts == dict(log.group_by("epoch").len().iter_rows())


def test_no_death_is_thinned_out_of_a_large_network(tmp_path):
    folder = shutil.copytree(results("faults"), tmp_path / "copy")
    nodes = pl.read_csv(folder / "nodes.csv")
    k = pl.int_range(pl.len())
    sensors = nodes[[2] * 2500]
    sensors = sensors.with_columns(
        name=pl.format("n{}", k),
        x_m=1.0 * (k % 50),
        y_m=1.0 * (k // 50),
        died_s=pl.when(k % 9 == 0).then(120.0),
    )
    pl.concat([sensors, nodes.filter(role="sink")]).write_csv(folder / "nodes.csv")
    draw("run", folder, folder)
    page = Document(folder)
    dead = {f"n{number}" for number in range(0, 2500, 9)}
    assert f"{len(dead)} nodes died at 2 min" in page.opening
    assert {row[0] for table in page.tables for row in table if row[-1] == "died at 2 min"} == dead
    for chart in ("map-traffic", "map-energy"):
        assert len(page.hovers(chart)) < 1000
        assert {hover.split()[0] for hover in page.hovers(chart) if "Died" in hover} == dead


def test_the_belief_chart_of_many_states_covers_the_run(tmp_path):
    run = wsn_sim.run({"model": {"generator": "tracking", "side": 4}, "epochs": 300}, tmp_path)
    shown = Document(tmp_path).readout("belief")["Server's likeliest"]
    assert [int(text.split()[0]) for text in shown] == run.epochs["server_state"].to_list()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, r"is that of n0, after [\d.]+ years, mainly because of relaying for 3 other nodes"),
        ({"network.range": "200 m", "network.mac": "csma"}, "mainly because of its own traffic"),
        ({"period": "1 h", "network.range": "200 m", "network.mac": "csma"}, r"Sleep takes \d+% of it"),
        (
            {"energy.battery": "0.0002 mAh"},
            r"ran flat .*\n.* was that of n0, after [\d.]+ s, mainly because of relay",
        ),
        (
            {"faults.deaths": [{"nodes": ["n0"], "at": "55 s"}]},
            "that of n1, .* at the rate of n0, until that node died",
        ),
    ],
)
def test_the_first_battery_is_named_and_marked_with_its_cause(changes, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = "".join(f"n{k},{5 * (k + 1)},0\n" for k in range(4))
    (tmp_path / "line.csv").write_text(f"name,x,y\nsink,0,0\n{places}")
    line = {"model": CHAIN, "epochs": 60, "network": LINE | {"range": "6 m"}, "energy": {"radio_only": True}}
    wsn_sim.run(line, "out", set=changes)
    page = Document(tmp_path / "out")
    assert re.search(expected, page.opening)
    assert f"first battery: {re.search(r'that of (n.)', page.opening)[1]}" in page.text


def test_a_relay_that_ran_flat_is_blamed_on_relaying_after_the_routes_have_left_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fork.csv").write_text(
        "name,x,y,power\nsink,0,0,mains\nnear,5,0,battery\nspare,4,4,mains\nfar,9,0,mains\nfurther,9,1,mains\n"
    )
    network = {"radio": "link", "layout": "file", "nodes": "fork.csv", "range": "6.5 m"}
    scenario = {"model": CHAIN, "epochs": 200, "network": network, "energy": {"radio_only": True}}
    spent_j = wsn_sim.run(scenario)["energy_j"]
    run = wsn_sim.run(scenario, "out", set={"energy.battery": f"{spent_j / 3 / 3.6 / 3} mAh"})
    assert "near" not in run.nodes["parent"]
    assert re.search("near ran flat.*because of relaying for other nodes", Document(run.folder).opening, re.S)


def test_the_energy_maps_colours_span_the_living_nodes():
    page = Document(results("run"))
    energy_map = page.markup.partition('id="map-energy"')[2].partition("</figure>")[0]
    fills = re.findall(r'fill="(#\w+)"[^>]*\(sensor', energy_map)
    assert {"#fdeeb3", "#86207f"} <= set(fills)


def test_a_comparison_leads_with_the_battery_when_a_setting_multiplies_it(tmp_path):
    scenario = {
        "model": SLOW,
        "epochs": 1500,
        "network": {"radio": "ieee802154"},
        "energy": {"radio_only": True},
    }
    table = wsn_sim.compare(scenario, {"encoder.send_fraction": [1, 0.05]}, tmp_path, jobs=1).table
    references = json.loads((tmp_path / "study.json").read_text())["references"]
    raw_days = next(row for row in references if row["about"]["scheme"] == "raw")["figures"]["lifetime_days"]
    page = Document(tmp_path)
    lead = page.opening.splitlines()[0]
    times = re.match(r"With send_fraction = 0.05, the first battery lasts .*: (\S+) times as long", lead)[1]
    assert float(times) == pytest.approx(table["lifetime_days"][1] / raw_days, rel=0.006)
    assert "Sending on change lasts" in lead
    assert next(iter(page.charts)) == "lost-against-battery-life"
    assert {"raw", "on_change"} <= {
        re.match(r"\w+", each)[0] for each in page.hovers("lost-against-battery-life")
    }
    assert Document(results("compare")).opening.startswith("Across")


def test_the_dead_do_not_shrink_raw_readings(tmp_path):
    scenario = {"model": CHAIN, "epochs": 40, "faults": {"deaths": [{"fraction": 0.5, "at": "10 s"}]}}
    wsn_sim.compare(scenario, {"encoder.bits": [1, 2]}, tmp_path, jobs=1)
    assert "Raw readings take 4 bits" in Document(tmp_path).opening
    assert "include deaths of nodes" in Document(tmp_path).opening


def test_a_plans_command_runs_as_typed_and_its_winner_is_on_its_frontier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = Document(results("plan"))
    program, *arguments = shlex.split(page.row("To run it:")[1])
    assert (program, main(arguments)) == ("wsn-sim", 0)
    runners_up, frontier = page.tables[3:5]
    assert runners_up[1][-5:] in [row[-5:] for row in frontier]
    assert "search's seed" in page.text


def test_a_reference_that_wins_a_plan_is_shown_once_and_unseen_events_get_no_figure(tmp_path):
    study = json.loads((results("plan") / "study.json").read_text())
    study["on_change"] = study["best"]
    study["best"]["figures"] |= {"events": 0, "missed_share": 0}
    study["best"]["ci95"]["missed_share"] = 1
    (tmp_path / "study.json").write_text(json.dumps(study))
    _, header, rows = terminal_summary("plan", tmp_path)
    assert header == ["Figure", "This plan", "Raw readings"]
    assert "Events missed" not in [row[0] for row in rows]


def test_a_log_on_mains_power_has_a_page(tmp_path):
    folder = shutil.copytree(results("log"), tmp_path / "copy")
    summary = json.loads((folder / "summary.json").read_text())
    (folder / "summary.json").write_text(json.dumps(summary | {"lifetime_days": None}))
    draw("run", folder, folder)
    assert Document(folder).row("Lifetime")[1] == "–"


def test_tabs_are_told_apart_and_terms_are_explained():
    kinds = ("run", "faults", "field", "design", "compare", "plan")
    pages = [(results(kind) / "report.html").read_text(encoding="utf-8") for kind in kinds]
    assert len({page.partition("<title>")[2][:16] for page in pages}) == len(kinds)
    plan_terms, design_terms = (set(re.findall(r"<div><dt>(.+?)</dt><dd>", pages[at])) for at in (-1, 3))
    assert {"auto", "send_fraction", "frontier"} <= plan_terms - design_terms
