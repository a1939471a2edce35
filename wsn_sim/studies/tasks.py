"""What a worker does: set one case up, and run some of its replications."""

import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from wsn_sim.errors import InputError
from wsn_sim.folders import file_hash
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.setup import set_up
from wsn_sim.simulation.summary import description
from wsn_sim.studies.blocks import BlockTally
from wsn_sim.studies.cases import Case, StudyStopped
from wsn_sim.studies.journal import Journal, Replication
from wsn_sim.version import code_fingerprint

# A task hands its remaining replications back after a while, so that idle workers can share them and
# progress shows. They will need setting up again, so it first works for several times as long as that took.
_LEAST_TURN_S = 1.0
_TURN_IN_SET_UPS = 10
_SENSOR_COLUMNS = ("name", "scheme", "messages_offered", "payload_bits")

_one_at_a_time = threading.Lock()  # a dask worker may have several threads, and a run is not thread-safe


@dataclass(frozen=True)
class Task:
    case: Case
    numbers: list[int]  # of its replications, in rising order
    deaths: int = 0  # of workers that were running it
    code: str = field(default_factory=code_fingerprint)


@dataclass(frozen=True)
class Failure:
    """Why a replication could not run. It is never stored: the cause may have been a lack of memory."""

    reason: str


#: By replication number. They cover the start of a task, and end at its first failure.
Results = dict[int, Replication | Failure]


def perform(
    task: Task, journal: Journal, copies: Path | None = None, cancelled: threading.Event | None = None
) -> Results:
    """Run at least the task's first replication. `copies` is a remote worker's folder of input files."""
    require_same_code(task.code, code_fingerprint())
    results: Results = {}
    with _one_at_a_time:
        for number, result in zip(task.numbers, _one_turn(task, copies), strict=False):
            results[number] = result
            if isinstance(result, Replication):
                journal.add(task.case, number, result)
            if cancelled and cancelled.is_set():
                break
    return results


def require_same_code(ours: str, theirs: str) -> None:
    if ours != theirs:
        raise StudyStopped("a worker's wsn_sim differs from this one. Install the same code and restart it.")


def _one_turn(task: Task, copies: Path | None) -> Iterator[Replication | Failure]:
    case = task.case
    started_s = time.monotonic()
    try:
        setup = set_up(case.scenario(copies))
        if copies is None:
            for file in case.inputs.values():
                file.require_unchanged(file_hash(Path(file.path)))
        about = description(setup)
        notes = [_with_users_paths(note, case, copies) for note in setup.notes]
        turn_s = max(_LEAST_TURN_S, _TURN_IN_SET_UPS * (time.monotonic() - started_s))
        for number in task.numbers:
            blocks = [BlockTally(setup)] if case.wants_details and about["replayed"] else []
            outcome = simulate(setup, number, blocks)
            sensors = {name: outcome.nodes[name][: about["sensors"]] for name in _SENSOR_COLUMNS}
            yield Replication(
                figures=outcome.figures,
                breakdowns=outcome.breakdowns,
                about=about,
                notes=notes,
                sensors=sensors if case.wants_details else {},
                blocks=blocks[0].sums() if blocks else {},
            )
            if time.monotonic() - started_s > turn_s:
                return
    except StudyStopped:
        raise
    except Exception as error:
        yield Failure(_with_users_paths(_reason(error), case, copies))


def _reason(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Use fewer states, sensors or jobs."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(frame.filename).name}, line {frame.lineno}: {type(error).__name__}: {error}"


def _with_users_paths(sentence: str, case: Case, copies: Path | None) -> str:
    if copies:
        for file in case.inputs.values():
            sentence = sentence.replace(str(file.copy_in(copies)), file.path)
    return sentence
