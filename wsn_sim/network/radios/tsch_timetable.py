"""Chooses a TSCH timetable: how many epochs a round takes, and how many slots each node keeps for retries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.network.load import Load
from wsn_sim.network.radios.base import UNLIMITED
from wsn_sim.network.radios.tsch_schedule import Scheduler, Turn
from wsn_sim.network.site import Site
from wsn_sim.units import divide_up

# Spare slots are cut to these shares of what is wanted, in turn, until the deadline is met.
_SPARE_SHARES = (1, 2 / 3, 1 / 3, 0)
# Retries that are rarer than this are left to a later round, if there is no room for a spare slot.
_RARE_RETRIES = 0.002


@dataclass(frozen=True)
class Timetable:
    turns: dict[int, Turn]  # by node
    round_epochs: int
    # The same as the epochs, unless the turns do not fit in them and rounds run back to back.
    round_ticks: int
    length_ticks: int  # from the start of a round to the end of its last turn


class TimetablePlanner:
    """`tries` (N,) is a frame's expected transmissions to each node's parent, or 0 where none can be lost.

    `keeps_slot` marks the nodes that need a slot even if the load gives them nothing to send.
    """

    def __init__(
        self,
        site: Site,
        load: Load,
        slot_ticks: int,
        jitter_ticks: int,
        tries: Floats,
        keeps_slot: list[bool],
        new_scheduler: Callable[[int], Scheduler],
    ) -> None:
        self._settings = site.spec.network
        self._timing = site.timing
        self._mains = site.deployment.mains
        self._load = load
        self._slot_ticks = slot_ticks
        self._jitter_ticks = jitter_ticks
        self._tries = tries
        self._keeps_slot = keeps_slot
        self._new_scheduler = new_scheduler
        self._retries = self._settings.retries if self._settings.ack else 0
        self._busiest = load.busiest(lambda node, size: 1)
        self._in_a_batch = (load.mean(lambda node, size: 1) * self._timing.batch).round()

    def choose(self) -> Timetable:
        if self._settings.round_epochs is not None:
            return self._best_for(self._settings.round_epochs)
        quick = self._best_for(1)
        # Only a parent on a battery gains from listening less often.
        if all(self._mains[turn.parent] for turn in quick.turns.values()):
            return quick
        epochs = self._slowest_round_epochs(quick)
        # Parents skip the epochs between a child's batches anyway, so a shorter round gains little.
        while epochs >= max(self._timing.batch, 2):
            slow = self._best_for(epochs)
            if self.is_on_time(slow):
                return slow
            epochs = epochs * 3 // 4
        return quick

    def _slowest_round_epochs(self, quick: Timetable) -> int:
        """The most epochs that fit the queues, and meet the deadline if each adds a quick round's time."""
        timing = self._timing
        usable_ticks = timing.slack_ticks - self._jitter_ticks + timing.period_ticks
        by_deadline = usable_ticks // (timing.period_ticks + quick.length_ticks)
        # Half of the queue is left for the frames that are made while a round is under way.
        by_queue = (self._settings.queue + 1) // 2 // max(self._load.most_frames(), 1)
        return min(by_deadline, by_queue)

    def latest_ticks(self, timetable: Timetable) -> int:
        """From a flush to the end of the turn that brings it to the sink."""
        waited = (timetable.round_epochs - 1) * self._timing.period_ticks
        return waited + self._jitter_ticks + timetable.length_ticks

    def is_on_time(self, timetable: Timetable) -> bool:
        keeps_up = timetable.round_ticks == timetable.round_epochs * self._timing.period_ticks
        return keeps_up and not self._timing.misses_deadline(self.latest_ticks(timetable))

    def _best_for(self, epochs: int) -> Timetable:
        """The most spare slots that are on time; or else enough to keep up, but late; or else none."""
        needed = self._needed_slots(epochs)
        round_ticks = epochs * self._timing.period_ticks
        timetable = None
        for spare in self._spare_slots(needed):
            timetable = self._place(needed + spare, epochs, round_ticks)
            if timetable and self.is_on_time(timetable):
                break
        slots = needed + (needed > 0) * (self._settings.spare_slots or 0) * bool(self._retries)
        timetable = timetable or self._place(slots, epochs, round_ticks)
        if timetable:
            return timetable
        endless = self._place(slots, epochs, UNLIMITED * self._slot_ticks)
        assert endless is not None
        return Timetable(endless.turns, epochs, endless.length_ticks, endless.length_ticks)

    def _place(self, slots: Ints, epochs: int, round_ticks: int) -> Timetable | None:
        round_slots = round_ticks // self._slot_ticks
        turns = self._new_scheduler(round_slots).place(self._load.routes, slots.tolist())
        if turns is None:
            return None
        # Whole rounds take their true time, which need not be a whole number of slots.
        rounds, last_slot = divmod(
            max((turn.end - 1 for turn in turns.values()), default=0), round_slots or 1
        )
        return Timetable(
            turns, epochs, round_ticks, rounds * round_ticks + (last_slot + 1) * self._slot_ticks
        )

    def _needed_slots(self, epochs: int) -> Ints:
        """(N,): a slot for each transmission of a node's busiest round."""
        routes = self._load.routes
        batches = divide_up(epochs, self._timing.batch)
        most = np.minimum(epochs * self._busiest, batches * self._in_a_batch).astype(int)
        needed = np.zeros(len(most), int)
        for node in routes.order:
            needed[node] = max(needed[node], most[node], self._keeps_slot[node])
            if needed[node] and routes.hops[node] > 1:
                needed[routes.parents[node]] = max(needed[routes.parents[node]], 1)
        return needed

    def _spare_slots(self, needed: Ints) -> Iterator[Ints]:
        """From a link's usual retries with room for one frame's worst luck, down to the fewest that keep up.

        A frame takes t tries on average, so n frames take n (t - 1) retries, with a variance of n t (t - 1).
        """
        if self._settings.spare_slots is not None:
            yield (needed > 0) * self._settings.spare_slots * bool(self._retries)
            return
        tries = np.maximum(self._tries, 1)
        usual = needed * (tries - 1) + 2 * np.sqrt(needed * tries * (tries - 1))
        wanted = np.minimum(usual.round() + self._retries, needed * self._retries)
        # A link that loses nothing wants one, to clear what queues up while a relay is dead.
        can_heal = max(self._load.routes.hops) > 1
        wanted = np.where(self._tries > 0, wanted, (needed > 0) * can_heal)
        fewest = np.ceil(needed * (self._load.busy_share * tries - 1) - _RARE_RETRIES).clip(0, wanted)
        last = None
        for share in _SPARE_SHARES:
            spare = np.maximum(np.floor(wanted * share), fewest).astype(int)
            if last is None or (spare != last).any():
                yield spare
            last = spare
