"""The hardware that `energy.chip` can name. docs/energy.md gives each figure's source, and how sure it is."""

from dataclasses import dataclass, replace

from wsn_sim.network.settings import EnergySettings

MA = MC = 1e-3
UA = UC = 1e-6


@dataclass(frozen=True)
class Receiver802154:
    sensitivity_dbm: float
    busy_dbm: float = -90.0  # Contiki's threshold


@dataclass(frozen=True)
class Board:
    """Currents are in amperes and charges in coulombs, at 3 V."""

    name: str
    transmit_a: dict[float, float]  # by dBm
    receive_a: float
    idle_a: float
    sleep_a: float
    wake_s: float = 0.0
    # The processor's work, and the radio's start, beside the time in each state:
    frame_c: float = 0.0  # for each frame sent or received
    ack_c: float = 0.0  # more, at each end, if it is acknowledged
    byte_c: float = 0.0  # more for each byte sent
    listen_c: float = 0.0  # for each slot in which nothing is heard
    # What the rest of a board is taken to draw, where the figures above are of a bare chip.
    rest_of_board_a: float = 0.0
    receiver: Receiver802154 | None = None

    def with_overrides(self, energy: EnergySettings) -> "Board":
        """The board with each figure that the scenario gives in place of its own."""
        given = {
            "receive_a": energy.receive_current,
            "idle_a": energy.idle_current,
            "sleep_a": energy.sleep_current,
            "wake_s": energy.wake_time,
            "frame_c": energy.frame_charge,
            "rest_of_board_a": energy.board_sleep_current,
        }
        board = replace(self, **{field: value for field, value in given.items() if value is not None})  # type: ignore[arg-type]
        return board if energy.frame_charge is None else replace(board, ack_c=0.0)


_NRF52840_CPU_A = 3.3 * MA
_NRF52840_RAMP_UP_C = 130e-6 * 6.53 * MA
# fmt: off
_SX127X_TRANSMIT_MA = (
    22, 22, 22, 23, 24, 24, 24, 25, 25, 25, 25, 26, 31, 32, 34, 35, 44, 82, 85, 90, 105, 115, 125,
)
# fmt: on
_CC2420_TRANSMIT_MA = {-25: 8.5, -15: 9.9, -10: 11.2, -7: 12.5, -5: 13.9, -3: 15.2, -1: 16.5, 0: 17.4}

BOARDS = {
    "nrf52840": Board(
        name="nRF52840",
        transmit_a={-40: 3.83 * MA, 0: 6.40 * MA, 8: 16.40 * MA},
        receive_a=6.53 * MA,
        idle_a=0.25 * MA,
        sleep_a=3.05 * UA,
        wake_s=0.4e-3,
        frame_c=_NRF52840_RAMP_UP_C + 1e-3 * _NRF52840_CPU_A,  # 1 ms of the processor is an assumption
        listen_c=_NRF52840_RAMP_UP_C,
        receiver=Receiver802154(sensitivity_dbm=-100),
    ),
    # Its four charges are calibrated: they are what measured TSCH slots cost beyond their time in each state.
    "cc2650": Board(
        name="CC2650",
        transmit_a={0: 6.1 * MA, 5: 9.1 * MA},
        receive_a=5.9 * MA,
        idle_a=1.335 * MA,
        sleep_a=1 * UA,
        frame_c=9 * UC,
        ack_c=14.5 * UC,
        byte_c=0.15 * UC,
        listen_c=7.5 * UC,
        receiver=Receiver802154(sensitivity_dbm=-100),
    ),
    "sx1262": Board(
        name="SX1262",
        transmit_a={14: 45 * MA, 17: 58 * MA, 20: 84 * MA, 22: 118 * MA},
        receive_a=4.6 * MA,
        idle_a=0.8 * MA,
        sleep_a=2 * UA,
        wake_s=8e-3,
        frame_c=10e-3 * _NRF52840_CPU_A,  # 10 ms of a like processor is an assumption
    ),
    "cc2420": Board(
        name="CC2420",
        transmit_a={dbm: ma * MA for dbm, ma in _CC2420_TRANSMIT_MA.items()},
        receive_a=18.8 * MA,
        idle_a=0.426 * MA,
        sleep_a=20 * UA,
        wake_s=1.05e-3,
        rest_of_board_a=10 * UA,
        receiver=Receiver802154(sensitivity_dbm=-95),
    ),
    "sx127x": Board(
        name="SX127x",
        transmit_a={dbm: ma * MA for dbm, ma in enumerate(_SX127X_TRANSMIT_MA, start=-2)},
        receive_a=11.2 * MA,
        idle_a=1.4 * MA,
        sleep_a=1.5 * UA,
        wake_s=250e-6,
        rest_of_board_a=10 * UA,
    ),
}


def board_for(energy: EnergySettings, default: Board) -> Board:
    return (default if energy.chip == "auto" else BOARDS[energy.chip]).with_overrides(energy)
