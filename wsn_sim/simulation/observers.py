"""What a replication tells those who measure or log it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.models.hidden import Estimate, Score
from wsn_sim.server import Answer
from wsn_sim.simulation.world import Truth
from wsn_sim.wire import Frames


class MessageRows(NamedTuple):
    """Messages whose fate is known."""

    epoch: Ints
    sensor: Ints
    bits: Ints
    sampled_ticks: Ints
    settled_ticks: Ints
    fate: Ints
    hops: Ints
    epochs_late: Ints

    def where(self, chosen: Bools) -> "MessageRows":
        return self if chosen.all() else MessageRows._make(column[chosen] for column in self)


@dataclass(frozen=True)
class Answered:
    """A block of epochs that the server has answered."""

    replication: int
    truth: Truth
    answer: Answer

    @property
    def server(self) -> Estimate:
        return self.answer.estimate

    @cached_property
    def kl(self) -> Floats:
        return self.truth.exact.divergence(self.server)

    @cached_property
    def scores(self) -> dict[str, Score]:
        """The server's scores, then the same for the exact estimate and for hearing nothing."""
        judged = {"": self.server, "exact_": self.truth.exact, "prior_": self.truth.unheard}
        return {
            prefix + name: score
            for prefix, estimate in judged.items()
            for name, score in estimate.scores(self.truth.targets).items()
        }

    @cached_property
    def flags(self) -> dict[str, Bools]:
        """Those that the server's estimate or the exact one raised."""
        exact = self.truth.exact.flags()
        return {name: raised | exact.get(name, False) for name, raised in self.server.flags().items()}


class Observer:
    def answered(self, block: Answered) -> None:
        """Called for each block of epochs, in order."""

    def settled(self, replication: int, rows: MessageRows) -> None:
        """Called with each message once."""

    def received(self, replication: int, frames: Frames) -> None:
        """Called with each frame that reached the sink, in order."""
