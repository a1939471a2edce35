"""The files of a fit: the model, the test rows, and the scenario that replays them."""

from pathlib import Path
from typing import Any

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.fitting.counts import CountedModel
from wsn_sim.fitting.dataset import Dataset
from wsn_sim.models.model import stretches

SCENARIO = "scenario.toml"
MODEL = "model.npz"
OBSERVATIONS = "observations.npz"
SUMMARY = "fit.json"
NAMES = (SCENARIO, MODEL, OBSERVATIONS, SUMMARY)
DESIGN_EPOCHS = 8192
_RUN_EPOCHS = 2**17

_SCENARIO = """\
# Replays the {epochs:,} test epochs of a sensor log through the model fitted to its training rows.
# {summary} has the fit's scores and settings.

period = "{period}"

[model]
file = "{model}"
observations = "{observations}"  # remove this line to draw readings from the model instead

# As it stands, nothing is lost on the way. To cap the messages and slow the radio:
#
# [encoder]
# bits = 4
#
# [network]
# radio = "link"
# bandwidth = "100 bit/s"
"""


def period_text(period_s: float) -> str:
    return f"{period_s:.12g} s"


def write_replay(folder: Path, data: Dataset, model: CountedModel, exponents: Floats) -> None:
    numbers = {node: number for number, node in enumerate(data.nodes)}
    owners = np.array([numbers[coding.node] for coding in data.codings])
    edges = np.full((len(owners), model.emission.shape[2] - 1), np.nan)
    for row, coding in zip(edges, data.codings, strict=True):
        row[: len(coding.edges)] = coding.edges
    labelled = np.flatnonzero(data.training.states >= 0)
    # Drawn at random: an even stride could keep step with a cycle in the log.
    design = np.sort(np.random.default_rng(0).permutation(labelled)[:DESIGN_EPOCHS])
    # Schemes with memory are tuned on consecutive rows.
    consecutive: dict[str, Any] = {}
    if len(design) < len(data.training.states):
        consecutive["design_run"] = _by_node(stretches(data.training.symbols, _RUN_EPOCHS), owners)
    np.savez(
        folder / MODEL,
        transition=model.transition,
        initial=model.initial,
        emission=model.emission,
        channel_symbols=data.alphabets,
        channel_sensor=owners,
        channel_exponent=exponents,
        channel_names=np.array([coding.name for coding in data.codings]),
        sensor_names=np.array(data.nodes),
        state_names=np.array(data.state_names),
        channel_edges=edges,
        design_symbols=_by_node(data.training.symbols[design], owners),
        design_states=data.training.states[design],
        **consecutive,
    )

    test = data.test
    arrays = {"symbols": _by_node(test.symbols, owners), "states": test.states}
    if (test.steps[:-1] != 1).any():
        arrays["steps"] = np.append(test.steps[:-1], 1)
    np.savez(folder / OBSERVATIONS, **arrays)  # type: ignore[arg-type]
    text = _SCENARIO.format(
        epochs=len(test),
        period=period_text(data.period_s),
        model=MODEL,
        observations=OBSERVATIONS,
        summary=SUMMARY,
    )
    (folder / SCENARIO).write_text(text, encoding="utf-8")


def _by_node(symbols: Ints, owners: Ints) -> Ints:
    """(T, C) to (T, K, W). Each node's channels stand together, and fill its slots in order."""
    slots = np.arange(len(owners)) - np.searchsorted(owners, owners)
    arranged = np.full((len(symbols), owners.max() + 1, slots.max() + 1), -1, symbols.dtype)
    arranged[:, owners, slots] = symbols
    return arranged
