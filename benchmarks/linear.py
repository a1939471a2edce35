"""What the schemes keep of a linear system, and how long whole runs and designs take."""

import os
import time
from typing import Any

import numpy as np

import wsn_sim
from benchmarks.kalman import random_model

MODELS = {
    "moving_target": {"generator": "moving_target"},
    "diffusion": {"generator": "diffusion", "sensors": 25},
    "slow level": {
        "dynamics": [[0.999]],
        "process_noise": [[0.002]],
        "measurement": [[1]],
        "measurement_noise": [[1]],
        "sensors": 8,
    },
}


def lost(model: dict[str, Any], **encoder: Any) -> str:
    result = wsn_sim.run(wsn_sim.Scenario(model=model, encoder=encoder, epochs=4000, target="filter"))
    return f"{100 * result['information_lost']:.2g}%"


def cpu_seconds(work: Any, **scenario: Any) -> str:
    started = time.process_time()
    work(wsn_sim.Scenario(**scenario))
    return f"{time.process_time() - started:.2g} s"


def random_arrays(states: int, readings: int) -> dict[str, Any]:
    system, sensors = random_model(np.random.default_rng(0), states, readings, is_correlated=True)
    arrays = {"measurement": sensors.measurement, "measurement_noise": sensors.noise}
    return arrays | {"dynamics": system.dynamics, "process_noise": system.process_noise}


def measure() -> list[dict[str, str]]:
    rows = []
    for name, model in MODELS.items():
        by_bits = ", ".join(lost(model, bits=bits) for bits in (2, 4, 8, 16))
        rows.append({"what": f"Lost by {name} at 2, 4, 8 and 16 bits", "ours": by_bits, "peer": ""})
        for share in (0.3, 0.1, 0.02):
            rows.append(
                {
                    "what": f"Lost by {name}, triggered, send_fraction {share}",
                    "ours": lost(model, scheme="triggered", send_fraction=share),
                    "peer": f"raw readings in turns: {lost(model, scheme='raw', send_fraction=share)}",
                }
            )
    many = {"generator": "moving_target", "sensors": 1000}
    field = {"generator": "diffusion", "sensors": 128}
    timed = {
        "Run moving_target, 100,000 epochs": (wsn_sim.run, MODELS["moving_target"], {"bits": 16}, 100_000),
        "Run 1,000 sensors, 1,000 epochs": (wsn_sim.run, many, {"bits": 16}, 1000),
        "Run 1,000 sensors, 1,000 epochs, triggered": (wsn_sim.run, many, {"threshold": 0.5}, 1000),
        "Run diffusion on 128 sites, 1,000 epochs": (wsn_sim.run, field, {"bits": 6}, 1000),
        "Run diffusion on 128 sites, 1,000 epochs, triggered": (wsn_sim.run, field, {"threshold": 0.5}, 1000),
        "Design every rank, 32 states and readings": (wsn_sim.design, random_arrays(32, 32), {}, 1000),
    }
    for what, (work, model, encoder, epochs) in timed.items():
        rows.append(
            {"what": what, "ours": cpu_seconds(work, model=model, encoder=encoder, epochs=epochs), "peer": ""}
        )
    return rows


if __name__ == "__main__":
    os.environ["WSN_SIM_CACHE"] = ""  # so that designing is timed
    for row in measure():
        print(" | ".join([*row.values(), ""]), flush=True)
