"""The link radio: each node has a first-in, first-out link of its own, and disturbs no other."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from wsn_sim.errors import InputError
from wsn_sim.network.boards import Board
from wsn_sim.network.fates import DELIVERED
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.load import Load
from wsn_sim.network.meter import Activity, Usage
from wsn_sim.network.radios.allowance import DAY_TICKS, Allowance, Credit
from wsn_sim.network.radios.base import LOSS_KEYS, REROUTED, Radio, Sending, network_keys
from wsn_sim.network.radios.delay_line import DelayLine
from wsn_sim.network.radios.services import service_for
from wsn_sim.network.site import Site
from wsn_sim.network.station import Station
from wsn_sim.network.timing import time_text
from wsn_sim.units import TICKS_PER_SECOND, ticks
from wsn_sim.wire import Frame

_MOST_REHEARSED_BATCHES = 8


class _RehearsedFrame(NamedTuple):
    ready: int
    epoch_start: int
    duration: int


class _Rehearsal(NamedTuple):
    latest_ticks: int  # from the start of a frame's epoch to its arrival
    most_waiting: int  # frames at one node


class LinkRadio(Radio):
    """With `payload_sizes`, a frame is padded with zeros to the next of them, and has no fragments."""

    title = "link radio"
    keys = LOSS_KEYS | network_keys("service bandwidth delay payload_sizes daily_frames frame_price")
    waits_first = False

    def __init__(self, site: Site) -> None:
        self._service = service = service_for(site.spec.network)
        super().__init__(site)
        byte_ticks = 8 * TICKS_PER_SECOND / Fraction(repr(float(service.bandwidth)))
        self._numerator, self._denominator = byte_ticks.as_integer_ratio()
        self.delay_ticks = ticks(service.delay)
        if service.payload_sizes:
            self.has_fixed_frames = self.pads_frames = True
            self.limit_bytes = [service.payload_sizes[-1]] * len(self.names)
        self._allowance = None
        if service.daily_frames is not None:
            self._allowance = Allowance("network.daily_frames", service.daily_frames, DAY_TICKS)
            self.longest_pause_ticks = DAY_TICKS

    def usual_board(self) -> Board:
        return self._service.board

    def frame_rule(self, node: int) -> str:
        return f"The link's payload sizes are {', '.join(map(str, self._service.payload_sizes))} bytes"

    def check_load(self, load: Load) -> None:
        if self.has_fixed_frames and any(len(frame.sizes) > 1 for own in load.frames for frame in own):
            raise InputError(
                f"A relay's frame does not fit. {self.frame_rule(0)}, and a message needs room "
                'for a roster too. Lower encoder.bits, or set network.relay = "forward".'
            )

    def _duration(self, size: int) -> int:
        # Rounded down, so that a frame that exactly fills the time to its deadline is on time.
        return self._service.air_bytes(size) * self._numerator // self._denominator

    def arrange(self, load: Load, jitter_ticks: int, now: int) -> None:
        """A relay waits until its children's longest frames can have come."""
        super().arrange(load, jitter_ticks, now)
        busy = load.busiest(lambda node, size: self._duration(size)).tolist()
        hold = self._hold_ticks
        for node in load.routes.order:
            if load.frames[node]:
                parent = load.routes.parents[node]
                hold[parent] = max(hold[parent], hold[node] + int(busy[node]) + self.delay_ticks)

    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        spacing = self._allowance.spacing_ticks(1) if self._allowance else 0
        return sum(max(self._duration(size), spacing) for size in sizes)

    def allowance_share(self, usage: Usage) -> float | None:
        return self._allowance.share_used(usage.frames, usage.billed_ticks) if self._allowance else None

    def shortfall(self, load: Load) -> str | None:
        if self._allowance:
            daily = load.mean(lambda node, size: 1) * DAY_TICKS / self.timing.period_ticks
            if round(daily.max(), 6) > self._allowance.amount:
                return (
                    f"{self.names[daily.argmax()]} needs {math.ceil(daily.max()):,} frames a day, and "
                    f"{self._allowance.rule} allows {self._allowance.amount}, so its queue will grow. "
                    "Raise network.batch, or send less."
                )
        rate = self.settings.bandwidth or f"{self._service.bandwidth:,g} bit/s"
        busy = load.mean(lambda node, size: self._duration(size))
        if busy.max() > self.timing.period_ticks:
            return (
                f"At {rate}, {self.names[busy.argmax()]} needs {time_text(busy.max())} to send an epoch's "
                f"frames, which is longer than the period, so its queue will grow."
            )
        latest, waiting = self._rehearse(load)
        if self.timing.misses_deadline(latest):
            delay = time_text(latest)
            return f"At {rate}, a frame may arrive {delay} after its epoch starts, past the deadline."
        if waiting > self.queue_frames:
            return f"{waiting} frames may wait at a node, and network.queue has room for {self.queue_frames}."
        return None

    def _rehearse(self, load: Load) -> _Rehearsal:
        """Queue a few batches of the load at each node in turn, by Lindley's recursion."""
        timing = self.timing
        forwards = self.settings.relay == "forward"
        batches = 1
        if max(load.routes.hops) > 1:
            batches = min(timing.deadline_ticks // timing.batch_ticks + 1, _MOST_REHEARSED_BATCHES)
        forwarded: list[list[_RehearsedFrame]] = [[] for _ in self.names]
        latest = most_waiting = 0
        for node in load.routes.order:
            wait = self._jitter_ticks if forwards else self._hold_ticks[node]
            frames = forwarded[node]
            for planned in load.frames[node]:
                duration = sum(map(self._duration, planned.sizes))
                for batch in range(batches):
                    epoch_start = batch * timing.batch_ticks + planned.turn * timing.period_ticks
                    frames.append(_RehearsedFrame(epoch_start + wait, epoch_start, duration))
            ends = [0]
            for frame in sorted(frames):
                most_waiting = max(most_waiting, len(ends) - bisect_right(ends, frame.ready))
                ends.append(max(ends[-1], frame.ready) + frame.duration)
                arrival = ends[-1] + self.delay_ticks
                latest = max(latest, arrival - frame.epoch_start)
                if forwards:
                    forwarded[load.routes.parents[node]].append(frame._replace(ready=arrival))
            frames.clear()
        return _Rehearsal(latest, most_waiting)

    def start(self, stations: Sequence[Station], hazards: Hazards) -> None:
        super().start(stations, hazards)
        self._sending = cache(self._sending_of)
        self._lines = [DelayLine(node, self.delay_ticks) for node in stations] if self.delay_ticks else []
        self._credits = [Credit(self._allowance) for _ in stations] if self._allowance else []

    def _sending_of(self, size: int) -> Activity:
        on_air = Activity.of_frame(self._duration(size), 8 * self._service.air_bytes(size))
        return on_air + self._handling(size) + Activity(paid=self._service.price(size))

    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        if self._credits:
            credit = self._credits[node.index]
            if (allowed_at := credit.wait_for(1, now)) > now:
                now = allowed_at
                yield node.sleep_until(now)
                if node.parent is not parent:
                    return REROUTED
            credit.spend(1, now)
        size = len(piece.data)
        sending = self._sending(size)
        if self.pads_frames:
            padded = piece.data.ljust(self._service.padded_bytes(size), b"\0")
            piece = Frame((), padded, piece.payload_bits, piece.stated, piece.limit_bytes)
        duration = sending.transmit_ticks
        end = now + duration
        node.meter.count_frame(sending, end, piece.payload_bits)
        if now > node.free_at or now == 0:
            node.meter.idle_ticks += self._wake_ticks
        node.free_at = end
        yield node.sleep_until(end)
        parent.meter.receive_ticks += duration
        fate = self._hazards.fate(node, parent, now, end)
        if fate != DELIVERED:
            return fate
        parent.meter.processor_c += self._frame_c
        if self._lines:
            line = self._lines[node.index]
            line.receiver = parent
            node.hand_over(line, piece, whole, end)
        else:
            node.hand_over(parent, piece, whole, end)
        return DELIVERED

    def close(self) -> list[Frame]:
        return [frame for line in self._lines for frame in line.frames()]
