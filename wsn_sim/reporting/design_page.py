"""The page of a link design. Its error is the thesis's design error, which is not a KL."""

from pathlib import Path

from wsn_sim.reporting.drawing import axes
from wsn_sim.reporting.drawing.bars import bars
from wsn_sim.reporting.drawing.colours import BLUE, GREEN, GREY, INK, RED
from wsn_sim.reporting.drawing.legends import Look
from wsn_sim.reporting.drawing.plot import Plot
from wsn_sim.reporting.drawing.svg import Drawing
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Chart, Page, Section, Table, Tile, provenance
from wsn_sim.reporting.words import NOTHING, counted, number

CHOSEN = Look(RED, "diamond")
_CURVE = Look(BLUE)
_CLOSE_UP_MARGIN = 8
_MOST_DOTS = 80  # more would blot out the line, so they are there only to be pointed at
_NOT_A_KL = (
    "Design error is the sum of the eigenvalues that the link leaves out. It assumes weak evidence that "
    "points every way alike, and is not a KL divergence: wsn-sim run measures what a server really loses."
)


def _opening(design: Record) -> str:
    link = f"{design['settings']['design']} link"
    size = f"{counted(design['rank'], 'number')} ({counted(design['link_bits'], 'bit')})"
    error = number(design["error"])
    limit = number(design["max_error"])
    if not design["feasible"]:
        said = (
            f"No {link} meets both limits: a design error of at most {limit} needs "
            f"{counted(design['min_rank'], 'number')}, and the cap is {design['max_rank']}. "
            f"At the cap the error is {error}."
        )
    elif design["max_error"] is not None:
        said = f"The smallest {link} with a design error of at most {limit} carries {size}."
    else:
        said = f"A {link} of {size} has a design error of {error}."
    raw = counted(design["raw_bits"], "bit")
    if design["raw_bits"] <= design["link_bits"]:
        return f"{said} Raw readings are no larger ({raw}) and lose nothing."
    return f"{said} Raw readings take {raw}."


def _figures(design: Record) -> Table:
    feasible = "{} to {}".format(*design["feasible_ranks"]) if design["feasible"] else "none"
    rows = [
        ["Link size r (numbers)", str(design["rank"])],
        ["Design error", number(design["error"])],
        ["Error limit", number(design["max_error"])],
        ["Size cap (numbers)", NOTHING if design["max_rank"] is None else str(design["max_rank"])],
        ["Feasible sizes", feasible],
        ["Smallest size with no design error", str(design["lossless_rank"])],
        ["Bits in a message", number(design["link_bits"])],
        ["Bits in raw readings", number(design["raw_bits"])],
        ["ε of the strongest reading", number(design["epsilon"])],
        ["ε of an epoch's readings together", number(design["epoch_epsilon"])],
    ]
    return Table(["Figure", "Value"], rows, "design.npz holds H, G and F at this link size.")


def brief(design: Record, _folder: Path) -> tuple[str, Table]:
    return _opening(design), _figures(design)


def page(design: Record, _folder: Path) -> Page:
    settings = design["settings"]
    notes = []
    if design["epoch_epsilon"] >= 1:
        notes.append(
            f"The method needs ε well under 1, and here ε is {number(design['epoch_epsilon'])}. "
            "A server may lose much of the information even where the design error is zero."
        )
    if design["sampled"]:
        notes.append(
            "The chain changes over the run, so the design errors are estimated from a sample of its epochs."
        )
    limit = "no limit given" if design["max_error"] is None else f"limit: {number(design['max_error'])}"
    tiles = [
        Tile("Link size", counted(design["rank"], "number"), f"for {counted(design['states'], 'state')}"),
        Tile("Design error", number(design["error"]), limit),
        Tile("Bits in a message", number(design["link_bits"]), f"raw: {number(design['raw_bits'])}"),
    ]
    facts = [
        ["Design", f"{settings['design']}, {settings['matrix'].upper()}, target {settings['target']}"],
        ["Weights", f"{', '.join(map(number, settings['weights']))} (horizon {settings['horizon']})"],
        ["Model", f"{counted(design['states'], 'state')}, {counted(design['sensors'], 'sensor')}"],
    ]
    sections = [
        Section("Error against link size", [_NOT_A_KL, _whole_curve(design), _close_up(design)]),
        Section("The chosen link", [_figures(design), _trade_off(design), _sizes(design)]),
        provenance(design, facts),
    ]
    title = (
        f"{counted(design['rank'], 'number')} for {counted(design['states'], 'state')}, {settings['design']}"
    )
    return Page("Link design", title, _opening(design), sections, notes, tiles)


