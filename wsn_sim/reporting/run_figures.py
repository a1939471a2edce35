"""What happened in a run, in words and tables. All of it comes from summary.json."""

from collections.abc import Sequence

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Table, Tile
from wsn_sim.reporting.words import MEASURES, counted, number, percent

_TRAFFIC = (
    "payload_bits",
    "message_bits",
    "send_share",
    "frame_share",
    "air_bits",
    "air_time_s",
    "energy_j",
    "lifetime_days",
)
_FATES = ("messages_offered", "messages_delivered", "messages_late", "messages_dropped", "messages_pending")
_LATENCIES = ("latency_mean_s", "latency_p50_s", "latency_p95_s")
_MOSTLY_SILENT = 0.5  # of the frames that raw readings take


def shown(summary: Record, name: str) -> str:
    return words.figure(name, summary, summary["ci95"])


def figure_rows(summary: Record, names: Sequence[str]) -> list[list[str]]:
    """Results of earlier releases lack some figures."""
    return [[MEASURES[name].label, shown(summary, name)] for name in names if name in summary]


def reference_name(about: Record) -> str:
    if about["target"] != "field":
        return "Exact filter"
    return "Exact inference" if about["reference_exact"] else "Approximate reference"


def opening(summary: Record) -> str:
    about, lost = summary["about"], summary["information_lost"]
    who = counted(about["sensors"], "sensor") + " each" * (about["sensors"] > 1)
    size = "a mean of " * (summary["payload_bits"] % 1 > 0) + counted(summary["payload_bits"], "bit")
    sent = f"{who} sent {size} an epoch over {words.radio(about)}"
    if lost is None:
        outcome = "but the readings say nothing about the state, so there was no information to lose"
    elif lost < words.ROUNDING:
        outcome = "and the server lost none of the information in the readings"
    else:
        outcome = (
            f"and the server lost {shown(summary, 'information_lost')} of the information in the readings"
        )
        outcome += ": worse than hearing nothing" if round(lost, 2) > 1 else ""
    return " ".join(
        filter(
            None, [f"{sent}, {outcome}.", _delivery(summary), _against_raw(summary), _frames_saved(summary)]
        )
    )


def _frames_saved(summary: Record) -> str:
    """For a design that is mostly silent, since frames are what a battery pays for."""
    raw = summary["ladder"]["raw"] or {}
    share = summary.get("frame_share")
    if not share or share > _MOSTLY_SILENT * raw.get("frame_share", 0):
        return ""
    said = f"A sensor sent a frame in {percent(share)} of epochs, against {percent(raw['frame_share'])}"
    if not (summary["lifetime_days"] and raw["lifetime_days"]):
        return f"{said}."
    times = number(summary["lifetime_days"] / raw["lifetime_days"])
    return f"{said}, and the first battery lasts {times} times as long."


def _delivery(summary: Record) -> str:
    if not summary["messages_offered"]:
        return "No message was sent."
    if not summary["messages_delivered"]:
        return "No message arrived."
    if summary["delivery_ratio"] == 1 and not summary["messages_late"]:
        return "Every message arrived on time."
    late = summary["messages_late"] / summary["messages_delivered"]
    arrived = (
        "Every message"
        if summary["delivery_ratio"] == 1
        else f"{percent(summary['delivery_ratio'])} of messages"
    )
    return f"{arrived} arrived{f', {percent(late)} of them late' if late else ''}."


def _against_raw(summary: Record) -> str:
    ladder, raw = summary["ladder"], summary["ladder"]["raw"]
    if raw is None:
        return "The messages were the raw readings."
    raw_bits, our_bits = summary["about"]["raw_bits"], summary["message_bits"] or 0
    size = f"Raw readings take {counted(raw_bits, 'bit')}"
    if "refused" in raw:
        return f"{size}, and cannot be sent over this network."
    # A silent epoch saves bits, so raw is the smaller only if it beats the mean over all epochs.
    is_as_small = (
        raw_bits <= our_bits * summary["send_share"] or raw["payload_bits"] <= summary["payload_bits"]
    )
    size = f"Raw readings are no larger ({counted(raw_bits, 'bit')})" if is_as_small else size
    if raw["information_lost"] is None:
        return f"{size}."
    loss = words.loss(raw["information_lost"])
    start = (
        f" in the first {ladder['epochs']:,} epochs" if ladder["epochs"] < summary["about"]["epochs"] else ""
    )
    is_as_good = raw["kl_mean"] <= ladder["rungs"][-1]["kl"] + words.ROUNDING
    # Summing relays can make larger messages the cheaper to carry.
    is_as_cheap = raw["air_bits"] / ladder["epochs"] <= summary["air_bits"] / summary["about"]["epochs"]
    verdict = ": sending them would be at least as good" * (is_as_small and is_as_good and is_as_cheap)
    return f"{size} and lose {loss} over the same network{start}{verdict}."


