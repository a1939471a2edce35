import importlib
import os
import pkgutil
import subprocess
import sys

import pytest
from hypothesis import settings

import wsn_sim
from tests.shared import SHARED
from wsn_sim.cache import Cache
from wsn_sim.tolerance import learn_forecast

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")
# Hypothesis draws on the constants of whatever is imported, so its examples repeat only if that does.
for module in pkgutil.walk_packages(wsn_sim.__path__, "wsn_sim."):
    importlib.import_module(module.name)
# Tests neither read nor fill the user's own cache of designs.
os.environ["WSN_SIM_CACHE"] = ""
BRIEFLY_TRAINED = Cache(2**24)


@pytest.fixture(scope="session")
def benchmark_models(tmp_path_factory):
    if not SHARED.is_dir():
        pytest.skip("the ../shared folder of public data is absent")
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([sys.executable, SHARED / "models.py", folder, "--seed", "7"], check=True)
    return folder


@pytest.fixture
def brief_training(monkeypatch):
    """For tests that do not depend on how good a log's forecast is."""
    monkeypatch.setattr(learn_forecast, "_STEPS", 100)
    monkeypatch.setattr(learn_forecast, "cached", BRIEFLY_TRAINED.get)  # which other tests must not be given
