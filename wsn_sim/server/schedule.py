"""What the server knows in advance of when each sensor speaks."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.compiling import inner
from wsn_sim.encoders.scheme import Design, heartbeat_turn

_NEVER = 2**62


class Schedule(NamedTuple):
    """Sensor k sends something in every epoch that is `turn[k]` modulo `interval[k]`."""

    interval: Ints  # (K,)
    turn: Ints  # (K,)
    every: Ints  # (K,): it samples in one epoch of this many
    restarts: bool  # whether each record moves its sensor's turn, as a timer would
    follows: Bools  # (K,): whether each empty record does. A real node counts its turns from its own boot

    @classmethod
    def of_timers(cls, design: Design, sensors: Ints) -> "Schedule":
        """Other sensors are never due."""
        interval = np.full(len(design.schemes), _NEVER)
        interval[sensors] = design.heartbeat_epochs[sensors]
        turn = np.full(len(interval), -1)
        return cls(
            interval, turn, np.maximum(design.every, 1), restarts=True, follows=np.zeros(len(turn), bool)
        )

    @classmethod
    def of_turns(cls, design: Design, sensors: Ints) -> "Schedule":
        schedule = cls.of_timers(design, sensors)._replace(restarts=False)
        places = design.places()
        for sensor in sensors.tolist():
            schedule.turn[sensor] = heartbeat_turn(
                places[sensor], schedule.interval[sensor], schedule.every[sensor]
            )
        return schedule


@inner
def is_turn(schedule: Schedule, sensor: int, epoch: int) -> bool:
    return (epoch - schedule.turn[sensor]) % schedule.interval[sensor] == 0


class Gates(NamedTuple):
    """See `wsn_sim.encoders.gate`."""

    silent_chances: Floats  # (K, levels, S)
    earned: Ints  # (K,): credit in each sampled epoch

    @classmethod
    def none(cls, sensors: int) -> "Gates":
        """Silence says nothing of the state."""
        return cls(np.ones((sensors, 1, 1)), np.zeros(sensors, np.int64))
