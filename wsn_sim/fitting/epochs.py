"""From rows with times to epochs: the period, the gaps, and rows that fall together."""

from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.fitting.channels import Channel
from wsn_sim.fitting.log import Log
from wsn_sim.tables.table import listing
from wsn_sim.units import DAY_S

_MOST_TIES = 0.1  # share of rows
_LONGEST_GAP = 10**9  # periods; any fitted chain has forgotten its state long before


@dataclass(frozen=True)
class Epochs:
    """The epochs that hold a row. `steps` counts the periods to the next, and is 0 at a recording's end."""

    period_s: float
    of_row: Ints
    steps: Ints
    is_test: Bools

    def last(self, rows: Ints, codes: Ints) -> Ints:
        """Each epoch's latest code that is not -1."""
        known = codes >= 0
        epochs = self.of_row[rows[known]]
        is_last = np.diff(epochs, append=-1) != 0
        result = np.full(len(self.steps), -1)
        result[epochs[is_last]] = codes[known][is_last]
        return result

    def readings(self, channel: Channel) -> tuple[Floats, int]:
        """The channel's reading in each epoch, and how many epochs had several to average."""
        known = ~np.isnan(channel.values)
        epochs = self.of_row[channel.rows[known]]
        counts = np.bincount(epochs, minlength=len(self.steps))
        if channel.labels is None:
            sums = np.bincount(epochs, channel.values[known], len(self.steps))
            values = sums / np.maximum(counts, 1)
        else:
            values = self.last(channel.rows[known], channel.values[known].astype(int)).astype(float)
        values[counts == 0] = np.nan
        return values, int(np.count_nonzero(counts > 1))


def find_epochs(log: Log, channels: list[Channel], period_s: float | None, notes: list[str]) -> Epochs:
    # A part is a file's training rows, or its test rows. No epoch and no step joins two parts.
    part = 2 * log.recording + log.is_test
    is_new_part = np.diff(part) != 0
    # In a wide log every channel has the same rows.
    streams = {(channel.rows[0], len(channel.rows)): channel.rows for channel in channels}.values()
    intervals = np.concatenate([_training_intervals(log, part, rows) for rows in streams])
    if not len(intervals):
        clock = listing(log.time_columns) or "their order"
        cause = f"by {clock}, no node has training readings at two different times"
        raise InputError(f"{log.first.path}: {cause}. Check --time.")
    period_s = period_s or log.row_period_s
    if period_s is None and _has_coarse_times(log, channels):
        period_s, jumps = _within_ticks(log, part, _usual_period(intervals), notes)
    else:
        period_s = period_s or _usual_period(intervals)
        spacing = _training_intervals(log, part, np.arange(len(part)))
        close = spacing[spacing < period_s / 2]
        slack_s = float(np.median(close)) / 2 if len(close) else period_s / 100
        jumps = _jumps(log.seconds, is_new_part, period_s, slack_s)
    is_first = np.append(True, is_new_part | (jumps != 0))
    steps = np.append(np.where(is_new_part, 0, jumps)[is_first[1:]], 0)
    return Epochs(period_s, np.cumsum(is_first) - 1, steps, log.is_test[is_first])


def _has_coarse_times(log: Log, channels: list[Channel]) -> bool:
    """Whether a wide log often has different readings at one time, as when a spreadsheet drops seconds."""
    ties = np.flatnonzero((np.diff(log.seconds) == 0) & ~log.is_test[1:])
    if any(len(channel.rows) < len(log.seconds) for channel in channels):
        return False
    differ = np.any(
        [np.abs(channel.values[ties + 1] - channel.values[ties]) > 0 for channel in channels], axis=0
    )
    return bool(differ.sum() > _MOST_TIES * np.count_nonzero(~log.is_test))


def _within_ticks(log: Log, part: Ints, tick_s: float, notes: list[str]) -> tuple[float, Ints]:
    """The period and jumps of rows that share each tick of a coarse clock evenly."""
    if tick_s >= DAY_S:
        raise InputError(
            f"{log.first.path}: many rows share a date, and have no time of day. Give --time with both "
            "columns (and --time-format, if they are unusual), or --period '1 d' to average each day."
        )
    ticks = np.rint(np.diff(log.seconds) / tick_s)
    unbroken = ticks[(ticks <= 1) & (np.diff(part) == 0) & ~log.is_test[1:]]
    rows_a_tick = (len(unbroken) + 1) / (unbroken.sum() + 1)
    notes.append(
        f"Times are written to {tick_s:g} s only. Rows that share one were taken in the file's order."
    )
    jumps = np.clip(1 + np.rint((ticks - 1) * rows_a_tick), 1, _LONGEST_GAP).astype(int)
    return float(f"{tick_s / rows_a_tick:.3g}"), jumps


def _training_intervals(log: Log, part: Ints, rows: Ints) -> Floats:
    rows = rows[~log.is_test[rows]]
    intervals = np.diff(log.seconds[rows])
    return intervals[(np.diff(part[rows]) == 0) & (intervals > 0)]


def _usual_period(intervals: Floats) -> float:
    """
    >>> _usual_period(np.array([30, 31, 31, 30, 31, 900])), _usual_period(np.array([5, 10, 10, 5, 15, 10]))
    (30.6, 5.0)
    """
    short, usual = np.quantile(intervals, [0.1, 0.5], method="lower")
    multiples = intervals / short
    if usual > 1.5 * short and np.mean(np.abs(multiples - np.rint(multiples)) < 0.15) > 0.8:
        usual = short  # most rows were lost, and left gaps of whole periods
    mean = intervals[np.abs(intervals - usual) < usual / 2].mean()
    return float(f"{usual:.5g}" if abs(mean - usual) < 1e-3 * usual else f"{mean:.3g}")


def _jumps(seconds: Floats, is_new_part: Bools, period_s: float, slack_s: float) -> Ints:
    """Whole periods from each row's epoch to the next row's.

    Rows less than half a period apart form a run, which is cut into periods from its first row. Every run
    sets the phase afresh, so a logger's drifting clock makes no false gaps.
    """
    starts_run = np.append(True, is_new_part | (np.diff(seconds) > period_s / 2))
    run_start = seconds[starts_run][np.cumsum(starts_run) - 1]
    epoch_start = run_start + period_s * np.floor((seconds - run_start + slack_s) / period_s)
    jumps = np.rint(np.diff(epoch_start) / period_s)
    return np.clip(jumps, starts_run[1:], _LONGEST_GAP).astype(int)
