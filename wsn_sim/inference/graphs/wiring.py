"""A factor graph as flat arrays for compiled loops, and the one message that a factor sends."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled
from wsn_sim.inference.graphs.factors import NumberedGraph
from wsn_sim.inference.graphs.orders import core_sweep, leaves_first

SAFE_SUM = 1e-280  # above this, terms that underflowed were too small to matter


class Wiring(NamedTuple):
    """A port is one variable's place in one factor. Ports are numbered factor by factor."""

    state_start: Ints  # by variable, into a row of `log_unary`
    port_start: Ints  # by variable, into `ports`
    ports: Ints
    variable: Ints  # by port, as are the next four
    first_sibling: Ints  # the factor's ports are first_sibling:last_sibling + 1
    last_sibling: Ints
    message_start: Ints
    table_start: Ints
    log_tables: Floats  # each factor once for each port, with that port's axis first and its peak at 0
    tables: Floats  # the same as plain weights
    outward: Ints  # all variables: breadth first through the loops, then out to the leaves
    core_count: int  # how many of `outward` lie on or between loops
    longest_table: int
    has_zeros: bool


def wire(graph: NumberedGraph) -> Wiring:
    variable = np.array([variable for scope in graph.scopes for variable in scope], dtype=np.int64)
    arities = np.array([len(scope) for scope in graph.scopes], dtype=np.int64)
    tables = [
        table.transpose(axis, *range(axis), *range(axis + 1, table.ndim)).ravel()
        for table in graph.log_tables
        for axis in range(table.ndim)
    ]
    log_tables = np.concatenate([np.empty(0), *tables])
    table_start = np.cumsum([0, *map(len, tables)])
    peaks = np.maximum.reduceat(log_tables, table_start[:-1])
    log_tables -= np.repeat(np.where(peaks > -np.inf, peaks, 0.0), np.diff(table_start))
    leaves = leaves_first(graph)
    core = core_sweep(graph, leaves)
    return Wiring(
        state_start=graph.starts,
        port_start=np.cumsum([0, *np.bincount(variable, minlength=len(graph.sizes))]),
        ports=np.argsort(variable, kind="stable"),
        variable=variable,
        first_sibling=np.repeat(arities.cumsum() - arities, arities),
        last_sibling=np.repeat(arities.cumsum() - 1, arities),
        message_start=np.cumsum([0, *np.diff(graph.starts)[variable]]),
        table_start=table_start,
        log_tables=log_tables,
        tables=np.exp(log_tables),
        outward=np.array((leaves + core)[::-1], dtype=np.int64),
        core_count=len(core),
        longest_table=max([1, *map(len, tables), *graph.sizes]),
        has_zeros=bool(np.isneginf(log_tables).any()),
    )


@compiled
def factor_message(
    wiring: Wiring, port: int, heard: Floats, heard_start: Ints, maximise: bool, work: Floats, out: Floats
) -> int:
    """Write the log message from a factor to `port` into `out`, with its peak at 0, and give its length.

    The factor's other ports p supply the log weights at `heard[heard_start[p]:]`.
    """
    work[0] = 0.0
    count = 1
    for sibling in range(wiring.last_sibling[port], wiring.first_sibling[port] - 1, -1):
        if sibling != port:
            size = wiring.message_start[sibling + 1] - wiring.message_start[sibling]
            for state in range(size - 1, -1, -1):  # downwards, since state 0 overwrites the source
                weight = heard[heard_start[sibling] + state]
                for entry in range(count):
                    work[state * count + entry] = work[entry] + weight
            count *= size
    size = wiring.message_start[port + 1] - wiring.message_start[port]
    if not maximise:
        level(work, 0, count)
        for entry in range(count):
            work[count + entry] = np.exp(work[entry]) if work[entry] < 0.0 else 1.0
    for state in range(size):
        row = wiring.table_start[port] + state * count
        total = 0.0
        for entry in range(0 if maximise else count):
            total += wiring.tables[row + entry] * work[count + entry]
        if total > SAFE_SUM:
            out[state] = np.log(total)
            continue
        out[state] = -np.inf
        for entry in range(count):
            term = wiring.log_tables[row + entry] + work[entry]
            out[state] = max(out[state], term) if maximise else np.logaddexp(out[state], term)
    level(out, 0, size)
    return size


@compiled
def level(log_values: Floats, start: int, stop: int) -> None:
    """Shift a run of logarithms so that its peak is 0, unless all are -inf."""
    peak = -np.inf
    for index in range(start, stop):
        peak = max(peak, log_values[index])
    if peak > -np.inf:
        for index in range(start, stop):
            log_values[index] -= peak
