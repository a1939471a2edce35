"""From replications to one summary: means, Student-t intervals, and what the run was made from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.folders import FORMAT_VERSION, file_hash
from wsn_sim.network.settings import FaultSettings
from wsn_sim.simulation.measures import Figures
from wsn_sim.simulation.scenario import Scenario
from wsn_sim.simulation.setup import Setup
from wsn_sim.version import __version__

#: Figures that are ratios, each with its denominator. A mean of ratios would give a quiet run too much
#: weight.
_WHOLE_OF = {
    "information_lost": "kl_prior",
    "message_bits": "messages_offered",
    "delivery_ratio": "messages_offered",
    "latency_mean_s": "messages_delivered",
    "missed_share": "events",
    "detection_delay_s": "events_caught",
    "exact_missed_share": "events",
    "exact_detection_delay_s": "exact_events_caught",
}


def mean_and_interval(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    """The mean of the values that exist, and the half-width of its 95% interval if they vary.

    >>> mean_and_interval([1.0, 3.0])
    (2.0, 12.706...)
    """
    known = [value for value in values if value is not None]
    if len(set(known)) <= 1:
        return (known[0] if known else None), None
    from scipy.special import stdtrit

    error = np.std(known, ddof=1) / np.sqrt(len(known))
    return float(np.mean(known)), float(stdtrit(len(known) - 1, 0.975) * error)


def ratio_and_interval(parts: Sequence[float], wholes: Sequence[float]) -> tuple[float, float | None]:
    """The ratio R of the totals, and the half-width of its 95% interval if it varies.

    By the delta method, R varies as the mean of (part − R × whole) / mean whole (Cochran 1977, chapter 6).

    >>> ratio_and_interval([1, 6], [2, 8])
    (0.7, 1.016...)
    """
    pooled = sum(parts) / sum(wholes)
    residuals = (np.asarray(parts) - pooled * np.asarray(wholes)) / np.mean(wholes)
    _, half_width = mean_and_interval(residuals.tolist())
    return pooled, half_width


def summarised(replications: Sequence[Figures]) -> tuple[Figures, Figures]:
    """Each figure over all replications, and the half-width of each one's interval.

    An event that the run's end cuts short may count for the exact filter alone, which leaves no denominator:

    >>> summarised([{"events": 0, "exact_missed_share": share} for share in (0.0, None)])[0]
    {'events': 0, 'exact_missed_share': 0.0}
    """
    centres: Figures = {}
    half_widths: Figures = {}
    for name in replications[0]:
        values = [figures[name] for figures in replications]
        wholes = [figures[_WHOLE_OF[name]] or 0 for figures in replications] if name in _WHOLE_OF else []
        if any(wholes) and len(set(values)) > 1:
            parts = [(value or 0) * whole for value, whole in zip(values, wholes, strict=True)]
            centres[name], half_widths[name] = ratio_and_interval(parts, wholes)
        else:
            centres[name], half_widths[name] = mean_and_interval(values)
    return centres, half_widths


def mean_breakdowns(replications: Sequence[dict[str, dict[str, float]]]) -> dict[str, dict[str, float]]:
    totals: dict[str, Counter[str]] = {name: Counter() for name in replications[0]}
    for breakdowns in replications:
        for name, parts in breakdowns.items():
            totals[name].update(parts)
    return {
        name: {part: sum_ / len(replications) for part, sum_ in parts.items()}
        for name, parts in totals.items()
    }


def provenance(scenario: Scenario) -> dict[str, Any]:
    inputs = {
        key: {"file": path.name, "sha256": file_hash(path)} for key, path in scenario.input_files().items()
    }
    return {"format_version": FORMAT_VERSION, "wsn_sim": __version__, "seed": scenario.seed, "inputs": inputs}


def description(setup: Setup) -> dict[str, Any]:
    """What was simulated, for readers of a result who do not have its input files."""
    scenario = setup.scenario
    model = setup.world.model
    schemes = setup.design.schemes
    costs = [scheme.cost for scheme in set(schemes)]

    def most(values: Iterable[int | None]) -> int | None:
        return max((value for value in values if value is not None), default=None)

    return {
        "epochs": setup.world.epochs,
        "warmup_epochs": setup.warmup_epochs,
        "replications": scenario.replications,
        "period_s": float(scenario.period),
        "deadline_s": float(scenario.deadline_s),
        "state_names": model.state_names,
        "sensors": model.sensors.count,
        "window": model.sensors.window,
        "replayed": model.recording is not None,
        "raw_bits": float(model.sensors.raw_bits.mean()),
        "scheme": scenario.encoder.scheme if scenario.encoder.is_built_in else schemes[0].name,
        "schemes_chosen": dict(Counter(setup.design.names)),
        "bits": setup.encoder.bits,
        "send_fraction": setup.encoder.send_fraction,
        "rank": most(cost.rank for cost in costs),
        "table_bytes": most(cost.table_bytes for cost in costs),
        "operations": most(cost.operations for cost in costs),
        "radio": scenario.network.radio,
        "access": scenario.network.access,
        "relay": setup.plan.frame_format.relay,
        "layout": scenario.network.layout,
        "jitter_s": setup.plan.jitter_s,
        "header_bytes": setup.plan.frame_format.header.size_bytes,
        "service": scenario.network.service if scenario.network.radio == "link" else None,
        "board": setup.plan.power.board.name,
        "radio_only": scenario.energy.radio_only,
        "faults": _faults(scenario.faults),
        # The process replaces those of these three that differ for it.
        "linear": False,
        "reference_exact": True,
        "field_sampler": None,
        **setup.design.process.about(scenario.target),
    }


def _faults(faults: FaultSettings) -> dict[str, Any]:
    return {
        "burst_loss": faults.burst_loss,
        "burst_length_s": float(faults.burst_length),
        "outages": [
            {
                "nodes": list(outage.nodes),
                "start_s": float(outage.start),
                "duration_s": float(outage.duration),
            }
            for outage in faults.outages
        ],
        "deaths": [
            {"nodes": list(death.nodes), "fraction": death.fraction, "at_s": float(death.at)}
            for death in faults.deaths
        ],
    }


def remarks(settings: EncoderSettings, is_replay: bool, figures: Figures) -> list[str]:
    """What a reader should know that only the finished run shows."""
    said = []
    if count := figures["epochs_impossible"]:
        said.append(
            f"In {count:,.10g} epochs the readings were impossible under the model, and were passed over."
        )
    if count := figures["epochs_unconverged"]:
        said.append(f"Loopy propagation did not converge in {count:,.10g} epochs.")
    if count := figures["messages_unused"]:
        said.append(f"{count:,.10g} messages came later than server.history allows, and were not used.")
    bits = figures["message_bits"] or 0
    if isinstance(settings.bits, int | float) and bits > settings.bits + 1e-9:
        said.append(f"Messages took {bits:.4g} bits on average, over the cap of {settings.bits:g}.")
    cap = settings.send_fraction
    if (share := figures["send_share"] or 0) > cap and not settings.nodes:
        said.append(
            f"{100 * share:.3g}% of sensor-epochs sent, over the cap of {100 * cap:.3g}%. "
            "The readings were livelier than the design expected, and the cap pulls them back only slowly."
        )
    if (figures["exact_log_loss"] or 0) > (figures["prior_log_loss"] or 0) and is_replay:
        said.append("This model scores worse than ignoring the sensors, so a low KL to it is worth little.")
    return said
