"""The extra runs that let every comparison show raw readings, sending on change and the thesis."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from wsn_sim.studies.rows import Row

Item = TypeVar("Item")
_SCHEME = "encoder.scheme"
_MOST_SETTINGS = 4
_MOST_BUDGETS = 3
_RANK = 8  # where the study has no budgets
_MOST_THESIS_STATES = 2000  # its design takes time in proportion to the cube
_SHARE_OF_RUNS = 0.25
_LEAST_REPLICATIONS = 5
_QUIET = 0.5  # a row that sends in fewer of its epochs than this gets a rival that sends as seldom
_MORE_MESSAGES = 10
_THESIS_KEYS = {"design", "horizon", "weights", "matrix", "projection", "seed"}


def references(rows: Sequence[Row]) -> list[Row]:
    """Rows yet to be run, for a few settings of everything but the encoder. `rows` have been run."""
    by_setting = defaultdict(list)
    for row in rows:
        if row.figures:
            setting = [value for key, value in row.values.items() if not key.startswith("encoder.")]
            by_setting[repr(setting)].append(row)
    groups = _spread(list(by_setting.values()), _MOST_SETTINGS)
    budgets = max(_MOST_BUDGETS // len(groups), 1)
    wanted = [(group[0], values) for group in groups for values in _missing(group, budgets)]
    affordable = int(_SHARE_OF_RUNS * sum(len(row.replications) for row in rows) / max(len(wanted), 1))
    return [_reference(row, values, max(affordable, _LEAST_REPLICATIONS)) for row, values in wanted]


def _reference(row: Row, values: dict[str, Any], replications: int) -> Row:
    """`row` with the encoder that `values` name, and no more than so many replications."""
    if values[_SCHEME] == "thesis":
        kept = row.scenario.encoder.model_dump(include=_THESIS_KEYS, exclude_unset=True)
        base = row.scenario.with_values({"encoder": kept})
    else:
        base = row.scenario.with_raw_readings()
    if base.network.relay != row.scenario.network.relay:
        values = values | {"network.relay": base.network.relay}
    scenario = base.with_values(values | {"replications": min(len(row.replications), replications)})
    encoder = scenario.encoder.model_dump(exclude_unset=True)
    labels = {
        key: encoder.get(key.removeprefix("encoder.")) if key.startswith("encoder.") else value
        for key, value in row.values.items()
    }
    return Row(labels | values, scenario)


def _missing(group: Sequence[Row], budgets: int) -> list[dict[str, Any]]:
    """The encoder keys of each reference that these rows, which share a setting, do not already hold."""
    encoders = [row.scenario.encoder for row in group]
    plain_schemes = {
        encoder.scheme for encoder in encoders if not encoder.may_be_silent and encoder.every == 1
    }
    missing: list[dict[str, Any]] = []
    if "raw" not in plain_schemes:
        missing.append({_SCHEME: "raw"})
    if all(encoder.scheme != "on_change" for encoder in encoders):
        missing += [{_SCHEME: "on_change", **rate} for rate in _on_change_rates(group, budgets)]
    about = group[0].about
    is_discrete = "process" not in about  # the other kinds name themselves
    if "thesis" not in plain_schemes and is_discrete and about["states"] <= _MOST_THESIS_STATES:
        missing += [{_SCHEME: "thesis", **size} for size in _thesis_sizes(group, budgets)]
    return missing


def _on_change_rates(group: Sequence[Row], budgets: int) -> list[dict[str, Any]]:
    """At the rows' own tolerances; or else with every change sent, and tuned node by node to send less."""
    if tolerances := sorted({row.scenario.encoder.tolerance or 0 for row in group} - {0}):
        return [{"encoder.deadband": tolerance} for tolerance in _spread(tolerances, budgets)]
    quiet = [share for row in group if 0 < (share := row.figures["send_share"] or 0) < _QUIET]
    # At our own share it often cannot keep up at all, which says nothing of what it would need.
    shares = [float(f"{times * max(quiet):.2g}") for times in (_MORE_MESSAGES, 1)] if quiet else []
    tuned = [{"encoder.send_fraction": share} for share in shares if share < _QUIET]
    return [{}, *tuned][:budgets]


def _thesis_sizes(group: Sequence[Row], budgets: int) -> list[dict[str, Any]]:
    caps = sorted({row.about["bits"] for row in group} - {None}, reverse=True)
    sizes = [{"encoder.bits": cap} for cap in reversed(_spread(caps, budgets))]
    return sizes or [{"encoder.rank": min(_RANK, group[0].about["states"])}]


def _spread(items: list[Item], most: int) -> list[Item]:
    """
    >>> _spread(list("abcde"), 3)
    ['a', 'c', 'e']
    """
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]
