"""A user's own Vega-Lite chart, in the reports' style. The pages themselves do not need its engine."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from wsn_sim.errors import InputError
from wsn_sim.reporting.drawing.colours import BLUE, FAINT, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY
from wsn_sim.reporting.drawing.svg import FONT, fit_for_xml

_TEXT = {"labelColor": INK, "titleColor": INK, "labelFontSize": 11.5, "titleFontSize": 12, "aria": False}
_THEME = {
    "font": FONT,
    "background": "white",
    "padding": 8,
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 13, "color": INK, "subtitleColor": GREY},
    "mark": {"color": BLUE},
    "text": {"color": INK, "fontSize": 11},
    "line": {"strokeWidth": 1.6, "strokeJoin": "round"},
    "point": {"filled": True, "opacity": 1, "size": 60},
    "axis": _TEXT
    | {
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "gridColor": FAINT,
        "domainColor": GREY,
        "tickColor": GREY,
        "labelSeparation": 6,
    },
    "axisQuantitative": {"tickCount": 6},
    "legend": _TEXT
    | {
        "orient": "top",
        "titleFontWeight": "normal",
        "offset": 10,
        "columnPadding": 14,
        "labelLimit": 360,
        "titleLimit": 360,
        "gradientThickness": 9,
        "symbolOpacity": 1,
    },
    "header": {"labelFontSize": 11.5, "labelColor": INK, "labelAnchor": "start", "labelPadding": 4},
    "range": {"category": [BLUE, RED, GREEN, ORANGE, PURPLE, SKY, INK, GREY]},
}

# vl-convert's JavaScript engine reserves just over 64 GiB of addresses as it starts, and uses few of them.
_ENGINE_ADDRESS_BYTES = 66 * 2**30


def save_chart(spec: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Draw a Vega-Lite specification in the reports' style, as .svg, .pdf or .png. Its own config wins."""
    import vl_convert

    from wsn_sim.reporting.drawing.images import write_image

    if Path(path).suffix.lower() not in (".svg", ".pdf", ".png"):
        raise InputError(f"{path}: a chart's name should end in .svg, .pdf or .png.")
    _make_room_for_engine()
    write_image(vl_convert.vegalite_to_svg(_cleaned(spec), config=_THEME), Path(path))


@cache
def _make_room_for_engine() -> None:
    """An engine that cannot reserve its addresses aborts the whole process."""
    if sys.platform != "linux":
        return
    import resource

    import psutil

    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or psutil.Process().memory_info().vms + _ENGINE_ADDRESS_BYTES <= soft:
        return
    if hard != resource.RLIM_INFINITY:
        raise InputError(
            "Vega-Lite's engine reserves 70 GB of address space, over this process's limit (ulimit -v)."
        )
    # A soft limit is the process's own to move, and the reservation takes no memory.
    resource.setrlimit(resource.RLIMIT_AS, (soft + _ENGINE_ADDRESS_BYTES, hard))


def _cleaned(part: Any) -> Any:
    """vl-convert aborts the whole process on a label that XML cannot hold."""
    if isinstance(part, dict):
        return {key: _cleaned(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_cleaned(value) for value in part]
    return fit_for_xml(part) if isinstance(part, str) else part
