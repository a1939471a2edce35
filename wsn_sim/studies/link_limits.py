"""The two limits that `design` may be given, and the link sizes that meet them."""

import math
from dataclasses import dataclass
from typing import Any

from wsn_sim.errors import InputError


@dataclass(frozen=True)
class LinkLimits:
    max_error: float | None
    max_rank: int | None

    def __post_init__(self) -> None:
        if self.max_error is not None and not 0 <= self.max_error < math.inf:
            raise InputError(f"max_error is {self.max_error}: it should be a finite number, 0 or more.")
        if self.max_rank is not None and not (self.max_rank >= 0 and float(self.max_rank).is_integer()):
            raise InputError(f"max_rank is {self.max_rank}: it should be a whole number, 0 or more.")

    def largest_rank(self, full_rank: int) -> int:
        return full_rank if self.max_rank is None else min(int(self.max_rank), full_rank)

    def verdict(self, min_rank: int | None, full_rank: int) -> dict[str, Any]:
        """For design.json. `min_rank` is the least within `max_error`, if that was given."""
        least = min_rank or 0
        largest = self.largest_rank(full_rank)
        return {
            "max_error": None if self.max_error is None else float(self.max_error),
            "max_rank": None if self.max_rank is None else int(self.max_rank),
            "min_rank": min_rank,
            "feasible": least <= largest,
            "feasible_ranks": [least, largest] if least <= largest else None,
        }
