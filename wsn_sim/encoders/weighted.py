"""H φ in the log domain, with H fitted to a sensor's real evidence and the chain's dynamics.

For a log-likelihood ℓ (S,) and the prior p, take φ = √p ⊙ (ℓ − E ℓ). To first order that is the thesis's
information vector, and an error e in it costs the server about eᵀ W e nats, where W (S, S) is the weight
matrix of the multi-step design (AlHajri 2023, chapter 4). So the best r numbers to send are the principal
components of W^½ φ. They are linear in ℓ, which adds over a window's readings: a node looks up r numbers for
each reading and adds them, and the server multiplies its belief by exp(decoded ℓ).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.brief import Brief, posteriors
from wsn_sim.encoders.budget import BudgetCode
from wsn_sim.encoders.grid import Grid, GridTables
from wsn_sim.encoders.projection import BudgetedProjection, EvenProjection, Projector
from wsn_sim.encoders.scheme import NodeCost, Scheme
from wsn_sim.encoders.values import DEFAULT_WIDTH, ValueCode, rank_and_width
from wsn_sim.encoders.weighted_room import affordable_rank, fitting_code
from wsn_sim.errors import InputError
from wsn_sim.inference.designs import weight_matrix
from wsn_sim.inference.filters import floored, normalised
from wsn_sim.inference.modal import column_signs
from wsn_sim.models.sensors import Sensor

_LEAST_WEIGHT = 1e-3  # of W's largest eigenvalue
_LOSSY_DEPTH = 20.0  # nats: ruling a state out any harder would spend bits and gain nothing
_ZERO_DEPTH = 800.0  # nats: what stands for a likelihood of zero when nothing else is lost
_NEGLIGIBLE = 1e-12
_CODE_DRAWS = 8192
_CALIBRATION_DRAWS = 2048
_CALIBRATION_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Weighted(Projector):
    sensor: Sensor
    table: Floats  # (rows, r): each reading's part of z, laid out like the sensor's log_table
    offset: Floats  # (r,)
    back: Floats  # (r, S)
    constant: Floats  # (S,): the evidence of z = 0
    name = "weighted"

    def project(self, epochs: Ints, windows: Ints) -> Floats:
        return self.sensor.add_rows(self.table, windows) - self.offset

    def evidence(self, values: Floats, epochs: Ints, contributors: int = 1) -> Floats:
        evidence = values @ self.back
        evidence += contributors * self.constant
        return evidence

    def unlimited(self, epochs: Ints, windows: Ints) -> Floats:
        return self.sensor.log_likelihoods(windows)

    def cost(self, code_bytes: int, code_operations: int) -> NodeCost:
        rank = len(self.offset)
        table_bytes = 4 * (self.table.size + rank) + code_bytes
        return NodeCost(table_bytes, rank * len(self.sensor.alphabets) + code_operations, rank)


@dataclass(frozen=True, eq=False)
class WholeWeighted(Weighted):
    """For any code but floats, the node works in integers. The real table is left to the ladder."""

    node: GridTables

    def fields(self, epochs: Ints, windows: Ints, code: ValueCode | BudgetCode) -> Ints:
        return self.node.points(windows)

    def cost(self, code_bytes: int, code_operations: int) -> NodeCost:
        return super().cost(0, code_operations)._replace(table_bytes=self.node.size_bytes + code_bytes)


class _Metric(NamedTuple):
    forth: Floats  # (S, S − 1): from ℓ to W^½ φ
    back: Floats  # (S − 1, S)


class _Components(NamedTuple):
    """ℓ ≈ mean + z @ back, where z = (ℓ − mean) @ forth. Columns of `forth` are in falling order of use."""

    forth: Floats  # (S, r)
    back: Floats  # (r, S)
    mean: Floats  # (S,)
    variances: Floats  # (r,)
    depth: float  # nats: no reading rules a state out by more


def design_weighted(brief: Brief) -> Scheme:
    settings = brief.settings
    states = brief.sensor.states
    if (settings.rank or 0) > states:
        raise InputError(f"encoder.rank is {settings.rank}, and the model has only {states} states.")
    if settings.rank is None and brief.bits is not None:
        return _for_a_budget(brief, brief.bits)
    # A constant added to ℓ changes nothing, so S − 1 numbers are all of it.
    rank = states - 1 if settings.rank is None else min(settings.rank, states - 1)
    width = settings.bits_per_value or DEFAULT_WIDTH
    is_whole = rank == states - 1
    parts = _components(
        brief, _ZERO_DEPTH if is_whole and width >= DEFAULT_WIDTH else _LOSSY_DEPTH, complete=True
    )
    constant = parts.mean if is_whole else _calibrated_constant(brief, parts, rank)
    return _with_even_code(brief, parts, constant, rank, width)


def _for_a_budget(brief: Brief, bits: float) -> Scheme:
    settings = brief.settings
    parts = _components(brief, _LOSSY_DEPTH, complete=False)
    affordable = affordable_rank(brief, len(parts.variances))
    rank, width = rank_and_width(parts.variances[:affordable], bits, settings.bits_per_value)
    most_rank = min(len(parts.variances), 2 * int(bits) + 4)  # a faint component takes under half a bit
    code = None
    if not brief.sharing:
        code = fitting_code(brief, _drawn_values(brief, parts, most_rank, _CODE_DRAWS), bits, rank, width)
    if code is None:
        return _with_even_code(brief, parts, _calibrated_constant(brief, parts, rank), rank, width)
    constant = _calibrated_constant(brief, parts, code.rank)
    return BudgetedProjection(_projector(brief, parts, constant, code.rank, code.grid), code)


def _with_even_code(brief: Brief, parts: _Components, constant: Floats, rank: int, width: int) -> Scheme:
    code = brief.for_group(
        ("levels", brief.settings.horizon, len(parts.variances), parts.depth, rank, width),
        lambda: ValueCode.fitted(_drawn_values(brief, parts, rank, _CODE_DRAWS), width),
    )
    return EvenProjection.within(brief.bits, _projector(brief, parts, constant, rank, code.grid), code)


def _projector(brief: Brief, parts: _Components, constant: Floats, rank: int, grid: Grid | None) -> Weighted:
    forth = parts.forth[:, :rank]
    table = floored(brief.sensor.log_table, parts.depth) @ forth
    offset = parts.mean @ forth
    back = parts.back[:rank].copy()
    if grid is None:
        return Weighted(brief.sensor, table, offset, back, constant)
    node = GridTables.of(table, brief.sensor.offsets, grid._replace(lowest=grid.lowest + offset))
    return WholeWeighted(brief.sensor, table, offset, back, constant, node)


def _metric(brief: Brief) -> _Metric:
    horizon = brief.settings.horizon
    weight = weight_matrix(
        brief.chain, horizon=horizon, target=brief.target, epochs=brief.epochs, prior=brief.prior
    )
    root = np.sqrt(brief.prior)
    # Adding a constant to ℓ changes nothing, so that direction is pushed to the front and dropped.
    values, vectors = np.linalg.eigh(weight - (1 + np.trace(weight)) * np.outer(root, root))
    largest = values[-1] if values[-1] > _NEGLIGIBLE else 1.0
    scales = np.sqrt(np.maximum(values[1:] / largest, _LEAST_WEIGHT))
    vectors = vectors[:, 1:]
    return _Metric(root[:, None] * vectors * scales, (vectors / scales).T / root)


def _components(brief: Brief, depth: float, *, complete: bool) -> _Components:
    """Principal components of the evidence under the metric; unless `complete`, only those that vary."""
    horizon = brief.settings.horizon

    def analyse() -> _Components:
        forth, back = brief.for_chain(("metric", horizon), lambda: _metric(brief))
        tables = [floored(member.sensor.log_table, depth) for member in brief.group]
        if not complete and sum(map(len, tables)) < forth.shape[1]:
            # Evidence is a sum of the tables' rows, so it stays within their span.
            span = np.linalg.qr((np.vstack(tables) @ forth).T).Q
            forth, back = forth @ span, span.T @ back
        mean, covariance = _moments(brief.group, tables, forth)
        rising, directions = np.linalg.eigh(covariance)
        variances = np.maximum(rising[::-1], 0)
        varying = int((variances > _NEGLIGIBLE * variances.max(initial=_NEGLIGIBLE)).sum())
        kept = len(variances) if complete else varying
        directions = directions[:, ::-1][:, :kept]
        if kept:
            directions = directions * column_signs(directions)
        return _Components(forth @ directions, directions.T @ back, mean, variances[:kept], depth)

    return brief.for_group(("components", horizon, depth, complete), analyse)


def _moments(group: tuple[Brief, ...], tables: list[Floats], forth: Floats) -> tuple[Floats, Floats]:
    """The mean of ℓ, and the covariance of ℓ @ forth, over the group's samples."""
    mean = np.zeros(len(forth))
    for brief, table in zip(group, tables, strict=True):
        mean += brief.sensor.mean_row(table, brief.sample.symbols, brief.sample.weights) / len(group)
    covariance = np.zeros((forth.shape[1], forth.shape[1]))
    for brief, table in zip(group, tables, strict=True):
        centred = brief.sensor.add_rows(table @ forth, brief.sample.symbols) - mean @ forth
        centred *= np.sqrt(brief.sample.weights)[:, None]
        covariance += centred.T @ centred / len(group)
    return mean, covariance


