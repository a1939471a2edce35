"""`run`, `design` and `report`: a scenario in, a folder of results and its page out."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wsn_sim.folders import Folder, read_manifest, staged
from wsn_sim.reporting import add_page, draw
from wsn_sim.simulation.results import POSTERIORS_FILE, Extras, write_run
from wsn_sim.simulation.scenario import Scenario, ScenarioLike, as_scenario
from wsn_sim.spreadsheet import read_csv
from wsn_sim.studies import design as thesis_design
from wsn_sim.studies.linear_design import LinearDesignResult
from wsn_sim.watcher import Watcher


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run. `summary` is the content of summary.json, and the tables are read when first used."""

    scenario: Scenario
    summary: dict[str, Any]
    folder: Path

    def __getitem__(self, name: str) -> Any:
        return self.summary[name]

    @cached_property
    def epochs(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "epochs.parquet", glob=False)

    @cached_property
    def messages(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "messages.parquet", glob=False)

    @cached_property
    def nodes(self) -> pl.DataFrame:
        return read_csv(self.folder / "nodes.csv", text=("name", "parent", "scheme"))

    @cached_property
    def channels(self) -> pl.DataFrame:
        """Only for a log without labels."""
        return read_csv(self.folder / "channels.csv", text=("node", "channel"))

    @cached_property
    def estimates(self) -> pl.DataFrame:
        """Only for a log without labels. Needs `save_posteriors=True`."""
        return pl.read_parquet(self.folder / "estimates.parquet", glob=False)

    @cached_property
    def posteriors(self) -> dict[str, Any]:
        """Needs `save_posteriors=True`."""
        with np.load(self.folder / POSTERIORS_FILE) as arrays:
            return dict(arrays)


def run(
    scenario: ScenarioLike,
    out: Folder | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    save_posteriors: bool = False,
    pcap: bool = False,
    save_frames: bool = False,
    watcher: Watcher | None = None,
) -> Run:
    """Simulate a scenario, or the file of one, with the dotted keys in `set` replaced.

    With `out`, the result files and report.html are written there. Without, no page is drawn, and the
    files last as long as the result does.

    >>> run(Scenario(model={"generator": "tracking"}, epochs=50))["payload_bits"]
    6.0
    """
    scenario = as_scenario(scenario, set)
    watcher = watcher or Watcher()
    extras = Extras(save_posteriors, pcap, save_frames)
    if out is None:
        result = Run(scenario, {}, Path(tempfile.mkdtemp(prefix="wsn_sim-")))
        weakref.finalize(result, shutil.rmtree, result.folder, ignore_errors=True)
        result.summary.update(write_run(scenario, result.folder, result.folder, watcher, extras))
        return result
    with staged(Path(out), "run", [*extras.files(scenario), "report.html"]) as scratch:
        summary = write_run(scenario, scratch, Path(out), watcher, extras)
    add_page("run", Path(out), watcher)
    return Run(scenario, summary, Path(out))


def design(
    scenario: ScenarioLike,
    out: Folder | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    max_error: float | None = None,
    max_rank: int | None = None,
) -> thesis_design.DesignResult | LinearDesignResult:
    """The error at every link size, with a chain's H, G and F or a linear system's H."""
    scenario = as_scenario(scenario, set)
    if out is None:
        return thesis_design.design(scenario, max_error=max_error, max_rank=max_rank)
    with staged(Path(out), "design", ("design.json", "design.npz", "report.html")) as scratch:
        result = thesis_design.design(scenario, max_error=max_error, max_rank=max_rank)
        result.write(scratch)
    add_page("design", Path(out), Watcher())
    return result


def report(folder: Folder) -> Path:
    """Draw a result folder's page and charts again without simulating, and add summary.md."""
    folder = Path(folder)
    kind = read_manifest(folder)["kind"]
    with staged(folder, kind, keep_rest=True) as scratch:
        draw(kind, folder, scratch, everything=True)
    return folder / "report.html"
