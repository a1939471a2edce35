"""k7 traces: directed links whose measured quality changes over time."""

import csv
import gzip
import json
import math
import zlib
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from wsn_sim.errors import InputError
from wsn_sim.units import ticks

# Rows of one sender that follow each other within this time, to different receivers, are one measurement.
BURST_GAP_S = 600
_COLUMNS = ("datetime", "src", "dst", "channel", "mean_rssi", "pdr")


class Measurement(NamedTuple):
    delivery: float
    rssi_dbm: float


class _Row(NamedTuple):
    time_s: float
    sender: str
    receiver: str
    channel: int | None
    measurement: Measurement


@dataclass(frozen=True)
class LinkTrace:
    """For each sender, when its bursts start and who heard each. A receiver absent from a burst is dead."""

    names: list[str]
    burst_ticks: list[list[int]]
    bursts: list[list[dict[int, Measurement]]]
    last_tick: int

    def heard(self, sender: int, tick: int) -> dict[int, Measurement]:
        """The latest burst. The first also stands for the time before it."""
        return self.bursts[sender][max(bisect_right(self.burst_ticks[sender], tick) - 1, 0)]

    @property
    def change_ticks(self) -> set[int]:
        """When some link changes, after the start of the run."""
        return {tick for starts in self.burst_ticks for tick in starts[1:] if tick > 0}

    def reordered(self, order: list[int]) -> "LinkTrace":
        place = {old: new for new, old in enumerate(order)}
        return LinkTrace(
            [self.names[old] for old in order],
            [self.burst_ticks[old] for old in order],
            [[{place[r]: m for r, m in burst.items()} for burst in self.bursts[old]] for old in order],
            self.last_tick,
        )


def is_trace(path: Path) -> bool:
    return path.name.lower().endswith((".k7", ".k7.gz"))


def read_trace(path: Path, channel: int | None, start_s: float) -> LinkTrace:
    rows = sorted(_rows(path), key=lambda row: row.time_s)
    if not rows:
        raise InputError(f"{path}: the trace has no rows.")
    channels: dict[int, float] = defaultdict(float)
    for row in rows:
        if row.channel is not None:
            channels[row.channel] += row.measurement.delivery
    if channel is None:
        channel = max(channels, key=channels.__getitem__, default=None)
    elif channel not in channels and all(row.channel is not None for row in rows):
        known = ", ".join(map(str, sorted(channels)))
        raise InputError(f"network.trace_channel: {path} has no channel {channel}. It has {known}.")
    # By length first, so that "2" comes before "10".
    names = sorted({name for row in rows for name in row[1:3]}, key=lambda name: (len(name), name))
    index = {name: i for i, name in enumerate(names)}
    origin_s = rows[0].time_s + start_s
    burst_ticks: list[list[int]] = [[] for _ in names]
    bursts: list[list[dict[int, Measurement]]] = [[] for _ in names]
    last_row_s: dict[int, float] = defaultdict(lambda: -math.inf)
    for row in rows:
        if row.channel in (channel, None):
            sender, receiver = index[row.sender], index[row.receiver]
            if row.time_s - last_row_s[sender] > BURST_GAP_S or receiver in bursts[sender][-1]:
                burst_ticks[sender].append(ticks(row.time_s - origin_s))
                bursts[sender].append({})
            bursts[sender][-1][receiver] = row.measurement
            last_row_s[sender] = row.time_s
    return LinkTrace(names, burst_ticks, [each or [{}] for each in bursts], ticks(rows[-1].time_s - origin_s))


def _rows(path: Path) -> list[_Row]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            lines = file.read().splitlines()
        json.loads(lines[0] if lines else "")
    except json.JSONDecodeError:
        raise InputError(f"{path}, line 1: a k7 trace starts with a line of JSON.") from None
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise InputError(f"{path}: cannot read the trace: {error}") from None
    table = csv.reader(lines[1:], skipinitialspace=True)
    header = next(table, [])
    if absent := [name for name in _COLUMNS if name not in header]:
        raise InputError(f"{path}, line 2: the header lacks {', '.join(absent)}.")
    columns = [header.index(name) for name in _COLUMNS]
    rows = []
    for line, cells in enumerate(table, start=3):
        try:
            if any(cells):
                rows.append(_row(*(cells[column] for column in columns)))
        except (ValueError, IndexError) as error:
            cause = "the row has too few cells" if isinstance(error, IndexError) else error
            raise InputError(f"{path}, line {line}: {cause}.") from None
    return rows


def _row(time: str, sender: str, receiver: str, channel: str, rssi: str, delivery: str) -> _Row:
    if not 0 <= float(delivery) <= 1:
        raise ValueError(f"pdr must be between 0 and 1, and {delivery} is not")
    if not (sender and receiver):
        raise ValueError("src and dst must each name a node")
    measurement = Measurement(float(delivery), float(rssi) if float(delivery) else -200.0)
    if not -200 <= measurement.rssi_dbm <= 50:
        raise ValueError(f"{rssi} is not a received power in dBm")
    # Read as if in UTC, so that the reader's own daylight saving never moves a row.
    moment = datetime.fromisoformat(time).replace(tzinfo=None)
    time_s = (moment - datetime(2000, 1, 1)).total_seconds()
    return _Row(time_s, sender, receiver, int(channel) if channel else None, measurement)
