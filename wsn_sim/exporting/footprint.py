"""Upper bounds on a node's flash and RAM, without a compiler. Tests hold them against a real build.

The figures are for a Cortex-M0+ with gcc -Os, and include the compiler's own arithmetic routines.
"""

from collections.abc import Mapping, Sequence

from wsn_sim.tolerance.tables import CHANNEL_STATE, SURVIVORS

_FRAMING_CODE_BYTES = 1000
_CODE_BYTES = {
    "wsn_raw": 300,
    "wsn_on_change": 1650,
    "wsn_triggered": 4100,
    "wsn_codebook": 1800,
    "wsn_gate": 2200,
    "wsn_weighted": 600,
    "wsn_budgeted": 1750,
    "wsn_snapshots": 3150,
    "wsn_stretches": 5500,
}
_FRAMING_STATE_BYTES = 20
_RECORD_BYTES = 4  # besides its message
_PACER_BYTES = 12
_PATH_HEAD_BYTES = 24
_WORD = 4
_GATE_BYTES = 16
_GATE_PADDING_BYTES = 12  # its credit has 64 bits, so the state is aligned to those
_TOLERANCE_BYTES = 32  # besides its channels
_WAITING_BYTES = 8


def flash_bytes(functions: Sequence[str], table_bytes: int) -> int:
    return _FRAMING_CODE_BYTES + sum(_CODE_BYTES[function] for function in functions) + table_bytes


def state_bytes(sizes: Mapping[str, int]) -> int:
    """Of a wsn_state, with these sizes in wsn_node.h. The schemes' memories share their room."""
    on_change = _PACER_BYTES + _WORD * sizes["ON_CHANGE_SLOTS"]
    triggered = _PACER_BYTES + _WORD * (3 * sizes["TRIGGERED_STATES"] + 3 * sizes["TRIGGERED_SLOTS"] + 2)
    gate = _GATE_BYTES if sizes["POSTERIOR_STATES"] else 0
    tolerance = _TOLERANCE_BYTES + CHANNEL_STATE.itemsize * sizes["TOLERANCE_CHANNELS"]
    if sizes["PATH_BYTES"]:
        paths = 2 * _aligned(SURVIVORS * (_PATH_HEAD_BYTES + sizes["PATH_BYTES"]))
        tolerance += _WAITING_BYTES + paths * sizes["TOLERANCE_CHANNELS"]
    memory = _aligned(max(on_change, triggered, gate, tolerance))
    batch = _aligned(sizes["BATCH"] * (_RECORD_BYTES + sizes["MAX_MESSAGE"]))
    return _FRAMING_STATE_BYTES + memory + batch + (_GATE_PADDING_BYTES if gate else 0)


def _aligned(size: int) -> int:
    return size + -size % _WORD
