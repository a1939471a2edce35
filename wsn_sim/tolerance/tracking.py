"""The server's end for one node: from the messages that arrived to what is known of each epoch.

An epoch is answered at its deadline, from the messages that had arrived by then. Of those, the *current* one
is the last that starts no later than the epoch. Either it tells of the epoch, or its forecast does, and the
node's silence vouches for that. The silence is in doubt once a later message shows a gap in the counters, or
once the current one's promise is broken.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bytes, Floats, Ints, kernel_input
from wsn_sim.compiling import compiled
from wsn_sim.tolerance.counts import MISSING
from wsn_sim.tolerance.forecast import forecast_at
from wsn_sim.tolerance.messages import Header, Reading, read_body, read_header
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import CHANNEL, FORECAST, PATH, NodeDesign, Record, Records

# The columns of what is known of a channel in an epoch. All zeros means nothing.
VALUE = 0  # in counts
TRUST = 1  # the chance that no message is known to be missing that would have replaced the value
MARGIN = 2  # in counts: if none is missing at all, the reading is at most this far from the value
SILENCE = 3  # epochs since the last that a message told of
LOSS = 4  # the share of the node's messages that were lost so far
ANCHOR = 5  # in counts: the last value that was sure
ANCHOR_AGE = 6  # epochs since then, plus one; 0 if there has been none
KNOWN_COLUMNS = 7

_LOSS_MEMORY = 0.995  # a message's weight in the loss rate, after each later one

_TRACK = np.dtype(
    [
        ("has_message", "?"),
        ("has_snapshot", "?"),
        ("first", "i8"),  # epochs that the current message tells of
        ("last", "i8"),
        ("promise", "i8"),
        ("counter", "i8"),
        ("lost", "f8"),
        ("heard", "f8"),
    ],
    align=True,
)
_ANCHOR = np.dtype([("is_set", "?"), ("epoch", "i8"), ("value", "i8"), ("vouched", "i8")], align=True)


class Inbox(NamedTuple):
    """Messages that are newer than the current one, in the order of their sending."""

    epochs: Ints
    usable_from: Ints  # the first epoch whose deadline each one met
    data: Bytes  # (n, max_bytes)


def new_reading(design: NodeDesign) -> Reading:
    count = len(design.channels)
    counts = np.zeros((count, design.setting("span")), np.int64)
    tally = np.zeros((count, *CHANNEL["chances"].shape, 2), np.int64)
    return Reading(counts, np.zeros(count, FORECAST), np.zeros(1, PATH), tally)


class Tracker:
    def __init__(self, design: NodeDesign) -> None:
        self._design = design
        self._track = np.zeros(1, _TRACK)
        self._anchors = np.zeros(len(design.channels), _ANCHOR)
        self._anchors["vouched"] = MISSING
        self._reading = new_reading(design)
        nothing = np.zeros(0, np.int64)
        self._inbox = Inbox(nothing, nothing, np.zeros((0, design.max_bytes), np.uint8))

    @property
    def tally(self) -> Ints:
        """How often each decision of each channel's paths was no, and yes."""
        return self._reading.tally

    def receive(self, epochs: Ints, usable_from: Ints, data: Bytes) -> None:
        """Messages in any order, with the epochs in which they were sent. `data` (n, any width)."""
        width = self._design.max_bytes
        padded = np.zeros((len(data), width), np.uint8)
        padded[:, : data.shape[1]] = data[:, :width]
        epochs = np.concatenate([self._inbox.epochs, epochs])
        usable_from = np.concatenate([self._inbox.usable_from, usable_from])
        order = np.lexsort((usable_from, epochs))
        self._inbox = Inbox(
            epochs[order], usable_from[order], np.concatenate([self._inbox.data, padded])[order]
        )

    def answer(self, first_epoch: int, count: int) -> Floats:
        """What is known (count, C, KNOWN_COLUMNS) of the next epochs, each at its deadline."""
        known = np.zeros((count, len(self._design.channels), KNOWN_COLUMNS))
        used = _answer(
            kernel_input(self._design.node),
            kernel_input(self._design.channels),
            self._track,
            self._anchors,
            self._reading,
            self._inbox,
            first_epoch,
            known,
        )
        self._inbox = Inbox._make(column[used:] for column in self._inbox)
        return known


