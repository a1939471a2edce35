"""The k7 file format (github.com/keomabrun/k7): a line of JSON, and then a CSV table of link measurements."""

import csv
import gzip
import json
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from wsn_sim.errors import InputError

_COLUMNS = ("datetime", "src", "dst", "channel", "mean_rssi", "pdr")
# For a link whose power was not recorded: one that a receiver hears, and finds the channel busy at.
_USUAL_RSSI_DBM = -80.0
_NOT_RECORDED = ("", "none", "nan", "na", "n/a")
# Rows that name no node stand for a link between every pair.
_MOST_UNNAMED_NODES = 500


class Measurement(NamedTuple):
    delivery: float
    rssi_dbm: float


DEAD_LINK = Measurement(delivery=0.0, rssi_dbm=-200.0)


class Row(NamedTuple):
    time_s: float
    sender: str  # empty for a mean over senders
    receiver: str
    channel: int | None
    measurement: Measurement


def read_k7(path: Path) -> tuple[list[str], list[Row]]:
    """The names of the nodes, and the rows in order of time."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            lines = file.read().splitlines()
        about = json.loads(lines[0] if lines else "")
    except json.JSONDecodeError:
        raise InputError(f"{path}, line 1: a k7 trace starts with a line of JSON.") from None
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise InputError(f"{path}: cannot read the trace: {error}") from None
    rows = sorted(_rows(path, lines[1:]), key=lambda row: row.time_s)
    if not rows:
        raise InputError(f"{path}: the trace has no rows.")

    names = {name for row in rows for name in (row.sender, row.receiver) if name}
    if not any(row.sender and row.receiver for row in rows):
        count = about.get("node_count") if isinstance(about, dict) else None
        if not isinstance(count, int) or count > _MOST_UNNAMED_NODES:
            raise InputError(
                f"{path}: no row names both ends of a link, so line 1 needs a node_count of up to "
                f"{_MOST_UNNAMED_NODES}."
            )
        unnamed = [str(number) for number in range(count) if str(number) not in names]
        names.update(unnamed[: max(count - len(names), 0)])
    # By length first, so that "2" comes before "10".
    return sorted(names, key=lambda name: (len(name), name)), rows


def _rows(path: Path, lines: list[str]) -> list[Row]:
    table = csv.reader(lines, skipinitialspace=True)
    header = [name.strip().lower() for name in next(table, [])]
    if absent := [name for name in _COLUMNS if name not in header]:
        raise InputError(f"{path}, line 2: the header lacks {', '.join(absent)}. Commas must separate them.")
    columns = [header.index(name) for name in _COLUMNS]
    rows = []
    for line, cells in enumerate(table, start=3):
        try:
            if any(cells):
                rows.append(_row(*(cells[column].strip() for column in columns)))
        except (ValueError, IndexError) as error:
            cause = "the row has too few cells" if isinstance(error, IndexError) else error
            raise InputError(f"{path}, line {line}: {cause}.") from None
    return rows


def _row(time: str, sender: str, receiver: str, channel: str, rssi: str, delivery: str) -> Row:
    pdr = _number("pdr", delivery)
    if not 0 <= pdr <= 1:
        raise ValueError(f"pdr must be between 0 and 1, and {delivery} is not")
    measurement = DEAD_LINK
    if pdr > 0:
        rssi_dbm = _USUAL_RSSI_DBM if rssi.lower() in _NOT_RECORDED else _number("mean_rssi", rssi)
        measurement = Measurement(pdr, rssi_dbm)
    if not -200 <= measurement.rssi_dbm <= 50:
        raise ValueError(f"{rssi} is not a received power in dBm")
    return Row(_time_s(time), _name(sender), _name(receiver), _channel(channel), measurement)


def _number(column: str, cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise ValueError(f"{column} should be a number, and {cell!r} is not") from None


def _name(cell: str) -> str:
    """pandas writes 7 as 7.0 in a column that has empty cells."""
    whole = cell.removesuffix(".0")
    return whole if whole.isdecimal() else cell


def _channel(cell: str) -> int | None:
    if cell and not _name(cell).isdecimal():
        raise ValueError(f"channel should be a whole number or empty, and {cell!r} is not")
    return int(_name(cell)) if cell else None


def _time_s(cell: str) -> float:
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        raise ValueError(f"datetime should be written as 2018-01-31T16:30:00, and {cell!r} is not") from None
    # With no zone it is read as UTC, so that the reader's own daylight saving never moves a row.
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(2000, 1, 1, tzinfo=UTC)).total_seconds()
