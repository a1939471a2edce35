"""The records that a node runs from (its design) and keeps (its state). Each is a C struct."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsn_sim.arrays import Bytes
from wsn_sim.units import divide_up

Record = Any  # one element of an array of these types; compiled code reads its fields as attributes
Records = NDArray[Any]

USUAL_MAX_BITS = 242 * 8  # of a stretch, where the radio sets no limit: the largest LoRaWAN payload

MOST_MISSED = 2**16 - 1
MEANS = 4  # running means of each channel
DAY_SLOTS = 12
SIGNED_INPUTS = MEANS + 6  # of the forecast's network, which change sign with the readings; see `trends`
INPUTS = SIGNED_INPUTS + 2
HIDDEN = 8
SHAPES = 2  # curves that a forecast adds to its offset
TERMS = 1 + SHAPES

SURVIVORS = 3  # paths kept for each channel
SIZE_CLASSES = 4  # of a path's last move: none yet, one level, two, more
AGE_CLASSES = 6  # of the time since then
DECISIONS = 7  # kinds of yes or no in a path's code; `path_code` names them

# Rounds a reading to a whole number of steps, its *level*. Levels near the centre have the shorter code.
GRID = np.dtype([("step", "i4"), ("centre", "i4"), ("near_bits", "u1"), ("far_bits", "u1")], align=True)

NODE = np.dtype(
    [
        ("max_bits", "i4"),  # of a message
        ("span", "i4"),  # the most epochs that one message may tell of; 1 means no waiting
        ("shortest_silence", "i4"),  # epochs to the first heartbeat
        ("longest_silence", "i4"),  # each further one doubles the wait, up to this
        ("patience", "i4"),  # epochs without a reading before a channel is called absent
        ("day_epochs", "i4"),  # at least DAY_SLOTS
        ("shape_epochs", "i4", SHAPES),  # the lead at which each curve is half way
        ("mean_shifts", "u1", MEANS),  # each mean forgets 2^-shift an epoch
        ("counter_bits", "u1"),
        ("backoff_bits", "u1"),
        ("length_bits", "u1"),
        ("repeats", "u1"),  # further messages after each that has news
        ("forecasts", "u1"),  # 0: the server holds the last reading
        ("may_be_coarse", "u1"),  # a snapshot can be too long for a message
    ],
    align=True,
)

CHANNEL = np.dtype(
    [
        ("bound", "i4"),
        ("largest", "i4"),  # readings are cut to this size: all of 32 bits, unless frames are very small
        ("fine", GRID),  # for snapshots
        ("coarse", GRID),  # for paths
        ("knees", "i4", INPUTS),  # the size at which each input is half way to its limit
        ("hidden_weights", "i2", (HIDDEN, INPUTS)),
        ("output_weights", "i2", (TERMS, HIDDEN)),
        ("direct_weights", "i2", (TERMS, SIGNED_INPUTS)),
        ("chances", "u2", (SIZE_CLASSES, AGE_CLASSES, DECISIONS)),  # of a yes, in 4,096ths
    ],
    align=True,
)

FORECAST_TABLES = ("knees", "hidden_weights", "output_weights", "direct_weights")
_PATH_TABLES = ("chances",)
CHANNEL_TABLES = FORECAST_TABLES + _PATH_TABLES  # firmware keeps these apart from the channel's record
_NODE_RECORD_BYTES = 120  # in firmware, at most
_CHANNEL_RECORD_BYTES = 60

# What the server holds for a channel: a reading, or MISSING, and how it is expected to move.
FORECAST = np.dtype([("reading", "i4"), ("terms", "i1", TERMS)], align=True)

NODE_STATE = np.dtype(
    [
        ("age", "i4"),  # epochs since the forecasts were made
        ("promise", "i4"),  # the age by which the next message is due
        ("recorded", "i4"),  # epochs in the paths
        ("waited", "i4"),  # epochs for which the server has been wrong
        ("shadow_age", "i4"),  # epochs since sending on change would have spoken
        ("phase", "i4"),  # epochs into the node's own day, which starts when the node does
        ("credit", "i2"),  # frames saved against sending on change, in tenths
        ("days", "u1"),
        ("counter", "u1"),
        ("backoff", "u1"),
        ("repeats_left", "u1"),
        ("has_read", "u1"),  # since the last message
        ("shadow_has_read", "u1"),
        ("shadow_frames", "u1"),  # so far, counted only until they have earned the loan
        ("is_brisk", "u1"),  # the shadow's last silence was short
        ("generation", "u1"),  # which half of the paths is current
    ],
    align=True,
)

CHANNEL_STATE = np.dtype(
    [
        ("last", "i4"),  # the latest reading
        ("shadow", "i4"),  # what the server would hold if the node sent on change
        ("held", FORECAST),
        ("distances", "i4", MEANS),  # of the reading from each running mean
        ("roughness", "i4"),  # the mean size of a change
        ("slot_change", "i4"),  # since this slot of the day began
        ("missed", "u2"),  # epochs since the latest reading, up to MOST_MISSED
        ("profile", "i1", DAY_SLOTS),  # the mean change in each slot
    ],
    align=True,
)

# One way through a channel's tolerances, with the arithmetic coder that has written it so far.
PATH = np.dtype(
    [
        ("cost", "i4"),  # in sixteenths of a bit; -1 for a free place
        ("level", "i4"),
        ("age", "i4"),  # epochs since the last move
        ("position", "i4"),  # bits written
        ("pending", "i4"),  # bits that are owed, and depend on the next one
        ("low", "u2"),
        ("high", "u2"),
        ("move", "i1"),  # the last move, cut to the size classes
        ("absent", "u1"),
        ("parent", "u1"),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class NodeDesign:
    node: Records  # (1,) of NODE
    channels: Records  # (C,) of CHANNEL

    def setting(self, name: str) -> int:
        return int(self.node[name][0])

    @property
    def used_bytes(self) -> int:
        """Of a node's constants, without the tables that it never reads."""
        tables = sum(self.channels[name].nbytes for name in self.used_tables)
        return _NODE_RECORD_BYTES + _CHANNEL_RECORD_BYTES * len(self.channels) + tables

    @property
    def used_tables(self) -> tuple[str, ...]:
        """Of those in CHANNEL_TABLES."""
        forecast_tables = FORECAST_TABLES if self.setting("forecasts") else ()
        return forecast_tables + (_PATH_TABLES if self.setting("span") > 1 else ())

    @property
    def max_bytes(self) -> int:
        return divide_up(self.setting("max_bits"), 8)


def by_node(channels: NDArray[Any], designs: Sequence[NodeDesign]) -> list[NDArray[Any]]:
    """An array with a row for every node's channels (ΣC, ...), as one for each node."""
    return np.split(channels, np.cumsum([len(design.channels) for design in designs])[:-1])


class Paths(NamedTuple):
    """Two generations, since each epoch's paths are made from the last's. Unused when the span is 1."""

    heads: Records  # (2, C, SURVIVORS + 1) of PATH; the last of each row is working space
    bits: Bytes  # (2, C, SURVIVORS, bytes)
