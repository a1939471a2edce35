"""Sharing `send_fraction` among sensors, and among their news, repeats and heartbeats."""

from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.pacing import NEVER, Pacing
from wsn_sim.encoders.request import Request

_EARNED = 0.95  # of the cap, so that a long run ends under it even in debt
_FRAMES_A_HEARTBEAT = 3.5  # by default. Timers restart with each frame, so heartbeats come to under a third
_EVENLY_SHARED = 0.25  # of the cap: a sensor that was quiet in the rehearsal may yet have news
_LEFT_UNHEARD = 0.002  # the share of news that default repeats may leave lost
_MOST_DEFAULT_REPEATS = 3
_REPEATS_PAY_BELOW = 0.03  # frames an epoch. Above that, the next news soon repairs a loss anyway


@dataclass(frozen=True)
class NewsBudget:
    """For a group of sensors with the same settings. Rates are frames a sensor an epoch."""

    request: Request
    sensors: list[int]
    most_doubling_frames: int = 12  # of debt, at which a threshold has doubled

    @property
    def cap(self) -> float:
        return self.request.sensor_settings[self.sensors[0]].send_fraction

    @property
    def repeats(self) -> int:
        """By default, enough for the loss that the network is set to have."""
        if (given := self.request.sensor_settings[self.sensors[0]].repeats) is not None:
            return given
        if _REPEATS_PAY_BELOW < self.cap < 1:
            return 0
        counts = range(_MOST_DEFAULT_REPEATS)
        return next(
            (count for count in counts if self.request.loss ** (count + 1) <= _LEFT_UNHEARD),
            _MOST_DEFAULT_REPEATS,
        )

    @property
    def spendable(self) -> float:
        """The cap; or, where `heartbeat` alone would use that up, that and half the cap for news."""
        return max(self.cap, 1 / self.heartbeat_epochs(self.cap) + self.cap / 2)

    @property
    def rehearsal_pacing(self) -> Pacing:
        """With no threshold or cap yet. Heartbeats are left out unless a cap has to pay for them."""
        return Pacing(0, self.heartbeat_epochs(self.cap) if self.cap < 1 else NEVER, self.repeats)

    def pacings(self, thresholds: list[int], rates: Floats) -> list[tuple[Pacing, float]]:
        """From each sensor's rate in the rehearsal: its pacing, and the share of samples it will send."""
        every = self.request.sensor_settings[self.sensors[0]].every
        heartbeat_epochs = self.heartbeat_epochs(min(rates.mean(), self.cap))
        heartbeats = 1 / heartbeat_epochs
        pacings = [Pacing(threshold, heartbeat_epochs, self.repeats) for threshold in thresholds]
        if self.cap < 1:
            beyond = np.maximum(rates - heartbeats, 0)
            by_need = beyond / beyond.mean() if beyond.any() else np.ones(len(rates))
            shares = _EVENLY_SHARED + (1 - _EVENLY_SHARED) * by_need
            earned = heartbeats + max(_EARNED * self.spendable - heartbeats, 0) * shares
            pacings = [
                pacing.capped(rate, self.most_doubling_frames)
                for pacing, rate in zip(pacings, earned.tolist(), strict=True)
            ]
        return list(zip(pacings, (every * np.maximum(rates, heartbeats)).tolist(), strict=True))

    def heartbeat_epochs(self, frames: float) -> int:
        """The longest silence of a sensor that sends frames at about this rate."""
        return self.request.heartbeat_epochs(
            self.sensors[0], _FRAMES_A_HEARTBEAT / frames if frames else np.inf
        )
