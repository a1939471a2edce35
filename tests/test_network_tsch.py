"""TSCH: slots and upkeep worked by hand, schedules that cannot spoil a frame, and slower rounds."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.network_rig import SILENT, carry, chain, make_plan, steady
from wsn_sim.network.radios.oqpsk import bit_error_rate

TSCH = {"radio": "ieee802154", "mac": "tdma"}
NO_UPKEEP = {"beacon_period": "0 s", "keep_alive": "0 s"}
GRID = {"layout": "grid", "spacing": "20 m", "range": "25 m"}
BYTE_S = 32e-6


def test_slots_by_hand(tmp_path):
    run = carry(steady(2, 2, 24), spare_slots=0, header_bytes=1, **TSCH, **chain(tmp_path, 2))
    # 6 bytes of PHY, 11 of MAC, 6 of security, a header and 3 of payload. An ACK is 25.
    frame, ack = 27 * BYTE_S, 25 * BYTE_S
    assert run.latency_s == pytest.approx([0.01 + 0.00212 + frame, 0.02 + 0.00212 + frame] * 2)
    assert run.node("n1")["receive_s"] == pytest.approx(2 * (0.0002 + ack))
    assert run.node("n0")["transmit_s"] == pytest.approx(2 * (2 * frame + ack))
    assert run.node("n0")["receive_s"] == pytest.approx(2 * (0.0011 + frame + 2 * (0.0002 + ack)))


def test_the_upkeep_of_silent_nodes_by_hand(tmp_path):
    run = carry(steady(3601, 2, SILENT), **TSCH, **chain(tmp_path, 2))
    leaf, relay = run.node("n1"), run.node("n0")
    # In an hour: 225 beacons of 41 bytes, and 60 keep-alives of 23 with ACKs of 25.
    assert (leaf["upkeep_frames"], leaf["frames_sent"], run.totals.own_frames) == (285, 0, 0)
    assert leaf["air_bits"] == 8 * (225 * 41 + 60 * 23)
    assert leaf["transmit_s"] == pytest.approx((225 * 41 + 60 * 23) * BYTE_S)
    assert leaf["receive_s"] == pytest.approx(60 * (0.0002 + 25 * BYTE_S))
    # The relay also answers those keep-alives, and listens for 2.2 ms in each of its child's other turns.
    assert relay["transmit_s"] == pytest.approx(leaf["transmit_s"] + 60 * 25 * BYTE_S)
    listening_s = 60 * (0.0011 + 23 * BYTE_S) + (3601 - 60) * 0.0022
    assert relay["receive_s"] == pytest.approx(leaf["receive_s"] + listening_s)
    assert run.totals.air_split["upkeep"] == run.totals.air_bits == 8 * (3 * 225 * 41 + 120 * (23 + 25))


@pytest.mark.parametrize(
    ("period_s", "ack", "keep_alives"), [(30, True, 0), (60, True, 0), (150, True, 40), (30, False, 9)]
)
def test_only_an_ack_puts_off_a_keep_alive(period_s, ack, keep_alives):
    run = carry(steady(20, 1, 8), period_s=period_s, ack=ack, beacon_period="0 s", **TSCH)
    assert run.node("n0")["upkeep_frames"] == keep_alives


def test_a_dead_node_has_no_upkeep():
    run = carry(steady(200, 1, SILENT), faults={"deaths": [{"nodes": "n0", "at": "70 s"}]}, **TSCH)
    assert run.node("n0")["upkeep_frames"] == 4 + 1


def test_a_parent_stays_for_a_retry_only_where_an_ack_can_be_lost(tmp_path):
    def listening_s(**network):
        return carry(steady(10, 2, 8), **network, **TSCH, **NO_UPKEEP, **chain(tmp_path, 2)).node("n0")[
            "receive_s"
        ]

    assert listening_s(loss=1e-9) - listening_s() == pytest.approx(10 * 0.0022)


@pytest.mark.parametrize(
    ("sensors", "network"),
    [
        (400, {"relay": "pack", **GRID}),
        (400, {"relay": "pack", "shadowing": "4 dB", "layout": "random", "area": "700 m"}),
        (100, {"loss": 0.1, "period_s": 10, **GRID}),
        (144, {"relay": "sum", "period_s": 0.12, **GRID}),
    ],
    ids=str,
)
def test_no_two_links_in_one_slot_and_channel_spoil_each_other(sensors, network):
    plan = make_plan(steady(1, sensors, 8), **network, **TSCH)
    radio = plan.topology.new_radio()
    radio.arrange(plan.load, 0, 0)
    turns = radio.timetable.turns
    round_slots = radio.timetable.round_ticks // 10_000_000
    power_mw, noise_mw = plan.topology.site.links.power_mw, 10**-10.04
    assert all(turn.end <= turns[turn.parent].start for turn in turns.values() if turn.parent in turns)

    by_slot = {}
    for turn in turns.values():
        for slot in range(turn.start, turn.end):
            by_slot.setdefault(slot % round_slots, []).append(turn)
    sharing = 0
    for together in by_slot.values():
        assert all(not {a.node, a.parent} & {b.node, b.parent} for a, b in combinations(together, 2))
        for turn, listener in ((each, end) for each in together for end in (each.node, each.parent)):
            others = [other for other in together if other is not turn and other.channel == turn.channel]
            sharing += bool(others)
            loudest = [
                max(power_mw(end, listener, 0) for end in (other.node, other.parent)) for other in others
            ]
            signal_mw = power_mw(turn.node, turn.parent, 0)
            alone, crowded = (
                (1 - bit_error_rate(signal_mw / level_mw)) ** (8 * 133)
                for level_mw in (noise_mw, noise_mw + sum(loudest))
            )
            assert crowded > 0.999999 or sum(loudest) <= 0.0101 * noise_mw, (alone, crowded)
    assert {turn.channel for turn in turns.values()} <= set(range(16))
    assert sharing or sensors < 400


def test_distant_links_share_slots_so_a_large_grid_fits_a_second():
    run = carry(steady(3, 400, 4), relay="pack", **TSCH, **GRID)
    assert run.on_time.all() and run.plan.notes == []


def test_a_tree_deeper_than_the_period_is_late_but_keeps_up(tmp_path):
    run = carry(
        steady(60, 12, 8),
        period_s=0.05,
        deadline_s=1,
        round_epochs=1,
        relay="pack",
        **TSCH,
        **chain(tmp_path, 12),
    )
    assert run.on_time.all() and run.latency_s.max() < 0.4


def test_a_schedule_longer_than_the_period_is_said_first():
    run = carry(steady(40, 15, 24), period_s=0.1, **TSCH)
    assert "The shortest period that works is 150 ms" in run.plan.notes[0]
    assert run.delivered.mean() == pytest.approx(0.1 / 0.15, abs=0.01)
    assert carry(steady(5, 15, 24), period_s=0.15, **TSCH).on_time.all()


def test_a_full_schedule_with_no_room_for_retries_is_noted():
    assert "too few spare slots" in make_plan(steady(1, 80, 8), loss=0.1, **TSCH).notes[0]
    assert make_plan(steady(1, 40, 8), loss=0.1, **TSCH).notes == []


@pytest.mark.parametrize(("relay", "batch"), list(product(["forward", "pack", "sum"], [1, 4])))
def test_a_long_deadline_lets_relays_listen_less_and_nothing_is_late(relay, batch):
    bits = np.where(np.random.default_rng(0).random((240, 16)) < 0.02, 8, SILENT)
    network = {"relay": relay, "batch": batch, "deadline_s": 40, **TSCH, **GRID}
    slow, quick = carry(bits, **network), carry(bits, round_epochs=1, **network)
    assert slow.on_time.all() and quick.on_time.all() and slow.plan.notes == []
    assert max(slow.totals.nodes["receive_s"][:-1]) < 0.6 * max(quick.totals.nodes["receive_s"][:-1])
    assert slow.totals.lifetime_days > quick.totals.lifetime_days


@settings(max_examples=80)
@given(
    sensors=st.sampled_from([3, 16, 36]),
    relay=st.sampled_from(["forward", "pack", "sum"]),
    batch=st.sampled_from([1, 1, 3]),
    period_s=st.sampled_from([0.125, 0.4, 1]),
    deadline_epochs=st.sampled_from([0.5, 1, 3, 4.5, 20]),
    jitter=st.sampled_from([None, "0.1 s"]),
    bits=st.sampled_from([4, 24]),
    share=st.sampled_from([0.3, 1]),
    seed=st.integers(0, 100),
)
def test_a_lossless_timetable_with_no_note_is_on_time(
    sensors, period_s, deadline_epochs, bits, share, seed, **network
):
    lengths = np.where(np.random.default_rng(seed).random((45, sensors)) < share, bits, SILENT)
    plan = make_plan(
        lengths, period_s=period_s, deadline_s=deadline_epochs * period_s, **network, **TSCH, **GRID
    )
    assume(all("no relay to act on" in note for note in plan.notes))
    assert carry(lengths, plan=plan).on_time.all()


def test_a_parent_sleeps_between_a_childs_batches(tmp_path):
    run = carry(steady(80, 2, SILENT), batch=8, deadline_s=8, **NO_UPKEEP, **TSCH, **chain(tmp_path, 2))
    assert run.node("n0")["receive_s"] == pytest.approx(10 * 0.0022)


def test_a_sink_on_mains_has_a_round_every_epoch():
    assert carry(steady(9, 3, 8), deadline_s=3600, **TSCH).latency_s.max() < 0.03


def test_the_backlog_behind_a_dead_relay_drains_once_routes_heal():
    faults = {"deaths": [{"nodes": "n6", "at": "3 s"}], "healing_delay": "6 s"}
    run = carry(steady(40, 16, 8), faults=faults, relay="pack", **TSCH, **GRID)
    assert not run.on_time.all() and run.on_time[(run.epoch > 30) & (run.sensor != 6)].all()


def test_silence_and_packing_save_air_energy_and_battery():
    network = {"energy": {"radio_only": True}, **TSCH, **GRID}
    sparse = np.where(np.random.default_rng(0).random((150, 64)) < 0.14, 4, SILENT)
    raw, packed = (carry(steady(150, 64, 24), relay=relay, **network) for relay in ("forward", "pack"))
    lean = carry(sparse, relay="pack", tag_bits=3, **network)
    assert raw.on_time.all() and packed.on_time.all() and lean.on_time.all()
    assert raw.totals.air_bits / packed.totals.air_bits > 3
    assert raw.totals.air_bits / lean.totals.air_bits > 9
    assert lean.totals.lifetime_days / raw.totals.lifetime_days > 7
