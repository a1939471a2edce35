"""Whole runs through the command line: at scale, and of each example."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import wsn_sim
from benchmarks.star import star
from benchmarks.timing import row

SCENARIOS = Path(__file__).parent.parent / "scenarios"
# A small process in between, because a child's peak memory starts from its parent's.
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(*arguments: object) -> tuple[float, float]:
    """Seconds on the clock and peak megabytes of one `wsn-sim` command, with no stored designs."""
    line = [sys.executable, "-c", METER, sys.executable, "-m", "wsn_sim", *map(str, arguments)]
    output = subprocess.run(
        line, env=os.environ | {"WSN_SIM_CACHE": ""}, capture_output=True, check=True
    ).stdout
    seconds, peak_kb = map(float, output.split()[-2:])
    return seconds, peak_kb / 1024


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
    with tempfile.TemporaryDirectory() as folder:
        return at_scale(Path(folder)) + commands(Path(folder))


if __name__ == "__main__":
    for measured in measure():
        print(" | ".join(measured.values()))
