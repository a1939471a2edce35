"""CSMA against ns-3 and closed forms; TDMA; captures."""

import csv
import math
import shutil
import struct
import subprocess
from itertools import pairwise
from random import Random

import numpy as np
import pytest
import simpy

from tests.network_rig import (
    NS3_RECEIVER,
    carry,
    make_plan,
    node_file,
    place,
    random_messages,
    records_of,
    steady,
)
from tests.shared import SHARED, needs_shared
from wsn_sim.network import Network
from wsn_sim.network.radios.medium import Medium
from wsn_sim.network.radios.oqpsk import bit_error_rate

CSMA = {"radio": "ieee802154"}
TDMA = {"radio": "ieee802154", "mac": "tdma"}
GRID = {"layout": "grid", "spacing": "20 m", "range": "25 m"}


@pytest.mark.parametrize(("db", "rate"), [(5, 7.39e-14), (2, 5.13e-7), (-1, 0.00115), (-4, 0.0392)])
def test_bit_error_rate(db, rate):
    assert bit_error_rate(10 ** (db / 10)) == pytest.approx(rate, rel=0.005, abs=0)


def test_one_sender_backs_off_uniformly():
    run = carry(steady(8000, 1, 160), header_bytes=0, **CSMA)
    units = (run.latency_s * 1e6 - 128 - 192 - 37 * 32) / 320
    assert units == pytest.approx(units.round())
    assert np.bincount(units.round().astype(int)) == pytest.approx([1000] * 8, rel=0.1)
    assert run.latency_s.mean() == pytest.approx(2.624e-3, rel=0.01)
    assert run.totals.air_split == {
        "payload": 8000 * 160,
        "headers": 8000 * 136,
        "retries": 0,
        "acks": 8000 * 88,
        "upkeep": 0,
    }


