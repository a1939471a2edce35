"""The designs that a plan chooses among, and the single changes that lead from one to another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wsn_sim.simulation.scenario import Scenario
from wsn_sim.studies.families import (
    BATCH,
    BITS,
    EVERY,
    HEARTBEAT,
    NODES,
    RELAY,
    REPEATS,
    SCHEME,
    SEND_FRACTION,
    Candidate,
    Family,
    Ladder,
)
from wsn_sim.studies.goal import on_time
from wsn_sim.studies.rows import Row
from wsn_sim.units import TIME

_KEPT_KEYS = ("max_bits", "max_table_bytes", "horizon", "seed")  # of the scenario's own [encoder]

_BITS = (1, 2, 3, *(step << shift for shift in range(16) for step in (4, 5, 6, 7)))
_SHORT_MESSAGE_BITS = 8
_BATCHES = (1, 2, 4, 8, 16, 32, 64)
_STRIDES = (1, 2, 3, 5, 10, 15, 30, 60)
_REPEATS = (0, 1, 2, 3)
_HEARTBEATS = (
    *(f"{count} {unit}" for unit in ("s", "min") for count in (1, 2, 5, 10, 20, 30)),
    *(f"{count} h" for count in (1, 2, 3, 6, 12, 24)),
)
_HEARTBEATS_A_RUN = 2  # at least, so that a run shows what they cost
_MOST_GROUPS = 16  # more sensors than this are changed in groups
_LOSSLESS = 0.995


def _spaced(lightest: float, heaviest: float, ratio: float) -> tuple[float, ...]:
    """
    >>> _spaced(0.25, 1, 2)
    (0.25, 0.5, 1.0)
    """
    count = 1 + round(abs(math.log(heaviest / lightest, ratio)))
    return tuple(dict.fromkeys(float(f"{value:.2g}") for value in np.geomspace(lightest, heaviest, count)))


_FRACTIONS = Ladder(SEND_FRACTION, _spaced(0.001, 1, 1.1))
_THRESHOLDS = Ladder("encoder.threshold", _spaced(10, 0.001, 1.2), node_step=6)
_DEADBANDS = Ladder("encoder.deadband", (64, 32, 16, 12, 8, 6, 5, 4, 3, 2, 1, 0), node_step=1)
_IN_TOLERANCES = (*_spaced(20, 2.2, 1.2), *(step / 20 for step in range(40, 10, -1)), *_spaced(0.5, 0.1, 1.2))


@dataclass(frozen=True)
class Facts:
    """What the space must know of a scenario's model and network."""

    sensor_names: list[str]
    epochs: int
    raw_bits: int
    relay_names: set[str]  # of the nodes that some route passes through
    is_spatial: bool


