"""Designing `triggered` for a linear system: each node's tables, and the server's trust in them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.linear.codes import reach, shared_out
from wsn_sim.encoders.linear.held import Holding
from wsn_sim.encoders.linear.node import LIMIT, FixedMatrix, NodeTables
from wsn_sim.encoders.linear.trial import Trial, sending_share
from wsn_sim.encoders.linear.triggered import EstimatingNode, TriggeredEstimates
from wsn_sim.encoders.pacing import NEVER, Pacing
from wsn_sim.encoders.scheme import Design
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.inference.gaussian.local import LocalModel, gain_table, local_model

DEFAULT_THRESHOLD = 0.1  # nats

# Fitting into 32-bit integers.
_MOST_RANGE = 2.0**25  # of a reading, against its noise and one epoch's change
_SHARPEST_READING = 2.0**-20  # a reading's noise is taken to be at least this share of its range
_HEADROOM = 16  # standard deviations that the integers can hold
_FINEST_UNIT = 2.0**-14  # of a state's standard error
_MOST_BITS = 26  # for one state

_WORTH_SENDING = 0.1  # a state whose estimate varies by less than this share of its error is not sent
_STAGGER_STRIDE = (5**0.5 - 1) / 2  # multiples of an irrational number spread evenly over [0, 1)
_RATE_AIM = 0.92  # of the cap, which builds the credit that busy stretches draw on
_HEARTBEAT_GAPS = 6  # usual gaps in the longest silence
_THRESHOLD_STEPS = 16  # of bisection

_LEAST_MISS_CHANCE = 0.01  # even where the network is set to lose nothing
_OLDEST_NUMBERS = 2**20  # in a table of the server's, which has a matrix for each age
_MOST_GROWTH_NATS = 12.0  # of an unstable state, while one message is held
_WORTHWHILE = 0.995  # doubling a factor must bring the loss below this share of what it was
_MOST_RETREATS = 12


class _View(NamedTuple):
    """One sensor's small system, and how widely its numbers range."""

    model: LocalModel
    reading_ranges: Floats  # (M,)
    present_share: float  # of readings
    centre: Floats  # (n,): of its estimates
    deviations: Floats  # (n,)
    drift: Floats  # (n, n): the covariance of the change that one epoch's readings make to an estimate

    @property
    def unit(self) -> float:
        """Of the node's integer states."""
        return max(float((np.abs(self.centre) + _HEADROOM * self.deviations).max()) / LIMIT, _FINEST_UNIT)


def with_triggers(design: Design, numbers: list[int], trial: Trial) -> Design:
    """The design with `triggered` for these sensors.

    Nodes that watch one state share errors, which the server would count as independent. So it allows for
    more drift in a silence, and then discounts all their evidence, as far as each helps.
    """
    triggered = []
    for number in numbers:
        triggered.append(_for_sensor(trial, number))
        trial.request.on_progress(len(triggered) / len(numbers))
    hidden = trial.model.hidden
    process = replace(hidden, rows=max(hidden.rows, *(len(each.node.widths) for each in triggered)))

    def doubting(caution: float, discount: float) -> Design:
        schemes = list(design.schemes)
        for scheme in triggered:
            silent_variance = caution * scheme.holding.silent_variance
            holding = scheme.holding._replace(silent_variance=silent_variance, discount=discount)
            schemes[scheme.number] = replace(scheme, holding=holding)
        return replace(design, process=process, schemes=tuple(schemes))

    caution = _best_power_of_two(lambda factor: trial.kl(doubting(factor, 1.0)))
    discount = _best_power_of_two(lambda factor: trial.kl(doubting(caution, factor)))
    for _ in range(_MOST_RETREATS):
        if trial.surely_helps(doubting(caution, discount)):
            break
        discount *= 100  # too few numbers about an unstable system can be worse than none
    return doubting(caution, discount)


