"""`fit` from file to file: what it counts, what it may not see, and the forms that a log may take."""

import argparse
import json
import tomllib
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.shared import SHARED, needs_shared
from wsn_sim.errors import InputError
from wsn_sim.fitting.options import add_arguments
from wsn_sim.fitting.pipeline import fit
from wsn_sim.models.load import load_model
from wsn_sim.models.settings import ModelSettings

START = datetime(2024, 3, 13, 23)
SPLIT = START + timedelta(seconds=30 * 150)


def make_log(rows=200, seed=0):
    random = np.random.default_rng(seed)
    states = np.cumsum(random.random(rows) < 0.15) % 3
    return pl.DataFrame(
        {
            "time": [START + timedelta(seconds=30 * row) for row in range(rows)],
            "a_heat": (states + random.normal(size=rows)).round(2),
            "a_light": (100 * states + 60 * random.normal(size=rows)).round(1),
            "b_motion": (random.random(rows) < 0.1 + 0.4 * states).astype(int),
            "state": states,
        }
    )


LOG = make_log()
LONG = LOG.unpivot(index=["time", "state"], variable_name="node").sort("time", maintain_order=True)


@pytest.fixture
def save(tmp_path):
    def write(log, name="log.csv", **dialect):
        path = tmp_path / name
        if isinstance(log, str):
            path.write_text(log, encoding="utf-8")
        else:
            log.write_csv(path, **{"datetime_format": "%Y-%m-%d %H:%M:%S"} | dialect)
        return path

    return write


@pytest.fixture
def fitted(tmp_path, save):
    """Fit a log, and return the result with every array that it wrote."""

    def run(log, **options):
        paths = save(log) if isinstance(log, str | pl.DataFrame) else log
        result = fit(paths, **{"state": "state", "out": tmp_path / "out"} | options)
        with np.load(tmp_path / "out/model.npz") as model, np.load(tmp_path / "out/observations.npz") as seen:
            return result, dict(model), dict(seen)

    return run


def assert_same(first, second, but=()):
    for ours, theirs in zip(first[1:], second[1:], strict=True):
        assert ours.keys() == theirs.keys()
        for name in ours.keys() - set(but):
            np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def says(result, words):
    return any(words in note for note in result.notes)


def test_the_files_hold_the_test_rows_by_node(fitted):
    result, model, seen = fitted(LOG, node={"B": "B_*", "A": ["a_heat", "a_l*"]}, test_from=SPLIT)
    assert model["sensor_names"].tolist() == ["B", "A"]
    assert model["channel_names"].tolist() == ["b_motion", "a_heat", "a_light"]
    assert model["channel_symbols"].tolist() == [2, 16, 16]
    assert seen["states"].tolist() == LOG["state"][150:].to_list()
    assert seen["symbols"][:, 0].tolist() == [[motion, -1] for motion in LOG["b_motion"][150:]]
    assert (seen["symbols"][:, 1, 1] == np.digitize(LOG["a_light"][150:], model["channel_edges"][2])).all()
    assert "steps" not in seen
    assert model["design_states"].tolist() == LOG["state"][:150].to_list()

    folder = result.scenario_path.parent
    scenario = tomllib.loads(result.scenario_path.read_text())
    assert scenario == {"period": "30 s", "model": {"file": "model.npz", "observations": "observations.npz"}}
    loaded = load_model(ModelSettings(**{key: folder / name for key, name in scenario["model"].items()}))
    assert list(loaded.sensor_names) == ["B", "A"]
    assert json.loads((folder / "fit.json").read_text()) == result.summary
    assert dict(result.table())["Test epochs"] == "50"


def test_the_test_score_is_that_of_a_plain_filter_on_the_files(fitted):
    log = LOG.with_columns(pl.when(pl.int_range(200) % 7 > 0).then("a_heat")).filter(pl.int_range(200) != 170)
    result, model, seen = fitted(log, test_from=SPLIT)
    belief, losses = model["initial"], []
    for symbols, steps, following in zip(seen["symbols"], seen["steps"], seen["states"][1:], strict=False):
        for channel, symbol in enumerate(symbols[:, 0]):
            if symbol >= 0:
                belief = belief * model["emission"][channel, :, symbol] ** model["channel_exponent"][channel]
        belief = belief / belief.sum() @ np.linalg.matrix_power(model["transition"], steps)
        losses.append(-np.log(belief[following]))
    assert result.summary["test"]["model"]["log_loss"] == pytest.approx(np.mean(losses), rel=1e-9)


