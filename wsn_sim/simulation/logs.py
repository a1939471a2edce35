"""The Parquet logs of a run, written as it goes."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wsn_sim.network import DELIVERED, FATES
from wsn_sim.parquet import ParquetLog
from wsn_sim.simulation.observers import Answered, MessageRows, Observer
from wsn_sim.simulation.setup import Setup
from wsn_sim.units import TICKS_PER_SECOND

EPOCHS_FILE = "epochs.parquet"
MESSAGES_FILE = "messages.parquet"


class Logs(Observer):
    """A row for each epoch, and a row for each message. The files are complete once `files` is closed."""

    def __init__(self, folder: Path, setup: Setup, files: ExitStack) -> None:
        self._setup = setup
        self._sensor_names = pl.Series(
            setup.plan.names[: setup.world.model.sensors.count], dtype=pl.Categorical
        )
        self._outcomes = pl.Series(FATES, dtype=pl.Categorical)
        self._epochs = files.enter_context(ParquetLog(folder / EPOCHS_FILE))
        self._messages = files.enter_context(ParquetLog(folder / MESSAGES_FILE))

    def answered(self, block: Answered) -> None:
        truth = block.truth
        never = np.zeros(len(truth.epochs), bool)
        scores = {
            name: np.ma.array(score.total / np.maximum(score.cases, 1), mask=score.cases == 0)
            for name, score in block.scores.items()
        }
        columns = {
            "replication": np.full(len(truth.epochs), block.replication, np.int32),
            "epoch": truth.epochs,
            "time_s": truth.epochs * self._setup.plan.period_ticks / TICKS_PER_SECOND,
            "kl": block.kl,
            "kl_prior": truth.kl_prior,
            **scores,
            "floored": block.flags.get("floored", never),
            "impossible": block.flags.get("impossible", never),
            **self._setup.world.model.hidden.columns(block.server, truth.targets),
        }
        self._epochs.append(_table(columns))

    def settled(self, replication: int, rows: MessageRows) -> None:
        undelivered = rows.fate != DELIVERED
        latency_s = (rows.settled_ticks - rows.sampled_ticks) / TICKS_PER_SECOND
        columns = {
            "replication": np.full(len(rows.epoch), replication, np.int32),
            "epoch": rows.epoch,
            "sensor": self._sensor_names.gather(rows.sensor),
            "payload_bits": rows.bits.astype(np.int32),
            "sampled_s": rows.sampled_ticks / TICKS_PER_SECOND,
            "outcome": self._outcomes.gather(rows.fate.astype(np.int32)),
            "latency_s": np.ma.array(latency_s, mask=undelivered),
            "hops": rows.hops.astype(np.int32),
            "epochs_late": np.ma.array(rows.epochs_late, mask=undelivered),
        }
        self._messages.append(_table(columns))


def _table(columns: dict[str, Any]) -> pl.DataFrame:
    """Masked entries become nulls."""
    series = []
    for name, values in columns.items():
        if np.ma.isMaskedArray(values):
            values = pl.Series(values.data.copy()).scatter(np.flatnonzero(values.mask), None)
        series.append(pl.Series(name, values))
    return pl.DataFrame(series)
