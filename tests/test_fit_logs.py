"""Logs that were once misread: each gives the tidy log's fit, or a message whose advice works."""

import re
import shlex
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import wsn_sim
from tests.test_fit import LOG, LONG, SPLIT, assert_same, fitted, save, says  # noqa: F401
from wsn_sim.cli import main
from wsn_sim.errors import InputError
from wsn_sim.tables.frames import table_from_frame
from wsn_sim.tables.times import read_formatted_times

# ruff: noqa: F811  (the fixtures above)

TIME = pl.col("time").dt
HOURLY = LOG.with_columns(time=datetime(2024, 3, 13) + pl.duration(hours=pl.int_range(200)))


def advised(message, *options):
    """The values that a message gives for these options."""
    words = shlex.split(re.sub(r"\.$", "", message[message.rindex(options[0] + " ") :]))
    return [words[words.index(option) + 1] for option in options]


@pytest.mark.parametrize("lag_s", [0, 9])
@pytest.mark.parametrize("faulty", ["a_heat", "b_motion"])
def test_nodes_whose_labels_disagree_are_refused_with_a_fix_that_works(fitted, lag_s, faulty):
    is_faulty = (pl.col("node") == faulty) & ((pl.int_range(600) // 60) % 2 == 1)
    log = LONG.with_columns(
        pl.col("time") + pl.duration(seconds=pl.int_range(600) % 3 * lag_s), state=is_faulty.cast(int)
    ).filter(pl.col("node") != "a_light")
    with pytest.raises(InputError, match=r"line \d+.*node '\w+' says '.' and node '\w+' says") as refusal:
        fitted(log)
    assert advised(str(refusal.value), "--ignore") in (["a_heat"], ["b_motion"])
    sound = "b_motion" if faulty == "a_heat" else "a_heat"
    assert fitted(log, ignore=sound)[0].summary["transition_counts"] == [[76, 4], [3, 66]]


def test_one_nodes_brief_faults_do_not_vanish_but_one_slip_is_only_noted(fitted):
    row = pl.int_range(600)
    with pytest.raises(InputError, match="disagree on 20 row"):
        fitted(LONG.with_columns(state=(row % 30 == 6).cast(int)))
    slip = fitted(LONG.with_columns(state=pl.when(row == 30).then(2).otherwise(row // 60 % 3)))
    assert says(slip[0], "disagree on 1 row")


def test_nodes_that_see_a_change_in_turn_do_not_disagree(fitted):
    states = np.cumsum(np.random.default_rng(0).random(600) < 0.1) % 3
    log = LONG.with_columns(pl.col("time") + pl.duration(seconds=pl.int_range(600) % 3 * 9), state=states)
    assert not says(fitted(log)[0], "disagree")
    assert not says(fitted(log, period="2 min")[0], "disagree")


@pytest.mark.parametrize("order", ["mote_id", "reading"])
def test_a_long_log_may_number_each_nodes_rows_in_place_of_times(fitted, order):
    names = {"a_heat": "1", "a_light": "2", "b_motion": "3"}
    wide = LOG.rename(names).with_columns(pl.when(pl.int_range(200) != 7).then("2"))
    log = wide.drop("time").with_row_index("reading", 1)
    log = log.unpivot(index=["reading", "state"], variable_name="mote_id", value_name="temp").drop_nulls()
    log = log.sort(order, maintain_order=True).cast({"reading": float})
    assert_same(fitted(log, period="30 s", test_from=151), fitted(wide))
    with pytest.raises(InputError, match=r"'mote_id' says whose.*Give --time"):
        fitted(log.drop("reading"))


def test_identifiers_and_calendar_columns_are_readings_only_if_named(fitted):
    log = LOG.with_columns(mote_id=7, ID=pl.int_range(200) ** 2, weekday=TIME.weekday(), Hour=TIME.hour())
    result = fitted(log)
    assert_same(result, fitted(LOG))
    assert says(result[0], "'mote_id', 'ID', 'weekday', 'Hour'")
    assert fitted(log, node="clock=hour")[1]["channel_names"].tolist() == ["Hour"]


PARTS = {"day": TIME.day(), "month": TIME.month(), "year": TIME.year(), "hour": TIME.hour()}
SPLIT_TIMES = {
    "to the hour": (HOURLY, PARTS, {}),
    "to the second": (LOG, PARTS | {"min": TIME.minute(), "sec": TIME.second().cast(float)}, {}),
    "named in any order": (HOURLY, PARTS, {"time": "hour,day,month,year"}),
    "other names": (HOURLY, dict(zip("TMJS", PARTS.values(), strict=True)), {"time": "J,M,T,S"}),
    "a date and an hour": (HOURLY, {"dteday": TIME.date(), "hr": TIME.hour()}, {}),
    "a clock after the day": (LOG, PARTS | {"hour": TIME.strftime("%T")}, {}),
    "a format over three": (
        HOURLY,
        {"y": TIME.year(), "n": TIME.ordinal_day(), "h": TIME.hour()},
        {"time": "y,n,h", "time_format": "%Y %j %H"},
    ),
}


@pytest.mark.parametrize(("log", "parts", "options"), SPLIT_TIMES.values(), ids=SPLIT_TIMES)
def test_a_time_may_take_any_number_of_columns(fitted, log, parts, options):
    split = {"test_from": log["time"][150]}
    result = fitted(log.with_columns(**parts).drop("time"), **options, **split)
    expected = fitted(log, **split)
    assert_same(result, expected)
    assert result[0].summary["period_s"] == expected[0].summary["period_s"]


@pytest.mark.parametrize(
    "time_format",
    ["%d/%m/%Y %H.%M.%S", "%Y_%j_%H%M%S", "%H-%M-%S.%f %d%b%y", "%d/%b/%Y:%H:%M:%S %z", "%c", "%x %X"],
)
def test_a_time_format_reads_what_python_writes_by_it(fitted, time_format):
    zone = datetime.strptime("-0330", "%z").tzinfo
    times = [moment.replace(tzinfo=zone).strftime(time_format) for moment in LOG["time"]]
    result = fitted(LOG.with_columns(time=pl.Series(times)), time_format=time_format, test_from=SPLIT)
    assert_same(result, fitted(LOG))
    assert result[0].summary["period_s"] == 30


@pytest.mark.parametrize(
    ("cell", "time_format", "offset_s"),
    [
        ("2024-03-13 10:00:00,250", "%Y-%m-%d %H:%M:%S,%f", None),
        ("20240313100000250000", "%Y%m%d%H%M%S%f", None),
        ("2024-03-13T10:00:00.25Z", "%Y-%m-%dT%H:%M:%S.%f%z", 0),
        ("2024-03-13T12:00:00.25+02:00", "%Y-%m-%dT%H:%M:%S.%f%:z", 7200),
        ("2024-03-13T09:00:00.25-01:00", "%+", -3600),
    ],
)
def test_a_time_format_keeps_the_date_the_decimals_and_the_zone(cell, time_format, offset_s):
    times = read_formatted_times(table_from_frame({"time": [cell]}, "log"), ["time"], time_format)
    assert times.seconds[0] == datetime(2024, 3, 13, 10, tzinfo=UTC).timestamp() + 0.25
    assert times.local_offset_s(0) == offset_s


def test_a_year_of_two_digits_is_not_taken_for_a_whole_one():
    with pytest.raises(InputError, match="does not fit"):
        read_formatted_times(table_from_frame({"time": ["13/03/24"]}, "log"), ["time"], "%d/%m/%Y")


@pytest.mark.parametrize(("date", "clock"), [("%d/%m/%Y", "%H.%M.%S"), ("%m-%d-%y", "%Hh%M")])
def test_an_unusual_time_is_refused_with_the_options_that_read_it(fitted, date, clock):
    log = HOURLY.with_columns(Date=TIME.strftime(date), time=TIME.strftime(clock))
    with pytest.raises(InputError, match="line 2") as refusal:
        fitted(log)
    time, time_format = advised(str(refusal.value), "--time", "--time-format")
    assert (time, time_format) == ("Date,time", f"{date} {clock}")
    assert_same(fitted(log, time=time, time_format=time_format), fitted(HOURLY))
    with pytest.raises(InputError, match=r"line 2.*does not fit --time-format"):
        fitted(log, time_format="%Y %H:%M")


def test_a_guessed_unit_is_said_and_can_be_corrected(fitted):
    log = LOG.with_columns(time=633790226051280329 + 10**7 * pl.int_range(200))
    assert says(fitted(log)[0], "Unix time in ns, which starts the log on 1990-01-31")
    corrected = fitted(log, time_unit="100 ns")[0]
    assert corrected.summary["period_s"] == 1 and not says(corrected, "Unix")


def test_a_period_relabels_untimed_rows_with_a_note_and_a_row_period_thins_them(fitted):
    relabelled = fitted(LOG.drop("time"), period="1 min")[0]
    assert relabelled.summary["training_epochs"] == 150 and says(relabelled, "--row-period")
    assert_same(fitted(LOG.drop("time"), period="1 min", row_period="30 s"), fitted(LOG, period="1 min"))
    with pytest.raises(InputError, match="leave out --row-period"):
        fitted(LOG, row_period="30 s")


def test_a_replay_says_how_much_of_the_time_it_covers(fitted):
    later = pl.when(pl.int_range(200) >= 180).then(timedelta(seconds=30 * 450)).otherwise(timedelta(0))
    result = fitted(LOG.with_columns(pl.col("time") + later))[0]
    assert any("covers 10.0% of the time" in note for note in wsn_sim.run(result.scenario_path)["notes"])
    assert not wsn_sim.run(result.scenario_path, set={"epochs": 30})["notes"]


@pytest.mark.parametrize("name", ["^a.*$", "*", "^$", "[a]"])
def test_a_name_that_looks_like_a_pattern_is_a_name(fitted, name):
    but = ["sensor_names", "channel_names"]
    assert_same(fitted(LOG.rename({"a_heat": name})), fitted(LOG), but)
    assert_same(fitted(LOG.rename({"state": name}), state=name), fitted(LOG))
    assert_same(fitted(LOG.rename({"time": name})), fitted(LOG))
    assert_same(fitted(LONG.rename({"node": name}), long=[name]), fitted(LOG))
    assert_same(fitted([LOG.rename({"a_heat": name})]), fitted(LOG), but)


FRAMES = {
    "polars": LOG,
    "lazy": LOG.lazy(),
    "a dict": LOG.to_dict(as_series=False),
    "long, with categories": LONG.cast({"node": pl.Categorical}),
    "zoned, with booleans": LOG.with_columns(TIME.replace_time_zone("Asia/Kolkata")).cast({"b_motion": bool}),
    "durations": LOG.with_columns(pl.col("time") - SPLIT),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_data_frame_gives_its_files_fit(fitted, tmp_path, frame):
    expected = fitted(LOG)[0].summary
    summary = wsn_sim.fit(frame, state="state", out=tmp_path / "frame").summary
    assert summary["settings"]["csv"] == ["data frame 1"]
    assert all(summary[key] == expected[key] for key in ("period_s", "channels", "test", "transition_counts"))


def test_frames_may_be_separate_recordings_and_nan_is_missing(fitted):
    holed = LOG.with_columns(pl.when(pl.int_range(200) % 5 > 0).then("a_heat"))
    filled = holed.fill_null(np.nan)
    assert_same(fitted([filled[:150]], test=filled[150:]), fitted(holed))
    with pytest.raises(InputError, match="data frame 1: column 'a_heat' holds List"):
        fitted([LOG.with_columns(a_heat=[1, 2])])


def test_a_pandas_frame_keeps_the_times_in_its_index(fitted):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(LOG.drop("time").to_dict(as_series=False), index=LOG["time"].to_numpy())
    result = fitted(frame)
    assert_same(result, fitted(LOG))
    assert result[0].summary["period_s"] == 30


def test_help_shows_the_format_codes(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    assert "%d/%m/%Y" in capsys.readouterr().out
