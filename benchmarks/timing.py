"""What the benchmarks of whole runs share."""

import time
from collections.abc import Generator

import simpy

import wsn_sim


def row(what: str, ours: str, target: str = "", peer: str = "") -> dict[str, str]:
    return {"what": what, "ours": ours, "peer": peer, "target": target}


def timed_run(scenario: wsn_sim.Scenario) -> tuple[wsn_sim.Run, float]:
    """A run with its design, sampling, inference and logs, and the CPU seconds of all its threads."""
    started = time.process_time()
    result = wsn_sim.run(scenario)
    return result, time.process_time() - started


def bare_timeout_s(processes: int) -> float:
    """What SimPy takes for one timeout, among this many processes that do nothing else."""

    def wait(env: simpy.Environment, delay: int) -> Generator[simpy.Event, None, None]:
        while True:
            yield env.timeout(delay)

    env = simpy.Environment()
    events = 300_000
    for process in range(processes):
        env.process(wait(env, 1_000_000 + 997 * process % 100_000))
    started = time.process_time()
    for _ in range(events):
        env.step()
    return (time.process_time() - started) / events
