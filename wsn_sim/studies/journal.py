"""Finished replications, kept under the result folder so that a study can resume."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsn_sim.simulation.measures import Figures
from wsn_sim.studies.blocks import BlockSums
from wsn_sim.studies.cases import Case

FOLDER = ".runs"


@dataclass(frozen=True)
class Replication:
    """What a study keeps of one run. It is all plain JSON."""

    figures: Figures
    breakdowns: dict[str, dict[str, float]]
    about: dict[str, Any]
    notes: list[str]
    sensors: dict[str, list[Any]]  # a few columns of nodes.csv, where the study asked for details
    blocks: BlockSums  # of a replay, likewise


class Journal:
    """A file for each case, and a line for each replication. With no result folder, it keeps nothing."""

    def __init__(self, out: Path | None) -> None:
        self._folder = out / FOLDER if out else None

    @property
    def has_runs(self) -> bool:
        return self._folder is not None and self._folder.is_dir()

    def read(self, case: Case) -> dict[int, Replication]:
        """The case's replications, by number."""
        if self._folder is None or not (path := self._folder / f"{case.key}.jsonl").is_file():
            return {}
        replications = {}
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                number, fields = json.loads(line)
                replications[number] = Replication(**fields)
        return replications

    def add(self, case: Case, number: int, replication: Replication) -> None:
        if self._folder is None or not case.can_be_stored:
            return
        self._folder.mkdir(exist_ok=True)
        line = "\n" + json.dumps([number, vars(replication)])
        # One unbuffered write, since several processes may be adding to the file.
        with (self._folder / f"{case.key}.jsonl").open("ab", buffering=0) as file:
            file.write(line.encode())
