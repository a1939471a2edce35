"""A run's key figures, as tiles and tables."""

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Table, Tile
from wsn_sim.reporting.runs import battery
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import MEASURES, counted, number, percent

_TRAFFIC = (
    "payload_bits",
    "message_bits",
    "send_share",
    "frame_share",
    "air_bits",
    "air_time_s",
    "allowance_share",
    "energy_j",
    "lifetime_days",
)
_FATES = ("messages_offered", "messages_delivered", "messages_late", "messages_dropped", "messages_pending")
_LATENCIES = ("latency_mean_s", "latency_p50_s", "latency_p95_s")


def reference_name(about: Record) -> str:
    if about["target"] != "field":
        return "Exact filter"
    return "Exact inference" if about["reference_exact"] else "Approximate reference"


def notes(run: Results) -> list[str]:
    inexact = [] if run.about["reference_exact"] else [words.approximate_reference(run.about)]
    return [*run.summary["notes"], *inexact]


def tiles(run: Results) -> list[Tile]:
    about = run.about
    undelivered = ", ".join(
        f"{number(run.summary[f'messages_{fate}'])} {fate}" for fate in ("dropped", "pending")
    )
    batteries = "of the first battery" + (
        ", without sensing or self-discharge" if about["radio_only"] else ""
    )
    return [
        Tile("Information lost", run.shown("information_lost"), "100% is hearing nothing"),
        Tile("Bits in a message", run.shown("message_bits"), f"raw: {number(about['raw_bits'])}"),
        Tile("Delivered", run.shown("delivery_ratio"), undelivered),
        Tile("Latency, p95", run.shown("latency_p95_s"), "of those delivered"),
        Tile(
            "Lifetime",
            run.shown("lifetime_days"),
            "no battery is drained" if run.summary["lifetime_days"] is None else batteries,
        ),
    ]


def _scores(run: Results) -> list[str]:
    """The figures against the true state that this run has."""
    return [name for name in ("accuracy", "rmse", "log_loss") if run.summary.get(name) is not None]


def estimates(run: Results) -> Table:
    rows = [[MEASURES["kl_mean"].label, run.shown("kl_mean"), "0", run.shown("kl_prior")]]
    caption = "The true states are not known, so nothing is scored against them."
    for name in _scores(run):
        rows.append([MEASURES[name].label, *(run.shown(who + name) for who in ("", "exact_", "prior_"))])
        caption = "The rows after the first are scored against the true state."
    reference = reference_name(run.about)
    caption = f"{reference}: given every reading, with no delay. {caption}"
    return Table(["Estimate", "Server", reference, "Hearing nothing"], rows, caption)


def _has_events(run: Results) -> bool:
    """An event is a stay outside the usual state, so there must be one that holds most of the time."""
    return bool(run.summary.get("events")) and run.summary["prior_accuracy"] > 0.5


def events(run: Results) -> Table | None:
    if not _has_events(run):
        return None
    rows = [
        [MEASURES[name].label, run.shown(name), run.shown(f"exact_{name}")]
        for name in ("missed_share", "detection_delay_s", "false_alarms_per_day")
    ]
    caption = (
        f"A run held {counted(run.summary['events'], 'event')}: stays outside the commonest state. One is "
        "detected when the most probable state is not the commonest."
    )
    return Table(["Events", "Server", "Exact filter"], rows, caption)


def traffic(run: Results) -> Table:
    caption = "Bits on the air include headers, relays, retries, ACKs and upkeep. Energy is of all batteries."
    return Table(["Cost", ""], run.figure_rows(_TRAFFIC) + battery.rows(run), caption)


def delivery(run: Results) -> Table:
    caption = "Latency covers delivered messages only, from sampling to arrival."
    return Table(["Delivery", ""], run.figure_rows(_FATES + _LATENCIES), caption)


def for_terminal(run: Results) -> Table:
    rows = run.figure_rows(["information_lost", "kl_mean"])
    for name in _scores(run):
        others = (words.figure(who + name, run.summary) for who in ("exact_", "prior_"))
        beside = "{} with every reading, {} with none".format(*others)
        rows.append([MEASURES[name].label, f"{run.shown(name)} ({beside})"])
    if _has_events(run):
        missed = f"{run.shown('missed_share')} of {number(run.summary['events'])}"
        rows.append(
            ["Events missed", f"{missed} ({percent(run.summary['exact_missed_share'])} with every reading)"]
        )
    rows += run.figure_rows(["payload_bits", "air_bits"])
    fates = (number(run.summary[f"messages_{fate}"]) for fate in ("delivered", "late", "dropped", "pending"))
    rows.append(["Messages", "{} delivered ({} late), {} dropped, {} pending".format(*fates)])
    rows += run.figure_rows(["latency_p95_s", "energy_j", "lifetime_days"])
    return Table(["Figure", "Value"], rows + battery.terminal_rows(run))
