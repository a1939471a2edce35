"""k7 traces: directed links whose measured quality changes over time."""

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

from wsn_sim.errors import InputError
from wsn_sim.network.k7 import DEAD_LINK, Measurement, Row, read_k7
from wsn_sim.units import ticks

# Rows of one sender that follow each other within this time, to different receivers, are one burst.
_BURST_GAP_S = 600
# A trace is of sweeps if its bursts list more than this share of the receivers of the burst before.
_SWEEP_SHARE = 0.75
_FROM_THE_START = -math.inf


@dataclass(frozen=True)
class LinkTrace:
    """For each sender, the ticks at which its links change, and who hears it from each of them on."""

    names: list[str]
    changes: list[list[int]]
    receivers: list[list[dict[int, Measurement]]]  # one more than `changes`: the first is for before them all
    last_tick: int
    # The nodes by name, from the one that the most others can reach.
    best_reached: list[str]
    notes: list[str]

    def heard(self, sender: int, tick: int) -> dict[int, Measurement]:
        return self.receivers[sender][bisect_right(self.changes[sender], tick)]

    @property
    def change_ticks(self) -> set[int]:
        """When some link changes, after the start of the run."""
        return {tick for changes in self.changes for tick in changes if tick > 0}

    def reordered(self, order: list[int]) -> "LinkTrace":
        place = {old: new for new, old in enumerate(order)}
        receivers = [
            [{place[receiver]: link for receiver, link in heard.items()} for heard in self.receivers[old]]
            for old in order
        ]
        names = [self.names[old] for old in order]
        changes = [self.changes[old] for old in order]
        return LinkTrace(names, changes, receivers, self.last_tick, self.best_reached, self.notes)


def is_trace(path: Path) -> bool:
    return path.name.lower().endswith((".k7", ".k7.gz"))


def read_trace(path: Path, channel: int | None, start_s: float) -> LinkTrace:
    """One channel of a trace, with tick 0 at `start_s` after its first row."""
    names, all_rows = read_k7(path)
    origin_s = all_rows[0].time_s + start_s
    rows = _name_every_link(_one_channel(path, all_rows, channel), names)
    bursts = _bursts(rows)
    is_of_sweeps = _is_of_sweeps(bursts)
    rows = _changes_in_sweeps(bursts) if is_of_sweeps else _with_first_rows_from_the_start(rows)
    best_reached = _by_reach(names, rows)

    notes = []
    listed = {(row.sender, row.receiver) for row in rows}
    one_way = {(sender, receiver) for sender, receiver in listed if (receiver, sender) not in listed}
    # Where sweeps measure both ways, a link that is never listed was tried, and is dead.
    if one_way and not (is_of_sweeps and len(one_way) < len(listed) / 2):
        mirrored = [row for row in rows if (row.sender, row.receiver) in one_way]
        rows += [row._replace(sender=row.receiver, receiver=row.sender) for row in mirrored]
        notes.append(
            f"The trace measures {len(one_way):,} of its links in one direction only. "
            "Their unmeasured reverse links mirror the measured ones."
        )

    index = {name: node for node, name in enumerate(names)}
    changes: list[list[int]] = [[] for _ in names]
    receivers: list[list[dict[int, Measurement]]] = [[{}] for _ in names]
    for row in sorted(rows, key=lambda row: row.time_s):
        sender = index[row.sender]
        if row.time_s != _FROM_THE_START:
            tick = ticks(row.time_s - origin_s)
            if changes[sender][-1:] != [tick]:
                changes[sender].append(tick)
                receivers[sender].append(dict(receivers[sender][-1]))
        heard = receivers[sender][-1]
        heard[index[row.receiver]] = row.measurement
        if not row.measurement.delivery:
            del heard[index[row.receiver]]
    return LinkTrace(names, changes, receivers, ticks(all_rows[-1].time_s - origin_s), best_reached, notes)


