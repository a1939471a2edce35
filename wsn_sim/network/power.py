"""What a node's time, frames and readings cost, and how long its battery lasts."""

from fnmatch import fnmatchcase

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.errors import InputError, suggestion
from wsn_sim.network.boards import MA, Board
from wsn_sim.network.meter import RadioStates, Usage
from wsn_sim.network.settings import EnergySettings
from wsn_sim.network.site import Site
from wsn_sim.network.timing import SECONDS_PER_DAY
from wsn_sim.units import TICKS_PER_SECOND, divide_up

_SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
_COULOMBS_PER_MAH = 3.6


class PowerModel:
    """Watts in each radio state, and a node's other costs. `readings` is (K,), in an epoch."""

    def __init__(self, site: Site, board: Board, tx_power_dbm: float, readings: Floats) -> None:
        energy = site.spec.energy
        deployment = site.deployment
        self.board = board
        self.notes: list[str] = []
        transmit_a = energy.transmit_current or self._transmit_a(tx_power_dbm)
        currents = RadioStates(transmit_a, board.receive_a, board.idle_a, board.sleep_a)
        self.state_w = RadioStates(*(energy.voltage * amperes for amperes in currents))
        self.battery_j = energy.battery * _COULOMBS_PER_MAH * energy.voltage
        self._volts = float(energy.voltage)
        self._period_ticks = site.timing.period_ticks
        self._mains = deployment.mains
        self._board_w = self._self_discharge_w = 0.0
        reading_j = _reading_joules(energy, deployment.names[: deployment.sensors])
        # For each node, the energy of an epoch's readings.
        self.sensing_j = [0.0] * len(deployment.names)
        if not energy.radio_only:
            self._board_w = board.rest_of_board_a * energy.voltage
            self._self_discharge_w = energy.self_discharge * self.battery_j / _SECONDS_PER_YEAR
            self.sensing_j[: deployment.sensors] = (readings * reading_j).tolist()

    def _transmit_a(self, dbm: float) -> float:
        levels = list(self.board.transmit_a)
        amperes = float(np.interp(dbm, levels, list(self.board.transmit_a.values())))
        if not levels[0] <= dbm <= levels[-1]:
            self.notes.append(
                f"The {self.board.name}'s current is known from {levels[0]} to {levels[-1]} dBm, so "
                f"{dbm:g} dBm is billed at {amperes / MA:g} mA. Set energy.transmit_current to change that."
            )
        return amperes

    def joules(self, node: int, usage: Usage) -> dict[str, float]:
        """What the usage cost, by what it went on."""
        states = usage.state_ticks
        seconds = sum(states) / TICKS_PER_SECOND
        radio_j = {
            state: watts * spent / TICKS_PER_SECOND
            for state, watts, spent in zip(RadioStates._fields, self.state_w, states, strict=True)
        }
        return radio_j | {
            "processor": self._volts * usage.processor_c,
            "board": self._board_w * seconds,
            "sensing": self.sensing_j[node] * divide_up(usage.billed_ticks, self._period_ticks),
            "self_discharge": 0.0 if self._mains[node] else self._self_discharge_w * seconds,
        }

    def resting_w(self, listens: bool) -> float:
        """What a battery gives when nothing is sensed or sent."""
        radio_w = self.state_w.receive if listens else self.state_w.sleep
        return radio_w + self._board_w + self._self_discharge_w

    def most_w(self, node: int, frames_an_epoch: float) -> float:
        """Over whole epochs, no battery that handles so many frames drains faster than this."""
        epoch_j = self.sensing_j[node] + frames_an_epoch * self._volts * (
            self.board.frame_c + self.board.ack_c
        )
        epoch_w = epoch_j * TICKS_PER_SECOND / self._period_ticks
        return max(self.state_w) + self._board_w + self._self_discharge_w + epoch_w

    def lifetime_days(self, node: int, usage: Usage, listens: bool) -> float:
        """A full battery over the mean power of whole epochs.

        A node that was stopped within an epoch has paid for that epoch's traffic, so it rests to its end.
        """
        whole_epochs = max(divide_up(usage.billed_ticks, self._period_ticks), 1)
        spent_s = sum(usage.state_ticks) / TICKS_PER_SECOND
        rest_s = max(whole_epochs * self._period_ticks / TICKS_PER_SECOND - spent_s, 0)
        joules = sum(self.joules(node, usage).values()) + rest_s * self.resting_w(listens)
        return self.battery_j * (spent_s + rest_s) / joules / SECONDS_PER_DAY


def _reading_joules(energy: EnergySettings, sensor_names: list[str]) -> Floats:
    """(K,): the energy of one reading. A name beats a pattern, and a later pattern an earlier."""
    joules = np.full(len(sensor_names), float(energy.reading_energy))
    by_node = energy.node_reading_energy or {}
    for pattern in sorted(by_node, key=lambda pattern: pattern in sensor_names):
        if pattern in sensor_names:
            matches = [name == pattern for name in sensor_names]
        else:
            matches = [fnmatchcase(name.casefold(), pattern.casefold()) for name in sensor_names]
        if not any(matches):
            hint = suggestion(pattern, sensor_names) or f" The first is {sensor_names[0]!r}."
            raise InputError(f"energy.node_reading_energy: no sensor's name matches {pattern!r}.{hint}")
        joules[matches] = by_node[pattern]
    return joules
