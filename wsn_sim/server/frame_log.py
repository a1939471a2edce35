"""The frames that a sink received, as a table: `arrived_ns`, `sender` and `data`."""

import os

import polars as pl

from wsn_sim.wire import Frames


def frames_table(frames: Frames) -> pl.DataFrame:
    """With `network.header_bytes` set, `stated` holds what the user's own header is taken to say.

    Where LoRaWAN's frame counter stands in for tags, `counter` holds it.
    """
    columns = [
        pl.Series("arrived_ns", frames.arrived_ticks, pl.Int64),
        pl.Series("sender", frames.senders, pl.Int32),
        pl.Series("data", frames.payloads(), pl.Binary),
    ]
    if frames.stated is not None:
        columns.append(pl.Series("stated", frames.stated, pl.Int64))
    if frames.counters is not None:
        columns.append(pl.Series("counter", frames.counters, pl.Int32))
    return pl.DataFrame(columns)


def read_frames(path: str | os.PathLike[str]) -> Frames:
    """From a run's frames.parquet."""
    table = pl.read_parquet(os.fspath(path), glob=False)
    stated = table["stated"].to_numpy() if "stated" in table else None
    counters = table["counter"].to_numpy() if "counter" in table else None
    return Frames.of(
        table["data"].to_list(), table["arrived_ns"].to_numpy(), table["sender"].to_numpy(), stated, counters
    )