def rank_plot(design: Record, low: int, high: int, title: str, highest: float) -> Plot:
    """An empty chart of error against link size, with the limits that were given."""
    limit = design["max_error"]
    cap = design["max_rank"]
    x = axes.whole_numbers("Link size r (numbers a message)", low, high)
    plot = Plot(x, axes.around(title, [highest, limit or 0], from_zero=True), right=52)
    if limit is not None:
        plot.level(limit, "limit", number(limit))
    if cap is not None and low <= cap <= high:
        plot.upright(cap, f"cap {cap}")
    return plot


def _curve(design: Record, low: int, high: int) -> Drawing:
    ranks = range(low, high + 1)
    errors = design["error_by_rank"][low : high + 1]
    plot = rank_plot(design, low, high, "Design error (no unit)", max(errors))
    if _has_band(design):
        first, last = design["feasible_ranks"]
        band = (max(first - 0.3, low), min(last + 0.3, high)), (plot.y.low, plot.y.high)
        plot.boxes([band], Look(GREEN, opacity=0.14))
    plot.line(ranks, errors, _CURVE)
    dot = _CURVE if len(ranks) <= _MOST_DOTS else Look("none")
    for rank, error in zip(ranks, errors, strict=True):
        plot.point(rank, error, dot, 3, f"r = {rank}\nDesign error: {number(error)}")
    plot.point(design["rank"], design["error_by_rank"][design["rank"]], CHOSEN, 5)
    return plot.drawing()


def _has_band(design: Record) -> bool:
    return design["feasible"] and (design["max_error"], design["max_rank"]) != (None, None)


def _whole_curve(design: Record) -> Chart:
    which = "the chosen link" if design["feasible"] else "the largest link allowed"
    caption = f"The diamond is {which}, r = {design['rank']}."
    if _has_band(design):
        caption += " Sizes in the shaded band meet the limits."
    drawing = _curve(design, 0, len(design["error_by_rank"]) - 1)
    return Chart("design-error", "Every link size", caption, drawing)


def _close_up(design: Record) -> Chart | None:
    largest = len(design["error_by_rank"]) - 1
    marked = [design[key] for key in ("rank", "min_rank", "max_rank") if design[key] is not None]
    low = max(min(marked) - _CLOSE_UP_MARGIN, 0)
    high = min(max(marked) + _CLOSE_UP_MARGIN, largest)
    if high - low > largest / 2:
        return None
    caption = f"The same curve from r = {low} to {high}."
    return Chart("design-error-close-up", "Near the chosen size", caption, _curve(design, low, high))


def _sizes(design: Record) -> Chart:
    sizes = {f"This link, r = {design['rank']}": design["link_bits"], "Full vector": design["full_bits"]}
    colours = {"Full vector": GREY, "Raw readings": INK}
    drawing = bars(sizes | {"Raw readings": design["raw_bits"]}, "Message size (bits)", number, colours)
    caption = (
        f"At {counted(design['bits_per_value'], 'bit')} a number. Raw readings give the exact posterior."
    )
    return Chart("message-size", "Beside raw readings", caption, drawing)


def _trade_off(design: Record) -> Chart | None:
    if (curve := design["trade_off"]) is None:
        return None
    first, second = (position + 1 for position in curve["positions"])
    gammas = curve["gamma"]
    xs = curve["earlier_error"]
    ys = curve["later_error"]
    weight = design["settings"]["weights"][first - 1]
    chosen = min(range(len(gammas)), key=lambda place: abs(gammas[place] - weight))
    plot = Plot(
        axes.around(f"Design error of prediction {first}", xs),
        axes.around(f"Design error of prediction {second}", ys),
    )
    plot.line(xs, ys, _CURVE)
    for gamma, x, y in zip(gammas, xs, ys, strict=True):
        plot.point(x, y, _CURVE, 3, f"γ = {number(gamma)}\nDesign errors: {x:.5g} and {y:.5g}")
    plot.point(xs[chosen], ys[chosen], CHOSEN, 5)
    for place in sorted({0, chosen, len(gammas) - 1}):
        plot.name_point(xs[place], ys[place], f"γ = {number(gammas[place])}", 8, down=-10)
    caption = (
        f"At r = {design['rank']}. Prediction {first} of the horizon has weight γ, and {second} has the rest."
    )
    return Chart("trade-off", "The trade-off between two predictions", caption, plot.drawing())
