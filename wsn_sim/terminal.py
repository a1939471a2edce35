"""Notes, progress bars and short tables for the command line."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from wsn_sim.watcher import Watcher


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Work goes on when its reader, such as `head`, has gone. Rich would exit."""
        self.quiet = True


def _console(**options: Any) -> Console:
    # Users' text must not be read as rich's markup.
    return _Console(markup=False, highlight=False, emoji=False, **options)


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
        self._stage = ""
        self._task = self._bar.add_task("Starting", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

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
