"""`compare`: its table, its intervals, its references, and what it keeps from one study to the next."""

import json
import math
import shutil
from concurrent.futures import Future
from importlib.resources import files

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsn_sim
from scenarios.delta_encoder import Delta
from wsn_sim import InputError, study_api
from wsn_sim.cli import main
from wsn_sim.simulation.world import World
from wsn_sim.spreadsheet import read_csv
from wsn_sim.studies import compare as comparing
from wsn_sim.studies import tasks
from wsn_sim.studies.cases import Case
from wsn_sim.studies.dispatch import dispatch
from wsn_sim.studies.journal import Journal
from wsn_sim.studies.pools import Pool, WorkerDied

SMALL = {
    "model": {"generator": "tracking", "side": 3, "sensors": 3, "symbols": 16, "window": 2},
    "network": {"radio": "link", "loss": 0.1},
    "epochs": 60,
    "replications": 3,
}


class Notes(wsn_sim.Watcher):
    def __init__(self):
        self.said, self.shares = [], []

    def note(self, sentence):
        self.said.append(sentence)

    def progress(self, stage, share):
        self.shares += [share] * (stage == "Comparing")


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(study_api, "add_page", lambda *arguments: None)


@pytest.fixture
def simulated(monkeypatch, no_page):
    """The scheme of each replication that is simulated."""
    schemes, simulate = [], tasks.simulate

    def counted(setup, *others):
        schemes.append(setup.design.schemes[0].name)
        return simulate(setup, *others)

    monkeypatch.setattr(tasks, "simulate", counted)
    monkeypatch.setattr(comparing, "references", lambda rows: [])
    return schemes


def compare(vary, out=None, scenario=SMALL, **options):
    return wsn_sim.compare(scenario, vary, out, jobs=1, **options)


def test_each_row_equals_the_same_run():
    vary = {"encoder.bits": [2, "fit"], "encoder.send_fraction": [0.5, 1], "server.history": [0]}
    slow = {"network.bandwidth": "16 bit/s"}
    result = compare(vary, set=slow)
    assert result.table.select(*vary).rows() == [(b, f, 0) for b in ("2", "fit") for f in (0.5, 1)]
    for line, row in zip(result.table.to_dicts(), result.study["rows"], strict=True):
        summary = wsn_sim.run(SMALL, set=slow | row["values"]).summary
        assert {name: line[name] for name in summary["ci95"]} == {name: summary[name] for name in row["ci95"]}
        assert {name: line[f"{name}_ci95"] for name in summary["ci95"]} == summary["ci95"]
        assert (row["notes"], row["about"]) == (summary["notes"], summary["about"])


def test_readings_are_shared_and_sampled_once(monkeypatch):
    sampled, sample = [], World._sample
    monkeypatch.setattr(World, "_sample", lambda *given: sampled.append(given[1:3]) or sample(*given))
    result = compare({"encoder.bits": np.arange(1, 5), "seed": [41, 42]}, set={"replications": 2})
    by_readings = result.replications.group_by("seed", "replication").agg(pl.col("kl_prior").n_unique())
    assert by_readings["kl_prior"].to_list() == [1] * 4
    assert result.replications["kl_prior"].n_unique() == 4
    assert sorted(sampled) == [(seed, replication) for seed in (41, 42) for replication in range(2)]


def test_intervals_cover_known_answers():
    """With no memory in the chain, a lost message loses all of its epoch's information and no more."""
    coin = {
        "model": {"transition": [[0.5, 0.5], [0.5, 0.5]], "emission": [[0.8, 0.2], [0.2, 0.8]]},
        "network": {"radio": "link", "loss": 0.3},
        "target": "filter",
        "epochs": 50,
        "replications": 4,
    }
    table = compare({"seed": range(200)}, scenario=coin).table
    entropy = -0.8 * math.log(0.8) - 0.2 * math.log(0.2)
    for name, answer in {"information_lost": 0.3, "exact_accuracy": 0.8, "exact_log_loss": entropy}.items():
        covered = ((table[name] - answer).abs() <= table[f"{name}_ci95"]).fill_null(False)
        assert 0.90 <= covered.mean() <= 0.99


