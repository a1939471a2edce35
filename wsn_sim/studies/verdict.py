"""A plan's findings, in sentences and as marks on its rows."""

import math
from collections.abc import Sequence

from wsn_sim.studies.goal import LEAST_DELIVERED, Goal, delivers, mean
from wsn_sim.studies.rows import Row


def frontier(rows: Sequence[Row], goal: Goal) -> set[Row]:
    """Of the rows within the latency limit, those that lose less than every cheaper one."""
    found, least = set(), math.inf
    for row in sorted(rows, key=lambda row: (goal.cost(row), goal.lost_ratio(row))):
        if goal.latency_ratio(row) <= 1 and goal.lost_ratio(row) < least:
            least = goal.lost_ratio(row)
            found.add(row)
    return found


def binding(rows: Sequence[Row], refutations: Sequence[Row], goal: Goal) -> str:
    """Why nothing qualifies. `refutations` are the runs on fresh seeds, all of which failed."""
    if refutations and any(goal.excess(row) <= 1 for row in rows):
        nearest = min(refutations, key=lambda row: goal.excess(row, upper=True))
        limit = "limit on information lost" if _loses_most(nearest, goal) else "latency limit"
        return f"The {limit} binds on fresh seeds. The nearest was {named(nearest)}: {missed(nearest, goal)}"
    ran = [row for row in rows if row.figures]
    accurate = [row for row in ran if goal.lost_ratio(row) <= 1]
    if not accurate:
        nearest = min(ran, key=goal.lost_ratio)
        also = " No design met the latency limit either." * all(goal.latency_ratio(row) > 1 for row in ran)
        return (
            f"The limit on information lost binds: the least was {mean(nearest, 'information_lost'):.3g}, "
            f"against {goal.max_lost:g}, with {named(nearest)}.{also}"
        )
    nearest = min(accurate, key=lambda row: (goal.latency_ratio(row), -mean(row, "delivery_ratio")))
    said = (
        f"The latency limit binds. Of the designs that lose little enough, the nearest was {named(nearest)}: "
        f"{missed(nearest, goal)}"
    )
    if quick := [mean(row, "information_lost") for row in ran if goal.latency_ratio(row) <= 1]:
        said += f" The least information lost within the latency limit was {min(quick):.3g}."
    return said


def missed(row: Row, goal: Goal) -> str:
    """The limit that a row misses by most."""
    if row.reason:
        return row.reason
    if _loses_most(row, goal):
        return f"information lost was {_spread(row, 'information_lost')}, against {goal.max_lost:g}."
    if not delivers(row):
        share = row.figures["delivery_ratio"] or 0
        return f"it delivered {share:.0%} of its messages, and latency counts from {LEAST_DELIVERED:.0%}."
    return f"p95 latency was {_spread(row, 'latency_p95_s')} s, against {goal.max_latency_s:g} s."


def confirmation(best: Row) -> str:
    if best.about["replayed"]:
        return (
            "Replayed data has no fresh readings: the design was chosen and confirmed on the same ones, and "
            "only the channel was redrawn. It may lose more on new data."
        )
    lost = [each.figures["information_lost"] or 0 for each in best.replications]
    return (
        f"The limits hold for the mean of {len(lost)} runs on fresh seeds, at the upper end of its 95% "
        f"interval. Single runs lost from {min(lost):.3g} to {max(lost):.3g} of the information."
    )


def named(row: Row) -> str:
    given = {key.partition(".")[2]: value for key, value in row.as_json()["values"].items()}
    return ", ".join(f"{key} {value}" for key, value in given.items() if value is not None)


def _loses_most(row: Row, goal: Goal) -> bool:
    return goal.lost_ratio(row, upper=True) >= goal.latency_ratio(row, upper=True)


def _spread(row: Row, name: str) -> str:
    return f"{mean(row, name):.3g}" + (f" ± {row.ci95[name]:.2g}" if row.ci95[name] else "")
