"""Messages that go on counting in each silent epoch, for as long as their node can be heard.

Held evidence is scaled by a *trust* from 1 to 0, which falls as the chance grows that the node, or a relay or
the sink on its way, is down. It is 0 once two heartbeats are overdue. Where messages sum up the node's
belief, the server runs the node's second filter (see `wsn_sim.encoders.triggered`) on the evidence that it
really counted. So the next message makes up for whatever was lost or faded.
"""

from typing import NamedTuple, cast

import numpy as np

from wsn_sim.arrays import Floats, Ints, kernel_input
from wsn_sim.compiling import are_equal, compiled, copy_into, inner
from wsn_sim.encoders.fixed_point import LOG_UNITS_A_NAT, likelihoods_of, predict, weigh
from wsn_sim.encoders.holding import HeldEvidence, HoldingEnd, Mirror, correct
from wsn_sim.encoders.messages import Received, followed_by_noise
from wsn_sim.inference.revision import LateEvidence
from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.listening import Arrivals, EvidenceSheet
from wsn_sim.server.liveness import Tracker
from wsn_sim.server.schedule import Gates, Schedule

# Trust is whole while being cut off is no likelier than it is just before a heartbeat, and falls evenly from
# there.
_TRUSTED_BELOW = 0.25
_DISTRUSTED_ABOVE = 0.5
_OVERDUE_HEARTBEATS = 2


class HoldingListener:
    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        design = agreed.design
        count = len(design.schemes)
        site_of = design.process.site_of(count)
        self._history = agreed.history
        self._is_mine = np.isin(np.arange(count), sensors)
        self._tracker = Tracker(
            Gates.none(count),
            Schedule.of_timers(design, sensors),
            agreed.frame_format.parents,
            agreed.history,
        )
        self._holders = {
            sensor: _Holder(
                cast(HoldingEnd, design.schemes[sensor].server_end()), int(site_of[sensor]), agreed.history
            )
            for sensor in sensors.tolist()
        }
        self._longest_silence = _OVERDUE_HEARTBEATS * design.heartbeat_epochs
        self._newest_heard = np.zeros(count, np.int64)

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        arrivals = arrivals.where(np.flatnonzero(self._is_mine[arrivals.sensors]))
        # A batch lists its newest record first.
        arrivals = arrivals.where(np.lexsort((arrivals.epochs, arrivals.known_at)))
        trust = self._trust(arrivals, sheet)
        in_time = arrivals.where(np.flatnonzero(arrivals.known_at - arrivals.epochs <= self._history))
        overdue_from = self._overdue_from(in_time, sheet)
        messages = in_time._replace(data=followed_by_noise(in_time.data, in_time.bits))
        by_sensor = dict(messages.where(np.flatnonzero(messages.has_message)).by_sensor())
        for sensor, holder in self._holders.items():
            holder.hold(by_sensor.get(sensor), _Trust(trust[sensor], overdue_from[sensor]), sheet)

    def _trust(self, arrivals: Arrivals, sheet: EvidenceSheet) -> Floats:
        """(K, n)."""
        cut_off = self._tracker.follow(sheet.first, sheet.count, arrivals).cut_off.T
        return np.clip((_DISTRUSTED_ABOVE - cut_off) / (_DISTRUSTED_ABOVE - _TRUSTED_BELOW), 0, 1, order="C")

    def _overdue_from(self, records: Arrivals, sheet: EvidenceSheet) -> Ints:
        """(K, n). It counts from the newest record's own epoch, however late that came."""
        newest = np.zeros((len(self._newest_heard), sheet.count), np.int64)
        newest[:, 0] = self._newest_heard
        np.maximum.at(newest, (records.sensors, records.known_at - sheet.first), records.epochs)
        np.maximum.accumulate(newest, axis=1, out=newest)
        self._newest_heard = newest[:, -1].copy()
        return newest + self._longest_silence[:, None]


class _Trust(NamedTuple):
    """In one sensor's silence, at each of n deadlines."""

    weights: Floats  # (n,)
    overdue_from: Ints  # (n,): the first epoch for which nothing is held


class _Holding(NamedTuple):
    """Epoch t has row t of the two rings, modulo their length, which is a power of two."""

    held: Floats  # (S,): h
    newest_epoch: Ints  # (1,): of the messages used
    lease_end: Ints  # (1,): the last epoch in which h counts
    settled_weight: Floats  # (1,): of h, with which a step leaves the mirror as it was. NaN if none is known
    counted: Floats  # (ring, S): the evidence that each recent epoch was given
    beliefs: Ints  # (ring, S): the mirror's belief before each recent epoch
    evidence: Floats  # (S,): of the epoch that was last stepped
    scratch: Ints  # (2, S)


class _Messages(NamedTuple):
    known_at: Ints
    epochs: Ints
    said: HeldEvidence


