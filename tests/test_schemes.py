import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsn_sim
from tests.rig import dotted, figures, lost, prepared, random_model
from wsn_sim import Encoder, InputError, Messages
from wsn_sim.encoders import codebook, store
from wsn_sim.encoders.brief import posteriors
from wsn_sim.encoders.discrete import design_discrete
from wsn_sim.encoders.posterior import Posterior
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Place
from wsn_sim.inference.filters import kl_divergence

SMALL = {"model": random_model(), "epochs": 300}
FEATURES = {
    "model": {"generator": "features", "states": 24, "symbols": 32, "sensors": 3, "window": 16},
    "epochs": 1500,
}
LINE = dotted(network__layout="grid", network__range="20 m", model=random_model(sensors=16))
SCHEMES = {
    "raw": {},
    "full": {},
    "thesis": {"encoder__rank": 2},
    "weighted": {"encoder__bits": 5},
    "codebook": {"encoder__bits": 3},
    "auto": {"encoder__bits": 3},
}


@pytest.mark.parametrize(("missing", "bits"), [(0, 9), (0.3, 12)])
def test_raw_is_exact_and_takes_the_stated_bits(missing, bits):
    result = figures({"model": random_model(symbols=8, window=3) | {"missing": missing}})
    assert result["kl_mean"] < 1e-12 < 0.1 < result["kl_prior"]
    assert result["payload_bits"] == bits


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.integers(2, 9),
    st.sampled_from([0.1, 3, 60]),
    st.sampled_from(["predict", "filter"]),
)
def test_weighted_at_full_rank_is_the_exact_filter(seed, states, sharpness, target):
    scenario = {"model": random_model(seed, states, sharpness=sharpness), "epochs": 40, "target": target}
    encoder = dotted(encoder__scheme="weighted", encoder__rank=states, encoder__bits_per_value=64)
    posteriors = wsn_sim.run(scenario, set=encoder, save_posteriors=True).posteriors
    np.testing.assert_allclose(posteriors["server"], posteriors["exact"], atol=1e-9)


@pytest.mark.parametrize("send_fraction", [1, 0.4])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_zeros_in_the_model_and_missing_readings_leave_every_scheme_finite(scheme, send_fraction):
    model = {
        "transition": [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]],
        "initial": [1, 0, 0],
        "emission": [[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 1, 0]],
        "sensors": 2,
        "window": 3,
        "missing": 0.2,
    }
    result = figures(
        {"model": model, "epochs": 60},
        encoder__scheme=scheme,
        encoder__send_fraction=send_fraction,
        **SCHEMES[scheme],
    )
    assert 0 <= result["kl_mean"] < np.inf
    assert 0 <= result["log_loss"] < np.inf


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_sensor_that_says_nothing_is_no_trouble(scheme):
    model = {"transition": [[0.9, 0.1], [0.2, 0.8]], "emission": [[0.25] * 4] * 2, "window": 20}
    result = figures({"model": model, "epochs": 20}, encoder__scheme=scheme, **SCHEMES[scheme])
    assert result["kl_mean"] < 1e-9
    assert result["information_lost"] is None


def test_a_codebook_s_evidence_is_the_chance_of_its_cell():
    setup = prepared(SMALL, encoder__scheme="codebook", encoder__bits=2)
    scheme, emission = setup.design.schemes[0], SMALL["model"]["emission"][0]
    windows = np.array(list(itertools.product(range(6), repeat=2)))
    cells = np.array(scheme.encode(np.arange(36), windows).strings())
    evidence = scheme.delivered(Place(0, 1), np.arange(36), windows)
    assert len(set(cells)) == 4
    for cell, heard in zip(cells, np.exp(evidence), strict=True):
        chance = emission[:, windows[cells == cell]].prod(axis=2).sum(axis=1)
        np.testing.assert_allclose(heard / heard.sum(), chance / chance.sum(), atol=1e-5)


@pytest.mark.parametrize("sharpness", [0.01, 1, 8])
def test_a_node_s_integers_pick_cells_as_near_as_real_numbers_would(sharpness):
    model = random_model(states=12, symbols=16, sensors=1, window=6, sharpness=sharpness)
    scheme = prepared({"model": model}, encoder__scheme="codebook", encoder__bits=6).design.schemes[0]
    windows = model_windows(model, 2000)
    exact = posteriors(scheme.sensor, scheme.prior, windows, np.float64)
    divergences = kl_divergence(exact[:, None], np.exp(scheme.log_cells))
    picked = [int(text, 2) for text in scheme.encode(np.arange(2000), windows).strings()]
    assert divergences[np.arange(2000), picked].mean() < 1.005 * divergences.min(axis=1).mean()
    assert scheme.cost.table_bytes == 2 * 12 * (16 + 1 + len(scheme.log_cells)) + 4 * 6


