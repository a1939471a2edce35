"""The tables of `triggered` for one sensor, and how its message's bits are shared out."""

from dataclasses import replace

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.fixed_point import CERTAIN, LOG_UNITS_A_NAT, SimpleChain, as_chances, as_logs
from wsn_sim.encoders.holding import AXIS_BITS, Mirror
from wsn_sim.encoders.listing import Listing, SlotReadings, design_listing
from wsn_sim.encoders.pacing import NEVER, Pacing
from wsn_sim.encoders.rehearsal import Rehearsal
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.encoders.triggered import ReadingTables, Triggered, TriggeredNode, TriggeredSteps
from wsn_sim.errors import InputError
from wsn_sim.inference.filters import floored, forward_filter, normalised
from wsn_sim.inference.modal import column_signs
from wsn_sim.models.sensors import MISSING, DiscreteModel, Sensor

_MOST_BITS = 69  # with a sequence tag and a two-byte header, the 11 bytes of the smallest LoRaWAN frame
_USUAL_CELL_BITS = 6  # about a quarter of a nat
_COARSER_CELL_BITS = (4, 3, 2)  # tried where a message is too short for every axis at the usual width
_LEAST_BELIEF_BITS = 3
_MOST_CELL_BITS = 8
_MOST_GIVEN_CELL_BITS = 16
_BELIEF_SHARE = 0.5  # of a message, at the least, before readings are listed
# With other sensors heard the server settles sooner than one node's filter would, and so forgets sooner.
_FORGETTING = 2
_MOST_LEAVE = 0.5
_LEAST_LEAVE = 1e-6
_LEAST_BELIEF = 1e-9
_READING_DEPTH = 13.0  # nats
_RANGE_MARGIN = 0.1  # of an axis's range on the rehearsal, at each end
# Of a heartbeat. A longer lease would only drop the evidence of a node whose heartbeat was lost.
_LEAST_LEASE = 1 / 3
_MOST_LEASE = 0.8
_LEASE_POWER = 0.7  # of how often the state is favoured


