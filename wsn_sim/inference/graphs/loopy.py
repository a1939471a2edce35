"""Damped loopy belief propagation on logarithms, one row of evidence at a time."""

from itertools import count
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.compiling import compiled, unreordered
from wsn_sim.inference.graphs.factors import NumberedGraph
from wsn_sim.inference.graphs.support import FOUND, NONE_EXISTS, find_configuration
from wsn_sim.inference.graphs.wiring import Wiring, factor_message, level, wire

# Round a loop of hard constraints a message can fall without end; overflow would turn it into a false zero.
LOWEST_MESSAGE = -1e100
ROUNDING = 1e-14  # relative change in a log message that is only floating-point noise


class Propagated(NamedTuple):
    beliefs: Floats  # (n, states)
    converged: Bools  # (n,)
    impossible: Bools  # (n,): shown to have no configuration of positive weight
    sweeps: Ints  # (n,)


class Propagation:
    """A graph prepared for propagation. `log_unary` arguments are (n, states) and replace the graph's own."""

    def __init__(
        self,
        graph: NumberedGraph,
        damping: float,
        tolerance: float,
        max_sweeps: int,
        undamped_sweeps: int = 0,
    ) -> None:
        self.wiring = wire(graph)
        self._limits = (float(tolerance), int(max_sweeps), undamped_sweeps)
        core, branches = np.split(self.wiring.outward, [self.wiring.core_count])
        # Branches are passed in and out undamped, which solves a tree in one sweep.
        self._schedule = np.concatenate([branches[::-1], _by_colour(graph, core), branches])
        self._damping = np.zeros(len(graph.sizes))
        self._damping[core] = damping

    def marginals(self, log_unary: Floats) -> Propagated:
        n = len(log_unary)
        starts = self.wiring.state_start[:-1]
        sizes = np.diff(self.wiring.state_start)
        beliefs = np.zeros(log_unary.shape)
        sweeps = np.zeros(n, dtype=np.int64)
        converged = np.ones(n, dtype=bool)
        impossible = np.zeros(n, dtype=bool)
        for row, unary in enumerate(log_unary):
            log_beliefs, _, settled, sweeps[row] = self._run(unary, maximise=False)
            outcome = find_configuration(self.wiring, log_beliefs, log_beliefs, np.empty_like(starts))
            impossible[row] = outcome == NONE_EXISTS
            if not impossible[row]:
                converged[row] = settled and outcome == FOUND
                weights = np.exp(log_beliefs)
                beliefs[row] = weights / np.repeat(np.add.reduceat(weights, starts), sizes)
        return Propagated(beliefs, converged, impossible, sweeps)

    def most_probable(self, log_unary: Floats) -> tuple[Ints, Bools]:
        """Max-product's configurations (n, variables), and whether each has positive weight."""
        states = np.zeros((len(log_unary), len(self._damping)), dtype=np.int64)
        found = np.zeros(len(log_unary), dtype=bool)
        for row, unary in enumerate(log_unary):
            log_beliefs, to_factor, _, _ = self._run(unary, maximise=True)
            preference = _decode(self.wiring, unary, to_factor, log_beliefs)
            found[row] = find_configuration(self.wiring, unary, preference, states[row]) == FOUND
        return states, found

    def _run(self, log_unary: Floats, maximise: bool) -> tuple[Floats, Floats, bool, int]:
        return _propagate(self.wiring, log_unary, self._schedule, self._damping, *self._limits, maximise)


def _by_colour(graph: NumberedGraph, variables: Ints) -> Ints:
    """Like the squares of a chessboard. In a plain sweep the first corner's evidence would flood the rest."""
    colours: dict[int, int] = {}
    for variable in variables.tolist():
        taken = {colours.get(other) for other in graph.neighbours[variable]}
        colours[variable] = next(colour for colour in count() if colour not in taken)
    return np.array(sorted(colours, key=lambda variable: (colours[variable], variable)), dtype=np.int64)


