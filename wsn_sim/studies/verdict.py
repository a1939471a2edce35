"""A plan's findings, in sentences and as marks on its rows."""

import math
from collections.abc import Sequence

from wsn_sim.studies.blocks import BLOCKS
from wsn_sim.studies.goal import (
    ALLOWANCE,
    LEAST_DELIVERED,
    Goal,
    Limit,
    MostLatency,
    delivers,
    error_figure,
    mean,
)
from wsn_sim.studies.rows import Row
from wsn_sim.studies.sampling import CONFIRMING_EVENTS, has_rare_events

_FEW_EVENTS = 10


def frontier(rows: Sequence[Row], goal: Goal) -> set[Row]:
    """Of the rows within the limits on the load, those that err less than every cheaper one."""
    cost = goal.cost_figure or "energy_j"
    found = set()
    least = math.inf
    for row in sorted(rows, key=lambda row: (mean(row, cost), mean(row, error_figure(row)))):
        error = mean(row, error_figure(row))
        if error < least and all(limit.ratio(row) <= 1 for limit in goal.limits if not limit.is_on_error):
            least = error
            found.add(row)
    return found


def binding(rows: Sequence[Row], refutations: Sequence[Row], goal: Goal) -> str:
    """Why nothing qualifies. `refutations` are the confirmations, all of which failed."""
    if refutations and any(goal.excess(row) <= 1 for row in rows):
        return _binding_when_confirmed(refutations, goal)
    remaining = [row for row in rows if row.figures]
    # Limits on the load come first, since the search tries nothing heavier than they allow.
    has_allowance = any(row.figures[ALLOWANCE.figure] is not None for row in remaining)
    limits = sorted(goal.limits if has_allowance else goal.asked, key=lambda limit: limit.is_on_error)
    for place, limit in enumerate(limits):
        if within := [row for row in remaining if limit.ratio(row) <= 1]:
            remaining = within
            continue
        nearest = min(remaining, key=lambda row: (limit.ratio(row), -mean(row, "delivery_ratio")))
        met = " and ".join(each.words for each in limits[:place])
        among = f"Of the designs within the limit on {met}, the" if met else "The"
        return f"The {limit.name} binds. {among} nearest was {named(nearest)}: {_against(limit, nearest)}"
    return "No design could be confirmed."


def _binding_when_confirmed(refutations: Sequence[Row], goal: Goal) -> str:
    nearest = min(refutations, key=lambda row: goal.excess(row, cautious=True))
    limit = goal.tightest(nearest)
    said = f"The nearest was {named(nearest)}: {missed(nearest, goal)}"
    if goal.excess(nearest) > 1:
        return f"The {limit.name} binds on data that had no part in the choice. {said}"
    events = f", which hold {_events(nearest.events_seen)}," if nearest.figures["events"] is not None else ""
    source = "rows" if nearest.about["replayed"] else "runs"
    cure = "Log for longer" if nearest.about["replayed"] else "Raise `replications`"
    return (
        f"The data cannot support the {limit.name}: the confirming {source}{events} leave too wide an "
        f"interval. {said} {cure}, or ease the limit to {limit.worst(nearest):.3g}{limit.unit}."
    )


def missed(row: Row, goal: Goal) -> str:
    """The limit that a row misses by most."""
    return row.reason or _against(goal.tightest(row), row)


def _against(limit: Limit, row: Row) -> str:
    if isinstance(limit, MostLatency) and not delivers(row):
        share = row.figures["delivery_ratio"] or 0
        return f"it delivered {share:.0%} of its messages, and latency counts from {LEAST_DELIVERED:.0%}."
    spread = f" ± {row.ci95[limit.figure]:.2g}" if row.ci95[limit.figure] else ""
    found = f"{mean(row, limit.figure):.3g}{spread}{limit.unit}"
    return f"{limit.words} was {found}, against {limit.bound:g}{limit.unit}."


def confirmation(best: Row, goal: Goal) -> list[str]:
    """What the promise rests on."""
    has_events = best.figures["events"] is not None
    if best.about["replayed"]:
        notes = [
            f"The replay was cut into {BLOCKS} blocks of rows. The design was chosen on every other block "
            "and confirmed on the rest: the limits hold there, at the worse end of a 95% interval."
        ]
        if has_events and best.events_seen < _FEW_EVENTS:
            notes.append(
                f"The data gives the limits little support: the confirming rows hold "
                f"{_events(best.events_seen)}. Plan again on a longer log before you rely on them."
            )
        return notes
    figure = error_figure(best)
    errors = [each.figures[figure] or 0 for each in best.replications]
    said = f"The limits hold for {len(errors):,} runs on fresh seeds, at the worse end of a 95% interval."
    if not has_rare_events(best, goal):
        return [f"{said} In single runs, {figure} was from {min(errors):.3g} to {max(errors):.3g}."]
    notes = [f"{said} Those runs held {_events(best.events_seen)}."]
    if best.events_seen < CONFIRMING_EVENTS:
        notes.append(
            f"An interval needs about {CONFIRMING_EVENTS} events to be trusted, and the plan's own limit "
            "on its runs came first. Raise `replications` to run more."
        )
    return notes


def _events(count: int) -> str:
    return {0: "no event", 1: "1 event"}.get(count, f"{count:,} events")


def named(row: Row) -> str:
    given = {key.partition(".")[2]: value for key, value in row.as_json()["values"].items()}
    if nodes := given.get("nodes"):
        given["nodes"] = f"set apart {len(nodes)}"
    return ", ".join(f"{key} {value}" for key, value in given.items() if value is not None)
