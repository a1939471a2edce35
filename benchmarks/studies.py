"""How long studies take, and how near a plan comes to the best of a grid. It takes about 20 minutes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

import wsn_sim

TRACKING = wsn_sim.Scenario(model={"generator": "tracking", "window": 4}, epochs=4000)
OVER_RADIO = TRACKING.with_values({"network.radio": "ieee802154"})
MAX_LOST = 0.05
SCENARIOS = Path(__file__).parent.parent / "scenarios"
FRACTIONS = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1]


class PlanCase(NamedTuple):
    name: str
    scenario: wsn_sim.Scenario
    minimize: str
    cost: str
    max_lost: float
    grid_bits: list[int | None]  # each is tried with every one of FRACTIONS


PLANS = [
    PlanCase("tracking", OVER_RADIO, "energy", "energy_j", 0.05, [2, 3, 4, 6, 8, None]),
    PlanCase(
        "machine",
        wsn_sim.Scenario.load(SCENARIOS / "machine.toml"),
        "bits",
        "payload_bits",
        0.15,
        [1, 2, 3, 4, 5, 6, 8],
    ),
    PlanCase(
        "moving_target",
        wsn_sim.Scenario.load(SCENARIOS / "moving_target.toml"),
        "air",
        "air_bits",
        0.05,
        [12, 16, 24, 32, None],
    ),
]
# Normal almost always, with a fault about once in 2,000 epochs that lasts about 20.
ALARM = wsn_sim.Scenario(
    target="filter",
    model={
        "transition": [[0.9995, 0.0005], [0.05, 0.95]],
        "emission": [[0.6, 0.3, 0.08, 0.02], [0.1, 0.2, 0.3, 0.4]],
        "window": 4,
        "sensors": 4,
    },
    network={"radio": "ieee802154"},
)
ALARM_SEEDS = 20


def timed(command: str, scenario: wsn_sim.Scenario, *options: str) -> tuple[float, float, dict]:
    """Wall and CPU seconds of the whole command, page included, with no design kept from before."""
    with tempfile.TemporaryDirectory() as folder:
        scenario.save(path := Path(folder, "scenario.toml"))
        arguments = [sys.executable, "-m", "wsn_sim", command, path, "--out", Path(folder, "out"), *options]
        start_s, before = time.perf_counter(), os.times()
        subprocess.run(arguments, check=True, capture_output=True, env=os.environ | {"WSN_SIM_CACHE": ""})
        wall_s, cpu_s = time.perf_counter() - start_s, sum(os.times()[2:4]) - sum(before[2:4])
        return wall_s, cpu_s, json.loads(Path(folder, "out", "study.json").read_text())


def against_grid(case: PlanCase) -> dict:
    options = f"--max-lost={case.max_lost}", f"--minimize={case.minimize}"
    wall_s, cpu_s, study = timed("plan", case.scenario, *options)
    grid = wsn_sim.compare(
        case.scenario, {"encoder.bits": case.grid_bits, "encoder.send_fraction": FRACTIONS}
    ).table
    best = grid.filter(pl.col("information_lost") <= case.max_lost)[case.cost].min()
    # As it ran in the search, which is on the grid's own seed.
    ours = next(row for row in study["rows"] if row["chosen"])["figures"][case.cost]
    design = case.scenario.with_values(study["best"]["values"])
    anew = wsn_sim.compare(design, {"seed": range(1, 11)}).table["information_lost"]
    return {
        "what": f"Plan for the least {case.minimize} on {case.name}, losing at most {case.max_lost}",
        "ours": f"{wall_s:.0f} s ({cpu_s:.0f} s of CPU) for {len(study['rows'])} designs; {ours:.4g}, "
        f"{ours / best - 1:+.1%}; lost {anew.mean():.4f} on 10 new seeds, {anew.max():.4f} at worst",
        "peer": f"the best of a grid of {grid.height}: {case.cost} {best:.4g}",
        "target": "under 120 s; at most +10%; within the limit",
    }


def rare_events() -> dict:
    losses = []
    for seed in range(ALARM_SEEDS):
        best = wsn_sim.plan(ALARM, max_lost=MAX_LOST, set={"seed": seed}).best
        long_run = wsn_sim.compare(best, {"seed": [777]}, set={"replications": 1, "epochs": 1_500_000})
        losses.append(long_run.table["information_lost"][0])
    return {
        "what": f"Plans for an alarm with rare events, losing at most {MAX_LOST}, on {ALARM_SEEDS} seeds",
        "ours": f"{sum(loss <= MAX_LOST for loss in losses)} held in a long run; {max(losses):.4f} at worst",
        "peer": "none",
        "target": "at least 18",
    }


def budgets() -> list[dict]:
    twenty = f"--vary=encoder.bits={','.join(map(str, range(1, 21)))}"
    wall_s, cpu_s, _ = timed("compare", TRACKING, twenty, "--jobs=1")
    return [
        {
            "what": "Budgets of 1 to 20 bits on tracking, 4,000 epochs, ideal radio, one job",
            "ours": f"{wall_s:.1f} s ({cpu_s:.1f} s of CPU)",
            "peer": "none",
            "target": "under 40 s",
        }
    ]


def jobs() -> list[dict]:
    long = OVER_RADIO.with_values({"replications": 16})
    one, two = (timed("compare", long, "--vary=encoder.bits=1,2,4,8", f"--jobs={n}") for n in (1, 2))
    return [
        {
            "what": "Four budgets on tracking over 802.15.4, 16 replications, two jobs",
            "ours": f"{two[0]:.1f} s ({two[1]:.1f} s of CPU), {one[0] / two[0]:.2f} times as fast",
            "peer": f"one job: {one[0]:.1f} s ({one[1]:.1f} s of CPU)",
            "target": "at least 1.7 times",
        }
    ]


def measure() -> list[dict]:
    return [*map(against_grid, PLANS), rare_events(), *budgets(), *jobs()]


if __name__ == "__main__":
    for row in measure():
        print(" | ".join(row.values()))