def test_a_combination_that_cannot_run_is_a_row_with_its_reason():
    table = compare({"encoder.scheme": ["raw", "absent.py:Gone"], "encoder.bits": [0, 2, None]}).table
    assert table["information_lost"].is_not_null().to_list() == [False, False, True, False, False, False]
    reasons = table["reason"]
    assert "1 or more" in reasons[0] and "over the cap" in reasons[1] and "no such file" in reasons[4]


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"encoder.bitz": [1]}, "Did you mean 'encoder.bits'"),
        ({"encoder.bits": [0, -1]}, "no combination can run"),
        ({"encoder.bits": "2,4"}, "should be a list"),
        ({"encoder.bits": []}, "should be a list"),
        ({"seed": range(10**12)}, "100,000"),
        ({"seed": range(1000), "epochs": range(1000)}, "1,000,000 combinations"),
        ({"seed": [1], "Seed": [2]}, "varied twice"),
        (None, "nothing to vary"),
    ],
)
def test_bad_studies_are_refused_and_leave_nothing(vary, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        compare(vary, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_writes_a_study_that_its_scenario_repeats(tmp_path):
    wsn_sim.Scenario(**SMALL).save(tmp_path / "s.toml")
    vary = ["--vary", "network.bandwidth=1 kbit/s, 20 bit/s", "--vary", "encoder.weights=none,[0, 1]"]
    thesis = ["--set", "encoder.scheme=thesis", "--set", "encoder.rank=2"]
    assert main(["compare", str(tmp_path / "s.toml"), *vary, *thesis, "--out", str(tmp_path / "out")]) == 0
    table = read_csv(tmp_path / "out/results.csv")
    assert table.select("network.bandwidth", "encoder.weights").rows() == [
        (rate, weights) for rate in ("1 kbit/s", "20 bit/s") for weights in (None, "[0, 1]")
    ]
    assert (tmp_path / "out/report.html").is_file()
    again = compare(None, scenario=tmp_path / "out/scenario.toml")
    assert again.table["kl_mean"].to_list() == table["kl_mean"].to_list()
    fixed = compare(None, scenario=tmp_path / "out/scenario.toml", set={"network.bandwidth": "20 bit/s"})
    assert fixed.table["kl_mean"].to_list() == table["kl_mean"].to_list()[2:]


def test_references_add_only_what_the_rows_lack(tmp_path, no_page):
    def references(vary, **options):
        rows = compare(vary, tmp_path, **options).study["references"]
        assert all(row["figures"] for row in rows)
        return [tuple(row["values"].values()) for row in rows if "on_change" not in row["values"].values()]

    assert references({"encoder.bits": [1, 2, 3, 4, 5]}, set={"encoder.send_fraction": 0.5}) == [
        (None, "raw"),
        *[(bits, "thesis") for bits in (1, 3, 5)],
    ]
    assert references({"encoder.scheme": ["raw", "thesis"]}) == []
    assert references({"network.loss": [0, 0.5]}) == [
        each for loss in (0, 0.5) for each in ((loss, "raw"), (loss, "thesis", 8))
    ]


def test_sending_on_change_is_a_reference_at_the_rows_own_rates_and_is_said_to_win(tmp_path):
    steady = {"transition": [[0.99, 0.01], [0.01, 0.99]], "emission": [[1, 0], [0, 1]]}
    vary = {"encoder.every": [1, 25, 50]}
    study = compare(vary, tmp_path, {"model": steady, "target": "filter", "epochs": 2000}).study
    rivals = [row for row in study["references"] if row["values"]["encoder.scheme"] == "on_change"]
    assert [row["values"].get("encoder.send_fraction") for row in rivals] == [None, 0.4, 0.04]
    assert all(row["figures"]["frame_share"] < 0.05 for row in rivals)
    assert "on change beats 3 of the 3 settings" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_interrupted_study_resumes_past_a_torn_line(tmp_path, simulated, monkeypatch):
    simulate = tasks.simulate

    def until_the_fifth(setup, *others):
        if len(simulated) == 4:
            raise KeyboardInterrupt
        return simulate(setup, *others)

    vary = {"encoder.scheme": ["raw", "thesis"]}
    with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr(tasks, "simulate", until_the_fifth)
        compare(vary, tmp_path)
    assert not (tmp_path / "results.csv").exists()
    torn = next(tmp_path.glob(".runs/*"))
    torn.write_bytes(torn.read_bytes()[:-9])
    simulated.clear()
    resumed = compare(vary, tmp_path, watcher=(watcher := Notes()))
    assert len(simulated) == 3
    assert watcher.shares == sorted(watcher.shares) and set(watcher.shares) <= {0, 1 / 3, 2 / 3, 1}
    assert resumed.table.equals(compare(vary).table)
    simulated.clear()
    compare(vary, tmp_path, set={"replications": 4})
    assert len(simulated) == 2


def test_edited_files_are_never_served_old_results(tmp_path, simulated):
    plugin, model = tmp_path / "delta.py", tmp_path / "model.npz"
    shutil.copy(files("wsn_sim.scenarios") / "delta_encoder.py", plugin)
    np.savez(model, transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
    (tmp_path / "s.toml").write_text('epochs = 40\n[model]\nfile = "model.npz"\nwindow = 2\n')

    def study(**options):
        simulated.clear()
        vary = {"encoder.scheme": ["raw", "thesis", "delta.py:Delta"]}
        return compare(vary, tmp_path / "out", tmp_path / "s.toml", **options).table

    first = study(watcher=(watcher := Notes()))
    assert first["encoder.scheme"][2] == "delta.py:Delta"
    assert watcher.said.count(f"Running the Python file {plugin}.") == 1
    assert study().equals(first) and simulated == []
    plugin.write_text(plugin.read_text().replace("self.width - 3, 1", "self.width - 3, 2"))
    assert study()["payload_bits"][2] > first["payload_bits"][2] and simulated == ["Delta"]
    np.savez(model, transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.6, 0.4], [0.4, 0.6]])
    assert study()["kl_prior"][0] < first["kl_prior"][0] and len(simulated) == 3
    inputs = json.loads((tmp_path / "out/study.json").read_text())["inputs"]
    assert {each["file"] for each in inputs.values()} == {"model.npz", "delta.py"}


def test_a_file_that_changes_under_a_study_stops_it(tmp_path):
    model = tmp_path / "model.npz"
    np.savez(model, transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])

    class Meddler(wsn_sim.Watcher):
        def progress(self, stage, share):
            np.savez(model, transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.6, 0.4], [0.4, 0.6]])

    with pytest.raises(InputError, match="changed while the study was running"):
        compare({"epochs": [10, 20]}, scenario={"model": {"file": model}}, watcher=Meddler())