def test_test_rows_never_shape_the_model(fitted):
    wild = make_log(900, seed=1)[150:].with_columns(
        pl.col("a_heat") * 1000, pl.col("state") + 1, time=SPLIT + pl.duration(seconds=7 * pl.int_range(750))
    )
    result, model, seen = fitted(pl.concat([LOG[:150], wild]), test_from=SPLIT)
    assert_same((None, model), fitted(LOG, test_from=SPLIT)[:2])
    assert np.isfinite(result.summary["test"]["model"]["log_loss"])
    assert says(result, "never have the state(s) '3'")
    assert (seen["states"] == -1).any()


def test_no_transition_is_counted_across_a_gap_a_file_or_an_unknown_state(fitted, save):
    first = save("time,v,state\n0,1,0\n10,2,0\n21,1,1\n500,1,0\n510,3,\n520,1,1\n530,1,1\n", "1.csv")
    second = save("time,v,state\n540,1,0\n550,1,1\n", "2.csv")
    tests = [
        save("v,time,STATE\n1,0,0\n,10,1\n2,51,1\n", "3.csv"),
        save("time,v,state\n60,1,0\n70,1,\n", "4.csv"),
    ]
    result, _, seen = fitted([first, second], test=tests)
    assert result.summary["transition_counts"] == [[1, 2], [0, 1]]
    assert seen["steps"].tolist() == [1, 4, 0, 1, 1]
    assert seen["states"].tolist() == [0, 1, 1, 0, -1]
    assert seen["symbols"].ravel().tolist() == [0, -1, 1, 0, 0]
    assert result.summary["test"]["model"]["epochs"] == 2


def test_a_state_never_left_and_a_reading_never_seen_stay_possible(fitted, save):
    test = save("v,state\n99,2\n-99,0\n", "test.csv")
    result, model, _ = fitted("v,state\n1,0\n1,0\n5,1\n5,1\n3,2\n", test=test)
    np.testing.assert_allclose(model["transition"].sum(axis=1), 1)
    assert model["transition"].min() > 0 and model["emission"].min() > 0
    assert np.isfinite(result.summary["test"]["model"]["log_loss"])


