"""Where tasks run: in this process, or in others on this machine. `cluster.py` adds other machines."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker

import loky
import psutil

from wsn_sim.studies.cases import Case
from wsn_sim.studies.journal import Journal
from wsn_sim.studies.tasks import Results, Task, perform

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Processes take a second or two to start. They are worth it once a study has lasted this long ...
_ALONE_S = 2.0
# ... and seems to have this much left.
_WORTH_S = 2.0


class WorkerDied(Exception):
    """A task was not done, because so many `workers` died of it."""

    def __init__(self, workers: int = 1) -> None:
        self.workers = workers


class Pool:
    """Gives a future for each task. This one has no workers but the caller, who waits in `submit`."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def supply(self, cases: Sequence[Case]) -> None:
        """Let every worker read these cases' files."""

    def size(self, runs_left: int, work_left_s: float) -> int:
        """How many workers will share what is left. A pool may start some on hearing of it."""
        return 1

    def has_room(self, running: int) -> bool:
        """Whether a task could start now, beside those `running`."""
        return running == 0

    def submit(self, task: Task) -> Future[Results]:
        future: Future[Results] = Future()
        future.set_result(perform(task, self._journal))
        return future

    def results(self, future: Future[Results]) -> Results:
        """Of a finished future, or else `WorkerDied`."""
        return future.result()

    def close(self) -> None:
        """Stop at once, whatever is running."""


class ProcessPool(Pool):
    """Up to `jobs` processes, each started when there is work for it."""

    def __init__(self, journal: Journal, jobs: int) -> None:
        super().__init__(journal)
        self._jobs = jobs
        self._processes: list[_Process] = []

    def size(self, runs_left: int, work_left_s: float) -> int:
        while len(self._processes) < min(runs_left, self._jobs):
            self._processes.append(_Process())
        return self._jobs

    def has_room(self, running: int) -> bool:
        return any(process.is_idle for process in self._processes)

    def submit(self, task: Task) -> Future[Results]:
        idle = next(process for process in self._processes if process.is_idle)
        return idle.submit(task, self._journal)

    def results(self, future: Future[Results]) -> Results:
        try:
            return future.result()
        except loky.BrokenProcessPool:
            raise WorkerDied from None

    def close(self) -> None:
        for process in self._processes:
            process.close()


class PoolOnDemand(ProcessPool):
    """A thread of this process starts on the work. Processes take over only if it proves long."""

    def __init__(self, journal: Journal, jobs: int) -> None:
        super().__init__(journal, jobs)
        self._started_s = time.monotonic()
        self._closed = threading.Event()

    def size(self, runs_left: int, work_left_s: float) -> int:
        age_s = time.monotonic() - self._started_s
        # By its age, a study that comes in many short rounds is long too.
        is_long = age_s > _ALONE_S and max(work_left_s, age_s - _ALONE_S) > _WORTH_S
        if self._processes or is_long:
            super().size(runs_left, work_left_s)
        return self._jobs

    def has_room(self, running: int) -> bool:
        is_alone = not any(process.has_started for process in self._processes)
        return super().has_room(running) or (is_alone and running == 0)

    def submit(self, task: Task) -> Future[Results]:
        if any(process.is_idle for process in self._processes):
            return super().submit(task)
        future: Future[Results] = Future()

        def work() -> None:
            try:
                future.set_result(perform(task, self._journal, cancelled=self._closed))
            except BaseException as error:
                future.set_exception(error)

        # Not a ThreadPoolExecutor, which would make Ctrl-C wait for the end of a long run.
        threading.Thread(target=work, daemon=True).start()
        return future

    def close(self) -> None:
        self._closed.set()
        super().close()


class _Process:
    """An executor for each process, because a death fails every future of a loky executor."""

    def __init__(self) -> None:
        self._start()
        self._first_start = self._latest

    def _start(self) -> None:
        self._executor = loky.ProcessPoolExecutor(
            1, initializer=_follow_parent, initargs=(os.getpid(),), env=_ONE_THREAD
        )
        with _ctrl_c_deferred():
            self._latest: Future = self._executor.submit(os.getpid)  # done once the process is ready

    @property
    def has_started(self) -> bool:
        return self._first_start.done()

    @property
    def is_idle(self) -> bool:
        return self._latest.done()

    def submit(self, task: Task, journal: Journal) -> Future[Results]:
        try:
            self._latest = self._executor.submit(perform, task, journal)
        except loky.BrokenProcessPool:
            self._start()
            self._latest = self._executor.submit(perform, task, journal)
        return self._latest

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """A new process inherits the signal mask, so Ctrl-C cannot catch it in the middle of its imports."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    resource_tracker.ensure_running()  # first, since starting it clears the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow_parent(parent_id: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
