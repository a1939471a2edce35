"""What one 802.15.4 receiver makes of everything on the air.

As in ns-3's lr-wpan, a free receiver locks on to a frame, and later ones only interfere. Every transmission
counts, however far away. A large network has hundreds at a time, so these loops are compiled.

Each takes the `Air`, and the `count` of its rows that are in use.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsn_sim.arrays import Ints
from wsn_sim.compiling import compiled, inner
from wsn_sim.network.links import Strengths, received_mw
from wsn_sim.network.radios import oqpsk
from wsn_sim.network.radios.oqpsk import LOCK_SINR, TURNAROUND_TICKS

#: From the end of a frame, enough to know what the receiver was doing when it began.
MEMORY_TICKS = 2 * oqpsk.air_ticks(oqpsk.MAX_PAYLOAD_BYTES) + TURNAROUND_TICKS
# Interference this far below a frame is spread evenly over it, which saves cutting it into many stretches.
_FAINT = 1e-2
# No draw tells a smaller chance from none.
_HOPELESS = 1e-30

#: `latest_end` is of this row and all before it, so a search back in time knows where to stop.
TRANSMISSION = np.dtype([(name, np.int64) for name in ("start", "end", "sender", "latest_end")])
#: A transmission as one receiver meets it.
SIGNAL = np.dtype([("start", np.int64), ("end", np.int64), ("power_mw", float)])


class Air(NamedTuple):
    sent: NDArray[Any]  # of TRANSMISSION, in order of start
    signals: NDArray[Any]  # scratch, of as many SIGNALs
    places: Ints  # scratch, as many again
    strengths: Strengths
    noise_mw: float
    busy_mw: float  # from this power up, an assessment finds the channel busy

    @classmethod
    def with_room(cls, rows: int, strengths: Strengths, noise_mw: float, busy_mw: float) -> "Air":
        sent = np.zeros(rows, TRANSMISSION)
        return cls(sent, np.zeros(rows, SIGNAL), np.zeros(rows, np.int64), strengths, noise_mw, busy_mw)


@compiled
def insert(air: Air, count: int, place: int, start: int, end: int, sender: int) -> None:
    sent = air.sent
    for row in range(count, place, -1):
        sent[row] = sent[row - 1]
        sent[row].latest_end = max(sent[row].latest_end, end)
    sent[place].start = start
    sent[place].end = end
    sent[place].sender = sender
    sent[place].latest_end = max(sent[place - 1].latest_end, end) if place > 0 else end


@compiled
def is_busy(air: Air, count: int, listener: int, now: int) -> bool:
    """An assessment samples the energy at its end. A node that owes an ACK finds the channel busy."""
    total_mw = 0.0
    for row in range(count - 1, -1, -1):
        other = air.sent[row]
        if other.latest_end < now:
            break
        if other.end < now:
            continue
        if other.sender == listener:
            return True
        if other.start < now:
            total_mw += received_mw(air.strengths, other.sender, listener)
            if total_mw >= air.busy_mw:
                return True
    return False


@compiled
def survival(air: Air, count: int, start: int, end: int, sender: int, receiver: int) -> float:
    """The chance that the receiver got this frame, which has just ended."""
    place = count - 1
    while place > 0 and not _is_frame(air.sent[place], start, end, sender):
        if air.sent[place].sender == receiver and air.sent[place].start - TURNAROUND_TICKS < end:
            return 0.0  # it turned round to send
        place -= 1
    oldest = end - MEMORY_TICKS
    if sender == receiver or not _stands_out(air, place, receiver, oldest):
        return 0.0
    if not _is_free(air, place, receiver, oldest):
        return 0.0
    return _survival_of_bits(air, count, place, receiver)


@inner
def _is_frame(transmission: Any, start: int, end: int, sender: int) -> bool:
    return transmission.sender == sender and transmission.start == start and transmission.end == end


@inner
def _stands_out(air: Air, place: int, receiver: int, oldest: int) -> bool:
    """Whether a frame's first bit is strong enough to lock on to, beside what began from `oldest` on."""
    frame = air.sent[place]
    bearable_mw = received_mw(air.strengths, frame.sender, receiver) / LOCK_SINR - air.noise_mw
    for row in range(place - 1, -1, -1):
        other = air.sent[row]
        if bearable_mw <= 0 or other.latest_end <= frame.start or other.start < oldest:
            break
        if other.end > frame.start and other.sender != receiver:
            bearable_mw -= received_mw(air.strengths, other.sender, receiver)
    return bearable_mw > 0


@inner
def _is_free(air: Air, place: int, receiver: int, oldest: int) -> bool:
    """Whether the receiver was neither sending nor locked on to another frame, when this one began."""
    # An earlier frame held it only if it was free for that one. So go back through all that may have.
    found = 0
    horizon = air.sent[place].start
    for row in range(place - 1, -1, -1):
        other = air.sent[row]
        if other.latest_end + TURNAROUND_TICKS <= horizon or other.start < oldest:
            break
        if other.sender == receiver or (other.end > horizon and _stands_out(air, row, receiver, oldest)):
            air.places[found] = row
            found += 1
            horizon = other.start

    # Then replay them in order. Sending breaks a lock, and leaves the receiver deaf while it turns round.
    free_at = 0
    for entry in range(found - 1, -1, -1):
        other = air.sent[air.places[entry]]
        if other.sender == receiver:
            free_at = other.end + TURNAROUND_TICKS
        elif other.start >= free_at:
            free_at = other.end
    return air.sent[place].start >= free_at


@inner
def _survival_of_bits(air: Air, count: int, place: int, receiver: int) -> float:
    """The product, over stretches of constant interference, of the chance that no bit is wrong."""
    frame = air.sent[place]
    power_mw = received_mw(air.strengths, frame.sender, receiver)
    background_mw, strong = _sort_out_interference(air, count, place, receiver, _FAINT * power_mw)
    chance = 1.0
    since = frame.start
    while since < frame.end and chance > _HOPELESS:
        until = frame.end
        level_mw = background_mw
        for other in air.signals[:strong]:
            if other.start > since:
                until = min(until, other.start)
            elif other.end > since:
                until = min(until, other.end)
                level_mw += other.power_mw
        chance *= oqpsk.survival(power_mw / level_mw, until - since)
        since = until
    return chance


@inner
def _sort_out_interference(
    air: Air, count: int, place: int, receiver: int, faint_mw: float
) -> tuple[float, int]:
    """The frame's mean noise and faint interference, and how many stronger ones are now in `signals`."""
    frame = air.sent[place]
    faint_energy = 0.0
    strong = 0
    for row in range(count - 1, -1, -1):
        other = air.sent[row]
        if other.latest_end <= frame.start:
            break
        overlap_ticks = min(other.end, frame.end) - max(other.start, frame.start)
        if overlap_ticks <= 0 or row == place:
            continue
        power_mw = received_mw(air.strengths, other.sender, receiver)
        if power_mw < faint_mw:
            faint_energy += power_mw * overlap_ticks
        else:
            air.signals[strong].start = other.start
            air.signals[strong].end = other.end
            air.signals[strong].power_mw = power_mw
            strong += 1
    return air.noise_mw + faint_energy / (frame.end - frame.start), strong
