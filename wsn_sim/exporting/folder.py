"""`export`: a scenario in, and a folder out from which its network can be built."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsn_sim.exporting.nodes import nodes_of, refuse_model, refuse_network
from wsn_sim.folders import Folder, file_hash, staged, write_json
from wsn_sim.simulation.scenario import ScenarioLike, as_scenario
from wsn_sim.simulation.setup import set_up
from wsn_sim.simulation.world import model_of
from wsn_sim.watcher import Watcher

SUMMARY_FILE = "export.json"
DESIGN_FILE = "network-design.npz"
_APPLICATION_PORTS = 223  # LoRaWAN keeps port 0, and those from 224 up, for itself


@dataclass(frozen=True, eq=False)
class Export:
    """A finished export. `summary` is the content of export.json."""

    summary: dict[str, Any]
    folder: Path

    def __getitem__(self, name: str) -> Any:
        return self.summary[name]


def export(
    scenario: ScenarioLike,
    out: Folder,
    *,
    set: Mapping[str, Any] | None = None,
    watcher: Watcher | None = None,
) -> Export:
    """Design a scenario's network as `run` would, and write what its nodes and its server run from."""
    scenario = as_scenario(scenario, set)
    refuse_model(model_of(scenario), scenario.target)
    with staged(Path(out), "export", (SUMMARY_FILE, DESIGN_FILE)) as scratch:
        setup = set_up(scenario, watcher)
        refuse_network(setup)
        setup.agreed.save(scratch / DESIGN_FILE)
        summary = {
            "period_s": scenario.period,
            "deadline_s": scenario.deadline_s,
            "port": 1 + int(file_hash(scratch / DESIGN_FILE), 16) % _APPLICATION_PORTS,
            "state_names": setup.world.model.state_names,
            "nodes": [
                {
                    "name": node.name,
                    "channels": [{"name": each.name, "scale": each.scale} for each in node.channels],
                }
                for node in nodes_of(setup)
            ],
        }
        write_json(scratch / SUMMARY_FILE, summary)
    return Export(summary, Path(out))
