"""The result files of a log without labels, in the user's own units and times."""

from contextlib import ExitStack
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from wsn_sim.arrays import Floats, Ints
from wsn_sim.models.hidden_log import INTERVAL_SDS, HiddenLog, LogEstimate
from wsn_sim.parquet import ParquetLog
from wsn_sim.simulation.observers import Answered, Observer
from wsn_sim.simulation.setup import Setup
from wsn_sim.spreadsheet import write_csv

CHANNELS_FILE = "channels.csv"
ESTIMATES_FILE = "estimates.parquet"
EXCERPT_FILE = "excerpt.parquet"
_EXCERPT_EPOCHS = 1500
_EXCERPT_ROWS = 60_000
_MICROSECONDS = 10**6
_SUMS = ("readings", "within", "covered", "squares")


class LogFiles(Observer):
    """The files are complete once `files` is closed. channels.csv pools the replications."""

    def __init__(self, folder: Path, setup: Setup, files: ExitStack, save_posteriors: bool) -> None:
        self._setup = setup
        self._hidden = cast(HiddenLog, setup.world.model.hidden)
        channels = self._hidden.channels
        count = len(channels.names)
        self._nodes = pl.Series(setup.plan.names, dtype=pl.String).gather(channels.sensor)
        self._names = pl.Series(channels.names, dtype=pl.String)
        self._sums = {name: np.zeros(count) for name in _SUMS}
        self._largest_error = np.zeros(count)
        self._excerpt_epochs = min(_EXCERPT_EPOCHS, _EXCERPT_ROWS // count)
        self._excerpt = files.enter_context(ParquetLog(folder / EXCERPT_FILE))
        self._estimates = (
            files.enter_context(ParquetLog(folder / ESTIMATES_FILE)) if save_posteriors else None
        )
        files.callback(lambda: write_csv(self._channel_table(), folder / CHANNELS_FILE))

    @staticmethod
    def names(save_posteriors: bool) -> list[str]:
        return [CHANNELS_FILE, EXCERPT_FILE, *([ESTIMATES_FILE] if save_posteriors else [])]

    def answered(self, block: Answered) -> None:
        server = cast(LogEstimate, block.server)
        counted = slice(max(self._setup.warmup_epochs - block.truth.first, 0), None)
        errors = np.abs(server.mean - block.truth.targets)[counted]
        self._sums["readings"] += (~np.isnan(errors)).sum(axis=0)
        self._sums["within"] += (errors <= 1).sum(axis=0)
        self._sums["covered"] += (errors <= INTERVAL_SDS * server.sd[counted]).sum(axis=0)
        self._sums["squares"] += np.nansum(errors**2, axis=0)
        self._largest_error = np.fmax.reduce(np.vstack([self._largest_error, errors]))

        is_in_excerpt = block.truth.first < self._excerpt_epochs
        if block.replication == 0 and (is_in_excerpt or self._estimates):
            table = self._estimate_table(block, server)
            if is_in_excerpt:
                self._excerpt.append(table.filter(pl.col("epoch") < self._excerpt_epochs))
            if self._estimates:
                self._estimates.append(table)

    def _estimate_table(self, block: Answered, server: LogEstimate) -> pl.DataFrame:
        channels = self._hidden.channels
        epochs = np.repeat(block.truth.epochs, len(channels.names))
        numbers = np.tile(np.arange(len(channels.names)), len(block.truth.epochs))
        return pl.DataFrame(
            {
                "epoch": epochs,
                "time": self._times(epochs),
                "node": self._nodes.gather(numbers),
                "channel": self._names.gather(numbers),
                "reading": pl.Series(channels.flat(block.truth.readings).ravel(), nan_to_null=True),
                "estimate": (server.mean * channels.tolerances).ravel(),
                "sd": (server.sd * channels.tolerances).ravel(),
            }
        )

    def _times(self, epochs: Ints) -> pl.Series:
        times = self._hidden.times
        seconds: Floats = epochs * float(self._setup.scenario.period) if times is None else times[epochs]
        if not self._hidden.is_dated:
            return pl.Series(seconds)
        return pl.Series(np.rint(seconds * _MICROSECONDS).astype(np.int64)).cast(pl.Datetime("us"))

    def _channel_table(self) -> pl.DataFrame:
        tolerances = self._hidden.channels.tolerances
        readings = self._sums["readings"]
        whole = np.where(readings > 0, readings, np.nan)
        rmse = np.sqrt(self._sums["squares"] / whole)
        table = {
            "node": self._nodes,
            "channel": self._names,
            "tolerance": tolerances,
            "readings": (readings // self._setup.scenario.replications).astype(np.int64),
            "within_tolerance": self._sums["within"] / whole,
            "rmse": rmse * tolerances,
            "rmse_tolerances": rmse,
            "largest_error": np.where(readings > 0, self._largest_error * tolerances, np.nan),
            "interval_coverage": self._sums["covered"] / whole,
        }
        return pl.DataFrame(table, nan_to_null=True)
