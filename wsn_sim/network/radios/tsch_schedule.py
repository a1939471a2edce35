"""Places each node's turn in a round of TSCH slots, on one of 16 channels.

It is greedy list scheduling. Turns are taken in the order in which they become ready, which is when all of a
node's children have had theirs. Each gets the first run of slots in which the node and its parent are both
free, and in which some channel is unused, or used only by links too far away to matter.

A set of slots is an integer, with bit s for slot s of the round.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush

from wsn_sim.network.radios.oqpsk import CLEAN_SINR
from wsn_sim.network.routing import Routes

CHANNELS = 16
# Interference this far below the noise changes nothing, even on a link that is weak already.
_NEGLIGIBLE = 0.01
# More links at once on one channel would seldom shorten a round, and each must be checked against the rest.
_MOST_SHARING = 16


@dataclass(slots=True)
class Turn:
    """A node's run of slots towards its parent."""

    node: int
    parent: int
    start: int  # slots after the leaves' round begins; a round or more if the tree is too deep for one
    slots: int
    channel: int = 0
    mask: int = 0
    room_mw: float = 0.0  # the further interference that it can bear, at either end

    @property
    def end(self) -> int:
        return self.start + self.slots


class Scheduler:
    """Links share a channel only where `power_mw(sender, receiver)` is given, and shows that they can."""

    def __init__(
        self, round_slots: int, noise_mw: float, power_mw: Callable[[int, int], float] | None
    ) -> None:
        self._round_slots = round_slots
        self._noise_mw = noise_mw
        self._power_mw = power_mw
        self._on_channel: list[list[Turn]] = [[] for _ in range(CHANNELS)]
        self._channel_masks = [0] * CHANNELS

    def place(self, routes: Routes, slots: Sequence[int]) -> dict[int, Turn] | None:
        """The turn of each node that wants slots, as its parent must too. None if they do not fit a round."""
        senders = [node for node in routes.order if slots[node]]
        children_left = [0] * len(slots)
        for node in senders:
            children_left[routes.parents[node]] += 1
        ready_at = [0] * len(slots)
        busy = [0] * len(slots)
        # Of the turns that are ready together, the furthest from the sink goes first.
        ready = [(0, -routes.hops[node], node) for node in senders if not children_left[node]]
        heapify(ready)
        turns = {}
        while ready:
            *_, node = heappop(ready)
            parent = routes.parents[node]
            turn = Turn(node, parent, ready_at[node], slots[node])
            if not self._move_to_free_slots(turn, busy[node] | busy[parent]):
                return None
            turns[node] = turn
            busy[parent] |= turn.mask
            ready_at[parent] = max(ready_at[parent], turn.end)
            children_left[parent] -= 1
            if not children_left[parent] and slots[parent]:
                heappush(ready, (ready_at[parent], -routes.hops[parent], parent))
        return turns

    def _move_to_free_slots(self, turn: Turn, busy: int) -> bool:
        run = (1 << turn.slots) - 1
        latest = turn.start + self._round_slots
        while turn.start < latest:
            offset = turn.start % self._round_slots
            ahead = busy >> offset
            if offset + turn.slots > self._round_slots:
                turn.start += self._round_slots - offset
            elif ahead & run:
                past_clash = (ahead & run).bit_length()
                turn.start += past_clash + _trailing_ones(ahead >> past_clash)
            else:
                turn.mask = run << offset
                if self._take_channel(turn):
                    return True
                turn.start += 1
        return False

    def _take_channel(self, turn: Turn) -> bool:
        if self._power_mw is not None:
            signal_mw = self._power_mw(turn.node, turn.parent)
            turn.room_mw = max(signal_mw / CLEAN_SINR - self._noise_mw, _NEGLIGIBLE * self._noise_mw)
        channel = next((each for each in range(CHANNELS) if not self._channel_masks[each] & turn.mask), None)
        if channel is None:
            channel = next((each for each in range(CHANNELS) if self._share(turn, each)), None)
        if channel is None:
            return False
        turn.channel = channel
        self._on_channel[channel].append(turn)
        self._channel_masks[channel] |= turn.mask
        return True

    def _share(self, turn: Turn, channel: int) -> bool:
        """Join the links that use a channel at the same time, if every one can bear all the others."""
        power_mw = self._power_mw
        others = [other for other in self._on_channel[channel] if other.mask & turn.mask]
        if power_mw is None or len(others) >= _MOST_SHARING:
            return False
        couplings = []
        for other in others:
            # Frames go one way and ACKs the other, so either end of a link may disturb either end of another.
            ends = [
                (ours, theirs) for ours in (turn.node, turn.parent) for theirs in (other.node, other.parent)
            ]
            couplings.append(max(power_mw(ours, theirs) for ours, theirs in ends))
            if couplings[-1] > other.room_mw or sum(couplings) > turn.room_mw:
                return False
        for other, coupling in zip(others, couplings, strict=True):
            other.room_mw -= coupling
        turn.room_mw -= sum(couplings)
        return True


def _trailing_ones(bits: int) -> int:
    return (~bits & bits + 1).bit_length() - 1
