"""Nodes that send their own estimates of a linear system, which the server carries forward."""

from typing import cast

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.encoders.linear.triggered import TrackEnd
from wsn_sim.encoders.messages import Received
from wsn_sim.encoders.scheme import is_sampled
from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.listening import Arrivals, EvidenceSheet


class TrackListener:
    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        schemes = agreed.design.schemes
        self._ends = {sensor: cast(TrackEnd, schemes[sensor].server_end()) for sensor in sensors.tolist()}
        self._every = agreed.design.every.tolist()
        self._history = agreed.history

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        usable = arrivals.has_message & (arrivals.known_at - arrivals.epochs <= self._history)
        heard = dict(arrivals.where(np.flatnonzero(usable)).by_sensor())
        nothing = arrivals.where(np.empty(0, np.int64))
        block = sheet.first + np.arange(sheet.count)
        for sensor, end in self._ends.items():
            own = heard.get(sensor, nothing)
            epochs = block[is_sampled(sensor, self._every[sensor], block)]
            sheet.add(
                epochs, epochs, sensor, end.evidence(epochs, own.known_at, Received(own.epochs, own.data))
            )
