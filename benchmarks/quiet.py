"""Quiet networks: 100 nodes on an 802.15.4 star that take a reading a minute, and seldom send."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import wsn_sim
from benchmarks.timing import bare_timeout_s, row, timed_run

NODES = 100
DAY = 24 * 60
YEAR = 365 * DAY
TRAINING_EPOCHS = 10 * DAY
ENCODERS = {
    "the gate": {"scheme": "raw", "send_fraction": 0.005},
    "`triggered`": {"scheme": "triggered", "send_fraction": 0.005},
    "`on_change`": {"scheme": "on_change", "deadband": 3},
}


def chain(encoder: dict, epochs: int = YEAR) -> wsn_sim.Scenario:
    """4 states that change twice a day. Each has a band of 4 symbols, and one reading in 1,000 strays."""
    transition = (1 - 2 / DAY) * np.eye(4) + 2 / DAY * (1 - np.eye(4)) / 3
    in_band = np.kron(np.eye(4), [0.1, 0.4, 0.4, 0.1])
    model = {"transition": transition, "emission": 0.999 * in_band + 0.001 / 16, "sensors": NODES}
    return wsn_sim.Scenario(
        epochs=epochs,
        period="1 min",
        target="filter",
        model=model,
        encoder=encoder | {"heartbeat": "6 h"},
        network={"radio": "ieee802154"},
    )


def log(folder: Path, nodes: int = NODES) -> wsn_sim.Scenario:
    """Room temperatures, to be known within 0.5 °C. Making and fitting a year of them takes 4 GB."""
    rng = np.random.default_rng(0)
    minutes = np.arange(TRAINING_EPOCHS + YEAR)

    def wandering(size: float) -> np.ndarray:
        values = lfilter([1], [1, -0.9995], rng.normal(size=len(minutes)))
        return size * values / values.std()

    shared = 20 + np.sin(2 * np.pi * minutes / DAY) + wandering(0.5)
    columns = {
        f"room{node}": (shared + wandering(0.3) + rng.normal(0, 0.02, len(minutes))).round(2)
        for node in range(nodes)
    }
    times = np.datetime64("2026-01-01", "ms") + minutes * np.timedelta64(1, "m")
    fitted = wsn_sim.fit(
        pl.DataFrame({"time": times, **columns}),
        out=folder,
        tolerance={"room*": 0.5},
        node={name: name for name in columns},
        test_share=YEAR / len(minutes),
    )
    changes = {"network.radio": "ieee802154", "encoder.heartbeat": "6 h"}
    return wsn_sim.Scenario.load(fitted.scenario_path).with_values(changes)


def cost_row(what: str, scenario: wsn_sim.Scenario) -> dict[str, str]:
    """The whole run's time is shared among its sensor-epochs, the few that send included."""
    result, seconds = timed_run(scenario)
    each_s = seconds / (NODES * len(result.epochs))
    ours = (
        f"{len(result.epochs) / DAY:.0f} days in {seconds:.1f} s, at {result['frame_share']:.2%} of frames; "
        f"a sensor-epoch is {each_s * 1e9:.0f} ns, or {each_s / bare_timeout_s(NODES):.2f} bare timeouts"
    )
    return row(f"Quiet network, {what}", ours, "0.4 timeouts; a year in 20 s")


def measure() -> Iterator[dict[str, str]]:
    os.environ["WSN_SIM_CACHE"] = ""
    for what, encoder in ENCODERS.items():
        wsn_sim.run(chain(encoder, epochs=1000))  # compiles
        yield cost_row(what, chain(encoder))
    with tempfile.TemporaryDirectory() as folder:
        wsn_sim.run(log(Path(folder, "small"), nodes=2))
        scenario = log(Path(folder, "log"))
        yield cost_row("a log with tolerances, with the learning of its design", scenario)
        yield cost_row("the same, once the design is stored", scenario)


if __name__ == "__main__":
    for measured in measure():
        print(" | ".join(measured.values()), flush=True)
