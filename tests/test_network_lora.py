"""LoRa against published times on air and pure ALOHA."""

import math
from dataclasses import replace

import numpy as np
import pytest

from tests.network_rig import HEARTBEAT, SILENT, carry, make_plan, node_file, steady
from wsn_sim.errors import InputError
from wsn_sim.network.radios.regions import air_ticks
from wsn_sim.wire import FrameReader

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
        ((-102, -121), False, [True, True]),  # SF7 is rejected by 24 dB at SF8
        ((-96, -121), False, [True, False]),
    ],
)
def test_the_stronger_frame_survives_by_six_decibels(tmp_path, levels, capture, survivors):
    rows = [f"n{k},{metres_for(dbm)},0," for k, dbm in enumerate(levels)] + ["gateway,0,0,sink"]
    network = {"nodes": node_file(tmp_path, rows), "channels": 1, "jitter": "0 s", "capture": capture}
    assert carry(steady(1, 2, 32), period_s=60, **network, **LORA).delivered.tolist() == survivors


@pytest.mark.parametrize(("offered", "channels"), [(0.1, 1), (0.5, 1), (1.0, 1), (0.5, 3)])
def test_without_capture_it_is_pure_aloha(offered, channels):
    period_s = 500 * 0.051456 / (offered * channels)
    network = {
        "layout": "random",
        "channels": channels,
        "capture": False,
        "duty_cycle": 1,
        "gateway_frames": 99,
    }
    run = carry(steady(30, 500, 32), period_s=period_s, **network, **LORA)
    assert run.delivered.mean() == pytest.approx(math.exp(-2 * offered), abs=0.015)


@pytest.mark.parametrize(
    ("margin", "factors"), [(None, (7, 8, 12, 12)), ("0 dB", (7, 7, 8, 12)), ("15 dB", (9, 10, 12, 12))]
)
def test_the_fastest_factor_that_keeps_the_margin_is_chosen(tmp_path, margin, factors):
    levels = (-119.5, -120.5, -132, -142, -143)
    rows = [f"n{k},{metres_for(dbm)},0," for k, dbm in enumerate(levels)] + ["gateway,0,0,sink"]
    network = {"nodes": node_file(tmp_path, rows)} | ({"link_margin": margin} if margin else {})
    run = carry(steady(1, 5, 32), period_s=600, **network, **LORA)
    assert run.latency_s == pytest.approx([air_ticks(factor, 17) / 1e9 for factor in factors])
    assert run.counts["no route"] == 1 and "from n4." in run.plan.notes[0]


@pytest.mark.parametrize(("given", "delivered"), [({}, 8), ({"gateway_frames": 9}, 9)])
def test_the_gateway_loses_its_ninth_frame(given, delivered):
    # With no lead needed over an overlap, only the gateway can lose a frame.
    network = {"jitter": "0 s", "capture_margin": "0 dB", "channels": 64, "region": "US915"}
    run = carry(steady(3, 9, 32), period_s=60, **given, **network, **LORA)
    assert run.delivered.sum() == 3 * delivered and run.counts.get("gateway busy", 0) == 3 * (9 - delivered)


def test_a_burst_inside_the_hourly_credit_is_not_held_up():
    # 1% of an hour is 36 s, which holds 27 frames of 1.319 s, and the 28th waits for the first to be repaid.
    bits = steady(800, 1, -1)
    bits[:30] = 32
    run = carry(bits, period_s=5, spreading_factor=12, jitter="0 s", **LORA)
    started_s = run.settled_ticks / 1e9 - 1.318912
    assert started_s == pytest.approx([*range(0, 135, 5), 3600, 3605, 3610])


def test_the_duty_cycle_builds_a_true_backlog():
    run = carry(steady(3000, 1, 32), period_s=3, jitter="0 s", queue=10, **LORA)
    assert "1% duty cycle cannot carry" in run.plan.notes[0] and "works is 5.16 s" in run.plan.notes[0]
    arrived = np.sort(run.settled_ticks[run.delivered])
    assert (arrived[699:] - arrived[:-699]).min() == 3600 * 10**9
    assert run.counts["queue full"] > 900
    run = carry(steady(1500, 1, 32), period_s=5.16, jitter="0 s", **LORA)
    assert run.on_time.all() and run.plan.notes == []


@pytest.mark.parametrize(("factor", "frames"), [(7, 583), (12, 22)])
def test_a_daily_allowance_of_air_time(factor, frames):
    run = carry(steady(720, 1, 32), period_s=120, spreading_factor=factor, daily_airtime="30 s", **LORA)
    assert run.delivered.sum() == frames and "daily air time of 30 s cannot carry" in run.plan.notes[0]
    with pytest.raises(InputError, match="daily air time of 1 s allows 1 s on air in all"):
        make_plan(steady(1, 1, 32), spreading_factor=12, daily_airtime="1 s", **LORA)


