"""Numbers as people read them: three digits, with units and intervals."""

import contextlib
import json
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wsn_sim import units

Written = Callable[[float | None], str]
NOTHING = "–"
WHOLE_RUN = "the whole run"
DAY_S = 86_400
_YEAR_DAYS = 365.25
ROUNDING = 1e-12  # a KL or a share below this is the arithmetic's own error
NEGLIGIBLE = 1e-6  # and one below this is of no use to a reader
_PREFIXES = {1e9: "G", 1e6: "M", 1e3: "k", 1: "", 1e-3: "m", 1e-6: "µ", 1e-9: "n"}


def number(value: float | None) -> str:
    """
    >>> [number(value) for value in (4.0, 0.016117, 64000.4, 999.7, 2.5e-7, 5e-17, None)]
    ['4', '0.0161', '64,000', '1,000', '2.5e-07', '≈0', '–']
    """
    if value is None:
        return NOTHING
    if 0 < abs(value) < ROUNDING:
        return "≈0"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float | None) -> str:
    """Nearly all is never rounded to all.

    >>> [percent(share) for share in (0.0061848, 0.99993, 1, 1.31, 7e-7, 2e-17)]
    ['0.618%', '99.993%', '100%', '131%', '<0.0001%', '≈0%']
    """
    if share is None:
        return NOTHING
    if 0 < abs(share) < ROUNDING:
        return "≈0%"
    if 0 < share < NEGLIGIBLE:
        return "<0.0001%"
    if 0.999 < share < 1 - 1e-9:
        return f"{100 - float(f'{100 * (1 - share):.1g}'):.10g}%"
    return f"{number(100 * share)}%"


def with_share(written: Written, whole: float) -> Written:
    return lambda part: f"{written(part)} ({percent((part or 0) / whole)})"


def loss(share: float | None) -> str:
    """What follows "lose" in a sentence."""
    return "nothing" if share is not None and share < ROUNDING else percent(share).replace("<", "under ")


def _with_unit(unit: str) -> Written:
    """
    >>> seconds(0.003168), bits(15444472), seconds(4000)
    ('3.17 ms', '15.4 Mbit', '4,000 s')
    """

    def written(value: float | None) -> str:
        if value is None:
            return NOTHING
        size, name = prefixed(value, unit)
        return f"{number(value / size)} {name}"

    return written


def prefixed(value: float, unit: str) -> tuple[float, str]:
    """The multiple of a unit that suits a value, and its name."""
    smallest = 1 if unit == "bit" else 0
    largest = 1 if unit == "s" else math.inf
    size = next((size for size in _PREFIXES if smallest <= size <= min(abs(value), largest)), 1)
    return size, _PREFIXES[size] + unit


seconds = _with_unit("s")
joules = _with_unit("J")
bits = _with_unit("bit")


def duration(value_s: float) -> str:
    """As a scenario would give it: in a unit that makes it a whole number, if that number is not long.

    >>> duration(600), duration(86400), duration(500), duration(100_000)
    ('10 min', '24 h', '500 s', '1.16 days')
    """
    for size_s, unit in ((3600, "h"), (60, "min")):
        if size_s <= value_s < 100 * size_s and value_s % size_s == 0:
            return f"{number(value_s / size_s)} {unit}"
    return seconds(value_s) if value_s < 3600 else days(value_s / DAY_S)


def days(value: float | None) -> str:
    """
    >>> days(1299.2), days(0.5), days(0.01), days(6.64e-05)
    ('1,299 days', '12 h', '14.4 min', '5.74 s')
    """
    if value is None:
        return NOTHING
    if value >= 1:
        return counted(value, "day")
    for size_s, unit in ((3600, "h"), (60, "min")):
        if value * DAY_S >= size_s:
            return f"{number(value * DAY_S / size_s)} {unit}"
    return seconds(value * DAY_S)


def lifespan(value_days: float) -> str:
    """For a sentence. Tables keep to days, so that their rows can be compared.

    >>> lifespan(187), lifespan(3523)
    ('187 days', '9.65 years')
    """
    return counted(value_days / _YEAR_DAYS, "year") if value_days >= 2 * _YEAR_DAYS else days(value_days)


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if number(count) == '1' else 's'}"


def listed(items: Sequence[str], most: int = 6) -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"]), listed(list("abcde"), most=3)
    ('a', 'a, b and c', 'a, b and 3 more')
    """
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the names in the text as they are."""
    return text[:1].upper() + text[1:]


def sentences(*said: str | None) -> str:
    """Those that there are, as a paragraph."""
    return " ".join(filter(None, said))


def paragraphs(*said: str | None) -> str:
    return "\n".join(filter(None, said))


