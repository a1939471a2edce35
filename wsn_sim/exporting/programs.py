"""Each scheme's tables in the form that its C function takes. c/layout.h declares them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from wsn_sim.encoders.codebook import Codebook
from wsn_sim.encoders.gate import Gated
from wsn_sim.encoders.on_change import OnChange
from wsn_sim.encoders.pacing import Pacing
from wsn_sim.encoders.posterior import PosteriorTables
from wsn_sim.encoders.projection import BudgetedProjection, EvenProjection
from wsn_sim.encoders.raw import Raw
from wsn_sim.encoders.scheme import Scheme, heartbeat_turn
from wsn_sim.encoders.trellis import Workspace
from wsn_sim.encoders.triggered import Triggered
from wsn_sim.encoders.weighted import WholeWeighted
from wsn_sim.encoders.within_tolerance import ToleranceScheme
from wsn_sim.errors import InputError
from wsn_sim.exporting.channels import SymbolChannel
from wsn_sim.exporting.constants import NULL, Constants, Field, Value, listed, struct
from wsn_sim.exporting.nodes import AnyNode, Node
from wsn_sim.models.sensors import MISSING
from wsn_sim.tolerance.counts import LARGEST_COUNT
from wsn_sim.tolerance.tables import CHANNEL_TABLES, NodeDesign, Record

SymbolNode = Node[SymbolChannel]


class Program(NamedTuple):
    functions: tuple[str, ...]  # the C function that is the scheme, and then any that it calls in turn
    tables: Value
    sizes: Mapping[str, int]  # the least value that it needs of some of wsn_node.h's sizes
    notes: tuple[str, ...] = ()  # for whoever builds the network


def program_of(scheme: Scheme, node: AnyNode, constants: Constants) -> Program:
    if type(scheme) not in _WRITERS:
        raise _no_firmware(scheme, node)
    return _WRITERS[type(scheme)](scheme, node, constants)


def _no_firmware(scheme: Scheme, node: AnyNode) -> InputError:
    return InputError(
        f"Node {node.name} uses the scheme {scheme.name!r} in a form that has no firmware: it works in "
        "floating point, or is your own code. Export with encoder.scheme set to auto, raw, codebook, "
        "triggered or on_change, or to weighted with encoder.bits."
    )


def _sensor(node: SymbolNode, constants: Constants, lists_symbols: bool = False) -> Value:
    """A scheme that only adds up evidence leaves a missing reading out, and needs no code for it."""
    slots = []
    first_row = 0
    for channel in node.channels:
        slot = struct(
            thresholds=constants.array("bins", "int32", channel.bins.thresholds) if channel.bins else NULL,
            symbols=channel.symbols,
            first_row=first_row,
            stand_in=1 + (channel.stand_in if lists_symbols else MISSING),
            raw_bits=channel.raw_bits,
        )
        slots.append(slot)
        first_row += 1 + channel.symbols
    return struct(slots=constants.structs("slots", "wsn_slot", slots), count=len(slots))


def _stand_in_notes(node: SymbolNode) -> tuple[str, ...]:
    """For a scheme whose messages list symbols."""
    if node.channels[0].stand_in == MISSING:
        return ()
    return (
        "This design has no code for a missing reading. A node sends in its place the symbol that says "
        "least, and is silent if it has no reading at all. Export with `--set model.missing=0.01` to give "
        "it that code.",
    )


def _pacing(pacing: Pacing) -> Value:
    # No drift reaches 2^31, so any higher threshold acts as that one does.
    return struct(**pacing._replace(threshold=min(pacing.threshold, LARGEST_COUNT))._asdict())


def _raw(scheme: Raw, node: SymbolNode, constants: Constants) -> Program:
    tables = constants.structs("raw", "wsn_sensor", [_sensor(node, constants, lists_symbols=True)])
    return Program(("wsn_raw",), tables, {"SYMBOL_SLOTS": len(node.channels)}, _stand_in_notes(node))


def _on_change(scheme: OnChange, node: SymbolNode, constants: Constants) -> Program:
    fields = struct(sensor=_sensor(node, constants, lists_symbols=True), pacing=_pacing(scheme.pacing))
    tables = constants.structs("on_change", "wsn_on_change_tables", [fields])
    sizes = dict.fromkeys(("SYMBOL_SLOTS", "ON_CHANGE_SLOTS"), len(node.channels))
    return Program(("wsn_on_change",), tables, sizes, _stand_in_notes(node))


def _triggered(scheme: Triggered, node: SymbolNode, constants: Constants) -> Program:
    mirror = scheme.mirror
    readings = scheme.readings
    listing = readings.listing
    axes = [
        struct(weights=constants.array("axis", "int32", weights), lowest=lowest, step=step)
        for weights, lowest, step in zip(mirror.axes, mirror.lowest, mirror.steps, strict=True)
    ]
    listed_readings = [
        struct(
            logs=constants.array("listed_logs", "int32", listing.logs[start : start + 2**bits]),
            slot=slot,
            lag=lag,
            bits=bits,
        )
        for slot, lag, bits, start in zip(
            listing.slots, listing.lags, listing.widths, listing.starts, strict=True
        )
    ]
    fields = struct(
        sensor=_sensor(node, constants, lists_symbols=bool(listed_readings)),
        pacing=_pacing(scheme.pacing),
        logs=constants.array("logs", "int32", readings.logs),
        codes=constants.array("codes", "uint16", listing.codes),
        **{name: constants.array(name, "int32", table) for name, table in mirror.chain._asdict().items()},
        expected=constants.array("expected", "int32", readings.expected),
        centre=constants.array("centre", "int32", readings.centre),
        leases=constants.array("leases", "int32", readings.leases),
        axes=constants.structs("axes", "wsn_axis", axes),
        listed=constants.structs("listed", "wsn_listed", listed_readings),
        states=scheme.sensor.states,
        axis_count=len(axes),
        listed_count=len(listed_readings),
        cell_bits=(mirror.cells - 1).bit_length(),
    )
    slots = len(node.channels)
    sizes = {"SYMBOL_SLOTS": slots, "TRIGGERED_SLOTS": slots, "TRIGGERED_STATES": scheme.sensor.states}
    tables = constants.structs("triggered", "wsn_triggered_tables", [fields])
    return Program(("wsn_triggered",), tables, sizes, _stand_in_notes(node) if listed_readings else ())


def _posterior(tables: PosteriorTables, node: SymbolNode, constants: Constants) -> Value:
    fields = struct(
        sensor=_sensor(node, constants),
        depths=constants.array("depths", "uint16", tables.readings),
        offsets=constants.array("offsets", "int32", tables.offsets),
        prior=constants.array("prior", "uint16", tables.prior),
        states=len(tables.prior),
        shift=tables.shift,
    )
    return constants.structs("posterior", "wsn_posterior_tables", [fields])


def _codebook(scheme: Codebook, node: SymbolNode, constants: Constants) -> Program:
    fields = struct(
        posterior=_posterior(scheme.posterior, node, constants),
        costs=constants.array("costs", "uint16", scheme.costs),
        cells=len(scheme.costs),
        bits=scheme.size.max_bits,
    )
    sizes = {"SYMBOL_SLOTS": len(node.channels), "POSTERIOR_STATES": scheme.sensor.states}
    return Program(("wsn_codebook",), constants.structs("codebook", "wsn_codebook_tables", [fields]), sizes)


def _gated(scheme: Gated, node: SymbolNode, constants: Constants) -> Program:
    inner = program_of(scheme.inner, node, constants)
    gate = scheme.gate
    interval = scheme.heartbeat_epochs
    fields = struct(
        inner=Value(inner.functions[0]),
        inner_tables=inner.tables,
        posterior=_posterior(gate.posterior, node, constants),
        quiet_depths=constants.array("quiet_depths", "int32", gate.quiet_depths),
        thresholds=constants.array("thresholds", "int32", gate.thresholds),
        tie_shares=constants.array("tie_shares", "int32", gate.tie_shares),
        earned=scheme.earned,
        heartbeat_epochs=interval,
        heartbeat_turn=heartbeat_turn(node.place, interval, scheme.every) if interval else 0,
        number=node.place.number,
    )
    tables = constants.structs("gate", "wsn_gate_tables", [fields])
    sizes = {**inner.sizes, "POSTERIOR_STATES": len(gate.quiet_depths)}
    return Program(("wsn_gate", *inner.functions), tables, sizes, inner.notes)


def _projection(
    scheme: EvenProjection | BudgetedProjection, node: SymbolNode, constants: Constants
) -> Program:
    if not isinstance(scheme.projector, WholeWeighted):
        raise _no_firmware(scheme, node)
    grid = scheme.projector.node
    fields = struct(
        sensor=_sensor(node, constants),
        weights=constants.array("weights", "int16", grid.readings),
        offsets=constants.array("offsets", "int32", grid.offsets),
        starts=constants.array("starts", "int32", grid.starts),
        gains=constants.array("gains", "int32", grid.gains),
        shifts=constants.array("shifts", "uint8", grid.shifts),
        top=grid.top,
        rank=len(grid.starts),
    )
    sizes = {"SYMBOL_SLOTS": len(node.channels), "RANK": max(len(grid.starts), 1)}
    return Program(
        ("wsn_weighted",), constants.structs("projection", "wsn_projection_tables", [fields]), sizes
    )


def _budgeted(scheme: BudgetedProjection, node: SymbolNode, constants: Constants) -> Program:
    projection = _projection(scheme, node, constants)
    levels = scheme.code.node_levels
    words = scheme.code.runs.words
    branches = Workspace.of(levels)
    fields = struct(
        projection=projection.tables,
        next_states=constants.array("next_states", "uint8", levels.next_states),
        sources=constants.array("sources", "uint8", branches.sources),
        subsets=constants.array("subsets", "uint8", branches.subsets),
        starts=constants.array("starts", "int32", levels.starts),
        centres=constants.array("centres", "uint16", levels.centres),
        commonest=constants.array("commonest", "uint16", levels.commonest),
        values=constants.array("values", "uint16", levels.values),
        costs=constants.array("costs", "uint16", levels.costs),
        run_firsts=constants.array("run_firsts", "int16", words.firsts),
        word_starts=constants.array("word_starts", "int32", words.starts),
        words=constants.array("words", "uint16", words.values),
        word_bits=constants.array("word_bits", "uint8", words.lengths),
        price=levels.price,
        earned=scheme.code.earned,
        max_bits=scheme.code.max_bits,
        run_count=len(words.firsts) - 1,
        states=len(levels.sets),
        set_count=len(levels.values),
    )
    tables = constants.structs("trellis", "wsn_trellis_tables", [fields])
    return Program(("wsn_budgeted",), tables, projection.sizes)


def _record_fields(record: Record) -> dict[str, Field]:
    return {
        name: listed(record[name]) if np.ndim(record[name]) else record[name] for name in record.dtype.names
    }


def _tolerance_channel(design: NodeDesign, channel: Record, constants: Constants) -> Value:
    tables = dict.fromkeys(CHANNEL_TABLES, NULL)
    for name in design.used_tables:
        tables[name] = constants.array(name, channel[name].dtype.name, channel[name])
    return struct(
        bound=channel["bound"],
        largest=channel["largest"],
        fine=struct(**_record_fields(channel["fine"])),
        coarse=struct(**_record_fields(channel["coarse"])),
        **tables,
    )


def _tolerance(scheme: ToleranceScheme, node: AnyNode, constants: Constants) -> Program:
    design = scheme.tables
    channels = [_tolerance_channel(design, channel, constants) for channel in design.channels]
    fields = struct(
        channels=constants.structs("channels", "wsn_channel", channels),
        count=len(channels),
        **_record_fields(design.node[0]),
    )
    tables = constants.structs("tolerance", "wsn_tolerance_tables", [fields])
    sizes = {"TOLERANCE_CHANNELS": len(channels)}
    if design.setting("span") == 1:
        return Program(("wsn_snapshots",), tables, sizes)
    return Program(("wsn_stretches",), tables, sizes | {"PATH_BYTES": design.max_bytes})


_WRITERS: dict[type, Callable[[Any, Any, Constants], Program]] = {
    Raw: _raw,
    OnChange: _on_change,
    Triggered: _triggered,
    Codebook: _codebook,
    Gated: _gated,
    EvenProjection: _projection,
    BudgetedProjection: _budgeted,
    ToleranceScheme: _tolerance,
}
