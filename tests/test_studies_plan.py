"""`plan`: its search against trying everything, and its promises against fresh runs."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsn_sim
from wsn_sim.cli import main
from wsn_sim.studies import plan as planning
from wsn_sim.studies.goal import Goal
from wsn_sim.studies.rows import Row
from wsn_sim.studies.search import Search
from wsn_sim.studies.space import RAW, Candidate, Space, Transport

SMALL = {
    "model": {"generator": "tracking", "side": 4, "sensors": 4, "symbols": 16},
    "network": {"radio": "link"},
    "epochs": 300,
}


def plan(scenario=SMALL, **options):
    return wsn_sim.plan(scenario, jobs=1, **options)


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(
    raw_bits=st.integers(2, 200),
    decay=st.floats(0.02, 2),
    power=st.floats(1, 6),
    header=st.floats(0, 200),
    capacity=st.floats(20, 2000),
    max_lost=st.floats(0.01, 0.5),
)
def test_the_search_finds_the_best_of_its_space_in_few_runs(
    raw_bits, decay, power, header, capacity, max_lost
):
    """On made-up figures, where latency grows with load and batching makes messages late."""
    scenario = wsn_sim.Scenario(**SMALL)
    space, goal = Space(scenario, raw_bits, relays=False, spatial=False), Goal(max_lost, 1.0, "air_bits")

    def row(design):
        batch = design.transport.batch
        air = design.fraction * (header / batch + space.message_bits(design))
        figures = {
            "information_lost": 1
            - (1 - math.exp(-decay * design.bits)) * (1 - (1 - design.fraction) ** power),
            "air_bits": air,
            "latency_p95_s": air / capacity + batch - 1,
            "delivery_ratio": 1,
            "messages_offered": 100,
            "messages_delivered": 100,
            "messages_late": 100 - 100 / batch,
        }
        return Row(design.values, scenario, figures=figures, ci95=dict.fromkeys(figures))

    search = Search(space, goal, lambda designs: [row(design) for design in designs])
    search.advance()

    def least_cost(rows):
        return min((goal.cost(each) for each in rows if goal.excess(each) <= 1), default=None)

    assert least_cost(search.tried.values()) == least_cost(map(row, space.designs(Transport(1, "forward"))))
    assert len(search.tried) <= 70


def test_the_command_writes_a_design_that_run_confirms_and_removes_it_when_nothing_qualifies(tmp_path):
    wsn_sim.Scenario(**SMALL).save(tmp_path / "s.toml")
    out = tmp_path / "out"
    command = ["plan", str(tmp_path / "s.toml"), "--out", str(out), "--jobs=1", "--max-lost=0.15"]
    assert main(command) == 0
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
    first = plan(max_lost=0.15).study["best"]["values"]
    confirm = planning.Planner._on_fresh_seeds

    def unlucky(planner, row, attempt):
        fresh = confirm(planner, row, attempt)
        if row.values == first:
            fresh.ci95["information_lost"] = 0.15
        return fresh

    monkeypatch.setattr(planning.Planner, "_on_fresh_seeds", unlucky)
    study = plan(max_lost=0.15).study
    fallen = next(row for row in study["rows"] if row["values"] == first)
    assert not fallen["qualifies"] and "failed on fresh seeds" in fallen["notes"][-1]
    assert study["best"]["figures"]["information_lost"] + study["best"]["ci95"]["information_lost"] <= 0.15


def test_near_the_limit_bits_that_fit_in_the_padding_are_taken():
    padded = {"model.window": 4, "model.sensors": 1}
    lost = wsn_sim.run(SMALL, set=padded | {"encoder.bits": 3})["information_lost"]
    space = Space(wsn_sim.Scenario(**SMALL), 16, relays=False, spatial=False)
    search = Search(space, Goal(1.01 * lost, None, "air_bits"), run=list)
    for bits in (3, 6, RAW):
        design = Candidate(bits, 1.0, space.given)
        summary = wsn_sim.run(SMALL, set=padded | design.values).summary
        search.tried[design] = Row(design.values, None, figures=summary, ci95=summary["ci95"])
    assert search.choice(list(search.tried.values())).values["encoder.bits"] == 6


def test_a_lossy_link_binds_information_and_cannot_pass_latency_by_omission():
    lossy = {"network.loss": 0.7, "epochs": 100}
    result = plan(max_lost=0.01, set=lossy)
    assert result.best is None and result.summary is None
    assert f"the least was {result.table['information_lost'].min():.3g}" in result.binding
    assert plan(max_lost=0.9, set=lossy).best
    assert "of its messages" in plan(max_lost=0.9, max_latency="1 h", set=lossy).binding


def test_batches_grow_as_far_as_the_deadline_allows():
    patient = {"server.deadline": "6 s", "network.header_bytes": 20, "model.sensors": 2, "model.symbols": 4}
    assert plan(max_lost=0.02, minimize="air", set=patient).best.network.batch == 6


def test_relaying_is_searched_only_over_several_hops():
    short = {"model.symbols": 4, "epochs": 40}
    grid = {"network.layout": "grid", "network.range": "25 m", "model.sensors": 8}
    result = plan(max_lost=0, minimize="air", set=short | grid)
    assert set(result.table["network.relay"]) == {"forward", "pack", "sum"}
    assert (result.best.encoder.scheme, result.best.network.relay) == ("raw", "pack")
    assert set(plan(max_lost=0, set=short).table["network.relay"]) == {"forward"}


def test_a_spatial_model_is_planned_and_compared():
    field = {"model": {"generator": "potts", "sensors": 4}, "network": {"layout": "grid"}, "epochs": 100}
    result = plan(field, max_lost=0.2, minimize="bits")
    assert result.summary["information_lost"] <= 0.2 and result.summary["payload_bits"] < 4
    lost = wsn_sim.compare(field, {"encoder.bits": [1, 2, 4]}, jobs=1).table["information_lost"]
    assert lost[0] > lost[1] > lost[2] == pytest.approx(0, abs=1e-9)


def test_a_fitted_replay_is_planned_and_says_that_its_readings_are_not_fresh(tmp_path):
    rng = np.random.default_rng(0)
    busy = np.cumsum(rng.random(1500) < 0.05) % 2
    lines = [f"{state},{state + rng.normal():.3f},{2 * state + rng.normal():.3f}" for state in busy]
    (tmp_path / "log.csv").write_text("\n".join(["busy,heat,light", *lines]))
    fitted = wsn_sim.fit(csv=[tmp_path / "log.csv"], out=tmp_path / "fit", state="busy").scenario_path
    result = plan(fitted, max_lost=0.1, minimize="bits")
    assert result.summary["information_lost"] <= 0.1
    assert "no fresh readings" in result.study["notes"][-1]
    table = wsn_sim.compare(fitted, {"encoder.bits": [1, None]}, jobs=1).table
    assert table["information_lost"][0] > table["information_lost"][1] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_lost": 5}, "such as 0.05"),
        ({"max_lost": math.nan}, "max_lost"),
        ({"max_lost": 0.1, "max_latency": "2"}, "needs a unit"),
        ({"max_lost": 0.1, "minimize": "cost"}, "bits, air, energy"),
    ],
)
def test_bad_limits_are_refused(options, cause):
    with pytest.raises(wsn_sim.InputError, match=cause):
        plan(**options)
