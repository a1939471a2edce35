"""Reading payloads before their epochs are known, so that bytes which are not ours change nothing."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Ints
from wsn_sim.encoders.messages import Received
from wsn_sim.live.uplinks import Uplink
from wsn_sim.server import NetworkDesign
from wsn_sim.wire import FrameReader, Frames, Heard

_FIRST_COUNTERS = 2  # some LoRaWAN stacks count a session's frames from 0, and others from 1


class Payloads(NamedTuple):
    """What n uplinks hold."""

    is_ours: Bools  # (n,)
    labels: Ints  # (n,): the node's own count of each frame's newest epoch, as far as the header gives it
    records: Heard  # their epochs count from the same origin as `labels`
    uplink_of: Ints  # (records,)

    def heard(self, is_used: Bools, epochs: Ints, counters: Ints, arrived_ticks: Ints) -> Heard:
        """The records of some of the uplinks, given each uplink's newest epoch, counter and arrival."""
        records = replace(
            self.records,
            epoch=self.records.epoch + (epochs - self.labels)[self.uplink_of],
            counter=counters[self.uplink_of],
            arrived_ticks=arrived_ticks[self.uplink_of],
        )
        rows = np.flatnonzero(is_used[self.uplink_of] & (records.epoch >= 0))
        return Heard(**{column.name: getattr(records, column.name)[rows] for column in fields(Heard)})


def read_payloads(agreed: NetworkDesign, uplinks: Sequence[Uplink]) -> Payloads:
    count = len(uplinks)
    labels = 1 << agreed.frame_format.header.epoch_bits
    # The reader takes a frame's epoch to be the latest that fits its header, and a batch to be short only
    # near epoch 0. So a node's first frames are said to arrive in the first round of labels, others later.
    is_first = np.array([uplink.counter < _FIRST_COUNTERS for uplink in uplinks], bool)
    arrival_epochs = np.where(is_first, labels - 1, 3 * labels - 1)
    # With as many ticks in an epoch as there are uplinks, a record's time also says which uplink it is from.
    frames = Frames.of(
        payloads=[uplink.payload for uplink in uplinks],
        arrived_ticks=arrival_epochs * count + np.arange(count),
        senders=[uplink.sensor for uplink in uplinks],
        counters=np.zeros(count),
    )
    records = FrameReader(replace(agreed.frame_format, period_ticks=count)).read(frames)
    uplink_of = records.arrived_ticks % count

    newest = np.full(count, -1)
    np.maximum.at(newest, uplink_of, records.epoch)
    is_ours = newest >= 0
    is_ours[uplink_of[~_could_be_sent(agreed, records)]] = False
    return Payloads(is_ours, newest, records, uplink_of)


def _could_be_sent(agreed: NetworkDesign, records: Heard) -> Bools:
    design = agreed.design
    is_possible = design.heartbeat_epochs[records.sensor] > 0
    for sensor in np.unique(records.sensor).tolist():
        rows = np.flatnonzero((records.sensor == sensor) & records.has_message)
        messages = Received(records.epoch[rows], records.data[rows])
        is_possible[rows] = design.schemes[sensor].could_send(messages, records.bits[rows])
    return is_possible
