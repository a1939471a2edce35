"""Whole runs, with inference and logging: beside ns-3, at scale, and through the command line."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import simpy

import wsn_sim
from benchmarks.radio import STAR, ns3_star

FRAME_S = 37 * 32e-6
SCENARIOS = Path(__file__).parent.parent / "scenarios"
# A small process in between, because a child's peak memory starts from its parent's.
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def star(nodes: int, epochs: int) -> wsn_sim.Scenario:
    """20 bytes with ACKs, a 4-state model, and data frames on the air for a tenth of the time."""
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(4), 4), rng.dirichlet(np.full(256, 50), 4)
    return wsn_sim.Scenario(
        epochs=epochs,
        period=f"{10 * nodes * FRAME_S:.6f} s",
        model={"transition": transition, "emission": emission, "sensors": nodes, "window": 20},
        network=STAR,
    )


def bare_timeout_s(processes: int) -> float:
    def wait(env: simpy.Environment, delay: int):
        while True:
            yield env.timeout(delay)

    env, events = simpy.Environment(), 300_000
    for process in range(processes):
        env.process(wait(env, 1_000_000 + 997 * process % 100_000))
    start = time.process_time()
    for _ in range(events):
        env.step()
    return (time.process_time() - start) / events


def against_ns3(nodes: int, times: str, program: str | None) -> dict[str, str]:
    scenario = star(nodes, max(1_000_000 // nodes, 100))
    started = time.process_time()
    result = wsn_sim.run(scenario)
    ours_s, peer = (time.process_time() - started) / result["messages_offered"], ""
    if program and times:
        jitter_s, epochs = result["about"]["jitter_s"], max(100_000 // nodes**2, 2)
        theirs = ns3_star(program, nodes, epochs, float(scenario.period), payload=20, jitter=jitter_s)
        theirs_s = float(theirs["cpu_s"]) / int(theirs["offered"])
        peer = f"ns-3: {1 / theirs_s:,.0f} a second, {theirs_s / ours_s:.1f} times slower"
    return {
        "what": f"802.15.4 star of {nodes:,} nodes",
        "ours": f"{1 / ours_s:,.0f} a second, each {ours_s / bare_timeout_s(nodes):.1f} bare timeouts",
        "peer": peer,
        "target": f"{times}15 timeouts",
    }


def command(*arguments: object) -> tuple[float, float]:
    """Seconds on the clock and peak megabytes of one `wsn-sim` command, with no stored designs."""
    line = [sys.executable, "-c", METER, sys.executable, "-m", "wsn_sim", *map(str, arguments)]
    output = subprocess.run(
        line, env=os.environ | {"WSN_SIM_CACHE": ""}, capture_output=True, check=True
    ).stdout
    seconds, peak_kb = map(float, output.split()[-2:])
    return seconds, peak_kb / 1024


def row(what: str, ours: str, target: str = "") -> dict[str, str]:
    return {"what": what, "ours": ours, "peer": "", "target": target}


def at_scale(folder: Path) -> list[dict[str, str]]:
    rows, costs = [], []
    for nodes, epochs in ((10_000, 100), (10, 100_000), (10, 1_000_000)):
        star(nodes, epochs).save(folder / "star.toml")
        costs.append(command("run", folder / "star.toml", "--out", folder / "star"))
        page_mb = (folder / "star/report.html").stat().st_size / 1e6
        ours = f"{costs[-1][0]:.1f} s, {costs[-1][1]:.0f} MB, a page of {page_mb:.1f} MB"
        rows.append(row(f"`run`, star of {nodes:,} nodes for {epochs:,} epochs", ours, "2 GB and 5 MB"))
    longer, larger = np.divide(costs[2], costs[1])
    return [
        *rows,
        row(
            "Ten times the epochs", f"{longer:.1f} times as long, {larger:.2f} times the memory", "11 and 1.3"
        ),
    ]


def commands(folder: Path) -> list[dict[str, str]]:
    rows = [row("`--help`", f"{min(command('--help')[0] for _ in range(3)):.2f} s", "0.3 s")]
    tiny = ["run", SCENARIOS / "machine.toml", "--set=epochs=50", "--out", folder / "tiny"]
    rows.append(
        row("`run machine.toml`, 50 epochs", f"{min(command(*tiny)[0] for _ in range(3)):.2f} s", "1.5 s")
    )
    field = ["--set=model.sensors=1024", "--set=epochs=100", "--set=network.radio=ideal"]
    timed = [
        ("The demo", ["compare", SCENARIOS / "demo.toml"], "15 s"),
        ("`run`, a 32 × 32 field for 100 epochs", ["run", SCENARIOS / "flood.toml", *field], "30 s"),
        ("`design thesis.toml`", ["design", SCENARIOS / "thesis.toml"], ""),
    ]
    for name in ("machine", "tracking", "grid", "building", "farm", "flood", "faults", "thesis"):
        timed.append((f"`run {name}.toml`", ["run", SCENARIOS / f"{name}.toml"], ""))
    for number, (what, arguments, target) in enumerate(timed):
        rows.append(row(what, f"{command(*arguments, '--out', folder / str(number))[0]:.1f} s", target))
    return [*rows, row("`report` of the demo", f"{command('report', folder / '0')[0]:.1f} s")]


def measure() -> list[dict[str, str]]:
    wsn_sim.run(star(10, 10))
    program = os.environ.get("WSN_SIM_NS3_STAR")
    targets = {10: "4 times; ", 100: "30 times; ", 1000: "300 times; ", 10_000: ""}
    with tempfile.TemporaryDirectory() as folder:
        stars = [against_ns3(nodes, times, program) for nodes, times in targets.items()]
        return stars + at_scale(Path(folder)) + commands(Path(folder))


if __name__ == "__main__":
    for measured in measure():
        print(" | ".join(measured.values()))
