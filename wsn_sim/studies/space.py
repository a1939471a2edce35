"""The designs that a plan chooses among."""

import math
from typing import Any, NamedTuple

from wsn_sim.simulation.scenario import Scenario

KEYS = ("encoder.scheme", "encoder.bits", "encoder.send_fraction", "network.batch", "network.relay")
RAW = math.inf  # in place of a number of bits
FRACTIONS = (
    *(0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.125, 0.15, 0.175, 0.2),
    *(0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0),
)
_RUNGS = (1, 2, 3, *(step << shift for shift in range(16) for step in (4, 5, 6, 7)))
_BATCHES = (1, 2, 4, 8, 16, 32, 64)
_RESET = ("rank", "bits_per_value", "design", "weights", "matrix", "projection", "options")


class Transport(NamedTuple):
    batch: int
    relay: str


class Candidate(NamedTuple):
    bits: float
    fraction: float
    transport: Transport

    def within(self, other: "Candidate") -> bool:
        """Whether this sends no more than `other`, and no more often."""
        return self.bits <= other.bits and self.fraction <= other.fraction

    @property
    def values(self) -> dict[str, Any]:
        encoder = ("raw", None) if self.bits == RAW else ("auto", self.bits)
        return dict(zip(KEYS, (*encoder, self.fraction, *self.transport), strict=True))

    @property
    def changes(self) -> dict[str, Any]:
        return dict.fromkeys(f"encoder.{key}" for key in _RESET) | self.values


class Space:
    def __init__(self, scenario: Scenario, raw_bits: float, *, relays: bool, spatial: bool) -> None:
        self._raw_bits, self._max_bits = raw_bits, scenario.encoder.max_bits or math.inf
        self._relays = ["forward", "pack", *["sum"] * (not spatial)] if relays else []
        self.given = Transport(scenario.network.batch, scenario.network.relay)
        timely = min(max(math.ceil(round(scenario.deadline_s / scenario.period, 9)), 1), _BATCHES[-1])
        self._batches = sorted({*_BATCHES, timely, self.given.batch})
        #: Usually the cheapest: as few frames as can be on time.
        self.thrifty = Transport(timely, "pack" if relays else self.given.relay)

    def rungs(self, transport: Transport) -> list[float]:
        """The budgets worth trying, from the least."""
        shorter: list[float] = [bits for bits in _RUNGS if bits < min(self._raw_bits, self._max_bits)]
        if transport.relay == "sum":
            return shorter
        return [*shorter, RAW if self._raw_bits <= self._max_bits else self._max_bits]

    def designs(self, transport: Transport) -> list[Candidate]:
        """From the lightest to the heaviest."""
        return [
            Candidate(bits, fraction, transport) for bits in self.rungs(transport) for fraction in FRACTIONS
        ]

    def message_bits(self, design: Candidate) -> float:
        return self._raw_bits if design.bits == RAW else design.bits

    def transports_near(self, transport: Transport) -> list[Transport]:
        batched = [transport._replace(batch=batch) for batch in _beside(self._batches, transport.batch)]
        return batched + [transport._replace(relay=relay) for relay in self._relays]

    def designs_near(self, design: Candidate) -> list[Candidate]:
        shorter_or_longer = _beside(self.rungs(design.transport), design.bits)
        return [design._replace(bits=bits) for bits in shorter_or_longer] + [
            design._replace(fraction=fraction) for fraction in _beside(list(FRACTIONS), design.fraction)
        ]


def _beside(steps: list[Any], step: Any) -> list[Any]:
    return [each for each in steps if each < step][-1:] + [each for each in steps if each > step][:1]
