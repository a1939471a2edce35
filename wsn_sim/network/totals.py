"""The table of nodes and the totals of a finished run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wsn_sim.network.meter import Usage
from wsn_sim.network.plan import NetworkPlan
from wsn_sim.network.station import Station
from wsn_sim.network.timing import SECONDS_PER_DAY
from wsn_sim.network.upkeep import Upkeep
from wsn_sim.units import TICKS_PER_SECOND


@dataclass(frozen=True)
class Totals:
    """Traffic and energy of the epochs after the warm-up."""

    nodes: dict[str, list[Any]]  # columns, with a row for each node
    own_frames: int  # that sensors started for their own records: no retries and no relaying
    air_bits: int
    air_time_s: float
    air_split: dict[str, int]  # sums to air_bits
    energy_j: float  # of the nodes on batteries
    energy_by_state_j: dict[str, float]  # sums to energy_j
    lifetime_days: float | None
    frame_cost: float  # the price of all frames, on a link that has one
    allowance_share: float | None  # the busiest node's, on a radio with an hourly or daily limit


def add_up(plan: NetworkPlan, stations: Sequence[Station], upkeep: Upkeep) -> Totals:
    """The totals of stations whose meters have stopped."""
    usages = [
        station.meter.usage(plan.end_ticks).since(warmup)
        for station, warmup in zip(stations, upkeep.warmup_usage, strict=True)
    ]
    roles = plan.topology.deployment.roles
    rows = [
        _place(plan, station, role, upkeep) | _costs(plan, station, usage, upkeep)
        for station, role, usage in zip(stations, roles, usages, strict=True)
    ]
    air_split = {
        "payload": sum(usage.payload_bits for usage in usages),
        "headers": sum(usage.header_bits for usage in usages),
        "retries": sum(usage.retry_bits for usage in usages),
        "acks": sum(usage.ack_bits for usage in usages),
        "upkeep": sum(usage.upkeep_bits for usage in usages),
    }
    on_battery = [row for row in rows if row["power"] == "battery"]
    uses = plan.power.joules(0, Usage())
    by_use = {use: float(sum(row[f"{use}_j"] for row in on_battery)) for use in uses}
    allowance_shares = [plan.radio.allowance_share(usage) for usage in usages if usage.billed_ticks]
    return Totals(
        nodes={column: [row[column] for row in rows] for column in rows[0]},
        own_frames=sum(usage.own_frames for usage in usages),
        air_bits=sum(air_split.values()),
        air_time_s=sum(usage.transmit_ticks for usage in usages) / TICKS_PER_SECOND,
        air_split=air_split,
        energy_j=sum(by_use.values()),
        energy_by_state_j=by_use,
        lifetime_days=min((row["lifetime_days"] for row in on_battery), default=None),
        frame_cost=sum(usage.paid for usage in usages),
        allowance_share=max((share for share in allowance_shares if share is not None), default=None),
    )


def _place(plan: NetworkPlan, station: Station, role: str, upkeep: Upkeep) -> dict[str, Any]:
    deployment = plan.topology.deployment
    node = station.index
    # A dead node is drawn where the plan had it, and a live one on its last route.
    routes = upkeep.routes if station.died_at is None else plan.topology.routes
    parent = routes.parents[node]
    x_m, y_m = deployment.positions[node].tolist()
    return {
        "name": plan.names[node],
        "role": role,
        "power": "mains" if deployment.mains[node] else "battery",
        "x_m": x_m,
        "y_m": y_m,
        "floor": int(deployment.floors[node]),
        "parent": plan.names[parent] if parent >= 0 else None,
        "hops": routes.hops[node] if parent >= 0 or role == "sink" else None,
    }


def _costs(plan: NetworkPlan, station: Station, usage: Usage, upkeep: Upkeep) -> dict[str, Any]:
    timing = plan.topology.timing
    states = usage.state_ticks
    joules = plan.power.joules(station.index, usage)
    off_ticks = timing.epochs_end_ticks - timing.warmup_ticks - usage.billed_ticks
    return {
        "frames_sent": usage.frames,
        "upkeep_frames": usage.upkeep_frames,
        "frame_cost": usage.paid,
        "air_bits": usage.air_bits,
        "carried_bits": usage.payload_bits,
        **{f"{state}_s": spent / TICKS_PER_SECOND for state, spent in states._asdict().items()},
        "off_s": off_ticks / TICKS_PER_SECOND,
        **{f"{use}_j": spent for use, spent in joules.items()},
        "energy_j": sum(joules.values()),
        "lifetime_days": _lifetime_days(plan, station, usage, station.index in upkeep.ran_flat),
        "died_s": None if station.died_at is None else station.died_at / TICKS_PER_SECOND,
    }


def _lifetime_days(plan: NetworkPlan, station: Station, usage: Usage, ran_flat: bool) -> float | None:
    if plan.topology.deployment.mains[station.index]:
        return None
    if ran_flat:
        # From the very start, since a battery drains in the warm-up too.
        return sum(station.meter.usage(plan.end_ticks).state_ticks) / TICKS_PER_SECOND / SECONDS_PER_DAY
    return plan.power.lifetime_days(station.index, usage, station.meter.listens)
