"""Ordinary scenarios that are easy to get wrong, each with its right value."""

import numpy as np
import pytest

import wsn_sim
from tests.rig import dotted, figures, lost, prepared, random_model
from wsn_sim import InputError, Messages
from wsn_sim.cache import Cache
from wsn_sim.simulation.summary import summarised

TWO_STATES = {"transition": [[0.9, 0.1], [0.2, 0.8]], "emission": [[0.8, 0.2], [0.3, 0.7]]}
TRACKING = {"model": {"generator": "tracking", "side": 6, "window": 4}, "epochs": 300}
GRID = dotted(network__layout="grid", network__spacing="20 m", network__range="25 m")


@pytest.mark.parametrize("seed", range(3))
def test_sensors_that_are_alike_break_ties_in_different_epochs(seed):
    model = {"transition": [[0.9, 0.1], [0.1, 0.9]], "emission": [[0.9, 0.1], [0.1, 0.9]], "sensors": 50}
    result = figures({"model": model, "epochs": 5000, "seed": seed}, encoder__send_fraction=0.2)
    assert result["information_lost"] < 0.01
    assert result["send_share"] <= 0.2


class Meddler(wsn_sim.Encoder):
    """Changes everything that it is given."""

    def __init__(self, sensor, brief):
        super().__init__(sensor, brief)
        brief.prior[:] = np.arange(len(brief.prior))
        brief.sample.symbols[:] = 0
        brief.options.setdefault("seen", []).append(1)
        assert brief.options["seen"] == [1]

    def encode(self, readings):
        symbols = readings.symbols
        symbols[symbols < 0] = 0
        readings.epochs[:] = 0
        return Messages.from_fields(symbols, 3)

    def decode(self, messages):
        messages.epochs[:] = 0
        return self.sensor.log_likelihoods(messages.fields([3, 3]))


def test_a_user_s_encoder_cannot_change_another_run():
    scenario = {"model": random_model(7) | {"missing": 0.4}, "epochs": 200}
    table = wsn_sim.compare(scenario, {"encoder.scheme": [Meddler, "raw", "codebook"]}, jobs=1).table
    meddled, raw, codebook = table["information_lost"]
    assert meddled > 0.1
    assert (raw, codebook, lost(scenario)) == pytest.approx((0, 0, 0), abs=1e-6)


@pytest.mark.parametrize(
    "table", ["sensor.alphabets", "sensor.log_table", "chain.transitions", "chain.initial"]
)
def test_the_model_that_an_encoder_sees_is_read_only(table):
    owner, name = table.split(".")

    class Overwriter(wsn_sim.Encoder):
        def __init__(self, sensor, brief):
            getattr(getattr(brief, owner), name)[:] = 0

    with pytest.raises(ValueError, match="read-only"):
        figures({"model": random_model()}, encoder__scheme=Overwriter)


def test_the_cache_locks_its_values_and_forgets_the_oldest():
    cache, made = Cache(most_bytes=25_000), []

    def get(kind, key):
        return cache.get(kind, key, lambda: made.append(key) or (np.zeros(1000),))

    for kind, key in [
        ("model", "m"),
        ("step", "a"),
        ("step", "b"),
        ("step", "b"),
        ("model", "m"),
        ("step", "a"),
    ]:
        assert not get(kind, key)[0].flags.writeable
    assert made == ["m", "a", "b", "a"]


class Mute(wsn_sim.Encoder):
    speaks_until = 0

    def encode(self, readings):
        strings = Messages.from_fields(readings.symbols, 6).strings()
        speaks = readings.epochs < self.speaks_until
        return Messages.from_strings(
            [text if is_sent else None for text, is_sent in zip(strings, speaks, strict=True)]
        )

    def decode(self, messages):
        return self.sensor.log_likelihoods(messages.fields([6] * 4))


class MuteLater(Mute):
    speaks_until = 2100  # past all the epochs that its design is measured on


def test_an_encoder_s_own_silence_is_not_taken_for_the_gate_s():
    assert lost(TRACKING, encoder__scheme=Mute, encoder__send_fraction=0.3) == pytest.approx(1)
    assert lost(TRACKING, encoder__scheme=MuteLater, encoder__send_fraction=0.3, epochs=2600, warmup=2200) < 1


