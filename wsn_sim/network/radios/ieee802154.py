"""What 802.15.4's two ways of sharing a channel have in common: path loss, noise and captures."""

from functools import lru_cache
from pathlib import Path
from typing import ClassVar

from wsn_sim.network.fates import DELIVERED, OUT_OF_RANGE
from wsn_sim.network.hazards import has_hazards
from wsn_sim.network.links import milliwatts
from wsn_sim.network.load import Load
from wsn_sim.network.radios import oqpsk
from wsn_sim.network.radios.base import LOSS_KEYS, PATH_LOSS_KEYS, Radio, network_keys
from wsn_sim.network.radios.pcap import Pcap
from wsn_sim.network.site import Site
from wsn_sim.network.spec import NetworkSpec
from wsn_sim.network.station import Station
from wsn_sim.wire import Frame

# Routes are chosen for a frame of this length, so that they do not change with the encoder.
_ROUTING_FRAME_TICKS = 64 * oqpsk.BYTE_TICKS
_REFERENCE_LOSS_DB = 46.68
# A sensitivity is the power at which 1% of frames of 20 bytes are lost, which O-QPSK does at this SNR.
_SENSITIVITY_SNR_DB = 0.4


@lru_cache(maxsize=4096)  # a link has the same ratio for every frame, and its frames have few lengths
def _survival_in_noise(snr: float, duration_ticks: int) -> float:
    return oqpsk.survival(snr, duration_ticks) if snr > oqpsk.LOCK_SINR else 0.0


class Ieee802154Radio(Radio):
    keys = LOSS_KEYS | PATH_LOSS_KEYS | network_keys("mac ack retries noise")
    pcap_type: ClassVar[type[Pcap]] = Pcap

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.limit_bytes = [oqpsk.MAX_PAYLOAD_BYTES] * len(self.names)
        self.billed_power_dbm = self.settings.tx_power or 0.0
        receiver = self.board.receiver or self.usual_board().receiver
        assert receiver is not None
        self._receiver = receiver
        noise_dbm = self.settings.noise
        if noise_dbm is None:
            noise_dbm = receiver.sensitivity_dbm - _SENSITIVITY_SNR_DB
        self.weakest_mw = self._noise_mw = milliwatts(noise_dbm)
        self._has_hazards = has_hazards(site)
        self._ack = self.settings.ack
        self._retries = self.settings.retries if self.settings.ack else 0
        self._links = site.links
        # A trace's delivery ratios have the noise in them already.
        self._measured = site.deployment.trace is not None
        self._pcap: Pcap | None = None

    @classmethod
    def received_at_1_m_dbm(cls, spec: NetworkSpec) -> float:
        loss_db = spec.network.reference_loss
        return (spec.network.tx_power or 0.0) - (_REFERENCE_LOSS_DB if loss_db is None else loss_db)

    def success(self, sender: int, receiver: int, tick: int) -> float:
        chance = self._one_way(sender, receiver, tick)
        return chance * self._one_way(receiver, sender, tick) if chance and self.settings.ack else chance

    def notes(self) -> list[str]:
        if self.board.receiver is not None:
            return []
        return [f"The {self.board.name} is not an 802.15.4 radio, and is billed as if it were."]

    def _one_way(self, sender: int, receiver: int, tick: int) -> float:
        chance = self._links.delivery(sender, receiver, tick)
        if chance and not self._measured:
            return self._noise_survival(sender, receiver, tick, tick + _ROUTING_FRAME_TICKS)
        return chance

    def _noise_survival(self, sender: int, receiver: int, start: int, end: int) -> float:
        return _survival_in_noise(self._links.power_mw(sender, receiver, start) / self._noise_mw, end - start)

    def _is_sure(self, sender: int, receiver: int) -> bool:
        """Whether a link between live nodes never loses a frame that has the air to itself."""
        if self._has_hazards:
            return False
        return self._links.power_mw(sender, receiver, 0) >= oqpsk.CLEAN_SINR * self._noise_mw

    def follow(self, load: Load, now: int) -> None:
        for node in self._stations:
            node.sure_of = (
                node.parent if node.parent and self._is_sure(node.index, node.parent.index) else None
            )

    def _fate_alone(self, sender: Station, receiver: Station, start: int, end: int) -> int:
        """The fate of a transmission on an otherwise quiet channel."""
        fate = self._hazards.fate(sender, receiver, start, end)
        if fate != DELIVERED or self._measured:
            return fate
        chance = self._noise_survival(sender.index, receiver.index, start, end)
        return DELIVERED if chance == 1 or sender.rng.random() < chance else OUT_OF_RANGE

    def capture_to(self, path: Path) -> None:
        self._pcap = self.pcap_type(path, len(self.names), self.settings)

    def close(self) -> list[Frame]:
        if self._pcap:
            self._pcap.close()
        return []
