"""A design as a plan sees it: a rung of one ladder of values, in a family that settles everything else."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

SCHEME = "encoder.scheme"
BITS = "encoder.bits"
SEND_FRACTION = "encoder.send_fraction"
HEARTBEAT = "encoder.heartbeat"
REPEATS = "encoder.repeats"
EVERY = "encoder.every"
NODES = "encoder.nodes"
BATCH = "network.batch"
RELAY = "network.relay"
#: A plan's results always have a column for these.
USUAL_KEYS = (SCHEME, BITS, SEND_FRACTION, BATCH, RELAY)


@dataclass(frozen=True)
class Ladder:
    key: str
    rungs: tuple[Any, ...]  # from the lightest to the heaviest
    node_step: int = 0  # the rungs by which one node may be moved at a time; 0 if nodes must be alike


@dataclass(frozen=True)
class Family:
    """Designs that differ only in their rung of one ladder."""

    ladder: Ladder
    settings: frozenset[tuple[str, Any]]  # dotted keys
    off: frozenset[str] = frozenset()  # sensors, by name
    shifts: frozenset[tuple[str, int]] = frozenset()  # the rungs by which a sensor is heavier than the rest
    is_as_written: bool = field(default=False, kw_only=True)  # the scenario's own encoder, left as it is

    def get(self, key: str) -> Any:
        return dict(self.settings).get(key)

    def with_value(self, key: str, value: Any) -> Self:
        """None takes the key away."""
        others = {(other, each) for other, each in self.settings if other != key}
        return replace(self, settings=frozenset(others if value is None else others | {(key, value)}))

    def shifted(self, names: Sequence[str], rungs: int) -> Self:
        shifts = dict(self.shifts)
        shifts |= {name: shifts.get(name, 0) + rungs for name in names}
        return replace(self, shifts=frozenset((name, shift) for name, shift in shifts.items() if shift != 0))


@dataclass(frozen=True)
class Candidate:
    family: Family
    rung: int

    def value(self, shift: int = 0) -> Any:
        rungs = self.family.ladder.rungs
        return rungs[min(max(self.rung + shift, 0), len(rungs) - 1)]

    @property
    def values(self) -> dict[str, Any]:
        """The scenario keys that make it what it is."""
        family = self.family
        values: dict[str, Any] = dict.fromkeys(USUAL_KEYS) | dict(sorted(family.settings))
        values[family.ladder.key] = self.value()
        holds_nothing_back = values[SCHEME] == "auto" and values[BITS] is None and values[SEND_FRACTION] == 1
        if holds_nothing_back and not family.is_as_written:
            values[SCHEME] = "raw"
        own_key = family.ladder.key.removeprefix("encoder.")
        nodes: dict[str, Any] = {name: {own_key: self.value(shift)} for name, shift in sorted(family.shifts)}
        nodes |= {name: {"off": True} for name in sorted(family.off)}
        return values | {NODES: nodes} if nodes else values
