"""The times and sizes of IEEE 802.15.4 at 2.4 GHz, and the bit error rate of its O-QPSK."""

import math

from wsn_sim.compiling import compiled

BYTE_TICKS = 32_000
BACKOFF_TICKS = 320_000
ASSESSMENT_TICKS = 128_000
TURNAROUND_TICKS = 192_000
ACK_WAIT_TICKS = 864_000
SHORT_PAUSE_TICKS = 192_000
LONG_PAUSE_TICKS = 640_000

PHY_BYTES = 6
MAC_BYTES = 11
OVERHEAD_BYTES = PHY_BYTES + MAC_BYTES
MAX_PAYLOAD_BYTES = 127 - MAC_BYTES
SHORT_PAYLOAD_BYTES = 18 - MAC_BYTES
ACK_BYTES = 11
ACK_TICKS = ACK_BYTES * BYTE_TICKS

# A free receiver locks on to a frame whose first bit is this far above the noise and interference.
LOCK_SINR = 10 ** (-5 / 10)
# From here up the bit error rate is below 1e-40.
CLEAN_SINR = 10.0

_TERMS = tuple(((-1) ** k * math.comb(16, k) / 30, 20 * (1 / k - 1)) for k in range(2, 17))


def air_ticks(payload_bytes: int) -> int:
    return (OVERHEAD_BYTES + payload_bytes) * BYTE_TICKS


@compiled
def bit_error_rate(sinr: float) -> float:
    """O-QPSK with 16-ary spreading, at a linear ratio of signal to noise and interference.

    BER = 1/30 * sum over k = 2..16 of (-1)^k * C(16, k) * exp(20 * SINR * (1/k - 1)), as in ns-3's
    LrWpanErrorModel, which follows annex E of IEEE 802.15.4-2006.

    >>> round(bit_error_rate(10 ** (-1 / 10)), 5)
    0.00115
    """
    if sinr >= CLEAN_SINR:
        return 0.0
    total = 0.0
    for weight, rate in _TERMS:
        total += weight * math.exp(rate * sinr)
    return min(total, 0.5)


@compiled
def survival(sinr: float, duration_ticks: int) -> float:
    """The chance that no bit is wrong in a stretch of a frame."""
    return (1 - bit_error_rate(sinr)) ** (8 * duration_ticks / BYTE_TICKS)
