"""Which times to believe. One wrong time must not move the server's clock, for it cannot be moved back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wsn_sim.live.uplinks import Uplink
from wsn_sim.server import NetworkDesign

CLOCK_ERROR_NS = 60 * 10**9  # between this machine and the network server
_LEAST_STEP_NS = 2 * 86_400 * 10**9
_LONGEST_GAP_EPOCHS = 100_000
_WITNESSES = 16  # uplinks in a row that must agree before a leap in time is believed


class Limits(NamedTuple):
    step_ns: int  # a time further than this from the latest is a leap
    gap_ns: int  # the longest leap whose epochs are all answered. After a longer one the server starts afresh

    @classmethod
    def of(cls, agreed: NetworkDesign) -> "Limits":
        period_ns = agreed.frame_format.period_ticks
        longest_silence_ns = int(agreed.design.heartbeat_epochs.max()) * period_ns + agreed.deadline_ticks
        step_ns = max(_LEAST_STEP_NS, 2 * longest_silence_ns)
        return cls(step_ns, max(_LONGEST_GAP_EPOCHS * period_ns, step_ns))


@dataclass
class Timeline:
    latest_ns: int | None = None
    believed: int = 0  # uplinks since it began
    doubted: list[Uplink] = field(default_factory=list)  # the last ones, if they leapt and agree

    def is_step(self, time_ns: int, limits: Limits, now_ns: int | None = None) -> bool:
        """`now_ns` is this machine's time. While the uplinks keep to it, none can be from the future."""
        if self.latest_ns is None:
            return True
        if now_ns is not None and abs(self.latest_ns - now_ns) <= CLOCK_ERROR_NS < time_ns - now_ns:
            return False
        return abs(time_ns - self.latest_ns) <= limits.step_ns

    def believe(self, time_ns: int) -> None:
        self.believed += 1
        self.reach(time_ns)

    def reach(self, time_ns: int) -> None:
        if self.latest_ns is None or time_ns > self.latest_ns:
            self.latest_ns = time_ns

    def agrees(self, time_ns: int, limits: Limits) -> bool:
        """Whether a time is near those that are in doubt."""
        return not self.doubted or abs(time_ns - self.doubted[-1].time_ns) <= limits.step_ns

    def has_witnesses(self, most: int = _WITNESSES) -> bool:
        """Whether enough uplinks have leapt. Fewer will do at first, when the earlier ones may be wrong."""
        return len(self.doubted) >= min(self.believed + 1, most)

    def leap_ns(self) -> int:
        return self.doubted[0].time_ns - (self.latest_ns or 0)

    def take_doubted(self) -> list[Uplink]:
        doubted = self.doubted
        self.doubted = []
        return doubted
