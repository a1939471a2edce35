"""Designs the nodes and the server of a log without labels, from its training rows."""

import math

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.cache import cached
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Design
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.encoders.within_tolerance import ToleranceScheme, WatchedLog
from wsn_sim.errors import InputError
from wsn_sim.models.hidden_log import HiddenLog
from wsn_sim.tolerance.counts import bounds_of, day_epochs, to_counts
from wsn_sim.tolerance.designing import Demand, Rule, design_nodes, rehearse
from wsn_sim.tolerance.neighbours import learn_joint_model

_RULES: dict[str, Rule] = {
    "auto": "forecast",
    "triggered": "forecast",
    "on_change": "on_change",
    "raw": "raw",
}
_LEFT_UNHEARD = 0.02
_MOST_USUAL_REPEATS = 3


def design_log(request: Request) -> Design:
    model = request.model
    hidden: HiddenLog = model.hidden
    channels = hidden.channels
    _check(request)
    assert model.training is not None
    values = channels.flat(model.training)
    counts = to_counts(values, channels.scales)
    sensors = range(model.sensors.count)
    every = [settings.every for settings in request.sensor_settings]
    demands = [_demand(request, number) for number in sensors]
    training = [counts[:: every[number], channels.of(number)] for number in sensors]
    tables = design_nodes(demands, training, channels.kinds, request.settings.seed)
    schemes = tuple(
        ToleranceScheme(
            demands[number].rule,
            tables[number],
            channels.scales[channels.of(number)],
            every[number],
            request.epochs,
            *rehearse(tables[number], training[number]),
        )
        for number in sensors
    )
    rules = np.array([demand.rule for demand in demands])[channels.sensor]
    bounds = np.concatenate([demand.bounds for demand in demands])
    day = day_epochs(_row_s(request))
    process = WatchedLog(
        channels=channels,
        joint=cached(
            "joint model",
            (model.fingerprint, day),
            lambda: learn_joint_model(values / channels.tolerances, channels.kinds, day),
        ),
        margins=np.where(rules == "raw", 0.0, bounds / (channels.scales * channels.tolerances)),
        holds=rules == "on_change",
    )
    return Design(process, "filter", schemes, request.every)


def _row_s(request: Request) -> float:
    """The time between the log's rows. A scenario with another period replays them faster or slower."""
    return request.model.hidden.period_s or request.period_s


def _check(request: Request) -> None:
    if request.summing:
        raise InputError(
            'network.relay = "sum" cannot add up the messages of a log. Use "pack" or "forward".'
        )
    for settings in request.sensor_settings:
        if settings.scheme not in _RULES:
            raise InputError("encoder.scheme: a log without labels takes auto, on_change or raw.")
        for key, default in (("send_fraction", 1.0), ("threshold", None), ("rank", None)):
            if getattr(settings, key) != default:
                raise InputError(
                    f"encoder.{key} does not apply to a log without labels, whose nodes speak when a reading "
                    "needs it. To send less, raise encoder.tolerance or server.deadline."
                )


def _demand(request: Request, number: int) -> Demand:
    settings = request.sensor_settings[number]
    names = request.model.sensor_names
    room = request.room
    assert room is not None
    # The last epoch in which a reading can leave must start before the deadline, less the journey.
    waits = max(math.ceil((request.deadline_s - room.transit_s) / request.period_s - 1e-9) - 1, 0)
    span = 1 + waits // settings.every if _RULES[settings.scheme] == "forecast" else 1
    heartbeat = None if settings.heartbeat is None else request.heartbeat_epochs(number, math.inf)
    return Demand(
        name=names[number] if names else str(number),
        rule=_RULES[settings.scheme],
        bounds=_bounds(request, number, settings),
        day_epochs=day_epochs(_row_s(request) * settings.every),
        span=span,
        max_bits=int(min(room.frame_bits[number], settings.budget or math.inf)),
        heartbeat=None if heartbeat is None else heartbeat // settings.every,
        repeats=_usual_repeats(request.loss, span) if settings.repeats is None else settings.repeats,
    )


def _usual_repeats(loss: float, span: int) -> int:
    """Enough that little news is left unheard. None for a node that waits: a repeat omits the stretch."""
    enough = (count for count in range(_MOST_USUAL_REPEATS) if loss ** (count + 1) <= _LEFT_UNHEARD)
    return next(enough, _MOST_USUAL_REPEATS) if span == 1 else 0


def _bounds(request: Request, number: int, settings: EncoderSettings) -> Ints:
    channels = request.model.hidden.channels
    own = channels.of(number)
    has_deadband = settings.scheme == "on_change" and settings.deadband is not None
    multiple = settings.deadband if has_deadband else settings.tolerance or 1.0
    bounds = bounds_of(multiple * channels.tolerances[own], channels.scales[own])
    if not has_deadband and bounds.min() < 0:
        coarsest = own.start + int(bounds.argmin())
        raise InputError(
            f"encoder.tolerance: {multiple:g} tolerances of {channels.names[coarsest]!r} is finer than its "
            f"readings, which a node rounds to {1 / channels.scales[coarsest]:g}. "
            "Fit the log again with a smaller --tolerance."
        )
    return bounds.clip(0)
