"""`export`: a scenario in, and a folder out from which its network can be built."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsn_sim.errors import InputError
from wsn_sim.exporting.firmware import Firmware, render, vectors_source
from wsn_sim.exporting.nodes import AnyNode, nodes_of, refuse_model, refuse_network
from wsn_sim.exporting.vectors import vectors_of
from wsn_sim.folders import Folder, staged, write_json
from wsn_sim.simulation.results import DESIGN_FILE
from wsn_sim.simulation.scenario import ScenarioLike, as_scenario
from wsn_sim.simulation.setup import Setup, set_up
from wsn_sim.simulation.world import model_of
from wsn_sim.watcher import Watcher

SUMMARY_FILE = "export.json"
GUIDE_FILE = "README.md"
_SLOWEST_LORAWAN_BYTES = 51  # of a payload at SF12 in Europe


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
    refuse_model(model_of(scenario))
    with staged(Path(out), "export", (SUMMARY_FILE, DESIGN_FILE, GUIDE_FILE)) as scratch:
        setup = set_up(scenario, watcher)
        refuse_network(setup)
        nodes = nodes_of(setup)
        firmware = Firmware(nodes, setup.plan.frame_format)
        summary = _summary(setup, nodes, firmware)
        _refuse_large_tables(setup, summary)
        texts = {f"firmware/{name}": source for name, source in firmware.sources().items()}
        texts["test/wsn_vectors.c"] = vectors_source(vectors_of(setup, nodes))
        texts[GUIDE_FILE] = render(GUIDE_FILE, node=nodes[0], period=scenario.period, notes=summary["notes"])
        for name, text in texts.items():
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(text, encoding="utf-8")
        setup.agreed.save(scratch / DESIGN_FILE)
        write_json(scratch / SUMMARY_FILE, summary)
    return Export(summary, Path(out))


def _summary(setup: Setup, nodes: list[AnyNode], firmware: Firmware) -> dict[str, Any]:
    return {
        "period_s": setup.scenario.period,
        "deadline_s": setup.scenario.deadline_s,
        "port": firmware.port,
        "state_names": setup.world.model.state_names,
        "nodes": [
            {
                "name": node.name,
                "scheme": scheme,
                "channels": [{"name": channel.name, "scale": channel.scale} for channel in node.channels],
                **firmware.needs(node),
            }
            for node, scheme in zip(nodes, setup.design.names, strict=True)
        ],
        "notes": _notes(setup, nodes) + firmware.notes,
    }


def _refuse_large_tables(setup: Setup, summary: dict[str, Any]) -> None:
    """A design leaves room for bins only if its model has training rows, as one from `fit` does."""
    own_settings = setup.scenario.encoder.by_sensor([node["name"] for node in summary["nodes"]])
    for node, settings in zip(summary["nodes"], own_settings, strict=True):
        cap = settings.max_table_bytes
        if node["scheme"] != "off" and cap is not None and node["table_bytes"] > cap:
            raise InputError(
                f"encoder.max_table_bytes is {cap}, and with its bins node {node['name']} has "
                f"{node['table_bytes']} bytes of tables."
            )


def _notes(setup: Setup, nodes: list[AnyNode]) -> list[str]:
    """What a scenario may leave out, but a real node meets."""
    longest = max(node.frame_bytes for node in nodes)
    if setup.scenario.network.radio == "lora" or longest <= _SLOWEST_LORAWAN_BYTES:
        return []
    return [
        f"A payload can take {longest} bytes, and LoRaWAN's slowest rate in Europe carries "
        f"{_SLOWEST_LORAWAN_BYTES}. Export with `--set network.radio=lora` to design for its frames."
    ]
