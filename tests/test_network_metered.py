"""Links that bill in steps: payload sizes, frames a day and prices."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.network_rig import carry, make_plan, place, steady
from wsn_sim.errors import InputError
from wsn_sim.network import NetworkSettings, frame_message_bits, largest_message_bits
from wsn_sim.wire import FrameReader

SIGFOX = {"service": "sigfox", "period_s": 3600}
DAY_S = 86_400


@pytest.mark.parametrize(
    ("bits", "size", "millicoulombs"), [(0, 1, 102), (1, 4, 122), (24, 4, 122), (57, 12, 174)]
)
def test_a_sigfox_frame_is_padded_sent_three_times_and_costs_what_was_measured(bits, size, millicoulombs):
    run = carry(steady(1, 1, bits), **SIGFOX)
    node = run.node("n0")
    assert run.frames.sizes.tolist() == [size]
    assert run.totals.air_bits == 3 * 8 * (14 + size) == pytest.approx(100 * run.latency_s[0])
    assert (node["transmit_j"] + node["processor_j"]) / 3 == pytest.approx(millicoulombs / 1000, rel=0.01)


def test_the_server_reads_through_the_padding():
    bits = np.random.default_rng(0).integers(-1, 30, size=(48, 2))
    run = carry(bits, batch=6, deadline_s=DAY_S, service="iridium", period_s=3600)
    heard = FrameReader(run.plan.frame_format).read(run.frames)
    assert set(run.frames.sizes) == {50} and run.delivered.all()
    assert sorted(zip(heard.epoch, heard.sensor, heard.bits, strict=True)) == [
        (epoch, sensor, bits[epoch, sensor]) for epoch, sensor in np.argwhere(bits >= 0)
    ]


def test_each_fifty_bytes_begun_cost_a_credit_on_iridium():
    run = carry(8 * np.array([[49], [50], [339]]), service="iridium", period_s=3600)
    assert run.totals.frame_cost == run.node("n0")["frame_cost"] == 1 + 2 + 7
    assert run.latency_s[0] == pytest.approx(12.5 + 400 / 2400)


def test_keys_replace_a_presets_terms_or_stand_alone():
    run = carry(steady(10, 2, 8), frame_price=0.01, payload_sizes=6, **SIGFOX)
    assert set(run.frames.sizes) == {6} and run.totals.frame_cost == pytest.approx(0.2)
    run = carry(steady(10, 1, 8), radio="link", payload_sizes=[5, 20])
    assert (run.totals.air_bits, run.totals.frame_cost) == (10 * 40, 0)


def test_no_day_has_more_than_the_daily_frames():
    run = carry(steady(3 * 288, 1, 8), service="sigfox", period_s=300)
    assert "n0 needs 288 frames a day, and network.daily_frames allows 140" in run.plan.notes[0]
    arrived_s = np.sort(run.settled_ticks[run.delivered]) / 1e9
    assert len(arrived_s) == 3 * 140 and run.on_time[:140].all()
    assert (arrived_s[140:] - arrived_s[:-140]).min() == pytest.approx(DAY_S)
    assert "too old" not in run.counts
    run = carry(steady(3 * 144, 1, 8), service="sigfox", period_s=600, daily_frames=144)
    assert run.on_time.all() and run.plan.notes == []


def test_what_fits_allows_for_the_header_and_the_batch():
    assert frame_message_bits(place(2, **SIGFOX)).tolist() == [88, 88]
    assert largest_message_bits(place(2, **SIGFOX)) == 88
    # Two frames a day, each of a 2-byte header and 12 readings of 6 bits with a gap bit between them.
    assert largest_message_bits(place(2, batch=24, deadline_s=DAY_S, daily_frames=2, **SIGFOX)) == 5


def test_terms_that_cannot_be_met_are_refused_with_the_cause():
    with pytest.raises(InputError, match=r"payload sizes are 1, 4, 8, 12 bytes.*to 88 or less"):
        make_plan(steady(1, 1, 89), **SIGFOX)
    with pytest.raises(InputError, match="2 prices for 4 payload sizes"):
        make_plan(steady(1, 1, 8), frame_price=[1, 2], **SIGFOX)
    for wrong in ({"payload_sizes": [8, 4]}, {"payload_sizes": []}, {"frame_price": -1}, {"daily_frames": 0}):
        with pytest.raises(ValidationError):
            NetworkSettings(**wrong)
