"""Tables and thresholds for `triggered`. They come from a rehearsal, never from the rows that are scored."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.cache import cached
from wsn_sim.encoders.fixed_point import SimpleChain, as_chances, as_logs
from wsn_sim.encoders.holding import AXIS_BITS, Mirror
from wsn_sim.encoders.listing import Listing, SlotReadings, design_listing
from wsn_sim.encoders.news_budget import NewsBudget
from wsn_sim.encoders.pacing import Pacing
from wsn_sim.encoders.rehearsal import Rehearsal
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Scheme
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.encoders.triggered import DRIFT_UNITS_A_NAT, ReadingTables, Triggered, TriggeredNode
from wsn_sim.errors import InputError
from wsn_sim.inference.filters import floored, forward_filter, normalised
from wsn_sim.inference.modal import column_signs
from wsn_sim.models.sensors import MISSING, DiscreteModel, Sensor

_MOST_BITS = 69  # with a sequence tag and a two-byte header, the 11 bytes of the smallest LoRaWAN frame
DEFAULT_THRESHOLD = 0.02  # nats
_USUAL_CELL_BITS = 6  # about a quarter of a nat
_LEAST_CELL_BITS = 3
_MOST_CELL_BITS = 8
_BELIEF_SHARE = 0.4  # of a message, at the least, before readings are listed
# With other sensors heard the server settles sooner than one node's filter would, and so forgets sooner.
_FORGETTING = 2
_MOST_LEAVE = 0.5
_LEAST_LEAVE = 1e-6
_READING_DEPTH = 13.0  # nats
_RANGE_MARGIN = 0.1  # of an axis's range on the rehearsal, at each end
# In nats: the thresholds that a cap chooses among. Lower ones would chase rounding.
_THRESHOLDS = 2.0 ** np.arange(3, -14, -2)
# The share of its cap that a design spends on the rehearsal, by its threshold in nats. New readings may be
# livelier, so some is kept in hand. But a high threshold hides whole changes of state. It is better then to
# start lower, and leave the cap to raise the threshold if the readings do turn out as lively as the
# rehearsal's.
_SPENT_AT = {0.03: 0.8, 0.2: 1.4}


class _Rehearsed(NamedTuple):
    """One kind of sensor, tried at each of the thresholds."""

    scheme: Triggered
    rates: Floats  # frames an epoch

    def rate_at(self, threshold: float) -> float:
        """Between those that were measured, it is close to a power of the threshold."""
        place = -np.log(max(threshold, _THRESHOLDS[-1]))
        return float(np.interp(place, -np.log(_THRESHOLDS), self.rates**0.25)) ** 4


def design_triggered(request: Request, sensors: list[int]) -> dict[int, Scheme]:
    model: DiscreteModel = request.model
    if not model.hidden.shares_state:
        raise InputError(
            "encoder.scheme: triggered needs a state that persists. For a field, use on_change or every."
        )
    settings = request.sensor_settings[sensors[0]]
    has_own_size = settings.rank is not None or settings.bits_per_value is not None
    bits = int(min(settings.budget or np.inf, 2**16 if has_own_size else _MOST_BITS))
    budget = NewsBudget(request, sensors)
    first_of = model.sensors.first_of_each_kind(sensors)
    of_first = {
        first: _rehearsed(request, first, bits, budget.rehearsal_pacing) for first in set(first_of.values())
    }
    rehearsed = [of_first[first_of[number]] for number in sensors]
    threshold = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
    if settings.threshold is None and settings.send_fraction < 1:
        threshold = _threshold_for(rehearsed, budget.spendable)
    rates = np.array([each.rate_at(threshold) for each in rehearsed])
    paced = budget.pacings([int(threshold * DRIFT_UNITS_A_NAT)] * len(sensors), rates)
    schemes = {
        number: replace(of_first[number].scheme, pacing=pacing, send_share=share)
        for number, (pacing, share) in zip(sensors, paced, strict=True)
        if number in of_first
    }
    return {number: schemes[first_of[number]] for number in sensors}


def _threshold_for(rehearsed: list[_Rehearsed], cap: float) -> float:
    low, high = _THRESHOLDS[-1], _THRESHOLDS[0]
    for _ in range(16):
        middle = np.sqrt(low * high)
        spent = np.interp(np.log(middle), np.log(list(_SPENT_AT)), list(_SPENT_AT.values()))
        if np.mean([each.rate_at(middle) for each in rehearsed]) > spent * cap:
            low = middle
        else:
            high = middle
    return float(high)


def _rehearsed(request: Request, number: int, bits: int, pacing: Pacing) -> _Rehearsed:
    model: DiscreteModel = request.model
    settings = request.sensor_settings[number]

    def rehearse() -> _Rehearsed:
        rehearsal = Rehearsal.of(request)
        windows = model.sensors.windows_of(number, rehearsal.symbols)
        scheme = _fitting(model, rehearsal, number, settings, bits)
        thresholds = (_THRESHOLDS * DRIFT_UNITS_A_NAT).astype(int).tolist()
        nodes = [
            TriggeredNode(replace(scheme, pacing=pacing._replace(threshold=each))) for each in thresholds
        ]
        rates = [node.run(windows[:: settings.every]).sends.sum() / len(windows) for node in nodes]
        return _Rehearsed(scheme, np.maximum.accumulate(rates))

    shape = bits, pacing, settings.rank, settings.bits_per_value, settings.every, settings.max_table_bytes
    key = request.run_key, settings.seed, number, shape
    return cached("triggered", key, rehearse)


def _fitting(
    model: DiscreteModel, rehearsal: Rehearsal, number: int, settings: EncoderSettings, bits: int
) -> Triggered:
    """With the highest rank whose tables fit the node, or else with the smallest tables."""
    tried = [_tabulated(model, rehearsal, number, settings, bits, model.hidden.states)]
    while not tried[-1].fits(settings.max_table_bytes):
        rank = len(tried[-1].mirror.axes)
        if rank <= 1 or settings.rank is not None:
            return min(tried, key=lambda scheme: scheme.cost.table_bytes or 0)
        tried.append(_tabulated(model, rehearsal, number, settings, bits, rank - 1))
    return tried[-1]


def _tabulated(
    model: DiscreteModel,
    rehearsal: Rehearsal,
    number: int,
    settings: EncoderSettings,
    bits: int,
    rank_cap: int,
) -> Triggered:
    sensor = model.sensors[number]
    windows = model.sensors.windows_of(number, rehearsal.symbols)
    table = floored(sensor.log_table, _READING_DEPTH)
    evidence = sensor.add_rows(table, windows)
    prior = rehearsal.hidden.mean_marginals(len(windows))[0]
    chain, transition = _simple_chain(rehearsal.hidden.chain_at(prior).transitions[0], prior)

    most_rank = min(_most_rank(sensor, table, settings), rank_cap)
    # Row 0 of each slot's table is a missing reading.
    slot_logs = [
        np.vstack([np.zeros(sensor.states), table[_slot_rows(sensor, slot)]])
        for slot in range(len(sensor.offsets))
    ]
    listing = Listing.none(sensor.states)
    expected = np.zeros((0, sensor.states))
    if model.training is None:
        expected = _expected(sensor, table, windows) / settings.every  # only sampled epochs have evidence
    else:
        for_belief = min(most_rank * _USUAL_CELL_BITS, int(_BELIEF_SHARE * bits))
        slots = [
            SlotReadings.of(logs, column, sensor.can_miss)
            for logs, column in zip(slot_logs, windows.T, strict=True)
        ]
        listing = design_listing(slots, prior, bits - for_belief if for_belief >= _LEAST_CELL_BITS else bits)
    rank, cell_bits = _rank_and_cell_bits(most_rank, bits - int(listing.widths.sum()), settings)
    log_beliefs = np.log(np.maximum(forward_filter(prior, transition, evidence).filtered, 1e-9))
    mirror, centre = _mirror(chain, evidence, log_beliefs, rank, cell_bits)
    offsets = np.cumsum([0, *map(len, slot_logs[:-1])])
    readings = ReadingTables(
        as_logs(np.vstack(slot_logs)), offsets, listing, as_logs(expected), as_logs(centre)
    )
    return Triggered(sensor, readings, mirror, Pacing(0), settings.every, send_share=1.0)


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


def _rank_and_cell_bits(most_rank: int, bits: int, settings: EncoderSettings) -> tuple[int, int]:
    wanted_bits = min(settings.bits_per_value or _USUAL_CELL_BITS, 16)
    rank = min(most_rank, bits if settings.rank is not None else max(round(bits / wanted_bits), min(bits, 1)))
    most_cell_bits = wanted_bits if settings.bits_per_value else _MOST_CELL_BITS
    return rank, min(bits // max(rank, 1), most_cell_bits)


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
