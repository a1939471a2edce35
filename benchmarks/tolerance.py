"""Logs without labels: frames beside sending on change, bits beside the swinging door, outages, and speed.

It runs on the made-up greenhouse log. If WSN_SIM_DATA names a folder that holds the public logs of
docs/tolerances.md as house/, building/ and building-broken/, it runs on those too.
"""

import contextlib
import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

import wsn_sim
from wsn_sim.api import Run

POINT_BITS = 24  # of the swinging door: a time and a value
DAY_S = 86_400
OUTAGE_S = 6 * 3600
OUTAGES_A_NODE = 8
INTERVAL_SDS = 1.645


class Log(NamedTuple):
    name: str
    arguments: list[str]  # of `wsn-sim fit`
    frames_target: str = ""
    bits_target: str = ""


def logs(folder: Path) -> list[Log]:
    with contextlib.chdir(folder), contextlib.redirect_stdout(None):
        runpy.run_path(str(Path(__file__).parent.parent / "scenarios/greenhouse_log.py"))
    nodes = [f"--node={node}={node}_*" for node in ("north", "middle", "south", "store")]
    tolerances = ["--tolerance=*temp=0.3", "--tolerance=*humidity=2"]
    found = [Log("greenhouse", [str(folder / "greenhouse.csv"), *tolerances, *nodes])]
    if data := os.environ.get("WSN_SIM_DATA"):

        def files(name: str) -> list[str]:
            return sorted(map(str, Path(data, name).glob("*.csv")))

        house = [
            "--tolerance=T*=0.3",
            "--tolerance=RH_*=2",
            *(f"--node=n{n}=T{n},RH_{n}" for n in range(1, 10)),
        ]
        rooms = [
            "--node-per-file",
            *(f"--tolerance={each}" for each in ("temp*=0.3", "humidity=2", "co2=50")),
        ]
        found += [
            Log("house", files("house") + house, "1.3 times fewer", "0.85"),
            Log("building", files("building") + rooms, "1.2 times fewer", "0.22"),
            Log("building, with the broken room", files("building") + files("building-broken") + rooms),
        ]
    return found


def swinging_door(series: np.ndarray, tolerance: float, longest: int) -> int:
    """The points of a broken line that stays within the tolerance, with a point at least every `longest`.

    Two doors hinge on the last point, and each reading closes them further. When they would cross, a new
    point goes in the epoch before, between the doors. (The usual form keeps the reading there, and can be
    wrong by twice the tolerance.)
    """
    epochs = np.flatnonzero(~np.isnan(series))
    if len(epochs) == 0:
        return 0
    knots = [(epochs[0], series[epochs[0]])]
    low, high = -np.inf, np.inf
    for before, epoch in pairwise(epochs):
        start, value = knots[-1]
        slopes = (series[epoch] - value + np.array([-tolerance, tolerance])) / (epoch - start)
        if before > start and (slopes[0] > high or slopes[1] < low or epoch - start > longest):
            knots.append((before, value + (low + high) / 2 * (before - start)))
            low, high = (series[epoch] - knots[-1][1] + np.array([-tolerance, tolerance])) / (epoch - before)
        else:
            low, high = max(low, slopes[0]), min(high, slopes[1])
    start, value = knots[-1]
    if epochs[-1] > start:
        knots.append((epochs[-1], value + (low + high) / 2 * (epochs[-1] - start)))
    errors = np.interp(epochs, *np.transpose(knots)) - series[epochs]
    assert np.abs(errors).max() <= tolerance * (1 + 1e-9)
    return len(knots)


def by_channel(run: Run, column: str) -> np.ndarray:
    """(T, C), in tolerances."""
    tolerances = run.channels["tolerance"].to_numpy()
    return run.estimates[column].to_numpy().reshape(-1, len(tolerances)) / tolerances


def command_s(*arguments: str) -> float:
    """Its CPU time, with no stored designs."""
    before = os.times()
    environment = os.environ | {"WSN_SIM_CACHE": ""}
    subprocess.run(
        [sys.executable, "-m", "wsn_sim", *arguments], check=True, capture_output=True, env=environment
    )
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def frames_row(log: Log, scenario: Path) -> list[str]:
    ours = wsn_sim.run(scenario)
    theirs = wsn_sim.run(scenario, set={"encoder.scheme": "on_change"})
    frames = [run.nodes["frames_sent"].to_numpy() for run in (ours, theirs)]
    worst = np.argmax(frames[0] / frames[1].clip(1))
    return [
        f"{log.name}: frames, deadline of one period",
        f"{ours['frame_share']:.2%}, with {ours['within_tolerance']:.2%} within tolerance; "
        f"{theirs['frame_share'] / ours['frame_share']:.2f} times fewer; "
        f"{ours['interval_coverage']:.0%} inside the 90% interval",
        f"on change: {theirs['frame_share']:.2%}; "
        f"at the worst node, {frames[1][worst]} to our {frames[0][worst]}",
        log.frames_target,
    ]


