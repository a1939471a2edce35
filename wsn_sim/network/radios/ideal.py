"""The radio that takes no time and loses nothing."""

from collections.abc import Sequence
from functools import cache

from wsn_sim.network.fates import DELIVERED
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.meter import Activity
from wsn_sim.network.radios.base import UNLIMITED, Radio, Sending
from wsn_sim.network.site import Site
from wsn_sim.network.station import Station
from wsn_sim.units import TICKS_PER_SECOND
from wsn_sim.wire import Frame

# Its bits are billed as if they went at 802.15.4's 250 kbit/s, so that designs can still be ranked by energy.
_BILLED_BYTE_TICKS = 8 * TICKS_PER_SECOND // 250_000


class IdealRadio(Radio):
    title = "ideal radio"
    keys = frozenset()
    quickest_ticks = 0
    waits_first = False
    why_no_capacity = "the ideal radio has no limit"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.queue_frames = UNLIMITED

    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        return 0

    def start(self, stations: Sequence[Station], hazards: Hazards) -> None:
        super().start(stations, hazards)
        self._sending = cache(self._sending_of)

    def _sending_of(self, size: int) -> Activity:
        on_air = Activity.of_frame(size * _BILLED_BYTE_TICKS, 8 * size)
        return on_air + self._handling(size) + Activity(idle_ticks=self._wake_ticks)

    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        yield from ()
        sending = self._sending(len(piece.data))
        node.meter.count_frame(sending, now, piece.payload_bits)
        fate = self._hazards.fault(node, parent, now, now)
        if fate == DELIVERED:
            parent.meter.receive_ticks += sending.transmit_ticks
            parent.meter.processor_c += self._frame_c
            node.hand_over(parent, piece, whole, now)
        return fate
