"""Maps of a spatial model's first epoch: the true field, the reference's, the server's, and its errors."""

from collections.abc import Sequence

import numpy as np

from wsn_sim.reporting.drawing import colours
from wsn_sim.reporting.drawing.colours import COOL, GREY, HEAT, PALE, RED
from wsn_sim.reporting.drawing.legends import Look, colour_bar, legend
from wsn_sim.reporting.drawing.svg import Drawing
from wsn_sim.reporting.page import Block, Chart
from wsn_sim.reporting.runs.ground import Ground, one_a_cell
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import counted, percent

_MOST_SITES = 1024
_MOST_NAMED_STATES = 18
_RIGHT = "Right"
_WRONG_ANYWAY = "Wrong, even with every reading"
_WRONG = "Wrong, but right with every reading"
_VERDICT_COLOURS = {_RIGHT: PALE, _WRONG_ANYWAY: GREY, _WRONG: RED}


class _Sites:
    def __init__(self, run: Results) -> None:
        self.all = run.nodes.head(run.excerpt["targets"].shape[1]).with_row_index("site")
        self.drawn = one_a_cell(self.all, _MOST_SITES)

    def map(self, fills: Sequence[str | None], details: Sequence[str], key: Drawing) -> Drawing:
        """A tile for each site that has a fill."""
        ground = Ground(self.all)
        radius = float(np.clip(ground.spacing(len(self.drawn)) * 0.36, 2, 13))
        for site in self.drawn.iter_rows(named=True):
            if fill := fills[site["site"]]:
                hover = f"{site['name']}\n{details[site['site']]}"
                ground.plot_of(site).point(site["x_m"], site["y_m"], Look(fill, "square"), radius, hover)
        return ground.drawing(key)


def blocks(run: Results) -> list[Block | None]:
    server = run.excerpt["server"][0]  # (sites, states)
    exact = run.excerpt["exact"][0]
    truth = run.excerpt["targets"][0]  # (sites,), and -1 where it is not known
    sites = _Sites(run)
    quality = "exact" if run.about["reference_exact"] else "approximate, as is the reference"
    said = f"The server uses {run.about['inference']}, which is {quality}. The maps show the first epoch"
    if len(sites.drawn) < len(sites.all):
        said += f", at {len(sites.drawn):,} of the {len(sites.all):,} sites"
    is_known = (truth >= 0).any()
    likeliest = "Each site's most probable state."
    return [
        f"{said}.",
        Chart("field-true", "The true field", "", _states(run, sites, truth)) if is_known else None,
        Chart("field-reference", "Given every reading", likeliest, _states(run, sites, exact.argmax(axis=1))),
        Chart("field-server", "The server's field", likeliest, _states(run, sites, server.argmax(axis=1))),
        _mistakes(run, sites, server.argmax(axis=1), exact.argmax(axis=1), truth) if is_known else None,
        _misplaced(sites, np.abs(server - exact).sum(axis=1) / 2),
    ]


def _states(run: Results, sites: _Sites, states: np.ndarray) -> Drawing:
    names = [f"State {name}" if name.isdigit() else name for name in run.state_names]
    palette = colours.along(COOL, np.linspace(0, 1, len(names)))
    key = colour_bar("State", COOL, names[0], names[-1])
    if len(names) <= _MOST_NAMED_STATES:
        key = legend({name: Look(colour, "square") for name, colour in zip(names, palette, strict=True)})
    fills = [palette[state] if state >= 0 else None for state in states]
    return sites.map(fills, [names[state] for state in states], key)


def _mistakes(run: Results, sites: _Sites, server: np.ndarray, exact: np.ndarray, truth: np.ndarray) -> Chart:
    verdicts = np.select([truth < 0, server == truth, exact == truth], ["", _RIGHT, _WRONG], _WRONG_ANYWAY)
    names = run.state_names
    details = [
        f"Server: {names[guess]}. True: {names[state]}" for guess, state in zip(server, truth, strict=True)
    ]
    key = legend({verdict: Look(colour, "square") for verdict, colour in _VERDICT_COLOURS.items()})
    drawing = sites.map([_VERDICT_COLOURS.get(verdict) for verdict in verdicts], details, key)
    wrong = np.isin(verdicts, [_WRONG, _WRONG_ANYWAY]).sum()
    caption = (
        f"The server's likeliest state is wrong at {counted(wrong, 'site')}. "
        f"Every reading would have put {(verdicts == _WRONG).sum():,} of them right."
    )
    return Chart("field-mistakes", "Where the server is wrong", caption, drawing)


def _misplaced(sites: _Sites, distances: np.ndarray) -> Chart:
    most = max(float(distances.max()), 0.01)
    key = colour_bar("Probability put on other states", HEAT, "0%", percent(most))
    details = [f"{distance:.1%} on other states" for distance in distances]
    drawing = sites.map(colours.along(HEAT, distances / most), details, key)
    caption = (
        "How much of the server's probability lies elsewhere than it would with every reading (total "
        "variation). The true state plays no part in it."
    )
    return Chart("field-error", "What compression and the network cost", caption, drawing)
