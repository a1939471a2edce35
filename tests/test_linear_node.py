"""The integer node, and the codes, of linear systems."""

import numpy as np
import pytest

import wsn_sim
from tests.linear_rig import sample
from wsn_sim.encoders import fixed_point, pacing
from wsn_sim.encoders.linear import node
from wsn_sim.encoders.linear.codes import DitheredLevels
from wsn_sim.encoders.linear.node import LIMIT, MISSING, NodeState, run_node
from wsn_sim.encoders.linear.triggered import EstimatingNode
from wsn_sim.encoders.scheme import Place
from wsn_sim.inference.gaussian import kalman_filter
from wsn_sim.simulation.setup import set_up


@pytest.fixture(scope="module")
def setup():
    encoder = {"scheme": "triggered", "bits_per_value": 16, "send_fraction": 0.5}
    return set_up(wsn_sim.Scenario(model={"generator": "moving_target", "sensors": 1}, encoder=encoder))


def test_a_message_is_the_kalman_estimate_from_the_nodes_own_readings(setup):
    scheme = setup.design.schemes[0]
    system = setup.design.process.system
    values = sample(np.random.default_rng(0), system, scheme.sensor, 1000)[1]
    epochs = np.arange(1000)
    messages = scheme.node_end(Place(0, 1)).encode(epochs, values[:, 0]).received(epochs)
    expected = kalman_filter(system, scheme.sensor, values).means @ scheme.holding.directions.T
    errors = scheme.server_end().decode(messages) - expected[messages.epochs]
    # In units of the filter's own standard error. Its first gains come from a short table.
    assert np.abs(errors).max() < 0.5
    assert np.abs(errors[messages.epochs > 100]).max() < 0.02


def test_no_reading_overflows_the_nodes_integers(setup, monkeypatch):
    """The same code on Python's unbounded integers gives the same messages, and its state fits 32 bits."""
    tables = setup.design.schemes[0].node
    rng = np.random.default_rng(0)
    readings = rng.choice([-LIMIT, 1 - LIMIT, MISSING, 0, 12345678, LIMIT - 1, LIMIT], (300, 3))
    readings[150:] = rng.integers(-(10**7), 10**7, (150, 3))
    sends, levels = EstimatingNode(tables).step(readings)

    def unbounded(value):
        if isinstance(value, tuple):
            return value._make(map(unbounded, value))
        is_integers = isinstance(value, np.ndarray) and value.dtype == np.int64
        return value.astype(object) if is_integers else value

    for module in (node, pacing, fixed_point):
        for name, function in list(vars(module).items()):
            if hasattr(function, "py_func"):
                monkeypatch.setattr(module, name, function.py_func)
    state = unbounded(NodeState.at_start(tables))
    state = state._replace(pacer=state.pacer.view(np.recarray))
    expected = np.empty_like(sends), np.empty_like(levels, object)
    run_node.py_func(unbounded(tables), state, unbounded(readings), *expected)
    assert 0 < sends.sum() < 300
    assert (sends == expected[0]).all() and (levels == expected[1]).all()
    assert all(type(number) is int and abs(number) < 2**31 for number in [*state.own, *state.held])


def test_dither_makes_the_errors_of_a_constant_independent():
    epochs = np.arange(20_000)
    errors = []
    for seed in (0, 1):
        code = DitheredLevels(np.array([2, 2]), np.zeros(2), np.ones(2), seed)
        values = np.full((len(epochs), 2), 1.3)
        errors.append(code.decoded(code.fields(values, epochs), epochs).values - values)
    errors = np.hstack(errors)
    with_the_epoch_before = np.hstack([errors[1:], errors[:-1]])
    assert np.abs(errors.mean(axis=0)).max() < 0.01
    np.testing.assert_allclose(np.cov(with_the_epoch_before.T), np.eye(8) / 12, atol=0.003)
