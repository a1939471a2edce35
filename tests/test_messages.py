import heapq
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsn_sim import InputError, Messages
from wsn_sim.encoders import budget, trellis, trellis_words
from wsn_sim.encoders.budget import budget_code
from wsn_sim.encoders.grid import Grid, GridTables
from wsn_sim.encoders.huffman import huffman
from wsn_sim.encoders.values import Summand, ValueCode
from wsn_sim.wire import FrameFormat, FrameReader, Frames, RecordFormat

fields = st.integers(0, 63).flatmap(lambda width: st.tuples(st.integers(0, 2**width - 1), st.just(width)))


@given(st.lists(fields, min_size=1, max_size=8))
def test_fields_are_packed_as_python_writes_them_and_read_back(pairs):
    values, widths = map(list, zip(*pairs, strict=True))
    messages = Messages.from_fields([values], widths)
    text = "".join(format(value, "b").zfill(width) if width else "" for value, width in pairs)
    assert messages.strings() == [text]
    assert messages.received(np.arange(1)).fields(widths).tolist() == [values]
    np.testing.assert_array_equal(Messages.from_strings([text]).data, messages.data)


def test_a_value_that_does_not_fit_is_refused_not_cut():
    with pytest.raises(InputError, match="too large"):
        Messages.from_fields([4], 2)


@pytest.mark.parametrize("widths", [[1, 1, 1], [[1, 1]] * 3, -1, 65])
def test_widths_that_do_not_match_the_fields_are_refused(widths):
    with pytest.raises(InputError, match="width"):
        Messages.from_fields([[0, 1], [1, 0]], widths)


def test_a_decoder_cannot_learn_a_length_from_the_padding():
    received = Messages.from_strings(["1"] * 50).received(np.arange(50)).strings()
    assert {text[0] for text in received} == {"1"}
    assert len(set(received)) > 40


@given(st.lists(st.floats(1e-4, 1), min_size=2, max_size=40))
def test_huffman_codes_are_prefix_free_and_as_short_as_any(weights):
    words, lengths, _ = huffman(np.array(weights))
    codes = sorted(format(word, "b").zfill(length) for word, length in zip(words, lengths, strict=True))
    assert not any(later.startswith(code) for code, later in pairwise(codes))
    assert words.max() < len(weights)
    heap, least = sorted(weights), 0
    while len(heap) > 1:
        joined = heapq.heappop(heap) + heapq.heappop(heap)
        least += joined
        heapq.heappush(heap, joined)
    assert lengths @ weights == pytest.approx(least)


@given(
    st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e3]), st.integers(1, 10), st.sampled_from([0, 1e-4, 1])
)
def test_a_node_s_integer_sums_land_on_the_nearest_point_of_the_grid(seed, scale, width, own_share):
    # Sensors that share a grid may have little or nothing of their own to add.
    rng = np.random.default_rng(seed)
    table = own_share * scale * rng.standard_normal((12, 3))
    grid = Grid(scale * rng.uniform(-3, -1, 3), scale * rng.uniform(2, 6, 3) / 2**width, 2**width - 1)
    offsets = np.array([0, 6, 6])
    windows = rng.integers(-1, 6, (200, 3))
    sums = (table[windows + offsets] * (windows >= 0)[..., None]).sum(axis=1)
    exact = np.clip((sums - grid.lowest) / grid.step, 0, grid.top)
    assert np.abs(GridTables.of(table, offsets, grid).points(windows) - exact).max() <= 0.6


SPREADS = 0.7 ** np.arange(16)


def test_the_budget_code_comes_near_the_rate_distortion_bound():
    rng = np.random.default_rng(0)
    code = budget_code(rng.standard_normal((8192, 16)) * SPREADS, 24, 60)
    error = code.squared_error(rng.standard_normal((5000, 16)) * SPREADS) / 5000
    water = np.geomspace(1e-6, 1, 2000)[:, None]
    errors, rates = (
        np.minimum(water, SPREADS**2).sum(axis=1),
        np.log2(np.maximum(SPREADS / water**0.5, 1)).sum(axis=1),
    )
    assert 0 < 24 - np.interp(error, errors, rates) < 2.5


