"""Each command: its arguments become a call, and the result a few lines in the terminal."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wsn_sim
from wsn_sim.collector import lasting_objects
from wsn_sim.errors import InputError
from wsn_sim.terminal import Terminal, print_table

NOTHING_QUALIFIES = 3


def run(scenario: str, set: list[str], out: str | None, **options: Any) -> None:
    loaded = _load(scenario, set)
    with _naming(scenario), Terminal() as terminal:
        with lasting_objects():
            from wsn_sim.simulation.world import World

            World.of(loaded)  # so that a bad model is refused before the rest of the package is imported
            from wsn_sim import api

        result = api.run(loaded, _folder(out, scenario), watcher=terminal, **options)
    _show("run", result.folder)


def compare(scenario: str, set: list[str], out: str | None, vary: list[str], **options: Any) -> None:
    from wsn_sim.studies.lists import parse_values

    _load(scenario, set)
    lists: dict[str, list[Any]] = {}
    for key, text in (_key_and_text("--vary", assignment) for assignment in vary):
        lists.setdefault(key, []).extend(parse_values(text))
    folder = _folder(out, scenario, "compare")
    with _naming(scenario), Terminal() as terminal:
        wsn_sim.compare(scenario, lists, folder, set=_values(set), watcher=terminal, **options)
    _show("compare", folder)


def plan(scenario: str, set: list[str], out: str | None, **options: Any) -> int:
    from wsn_sim.reporting.studies import recommendation

    loaded = _load(scenario, set)
    folder = _folder(out, scenario, "plan")
    with _naming(scenario), Terminal() as terminal:
        result = wsn_sim.plan(loaded, folder, watcher=terminal, **options)
    _show("plan", folder, *filter(None, [recommendation.node_table(result.study)]))
    if result.best is None:
        return NOTHING_QUALIFIES
    for purpose, line in recommendation.commands(result.study).rows:
        print(purpose, line)
    return 0


def design(scenario: str, set: list[str], out: str | None, **options: Any) -> int:
    loaded = _load(scenario, set)
    folder = _folder(out, scenario, "design")
    with _naming(scenario):
        result = wsn_sim.design(loaded, folder, **options)
    _show("design", folder)
    return 0 if result.feasible else NOTHING_QUALIFIES


def export(scenario: str, set: list[str], out: str | None) -> None:
    loaded = _load(scenario, set)
    with _naming(scenario), Terminal() as terminal:
        result = wsn_sim.export(loaded, _folder(out, scenario, "export"), watcher=terminal)
    keys = ("name", "scheme", "max_payload_bytes", "flash_bytes", "ram_bytes")
    rows = [[str(node[key]) for key in keys] for node in result["nodes"]]
    print_table(rows, ("Node", "Scheme", "Payload, bytes", "Flash, bytes", "RAM, bytes"))
    print(*result["notes"], f"Guide: {result.folder / 'README.md'}", sep="\n")


def serve(folder: str, device: list[str], start: str | None, state: str | None, **source: str | None) -> None:
    from wsn_sim.live.serving import serve, tally

    if unpaired := [pair for pair in device if "=" not in pair]:
        raise InputError(f"--device {unpaired[0]!r}: write ID=NODE, such as eui-70b3d57ed0000001=door.")
    terminal = Terminal()
    live = wsn_sim.LiveServer(folder, start, state, dict(pair.split("=", 1) for pair in device), terminal)
    try:
        serve(live, sys.stdout.buffer, terminal, **source)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(tally(live))
        raise
    terminal.note(tally(live))


def fit(out: str | None, **options: Any) -> None:
    result = wsn_sim.fit(out=_folder(out, options["csv"][0], "fit"), **options)
    print_table(result.table())
    print(*result.notes, f"Next: wsn-sim run {shlex.quote(str(result.scenario_path))}", sep="\n")


def report(folder: str) -> None:
    print(f"Report: {wsn_sim.report(folder)}")


def example(name: str | None) -> None:
    from wsn_sim.examples import examples, write_example

    if name is None:
        print_table(examples().items())
        print("Write one here with: wsn-sim example NAME")
        return
    written = write_example(name, Path())
    runner = "wsn-sim run" if written[0].suffix == ".toml" else "python"
    print(f"Wrote {', '.join(map(str, written))}.", f"Next: {runner} {written[0]}", sep="\n")


def _load(path: str, assignments: list[str]) -> "wsn_sim.Scenario":
    return wsn_sim.Scenario.load(path, _values(assignments))


def _values(assignments: list[str]) -> dict[str, Any]:
    from wsn_sim.simulation.scenario import parse_value

    pairs = (_key_and_text("--set", assignment) for assignment in assignments)
    return {key: parse_value(text) for key, text in pairs}


def _key_and_text(option: str, assignment: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not equals or not text.strip():
        raise InputError(f"{option} {assignment!r}: write KEY=VALUE, such as encoder.bits=4.")
    return key, text


def _folder(out: str | None, source: str, command: str = "") -> Path:
    path = Path(source).resolve()
    if path.name in ("scenario.toml", "best.toml"):  # every result folder has one of these
        path = path.parent
        command = command or "run"
    return Path(out) if out else Path("reports", f"{path.stem}-{command}".rstrip("-"))


@contextmanager
def _naming(scenario: str) -> Iterator[None]:
    """A complaint about a key should say which file holds it."""
    try:
        yield
    except InputError as error:
        error.args = (f"{scenario}: {error}",)
        raise


def _show(kind: str, folder: Path, *further_tables: Any) -> None:
    from wsn_sim.reporting import terminal_summary

    sentence, header, rows = terminal_summary(kind, folder)
    print(sentence)
    print_table(rows, header)
    for table in further_tables:
        print()
        print_table(table.rows, table.header)
    print(f"Report: {folder / 'report.html'}")
