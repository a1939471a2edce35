"""How a study's rows look in a chart: colours, shapes, lines and intervals."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wsn_sim.reporting.drawing.axes import LossAxis
from wsn_sim.reporting.drawing.colours import BLUE, BROWN, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY
from wsn_sim.reporting.drawing.legends import DOTTED, Look
from wsn_sim.reporting.drawing.plot import Plot
from wsn_sim.reporting.studies.rows import REFERENCES, SCHEME, Row, described

# Sending on change often lies on raw readings, so it is hollow and larger.
_REFERENCE_LOOKS = {
    "raw": Look(INK, "diamond"),
    "on_change": Look("none", "square", outline=GREY),
    "thesis": Look(RED, "cross"),
}
_LOOKS = [
    Look(BLUE, "circle"),
    Look(ORANGE, "up"),
    Look(PURPLE, "down"),
    Look(GREEN, "square"),
    Look(SKY, "right"),
    Look(BROWN, "bar"),
]
_MOST_LINES = 24
_FAINT = 0.3


class Place(NamedTuple):
    """Where a row lies across a chart."""

    x: float
    order: float  # on its line
    half_width: float = 0  # of the interval about x


class Series:
    """Rows that differ only in the key `along` are joined by a line."""

    def __init__(self, rows: Sequence[Row], along: str | None) -> None:
        keys = [key for key in dict.fromkeys(key for row in rows for key in row.values) if key != along]
        lines = {row: row.scheme + described({key: row.values.get(key) for key in keys}) for row in rows}
        self._line_of = lines if along and len(set(lines.values())) <= _MOST_LINES else {}
        ours = _names([row for row in rows if row.is_ours], keys, has_lines=along is not None)
        self.name_of = {row: ours.get(row, row.scheme) for row in rows}
        self._looks = dict(zip(dict.fromkeys(ours.values()), _LOOKS, strict=False))
        self._looks |= {
            name: look for name, look in _REFERENCE_LOOKS.items() if name in self.name_of.values()
        }

    def look(self, row: Row) -> Look:
        return self._looks[self.name_of[row]]

    def stroke(self, row: Row) -> Look:
        look = self.look(row)
        return Look(look.outline or look.colour, thickness=1.1)

    def draw(self, plot: Plot, y: LossAxis, places: Mapping[Row, Place]) -> None:
        """In a plan that has a winner, only it has intervals, and rows that do not qualify are faint."""
        plot.looks = self._looks | plot.looks
        lines = defaultdict(list)
        for row in filter(self._line_of.get, places):
            lines[self._line_of[row]].append(row)
        for line in lines.values():
            line.sort(key=lambda row: places[row].order)
            if len(line) > 1:
                plot.line(
                    [places[row].x for row in line],
                    [y.place(row.error) for row in line],
                    self.stroke(line[0]),
                )
        some_qualify = any(row.record.get("qualifies") for row in places)
        for row, place in places.items():
            look = self.look(row)
            if some_qualify and not row.record.get("qualifies", True):
                look = look._replace(opacity=_FAINT)
            if not some_qualify or row.record.get("chosen"):
                self._draw_intervals(plot, y, row, place)
            plot.point(place.x, y.place(row.error), look, 4.2 if row.is_ours else 5.5, row.details)

    def _draw_intervals(self, plot: Plot, y: LossAxis, row: Row, place: Place) -> None:
        stroke = self.stroke(row)
        x = place.x
        height = y.place(row.error)
        if place.half_width:
            plot.segments(
                [(max(x - place.half_width, plot.x.low), height, x + place.half_width, height)], stroke
            )
        if not (reach := row.half_width(row.error_name)):
            return
        if reach <= row.error:
            plot.segments([(x, y.place(row.error - reach), x, y.place(row.error + reach))], stroke)
        else:  # a logarithmic axis has no zero, so an interval that reaches it ends in a dotted stub
            plot.segments([(x, height, x, y.place(row.error + reach))], stroke)
            plot.segments([(x, height, x, y.place(row.error / 4))], stroke._replace(dash=DOTTED))


def _names(rows: Sequence[Row], keys: Sequence[str], *, has_lines: bool) -> dict[Row, str]:
    """Each row's series, by the fullest naming that leaves few enough series to tell apart."""
    keys = [key for key in keys if len({repr(row.values.get(key)) for row in rows}) > 1]
    choices = [[key] for key in sorted(keys, key=lambda key: key != SCHEME)]
    if has_lines and keys:
        choices.insert(0, keys)
    namings = [
        {row: described({key: row.values.get(key) for key in kept}, unset=True) for row in rows}
        for kept in choices
    ]
    namings += [{row: row.scheme for row in rows}, dict.fromkeys(rows, "others")]
    names = next(naming for naming in namings if len(set(naming.values())) <= len(_LOOKS))
    return {row: f"{name} with silence" if name in REFERENCES else name for row, name in names.items()}
