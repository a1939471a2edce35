"""Uplinks in, and an estimate out as each epoch's deadline passes."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.exporting.folder import SUMMARY_FILE
from wsn_sim.folders import Folder, file_hash, read_json
from wsn_sim.live.devices import Cadence, Device, Placed
from wsn_sim.live.estimates import estimates_table
from wsn_sim.live.names import Names
from wsn_sim.live.payloads import read_payloads
from wsn_sim.live.state import Progress, claim_state, read_state, write_state
from wsn_sim.live.timeline import CLOCK_ERROR_NS, Limits, Timeline
from wsn_sim.live.uplinks import Reason, Uplink, given_time_ns, nanoseconds, parse, time_text
from wsn_sim.server import NetworkDesign, Server
from wsn_sim.simulation.results import DESIGN_FILE
from wsn_sim.watcher import Watcher
from wsn_sim.wire import FRAME_COUNTS, NO_COUNTER

Tables = Iterator[pl.DataFrame]

_BLOCK_NUMBERS = 2**18  # of evidence in the epochs that are answered together
_LAST_WITNESSES = 2  # at the end of the input, no more can come
_EXCERPT_BYTES = 100


class LiveServer:
    """The server for a folder that `export` wrote. Each estimate is a dictionary, as `serve` prints it.

    `start` is when epoch 0 starts, `state` a file for `save` that is read if it exists, and `devices` gives
    the node for any device that is not named after it.
    """

    def __init__(
        self,
        folder: Folder,
        start: datetime | str | None = None,
        state: str | os.PathLike[str] | None = None,
        devices: Mapping[str, str] | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        if not Path(folder, SUMMARY_FILE).is_file():
            raise InputError(f"{folder} has no {SUMMARY_FILE}. Name a folder that `wsn-sim export` wrote.")
        self._port = read_json(Path(folder, SUMMARY_FILE))["port"]
        self._agreed = NetworkDesign.load(Path(folder, DESIGN_FILE))
        self._period_ns = self._agreed.frame_format.period_ticks
        self._names = Names(self._agreed, devices or {})
        self._cadences = [
            Cadence.of(self._agreed, sensor) for sensor in range(len(self._agreed.design.schemes))
        ]
        self._limits = Limits.of(self._agreed)
        self._watcher = watcher or Watcher()
        self._server = Server(self._agreed)
        self._state_path = None if state is None else Path(state)
        self._state_lock = None if state is None else claim_state(Path(state))
        self.progress = self._first_progress(file_hash(Path(folder, DESIGN_FILE)), start)

    def receive(self, *uplinks: bytes | str) -> list[dict[str, Any]]:
        """Take each uplink's JSON. Returns the estimates whose deadlines passed before the latest."""
        lines = (each.encode(errors="replace") if isinstance(each, str) else each for each in uplinks)
        return _rows(chain(self.queue_lines(lines), self.release()))

    def advance(self, time: datetime | str) -> list[dict[str, Any]]:
        """Let time pass with no uplink. Returns the estimates whose deadlines passed."""
        time_ns = given_time_ns(time)
        if time_ns - (self.progress.timeline.latest_ns or time_ns) > self._limits.gap_ns:
            raise InputError(f"{time} is too long after the last uplink for every epoch to be answered.")
        return _rows(self.release_until(time_ns))

    def finish(self) -> list[dict[str, Any]]:
        """At the end of the uplinks: the remaining estimates, up to the last uplink's epoch."""
        return _rows(chain(self.release_all(), self.answer_the_rest()))

    def save(self) -> None:
        """Write the state file, if there is one."""
        if self._state_path is not None:
            write_state(self._state_path, self.progress, self._server)

    @property
    def has_state_file(self) -> bool:
        return self._state_path is not None

    @property
    def passed_over(self) -> dict[str, int]:
        """How many lines were not used, for each reason."""
        return {str(reason): count for reason, count in self.progress.passed_over.items()}

    # The same steps for many uplinks at once. Each gives tables of estimates, and runs as they are taken.

    def queue_lines(self, lines: Iterable[bytes], now_ns: int | None = None) -> Tables:
        """`now_ns` is this machine's time, where the lines may be live."""
        timeline = self.progress.timeline
        for line in lines:
            if (uplink := self._uplink_in(line)) is None:
                continue
            if timeline.is_step(uplink.time_ns, self._limits, now_ns):
                if timeline.doubted:
                    self._dismiss_doubted()
                timeline.believe(uplink.time_ns)
                self.progress.queue.append(uplink)
                continue
            if not timeline.agrees(uplink.time_ns, self._limits):
                self._dismiss_doubted()
            timeline.doubted.append(uplink)
            if timeline.has_witnesses():
                yield from self._leap(now_ns)

    def is_near(self, time_ns: int) -> bool:
        """Whether a time is a believable one for the next uplink."""
        return self.progress.timeline.is_step(time_ns, self._limits)

    def release(self, keep: int = 0) -> Tables:
        """Hear the queued uplinks in order of time, but for the `keep` latest: others may precede them."""
        queue = sorted(self.progress.queue, key=attrgetter("time_ns"))
        count = max(len(queue) - keep, 0)
        self.progress.queue = queue[count:]
        if count > 0:
            self._hear(queue[:count])
        yield from self._answer(self._epochs_due())

    def release_until(self, time_ns: int) -> Tables:
        """Hear the uplinks up to a time, and move the clock there."""
        progress = self.progress
        yield from self.release(keep=sum(uplink.time_ns > time_ns for uplink in progress.queue))
        if progress.start_ns is not None:
            progress.timeline.reach(time_ns)
            progress.clock_ticks = max(progress.clock_ticks, self._ticks(time_ns))
            yield from self._answer(self._epochs_due())

    def release_all(self) -> Tables:
        """At the end of the input."""
        timeline = self.progress.timeline
        if timeline.has_witnesses(_LAST_WITNESSES) and 0 < timeline.leap_ns() <= self._limits.gap_ns:
            yield from self._leap()
        self._dismiss_doubted()
        yield from self.release()

    def answer_the_rest(self) -> Tables:
        """The epochs up to the last uplink's, without waiting for their deadlines."""
        return self._answer(self.progress.newest_epoch + 1)

    def _first_progress(self, design_hash: str, start: datetime | str | None) -> Progress:
        start_ns = None if start is None else given_time_ns(start)
        if self._state_path is None or not self._state_path.exists() or self._state_path.stat().st_size == 0:
            devices = [Device() for _ in self._cadences]
            return Progress(design_hash, start_ns, start is not None, devices, Timeline(start_ns))
        progress = read_state(self._state_path, design_hash, self._server)
        if start_ns not in (None, progress.start_ns):
            raise InputError(f"{self._state_path} was begun with another start. Leave the start out.")
        return progress

    def _uplink_in(self, line: bytes) -> Uplink | None:
        event = parse(line)
        if isinstance(event, Reason):
            if line.strip():
                self._pass_over(event, line[:_EXCERPT_BYTES])
            return None
        sensor = self._names.sensor_of(event.device)
        if sensor is None:
            self._pass_over(Reason.UNKNOWN_DEVICE, event.device[:_EXCERPT_BYTES])
            return None
        time_ns = nanoseconds(event.time)
        if event.port != self._port:
            if self.is_near(time_ns):
                self.progress.devices[sensor].spent_elsewhere(time_ns, event.counter)
            self._pass_over(Reason.OTHER_PORT, f"{event.device} on port {event.port}, not {self._port}")
            return None
        return Uplink(sensor, time_ns, event.counter, event.payload)

    def _pass_over(self, reason: Reason, example: bytes | str) -> None:
        """Says so for the first, the tenth, the hundredth and so on."""
        self.progress.passed_over[reason] += 1
        count = self.progress.passed_over[reason]
        if str(count).rstrip("0") == "1":
            self._watcher.note(f"Passed over ({reason}; {count:,} so far): {example!r}")

    def _pass_over_uplinks(self, reason: Reason, uplinks: Iterable[Uplink]) -> None:
        for uplink in uplinks:
            name = self._agreed.node_names[uplink.sensor]
            self._pass_over(reason, f"frame {uplink.counter} of {name}, at {time_text(uplink.time_ns)}")

    def _dismiss_doubted(self) -> None:
        self._pass_over_uplinks(Reason.WILD_TIME, self.progress.timeline.take_doubted())

    def _leap(self, now_ns: int | None = None) -> Tables:
        """Act on a leap in time that enough uplinks agree on."""
        progress = self.progress
        timeline = progress.timeline
        leap_ns = timeline.leap_ns()
        witnesses = timeline.take_doubted()
        time_ns = min(uplink.time_ns for uplink in witnesses)
        if progress.is_start_given and time_ns < (progress.start_ns or 0):
            self._pass_over_uplinks(Reason.BEFORE_START, witnesses)
            return
        # Uplinks of a time that the server has been through are repeats, unless it is the present time.
        was_served = (
            leap_ns < 0 and progress.used > len(witnesses) and self._ticks(time_ns) >= -self._limits.step_ns
        )
        is_present = now_ns is not None and abs(witnesses[-1].time_ns - now_ns) <= CLOCK_ERROR_NS
        if was_served and not is_present:
            self._pass_over_uplinks(Reason.TOO_OLD, witnesses)
            return
        if not 0 < leap_ns <= self._limits.gap_ns:
            yield from self._start_afresh(time_ns, outvoted=timeline.believed < len(witnesses))
        for uplink in witnesses:
            timeline.believe(uplink.time_ns)
        progress.queue += witnesses

    def _start_afresh(self, time_ns: int, outvoted: bool) -> Tables:
        progress = self.progress
        if outvoted:
            self._pass_over_uplinks(Reason.WILD_TIME, progress.queue)
            progress.queue = []
        else:
            yield from self.release()
            yield from self.answer_the_rest()
        self._watcher.note(f"The time has leapt to {time_text(time_ns)}. The server starts afresh there.")
        if (
            progress.start_ns is None
            or time_ns < progress.start_ns
            or (outvoted and not progress.is_start_given)
        ):
            progress.start_ns = None
            progress.first_epoch = 0
        else:
            progress.first_epoch = (time_ns - progress.start_ns) // self._period_ns
        self._server = Server(self._agreed)
        progress.devices = [Device(shift=-progress.first_epoch) for _ in progress.devices]
        progress.answered = 0
        progress.clock_ticks = 0
        progress.newest_epoch = -1
        progress.timeline.latest_ns = time_ns
        progress.timeline.believed = 0

    def _hear(self, uplinks: list[Uplink]) -> None:
        progress = self.progress
        payloads = read_payloads(self._agreed, uplinks)
        epochs, numbers, arrived_ticks = np.zeros((3, len(uplinks)), np.int64)
        is_used = np.zeros(len(uplinks), bool)
        columns = zip(uplinks, payloads.is_ours.tolist(), payloads.labels.tolist(), strict=True)
        for row, (uplink, is_ours, label) in enumerate(columns):
            placed = self._place(uplink, label) if is_ours else Reason.NOT_OURS
            if isinstance(placed, Reason):
                self._pass_over_uplinks(placed, [uplink])
                continue
            # An uplink that comes after later ones is known only from now on.
            progress.clock_ticks = max(progress.clock_ticks, self._ticks(uplink.time_ns))
            arrived_ticks[row] = progress.clock_ticks
            epochs[row] = placed.epoch
            numbers[row] = placed.number
            is_used[row] = True
        if not is_used.any():
            return
        is_counted = self._agreed.frame_format.records.counted
        counters = numbers % FRAME_COUNTS if is_counted else np.full(len(numbers), NO_COUNTER)
        self._server.hear(payloads.heard(is_used, epochs, counters, arrived_ticks))
        progress.used += int(is_used.sum())
        progress.newest_epoch = max(
            progress.newest_epoch, int(epochs.max()), progress.clock_ticks // self._period_ns
        )

    def _place(self, uplink: Uplink, label: int) -> Placed | Reason:
        if self.progress.start_ns is None:
            self.progress.start_ns = uplink.time_ns
        ticks = self._ticks(uplink.time_ns)
        if 2 * ticks < -self._period_ns:
            return Reason.BEFORE_START
        return self.progress.devices[uplink.sensor].place(uplink, label, ticks, self._cadences[uplink.sensor])

    def _ticks(self, time_ns: int) -> int:
        """From the start of the `Server`'s epoch 0."""
        return time_ns - (self.progress.start_ns or 0) - self.progress.first_epoch * self._period_ns

    def _epochs_due(self) -> int:
        """How many deadlines are before the clock. An uplink at the very deadline is still in time."""
        return -((self._agreed.deadline_ticks - self.progress.clock_ticks) // self._period_ns)

    def _answer(self, end: int) -> Tables:
        progress = self.progress
        block = max(_BLOCK_NUMBERS // self._agreed.design.process.epoch_numbers, 1)
        while progress.answered < end:
            count = min(end - progress.answered, block)
            epochs = progress.first_epoch + progress.answered + np.arange(count)
            estimate = self._server.answer(count).estimate
            progress.answered += count
            yield estimates_table(
                self._agreed, estimate, epochs, (progress.start_ns or 0) + epochs * self._period_ns
            )


def _rows(tables: Iterable[pl.DataFrame]) -> list[dict[str, Any]]:
    return [row for table in tables for row in table.to_dicts()]
