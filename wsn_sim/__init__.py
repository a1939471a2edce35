"""A sensor network simulator that measures what each bit and joule tells the server."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsn_sim.collector import no_cycle_collection

if TYPE_CHECKING:
    from wsn_sim.api import Run as Run
    from wsn_sim.api import design as design
    from wsn_sim.api import report as report
    from wsn_sim.api import run as run
    from wsn_sim.encoders.brief import Brief as Brief
    from wsn_sim.encoders.custom import Encoder as Encoder
    from wsn_sim.encoders.custom import Readings as Readings
    from wsn_sim.encoders.messages import Messages as Messages
    from wsn_sim.encoders.messages import Received as Received
    from wsn_sim.errors import InputError as InputError
    from wsn_sim.exporting.folder import export as export
    from wsn_sim.fitting.pipeline import fit as fit
    from wsn_sim.live.live_server import LiveServer as LiveServer
    from wsn_sim.models.sensors import Sensor as Sensor
    from wsn_sim.simulation.scenario import Scenario as Scenario
    from wsn_sim.study_api import compare as compare
    from wsn_sim.study_api import plan as plan
    from wsn_sim.version import __version__ as __version__
    from wsn_sim.watcher import Watcher as Watcher

# Loaded on first use, so that `wsn-sim --help` does not wait for NumPy.
_HOMES = {
    "Brief": "encoders.brief",
    "Encoder": "encoders.custom",
    "InputError": "errors",
    "LiveServer": "live.live_server",
    "Messages": "encoders.messages",
    "Readings": "encoders.custom",
    "Received": "encoders.messages",
    "Run": "api",
    "Scenario": "simulation.scenario",
    "Sensor": "models.sensors",
    "Watcher": "watcher",
    "__version__": "version",
    "compare": "study_api",
    "design": "api",
    "export": "exporting.folder",
    "fit": "fitting.pipeline",
    "plan": "study_api",
    "report": "api",
    "run": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with no_cycle_collection():  # which would take a fifth of the time of these imports
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
