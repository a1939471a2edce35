"""Finished work survives its surroundings: limits, fonts, pipes, other commands and other systems."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import vl_convert

import wsn_sim
from wsn_sim import reporting
from wsn_sim.cli import main
from wsn_sim.folders import staged
from wsn_sim.version import code_fingerprint

SCENARIO = """
epochs = 20
[model]
state_names = ["ok", "🔥 fire"]
transition = [[0.9, 0.1], [0.2, 0.8]]
emission = [[0.8, 0.2], [0.3, 0.7]]
"""
COMMANDS = {
    "run": (["run", "s.toml"], "summary.json"),
    "design": (["design", "s.toml"], "design.json"),
    "compare": (["compare", "s.toml", "--vary=seed=1,2", "--jobs=1"], "results.csv"),
    "plan": (["plan", "s.toml", "--max-lost=0", "--jobs=1"], "best.toml"),
}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and pipes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(SCENARIO, encoding="utf-8")


def in_shell(script):
    command = ["bash", "-c", script, sys.executable]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_results_are_published_whatever_happens_to_the_page(name, monkeypatch, capsys):
    def fail(*arguments, **options):
        raise MemoryError

    arguments, result = COMMANDS[name]
    with monkeypatch.context() as patch:
        patch.setattr(reporting, "write_page", fail)
        assert main([*arguments, "--out=out"]) == 2
    assert "The results are in out" in capsys.readouterr().err
    assert result in json.loads(Path("out/manifest.json").read_text())["files"]
    assert "<svg" in wsn_sim.report("out").read_text(encoding="utf-8")


@on_linux
def test_a_limit_on_addresses_costs_no_chart():
    result = in_shell(
        'ulimit -v 16000000; "$0" -m wsn_sim run s.toml --out out && "$0" -m wsn_sim report out'
    )
    assert result.returncode == 0, result.stderr
    assert "<svg" in Path("out/report.html").read_text(encoding="utf-8")
    assert Path("out/charts/belief.pdf").read_bytes().startswith(b"%PDF")


@on_linux
@pytest.mark.parametrize(("limit", "is_drawn"), [("-S -v", True), ("-v", False)])
def test_a_limit_on_addresses_never_aborts_a_users_own_chart(limit, is_drawn):
    script = "from wsn_sim.reporting import save_chart; save_chart(dict(mark='point'), 'own.svg')"
    result = in_shell(f'ulimit {limit} 16000000; "$0" -c "{script}"')
    assert Path("own.svg").is_file() == is_drawn
    assert ("ulimit -v" in result.stderr) != is_drawn


def test_a_font_that_a_pdf_cannot_hold_costs_no_file(monkeypatch):
    """As with Noto Color Emoji, which not every machine has."""
    svg_to_pdf = vl_convert.svg_to_pdf

    def without_emoji(svg):
        if "🔥" in svg:
            raise RuntimeError("Failed to convert SVG to PDF: An error occurred while subsetting a font.")
        return svg_to_pdf(svg)

    monkeypatch.setattr(vl_convert, "svg_to_pdf", without_emoji)
    wsn_sim.report(wsn_sim.run("s.toml", "out").folder)
    assert all(svg.with_suffix(".pdf").is_file() for svg in Path("out/charts").glob("*.svg"))
    assert b"/Image" in Path("out/charts/belief.pdf").read_bytes()


@pytest.mark.parametrize("name", [*COMMANDS, "fit"])
def test_a_folder_that_is_being_written_is_refused_at_the_start(name, capsys):
    arguments = ["fit", "absent.csv", "--state=s"] if name == "fit" else COMMANDS[name][0]
    with staged(Path("out"), name) as scratch:
        (scratch / "first.txt").write_text("kept")
        assert main([*arguments, "--out=out"]) == 2
    assert "another wsn-sim command is writing here" in capsys.readouterr().err
    assert sorted(path.name for path in Path("out").iterdir()) == ["first.txt", "manifest.json"]


@on_linux
def test_a_reader_that_has_gone_stops_no_work_and_hears_no_complaint():
    gone = "exec 3> >(true); wait $!; "
    with_a_note = "run s.toml --out out --set encoder.scheme=raw --set encoder.rank=1"
    assert in_shell(gone + f'"$0" -m wsn_sim {with_a_note} >&3 2>&3').returncode == 0
    assert json.loads(Path("out/summary.json").read_text())["notes"]
    for arguments in ("-m wsn_sim example", "-u -m wsn_sim example", "-m wsn_sim --help"):
        result = in_shell(gone + f'"$0" {arguments} >&3')
        assert (result.returncode, result.stderr) == (0, "")


def test_compiled_loops_run_where_nothing_can_be_written(tmp_path):
    # Files stand where the caches' folders would go, which stops even an administrator.
    Path("__pycache__").touch()
    Path("loop.py").write_text("from wsn_sim.compiling import compiled\nprint(compiled(lambda x: x + 1)(1))")
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__"))
    assert subprocess.check_output([sys.executable, "loop.py"], env=os.environ | nowhere).strip() == b"2"


def test_loops_compiled_before_an_upgrade_do_no_harm():
    module = (
        "from collections import namedtuple\nfrom wsn_sim.compiling import compiled\n"
        "Old = namedtuple('Old', 'x')\nprint(compiled(lambda pair: pair.x)(Old(2)))"
    )
    for name in ("Old", "Newer"):
        Path("loop.py").write_text(module.replace("Old", name))
        assert subprocess.check_output([sys.executable, "-c", "import loop"]).strip() == b"2"


def test_a_windows_checkout_is_the_same_code():
    package = Path(wsn_sim.__file__).parent
    copy = shutil.copytree(package, Path("wsn_sim"), ignore=shutil.ignore_patterns("__pycache__"))
    for path in copy.rglob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    code = "from wsn_sim import version; print(version.code_fingerprint(), version.__file__)"
    fingerprint, file = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert fingerprint == code_fingerprint() and Path(file).parent == copy.resolve()
