"""The terms of a link: its speed, the sizes and number of its frames, and their price."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from wsn_sim.errors import InputError
from wsn_sim.network.boards import BOARDS, MA, MC, UA, Board
from wsn_sim.network.settings import NetworkSettings


@dataclass(frozen=True)
class Service:
    """The fields before `overhead_bytes` are keys of [network], which replace a preset's."""

    bandwidth: float = 250_000  # bit/s
    delay: float = 0  # seconds
    payload_sizes: tuple[int, ...] = ()  # in rising order; none for a link that takes any size
    daily_frames: int | None = None
    frame_price: tuple[float, ...] = (0,)  # one for every frame, or one for each size
    overhead_bytes: int = 0  # that the service adds to each frame
    copies: int = 1  # of each frame that go on air
    board: Board = BOARDS["nrf52840"]

    def padded_bytes(self, size: int) -> int:
        """The payload size that a frame of so many bytes goes in."""
        return self.payload_sizes[bisect_left(self.payload_sizes, size)] if self.payload_sizes else size

    def air_bytes(self, size: int) -> int:
        return self.copies * (self.overhead_bytes + self.padded_bytes(size))

    def price(self, size: int) -> float:
        return self.frame_price[bisect_left(self.payload_sizes, size) if len(self.frame_price) > 1 else 0]


# docs/radios.md gives the sources.
SERVICES = {
    "sigfox": Service(
        bandwidth=100,
        payload_sizes=(1, 4, 8, 12),
        daily_frames=140,
        overhead_bytes=14,
        copies=3,
        # The line through the charges measured at 1 and at 12 bytes.
        board=Board(
            name="Sigfox module",
            transmit_a={0: 27.3 * MA},
            receive_a=18.5 * MA,
            idle_a=1.2 * MA,
            sleep_a=16 * UA,
            frame_c=3.7 * MC,
        ),
    ),
    "iridium": Service(
        bandwidth=2400,
        delay=12.5,
        payload_sizes=(50, 100, 150, 200, 250, 300, 340),
        frame_price=(1, 2, 3, 4, 5, 6, 7),  # in credits
        # A session of 40 s at 150 mA and 5 V, which is 250 mA from a battery of 3 V.
        board=Board(
            name="Iridium modem",
            transmit_a={0: 250 * MA},
            receive_a=67 * MA,
            idle_a=67 * MA,
            sleep_a=100 * UA,
            frame_c=40 * 250 * MA,
        ),
    ),
}
_KEYS = ("bandwidth", "delay", "payload_sizes", "daily_frames", "frame_price")


def service_for(settings: NetworkSettings) -> Service:
    preset = SERVICES[settings.service] if settings.service else Service()
    given = {key: getattr(settings, key) for key in _KEYS if getattr(settings, key) is not None}
    service = replace(preset, **given)
    if len(service.frame_price) not in (1, len(service.payload_sizes)):
        raise InputError(
            f"network.frame_price has {len(service.frame_price)} prices for {len(service.payload_sizes)} "
            "payload sizes. Give one price, or one for each of network.payload_sizes."
        )
    return service
