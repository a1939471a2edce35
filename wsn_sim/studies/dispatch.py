"""Keeping a pool busy until every task is done."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from wsn_sim.studies.cases import Case
from wsn_sim.studies.pools import Pool, WorkerDied
from wsn_sim.studies.tasks import Failure, Results, Task

_POLL_S = 0.1  # how soon a worker that has just started or joined gets a task
_MOST_DEATHS = 3
_DIED = Failure(f"its worker died {_MOST_DEATHS} times, perhaps for lack of memory. Try fewer jobs.")


class Backlog:
    """Tasks that no worker has yet."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._tasks = deque(tasks)
        self.runs = sum(len(task.numbers) for task in self._tasks)

    def take(self, workers: int) -> Task:
        """The next task, cut to one worker's share of all that is left, so that they finish together."""
        share = math.ceil(self.runs / workers)
        task = self._tasks.popleft()
        self.runs -= len(task.numbers)
        self.put_back(replace(task, numbers=task.numbers[share:], deaths=0))
        return replace(task, numbers=task.numbers[:share])

    def put_back(self, task: Task) -> None:
        """At the front, for the worker that is free now: it still holds the case's design."""
        if task.numbers:
            self._tasks.appendleft(task)
            self.runs += len(task.numbers)

    def drop_after(self, case: Case, failed: int) -> None:
        """Earlier replications still run, so that a row's reason does not depend on timing."""
        earlier = []
        while self._tasks and self._tasks[0].case is case:
            task = self._tasks.popleft()
            self.runs -= len(task.numbers)
            earlier.append(replace(task, numbers=[number for number in task.numbers if number < failed]))
        for task in reversed(earlier):
            self.put_back(task)


def dispatch(tasks: Iterable[Task], pool: Pool) -> Iterator[tuple[Case, Results]]:
    """Results as they come. A task whose worker dies is tried again."""
    backlog = Backlog(tasks)
    all_runs = backlog.runs
    running: dict[Future[Results], Task] = {}
    started_s = time.monotonic()
    while backlog.runs or running:
        pace_s = (time.monotonic() - started_s) / max(all_runs - backlog.runs, 1)
        workers = pool.size(backlog.runs, work_left_s=pace_s * backlog.runs)
        while backlog.runs and pool.has_room(len(running)):
            task = backlog.take(workers)
            running[pool.submit(task)] = task
        if not running:
            time.sleep(_POLL_S)
        for future in wait(running, _POLL_S, FIRST_COMPLETED).done:
            task = running.pop(future)
            try:
                results = pool.results(future)
            except WorkerDied as death:
                task = replace(task, deaths=task.deaths + death.workers)
                results = {task.numbers[0]: _DIED} if task.deaths >= _MOST_DEATHS else {}
            backlog.put_back(
                replace(task, numbers=task.numbers[len(results) :], deaths=0 if results else task.deaths)
            )
            for number, result in results.items():
                if isinstance(result, Failure):
                    backlog.drop_after(task.case, number)
            yield task.case, results
