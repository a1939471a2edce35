"""In every network the sink's frames can be read, and every record, bit and second is counted."""

import ast
import gc
import graphlib
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.network_rig import (
    COLUMNS,
    HEARTBEAT,
    SILENT,
    carry,
    drive,
    make_plan,
    place,
    random_messages,
    steady,
)
from tests.shared import ROOT
from wsn_sim.network import FATES
from wsn_sim.wire import FrameReader

QUICK = {"derandomize": True, "deadline": None, "database": None}


def test_no_imports_run_in_a_circle():
    """Imports for type checking and inside functions count too."""
    imports = {}
    for path in (ROOT / "wsn_sim" / "network").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        imports[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imports[module] |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                imports[module] |= {alias.name for alias in node.names}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("wsn_sim.network.radios.csma") < order.index("wsn_sim.network.network")


@st.composite
def networks(draw):
    def one(*choices):
        return draw(st.sampled_from(choices))

    radio = one("ideal", "link", "ieee802154", "ieee802154", "ieee802154", "lora")
    period_s = one(0.004, 0.05, 1, 1, 30) * (100 if radio == "lora" else 1)

    def after(*periods):
        return f"{one(*periods) * period_s:.6f} s"

    deaths = [{"fraction": 0.3, "at": after(0, 2, 3.3)}, {"nodes": one("n0", "sink"), "at": after(4.5, 9)}]
    outage = {"nodes": one("sink", "n0"), "start": after(0, 1.5), "duration": after(0.2, 3)}
    steps = one({}, {"payload_sizes": [4, 9, 200], "daily_frames": one(5, 1000)}) if radio == "link" else {}
    return steps | {
        "radio": radio,
        "mac": one("csma", "tdma"),
        "ack": one(True, False),
        "relay": one("forward", "pack", "sum"),
        "batch": one(1, 1, 2, 5),
        "queue": one(0, 2, 64),
        "header_bytes": one(None, None, 0, 1),
        "loss": one(0, 0.3),
        "bandwidth": one("500 bit/s", "100 kbit/s"),
        "delay": after(0, 1.5),
        "jitter": one(None, after(0, 0.5, 1)),
        "layout": one("star", "grid", "grid", "random"),
        "range": one(None, "25 m", "30 m", "45 m") if radio != "lora" else one(None, "45 m"),
        "period_s": period_s,
        "deadline_s": one(0, 0.3, 1, 6, 100) * period_s,
        "energy": {"battery": one("2500 mAh", "2500 mAh", "0.3 uAh")},
        "faults": {
            "burst_loss": one(0, 0.3),
            "burst_length": after(2),
            "deaths": one([], deaths[:1], deaths),
            "outages": one([], [outage]),
            "healing_delay": after(0, 1.5),
        },
    }


def random_lengths(network, sensors, seed, epochs):
    """Messages that need fragments, silence and, where records have tags, heartbeats."""
    assume(any(place(sensors, **network).routes.hops))
    tag_bits = 0 if network["relay"] == "sum" else 3 * (seed % 2)
    lengths = [16] if network["relay"] == "sum" else [0, 7, 40, 1200]
    lengths += [SILENT] * (seed % 3) + [HEARTBEAT] * bool(tag_bits)
    return np.random.default_rng(seed).choice(lengths, size=(epochs, sensors)), tag_bits


def leading_bits(data, count):
    return int.from_bytes(data) >> 8 * len(data) - max(count, 0)


@settings(max_examples=250, **QUICK)
@given(network=networks(), sensors=st.sampled_from([1, 5, 16, 25]), seed=st.integers(0, 1000))
def test_everything_is_accounted_for_however_epochs_are_cut_into_blocks(network, sensors, seed):
    bits, tag_bits = random_lengths(network, sensors, seed, epochs=12)
    warmup = 3 * (seed % 5 == 0)
    run = carry(bits, seed=seed, tag_bits=tag_bits, warmup=warmup, **network)
    totals, nodes = run.totals, run.totals.nodes

    assert np.array_equal(np.column_stack([run.epoch, run.sensor]), np.argwhere(bits != SILENT))
    assert np.array_equal(run.payload_bits, bits[bits != SILENT].clip(-1))
    assert set(run.fate) <= set(range(len(FATES)))
    settled = run.fate != FATES.index("pending")
    assert (run.settled_ticks >= run.sampled_ticks)[settled].all()
    assert (run.hops[run.delivered] >= 1).all()
    assert (run.settled_ticks[run.delivered] <= run.plan.end_ticks).all()
    died_s = np.array([np.inf if at is None else at for at in nodes["died_s"]])
    assert np.array_equal(run.fate == FATES.index("unsampled"), run.sampled_ticks / 1e9 >= died_s[run.sensor])

    seconds = np.array([nodes[f"{state}_s"] for state in ("transmit", "receive", "idle", "sleep", "off")])
    billed_s = (12 - warmup) * network["period_s"]
    assert seconds.min() >= 0 and seconds.sum(axis=0).min() > billed_s - 1e-9
    assert seconds.sum(axis=0)[np.array(nodes["sleep_s"]) > 0] == pytest.approx(billed_s)
    assert totals.air_time_s == pytest.approx(sum(nodes["transmit_s"]))
    assert sum(totals.air_split.values()) == totals.air_bits == sum(nodes["air_bits"])
    assert min(totals.air_split.values()) >= 0 and 0 <= totals.own_frames <= sum(nodes["frames_sent"])
    assert totals.lifetime_days > 0 and (totals.energy_j > 0 or np.isfinite(died_s).any())

    again = carry(bits, seed=seed, block=1 + seed % 3, plan=run.plan)
    assert all(np.array_equal(getattr(run, name), getattr(again, name)) for name in COLUMNS)
    assert again.totals == totals and again.frames.payloads() == run.frames.payloads()


@settings(max_examples=200, **QUICK)
@given(network=networks(), sensors=st.sampled_from([1, 5, 16]), seed=st.integers(0, 1000))
def test_the_sinks_frames_give_exactly_the_delivered_records(network, sensors, seed):
    # More epochs than a one-byte header can tell apart.
    bits, tag_bits = random_lengths(network, sensors, seed, epochs=40)
    run = carry(bits, seed=seed, tag_bits=tag_bits, **network)
    assert (run.frames.stated is None) == (network["header_bytes"] is None)
    reader = FrameReader(run.plan.frame_format)
    heard = reader.read(run.frames)

    # A sum names only its first contributor, so compare what arrives for each epoch at each tick.
    sums = run.plan.frame_format.sums
    sent, read = defaultdict(lambda: np.zeros(2, object)), defaultdict(lambda: np.zeros(2, object))
    for row in np.flatnonzero(run.delivered):
        epoch, sensor, length = run.epoch[row], run.sensor[row], int(run.payload_bits[row])
        key = run.settled_ticks[row], epoch, *(() if sums else (sensor, length >= 0))
        sent[key] += 1, leading_bits(run.data[epoch, sensor].tobytes(), length)
    for row in range(len(heard)):
        epoch, sensor, count = heard.epoch[row], heard.sensor[row], int(heard.contributors[row])
        # A record that is alone in its frame is read with the frame's padding.
        length = int(heard.bits[row] if run.plan.topology.shares_frames else bits[epoch, sensor])
        key = heard.arrived_ticks[row], epoch, *(() if sums else (sensor, heard.has_message[row]))
        read[key] += count, leading_bits(heard.data[row].tobytes(), length)
    assert {key: tuple(value) for key, value in read.items()} == {
        key: tuple(value) for key, value in sent.items()
    }

    # Where routes cannot change, the bound on a frame's age holds by itself.
    if run.plan.topology.single_hop:
        assert "too old" not in run.counts
        ages = defaultdict(lambda: np.inf)
        for tick, sensor, epoch in zip(heard.arrived_ticks, heard.sensor, heard.epoch, strict=True):
            ages[tick, sensor] = min(ages[tick, sensor], tick // run.plan.period_ticks - epoch)
        assert max(ages.values(), default=0) <= run.plan.frame_format.oldest_epochs


@pytest.mark.parametrize("network", [{}, {"radio": "link"}, {"radio": "ieee802154", "mac": "tdma"}], ids=str)
def test_a_summing_link_carries_one_message_however_many_sensors_lie_behind_it(network):
    run = carry(steady(4, 64, 16), relay="sum", layout="grid", range="25 m", **network)
    assert run.on_time.all()
    assert set(FrameReader(run.plan.frame_format).read(run.frames).contributors) == {16}
    assert set(run.totals.nodes["frames_sent"][:-1]) == {4}
    assert run.totals.air_split["payload"] <= 4 * 64 * 24


def test_another_seed_gives_another_channel():
    first, second = (carry(steady(20, 5, 8), seed=seed, radio="ieee802154") for seed in (0, 1))
    assert not np.array_equal(first.latency_s, second.latency_s)


def test_memory_does_not_grow_with_the_run():
    def peak_bytes(epochs):
        bits = np.broadcast_to(24, (epochs, 16))
        plan = make_plan(bits, radio="ieee802154", relay="pack", layout="grid", range="25 m", loss=0.1)
        data = random_messages(bits)
        gc.disable()  # as it is in a simulation, so events must leave no cycles behind
        tracemalloc.start()
        for _ in drive(plan, bits, data, block=10):
            pass
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        gc.enable()
        return peak

    assert peak_bytes(300) < 1.3 * peak_bytes(30)