def test_a_class_is_run_afresh_each_time(tmp_path, simulated):
    for _ in range(2):
        compare({"encoder.scheme": [Delta, "raw", "thesis"]}, tmp_path, set={"replications": 1})
    assert simulated == ["Delta", "raw", "thesis", "Delta"]


def test_delta_coding_tells_as_much_as_raw_through_loss_lateness_and_missing_readings():
    hard = {"model.missing": 0.2, "model.window": 4, "network.delay": "1.5 s", "network.loss": 0.3}
    table = compare({"encoder.scheme": ["raw", Delta]}, set=hard).table
    assert table["messages_late"].min() > 0 and table["messages_dropped"].min() > 0
    assert table["kl_mean"][1] == pytest.approx(table["kl_mean"][0], rel=1e-9)


def test_a_case_is_set_up_once_for_all_its_replications(monkeypatch):
    set_ups, set_up = [], tasks.set_up
    monkeypatch.setattr(tasks, "set_up", lambda scenario: set_ups.append(scenario) or set_up(scenario))
    monkeypatch.setattr(tasks, "_LEAST_TURN_S", math.inf)
    assert compare({"encoder.bits": [1, 2], "replications": [5, 3]}).replications.height == 16
    assert [scenario.encoder.bits for scenario in set_ups] == [1, 2]


@settings(max_examples=60)
@given(st.lists(st.integers(1, 9), max_size=12), st.integers(1, 5), st.randoms(use_true_random=True))
def test_each_run_is_done_once_however_workers_stop_short_or_die(counts, workers, random):
    class Unsteady(Pool):
        def size(self, runs_left, work_left_s):
            return workers

        def has_room(self, running):
            return running < workers

        def submit(self, task):
            future = Future()
            if task.deaths < 2 and random.random() < 0.3:
                future.set_exception(WorkerDied())
            else:
                future.set_result(dict.fromkeys(task.numbers[: random.randint(1, 9)], "done"))
            return future

    wanted = [
        tasks.Task(Case(str(n), "", b"", {}, True), list(range(count))) for n, count in enumerate(counts)
    ]
    finished = dispatch(wanted, Unsteady(Journal(None)))
    done = [(case.key, *result) for case, results in finished for result in results.items()]
    assert sorted(done) == sorted((task.case.key, n, "done") for task in wanted for n in task.numbers)