class Space:
    """With `frames_cost`, fewer frames are cheaper even if they hold the same bits."""

    def __init__(self, scenario: Scenario, facts: Facts, *, frames_cost: bool) -> None:
        self._scenario = scenario
        self._facts = facts
        self._frames_cost = frames_cost
        periods_in_time = math.ceil(round(scenario.deadline_s / scenario.period, 9))
        self._timely_batch = min(max(periods_in_time, 1), _BATCHES[-1])
        #: Each gives the families that are one change away from a design, given how that design ran.
        self.moves: list[Callable[[Candidate, Row], list[Family]]] = [
            self._other_transports,
            self._other_budgets,
            self._fewer_sensors,
            self._other_repeats,
            self._other_heartbeats,
            self._other_strides,
            self._lighter_sensors,
        ]

    def scenario_changes(self, candidate: Candidate) -> dict[str, Any]:
        """The candidate's values, less whatever of the scenario's own encoder would not suit them."""
        if candidate.family.is_as_written:
            return {}
        encoder = self._scenario.encoder.model_dump(exclude_unset=True)
        kept = {key: encoder[key] for key in _KEPT_KEYS if key in encoder}
        changes = {"encoder": kept} | candidate.values
        if changes[SCHEME] == "raw" and "max_bits" in kept:
            changes[SCHEME] = "auto"
        own_off = {name: {"off": True} for name in self._already_off()}
        return changes | {NODES: own_off | changes.get(NODES, {})} if own_off else changes

    def starts(self) -> list[Candidate]:
        """The first designs of our own schemes."""
        if self._scenario.encoder.tolerance is not None:
            return self._ends(self._family(Ladder("encoder.tolerance", _IN_TOLERANCES), "auto"))
        plain = self._family(_FRACTIONS, "auto")
        families = [plain]
        if self._facts.raw_bits > 2 * _SHORT_MESSAGE_BITS:
            families.append(plain.with_value(BITS, _SHORT_MESSAGE_BITS))
        if not self._frames_cost and self._facts.raw_bits > 1:
            # Many one-bit messages can beat a few long ones, with no run of single changes between the two.
            families.append(plain.with_value(BITS, 1))
        if not self._facts.is_spatial:
            families.append(self._family(_THRESHOLDS, "triggered"))
        starts = [candidate for family in families for candidate in self._ends(family)]
        if self._scenario.encoder.max_table_bytes is not None and (half := self._facts.raw_bits // 2):
            # A node with no room for a gate's tables may still have room to shorten every message.
            budgets = sorted({min(half, _SHORT_MESSAGE_BITS), half})
            starts += [Candidate(plain.with_value(BITS, bits), len(_FRACTIONS.rungs) - 1) for bits in budgets]
        return starts

    def on_change_starts(self) -> list[Candidate]:
        """With one deadband, which later changes may vary by node; and tuned to a share of frames."""
        ladders = [_DEADBANDS, _FRACTIONS]
        if self._scenario.encoder.tolerance is not None:
            ladders = [Ladder(_DEADBANDS.key, _IN_TOLERANCES)]
        return [start for ladder in ladders for start in self._ends(self._family(ladder, "on_change"))]

    def as_written(self) -> list[Candidate]:
        """The scenario's own design, if the search would never come to its kind of encoder."""
        encoder = self._scenario.encoder
        if encoder.scheme in ("auto", "raw") and encoder.rank is None and not encoder.nodes:
            return []
        scheme = Path(encoder.scheme).name if encoder.plugin_file else encoder.scheme
        network = self._scenario.network
        settings = {
            BITS: encoder.bits,
            SEND_FRACTION: encoder.send_fraction,
            BATCH: network.batch,
            RELAY: network.relay,
        }
        family = Family(Ladder(SCHEME, (scheme,)), frozenset(settings.items()), is_as_written=True)
        return [Candidate(family, rung=0)]

    def together(self, origin: Family, changed: Sequence[Family]) -> list[Family]:
        """Changes to single sensors, made at once: the first two, the first four, and so on."""
        families = []
        joint = origin
        for count, family in enumerate((each for each in changed if each.settings == origin.settings), 1):
            shifts = dict(joint.shifts) | dict(family.shifts - origin.shifts)
            joint = replace(joint, off=joint.off | family.off, shifts=frozenset(shifts.items()))
            is_due = count.bit_count() == 1 or family is changed[-1]
            if count > 1 and is_due and self._groups(joint):
                families.append(joint)
        return families

    def _family(self, ladder: Ladder, scheme: str) -> Family:
        """Where frames cost, it starts with as few as can be on time."""
        encoder = self._scenario.encoder
        network = self._scenario.network
        settings = {SCHEME: scheme, BATCH: network.batch, RELAY: network.relay.replace("sum", "pack")}
        if self._frames_cost and self._facts.relay_names:
            settings[RELAY] = "pack"
        if self._frames_cost and encoder.tolerance is None:  # such a node gathers epochs by itself
            settings[BATCH] = self._timely_batch
        given = encoder.model_dump(include={"heartbeat", "repeats", "every"}, exclude_unset=True)
        settings |= {f"encoder.{key}": value for key, value in given.items()}
        return Family(ladder, frozenset(settings.items()))

    def _ends(self, family: Family) -> list[Candidate]:
        """The lightest rung, which shows the network unloaded, and a middling one."""
        return [Candidate(family, 0), Candidate(family, 2 * len(family.ladder.rungs) // 3)]

    def _other_transports(self, design: Candidate, row: Row) -> list[Family]:
        family = design.family
        if not self._frames_cost and on_time(row) >= _LOSSLESS:
            return []
        own = self._scenario.network.batch
        batches = {own, *_beside(sorted({*_BATCHES, self._timely_batch, own}), family.get(BATCH))}
        families = [family.with_value(BATCH, batch) for batch in sorted(batches)]
        if self._facts.relay_names:
            families += [family.with_value(RELAY, relay) for relay in ("forward", "pack")]
            shorter = [bits for bits in _BITS if bits < self._facts.raw_bits]
            if _is_gated_auto(family) and shorter and not self._facts.is_spatial:
                summed = family.with_value(RELAY, "sum")
                families.append(summed.with_value(BITS, family.get(BITS) or shorter[-1]))
        return [each for each in families if each != family]

    def _other_budgets(self, design: Candidate, row: Row) -> list[Family]:
        """The next budgets up and down, and half and twice as many bits."""
        family = design.family
        has_budget = family.ladder is _THRESHOLDS or _is_gated_auto(family)
        if not has_budget or not row.figures["message_bits"]:
            return []
        # For `auto`, a budget that holds raw readings is no cap at all.
        uncapped = self._facts.raw_bits if family.get(SCHEME) == "auto" else _BITS[-1]
        most = min(uncapped - 1, self._scenario.encoder.max_bits or math.inf)
        budgets = [*(bits for bits in _BITS if bits <= most), uncapped]
        now = family.get(BITS) or min(uncapped, math.ceil(row.figures["message_bits"]))
        far = (min(budgets, key=lambda bits: abs(math.log(bits / aim))) for aim in (now / 2, now * 2))
        others = sorted({*_beside(budgets, now), *far} - {now})
        return [family.with_value(BITS, None if bits == uncapped else bits) for bits in others]

    def _fewer_sensors(self, design: Candidate, row: Row) -> list[Family]:
        family = design.family
        groups = self._groups(family)
        return [replace(family, off=family.off | set(names)) for names in groups] if len(groups) > 1 else []

    def _other_repeats(self, design: Candidate, row: Row) -> list[Family]:
        family = design.family
        if (row.figures["delivery_ratio"] or 1) >= _LOSSLESS:
            return []
        now = family.get(REPEATS)  # None leaves it to the scheme
        counts = _REPEATS[:3] if now is None else _beside(_REPEATS, now)
        return [family.with_value(REPEATS, count) for count in counts]

    def _other_heartbeats(self, design: Candidate, row: Row) -> list[Family]:
        """None longer than the scenario's own, which may be how soon a dead node must be noticed."""
        family = design.family
        if design.values[SEND_FRACTION] == 1:
            return []
        period_s = self._scenario.period
        longest_s = self._scenario.encoder.heartbeat or period_s * self._facts.epochs / _HEARTBEATS_A_RUN
        texts = {float(TIME.parse(text)): text for text in _HEARTBEATS}
        times_s = [time_s for time_s in texts if 2 * period_s <= time_s <= longest_s]
        now = family.get(HEARTBEAT)
        chosen = times_s[::-3] if now is None else _beside(times_s, float(TIME.parse(now)))
        return [family.with_value(HEARTBEAT, texts[time_s]) for time_s in chosen]

    def _other_strides(self, design: Candidate, row: Row) -> list[Family]:
        family = design.family
        strides = _beside(_STRIDES, family.get(EVERY) or 1)
        return [family.with_value(EVERY, None if stride == 1 else stride) for stride in strides]

    def _lighter_sensors(self, design: Candidate, row: Row) -> list[Family]:
        family = design.family
        groups = self._groups(family)
        if not family.ladder.node_step or len(groups) < 2:
            return []
        shifts = dict(family.shifts)
        movable = [names for names in groups if design.rung + shifts.get(names[0], 0) > 0]
        return [family.shifted(names, -family.ladder.node_step) for names in movable]

    def _groups(self, family: Family) -> list[list[str]]:
        """The sensors that are on. A group takes every n-th, so that it is spread over the deployment."""
        off = family.off | self._already_off()
        names = [name for name in self._facts.sensor_names if name not in off]
        count = min(len(names), _MOST_GROUPS)
        return [names[first::count] for first in range(count)]

    def _already_off(self) -> set[str]:
        return {name for name, node in self._scenario.encoder.nodes.items() if node.off}


def _is_gated_auto(family: Family) -> bool:
    return family.ladder is _FRACTIONS and family.get(SCHEME) == "auto"


def _beside(steps: Sequence[Any], step: Any) -> list[Any]:
    """The next step down and the next step up, where there are any."""
    return [each for each in steps if each < step][-1:] + [each for each in steps if each > step][:1]
