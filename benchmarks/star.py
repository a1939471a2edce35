"""A busy 802.15.4 star, with sampling, inference and logging, beside ns-3 with none of those."""

import numpy as np

import wsn_sim
from benchmarks.ns3 import STAR, ns3_program, ns3_star
from benchmarks.timing import bare_timeout_s, row, timed_run

FRAME_S = 37 * 32e-6
PAYLOAD_BYTES = 20
MESSAGES = 1_000_000
# By the number of nodes, how many times as fast as ns-3 we should be. It is too slow for the last.
TARGETS = {10: 7, 100: 70, 1000: 800, 10_000: None}


def star(nodes: int, epochs: int) -> wsn_sim.Scenario:
    """20 bytes with ACKs, a 4-state model, and data frames on the air for a tenth of the time."""
    rng = np.random.default_rng(0)
    transition = rng.dirichlet(np.ones(4), 4)
    emission = rng.dirichlet(np.full(256, 50), 4)
    return wsn_sim.Scenario(
        epochs=epochs,
        period=f"{10 * nodes * FRAME_S:.6f} s",
        model={"transition": transition, "emission": emission, "sensors": nodes, "window": PAYLOAD_BYTES},
        network=STAR,
    )


def ns3_message_s(program: str, nodes: int, ours: wsn_sim.Run) -> float:
    epochs = max(100_000 // nodes**2, 2)
    period_s = float(ours.scenario.period)
    theirs = ns3_star(
        program, nodes, epochs, period_s, payload=PAYLOAD_BYTES, jitter=ours["about"]["jitter_s"]
    )
    return float(theirs["cpu_s"]) / int(theirs["offered"])


def measure() -> list[dict[str, str]]:
    program = ns3_program()
    wsn_sim.run(star(10, 10))  # compiles
    rows = []
    message_s = {}
    for nodes, times in TARGETS.items():
        result, seconds = timed_run(star(nodes, MESSAGES // nodes))
        message_s[nodes] = ours_s = seconds / result["messages_offered"]
        ours = f"{1 / ours_s:,.0f} a second, each {ours_s / bare_timeout_s(nodes):.1f} bare timeouts"
        peer = ""
        if program and times:
            theirs_s = ns3_message_s(program, nodes, result)
            peer = f"ns-3: {1 / theirs_s:,.0f} a second, {theirs_s / ours_s:.1f} times slower"
        rows.append(row(f"802.15.4 star of {nodes:,} nodes", ours, f"{times} times" if times else "", peer))
    growth = f"{message_s[1000] / message_s[10]:.2f} times the cost"
    return [*rows, row("A message at 1,000 nodes, against one at 10", growth, target="1.3")]


if __name__ == "__main__":
    for measured in measure():
        print(" | ".join(measured.values()))
