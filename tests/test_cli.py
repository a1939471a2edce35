import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib

import numba
import numpy as np
import pytest

import wsn_sim
from tests.shared import ROOT
from wsn_sim.cli import main
from wsn_sim.models.checks import Arrays
from wsn_sim.terminal import Terminal

CHAIN = "transition = [[0.9, 0.1], [0.2, 0.8]]\n"
EMISSION = "emission = [[0.7, 0.3], [0.2, 0.8]]\n"
GOOD = f"epochs = 30\n[model]\n{CHAIN}{EMISSION}"
ARRAYS = {"transition": [[0.9, 0.1], [0.2, 0.8]], "emission": [[0.7, 0.3], [0.2, 0.8]]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.toml").write_text(GOOD)
    return tmp_path


@pytest.fixture
def complaint(capsys, folder):
    def of(*arguments):
        assert main(arguments) == 2
        message = capsys.readouterr().err
        assert message.count("\n") == 1
        assert not list(folder.glob("reports/*"))
        return message

    return of


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_run_writes_every_file_and_its_scenario_runs_again(folder, capsys):
    np.savez("model.npz", **ARRAYS)
    (folder / "first.toml").write_text('[model]\nfile = "model.npz"\n')
    values = [
        "network.radio=link",
        "network.bandwidth=1 kbit/s",
        "encoder.scheme=thesis",
        "encoder.weights=[0, 1]",
    ]
    assert main(["run", "first.toml", *(f"--set={value}" for value in values)]) == 0
    assert "report.html" in capsys.readouterr().out
    first = contents(folder / "reports/first")
    assert {"summary.json", "epochs.parquet", "messages.parquet", "nodes.csv", "report.html"} <= first.keys()
    assert json.loads(first["summary.json"], parse_constant=pytest.fail)["about"]["epochs"] == 1000
    assert tomllib.loads(first["scenario.toml"].decode())["model"]["file"] == "../../model.npz"
    assert main(["run", "reports/first/scenario.toml", "--out", "again"]) == 0
    assert contents(folder / "again")["summary.json"] == first["summary.json"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("epochs = 5", "the [model] section is missing"),
        ("epoch = 5\n" + GOOD, "unknown key 'epoch'. Did you mean 'epochs'?"),
        ("bits = 5\n" + GOOD, "Did you mean 'encoder.bits'?"),
        (GOOD + "epochs = 5", "model: unknown key 'epochs'. It belongs at the top"),
        (GOOD + "[encoder]\nrnak = 2", "encoder: unknown key 'rnak'. Did you mean 'rank'?"),
        (GOOD + '[encoder]\nscheme = "codbook"', "Did you mean 'codebook'?"),
        (GOOD + "[encoder]\nbits = 0", "encoder.bits: should be a number of bits"),
        (
            GOOD + "[encoder]\nsend_fraction = 30",
            "encoder.send_fraction: should be less than or equal to 1, not 30",
        ),
        (GOOD + "[network]\nbandwidth = 100", "network.bandwidth: 100 needs a unit"),
        (GOOD + '[network]\nradio = "wifi"', "network.radio: should be 'ideal'"),
        ('period = "0 s"\n' + GOOD, "period: must be above zero"),
        ("period = 1 s\n" + GOOD, "not valid TOML"),
        ('[model]\nfile = "C:\\data\\model.npz"', "Write paths with /"),
        ('[model]\nfile = "absent.npz"', "absent.npz: no such file"),
        ('[model]\nfile = "good.toml"', "not an .npz file"),
        ('[model]\ngenerator = "tracking"\n' + CHAIN, "give one of"),
        ('[model]\ngenerator = "features"\nside = 3', "side applies only to"),
        ('[model]\ngenerator = "thesis"\nsymbols = 1_000_000_000', "symbols would fit"),
        ('[model]\ngenerator = "thesis"\nstates = 1_000_000', "20000"),
        ("epochs = 2_000_000_000\n[model]\n" + CHAIN + EMISSION, "1000000000"),
        ("[model]\n" + CHAIN, "emission is missing"),
        (
            "[model]\ntransition = [[0.6, 0.3], [0.2, 0.8]]\n" + EMISSION,
            "transition row 0 (counting from 0) sums to 0.9",
        ),
        ("[model]\ntransition = [[0.9995, 0.005], [0.05, 0.95]]\n" + EMISSION, "sums to 1.0045, not 1."),
        ("[model]\n" + CHAIN + "emission = [[0.995, 0.0005, 0], [0, 0, 1]]", "sums to 0.9955, not 1."),
        ("[model]\ninitial = [0.999, 0.0001]\n" + CHAIN + EMISSION, "initial sums to 0.9991, not 1."),
        ("[model]\ntransition = [[0.9, 0.2], [0.1, 0.8]]\n" + EMISSION, "Its columns sum to 1"),
        (
            "[model]\ntransition = [[1.1, -0.1], [0.2, 0.8]]\n" + EMISSION,
            "transition[0, 1] = -0.1 is negative",
        ),
        ("[model]\ntransition = [[0.9, 0.1], [1]]\n" + EMISSION, "rows differ in length"),
        ("[model]\ntransition = [[1, 0], [0, 1]]\n" + EMISSION, "needs `initial`"),
        ("[model]\n" + CHAIN + "emission = [[0.5, 0.5]]", "emission has shape (1, 2)"),
        ("[model]\nsensors = 2\n" + CHAIN + "emission = [[[1, 0], [0, 1]]]", "model.sensors is 2"),
    ],
)
def test_a_bad_scenario_gets_one_message(folder, complaint, text, expected):
    (folder / "bad.toml").write_text(text)
    message = complaint("run", "bad.toml")
    assert expected in message
    assert message.count("bad.toml") == 1


