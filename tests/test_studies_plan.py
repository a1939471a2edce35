"""`plan`: its search against trying everything, and its promises against fresh runs."""

import html
import json
import math
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import wsn_sim
from tests.shared import ROOT
from wsn_sim.cli import main
from wsn_sim.reporting.studies import recommendation
from wsn_sim.studies import plan as planning
from wsn_sim.studies.families import Candidate
from wsn_sim.studies.goal import Goal
from wsn_sim.studies.rows import Row
from wsn_sim.studies.sampling import Sampler
from wsn_sim.studies.search import Search, Trial
from wsn_sim.studies.space import Facts, Space

SMALL = {
    "model": {"generator": "tracking", "side": 3, "sensors": 3, "symbols": 8},
    "network": {"radio": "link"},
    "epochs": 300,
}
# Normal almost always; a fault about once in 250 epochs.
ALARM = {
    "model": {"transition": [[0.996, 0.004], [0.1, 0.9]], "emission": [[0.9, 0.1], [0.1, 0.9]], "sensors": 2},
    "target": "filter",
    "epochs": 2000,
}


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(planning, "_EFFORT", 5e5)


def plan(scenario=SMALL, **options):
    return wsn_sim.plan(scenario, jobs=1, **options)


@settings(max_examples=25)
@given(
    raw_bits=st.integers(2, 200),
    decay=st.floats(0.02, 2),
    power=st.floats(1, 6),
    header=st.floats(0, 200),
    max_lost=st.floats(0.01, 0.5),
    worths=st.lists(st.sampled_from([0, 1]), min_size=1, max_size=4),
)
def test_the_search_comes_near_the_best_of_its_space(raw_bits, decay, power, header, max_lost, worths):
    """On made-up figures, where each sensor tells an equal share or nothing at all."""
    worths = dict(zip("abcde", [1, *worths], strict=False))
    scenario = wsn_sim.Scenario(**SMALL)
    space = Space(scenario, Facts(list(worths), 300, raw_bits, set(), False), frames_cost=True)
    goal = Goal.of({"max_lost": max_lost}, "air")

    def trial(candidate):
        values = candidate.values
        bits = values["encoder.bits"] or raw_bits
        share = values["encoder.send_fraction"] or 1
        on = worths.keys() - candidate.family.off
        kept = sum(map(worths.get, on)) / sum(worths.values())
        kept *= 1 if bits == raw_bits else 1 - math.exp(-decay * bits)
        kept *= (
            (1 - (1 - share) ** power)
            / values["network.batch"] ** 2
            / (values.get("encoder.every") or 1) ** 2
        )
        figures = dict.fromkeys(["delivery_ratio", "messages_offered", "messages_delivered"], 1)
        figures |= {
            "messages_late": 0,
            "message_bits": bits,
            "information_lost": 1 - kept,
            "air_bits": len(on) * share * (header + bits),
        }
        row = Row(values, scenario, figures=figures, ci95=dict.fromkeys(figures))
        return Trial(candidate, row, row)

    search = Search(space, goal, lambda candidates: list(map(trial, candidates)), lambda: True)
    family = space.starts()[0].family
    search.start([start for start in space.starts() if start.family.get("encoder.scheme") == "auto"])
    search.improve()

    useless = frozenset(name for name in worths if not worths[name])
    budgets = [
        None,
        *(bits for bits in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128) if bits < raw_bits),
    ]
    grid = [
        trial(Candidate(replace(family.with_value("encoder.bits", bits), off=useless), rung))
        for bits in budgets
        for rung in range(len(family.ladder.rungs))
    ]
    least = min(goal.objective(each.row) for each in grid if search.passes(each))
    assert search.passes(search.leader()) and useless <= search.leader().candidate.family.off
    assert goal.objective(search.leader().row) <= 1.1 * least
    assert len(search.trials) <= 200


