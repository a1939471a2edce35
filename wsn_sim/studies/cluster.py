"""Workers of a dask.distributed scheduler. They are sent every input file, and need no shared disk."""

import hashlib
import logging
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from pathlib import Path

import distributed
from distributed.utils import silence_logging_cmgr

from wsn_sim.studies.cases import Case, HashedFile, StudyStopped
from wsn_sim.studies.journal import Journal, Replication
from wsn_sim.studies.pools import Pool, WorkerDied
from wsn_sim.studies.tasks import Results, Task, perform, require_same_code
from wsn_sim.version import code_fingerprint

_CONNECT_S = 10


class _FileCopy(distributed.WorkerPlugin):
    """A plugin, because the scheduler hands those to workers that join or restart later, too."""

    def __init__(self, study: str, file: HashedFile) -> None:
        self._study = study
        self._file = file
        self._content = Path(file.path).read_bytes()
        file.require_unchanged(hashlib.sha256(self._content).hexdigest())

    def setup(self, worker: distributed.Worker) -> None:
        path = self._file.copy_in(Path(worker.local_directory, self._study))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self._content)

    def teardown(self, worker: distributed.Worker) -> None:
        shutil.rmtree(Path(worker.local_directory, self._study), ignore_errors=True)


def _perform_on_copies(task: Task, study: str) -> Results:
    copies = Path(distributed.get_worker().local_directory, study)
    return perform(task, Journal(None), copies)


class Cluster(Pool):
    """One task at a time for each worker, or for `jobs` of them. Dask places tasks, and retries them."""

    def __init__(self, journal: Journal, address: str, jobs: int | None, say: Callable[[str], None]) -> None:
        super().__init__(journal)
        self._address = address
        self._jobs = jobs
        self._say = say
        self._study = f"wsn_sim-{uuid.uuid4().hex}"
        self._workers = 0
        self._plugin_names: dict[HashedFile, str] = {}
        self._cases: dict[Future[Results], Case] = {}
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise StudyStopped(f"cannot reach a dask scheduler at {address}: {error}.") from None
        self._executor = self._client.get_executor(pure=False)

    def supply(self, cases: Sequence[Case]) -> None:
        with self._connected():
            for theirs in self._client.run(code_fingerprint, on_error="return").values():
                if not isinstance(theirs, OSError):  # one that has just left
                    require_same_code(code_fingerprint(), theirs)
            for file in {file for case in cases for file in case.inputs.values()} - self._plugin_names.keys():
                name = f"{self._study}-{len(self._plugin_names)}"
                self._client.register_plugin(_FileCopy(self._study, file), name=name)
                self._plugin_names[file] = name

    def size(self, runs_left: int, work_left_s: float) -> int:
        with self._connected():
            present = len(self._client.nthreads())
        if not present:
            self._say(f"Waiting for a worker to join {self._address}.")
        self._workers = min(present, self._jobs or present)
        return self._workers

    def has_room(self, running: int) -> bool:
        return running < self._workers

    def submit(self, task: Task) -> Future[Results]:
        with self._connected():
            future = self._executor.submit(_perform_on_copies, task, self._study)
        self._cases[future] = task.case
        return future

    def results(self, future: Future[Results]) -> Results:
        case = self._cases.pop(future)
        with self._connected():
            try:
                results = future.result()
            except distributed.KilledWorker as error:
                raise WorkerDied(error.allowed_failures + 1) from None
        # Workers on this machine write the journal themselves; these cannot reach it.
        for number, result in results.items():
            if isinstance(result, Replication):
                self._journal.add(case, number, result)
        return results

    def close(self) -> None:
        with suppress(StudyStopped), self._connected():
            for name in self._plugin_names.values():
                self._client.unregister_worker_plugin(name)
        # A client that is trying to reconnect logs a traceback as it closes.
        with silence_logging_cmgr(logging.CRITICAL):
            self._client.close()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = StudyStopped(f"lost the dask scheduler at {self._address}. Run again to resume.")
        if self._client.status != "running":
            raise lost
        try:
            yield
        except (OSError, CancelledError):
            raise lost from None
