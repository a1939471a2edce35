"""A node and the server's tracker, judged only by the bits that pass between them."""

from functools import cache
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.log_rig import DAY, SCALES, TOLERANCES, design, rooms, sent, tracked
from wsn_sim import InputError
from wsn_sim.compiling import compiled
from wsn_sim.tolerance import arithmetic, messages
from wsn_sim.tolerance.counts import LARGEST_COUNT, bounds_of, choose_scale, to_counts
from wsn_sim.tolerance.node import new_memory
from wsn_sim.tolerance.path_code import begin_path, follow, put_step
from wsn_sim.tolerance.sender import Sender
from wsn_sim.tolerance.tables import PATH
from wsn_sim.tolerance.tracking import LOSS, TRUST, VALUE, Tracker, new_reading

DESIGNS = {
    "at once": {},
    "at once, in a tight frame": {"max_bits": 58},
    "repeating": {"repeats": 2, "heartbeat": 7},
    "short wait": {"span": 4},
    "short wait, in a tight frame": {"span": 4, "max_bits": 64},
    "long wait": {"span": DAY},
    "long wait, in a tight frame": {"span": DAY, "max_bits": 64},
    "long wait, with a heartbeat": {"span": DAY, "heartbeat": 10},
    "on change": {"rule": "on_change"},
    "raw": {"rule": "raw"},
    "raw, in a tight frame": {"rule": "raw", "max_bits": 56},
}


@cache
def tables_of(name):
    return design(**DESIGNS[name])