def bits_row(log: Log, scenario: Path) -> list[str]:
    run = wsn_sim.run(scenario, set={"server.deadline": "24 h"}, save_posteriors=True)
    about = run["about"]
    day = round(DAY_S / about["period_s"])
    points = sum(swinging_door(series, 1.0, day) for series in by_channel(run, "reading").T)
    door_bits = POINT_BITS * points / (about["epochs"] * about["sensors"])
    return [
        f"{log.name}: bits a node an epoch, deadline of 24 h",
        f"{run['payload_bits']:.3f}, with {run['within_tolerance']:.2%} within tolerance",
        f"swinging door: {door_bits:.2f}; raw: {run['ladder']['raw']['payload_bits']:.1f}",
        log.bits_target,
    ]


def outage_row(log: Log, scenario: Path, label: str, changes: dict[str, str]) -> list[str]:
    """Each node in its own run, with its outages spread over the test rows."""
    whole = wsn_sim.run(scenario, save_posteriors=True)
    readings = by_channel(whole, "reading")
    period_s = whole["about"]["period_s"]
    length = round(OUTAGE_S / period_s)
    stride = max(len(readings) // OUTAGES_A_NODE, 2 * length)
    rng = np.random.default_rng(0)
    errors, held_errors, sds = [], [], []
    for node in whole.channels["node"].unique(maintain_order=True):
        starts = np.arange(length + rng.integers(stride - length), len(readings) - length, stride)
        outages = [
            {"nodes": [node], "start": f"{s * period_s} s", "duration": f"{OUTAGE_S} s"} for s in starts
        ]
        run = wsn_sim.run(scenario, set=changes | {"faults.outages": outages}, save_posteriors=True)
        own = (whole.channels["node"] == node).to_numpy()
        out = starts[:, None] + np.arange(length)
        errors.append((by_channel(run, "estimate") - readings)[out][..., own].ravel())
        held_errors.append((readings[starts - 1, None] - readings[out])[..., own].ravel())
        sds.append(by_channel(run, "sd")[out][..., own].ravel())
    error, held_error, sd = map(np.concatenate, (errors, held_errors, sds))
    scored = ~np.isnan(held_error)
    ours, theirs = (np.sqrt(np.mean(each[scored] ** 2)) for each in (error, held_error))
    covered = np.mean((np.abs(error) <= INTERVAL_SDS * sd)[scored])
    return [
        f"{log.name}: error in 6-hour outages, in tolerances, {label}",
        f"{ours:.2f}, {theirs / ours:.2f} times smaller; {covered:.0%} inside the 90% interval",
        f"holding: {theirs:.2f}; {wsn_sim.run(scenario, set=changes)['frame_share']:.2%} of epochs send",
        "1.25 times; 80% to 97%" if log.frames_target else "",
    ]


def measure() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, log in enumerate(logs(folder)):
            scenario = folder / f"fit{number}/scenario.toml"
            fit = ("fit", *log.arguments, "--out", str(scenario.parent))
            run = ("run", str(scenario), "--out", str(folder / f"run{number}"))
            if number == 0:  # compiles the loops
                command_s(*fit)
                command_s(*run)
            times = f"fit {command_s(*fit):.1f} s, run {command_s(*run):.1f} s"
            yield [
                f"{log.name}: whole commands, CPU time",
                times,
                "",
                "20 s, 10 s" if log.name == "house" else "",
            ]
            yield frames_row(log, scenario)
            yield bits_row(log, scenario)
            if log.frames_target or number == 0:
                yield outage_row(log, scenario, "by default", {})
                for heartbeat in ("3 h", "1 h"):
                    changes = {"encoder.heartbeat": heartbeat}
                    yield outage_row(log, scenario, f"with a heartbeat of {heartbeat}", changes)
                yield outage_row(log, scenario, "with raw readings", {"encoder.scheme": "raw"})


if __name__ == "__main__":
    for row in measure():
        print(" | ".join(row), flush=True)
