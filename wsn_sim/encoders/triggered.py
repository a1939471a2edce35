"""Sending only news about a chain: a node speaks when what it knows has drifted from what the server holds.

This is the channel filter of decentralised fusion (Grime and Durrant-Whyte 1994) with an event trigger. The
server holds a log-likelihood h (S,) for the node, and counts it in every silent epoch. The node runs two
filters:

    a ← predict(a) · p(reading | x)     what it knows
    b ← predict(b) · exp(h)             what the server has been given

With δ = log(a / b), its drift is ½ Σ (a − b) δ + ε mean(δ²). The first term is the mean of the two KLs. The
second counts states that this node thinks unlikely, since other sensors may make them likely.

It speaks when the drift passes a threshold. The message is z = H log a in r small numbers, and a new h. The
server runs b too, and adds the evidence that moves b to z. Neither z nor h is a difference from anything, so
any message that arrives repairs all earlier losses.

Real readings persist, so for a fitted model h is the mean log-likelihood of the last two windows, which the
message lists. In other models readings are drawn afresh, and h is the log-likelihood to be expected under z.

A node that dies would leave h counting until its heartbeat is overdue, which does most harm if h speaks for a
rare state. So h has a *lease*, set by the state that it favours. When that runs out, both ends drop h, and a
live node's drift soon makes it speak again if its evidence matters.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints, kernel_input
from wsn_sim.compiling import are_equal, compiled, copy_into, inner
from wsn_sim.encoders.fixed_point import (
    CERTAIN,
    CHANCE_BITS,
    LOG_BITS,
    LOG_UNITS_A_NAT,
    SimpleChain,
    likelihoods_of,
    log_of_chance,
    predict,
    weigh,
)
from wsn_sim.encoders.holding import AXIS_BITS, HeldEvidence, Mirror, cell_of, correct, position
from wsn_sim.encoders.listing import Listing
from wsn_sim.encoders.messages import Messages, Received
from wsn_sim.encoders.pacing import KEEP_SILENT, NEVER, SEND_NEWS, Pacing, decide, new_pacer
from wsn_sim.encoders.scheme import (
    MessageSize,
    NodeCost,
    NodeEnd,
    Pace,
    Place,
    Scheme,
    ServerEnd,
)
from wsn_sim.models.sensors import Sensor

DRIFT_BITS = 24  # drift is in multiples of 2^-24 bits
_NOT_YET = -1
_ANYWHERE_HALVINGS = 5  # ε is 2^-5 for logarithms in bits, or 0.045 in nats
DRIFT_UNITS_A_NAT = LOG_UNITS_A_NAT * 2 ** (DRIFT_BITS - LOG_BITS)


class ReadingTables(NamedTuple):
    """A reading is counted from 1 here, and 0 is a missing one."""

    logs: Ints  # (rows, S): row offsets[w] + y is the log-likelihood of reading y in slot w
    offsets: Ints  # (W,)
    listing: Listing
    expected: Ints  # (S, S): row x is the mean log-likelihood in state x. No rows where readings are listed
    centre: Ints  # (S,): log belief where it is at the lowest cell of every axis
    leases: Ints  # (S,): the epochs for which an h that favours each state is held

    def for_kernels(self) -> "ReadingTables":
        return ReadingTables(
            logs=kernel_input(self.logs),
            offsets=kernel_input(self.offsets),
            listing=Listing._make(map(kernel_input, self.listing)),
            expected=kernel_input(self.expected),
            centre=kernel_input(self.centre),
            leases=kernel_input(self.leases),
        )


@dataclass(frozen=True, eq=False)
class Triggered(Scheme):
    sensor: Sensor
    readings: ReadingTables
    mirror: Mirror
    pacing: Pacing
    every: int
    send_share: float  # on design readings
    name = "triggered"
    listeners = ("holding",)

    @property
    def widths(self) -> Ints:
        """Of the message's fields: the r cells, then the listed readings."""
        cell_bits = np.full(len(self.mirror.axes), (self.mirror.cells - 1).bit_length())
        return np.concatenate([cell_bits, self.readings.listing.widths])

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(int(self.widths.sum()))

    @property
    def cost(self) -> NodeCost:
        """The operations are those of every epoch, silent or not."""
        rank, states = self.mirror.axes.shape
        readings = self.readings
        entries = readings.logs.size + readings.listing.logs.size + readings.expected.size
        entries += (rank + 5) * states + 2 * rank
        return NodeCost(4 * entries, (len(self.readings.offsets) + 60) * states, rank)

    @property
    def pace(self) -> Pace:
        return Pace.with_silences(self.send_share, self.pacing.heartbeat_epochs)

    def node_end(self, place: Place) -> NodeEnd:
        return TriggeredNode(self)

    def server_end(self) -> ServerEnd:
        return TriggeredReader(self)

    def could_send(self, messages: Received, bits: Ints) -> Bools:
        cells = messages.fields(self.widths)[:, : len(self.mirror.axes)]
        return cells.max(axis=1, initial=0) < self.mirror.cells

    def stages(self, place: Place, epochs: Ints, windows: Ints) -> dict[str, Floats]:
        return {"unlimited": self.sensor.log_likelihoods(windows)}

    def delivered(self, place: Place, epochs: Ints, windows: Ints) -> Floats:
        return TriggeredNode(self).run(windows).given / LOG_UNITS_A_NAT


