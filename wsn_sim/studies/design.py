"""Sizing a link by the thesis's design error. Nothing is simulated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.encoders.values import DEFAULT_WIDTH, rank_and_width
from wsn_sim.errors import InputError
from wsn_sim.folders import write_json
from wsn_sim.inference.chain import Chain
from wsn_sim.inference.designs import LinkDesign, design_link
from wsn_sim.inference.filters import normalised
from wsn_sim.inference.modal import epsilon
from wsn_sim.inference.trade_off import trade_off
from wsn_sim.models.hidden_chain import HiddenChain
from wsn_sim.models.hidden_linear import HiddenLinear
from wsn_sim.models.sensors import SensorBank
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.simulation.summary import provenance
from wsn_sim.simulation.world import World
from wsn_sim.studies.linear_design import LinearDesignResult, design_linear_link
from wsn_sim.studies.link_limits import LinkLimits

_SAVED_BYTES = 64 * 2**20  # of matrices that change from epoch to epoch
_FINE_CURVE_WORK = 1e9  # in epochs × S³ for one design; past it, the trade-off has fewer points


@dataclass(frozen=True, eq=False)
class DesignResult:
    summary: dict[str, Any]  # design.json
    H: Floats
    G: Floats
    F: Floats
    link: LinkDesign  # for any other rank

    @property
    def feasible(self) -> bool:
        """Whether some rank meets both limits."""
        return self.summary["feasible"]

    def write(self, folder: Path) -> None:
        write_json(folder / "design.json", self.summary)
        np.savez(folder / "design.npz", H=self.H, G=self.G, F=self.F)


def design(
    scenario: Scenario, *, max_error: float | None = None, max_rank: int | None = None
) -> DesignResult | LinearDesignResult:
    """The design that the scenario's [encoder] section names, whichever scheme it runs.

    >>> scenario = Scenario(model={"generator": "thesis", "symbols": 50}, encoder={"matrix": "dtm"})
    >>> design(scenario, max_error=5, max_rank=160).summary["feasible_ranks"]
    [150, 160]
    """
    limits = LinkLimits(max_error, max_rank)
    settings = scenario.with_values({"encoder.scheme": "thesis"}).encoder
    world = World.of(scenario)
    hidden = world.model.hidden
    if isinstance(hidden, HiddenLinear):
        return design_linear_link(scenario, world, limits)
    sensors = cast(SensorBank, world.model.sensors)
    if not isinstance(hidden, HiddenChain):
        raise InputError(
            "model: a link design needs a hidden chain or a linear system, and this model is spatial."
        )
    options: dict[str, Any] = {
        "design": settings.design,
        "horizon": settings.predictions,
        "matrix": settings.matrix,
        "target": scenario.target,
        "epochs": world.epochs,
    }
    link = design_link(hidden.chain, weights=settings.weights, **options)

    min_rank = None if max_error is None else link.min_rank(max_error)
    rank, width = _size(link, settings, min_rank, limits.largest_rank(hidden.states))
    saved_epochs = _saved_epochs(link, hidden.chain, rank, world.epochs)
    summary = {
        "settings": options | {"horizon": link.horizon, "weights": link.gamma.tolist()},
        "states": hidden.states,
        "sensors": sensors.count,
        "stationary": bool(hidden.chain.is_stationary),
        "sampled": link.sampled,
        **limits.verdict(min_rank, hidden.states),
        "lossless_rank": link.min_rank(0),
        "rank": rank,
        "error": float(link.error_by_rank[rank]),
        "saved_epochs": saved_epochs,
        "bits_per_value": width,
        "link_bits": rank * width,
        "full_bits": hidden.states * width,
        "raw_bits": float(sensors.raw_bits.mean()),
        **_epsilons(sensors, hidden.mean_marginals(world.epochs)[0]),
        "trade_off": _trade_off(link, hidden.chain, rank, options),
        "error_by_rank": link.error_by_rank.tolist(),
        **provenance(scenario),
    }
    return DesignResult(summary, *link.matrices(rank, saved_epochs), link)


def _size(link: LinkDesign, settings: EncoderSettings, min_rank: int | None, cap: int) -> tuple[int, int]:
    """The rank whose matrices are saved, and the bits of each value."""
    rank = settings.rank if min_rank is None else min_rank
    width = settings.bits_per_value or DEFAULT_WIDTH
    if rank is None and settings.budget is not None:
        return rank_and_width(-np.diff(link.error_by_rank)[:cap], settings.budget, settings.bits_per_value)
    return min(link.min_rank(0) if rank is None else rank, cap), width


def _saved_epochs(link: LinkDesign, chain: Chain, rank: int, epochs: int) -> int | None:
    """None where the matrices only repeat; else the whole run, or as many whole horizons as fit."""
    if chain.is_stationary:
        return None
    horizon_bytes = 8 * link.horizon * chain.states * (chain.states + 2 * rank)
    return min(epochs, link.horizon * max(_SAVED_BYTES // horizon_bytes, 1))


def _trade_off(link: LinkDesign, chain: Chain, rank: int, options: dict[str, Any]) -> dict[str, Any] | None:
    positions = np.flatnonzero(link.gamma).tolist()
    if len(positions) != 2:
        return None
    work = chain.states**3 * (link.horizon if chain.is_stationary else options["epochs"])
    points = 21 if work <= _FINE_CURVE_WORK and (chain.is_stationary or options["epochs"] <= 100) else 5
    gamma = np.union1d(np.linspace(0, 1, points).round(12), link.gamma[positions[0]].round(12))
    curve = trade_off(chain, (positions[0], positions[1]), rank, gamma, **options)
    return {"positions": positions} | {name: values.tolist() for name, values in curve._asdict().items()}


def _epsilons(sensors: SensorBank, prior: Floats) -> dict[str, float]:
    """Of the strongest reading, and of an epoch's readings together: to first order, their squares add."""
    each = []
    repeats = []
    for number, alike in zip(*np.unique(sensors.first_alike, return_counts=True), strict=True):
        sensor = sensors[number]
        for offset, slot, slots in zip(
            *np.unique(sensor.offsets, return_index=True, return_counts=True), strict=True
        ):
            each.append(epsilon(prior, normalised(sensor.log_table[offset:][: sensor.alphabets[slot]].T)))
            repeats.append(alike * slots)
    return {"epsilon": max(each), "epoch_epsilon": float(np.sqrt(np.square(each) @ repeats))}
