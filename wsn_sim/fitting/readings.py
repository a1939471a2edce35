"""A log as timed channels of readings, node by node. Nothing here knows what model will be fitted."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.fitting.channels import Channel, read_channels, require_matches
from wsn_sim.fitting.epochs import Epochs, find_epochs
from wsn_sim.fitting.log import Log, read_log
from wsn_sim.fitting.request import Request

MIN_TRAINING_EPOCHS = 3


@dataclass(frozen=True)
class LogReadings:
    """`epochs.readings(channel)` is a channel's value in each epoch."""

    log: Log
    channels: list[Channel]  # each node's stand together
    epochs: Epochs
    state_cells: pl.Series | None  # each row's label as it was written, if the request names a state


def read_readings(request: Request, notes: list[str]) -> LogReadings:
    log = read_log(request, notes)
    if (rows := np.count_nonzero(~log.is_test)) < MIN_TRAINING_EPOCHS:
        raise InputError(f"{log.first.path}: {rows} training row(s) are too few to fit a model.")
    state_cells, channels = read_channels(log, request, notes)
    require_matches(request, channels, [log])
    return LogReadings(log, channels, find_epochs(log, channels, request.period_s, notes), state_cells)
