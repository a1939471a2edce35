"""An SVG drawing as a file: itself, a PDF or a PNG. These conversions start no JavaScript engine."""

import base64
from pathlib import Path
from xml.etree import ElementTree

import vl_convert

_PICTURE_SCALE = 4  # about 300 dots an inch


def write_image(svg: str, path: Path) -> None:
    match path.suffix.lower():
        case ".pdf":
            path.write_bytes(_pdf(svg))
        case ".png":
            path.write_bytes(vl_convert.svg_to_png(svg, scale=2))
        case _:
            path.write_text(svg, encoding="utf-8")


def _pdf(svg: str) -> bytes:
    """A PDF cannot embed every font, such as one of colour emoji. Such a chart goes in as a picture."""
    try:
        return vl_convert.svg_to_pdf(svg)
    except RuntimeError:
        picture = base64.b64encode(vl_convert.svg_to_png(svg, scale=_PICTURE_SCALE)).decode()
        size = 'width="{width}" height="{height}"'.format_map(ElementTree.fromstring(svg).attrib)
        image = f'<image {size} href="data:image/png;base64,{picture}"/>'
        return vl_convert.svg_to_pdf(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{image}</svg>')
