"""From training rows and what is asked of each node to its tables."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.tolerance.counts import LARGEST_COUNT, MISSING, centres_of, side_by_side, to_values
from wsn_sim.tolerance.examples import change_times
from wsn_sim.tolerance.forecast import FINE_STEPS
from wsn_sim.tolerance.learn_codes import learn_codes
from wsn_sim.tolerance.learn_forecast import learn_forecasts
from wsn_sim.tolerance.node import SILENT
from wsn_sim.tolerance.sender import Sender
from wsn_sim.tolerance.sizing import level_grids, set_size
from wsn_sim.tolerance.tables import (
    CHANNEL,
    DAY_SLOTS,
    MOST_MISSED,
    NODE,
    NodeDesign,
)
from wsn_sim.units import divide_up

Rule = Literal["forecast", "on_change", "raw"]

LONGEST_SPAN = 2**16
_LONGEST_DAY = 2**22  # epochs; the node's arithmetic on its phase then fits in 32 bits
_LONGEST_SILENCE = 2**27  # epochs; every promise then fits in 32 bits
_LEAST_DAY = 4  # epochs. In a slower log a daily heartbeat would be most of the traffic,
_SLOW_LOG_SILENCE = 16  # so it comes after this many
_COUNTER_BITS = 3
_MOST_BACKOFF_BITS = 2
_RAW_NEAR_BITS = 15
_MEAN_SHIFTS = np.array([0, 0.25, 0.6, 1])  # as shares of the longest
_SHAPE_SILENCES = np.array([0.3, 3.0])  # each curve's half-way lead, in mean silences of sending on change
_HEARTBEAT_SHARE = 0.12  # of a node's messages, as the training rows' silences would give them
_ABSENCE_SHARE = 0.02  # of a node's messages, at most, tell of an absence that soon ends
_WORTHWHILE_SAVING = 0.85  # after a stretch, a forecast must cut the frames to this share to earn its bits
_NEARLY_A_DAY = 0.75  # with a longer span than this, each stretch is its own heartbeat


class Demand(NamedTuple):
    """What is asked of one node."""

    name: str
    rule: Rule
    bounds: Ints  # (C,) counts: the error at which it speaks
    day_epochs: int
    span: int = 1  # epochs from a reading to the last in which it can be sent, plus one
    max_bits: int | None = None  # of a message
    heartbeat: int | None = None  # the longest silence, in epochs. None: chosen here
    repeats: int = 0


class Rehearsal(NamedTuple):
    send_share: float  # of epochs
    mean_bits: float  # of a message


def design_nodes(
    demands: Sequence[Demand], training: Sequence[Ints], kinds: Ints, seed: int = 0
) -> list[NodeDesign]:
    """From each node's training counts (T, C). Channels of one kind (ΣC,), counted from 0, learn together."""
    all_centres = centres_of(to_values(side_by_side(training), np.ones(1)), kinds)
    centres = np.split(all_centres, np.cumsum([len(demand.bounds) for demand in demands])[:-1])
    designs = [
        _plain_design(demand, counts, centre)
        for demand, counts, centre in zip(demands, training, centres, strict=True)
    ]
    learners = [number for number, demand in enumerate(demands) if demand.rule == "forecast"]
    if learners:
        learns = np.repeat([demand.rule == "forecast" for demand in demands], [len(c) for c in centres])
        _learn(
            [designs[number] for number in learners],
            [demands[number] for number in learners],
            [training[number] for number in learners],
            kinds[learns],
            seed,
        )
    return designs


def rehearse(design: NodeDesign, counts: Ints) -> Rehearsal:
    """What a node would send of these readings (T, C)."""
    bits, _ = Sender(design).encode(counts)
    sent = bits[bits != SILENT]
    return Rehearsal(max(len(sent), 1) / len(bits), float(sent.mean()) if len(sent) else 1.0)


