"""Vega-Lite specifications to SVG, PDF and PNG, in one style."""

import base64
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import psutil

from wsn_sim.errors import InputError

Spec = dict[str, Any]

# Okabe and Ito's colours. Series also differ in shape or dash, for print in grey.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
INK, GREY, PALE = "#1c2430", "#6b7480", "#c9ced6"

_TEXT = {"labelColor": INK, "titleColor": INK, "labelFontSize": 11.5, "titleFontSize": 12, "aria": False}
_THEME: Spec = {
    # The first comes with vl-convert, so layouts are the same everywhere. The rest are about as wide.
    "font": "Liberation Sans, Arial, Helvetica, DejaVu Sans Condensed, sans-serif",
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
        "gridColor": "#eceef1",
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
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

# vl-convert's JavaScript engine reserves just over 64 GiB of addresses as it starts, and uses few of them.
_ENGINE_ADDRESS_BYTES = 66 * 2**30
NO_ROOM = "the chart engine reserves 70 GB of address space, which is over this process's limit (ulimit -v)."
_PICTURE_SCALE = 4  # about 300 dots an inch


@cache
def make_room_for_engine() -> bool:
    """Whether charts can be drawn. An engine that cannot reserve its addresses aborts the whole process."""
    if sys.platform != "linux":
        return True
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY:
        return True
    needed = psutil.Process().memory_info().vms + _ENGINE_ADDRESS_BYTES
    if hard != resource.RLIM_INFINITY:
        return needed <= soft
    if needed > soft:  # a soft limit is the process's own to move, and the reservation takes no memory
        resource.setrlimit(resource.RLIMIT_AS, (soft + _ENGINE_ADDRESS_BYTES, hard))
    return True


def save_chart(spec: Spec, path: str | os.PathLike[str]) -> None:
    """Draw a Vega-Lite specification in the reports' style, as .svg, .pdf or .png. Its own config wins."""
    if Path(path).suffix.lower() not in (".svg", ".pdf", ".png"):
        raise InputError(f"{path}: a chart's name should end in .svg, .pdf or .png.")
    write_image(to_svg(spec), Path(path))


def to_svg(spec: Spec) -> str:
    import vl_convert  # starts a JavaScript engine, which the terminal's table has no need of

    if not make_room_for_engine():
        raise InputError(NO_ROOM)
    return vl_convert.vegalite_to_svg(_fit_for_xml(spec), config=_THEME)


def _fit_for_xml(part: Any) -> Any:
    """vl-convert aborts the whole process on a label that XML cannot hold."""
    if isinstance(part, dict):
        return {key: _fit_for_xml(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_fit_for_xml(value) for value in part]
    return _NOT_XML.sub("\ufffd", part) if isinstance(part, str) else part


def write_image(svg: str, path: Path) -> None:
    import vl_convert

    match path.suffix.lower():
        case ".pdf":
            path.write_bytes(_pdf(svg))
        case ".png":
            path.write_bytes(vl_convert.svg_to_png(svg, scale=2))
        case _:
            path.write_text(svg, encoding="utf-8")


def _pdf(svg: str) -> bytes:
    """A PDF cannot embed every font, such as one of colour emoji. Such a chart goes in as a picture."""
    import vl_convert

    try:
        return vl_convert.svg_to_pdf(svg)
    except RuntimeError:
        picture = base64.b64encode(vl_convert.svg_to_png(svg, scale=_PICTURE_SCALE)).decode()
        size = 'width="{width}" height="{height}"'.format_map(ElementTree.fromstring(svg).attrib)
        image = f'<image {size} href="data:image/png;base64,{picture}"/>'
        return vl_convert.svg_to_pdf(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{image}</svg>')