def _best_power_of_two(loss_with: Callable[[float], float]) -> float:
    factor = 1.0
    loss = loss_with(factor)
    while (following := loss_with(2 * factor)) < _WORTHWHILE * loss:
        factor *= 2
        loss = following
    return factor


def _for_sensor(trial: Trial, number: int) -> TriggeredEstimates:
    settings = trial.request.sensor_settings[number]
    view = _view(trial, number)
    model = view.model
    unit = view.unit
    widths = _widths(view, settings)
    rank = len(widths)
    steps = np.ceil(_steps(view, widths) / unit).astype(np.int64)
    # Nodes that see the same thing would round it the same way, unless their levels are staggered.
    stagger = (0.5 + number * _STAGGER_STRIDE) % 1 - 0.5
    scales = LIMIT / view.reading_ranges
    gains = gain_table(model, view.present_share)
    node = NodeTables(
        scales=scales,
        dynamics=FixedMatrix.of(model.system.dynamics),
        measurement=FixedMatrix.of(scales[:, None] * model.sensor.measurement[0] * unit),
        gains=FixedMatrix.of(np.concatenate(gains.gains) / scales / unit),
        gain_ends=gains.ends,
        initial=np.rint(np.clip(model.system.initial_mean / unit, -LIMIT, LIMIT)).astype(np.int64),
        lowest=np.rint(view.centre[:rank] / unit - steps * ((2**widths - 1) / 2 + stagger)).astype(np.int64),
        steps=steps,
        widths=widths,
        drift_shift=0,
        pacing=Pacing(threshold=0, repeats=settings.repeats or 0),
    )
    node, usual_gap = _paced(node, unit, trial, number)
    unsent = (view.deviations**2 + view.centre**2)[rank:]
    holding = Holding(
        directions=model.directions[:rank],
        dynamics=model.system.dynamics,
        drift=view.drift,
        message_variances=np.r_[(steps * unit) ** 2 / 12, unsent],
        unheard_mean=view.centre,
        unheard_covariance=np.diag(view.deviations**2),
        # A random walk in r dimensions that restarts on leaving a ball has this variance along each.
        silent_variance=node.threshold * unit**2 / (2 * (rank + 2)),
        discount=1.0,
        usual_gap=usual_gap,
        miss_chance=max(trial.request.loss ** (1 + node.pacing.repeats), _LEAST_MISS_CHANCE),
        oldest=min(2 * node.pacing.heartbeat_epochs, _longest_hold(model)),
        early_ends=gains.ends,
        early_variances=np.maximum(gains.variances[:, :rank] - 1, 0),
    )
    sensor = trial.model.sensors.linear.only(number)
    return TriggeredEstimates(sensor, number, settings.every, node, unit, holding)


def _view(trial: Trial, number: int) -> _View:
    every = trial.request.sensor_settings[number].every
    system = trial.model.hidden.system.sampled(every, number % every)
    sensor = trial.model.sensors.linear.only(number)
    measurement = sensor.measurement[0]
    noise = np.diag(sensor.noise[0])
    # Integers cannot follow an unstable system for ever. The node falls silent once it is out of their range.
    spread = trial.spread.until(
        measurement, _MOST_RANGE * np.sqrt(noise + measurement**2 @ system.typical_variances)
    )
    ranges = np.abs(measurement @ spread.mean) + _HEADROOM * spread.deviations(measurement, noise)
    ranges = np.where(ranges > 0, ranges, 1.0)
    # Missing readings weaken the node's filter about as this much more noise would.
    present_share = max(1 - trial.model.sensors.missing_share, 0.05)
    seen = sensor._replace(noise=sensor.noise / present_share + np.diag((_SHARPEST_READING * ranges) ** 2))
    model = local_model(system, seen, spread.covariance)

    # In the standard form a state's variance is its estimate's plus 1, and an epoch's readings bring the
    # predicted covariance back to I.
    small = model.system
    deviations = np.sqrt(np.maximum(spread.deviations(model.directions) ** 2 - 1, 1e-6))
    values, vectors = np.linalg.eigh(small.dynamics @ small.dynamics.T + small.process_noise)
    drift = (vectors * np.maximum(values - 1, 0)) @ vectors.T
    return _View(model, ranges, present_share, model.directions @ spread.mean, deviations, drift)


