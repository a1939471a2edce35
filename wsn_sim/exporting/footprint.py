"""Upper bounds on a node's flash and RAM, without a compiler. Tests hold them against a real build.

The figures are for a Cortex-M0+ with gcc -Os, and include the compiler's own arithmetic routines.
"""

from collections.abc import Mapping, Sequence

from wsn_sim.tolerance.tables import CHANNEL_STATE, NODE_STATE, SURVIVORS

_FRAMING_CODE_BYTES = 1000
_CODE_BYTES = {
    "wsn_raw": 300,
    "wsn_on_change": 1650,
    "wsn_triggered": 4100,
    "wsn_codebook": 1800,
    "wsn_gate": 2200,
    "wsn_weighted": 600,
    "wsn_budgeted": 1750,
    "wsn_snapshots": 4000,
    "wsn_stretches": 6600,
}
_FRAMING_STATE_BYTES = 24
_RECORD_BYTES = 4  # besides its message
_PACER_BYTES = 12
_PATH_HEAD_BYTES = 24
_WORD = 4
_ALIGNMENT = 8


def flash_bytes(functions: Sequence[str], table_bytes: int) -> int:
    return _FRAMING_CODE_BYTES + sum(_CODE_BYTES[function] for function in functions) + table_bytes


def state_bytes(sizes: Mapping[str, int]) -> int:
    """Of a wsn_state, with these sizes in wsn_node.h. The schemes' memories share their room."""
    on_change = _PACER_BYTES + _WORD * sizes["ON_CHANGE_SLOTS"]
    triggered = _PACER_BYTES + _WORD * (3 * sizes["TRIGGERED_STATES"] + 3 * sizes["TRIGGERED_SLOTS"] + 1)
    channel = CHANNEL_STATE.itemsize
    if sizes["PATH_BYTES"]:
        channel += 2 * _aligned(SURVIVORS * (_PATH_HEAD_BYTES + sizes["PATH_BYTES"]))
    tolerance = NODE_STATE.itemsize + channel * sizes["TOLERANCE_CHANNELS"]
    batch = sizes["BATCH"] * (_RECORD_BYTES + sizes["MAX_MESSAGE"])
    return _FRAMING_STATE_BYTES + _aligned(max(on_change, triggered, tolerance)) + _aligned(batch)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
