"""The extra runs that let every comparison show raw readings and the thesis."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from wsn_sim.studies.rows import Row

Item = TypeVar("Item")
_MOST_SETTINGS, _MOST_BUDGETS = 4, 3
_RANK = 8  # where the study has no budgets
_MOST_THESIS_STATES = 2000  # its design takes time in proportion to the cube
_SHARE_OF_RUNS, _LEAST_REPLICATIONS = 0.25, 5
_UNLIMITED = dict.fromkeys(
    f"encoder.{key}" for key in ("bits", "max_bits", "rank", "bits_per_value", "send_fraction", "options")
)
_THESIS_ONLY = dict.fromkeys(
    f"encoder.{key}" for key in ("design", "horizon", "weights", "matrix", "projection")
)


def references(rows: Sequence[Row]) -> list[Row]:
    """Rows yet to be run, for a few settings of everything but the encoder. `rows` have been run."""
    settings = defaultdict(list)
    for row in rows:
        if row.figures:
            apart = [value for key, value in row.values.items() if not key.startswith("encoder.")]
            settings[repr(apart)].append(row)
    groups = _spread(list(settings.values()), _MOST_SETTINGS)
    wanted = [(group[0], each) for group in groups for each in _missing(group, _MOST_BUDGETS // len(groups))]
    affordable = int(_SHARE_OF_RUNS * sum(len(row.replications) for row in rows) / max(len(wanted), 1))
    return [reference(row, values, max(affordable, _LEAST_REPLICATIONS)) for row, values in wanted]


def reference(row: Row, values: dict[str, Any], replications: int) -> Row:
    """`row` with the encoder that `values` name, and no more than so many replications."""
    is_raw = values["encoder.scheme"] == "raw"
    if is_raw and row.scenario.network.relay == "sum":
        values = values | {"network.relay": "pack"}  # readings cannot be added up
    changes = _UNLIMITED | (_THESIS_ONLY if is_raw else {}) | values
    scenario = row.scenario.with_values(changes | {"replications": min(len(row.replications), replications)})
    return Row({key: changes.get(key, value) for key, value in row.values.items()} | values, scenario)


def _missing(group: Sequence[Row], budgets: int) -> list[dict[str, Any]]:
    encoders = [row.scenario.encoder for row in group]
    schemes = {encoder.scheme for encoder in encoders if encoder.send_fraction == 1}
    missing: list[dict[str, Any]] = [] if "raw" in schemes else [{"encoder.scheme": "raw"}]
    about = group[0].about
    if "thesis" in schemes or "process" in about or about["states"] > _MOST_THESIS_STATES:
        return missing
    caps = sorted({row.about["bits"] for row in group} - {None}, reverse=True)
    sizes = [{"encoder.bits": cap} for cap in _spread(caps, max(budgets, 1))[::-1]]
    rank = {"encoder.rank": min(_RANK, group[0].about["states"])}
    return missing + [{"encoder.scheme": "thesis", **size} for size in sizes or [rank]]


def _spread(items: list[Item], most: int) -> list[Item]:
    """
    >>> _spread(list("abcde"), 3)
    ['a', 'c', 'e']
    """
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]
