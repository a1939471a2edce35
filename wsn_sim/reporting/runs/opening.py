"""The first words of a run that is judged by information lost."""

from wsn_sim.reporting import words
from wsn_sim.reporting.runs import battery, faults
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import ROUNDING, counted, number, percent, sentences

_MOSTLY_SILENT = 0.5  # of the frames that raw readings take


def title(run: Results) -> str:
    about = run.about
    lost = run.summary["information_lost"]
    parts = [
        None if lost is None else f"{percent(lost)} lost",
        counted(about["sensors"], "sensor"),
        about["scheme"],
        f"bits = {words.setting(about['bits'])}" if about["bits"] is not None else None,
        f"send_fraction = {about['send_fraction']:g}" if about["send_fraction"] < 1 else None,
        words.radio(about),
    ]
    return ", ".join(filter(None, parts))


def opening(run: Results) -> str:
    return words.paragraphs(
        sentences(f"{_sent(run)}, {_outcome(run)}.", _delivery(run), faults.sentence(run)),
        sentences(_against_raw(run), _frames_saved(run), battery.sentence(run)),
    )


def _sent(run: Results) -> str:
    """The size is that of a message, since a mean over all epochs would count the silent and the dead."""
    sensors = run.about["sensors"]
    who = "1 sensor" if sensors == 1 else f"{counted(sensors, 'sensor')} each"
    bits = run.summary["message_bits"] or 0
    size = counted(bits, "bit") if bits % 1 == 0 else f"a mean of {counted(bits, 'bit')}"
    share = run.summary["send_share"]
    how_often = "an epoch" if share in (0, 1) else f"in {percent(share)} of epochs"
    return f"{who} sent {size} {how_often} over {words.radio(run.about)}"


def _outcome(run: Results) -> str:
    lost = run.summary["information_lost"]
    if lost is None:
        return "but the readings say nothing about the state, so there was no information to lose"
    if lost < ROUNDING:
        return "and the server lost none of the information in the readings"
    said = f"and the server lost {run.shown('information_lost')} of the information in the readings"
    return f"{said}: worse than hearing nothing" if round(lost, 2) > 1 else said


def _delivery(run: Results) -> str:
    summary = run.summary
    if not summary["messages_offered"]:
        return "No message was sent."
    if not summary["messages_delivered"]:
        return "No message arrived."
    share = summary["delivery_ratio"]
    arrived = "Every message arrived" if share == 1 else f"{percent(share)} of messages arrived"
    if late := summary["messages_late"] / summary["messages_delivered"]:
        return f"{arrived}, {percent(late)} of them late."
    return f"{arrived} on time." if share == 1 else f"{arrived}."


def _against_raw(run: Results) -> str:
    summary = run.summary
    ladder = summary["ladder"]
    raw = ladder["raw"]
    if raw is None:
        return "The messages were the raw readings."
    raw_bits = counted(run.about["raw_bits"], "bit")
    if "refused" in raw:
        return f"Raw readings take {raw_bits}, and cannot be sent over this network."
    # A silent epoch saves bits, so raw is the smaller only if it beats the mean over all epochs.
    is_as_small = 0 < min(run.about["raw_bits"], raw["payload_bits"]) <= summary["payload_bits"] + ROUNDING
    said = f"Raw readings are no larger ({raw_bits})" if is_as_small else f"Raw readings take {raw_bits}"
    if raw["information_lost"] is None:
        return f"{said}."
    said += f" and lose {words.loss(raw['information_lost'])} over the same network"
    if ladder["epochs"] < run.about["epochs"]:
        said += f" in the first {ladder['epochs']:,} epochs"
    is_as_good = raw["kl_mean"] <= ladder["rungs"][-1]["kl"] + ROUNDING
    # Summing relays can make larger messages the cheaper to carry.
    is_as_cheap = raw["air_bits"] / ladder["epochs"] <= summary["air_bits"] / run.about["epochs"]
    if is_as_small and is_as_good and is_as_cheap:
        said += ": sending them would be at least as good"
    return f"{said}."


def _frames_saved(run: Results) -> str | None:
    """For a design that is mostly silent, since frames are what a battery pays for."""
    summary = run.summary
    raw = summary["ladder"]["raw"] or {}
    share = summary.get("frame_share")
    if not share or share > _MOSTLY_SILENT * raw.get("frame_share", 0):
        return None
    said = f"A sensor here sent a frame in {percent(share)} of epochs, against {percent(raw['frame_share'])}"
    if summary["lifetime_days"] and raw["lifetime_days"]:
        times = number(summary["lifetime_days"] / raw["lifetime_days"])
        said += f", and the first battery lasts {times} times as long"
    return f"{said}."
