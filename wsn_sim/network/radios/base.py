"""What every radio provides: facts about itself, a timetable before the run, and `send` during it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import simpy

from wsn_sim.errors import InputError
from wsn_sim.network.boards import BOARDS, Board, board_for
from wsn_sim.network.hazards import Hazards
from wsn_sim.network.load import Load
from wsn_sim.network.meter import Activity, Usage
from wsn_sim.network.site import Site
from wsn_sim.network.spec import NetworkSpec
from wsn_sim.network.station import Station
from wsn_sim.network.traffic import Traffic
from wsn_sim.units import ticks
from wsn_sim.wire import Frame

UNLIMITED = 2**40
# What `send` returns in place of a fate when the frame must start again on a new route.
REROUTED = -1
Sending = Generator[simpy.Event, None, int]


def network_keys(names: str) -> frozenset[str]:
    return frozenset(f"network.{name}" for name in names.split())


LOSS_KEYS = network_keys("queue loss") | {"faults.burst_loss"}
PATH_LOSS_KEYS = network_keys("tx_power reference_loss path_loss_exponent floor_loss shadowing")


class Radio(ABC):
    """The radios of all nodes, and the medium between them.

    Each use makes its own. Routing asks it for `success`. Planning calls `arrange`, and then asks about the
    timetable. A run calls `start`, then `arrange` and `follow` for each set of routes, and `send`.
    """

    # Its name in a sentence, and the keys that it reads beside those that every radio does.
    title: ClassVar[str]
    keys: ClassVar[frozenset[str]]
    # The least time that a frame can take.
    quickest_ticks: ClassVar[int] = 1
    # Whether `send` does nothing but wait at first, and so may be called before its time.
    waits_first: ClassVar[bool] = True
    # Whether it numbers a node's frames in its own header, and tells the server.
    counts_frames: ClassVar[bool] = False
    # Why there is no largest message that it is sure to carry on time, if there is none.
    why_no_capacity: ClassVar[str | None] = None

    can_relay = True
    # Whether it has no fragments, and so cannot carry a message that is longer than was planned.
    has_fixed_frames = False
    # Whether it adds whole bytes of zeros to a frame.
    pads_frames = False
    # How long it may have to stop sending, when it has spent an allowance.
    longest_pause_ticks = 0
    # A link that is weaker than this is not worth trying.
    weakest_mw = 0.0
    # From a frame's last bit to its arrival.
    delay_ticks = 0
    # The transmit power for which the board's current is looked up.
    billed_power_dbm = 0.0

    def __init__(self, site: Site) -> None:
        self.site = site
        self.settings = site.spec.network
        self.timing = site.timing
        self.names = site.deployment.names
        self.queue_frames = self.settings.queue
        self.board = board_for(site.spec.energy, self.usual_board())
        self._wake_ticks = ticks(self.board.wake_s)
        self._frame_c = self.board.frame_c
        self._byte_c = self.board.byte_c
        # The longest frame that each node may build.
        self.limit_bytes = [UNLIMITED] * len(self.names)
        # How long after an epoch starts each relay holds what it packs or sums.
        self._hold_ticks = [0] * len(self.names)

    def usual_board(self) -> Board:
        """What `energy.chip = "auto"` means."""
        return BOARDS["nrf52840"]

    # Routing

    @classmethod
    def received_at_1_m_dbm(cls, spec: NetworkSpec) -> float:
        """Where path loss starts from, for a radio that has any."""
        return 0.0

    def success(self, sender: int, receiver: int, tick: int) -> float:
        """The chance that one try of an ordinary frame, with any ACK, succeeds on a quiet channel."""
        return self.site.links.delivery(sender, receiver, tick)

    # Planning

    def notes(self) -> list[str]:
        """What a user should know of the radio's settings."""
        return []

    def check_messages(self, traffic: Traffic, header_bytes: int) -> None:
        """Refuse messages that do not fit a frame, if the radio has no fragments."""
        if not self.has_fixed_frames:
            return
        deployment = self.site.deployment
        excess = traffic.max_record_bits - 8 * (
            np.array(self.limit_bytes[: deployment.sensors]) - header_bytes
        )
        too_long = [
            sensor
            for sensor in np.flatnonzero(excess > 0).tolist()
            if not traffic.is_off(sensor) and (self.can_relay or self.success(sensor, deployment.sink, 0))
        ]
        if not too_long:
            return
        node = min(too_long, key=self.limit_bytes.__getitem__)
        fits = traffic.max_bits[node] - excess[node]
        cure = f"Set encoder.bits and encoder.max_bits to {fits} or less" if fits > 0 else "Cut header_bytes"
        raise InputError(
            f"A message of {traffic.max_bits[node]} bits from {self.names[node]} does not fit a frame. "
            f"{self.frame_rule(node)}, so a frame holds {self.limit_bytes[node]} bytes, of which the header "
            f"takes {header_bytes}. {cure}."
        )

    def frame_rule(self, node: int) -> str:
        """The start of a sentence that says what limits the size of a node's frames."""
        return f"The {self.title} has a limit"

    def check_load(self, load: Load) -> None:
        """Refuse frames that the radio could never send."""
        return

    def default_jitter_ticks(self, load: Load) -> int:
        """Nodes that contend for a channel should not all sample at once."""
        return 0

    def arrange(self, load: Load, jitter_ticks: int, now: int) -> None:
        """Make the timetable for the longest messages on these routes, from the epoch that starts now."""
        self._jitter_ticks = jitter_ticks
        self._hold_ticks = [jitter_ticks] * len(self.names)

    def shortfall(self, load: Load) -> str | None:
        """Why the timetable would not carry a load on time, if that can be known."""
        return None

    def allowance_share(self, usage: Usage) -> float | None:
        """How much a node used of the tightest limit on its sending in an hour or a day, if there is one."""
        return None

    @abstractmethod
    def longest_send_ticks(self, node: int, sizes: Sequence[int]) -> int:
        """The longest that a frame of these transmissions can keep the node from starting another."""

    def longest_hold_ticks(self) -> int:
        """The longest that a relay can hold a record before it queues it."""
        return max(self._hold_ticks)

    # Running

    def capture_to(self, path: Path) -> None:
        """Write every transmission to a pcap file."""
        raise InputError(f'A pcap file needs network.radio = "ieee802154", not "{self.settings.radio}".')

    def start(self, stations: Sequence[Station], hazards: Hazards) -> None:
        self._stations = stations
        self._hazards = hazards

    def follow(self, load: Load, now: int) -> None:
        """The nodes have their first routes, or new ones: set what their radios do at rest."""
        return

    def release_tick(self, node: Station, epoch: int, now: int) -> int:
        """When a relay stops waiting for more of what was flushed in this epoch."""
        return epoch * self.timing.period_ticks + self._hold_ticks[node.index]

    def _handling(self, size: int) -> Activity:
        """What the processor takes to send a frame of so many bytes."""
        return Activity(processor_c=self._frame_c + size * self._byte_c)

    @abstractmethod
    def send(self, node: Station, parent: Station, piece: Frame, whole: Frame | None, now: int) -> Sending:
        """Try to get a frame or a fragment across one link, no sooner than `now`, and return its fate.

        Calls `node.hand_over(parent, piece, whole, tick)` when the piece first arrives.
        """

    def close(self) -> list[Frame]:
        """The run is over. Returns the frames that have left one node and not reached the next."""
        return []
