"""Sharing `send_fraction` among sensors, and among their news, repeats and heartbeats."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.pacing import NEVER, Pacing
from wsn_sim.encoders.rehearsal import Rehearsal
from wsn_sim.encoders.request import Request

_EARNED = 0.95  # of the cap, so that a long run ends under it even in debt
_FRAMES_A_HEARTBEAT = 3.5  # by default. Timers restart with each frame, so heartbeats come to under a third
_LEAST_HEARTBEAT_SHARE = 0.25
_NO_STRENGTH = 1e-12  # nats
_EVENLY_SHARED = 0.5  # of the cap: a sensor that was quiet in the rehearsal may yet have news
_LEFT_UNHEARD = 0.002  # the share of news that default repeats may leave lost
_MOST_DEFAULT_REPEATS = 3
_REPEATS_PAY_BELOW = 0.03  # frames an epoch. Above that, the next news soon repairs a loss anyway


class Paced(NamedTuple):
    pacing: Pacing
    send_share: float  # of its samples, in the rehearsal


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
        heartbeats = np.mean([1 / self.heartbeat_epochs(number, self.cap) for number in self.sensors])
        return max(self.cap, float(heartbeats) + self.cap / 2)

    def rehearsal_pacing(self, number: int) -> Pacing:
        """With no threshold or cap yet. Heartbeats are left out unless a cap has to pay for them."""
        return Pacing(0, self.heartbeat_epochs(number, self.cap) if self.cap < 1 else NEVER, self.repeats)

    def pacings(self, thresholds: list[int], rates: Floats) -> list[Paced]:
        """From each sensor's rate in the rehearsal."""
        every = self.request.sensor_settings[self.sensors[0]].every
        intervals = [self.heartbeat_epochs(number, rates.mean()) for number in self.sensors]
        heartbeats = 1 / np.array(intervals)
        pacings = [Pacing(*each, self.repeats) for each in zip(thresholds, intervals, strict=True)]
        if self.cap < 1:
            beyond = np.maximum(rates - heartbeats, 0)
            by_need = beyond / beyond.mean() if beyond.any() else np.ones(len(rates))
            shares = _EVENLY_SHARED + (1 - _EVENLY_SHARED) * by_need
            earned = heartbeats + max(_EARNED * self.spendable - heartbeats.mean(), 0) * shares
            pacings = [
                pacing.capped(rate, self.most_doubling_frames)
                for pacing, rate in zip(pacings, earned.tolist(), strict=True)
            ]
        send_shares = every * np.maximum(rates, heartbeats)
        return [Paced(*each) for each in zip(pacings, send_shares.tolist(), strict=True)]

    def heartbeat_epochs(self, number: int, frames: float) -> int:
        """A sensor's longest silence, where its group sends frames at about this rate."""
        return self.request.heartbeat_epochs(number, self.usual_heartbeat_epochs(number, frames))

    def usual_heartbeat_epochs(self, number: int, frames: float) -> float:
        """What that would be if `heartbeat` were not set, and a day no limit."""
        own_frames = min(frames, self.cap) * self._heartbeat_shares[number]
        return _FRAMES_A_HEARTBEAT / own_frames if own_frames else np.inf

    @cached_property
    def _heartbeat_shares(self) -> dict[int, float]:
        """Each sensor's rate of heartbeats, over the group's mean.

        A death does harm in proportion to the sensor's strength and to its interval, and the sum of those is
        least when the rates go as the square root of the strengths. Unequal intervals also drift apart, so
        that the sink's failure is noticed sooner.
        """
        model = self.request.model
        rehearsal = Rehearsal.of(self.request)
        first_of = model.sensors.first_of_each_kind(self.sensors)
        of_first = {first: rehearsal.strength(model, first) for first in set(first_of.values())}
        strengths = np.array([of_first[first_of[number]] for number in self.sensors]) + _NO_STRENGTH
        shares = np.maximum(np.sqrt(strengths / strengths.mean()), _LEAST_HEARTBEAT_SHARE)
        return dict(zip(self.sensors, (shares / shares.mean()).tolist(), strict=True))
