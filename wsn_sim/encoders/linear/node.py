"""The node's end of `triggered` for a linear system, in integer arithmetic alone.

The node filters its own readings into an estimate a, and carries its last message forward as the server
does, into b. In each epoch, with n states and M readings:

    a ← a + K (y − G a)        speak if ‖a − b‖² has passed the threshold        a ← F a,  b ← F b

Stored numbers fit 32 bits and sums fit 64. A number that would pass LIMIT stops there.
"""

from typing import Any, NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.compiling import compiled, inner
from wsn_sim.encoders.pacing import KEEP_SILENT, Pacing, decide, new_pacer

LIMIT = 2**30 - 1
MISSING = -(2**31)
_MOST_DRIFT = 2**32 - 1
_THRESHOLD_BITS = 12
_LEAST_THRESHOLD = 4  # the pacer's rate cap can bring any drift down to this
_FARTHEST = 2**26  # a gap counts as at most this, so that the squares of a thousand of them add up in 64 bits


class FixedMatrix(NamedTuple):
    """Row i is `mantissas[i]` × 2^−shifts[i]."""

    mantissas: Ints  # (rows, columns)
    shifts: Ints  # (rows,)

    @classmethod
    def of(cls, matrix: Floats) -> "FixedMatrix":
        """Each row's mantissas add up to under 2³¹ in size, so that its products add up in 64 bits."""
        sizes = np.abs(matrix).sum(axis=1)
        shifts = np.clip(30 - np.frexp(sizes)[1], 1, 60).astype(np.int64)
        most = 2**31 // matrix.shape[1] - 1
        mantissas = np.rint(np.ldexp(matrix, shifts[:, None]))
        mantissas[sizes >= 2**29] = mantissas[sizes >= 2**29].clip(-most, most)
        return cls(mantissas.astype(np.int64), shifts)


class NodeTables(NamedTuple):
    """Readings are in units of 1 / `scales`. States are in one small unit of their standard form."""

    scales: Floats  # (M,): the converter's, outside the node's own arithmetic
    dynamics: FixedMatrix  # (n, n): F
    measurement: FixedMatrix  # (M, n): G
    gains: FixedMatrix  # (rows × n, M): K, larger while the filter is new
    gain_ends: Ints  # (rows − 1,): the count of epochs at which each gain gives way to the next
    initial: Ints  # (n,)
    # A message is a level for each of the first r states.
    lowest: Ints  # (r,)
    steps: Ints  # (r,)
    widths: Ints  # (r,)
    drift_shift: int  # a squared distance is shifted down this far, to fit the pacer's 32 bits
    pacing: Pacing  # in samples

    def with_threshold(self, squared_distance: int) -> "NodeTables":
        shift = max(squared_distance.bit_length() - _THRESHOLD_BITS, 0)
        threshold = max(squared_distance >> shift, _LEAST_THRESHOLD)
        return self._replace(drift_shift=shift, pacing=self.pacing._replace(threshold=threshold))

    @property
    def threshold(self) -> int:
        """As a squared distance."""
        return self.pacing.threshold << self.drift_shift

    @property
    def table_bytes(self) -> int:
        matrices = self.dynamics, self.measurement, self.gains
        vectors = self.gain_ends, self.initial, self.lowest, self.steps, self.widths
        in_matrices = sum(4 * each.mantissas.size + each.shifts.size for each in matrices)
        return in_matrices + sum(4 * each.size for each in vectors) + 4 * (1 + len(self.pacing))

    def integers(self, windows: Floats) -> Ints:
        """Readings (n, M) as the node's converter gives them."""
        whole = np.rint(np.clip(windows * self.scales, -LIMIT, LIMIT))
        return np.where(np.isnan(windows), MISSING, whole).astype(np.int64)


class NodeState(NamedTuple):
    own: Ints  # (n,): a
    held: Ints  # (n,): b
    filtered_epochs: Ints  # (1,): falls again while there are no readings
    unpaced_epochs: Ints  # (1,): since it last could have spoken
    pacer: Any  # (1,) of PACER
    # Scratch.
    surprises: Ints  # (M,)
    moved: Ints  # (n,)

    @classmethod
    def at_start(cls, tables: NodeTables) -> "NodeState":
        pacer = new_pacer()
        pacer["silent_epochs"] = tables.pacing.heartbeat_epochs  # so that it speaks at once
        return cls(
            own=tables.initial.copy(),
            held=np.zeros(len(tables.initial), np.int64),
            filtered_epochs=np.zeros(1, np.int64),
            unpaced_epochs=np.zeros(1, np.int64),
            pacer=pacer,
            surprises=np.zeros(len(tables.scales), np.int64),
            moved=np.zeros(len(tables.initial), np.int64),
        )