class TableMaker:
    def __init__(
        self, model: DiscreteModel, rehearsal: Rehearsal, number: int, settings: EncoderSettings
    ) -> None:
        self._settings = settings
        self._sensor = sensor = model.sensors[number]
        self._windows = model.sensors.windows_of(number, rehearsal.symbols)
        table = floored(sensor.log_table, _READING_DEPTH)
        self._evidence = sensor.add_rows(table, self._windows)
        self._prior = rehearsal.hidden.mean_marginals(len(self._windows))[0]
        true_transition = rehearsal.hidden.chain_at(self._prior).transitions[0]
        self._chain, self._transition = _simple_chain(true_transition, self._prior)
        self._log_beliefs = self._filtered_logs(self._evidence)
        self._most_rank = _most_rank(sensor, table, settings)

        has_own_size = settings.rank is not None or settings.bits_per_value is not None
        bits = int(min(settings.budget or np.inf, 2**16 if has_own_size else _MOST_BITS))
        # Row 0 of each slot's table is a missing reading.
        slot_logs = [
            np.vstack([np.zeros(sensor.states), table[_slot_rows(sensor, slot)]])
            for slot in range(len(sensor.offsets))
        ]
        if model.training is None:
            listing = Listing.none(sensor.states)
            expected = _expected(sensor, table, self._windows) / settings.every  # only samples have evidence
        else:
            listing = self._listing(slot_logs, bits)
            expected = np.zeros((0, sensor.states))
        self._belief_bits = bits - int(listing.widths.sum())
        self._readings = ReadingTables(
            logs=as_logs(np.vstack(slot_logs)),
            offsets=np.cumsum([0, *map(len, slot_logs[:-1])]),
            listing=listing,
            expected=as_logs(expected),
            centre=np.zeros(sensor.states, np.int64),
            leases=np.full(sensor.states, NEVER),
        )

    def best(self, pacing: Pacing) -> Triggered:
        """More numbers in a message are coarser ones. The rank that does best at this pace is taken."""
        schemes = {len(each.mirror.axes): each for each in map(self._fitting, self._ranks())}
        most_bytes = self._settings.max_table_bytes
        fitting = [replace(scheme, pacing=pacing) for scheme in schemes.values() if scheme.fits(most_bytes)]
        if not fitting:
            return schemes[min(schemes)]
        return (
            min(fitting, key=lambda scheme: self.loss(self.steps(scheme))) if len(fitting) > 1 else fitting[0]
        )

    def steps(self, scheme: Triggered) -> TriggeredSteps:
        return TriggeredNode(scheme).run(self._windows[:: scheme.every])

    def rate(self, steps: TriggeredSteps) -> float:
        """In frames an epoch."""
        return float(steps.sends.sum()) / len(self._windows)

    def loss(self, steps: TriggeredSteps) -> float:
        """The mean KL from the sensor's own filter to the same on what the server gets from it."""
        given = np.zeros(self._evidence.shape)
        given[:: self._settings.every] = steps.given / LOG_UNITS_A_NAT
        gaps = self._log_beliefs - self._filtered_logs(given)
        return float((np.exp(self._log_beliefs) * gaps).sum(axis=1).mean())

    @property
    def favoured_shares(self) -> Floats:
        """(S,): the share of epochs in which each state's evidence is nearer the best than the worst."""
        middle = (self._evidence.max(axis=1) + self._evidence.min(axis=1)) / 2
        return (self._evidence >= middle[:, None]).mean(axis=0)

    def _listing(self, slot_logs: list[Floats], bits: int) -> Listing:
        for_belief = min(self._most_rank * _USUAL_CELL_BITS, int(_BELIEF_SHARE * bits))
        slots = [
            SlotReadings.of(logs, column, self._sensor.can_miss)
            for logs, column in zip(slot_logs, self._windows.T, strict=True)
        ]
        return design_listing(slots, self._prior, bits - for_belief * (for_belief >= _LEAST_BELIEF_BITS))

    def _ranks(self) -> set[int]:
        bits = self._belief_bits
        if self._settings.rank is not None:
            return {min(self._most_rank, bits)}
        given = self._settings.bits_per_value
        widths = [min(given, _MOST_GIVEN_CELL_BITS)] if given else [_USUAL_CELL_BITS, *_COARSER_CELL_BITS]
        return {min(self._most_rank, max(round(bits / width), min(bits, 1))) for width in widths}

    def _fitting(self, rank: int) -> Triggered:
        """At this rank, or the highest below it whose tables fit the node."""
        scheme = self._at_rank(rank)
        while not scheme.fits(self._settings.max_table_bytes) and rank > 1 and self._settings.rank is None:
            rank -= 1
            scheme = self._at_rank(rank)
        return scheme

    def _at_rank(self, rank: int) -> Triggered:
        most_cell_bits = min(self._settings.bits_per_value or _MOST_CELL_BITS, _MOST_GIVEN_CELL_BITS)
        cell_bits = min(self._belief_bits // max(rank, 1), most_cell_bits)
        mirror, centre = _mirror(self._chain, self._evidence, self._log_beliefs, rank, cell_bits)
        readings = self._readings._replace(centre=as_logs(centre))
        return Triggered(self._sensor, readings, mirror, Pacing(0), self._settings.every, send_share=1.0)

    def _filtered_logs(self, evidence: Floats) -> Floats:
        filtered = forward_filter(self._prior, self._transition, evidence).filtered
        return np.log(np.maximum(filtered, _LEAST_BELIEF))


def with_leases(scheme: Triggered, favoured_shares: Floats, usual_heartbeat: float) -> Triggered:
    """The rarer the state that it favours, the sooner held evidence lapses, as a share of a heartbeat.

    It lasts at least as long as that state does on average. A `heartbeat` that is shorter than the usual one
    is protection enough, and shortens no lease.
    """
    heartbeat = scheme.pacing.heartbeat_epochs
    shares = np.maximum((favoured_shares / favoured_shares.max()) ** _LEASE_POWER, _LEAST_LEASE)
    stays = _FORGETTING * CERTAIN / scheme.mirror.chain.leave
    epochs = np.maximum(shares * np.clip(usual_heartbeat, heartbeat, NEVER), stays)
    whole_samples = np.ceil(epochs / scheme.every) * scheme.every
    leases = np.where(epochs < _MOST_LEASE * heartbeat, whole_samples, NEVER).astype(np.int64)
    return replace(scheme, readings=scheme.readings._replace(leases=leases))


def _simple_chain(transition: Floats, prior: Floats) -> tuple[SimpleChain, Floats]:
    """The node's stand-in for the chain, and the same as a matrix."""
    leave = np.clip(_FORGETTING * (1 - np.diag(transition)), _LEAST_LEAVE, _MOST_LEAVE)
    land = prior @ (transition - np.diag(np.diag(transition))) + 1e-9
    land /= land.sum()
    start = np.maximum(as_chances(prior), 1)
    return SimpleChain(start, as_chances(leave), as_chances(land)), np.diag(1 - leave) + np.outer(leave, land)


def _slot_rows(sensor: Sensor, slot: int) -> slice:
    return slice(sensor.offsets[slot], sensor.offsets[slot] + sensor.alphabets[slot])


def _most_rank(sensor: Sensor, table: Floats, settings: EncoderSettings) -> int:
    if (settings.rank or 0) > sensor.states:
        raise InputError(f"encoder.rank is {settings.rank}, and the model has only {sensor.states} states.")
    if not table.any():
        return 0  # its readings say nothing
    return sensor.states - 1 if settings.rank is None else min(settings.rank, sensor.states - 1)


def _mirror(
    chain: SimpleChain, evidence: Floats, log_beliefs: Floats, rank: int, cell_bits: int
) -> tuple[Mirror, Floats]:
    """With the log belief at the lowest cell of every axis.

    What the server lacks is a sum of evidence, so the axes are its principal components. Past its rank, they
    are those of the beliefs.
    """
    states = evidence.shape[1]
    levelling = np.eye(states) - 1 / states
    spread = np.cov(evidence.T, bias=True).reshape(states, states)
    of_beliefs = np.cov(log_beliefs.T, bias=True).reshape(states, states)
    spread = spread / (np.trace(spread) + 1e-30) + 1e-3 * of_beliefs / (np.trace(of_beliefs) + 1e-30)
    # The direction that adds a constant is pushed to the back.
    directions = np.linalg.eigh(levelling @ spread @ levelling - 1 / states).eigenvectors[:, ::-1]
    axes = (directions * column_signs(directions)).T[:rank]
    places = log_beliefs @ axes.T
    span = np.maximum(np.ptp(places, axis=0), 1.0)
    lowest = places.min(axis=0) - _RANGE_MARGIN * span
    steps = (1 + 2 * _RANGE_MARGIN) * span / 2**cell_bits
    mean = log_beliefs.mean(axis=0)
    centre = mean + (lowest + steps / 2 - axes @ mean) @ axes
    whole_axes = np.rint(axes * 2**AXIS_BITS).astype(np.int64)
    return Mirror(chain, whole_axes, as_logs(lowest), np.maximum(as_logs(steps), 1), 2**cell_bits), centre


def _expected(sensor: Sensor, table: Floats, windows: Ints) -> Floats:
    """(S, S): row x is the mean log-likelihood of a window in state x."""
    expected = np.zeros((sensor.states, sensor.states))
    for slot, column in enumerate(windows.T):
        rows = _slot_rows(sensor, slot)
        expected += (column != MISSING).mean() * normalised(sensor.log_table[rows].T) @ table[rows]
    return expected
