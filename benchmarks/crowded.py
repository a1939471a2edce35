"""What a CSMA transmission costs in a large multi-hop grid and in a small one, from a light load to a jam."""

import wsn_sim
from benchmarks.timing import row, timed_run

SMALL = 100
LARGE = 1024
# The period in seconds and the epochs of each grid. A lightly loaded one has the same traffic at its sink.
LOADS = {
    "light": {SMALL: (10, 600), LARGE: (100, 20)},
    "overloaded": {SMALL: (1, 400), LARGE: (1, 24)},
    "every node jammed": {SMALL: (0.05, 1000), LARGE: (0.05, 100)},
}


def grid(nodes: int, period_s: float, epochs: int) -> wsn_sim.Scenario:
    """Each node sends 4 bytes an epoch, and forwards others' frames through its four neighbours."""
    model = {"transition": [[0.9, 0.1], [0.1, 0.9]], "emission": [[0.8, 0.2], [0.2, 0.8]], "window": 32}
    return wsn_sim.Scenario(
        epochs=epochs,
        period=f"{period_s} s",
        model=model | {"sensors": nodes},
        network={"radio": "ieee802154", "layout": "grid", "spacing": "20 m", "range": "25 m"},
    )


def measure() -> list[dict[str, str]]:
    wsn_sim.run(grid(9, 1, 10))  # compiles
    rows = []
    for load, runs in LOADS.items():
        cost_s = {}
        said = {}
        for nodes, (period_s, epochs) in runs.items():
            result, seconds = timed_run(grid(nodes, period_s, epochs))
            cost_s[nodes] = seconds / result.nodes["frames_sent"].sum()
            said[nodes] = (
                f"{nodes:,} nodes: {cost_s[nodes] * 1e6:.1f} µs, {result['delivery_ratio']:.0%} delivered"
            )
        ours = f"{said[LARGE]}; {cost_s[LARGE] / cost_s[SMALL]:.2f} times the cost"
        rows.append(row(f"A transmission in a CSMA grid, {load}", ours, "2 times", peer=said[SMALL]))
    return rows


if __name__ == "__main__":
    for measured in measure():
        print(" | ".join(measured.values()))