class _Holder:
    """One sensor's held evidence."""

    def __init__(self, end: HoldingEnd, site: int, history: int) -> None:
        self._end = end
        self._site = site
        self._mirror = end.mirror.for_kernels()
        start = self._mirror.chain.start
        ring = 2 ** (history + 1).bit_length()
        self._holding = _Holding(
            held=np.zeros(len(start)),
            newest_epoch=np.full(1, -1),
            lease_end=np.full(1, -1),
            settled_weight=np.full(1, np.nan),
            counted=np.zeros((ring, len(start))),
            beliefs=np.tile(start, (ring, 1)),
            evidence=np.empty(len(start)),
            scratch=np.empty((2, len(start)), np.int64),
        )

    def hold(self, arrivals: Arrivals | None, trust: _Trust, sheet: EvidenceSheet) -> None:
        states = len(self._holding.held)
        if arrivals is None:
            known_at: Ints = np.zeros(0, np.int64)
            epochs = known_at
            said = HeldEvidence.of(np.zeros((0, states)), np.zeros((0, states)))
        else:
            known_at, epochs = arrivals.known_at, arrivals.epochs
            said = self._end.decode_held(Received(epochs, arrivals.data))
        messages = _Messages(
            kernel_input(known_at), kernel_input(epochs), HeldEvidence._make(map(kernel_input, said))
        )
        most = sheet.count + int((known_at - epochs + 1).sum())
        changes = LateEvidence(np.empty(most, np.int64), np.empty(most, np.int64), np.empty((most, states)))
        made = _hold(self._mirror, self._holding, sheet.first, trust, messages, changes)
        sheet.add(changes.known_at[:made], changes.epochs[:made], self._site, changes.rows[:made])


@compiled
def _hold(
    mirror: Mirror, holding: _Holding, first: int, trust: _Trust, messages: _Messages, changes: LateEvidence
) -> int:
    """Fills `changes` with what each deadline adds to its own and earlier epochs. Returns its rows."""
    taken = made = 0
    for row in range(len(trust.weights)):
        now = first + row
        holding.counted[_row(holding, now)].fill(0.0)
        next_epoch = now
        weight = trust.weights[row]
        overdue_from = trust.overdue_from[row]
        while taken < len(messages.epochs) and messages.known_at[taken] <= now:
            epoch = messages.epochs[taken]
            # A message that a newer one has overtaken has nothing left to add.
            if epoch > holding.newest_epoch[0]:
                for silent in range(next_epoch, epoch):
                    _step_silence(mirror, holding, weight * (silent < overdue_from), silent)
                    made = _record(holding, now, silent, changes, made)
                _step_message(mirror, holding, messages.said, taken, epoch)
                made = _record(holding, now, epoch, changes, made)
                next_epoch = epoch + 1
            taken += 1
        for silent in range(next_epoch, now + 1):
            _step_silence(mirror, holding, weight * (silent < overdue_from), silent)
            made = _record(holding, now, silent, changes, made)
    return made


@inner
def _row(holding: _Holding, epoch: int) -> int:
    return epoch & len(holding.counted) - 1


@inner
def _step_silence(mirror: Mirror, holding: _Holding, trust: float, epoch: int) -> None:
    weight = trust if epoch <= holding.lease_end[0] else 0.0
    for x in range(len(holding.held)):
        holding.evidence[x] = weight * holding.held[x]
    before = holding.beliefs[_row(holding, epoch)]
    after = holding.beliefs[_row(holding, epoch + 1)]
    if weight == holding.settled_weight[0]:
        copy_into(before, after)
    else:
        _step_mirror(mirror, holding, epoch)
        holding.settled_weight[0] = weight if are_equal(before, after) else np.nan


@inner
def _step_message(mirror: Mirror, holding: _Holding, said: HeldEvidence, row: int, epoch: int) -> None:
    for x in range(len(holding.held)):
        holding.evidence[x] = said.own_epoch[row, x]
        holding.held[x] = said.later[row, x]
    holding.newest_epoch[0] = epoch
    holding.lease_end[0] = epoch + said.leases[row]
    holding.settled_weight[0] = np.nan
    _step_mirror(mirror, holding, epoch)
    if len(mirror.axes):
        correction = holding.scratch[0]
        belief = holding.beliefs[_row(holding, epoch + 1)]
        correct(mirror, said.cells[row], belief, correction, holding.scratch[1])
        for x in range(len(correction)):
            holding.evidence[x] += correction[x] / LOG_UNITS_A_NAT


@inner
def _step_mirror(mirror: Mirror, holding: _Holding, epoch: int) -> None:
    belief = holding.beliefs[_row(holding, epoch + 1)]
    copy_into(holding.beliefs[_row(holding, epoch)], belief)
    if len(mirror.axes) == 0:
        return
    likelihoods = holding.scratch[0]
    for x in range(len(belief)):
        likelihoods[x] = np.rint(holding.evidence[x] * LOG_UNITS_A_NAT)
    likelihoods_of(likelihoods, likelihoods)
    predict(mirror.chain, belief)
    weigh(belief, likelihoods)


@inner
def _record(holding: _Holding, now: int, epoch: int, changes: LateEvidence, made: int) -> int:
    counted = holding.counted[_row(holding, epoch)]
    changes.known_at[made] = now
    changes.epochs[made] = epoch
    for x in range(len(counted)):
        changes.rows[made, x] = holding.evidence[x] - counted[x]
        counted[x] = holding.evidence[x]
    return made + 1
