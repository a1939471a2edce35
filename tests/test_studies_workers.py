"""The same results from this process, from several, and from dask on loopback, whatever is killed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from pathlib import Path

import psutil
import pytest

import wsn_sim
from scenarios.delta_encoder import Delta
from wsn_sim import study_api
from wsn_sim.spreadsheet import read_csv
from wsn_sim.studies import pools

SCENARIO = """
epochs = 60
replications = 4
[model]
generator = "tracking"
side = 3
sensors = 3
symbols = 16
window = 2
[network]
radio = "ieee802154"
nodes = "nodes.csv"
"""
NODES = "name,x,y,role\nhub,0,0,sink\na,5,0,sensor\nb,0,5,sensor\nc,-5,0,sensor\n"
VARY = {"encoder.scheme": ["auto", "delta.py:Delta", Delta, "raw"], "encoder.bits": [3, None]}
# Its name tells where it ran.
WITNESS = """
import os

class Witness(Delta):
    name = f"{os.getpid()} {__file__}"

class Mortal(Delta):
    def encode(self, readings):
        if not os.path.exists(mark := __file__ + ".died"):
            open(mark, "w").close()
            os._exit(1)
        return super().encode(readings)

class Killer(Delta):
    def encode(self, readings):
        with open(__file__ + ".kills", "a") as marks:
            marks.write("x")
        os._exit(1)
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "delta.py").write_text(
        (files("wsn_sim.scenarios") / "delta_encoder.py").read_text() + WITNESS
    )
    (tmp_path / "nodes.csv").write_text(NODES)
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path / "s.toml"


def with_witness(scenario, **options):
    """Checks the table against one job's, and gives the process and the file of one of its runs."""
    vary = VARY | {"encoder.scheme": [*VARY["encoder.scheme"], "delta.py:Witness"]}
    table, alone = (
        wsn_sim.compare(scenario, vary, **options).table,
        wsn_sim.compare(scenario, vary, jobs=1).table,
    )
    assert table.drop("scheme_chosen").equals(alone.drop("scheme_chosen"))
    assert table["reason"].null_count() >= 6
    process, file = table["scheme_chosen"][-1].split(" ", 1)
    return int(process), Path(file)


def wait_until(condition):
    give_up = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


@contextmanager
def started(*arguments, **options):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_two_jobs_give_one_jobs_results(scenario):
    process, _ = with_witness(scenario, jobs=2)
    assert process != os.getpid() and not psutil.pid_exists(process)


def test_a_small_study_starts_no_process(scenario, monkeypatch):
    monkeypatch.setattr(pools, "_ALONE_S", 600)  # a busy machine must not make it long
    assert with_witness(scenario)[0] == os.getpid()


def test_a_long_study_moves_to_processes(scenario, monkeypatch):
    monkeypatch.setattr(pools, "_ALONE_S", 0)
    monkeypatch.setattr(pools, "_WORTH_S", 0)
    monkeypatch.setattr(pools.loky, "cpu_count", lambda: 2)
    perform = pools.perform

    def until_relieved(task, journal, **options):
        time.sleep(0.5 * bool(options))  # only this process's thread is given options
        return perform(task, journal, **options)

    monkeypatch.setattr(pools, "perform", until_relieved)
    vary = {"encoder.scheme": ["delta.py:Witness"], "seed": range(60)}
    ran_in = wsn_sim.compare(scenario, vary, set={"replications": 1}).table["scheme_chosen"]
    assert ran_in[0].startswith(f"{os.getpid()} ") and not ran_in[-1].startswith(f"{os.getpid()} ")


def test_a_worker_that_dies_is_replaced(scenario):
    table = wsn_sim.compare(scenario, {"encoder.scheme": ["delta.py:Mortal", "delta.py:Delta"]}, jobs=2).table
    assert scenario.with_name("delta.py.died").exists()
    assert table["kl_mean"].null_count() == 0
    assert table.drop("encoder.scheme", "scheme_chosen").n_unique() == 1


def test_a_run_that_kills_three_workers_is_a_row_with_its_reason(scenario):
    vary = {"encoder.scheme": ["raw", "delta.py:Killer", "delta.py:Delta"]}
    reasons = wsn_sim.compare(scenario, vary, set={"replications": 1}, jobs=2).table["reason"]
    assert reasons[0] is None and "died 3 times" in reasons[1] and reasons[2] is None
    assert scenario.with_name("delta.py.kills").read_text() == "xxx"


def test_a_killed_study_leaves_no_worker_and_resumes(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(study_api, "add_page", lambda *arguments: None)
    out, longer = tmp_path / "out", {"replications": 40}
    command = [
        "wsn_sim",
        "compare",
        scenario,
        "--vary=encoder.bits=2,3",
        "--set=replications=40",
        "--out",
        out,
    ]
    with started(*command, "--jobs=2") as study:
        wait_until(lambda: any(path.stat().st_size for path in out.glob(".runs/*")))
        children = psutil.Process(study.pid).children()
        study.send_signal(signal.SIGKILL)
    assert children and not (out / "results.csv").exists()
    wait_until(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children))
    wsn_sim.compare(scenario, {"encoder.bits": [2, 3]}, out, set=longer, jobs=1)
    whole = wsn_sim.compare(scenario, {"encoder.bits": [2, 3]}, set=longer, jobs=1)
    assert read_csv(out / "replications.csv").rows() == whole.replications.rows()


def test_dask_gives_the_same_results_and_refuses_other_code(scenario, tmp_path):
    distributed = pytest.importorskip("distributed")
    contact, elsewhere = tmp_path / "scheduler.json", tmp_path / "elsewhere"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(started("dask", "scheduler", *local, "--port=0", "--scheduler-file", contact))
        wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = ["dask", "worker", address, *local, "--no-nanny", "--local-directory", elsewhere]
        for _ in range(2):
            stack.enter_context(started(*worker, "--nthreads=2"))
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)

        process, file = with_witness(scenario, scheduler=address)
        assert process in client.run(os.getpid).values()
        assert file.is_relative_to(elsewhere) and not file.exists()

        out = tmp_path / "out"
        wsn_sim.compare(scenario, {"encoder.scheme": ["raw", "thesis"]}, out, scheduler=address)
        # The third design is the reference that sends on change.
        assert [len(path.read_text().split("\n[")) - 1 for path in out.glob(".runs/*")] == [4, 4, 4]

        other = shutil.copytree(Path(wsn_sim.__file__).parent, tmp_path / "other/wsn_sim")
        (other / "added.py").write_text("DIFFERENT = True\n")
        stack.enter_context(started(*worker, cwd=other.parent))
        client.wait_for_workers(3, timeout=120)
        with pytest.raises(wsn_sim.InputError, match="differs"):
            wsn_sim.compare(scenario, VARY, scheduler=address)
