"""The bill does not depend on where a run starts or ends, and headers are no longer than they need be."""

import numpy as np
import pytest

from tests.network_rig import SILENT, carry, chain, make_plan, node_file, steady
from wsn_sim.wire import FrameReader

CSMA = {"radio": "ieee802154"}
TDMA = {"radio": "ieee802154", "mac": "tdma"}
GRID = {"layout": "grid", "range": "25 m"}
A_BYTE_A_SECOND = {"radio": "link", "bandwidth": "8 bit/s", "header_bytes": 1}
STATES = ("transmit_s", "receive_s", "idle_s", "sleep_s", "off_s")


@pytest.mark.parametrize("network", [{}, {"radio": "link"}, TDMA], ids=str)
@pytest.mark.parametrize("relay", ["forward", "pack", "sum"])
@pytest.mark.parametrize("share", [1, 0.3])
def test_the_last_batches_leave_at_their_usual_turns(network, relay, share):
    bits = np.where(np.random.default_rng(0).random((40, 9)) < share, 4, SILENT)
    settings = {"batch": 8, "deadline_s": 8, "relay": relay, **network, **GRID}
    short, longer = carry(bits[:21], **settings), carry(bits, **settings)
    assert short.on_time.all()
    assert np.array_equal(short.settled_ticks // 10**9, longer.settled_ticks[longer.epoch < 21] // 10**9)


@pytest.mark.parametrize("network", [{}, {"radio": "link"}, CSMA, TDMA], ids=str)
@pytest.mark.parametrize("sensors", [1, 3])
def test_the_wait_for_the_last_deadline_costs_nothing(tmp_path, network, sensors):
    settings = {
        "jitter": "0.1 s",
        "header_bytes": 1,
        "round_epochs": 1,
        **network,
        **chain(tmp_path, sensors),
    }
    first, *others = (carry(steady(20, sensors, 8), deadline_s=s, **settings).totals for s in (0.9, 1, 3600))
    for other in others:
        assert other.energy_by_state_j == pytest.approx(first.energy_by_state_j, rel=1e-12)
        assert other.nodes["lifetime_days"][:-1] == pytest.approx(first.nodes["lifetime_days"][:-1])
    assert np.sum([first.nodes[state] for state in STATES], axis=0) == pytest.approx(20)


def test_a_battery_does_not_run_flat_waiting_for_the_last_deadline(tmp_path):
    run = carry(steady(5, 2, 8), deadline_s=3600, energy={"battery": "1 mAh"}, **CSMA, **chain(tmp_path, 2))
    assert run.node("n0")["died_s"] is None and run.totals.lifetime_days * 86_400 < 3600


def test_a_backlog_sent_after_the_last_epoch_draws_no_more_than_the_transmit_power():
    energy = {"radio_only": True, "transmit_current": "10 mA", "battery": "240 mAh"}
    run = carry(steady(5, 1, 24), deadline_s=100, energy=energy, **A_BYTE_A_SECOND)
    assert run.node("n0")["transmit_s"] == 20
    assert run.totals.lifetime_days == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    "cut", [{"deadline_s": 1.5}, {"deadline_s": 9, "faults": {"deaths": [{"nodes": "n0", "at": "2.5 s"}]}}]
)
def test_a_frame_that_is_cut_off_counts_for_what_went_out(cut):
    run = carry(steady(2, 1, 24), **cut, **A_BYTE_A_SECOND)
    assert run.totals.air_time_s == run.node("n0")["transmit_s"] == 2.5
    assert run.totals.air_split == {"payload": 12, "headers": 8, "retries": 0, "acks": 0, "upkeep": 0}


def test_air_bits_and_air_time_agree_wherever_a_run_stops():
    for microseconds in range(0, 9000, 130):
        run = carry(
            steady(1, 1, 80), deadline_s=microseconds / 1e6, jitter="0 s", loss=0.5, seed=microseconds, **CSMA
        )
        assert run.totals.air_bits == pytest.approx(250_000 * run.totals.air_time_s, abs=1)
        assert run.totals.air_time_s <= microseconds / 1e6


