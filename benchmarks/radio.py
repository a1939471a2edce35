"""Delivery and latency beside ns-3's."""

import random

import numpy as np

from benchmarks.ns3 import STAR, ns3_program, ns3_star
from tests.network_rig import carry, steady

WORKLOADS = 40
MESSAGES = 10_000


def agreement(program: str) -> list[dict]:
    """Random workloads, from a lone sender to a channel that loses most frames."""
    rng, deliveries, delivery_gaps, latency_gaps = random.Random(0), [], [], []
    for _ in range(WORKLOADS):
        nodes, payload = rng.choice([2, 3, 5, 8, 15, 30, 60]), rng.choice([4, 8, 16, 32, 64, 90, 116])
        period_s, ack = rng.choice([0.1, 0.25, 1.0]), rng.random() < 0.6
        jitter_s, epochs = period_s * rng.choice([0, 0.01, 0.1, 0.5, 1]), MESSAGES // nodes
        theirs = ns3_star(program, nodes, epochs, period_s, payload=payload, jitter=jitter_s, ack=int(ack))
        # ns-3 drains its queues at the end, so the last deadline is far off.
        timing = {"period_s": period_s, "deadline_s": 1000, "jitter": f"{jitter_s} s", "queue": MESSAGES}
        ours = carry(steady(epochs, nodes, 8 * payload), ack=ack, **timing, **STAR)
        deliveries.append(float(theirs["pdr"]))
        delivery_gaps.append(100 * abs(ours.delivered.mean() - deliveries[-1]))
        latency_gaps.append(100 * abs(1000 * ours.latency_s.mean() / float(theirs["lat_mean_ms"]) - 1))
    return [
        {
            "what": f"Delivery on {WORKLOADS} random stars, gap to ns-3",
            "ours": f"mean {np.mean(delivery_gaps):.2f}, worst {max(delivery_gaps):.2f} points",
            "peer": f"ns-3 delivers {min(deliveries):.0%} to {max(deliveries):.0%}",
            "target": "1.5 points",
        },
        {
            "what": f"Mean latency on {WORKLOADS} random stars, gap to ns-3",
            "ours": f"mean {np.mean(latency_gaps):.1f}%, worst {max(latency_gaps):.1f}%",
            "peer": "",
            "target": "10%",
        },
    ]


def measure() -> list[dict]:
    program = ns3_program()
    return agreement(program) if program else []


if __name__ == "__main__":
    for row in measure():
        print(" | ".join(row.values()))
