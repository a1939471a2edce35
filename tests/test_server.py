"""The server stands alone: a design file and the sink's frames are all that it needs."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import wsn_sim
from tests.rig import dotted, figures, prepared, random_model
from tests.shared import ROOT
from wsn_sim import InputError, Messages
from wsn_sim.server import NetworkDesign, Server, read_frames
from wsn_sim.wire import Frames

GRID = dotted(network__layout="grid", network__spacing="20 m", network__range="25 m")
UNSUMMABLE = ("codebook", "triggered", "on_change", "Unary")


class Unary(wsn_sim.Encoder):
    """Messages of many lengths, with a table of its own, and silent on a reading of 0."""

    def __init__(self, sensor, brief):
        super().__init__(sensor, brief)
        self.order = brief.rng().permutation(sensor.alphabets[0])
        self.max_bits = len(self.order)

    def encode(self, readings):
        return Messages.from_strings(
            ["1" * self.order[y] + "0" if y else None for y in readings.symbols[:, 0]]
        )

    def decode(self, messages):
        windows = np.full((len(messages), len(self.sensor.alphabets)), -1)
        windows[:, 0] = np.argsort(self.order)[[text.index("0") for text in messages.strings()]]
        return self.sensor.log_likelihoods(windows)


def rebuilt(folder, epochs, encoder=None):
    server = Server(NetworkDesign.load(folder / "network-design.npz", encoder))
    server.receive(read_frames(folder / "frames.parquet"))
    return server.answer(epochs).estimate.probabilities


models = st.sampled_from(
    [
        random_model(sensors=16),
        random_model(1, states=40, sensors=9, sharpness=0.3),  # long messages, which go in fragments
        random_model(2, sensors=1) | {"sensors": 1, "initial": [1, 0, 0, 0, 0]},
        {"generator": "potts", "sensors": 9},
    ]
)
encoders = st.sampled_from(
    [
        {},
        {"scheme": "full"},
        {"scheme": "thesis", "rank": 2, "bits_per_value": 5, "design": "multi-index", "horizon": 3},
        {"scheme": "weighted", "bits": 4.5},
        {"scheme": "weighted", "bits": 12},
        {"scheme": "weighted", "bits_per_value": 64},
        {"scheme": "codebook", "bits": 2},
        {"scheme": Unary},
        {"scheme": "triggered", "heartbeat": "9 s", "nodes": {"n0": {"every": 2}}},
        {"scheme": "on_change", "deadband": 1},
        {"bits": 3, "every": 3, "nodes": {"n0": {"off": True}}},
    ]
)
networks = st.fixed_dictionaries(
    {
        "radio": st.sampled_from(["ieee802154", "ieee802154", "link", "ideal", "lora"]),
        "mac": st.sampled_from(["csma", "tdma"]),
        "relay": st.sampled_from(["forward", "pack", "sum"]),
        "layout": st.sampled_from(["grid", "grid", "star"]),
        "range": st.just("25 m"),
        "bandwidth": st.sampled_from(["20 bit/s", "10 kbit/s"]),
        "loss": st.sampled_from([0, 0.3]),
        "batch": st.sampled_from([1, 3]),
    }
)
faults = st.sampled_from([{}, {"deaths": [{"fraction": 0.3, "at": "8 s"}], "healing_delay": "2 s"}])


@settings(max_examples=160)
@given(models, encoders, st.sampled_from([1, 0.4]), networks, faults, st.sampled_from(["1 s", "4 s"]))
def test_the_design_file_and_the_sink_s_frames_rebuild_a_run(model, encoder, share, network, fault, deadline):
    scheme = encoder.get("scheme")
    assume(
        network["relay"] != "sum"
        or ("generator" not in model and getattr(scheme, "__name__", scheme) not in UNSUMMABLE)
    )
    assume(scheme != "triggered" or "generator" not in model)
    assume(network["radio"] != "lora" or (scheme != "full" and "bits_per_value" not in encoder))
    scenario = wsn_sim.Scenario(
        epochs=40,
        model=model,
        encoder=encoder | {"send_fraction": share},
        network=network,
        faults=fault,
        server={"deadline": deadline},
    )
    result = wsn_sim.run(scenario, save_posteriors=True, save_frames=True)
    assert read_frames(result.folder / "frames.parquet").stated is None
    posteriors = result.posteriors["server"]
    again = rebuilt(result.folder, 40, Unary)
    np.testing.assert_array_equal(again.reshape(posteriors.shape), posteriors)


@pytest.mark.parametrize("relay", ["forward", "pack"])
@pytest.mark.parametrize("header_bytes", [None, 0])
def test_frames_that_cross_relays_late_and_in_batches_reach_their_own_sensor_and_epoch(relay, header_bytes):
    values = GRID | dotted(
        network__radio="link",
        network__relay=relay,
        network__header_bytes=header_bytes,
        network__batch=3,
        network__delay="9 s",
        server__deadline="100 s",
    )
    scenario = {"model": random_model(sensors=25), "epochs": 90}
    result = wsn_sim.run(scenario, set=values, save_posteriors=True, save_frames=True)
    assert result.messages["latency_s"].max() > 16
    np.testing.assert_allclose(rebuilt(result.folder, 90)[:, 0], result.posteriors["exact"], atol=1e-12)


def test_naming_a_forwarded_frame_s_origin_is_billed():
    scenario = {"model": random_model(sensors=25), "epochs": 10}
    default, one_byte = (wsn_sim.run(scenario, set=GRID | {"network.header_bytes": n}) for n in (None, 1))
    frames = default.nodes["frames_sent"].sum()
    assert (default["air_bits"], one_byte["air_bits"]) == (24 * frames, 16 * frames)
    assert figures(scenario)["air_bits"] == 16 * 250


def test_frames_may_be_handed_over_an_epoch_at_a_time():
    values = dotted(
        encoder__send_fraction=0.4, network__radio="link", network__loss=0.2, network__delay="1.5 s"
    )
    result = wsn_sim.run(
        {"model": random_model(), "epochs": 100}, set=values, save_posteriors=True, save_frames=True
    )
    frames = read_frames(result.folder / "frames.parquet")
    server = Server(NetworkDesign.load(result.folder / "network-design.npz"))
    for epoch, expected in enumerate(result.posteriors["server"]):
        rows = np.flatnonzero((frames.arrived_ticks - 1) // 10**9 == epoch)
        payloads = [frames.payloads()[row] for row in rows]
        server.receive(Frames.of(payloads, frames.arrived_ticks[rows], frames.senders[rows]))
        np.testing.assert_allclose(server.answer(1).estimate.probabilities[0, 0], expected, atol=1e-12)


def test_the_nodes_run_from_the_file_too(tmp_path):
    setup = prepared({"model": random_model(), "epochs": 200}, encoder__scheme="weighted", encoder__bits=4.5)
    setup.agreed.save(tmp_path / "design.npz")
    loaded = NetworkDesign.load(tmp_path / "design.npz").design
    truth = next(setup.world.truth(0, 0))
    first, second = (
        design.schemes[1].node_end(design.places()[1]).encode(truth.epochs, truth.readings[:, 1]).strings()
        for design in (setup.design, loaded)
    )
    assert first == second
    assert len(set(first)) > 4
    assert not loaded.schemes[1].projector.table.flags.writeable


def test_the_server_loads_neither_simpy_nor_the_simulator():
    program = "import sys, wsn_sim.server; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True, cwd=ROOT
    )
    banned = ("simpy", "wsn_sim.simulation", "wsn_sim.network")
    assert "wsn_sim.server.server" in loaded.stdout
    assert not [name for name in loaded.stdout.split() if name.startswith(banned)]


def test_a_file_that_is_not_a_readable_design_is_refused_with_the_cause(tmp_path):
    path = tmp_path / "design.npz"
    prepared({"model": random_model()}, encoder__scheme=Unary).agreed.save(path, Unary)
    with pytest.raises(InputError, match="needs the encoder class Unary"):
        NetworkDesign.load(path)
    whole = path.read_bytes()
    np.savez(path, layout=np.frombuffer(json.dumps({"version": 99}).encode(), np.uint8))
    with pytest.raises(InputError, match="Upgrade"):
        NetworkDesign.load(path)
    for damaged in (b"", b"text", whole[: len(whole) // 2]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            NetworkDesign.load(path, Unary)


def test_an_encoder_that_holds_more_than_tables_is_not_saved():
    class WithAFunction(Unary):
        def __init__(self, sensor, brief):
            super().__init__(sensor, brief)
            self.helper = lambda: None

    with pytest.raises(InputError, match="has a function"):
        wsn_sim.run({"model": random_model()}, set={"encoder.scheme": WithAFunction}, save_frames=True)
