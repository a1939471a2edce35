"""Designing every sensor's scheme for a linear dynamical system."""

from wsn_sim.encoders.linear.measurements import Thinned
from wsn_sim.encoders.linear.trial import Trial, sending_share
from wsn_sim.encoders.linear.triggering import with_triggers
from wsn_sim.encoders.linear.weighted import MeasurementDesigner
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Design, Scheme
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.errors import InputError

SCHEMES = ("auto", "raw", "weighted", "triggered")


def design_linear(request: Request) -> Design:
    """Where `auto` has a `send_fraction`, a trial run decides between taking turns and `triggered`."""
    for settings in {id(each): each for each in request.sensor_settings}.values():
        _check(request, settings)
    trial = Trial(request)
    plain = Design(request.model.hidden, request.target, _measurements(trial), request.every)
    sensors = {
        number: settings for number, settings in enumerate(request.sensor_settings) if not settings.off
    }
    must = [number for number, settings in sensors.items() if _must_trigger(settings)]
    may = [
        number for number, settings in sensors.items() if _must_trigger(settings) or _may_trigger(settings)
    ]
    design = with_triggers(plain, must, trial) if must else plain
    return design if may == must else min(design, with_triggers(plain, may, trial), key=trial.kl)


def _must_trigger(settings: EncoderSettings) -> bool:
    return settings.scheme == "triggered" or (settings.scheme == "auto" and settings.threshold is not None)


def _may_trigger(settings: EncoderSettings) -> bool:
    return settings.scheme == "auto" and sending_share(settings) < 1 and settings.rank != 0


def _measurements(trial: Trial) -> tuple[Scheme, ...]:
    """Each sensor's scheme with no trigger. It is designed as if the others had the same budget."""
    designed = {}
    schemes: list[Scheme] = []
    for number, settings in enumerate(trial.request.sensor_settings):
        if _must_trigger(settings):
            settings = EncoderSettings.model_validate({"scheme": "raw"})  # a stand-in, with nothing to design
        kind = settings.scheme, settings.budget, settings.rank, settings.bits_per_value
        if kind not in designed:
            designed[kind] = MeasurementDesigner(trial, settings).schemes()
        scheme = designed[kind][number]
        share = sending_share(settings)
        schemes.append(Thinned(scheme, share, settings.every) if share < 1 else scheme)
    return tuple(schemes)


def _check(request: Request, settings: EncoderSettings) -> None:
    _, readings, states = request.model.sensors.linear.measurement.shape
    if settings.scheme not in SCHEMES:
        name = repr(settings.scheme) if settings.is_built_in else "your own encoder"
        raise InputError(
            f"encoder.scheme: {name} does not apply to a linear system. Use one of {', '.join(SCHEMES)}."
        )
    if request.summing:
        raise InputError(
            'network.relay: a linear system\'s messages cannot be added. Use "pack" or "forward".'
        )
    if settings.uses("rank") and (settings.rank or 0) > max(readings, states):
        raise InputError(
            f"encoder.rank is {settings.rank}, and the model has only {states} states "
            f"and {readings} readings a sensor."
        )
    if _must_trigger(settings) and settings.rank == 0:
        raise InputError("encoder.rank: a triggered message needs at least one number.")
