"""Turning scenarios into rows, with nothing simulated that is already known."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import loky

from wsn_sim.errors import InputError
from wsn_sim.limits import require_memory
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.studies.cases import Case, CaseMaker
from wsn_sim.studies.dispatch import dispatch
from wsn_sim.studies.journal import Journal
from wsn_sim.studies.pools import Pool, PoolOnDemand, ProcessPool
from wsn_sim.studies.rows import Row
from wsn_sim.studies.tasks import Results, Task
from wsn_sim.watcher import Watcher

_REPLICATION_BYTES = 8000


class Runner:
    """Use it in a `with` block: its workers last from one call of `fill` to the next."""

    def __init__(
        self,
        out: Path | None,
        jobs: int | None,
        scheduler: str | None,
        watcher: Watcher,
        *,
        wants_details: bool,
    ) -> None:
        if jobs is not None and (jobs < 1 or jobs != int(jobs)):
            raise InputError(f"jobs is {jobs}: it should be a whole number, 1 or more.")
        self.watcher = watcher
        self._jobs = None if jobs is None else int(jobs)
        self._scheduler = scheduler
        self._case_maker = CaseMaker(wants_details=wants_details)
        self._journal = Journal(out)
        self._results: dict[str, Results] = {}  # by a case's key
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        self._pool = self._new_pool()
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if kind is KeyboardInterrupt and self._journal.has_runs:
            self.watcher.note("Finished runs are kept: the same command will resume from here.")
        self._pool.close()

    def row(self, base: Scenario, values: Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> Row:
        """`base` with `changes`, which are by default the `values` that label the row. Not yet run."""
        try:
            return Row(dict(values), base.with_values(values if changes is None else changes))
        except InputError as error:
            return Row(dict(values), base, reason=str(error))

    def fill(self, rows: Sequence[Row], stage: str) -> None:
        """Give each row its replications, or the reason why it cannot run."""
        runs = sum(row.scenario.replications for row in rows)
        require_memory("The study's table", runs * _REPLICATION_BYTES, scales_with="runs", count=runs)
        cases = {row: case for row in rows if (case := self._case(row))}
        if tasks := self._tasks(cases):
            self._perform(tasks, stage)
        for row, case in cases.items():
            row.take(self._results[case.key])

    def say_once(self, sentence: str) -> None:
        if sentence not in self._said:
            self._said.add(sentence)
            self.watcher.note(sentence)

    def _new_pool(self) -> Pool:
        if self._scheduler is not None:
            try:
                from wsn_sim.studies.cluster import Cluster
            except ModuleNotFoundError:
                raise InputError("a scheduler needs dask: pip install distributed.") from None
            return Cluster(self._journal, self._scheduler, self._jobs, self.say_once)
        jobs = self._jobs or loky.cpu_count()
        if jobs == 1:
            return Pool(self._journal)
        return ProcessPool(self._journal, jobs) if self._jobs else PoolOnDemand(self._journal, jobs)

    def _case(self, row: Row) -> Case | None:
        if row.reason is None:
            try:
                return self._case_maker.case(row.scenario)
            except InputError as error:
                row.reason = str(error)
        return None

    def _tasks(self, cases: Mapping[Row, Case]) -> list[Task]:
        """What is not known yet. Cases of one world stand together, so that its readings are drawn once."""
        by_world: dict[str, dict[str, Task]] = defaultdict(dict)
        for row, case in cases.items():
            known = self._known(case)
            missing = [number for number in range(row.scenario.replications) if number not in known]
            same_case = by_world[case.world_key].get(case.key)
            if len(missing) > (len(same_case.numbers) if same_case else 0):
                by_world[case.world_key][case.key] = Task(case, missing)
        return [task for tasks in by_world.values() for task in tasks.values()]

    def _known(self, case: Case) -> Results:
        if case.key not in self._results:
            self._results[case.key] = {**self._journal.read(case)}
            if self._results[case.key]:
                self.say_once("Runs that this folder already holds are not simulated again.")
        return self._results[case.key]

    def _perform(self, tasks: Sequence[Task], stage: str) -> None:
        for task in tasks:
            if plugin := task.case.inputs.get("encoder.scheme"):
                self.say_once(f"Running the Python file {plugin.path}.")
        self._pool.supply([task.case for task in tasks])
        runs = sum(len(task.numbers) for task in tasks)
        done = 0
        self.watcher.progress(stage, 0)
        for case, results in dispatch(tasks, self._pool):
            self._results[case.key] |= results
            done += len(results)
            self.watcher.progress(stage, done / runs)
        self.watcher.progress(stage, 1)
