"""Who is down, and what silence is therefore worth.

The planned routes make a tree. Its leaves are the K sensors; above them are *junctions*, one for each relay
and one for the sink. Each of these *parts* is up or down, as a two-state chain, and one that is down silences
all below it. For an epoch in which nothing came from sensor k, whose gate is silent with chance s_k(x) in
state x,

    p(nothing from k | x) = m + (1 − m) s_k(x),    m = d_k + (1 − d_k) miss_k,

where d_k is the chance that it is down and miss_k that its record is lost or late (see delivery.py). If it
was due a heartbeat, the chance is m whatever the state. For a junction j through which nothing came,

    p(nothing through j | x) = d_j + (1 − d_j) ∏ p(nothing from c | x)    over its children c,

and for one that was heard, just the product. This is sum-product on the tree, from the leaves to the sink,
whose result is the likelihood of the epoch's silences. Each d then follows by Bayes' rule from the chance u
of the same silence from a part that is up, d ← d / (d + (1 − d) u). For u it takes the state that makes
silence most likely, so that a quiet state is never mistaken for a fault. An epoch is weighed again when late
records come.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled, copy_into, inner
from wsn_sim.encoders.gate import MESSAGE_CREDIT, level_at
from wsn_sim.server.delivery import (
    OLDEST_AGE,
    Delivery,
    learn,
    mark_common_ages,
    miss_chances,
)
from wsn_sim.server.listening import Arrivals
from wsn_sim.server.schedule import Gates, Schedule, is_turn
from wsn_sim.wire import HEARTBEAT

_UNHEARD, _SPOKE, _SILENT = 0, 1, 2  # what is known of one sensor in one epoch
# A part's chance of failing in an epoch, and of recovering. Where heartbeats are rare it must be small, or
# every sensor would be doubted most of the time.
_MOST_FLIPS = 1e-3
_FLIPS_A_HEARTBEAT = 0.1
_FACTORS_BETWEEN_RESCALING = 16  # each is at least 1e-9 or so, and so cannot underflow
_LEAST_PRODUCT = 1e-200
_LEAST_FACTOR = 1e-100
_NO_PART = -1


class Weighings(NamedTuple):
    """Row i is p(the silences of `epochs[i]` | x), up to a constant, as known at deadline `known_at[i]`."""

    known_at: Ints
    epochs: Ints
    chances: Floats  # (rows, S)


class Silences(NamedTuple):
    """What the tracker made of a block of n epochs."""

    weighings: Weighings
    doubts: Floats  # (n, K): how little each sensor's silence said at its own deadline, from 0 to 1
    levels: Ints  # (n, K): the level that each sensor's gate was at
    cut_off: Floats  # (n, K): the chance that it, or a junction above it, was down


class _Tree(NamedTuple):
    above: Ints  # (K + J,): the junction above each part, counted from K. Each comes before the one above it
    flips: Floats  # (K + J,)
    gates: Gates
    schedule: Schedule


class _Belief(NamedTuple):
    status: Ints  # (history + 1, K): a ring of recent epochs
    down: Floats  # (K + J,)
    delivery: Delivery


class _Scratch(NamedTuple):
    """Room for one deadline's sums."""

    doubts: Floats  # (K,)
    levels: Ints  # (K,)
    cut_off: Floats  # (J,)
    products: Floats  # (J, S): the chance of the silences below each junction, over its scale
    scales: Floats  # (J,)
    factors: Ints  # (J,): multiplied into each product since it was last rescaled
    is_heard: Bools  # (J,): whether anything of the epoch came through
    if_up: Floats  # (K + J,): u, for the epoch just weighed
    settled_if_up: Floats  # (K + J,): u, for the epoch whose records have had time to come
    is_active: Bools  # (K + J,): whether anything came through at this deadline
    is_weighed: Bools  # (history + 1,): the ages that are weighed at this deadline


class _Records(NamedTuple):
    known_at: Ints
    epochs: Ints
    sensors: Ints
    tags: Ints
    counters: Ints


