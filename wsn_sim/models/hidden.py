"""What a kind of hidden process provides. Shared code knows a process through these classes alone.

A process has one or more *sites*, and each sensor watches one. A sensor's *evidence* for an epoch is a row of
numbers, in a form of the process's choosing that adds across sensors: for a chain, a log-likelihood.
Each kind is a frozen dataclass of arrays, so that it can be saved in a design file.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.inference.revision import LateEvidence

States = NDArray[Any]  # true states, an epoch to a row, in the process's own form
NamedArrays = dict[str, NDArray[Any]]


class Score(NamedTuple):
    """A figure's part in each epoch. The figure is the sum of `total` over the sum of `cases`."""

    total: Floats  # (n,)
    cases: Ints  # (n,): 0 where the truth is not known


@dataclass(frozen=True, eq=False)
class Estimate(ABC):
    """Beliefs about consecutive epochs. Every field is an array with an epoch to a row."""

    @abstractmethod
    def divergence(self, other: Self) -> Floats:
        """KL(self ‖ other) for each epoch, in nats; the mean over sites."""

    @abstractmethod
    def scores(self, targets: States) -> dict[str, Score]:
        """How well these beliefs fit the true states."""

    @abstractmethod
    def arrays(self, name: str) -> NamedArrays:
        """For result files, under keys that start with `name`."""

    def excerpt(self, name: str) -> NamedArrays:
        """The part of `arrays` that pages draw, which is kept with every result."""
        return self.arrays(name)

    def flags(self) -> dict[str, Bools]:
        """Epochs that need a word of warning: "impossible", "unconverged" or "floored"."""
        return {}

    @classmethod
    def joined(cls, parts: Sequence[Self], count: int) -> Self:
        """The first `count` epochs of consecutive estimates."""
        names = [field.name for field in fields(cls)]
        return cls(
            **{name: np.concatenate([getattr(part, name) for part in parts])[:count] for name in names}
        )


class Estimator(Protocol):
    def feed(self, evidence: Floats, late: LateEvidence | None = None) -> Any:
        """The Estimate of the next n epochs, from their on-time evidence (n, sites, width)."""


class Hindsight(NamedTuple):
    """What a whole run's evidence says afterwards."""

    figures: dict[str, float | None]
    arrays: NamedArrays


class Process(ABC):
    """The server's view: how evidence becomes an estimate."""

    @property
    @abstractmethod
    def evidence_shape(self) -> tuple[int, int]:
        """(sites, width)."""

    @property
    def epoch_numbers(self) -> int:
        """About how many numbers one epoch's evidence or estimate takes, for budgeting memory."""
        return math.prod(self.evidence_shape)

    @abstractmethod
    def estimator(self, target: str, history: int = 0) -> Estimator:
        """A new estimator from epoch 0, which accepts evidence up to `history` epochs late."""

    @abstractmethod
    def about(self, target: str) -> dict[str, Any]:
        """Its part of a summary's `about`."""

    def site_of(self, sensors: int) -> Ints:
        """The site that each sensor watches: they all share one, or each has its own."""
        return np.arange(sensors) % self.evidence_shape[0]

    def hindsight(self, heard: Floats, everything: Floats, states: States) -> Hindsight | None:
        """From the evidence that the server accepted, and that of every reading. None: it has none."""
        return None


class Hidden(Process):
    """The simulator's view: a process that can also be sampled, and scored against."""

    #: Keys of [encoder] that every scheme uses for this kind of process, beyond its usual ones.
    encoder_keys: tuple[str, ...] = ()
    #: Whether readings have tolerances. Nodes then fit messages to the network's frames, and `on_change`
    #: has a deadband that needs no tuning.
    has_tolerances: bool = False

    @property
    @abstractmethod
    def sample_epochs(self) -> int:
        """Enough epochs to judge a scheme by, and few enough to be quick."""

    @abstractmethod
    def paths(self, lengths: Iterable[int], rng: np.random.Generator) -> Iterator[tuple[States, States]]:
        """One run in consecutive pieces: each epoch's state, and what a prediction is scored against."""

    @abstractmethod
    def unheard(self, epochs: Ints, target: str) -> Estimate:
        """The estimates of a server that hears nothing."""

    def usual_state(self, epochs: int) -> int | None:
        """The state whose absence is an event, where the process has one."""
        return None

    def notes(self) -> list[str]:
        """Sentences that a user should read before a run."""
        return []

    def columns(self, server: Any, targets: States) -> Mapping[str, Any]:
        """Its own columns of epochs.parquet. A masked entry is null."""
        return {}

    def figures(self, scores: dict[str, float | None]) -> dict[str, float | None]:
        """The summary's figures, from the mean of each score."""
        return scores

    def posteriors(self, arrays: NamedArrays) -> NamedArrays:
        """A run's arrays as posteriors.npz holds them."""
        return arrays
