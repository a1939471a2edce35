"""What happens to a network as it runs: the warm-up ends, nodes die, batteries run flat, and routes heal."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import simpy

from wsn_sim.network.meter import Usage
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.routing import Routes
from wsn_sim.network.sleeping import Alarm
from wsn_sim.network.station import Station
from wsn_sim.units import TICKS_PER_SECOND, divide_up, ticks

_BEFORE_EVERY_NODE: Any = -(2**62)
# A battery that is nearly flat is looked at this often in a period.
_CHECKS_A_PERIOD = 8
# A relay may receive and send a frame, each with every retry.
_HANDLINGS_A_FRAME = 16
# The share of a battery that is only rounding error.
_FLAT_SHARE = 1e-9


class Upkeep:
    """`reroute(routes, now)` is called whenever the best routes change."""

    def __init__(
        self,
        env: simpy.Environment,
        plan: NetworkPlan,
        stations: Sequence[Station],
        reroute: Callable[[Routes, int], None],
        rng: np.random.Generator,
    ) -> None:
        self._env = env
        self._topology = topology = plan.topology
        self._power = plan.power
        self._stations = stations
        self._reroute = reroute
        self._most_frames = _HANDLINGS_A_FRAME * plan.load.busiest(lambda node, size: 1).max()
        self._delay_ticks = ticks(topology.spec.faults.healing_delay)
        self._healing_ticks: set[int] = set()
        self.routes = topology.routes
        self.ran_flat: set[int] = set()
        # What each node used in the warm-up.
        self.warmup_usage = [Usage()] * len(stations)

        if topology.timing.warmup_epochs:
            self._at(topology.timing.warmup_ticks, self._end_warmup)
        self._schedule_deaths(rng)
        self._schedule_healings()
        for station, mains in zip(stations, topology.deployment.mains, strict=True):
            if not mains:
                self._check_battery(station, 0)

    def _at(self, tick: int, action: Callable[[int], None]) -> None:
        if tick <= self._topology.timing.end_ticks:
            alarm = Alarm(self._env, [lambda _: action(tick)])
            self._env.schedule(alarm, _BEFORE_EVERY_NODE, tick - self._env.now)

    def _end_warmup(self, now: int) -> None:
        self.warmup_usage = [station.meter.usage(now) for station in self._stations]

    def _schedule_deaths(self, rng: np.random.Generator) -> None:
        deployment = self._topology.deployment
        mortal = len(self._stations) - 1  # a fraction never takes the sink
        spared = rng.permutation(mortal).tolist()
        for death in self._topology.spec.faults.deaths:
            victims = [deployment.index(name, "faults.deaths") for name in death.nodes]
            # Each fraction takes nodes that no other fraction has taken.
            count = round((death.fraction or 0) * mortal)
            victims += spared[:count]
            spared = spared[count:]
            for victim in victims:
                self._at(ticks(death.at), partial(self._kill, self._stations[victim]))

    def _schedule_healings(self) -> None:
        deployment = self._topology.deployment
        for outage in self._topology.site.outages:
            if outage.node != deployment.sink:
                self._heal_after(outage.start)
                self._heal_after(outage.end)
        if deployment.trace:
            for change in deployment.trace.change_ticks:
                self._heal_after(change)

    def _kill(self, station: Station, now: int) -> None:
        if station.died_at is None:
            station.die(now)
            self._heal_after(now)

    def _heal_after(self, change: int) -> None:
        """New routes apply from the first epoch that starts a healing delay after the change."""
        topology = self._topology
        period = topology.timing.period_ticks
        tick = divide_up(change + self._delay_ticks, period) * period
        if topology.spec.faults.heal and not topology.single_hop and tick not in self._healing_ticks:
            self._healing_ticks.add(tick)
            self._at(tick, self._heal)

    def _heal(self, now: int) -> None:
        """Route by what was true one healing delay ago."""
        self._healing_ticks.discard(now)
        known = now - self._delay_ticks
        dead = {each.index for each in self._stations if each.died_at is not None and each.died_at <= known}
        down = {outage.node for outage in self._topology.site.outages if outage.start <= known < outage.end}
        routes = self._topology.router_at(known).routes(dead, down)
        if routes != self.routes:
            self.routes = routes
            self._reroute(routes, now)

    def _check_battery(self, station: Station, now: int) -> None:
        """Look again at the earliest time that the battery could be flat, so a large one costs no events."""
        if station.died_at is not None:
            return
        power = self._power
        node = station.index
        left_j = power.battery_j - sum(power.joules(node, station.meter.usage(now)).values())
        if left_j <= _FLAT_SHARE * power.battery_j:
            self.ran_flat.add(node)
            self._kill(station, now)
            return
        soonest = (left_j - power.sensing_j[node]) / power.most_w(node, self._most_frames) * TICKS_PER_SECOND
        at_rest = left_j / power.resting_w(station.meter.listens) * TICKS_PER_SECOND
        timing = self._topology.timing
        shortest_wait = timing.period_ticks / _CHECKS_A_PERIOD
        if now < timing.epochs_end_ticks:  # after which resting is free
            shortest_wait = min(shortest_wait, at_rest)
        self._at(now + int(max(soonest, shortest_wait)) + 1, partial(self._check_battery, station))
