"""The nodes' side of a run: each block of readings becomes records for the network to carry."""

import numpy as np

from wsn_sim.arrays import Bools, Bytes, Ints
from wsn_sim.encoders.messages import SILENT, Messages
from wsn_sim.encoders.scheme import SEQUENCE_NUMBERS, is_sampled
from wsn_sim.errors import InputError
from wsn_sim.models.model import Windows
from wsn_sim.simulation.setup import Setup
from wsn_sim.wire import Records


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
        self._sent = np.zeros(len(self._nodes), np.int64)

    def with_overtime(self, epochs: range) -> range:
        """After the run's last block, nodes may stay awake to send what is waiting."""
        more = max(self._overtime) if epochs[-1] == self._last_epoch else 0
        return range(epochs.start, epochs.stop + more)

    def records(self, epochs: Ints, readings: Windows) -> Records:
        """Those of these epochs and of any overtime, in order of sensor and then of epoch."""
        if epochs[-1] == self._last_epoch and any(self._overtime):
            made = self._encoded_with_overtime(epochs, readings)
        else:
            made = [self._encoded(number, epochs, readings) for number in range(len(self._nodes))]
        all_bits = np.stack([messages.bits for messages in made])
        if self._max_bits is not None and all_bits.max() > self._max_bits:
            raise InputError(
                f"encoder.max_bits is {self._max_bits}, and a message took {all_bits.max()} bits."
            )
        all_data: Bytes = np.zeros(
            (*all_bits.shape, max(messages.data.shape[1] for messages in made)), np.uint8
        )
        for number, messages in enumerate(made):
            all_data[number, :, : messages.data.shape[1]] = messages.data

        cells = np.flatnonzero(all_bits != SILENT)
        sensors, rows = np.divmod(cells, all_bits.shape[1])
        bits = np.maximum(all_bits.take(cells), SILENT, dtype=np.int64)
        data = all_data.reshape(all_bits.size, -1).take(cells, axis=0)
        return self._format.write(epochs[0] + rows, sensors, self._tags(sensors, bits >= 0), bits, data)

    def _tags(self, sensors: Ints, has_message: Bools) -> Ints:
        """Each sensor numbers its messages, from 1 and round again."""
        new_counts = np.bincount(sensors[has_message], minlength=len(self._nodes))
        of_earlier_sensors = np.cumsum(new_counts) - new_counts
        counts = np.cumsum(has_message) + (self._sent - of_earlier_sensors)[sensors]
        self._sent += new_counts
        return (counts - 1) % SEQUENCE_NUMBERS + 1

    def _encoded_with_overtime(self, epochs: Ints, readings: Windows) -> list[Messages]:
        more = max(self._overtime)
        epochs = epochs[0] + np.arange(len(epochs) + more)
        readings = np.pad(readings, ((0, more), (0, 0), (0, 0)), constant_values=self._sensors.missing_value)
        made = []
        for number, overtime in enumerate(self._overtime):
            is_awake = epochs <= self._last_epoch + overtime
            made.append(self._encoded(number, epochs[is_awake], readings[is_awake]).scattered(is_awake))
        return made

    def _encoded(self, number: int, epochs: Ints, readings: Windows) -> Messages:
        node = self._nodes[number]
        windows = self._sensors.windows_of(number, readings)
        if self._every[number] == 1:
            return node.encode(epochs, windows)
        sampled = is_sampled(number, self._every[number], epochs)
        if not sampled.any():
            return Messages.silence(len(epochs))
        return node.encode(epochs[sampled], windows[sampled]).scattered(sampled)
