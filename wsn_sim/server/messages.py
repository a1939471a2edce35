"""Messages that each tell of their own epoch alone."""

from typing import cast

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.encoders.messages import Received, followed_by_noise
from wsn_sim.encoders.scheme import SummingEnd
from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.listening import Arrivals, EvidenceSheet


class MessageListener:
    def __init__(self, agreed: NetworkDesign, sensors: Ints) -> None:
        schemes = agreed.design.schemes
        self._ends = {sensor: schemes[sensor].server_end() for sensor in sensors.tolist()}
        self._is_mine = np.isin(np.arange(len(schemes)), sensors)
        self._site_of = agreed.design.process.site_of(len(schemes)).tolist()
        self._history = agreed.history

    def hear(self, arrivals: Arrivals, sheet: EvidenceSheet) -> None:
        is_recent = arrivals.known_at - arrivals.epochs <= self._history
        usable = arrivals.has_message & is_recent & self._is_mine[arrivals.sensors]
        # Other bits follow a message in a frame, so a decoder must not lean on what comes after it.
        arrivals = arrivals._replace(data=followed_by_noise(arrivals.data, arrivals.bits))
        for sensor, own in arrivals.where(np.flatnonzero(usable & (arrivals.contributors == 1))).by_sensor():
            evidence = self._ends[sensor].decode(Received(own.epochs, own.data))
            sheet.add(own.known_at, own.epochs, self._site_of[sensor], evidence)
        self._hear_sums(arrivals.where(np.flatnonzero(usable & (arrivals.contributors > 1))), sheet)

    def _hear_sums(self, sums: Arrivals, sheet: EvidenceSheet) -> None:
        """Sensors whose messages are added share one H and one site, so any of them can decode for all."""
        for contributors in np.unique(sums.contributors).tolist():
            alike = sums.where(np.flatnonzero(sums.contributors == contributors))
            sensor = int(alike.sensors[0])
            end = cast(SummingEnd, self._ends[sensor])
            evidence = end.decode_sums(Received(alike.epochs, alike.data), contributors)
            sheet.add(alike.known_at, alike.epochs, self._site_of[sensor], evidence)