@needs_shared
def test_a_star_agrees_with_ns3():
    with (SHARED / "reference" / "ns3_star.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        sensors = int(row["nodes"])
        bits = steady(6000 // sensors, sensors, 8 * int(row["payload_bytes"]))
        run = carry(
            bits, header_bytes=0, jitter=f"{row['jitter_s']} s", ack=row["ack"] == "1", **CSMA, **NS3_RECEIVER
        )
        assert run.delivered.mean() == pytest.approx(float(row["delivery_ratio"]), abs=0.015), row
        assert 1000 * run.latency_s.mean() == pytest.approx(float(row["latency_mean_ms"]), rel=0.1), row
        frames = sum(run.totals.nodes["frames_sent"]) / bits.size
        assert frames == pytest.approx(float(row["data_frames_per_message"]), rel=0.05), row


@pytest.mark.parametrize("mac", ["csma", "tdma"])
def test_a_lost_ack_costs_a_retry_and_never_a_message(mac):
    run = carry(steady(5000, 1, 8), loss=0.5, mac=mac, **CSMA)
    assert run.delivered.mean() == pytest.approx(1 - 0.5**4, abs=0.012)
    assert run.node("n0")["frames_sent"] / 5000 == pytest.approx(sum(0.75**n for n in range(4)), rel=0.02)
    assert len(run.fate) == 5000


def test_a_frame_on_a_quiet_channel_costs_one_event():
    env, bits = simpy.Environment(), steady(100, 1, 160)
    plan = make_plan(bits, **CSMA)
    Network(env, plan, np.random.SeedSequence(0)).offer(
        range(100), records_of(plan, 0, bits, random_messages(bits))
    )
    events = 0
    while env.peek() < math.inf:
        env.step()
        events += 1
    assert events == 1 + 100


def test_no_node_is_favoured_when_all_sample_together():
    run = carry(steady(1500, 4, 160), jitter="0 s", ack=False, **CSMA)
    assert np.ptp(run.delivered.reshape(-1, 4).mean(axis=0)) < 0.04


def test_the_default_jitter_avoids_collisions_and_meets_the_deadline():
    for network in ({}, GRID, {"relay": "pack", **GRID}, {"relay": "sum", **GRID}):
        assert carry(steady(30, 36, 24), **CSMA, **network).on_time.mean() > 0.98, network


def test_packing_does_not_dawdle_through_a_long_period():
    assert carry(steady(5, 16, 24), period_s=600, relay="pack", **CSMA, **GRID).latency_s.max() < 3


def test_hidden_nodes_collide_more():
    def delivery(radius):
        return carry(steady(800, 2, 800), radius=radius, jitter="0 s", ack=False, **CSMA).delivered.mean()

    assert delivery("5 m") > 0.85
    assert delivery("40 m") < 0.55


def test_a_receiver_keeps_to_the_first_frame_that_it_can_hear(tmp_path):
    nodes = node_file(tmp_path, ["near,2,0,", "far,20,0,", "faint,500,0,", "sink,0,0,sink"])
    links = place(3, nodes=nodes, **CSMA).site.links
    near, far, faint, sink = range(4)

    def survivals(*senders):
        channel = Medium(links, noise_mw=10**-10.7, busy_mw=0.0)
        frames = [(100_000 * i + 192_000, 100_000 * i + 1_192_000, node) for i, node in enumerate(senders)]
        for start, end, node in frames:
            channel.transmit(start - 192_000, end, node, Random(0))
        return [round(channel.survival(*frame, sink), 6) for frame in frames]

    assert survivals(near, far) == [1, 0]
    assert survivals(far, near) == [0, 0]
    assert survivals(faint, far) == [0, 1]
    assert survivals(near, sink)[0] == survivals(sink, near)[1] == 0
    overlap_bits = 900_000 / 4000
    assert survivals(near, near)[0] == pytest.approx((1 - bit_error_rate(1)) ** overlap_bits, abs=1e-4)


def test_noise_alone_loses_frames_at_the_edge_of_reach():
    run = carry(steady(3000, 1, 160), radius="110 m", ack=False, header_bytes=0, **CSMA, **NS3_RECEIVER)
    snr = 10 ** ((107 - 46.68 - 30 * np.log10(110)) / 10)
    assert run.delivered.mean() == pytest.approx((1 - bit_error_rate(snr)) ** (8 * 37), abs=0.025)
    assert set(run.counts) == {"delivered", "out of range"}


@pytest.mark.parametrize(("mac", "overhead"), [("csma", 17), ("tdma", 23)])
def test_a_long_message_needs_every_fragment(mac, overhead):
    run = carry(steady(2000, 1, 8 * 299), loss=0.1, ack=False, header_bytes=1, mac=mac, **CSMA)
    assert run.totals.air_bits - run.totals.air_split["upkeep"] == 2000 * 8 * (300 + 3 * (overhead + 3))
    assert run.totals.air_split["payload"] == 2000 * 8 * 299
    assert run.delivered.mean() == pytest.approx(0.9**3, abs=0.03)


def read_pcap(path):
    """(start in ns, length, captured bytes) of each frame."""
    data, at, frames = path.read_bytes(), 24, []
    while at < len(data):
        seconds, nanoseconds, captured, length = struct.unpack_from("<IIII", data, at)
        frames.append((seconds * 10**9 + nanoseconds, length, data[at + 16 : at + 16 + captured]))
        at += 16 + captured
    return frames


@pytest.mark.parametrize("relay", ["forward", "pack", "sum"])
def test_a_tsch_capture_is_in_order_and_no_radio_does_two_things_even_as_routes_heal(tmp_path, relay):
    faults = {"deaths": [{"fraction": 0.2, "at": "3 s"}], "healing_delay": "2 s"}
    bits = np.random.default_rng(0).choice([-1, 16], size=(20, 36))
    run = carry(bits, pcap=tmp_path / "a.pcap", relay=relay, loss=0.3, faults=faults, **TDMA, **GRID)
    frames = read_pcap(tmp_path / "a.pcap")
    assert all(before[0] <= after[0] for before, after in pairwise(frames))
    ends = [(start, data[at : at + 2]) for start, _, data in frames if data[0] & 7 == 1 for at in (5, 7)]
    assert len(set(ends)) == len(ends) and {start % 10**7 for start, _ in ends} == {2_120_000}
    assert (
        sum(8 * (6 + length) for _, length, _ in frames)
        == run.totals.air_bits - run.totals.air_split["upkeep"]
    )


def test_a_capture_holds_the_bytes_that_were_sent_and_changes_nothing(tmp_path):
    run = carry(steady(5, 1, 32), pcap=tmp_path / "a.pcap", **CSMA)
    payloads = [frame[10:-2] for _, _, frame in read_pcap(tmp_path / "a.pcap")[::2]]
    assert payloads == [bytes(record) for record in run.data[:, 0]]
    assert carry(steady(5, 1, 32), **CSMA).totals == run.totals


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
@pytest.mark.parametrize(
    "network", [{"header_bytes": 0}, {"batch": 2}, {"relay": "pack", "mac": "tdma"}], ids=str
)
def test_tshark_finds_no_malformed_frame(tmp_path, network):
    bits = np.random.default_rng(0).choice([-1, 0, 5, 16, 100, 2000], size=(40, 16))
    run = carry(bits, pcap=tmp_path / "a.pcap", loss=0.1, **CSMA, **GRID, **network)
    fields = ["-e", "_ws.malformed", "-e", "wpan.fcs_ok", "-e", "wpan.frame_type"]
    command = ["tshark", "-n", "-r", tmp_path / "a.pcap", "-T", "fields", *fields]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert set(lines) == {"\t1\t0x0001", "\t1\t0x0002"}
    assert lines.count("\t1\t0x0001") == sum(run.totals.nodes["frames_sent"])


def replayed_survival(frames, wanted, receiver, power_mw, noise_mw):
    """A receiver that is followed through every frame from the start, and then through each 4 µs bit."""
    free_at = 0
    for row, (start, end, sender) in enumerate(frames[: wanted + 1]):
        level = noise_mw + sum(power_mw(s) for _, e, s in frames[:row] if e > start and s != receiver)
        locks = sender != receiver and start >= free_at and power_mw(sender) > 10**-0.5 * level
        if sender == receiver:
            free_at = end + 192_000
        elif locks:
            free_at = end
    if not locks or any(s == receiver and b - 192_000 < end for b, _, s in frames[wanted + 1 :]):
        return 0.0
    bits = np.arange(start, end, 4000)
    others = [frame for row, frame in enumerate(frames) if row != wanted and frame[2] != receiver]
    levels = noise_mw + sum(power_mw(s) * ((b <= bits) & (bits < e)) for b, e, s in others)
    return np.prod([1 - bit_error_rate(power_mw(sender) / level) for level in levels + 0 * bits])


@pytest.mark.parametrize("tabulated", [True, False])
def test_a_crowded_medium_agrees_with_a_receiver_that_is_followed_bit_by_bit(tabulated, monkeypatch):
    if not tabulated:
        monkeypatch.setattr("wsn_sim.network.links._MOST_TABLE_ENTRIES", 0)
    links = place(100, layout="grid", spacing="25 m", shadowing="3 dB", **CSMA).site.links
    noise_mw, busy_mw, receiver, rng = 10**-10.04, 10**-9.0, 44, Random(1)
    channel = Medium(links, noise_mw, busy_mw)
    frames = []
    start = 192_000
    for _ in range(600):
        start += 4000 * rng.randint(1, 150)
        sender = rng.choice([node for node in range(100) if all(s != node for _, _, s in frames[-25:])])
        frames.append((start, start + 32_000 * rng.randint(11, 60), sender))

    def power_mw(sender):
        return links.power_mw(sender, receiver, 0)

    ours, replayed = [], []
    announcements = [(start - 192_000, 1, row) for row, (start, _, _) in enumerate(frames)]
    for now, is_new, row in sorted(announcements + [(end, 0, row) for row, (_, end, _) in enumerate(frames)]):
        if is_new:
            on_air = [s for start, end, s in frames[:row] if now <= end and (start < now or s == receiver)]
            is_busy = receiver in on_air or sum(map(power_mw, on_air)) >= busy_mw
            assert channel.is_busy(receiver, now) == is_busy
            channel.transmit(now, *frames[row][1:], rng)
        else:
            ours.append(channel.survival(*frames[row], receiver))
            replayed.append(
                replayed_survival(
                    frames[max(row - 60, 0) : row + 60], min(row, 60), receiver, power_mw, noise_mw
                )
            )
    assert 20 < sum(replayed) < 300
    assert ours == pytest.approx(replayed, abs=0.02)  # faint interference is spread evenly