@compiled
def _answer(
    nodes: Records,
    channels: Records,
    tracks: Records,
    anchors: Records,
    reading: Reading,
    inbox: Inbox,
    first_epoch: int,
    known: Floats,
) -> int:
    """Fills `known`, and returns how many of the inbox's messages are done with."""
    node = nodes[0]
    track = tracks[0]
    used = 0
    for row in range(len(known)):
        epoch = first_epoch + row
        is_missing = False
        sent_within = 0  # epochs after the current message; 0 while no later one has arrived
        for index in range(used, len(inbox.epochs)):
            if inbox.epochs[index] - node.span > epoch + node.longest_silence:
                break  # too far ahead to bear on this epoch
            if inbox.usable_from[index] > epoch:
                continue
            header = read_header(inbox.data[index], node)
            last = inbox.epochs[index] - header.behind
            first = last - header.epochs + 1
            if first > epoch:  # the next message, which shows whether any was lost before it
                is_late = inbox.epochs[index] > track.last + track.promise
                is_missing = is_late or _lost_before(node, track, header) > 0
                sent_within = min(first - track.last + node.span - 1, track.promise)
                break
            used = index + 1
            if not track.has_message or last > track.last:
                _make_current(node, channels, track, reading, inbox.data[index], header, last)
        if not track.has_message:
            continue
        if sent_within == 0:
            is_missing = track.last + track.promise <= epoch + node.span - 1
            sent_within = track.promise
        trust = _trust(node, track, epoch, sent_within) if is_missing else 1.0
        for number in range(len(channels)):
            _describe(node, channels[number], track, reading, number, epoch, trust, known[row, number])
            _anchor(track, reading, anchors[number], number, epoch, known[row, number])
    return used


@routine
def _lost_before(node: Record, track: Record, header: Header) -> int:
    return (header.counter - track.counter - 1) & ((1 << node.counter_bits) - 1)


@routine
def _make_current(
    node: Record, channels: Records, track: Record, reading: Reading, data: Bytes, header: Header, last: int
) -> None:
    if track.has_message:
        track.lost = _LOSS_MEMORY * track.lost + _lost_before(node, track, header)
    track.heard = _LOSS_MEMORY * track.heard + 1
    _, track.has_snapshot = read_body(data, node, channels, header, reading)
    track.has_message = True
    track.first = last - header.epochs + 1
    track.last = last
    track.promise = header.promise
    track.counter = header.counter


@routine
def _trust(node: Record, track: Record, epoch: int, sent_within: int) -> float:
    """A missing message's news began some time after the current one's end, and any is as likely."""
    latest_start = max(sent_within - node.span + 1, 1)
    return min(max(1.0 - (epoch - track.last) / latest_start, 0.0), 1.0)


@routine
def _describe(
    node: Record,
    channel: Record,
    track: Record,
    reading: Reading,
    number: int,
    epoch: int,
    trust: float,
    known: Floats,
) -> None:
    told = reading.counts[number, min(epoch, track.last) - track.first]
    if told == MISSING:
        return
    silence = max(epoch - track.last, 0)
    known[VALUE] = told if silence == 0 else forecast_at(node, channel, reading.held[number], silence)
    known[TRUST] = trust
    known[MARGIN] = channel.fine.step / 2 if epoch == track.last and track.has_snapshot else channel.bound
    known[SILENCE] = silence
    known[LOSS] = track.lost / (track.lost + track.heard)


@routine
def _anchor(track: Record, reading: Reading, anchor: Record, number: int, epoch: int, known: Floats) -> None:
    """Keeps a channel's last sure value: the last that was told, or vouched for until its absence."""
    told_epoch = min(epoch, track.last)
    told = reading.counts[number, told_epoch - track.first]
    if told != MISSING:
        anchor.is_set = True
        anchor.epoch = told_epoch
        anchor.value = told
    elif anchor.vouched != MISSING:
        anchor.epoch = epoch - 1
        anchor.value = anchor.vouched
    anchor.vouched = int(known[VALUE]) if known[TRUST] == 1.0 else MISSING
    if anchor.is_set:
        known[ANCHOR] = anchor.value
        known[ANCHOR_AGE] = epoch - anchor.epoch + 1
