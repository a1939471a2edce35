"""What the schemes keep, in how many bits: the figures of docs/schemes.md.

WSN_SIM_BLE and WSN_SIM_ROOM may name replay scenarios of the measured data that the page describes.
"""

import os
import time
from collections.abc import Iterator

import wsn_sim
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.setup import set_up

SEEDS = range(5)
MODELS = {
    "faint": {"generator": "features", "strength": 0.015, "sensors": 4, "window": 16},
    "features": {"generator": "features", "window": 16},
    "tracking": {"generator": "tracking", "window": 4},
    "thesis": {"generator": "thesis"},
    "tracking64": {"generator": "tracking", "sensors": 64, "window": 4},
}
QUIET = {"encoder.bits": 4, "encoder.send_fraction": 0.15}
LINK = {"network.radio": "link"}
DYING = {
    "network.radio": "ieee802154",
    "network.ack": False,
    "network.loss": 0.3,
    "faults.deaths": {"fraction": 0.2, "at": "2000 s"},
}
CASES = [
    ("faint", "26 bits", {"encoder.bits": 26}, "1%"),
    ("faint", "25 bits", {"encoder.bits": 25}, ""),
    ("faint", "24 bits", {"encoder.bits": 24}, ""),
    ("features", "26 bits", {"encoder.bits": 26}, "1%"),
    ("features", "24 bits", {"encoder.bits": 24}, ""),
    ("features", "23 bits", {"encoder.bits": 23}, ""),
    ("tracking", "4 bits", {"encoder.bits": 4}, "1%"),
    ("thesis", "15 bits", {"encoder.bits": 15}, "0"),
    *((name, "the thesis at full rank", {"encoder.scheme": "thesis"}, "") for name in list(MODELS)[:4]),
    ("tracking64", "4 bits, 30% sending", QUIET | {"encoder.send_fraction": 0.3}, "2.5%"),
    ("tracking64", "4 bits, 15% sending", QUIET, ""),
    ("tracking64", "the same, 30% lost", QUIET | LINK | {"network.loss": 0.3}, "16%"),
    ("tracking64", "the same, 99% lost", QUIET | LINK | {"network.loss": 0.99}, "110%"),
    ("tracking64", "the same, two epochs late", QUIET | LINK | {"network.delay": "2.5 s"}, "110%"),
    ("tracking64", "the same, 30% lost and a fifth dying", QUIET | DYING, "16%"),
    ("tracking64", "4 bits, 30% lost and a fifth dying", DYING | {"encoder.bits": 4}, "5%"),
]


def scenario(name: str, seed: int) -> wsn_sim.Scenario:
    return wsn_sim.Scenario(model=MODELS[name] | {"seed": seed}, seed=seed, epochs=4000)


def measured(base: wsn_sim.Scenario, values: dict) -> dict:
    started = time.process_time()
    setup = set_up(base.with_values(values))
    design_s = time.process_time() - started
    chosen = {scheme.name for scheme in setup.design.schemes}
    return simulate(setup).figures | {"design_s": design_s, "chosen": chosen}


def row(what: str, runs: list[dict], target: str) -> dict[str, str]:
    def most(name: str) -> float:
        return max(run[name] for run in runs)

    least, chosen = (
        min(run["information_lost"] for run in runs),
        set().union(*(run["chosen"] for run in runs)),
    )
    ours = (
        f"{least:.2%} to {most('information_lost'):.2%} lost; {' and '.join(sorted(chosen))}; at most "
        f"{most('message_bits'):.2f} bits, {most('send_share'):.1%} sending, "
        f"{most('design_s'):.1f} s to design"
    )
    return {"what": what, "ours": ours, "peer": "", "target": target}


def budgets() -> Iterator[dict[str, str]]:
    """`auto` against the best single scheme at each budget, and against itself at any smaller one."""
    for name in list(MODELS)[:4]:
        base, losses, excess = scenario(name, 0), [], -1.0
        for bits in (1, 2, 4, 8, 16, 32, 64):
            auto, *others = (
                measured(base, {"encoder.bits": bits, "encoder.scheme": scheme})["information_lost"]
                for scheme in ("auto", "weighted", "codebook", "thesis")
            )
            excess = max(excess, auto - 1.1 * min(*others, *losses))
            losses.append(auto)
        yield {
            "what": f"{name}, auto at 1, 2, 4, ..., 64 bits",
            "ours": ", ".join(f"{lost:.2%}" for lost in losses),
            "peer": f"at most {excess:+.4f} beyond 1.1 times the best other",
            "target": "+0.001",
        }


def replays() -> Iterator[dict[str, str]]:
    if path := os.environ.get("WSN_SIM_BLE"):
        runs = [
            measured(wsn_sim.Scenario.load(path), {"encoder.bits": 6, "encoder.seed": seed}) for seed in SEEDS
        ]
        yield row("ble, 6 bits", runs, "5%")
    if path := os.environ.get("WSN_SIM_ROOM"):
        scores = [measured(wsn_sim.Scenario.load(path), {"encoder.bits": bits}) for bits in (4, None)]
        ours, raw = (f"accuracy {each['accuracy']:.3f}, log loss {each['log_loss']:.3f}" for each in scores)
        yield {"what": "room, 4 bits", "ours": ours, "peer": f"raw: {raw}", "target": "2 points and 0.05"}


def measure() -> list[dict[str, str]]:
    os.environ["WSN_SIM_CACHE"] = ""
    runs: list[list[dict]] = [[] for _ in CASES]
    for seed in SEEDS:
        for kept, (name, _, values, _) in zip(runs, CASES, strict=True):
            kept.append(measured(scenario(name, seed), values))
    rows = [
        row(f"{name}, {what}", kept, target)
        for kept, (name, what, _, target) in zip(runs, CASES, strict=True)
    ]
    return [*rows, *replays(), *budgets()]


if __name__ == "__main__":
    for each in measure():
        print(" | ".join(each.values()))