@pytest.mark.parametrize(
    ("region", "sizes"),
    [
        ("EU868", [242, 242, 115, 51, 51, 51]),
        *((name, [242, 125, 53, 11]) for name in ("us915", "AU915", "AS923")),
    ],
)
def test_each_regions_payloads(region, sizes):
    for factor, size in enumerate(sizes, start=7):
        network = {"region": region, "spreading_factor": factor, "period_s": 600, **LORA}
        run = carry(steady(1, 1, 8 * size), **network)
        assert run.delivered.all() and (region == "EU868" or run.totals.air_time_s <= 0.4)
        rule = "payload" if region == "EU868" else "400 ms"
        with pytest.raises(InputError, match=rf"In {region.upper()} .*{rule}.*SF{factor}.* {size} bytes"):
            make_plan(steady(1, 1, 8 * size + 1), **network)
    for factor in range(7 + len(sizes), 13):
        with pytest.raises(InputError, match=f"forbids SF{factor}, since .* 400 ms"):
            make_plan(steady(1, 1, 8), region=region, spreading_factor=factor, **LORA)


@pytest.mark.parametrize(
    ("region", "within", "beyond"),
    [
        ("EU868", {"tx_power": "16 dBm"}, {"tx_power": "17 dBm"}),
        ("AS923", {"tx_power": "16 dBm"}, {"tx_power": "17 dBm"}),
        ("US915", {"tx_power": "30 dBm"}, {"tx_power": "31 dBm"}),
        ("AU915", {"tx_power": "30 dBm"}, {"tx_power": "31 dBm"}),
        ("EU868", {"channels": 16}, {"channels": 17}),
        ("AS923", {"channels": 16}, {"channels": 17}),
        ("EU868", {"duty_cycle": 0.01}, {"duty_cycle": 0.1}),
    ],
)
def test_what_goes_beyond_the_region_gets_a_note(region, within, beyond):
    settings = {"region": region, "period_s": 60, "energy": {"transmit_current": "90 mA"}, **LORA}
    assert make_plan(steady(1, 1, 8), **within, **settings).notes == []
    [note] = make_plan(steady(1, 1, 8), **beyond, **settings).notes
    assert note.startswith(f"network.{next(iter(beyond))} is") and f"{region} allows" in note


def test_only_europe_has_a_duty_cycle():
    assert carry(steady(1500, 1, 32), period_s=3, jitter="0 s", region="US915", **LORA).on_time.all()


def test_a_message_that_cannot_fit_is_refused_with_one_that_does():
    settings = {"period_s": 600, "tag_bits": 3, "radio": "lora", "spreading_factor": 12}
    with pytest.raises(InputError, match=r"SF12.*encoder\.max_bits to 400 or less"):
        make_plan(steady(1, 2, 401), **settings)
    with pytest.raises(InputError, match=r"encoder\.max_bits to 397 or less"):
        make_plan(steady(1, 2, 398), batch=2, **settings)
    run = carry(steady(1, 1, 400), **settings)
    assert run.totals.air_bits == 8 * (13 + 51) and run.totals.air_split["payload"] == 400


def test_the_frame_counter_stands_in_for_tags():
    bits = np.random.default_rng(0).choice([SILENT, HEARTBEAT, 0, 8], size=(200, 1))
    run = carry(bits, period_s=60, tag_bits=3, loss=0.3, radio="lora")
    reader = FrameReader(run.plan.frame_format)
    heard = reader.read(run.frames)
    assert heard.counter.tolist() == np.flatnonzero(run.delivered).tolist()
    assert heard.has_message.tolist() == (run.payload_bits[run.delivered] >= 0).tolist()
    assert run.frames.sizes.tolist() == (1 + (run.payload_bits[run.delivered] == 8)).tolist()
    with pytest.raises(InputError, match="frame counter"):
        reader.read(replace(run.frames, counters=None))


def test_a_batch_over_the_limit_goes_in_several_frames():
    run = carry(steady(4, 1, 200), period_s=600, deadline_s=3000, batch=3, spreading_factor=12, **LORA)
    assert run.delivered.all() and run.node("n0")["frames_sent"] == 3


@pytest.mark.parametrize(
    ("region", "factor", "windows_ms"),
    [
        ("EU868", 7, 24.576 + 36.864),
        ("EU868", 12, 196.608 + 36.864),
        ("US915", 7, 21.248 + 57.344),
        ("AS923", 9, 36.864 + 57.344),
    ],
)
def test_receive_windows_are_billed(region, factor, windows_ms):
    node = carry(steady(10, 1, 32), period_s=600, region=region, spreading_factor=factor, **LORA).node("n0")
    assert node["transmit_j"] == pytest.approx(10 * air_ticks(factor, 17) / 1e9 * 0.045 * 3)
    assert node["receive_j"] == pytest.approx(10 * windows_ms / 1000 * 0.0046 * 3)


@pytest.mark.parametrize("timing", [{"period_s": 60}, {"period_s": 1}, {"period_s": 1, "batch": 4}], ids=str)
def test_a_message_of_69_bits_fits_the_smallest_frame(timing):
    run = carry(steady(8, 2, 69), tag_bits=3, radio="lora", region="US915", spreading_factor=10, **timing)
    assert 10 <= run.frames.sizes.max() <= 11
