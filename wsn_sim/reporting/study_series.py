"""How a study's rows look in a chart: colours, shapes, lines and intervals."""

from collections.abc import Callable, Iterator, Sequence

from wsn_sim.reporting.marks import DOTTED, LossAxis, keyed, layer
from wsn_sim.reporting.render import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, Spec
from wsn_sim.reporting.study_rows import REFERENCES, SCHEME, Row, described

_REFERENCE_LOOKS = {"raw": (INK, "diamond"), "thesis": (RED, "cross"), "on_change": (GREY, "triangle-left")}
_LOOKS = [
    (BLUE, "circle"),
    (GREEN, "square"),
    (ORANGE, "triangle-up"),
    (PURPLE, "triangle-down"),
    (SKY, "triangle-right"),
    ("#8c6d31", "M-1,-.6H1V.6H-1Z"),
]
_MOST_LINES, _LEGEND_LETTERS = 24, 60


class Series:
    """Rows that differ only in the key `along` are joined by a line."""

    def __init__(self, rows: Sequence[Row], along: str | None) -> None:
        ours = [row for row in rows if row.is_ours]
        keys = [key for key in dict.fromkeys(key for row in rows for key in row.values) if key != along]
        line = {row: described({key: row.values.get(key) for key in keys}) for row in rows}
        self._line = line if along and len(set(line.values())) <= _MOST_LINES else {}
        naming = next(
            name for name in _namings(ours, keys, along) if len(set(map(name, ours))) <= len(_LOOKS)
        )
        self.label = {row: row.scheme for row in rows}
        self.label |= {row: (name := naming(row)) + " with silence" * (name in REFERENCES) for row in ours}
        looks = dict(zip(dict.fromkeys(map(self.label.get, ours)), _LOOKS, strict=False))
        looks |= {name: look for name, look in _REFERENCE_LOOKS.items() if name in self.label.values()}
        letters = [len(str(name)) + 5 for name in looks]
        columns = len(looks) if sum(letters) <= _LEGEND_LETTERS else max(_LEGEND_LETTERS // max(letters), 1)
        self.colour, self._shape = (
            keyed({str(name): look[part] for name, look in looks.items()}, columns=columns) for part in (0, 1)
        )

    def layers(self, places: dict[Row, Spec], x: Spec, axis: LossAxis) -> list[Spec]:
        """A place has `x` and its `order` on its line, and may have an interval from `x_low` to `x_high`."""
        points: list[Spec] = []
        tall, unbounded, broad, joined = (list[Spec]() for _ in range(4))
        some_qualify = any(row.record.get("qualifies") for row in places)
        for row, place in places.items():
            lost = row.error
            half_width = row.half_width(row.error_name)
            point = place | {"y": axis.place(lost), "series": self.label[row]}
            is_faint = some_qualify and not row.record.get("qualifies", True)
            look = {"opacity": 0.3 if is_faint else 1, "size": 65 if row.is_ours else 115}
            points.append(point | look | {"hover": row.details})
            if self._line:
                joined.append(point | {"line": self._line[row]})
            if is_faint:
                continue
            if place.get("x_low") != place.get("x_high"):
                broad.append(point | {"x": place["x_low"]})
            # A logarithmic axis has no zero, so an interval that reaches it ends in a dotted stub.
            if half_width > lost:
                unbounded.append(point | {"end": axis.place(lost / 4)})
            if half_width:
                low = axis.place(lost - half_width) if half_width <= lost else point["y"]
                tall.append(point | {"y": low, "end": axis.place(lost + half_width)})
        at, thin = {"x": x, "y": axis.channel, "color": self.colour}, {"strokeWidth": 1.1}
        opacity, size = (
            {"field": name, "type": "quantitative", "scale": None} for name in ("opacity", "size")
        )
        return [
            layer("line", joined, thin, **at, detail={"field": "line"}, order={"field": "order"}),
            layer("rule", tall, thin, **at, y2={"field": "end"}),
            layer("rule", unbounded, thin | {"strokeDash": DOTTED}, **at, y2={"field": "end"}),
            layer("rule", broad, thin, **at, x2={"field": "x_high"}),
            layer("point", points, **at, shape=self._shape, size=size, fillOpacity=opacity),
        ]


def _namings(rows: Sequence[Row], keys: Sequence[str], along: str | None) -> Iterator[Callable[[Row], str]]:
    """Ever coarser ways to name a row's series, until one has few enough names to tell apart."""
    keys = [key for key in keys if len({repr(row.values.get(key)) for row in rows}) > 1]
    alone = [[key] for key in sorted(keys, key=lambda key: key != SCHEME)]
    for kept in [keys, *alone] if along and keys else alone:
        yield lambda row, kept=kept: described({k: row.values.get(k) for k in kept}, unset=True)  # type: ignore[misc]
    yield lambda row: row.scheme
    yield lambda _: "others"