def notes(summary: Record) -> list[str]:
    about, said = summary["about"], list(summary["notes"])
    if not about["reference_exact"]:
        said.append(words.approximate_reference(about))
    return said


def tiles(summary: Record) -> list[Tile]:
    about = summary["about"]
    undelivered = (
        f"{number(summary['messages_dropped'])} dropped, {number(summary['messages_pending'])} pending"
    )
    batteries = "no sensing or self-discharge" if about["radio_only"] else "first battery to run out"
    return [
        Tile("Information lost", shown(summary, "information_lost"), "100% is hearing nothing"),
        Tile("Bits a sensor an epoch", shown(summary, "payload_bits"), f"raw: {number(about['raw_bits'])}"),
        Tile("Delivered", shown(summary, "delivery_ratio"), undelivered),
        Tile("Latency, p95", shown(summary, "latency_p95_s"), "of those delivered"),
        Tile(
            "Lifetime",
            shown(summary, "lifetime_days"),
            "no battery is drained" if summary["lifetime_days"] is None else batteries,
        ),
    ]


def _scores(summary: Record) -> list[str]:
    """The figures against the true state that this run has."""
    return [name for name in ("accuracy", "rmse", "log_loss") if summary.get(name) is not None]


def estimates(summary: Record) -> Table:
    rows = [[MEASURES["kl_mean"].label, shown(summary, "kl_mean"), "0", shown(summary, "kl_prior")]]
    caption = "The true states are not known, so nothing is scored against them."
    for name in _scores(summary):
        rows.append([MEASURES[name].label, *(shown(summary, who + name) for who in ("", "exact_", "prior_"))])
        caption = "The rows after the first are scored against the true state."
    reference = reference_name(summary["about"])
    caption = f"{reference}: given every reading, with no delay. {caption}"
    return Table(["Estimate", "Server", reference, "Hearing nothing"], rows, caption)


def events(summary: Record) -> Table | None:
    if summary.get("events") is None:
        return None
    rows = [
        [MEASURES[name].label, shown(summary, name), shown(summary, f"exact_{name}")]
        for name in ("missed_share", "detection_delay_s", "false_alarms_per_day")
    ]
    caption = (
        f"A run held {counted(summary['events'], 'event')}: stays outside the commonest state. One is "
        "detected when the most probable state is not the commonest."
    )
    return Table(["Events", "Server", "Exact filter"], rows, caption)


def traffic(summary: Record) -> Table:
    caption = "Bits on the air include headers, relays, retries, ACKs and upkeep. Energy is of all batteries."
    return Table(["Cost", ""], figure_rows(summary, _TRAFFIC), caption)


def delivery(summary: Record) -> Table:
    caption = "Latency covers delivered messages only, from sampling to arrival."
    return Table(["Delivery", ""], figure_rows(summary, _FATES + _LATENCIES), caption)


def brief(summary: Record) -> tuple[str, Table]:
    rows = figure_rows(summary, ["information_lost", "kl_mean"])
    for name in _scores(summary):
        others = (words.figure(who + name, summary) for who in ("exact_", "prior_"))
        beside = "{} with every reading, {} with none".format(*others)
        rows.append([MEASURES[name].label, f"{shown(summary, name)} ({beside})"])
    if summary.get("events") and summary["prior_accuracy"] > 0.5:  # otherwise no state is the usual one
        missed = f"{shown(summary, 'missed_share')} of {number(summary['events'])}"
        rows.append(
            ["Events missed", f"{missed} ({percent(summary['exact_missed_share'])} with every reading)"]
        )
    rows += figure_rows(summary, ["payload_bits", "air_bits"])
    fates = (number(summary[f"messages_{fate}"]) for fate in ("delivered", "late", "dropped", "pending"))
    rows.append(["Messages", "{} delivered ({} late), {} dropped, {} pending".format(*fates)])
    rows += figure_rows(summary, ["latency_p95_s", "energy_j", "lifetime_days"])
    return opening(summary), Table(["Figure", "Value"], rows)