def test_a_codebook_picks_the_first_least_total_even_where_single_precision_cannot_tell():
    model = random_model(states=12, symbols=16, sensors=1, window=6, sharpness=0.1)
    scheme = prepared({"model": model}, encoder__scheme="codebook", encoder__bits=4).design.schemes[0]
    rng = np.random.default_rng(0)
    costs = (30_000 + np.array([rng.permutation(12) // 6 for _ in scheme.costs])).astype(np.uint16)
    windows = model_windows(model, 2000)
    weights = np.empty((2000, 12))
    codebook._find_weights(scheme.posterior, windows, Posterior.empty(scheme.posterior), weights)
    picked = [
        int(text, 2) for text in replace(scheme, costs=costs).encode(np.arange(2000), windows).strings()
    ]
    assert picked == (weights.astype(np.int64) @ costs.T).argmin(axis=1).tolist()
    assert picked != (weights.astype(np.float32) @ costs.T.astype(np.float32)).argmin(axis=1).tolist()


def model_windows(model, count):
    rng = np.random.default_rng(1)
    emission = model["emission"][0]
    states = rng.integers(len(emission), size=count)
    return np.array([rng.choice(emission.shape[1], model["window"], p=emission[x]) for x in states])


@pytest.mark.parametrize("target", ["predict", "filter"])
def test_auto_is_as_good_as_each_scheme_and_better_with_more_bits(target):
    best = np.inf
    for bits in (1, 2, 4, 8, 16, 32, 64):
        result = figures(FEATURES, target=target, encoder__bits=bits)
        others = [
            lost(FEATURES, target=target, encoder__bits=bits, encoder__scheme=s)
            for s in ("weighted", "codebook", "thesis")
        ]
        assert result["payload_bits"] <= bits
        assert result["information_lost"] <= 1.1 * min(best, *others) + 0.001
        best = result["information_lost"]
    assert best < 0.002


def test_a_design_depends_on_its_own_seed_and_not_on_the_run_s():
    def sent(**values):
        setup = prepared(FEATURES, encoder__bits=12, **values)
        scheme = design_discrete(
            Request(setup.world.model, "predict", 1500, 1, 1, setup.encoder, (setup.encoder,) * 3)
        ).schemes[0]
        symbols = np.random.default_rng(0).integers(32, size=(50, 16))
        return scheme.node_end(Place(0, 1)).encode(np.arange(50), symbols).strings()

    assert sent(seed=1) == sent(seed=2) != sent(encoder__seed=1)


def test_a_slow_design_is_stored_and_a_damaged_store_only_costs_time(tmp_path, monkeypatch):
    monkeypatch.setenv("WSN_SIM_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "_WORTH_KEEPING_S", -1)
    assert [store.stored("a", lambda: 1), store.stored("a", lambda: 2), store.stored("b", lambda: 3)] == [
        1,
        1,
        3,
    ]
    for path in tmp_path.rglob("*.design"):
        path.write_bytes(path.read_bytes()[:-2])
    assert store.stored("a", lambda: 4) == 4


def test_max_bits_is_a_hard_cap():
    messages = wsn_sim.run(FEATURES, set=dotted(encoder__bits=14, encoder__max_bits=18)).messages
    assert messages["payload_bits"].max() <= 18
    assert 13 < messages["payload_bits"].mean() <= 14


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"encoder__scheme": "raw", "encoder__bits": 4}, "raw readings take 6 bits"),
        ({"encoder__scheme": "full", "encoder__bits": 4}, "over the cap"),
        ({"encoder__scheme": "thesis", "encoder__rank": 9}, "only 5 states"),
        ({"encoder__rank": 2, "encoder__bits": 9}, "rank or bits"),
        ({"encoder__scheme": "codebook", "network__relay": "sum", **LINE}, "share one H"),
        ({"encoder__scheme": "thesis", "encoder__projection": [[1, 2]]}, r"shape \(1, 2\)"),
    ],
)
def test_impossible_requests_are_refused(values, complaint):
    with pytest.raises(InputError, match=complaint):
        figures(SMALL, **values)


@pytest.mark.parametrize(
    "values",
    [
        dotted(encoder__scheme="codebook", encoder__bits=8),
        dotted(encoder__scheme="weighted", encoder__bits=20),
        dotted(encoder__scheme="triggered", encoder__threshold=0.1),
        dotted(encoder__bits=12, encoder__send_fraction=0.3),
    ],
    ids=lambda values: values.get("encoder.scheme", "auto"),
)
def test_a_scheme_shrinks_to_fit_the_node_and_a_refusal_names_the_least_that_would_do(values):
    scenario = {"model": FEATURES["model"] | {"sensors": 1}, "epochs": 400}

    def run(most):
        return wsn_sim.run(scenario, set=values | {"encoder.max_table_bytes": most})

    with pytest.raises(InputError, match=r"max_table_bytes is 50, and \w+ needs \d+ bytes") as refusal:
        run(50)
    least = int(re.search(r"needs (\d+)", str(refusal.value))[1])
    with pytest.raises(InputError, match=f"needs {least} bytes"):
        run(least - 1)
    free = run(None)
    smallest = run(least)
    record_bytes = least - smallest["about"]["table_bytes"]
    halfway = (smallest["about"]["table_bytes"] + free["about"]["table_bytes"]) // 2
    middling = run(halfway + record_bytes)
    assert smallest["about"]["table_bytes"] < middling["about"]["table_bytes"] <= halfway
    assert free["information_lost"] < middling["information_lost"] < smallest["information_lost"] < 1


