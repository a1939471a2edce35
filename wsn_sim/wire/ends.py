"""Finding where a message ends without decoding it, so that the next one in its frame can be found."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Bytes, Ints
from wsn_sim.compiling import inner
from wsn_sim.errors import InputError
from wsn_sim.wire.bits import bit_at

STOP = -1


@dataclass(frozen=True, eq=False)
class MessageEnds:
    """An automaton that runs over a message's bits, from state 0.

    In state s it passes over skips[s] bits. If branches[s] is (STOP, STOP), the message ends there.
    Otherwise it reads one bit b, and goes to state branches[s, b].
    """

    skips: Ints  # (states,)
    branches: Ints  # (states, 2)

    def __post_init__(self) -> None:
        # The compiled reader trusts these tables, and they may come from a file.
        fits = (
            self.branches.shape == (len(self.skips), 2)
            and 0 <= self.skips.min(initial=0) <= self.skips.max(initial=0) <= np.iinfo(np.int32).max
            and STOP <= self.branches.min(initial=STOP) <= self.branches.max(initial=STOP) < len(self.skips)
            and np.array_equal(self.branches[:, 0] == STOP, self.branches[:, 1] == STOP)
        )
        if not fits:
            raise InputError("The tables that say where a message ends do not fit together.")

    @classmethod
    def fixed(cls, bits: int) -> "MessageEnds":
        """For messages that all have one length."""
        return cls(np.array([bits], np.int32), np.full((1, 2), STOP, np.int32))


def side_by_side(automata: Sequence[MessageEnds]) -> tuple[MessageEnds, list[int]]:
    """One table that holds all of these automata, and the state at which each starts in it."""
    skips: list[Ints] = [np.zeros(0, np.int32)]
    branches = [np.zeros((0, 2), np.int32)]
    first_states = []
    states = 0
    for each in automata:
        first_states.append(states)
        skips.append(each.skips)
        branches.append(np.where(each.branches == STOP, STOP, each.branches + states))
        states += len(each.skips)
    table = MessageEnds(np.concatenate(skips, dtype=np.int32), np.concatenate(branches, dtype=np.int32))
    return table, first_states


@inner
def message_end(skips: Ints, branches: Ints, state: int, data: Bytes, at: int, end: int) -> int:
    """The bit after the message that starts at bit `at`. It is beyond `end` if the message is cut short."""
    at += skips[state]
    while branches[state, 0] != STOP and at <= end:
        state = branches[state, bit_at(data, at)]
        at += 1 + skips[state]
    return at
