"""LoRa against published times on air and pure ALOHA."""

import math

import numpy as np
import pytest

from tests.network_rig import carry, make_plan, node_file, steady
from wsn_sim.errors import InputError
from wsn_sim.network.radios.lora import air_ticks

LORA = {"radio": "lora", "header_bytes": 0}


def metres_for(dbm):
    return 10 ** ((14 - 31.2 - dbm) / 30)


@pytest.mark.parametrize(
    ("factor", "size", "ms"),
    [
        (7, 10, 41.216),
        (8, 10, 72.192),
        (7, 40, 82.176),
        (7, 41, 87.296),
        (9, 38, 267.264),
        (10, 38, 493.568),
        (11, 38, 1069.056),
        (12, 38, 1974.272),
        (12, 50, 2301.952),
    ],
)
def test_time_on_air(factor, size, ms):
    assert air_ticks(factor, size) == round(ms * 1e6)


@pytest.mark.parametrize(("factor", "size", "ms"), [(12, 20, 1810.432), (7, 4, 51.456)])
def test_a_message_pays_for_lorawan_and_the_low_data_rate(factor, size, ms):
    run = carry(steady(1, 1, 8 * size), period_s=600, spreading_factor=factor, **LORA)
    assert 1000 * run.latency_s[0] == pytest.approx(ms) == 1000 * run.totals.air_time_s


@pytest.mark.parametrize(
    ("levels", "capture", "survivors"),
    [
        ((-90, -100), True, [True, False]),
        ((-100, -90), True, [False, True]),
        ((-90, -93), True, [False, False]),
        ((-90, -100), False, [False, False]),
        ((-90, -126), False, [True, True]),  # different spreading factors
    ],
)
def test_the_stronger_frame_survives_by_six_decibels(tmp_path, levels, capture, survivors):
    rows = [f"n{k},{metres_for(dbm)},0," for k, dbm in enumerate(levels)] + ["gateway,0,0,sink"]
    network = {"nodes": node_file(tmp_path, rows), "channels": 1, "jitter": "0 s", "capture": capture}
    assert carry(steady(1, 2, 32), period_s=60, **network, **LORA).delivered.tolist() == survivors


@pytest.mark.parametrize(("offered", "channels"), [(0.1, 1), (0.5, 1), (1.0, 1), (0.5, 3)])
def test_without_capture_it_is_pure_aloha(offered, channels):
    period_s = 500 * 0.051456 / (offered * channels)
    network = {"layout": "random", "channels": channels, "capture": False, "duty_cycle": 1}
    run = carry(steady(30, 500, 32), period_s=period_s, **network, **LORA)
    assert run.delivered.mean() == pytest.approx(math.exp(-2 * offered), abs=0.015)


def test_the_fastest_factor_that_reaches_is_chosen(tmp_path):
    levels = (-123, -125, -136, -138)
    rows = [f"n{k},{metres_for(dbm)},0," for k, dbm in enumerate(levels)] + ["gateway,0,0,sink"]
    run = carry(steady(1, 4, 32), period_s=600, nodes=node_file(tmp_path, rows), **LORA)
    assert run.latency_s == pytest.approx([air_ticks(factor, 17) / 1e9 for factor in (7, 8, 12)])
    assert run.counts["no route"] == 1 and "from n3." in run.plan.notes[0]


def test_the_duty_cycle_builds_a_true_backlog():
    run = carry(steady(200, 1, 32), jitter="0 s", queue=10, **LORA)
    assert "1% duty cycle cannot carry" in run.plan.notes[0] and "works is 5.15 s" in run.plan.notes[0]
    assert np.diff(run.settled_ticks[run.delivered]).tolist() == [5_145_600_000] * 38
    assert run.counts == {"delivered": 39, "pending": 11, "queue full": 150}
    run = carry(steady(200, 1, 32), period_s=5.15, **LORA)
    assert run.on_time.all() and run.plan.notes == []


def test_a_message_that_cannot_fit_is_refused_with_one_that_does():
    with pytest.raises(InputError, match=r"SF12.*encoder\.max_bits to 397 or less"):
        make_plan(steady(1, 2, 398), tag_bits=3, radio="lora", spreading_factor=12)
    run = carry(steady(1, 1, 397), period_s=600, tag_bits=3, radio="lora", spreading_factor=12)
    assert run.totals.air_bits == 8 * (13 + 51) and run.totals.air_split["payload"] == 397


def test_a_batch_over_the_limit_goes_in_several_frames():
    run = carry(steady(4, 1, 200), period_s=600, deadline_s=3000, batch=3, spreading_factor=12, **LORA)
    assert run.delivered.all() and run.node("n0")["frames_sent"] == 3


def test_receive_windows_are_billed():
    node = carry(steady(10, 1, 32), period_s=60, energy={"radio_only": True}, **LORA).node("n0")
    assert node["transmit_j"] == pytest.approx(10 * 0.051456 * 0.044 * 3)
    assert node["receive_j"] == pytest.approx(10 * 8 * (0.001024 + 0.032768) * 0.0112 * 3)
