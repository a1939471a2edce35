"""The page of a linear system's design: the KL that each rank loses."""

from pathlib import Path

from wsn_sim.reporting.files import Record
from wsn_sim.reporting.marks import DASHED, DOTTED, SOLID, guide, keyed, layer, plot, quantity, whole_numbers
from wsn_sim.reporting.page import Chart, Page, Section, Table, Tile, provenance
from wsn_sim.reporting.render import BLUE, GREY, INK, RED
from wsn_sim.reporting.words import NOTHING, ROUNDING, counted, number, percent

_CURVES = {
    "This design": "error_by_rank",
    "Principal components": "principal_error_by_rank",
    "Random directions": "random_error_by_rank",
}
_MEANING = (
    "The error is the mean KL from the exact filter, when each sensor sends r numbers H·y in every epoch "
    "and all of them arrive. It leaves out rounding and missing readings, which wsn-sim run measures."
)


def brief(design: Record) -> tuple[str, Table]:
    return _opening(design), _by_rank(design)


def page(design: Record, _folder: Path) -> Page:
    limit = "no limit given" if design["max_error"] is None else f"limit: {number(design['max_error'])}"
    tiles = [
        Tile(
            "Link size", counted(design["rank"], "number"), f"from {counted(design['readings'], 'reading')}"
        ),
        Tile("Error (nats)", number(design["error"]), limit),
        Tile("Information lost", _lost(design, design["error"]), "100% is hearing nothing"),
        Tile("Bits in a message", number(design["link_bits"]), f"raw: {number(design['raw_bits'])}"),
    ]
    settings = design["settings"]
    facts = [
        [
            "Model",
            f"Linear, with {counted(design['states'], 'state')}, {counted(design['sensors'], 'sensor')}",
        ],
        ["Design", f"Target {settings['target']}, over {counted(settings['epochs'], 'epoch')}"],
    ]
    sections = [
        Section("Error against link size", [_MEANING, _chart(design), _by_rank(design)]),
        provenance(design, facts),
    ]
    return Page("Link design", _opening(design), sections, tiles=tiles)


def _lost(design: Record, error: float) -> str:
    return percent(error / design["kl_prior"]) if design["kl_prior"] > ROUNDING else NOTHING


def _opening(design: Record) -> str:
    size = f"{counted(design['rank'], 'number')} ({counted(design['link_bits'], 'bit')})"
    limit = number(design["max_error"])
    if not design["feasible"]:
        return (
            f"No link meets both limits: an error of at most {limit} nats needs "
            f"{counted(design['min_rank'], 'number')}, and the cap is {design['max_rank']}. "
            f"At the cap the error is {number(design['error'])}."
        )
    said = f"A link of {size}"
    if design["max_error"] is not None:
        said = f"The smallest link with an error of at most {limit} nats carries {size}. It"
    lost = "nothing" if design["error"] < ROUNDING else f"{_lost(design, design['error'])} of the information"
    return f"{said} loses {lost}. Raw readings take {counted(design['raw_bits'], 'bit')}."


def _by_rank(design: Record) -> Table:
    rows = [
        [str(rank), _lost(design, error), *(number(design[key][rank]) for key in _CURVES.values())]
        for rank, error in enumerate(design["error_by_rank"])
    ]
    caption = (
        "Errors are in nats. Principal components are those of each sensor's readings, and random "
        f"directions give the median of five draws. design.npz holds each sensor's H at r = {design['rank']}."
    )
    return Table(["r", "Information lost", *_CURVES], rows, caption)


def _chart(design: Record) -> Chart:
    rows = [
        {"x": rank, "y": error, "series": series}
        for series, key in _CURVES.items()
        for rank, error in enumerate(design[key])
    ]
    x = whole_numbers("x", "Link size r (numbers a message)", 0, design["readings"])
    y = quantity("y", "Error (nats)")
    colour = keyed(dict(zip(_CURVES, (BLUE, INK, GREY), strict=True)))
    dash = keyed(dict(zip(_CURVES, (SOLID, DASHED, DOTTED), strict=True)))
    chosen = [{"x": design["rank"], "y": design["error"]}]
    limit = design["max_error"]
    spec = plot(
        layer("line", rows, x=x, y=y, color=colour, strokeDash=dash),
        *(guide("y", limit, f"limit\n{number(limit)}") if limit is not None else []),
        layer("point", chosen, {"color": RED, "shape": "diamond", "size": 130}, x=x, y=y),
    )
    which = "the chosen link" if design["feasible"] else "the largest link allowed"
    return Chart("design-error", "Every link size", f"The diamond is {which}, r = {design['rank']}.", spec)
