"""What a node's time and readings cost, and how long its battery lasts."""

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.network.boards import BOARDS
from wsn_sim.network.deployment import Deployment
from wsn_sim.network.meter import RadioStates, Usage
from wsn_sim.network.settings import EnergySettings
from wsn_sim.network.timing import SECONDS_PER_DAY, divide_up
from wsn_sim.units import TICKS_PER_SECOND, ticks

_SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
_COULOMBS_PER_MAH = 3.6


class PowerModel:
    """Watts in each radio state, and a node's other costs."""

    def __init__(
        self,
        energy: EnergySettings,
        board_name: str,
        tx_power_dbm: float,
        deployment: Deployment,
        readings: Floats,
        period_ticks: int,
    ) -> None:
        board = BOARDS[board_name]
        levels = list(board.transmit_ma)
        transmit_ma = float(np.interp(tx_power_dbm, levels, list(board.transmit_ma.values())))
        self.notes = []
        if not levels[0] <= tx_power_dbm <= levels[-1] and energy.transmit_current is None:
            self.notes.append(
                f"The {board_name} transmits at {levels[0]} to {levels[-1]} dBm, so {tx_power_dbm:g} dBm is "
                f"billed at {transmit_ma:g} mA. Set energy.transmit_current to bill it otherwise."
            )

        def watts(given_amperes: float | None, preset_ma: float) -> float:
            return energy.voltage * (preset_ma / 1000 if given_amperes is None else given_amperes)

        self.state_w = RadioStates(
            transmit=watts(energy.transmit_current, transmit_ma),
            receive=watts(energy.receive_current, board.receive_ma),
            idle=watts(energy.idle_current, board.idle_ma),
            sleep=watts(energy.sleep_current, board.sleep_ma),
        )
        self.wake_ticks = ticks(board.wake_s if energy.wake_time is None else energy.wake_time)
        self.battery_j = energy.battery * _COULOMBS_PER_MAH * energy.voltage
        self._period_ticks = period_ticks
        self._mains = deployment.mains
        self._board_w = self._self_discharge_w = 0.0
        # For each node, the energy of an epoch's readings.
        self.sensing_j = [0.0] * len(deployment.names)
        if not energy.radio_only:
            self._board_w = energy.board_sleep_current * energy.voltage
            self._self_discharge_w = energy.self_discharge * self.battery_j / _SECONDS_PER_YEAR
            self.sensing_j[: deployment.sensors] = (readings * energy.reading_energy).tolist()

    def joules(self, node: int, usage: Usage) -> dict[str, float]:
        """What the usage cost, by what it went on."""
        states = usage.state_ticks
        seconds = sum(states) / TICKS_PER_SECOND
        radio_j = {
            state: watts * spent / TICKS_PER_SECOND
            for state, watts, spent in zip(RadioStates._fields, self.state_w, states, strict=True)
        }
        return radio_j | {
            "board": self._board_w * seconds,
            "sensing": self.sensing_j[node] * divide_up(usage.billed_ticks, self._period_ticks),
            "self_discharge": 0.0 if self._mains[node] else self._self_discharge_w * seconds,
        }

    def resting_w(self, shares: RadioStates) -> float:
        """What a battery gives when nothing is sensed or sent."""
        radio_w = sum(watts * share for watts, share in zip(self.state_w, shares, strict=True))
        return radio_w + self._board_w + self._self_discharge_w

    def most_w(self, node: int) -> float:
        """No battery drains faster than this, over whole epochs."""
        sensing_w = self.sensing_j[node] * TICKS_PER_SECOND / self._period_ticks
        return max(self.state_w) + self._board_w + self._self_discharge_w + sensing_w

    def lifetime_days(self, node: int, usage: Usage, resting: RadioStates) -> float:
        """A full battery over the mean power of whole epochs.

        A node that was stopped within an epoch has paid for that epoch's traffic, so it rests to its end.
        """
        whole_epochs = max(divide_up(usage.billed_ticks, self._period_ticks), 1)
        spent_s = sum(usage.state_ticks) / TICKS_PER_SECOND
        rest_s = max(whole_epochs * self._period_ticks / TICKS_PER_SECOND - spent_s, 0)
        joules = sum(self.joules(node, usage).values()) + rest_s * self.resting_w(resting)
        return self.battery_j * (spent_s + rest_s) / joules / SECONDS_PER_DAY
