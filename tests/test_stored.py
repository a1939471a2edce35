"""Files from every released format still open. The folders in stored/ are never edited."""

import json
import shutil

import numpy as np
import pytest

import wsn_sim
from tests.live_rig import Network, sent_in
from tests.shared import ROOT
from wsn_sim.folders import FORMAT_VERSION
from wsn_sim.server import NetworkDesign, Server, read_frames

STORED = ROOT / "tests/stored"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(STORED / f"format-{request.param}", tmp_path / "stored")


@pytest.mark.parametrize("kind", ["run", "compare", "plan", "design"])
def test_stored_results_are_drawn(stored, kind):
    assert "<svg" in wsn_sim.report(stored / kind).read_text(encoding="utf-8")
    assert (stored / kind / "summary.md").stat().st_size


def test_a_stored_scenario_and_fitted_model_give_their_stored_result(stored):
    before, now = (
        json.loads((stored / "run/summary.json").read_text()),
        wsn_sim.run(stored / "run/scenario.toml"),
    )
    assert now["inputs"] == before["inputs"]
    for name in ("kl_prior", "exact_log_loss", "payload_bits", "messages_offered"):
        assert now[name] == pytest.approx(before[name])
    assert wsn_sim.run(stored / "fit/scenario.toml")["exact_log_loss"] == pytest.approx(
        before["exact_log_loss"]
    )
    assert wsn_sim.run(stored / "plan/best.toml")["information_lost"] < 0.5


def test_a_newer_format_is_refused(stored):
    manifest = stored / "run/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(wsn_sim.InputError, match="Upgrade"):
        wsn_sim.report(stored / "run")


def stored_folders(pattern):
    return pytest.mark.parametrize(
        "folder", sorted(STORED.glob(pattern)), ids=lambda path: path.relative_to(STORED).as_posix()
    )


def centre_of(estimate):
    """The probabilities of a chain or a field, or the means of a log or a linear system."""
    if hasattr(estimate, "beliefs"):
        return estimate.beliefs.means
    return estimate.mean if hasattr(estimate, "mean") else estimate.probabilities


@stored_folders("*/designs/*")
def test_a_stored_design_reads_its_stored_frames(folder):
    before = np.load(folder / "posteriors.npz")
    name = "server" if "server" in before else "server_mean"
    server = Server(NetworkDesign.load(folder / "network-design.npz"))
    server.receive(read_frames(folder / "frames.parquet"))
    estimate = server.answer(len(before[name])).estimate
    np.testing.assert_allclose(centre_of(estimate).reshape(before[name].shape), before[name], atol=1e-5)


@stored_folders("*/designs/*")
def test_a_stored_run_of_each_kind_is_drawn_and_its_inputs_are_read(folder, tmp_path):
    copy = shutil.copytree(folder.parents[1], tmp_path / "stored") / "designs" / folder.name
    assert "<svg" in wsn_sim.report(copy).read_text(encoding="utf-8")
    before, now = json.loads((copy / "summary.json").read_text()), wsn_sim.run(copy / "scenario.toml")
    assert now["inputs"] == before["inputs"]
    assert now["kl_prior"] == pytest.approx(before["kl_prior"], rel=1e-3)


@stored_folders("*/linear-design")
def test_a_stored_linear_design_is_drawn(folder, tmp_path):
    assert "<svg" in wsn_sim.report(shutil.copytree(folder, tmp_path / "stored")).read_text(encoding="utf-8")


@stored_folders("*/export")
def test_a_stored_export_still_serves_its_firmware(folder, tmp_path):
    run = folder.parent / "designs/triggered"
    summary = json.loads((folder / "export.json").read_text())
    estimates = np.load(run / "posteriors.npz")["server"]
    network = Network(
        shutil.copytree(folder, tmp_path / "export"), summary, sent_in(run, summary), estimates, None
    )
    network.assert_as_run(network.served()[0])
