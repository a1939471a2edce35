"""`python -m tests.store_format` writes small files of the current format to stored/."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

import wsn_sim
from tests.linear_rig import random_model, sample
from tests.log_rig import rooms
from tests.shared import ROOT
from wsn_sim.folders import FORMAT_VERSION

DRAWN = ("report.html", "charts", ".runs")  # pages are drawn again from the other files
FAULTS = {"deaths": [{"nodes": "b", "at": "30 min"}], "outages": [{"start": "10 min", "duration": "5 min"}]}
CHAIN = {
    "model": {"generator": "features", "states": 6, "symbols": 8, "sensors": 2, "window": 4},
    "epochs": 30,
}
LINEAR = {"model": {"file": "linear-model/model.npz", "observations": "linear-model/observations.npz"}}
FIELD = {"model": {"generator": "potts", "sensors": 4}, "epochs": 20}
LORA = {"network.radio": "lora"}
#: A run with its frames for each kind of design.
DESIGNS = {
    "triggered": ("fit/scenario.toml", LORA | {"encoder.scheme": "triggered"}),
    "on-change": ("fit/scenario.toml", {"encoder.scheme": "on_change", "encoder.nodes.b.every": 2}),
    "gate": (CHAIN, {"encoder.scheme": "codebook", "encoder.bits": 2, "encoder.send_fraction": 0.5}),
    "trellis": (CHAIN, {"encoder.scheme": "weighted", "encoder.bits": 6, "network.batch": 2}),
    "thesis": (CHAIN, {"encoder.scheme": "thesis", "encoder.rank": 2}),
    "field": (FIELD, {"encoder.scheme": "weighted", "encoder.rank": 2, "encoder.bits_per_value": 4}),
    "linear": (LINEAR, {"encoder.bits": 6}),
    "linear-news": (LINEAR, {"encoder.scheme": "triggered"}),
    "forecast": ("log-fit/scenario.toml", LORA),
    "waiting": ("log-fit/scenario.toml", LORA | {"server.deadline": "3 h"}),
}


def fit_logs():
    rng = np.random.default_rng(0)
    states = np.arange(240) // 15 % 2
    labelled = {name: (2 * states + rng.normal(size=240)).round(1) for name in ("a", "b")}
    wsn_sim.fit(pl.DataFrame(labelled | {"state": states}), state="state", period="1 min", out="fit")
    temperatures = rooms(days=6, nodes=2)[..., 0].round(2)
    unlabelled = pl.DataFrame(temperatures, schema=["north", "south"], orient="row")
    wsn_sim.fit(unlabelled, tolerance={"*": 0.3}, period="30 min", out="log-fit")


def write_linear_model(folder):
    rng = np.random.default_rng(0)
    system, sensors = random_model(rng, states=2, sensors=2, readings=2)
    states, values = sample(rng, system, sensors, epochs=30, missing=0.1)
    folder.mkdir()
    np.savez(
        folder / "model.npz",
        dynamics=system.dynamics,
        process_noise=system.process_noise,
        measurement=sensors.measurement,
        measurement_noise=sensors.noise,
    )
    np.savez(folder / "observations.npz", values=values, states=states)


def write_all():
    fit_logs()
    write_linear_model(Path("linear-model"))
    fitted = "fit/scenario.toml"
    wsn_sim.run(fitted, "run", set={"network.radio": "ieee802154", "faults": FAULTS})
    wsn_sim.compare(fitted, {"encoder.send_fraction": [0.2, 1]}, "compare", jobs=1)
    wsn_sim.plan(fitted, "plan", max_lost=0.3, jobs=1)
    wsn_sim.design(CHAIN, "design")
    wsn_sim.design(LINEAR, "linear-design")
    for name, (scenario, keys) in DESIGNS.items():
        wsn_sim.run(scenario, f"designs/{name}", set=keys, save_frames=True, save_posteriors=True)
    wsn_sim.export("designs/triggered/scenario.toml", "export")
    for unread in ("firmware", "test"):
        shutil.rmtree(f"export/{unread}")
    for path in [path for name in DRAWN for path in Path().rglob(name)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    folder = ROOT / f"tests/stored/format-{FORMAT_VERSION}"
    folder.mkdir()
    with chdir(folder):
        write_all()
