"""Small result folders of each kind, made once, and a reader for their pages."""

import json
import re
import tempfile
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import patch

import wsn_sim
from tests import log_rig
from wsn_sim.tolerance import learn_forecast

CHAIN = {
    "transition": [[0.9, 0.1, 0], [0.05, 0.9, 0.05], [0, 0.1, 0.9]],
    "emission": [[0.7, 0.2, 0.07, 0.03], [0.15, 0.35, 0.35, 0.15], [0.03, 0.07, 0.2, 0.7]],
    "sensors": 4,
    "window": 2,
}
SENSOR_NAMES = ["<script>", "=1+1", "a\"b'c|d", "</svg>&amp;"]
STATE_NAMES = ["<script>document.title='ran'</script>", "=1+1", "*é*"]
_NAMED = CHAIN | {"sensor_names": SENSOR_NAMES, "state_names": STATE_NAMES}
_LINK = {"radio": "link", "bandwidth": "1 kbit/s"}
_A_DAY_DOWN = {"start": "1 d", "duration": "1 d"}
_FOLDER = tempfile.TemporaryDirectory(prefix="wsn_sim-pages-")
_SIZES = {"%": 0.01, "G": 1e9, "M": 1e6, "k": 1e3, "m": 1e-3, "µ": 1e-6, "n": 1e-9, "": 1}


@cache
def results(kind: str) -> Path:
    out, small = Path(_FOLDER.name, kind), {"model": _NAMED, "epochs": 60}
    match kind:
        case "run":
            crowded = {"radio": "ieee802154", "jitter": "0 s", "ack": False}
            wsn_sim.run(small | {"replications": 3, "encoder": {"bits": 2}, "network": crowded}, out)
        case "faults":
            faults = {
                "outages": [{"start": "30 s", "duration": "20 s"}],
                "deaths": [{"nodes": SENSOR_NAMES[:2], "at": "2 min"}],
            }
            wsn_sim.run(small | {"epochs": 200, "network": _LINK, "faults": faults}, out)
        case "linear":
            wsn_sim.run({"model": {"generator": "moving_target"}, "epochs": 40}, out)
        case "log":
            out.mkdir()
            readings = log_rig.rooms(14, nodes=2)
            given = log_rig.scenario(out, readings[:480], readings[480:], faults={"outages": [_A_DAY_DOWN]})
            with patch.object(learn_forecast, "_STEPS", 20):  # the page does not need a good forecast
                wsn_sim.run(given, out)
        case "field":
            field = {"model": {"generator": "potts", "sensors": 16}, "network": {"layout": "grid"}}
            wsn_sim.run(field | {"epochs": 5}, out, save_posteriors=True)
        case "design":
            model = {"generator": "thesis", "states": 20, "symbols": 64}
            encoder = {"design": "multi-index", "weights": [0, 0.5, 0.5]}
            wsn_sim.design({"model": model, "encoder": encoder}, out, max_error=1e-3, max_rank=19)
        case "compare":
            vary = {"encoder.bits": [3, 1, 0], "network.loss": [0.0, 0.3]}
            wsn_sim.compare(small | {"replications": 2, "network": _LINK}, vary, out, jobs=1)
        case "plan":
            wsn_sim.plan(small | {"epochs": 400}, out, max_lost=0.3, minimize="bits", jobs=1)
        case "failed plan":
            wsn_sim.plan(small | {"network": _LINK | {"loss": 0.8}}, out, max_lost=0.001, jobs=1)
    return out


def read_number(text: str) -> float:
    """The first number in a text, in its base unit."""
    digits, size = re.match(r"≈?(-?[\d,.]+(?:e-?\d+)?) ?(%|[GMkmµn](?=s|J|bit)|)", text).groups()
    return float(digits.replace(",", "")) * _SIZES[size]


class Document(HTMLParser):
    """A report's words, its tables as lists of rows, and each chart's labels and hover details."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.markup = (folder / "report.html").read_text(encoding="utf-8").partition("<main>")[2]
        self.markup = self.markup.partition("</main>")[0]
        self.text, self.opening, self.tables, self.charts = "", "", [], {}
        self._inside = None
        self.feed(self.markup)
        self.opening = "\n".join(filter(None, map(str.strip, self.opening.splitlines())))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
            self._inside = "cell"
        elif tag == "figure":
            timeline = json.loads(attrs.get("data-timeline", "null"))
            self._chart = self.charts[attrs["id"]] = {"hovers": [], "labels": [], "timeline": timeline}
        elif attrs.get("class") == "opening":
            self._inside = "opening"
        elif attrs.get("role") == "img":
            self._chart["hovers"].append(attrs["aria-label"])
        elif attrs.get("class") == "value" and tag == "text":
            self._inside = "label"

    def handle_endtag(self, tag):
        if tag in ("td", "th", "div", "text"):
            self._inside = None

    def handle_data(self, data):
        self.text += data
        if self._inside == "cell":
            self.tables[-1][-1][-1] += data
        elif self._inside == "opening":
            self.opening += data
        elif self._inside == "label":
            self._chart["labels"].append(data)

    def row(self, label: str) -> list[str]:
        return next(row for table in self.tables for row in table if row[0] == label)

    def hovers(self, chart: str) -> list[str]:
        return self.charts[chart]["hovers"]

    def readout(self, chart: str) -> dict[str, list[str]]:
        """What a chart over time shows for each moment."""
        return dict(self.charts[chart]["timeline"]["lines"])

    def bar_values(self, chart: str) -> list[float]:
        return [read_number(label) for label in self.charts[chart]["labels"]]
