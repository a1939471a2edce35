"""The loops of `wsn-sim serve`. Estimates are printed before the state is saved, so a kill loses none."""

import queue
import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from io import FileIO
from typing import BinaryIO, NamedTuple

import polars as pl

from wsn_sim.errors import InputError
from wsn_sim.live.lines import LineReader
from wsn_sim.live.live_server import LiveServer
from wsn_sim.live.sources import Delivery, Inbox, Subscription, follow_pipe
from wsn_sim.live.timeline import CLOCK_ERROR_NS
from wsn_sim.live.uplinks import Reason
from wsn_sim.watcher import Watcher

_SORTED_UPLINKS = 1024  # a line may be this many lines out of its place in time
_SAVE_EVERY_S = 1.0
_TICK_S = 0.5  # live uplinks are put in order for this long, and an estimate waits as long for stragglers
_MOST_DELIVERIES = 4096  # taken together


def serve(
    live: LiveServer,
    out: BinaryIO,
    watcher: Watcher,
    input: str | None = None,
    mqtt: str | None = None,
    topic: str | None = None,
) -> None:
    """From a broker, a file or standard input."""
    if (mqtt is None) != (topic is None):
        raise InputError("--mqtt and --topic go together.")
    live.save()  # a state file that cannot be written should be found now
    if mqtt is not None and topic is not None:
        session = live.progress.client_id if live.has_state_file else None
        with closing(Subscription(mqtt, topic, session, watcher)) as subscription:
            serve_inbox(live, subscription.inbox, out)
        return
    # Unbuffered, since a buffer's lock that a waiting thread holds would keep the program from ending.
    with FileIO(sys.stdin.fileno() if input in (None, "-") else input) as stream:
        if stream.seekable():
            serve_file(live, stream, out)
        else:
            serve_inbox(live, follow_pipe(stream), out)


def tally(live: LiveServer) -> str:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in live.passed_over.items())
    restarts = sum(device.restarts for device in live.progress.devices)
    used = live.progress.used
    counts = f"Uplinks used: {used:,}. Node restarts: {restarts:,}. Passed over: {reasons or 'none'}."
    if used == 0 and Reason.NOT_JSON in live.progress.passed_over:
        return f"{counts} Each uplink must be on a line of its own: `jq -c '.[]'` does that to a JSON array."
    return counts


def serve_file(live: LiveServer, file: FileIO, out: BinaryIO) -> None:
    """Time is the uplinks' own."""
    reader = LineReader(file)
    reader.resume(live.progress.bookmark)
    saved_at = time.monotonic()
    for lines in reader:
        _print(live.queue_lines(lines), out)
        _print(live.release(keep=_SORTED_UPLINKS), out)
        live.progress.bookmark = reader.bookmark
        if time.monotonic() - saved_at > _SAVE_EVERY_S:
            live.save()
            saved_at = time.monotonic()
    _finish(live, out)


def serve_inbox(live: LiveServer, inbox: Inbox, out: BinaryIO) -> None:
    """Time is the latest uplink's, and runs on from there by this machine's clock while none comes."""
    progress = live.progress
    clock = _Clock(live)
    settled_ns = None  # the time at the last tick. Whatever was sent before it has had a tick to come
    ticked_at = time.monotonic()
    saved = None
    while True:
        deliveries, has_ended = _take(inbox, timeout_s=max(ticked_at + _TICK_S - time.monotonic(), 0))
        lines = (line for delivery in deliveries for line in delivery.lines)
        believed = progress.timeline.believed
        _print(live.queue_lines(lines, time.time_ns()), out)
        if has_ended:
            _finish(live, out)
            return
        if len(progress.queue) > 4 * _SORTED_UPLINKS:
            _print(live.release(keep=_SORTED_UPLINKS), out)
        if progress.timeline.believed != believed:
            clock.set(max(uplink.time_ns for uplink in progress.queue))

        is_tick = time.monotonic() - ticked_at >= _TICK_S
        if is_tick:
            if settled_ns is not None and live.is_near(settled_ns):
                _print(live.release_until(settled_ns), out)
            settled_ns = clock.now_ns(is_idle=inbox.empty())
            ticked_at = time.monotonic()

        acknowledgements = [delivery.acknowledge for delivery in deliveries if delivery.acknowledge]
        reached = progress.timeline.believed, progress.answered
        if acknowledgements or (is_tick and reached != saved):
            live.save()
            saved = reached
        for acknowledge in acknowledgements:
            acknowledge()


class _Setting(NamedTuple):
    time_ns: int  # the network's
    at_ns: int  # this machine's monotonic time


class _Clock:
    """It goes by the later of its last two settings, so neither one stale uplink nor an early one lasts."""

    def __init__(self, live: LiveServer) -> None:
        self._live = live
        self._settings: deque[_Setting] = deque(maxlen=2)
        # A start or a saved time that is long past may be that of a recording, so it waits for an uplink.
        if (live.progress.timeline.latest_ns or 0) > time.time_ns() - CLOCK_ERROR_NS:
            self.set(time.time_ns())

    def set(self, time_ns: int) -> None:
        self._settings.append(_Setting(time_ns, time.monotonic_ns()))

    def now_ns(self, is_idle: bool) -> int | None:
        """While uplinks are waiting to be read, the time that has passed is only the server's own work."""
        now_ns = time.monotonic_ns()
        times = [setting.time_ns + is_idle * (now_ns - setting.at_ns) for setting in self._settings]
        return max(filter(self._live.is_near, times), default=None)


def _take(inbox: Inbox, timeout_s: float) -> tuple[list[Delivery], bool]:
    """What has come, after waiting for the first; and whether the input has ended."""
    deliveries: list[Delivery] = []
    with suppress(queue.Empty):
        while len(deliveries) < min(_MOST_DELIVERIES, inbox.maxsize):
            item = inbox.get(block=not deliveries, timeout=timeout_s)
            if isinstance(item, Exception):
                raise item
            if item is None:
                return deliveries, True
            deliveries.append(item)
    return deliveries, False


def _finish(live: LiveServer, out: BinaryIO) -> None:
    """The last epochs are answered early, so they are left out of the state: more uplinks may yet follow."""
    _print(live.release_all(), out)
    live.save()
    _print(live.answer_the_rest(), out)


def _print(tables: Iterable[pl.DataFrame], out: BinaryIO) -> None:
    for table in tables:
        out.write(table.write_ndjson().encode())
        out.flush()