def _one_channel(path: Path, rows: list[Row], channel: int | None) -> list[Row]:
    """The rows of this channel, or of the one that delivered most. A row with no channel is of them all."""
    delivered: dict[int, float] = defaultdict(float)
    for row in rows:
        if row.channel is not None:
            delivered[row.channel] += row.measurement.delivery
    if channel is None:
        channel = max(delivered, key=delivered.__getitem__, default=None)
    chosen = [row for row in rows if row.channel in (channel, None)]
    if not chosen:
        known = ", ".join(map(str, sorted(delivered)))
        raise InputError(f"network.trace_channel: {path} has no channel {channel}. It has {known}.")
    return chosen


def _name_every_link(rows: list[Row], names: list[str]) -> list[Row]:
    """A row with no sender or receiver is a mean over links. It serves for senders with no other rows."""
    measured = {row.sender for row in rows if row.sender and row.receiver}
    named = []
    for row in rows:
        if row.sender and row.receiver:
            named.append(row)
            continue
        senders = [name for name in ([row.sender] if row.sender else names) if name not in measured]
        for sender, receiver in product(senders, [row.receiver] if row.receiver else names):
            named.append(row._replace(sender=sender, receiver=receiver))
    return [row for row in named if row.sender != row.receiver]


# One sender's rows of about one moment, by receiver.
_Burst = dict[str, Row]


def _bursts(rows: list[Row]) -> list[list[_Burst]]:
    """Each sender's bursts, in order."""
    bursts: dict[str, list[_Burst]] = defaultdict(list)
    last_row_s: dict[str, float] = defaultdict(lambda: -math.inf)
    for row in rows:
        own = bursts[row.sender]
        if row.time_s - last_row_s[row.sender] > _BURST_GAP_S or row.receiver in own[-1]:
            own.append({})
        own[-1][row.receiver] = row
        last_row_s[row.sender] = row.time_s
    return list(bursts.values())


def _is_of_sweeps(bursts: list[list[_Burst]]) -> bool:
    """Whether senders were measured to everyone again and again, with dead links simply left out.

    The other kind of trace lists a link only when it changes, and a dead one with a delivery of 0.
    """
    if any(not row.measurement.delivery for own in bursts for burst in own for row in burst.values()):
        return False
    pairs = [(before, after) for own in bursts for before, after in pairwise(own) if len(before) > 1]
    listed_again = sum(len(before.keys() & after.keys()) for before, after in pairs)
    return listed_again > _SWEEP_SHARE * sum(len(before) for before, _ in pairs)


def _changes_in_sweeps(bursts: list[list[_Burst]]) -> list[Row]:
    """Each sweep takes effect as it starts, and kills the links that it leaves out."""
    rows = []
    for own in bursts:
        rows += [row._replace(time_s=_FROM_THE_START) for row in own[0].values()]
        for before, after in pairwise(own):
            time_s = min(row.time_s for row in after.values())
            dead = {receiver: row._replace(measurement=DEAD_LINK) for receiver, row in before.items()}
            rows += [row._replace(time_s=time_s) for row in (dead | after).values()]
    return rows


def _with_first_rows_from_the_start(rows: list[Row]) -> list[Row]:
    """As in the 6TiSCH simulator, the rows before any link is listed again give the state at the start."""
    seen = set()
    for row in rows:
        if (row.sender, row.receiver) in seen:
            break
        seen.add((row.sender, row.receiver))
    return [row._replace(time_s=_FROM_THE_START) for row in rows[: len(seen)]] + rows[len(seen) :]


def _by_reach(names: list[str], rows: list[Row]) -> list[str]:
    """The nodes by how many others can reach them over any number of hops, and then over one."""
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    graph.add_edges_from((row.sender, row.receiver) for row in rows if row.measurement.delivery)
    reach = {name: len(nx.ancestors(graph, name)) for name in names}
    return sorted(names, key=lambda name: (-reach[name], -graph.in_degree(name)))