class TriggeredReader:
    def __init__(self, scheme: Triggered) -> None:
        self.mirror = scheme.mirror.for_kernels()
        self._tables = scheme.readings.for_kernels()
        self._widths = scheme.widths
        self._scratch = np.empty((2, scheme.sensor.states), np.int64)

    def decode(self, messages: Received) -> Floats:
        return self.decode_held(messages).later

    def decode_held(self, messages: Received) -> HeldEvidence:
        fields = messages.fields(self._widths)
        held = np.empty((len(fields), self._scratch.shape[1]), np.int64)
        _hold_each(self._tables, self.mirror, fields, held, self._scratch)
        evidence = held / LOG_UNITS_A_NAT
        leases = self._tables.leases[held.argmax(axis=1)]
        return HeldEvidence(evidence, evidence, leases, cells=fields[:, : len(self.mirror.axes)])


class _State(NamedTuple):
    knows: Ints  # (S,): a
    given: Ints  # (S,): b
    predicted: Ints  # (S,): b before the latest epoch's h
    given_logs: Ints  # (S,): log b
    is_settled: Bools  # (1,): whether the last step left b as it was, so that further ones can be skipped
    held: Ints  # (S,): h
    held_likelihoods: Ints  # (S,)
    lease: Ints  # (1,): of h, in epochs from the last message
    recent: Ints  # (2, W): the latest window, and the one before
    fields: Ints  # (r + F,): of the last message
    scratch: Ints  # (2, S)
    pacer: Any


class TriggeredSteps(NamedTuple):
    """What a node did with n samples."""

    sends: Bools  # (n,)
    fields: Ints  # (n, r + F), where it sends
    given: Ints  # (n, S): the evidence that a server gets from it across a perfect link


class TriggeredNode:
    def __init__(self, scheme: Triggered) -> None:
        states = scheme.sensor.states
        self._scheme = scheme
        self._tables = scheme.readings.for_kernels()
        self._mirror = scheme.mirror.for_kernels()
        self._widths = scheme.widths
        self._state = _State(
            knows=np.array(scheme.mirror.chain.start),
            given=np.array(scheme.mirror.chain.start),
            predicted=np.empty(states, np.int64),
            given_logs=np.empty(states, np.int64),
            is_settled=np.zeros(1, bool),
            held=np.zeros(states, np.int64),
            held_likelihoods=np.full(states, CERTAIN),
            lease=np.full(1, NEVER),
            recent=np.full((2, len(scheme.readings.offsets)), _NOT_YET),
            fields=np.full(len(self._widths), _NOT_YET),
            scratch=np.empty((2, states), np.int64),
            pacer=new_pacer(),
        )

    def run(self, windows: Ints) -> TriggeredSteps:
        scheme = self._scheme
        count = len(windows)
        steps = TriggeredSteps(
            np.empty(count, bool),
            np.empty((count, len(self._widths)), np.int64),
            np.empty((count, scheme.sensor.states), np.int64),
        )
        windows = kernel_input(windows, np.int32)
        _run(self._tables, self._mirror, scheme.pacing, scheme.every, self._state, windows, steps)
        return steps

    def encode(self, epochs: Ints, windows: Ints) -> Messages:
        steps = self.run(windows)
        return Messages.from_fields(steps.fields[steps.sends], self._widths).scattered(steps.sends)


@compiled
def _run(
    tables: ReadingTables,
    mirror: Mirror,
    pacing: Pacing,
    every: int,
    state: _State,
    windows: Ints,
    out: TriggeredSteps,
) -> None:
    for row in range(len(windows)):
        _remember(state.recent, windows[row])
        if state.pacer[0].silent_epochs >= state.lease[0]:
            _let_lapse(state)
        _advance_knows(tables, mirror.chain, every, state)
        if not state.is_settled[0]:
            _advance_given(mirror.chain, every, state)
        for x in range(len(state.held)):
            out.given[row, x] = every * state.held[x]
        decision = decide(pacing, state.pacer[0], _drift(state), every)
        out.sends[row] = decision != KEEP_SILENT
        if out.sends[row]:
            _write_fields(tables, mirror, state, decision == SEND_NEWS)
            copy_into(state.fields, out.fields[row])
            _do_as_the_server_will(tables, mirror, state, out.given[row])
            if decision == SEND_NEWS and _drift(state) > pacing.threshold >> 1:
                _let_go(state)


@inner
def _remember(recent: Ints, window: Ints) -> None:
    for slot in range(len(window)):
        latest = window[slot] + 1
        recent[1, slot] = latest if recent[0, slot] == _NOT_YET else recent[0, slot]
        recent[0, slot] = latest


