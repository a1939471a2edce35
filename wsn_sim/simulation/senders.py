"""The nodes' side of a run: each block of readings becomes records for the network to carry."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Bytes, Ints
from wsn_sim.encoders.messages import SILENT, Messages
from wsn_sim.encoders.scheme import SEQUENCE_NUMBERS, is_sampled
from wsn_sim.errors import InputError
from wsn_sim.models.model import Windows
from wsn_sim.simulation.setup import Setup
from wsn_sim.wire import Records
from wsn_sim.wire.records import NOTHING


class _Sent(NamedTuple):
    """One sensor's records, without the epochs in which it was silent."""

    epochs: Ints
    bits: Ints  # of the message, or EMPTY_RECORD
    data: Bytes  # (n, width)


class Senders:
    def __init__(self, setup: Setup) -> None:
        design = setup.design
        self._nodes = [
            scheme.node_end(place) for scheme, place in zip(design.schemes, design.places(), strict=True)
        ]
        self._every = design.every.tolist()
        self._overtime = [scheme.pace.overtime_epochs for scheme in design.schemes]
        self._last_epoch = setup.world.epochs - 1
        self._sensors = setup.world.model.sensors
        self._format = setup.plan.frame_format.records
        self._max_bits = setup.encoder.max_bits
        self._messages_sent = np.zeros(len(self._nodes), np.int64)

    def with_overtime(self, epochs: range) -> range:
        """After the run's last block, nodes may stay awake to send what is waiting."""
        more = max(self._overtime) if epochs[-1] == self._last_epoch else 0
        return range(epochs.start, epochs.stop + more)

    def records(self, epochs: Ints, readings: Windows) -> Records:
        """Those of these epochs and of any overtime, in order of sensor and then of epoch."""
        sent = [self._sent_by(number, epochs, readings) for number in range(len(self._nodes))]
        counts = [len(own.epochs) for own in sent]
        sensors = np.repeat(np.arange(len(sent)), counts)
        bits = np.concatenate([own.bits for own in sent], dtype=np.int64).clip(NOTHING)
        if self._max_bits is not None and bits.max(initial=0) > self._max_bits:
            raise InputError(f"encoder.max_bits is {self._max_bits}, and a message took {bits.max()} bits.")
        data = np.zeros((len(bits), max(own.data.shape[1] for own in sent)), np.uint8)
        for own, stop in zip(sent, accumulate(counts), strict=True):
            data[stop - len(own.data) : stop, : own.data.shape[1]] = own.data
        sent_epochs = np.concatenate([own.epochs for own in sent])
        return self._format.write(sent_epochs, sensors, self._tags(sensors, bits != NOTHING), bits, data)

    def _sent_by(self, number: int, epochs: Ints, readings: Windows) -> _Sent:
        windows = self._sensors.windows_of(number, readings)
        if epochs[-1] == self._last_epoch and (overtime := self._overtime[number]):
            epochs = epochs[0] + np.arange(len(epochs) + overtime)
            windows = np.pad(windows, ((0, overtime), (0, 0)), constant_values=self._sensors.missing_value)
        if self._every[number] != 1:
            sampled = is_sampled(number, self._every[number], epochs)
            epochs = epochs[sampled]
            windows = windows[sampled]
        messages = self._nodes[number].encode(epochs, windows) if len(epochs) else Messages.silence(0)
        rows = np.flatnonzero(messages.bits != SILENT)
        return _Sent(epochs[rows], messages.bits[rows], messages.data.take(rows, axis=0))

    def _tags(self, sensors: Ints, has_message: Bools) -> Ints:
        """Each sensor numbers its messages, from 1 and round again."""
        new_counts = np.bincount(sensors[has_message], minlength=len(self._nodes))
        of_earlier_sensors = np.cumsum(new_counts) - new_counts
        counts = np.cumsum(has_message) + (self._messages_sent - of_earlier_sensors)[sensors]
        self._messages_sent += new_counts
        return (counts - 1) % SEQUENCE_NUMBERS + 1