def _widths(view: _View, settings: EncoderSettings) -> Ints:
    """The bits of each state that is sent. With no cap, a step is about half of one epoch's drift."""
    deviations = view.deviations
    is_worth_sending = deviations**2 > _WORTH_SENDING * min(deviations.max() ** 2, 1)
    rank = min(settings.rank or int(np.flatnonzero(is_worth_sending)[-1]) + 1, len(deviations))
    cap = settings.budget or math.inf
    if settings.bits_per_value is not None:
        width = int(min(settings.bits_per_value, _MOST_BITS, cap))
        return np.full(int(min(rank, cap / width)), width)
    step = np.clip(math.sqrt(np.diag(view.drift)[:rank].mean()), 0.01, 1) / 2
    ample = np.clip(np.ceil(np.log2(10 * deviations[:rank] / step)), 2, _MOST_BITS).astype(np.int64)
    if cap >= ample.sum():
        return ample

    def loss(widths: Ints) -> float:
        errors = np.r_[_steps(view, widths) ** 2 / 12, deviations[len(widths) :] ** 2]
        return float(np.log1p(errors).sum())

    choices = [shared_out(int(cap), deviations[:count]) for count in range(1, min(rank, int(cap)) + 1)]
    return np.minimum(min(choices, key=loss), _MOST_BITS)


def _steps(view: _View, widths: Ints) -> Floats:
    return 2 * reach(widths) * view.deviations[: len(widths)] / 2**widths


def _paced(node: NodeTables, unit: float, trial: Trial, number: int) -> tuple[NodeTables, float]:
    """The node with its threshold, heartbeat and rate cap; and its usual gap between messages, in samples."""
    settings = trial.request.sensor_settings[number]
    readings = node.integers(trial.sample[number % settings.every :: settings.every, number])
    cap = sending_share(settings)

    def with_limits(threshold: int, heartbeat: int) -> NodeTables:
        return node._replace(pacing=node.pacing._replace(heartbeat_epochs=heartbeat)).with_threshold(
            threshold
        )

    def share(threshold: int, heartbeat: int) -> float:
        sends, _ = EstimatingNode(with_limits(threshold, heartbeat)).step(readings)
        return max(int(sends.sum()), 1) / max(len(readings), 1)

    def heartbeat_for(rate: float) -> int:
        epochs = trial.request.heartbeat_epochs(number, _HEARTBEAT_GAPS / rate * settings.every)
        return min(epochs // settings.every, LIMIT)

    if settings.threshold is not None or cap == 1:
        nats = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
        threshold = int(2 * nats / unit**2)
        heartbeat = heartbeat_for(min(share(threshold, NEVER), cap))
    else:
        heartbeat = heartbeat_for(cap)
        too_low = 0.0  # as powers of two
        high_enough = 56.0
        for _ in range(_THRESHOLD_STEPS):
            middle = (too_low + high_enough) / 2
            if share(int(2**middle), heartbeat) > _RATE_AIM * cap:
                too_low = middle
            else:
                high_enough = middle
        threshold = int(2**high_enough)
    paced = with_limits(threshold, heartbeat)
    # Drift comes evenly here, and not in bursts that are worth a debt, so the cap bites after one frame.
    capped = paced.pacing.capped(cap, most_doubling_frames=1)
    paced = paced._replace(pacing=capped)
    return paced, 1 / min(share(threshold, heartbeat), cap)


def _longest_hold(model: LocalModel) -> int:
    """Epochs for which a message can be carried forward, in bounded memory and without losing its digits."""
    growth = math.log(max(np.abs(np.linalg.eigvals(model.system.dynamics)).max(), 1 + 1e-9))
    return max(min(_OLDEST_NUMBERS // model.system.states**2, int(_MOST_GROWTH_NATS / growth)), 2)
