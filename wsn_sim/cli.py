"""The command line's arguments and exit statuses. It imports little, so that `--help` is instant."""

import argparse
import atexit
import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from wsn_sim.errors import InputError
from wsn_sim.fitting.options import add_arguments as add_fit_arguments
from wsn_sim.version import __version__

BAD_INPUT = 2
INTERRUPTED = 130
_NOTHING_LOST = "Earlier results are as they were."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wsn-sim",
        description="How few bits, and how little battery, does a sensor network need?",
        epilog="Start with `wsn-sim example`. Exit status: 0 done, 2 bad input, 3 nothing meets the limits.",
    )
    parser.add_argument("--version", action="version", version=f"wsn-sim {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, purpose: str, *, scenario: bool = True, out: bool = True
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if scenario:
            added.add_argument("scenario", help="a scenario file (TOML)")
            added.add_argument(
                "--set",
                action="append",
                default=[],
                metavar="KEY=VALUE",
                help="change a key, such as encoder.bits=4; the value none puts it back to its default",
            )
        if out:
            added.add_argument("--out", metavar="DIR", help="the result folder (default: one under reports/)")
        return added

    run = command("run", "Simulate a scenario and write its report.")
    run.add_argument("--save-posteriors", action="store_true", help="also write posteriors.npz")
    run.add_argument(
        "--save-frames",
        action="store_true",
        help="also write the design, and the frames that the sink received",
    )
    run.add_argument("--pcap", action="store_true", help="also write the 802.15.4 frames to frames.pcap")

    compare = command("compare", "Run every combination of some keys on the same readings.")
    compare.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B,C",
        help="default: the scenario's [compare.vary]",
    )
    plan = command("plan", "Find the best design that meets your limits. Give at least one.")
    for flag, purpose in {
        "--max-lost": "of the information in the readings, such as 0.05",
        "--min-accuracy": "of epochs in which the server has the state right",
        "--min-within": "of readings that the server knows within their tolerance",
        "--max-missed": "of events, which are stays outside the commonest state",
    }.items():
        plan.add_argument(flag, type=float, metavar="SHARE", help=purpose)
    plan.add_argument("--max-latency", metavar="TIME", help='95th percentile, such as "2 s"')
    plan.add_argument("--min-lifetime", metavar="TIME", help='of the first battery, such as "5 years"')
    plan.add_argument(
        "--minimize",
        choices=("energy", "air", "bits", "frames", "error"),
        help="default: energy; or error, if the limits are only on latency and lifetime",
    )
    for study in (compare, plan):
        study.add_argument("--jobs", type=int, metavar="N", help="processes (default: every core)")
        study.add_argument("--scheduler", metavar="ADDRESS", help="a dask.distributed scheduler to run on")

    design = command("design", "Work out a link's matrices, and the error at each link size.")
    design.add_argument(
        "--max-error", type=float, metavar="E", help="find the smallest link within this error"
    )
    design.add_argument("--max-rank", type=int, metavar="R", help="the largest link allowed")

    command("export", "Write the design as C for the nodes, with what the server needs.")
    serve = command("serve", "Turn a real network's uplinks into estimates.", scenario=False, out=False)
    serve.add_argument("folder", metavar="DIR", help="what `export` wrote")
    source = serve.add_mutually_exclusive_group()
    source.add_argument(
        "--input", metavar="FILE", help="uplinks as JSON, one a line (default: standard input)"
    )
    source.add_argument(
        "--mqtt", metavar="URL", help="mqtts://USER@HOST, with the password in WSN_SIM_MQTT_PASSWORD"
    )
    serve.add_argument("--topic", help="with --mqtt, such as 'application/+/device/+/event/up'")
    serve.add_argument("--start", metavar="TIME", help="of epoch 0 (default: that of the first uplink)")
    serve.add_argument("--state", metavar="FILE", help="keep the server's memory here, and go on from it")
    serve.add_argument(
        "--device", action="append", default=[], metavar="ID=NODE", help="a device not named after its node"
    )

    add_fit_arguments(command("fit", "Fit a model and a replay scenario to a sensor log.", scenario=False))
    report = command(
        "report", "Draw a result folder again, and add a Markdown summary.", scenario=False, out=False
    )
    report.add_argument("folder", metavar="DIR")
    example = command("example", "List the bundled scenarios, or write one here.", scenario=False, out=False)
    example.add_argument("name", nargs="?")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # or Python spends a tenth of a small run tracing what it is about to drop
    try:
        return _exit_status(vars(build_parser().parse_args(arguments)))
    finally:
        _flush_quietly()


def _exit_status(options: dict[str, Any]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # tables hold µ and ≈
    try:
        from wsn_sim import commands

        return getattr(commands, options.pop("command"))(**options) or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 0
    except KeyboardInterrupt as error:
        _complain("Interrupted.", *getattr(error, "__notes__", [_NOTHING_LOST]))
        return INTERRUPTED
    except (InputError, OSError, MemoryError) as error:
        notes = getattr(error, "__notes__", [_NOTHING_LOST] if _is_disk_full(error) else [])
        _complain("wsn-sim:", _cause(error), *notes)
        return BAD_INPUT


def _is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno == errno.ENOSPC


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory. Use fewer states, sensors or jobs."
    if _is_disk_full(error):
        return "the disk is full."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    return str(error)


def _complain(*sentences: str) -> None:
    with suppress(BrokenPipeError):
        print(*sentences, file=sys.stderr)


def _flush_quietly() -> None:
    """Python flushes again as it exits, and would complain there of a pipe whose reader has gone."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