@pytest.mark.parametrize(
    ("arrays", "recording", "expected"),
    [
        ({"transition": [[np.nan, 1], [0, 1]]}, None, "transition[0, 0] = nan"),
        ({"transition": np.array([{}], object)}, None, "Python objects, which are never loaded"),
        (
            {"transition": [ARRAYS["transition"]] * 3},
            None,
            "epochs is 5, but the model's transitions cover only 3",
        ),
        ({}, {"symbols": np.full((9, 1, 1), 2)}, "symbols[0, 0, 0] = 2 is outside -1 to 1"),
        ({}, {"symbols": np.full((9, 1, 1), 0.5)}, "not a whole number"),
        ({}, {"symbols": np.zeros((9, 1), int)}, "should be (T, K, window)"),
        ({}, {"symbols": np.zeros((9, 1, 1), int), "states": [0] * 8}, "states has shape (8,)"),
        ({}, {"symbols": np.zeros((4, 1, 1), int)}, "holds only 4"),
    ],
)
def test_a_bad_model_file_gets_one_message(folder, complaint, arrays, recording, expected):
    np.savez("model.npz", **ARRAYS | arrays)
    np.savez("log.npz", **recording or {})
    (folder / "bad.toml").write_text(
        'epochs = 5\n[model]\nfile = "model.npz"\n' + 'observations = "log.npz"' * bool(recording)
    )
    assert expected in complaint("run", "bad.toml")


def test_bad_arguments_get_one_message(complaint):
    assert "No such file" in complaint("run", "absent.toml")
    assert "KEY=VALUE" in complaint("run", "good.toml", "--set", "epochs")
    assert "'encoder.rank'" in complaint("run", "good.toml", "--set", "rank=2")
    assert "cannot write results here" in complaint("run", "good.toml", "--out", "good.toml/inside")
    assert "ieee802154" in complaint("run", "good.toml", "--pcap")
    assert "not a result folder" in complaint("report", ".")
    assert "Did you mean 'demo'" in complaint("example", "dmeo")


def test_a_full_disk_is_refused_before_the_run(complaint, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=340_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "At most 10,000 epochs would fit" in complaint("run", "good.toml", "--set", "epochs=100000")
    usage = usage._replace(free=0)
    assert "the disk is full" in complaint("compare", "good.toml", "--vary", "encoder.bits=1,2")


def test_a_terminal_that_knows_only_ascii_is_no_trouble():
    command = [sys.executable, "-m", "wsn_sim", "run", "good.toml", "--set", "replications=2"]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True
    )
    assert b"report.html" in result.stdout


