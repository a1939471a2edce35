"""The page of a linear system's design: the KL that each rank loses."""

from pathlib import Path

from wsn_sim.reporting.design_page import CHOSEN, rank_plot
from wsn_sim.reporting.drawing.colours import BLUE, GREY, INK
from wsn_sim.reporting.drawing.legends import DASHED, DOTTED, Look
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Chart, Page, Section, Table, Tile, provenance
from wsn_sim.reporting.words import NOTHING, ROUNDING, counted, number, percent

_CURVES = {
    "This design": "error_by_rank",
    "Principal components": "principal_error_by_rank",
    "Random directions": "random_error_by_rank",
}
_LOOKS = (Look(BLUE), Look(INK, dash=DASHED), Look(GREY, dash=DOTTED))
_MEANING = (
    "The error is the mean KL from the exact filter, when each sensor sends r numbers H·y in every epoch "
    "and all of them arrive. It leaves out rounding and missing readings, which wsn-sim run measures."
)


def brief(design: Record, _folder: Path) -> tuple[str, Table]:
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
    title = f"{counted(design['rank'], 'number')} for a linear system of {counted(design['states'], 'state')}"
    return Page("Link design", title, _opening(design), sections, tiles=tiles)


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
    highest = max(max(design[key]) for key in _CURVES.values())
    plot = rank_plot(design, 0, design["readings"], "Error (nats)", highest)
    for (name, key), look in zip(_CURVES.items(), _LOOKS, strict=True):
        errors = design[key]
        plot.line(range(len(errors)), errors, look)
        for rank, error in enumerate(errors):
            plot.point(rank, error, look, 3, f"{name}, r = {rank}\nError: {number(error)} nats")
        plot.looks[name] = look
    plot.point(design["rank"], design["error"], CHOSEN, 5)
    which = "the chosen link" if design["feasible"] else "the largest link allowed"
    caption = f"The diamond is {which}, r = {design['rank']}."
    return Chart("design-error", "Every link size", caption, plot.drawing())