def _plain_design(demand: Demand, counts: Ints, centres: Floats) -> NodeDesign:
    """A design that holds its readings and never waits: all that `raw` and `on_change` need."""
    is_raw = demand.rule == "raw"
    day_epochs = demand.day_epochs
    bounds = np.minimum(demand.bounds, LARGEST_COUNT // 64)
    channels = np.zeros(len(bounds), CHANNEL)
    channels["bound"] = bounds
    fine_steps = np.ones_like(bounds) if is_raw else np.maximum(bounds // FINE_STEPS, 1)
    channels["fine"] = level_grids(fine_steps, counts, centres, _RAW_NEAR_BITS if is_raw else 1)
    channels["coarse"] = level_grids(np.maximum(bounds, 1), counts, centres)
    channels["knees"] = 1

    node = np.zeros(1, NODE)
    node["span"] = 1
    node["shape_epochs"] = 1
    node["repeats"] = 0 if is_raw else demand.repeats
    node["patience"] = 1 if is_raw else min(_patience(counts, bounds), MOST_MISSED)
    node["day_epochs"] = np.clip(day_epochs, DAY_SLOTS, _LONGEST_DAY)
    design = NodeDesign(node, channels)
    usual_longest = day_epochs if day_epochs >= _LEAST_DAY else _SLOW_LOG_SILENCE
    longest = 1 if is_raw else min(demand.heartbeat or usual_longest, _LONGEST_SILENCE)
    _set_silences(design, longest, longest)
    set_size(design, demand.max_bits, demand.name)
    return design


def _patience(counts: Ints, bounds: Ints) -> int:
    """A run of missing readings longer than nearly all that the training rows have."""
    is_missing = np.pad(counts.T == MISSING, ((0, 0), (1, 1))).ravel()
    edges = np.flatnonzero(np.diff(is_missing))
    longest_first = np.sort(edges[1::2] - edges[::2])[::-1]
    allowed = counts.shape[1] * (2 + int(_ABSENCE_SHARE * change_times(counts, bounds).sum()))
    return max(3, longest_first[allowed] + 1 if allowed < len(longest_first) else 0)


def _set_silences(design: NodeDesign, shortest: int, longest: int) -> None:
    """The largest backoff must promise the longest silence, so the shortest may have to grow."""
    doublings = (divide_up(longest, shortest) - 1).bit_length()
    backoff_bits = min(doublings.bit_length(), _MOST_BACKOFF_BITS)
    design.node["backoff_bits"] = backoff_bits
    design.node["shortest_silence"] = max(shortest, divide_up(longest, 2 ** (2**backoff_bits - 1)))
    design.node["longest_silence"] = longest
    # Where every message is due by the deadline of its first epoch, a lost one needs no counter to show it.
    design.node["counter_bits"] = _COUNTER_BITS if longest > design.setting("span") else 0


def _learn(
    designs: list[NodeDesign],
    demands: list[Demand],
    training: list[Ints],
    kinds: Ints,
    seed: int,
) -> None:
    """Turns plain designs into ones that forecast and wait."""
    silence = _mean_silence(designs, training)
    longest_shift = min(np.log2(max(256, 4 * silence)), 12)
    for design in designs:
        design.node["mean_shifts"] = np.maximum(
            np.rint(longest_shift * _MEAN_SHIFTS), np.arange(len(_MEAN_SHIFTS))
        )
        design.node["shape_epochs"] = np.rint(silence * _SHAPE_SILENCES).clip(1)
    learn_forecasts(designs, training, kinds, seed)

    for design, demand in zip(designs, demands, strict=True):
        # A heartbeat ends the wait, so no stretch is longer than one that the user asked for.
        span = min(demand.span, demand.heartbeat or demand.span, LONGEST_SPAN)
        longest = design.setting("longest_silence")
        if demand.heartbeat is None and span > _NEARLY_A_DAY * longest:
            longest = span
        design.node["span"] = span
        design.node["length_bits"] = (span - 1).bit_length()
        _set_silences(design, longest, longest)
        set_size(design, demand.max_bits, demand.name)
    if any(design.setting("span") > 1 for design in designs):
        learn_codes(designs, training, kinds)
    for design, demand, counts in zip(designs, demands, training, strict=True):
        _choose_forecasting(design, demand, counts)
        if demand.heartbeat is None:
            _set_silences(design, _first_heartbeat(design, counts), design.setting("longest_silence"))
        set_size(design, demand.max_bits, demand.name)


def _mean_silence(designs: list[NodeDesign], training: list[Ints]) -> float:
    """Epochs between messages on change: the geometric mean over nodes, which a broken one cannot sway."""
    silences = [
        (counts != MISSING).any(axis=1).sum() / messages
        for design, counts in zip(designs, training, strict=True)
        if (messages := change_times(counts, design.channels["bound"]).sum()) > 0
    ]
    return float(np.exp(np.mean(np.log(silences or [1.0]))))


def _message_epochs(design: NodeDesign, counts: Ints) -> Ints:
    bits, _ = Sender(design).encode(counts)
    return np.flatnonzero(bits != SILENT)


def _choose_forecasting(design: NodeDesign, demand: Demand, counts: Ints) -> None:
    """A node that waits may do as well by holding, in fewer bits. Any other has its shadow to go by."""
    is_waiting = design.setting("span") > 1
    if is_waiting and design.setting("span") == design.setting("longest_silence"):
        return
    held_frames = len(_message_epochs(design, counts)) if is_waiting else 0
    design.node["forecasts"] = 1
    set_size(design, demand.max_bits, demand.name)
    if is_waiting and len(_message_epochs(design, counts)) > _WORTHWHILE_SAVING * held_frames:
        design.node["forecasts"] = 0


def _first_heartbeat(design: NodeDesign, counts: Ints) -> int:
    """The silence that only a few of the node's messages are followed by."""
    longest = design.setting("longest_silence")
    if design.setting("span") == longest:
        return longest
    silences = np.diff(_message_epochs(design, counts))
    silences = silences[silences > design.setting("repeats")] if design.setting("repeats") else silences
    if len(silences) == 0:
        return longest
    return int(np.clip(np.quantile(silences, 1 - _HEARTBEAT_SHARE) + 1, design.setting("span"), longest))