def test_auto_takes_the_gate_where_triggered_does_not_fit():
    model = random_model(states=8) | {"transition": 0.98 * np.eye(8) + 0.02 / 8}
    scenario = {"model": model, "encoder": {"send_fraction": 0.02}, "epochs": 300}
    assert prepared(scenario).design.names == ["triggered"] * 3
    assert prepared(scenario, encoder__max_table_bytes=600).design.names == ["raw"] * 3


def test_sensors_whose_messages_are_added_shrink_together():
    values = dotted(encoder__bits=5, network__relay="sum", encoder__max_table_bytes=330)
    costs = {scheme.cost for scheme in prepared(SMALL, **LINE, **values).design.schemes}
    assert {(cost.rank, cost.table_bytes) for cost in costs} == {(1, 2 * 6 + 9 + 4 * 2)}


def test_a_plan_keeps_within_the_node_s_room():
    # There is no room for a gate or a codebook, and only for some of weighted's numbers.
    model = random_model(states=8, symbols=16, sensors=1, window=4)
    scenario = {"model": model, "encoder": {"max_table_bytes": 600}, "epochs": 200}
    plan = wsn_sim.plan(scenario, max_lost=0.4, minimize="bits", jobs=1)
    assert 0 < plan.summary["about"]["table_bytes"] <= 250
    assert prepared(plan.best, encoder__max_table_bytes=None).design.schemes[0].cost.table_bytes > 250


def test_any_h_with_the_designed_row_space_gives_the_designed_result():
    h = prepared(SMALL, encoder__scheme="thesis").design.schemes[0].projector.matrices.forth[0, :2]
    own = lost(SMALL, encoder__scheme="thesis", encoder__projection=np.array([[2, 1], [0, -3]]) @ h)
    assert own == pytest.approx(lost(SMALL, encoder__scheme="thesis", encoder__rank=2), rel=1e-5)
    assert own != pytest.approx(
        lost(SMALL, encoder__scheme="thesis", encoder__projection=np.eye(5)[:2]), rel=0.01
    )


class Unary(Encoder):
    def encode(self, readings):
        return Messages.from_strings(["".join("1" * y + "0" for y in window) for window in readings.symbols])

    def decode(self, messages):
        return self.sensor.log_likelihoods(
            np.array([[len(run) for run in text.split("0")[:2]] for text in messages.strings()])
        )


class Telepath(Encoder):
    heard = None

    def encode(self, readings):
        self.heard = readings.log_likelihoods
        return Messages.from_strings([""] * len(readings))

    def decode(self, messages):
        return np.zeros((len(messages), self.sensor.states)) if self.heard is None else self.heard


def test_a_user_s_class_runs_and_its_real_bits_are_counted():
    result = wsn_sim.run(SMALL, set={"encoder.scheme": Unary})
    symbols = next(prepared(SMALL).world.truth(0, 0)).readings
    assert result["kl_mean"] < 1e-12
    assert result["payload_bits"] == pytest.approx((symbols + 1).sum(axis=2).mean())


def test_nothing_but_bits_gets_from_a_node_to_the_server():
    assert lost(SMALL, encoder__scheme=Telepath) == pytest.approx(1)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("class Mine(:", "line 1: SyntaxError"),
        ("class Mime: pass", "defines no Mine. Did you mean 'Mime'"),
        ("class Mine: pass", "not a subclass"),
        (
            "import wsn_sim\nclass Mine(wsn_sim.Encoder):\n  def encode(self, r): 1 / 0",
            "line 3: ZeroDivisionError",
        ),
        (
            "import wsn_sim\nclass Mine(wsn_sim.Encoder):\n  def encode(self, r): return []",
            "must return Messages",
        ),
    ],
)
def test_a_fault_in_a_user_s_file_is_named(tmp_path, source, complaint):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=complaint):
        figures(SMALL, encoder__scheme=f"{tmp_path / 'mine.py'}:Mine")


def test_the_ladder_s_rungs_are_the_runs_that_they_stand_for():
    values = dotted(
        encoder__scheme="weighted",
        encoder__rank=2,
        encoder__bits_per_value=2,
        network__radio="link",
        network__loss=0.3,
    )
    result = wsn_sim.run(SMALL, set=values)
    rungs = {rung["step"]: rung["information_lost"] for rung in result["ladder"]["rungs"]}
    assert rungs == pytest.approx(
        {
            "unlimited": 0,
            "rank cut": lost(SMALL, encoder__scheme="weighted", encoder__rank=2, encoder__bits_per_value=64),
            "quantised": lost(SMALL, encoder__scheme="weighted", encoder__rank=2, encoder__bits_per_value=2),
            "network": result["information_lost"],
        }
    )
    assert result["ladder"]["raw"]["information_lost"] == lost(
        SMALL, network__radio="link", network__loss=0.3
    )
