"""A run's folder, as its page reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record, read_excerpt, read_nodes
from wsn_sim.reporting.words import DAY_S, MEASURES

IS_DEAD = pl.col("died_s").is_not_null()
# A flat battery's lifetime is the time of its death. A node that a fault killed had life left in its battery.
_RAN_FLAT = pl.col("lifetime_days") * DAY_S <= pl.col("died_s") * (1 + 1e-6)


@dataclass(frozen=True)
class Results:
    summary: Record
    folder: Path

    @property
    def about(self) -> Record:
        return self.summary["about"]

    @cached_property
    def nodes(self) -> pl.DataFrame:
        """With the columns `ran_flat` and `was_killed`, which are the two ways to die."""
        ran_flat = _RAN_FLAT.fill_null(value=False)
        return read_nodes(self.folder).with_columns(ran_flat=ran_flat, was_killed=IS_DEAD & ~ran_flat)

    @cached_property
    def dead(self) -> pl.DataFrame:
        """In the first replication, earliest first."""
        return self.nodes.filter(IS_DEAD).sort("died_s", maintain_order=True)

    @cached_property
    def excerpt(self) -> Record:
        return read_excerpt(self.folder)

    @property
    def state_names(self) -> list[str]:
        return self.about["state_names"] or [str(state) for state in range(self.about["states"])]

    def shown(self, name: str) -> str:
        """A figure, with its interval."""
        return words.figure(name, self.summary, self.summary["ci95"])

    def figure_rows(self, names: Sequence[str]) -> list[list[str]]:
        """Of those that this run has."""
        return [
            [MEASURES[name].label, self.shown(name)] for name in names if self.summary.get(name) is not None
        ]
