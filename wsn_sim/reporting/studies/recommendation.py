"""A plan's answer in few words: what each sensor does, what that buys, and what to type next."""

import shlex
from collections import defaultdict
from pathlib import PurePosixPath

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Table
from wsn_sim.reporting.studies.rows import LOST, Row, described
from wsn_sim.reporting.words import MEASURES, counted, listed, number, percent

_OBJECTIVES = {
    "payload_bits": "payload",
    "air_bits": "traffic on the air",
    "energy_j": "battery energy",
    "frame_share": "traffic in frames",
}
_LIMITS = {
    LOST: "at most {} of the information lost",
    "accuracy": "an accuracy of at least {}",
    "within_tolerance": "at least {} of readings within tolerance",
    "missed_share": "at most {} of events missed",
    "latency_p95_s": "a p95 latency of at most {}",
    "lifetime_days": "a lifetime of at least {}",
}
_OUTCOMES = {
    LOST: "{} of the information lost",
    "accuracy": "an accuracy of {}",
    "within_tolerance": "{} of readings within tolerance",
    "missed_share": "{} of events missed",
    "rmse_tolerances": "a typical error of {} tolerances",
}
_DUTIES = {
    "raw": "sends its readings as they are",
    "codebook": "sends a short code for its readings",
    "weighted": "sends a few numbers that sum up its readings",
    "triggered": "speaks when it knows something that the server does not",
    "on_change": "speaks when a reading has moved",
    "tolerance": "speaks when the server would be out of tolerance",
}
_COMPARED = (
    LOST,
    "within_tolerance",
    "rmse_tolerances",
    "accuracy",
    "missed_share",
    "detection_delay_s",
    "false_alarms_per_day",
    "lifetime_days",
    "energy_j",
    "frame_share",
    "payload_bits",
    "air_bits",
    "latency_p95_s",
    "delivery_ratio",
)
_OF_EVENTS = ("missed_share", "detection_delay_s")
_MOST_NODE_ROWS = 12
_ALIKE = 0.005


def named_row(study: Record, key: str) -> Row | None:
    """`best`, `baseline` or `on_change`, if the plan has it."""
    record = study.get(key)
    return Row(record, is_reference=key != "best") if record and record["figures"] else None


def limits(study: Record) -> dict[str, float]:
    return {figure: bound for figure, bound in study["limits"].items() if bound is not None}


def wanted(study: Record) -> str:
    return listed(
        [_LIMITS[name].format(MEASURES[name].written(bound)) for name, bound in limits(study).items()]
    )


def opening(study: Record) -> str:
    tried = f"Of {counted(len(study['rows']), 'design')} tried"
    best = named_row(study, "best")
    if best is None:
        return f"{tried}, none can promise {wanted(study)}. {study['binding']}"
    objective = _OBJECTIVES.get(study["minimize"], "error")
    return words.sentences(
        f"{tried}, this one has the least {objective} with {wanted(study)}.",
        _what_to_do(study, best),
        _what_it_buys(study, best),
        _what_to_expect(study, best),
    )


def _what_to_do(study: Record, best: Row) -> str:
    if not (nodes := study.get("nodes")):
        return f"Use {best.name}."
    off = [node["name"] for node in nodes if node["settings"].get("off")]
    on = [node for node in nodes if node["name"] not in off]
    who = f"{len(on):,} of the {len(nodes):,} sensors" if off else "every sensor"
    said = f"Use {who}, with the scheme {described(best.shared_values)}."
    if off:
        said += f" Leave out {listed(off)}: the limits hold without {'it' if len(off) == 1 else 'them'}."
    if relays := [node["name"] for node in nodes if node["name"] in off and node["relays"]]:
        said += f" Routes pass through {listed(relays)}, where a radio must stay."
    if best.scheme == "on_change":
        said += " Plain sending on change did better here than any of our own schemes."
    return said


def _what_it_buys(study: Record, best: Row) -> str:
    references = {
        "raw readings": named_row(study, "baseline"),
        "sending on change": named_row(study, "on_change"),
    }
    others = {name: row for name, row in references.items() if row and row.values != best.values}
    said = [_lifetime(best, others)] if best["lifetime_days"] else []
    cost = study["minimize"]
    raw = others.get("raw readings")
    if cost in _OBJECTIVES and raw and raw[cost]:
        said.append(f"Its {_OBJECTIVES[cost]} is {percent(best[cost] / raw[cost])} of raw readings'.")
    return " ".join(said)


