"""`fit` on logs without labels, in the forms that people keep them in."""

import runpy
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import wsn_sim
from tests.log_rig import DAY, rooms
from tests.shared import ROOT, SHARED, needs_shared
from wsn_sim import InputError
from wsn_sim.cli import main

LOG = rooms(8).round(2)
TIMES = np.datetime64("2026-03-02", "ms") + np.arange(len(LOG)) * np.timedelta64(30, "m")
NODES = ["a", "b", "c"]
TOLERANCES = {"*temp": 0.3, "*humidity": 2}
GROUPS = {node: f"{node}_*" for node in NODES}
CUT = 6 * DAY


def wide(values=LOG):
    columns = {
        f"{node}_{name}": values[:, number, slot]
        for number, node in enumerate(NODES)
        for slot, name in enumerate(["temp", "humidity"])
    }
    return pl.DataFrame({"time": TIMES, **columns}, nan_to_null=True)


def own_table(number):
    return pl.DataFrame({"time": TIMES, "temp": LOG[:, number, 0], "humidity": LOG[:, number, 1]})


def written(folder, tables):
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    return [folder / f"{name}.csv" for name in tables]


def arrays(folder, name):
    with np.load(folder / f"{name}.npz") as file:
        return dict(file)


def assert_clean(folder, values=LOG):
    model = arrays(folder, "model")
    assert model["sensor_names"].tolist() == NODES
    assert model["channel_tolerance"].tolist() == [0.3, 2] * 3
    assert model["channel_scale"].tolist() == [1000, 100] * 3
    assert np.array_equal(model["training_values"], values[:CUT], equal_nan=True)
    assert np.array_equal(arrays(folder, "observations")["values"], values[CUT:], equal_nan=True)


@pytest.mark.usefixtures("brief_training")
def test_a_wide_log_from_the_command_line(tmp_path, capsys):
    [path] = written(tmp_path, {"log": wide().with_columns(remark=pl.lit("fine"), volts=3.1)})
    nodes = [f"--node={node}={glob}" for node, glob in GROUPS.items()]
    tolerances = ["--tolerance", "*temp=0.3", "--tolerance", "*humidity=2"]
    assert main(["fit", *tolerances, str(path), *nodes, "--out", str(tmp_path / "fit")]) == 0
    assert_clean(tmp_path / "fit")
    assert "on change" in capsys.readouterr().out
    run = wsn_sim.run(tmp_path / "fit/scenario.toml", save_posteriors=True)
    assert run.scenario.encoder.tolerance == 1
    assert run["within_tolerance"] == 1
    assert run.estimates["time"][0] == datetime(2026, 3, 8)


@pytest.mark.usefixtures("brief_training")
def test_a_data_frame_and_a_long_log(tmp_path):
    wsn_sim.fit(wide(), tolerance=TOLERANCES, node=GROUPS, out=tmp_path / "frame")
    assert_clean(tmp_path / "frame")
    tables = [own_table(number).with_columns(node=pl.lit(node)) for number, node in enumerate(NODES)]
    long = pl.concat(tables).sort("time", maintain_order=True)
    wsn_sim.fit(long, tolerance={"temp": 0.3, "humidity": 2}, out=tmp_path / "long")
    assert_clean(tmp_path / "long")
    longer = long.unpivot(index=["time", "node"], variable_name="quantity").sort("time", maintain_order=True)
    result = wsn_sim.fit(longer, tolerance=["temp=0.3", "humidity=2"], out=tmp_path / "longer")
    given = {channel["name"]: channel["tolerance"] for channel in result.summary["channels"]}
    assert given == {f"{node}_{name[1:]}": value for node in NODES for name, value in TOLERANCES.items()}


@pytest.mark.usefixtures("brief_training")
def test_a_file_for_each_node_with_late_starts_stops_and_clocks_that_differ(tmp_path):
    late = own_table(1)[CUT + 10 :].with_columns(pl.col("time") + pl.duration(minutes=7))
    stopping = own_table(2)[:100].with_columns(light=1.0)
    paths = written(tmp_path, {"a": own_table(0), "b": late, "c": stopping})
    options = {"tolerance": TOLERANCES, "node_per_file": True, "test_from": "2026-03-08"}
    result = wsn_sim.fit(paths, out=tmp_path / "fit", **options)
    expected = LOG.copy()
    expected[: CUT + 10, 1] = np.nan
    expected[100:, 2] = np.nan
    assert_clean(tmp_path / "fit", expected)
    notes = " ".join(result.notes)
    assert "no training readings, and are taken to be like others of their tolerance: 'b temp'" in notes
    assert "no test readings: 'c temp'" in notes
    assert "match no --tolerance: 'light'" in notes
    assert wsn_sim.run(result.scenario_path)["within_tolerance"] == 1


@pytest.mark.parametrize(
    "above", ["# Exported: 2026-03-10\n# Source: the logger\n", "Room log\nExported on Monday\n"]
)
@pytest.mark.usefixtures("brief_training")
def test_a_title_is_passed_over_though_no_option_names_a_column(tmp_path, above):
    (tmp_path / "log.csv").write_text(above + wide().write_csv(datetime_format="%Y-%m-%d %H:%M"))
    wsn_sim.fit(tmp_path / "log.csv", tolerance=TOLERANCES, node=GROUPS, out=tmp_path / "fit")
    assert_clean(tmp_path / "fit")