FORMS = {
    "reversed": (LOG.reverse(), {}, {}),
    "shuffled": (LOG.sample(fraction=1, shuffle=True, seed=0), {}, {}),
    "each row twice": (pl.concat([LOG, LOG]), {}, {}),
    "German": (LOG, {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M:%S"}, {}),
    "American": (LOG, {"datetime_format": "%m/%d/%Y %I:%M:%S %p", "quote_style": "always"}, {}),
    "seconds dropped": (LOG, {"datetime_format": "%m/%d/%Y %H:%M"}, {}),
    "seconds dropped, reversed": (LOG.reverse(), {"datetime_format": "%F %H:%M"}, {}),
    "clock only": (LOG, {"datetime_format": "%H:%M:%S"}, {}),
    "clock only, reversed": (LOG.reverse(), {"datetime_format": "%H:%M:%S"}, {}),
    "Unix time": (LOG.rename({"time": "when"}), {"datetime_format": "%s"}, {}),
    "date and time": (
        LOG.with_columns(day=pl.col("time").dt.date(), time=pl.col("time").dt.strftime("%T")),
        {},
        {"time": "DAY,Time"},
    ),
    "row numbers": (LOG.with_row_index("id"), {}, {}),
    "a counter": (LOG.with_columns(uptime=30 * pl.int_range(200)), {}, {}),
    "remarks": (LOG.with_columns(remark=pl.lit("ok, 2 doors"), spare=None), {}, {}),
    "ignored": (LOG.with_columns(leak="state"), {}, {"ignore": "LE*"}),
    "states as floats": (LOG.with_columns(pl.col("state").cast(float)), {}, {}),
    "no header": (
        LOG,
        {"separator": " ", "include_header": False, "datetime_format": "%FT%T"},
        {"header": LOG.columns},
    ),
    "long": (LONG, {}, {}),
    "long, reversed": (LONG.reverse(), {}, {}),
    "long, no header": (LONG, {"include_header": False}, {"state": 2, "long": "3", "value": "4"}),
    "long, nodes in turn": (
        LONG.with_columns(pl.col("time") + pl.duration(seconds=pl.int_range(600) % 3 * 9)),
        {},
        {},
    ),
    "long, the state as a node": (LOG.unpivot(index="time", variable_name="sensor"), {}, {}),
}


@pytest.mark.parametrize(("log", "dialect", "options"), FORMS.values(), ids=FORMS)
def test_every_form_of_a_log_gives_the_same_fit(fitted, save, log, dialect, options):
    assert_same(fitted(save(log, **dialect), **options), fitted(LOG))


def test_an_unnamed_first_column_and_a_title_that_holds_the_states_name(fitted, save):
    header, *rows = save(LOG).read_text().splitlines()
    text = "\n".join(["State,Ohio", "", header, *(f"{3 * number},{row}" for number, row in enumerate(rows))])
    assert_same(fitted(text), fitted(LOG))


def test_a_long_log_with_a_column_for_the_quantity(fitted):
    parts = pl.col("node").str.split("_")
    log = LONG.with_columns(node=parts.list.first(), quantity=parts.list.last())
    assert_same(fitted(log), fitted(LOG, node=["a=a_*", "b=b_*"]))


def test_identifiers_that_look_like_numbers_stay_text(fitted):
    names = {"a_heat": "007", "a_light": "7", "b_motion": "b8e7"}
    log = LONG.select("time", "state", "value", receiver=pl.col("node").replace(names))
    assert_same(fitted(log), fitted(LOG.rename(names)))


def test_an_absent_row_a_code_and_an_empty_cell_are_all_missing(fitted):
    is_lost = pl.int_range(200) % 5 == 1
    empty = LOG.with_columns(pl.when(~is_lost).then("a_heat"))
    expected = fitted(empty)
    assert (expected[2]["symbols"][:, 0, 0] == -1).sum() == 10
    assert_same(fitted(empty.fill_null(-999), missing=-999), expected)
    assert_same(fitted(empty.cast({"a_heat": str}).fill_null("ERR"), missing="ERR"), expected)
    absent = empty.unpivot(index=["time", "state"], variable_name="node").drop_nulls()
    assert_same(fitted(absent, test_from=SPLIT), expected)
    assert says(fitted(empty.fill_null(-999))[0], "give --missing")


def test_text_states_and_text_readings(fitted):
    names = [["Empty", "none", "Répos"][state] for state in LOG["state"]]
    names[:3] = [name.upper() for name in names[:3]]
    log = LOG.with_columns(
        state=pl.Series(names), b_motion=pl.col("b_motion").replace_strict({0: "off", 1: "on"})
    )
    result = fitted(log, node="all=*")
    assert result[1]["state_names"].tolist() == ["Empty", "none", "Répos"]
    assert result[0].summary["channels"][2]["labels"] == ["off", "on"]
    assert_same(result, fitted(LOG, node="all=*"), but=["state_names", "channel_edges"])


def test_another_encoding(fitted, save):
    path = save(LOG.rename({"a_heat": "°C"}))
    path.write_bytes(path.read_text(encoding="utf-8").encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        fitted(path)
    assert fitted(path, encoding="cp1252")[1]["sensor_names"][0] == "°C"


def test_a_longer_period_averages_readings_and_keeps_the_last_state(fitted):
    pairs = LOG.group_by(pl.int_range(200) // 2, maintain_order=True)
    minutes = pairs.agg(pl.col("time").first(), pl.col("^[ab]_.*$").mean(), pl.col("state").last())[:, 1:]
    assert_same(fitted(LOG, period="1 min"), fitted(minutes))


def test_the_end_of_summer_time_does_not_interleave_two_hours(fitted):
    seconds = 30 * pl.int_range(200)
    local = datetime(2024, 10, 27, 2) + pl.duration(seconds=seconds - 3600 * (seconds >= 3600))
    assert_same(fitted(LOG.with_columns(time=local)), fitted(LOG))


def test_a_drifting_clock_makes_no_gaps(fitted):
    seconds = np.cumsum(np.random.default_rng(0).choice([30, 31], 200))
    result = fitted(LOG.with_columns(time=seconds))[0]
    assert result.summary["gaps"] == 0 and result.summary["period_s"] == pytest.approx(30.5, abs=0.2)


def test_it_says_when_the_sensors_do_not_help(fitted):
    log = make_log(2000)
    result = fitted(log)[0]
    assert not says(result, "no better") and says(result, "last 25%")
    for seed in range(1, 4):
        noise = log.with_columns(make_log(2000, seed)["state"])
        assert says(fitted(noise)[0], "no better than ignoring the sensors")


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"state": "stat"}, "no column 'stat'.*Did you mean 'state'"),
        (LOG, {"node": "a=c_*"}, "no column matches 'c_\\*'"),
        (LOG, {"node": "a=a_heat,a_haet"}, "no column matches 'a_haet'"),
        (LOG, {"ignore": "a_heat,a_haet"}, "no column matches 'a_haet'"),
        (LOG, {"node": ["a=a_*", "b=*heat"]}, "given to both"),
        (LOG, {"node": "a_*"}, "a name and its columns"),
        (LOG, {"ignore": "c"}, "no column matches"),
        (LOG, {"value": "state"}, "is the state"),
        (LOG, {"test_from": "2030-01-01"}, "no rows from 2030-01-01"),
        (LOG, {"test_from": "2020-01-01"}, "no rows before"),
        (LOG, {"test_from": "01/02/2024"}, "year-month-day"),
        (LOG, {"test_from": "soon"}, "not a time"),
        (LOG, {"test_from": SPLIT, "test_share": 0.5}, "only one of"),
        (LOG, {"test_share": 1}, "between 0 and 1"),
        (LOG, {"bins": 1}, "--bins"),
        (LOG, {"period": "30"}, "needs a unit"),
        (LOG, {"period": "1 s"}, "no transition can be counted"),
        (LOG, {"period": "1 d"}, "too few periods"),
        (LOG.drop("time"), {"test_from": SPLIT}, "needs a time column"),
        (make_log(9000).cast({"time": pl.Date}), {}, "many rows share a date"),
        (LOG[:2], {}, "too few"),
        (LOG.with_columns(state=0), {}, "always '0'"),
        (LOG.with_columns(time=START), {}, "at two different times"),
        (LOG.select("time", "state"), {}, "no column of numbers"),
        (make_log(2000), {"state": "a_light"}, "up to 500"),
        (LONG.rename({"node": "who"}), {}, "Give --long 'who'"),
        ("v,state\n1,0\n2,1\n\n3x,0\n4,1\n5,1\n", {}, "line 5, column 'v': '3x' is not a number"),
        ("v w state\n1 2 0\n2 1\n3 3 0\n", {}, "line 3: the row lacks a cell"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(fitted, tmp_path, log, options, message):
    with pytest.raises(InputError, match=message):
        fitted(log, **options)
    assert not (tmp_path / "out").exists()


def test_a_file_cannot_be_both_training_and_test(fitted, save):
    with pytest.raises(InputError, match="given twice"):
        fitted(save(LOG), test=save(LOG))


def test_the_options_are_the_keywords_of_fit(fitted, save):
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    words = [str(save(LOG)), "--state", "state", "--missing", "-999", "--node", "a=a_*"]
    options = vars(parser.parse_args(words))
    with pytest.raises(TypeError, match="test_form"):
        fitted(LOG, test_form=SPLIT)
    assert_same(fitted(options.pop("csv"), **options), fitted(LOG, node={"a": "a_*"}))


@needs_shared
def test_room_occupancy(fitted):
    result, model, seen = fitted(
        SHARED / "data/room-occupancy/Occupancy_Estimation.csv",
        state="Room_Occupancy_Count",
        time="Date,Time",
        node=[f"S{number}=S{number}_*" for number in range(1, 8)],
        test_from="2018-01-01",
    )
    assert seen["symbols"].shape == (2045, 7, 3) and len(model["channel_names"]) == 16
    assert result.summary["test"]["model"]["accuracy"] >= 0.90
    assert result.summary["test"]["model"]["log_loss"] <= 0.40
