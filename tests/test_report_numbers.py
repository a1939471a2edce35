"""What the pages say is what the result files hold."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import wsn_sim
from tests.report_rig import CHAIN, Document, read_number, results
from wsn_sim.errors import InputError
from wsn_sim.reporting import draw, save_chart, terminal_summary, words
from wsn_sim.reporting.drawing.axes import LossAxis
from wsn_sim.reporting.studies.rows import Row, frontier

PROPERTY = settings(derandomize=True, deadline=None, database=None)


def near(value):
    """Pages show three digits."""
    return pytest.approx(value, rel=5.1e-3, abs=1e-12)


def record(folder, name):
    return json.loads((folder / name).read_text())


def test_key_figures_and_intervals_are_the_summarys():
    summary, page = record(results("run"), "summary.json"), Document(results("run"))
    labels = {
        "KL from exact (nats)": "kl_mean",
        "Accuracy": "accuracy",
        "Log loss (nats)": "log_loss",
        "Payload (bits a sensor an epoch)": "payload_bits",
        "Bits on the air": "air_bits",
        "Air time": "air_time_s",
        "Battery energy": "energy_j",
        "Lifetime": "lifetime_days",
        "Messages offered": "messages_offered",
        "Delivered": "messages_delivered",
        "Dropped": "messages_dropped",
        "Pending": "messages_pending",
        "Latency, mean": "latency_mean_s",
        "Latency, median": "latency_p50_s",
        "Latency, p95": "latency_p95_s",
    }
    assert summary["messages_dropped"] > 0
    for label, name in labels.items():
        mean, _, half_width = page.row(label)[1].partition(" ± ")
        assert read_number(mean) == near(summary[name]), label
        assert read_number(half_width or "0") == pytest.approx(summary["ci95"][name] or 0, rel=0.051), label
    for label, name in (("Accuracy", "accuracy"), ("Log loss (nats)", "log_loss")):
        shown = [read_number(cell) for cell in page.row(label)[2:]]
        assert shown == near([summary[f"exact_{name}"], summary[f"prior_{name}"]])
    assert read_number(re.search(r"lost (\S+)", page.opening)[1]) == near(summary["information_lost"])


def test_bars_are_the_summarys_breakdowns():
    summary, page = record(results("run"), "summary.json"), Document(results("run"))
    ladder = summary["ladder"]
    losses = [rung["information_lost"] for rung in [*ladder["rungs"], ladder["raw"]]]
    assert page.bar_values("ladder") == near(losses)
    assert page.bar_values("energy-by-state") == near(
        list(filter(None, summary["energy_by_state_j"].values()))
    )
    assert page.bar_values("air-split") == near(
        list(summary["air_split_bits"].values())[:4]
    )  # CSMA has no upkeep
    fates = page.bar_values("message-fates")
    assert fates[3:] == near(sorted(summary["drops"].values(), reverse=True))
    assert sum(fates) == near(summary["messages_offered"])


def test_latency_histogram_and_node_traffic_agree_with_the_message_log():
    page, log = Document(results("run")), pl.read_parquet(results("run") / "messages.parquet", glob=False)
    latencies_s, total = log["latency_s"].drop_nulls().to_numpy(), 0
    for hover in page.hovers("latency"):
        start, end, share = map(read_number, re.match(r"(.+) to (.+)\n(\S+)", hover).groups())
        inside = ((latencies_s > start * 1.005) & (latencies_s < end * 0.995)).mean()
        around = ((latencies_s >= start * 0.995) & (latencies_s <= end * 1.005)).mean()
        assert inside * 0.99 <= share <= around * 1.01
        total += share
    assert total == near(1)
    delivered = log.filter(outcome="delivered").group_by("sensor").len()
    shown = dict(
        re.match(r"(.+)\nDelivered: (\S+)", each).groups() for each in page.hovers("traffic-by-node")
    )
    assert {name: read_number(text) for name, text in shown.items()} == near(
        {name: count / 3 for name, count in delivered.iter_rows()}
    )


def test_comparison_table_and_points_are_the_csvs():
    page, table = Document(results("compare")), pl.read_csv(results("compare") / "results.csv", glob=False)
    header, *rows = page.tables[0]
    columns = {"Information lost": "information_lost", "Energy": "energy_j", "Latency, p95": "latency_p95_s"}
    assert table["reason"].count() == 2
    for cells, expected in zip(rows, table.iter_rows(named=True), strict=False):
        if expected["reason"]:
            assert cells[-1] == f"Not run: {expected['reason']}"
            continue
        for label, name in columns.items():
            assert read_number(cells[header.index(label)]) == near(expected[name])
    for chart in ("bits", "air-time", "energy", "latency", "network-loss"):
        points = {hover.split("\n")[0]: hover for hover in page.hovers(f"lost-against-{chart}")}
        assert {"raw", "thesis"} <= {name.split(",")[0] for name in points}
        for row in table.filter(pl.col("reason").is_null()).iter_rows(named=True):
            hover = points[f"bits = {row['encoder.bits']}, loss = {row['network.loss']}"]
            assert read_number(re.search(r"lost: (\S+)", hover)[1]) == near(row["information_lost"])


def test_the_terminals_comparison_keeps_reasons_out_of_the_figures_columns():
    _, header, rows = terminal_summary("compare", results("compare"))
    failed = [row for row in rows if row[-1].startswith("Not run: ")]
    assert {len(row) for row in rows} == {len(header)}
    assert [row[header.index("Information lost")] for row in failed] == ["–", "–"]


def test_plan_page_gives_the_confirmed_figures_and_the_saving():
    study, page = record(results("plan"), "study.json"), Document(results("plan"))
    best, raw = study["best"]["figures"], study["baseline"]["figures"]
    assert read_number(page.row("Information lost")[1]) == near(best["information_lost"])
    share = read_number(re.search(r"payload is (\S+) of raw", page.opening)[1])
    assert share == near(best["payload_bits"] / raw["payload_bits"])


def test_plan_with_no_winner_says_which_limit_binds():
    study, page = record(results("failed plan"), "study.json"), Document(results("failed plan"))
    assert study["best"] is None
    assert study["binding"] in page.opening
    assert terminal_summary("plan", results("failed plan"))[0] == page.opening


def test_design_page_gives_the_design_error_and_raw_bits():
    design, page = record(results("design"), "design.json"), Document(results("design"))
    assert f"carries {design['min_rank']} numbers" in page.opening
    assert f"Raw readings are no larger ({design['raw_bits']:g} bits)" in page.opening
    assert page.row("Feasible sizes")[1] == "{} to {}".format(*design["feasible_ranks"])
    errors = dict(re.match(r"r = (\d+)\n.*: (.+)", each).groups() for each in page.hovers("design-error"))
    assert [read_number(text) for text in errors.values()] == near(design["error_by_rank"])
    assert len(set(page.hovers("trade-off"))) == len(design["trade_off"]["gamma"])


def test_field_maps_count_the_servers_mistakes():
    page = Document(results("field"))
    with np.load(results("field") / "posteriors.npz") as saved:
        wrong = (saved["server"][0].argmax(axis=1) != saved["states"][0]).sum()
    assert {"field-true", "field-server", "field-error"} <= page.charts.keys()
    assert f"is wrong at {wrong} sites" in page.text
    assert record(results("field"), "summary.json")["about"]["inference"] in page.text


def test_an_approximate_reference_is_said_to_be_so(tmp_path):
    folder = shutil.copytree(results("field"), tmp_path / "copy")
    assert "approximate" not in Document(folder).text
    summary = record(folder, "summary.json")
    summary["about"] |= {"reference_exact": False, "inference": "loopy belief propagation"}
    (folder / "summary.json").write_text(json.dumps(summary))
    draw("run", folder, folder)
    assert "The reference is approximate: it is loopy belief propagation" in Document(folder).text


def test_a_thesis_run_on_strong_evidence_says_so_and_that_raw_is_better(tmp_path):
    run = wsn_sim.run({"model": CHAIN, "epochs": 80, "encoder": {"scheme": "thesis", "rank": 2}}, tmp_path)
    page = Document(tmp_path)
    assert "Raw readings are no larger" in page.opening
    assert "at least as good" in page.opening
    assert "No. The method is a first-order expansion" in page.text
    assert read_number(page.row("Epochs with a floored posterior")[1]) == near(run["floored_share"])
    assert "no larger" not in Document(results("run")).opening


UNINFORMATIVE = {"transition": [[0.9, 0.1], [0.1, 0.9]], "emission": [[0.5, 0.5], [0.5, 0.5]]}
DEAD_LINK = {"radio": "link", "bandwidth": "1 kbit/s", "loss": 1.0}


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ({"model": CHAIN | {"sensors": 1}, "epochs": 1}, "1 sensor sent"),
        ({"model": CHAIN | {"sensor_names": ["1", "02", "3", "a\x01b"]}, "epochs": 2}, "a\ufffdb"),
        ({"model": CHAIN, "epochs": 9, "network": DEAD_LINK}, "No message arrived"),
        ({"model": UNINFORMATIVE, "epochs": 9, "encoder": {"scheme": "full"}}, "no information to lose"),
        ({"model": CHAIN | {"observations": "unlabelled.npz"}}, "true states are not known"),
        ({"model": CHAIN, "epochs": 9, "network": {"layout": "file", "nodes": "mains.csv"}}, "No battery"),
    ],
)
def test_odd_runs_are_drawn_and_explained(scenario, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("unlabelled.npz", symbols=np.zeros((7, 4, 2), int))
    (tmp_path / "mains.csv").write_text("name,x,y,power\n" + "".join(f"m{k},{k},0,mains\n" for k in range(4)))
    wsn_sim.run(scenario, "out [1]")
    page = Document(tmp_path / "out [1]")
    assert expected in page.text
    assert not re.search(r"\b(None|nan|NaN|null|undefined|inf|Infinity)\b", page.markup)


def test_a_page_of_ten_thousand_nodes_is_small(tmp_path):
    folder = shutil.copytree(results("run"), tmp_path / "copy")
    nodes, summary = pl.read_csv(folder / "nodes.csv").filter(replication=0), record(folder, "summary.json")
    k = pl.int_range(pl.len())
    sensors = nodes.filter(role="sensor").sample(10_000, with_replacement=True, seed=0)
    sensors = sensors.with_columns(name=pl.format("n{}", k), x_m=1.0 * (k % 100), y_m=1.0 * (k // 100))
    pl.concat([sensors, nodes.filter(role="sink")]).write_csv(folder / "nodes.csv")
    summary["about"]["sensors"] = 10_000
    (folder / "summary.json").write_text(json.dumps(summary))
    draw("run", folder, folder)
    assert (folder / "report.html").stat().st_size < 1e6
    assert "Of 10,001 nodes" in Document(folder).text


@pytest.mark.parametrize("name", ["summary.json", "nodes.csv", "epochs.parquet", "excerpt.npz"])
@pytest.mark.parametrize("content", [None, b"", b"{}", b"PK\x03\x04\xff"])
def test_a_missing_or_damaged_file_is_named(name, content, tmp_path):
    folder = shutil.copytree(results("run"), tmp_path / "copy")
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        wsn_sim.report(folder)
    assert (folder / "report.html").read_bytes() == (results("run") / "report.html").read_bytes()


def test_a_fit_has_no_report(tmp_path):
    with pytest.raises(InputError, match="`fit`"):
        draw("fit", tmp_path, tmp_path)


def test_report_redraws_a_moved_folder_and_adds_charts_and_markdown(tmp_path):
    folder = shutil.copytree(results("run"), tmp_path / "copy")
    wsn_sim.report(folder)
    page, markdown = Document(folder), (folder / "summary.md").read_text()
    assert page.tables == Document(results("run")).tables
    assert page.opening.splitlines()[0] in markdown
    assert f"| Delivered | {page.row('Delivered')[1]} |" in markdown
    for name in page.charts:
        assert f"(charts/{name}.svg)" in markdown
        assert (folder / "charts" / f"{name}.svg").read_text().startswith("<svg")
        assert (folder / "charts" / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text_in_markdown(tmp_path):
    name = "<script>|[a](b)*c*\n# d"
    study = record(results("compare"), "study.json")
    study["rows"][0]["values"]["encoder.bits"] = name
    (tmp_path / "study.json").write_text(json.dumps(study | {"notes": [name]}))
    draw("compare", tmp_path, tmp_path, everything=True)
    rendered = MarkdownIt("commonmark").enable("table").render((tmp_path / "summary.md").read_text())
    as_text = "&lt;script&gt;|[a](b)*c* # d"
    assert f"<p>{as_text}</p>" in rendered
    assert f"<td>{as_text}</td>" in rendered
    assert "<script>" not in rendered


def test_the_terminals_table_needs_neither_the_chart_engine_nor_the_simulator():
    script = (
        "import sys, pathlib; from wsn_sim.reporting import terminal_summary as brief;"
        "print(brief('run', pathlib.Path(sys.argv[1]))[0]);"
        "print(sorted({'vl_convert', 'wsn_sim.simulation', 'wsn_sim.studies'} & sys.modules.keys()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, results("run")], text=True)
    assert printed == Document(results("run")).opening + "\n[]\n"


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<svg"), ("pdf", b"%PDF"), ("PNG", b"\x89PNG")])
def test_save_chart(suffix, start, tmp_path):
    spec = {"data": {"values": [{"x": 1}]}, "mark": "point", "encoding": {"x": {"field": "x"}}}
    save_chart(spec, tmp_path / f"chart.{suffix}")
    assert (tmp_path / f"chart.{suffix}").read_bytes().startswith(start)
    with pytest.raises(InputError, match="should end in"):
        save_chart(spec, tmp_path / "chart.gif")


@PROPERTY
@given(st.floats(1e-11, 1e11), st.sampled_from(["number", "percent", "seconds", "joules", "bits"]))
def test_a_written_number_reads_back(value, name):
    written = getattr(words, name)(value)
    assert value < 1e-6 if written == "<0.0001%" else read_number(written) == near(value)


@PROPERTY
@given(st.lists(st.just(0.0) | st.floats(-18, 2).map(lambda power: 10**power), min_size=1))
def test_the_loss_axis_holds_every_loss_and_moves_only_the_negligible(losses):
    axis = LossAxis.over(losses, "Lost", as_percent=True)
    places = [axis.place(loss) for loss in sorted(losses)]
    assert places == sorted(places)
    assert 0 < axis.low <= places[0] <= places[-1] <= axis.high
    assert all(axis.place(loss) == pytest.approx(loss) for loss in losses if loss >= 1e-6)


@PROPERTY
@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_the_frontier_is_the_rows_that_nothing_beats(points):
    rows = [Row({"figures": {"energy_j": cost, "information_lost": lost}}) for cost, lost in points]
    unbeaten = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)}
    assert {(row["energy_j"], row["information_lost"]) for row in frontier(rows, "energy_j")} == unbeaten