def troubled(seed, epochs=400):
    """With spikes up to the limit of 32 bits, jumps, noise, stray missing readings and long gaps."""
    rng = np.random.default_rng(seed)
    values = rooms(epochs // DAY + 1, 1, seed)[:epochs, 0]
    values += np.cumsum(rng.normal(0, 50, values.shape) * (rng.random(values.shape) < 0.005), axis=0)
    values += rng.normal(size=values.shape) * rng.choice([0, 0.1, 3])
    wild = rng.choice([-1, 1], values.shape) * 10 ** rng.uniform(2, 11, values.shape)
    is_wild = rng.random(values.shape) < rng.choice([0, 0.02, 1])
    values = np.where(is_wild, wild.clip(-LARGEST_COUNT, LARGEST_COUNT) / SCALES, values)
    values[rng.random(values.shape) < rng.choice([0, 0.3])] = np.nan
    for start in rng.integers(0, epochs, 3):
        values[start : start + rng.integers(100), rng.choice([slice(None), 0, 1])] = np.nan
    return values


@pytest.mark.parametrize("name", DESIGNS)
@settings(max_examples=40)
@given(seed=st.integers(0, 10**6))
def test_every_reading_is_within_tolerance_at_its_deadline(name, seed):
    tables = tables_of(name)
    values = np.vstack([troubled(seed), [np.nan, np.nan]])  # one epoch of overtime
    bits, data = Sender(tables).encode(to_counts(values, SCALES), last_row=len(values) - 2)
    assert bits.max() <= DESIGNS[name].get("max_bits", np.inf)
    # What follows a message in its frame is not the node's to choose.
    noise = np.random.default_rng(seed).integers(0, 2, (len(data), 8 * data.shape[1]))
    data = np.packbits(np.where(np.arange(noise.shape[1]) < bits[:, None], np.unpackbits(data, 1), noise), 1)
    known = tracked(tables, bits, data)
    has_reading = ~np.isnan(values)
    assert (np.abs(known[..., VALUE] / SCALES - values) <= TOLERANCES)[has_reading].all()
    assert (known[..., TRUST] == 1)[has_reading].all()
    assert not known[..., LOSS].any()


@compiled
def length_read(data, nodes, channels, into):
    return messages.read_body(data, nodes[0], channels, messages.read_header(data, nodes[0]), into)[0]


@pytest.mark.parametrize("name", DESIGNS)
def test_a_message_says_where_it_ends(name):
    tables = tables_of(name)
    bits, data = sent(tables, troubled(5, 120))
    for row in np.flatnonzero(bits >= 0):
        assert length_read(data[row], tables.node, tables.channels, new_reading(tables)) == bits[row]


@pytest.mark.parametrize("name", DESIGNS)
def test_blocks_of_any_length_give_the_same_bits_and_answers(name):
    tables = tables_of(name)
    values = troubled(3)
    bits, data = sent(tables, values)
    rng = np.random.default_rng(0)
    arrives = rng.random(len(bits)) > 0.2
    delays = rng.geometric(0.5, len(bits)) - 1
    sender = Sender(tables)
    tracker = Tracker(tables)
    usable_from = (np.arange(len(bits)) + delays - tables.setting("span") + 1).clip(0)
    answers = []
    for rows in np.split(np.arange(len(bits)), [1, 2, 50, 51, 200, 398, 399]):
        own_bits, own_data = sender.encode(to_counts(values[rows], SCALES), len(bits) - 1 - rows[0])
        assert (own_bits == bits[rows]).all()
        assert (own_data == data[rows]).all()
        heard = np.flatnonzero((bits >= 0) & arrives & np.isin(usable_from, rows))
        tracker.receive(heard, usable_from[heard], data[heard])
        answers.append(tracker.answer(rows[0], len(rows)))
    assert (np.concatenate(answers) == tracked(tables, bits, data, arrives, delays)).all()


@pytest.mark.parametrize("name", ["at once", "short wait", "long wait"])
def test_a_message_needs_no_earlier_one_and_no_clock(name):
    tables = tables_of(name)
    values = rooms(6, 1, seed=1)[:, 0]
    bits, data = sent(tables, values)
    fourth = np.flatnonzero(bits >= 0)[3]
    later = 1234  # the server's own count of epochs
    known = tracked(
        tables,
        np.pad(bits, (later, 0)),
        np.pad(data, ((later, 0), (0, 0))),
        np.arange(later + len(bits)) >= later + fourth,
    )
    assert (np.abs(known[later + fourth :, :, VALUE] / SCALES - values[fourth:]) <= TOLERANCES).all()


@pytest.mark.parametrize("name", DESIGNS)
def test_any_bytes_can_be_read(name):
    tables = tables_of(name)
    data = np.random.default_rng(0).integers(0, 256, (600, tables.max_bytes), np.uint8)
    data[::7] = 0
    data[::11] = 255
    assert np.abs(tracked(tables, np.ones(len(data)), data)).max() < 2**33


def test_on_change_is_the_rule_that_it_is_named_for():
    values = rooms(40, 1, seed=2)[:, 0]
    held = np.full(2, np.inf)
    expected = 0
    for readings in values:
        if (np.abs(readings - held) > TOLERANCES).any():
            held = readings
            expected += 1
    bits, _ = sent(tables_of("on change"), values)
    assert (bits >= 0).sum() == pytest.approx(expected, rel=0.03)


def test_a_forecast_halves_the_frames_of_smooth_readings():
    values = rooms(40, 1, seed=2)[:, 0]
    ours, theirs = ((sent(tables_of(name), values)[0] >= 0).sum() for name in ("at once", "on change"))
    assert ours < 0.6 * theirs


@settings(max_examples=300)
@given(seed=st.integers(0, 10**6), has_gaps=st.booleans())
def test_a_forecast_that_is_wrong_for_the_readings_falls_back_to_holding(seed, has_gaps):
    values = jittery(np.random.default_rng(seed))
    if has_gaps:
        values[np.isnan(troubled(seed, len(values)))] = np.nan
    ours, theirs = (np.cumsum(sent(tables_of(name), values)[0] >= 0) for name in ("at once", "on change"))
    assert (10 * ours <= np.maximum(11 * theirs, 10 * (theirs + 1))).all()


def test_a_quiet_node_never_sends_more_than_on_change():
    """It would take days to send ten frames, so even one more would be over a tenth."""
    rng = np.random.default_rng(0)
    steps = rng.choice([-1.5, 1.5], (9, 1)) * TOLERANCES
    values = np.repeat(np.array([20, 50]) + np.cumsum(steps, axis=0), DAY // 2, axis=0)
    ours, theirs = (sent(tables_of(name), values)[0] >= 0 for name in ("at once", "on change"))
    assert ours.tolist() == theirs.tolist()
    assert ours.sum() == 9


def jittery(rng):
    """Readings that turn back after each move, where the training rows went on."""
    swings = np.sin(np.arange(1500)[:, None] * rng.uniform(0.5, 3, 2)) * rng.uniform(0.2, 1.5)
    return np.array([20, 50]) + TOLERANCES * (swings + rng.normal(0, rng.uniform(0, 0.5), swings.shape))


def test_heartbeats_are_few_and_at_most_a_day_apart():
    tables = tables_of("at once")
    values = rooms(40, 1, seed=2)[:, 0]
    values[1000:] = values[999]  # a stuck sensor
    epochs = np.flatnonzero(sent(tables, values)[0] >= 0)
    assert np.diff(epochs).max() == DAY
    assert (np.diff(epochs)[-8:] == DAY).all()
    without = design(heartbeat=10**6)
    assert (epochs < 1000).sum() < 1.2 * (sent(without, values[:1000])[0] >= 0).sum()
    assert np.diff(np.flatnonzero(sent(tables_of("repeating"), values)[0] >= 0)).max() == 7


def test_a_node_with_no_readings_says_nothing():
    assert (sent(tables_of("at once"), np.full((3 * DAY, 2), np.nan))[0] < 0).all()


def test_the_server_doubts_a_silence_once_a_promise_is_broken():
    tables = tables_of("repeating")
    bits, data = sent(tables, np.tile([20.0, 50.0], (40, 1)))
    trust = tracked(tables, bits, data, np.arange(40) < 5)[:, 0, TRUST]
    assert np.flatnonzero(bits >= 0)[:4].tolist() == [0, 1, 2, 9]
    assert trust[:9].all()
    assert not trust[9:].any()


def test_the_server_counts_what_was_lost():
    tables = tables_of("at once")
    bits, data = sent(tables, rooms(60, 1, seed=4)[:, 0])
    known = tracked(tables, bits, data, np.random.default_rng(0).random(len(bits)) > 0.25)
    assert known[1000:, 0, LOSS].mean() == pytest.approx(0.25, abs=0.05)


def test_the_path_is_nearly_the_cheapest_of_all():
    tables = tables_of("long wait")
    channel = tables.channels.view(np.recarray)[0]
    wide = np.dtype([(name, "i8") for name in PATH.names])
    step = int(channel.coarse.step)
    code = SimpleNamespace(chances=channel.chances.astype(int))

    def cost(levels):
        path = np.zeros(1, wide).view(np.recarray)[0]
        begin_path(path, channel, levels[0])
        total = 0
        for level in levels[1:]:
            total += put_step(path, None, False, code, level)
            follow(path, level)
        return total / arithmetic.COST_UNITS

    excess = []
    for seed in range(6):
        values = rooms(1, 1, seed)[:9, 0]
        counts = to_counts(values, SCALES)[:, 0]
        allowed = [
            [n for n in range(c // step - 1, c // step + 3) if abs(n * step - c) <= step] for c in counts
        ]
        chosen = tracked(tables, *sent(tables, values))[:, 0, VALUE].astype(int) // step
        excess.append(cost(chosen.tolist()) - min(map(cost, product(*allowed))))
    assert 0 <= min(excess) <= max(excess) < 1.5


@pytest.mark.parametrize("span", [1, DAY])
def test_a_very_small_frame_narrows_the_range_and_a_smaller_one_is_refused(span):
    tables = design(max_bits=46, span=span)
    reach = tables.channels["largest"] / SCALES
    assert (reach > 10_000 * TOLERANCES).all()
    values = np.vstack([troubled(132), [np.nan, np.nan]])
    bits, data = Sender(tables).encode(to_counts(values, SCALES), last_row=len(values) - 2)
    assert bits.max() <= 46
    errors = tracked(tables, bits, data)[..., VALUE] / SCALES - values.clip(-reach, reach)
    assert np.nanmax(np.abs(values) / reach) > 1
    assert np.nanmax(np.abs(errors) / TOLERANCES) <= 1
    with pytest.raises(InputError, match=r"may have 30 bits.*2 channels can need \d\d in one epoch"):
        design(max_bits=30, span=span)


def test_a_node_fits_a_small_part():
    tables = tables_of("at once")
    assert sum(part.nbytes for part in new_memory(tables)) <= 256
    assert tables.used_bytes < 1200


@given(st.floats(1e-6, 1e6), st.floats(-1e4, 1e4))
def test_a_bound_allows_for_rounding(tolerance, in_tolerances):
    value = np.array([in_tolerances * tolerance])
    scale = np.array([choose_scale(tolerance, value)])
    bound = bounds_of(np.array([tolerance]), scale)
    assert 99 <= bound < 1000
    for worst in (to_counts(value, scale) - bound, to_counts(value, scale) + bound):
        assert abs(worst / scale - value) <= tolerance
