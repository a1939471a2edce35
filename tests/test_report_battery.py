"""The terminal and the page name the board, and say where the first battery's energy went."""

import re

import pytest

import wsn_sim
from tests.report_rig import Document
from tests.shared import ROOT
from wsn_sim.reporting import terminal_summary

MODEL = {"transition": [[0.9, 0.1], [0.2, 0.8]], "emission": [[0.8, 0.2], [0.3, 0.7]], "sensors": 4}


def run(folder, period):
    network = {"radio": "lora", "layout": "random", "area": "6 km"}
    result = wsn_sim.run(wsn_sim.Scenario(model=MODEL, epochs=20, period=period, network=network), out=folder)
    sentence, _, rows = terminal_summary("run", folder)
    return result, sentence, dict(rows)


def test_the_first_battery_is_named_with_its_uses(tmp_path):
    result, sentence, rows = run(tmp_path / "a", "5 min")
    first = result.nodes.sort("lifetime_days", nulls_last=True).row(0, named=True)
    sending = first["transmit_j"] / first["energy_j"]
    assert rows["Board"] == "SX1262"
    assert rows["First battery to run out"].startswith(f"{first['name']}: {sending:.0%} sending")
    assert Document(tmp_path / "a").bar_values("first-battery")[0] == pytest.approx(sending, rel=0.01)
    page = (tmp_path / "a/report.html").read_text(encoding="utf-8")
    assert "SX1262" in page and "little for the radio to save" not in page + sentence


def test_it_is_said_when_the_radio_has_little_to_save(tmp_path):
    result, sentence, _ = run(tmp_path / "a", "6 h")
    silent_days = 27_000 / (3 * 2e-6 + 30e-6 / 21_600 + 0.02 * 27_000 / (365.25 * 86_400)) / 86_400
    [longer] = re.findall(r"Self-discharge and sleep take .* would last only (\d+)% longer", sentence)
    assert int(longer) == pytest.approx(100 * (silent_days / result["lifetime_days"] - 1), abs=1)
    assert "little for the radio to save" in (tmp_path / "a/report.html").read_text(encoding="utf-8")


def test_a_days_readings_go_in_one_or_two_sigfox_frames(tmp_path):
    result = wsn_sim.run(ROOT / "scenarios/sigfox.toml", set={"epochs": 720}, out=tmp_path / "a")
    frames = result["frame_share"] * 720 * 4
    assert 1 <= frames / (4 * 30) <= 2 and result["messages_late"] == 0 and result["information_lost"] < 0.03
    assert result["frame_cost"] == pytest.approx(0.01 * frames)
    assert dict(terminal_summary("run", tmp_path / "a")[2])["Price of the frames"].endswith("a day")
    again = wsn_sim.run(tmp_path / "a/scenario.toml")
    assert again["frame_cost"] == result["frame_cost"]
