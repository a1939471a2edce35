"""A limit on what a node may use in any hour or day, such as a duty cycle or a number of frames."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from wsn_sim.network.timing import SECONDS_PER_DAY
from wsn_sim.units import TICKS_PER_SECOND, divide_up

HOUR_TICKS = 3600 * TICKS_PER_SECOND
DAY_TICKS = SECONDS_PER_DAY * TICKS_PER_SECOND


class Allowance(NamedTuple):
    """The frames that start in any window of time may cost at most `amount` together."""

    rule: str  # its name in a sentence
    amount: int
    window_ticks: int

    def spacing_ticks(self, cost: int) -> int:
        """The least time between frames of this cost that can be kept up for ever."""
        return divide_up(self.window_ticks, self.amount // cost)

    def share_used(self, spent: int, span_ticks: int) -> float:
        """Above 1, the spending lives on the credit that a node starts with, and cannot be kept up."""
        return spent * self.window_ticks / (self.amount * span_ticks)


@dataclass(slots=True)
class _Debt:
    repaid_at: int
    cost: int


class Credit:
    """One node's use of an allowance. It starts full, and each cost comes back a window later."""

    __slots__ = ("_debts", "_left", "_window_ticks")

    def __init__(self, allowance: Allowance) -> None:
        self._left = allowance.amount
        self._window_ticks = allowance.window_ticks
        self._debts: deque[_Debt] = deque()

    def wait_for(self, cost: int, now: int) -> int:
        """The first tick from now at which the cost can be spent. It must be spent no earlier."""
        debts = self._debts
        while debts and (debts[0].repaid_at <= now or self._left < cost):
            debt = debts.popleft()
            self._left += debt.cost
            now = max(now, debt.repaid_at)
        return now

    def spend(self, cost: int, now: int) -> None:
        self._left -= cost
        self._debts.append(_Debt(now + self._window_ticks, cost))