def _calibrated_constant(brief: Brief, parts: _Components, rank: int) -> Floats:
    """The constant term with the least KL. The plain mean of ℓ would push the same way in every epoch.

    At the optimum the mean decoded posterior equals the mean exact one, which iterative scaling reaches.
    """

    def calibrate() -> Floats:
        prior = brief.prior
        count = _draws_each(brief, _CALIBRATION_DRAWS)
        exact = np.vstack([posteriors(member.sensor, prior, member.draws(count)) for member in brief.group])
        wanted = exact.mean(axis=0, dtype=float) + _NEGLIGIBLE * prior
        values = _drawn_values(brief, parts, rank, _CALIBRATION_DRAWS)
        decoded = normalised(values @ parts.back[:rank] + parts.mean + np.log(prior)) + _NEGLIGIBLE * prior
        gains = np.ones(len(prior))
        for _ in range(_CALIBRATION_ROUNDS):
            gains = wanted / ((1 / (decoded @ gains)) @ decoded / len(decoded))
        return parts.mean + np.log(gains)

    if rank == 0:
        return np.zeros_like(parts.mean)
    return brief.for_group(("constant", brief.settings.horizon, len(parts.variances), rank), calibrate)


def _draws_each(brief: Brief, draws: int) -> int:
    return max(draws // len(brief.group), 64)


def _drawn_values(brief: Brief, parts: _Components, rank: int, draws: int) -> Floats:
    """z for about `draws` windows of the group's samples."""
    forth = parts.forth[:, :rank]
    count = _draws_each(brief, draws)
    drawn = [
        member.sensor.add_rows(floored(member.sensor.log_table, parts.depth) @ forth, member.draws(count))
        for member in brief.group
    ]
    return np.vstack(drawn) - parts.mean @ forth
