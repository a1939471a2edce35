"""Designing every sensor's scheme for a model with finite states and readings."""

from collections import defaultdict
from dataclasses import replace
from typing import cast

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.custom import Custom
from wsn_sim.encoders.memoryless import SLOW_CHANGE_RATE, design_memoryless
from wsn_sim.encoders.messages import SILENT
from wsn_sim.encoders.news_budget import NewsBudget
from wsn_sim.encoders.on_change_design import design_on_change
from wsn_sim.encoders.rehearsal import Rehearsal
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Design, Place, Scheme, is_sampled
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.encoders.triggered_design import design_triggered
from wsn_sim.errors import InputError
from wsn_sim.models.discrete import DiscreteProcess
from wsn_sim.models.sensors import DiscreteModel

Schemes = dict[int, Scheme]  # by sensor

# The gate spends its whole cap, and fares worse on real readings than in a rehearsal. So it must win clearly.
_CLEARLY_BETTER = 0.8  # of the loss
_NOT_WORTH_SAVING = 0.001  # of the information
_NOT_WORTH_SAVING_ON_LOGS = 0.01


def design_discrete(request: Request) -> Design:
    process = _process(request)
    request = replace(
        request, sensor_settings=tuple(_idle(each) if each.off else each for each in request.sensor_settings)
    )
    schemes: Schemes = {}
    for sensors in _groups(request):
        schemes |= _design_group(request, sensors, process)
    target = request.target if process.shares_state else "filter"
    return Design(process, target, tuple(schemes[number] for number in sorted(schemes)), request.every)


def _process(request: Request) -> DiscreteProcess:
    model: DiscreteModel = request.model
    settings = request.settings
    if settings.scheme not in ("full", "thesis"):
        return model.hidden
    is_single_step = settings.scheme == "thesis" and settings.design == "single-step"
    return model.hidden.linearised(memory=not is_single_step)


def _idle(settings: EncoderSettings) -> EncoderSettings:
    """A sensor that is off never uses its scheme, so it gets one that is quick to design."""
    scheme = "auto" if settings.scheme in ("triggered", "on_change") else settings.scheme
    return settings.model_copy(update={"scheme": scheme, "send_fraction": 1.0, "threshold": None})


def _groups(request: Request) -> list[list[int]]:
    """Sensors that are designed together: those with the same settings, or all of them if relays add."""
    described: dict[int, str] = {}
    groups = defaultdict(list)
    for number, settings in enumerate(request.sensor_settings):
        if id(settings) not in described:
            described[id(settings)] = repr(settings)
        groups[described[id(settings)]].append(number)
    if not request.summing:
        return list(groups.values())
    are_on = [sensors for sensors in groups.values() if not request.sensor_settings[sensors[0]].off]
    if len(are_on) > 1:
        raise InputError(
            'network.relay = "sum" needs sensors to send alike, so encoder.nodes may only set `off`.'
        )
    return [
        sorted(range(len(request.sensor_settings)), key=lambda number: request.sensor_settings[number].off)
    ]


def _design_group(request: Request, sensors: list[int], process: DiscreteProcess) -> Schemes:
    model: DiscreteModel = request.model
    settings = request.sensor_settings[sensors[0]]
    is_auto = settings.scheme == "auto" and not request.summing
    if settings.scheme == "on_change" and not request.summing:
        return design_on_change(request, sensors)
    if (settings.scheme == "triggered" and not request.summing) or (
        is_auto and settings.threshold is not None
    ):
        return design_triggered(request, sensors)
    schemes = design_memoryless(request, sensors, process)
    if not settings.is_built_in:
        return _with_silence_read(request, schemes)
    if (
        is_auto
        and settings.send_fraction < 1
        and settings.rank is None
        and model.hidden.change_rate <= SLOW_CHANGE_RATE
    ):
        return _better_for_each(request, schemes)
    return schemes


