"""Everything that is settled before a run starts, and shared by its replications."""

import math
from dataclasses import dataclass, replace

import numpy as np

from wsn_sim.encoders.designing import design_schemes
from wsn_sim.encoders.request import MessageRoom, Request
from wsn_sim.encoders.scheme import TAG_BITS, Design
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.limits import require_memory
from wsn_sim.network import (
    NetworkPlan,
    NetworkSpec,
    Topology,
    Traffic,
    frame_message_bits,
    largest_message_bits,
    place_network,
    plan_network,
    transit_s,
)
from wsn_sim.server import NetworkDesign
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.simulation.world import World
from wsn_sim.threads import one_thread
from wsn_sim.tolerance.tables import USUAL_MAX_BITS
from wsn_sim.watcher import Watcher


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    encoder: EncoderSettings  # with bits = "fit" worked out
    world: World
    plan: NetworkPlan
    agreed: NetworkDesign  # all that the server is told
    notes: list[str]

    @property
    def design(self) -> Design:
        return self.agreed.design

    @property
    def warmup_epochs(self) -> int:
        return self.plan.topology.spec.warmup_epochs


class _Notes:
    """Sentences for the user: said at once, and kept for the summary."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.said: list[str] = []

    def say(self, *sentences: str) -> None:
        self.said += sentences
        for sentence in sentences:
            self._watcher.note(sentence)


@one_thread()
def set_up(scenario: Scenario, watcher: Watcher | None = None) -> Setup:
    watcher = watcher or Watcher()
    notes = _Notes(watcher)
    encoder = scenario.encoder
    world = World.of(scenario)
    if encoder.plugin_file:
        watcher.note(f"Running the Python file {encoder.plugin_file}.")
    if ignored := [key for key in encoder.ignored_keys() if key not in world.model.hidden.encoder_keys]:
        notes.say(
            f"The {encoder.scheme} scheme does not use {', '.join(f'encoder.{key}' for key in ignored)}."
        )
    notes.say(*world.model.notes, *world.model.hidden.notes(), *world.model.gap_notes(world.epochs))

    topology = _with_useful_relay(topology_of(scenario, world), encoder, world, notes)
    summing = topology.spec.network.relay == "sum"
    may_be_silent = encoder.may_be_silent
    if may_be_silent and summing:
        notes.say("A sum carries no sequence numbers, so the server does not read silence as evidence.")
    if encoder.bits == "fit":
        tag_bits = TAG_BITS if may_be_silent and not summing else 0
        carried = largest_message_bits(topology, tag_bits, may_be_silent, self_delimiting=encoder.is_built_in)
        fitting = min(carried, encoder.max_bits or carried)
        encoder = encoder.model_copy(update={"bits": fitting, "max_bits": fitting})
        notes.say(f"The network can carry {fitting:,} bits a message on time.")

    def show_progress(share: float) -> None:
        watcher.progress("Designing encoders", share)

    request = Request(
        model=world.model,
        target=world.target,
        epochs=world.epochs,
        period_s=scenario.period,
        deadline_s=scenario.deadline_s,
        settings=encoder,
        sensor_settings=encoder.by_sensor(topology.names[: world.model.sensors.count]),
        summing=summing,
        room=_message_room(topology) if world.model.hidden.has_tolerances else None,
        loss=_set_loss(scenario),
        on_progress=show_progress,
    )
    setup = with_design(scenario, encoder, world, topology, design_schemes(request))
    notes.say(*setup.notes)
    return replace(setup, notes=notes.said)


def with_design(
    scenario: Scenario, encoder: EncoderSettings, world: World, topology: Topology, design: Design
) -> Setup:
    """Time a placed network for a design's traffic."""
    plan = plan_network(topology, _traffic(design, topology, world))
    agreed = NetworkDesign(
        design, plan.frame_format, plan.deadline_ticks, _history(scenario, world), plan.names
    )
    world = world.for_design(design.process, float(plan.traffic.send_fraction.mean()))
    return Setup(scenario, encoder, world, plan, agreed, plan.notes)


def topology_of(scenario: Scenario, world: World) -> Topology:
    spec = NetworkSpec(
        network=scenario.network,
        energy=scenario.energy,
        faults=scenario.faults,
        sensors=world.model.sensors.count,
        sensor_names=world.model.sensor_names,
        period_s=scenario.period,
        deadline_s=scenario.deadline_s,
        epochs=world.epochs,
        warmup_epochs=scenario.warmup_epochs(world.epochs),
    )
    return place_network(spec)


def _message_room(topology: Topology) -> MessageRoom:
    frame_bits = frame_message_bits(topology)
    longest = np.minimum(frame_bits, USUAL_MAX_BITS)
    return MessageRoom(tuple(frame_bits.tolist()), transit_s(topology, longest))


def _set_loss(scenario: Scenario) -> float:
    """What `network.loss` leaves lost on one hop after retries. Repeats cannot mend bursts."""
    network = scenario.network
    if network.radio == "ideal":
        return 0.0
    tries = 1 + network.retries if network.radio == "ieee802154" and network.ack else 1
    return network.loss**tries


def _history(scenario: Scenario, world: World) -> int:
    history = min(scenario.server.history, world.epochs)
    ring_bytes = history * (32 * world.model.hidden.epoch_numbers + world.model.sensors.count)
    require_memory("The server's history", ring_bytes, scales_with="epochs of it", count=history)
    return history


def _with_useful_relay(topology: Topology, encoder: EncoderSettings, world: World, notes: _Notes) -> Topology:
    """Summing constrains every sensor's message, so it is used only where it can pay."""
    if topology.spec.network.relay != "sum":
        return topology
    if not topology.has_relays:
        return topology.with_relay("forward")
    is_free_to_choose = encoder.scheme == "auto" and encoder.rank is None and encoder.bits != "fit"
    if is_free_to_choose and (encoder.budget or math.inf) >= world.model.sensors.raw_bits.min():
        notes.say(
            "Raw readings fit the budget and are shorter than a sum's terms, so relays pack them instead."
        )
        return topology.with_relay("pack")
    return topology


def _traffic(design: Design, topology: Topology, world: World) -> Traffic:
    size_of = {scheme: scheme.size for scheme in set(design.schemes)}
    sizes = [size_of[scheme] for scheme in design.schemes]
    paces = [scheme.pace for scheme in design.schemes]
    max_bits = np.array([size.max_bits for size in sizes], np.int64) * (design.every > 0)
    record_format = topology.record_format(
        ends=[size.ends for size in sizes],
        tag_bits=np.where(design.heartbeat_epochs > 0, TAG_BITS, 0),
        usual_bits=np.array([round(size.mean_bits) for size in sizes]),
    )
    code = design.schemes[0].sum_code
    return Traffic(
        record_format=record_format,
        max_bits=max_bits,
        mean_bits=np.array([size.mean_bits for size in sizes], float) * (design.every > 0),
        send_fraction=np.array([pace.send_share for pace in paces]) * design.sample_shares,
        readings=world.model.sensors.window * design.sample_shares,
        combine=code.add if code else None,
        sum_bits=code.sum_bits if code else None,
    )
