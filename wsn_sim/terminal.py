"""Notes, progress bars and short tables for the command line."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from wsn_sim.watcher import Watcher

_COMPILING = "Compiling inner loops for this machine. They are kept, so the next run starts sooner."


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Work goes on when its reader, such as `head`, has gone. Rich would exit."""
        self.quiet = True


def _console(**options: Any) -> Console:
    # Users' text must not be read as rich's markup.
    return _Console(markup=False, highlight=False, emoji=False, **options)


def _on_first_compiling(tell: Callable[[], None]) -> AbstractContextManager[object]:
    from numba.core import event

    class FirstCompiling(event.Listener):
        has_told = False

        def on_start(self, started: event.Event) -> None:
            if not self.has_told:
                self.has_told = True
                tell()

        def on_end(self, ended: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", FirstCompiling())


class Terminal(Watcher):
    """Progress goes to standard error, and is gone once the `with` block ends."""

    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        console = _console(stderr=True)
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._on_exit = ExitStack()
        self._stage = ""
        self._task = self._bar.add_task("Starting", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        if not self._bar.disable:
            self._on_exit.callback(self._bar.stop)
            self._on_exit.enter_context(_on_first_compiling(lambda: self.note(_COMPILING)))
        return self

    def __exit__(self, *error: object) -> None:
        self._on_exit.close()

    def note(self, sentence: str) -> None:
        self._bar.console.print(sentence, soft_wrap=True)

    def progress(self, stage: str, share: float) -> None:
        if stage != self._stage:
            self._bar.reset(self._task, total=1, description=stage)
            self._stage = stage
        self._bar.update(self._task, completed=share)


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    table = Table(*header, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = _console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)