def test_the_search_finds_the_best_of_all_paths():
    rng = np.random.default_rng(3)
    levels = budget_code(rng.standard_normal((4096, 3)), 5, 30).levels
    assert (levels.rank, levels.states) == (3, 4)

    def penalty(vector, path):
        state = total = 0
        for component, level in enumerate(path):
            cell = component, levels.sets[state], level
            total += (vector[component] - levels.values[cell]) ** 2 + levels.price * levels.costs[cell]
            state = levels.next_states[state, (level - levels.centres[component]) % 2]
        return total

    vectors = rng.standard_normal((20, 3))
    for vector, path in zip(vectors, trellis.search(levels, vectors).levels, strict=True):
        least = min(penalty(vector, each) for each in product(*map(range, levels.counts)))
        assert penalty(vector, path) == pytest.approx(least, abs=1e-3)


@pytest.mark.parametrize(("mean_bits", "max_bits"), [(3, 3), (12, 30)])
def test_a_read_only_code_gives_the_same_bits_and_is_not_compiled_again(mean_bits, max_bits):
    vectors = np.random.default_rng(4).standard_normal((500, 16)) * SPREADS
    code = budget_code(vectors, mean_bits, max_bits)
    before = code.pack(code.fields(vectors), 0)[0].strings(), code.squared_error(vectors)
    for table in (*code.levels, *code.node_levels, *code.runs, *code.runs.words, vectors):
        if isinstance(table, np.ndarray):
            table.flags.writeable = False
    assert (code.pack(code.fields(vectors), 0)[0].strings(), code.squared_error(vectors)) == before
    for kernel in (
        trellis.find_paths,
        trellis_words.find_words,
        trellis_words._read,
        budget._keep_within_caps,
    ):
        assert len(kernel.signatures) == 1


def test_one_bit_for_a_normal_variable_gives_max_s_error():
    values = np.random.default_rng(0).standard_normal((20_000, 1))
    assert budget_code(values, 1, 1).squared_error(values) / len(values) == pytest.approx(
        1 - 2 / np.pi, rel=0.03
    )


@pytest.mark.parametrize(("mean_bits", "max_bits"), [(3, 3), (5.5, 20), (12, 14), (24, 56)])
@pytest.mark.parametrize("surprise", [1, 5, 1e6])
def test_the_caps_hold_at_every_message_even_on_data_unlike_the_design(mean_bits, max_bits, surprise):
    rng = np.random.default_rng(1)
    code = budget_code(rng.standard_normal((4096, 16)) * SPREADS, mean_bits, max_bits)
    messages, _ = code.pack(code.fields(surprise * rng.standard_normal((300, 16)) * SPREADS), 0)
    assert messages.bits.max() <= max_bits
    assert (np.cumsum(messages.bits) <= mean_bits * np.arange(1, 301)).all()
    assert np.isfinite(code.unpack(messages.received(np.arange(300)))).all()


@pytest.mark.parametrize(("mean_bits", "max_bits"), [(0.5, 9), (3, 3), (5.5, 20), (24, 56), (70, 200)])
def test_a_reader_finds_each_message_s_end_without_decoding_it(mean_bits, max_bits):
    rng = np.random.default_rng(2)
    code = budget_code(rng.standard_normal((4096, 16)) * SPREADS, mean_bits, max_bits)
    messages, _ = code.pack(code.fields(1.5 * rng.standard_normal((200, 16)) * SPREADS), 10**8)
    # One frame holds them all, end to end: the whole batch that ends with epoch 199.
    body = "".join(messages.strings())
    frame = bytes([0x30 | 199 % 16]) + Messages.from_strings([body]).data.tobytes()
    records = RecordFormat.of([code.ends()], shared_frames=True)
    reader = FrameReader(FrameFormat(records, period_ticks=1, parents=np.array([1, -1]), batch=200))
    heard = reader.read(Frames.of([frame], [199], [0]))
    assert Messages(heard.bits, heard.data).strings() == messages.strings()


@pytest.mark.parametrize("width", [1, 5, 16, 32, 64])
def test_a_relay_s_sum_decodes_to_the_sum_of_its_parts(width):
    values = np.random.default_rng(width).standard_normal((7, 3))
    code = ValueCode.fitted(values, width)
    messages = code.pack(code.fields(values))
    parts = [Summand(int(text, 2), len(text), 1) for text in messages.strings()]
    total = code.add([code.add(parts[:4]), *parts[4:]])
    assert total.value.bit_length() <= total.bits == code.sum_bits(7) <= 3 * (width + 3)
    expected = code.unpack(messages.received(np.arange(7))).sum(axis=0)
    on_air = Messages.from_strings([f"{total.value:0{total.bits}b}"]).received(np.arange(1))
    np.testing.assert_allclose(code.unpack(on_air, 7)[0], expected, atol=1e-6)
