"""The search for any configuration of positive weight, where a graph is too wide to eliminate.

Zeros in tables make this a constraint problem. The search keeps arc consistency. Now and then it
starts again from the variables that failed most, so a local contradiction is not met under every guess
made elsewhere.
"""

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled, unreordered
from wsn_sim.inference.graphs.wiring import Wiring, factor_message

FOUND, NONE_EXISTS, UNDECIDED = 0, 1, 2
DEAD_ENDS_BY_ATTEMPT = (10, 20, 40, 80, 160, 320, 640, 1280, 2560, 20_000)


def find_configuration(wiring: Wiring, log_unary: Floats, preference: Floats, states: Ints) -> int:
    """Fill `states`, trying each variable's states from the highest `preference` down; give the outcome."""
    allowed = np.where(log_unary > -np.inf, 0.0, -np.inf)
    if not wiring.has_zeros:
        return FOUND if _choose(wiring, allowed, preference, states) else NONE_EXISTS
    failures = np.zeros(len(states), dtype=np.int64)
    for dead_ends in DEAD_ENDS_BY_ATTEMPT:
        order = wiring.outward[np.argsort(-failures[wiring.outward], kind="stable")]
        narrowed = allowed.copy()
        outcome = _narrow_to_one(wiring, narrowed, preference, order, failures, dead_ends)
        if outcome == FOUND:
            _choose(wiring, narrowed, preference, states)
        if outcome != UNDECIDED:
            break
    return outcome


@unreordered
def _choose(wiring: Wiring, allowed: Floats, preference: Floats, states: Ints) -> bool:
    for variable in range(len(states)):
        states[variable] = _favourite(wiring, variable, allowed, preference) - wiring.state_start[variable]
        if states[variable] < 0:
            return False
    return True


@compiled
def _favourite(wiring: Wiring, variable: int, allowed: Floats, preference: Floats) -> int:
    best = -1
    for index in range(wiring.state_start[variable], wiring.state_start[variable + 1]):
        if allowed[index] == 0.0 and (best < 0 or preference[index] > preference[best]):
            best = index
    return best


@unreordered
def _is_decided(wiring: Wiring, variable: int, allowed: Floats) -> bool:
    count = 0
    for index in range(wiring.state_start[variable], wiring.state_start[variable + 1]):
        count += allowed[index] == 0.0
    return count == 1


@unreordered
def _narrow_to_one(
    wiring: Wiring, allowed: Floats, preference: Floats, order: Ints, failures: Ints, dead_ends: int
) -> int:
    """Strike states from `allowed` until each variable has one, and together they have positive weight."""
    allowed_start = wiring.state_start[wiring.variable]
    work = np.empty(wiring.longest_table)
    message = np.empty(wiring.longest_table)
    # numba takes an empty list's type from the item that is cut off.
    struck = [0][:0]
    guesses = [(0, 0, 0)][:0]  # the place in `order`, the state's index, and len(struck) before
    changed = list(range(len(order)))
    done = 0
    while True:
        emptied = _propagate(wiring, allowed, allowed_start, changed, struck, work, message)
        if emptied < 0:
            while done < len(order) and _is_decided(wiring, order[done], allowed):
                done += 1
            if done == len(order):
                return FOUND
            variable = order[done]
            guess = _favourite(wiring, variable, allowed, preference)
            guesses.append((done, guess, len(struck)))
            for index in range(wiring.state_start[variable], wiring.state_start[variable + 1]):
                if index != guess and allowed[index] == 0.0:
                    allowed[index] = -np.inf
                    struck.append(index)
        else:
            if not guesses:
                return NONE_EXISTS
            if dead_ends == 0:
                return UNDECIDED
            dead_ends -= 1
            failures[emptied] += 1
            done, guess, struck_count = guesses.pop()
            variable = order[done]
            while len(struck) > struck_count:
                allowed[struck.pop()] = 0.0
            allowed[guess] = -np.inf
            struck.append(guess)
        changed.clear()
        changed.append(variable)


@unreordered
def _propagate(
    wiring: Wiring,
    allowed: Floats,
    allowed_start: Ints,
    changed: list[int],
    struck: list[int],
    work: Floats,
    message: Floats,
) -> int:
    """Strike every state that some factor rules out. Give a variable that is left with none, or else -1."""
    while changed:
        variable = changed.pop()
        if _favourite(wiring, variable, allowed, allowed) < 0:
            return variable
        for slot in range(wiring.port_start[variable], wiring.port_start[variable + 1]):
            port = wiring.ports[slot]
            for sibling in range(wiring.first_sibling[port], wiring.last_sibling[port] + 1):
                if sibling == port:
                    continue
                struck_count = len(struck)
                size = factor_message(wiring, sibling, allowed, allowed_start, True, work, message)
                for state in range(size):
                    index = allowed_start[sibling] + state
                    if message[state] == -np.inf and allowed[index] == 0.0:
                        allowed[index] = -np.inf
                        struck.append(index)
                if len(struck) > struck_count:
                    changed.append(wiring.variable[sibling])
    return -1