def test_typed_rounding_is_accepted():
    model = {"transition": [[0.333] * 3] * 3, "emission": [[0.33, 0.33, 0.33], [0.67, 0.17, 0.17], [0, 0, 1]]}
    exact = wsn_sim.run({"model": model, "epochs": 3}, save_posteriors=True).posteriors["exact"]
    np.testing.assert_allclose(exact, 1 / 3, atol=1e-12)


@pytest.mark.parametrize("form", [".2f", ".3f", ".5f", ".2g", ".3g"])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_rows_rounded_to_decimals_or_to_significant_digits_are_accepted(form, kind):
    rows = np.random.default_rng(0).dirichlet([0.5] * 4, 500)
    typed = np.array([[float(format(entry, form)) for entry in row] for row in rows], kind)
    np.testing.assert_allclose(Arrays("model", {"p": typed}).distributions("p", (500, 4)), rows, atol=0.02)


def test_a_scenario_as_windows_saves_it_reads_the_same(folder):
    tidy = GOOD + '[network]\nradio = "link"\nbandwidth = "1.5 kbit/s"\n'
    untidy = (
        tidy.replace("[network]", "[Network]")
        .replace("radio", "Radio")
        .replace("link", "LINK")
        .replace("1.5 kbit/s", "1,5kbps")
    )
    (folder / "tidy.toml").write_text(tidy)
    (folder / "untidy.toml").write_bytes(untidy.replace("\n", "\r\n").encode("utf-8-sig"))
    values = {"network.loss": 0.1}
    assert wsn_sim.run("untidy.toml", set=values).summary == wsn_sim.run("tidy.toml", set=values).summary


def test_a_run_touches_only_its_own_files(folder, capsys):
    assert main(["run", "good.toml", "--out", "out", "--save-posteriors"]) == 0
    (folder / "out/notes.txt").write_text("mine")
    assert main(["run", "good.toml", "--out", "out"]) == 0
    assert (folder / "out/notes.txt").read_text() == "mine"
    assert not (folder / "out/posteriors.npz").exists()

    (folder / "scenario.toml").write_text(GOOD)
    assert main(["run", "scenario.toml", "--out", "."]) == 2
    assert "was not written by wsn-sim" in capsys.readouterr().err
    assert (folder / "scenario.toml").read_text() == GOOD


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_earlier_results_whole(folder, stop):
    assert main(["run", "good.toml", "--out", "out"]) == 0
    before = contents(folder / "out")
    command = [
        sys.executable,
        "-m",
        "wsn_sim",
        "run",
        "good.toml",
        "--out",
        "out",
        "--set",
        "epochs=20000000",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(folder.glob("out/*/*/*.arrow")) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
    assert contents(folder / "out") == before
    assert main(["run", "good.toml", "--out", "out"]) == 0
    assert not list(folder.glob("out/.unfinished*"))


def test_a_python_file_is_announced_when_it_is_run(folder, capsys):
    (folder / "mine.py").write_bytes((ROOT / "scenarios/delta_encoder.py").read_bytes())
    assert main(["run", "good.toml", "--set", "encoder.scheme=mine.py:Delta"]) == 0
    assert capsys.readouterr().err.count("Running the Python file") == 1


def test_design_exits_with_3_when_no_link_is_small_enough(folder):
    assert main(["design", "good.toml", "--max-error", "0", "--out", "free"]) == 0
    assert json.loads((folder / "free/design.json").read_text())["min_rank"] == 1
    assert main(["design", "good.toml", "--max-error", "0", "--max-rank", "0"]) == 3


def test_help_imports_nothing_heavy():
    code = "import sys, wsn_sim.cli; wsn_sim.cli.build_parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=ROOT
    ).stdout.split()
    assert "argparse" in loaded
    assert not {"numpy", "pydantic", "rich", "polars"} & set(loaded)


def test_a_terminal_is_told_once_why_it_waits_for_the_compiler(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    with Terminal():
        assert "Compiling" not in capsys.readouterr().err
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling inner loops") == 1
