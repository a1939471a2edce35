"""The classes that a saved design may hold. Their names and fields are part of the file's format."""

from wsn_sim.archive import classes_in
from wsn_sim.encoders import (
    budget,
    codebook,
    custom,
    gate,
    projection,
    raw,
    scheme,
    thesis,
    trellis,
    trellis_words,
    values,
    weighted,
    within_tolerance,
)
from wsn_sim.encoders.linear import codes, held, measurements, node, triggered
from wsn_sim.inference import chain
from wsn_sim.inference.gaussian import system
from wsn_sim.models import hidden_chain, hidden_field, hidden_linear, hidden_log, sensors
from wsn_sim.tolerance import neighbours, tables
from wsn_sim.wire import ends, records
from wsn_sim.wire import format as frame_format

DESIGN_CLASSES = classes_in(
    budget,
    chain,
    codebook,
    custom,
    gate,
    hidden_chain,
    hidden_field,
    projection,
    raw,
    scheme,
    sensors,
    thesis,
    trellis,
    values,
    weighted,
    trellis_words,
    ends,
    frame_format,
    records,
    *(system, hidden_linear, codes, measurements, node, held, triggered),
    hidden_log,
    neighbours,
    tables,
    within_tolerance,
)
