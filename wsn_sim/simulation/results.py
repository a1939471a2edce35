"""Running a scenario's replications, and writing the files of its result."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wsn_sim.encoders.plugin import encoder_class
from wsn_sim.errors import InputError
from wsn_sim.folders import write_json
from wsn_sim.models.hidden_log import HiddenLog
from wsn_sim.parquet import ParquetLog
from wsn_sim.server.frame_log import frames_table
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.ladder import ladder, ladder_epochs
from wsn_sim.simulation.latencies import Latencies
from wsn_sim.simulation.log_files import LogFiles
from wsn_sim.simulation.logs import EPOCHS_FILE, MESSAGES_FILE, Logs
from wsn_sim.simulation.measures import Figures, Outcome
from wsn_sim.simulation.observers import Answered, Observer
from wsn_sim.simulation.paths import Paths
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.simulation.setup import Setup, set_up
from wsn_sim.simulation.summary import description, mean_breakdowns, provenance, remarks, summarised
from wsn_sim.simulation.world import World, model_of
from wsn_sim.spreadsheet import write_csv
from wsn_sim.threads import one_thread
from wsn_sim.units import TICKS_PER_SECOND
from wsn_sim.watcher import Watcher
from wsn_sim.wire import Frames

POSTERIORS_FILE = "posteriors.npz"
PCAP_FILE = "frames.pcap"
FRAMES_FILE = "frames.parquet"
DESIGN_FILE = "network-design.npz"
_MESSAGE_LOG_BYTES = 4  # at the least, after compression
_EPOCH_LOG_BYTES = 30
#: What writes the further files of a kind of hidden process.
_OWN_FILES: dict[type, type[LogFiles]] = {HiddenLog: LogFiles}


class Extras(NamedTuple):
    """Files that a run writes only when asked. Each covers the first replication."""

    save_posteriors: bool = False
    pcap: bool = False
    save_frames: bool = False

    def files(self, scenario: Scenario) -> list[str]:
        """All of the run's files."""
        names = ["summary.json", EPOCHS_FILE, MESSAGES_FILE, "nodes.csv", "scenario.toml", "excerpt.npz"]
        if self.save_posteriors:
            names.append(POSTERIORS_FILE)
        if self.pcap:
            names.append(PCAP_FILE)
        if self.save_frames:
            names += [FRAMES_FILE, DESIGN_FILE]
        if own := _OWN_FILES.get(type(model_of(scenario).hidden)):
            names += own.names(self.save_posteriors)
        return names


class _Progress(Observer):
    def __init__(self, setup: Setup, watcher: Watcher) -> None:
        self._setup = setup
        self._watcher = watcher

    def answered(self, block: Answered) -> None:
        done = block.replication + (block.truth.epochs[-1] + 1) / self._setup.world.epochs
        self._watcher.progress("Simulating", done / self._setup.scenario.replications)


class _FrameLog(Observer):
    def __init__(self, log: ParquetLog) -> None:
        self._log = log

    def received(self, replication: int, frames: Frames) -> None:
        if replication == 0:
            self._log.append(frames_table(frames))


class _Replications:
    """What is kept of each replication's outcome."""

    def __init__(self) -> None:
        self.figures: list[Figures] = []
        self.breakdowns: list[dict[str, dict[str, float]]] = []
        self.nodes: list[pl.DataFrame] = []
        self.latencies = Latencies()

    def add(self, outcome: Outcome) -> None:
        number = pl.lit(len(self.figures)).alias("replication")
        self.figures.append(outcome.figures)
        self.breakdowns.append(outcome.breakdowns)
        self.nodes.append(pl.DataFrame(outcome.nodes, strict=False).select(number, pl.all()))
        self.latencies.add(outcome.latencies.values_s * TICKS_PER_SECOND, outcome.latencies.counts)


def write_run(
    scenario: Scenario, folder: Path, home: Path, watcher: Watcher, extras: Extras
) -> dict[str, Any]:
    """Simulate into `folder`, whose files will be kept in `home`. Returns the summary."""
    _require_disk(scenario, folder, home)
    setup = set_up(scenario, watcher)
    (folder / "scenario.toml").write_text(resolved(setup).to_toml(home, complete=True), encoding="utf-8")
    if extras.save_frames:
        setup.agreed.save(
            folder / DESIGN_FILE, None if setup.encoder.is_built_in else encoder_class(setup.encoder)
        )
    paths = Paths(setup, setup.world.epochs if extras.save_posteriors else ladder_epochs(setup))
    replications = _Replications()
    with ExitStack() as files:
        observers = [Logs(folder, setup, files), paths, _Progress(setup, watcher)]
        if own := _OWN_FILES.get(type(setup.world.model.hidden)):
            observers.append(own(folder, setup, files, extras.save_posteriors))
        if extras.save_frames:
            observers.append(_FrameLog(files.enter_context(ParquetLog(folder / FRAMES_FILE))))
        for replication in range(scenario.replications):
            pcap = folder / PCAP_FILE if extras.pcap and replication == 0 else None
            replications.add(simulate(setup, replication, observers, pcap))

    summary = _summary(setup, replications, paths, watcher)
    write_json(folder / "summary.json", summary)
    write_csv(pl.concat(replications.nodes, how="vertical_relaxed"), folder / "nodes.csv")
    latencies = replications.latencies
    excerpt: dict[str, Any] = paths.excerpt() | {
        "latency_s": latencies.values_s,
        "latency_counts": latencies.counts,
    }
    np.savez_compressed(folder / "excerpt.npz", **excerpt)
    if extras.save_posteriors:
        posteriors: dict[str, Any] = paths.posteriors()
        np.savez(folder / POSTERIORS_FILE, **posteriors)
    return summary


@one_thread()
def _summary(setup: Setup, replications: _Replications, paths: Paths, watcher: Watcher) -> dict[str, Any]:
    means, intervals = summarised(replications.figures)
    afterwards = remarks(setup.encoder, setup.world.model.recording is not None, means)
    for sentence in afterwards:
        watcher.note(sentence)
    epochs = ladder_epochs(setup)
    return means | {
        "ci95": intervals,
        **mean_breakdowns(replications.breakdowns),
        "ladder": ladder(setup, paths.truth(epochs), paths.server(epochs)),
        "hindsight": paths.hindsight(),
        "notes": setup.notes + afterwards,
        "about": description(setup),
        **provenance(setup.scenario),
    }


def resolved(setup: Setup) -> Scenario:
    """The scenario with the defaults that depend on its model filled in."""
    sensors = setup.world.model.sensors
    return setup.scenario.with_values({"epochs": setup.world.epochs, "model.window": sensors.window})


def _require_disk(scenario: Scenario, folder: Path, home: Path) -> None:
    world = World.of(scenario)
    free_bytes = shutil.disk_usage(folder).free
    messages = world.model.sensors.count * scenario.encoder.send_fraction
    epoch_bytes = scenario.replications * (_EPOCH_LOG_BYTES + messages * _MESSAGE_LOG_BYTES)
    if (needed_bytes := world.epochs * epoch_bytes) > free_bytes:
        raise InputError(
            f"{home}: the logs need at least {needed_bytes / 1e6:,.1f} MB, and the disk has "
            f"{free_bytes / 1e6:,.1f} MB free. At most {int(free_bytes / epoch_bytes):,} epochs would fit."
        )