class Tracker:
    def __init__(self, gates: Gates, schedule: Schedule, parents: Ints, history: int) -> None:
        """`parents` is the planned route of each node, the sink last."""
        sensors, _, states = gates.silent_chances.shape
        above = _junctions_above(parents, sensors)
        parts = len(above)
        junctions = parts - sensors
        self._history = history
        # With timers, relays and the sink together fail no more often than a sensor, however deep the tree
        # is.
        junction_interval = float(schedule.interval.min()) * (_depth(above) if schedule.restarts else 1)
        intervals = np.r_[schedule.interval, np.full(junctions, junction_interval)]
        self._tree = _Tree(above, np.minimum(_FLIPS_A_HEARTBEAT / intervals, _MOST_FLIPS), gates, schedule)
        down = np.zeros(parts)
        down[:sensors] = parents[:sensors] < 0
        self._belief = _Belief(
            np.zeros((history + 1, sensors), np.int8), down, Delivery.unknown(sensors, history)
        )
        self._scratch = _Scratch(
            doubts=np.empty(sensors),
            levels=np.zeros(sensors, np.int8),
            cut_off=np.empty(junctions),
            products=np.empty((junctions, states)),
            scales=np.empty(junctions),
            factors=np.empty(junctions, np.int64),
            is_heard=np.empty(junctions, bool),
            if_up=np.ones(parts),
            settled_if_up=np.ones(parts),
            is_active=np.empty(parts, bool),
            is_weighed=np.empty(history + 1, bool),
        )

    def follow(self, first: int, count: int, arrivals: Arrivals) -> Silences:
        """The next `count` deadlines, with the records that become known at them."""
        sensors, _, states = self._tree.gates.silent_chances.shape
        columns = arrivals.known_at, arrivals.epochs, arrivals.sensors, arrivals.tags, arrivals.counters
        records = _Records._make(kernel_input(column, np.int64) for column in columns)
        common = count * (min(self._history, OLDEST_AGE) + 1)
        most = common + min(len(records.epochs), count * self._history)
        room = Weighings(np.empty(most, np.int64), np.empty(most, np.int64), np.empty((most, states)))
        shape = count, sensors
        silences = Silences(room, np.empty(shape), np.empty(shape, np.int8), np.empty(shape))
        made = _follow(self._tree, self._belief, self._scratch, first, records, silences)
        return silences._replace(weighings=Weighings._make(column[:made] for column in room))


def _depth(above: Ints) -> int:
    """The most junctions above any sensor."""
    depth = 0
    parts = above
    while len(parts := parts[parts != _NO_PART]):
        depth += 1
        parts = above[parts]
    return depth


def _junctions_above(parents: Ints, sensors: int) -> Ints:
    sink = len(parents) - 1
    next_hops = np.where(parents < 0, sink, parents)
    depths = np.zeros(len(parents), np.int64)
    reached = np.arange(len(parents))
    while (reached != sink).any():
        depths += reached != sink
        reached = next_hops[reached]
    relays = np.unique(next_hops)
    relays = relays[np.argsort(-depths[relays], kind="stable")]
    junction_at = np.full(len(parents), _NO_PART)
    junction_at[relays] = sensors + np.arange(len(relays))
    # A sensor that relays hangs below its own junction.
    leaves = np.where(
        junction_at[:sensors] != _NO_PART, junction_at[:sensors], junction_at[next_hops[:sensors]]
    )
    return np.concatenate([leaves, junction_at[next_hops[relays[:-1]]], [_NO_PART]])


@compiled
def _follow(
    tree: _Tree,
    belief: _Belief,
    scratch: _Scratch,
    first: int,
    records: _Records,
    out: Silences,
) -> int:
    """Returns how many weighings it made."""
    ring = len(belief.status)
    taken = made = 0
    for row in range(len(out.doubts)):
        now = first + row
        taken = _take_records(tree, belief, scratch, now, records, taken)
        _let_time_pass(tree.flips, belief.down, scratch.is_active)
        settled_age = mark_common_ages(belief.delivery, scratch.is_weighed)
        for age in range(min(ring, now + 1)):
            if not scratch.is_weighed[age]:
                continue
            miss_chances(belief.delivery, age, scratch.doubts)
            _weigh_sensors(tree, belief, scratch, now - age)
            _weigh_junctions(tree, belief.down, scratch)
            out.weighings.known_at[made] = now
            out.weighings.epochs[made] = now - age
            copy_into(scratch.products[-1], out.weighings.chances[made])
            made += 1
            if age == settled_age:
                copy_into(scratch.if_up, scratch.settled_if_up)
            if age == 0:
                copy_into(scratch.doubts, out.doubts[row])
                copy_into(scratch.levels, out.levels[row])
        _suspect_the_silent(belief.down, scratch)
        _doubt_the_cut_off(tree, belief.down, scratch, out.doubts[row], out.cut_off[row])
    return made


@inner
def _take_records(
    tree: _Tree, belief: _Belief, scratch: _Scratch, now: int, records: _Records, taken: int
) -> int:
    """Note the records that are known from this deadline. Returns how many have been taken in all."""
    ring = len(belief.status)
    belief.status[now % ring].fill(_UNHEARD)
    scratch.is_active.fill(False)
    scratch.is_weighed.fill(False)
    while taken < len(records.epochs) and records.known_at[taken] <= now:
        epoch = records.epochs[taken]
        sensor = records.sensors[taken]
        tag = records.tags[taken]
        counter = records.counters[taken]
        taken += 1
        age = now - epoch
        learn(belief.delivery, tree.schedule, sensor, epoch, tag, counter, age)
        if age < ring:
            # An empty record out of turn means that the gate opened and the encoder held back.
            is_silent = tag == HEARTBEAT and is_turn(tree.schedule, sensor, epoch)
            belief.status[epoch % ring, sensor] = _SILENT if is_silent else _SPOKE
            scratch.is_weighed[age] = True
        part = sensor
        while part != _NO_PART and not scratch.is_active[part]:
            scratch.is_active[part] = True
            part = tree.above[part]
    return taken


