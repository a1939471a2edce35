"""Writes greenhouse.csv, a made-up log without labels for trying `wsn-sim fit --tolerance`."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

ROWS_A_DAY = 144
ROWS = 40 * ROWS_A_DAY
# For each node: how many °C full sun adds, and how many rows it takes to warm up.
NODES = {"north": (3, 12), "middle": (5, 9), "south": (7, 6), "store": (1.5, 30)}

rng = np.random.default_rng(0)


def lagging(values: np.ndarray, rows: float) -> np.ndarray:
    return lfilter([1 / rows], [1, 1 / rows - 1], values)


def wandering(size: float, rows: float) -> np.ndarray:
    values = lagging(lagging(rng.normal(size=ROWS), rows), 4)
    return size * values / values.std()


daylight = np.maximum(-np.cos(2 * np.pi * np.arange(ROWS) / ROWS_A_DAY), 0)
sun = daylight * np.clip(0.8 + wandering(0.25, 100), 0.1, 1)
weather = wandering(2, 400)
log = {"time": np.datetime64("2026-04-06", "ms") + np.arange(ROWS) * np.timedelta64(10, "m")}
for node, (gain, rows) in NODES.items():
    warmth = lagging(gain * sun + weather, rows) + wandering(0.15, 20)
    watering = lagging(rng.random(ROWS) < 1 / ROWS_A_DAY, 10) * 80
    log[f"{node}_temp"] = (16 + warmth + rng.normal(0, 0.02, ROWS)).round(2)
    log[f"{node}_humidity"] = (70 - 2.5 * warmth + watering + rng.normal(0, 0.2, ROWS)).round(1)
log["south_temp"][1300] = 85.0  # a glitch, which the fit must stand
pl.DataFrame(log).write_csv("greenhouse.csv", datetime_format="%Y-%m-%d %H:%M")
print("Wrote greenhouse.csv")
