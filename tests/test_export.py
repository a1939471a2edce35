import json
import re

import numpy as np
import polars as pl
import pytest

import wsn_sim
from tests import log_rig
from tests.firmware_rig import agrees_on_avr, build, call, frames_from, host_program, needs, on_cortex
from wsn_sim.cli import main
from wsn_sim.exporting.channels import SymbolChannel
from wsn_sim.fitting.bins import Bins, bin_edges
from wsn_sim.server import read_frames
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING, to_counts

EPOCHS = 100_000
LORA = {"network.radio": "lora", "network.spreading_factor": 7}
EDGES = np.array([-3.5, 0.0, 0.25, 20.03, 400.0])
NEWS = {"encoder.scheme": "triggered", "encoder.send_fraction": 0.05, "encoder.repeats": 2}


def chain(folder, is_fitted):
    """Two nodes that each read three values. A fitted model has bins, and training rows."""
    rng = np.random.default_rng(1)
    emission = rng.dirichlet(np.full(6, 0.4), (6 if is_fitted else 2, 4))
    states = np.repeat(rng.integers(4, size=EPOCHS // 40 + 100), 40)
    tables = np.arange(6) if is_fitted else np.arange(6) // 3
    chances = emission.cumsum(axis=2)[tables[:, None], states].transpose(1, 0, 2)
    symbols = (rng.random((len(states), 6, 1)) > chances[..., :-1]).sum(axis=2).reshape(-1, 2, 3)
    test = symbols[:EPOCHS]
    test[20_000:23_000] = rng.choice([0, 5], (3000, 2, 3))
    test[rng.random(test.shape) < 0.03] = -1
    test[150:180] = -1
    arrays = {"transition": 0.97 * np.eye(4) + 0.0075, "emission": emission}
    if is_fitted:
        arrays |= {"channel_sensor": np.arange(6) // 3, "channel_symbols": np.full(6, 6)}
        arrays |= {"channel_exponent": np.ones(6), "channel_edges": np.tile(EDGES, (6, 1))}
        arrays |= {"design_symbols": symbols[EPOCHS:]}
    np.savez(folder / "model.npz", **arrays)
    np.savez(folder / "observations.npz", symbols=test)
    model = {"file": folder / "model.npz", "observations": folder / "observations.npz"}
    # For each symbol, the least value that has it; and one far below all the edges.
    values = np.array([-1e12, *EDGES])[test] if is_fitted else test
    return {"period": "30 min", "model": model}, np.where(test < 0, np.nan, values)


def log(folder):
    rng = np.random.default_rng(2)
    rows = log_rig.rooms(EPOCHS // log_rig.DAY + 30, nodes=2)
    test = rows[-EPOCHS:]
    test[100:140] = rng.choice([-1e12, 1e12, 0, 5e5, np.nan], (40, 2, 2))
    test[30_000:33_000] += rng.normal(size=(3000, 2, 2)) * 10.0 ** rng.integers(-1, 8, (3000, 1, 1))
    test[40_000:42_000] += rng.normal(size=(2000, 2, 2))
    test[rng.random(test.shape) < 0.02] = np.nan
    for start in range(200, EPOCHS, 997):
        test[start : start + 25, :, start % 2 :] = np.nan
    return log_rig.scenario(folder, rows[:-EPOCHS], test), test


MODELS = {
    "drawn": lambda folder: chain(folder, False),
    "fitted": lambda folder: chain(folder, True),
    "log": log,
}
CASES = {
    "raw": (
        "fitted",
        {
            "encoder.scheme": "raw",
            "network.batch": 40,
            "server.deadline": "1 d",
            **LORA,
            "network.spreading_factor": 10,
        },
    ),
    "on_change": ("fitted", {**NEWS, "encoder.scheme": "on_change", "encoder.every": 2, "network.batch": 5}),
    "triggered": ("fitted", NEWS | LORA),
    "triggered, drawn": ("drawn", {**NEWS, "encoder.every": 3}),
    "gated codebook": (
        "drawn",
        {"encoder.scheme": "codebook", "encoder.bits": 4, "encoder.send_fraction": 0.1, **LORA},
    ),
    "weighted, even": (
        "fitted",
        {
            "encoder.scheme": "weighted",
            "encoder.rank": 2,
            "encoder.bits_per_value": 5,
            "network.batch": 16,
            "server.deadline": "1 d",
        },
    ),
    "weighted, budget": (
        "drawn",
        {
            "encoder.scheme": "weighted",
            "encoder.bits": 7.5,
            "encoder.max_bits": 10,
            "encoder.send_fraction": 0.3,
        },
    ),
    "forecast": ("log", {"encoder.repeats": 1, "encoder.nodes": {"room0": {"off": True}}, **LORA}),
    "forecast, coarse": ("log", {"encoder.bits": 44, "network.batch": 3}),
    "forecast, waiting": ("log", {"server.deadline": "3 h", "encoder.bits": 110}),
    "forecast, daily": ("log", {"server.deadline": "1 d", "encoder.every": 2, **LORA}),
    "log on change": ("log", {"encoder.scheme": "on_change"}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    model, keys = CASES[request.param]
    settings, values = MODELS[model](folder)
    scenario = wsn_sim.Scenario(**settings)
    return wsn_sim.export(scenario, folder / "out", set=keys), scenario, keys, values


@needs("gcc")
def test_the_c_sends_the_bytes_that_the_simulated_network_received(case):
    exported, scenario, keys, values = case
    run = wsn_sim.run(scenario, set=keys, save_frames=True)
    received = read_frames(run.folder / "frames.parquet")
    program = host_program(exported.folder)
    for number, node in enumerate(exported["nodes"]):
        scales = np.array([channel["scale"] for channel in node["channels"]])
        epochs = frames_from(program, number, to_counts(values[:, number], scales))
        # Only a simulated node knows that the run ends, and sends early what was waiting.
        ours = [frame for frames in epochs[:-3] for frame in frames]
        theirs = [
            data
            for data, sender in zip(received.payloads(), received.senders, strict=True)
            if sender == number
        ]
        assert len(ours) > 500 or node["scheme"] == "off"
        assert len(theirs) - 6 <= len(ours)
        for place, frame in enumerate(ours):
            assert frame == theirs[place], f"frame {place} of node {number}"


@needs("arm-none-eabi-gcc")
def test_a_cortex_m0_passes_the_vectors_in_the_flash_and_ram_that_were_stated(case):
    exported, *_ = case
    node = exported["nodes"][1]
    ran = on_cortex(exported.folder, 1)
    assert ran.first_difference == 0
    assert 0.55 * node["flash_bytes"] < ran.flash_bytes <= node["flash_bytes"]
    assert node["ram_bytes"] - 48 < ran.state_bytes <= node["ram_bytes"]


@needs("avr-gcc", "simavr")
def test_an_avr_passes_the_vectors(case):
    assert agrees_on_avr(case[0].folder, 1)


@needs("gcc")
def test_the_guide_works_and_names_stay_text(tmp_path, capsys):
    names = ["a */ #error b\n/*", "température ??/\\"]
    scenario = tmp_path / "named.toml"
    scenario.write_text(f'[model]\ngenerator = "tracking"\nsensors = 2\nsensor_names = {json.dumps(names)}\n')
    out = tmp_path / "out"
    assert main(["export", str(scenario), "--out", str(out)]) == 0
    assert "no code for a missing reading" in capsys.readouterr().out
    summary = json.loads((out / "export.json").read_text())
    assert [node["name"] for node in summary["nodes"]] == names

    check, loop, _ = re.findall(r"```\w+\n(.*?)```", (out / "README.md").read_text(), re.S)
    assert b"2 of 2 nodes" in call("sh", "-c", check, cwd=out).stdout
    build(out, "loop", loop, "gcc", "-std=c99", "-r")
    readings = np.zeros((3, len(summary["nodes"][0]["channels"])))
    readings[1:, 0] = MISSING, LARGEST_COUNT
    assert [len(frames) for frames in frames_from(host_program(out), 0, readings)] == [1, 0, 0]

    designs = out / "firmware/wsn_designs.c"
    designs.write_text(designs.read_text().replace(".tag_bits = 0", ".tag_bits = 1"))
    assert (
        b"differs from the simulator in epoch 0"
        in call("sh", "-c", f"{check.strip()} || true", cwd=out).stdout
    )


def test_the_port_follows_what_nodes_send(tmp_path):
    scenario = wsn_sim.Scenario(model={"generator": "tracking"}, epochs=50)
    changes = [{}, {"epochs": 60}, {"encoder.every": 2}]
    plain, longer, sparser = (wsn_sim.export(scenario, tmp_path, set=keys)["port"] for keys in changes)
    assert plain == longer != sparser


@pytest.mark.parametrize("edges", [EDGES, np.array([25.03, 25.095]), np.nextafter([0.0], 1), np.array([3e9])])
def test_readings_are_binned_as_fit_bins_values(edges):
    channel = Bins.of(edges)
    readings = (np.rint(edges * channel.scale)[:, None] + np.arange(-3, 4)).ravel()
    expected = np.searchsorted(edges, readings / channel.scale, side="right")
    assert (np.searchsorted(channel.thresholds, readings, side="right") == expected).all()


def test_vectors_avoid_a_bin_that_no_reading_falls_in():
    channel = SymbolChannel("any", 4, 2, 0, Bins.of(np.array([1e-18, 2e-18, 5.0])))
    symbols = channel.reachable(np.repeat(np.arange(4), 2))
    assert symbols.tolist() == [0, 0, 2, 2, 2, 2, 3, 3]
    readings = channel.readings_of(symbols)
    assert (np.searchsorted(channel.bins.thresholds, readings, side="right") == symbols).all()


def test_no_edge_parts_values_that_differ_only_by_rounding_noise():
    values = np.repeat([-1, -4e-19, 0, 4e-19, 0.1 + 0.2, 0.3, 2], 10)
    assert bin_edges(values, np.zeros(70, int), 8) == pytest.approx([-0.5, 0.15, 1.15])


@needs("gcc")
def test_a_node_bins_a_log_s_own_values_as_fit_did(tmp_path):
    rng = np.random.default_rng(0)
    states = np.repeat(rng.integers(2, size=80), 10)
    columns = {
        "n_slope": np.diff(np.cumsum(0.1 * states * rng.integers(-2, 3, 800)) + 0.1, prepend=0),
        "n_noise": rng.integers(-2, 3, 800) * 1e-19 + states * rng.normal(size=800),
        "n_crowded": 1e6 + states + rng.normal(size=800),
        "n_constant": np.where(np.arange(800) < 700, 0.123456789, 1.0),
    }
    log = pl.DataFrame({"state": states, **columns})
    fit = wsn_sim.fit(log, state="state", period="1 min", node={"n": "n_*"}, out=tmp_path / "fit")
    exported = wsn_sim.export(fit.scenario_path, tmp_path / "out", set={"encoder.scheme": "raw"})
    run = wsn_sim.run(fit.scenario_path, set={"encoder.scheme": "raw"}, save_frames=True)
    channels = exported["nodes"][0]["channels"]
    readings = np.column_stack([np.rint(columns[each["name"]][600:] * each["scale"]) for each in channels])
    frames = [frame for (frame,) in frames_from(host_program(exported.folder), 0, readings)]
    assert frames == list(read_frames(run.folder / "frames.parquet").payloads())


@needs("gcc")
@pytest.mark.parametrize("scheme", ["on_change", "codebook"])
def test_a_node_goes_on_when_a_reading_that_never_was_missing_is(tmp_path, scheme):
    """Symbol 1 says nothing, so a node must act as if it had read that."""
    emission = [[0.6, 0.2, 0.15, 0.05], [0.05, 0.2, 0.25, 0.5]]
    model = {"transition": [[0.99, 0.01], [0.01, 0.99]], "emission": emission, "window": 2, "sensors": 1}
    own = {"bits": 3} if scheme == "codebook" else {"deadband": 0, "heartbeat": "10 min", "repeats": 0}
    scenario = wsn_sim.Scenario(model=model, period="1 min", epochs=50, encoder={"scheme": scheme, **own})
    program = host_program(wsn_sim.export(scenario, tmp_path).folder)
    readings = np.repeat([[0, 3], [3, 1], [0, 1]], 30, axis=0)
    sent = frames_from(program, 0, np.where(readings == 1, MISSING, readings))
    assert sent == frames_from(program, 0, readings)
    if scheme == "on_change":
        readings[5:23] = MISSING
        epochs = np.flatnonzero([len(frames) for frames in frames_from(program, 0, readings)])
        assert epochs[:4].tolist() == [0, 23, 30, 40]  # the overdue heartbeat goes with the next reading


def test_the_tables_fit_the_least_cap_that_a_design_accepts(case, tmp_path):
    _, scenario, keys, _ = case
    keys = keys | {"epochs": 1000}
    with pytest.raises(wsn_sim.InputError, match=r"needs \d+ bytes") as refusal:
        wsn_sim.export(scenario, tmp_path, set=keys | {"encoder.max_table_bytes": 1})
    least = int(re.search(r"needs (\d+)", str(refusal.value))[1])
    exported = wsn_sim.export(scenario, tmp_path, set=keys | {"encoder.max_table_bytes": least})
    assert least - 400 < max(node["table_bytes"] for node in exported["nodes"]) <= least


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"encoder.scheme": "full"}, "no firmware"),
        ({"network.header_bytes": 4}, "protocol of your own"),
        (
            {
                "network.radio": "link",
                "network.layout": "grid",
                "network.range": "12 m",
                "network.spacing": "10 m",
            },
            "does not relay",
        ),
        (
            {
                "model": {
                    "dynamics": [[0.9]],
                    "process_noise": [[1]],
                    "measurement": [[[1]]],
                    "measurement_noise": [[[1]]],
                }
            },
            "linear system",
        ),
    ],
)
def test_what_has_no_firmware_is_refused_with_the_reason(tmp_path, keys, reason):
    keys = dict(keys)
    scenario = wsn_sim.Scenario(model=keys.pop("model", {"generator": "tracking"}), epochs=50)
    with pytest.raises(wsn_sim.InputError, match=reason):
        wsn_sim.export(scenario, tmp_path / "out", set=keys)
    assert not (tmp_path / "out").exists()