@compiled
def run_node(tables: NodeTables, state: NodeState, readings: Ints, sends: Bools, levels: Ints) -> None:
    """For each epoch's readings (T, M): whether it speaks (T,), and the levels (T, r) that it would send."""
    for t in range(len(readings)):
        has_readings = _filter(tables, state, readings[t])
        gained, is_in_range = _quantise(tables, state, levels[t])
        drift = min(max(gained, 0) >> tables.drift_shift, _MOST_DRIFT)
        # A node that cannot see, or cannot say what it sees, keeps quiet, and so what is held for it fades.
        can_speak = has_readings and is_in_range
        state.unpaced_epochs[0] = min(state.unpaced_epochs[0] + 1, LIMIT)
        sends[t] = False
        if can_speak:
            sends[t] = decide(tables.pacing, state.pacer[0], drift, state.unpaced_epochs[0]) != KEEP_SILENT
            state.unpaced_epochs[0] = 0
        if sends[t]:
            for i in range(len(state.held)):
                state.held[i] = (
                    tables.lowest[i] + levels[t, i] * tables.steps[i] if i < levels.shape[1] else 0
                )
        _advance(tables.dynamics, state.own, state.moved)
        _advance(tables.dynamics, state.held, state.moved)


@inner
def _filter(tables: NodeTables, state: NodeState, readings: Ints) -> bool:
    """Says whether there were readings to go by. One at the converter's limit could be anything beyond it."""
    has_readings = False
    is_clipped = False
    for m in range(len(readings)):
        state.surprises[m] = 0
        if readings[m] != MISSING:
            has_readings = True
            is_clipped |= abs(readings[m]) >= LIMIT
            state.surprises[m] = _limited(readings[m] - _row_times(tables.measurement, m, state.own), LIMIT)
    count = state.filtered_epochs[0]
    row = 0
    while row < len(tables.gain_ends) and count >= tables.gain_ends[row]:
        row += 1
    for i in range(len(state.own)):
        change = _row_times(tables.gains, row * len(state.own) + i, state.surprises)
        state.own[i] = _limited(state.own[i] + change, LIMIT)
    state.filtered_epochs[0] = min(count + 1, tables.gain_ends[-1]) if has_readings else max(count - 1, 0)
    return has_readings and not is_clipped


@inner
def _quantise(tables: NodeTables, state: NodeState, levels: Ints) -> tuple[int, bool]:
    """The nearest levels to a. Returns how much nearer than b they are, in squared distance."""
    gained = 0
    is_in_range = True
    for i in range(len(levels)):
        top = (1 << tables.widths[i]) - 1
        nearest = (state.own[i] - tables.lowest[i] + tables.steps[i] // 2) // tables.steps[i]
        is_in_range &= -1 <= nearest <= top + 1
        levels[i] = min(max(nearest, 0), top)
        before = _limited(state.own[i] - state.held[i], _FARTHEST)
        after = _limited(state.own[i] - tables.lowest[i] - levels[i] * tables.steps[i], _FARTHEST)
        gained += before * before - after * after
    return gained, is_in_range


@inner
def _advance(dynamics: FixedMatrix, vector: Ints, room: Ints) -> None:
    for i in range(len(vector)):
        room[i] = _row_times(dynamics, i, vector)
    for i in range(len(vector)):
        vector[i] = room[i]


@inner
def _row_times(matrix: FixedMatrix, row: int, vector: Ints) -> int:
    total = 1 << (matrix.shifts[row] - 1)  # rounds to the nearest
    for j in range(len(vector)):
        total += matrix.mantissas[row, j] * vector[j]
    return _limited(total >> matrix.shifts[row], LIMIT)


@inner
def _limited(value: int, limit: int) -> int:
    return min(max(value, -limit), limit)
