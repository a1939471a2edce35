"""Finding the cheapest design in few runs: each run rules out many that need not be tried.

More bits and less silence cost more and lose less, until the network is crowded. So a design that loses
too much rules out the lighter ones, and one that is dear, slow or overloaded rules out the heavier ones.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from wsn_sim.studies.goal import Goal, mean, on_time
from wsn_sim.studies.rows import Row
from wsn_sim.studies.space import Candidate, Space, Transport

_AT_ONCE = 4  # fixed, so that the answer does not depend on the number of workers
_MOST_DESIGNS = 150
# Of the share that is on time under the lightest load. ALOHA carries most at 1/e.
_UNCROWDED, _SWAMPED = 0.9, 0.3
_NEAR_LIMIT = 0.85  # past this share of it, single runs often exceed it
_PRICE_OF_SAFETY = 0.05  # of what a design costs beyond the lightest
_FEW_BITS = 3  # at or below this, silence is a further symbol, and may lose less than always sending


class Search:
    def __init__(self, space: Space, goal: Goal, run: Callable[[Sequence[Candidate]], list[Row]]) -> None:
        self._space, self._goal, self._run = space, goal, run
        self.tried: dict[Candidate, Row] = {}
        self.refuted: set[Row] = set()  # met the limits here, and not on fresh seeds
        self.confirmed: Row | None = None
        #: What information lost is multiplied by, once fresh seeds have shown the search's to be kind.
        self.margin = 1.0
        self._transports: list[Transport] = []

    def excess(self, row: Row) -> float:
        return max(self.margin * self._goal.lost_ratio(row), self._goal.latency_ratio(row))

    def passes(self, row: Row) -> bool:
        return row is self.confirmed or (row not in self.refuted and self.excess(row) <= 1)

    def merit(self, row: Row) -> tuple[bool, float, float]:
        """Least for the cheapest that passes, or else for the nearest miss."""
        passes = self.passes(row)
        return not passes, self._goal.cost(row) if passes else self.excess(row), self._goal.lost_ratio(row)

    def choice(self, rows: Sequence[Row]) -> Row:
        """The best by merit; but if that is near the limit, a safer one that costs next to nothing more."""
        leader, goal = min(rows, key=self.merit), self._goal
        if not self._is_near_limit(leader):
            return leader
        avoidable = goal.cost(leader) - min(map(goal.cost, self.tried.values()))
        most = goal.cost(leader) + _PRICE_OF_SAFETY * max(avoidable, 0)
        affordable = (row for row in rows if self.passes(row) and goal.cost(row) <= most)
        # Several caps can give the very same encoders: name the smallest.
        return min(
            affordable, key=lambda row: (goal.excess(row), goal.cost(row), row.about["bits"] or math.inf)
        )

    def _is_near_limit(self, row: Row) -> bool:
        return self.passes(row) and self.margin * self._goal.lost_ratio(row) > _NEAR_LIMIT

    @property
    def was_cut_short(self) -> bool:
        return len(self.tried) >= _MOST_DESIGNS

    def advance(self) -> None:
        """Until no design is left that might be better. It can go on after `refuted` or `margin` change."""
        while not self.was_cut_short and (designs := self._probes() or self._halving() or self._around()):
            self.tried.update(zip(designs, self._run(designs), strict=True))

    def _leader(self) -> Candidate:
        return min(self.tried, key=lambda design: self.merit(self.tried[design]))

    def _opened(self, transports: Sequence[Transport]) -> list[Candidate]:
        """The lightest and the heaviest design of each transport that is new."""
        new = [each for each in dict.fromkeys(transports) if each not in self._transports]
        self._transports += new
        return [self._space.designs(transport)[end] for transport in new for end in (-1, 0)]

    def _probes(self) -> list[Candidate]:
        frames_cost = self._goal.minimize != "payload_bits"
        return self._opened([self._space.thrifty if frames_cost else self._space.given])

    def _around(self) -> list[Candidate]:
        """Other transports; then the leader's neighbours, in case a rule has misled us."""
        leader = self._leader()
        passes = self.passes(self.tried[leader])
        is_carried_well = passes and all(
            on_time(row) >= 0.99 for design, row in self.tried.items() if design.bits <= leader.bits
        )
        if self._goal.minimize != "payload_bits" or not is_carried_well:
            near = [self._space.given, *self._space.transports_near(leader.transport)]
            if designs := self._opened(near):
                return designs
        designs = [each for each in self._space.designs_near(leader) if each.within(leader) or not passes]
        if self._goal.minimize != "payload_bits" and self._is_near_limit(self.tried[leader]):
            # Headers and padding can make more bits nearly free.
            longer = max(bits for bits in self._space.rungs(leader.transport) if bits <= 2 * leader.bits)
            designs.append(leader._replace(bits=longer))
        return [each for each in designs if each not in self.tried]

    def _halving(self) -> list[Candidate]:
        """Open designs that rule out many whichever way they turn out, and do not rule out each other."""
        scored = []
        for transport in self._transports:
            designs = self._open_designs(transport)
            within = np.array([[one.within(other) for other in designs] for one in designs], ndmin=2)
            scored += list(zip((within.sum(axis=0) * within.sum(axis=1)).tolist(), designs, strict=False))
        chosen: list[Candidate] = []
        scored.sort(key=lambda pair: -pair[0])
        for score, design in scored:
            rivals = (each for each in chosen if each.transport == design.transport)
            if 2 * score > scored[0][0] and not any(_are_ordered(design, each) for each in rivals):
                chosen.append(design)
        return chosen[:_AT_ONCE]

    def _open_designs(self, transport: Transport) -> list[Candidate]:
        leader = self.tried[self._leader()]
        to_beat = self._goal.cost(leader) if self.passes(leader) else math.inf
        here = {design: row for design, row in self.tried.items() if design.transport == transport}
        too_heavy = [design for design in here if self._is_too_heavy(design, here, to_beat)]
        too_light = [design for design in self.tried if self._is_too_light(design, transport)]
        too_short = {design.bits for design, row in here.items() if row.reason and design not in too_heavy}
        least_cost = self._payload_estimate() if self._goal.minimize == "payload_bits" else lambda design: 0
        return [
            design
            for design in self._space.designs(transport)
            if design not in here
            and design.bits not in too_short
            and least_cost(design) < to_beat
            and not any(heavy.within(design) for heavy in too_heavy)
            and not any(_says_no_more(design, light) for light in too_light)
        ]

    def _is_too_heavy(self, design: Candidate, here: dict[Candidate, Row], to_beat: float) -> bool:
        row, goal = here[design], self._goal
        lighter = [each for other, each in here.items() if other.within(design) and each.figures]
        if row.reason:
            return bool(lighter)
        if goal.cost(row) >= to_beat:
            return True
        heavier = [each for other, each in here.items() if design.within(other)]
        if row.figures["messages_offered"] and all(goal.latency_ratio(each) > 1 for each in heavier):
            return True
        carried = self._carried(design)
        is_past_its_peak = any(goal.lost_ratio(each) < goal.lost_ratio(row) for each in lighter)
        return not self.passes(row) and (carried < _SWAMPED or (carried < _UNCROWDED and is_past_its_peak))

    def _is_too_light(self, design: Candidate, transport: Transport) -> bool:
        """Whether it loses too much, through no fault of a network that `transport` might improve on."""
        row = self.tried[design]
        loses = row in self.refuted or self.margin * self._goal.lost_ratio(row) > 1
        if row.reason or not loses or self._carried(design) < _UNCROWDED:
            return False
        if design.transport == transport:
            return True
        same_encoders = (design.transport.relay == "sum") == (transport.relay == "sum")
        return same_encoders and on_time(row) >= 0.99

    def _carried(self, design: Candidate) -> float:
        """The share of messages on time, over the best that its transport has shown."""
        ran = [
            row for other, row in self.tried.items() if other.transport == design.transport and row.figures
        ]
        best = max((on_time(row) for row in ran if row.figures["messages_offered"]), default=0)
        return on_time(self.tried[design]) / best if best else 1.0

    def _payload_estimate(self) -> Callable[[Candidate], float]:
        """A design sends less often than its cap allows, by about as much as those tried did."""
        used = {1.0: 1.0} | {
            design.fraction: mean(row, "send_share") / design.fraction
            for design, row in self.tried.items()
            if row.figures
        }
        fractions, shares = np.array(sorted(used.items())).T
        return lambda design: (
            self._space.message_bits(design) * design.fraction * np.interp(design.fraction, fractions, shares)
        )


def _are_ordered(one: Candidate, other: Candidate) -> bool:
    return one.within(other) or other.within(one)


def _says_no_more(design: Candidate, other: Candidate) -> bool:
    gains_a_symbol = design.bits == other.bits <= _FEW_BITS and design.fraction < other.fraction == 1
    return design.within(other) and not gains_a_symbol
