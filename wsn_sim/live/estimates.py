"""The server's answers as a table, with a row for each epoch and the columns of a line of output."""

from collections.abc import Callable
from typing import cast

import numpy as np
import polars as pl

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.within_tolerance import WatchedLog
from wsn_sim.models.discrete import Distributions
from wsn_sim.models.hidden import Estimate
from wsn_sim.models.hidden_log import LogEstimate
from wsn_sim.server import NetworkDesign

_PARTS_OF_A_COUNT = 1e7


def estimates_table(agreed: NetworkDesign, estimate: Estimate, epochs: Ints, times_ns: Ints) -> pl.DataFrame:
    times = pl.Series("time", times_ns).cast(pl.Datetime("ns")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    return pl.DataFrame([pl.Series("epoch", epochs), times, *_COLUMNS[type(estimate)](agreed, estimate)])


def _probabilities(agreed: NetworkDesign, estimate: Distributions) -> list[pl.Series]:
    """A chain has one site, and a field has a list for each of its own."""
    by_site = estimate.probabilities
    return [
        pl.Series("probabilities", np.ascontiguousarray(by_site[:, 0] if by_site.shape[1] == 1 else by_site))
    ]


def _readings(agreed: NetworkDesign, estimate: LogEstimate) -> list[pl.Series]:
    channels = cast(WatchedLog, agreed.design.process).channels

    def by_node(name: str, in_tolerances: Floats) -> pl.Series:
        # Rounded far below a count, so that 15.281 is not printed as 15.280999999999999.
        parts = channels.scales * _PARTS_OF_A_COUNT
        values = np.rint(in_tolerances * channels.tolerances * parts) / parts
        nodes = []
        for sensor, node in enumerate(agreed.node_names[: len(channels.counts)]):
            own = channels.of(sensor)
            columns = dict(zip(channels.names[own], values.T[own], strict=True))
            nodes.append(pl.DataFrame(columns).to_struct(node))
        return pl.DataFrame(nodes).to_struct(name)

    return [by_node("estimates", estimate.mean), by_node("sd", estimate.sd)]


_COLUMNS: dict[type, Callable[..., list[pl.Series]]] = {Distributions: _probabilities, LogEstimate: _readings}
