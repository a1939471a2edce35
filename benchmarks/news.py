"""Frames against information lost for the schemes that send only news: the figures of docs/news.md.

WSN_SIM_DATA may name a folder with the public logs that the page describes.
"""

import os
import tempfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

import wsn_sim
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.setup import set_up

CAPS = np.geomspace(0.001, 0.6, 40).tolist()
LOSSY = {"network.radio": "ieee802154", "network.ack": False, "network.loss": 0.1}


def figures(scenario: wsn_sim.Scenario, values: dict) -> dict:
    return simulate(set_up(scenario.with_values(values))).figures


def row(what: str, ours: str, peer: str = "", target: str = "") -> dict[str, str]:
    return {"what": what, "ours": ours, "peer": peer, "target": target}


def described(run: dict) -> str:
    return f"{run['frame_share']:.2%} of frames, {run['information_lost']:.2%} lost"


def fewest_frames(scenario: wsn_sim.Scenario, scheme: str, most_lost: float) -> dict:
    """The run at the lowest cap from which every higher one also loses no more than this."""
    best = {}
    for cap in reversed(CAPS):
        run = figures(scenario, {"encoder.scheme": scheme, "encoder.send_fraction": cap})
        if run["information_lost"] > most_lost:
            break
        best = run
    return best


def best_deadbands(scenario: wsn_sim.Scenario, most_lost: float) -> dict:
    """`on_change` at its best, which no user could have: deadbands searched on the scored rows."""
    setup = set_up(scenario)
    names = setup.plan.names[: setup.world.model.sensors.count]

    def tried(deadbands: dict) -> dict:
        nodes = {name: {"deadband": deadband} for name, deadband in deadbands.items()}
        return figures(scenario, {"encoder": {"scheme": "on_change", "heartbeat": "999 d", "nodes": nodes}})

    chosen = dict.fromkeys(names, 0)
    best = tried(chosen)
    while True:
        steps = [
            chosen | {name: wider} for name in names for wider in (1, 2, 3, 4, 6, 16) if wider > chosen[name]
        ]
        runs = [(tried(step), step) for step in steps]
        better = [
            (run, step)
            for run, step in runs
            if run["information_lost"] <= most_lost and run["frame_share"] < best["frame_share"]
        ]
        if not better:
            return best

        def saving_for_loss(pair: tuple, best: dict = best) -> float:
            run, _ = pair
            return (best["frame_share"] - run["frame_share"]) / max(
                run["information_lost"] - best["information_lost"], 1e-4
            )

        best, chosen = max(better, key=saving_for_loss)


def on_a_log(name: str, scenario: wsn_sim.Scenario) -> Iterator[dict[str, str]]:
    for cap in (0.005, 0.0025):
        yield row(
            f"{name}, cap {cap}",
            described(figures(scenario, {"encoder.send_fraction": cap})),
            target="2% lost",
        )
    ours, on_change, gate = (fewest_frames(scenario, scheme, 0.02) for scheme in ("auto", "on_change", "raw"))
    peers = f"on_change: {described(on_change)}; the gate: {described(gate) if gate else 'over 60%'}"
    yield row(f"{name}, fewest frames for 2% lost", described(ours), peers, "a third of on_change")
    yield row(f"{name}, on_change tuned on the scored rows", described(best_deadbands(scenario, 0.02)))
    runs = [figures(scenario, LOSSY | {"encoder.send_fraction": 0.012, "seed": seed}) for seed in range(100)]
    losses = np.array([run["information_lost"] for run in runs])
    spread = (
        f"median {np.median(losses):.1%}, mean {losses.mean():.1%}, {(losses > 0.03).sum()} of 100 over 3%"
    )
    yield row(
        f"{name}, a tenth of frames lost",
        f"{runs[0]['frame_share']:.2%} of frames; {spread}",
        target="3% at 1.2%",
    )


