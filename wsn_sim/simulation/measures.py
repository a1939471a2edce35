"""The figures of one replication, in memory that does not grow with it. They leave out the warm-up."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from wsn_sim.network import DELIVERED, FATES, PENDING, Totals
from wsn_sim.simulation.events import EventTally
from wsn_sim.simulation.latencies import Latencies
from wsn_sim.simulation.observers import Answered, MessageRows, Observer
from wsn_sim.simulation.setup import Setup

Figures = dict[str, float | None]
_NO_INFORMATION = 1e-13  # nats: below this, the ratio of two KLs is rounding over rounding
#: Every summary has these, as null where the kind of process has no such score.
_COMMON_SCORES = [prefix + name for prefix in ("", "exact_", "prior_") for name in ("accuracy", "log_loss")]


@dataclass(frozen=True)
class Outcome:
    figures: Figures
    breakdowns: dict[str, dict[str, float]]
    nodes: dict[str, list[Any]]
    latencies: Latencies


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def information_lost(kl: float, kl_prior: float) -> float | None:
    return float(kl / kl_prior) if kl_prior > _NO_INFORMATION else None


class Tally(Observer):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._sensors = setup.world.model.sensors.count
        self._epochs = setup.world.epochs - setup.warmup_epochs
        self._sums: Counter[str] = Counter()
        self._score_totals: Counter[str] = Counter()
        self._score_counts: Counter[str] = Counter()
        self._fates = np.zeros((self._sensors, len(FATES)), np.int64)
        self._bits = np.zeros(self._sensors)
        self._latencies = Latencies()
        self._events = EventTally(setup)

    def answered(self, block: Answered) -> None:
        truth = block.truth
        counted = slice(max(self._setup.warmup_epochs - truth.first, 0), None)
        series: dict[str, Any] = {"kl": block.kl, "kl_prior": truth.kl_prior, **block.flags}
        if (weights := self._setup.design.schemes[0].emphasis(truth.epochs)) is not None:
            series |= {
                "weight": weights,
                "weighted": weights * block.kl,
                "weighted_prior": weights * truth.kl_prior,
            }
        self._sums.update({name: values[counted].sum().item() for name, values in series.items()})
        self._events.add(block, counted)
        for name, score in block.scores.items():
            self._score_totals[name] += score.total[counted].sum().item()
            self._score_counts[name] += score.cases[counted].sum().item()

    def settled(self, replication: int, rows: MessageRows) -> None:
        rows = rows.where(rows.epoch >= self._setup.warmup_epochs)
        np.add.at(self._fates.ravel(), rows.sensor * len(FATES) + rows.fate, 1)
        self._bits += np.bincount(rows.sensor, rows.bits, self._sensors)
        self._sums["late"] += int((rows.epochs_late > 0).sum())
        self._sums["unused"] += int((rows.epochs_late > self._setup.agreed.history).sum())
        self._latencies.add((rows.settled_ticks - rows.sampled_ticks)[rows.fate == DELIVERED].astype(float))

    def outcome(self, totals: Totals) -> Outcome:
        figures = self._estimate_figures() | self._traffic_figures(totals) | self._warning_figures()
        figures |= self._events.figures()
        by_fate = dict(zip(FATES, self._fates.sum(axis=0).tolist(), strict=True))
        breakdowns: dict[str, Any] = {
            "drops": {
                fate: count
                for fate, count in by_fate.items()
                if count and fate not in ("delivered", "pending")
            },
            "air_split_bits": totals.air_split,
            "energy_by_state_j": totals.energy_by_state_j,
        }
        return Outcome(figures, breakdowns, totals.nodes | self._node_columns(), self._latencies)

    def _estimate_figures(self) -> Figures:
        kl_mean = self._sums["kl"] / self._epochs
        kl_prior = self._sums["kl_prior"] / self._epochs
        scores = {name: ratio(total, self._score_counts[name]) for name, total in self._score_totals.items()}
        return {
            "kl_mean": kl_mean,
            "kl_prior": kl_prior,
            "information_lost": information_lost(kl_mean, kl_prior),
            **dict.fromkeys(_COMMON_SCORES),
            **self._setup.world.model.hidden.figures(scores),
        }

    def _traffic_figures(self, totals: Totals) -> Figures:
        sensor_epochs = self._epochs * self._sensors
        counts = {name: int(column.sum()) for name, column in self._message_counts().items()}
        offered = counts["messages_offered"]
        return {
            "payload_bits": float(self._bits.sum()) / sensor_epochs,
            "message_bits": ratio(self._bits.sum(), offered),
            "send_share": offered / sensor_epochs,
            "frame_share": totals.own_frames / sensor_epochs,
            "air_bits": totals.air_bits,
            "air_time_s": totals.air_time_s,
            **counts,
            "messages_late": self._sums["late"],
            "messages_unused": self._sums["unused"],
            "delivery_ratio": ratio(counts["messages_delivered"], offered),
            "latency_mean_s": self._latencies.mean_s(),
            "latency_p50_s": self._latencies.quantile_s(0.5),
            "latency_p95_s": self._latencies.quantile_s(0.95),
            "energy_j": totals.energy_j,
            "lifetime_days": totals.lifetime_days,
            "frame_cost": totals.frame_cost,
            "allowance_share": totals.allowance_share,
        }

    def _warning_figures(self) -> Figures:
        sums = self._sums
        return {
            "floored_share": sums["floored"] / self._epochs if "floored" in sums else None,
            "kl_weighted": ratio(sums["weighted"], sums["weight"]),
            "kl_weighted_prior": ratio(sums["weighted_prior"], sums["weight"]),
            "epochs_impossible": sums["impossible"],
            "epochs_unconverged": sums["unconverged"],
        }

    def _message_counts(self) -> dict[str, Any]:
        """For each sensor."""
        offered = self._fates.sum(axis=1)
        delivered = self._fates[:, DELIVERED]
        pending = self._fates[:, PENDING]
        return {
            "messages_offered": offered,
            "messages_delivered": delivered,
            "messages_dropped": offered - delivered - pending,
            "messages_pending": pending,
        }

    def _node_columns(self) -> dict[str, list[Any]]:
        """Relays and the sink come after the sensors, and have no messages or scheme."""
        schemes = self._setup.design.schemes
        others = len(self._setup.plan.names) - self._sensors
        counts = self._message_counts() | {"payload_bits": self._bits / self._epochs}
        cost_of = {scheme: scheme.cost for scheme in set(schemes)}
        traits: dict[str, list[Any]] = {
            "scheme": self._setup.design.names,
            "rank": [cost_of[scheme].rank for scheme in schemes],
            "table_bytes": [cost_of[scheme].table_bytes for scheme in schemes],
            "operations": [cost_of[scheme].operations for scheme in schemes],
        }
        columns = {name: column.tolist() + [0] * others for name, column in counts.items()}
        return columns | {name: column + [None] * others for name, column in traits.items()}