def test_the_command_writes_a_design_that_run_confirms_and_removes_it_when_nothing_qualifies(
    tmp_path, capsys
):
    wsn_sim.Scenario(**SMALL).save(tmp_path / "s.toml")
    out = tmp_path / "my plan"
    command = ["plan", str(tmp_path / "s.toml"), "--out", str(out), "--jobs=1", "--max-lost=0.15"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert main(shlex.split(printed.partition("To export it: wsn-sim ")[2])) == 0
    advice = printed.partition("To run it: wsn-sim ")[2].splitlines()[0]
    assert shlex.split(advice) == ["run", str(out / "best.toml")]
    assert html.escape(advice).replace("&#x27;", "&#39;") in (out / "report.html").read_text(encoding="utf-8")
    summary, study = (json.loads((out / name).read_text()) for name in ("summary.json", "study.json"))
    run = wsn_sim.run(out / "best.toml")
    assert summary.keys() == run.summary.keys() and run["seed"] != 0
    assert all(summary[name] == run[name] for name in [*summary["ci95"], "ci95", "energy_by_state_j"])
    assert wsn_sim.run(out / "best.toml", set={"seed": 7, "replications": 20})["information_lost"] <= 0.15
    assert summary["energy_j"] < study["baseline"]["figures"]["energy_j"]
    assert (run.scenario.period, run.scenario.deadline_s) == (1, 1)
    qualifying = {str(row["values"]): row["figures"]["energy_j"] for row in study["rows"] if row["qualifies"]}
    assert qualifying[str(study["best"]["values"])] <= 1.05 * min(qualifying.values())
    points = [(row["figures"]["energy_j"], row["figures"]["information_lost"]) for row in study["rows"]]
    assert {point for point, row in zip(points, study["rows"], strict=True) if row["frontier"]} == {
        point
        for point in points
        if not any(other != point and np.less_equal(other, point).all() for other in points)
    }

    assert main([*command, "--max-latency=1 us"]) == 3
    assert not (out / "best.toml").exists() and not (out / "summary.json").exists()
    binding = json.loads((out / "study.json").read_text())["binding"]
    assert "latency limit binds" in binding and "6.4e-05 s" in binding  # two bytes at 250 kbit/s


def test_a_winner_that_fails_on_fresh_seeds_gives_way(monkeypatch):
    confirm, tried = Sampler.confirm, []

    def unlucky_at_first(sampler, trial):
        fresh = confirm(sampler, trial)
        if not tried:
            fresh.evidence.ci95["information_lost"] = 0.15
        tried.append(trial.row.values)
        return fresh

    monkeypatch.setattr(Sampler, "confirm", unlucky_at_first)
    study = plan(max_lost=0.15).study
    fallen = next(row for row in study["rows"] if row["values"] == tried[0])
    assert not fallen["qualifies"] and "failed on other data" in fallen["notes"][-1]
    assert study["best"]["figures"]["information_lost"] + study["best"]["ci95"]["information_lost"] <= 0.15


def test_rare_events_are_run_until_enough_are_seen_and_the_promise_holds():
    result = plan(ALARM, max_lost=0.1, minimize="frames")
    events = round(result.summary["events"] * result.best.replications)
    assert events >= 150 and any(f"held {events} events" in note for note in result.study["notes"])
    assert result.summary["frame_share"] < 0.3
    long_run = wsn_sim.run(result.best, set={"seed": 5, "replications": 1, "epochs": 200_000})
    assert long_run["information_lost"] <= 0.1


def test_accuracy_and_missed_events_are_limits():
    often = {"model.transition": [[0.97, 0.03], [0.1, 0.9]]}
    result = plan(ALARM, min_accuracy=0.93, max_missed=0.3, minimize="frames", set=often)
    fresh = wsn_sim.run(result.best, set={"seed": 5, "replications": 20})
    assert fresh["accuracy"] >= 0.93 and fresh["missed_share"] <= 0.3 and fresh["frame_share"] < 0.3
    assert "limit on accuracy binds" in plan(ALARM, min_accuracy=0.999, set=often | {"epochs": 500}).binding


def test_a_lifetime_alone_asks_for_the_least_error_that_lasts():
    lora = {"network.radio": "lora", "period": "1 min", "epochs": 200}
    raw_days = wsn_sim.run(SMALL, set=lora)["lifetime_days"]
    plans = [plan(min_lifetime=f"{share * raw_days} days", set=lora).summary for share in (0.5, 3)]
    assert plans[1]["lifetime_days"] >= 3 * raw_days
    assert plans[0]["information_lost"] < plans[1]["information_lost"] < 0.8
    assert "limit on lifetime binds" in plan(min_lifetime="900 years", set=lora).binding


@pytest.mark.parametrize(
    "network",
    [{"radio": "lora", "spreading_factor": 11, "channels": 8}, {"radio": "link", "daily_frames": 1000}],
)
def test_a_short_run_cannot_live_on_the_allowance_that_nodes_start_with(network):
    short = {"network": network, "period": "30 s", "epochs": 40}
    raw = wsn_sim.run(SMALL, set=short)
    assert raw["messages_late"] == 0 and raw["information_lost"] < 0.2
    busiest_s = raw.nodes["transmit_s"].max()
    expected = busiest_s / (40 * 30) / 0.01 if network["radio"] == "lora" else 2880 / 1000
    assert raw["allowance_share"] == pytest.approx(expected) and expected > 2

    best = plan(max_latency="1 min", set=short).best
    day = wsn_sim.run(best, set={"epochs": 2880, "replications": 1})
    assert 0.5 < day["allowance_share"] <= 1.05 and day["latency_p50_s"] <= 60
    assert "hourly or daily allowance" in plan(max_lost=0.01, set=short).binding


def test_a_lossy_link_binds_information_and_cannot_pass_latency_by_omission():
    lossy = {"network.loss": 0.7, "epochs": 100}
    result = plan(max_lost=0.01, set=lossy)
    assert result.best is None and result.summary is None
    assert f"lost was {result.table['information_lost'].min():.3g}" in result.binding
    assert plan(max_lost=0.9, set=lossy).best
    assert "of its messages" in plan(max_lost=0.9, max_latency="1 h", set=lossy).binding


def test_the_fewest_bits_may_be_many_messages_of_one_bit():
    machine = ROOT / "scenarios/machine.toml"
    by_hand = wsn_sim.run(machine, set={"encoder.bits": 1, "encoder.send_fraction": 0.55, "replications": 5})
    assert by_hand["information_lost"] < 0.12
    assert plan(machine, max_lost=0.15, minimize="bits").summary["payload_bits"] < by_hand["payload_bits"]


def test_batches_grow_as_far_as_the_deadline_allows():
    patient = {"server.deadline": "6 s", "network.header_bytes": 20, "model.sensors": 2, "model.symbols": 4}
    assert plan(max_lost=0.02, minimize="air", set=patient).best.network.batch == 6


def test_relaying_is_searched_only_over_several_hops():
    short = {"model.symbols": 4, "epochs": 40}
    grid = {"network.layout": "grid", "network.range": "25 m", "model.sensors": 8}
    result = plan(max_lost=0, minimize="air", set=short | grid)
    assert set(result.table["network.relay"]) == {"forward", "pack", "sum"}
    assert result.best.network.relay == "pack" and result.summary["information_lost"] < 1e-9
    assert set(plan(max_lost=0, set=short).table["network.relay"]) == {"forward"}


def test_a_sensor_that_is_off_but_relays_is_not_said_to_be_needless(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,x,y,role\nhub,0,0,sink\nnear,20,0,sensor\nfar,40,0,sensor\n")
    deaf_and_keen = [[[0.25] * 4] * 2, [[0.45, 0.45, 0.05, 0.05], [0.05, 0.05, 0.45, 0.45]]]
    line = {
        "model": {"transition": [[0.5, 0.5], [0.5, 0.5]], "emission": deaf_and_keen},
        "network": {"radio": "link", "nodes": tmp_path / "nodes.csv", "range": "25 m"},
        "target": "filter",
        "epochs": 100,
    }
    study = plan(line, max_lost=0.01, minimize="bits").study
    assert "Leave out near" in recommendation.opening(study)
    assert "through near, where a radio must stay" in recommendation.opening(study)


def test_a_spatial_model_is_planned_and_compared():
    field = {"model": {"generator": "potts", "sensors": 4}, "network": {"layout": "grid"}, "epochs": 100}
    result = plan(field, max_lost=0.2, minimize="bits")
    assert result.summary["information_lost"] <= 0.2 and result.summary["payload_bits"] < 4
    lost = wsn_sim.compare(field, {"encoder.bits": [1, 2, 4]}, jobs=1).table["information_lost"]
    assert lost[0] > lost[1] > lost[2] == pytest.approx(0, abs=1e-9)


def fitted_door(folder, changes=0.01, rows=4000):
    """A reed switch that tells a door's state, and a sensor that is stuck."""
    is_open = np.cumsum(np.random.default_rng(0).random(rows) < changes) % 2
    log = {"time": 60 * np.arange(rows), "reed": is_open, "stuck": np.full(rows, 5), "open": is_open}
    return wsn_sim.fit(log, state="open", out=folder).scenario_path


def test_a_door_is_reported_when_it_moves_and_a_stuck_sensor_is_left_out(tmp_path, monkeypatch):
    monkeypatch.undo()  # the whole search
    result = plan(fitted_door(tmp_path), max_lost=0.05, max_latency="5 s", set={"network.radio": "lora"})
    assert result.best.encoder.nodes["stuck"].off
    assert [node["messages_per_day"] > 0 for node in result.study["nodes"]] == [True, False]
    assert result.summary["information_lost"] <= 0.05
    assert result.summary["frame_share"] * 2000 <= 60
    assert result.study["on_change"]["figures"]["frame_share"] * 2000 <= 60
    assert result.summary["lifetime_days"] > 3 * result.study["baseline"]["figures"]["lifetime_days"]
    assert any("little support: the confirming rows hold" in note for note in result.study["notes"])


def test_a_replay_is_confirmed_on_rows_that_had_no_part_in_the_choice(tmp_path):
    rng = np.random.default_rng(0)
    busy = np.cumsum(rng.random(4000) < 0.05) % 2
    log = {"busy": busy, "heat": busy + rng.normal(size=4000), "light": 2 * busy + rng.normal(size=4000)}
    result = plan(wsn_sim.fit(log, state="busy", out=tmp_path).scenario_path, max_lost=0.1, minimize="bits")

    epochs = wsn_sim.run(result.best, set={"replications": 1}).epochs
    kl, kl_prior = (epochs[name].to_numpy().reshape(20, 50).sum(axis=1)[1::2] for name in ("kl", "kl_prior"))
    lost = kl.sum() / kl_prior.sum()
    half_width = stats.t.ppf(0.975, 9) * stats.sem(kl - lost * kl_prior) / kl_prior.mean()
    best = result.study["best"]
    assert best["figures"]["information_lost"] == pytest.approx(lost)
    assert best["ci95"]["information_lost"] == pytest.approx(half_width)
    assert 0.01 < lost < lost + half_width <= 0.1
    assert result.summary["information_lost"] == pytest.approx(epochs["kl"].sum() / epochs["kl_prior"].sum())


def test_a_log_with_tolerances_is_planned_and_compared_in_its_own_terms(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "_EFFORT", 0)  # each tolerance takes half a second to design for
    walk = np.cumsum(np.random.default_rng(0).normal(0, 0.08, 4000))
    log = {"time": 600 * np.arange(4000), "heat": 20 + walk}
    scenario = wsn_sim.fit(log, tolerance={"heat": 0.3}, out=tmp_path / "fit").scenario_path
    lossy = {"network.radio": "link", "network.loss": 0.1}
    result = plan(scenario, min_within=0.95, minimize="frames", set=lossy)
    fresh = wsn_sim.run(result.best, set={"seed": 7})
    assert fresh["within_tolerance"] >= 0.95 and fresh["frame_share"] < 0.3

    wsn_sim.compare(scenario, {"encoder.tolerance": [1, 2]}, tmp_path / "out", jobs=1)
    study = json.loads((tmp_path / "out/study.json").read_text())
    rivals = [row for row in study["references"] if row["values"]["encoder.scheme"] == "on_change"]
    assert [row["values"]["encoder.deadband"] for row in rivals] == [1, 2]
    assert "of readings were within tolerance" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_few_events_cannot_support_a_small_limit_on_missing_them(tmp_path):
    door = fitted_door(tmp_path, changes=0.02)
    result = plan(door, max_missed=0.01)
    assert result.best is None and "The data cannot support" in result.binding
    events = int(re.search(r"hold (\d+) event", result.binding)[1])
    assert f"ease the limit to {1 - 0.025 ** (1 / events):.3g}" in result.binding
    assert "hold no event" in plan(door, max_missed=0.5, set={"epochs": 5}).binding


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_lost": 5}, "such as 0.05"),
        ({"max_lost": math.nan}, "max_lost"),
        ({"max_lost": 0.1, "max_latency": "2"}, "needs a unit"),
        ({"max_lost": 0.1, "minimize": "cost"}, "bits, air, energy"),
        ({}, "at least one limit"),
        ({"min_accuracy": 95}, "such as 0.95"),
        ({"min_lifetime": "3"}, "needs a unit"),
        ({"min_within": 0.9}, "no tolerances"),
    ],
)
def test_bad_limits_are_refused(options, cause):
    with pytest.raises(wsn_sim.InputError, match=cause):
        plan(**options)