def _better_for_each(request: Request, gated: Schemes) -> Schemes:
    """The gate or `triggered` for each sensor, whichever loses less on the rehearsal within the same cap."""
    model: DiscreteModel = request.model
    sensors = list(gated)
    rehearsal = Rehearsal.of(request)

    def loss(schemes: Schemes) -> float:
        heard = ((number, _heard(request, number, scheme)) for number, scheme in schemes.items())
        return rehearsal.loss(rehearsal.errors(model, heard))

    request = _within_raw_bits(request, sensors)
    triggered = design_triggered(request, sensors)
    first_of = model.sensors.first_of_each_kind(sensors)
    has_news = {
        first: loss({first: triggered[first]}) <= loss({first: gated[first]})
        for first in set(first_of.values())
    }
    with_news = [number for number in sensors if has_news[first_of[number]]]
    choices = [gated]
    if 0 < len(with_news) < len(sensors):
        choices.append(gated | design_triggered(request, with_news))
    margin = rehearsal.kl_prior * (_NOT_WORTH_SAVING if model.training is None else _NOT_WORTH_SAVING_ON_LOGS)
    best = _within_room(request, triggered, gated)
    least_loss = loss(best)
    for choice in (_within_room(request, each, triggered) for each in choices):
        if (own_loss := loss(choice)) < _CLEARLY_BETTER * least_loss - margin:
            best, least_loss = choice, own_loss
    return best


def _within_room(request: Request, wanted: Schemes, other: Schemes) -> Schemes:
    """Where a wanted scheme's tables do not fit their node, the smaller of the two."""
    return {
        number: scheme
        if scheme.fits(request.sensor_settings[number].max_table_bytes)
        else min(scheme, other[number], key=lambda each: each.cost.table_bytes or 0)
        for number, scheme in wanted.items()
    }


def _within_raw_bits(request: Request, sensors: list[int]) -> Request:
    """With a cap at which the longer messages of `triggered` add up to no more bits than raw readings."""
    longest = max(scheme.size.max_bits for scheme in design_triggered(request, sensors).values())
    raw_bits = max(request.model.sensors.raw_bits[sensors].mean(), 1)
    settings = request.sensor_settings[sensors[0]]
    capped = settings.model_copy(
        update={"send_fraction": min(settings.send_fraction, raw_bits / max(longest, 1))}
    )
    own = list(request.sensor_settings)
    for number in sensors:
        own[number] = capped
    return replace(request, sensor_settings=tuple(own))


def _heard(request: Request, number: int, scheme: Scheme) -> Floats:
    """What the server gets from one sensor in the rehearsal, across a perfect link."""
    model: DiscreteModel = request.model
    rehearsal = Rehearsal.of(request)
    sampled = is_sampled(number, request.sensor_settings[number].every, rehearsal.epochs)
    windows = model.sensors.windows_of(number, rehearsal.symbols)
    heard = np.zeros((len(sampled), model.hidden.states))
    if sampled.any():
        heard[sampled] = scheme.delivered(
            Place(number, model.sensors.count), rehearsal.epochs[sampled], windows[sampled]
        )
    return heard


def _with_silence_read(request: Request, schemes: Schemes) -> Schemes:
    """A user's encoder that explains its silence gets heartbeats, as rare as its own rate calls for."""
    first_of = {scheme: number for number, scheme in reversed(schemes.items())}
    if not all(scheme.explains_silence for scheme in first_of):
        return schemes
    rehearsal = Rehearsal.of(request)
    rates = []
    for scheme, number in first_of.items():
        windows = request.model.sensors.windows_of(number, rehearsal.symbols)
        messages = scheme.node_end(Place(number, len(request.sensor_settings))).encode(
            rehearsal.epochs, windows
        )
        rates.append((messages.bits != SILENT).mean())
    sensors = list(schemes)
    every = request.sensor_settings[sensors[0]].every
    budget = NewsBudget(request, sensors)
    frames = float(np.mean(rates)) / every
    beating = {
        scheme: replace(
            cast(Custom, scheme), heartbeat_epochs=budget.heartbeat_epochs(number, frames), every=every
        )
        for scheme, number in first_of.items()
    }
    return {number: beating[scheme] for number, scheme in schemes.items()}
