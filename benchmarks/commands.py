"""Each command, scheme and radio at a usual size and at ten times it, typed and from Python.

Times are CPU time, with one job and no stored designs. The command starts Python and draws its page; the
function does neither. Words after `python -m benchmarks.commands` pick the cases whose names hold them.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter

import wsn_sim
from wsn_sim.cache import CACHE

SCENARIOS = Path(__file__).parent.parent / "scenarios"
ROWS_A_DAY = 144
SCHEMES = {
    "auto at 4 bits": {},
    "auto in a tenth of the epochs": {"encoder.send_fraction": 0.1},
    "triggered": {"encoder.bits": None, "encoder.scheme": "triggered", "encoder.send_fraction": 0.1},
    "on_change": {"encoder.bits": None, "encoder.scheme": "on_change", "encoder.send_fraction": 0.1},
}
RADIOS = {
    "CSMA": {"radio": "ieee802154"},
    "TSCH": {"radio": "ieee802154", "mac": "tdma"},
    "LoRaWAN": {"radio": "lora"},
    "Sigfox": {"service": "sigfox"},
    "Iridium": {"service": "iridium"},
}


class Job(NamedTuple):
    """The same work, as a command's arguments and as a call."""

    arguments: list[str]
    call: Callable[[], Any]


class Size(NamedTuple):
    name: str
    longer: int
    wider: int


SIZES = [Size("usual", 1, 1), Size("ten times the epochs", 10, 1), Size("ten times the sensors", 1, 10)]


def on_scenario(command: str, scenario: wsn_sim.Scenario, **options: Any) -> Job:
    scenario.save("scenario.toml")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    if command == "export":
        options["out"] = "exported"
    call = partial(getattr(wsn_sim, command), scenario, **options)
    return Job([command, "scenario.toml", "--out=typed", *flags], call)


def example(name: str, sensors: int, size: Size, values: dict[str, Any]) -> wsn_sim.Scenario:
    scenario = wsn_sim.Scenario.load(SCENARIOS / f"{name}.toml", values)
    return scenario.with_values({"epochs": 2000 * size.longer, "model.sensors": sensors * size.wider})


def run_example(name: str, sensors: int, values: dict[str, Any], size: Size) -> Job:
    return on_scenario("run", example(name, sensors, size, values))


def run_radio(network: dict[str, str], size: Size) -> Job:
    scenario = example("machine", 16, size, {"period": "15 min"})
    return on_scenario(
        "run", wsn_sim.Scenario(**scenario.model_dump(exclude_unset=True) | {"network": network})
    )


def plan_example(name: str, sensors: int, max_lost: float, size: Size) -> Job:
    return on_scenario("plan", example(name, sensors, size, {}), max_lost=max_lost, jobs=1)


def design_linear(size: Size) -> Job:
    return on_scenario("design", example("moving_target", 8, size, {}))


def fit_log(size: Size) -> Job:
    """Forty days of eight temperatures, which share the weather and the time of day."""
    rng = np.random.default_rng(0)
    rows = np.arange(40 * ROWS_A_DAY * size.longer)
    shared = 3 * np.sin(2 * np.pi * rows / ROWS_A_DAY) + lfilter(
        [0.1], [1, -0.995], rng.normal(size=len(rows))
    )
    log = {"time": np.datetime64("2026-04-06", "ms") + rows * np.timedelta64(10, "m")}
    for number in range(8 * size.wider):
        own = lfilter([0.05], [1, -0.95], rng.normal(size=len(rows)))
        log[f"temp{number}"] = (16 + rng.uniform(0.5, 1.5) * shared + own).round(2)
    pl.DataFrame(log).write_csv("log.csv")
    call = partial(wsn_sim.fit, "log.csv", tolerance={"temp*": 0.3}, out="fitted")
    return Job(["fit", "log.csv", "--tolerance=temp*=0.3", "--out=typed"], call)


def on_log(command: str, values: dict[str, Any], size: Size, **options: Any) -> Job:
    path = fit_log(size).call().scenario_path
    return on_scenario(command, wsn_sim.Scenario.load(path, {"network.radio": "lora", **values}), **options)


def cases() -> Iterator[tuple[str, Callable[[Size], Job]]]:
    for name, values in SCHEMES.items():
        yield f"run tracking, {name}", partial(run_example, "tracking", 16, values)
    for name in ("auto in a tenth of the epochs", "triggered"):
        yield f"run moving_target, {name}", partial(run_example, "moving_target", 8, SCHEMES[name])
    for name, network in RADIOS.items():
        yield f"run machine over {name}", partial(run_radio, network)
    yield "design moving_target", design_linear
    yield "fit a log with tolerances", fit_log
    yield "run that log", partial(on_log, "run", {})
    yield "run that log with a deadline of 6 h", partial(on_log, "run", {"server.deadline": "6 h"})
    yield "export that log", partial(on_log, "export", {})
    yield "plan that log", partial(on_log, "plan", {}, min_within=0.97, jobs=1)
    yield "plan machine", partial(plan_example, "machine", 3, 0.15)


def typed_s(job: Job) -> float:
    before = os.times()
    subprocess.run([sys.executable, "-m", "wsn_sim", *job.arguments], check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def called_s(job: Job) -> float:
    CACHE.clear()  # or it would start with the designs of earlier cases
    started_s = time.process_time()
    job.call()
    return time.process_time() - started_s


def times_of(job_at: Callable[[Size], Job]) -> Iterator[str]:
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            job = job_at(size)
            if size is SIZES[0]:
                job.call()  # to compile, and to load what is compiled
            yield f"{size.name}: {typed_s(job):.1f} s typed, {called_s(job):.1f} s called"


if __name__ == "__main__":
    os.environ["WSN_SIM_CACHE"] = ""
    for what, job_at in cases():
        if all(word in what for word in sys.argv[1:]):
            print(
                what, "; ".join(times_of(job_at)), "none", "at most ten times as long", sep=" | ", flush=True
            )
