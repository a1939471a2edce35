"""Plain sentences about a placed network, said before the run."""

from collections.abc import Iterable

from wsn_sim.network.radios.base import PATH_LOSS_KEYS
from wsn_sim.network.radios.registry import RADIOS
from wsn_sim.network.timing import time_text
from wsn_sim.network.topology import Topology
from wsn_sim.units import ticks

_KEYS_BY_LAYOUT = {
    "star": {"network.radius", "network.range"},
    "grid": {"network.spacing", "network.range"},
    "random": {"network.area", "network.range"},
    "file": {"network.nodes", "network.sink", "network.range"},
    "trace": {"network.nodes", "network.sink", "network.trace_channel", "network.trace_start"},
}
_MOST_NAMES = 100


def notes_on(topology: Topology) -> list[str]:
    writers = (
        _unreachable,
        _late_batches,
        _keys_of_other_radios,
        _keys_of_other_layouts,
        _idle_relay_setting,
        _short_trace,
        _late_fault,
    )
    trace = topology.deployment.trace
    return [note for write in writers if (note := write(topology))] + (trace.notes if trace else [])


def _unreachable(topology: Topology) -> str | None:
    names = [
        topology.names[node] for node in range(topology.deployment.sink) if not topology.routes.hops[node]
    ]
    if not names:
        return None
    listed = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        listed += f" and {len(names) - _MOST_NAMES:,} more, which have no parent in the table of nodes"
    when = " at the start" if topology.deployment.trace else ""
    return (
        f'No route reaches the sink{when} from {listed}. Their messages are counted as dropped, "no route".'
    )


def _late_batches(topology: Topology) -> str | None:
    timing = topology.timing
    if timing.batch == 1 or timing.slack_ticks >= RADIOS[topology.settings.access].quickest_ticks:
        return None
    return (
        f"With network.batch = {timing.batch}, the older messages of a batch miss their deadline. "
        f"A server.deadline of {time_text(timing.batch_ticks)} would wait for them."
    )


def _keys_of_other_radios(topology: Topology) -> str | None:
    radio = RADIOS[topology.settings.access]
    unused = {key for other in RADIOS.values() for key in other.keys} - radio.keys
    return _ignored(topology, radio.title, unused)


def _keys_of_other_layouts(topology: Topology) -> str | None:
    layout = "trace" if topology.deployment.trace else topology.settings.layout
    unused = set().union(*_KEYS_BY_LAYOUT.values()) - _KEYS_BY_LAYOUT[layout]
    if topology.deployment.trace:
        unused |= PATH_LOSS_KEYS
    return _ignored(topology, f"{layout} layout", unused)


def _ignored(topology: Topology, chosen: str, unused: Iterable[str]) -> str | None:
    """Name the unused keys that the scenario has changed from their defaults."""
    changed = []
    for name in ("network", "faults"):
        section = getattr(topology.spec, name)
        defaults = type(section)()
        changed += [f"{name}.{key}" for key, value in section if value != getattr(defaults, key)]
    ignored = [key for key in changed if key in unused]
    return f"The {chosen} ignores {', '.join(ignored)}." if ignored else None


def _idle_relay_setting(topology: Topology) -> str | None:
    if topology.asked_relay == "forward" or topology.has_relays or topology.deployment.trace:
        return None
    return f'Every route is one hop, so network.relay = "{topology.asked_relay}" has no relay to act on.'


def _short_trace(topology: Topology) -> str | None:
    trace = topology.deployment.trace
    if trace and topology.timing.end_ticks > trace.last_tick:
        return "The run outlasts the link trace, whose last measurements hold from then on."
    return None


def _late_fault(topology: Topology) -> str | None:
    faults = topology.spec.faults
    end = topology.timing.end_ticks
    starts = [death.at for death in faults.deaths] + [outage.start for outage in faults.outages]
    late = [start for start in starts if ticks(start) > end]
    return f"The fault at {min(late)} never happens: the run ends at {time_text(end)}." if late else None
