"""The page of a linear system's run: the usual one, with charts of its first few states."""

from pathlib import Path

import numpy as np

from wsn_sim.reporting import run_page, words
from wsn_sim.reporting.files import Record, read_excerpt
from wsn_sim.reporting.marks import DOTTED, SOLID, keyed, layer, plot, quantity, whole_numbers
from wsn_sim.reporting.page import Chart, Page
from wsn_sim.reporting.render import BLUE, INK, RED, SKY

_MOST_STATES = 4
_MOST_EPOCHS = 150
_BAND_DEVIATIONS = 1.645  # 90% of a normal distribution
_SERVER, _EXACT, _TRUTH = "Server", "Exact filter", "True state"


def page(summary: Record, folder: Path) -> Page:
    about = summary["about"]
    excerpt = read_excerpt(folder)
    charts = [_one_state(about, excerpt, state) for state in range(min(about["states"], _MOST_STATES))]
    return run_page.page_with(charts, summary, folder)


def _one_state(about: Record, excerpt: Record, state: int) -> Chart:
    shown = slice(_MOST_EPOCHS), state
    means = excerpt["server_mean"][shown].astype(float)
    half_widths = _BAND_DEVIATIONS * excerpt["server_sd"][shown].astype(float)
    curves = {_TRUTH: excerpt["targets"][shown], _EXACT: excerpt["exact_mean"][shown], _SERVER: means}
    lines = [
        {"x": epoch, "y": value, "series": series}
        for series, values in curves.items()
        for epoch, value in enumerate(values.tolist())
        if np.isfinite(value)
    ]
    # The interval before the first messages would dwarf the rest, so the axis is set without it.
    values = [row["y"] for row in lines] or [0.0]
    margin = float(np.nan_to_num(np.median(half_widths), posinf=0))
    lowest = min(values) - margin
    highest = max(values) + margin
    band = [
        {"x": epoch, "y": max(mean - half, lowest), "y2": min(mean + half, highest)}
        for epoch, (mean, half) in enumerate(zip(means.tolist(), half_widths.tolist(), strict=True))
        if np.isfinite(mean)
    ]

    name = about["state_names"][state] if about["state_names"] else f"State {state}"
    looks = {_SERVER: (BLUE, SOLID), _EXACT: (RED, DOTTED), _TRUTH: (INK, SOLID)}
    used = {series: look for series, look in looks.items() if np.isfinite(curves[series]).any()}
    x = whole_numbers("x", "Epoch", 0, max(len(means) - 1, 1))
    y = quantity("y", name, {"format": ".3~g"}, zero=False)
    spec = plot(
        layer("area", band, {"color": SKY, "opacity": 0.35}, x=x, y=y, y2={"field": "y2"}),
        layer(
            "line",
            lines,
            {"strokeWidth": 1.3},
            x=x,
            y=y,
            color=keyed({series: colour for series, (colour, _) in used.items()}),
            strokeDash=keyed({series: dash for series, (_, dash) in used.items()}),
        ),
    )
    caption = f"The band is the server's 90% interval. Over {words.covered(len(means), about)}."
    if about["target"] == "predict":
        caption += " The estimate at each epoch is of the next epoch's state."
    return Chart(f"belief-{state}", f"The server's belief: {name}", caption, spec)
