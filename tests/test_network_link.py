"""The ideal and link radios against queues worked by hand, and the largest message that fits."""

import numpy as np
import pytest

from tests.network_rig import carry, chain, make_plan, place, steady
from wsn_sim.errors import InputError
from wsn_sim.network import frame_message_bits, largest_message_bits

A_BYTE_A_SECOND = {"radio": "link", "bandwidth": "8 bit/s", "header_bytes": 0}
AT_ONCE = {"period_s": 1e-9, **A_BYTE_A_SECOND}


def test_the_ideal_radio_is_instant_even_over_many_hops(tmp_path):
    for relay in ("forward", "pack", "sum"):
        run = carry(steady(5, 3, 8), deadline_s=0, relay=relay, loss=0.5, **chain(tmp_path, 3))
        assert run.on_time.all() and not run.latency_s.any()
        assert run.hops.tolist() == [1, 2, 3] * 5
        assert run.node("n0")["frames_sent"] == (15 if relay == "forward" else 5)


def test_undelivered_messages_are_pending():
    run = carry(steady(10, 1, 8), deadline_s=3.5, **AT_ONCE)
    assert run.counts == {"delivered": 3, "pending": 7}
    assert run.latency_s.mean() == pytest.approx(2)
    assert run.node("n0")["transmit_s"] == pytest.approx(3.5)


def test_a_bounded_queue_drops_the_newest():
    run = carry(steady(10, 1, 8), deadline_s=20, queue=5, **AT_ONCE)
    assert run.counts == {"delivered": 6, "queue full": 4}
    assert run.delivered.tolist() == [True] * 6 + [False] * 4


def test_a_message_after_its_deadline_still_arrives():
    run = carry(np.array([[8], [-1], [-1]]), delay="0.5 s", **A_BYTE_A_SECOND)
    assert run.latency_s.tolist() == [1.5] and not run.on_time.any()


def test_time_does_not_drift():
    run = carry(steady(10, 1, 8), period_s=0.1)
    assert run.sampled_ticks.tolist() == [100_000_000 * epoch for epoch in range(10)]
    assert run.plan.end_ticks == 10**9


def test_a_link_that_is_exactly_full_is_on_time_with_no_queue():
    run = carry(steady(50, 2, 16), period_s=1 / 3, radio="link", bandwidth="72 bit/s", queue=0)
    assert run.on_time.all() and run.plan.notes == []


def test_delay_does_not_hold_the_link():
    run = carry(steady(6, 1, 8), delay="2.5 s", **A_BYTE_A_SECOND)
    assert run.counts == {"delivered": 3, "pending": 3}
    assert run.latency_s.tolist() == [3.5] * 3