@inner
def _let_time_pass(flips: Floats, down: Floats, is_active: Bools) -> None:
    for part in range(len(down)):
        was_down = 0.0 if is_active[part] else down[part]
        down[part] = was_down * (1 - flips[part]) + (1 - was_down) * flips[part]


@inner
def _weigh_sensors(tree: _Tree, belief: _Belief, scratch: _Scratch, epoch: int) -> None:
    """Multiply each sensor's p(nothing | x) into its junction. `doubts` turns from miss to m."""
    sensors, _, states = tree.gates.silent_chances.shape
    scratch.products.fill(1.0)
    scratch.scales.fill(1.0)
    scratch.factors.fill(0)
    scratch.is_heard.fill(False)
    for sensor in range(sensors):
        junction = tree.above[sensor] - sensors
        status = belief.status[epoch % len(belief.status), sensor]
        miss = scratch.doubts[sensor]
        down = belief.down[sensor]
        doubt = down + (1 - down) * miss if status == _UNHEARD else 0.0
        is_overdue = status == _UNHEARD and is_turn(tree.schedule, sensor, epoch)
        scratch.if_up[sensor] = miss if is_overdue else 1.0
        scratch.scales[junction] *= doubt if is_overdue else 1.0
        scratch.is_heard[junction] |= status != _UNHEARD
        every = tree.schedule.every[sensor]  # a turn is a sampled epoch
        samples, since_sample = divmod(epoch - tree.schedule.turn[sensor] % every, every)
        if status == _SPOKE or is_overdue or since_sample or tree.gates.earned[sensor] == 0:
            doubt = 1.0
        scratch.doubts[sensor] = doubt
        if doubt < 1:
            spent = MESSAGE_CREDIT * belief.delivery.messages_sent[sensor]
            level = level_at(tree.gates.earned[sensor] * (samples + 1) - spent)
            scratch.levels[sensor] = level
            for x in range(states):
                scratch.products[junction, x] *= (
                    doubt + (1 - doubt) * tree.gates.silent_chances[sensor, level, x]
                )
            scratch.factors[junction] += 1
            if scratch.factors[junction] == _FACTORS_BETWEEN_RESCALING:
                _rescale(scratch, junction)


@inner
def _weigh_junctions(tree: _Tree, down: Floats, scratch: _Scratch) -> None:
    """Pass the products up the tree. The last, the sink's, ends as the likelihood of all the silences."""
    sensors, _, states = tree.gates.silent_chances.shape
    products = scratch.products
    for junction in range(len(products)):
        part = sensors + junction
        _rescale(scratch, junction)
        scratch.if_up[part] = 1.0 if scratch.is_heard[junction] else scratch.scales[junction]
        if not scratch.is_heard[junction]:
            for x in range(states):
                products[junction, x] = (
                    down[part] + (1 - down[part]) * scratch.scales[junction] * products[junction, x]
                )
        if tree.above[part] != _NO_PART:
            parent = tree.above[part] - sensors
            scratch.is_heard[parent] |= scratch.is_heard[junction]
            _rescale(scratch, parent)
            for x in range(states):
                products[parent, x] *= max(products[junction, x], _LEAST_FACTOR)


@inner
def _rescale(scratch: _Scratch, junction: int) -> None:
    """Move a product's largest entry into its scale."""
    product = scratch.products[junction]
    top = 0.0
    for x in range(len(product)):
        top = max(top, product[x])
    for x in range(len(product)):
        product[x] = max(product[x] / top, _LEAST_PRODUCT)
    scratch.scales[junction] *= top
    scratch.factors[junction] = 0


@inner
def _suspect_the_silent(down: Floats, scratch: _Scratch) -> None:
    for part in range(len(down)):
        if not scratch.is_active[part]:
            down[part] /= down[part] + (1 - down[part]) * scratch.settled_if_up[part]


@inner
def _doubt_the_cut_off(tree: _Tree, down: Floats, scratch: _Scratch, doubts: Floats, cut_off: Floats) -> None:
    """Pass the chance of being down from the sink to the sensors, and add it to their doubts."""
    sensors = len(doubts)
    for junction in range(len(scratch.cut_off) - 1, -1, -1):
        part = sensors + junction
        further_up = 0.0 if tree.above[part] == _NO_PART else scratch.cut_off[tree.above[part] - sensors]
        scratch.cut_off[junction] = (
            0.0 if scratch.is_active[part] else down[part] + (1 - down[part]) * further_up
        )
    for sensor in range(sensors):
        further_up = scratch.cut_off[tree.above[sensor] - sensors]
        doubts[sensor] += (1 - doubts[sensor]) * further_up
        cut_off[sensor] = down[sensor] + (1 - down[sensor]) * further_up
