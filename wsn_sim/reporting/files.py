"""Reading result files. One that is missing or damaged is named."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.folders import MANIFEST, file_hash, read_json, read_manifest
from wsn_sim.spreadsheet import read_csv

Record = dict[str, Any]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"{path}: this result file is missing.")
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own for bytes that it cannot read
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: this result file is damaged: {cause}") from None


@contextmanager
def damage_reported(folder: Path) -> Iterator[None]:
    """Blame a failure on a file that was changed after it was written. With no such file, it is a bug."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        written = read_manifest(folder)["files"] if (folder / MANIFEST).is_file() else {}
        for name, digest in written.items():
            path = folder / name
            if path.suffix in (".json", ".csv", ".npz") and path.is_file() and file_hash(path) != digest:
                cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
                raise InputError(f"{path}: was changed, and can no longer be read: {cause}") from None
        raise


def read_record(path: Path) -> Record:
    with _reading(path):
        return dict(read_json(path))


def read_excerpt(folder: Path) -> Record:
    with _reading(path := folder / "excerpt.npz"), path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


def read_nodes(folder: Path) -> pl.DataFrame:
    """A row for each node, as it was in the first replication. Traffic and energy are means over them all.

    If a node died, they too are the first's: others die in each replication, and a mean would hide that.
    """
    with _reading(path := folder / "nodes.csv"):
        nodes = read_csv(path, text=("name", "parent", "scheme"))
        if nodes["died_s"].count():
            nodes = nodes.filter(replication=0)
        placed = pl.col("role", "power", "x_m", "y_m", "floor", "parent", "hops", "scheme")
        measured = pl.col("^messages_.*$", "^.*frames.*$", "^.*_j$", "^.*_bits$", "lifetime_days", "died_s")
        return nodes.group_by("name", maintain_order=True).agg(
            placed.first(), measured.cast(pl.Float64).mean()
        )


def read_epoch_means(folder: Path, span: int) -> pl.DataFrame:
    """The scores' means over every `span` epochs and every replication."""
    scores = pl.col("kl", "kl_prior", "log_loss", "exact_log_loss", "prior_log_loss")
    with _reading(path := folder / "epochs.parquet"):
        groups = pl.scan_parquet(path, glob=False).group_by(group=pl.col("epoch") // span)
        return groups.agg(scores.mean()).sort("group").collect()


def read_outcomes(folder: Path, span: int) -> pl.DataFrame:
    """How many messages (`len`) had each `outcome`, in each `group` of `span` epochs of all replications."""
    with _reading(path := folder / "messages.parquet"):
        groups = pl.scan_parquet(path, glob=False).group_by("outcome", group=pl.col("epoch") // span)
        return groups.len().collect(engine="streaming")


def read_channels(folder: Path) -> pl.DataFrame:
    with _reading(path := folder / "channels.csv"):
        channels = read_csv(path, text=("node", "channel"))
        return channels.with_columns(pl.exclude("node", "channel").cast(pl.Float64))


def read_log_excerpt(folder: Path) -> pl.DataFrame:
    with _reading(path := folder / "excerpt.parquet"):
        return pl.read_parquet(path, glob=False)


def read_sendings(folder: Path, epochs: int) -> pl.DataFrame:
    """The messages of the first replication's first epochs."""
    with _reading(path := folder / "messages.parquet"):
        messages = pl.scan_parquet(path, glob=False).filter(pl.col("epoch") < epochs, replication=0)
        return messages.select("epoch", pl.col("sensor", "outcome").cast(pl.String)).collect()