def test_waits_follow_lindleys_recursion():
    bits = np.random.default_rng(1).integers(1, 20, size=(400, 1))
    run = carry(
        bits, deadline_s=1000, header_bytes=1, radio="link", bandwidth="25 bit/s", jitter="0.9 s", queue=1000
    )
    free_s, expected_s = 0, []
    for sampled_s, length in zip(run.sampled_ticks / 1e9, bits[:, 0], strict=True):
        free_s = max(free_s, sampled_s) + 8 * (1 + -(-length // 8)) / 25
        expected_s.append(free_s - sampled_s)
    assert run.latency_s == pytest.approx(expected_s, abs=1e-6)
    assert run.totals.air_split["payload"] == bits.sum()


def test_a_relay_serves_its_children_in_turn(tmp_path):
    run = carry(steady(1, 3, 8), period_s=10, **A_BYTE_A_SECOND, **chain(tmp_path, 3))
    assert run.latency_s.tolist() == [1, 2, 3]
    assert run.totals.air_bits == 8 * (1 + 2 + 3)


def test_nodes_take_turns_to_flush_a_batch_under_one_header():
    run = carry(steady(8, 4, 8), batch=4, deadline_s=4)
    flushes = [sorted(set(run.settled_ticks[run.delivered & (run.sensor == k)] // 10**9)) for k in range(4)]
    assert flushes == [[0, 4, 8], [1, 5, 9], [2, 6, 10], [3, 7]]
    assert run.counts == {"delivered": 32}
    # Two of the last batches are not whole, and spend a byte on saying which epochs they hold.
    assert run.totals.air_bits == 8 * (11 + 32 + 2)


def test_a_silent_epoch_still_flushes_the_batch():
    run = carry(np.array([[-1], [8], [-1], [-1], [-1]]), batch=3)
    assert run.latency_s.tolist() == [2]


def test_loss_is_independent_for_each_frame():
    run = carry(steady(2000, 5, 8), radio="link", loss=0.3)
    assert run.counts["lost on link"] / 10_000 == pytest.approx(0.3, abs=0.015)


def fit(sensors, period_s=1.0, tag_bits=0, **settings):
    return largest_message_bits(place(sensors, period_s=period_s, **settings), tag_bits, tag_bits > 0)


def test_fit_by_hand():
    link = {"radio": "link", "bandwidth": "100 bit/s"}
    assert fit(3, **link) == 88
    assert fit(3, tag_bits=3, **link) == 85
    assert fit(3, delay="0.2 s", jitter="0.3 s", **link) == 40
    assert fit(3, deadline_s=10, **link) == 88
    assert fit(3, deadline_s=10, batch=4, **link) == (400 - 8) // 4
    assert fit(3, 1000, radio="lora", spreading_factor=12) == 8 * 50
    # 51.456 ms on air is the most that 1% of 5.2 s allows: 19 bytes, of which 14 are headers.
    assert fit(3, 5.2, radio="lora") == 8 * 5


@pytest.mark.parametrize(
    "network",
    [
        {"radio": "link", "bandwidth": "2 kbit/s", "delay": "20 ms"},
        {"radio": "link", "bandwidth": "2 kbit/s", "relay": "pack"},
        {"radio": "link", "bandwidth": "2 kbit/s", "batch": 3, "deadline_s": 2.5},
        {"radio": "ieee802154", "mac": "tdma"},
        {"radio": "ieee802154", "mac": "tdma", "relay": "pack"},
    ],
    ids=str,
)
def test_what_fits_is_on_time_and_a_tenth_more_is_not(network):
    network = {"layout": "grid", "range": "25 m", **network}
    bits = fit(16, **network)
    run = carry(steady(12, 16, bits), **network)
    assert run.on_time[run.epoch < 9].all() and run.plan.notes == []
    run = carry(steady(12, 16, int(1.1 * bits) + 8), **network)
    assert not run.on_time[run.epoch < 9].all() and run.plan.notes


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        ({}, "no limit"),
        ({"radio": "ieee802154"}, "CSMA"),
        ({"radio": "link", "bandwidth": "10 bit/s"}, "not one bit"),
        ({"radio": "lora", "header_bytes": 1}, "shortest period that works is 4.64 s"),
        ({"radio": "link", "batch": 4}, "server.deadline"),
        ({"radio": "link", "range": "1 m"}, "no sensor has a route"),
    ],
)
def test_fit_names_the_cause_when_there_is_no_answer(network, cause):
    with pytest.raises(InputError, match=cause):
        fit(2, **network)


@pytest.mark.parametrize(
    "network",
    [
        {"radio": "lora", "spreading_factor": 12, "period_s": 600},
        {"radio": "lora", "spreading_factor": 12},
        {"radio": "ieee802154", "batch": 2},
        {"radio": "ieee802154", "mac": "tdma", "relay": "pack", "layout": "grid", "range": "25 m"},
    ],
    ids=str,
)
def test_the_longest_message_of_one_frame_fills_it(network):
    bits = np.tile(frame_message_bits(place(16, **network), tag_bits=3), (4, 1))
    bits[0] = 0  # so that lengths vary, and must be stated
    plan = make_plan(bits, tag_bits=3, **network)
    frames = [frame for own in plan.load.frames for frame in own]
    assert all(len(frame.sizes) == 1 for frame in frames)
    assert max(frame.sizes[0] for frame in frames) >= plan.topology.new_radio().limit_bytes[0] - 1


def test_keys_of_another_radio_or_layout_are_noted():
    notes = make_plan(steady(1, 2, 8), loss=0.1, bandwidth="1 kbit/s", spacing="5 m", ack=True).notes
    assert notes == [
        "The ideal radio ignores network.loss, network.bandwidth.",
        "The star layout ignores network.spacing.",
    ]