@inner
def _let_lapse(state: _State) -> None:
    state.held.fill(0)
    state.held_likelihoods.fill(CERTAIN)
    state.lease[0] = NEVER
    state.is_settled[0] = False


@inner
def _advance_knows(tables: ReadingTables, chain: SimpleChain, epochs: int, state: _State) -> None:
    """Over the epochs since the last sample. Readings that persist stand for all of those."""
    likelihoods = state.scratch[0]
    likelihoods.fill(0)
    for slot in range(len(tables.offsets)):
        row = tables.offsets[slot] + state.recent[0, slot]
        for x in range(len(likelihoods)):
            likelihoods[x] += tables.logs[row, x]
    likelihoods_of(likelihoods, likelihoods)
    for epoch in range(epochs):
        predict(chain, state.knows)
        if len(tables.expected) == 0 or epoch == epochs - 1:
            weigh(state.knows, likelihoods)


@inner
def _advance_given(chain: SimpleChain, epochs: int, state: _State) -> None:
    before = state.scratch[0]
    copy_into(state.given, before)
    for _ in range(epochs):
        predict(chain, state.given)
        copy_into(state.given, state.predicted)
        weigh(state.given, state.held_likelihoods)
    state.is_settled[0] = are_equal(state.given, before)
    _take_logs(state.given, state.given_logs)


@inner
def _take_logs(belief: Ints, logs: Ints) -> None:
    for x in range(len(belief)):
        logs[x] = log_of_chance(belief[x])


@inner
def _drift(state: _State) -> int:
    knows = state.knows
    divergence = squares = 0
    for x in range(len(knows)):
        gap = log_of_chance(knows[x]) - state.given_logs[x]
        divergence += (knows[x] - state.given[x]) * gap
        squares += gap * gap
    anywhere = (squares >> 2 * LOG_BITS + _ANYWHERE_HALVINGS - DRIFT_BITS) // len(knows)
    return (divergence >> CHANCE_BITS + LOG_BITS + 1 - DRIFT_BITS) + anywhere


@inner
def _write_fields(tables: ReadingTables, mirror: Mirror, state: _State, is_news: bool) -> None:
    """News tells of a and the latest readings. A repeat tells of b and the readings that were last listed."""
    rank = len(mirror.axes)
    belief = state.knows if is_news else state.given
    for axis in range(rank):
        state.fields[axis] = cell_of(mirror, axis, position(mirror, belief, axis))
    listing = tables.listing
    for field in range(len(listing.slots)):
        if is_news or state.fields[rank + field] == _NOT_YET:
            slot = listing.slots[field]
            state.fields[rank + field] = listing.codes[
                tables.offsets[slot] + state.recent[listing.lags[field], slot]
            ]


@inner
def _do_as_the_server_will(tables: ReadingTables, mirror: Mirror, state: _State, given: Ints) -> None:
    """In this epoch it counts the new h in place of the old, and then moves b to the message's cells."""
    for x in range(len(given)):
        given[x] -= state.held[x]
        state.given[x] = state.predicted[x]
    _hold(tables, mirror, state.fields, state.held, state.scratch)
    state.lease[0] = tables.leases[state.held.argmax()]
    likelihoods_of(state.held, state.held_likelihoods)
    weigh(state.given, state.held_likelihoods)
    correction = state.scratch[0]
    correct(mirror, state.fields[: len(mirror.axes)], state.given, correction, state.scratch[1])
    for x in range(len(given)):
        given[x] += state.held[x] + correction[x]
    _take_logs(state.given, state.given_logs)
    state.is_settled[0] = False


@inner
def _let_go(state: _State) -> None:
    """Forget what a message could not say, or the node would go on trying to say it."""
    copy_into(state.given, state.knows)


@inner
def _hold(tables: ReadingTables, mirror: Mirror, fields: Ints, held: Ints, scratch: Ints) -> None:
    """h, from a message's fields alone."""
    rank, states = mirror.axes.shape
    held.fill(0)
    for field in range(len(tables.listing.slots)):
        row = tables.listing.starts[field] + fields[rank + field]
        for x in range(states):
            held[x] += tables.listing.logs[row, x]
    if len(tables.expected) == 0:
        return
    logs = scratch[0]
    belief = scratch[1]
    for x in range(states):
        logs[x] = tables.centre[x]
        for axis in range(rank):
            logs[x] += fields[axis] * mirror.steps[axis] * mirror.axes[axis, x] >> AXIS_BITS
    likelihoods_of(logs, logs)
    belief.fill(1)
    weigh(belief, logs)
    for state in range(states):
        for x in range(states):
            held[x] += belief[state] * tables.expected[state, x] >> CHANCE_BITS


@compiled
def _hold_each(tables: ReadingTables, mirror: Mirror, fields: Ints, held: Ints, scratch: Ints) -> None:
    for row in range(len(fields)):
        _hold(tables, mirror, fields[row], held[row], scratch)