def room(data: Path, out: Path) -> wsn_sim.Scenario:
    fitted = wsn_sim.fit(
        data / "room-occupancy/Occupancy_Estimation.csv",
        state="Room_Occupancy_Count",
        time="Date,Time",
        node={f"S{number}": f"S{number}_*" for number in range(1, 8)},
        test_from="2018-01-01",
        out=out / "room",
    )
    return wsn_sim.Scenario.load(fitted.scenario_path)


def office(data: Path, out: Path) -> wsn_sim.Scenario:
    folder = data / "office-occupancy"
    fitted = wsn_sim.fit(
        folder / "datatraining.txt",
        test=folder / "datatest.txt",
        state="Occupancy",
        time="date",
        out=out / "office",
    )
    return wsn_sim.Scenario.load(fitted.scenario_path)


def floor(data: Path, out: Path, column: str) -> wsn_sim.Scenario:
    """Five rooms, labelled by rule: the state is the set of those whose `column` is above its mean."""
    rooms = ("510", "552", "554", "556", "558")
    logs = [
        pl.read_csv(data / f"building/{name}.csv", infer_schema_length=None).select(
            "timestamp", pl.exclude("timestamp").name.prefix(f"r{name}_")
        )
        for name in rooms
    ]
    readings = [pl.col(f"r{name}_{column}") for name in rooms]
    are_high = [(each > each.mean()).cast(int).rolling_median(15, center=True) for each in readings]
    state = sum(2**place * is_high.fill_null(0).cast(int) for place, is_high in enumerate(are_high))
    log = reduce(lambda left, right: left.join(right, on="timestamp"), logs).drop_nulls()
    fitted = wsn_sim.fit(
        log.with_columns(state=state),
        state="state",
        time="timestamp",
        node={name: f"r{name}_*" for name in rooms},
        out=out / column,
    )
    return wsn_sim.Scenario.load(fitted.scenario_path)


def with_many_states(name: str, scenario: wsn_sim.Scenario) -> Iterator[dict[str, str]]:
    states = set_up(scenario).world.model.hidden.states
    for cap in (0.008, 0.016):
        ours, on_change = (
            figures(scenario, {"encoder.scheme": scheme, "encoder.send_fraction": cap})
            for scheme in ("auto", "on_change")
        )
        what = f"{name}, {states} states, cap {cap}"
        yield row(what, described(ours), f"on_change: {described(on_change)}", "3% at 0.8%")


def slow(seed: int) -> wsn_sim.Scenario:
    """A state that changes about once in 250 epochs, seen through 8 sensors' weak readings."""
    rng = np.random.default_rng(seed)
    transition = 0.995 * np.eye(5) + 0.005 * rng.dirichlet(np.ones(5), 5)
    weights = np.exp(0.35 * rng.standard_normal((8, 5, 16)))
    model = {"transition": transition, "emission": weights / weights.sum(axis=2, keepdims=True)}
    return wsn_sim.Scenario(model=model, epochs=20_000, seed=seed)


def measure() -> list[dict[str, str]]:
    os.environ["WSN_SIM_CACHE"] = ""
    rows = []
    for cap in (0.09, 0.06):
        runs = [figures(slow(seed), {"encoder.send_fraction": cap}) for seed in range(10)]
        frames, losses = ([run[name] for run in runs] for name in ("frame_share", "information_lost"))
        ours = f"at most {max(frames):.2%} of frames, {min(losses):.1%} to {max(losses):.1%} lost"
        rows.append(row(f"slow chain, cap {cap}", ours, target="5% lost"))
    if data := os.environ.get("WSN_SIM_DATA"):
        with tempfile.TemporaryDirectory() as out:
            folders = Path(data), Path(out)
            rows += on_a_log("room", room(*folders))
            rows += on_a_log("office", office(*folders))
            for column in ("light", "pir"):
                rows += with_many_states(f"rooms by {column}", floor(*folders, column))
    return rows


if __name__ == "__main__":
    for each in measure():
        print(" | ".join(each.values()))
