"""A page's files: HTML, Markdown, and each chart by itself."""

import re
from pathlib import Path

from wsn_sim.reporting import glossary
from wsn_sim.reporting.drawing.colours import IN_THE_DARK
from wsn_sim.reporting.page import Cell, Chart, Page


def write_page(page: Page, out: Path, *, charts: bool, markdown: bool) -> None:
    import jinja2

    out.mkdir(parents=True, exist_ok=True)
    if charts:
        _write_charts(page, out / "charts")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wsn_sim.reporting"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.tests["chart"] = lambda block: isinstance(block, Chart)
    templates.tests["cell"] = lambda cell: isinstance(cell, Cell)
    templates.filters["plain"] = _plain
    terms = glossary.terms_on(page)
    for name in ["report.html", "summary.md"] if markdown else ["report.html"]:
        text = templates.get_template(name).render(page=page, terms=terms, in_the_dark=IN_THE_DARK)
        (out / name).write_text(text, encoding="utf-8")


def _write_charts(page: Page, folder: Path) -> None:
    from wsn_sim.reporting.drawing.images import write_image

    for chart in (block for block in page.blocks if isinstance(block, Chart)):
        folder.mkdir(exist_ok=True)
        for suffix in (".svg", ".pdf"):
            write_image(chart.drawing.svg(), folder / (chart.name + suffix))


def _plain(text: object) -> str:
    r"""Markdown that shows the text as it is.

    >>> print(_plain("<b>*a*|x_y"))
    \<b\>\*a\*\|x_y
    """
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split()))
