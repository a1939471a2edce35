"""When a node that sends only news speaks. It is all integer arithmetic, and needs no clock but its epochs.

A node has a *drift*: how far what the server holds is from what the node knows. It speaks when that passes a
threshold, when news is due to be repeated, and when it has been silent for a heartbeat.

Under a cap, each epoch earns a share of a frame and each frame spends one. A node in debt raises its
threshold, doubling it for every few frames that it owes, so large news still gets out while small news waits.
Drift is bounded, and so then is the debt: over a long run the share of epochs that send comes under the cap.
"""

from typing import Any, NamedTuple

import numpy as np

from wsn_sim.compiling import inner
from wsn_sim.encoders.fixed_point import CHANCE_BITS, LOG_BITS, chance_of

NEVER = 2**31 - 1  # epochs
# News comes in bursts, so a later repeat is often made needless by fresh news.
_FIRST_REPEAT_EPOCHS = 2
_LATER_REPEAT_EPOCHS = 12
_FRAME = 1 << 20  # units of credit
_MOST_CREDIT = 1000 * _FRAME
# Busy spells are when news matters most, so a threshold doubles only once a node owes this many epochs'
# credit.
_DOUBLING_EPOCHS = 2048
_LEAST_DOUBLING_FRAMES = 2

#: What a node does with a sample. A repeat says again what the server should already hold, so losing it does
#: no harm.
KEEP_SILENT, SEND_NEWS, SEND_REPEAT = range(3)
PACER = np.dtype([(name, np.int64) for name in ("credit", "silent_epochs", "repeats_left")])


class Pacing(NamedTuple):
    threshold: int  # in the units of the node's drift
    heartbeat_epochs: int = NEVER
    repeats: int = 0
    earned: int = _FRAME  # credit an epoch
    doubling_debt: int = _FRAME

    def capped(self, frames_an_epoch: float, most_doubling_frames: int) -> "Pacing":
        doubling_frames = np.clip(
            _DOUBLING_EPOCHS * frames_an_epoch, _LEAST_DOUBLING_FRAMES, most_doubling_frames
        )
        return self._replace(
            earned=max(int(frames_an_epoch * _FRAME), 1), doubling_debt=int(doubling_frames * _FRAME)
        )


def new_pacer() -> Any:
    """A node's state at the start, as an array of one record."""
    return np.zeros(1, PACER)


@inner
def decide(pacing: Pacing, pacer: Any, drift: int, elapsed_epochs: int) -> int:
    """Call once for each sample, with the epochs since the one before. `drift` is below 2^32."""
    pacer.credit = min(pacer.credit + pacing.earned * elapsed_epochs, _MOST_CREDIT)
    pacer.silent_epochs += elapsed_epochs
    if pacer.credit < 0:
        doublings = (pacer.credit << LOG_BITS) // pacing.doubling_debt
        drift = drift * chance_of(doublings) >> CHANCE_BITS
    is_first_repeat = pacer.repeats_left == pacing.repeats
    repeat_epochs = _FIRST_REPEAT_EPOCHS if is_first_repeat else _LATER_REPEAT_EPOCHS
    is_news = drift > pacing.threshold
    if is_news:
        pacer.repeats_left = pacing.repeats
    elif pacer.repeats_left and pacer.silent_epochs >= repeat_epochs:
        pacer.repeats_left -= 1
    elif pacer.silent_epochs < pacing.heartbeat_epochs:
        return KEEP_SILENT
    pacer.credit = max(pacer.credit - _FRAME, -_MOST_CREDIT)
    pacer.silent_epochs = 0
    # Where nothing is expected to be lost, a heartbeat may as well bring the server up to date.
    return SEND_NEWS if is_news or pacing.repeats == 0 else SEND_REPEAT