@pytest.mark.usefixtures("brief_training")
def test_files_with_and_without_a_zone_are_not_laid_an_hour_apart(tmp_path):
    tables = {node: own_table(number) for number, node in enumerate(NODES)}
    tables["b"] = tables["b"].with_columns(pl.col("time").dt.strftime("%FT%T+01:00"))
    with pytest.raises(InputError, match=r"a\.csv: its times name no zone"):
        wsn_sim.fit(written(tmp_path, tables), node_per_file=True, tolerance=TOLERANCES, out=tmp_path / "out")


def test_the_model_knows_nothing_of_the_test_rows(tmp_path):
    changed = LOG.copy()
    changed[CUT:] = changed[CUT:] * 100 + 1e4
    for name, values in (("same", LOG), ("changed", changed)):
        wsn_sim.fit(wide(values), node=GROUPS, out=tmp_path / name)
    same, other = (arrays(tmp_path / name, "model") for name in ("same", "changed"))
    assert all(np.array_equal(same[name], other[name]) for name in same)
    assert wsn_sim.run(tmp_path / "changed/scenario.toml")["within_tolerance"] == 1


@pytest.mark.usefixtures("brief_training")
def test_tolerances_are_guessed_and_shown(tmp_path):
    result = wsn_sim.fit(wide(), out=tmp_path)
    ranges = np.ptp(LOG[:CUT], axis=0).ravel()
    guesses = np.array([channel["tolerance"] for channel in result.summary["channels"]])
    assert ((ranges / 50 < guesses) & (guesses < ranges / 5)).all()
    assert f"Tolerance {guesses[0]:g}" in dict(result.table())


@pytest.mark.usefixtures("brief_training")
def test_the_most_particular_tolerance_wins(tmp_path):
    result = wsn_sim.fit(wide(), tolerance=["B_TEMP=1", "*temp=0.3", "*=5"], out=tmp_path)
    assert [channel["tolerance"] for channel in result.summary["channels"]] == [0.3, 5, 1, 5, 0.3, 5]


@pytest.mark.usefixtures("brief_training")
def test_nodes_live_through_a_gap_and_a_very_long_one_loses_whole_days(tmp_path):
    days_later = np.select([np.arange(len(LOG)) >= CUT + 60, np.arange(len(LOG)) >= CUT + 20], [901, 1])
    log = wide().with_columns(time=TIMES + days_later.astype("timedelta64[D]"))
    result = wsn_sim.fit(log, tolerance=TOLERANCES, node=GROUPS, out=tmp_path)
    run = wsn_sim.run(result.scenario_path, save_posteriors=True)
    read = run.estimates.filter(channel="a_temp").drop_nulls("reading")
    assert read["time"].to_list() == log["time"][CUT:].to_list()
    assert read["epoch"][20] == 20 + DAY
    assert (read["epoch"] % DAY).to_list() == list(range(DAY)) * 2
    assert read["epoch"].max() < 6000
    assert run["within_tolerance"] == 1
    assert any("skips the log's gaps" in note for note in run["notes"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tolerance": "tmp=0.3"}, "no column matches 'tmp'"),
        ({"tolerance": "a_temp,b_tmp=0.3"}, "no column matches 'b_tmp'"),
        ({"tolerance": "*temp=0.3,*humidity=2"}, "Repeat the option"),
        ({"tolerance": "*temp=0,3"}, "decimal point"),
        ({"tolerance": "0.3"}, "write columns and a number"),
        ({"tolerance": {"*temp": 0}}, "above zero"),
        ({"tolerance": {"*temp": 1e-9}}, "too fine"),
        ({"tolerance": TOLERANCES, "state": "a_temp"}, "Leave out --state"),
        ({"node_per_file": True, "node": GROUPS}, "Leave out --node"),
    ],
)
def test_bad_options_name_their_cause(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        wsn_sim.fit(wide(), out=tmp_path / "fit", **options)


def test_the_example_needs_no_download(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "scenarios/greenhouse_log.py")
    nodes = {node: f"{node}_*" for node in ("north", "middle", "south", "store")}
    run = wsn_sim.run(
        wsn_sim.fit("greenhouse.csv", tolerance=TOLERANCES, node=nodes, out="fit").scenario_path
    )
    assert run["within_tolerance"] == 1
    assert run["ladder"]["on_change"]["frame_share"] > 1.4 * run["frame_share"]


@needs_shared
@pytest.mark.parametrize(
    ("name", "fewer_frames", "most_bits"), [("house", 1.3, 0.85), ("building", 1.2, 0.22)]
)
def test_the_public_logs(tmp_path, name, fewer_frames, most_bits):
    options = {
        "house": {"tolerance": {"T*": 0.3, "RH*": 2}, "node": {n: [f"T{n}", f"RH_{n}"] for n in "123456789"}},
        "building": {"tolerance": {"temperature": 0.3, "humidity": 2, "co2": 50}, "node_per_file": True},
    }
    path = wsn_sim.fit(
        sorted((SHARED / "data" / name).glob("*.csv")), out=tmp_path, **options[name]
    ).scenario_path
    ours = wsn_sim.run(path)
    assert ours["within_tolerance"] == 1
    assert ours["ladder"]["on_change"]["frame_share"] >= fewer_frames * ours["frame_share"]
    waiting = wsn_sim.run(path, set={"server.deadline": "24 h"})
    assert waiting["within_tolerance"] == 1
    assert waiting["payload_bits"] <= most_bits