def _lifetime(best: Row, others: dict[str, Row]) -> str:
    lasts = f"The first battery lasts {words.lifespan(best['lifetime_days'])}"
    gains = {
        name: best["lifetime_days"] / row["lifetime_days"]
        for name, row in others.items()
        if row["lifetime_days"]
    }
    if not gains:
        return f"{lasts}."
    if all(abs(gain - 1) < _ALIKE for gain in gains.values()):
        return f"{lasts}, as it does with {listed(list(gains))}: sending is not what drains it."
    comparisons = [f"{number(gain)} times as long as with {name}" for name, gain in gains.items()]
    return f"{lasts}: {listed(comparisons)}."


def _is_known(best: Row, name: str) -> bool:
    """Data that held no event says nothing of how many would be missed, or how late they would be seen."""
    return best.has(name) and bool(best["events"] or name not in _OF_EVENTS)


def _what_to_expect(study: Record, best: Row) -> str:
    names = [name for name in limits(study) if name in _OUTCOMES and _is_known(best, name)]
    names = names or [best.error_name]
    expected = listed([_OUTCOMES[name].format(best.shown(name)) for name in names])
    searched = next((Row(record) for record in study["rows"] if record.get("chosen")), None)
    if searched is None or not best.record["about"]["replayed"]:
        return f"Expect {expected}."
    # Half of a short log may be much easier than the other half.
    overall = listed([MEASURES[name].written(searched[name]) for name in names])
    return f"The rows kept for confirming had {expected}, and the whole replay {overall}."


def node_table(study: Record) -> Table | None:
    """A row for each sensor; or, if they are many, for each thing that some of them do."""
    if not (nodes := study.get("nodes")):
        return None
    groups = defaultdict(list)
    for node in nodes:
        groups[_duty(node), node["name"] if len(nodes) <= _MOST_NODE_ROWS else None].append(node)
    rows = []
    for (duty, _), alike in groups.items():
        daily = sum(node["messages_per_day"] for node in alike)
        bits = sum(node["messages_per_day"] * (node["message_bits"] or 0) for node in alike)
        figures = [number(daily / len(alike)), number(bits / daily if daily else None)]
        rows.append([listed([node["name"] for node in alike]), duty, *figures])
    return Table(["Sensor", "What it does", "Messages a day", "Bits in each"], rows, labels=2)


def _duty(node: Record) -> str:
    if node["settings"].get("off"):
        return "takes no readings, and stays as a relay" if node["relays"] else "off: it is not needed"
    own = "".join(f", {key} = {words.setting(value)}" for key, value in node["settings"].items())
    scheme = node["scheme"]
    return f"{_DUTIES[scheme]} ({scheme}{own})" if scheme in _DUTIES else f"{scheme}{own}"


def comparison(study: Record, best: Row) -> Table:
    columns = {
        "This plan": best,
        "Sending on change": named_row(study, "on_change"),
        "Raw readings": named_row(study, "baseline"),
    }
    # A reference may itself be the winner.
    shown = {name: row for name, row in columns.items() if row and (row is best or row.values != best.values)}
    figures = [name for name in _COMPARED if _is_known(best, name)]
    rows = [[MEASURES[name].label, *(row.shown(name) for row in shown.values())] for name in figures]
    caption = "The plan's figures are from its confirmation, and the others' from the search's seed."
    if best.record["about"]["replayed"] and "nodes" in study:
        caption += " The plan's errors are those of the confirming rows, and the others' of the whole replay."
    if "Sending on change" in shown:
        caption += " Sending on change was tuned to the same limits."
    elif not study.get("on_change") and any(Row(record).scheme == "on_change" for record in study["rows"]):
        caption += " No setting of sending on change met the limits."
    return Table(["Figure", *shown], rows, caption)


def commands(study: Record) -> Table:
    scenario = shlex.quote(str(PurePosixPath(study.get("folder", ""), "best.toml")))
    rows = [["To run it:", f"wsn-sim run {scenario}"]]
    if study.get("can_export"):
        folder = shlex.quote(f"{PurePosixPath(study['folder'])}-export")
        rows.append(["To export it:", f"wsn-sim export {scenario} --out {folder}"])
    caption = (
        "Type these where you made the plan. In this page's own folder, the file is just best.toml."
        if "folder" in study
        else "Type this in the folder that holds this page."
    )
    return Table((), rows, caption, labels=2)