@pytest.mark.parametrize("batch", [1, 8, 64])
def test_the_last_batch_is_sent(batch):
    values = dotted(network__radio="link", network__batch=batch, server__deadline="70 s")
    assert lost(TRACKING, **values) < 1e-12


def test_information_lost_over_replications_is_the_ratio_of_the_means():
    model = {
        "transition": [[0.9995, 0.0005], [0.05, 0.95]],
        "emission": [[0.6, 0.3, 0.08, 0.02], [0.1, 0.2, 0.3, 0.4]],
        "window": 4,
        "sensors": 4,
    }
    encoder = {"bits": 2, "send_fraction": 0.05}
    result = wsn_sim.compare(
        {"model": model, "encoder": encoder, "replications": 40}, {"target": ["filter"]}, jobs=1
    )
    row, runs = result.table.row(0, named=True), result.replications
    assert row["information_lost"] == pytest.approx(row["kl_mean"] / row["kl_prior"])
    assert row["information_lost"] != pytest.approx(runs["information_lost"].mean(), rel=0.2)
    assert row["message_bits"] == pytest.approx(row["payload_bits"] / row["send_share"])


def test_the_interval_of_a_ratio_covers_it():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        wholes = rng.gamma(4, size=30)
        parts = (0.1 * wholes + 0.4) * rng.gamma(8, 1 / 8, size=30)  # the means are 0.8 and 4
        runs = [{"information_lost": p / w, "kl_prior": w} for p, w in zip(parts, wholes, strict=True)]
        centres, half_widths = summarised(runs)
        covered += abs(centres["information_lost"] - 0.2) <= half_widths["information_lost"]
    assert 0.91 < covered / 400 < 0.98


@pytest.mark.parametrize("bits", [4, None])
def test_summing_with_no_relay_is_forwarding(bits):
    values = dotted(network__radio="ieee802154", encoder__bits=bits)
    assert figures(TRACKING, **values, network__relay="sum") == figures(TRACKING, **values)


@pytest.mark.parametrize("bits", [None, 23, 24, 200])
def test_auto_never_sends_more_than_raw_readings_would(bits):
    assert (
        figures(TRACKING, **GRID, network__relay="sum", encoder__bits=bits, epochs=20)["message_bits"] <= 24
    )


def test_a_warm_up_is_left_out_of_the_figures():
    # Each frame takes 1.25 periods, so the queue is full, and latency steady, after 80 epochs.
    network = {"radio": "link", "bandwidth": "12.8 bit/s", "queue": 16, "header_bytes": 1}
    scenario = {"model": TWO_STATES, "network": network, "warmup": 100}
    short, long = (wsn_sim.run(scenario, set={"epochs": epochs}) for epochs in (200, 1000))
    assert short["latency_mean_s"] == pytest.approx(long["latency_mean_s"], rel=0.01)
    assert figures(scenario, epochs=200, warmup=0)["latency_mean_s"] < 0.85 * long["latency_mean_s"]
    assert short["messages_offered"] == 100
    assert short["kl_mean"] == pytest.approx(short.epochs["kl"][100:].mean())
    assert short["energy_j"] == pytest.approx(long["energy_j"] / 9, rel=0.02)
    assert short["ladder"]["rungs"][-1]["kl"] == pytest.approx(short["kl_mean"])


def test_a_warm_up_may_be_a_time_and_must_leave_some_epochs():
    assert prepared({"model": TWO_STATES, "period": "40 s", "warmup": "1 min"}).warmup_epochs == 2
    with pytest.raises(InputError, match="warmup takes 1,000 epochs"):
        figures({"model": TWO_STATES, "warmup": 1000})


def test_a_field_s_sites_follow_from_its_edges():
    model = {
        "edges": [[0, 1]],
        "pair_potential": [[0, 3], [2, 2]],
        "site_potential": [1, 1],
        "emission": np.eye(2),
    }
    assert wsn_sim.run({"model": model, "epochs": 5})["about"]["sensors"] == 2
    with pytest.raises(InputError, match=r"site 1.*model\.sensors has 1 site"):
        figures({"model": model | {"sensors": 1}})
