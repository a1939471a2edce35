"""The currents of the hardware that `energy.chip` can name. docs/energy.md gives the sources."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Board:
    transmit_ma: dict[int, float]  # by dBm
    receive_ma: float
    idle_ma: float
    sleep_ma: float
    wake_s: float


# fmt: off
_SX127X_TRANSMIT_MA = (
    22, 22, 22, 23, 24, 24, 24, 25, 25, 25, 25, 26, 31, 32, 34, 35, 44, 82, 85, 90, 105, 115, 125,
)
# fmt: on
BOARDS = {
    "cc2420": Board(
        transmit_ma={-25: 8.5, -15: 9.9, -10: 11.2, -7: 12.5, -5: 13.9, -3: 15.2, -1: 16.5, 0: 17.4},
        receive_ma=18.8,
        idle_ma=0.426,
        sleep_ma=0.020,
        wake_s=1.05e-3,
    ),
    "sx127x": Board(
        transmit_ma=dict(enumerate(_SX127X_TRANSMIT_MA, start=-2)),
        receive_ma=11.2,
        idle_ma=1.4,
        sleep_ma=0.0015,
        wake_s=250e-6,
    ),
}