def setting(value: Any) -> str:
    """A scenario's value, as it would be typed after --set."""
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def amount(value: Any) -> tuple[float, str] | None:
    """A scenario's value as a number and its base unit, if it is one.

    >>> amount("2 kbit/s"), amount(4), amount("csma")
    ((2000.0, 'bit/s'), (4, ''), None)
    """
    if not isinstance(value, str):
        return (value, "") if type(value) in (int, float) else None
    for dimension in vars(units).values():
        if isinstance(dimension, units.Dimension):
            with contextlib.suppress(ValueError):
                return float(dimension.parse(value)), next(iter(dimension.units))
    return None


def magnitude(value: Any) -> float | None:
    return found[0] if (found := amount(value)) else None


class Measure(NamedTuple):
    label: str
    written: Written


MEASURES = {
    "information_lost": Measure("Information lost", percent),
    "kl_mean": Measure("KL from exact (nats)", number),
    "kl_prior": Measure("KL of hearing nothing (nats)", number),
    "kl_weighted": Measure("KL at the weighted predictions (nats)", number),
    "kl_weighted_prior": Measure("The same when hearing nothing (nats)", number),
    "floored_share": Measure("Epochs with a floored posterior", percent),
    **{f"{who}accuracy": Measure("Accuracy", percent) for who in ("", "exact_", "prior_")},
    **{f"{who}log_loss": Measure("Log loss (nats)", number) for who in ("", "exact_", "prior_")},
    **{f"{who}rmse": Measure("Root mean square error", number) for who in ("", "exact_", "prior_")},
    "within_tolerance": Measure("Readings within tolerance", percent),
    "rmse_tolerances": Measure("Error in tolerances, root mean square", number),
    "interval_coverage": Measure("Inside the 90% interval", percent),
    "events": Measure("Events", number),
    **{f"{who}missed_share": Measure("Events missed", percent) for who in ("", "exact_")},
    **{f"{who}detection_delay_s": Measure("Delay to detect", seconds) for who in ("", "exact_")},
    **{f"{who}false_alarms_per_day": Measure("False alarms a day", number) for who in ("", "exact_")},
    "payload_bits": Measure("Payload (bits a sensor an epoch)", number),
    "message_bits": Measure("Bits in a sent message", number),
    "send_share": Measure("Sensor-epochs with a message", percent),
    "frame_share": Measure("Sensor-epochs with a frame", percent),
    "air_bits": Measure("Bits on the air", bits),
    "air_time_s": Measure("Air time", seconds),
    "messages_offered": Measure("Messages offered", number),
    "messages_delivered": Measure("Delivered", number),
    "messages_late": Measure("Delivered late", number),
    "messages_dropped": Measure("Dropped", number),
    "messages_pending": Measure("Pending", number),
    "delivery_ratio": Measure("Delivery ratio", percent),
    "latency_mean_s": Measure("Latency, mean", seconds),
    "latency_p50_s": Measure("Latency, median", seconds),
    "latency_p95_s": Measure("Latency, p95", seconds),
    "energy_j": Measure("Battery energy", joules),
    "lifetime_days": Measure("Lifetime", days),
    "frame_cost": Measure("Price of the frames", number),
    "allowance_share": Measure("Use of the radio's allowance", percent),
}


def figure(name: str, means: dict[str, Any], intervals: dict[str, Any] | None = None) -> str:
    """
    >>> figure("latency_p95_s", {"latency_p95_s": 0.25}, {"latency_p95_s": 0.012345})
    '250 ms ± 12 ms'
    >>> [figure("missed_share", {"missed_share": 0}, {"missed_share": reach}) for reach in (0.45, 1)]
    ['0% (up to 45%)', 'not known']
    """
    written = MEASURES[name].written
    half_width = (intervals or {}).get(name)
    if half_width is None or half_width < ROUNDING:
        return written(means[name])
    half_width = float(f"{half_width:.2g}")
    reach = counted(half_width, "day") if written is days and means[name] >= 1 else written(half_width)
    if written is percent and means[name] == 0:  # nothing was seen, so the interval has only one side
        return f"0% (up to {reach})" if half_width < 1 else "not known"
    return f"{written(means[name])} ± {reach}"


def covered(epochs: int, about: dict[str, Any]) -> str:
    """The part of a run that its first replication's first epochs make up."""
    if epochs == about["epochs"]:
        return WHOLE_RUN if about["replications"] == 1 else "the first replication"
    start = f"the first {counted(epochs, 'epoch')}"
    return start if about["replications"] == 1 else f"{start} of the first replication"


def approximate_reference(about: dict[str, Any]) -> str:
    return (
        f"The reference is approximate: it is {about['inference']} given every reading. KL and information "
        "lost measure the distance from it, not from the true posterior."
    )


def radio(about: dict[str, Any]) -> str:
    if service := about.get("service"):
        return service.capitalize()
    names = {"ideal": "an ideal radio", "link": "point-to-point links", "lora": "LoRa"}
    return names.get(about["access"], f"802.15.4 with {about['access'].upper()}")