@unreordered
def _propagate(
    wiring: Wiring,
    log_unary: Floats,
    schedule: Ints,
    damping: Floats,
    tolerance: float,
    max_sweeps: int,
    undamped_sweeps: int,
    maximise: bool,
) -> tuple[Floats, Floats, bool, int]:
    """Log beliefs that peak at 0, the messages to factors, whether they settled, and the sweeps made."""
    to_variable = np.zeros(wiring.message_start[-1])
    to_factor = np.zeros(wiring.message_start[-1])
    work = np.empty(wiring.longest_table)
    fresh = np.empty(wiring.longest_table)
    own = log_unary.copy()
    log_beliefs = np.empty_like(log_unary)
    for variable in range(len(damping)):
        level(own, wiring.state_start[variable], wiring.state_start[variable + 1])
        _tell_factors(wiring, variable, own, to_variable, to_factor, log_beliefs)
    stale = np.ones(len(wiring.variable), dtype=np.bool_)
    sweeps = 0
    while sweeps < max_sweeps and stale.any():
        sweeps += 1
        for variable in schedule:
            first, last = wiring.port_start[variable], wiring.port_start[variable + 1]
            keep = damping[variable] if sweeps > undamped_sweeps else 0.0
            moved = False
            for slot in range(first, last):
                port = wiring.ports[slot]
                if not stale[port]:
                    continue
                size = factor_message(wiring, port, to_factor, wiring.message_start, maximise, work, fresh)
                stale[port] = _move(to_variable, wiring.message_start[port], fresh, size, keep, tolerance)
                moved |= stale[port]
            if moved:
                _tell_factors(wiring, variable, own, to_variable, to_factor, log_beliefs)
                for slot in range(first, last):
                    port = wiring.ports[slot]
                    for sibling in range(wiring.first_sibling[port], wiring.last_sibling[port] + 1):
                        stale[sibling] |= sibling != port
    for variable in range(len(damping)):
        level(log_beliefs, wiring.state_start[variable], wiring.state_start[variable + 1])
    return log_beliefs, to_factor, not stale.any(), sweeps


@compiled
def _move(messages: Floats, start: int, fresh: Floats, size: int, keep: float, tolerance: float) -> bool:
    """Move a message towards `fresh`, unless it is within the tolerance already. Say whether it moved."""
    far = False
    for state in range(size):
        if fresh[state] > -np.inf:
            fresh[state] = max(fresh[state], LOWEST_MESSAGE)
            far |= abs(fresh[state] - messages[start + state]) > tolerance - ROUNDING * fresh[state]
        else:
            far |= messages[start + state] > -np.inf
    if far:
        for state in range(size):
            if fresh[state] > -np.inf:  # then so is the old value: a zero, once found, stays
                messages[start + state] = (1.0 - keep) * fresh[state] + keep * messages[start + state]
            else:
                messages[start + state] = -np.inf
    return far


@compiled
def _tell_factors(
    wiring: Wiring, variable: int, own: Floats, to_variable: Floats, to_factor: Floats, log_beliefs: Floats
) -> None:
    """Tell each factor what the others said. Sums from both ends avoid subtracting -inf."""
    first, last = wiring.port_start[variable], wiring.port_start[variable + 1]
    start = wiring.state_start[variable]
    for state in range(wiring.state_start[variable + 1] - start):
        before = own[start + state]
        after = 0.0
        for slot in range(first, last):
            index = wiring.message_start[wiring.ports[slot]] + state
            to_factor[index] = before
            before += to_variable[index]
        log_beliefs[start + state] = before
        for slot in range(last - 1, first - 1, -1):
            index = wiring.message_start[wiring.ports[slot]] + state
            to_factor[index] += after
            after += to_variable[index]


@unreordered
def _decode(wiring: Wiring, log_unary: Floats, to_factor: Floats, log_beliefs: Floats) -> Floats:
    """Scores given the choices made before each, so that their peaks agree even where beliefs tie."""
    work = np.empty(wiring.longest_table)
    message = np.empty(wiring.longest_table)
    scores = log_unary.copy()
    for variable in wiring.outward:
        start, stop = wiring.state_start[variable], wiring.state_start[variable + 1]
        ports = wiring.ports[wiring.port_start[variable] : wiring.port_start[variable + 1]]
        for port in ports:
            size = factor_message(wiring, port, to_factor, wiring.message_start, True, work, message)
            for state in range(size):
                scores[start + state] += message[state]
        if scores[start:stop].max() == -np.inf:  # earlier choices clash here; the search will mend them
            for index in range(start, stop):
                scores[index] = log_beliefs[index]
        choice = scores[start:stop].argmax()
        for port in ports:
            for state in range(stop - start):
                to_factor[wiring.message_start[port] + state] = 0.0 if state == choice else -np.inf
    return scores
