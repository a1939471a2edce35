"""How many bits a design's levels and messages may take."""

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING
from wsn_sim.tolerance.tables import GRID, TERMS, USUAL_MAX_BITS, NodeDesign, Records

_MOST_TERM_BITS = 14  # of one term's code
_MOST_NEAR_BITS = 31  # so that a near code fits 32 bits
_NEAR_REACH = 1.5  # near levels reach so many times as far as the training readings that they are for,
_NEAR_SPARE = 4  # and so many steps more
_LEAST_RANGE = 10_000  # steps beyond its centre that a channel can deliver, however small the frame


def _bits_for(levels: Ints) -> Ints:
    """The width of a code for levels from -n to n."""
    return np.array([(2 * level).bit_length() for level in levels.tolist()])


def _whole_range_bits(steps: Ints) -> Ints:
    return _bits_for((LARGEST_COUNT + steps.astype(np.int64) // 2) // steps)


def level_grids(steps: Ints, counts: Ints, centres: Floats, least_near_bits: int = 1) -> Records:
    """For each channel, with the width of near levels that is cheapest for its training counts (T, C)."""
    grids = np.zeros(len(steps), GRID)
    grids["step"] = steps
    grids["centre"] = np.rint(centres / steps)
    grids["far_bits"] = _whole_range_bits(steps)
    for grid, column, centre in zip(grids, counts.T, centres, strict=True):
        far_bits = int(grid["far_bits"])
        widths = np.arange(min(least_near_bits, far_bits), min(far_bits, _MOST_NEAR_BITS) + 1)
        reaches = ((2.0 ** (widths - 1) - 1) / _NEAR_REACH - _NEAR_SPARE) * grid["step"]
        distances = np.sort(np.abs(column[column != MISSING] - centre))
        near_shares = np.searchsorted(distances, reaches) / max(len(distances), 1)
        grid["near_bits"] = widths[np.argmin(near_shares * widths + (1 - near_shares) * far_bits)]
    return grids


def set_size(design: NodeDesign, limit_bits: int | None, name: str) -> None:
    """Sets the longest message, in which any one epoch's readings must fit."""
    channels = design.channels
    header_bits = design.setting("counter_bits") + design.setting("backoff_bits")
    term_bits = design.setting("forecasts") * TERMS * _MOST_TERM_BITS
    snapshot_bits = header_bits + int((1 + channels["fine"]["far_bits"].astype(int) + term_bits).sum())
    framing_bits = header_bits + 1
    max_bits = snapshot_bits
    if design.setting("span") > 1:
        framing_bits += design.setting("length_bits") + 1 + design.setting("forecasts")
        max_bits = max(USUAL_MAX_BITS, 4 * snapshot_bits)
    max_bits = min(max_bits, limit_bits or max_bits)
    design.node["max_bits"] = max_bits
    design.node["may_be_coarse"] = design.setting("span") == 1 and max_bits < snapshot_bits
    channels["largest"] = LARGEST_COUNT
    channels["coarse"]["far_bits"] = _whole_range_bits(channels["coarse"]["step"])
    if max_bits < snapshot_bits or design.setting("span") > 1:
        _narrow_range(channels, max_bits, framing_bits, name)


def _narrow_range(channels: Records, max_bits: int, framing_bits: int, name: str) -> None:
    """Where a frame cannot hold 32-bit extremes of every channel at once, they give up some of that range."""
    grids = channels["coarse"]
    whole = grids["far_bits"].astype(int)
    least = np.minimum(_bits_for(np.abs(grids["centre"].astype(np.int64)) + _LEAST_RANGE), whole)
    least = np.maximum(least, grids["near_bits"])
    for most in range(whole.max(), 0, -1):
        widths = np.clip(most, least, whole)
        needed = framing_bits + int((1 + widths).sum())
        if needed <= max_bits:
            break
    else:
        raise InputError(
            f"A message of node {name} may have {max_bits} bits, but its {len(channels)} channels can need "
            f"{needed} in one epoch. Allow longer messages, or give it fewer channels."
        )
    grids["far_bits"] = widths
    reach = (2 ** (widths - 1) - 2) * grids["step"].astype(np.int64)  # a path may lie one level beyond
    channels["largest"] = np.where(widths < whole, reach, LARGEST_COUNT)
