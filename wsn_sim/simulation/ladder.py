"""Where the information went: the same epochs with one cause of loss after another switched on."""

from dataclasses import replace
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.plugin import faults_reported
from wsn_sim.encoders.scheme import STAGES, Design
from wsn_sim.errors import InputError
from wsn_sim.models.hidden import Estimate
from wsn_sim.simulation.engine import simulate
from wsn_sim.simulation.measures import information_lost
from wsn_sim.simulation.paths import Paths
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.simulation.setup import Setup, set_up, topology_of, with_design
from wsn_sim.simulation.world import Truth
from wsn_sim.threads import one_thread

# Raw readings are simulated for the ladder's epochs too, at a cost for each hop of each message.
_MOST_HOPS = 2**18
_FEWEST_EPOCHS = 24
_REFERENCE_FIGURES = (
    "information_lost",
    "kl_mean",
    "within_tolerance",
    "rmse_tolerances",
    "payload_bits",
    "frame_share",
    "air_bits",
    "delivery_ratio",
    "latency_p95_s",
    "energy_j",
    "lifetime_days",
)


def ladder_epochs(setup: Setup) -> int:
    """A long run's ladder covers only its start: the warm-up, and some epochs after it."""
    model = setup.world.model
    hops = sum(max(each, 1) for each in setup.plan.topology.routes.hops[: model.sensors.count])
    affordable = min(model.hidden.sample_epochs, max(_MOST_HOPS // hops, _FEWEST_EPOCHS))
    return min(setup.world.epochs, setup.warmup_epochs + affordable)


@one_thread()
def ladder(setup: Setup, truth: Truth, through_network: Estimate) -> dict[str, Any]:
    """For the start of the first replication."""
    design = setup.design
    with faults_reported(setup.encoder):
        evidence = _evidence_by_stage(setup, truth)
    estimates = {
        stage: design.process.estimator(design.target).feed(rows) for stage, rows in evidence.items()
    }
    if _has_silence_unstaged(design, evidence):
        estimates["silence"] = _across_a_perfect_link(setup, len(truth.epochs))
    estimates["network"] = through_network
    counted = slice(setup.warmup_epochs, None)
    kls = {
        stage: float(truth.exact.divergence(estimate)[counted].mean())
        for stage, estimate in estimates.items()
    }
    kl_prior = float(truth.kl_prior[counted].mean())
    return {
        "epochs": len(truth.epochs),
        "kl_prior": kl_prior,
        "rungs": [
            {"step": stage, "kl": kl, "information_lost": information_lost(kl, kl_prior)}
            for stage, kl in kls.items()
        ],
        "epsilon": _epsilon(setup, truth),
        "raw": _raw_beside(setup, len(truth.epochs)),
        "on_change": _on_change_beside(setup, len(truth.epochs)),
    }


def _evidence_by_stage(setup: Setup, truth: Truth) -> dict[str, Floats]:
    """All sensors' evidence, for each stage that any of their schemes has."""
    model = setup.world.model
    design = setup.design
    totals = {stage: np.zeros((len(truth.epochs), *design.process.evidence_shape)) for stage in STAGES}
    applying: set[str] = set()
    for scheme, place, site in zip(design.schemes, design.places(), model.site_of, strict=True):
        stages = scheme.stages(place, truth.epochs, model.sensors.windows_of(place.number, truth.readings))
        applying.update(stages)
        evidence: Floats = np.zeros((len(truth.epochs), 0))
        for stage, total in totals.items():
            evidence = stages.get(stage, evidence)  # a stage that a scheme lacks changes nothing
            total[:, site, : evidence.shape[1]] += evidence
    return {stage: total for stage, total in totals.items() if stage in applying}


def _has_silence_unstaged(design: Design, evidence: dict[str, Floats]) -> bool:
    """Whether some silence is more than a gate's, whose evidence its own stages give."""
    holds = any("holding" in scheme.listeners for scheme in set(design.schemes))
    return bool(evidence) and (holds or bool((design.every != 1).any()))


def _across_a_perfect_link(setup: Setup, epochs: int) -> Estimate:
    """What the same nodes and server give with every record delivered at once."""
    perfect = setup.scenario.with_values({"network": None, "faults": None, "warmup": None})
    topology = topology_of(perfect, world := replace(setup.world, epochs=epochs))
    instant = with_design(perfect, setup.encoder, world, topology, setup.design)
    paths = Paths(instant, epochs)
    simulate(instant, observers=[paths])
    return paths.server(epochs)


def _epsilon(setup: Setup, truth: Truth) -> float | None:
    """The root mean square size of a site's information vectors in an epoch, all its sensors together."""
    model = setup.world.model
    strengths = [
        scheme.strength(truth.epochs, model.sensors.windows_of(number, truth.readings))
        for number, scheme in enumerate(setup.design.schemes)
    ]
    known = [strength for strength in strengths if strength is not None]
    sites, _ = model.hidden.evidence_shape
    return float(np.sqrt(sum(known) / sites)) if known else None


def _raw_beside(setup: Setup, epochs: int) -> dict[str, Any] | None:
    """Raw readings over the same network for the same epochs; None if that is this very run."""
    design = setup.design
    is_raw = all(scheme.is_raw for scheme in set(design.schemes))
    if is_raw and (design.every == 1).all():
        return None
    return _reference(setup.scenario.with_raw_readings(), epochs)


def _on_change_beside(setup: Setup, epochs: int) -> dict[str, Any] | None:
    """The same for sending on change by this run's tolerance, where the readings have one."""
    if not setup.world.model.hidden.has_tolerances or set(setup.design.names) <= {"on_change", "off"}:
        return None
    encoder = setup.scenario.encoder
    changes: dict[str, Any] = {"encoder.scheme": "on_change", "network.relay": setup.plan.frame_format.relay}
    changes |= {f"encoder.nodes.{name}.scheme": None for name in encoder.nodes}
    return _reference(setup.scenario.with_values(changes), epochs)


def _reference(scenario: Scenario, epochs: int) -> dict[str, Any]:
    try:
        figures = simulate(set_up(scenario.with_values({"epochs": epochs}))).figures
    except InputError as error:
        return {"refused": str(error)}
    known = {name: figures[name] for name in _REFERENCE_FIGURES if name in figures}
    return known | {"relay": scenario.network.relay}
