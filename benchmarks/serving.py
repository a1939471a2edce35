"""`wsn-sim serve` on a file of uplinks: their rate, and whether memory grows with the file."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests import log_rig
from tests.live_rig import START, Network, things_stack
from tests.rig import random_model

UPLINKS = (100_000, 400_000)
EPOCHS = 2000
# A real uplink carries much that the server does not use.
METADATA = {
    "correlation_ids": [f"gs:uplink:{'0' * 26}"] * 4,
    "rx_metadata": [
        {
            "gateway_ids": {"gateway_id": "gateway-1", "eui": "9C5C8E00001A05C4"},
            "time": "2024-03-01T00:00:00.000000Z",
            "rssi": -35,
            "snr": 5.2,
            "uplink_token": "A" * 100,
        }
    ]
    * 2,
    "settings": {
        "data_rate": {"lora": {"bandwidth": 125000, "spreading_factor": 7}},
        "frequency": "868300000",
    },
}


def scenarios(folder: Path) -> dict[str, dict]:
    values = log_rig.rooms(80, nodes=9)
    chain = {"model": random_model(sensors=7), "period": "1 min", "epochs": EPOCHS}
    return {
        "A log of 9 nodes": log_rig.scenario(folder, values[:-EPOCHS], values[-EPOCHS:]),
        "A chain, 7 nodes that always send": chain | {"encoder": {"bits": 8}},
        "A chain, 7 nodes that send 1% of epochs": chain
        | {"encoder": {"scheme": "triggered", "send_fraction": 0.01}},
    }


def write_uplinks(network: Network, count: int, path: Path) -> None:
    """The run over and over, as if its nodes rebooted."""
    metadata = json.dumps(METADATA)[1:-1]
    with path.open("w") as file:
        for number in range(count):
            boot, place = divmod(number, len(network.sent))
            sent = network.sent[place]
            line = things_stack(sent._replace(at_s=sent.at_s + boot * EPOCHS * network.period_s))
            file.write(f"{line[:-2]}, {metadata}}}}}\n")


def serve(network: Network, count: int, folder: Path) -> tuple[float, float]:
    """CPU seconds from start to exit, and the peak memory in MB."""
    path = folder / "uplinks.jsonl"
    write_uplinks(network, count, path)
    command = [
        sys.executable,
        "-m",
        "wsn_sim",
        "serve",
        network.folder,
        "--input",
        path,
        "--start",
        str(START),
    ]
    before = os.times()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    peak_bytes = 0
    while process.poll() is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.05)
    notes = process.stderr.read()
    assert f"Uplinks used: {count:,}." in notes, notes
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, peak_bytes / 2**20


def measure() -> list[dict]:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for what, scenario in scenarios(folder).items():
            network = Network.simulated(scenario, folder, {"network.radio": "lora"})
            serve(network, 100, folder)  # compiles
            (_, short_mb), (seconds, long_mb) = (serve(network, count, folder) for count in UPLINKS)
            rate = UPLINKS[-1] / seconds
            epoch_rate = rate * EPOCHS / len(network.sent)
            ours = f"{rate:,.0f} uplinks and {epoch_rate:,.0f} epochs a second; "
            ours += f"{short_mb:.0f} MB, then {long_mb:.0f} MB"
            rows.append({"what": what, "ours": ours, "peer": "", "target": "20,000 uplinks; flat"})
    return rows


if __name__ == "__main__":
    for row in measure():
        print(" | ".join(row.values()))
