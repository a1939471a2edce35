"""Logs with no time column. Rows are a fixed time apart: in the file's order, or by each node's count."""

import re

import numpy as np
import polars as pl

from wsn_sim.arrays import Floats
from wsn_sim.fitting.request import Request
from wsn_sim.tables.numbers import NumberReader
from wsn_sim.tables.table import Table
from wsn_sim.tables.text import fold
from wsn_sim.tables.times import Times

NODE_HEADING = re.compile(r"(?:node|sensor|mote|device|receiver|entity)[ _-]?(?:id|name)?")
_LEAST_SINGLE_STEPS = 0.5  # the rest may skip numbers, where rows were lost


def counter_columns(table: Table, request: Request) -> list[str]:
    """In a long log, the column that numbers each node's rows, if there is one."""
    ids = [table.column(name) for name in request.long]
    ids = ids or [name for name in table.columns if NODE_HEADING.fullmatch(fold(name))]
    if not ids:
        return []
    nodes = pl.DataFrame({str(place): table.text(name) for place, name in enumerate(ids)})
    for name in table.columns:
        counts = table.text(name).cast(pl.Float64, strict=False)
        # A number that no two nodes share counts the file's rows, and says nothing of when they were taken.
        if name in ids or counts.has_nulls() or counts.is_unique().all():
            continue
        by_node = nodes.with_columns(count=counts).select(pl.col("count").diff().over(nodes.columns))
        steps = by_node["count"].drop_nulls().to_numpy()
        if len(steps) and steps.min() >= 1 and np.mean(steps == 1) >= _LEAST_SINGLE_STEPS:
            return [name]
    return []


def row_period_s(request: Request) -> float:
    return request.row_period_s or request.period_s or 1.0


def counted_times(table: Table, counters: list[str], request: Request) -> Times:
    step_s = row_period_s(request)
    counts: Floats = np.arange(table.height, dtype=float)
    if counters:
        counts = NumberReader(table).read(counters[0])
    return Times(counts * step_s, unit_s=step_s)


def assumptions(counters: list[str], request: Request) -> list[str]:
    notes = ["No time column was found: rows are taken in order, with no gaps."]
    if counters:
        notes = [f"No time column was found: rows with the same {counters[0]!r} are taken as of one time."]
    if request.row_period is None and request.period is None:
        notes.append("The period was set to 1 s. Give the real one with --period: rates and energy need it.")
    elif request.row_period is None:
        notes.append(
            f"Each row was taken to last the period, {request.period}. If rows are closer together, give "
            "their spacing as --row-period, and they will be averaged into periods."
        )
    return notes