@pytest.mark.parametrize("network", [{}, {"radio": "link"}, TDMA], ids=str)
def test_the_warmup_is_left_out_of_the_totals(tmp_path, network):
    settings = {"header_bytes": 2, "beacon_period": "1 s", **network, **chain(tmp_path, 3)}
    bits = steady(30, 3, 80)
    bits[20:] = SILENT
    warmed = carry(np.vstack([steady(7, 3, 80), bits]), warmup=7, **settings).totals
    plain = carry(bits, **settings).totals
    assert warmed.air_split == plain.air_split and warmed.own_frames == plain.own_frames == 60
    for column in ("frames_sent", "energy_j", "lifetime_days", *STATES):
        assert warmed.nodes[column] == pytest.approx(plain.nodes[column]), column


def test_a_frame_across_the_end_of_the_warmup_is_shared_out():
    bits = steady(6, 1, SILENT)
    bits[0] = 24
    totals = carry(bits, warmup=3, **A_BYTE_A_SECOND).totals
    assert (totals.air_time_s, totals.air_bits, totals.air_split["payload"]) == (1, 8, 8)


def test_a_battery_drains_in_the_warmup():
    plain, warmed = (carry(steady(400, 1, 80), warmup=w, energy={"battery": "0.5 uAh"}) for w in (0, 300))
    assert warmed.node("n0")["died_s"] == pytest.approx(plain.node("n0")["died_s"])
    assert warmed.totals.lifetime_days == pytest.approx(plain.totals.lifetime_days)
    assert (warmed.totals.energy_j, warmed.node("n0")["off_s"]) == (0, 100)


def test_own_frames_leave_out_retries_and_relaying(tmp_path):
    for relay in ("forward", "pack"):
        bits = steady(50, 3, 8)
        bits[:, 0] = SILENT
        run = carry(bits, loss=0.1, relay=relay, **TDMA, **chain(tmp_path, 3))
        assert run.totals.own_frames == 100 and sum(run.totals.nodes["frames_sent"]) > 150
    assert carry(steady(5, 2, 8 * 200), **CSMA).totals.own_frames == 20


def test_each_sensor_pays_for_its_own_readings():
    run = carry(steady(10, 3, SILENT), readings=[0, 0.5, 4], energy={"reading_energy": "1 mJ"})
    assert run.totals.nodes["sensing_j"] == pytest.approx([0, 0.005, 0.04, 0])


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"radio": "link"},
        CSMA,
        TDMA,
        {"loss": 0.1, **TDMA},
        {"batch": 8, **CSMA},
        {"radio": "lora", "period_s": 60},
    ],
    ids=str,
)
def test_a_star_that_carries_its_load_has_a_header_of_one_byte(network):
    assert make_plan(steady(10**5, 20, 40), **network).frame_format.header.size_bytes == 1


def test_the_header_grows_with_the_backlog_and_not_with_the_run():
    overloaded = {"radio": "link", "bandwidth": "8 bit/s"}
    # A frame of 2 bytes takes 2 s and one of 3 bytes 3 s, so a queue of 7 needs the longer header.
    plans = [
        make_plan(steady(epochs, 1, 8), queue=queue, **overloaded)
        for queue in (6, 7)
        for epochs in (2, 10**5)
    ]
    assert [plan.frame_format.oldest_epochs for plan in plans] == [14, 14, 24, 24]
    assert [plan.frame_format.header.size_bytes for plan in plans] == [1, 1, 2, 2]


def test_a_frame_too_old_for_its_header_is_given_up_and_never_misread(tmp_path):
    # Two hops as planned, and eight once the short cut has died.
    ring = [(10 * np.cos(angle), 10 * np.sin(angle)) for angle in 2 * np.pi * np.arange(10) / 10]
    roles = ["sink", "relay", "sensor", *["relay"] * 7]
    rows = [f"n{k},{x},{y},{role}" for k, ((x, y), role) in enumerate(zip(ring, roles, strict=True))]
    faults = {"deaths": [{"nodes": "n1", "at": "0 s"}], "healing_delay": "0 s"}
    network = {"radio": "link", "delay": "200 s", "range": "7 m", "nodes": node_file(tmp_path, rows)}
    run = carry(steady(3, 1, 8), deadline_s=5000, relay="forward", period_s=0.25, faults=faults, **network)
    assert run.counts == {"too old": 3}
    assert not len(FrameReader(run.plan.frame_format).read(run.frames))
