"""When epochs start, batches leave and the run ends, in ticks of one nanosecond."""

from dataclasses import dataclass

from wsn_sim.errors import InputError
from wsn_sim.network.spec import NetworkSpec
from wsn_sim.units import TICKS_PER_SECOND, divide_up, ticks

SECONDS_PER_DAY = 86_400
# Times are kept in 64-bit arrays.
_LONGEST_RUN_YEARS = 200
LONGEST_RUN_TICKS = _LONGEST_RUN_YEARS * 365 * SECONDS_PER_DAY * TICKS_PER_SECOND


@dataclass(frozen=True)
class Timing:
    """Epoch e starts at e * period, and its messages are due one deadline later."""

    period_ticks: int
    deadline_ticks: int
    batch: int
    epochs: int
    warmup_epochs: int

    @classmethod
    def of(cls, spec: NetworkSpec) -> "Timing":
        period = ticks(spec.period_s)
        deadline = ticks(spec.deadline_s)
        if period < 1 or (spec.epochs + spec.network.batch) * period + deadline > LONGEST_RUN_TICKS:
            raise InputError(f"period must be 1 ns or more, and a run {_LONGEST_RUN_YEARS} years or less.")
        if ticks(spec.network.jitter or 0) > period:
            raise InputError(
                f"network.jitter is {spec.network.jitter}, and cannot be longer than the period."
            )
        return cls(period, deadline, spec.network.batch, spec.epochs, spec.warmup_epochs)

    @property
    def warmup_ticks(self) -> int:
        return self.warmup_epochs * self.period_ticks

    @property
    def epochs_end_ticks(self) -> int:
        """The end of the last epoch. Time is billed up to here, whenever the last deadline falls."""
        return self.epochs * self.period_ticks

    @property
    def end_ticks(self) -> int:
        """The last deadline, at which the run stops."""
        return (self.epochs - 1) * self.period_ticks + self.deadline_ticks

    @property
    def batch_ticks(self) -> int:
        """From one flush of a sensor's batch to the next."""
        return self.batch * self.period_ticks

    @property
    def slack_ticks(self) -> int:
        """From the start of the epoch in which a batch is flushed to the deadline of its oldest record."""
        return self.deadline_ticks - (self.batch - 1) * self.period_ticks

    @property
    def window_ticks(self) -> int:
        """The part of an epoch over which traffic may be spread without making it later."""
        usable = self.slack_ticks if self.slack_ticks > 0 else self.deadline_ticks % self.period_ticks
        return min(usable, self.period_ticks) or self.period_ticks

    def misses_deadline(self, after_flush_ticks: float) -> bool:
        """Whether the radio makes a batch late. One that is late before it leaves is not its fault."""
        return after_flush_ticks > self.slack_ticks >= 0


def time_text(duration_ticks: float) -> str:
    """A time to three figures, rounded up, so that a period quoted as long enough is.

    >>> time_text(4_633_600_000), time_text(1_500_000), time_text(1_155_072_000_000)
    ('4.64 s', '1.5 ms', '1160 s')
    """
    whole = round(duration_ticks)
    step = 10 ** max(len(str(whole)) - 3, 0)
    seconds = divide_up(whole, step) * step / TICKS_PER_SECOND
    return f"{seconds:g} s" if seconds >= 1 or not seconds else f"{1000 * seconds:g} ms"
