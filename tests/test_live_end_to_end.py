"""Public readings, through the compiled C, as uplinks, through a real broker, to `wsn-sim serve`."""

import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import wsn_sim
from tests.broker_rig import TOPIC, Broker, Serving, needs_mosquitto
from tests.live_rig import START, Network, Sent, numbers, things_stack
from tests.shared import SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")]

LORA = {"network.radio": "lora"}
ROOM = SHARED / "data/room-occupancy/Occupancy_Estimation.csv"
# Arguments: the node and its channels. Input: readings. Output: each payload's epoch and bytes.
NODE_PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "wsn_node.h"
int main(int count, char **arguments) {
    static wsn_state state;
    int32_t readings[16];
    uint8_t payload[WSN_MAX_PAYLOAD];
    wsn_init(&state, wsn_designs[atoi(arguments[1])]);
    for (int epoch = 0; fread(readings, 4, atoi(arguments[2]), stdin); epoch++) {
        size_t size = wsn_step(&state, readings, payload);
        if (size) printf("\n%d ", epoch);
        for (size_t byte = 0; byte < size; byte++) printf("%02x", payload[byte]);
    }
}
"""


class Firmware:
    def __init__(self, network):
        source = network.folder / "firmware"
        main = network.folder.with_name("main.c")
        main.write_text(NODE_PROGRAM)
        self._program = main.with_suffix("")
        files = main, source / "wsn_node.c", source / "wsn_designs.c"
        subprocess.run(["cc", "-I", source, *files, "-o", self._program], check=True)
        self._nodes = network.summary["nodes"]

    def payloads(self, number, columns):
        """By epoch from its boot, for a node that reads these columns."""
        channels = self._nodes[number]["channels"]
        counts = np.rint(np.column_stack([columns[each["name"]] * each["scale"] for each in channels]))
        command = self._program, str(number), str(len(channels))
        printed = subprocess.check_output(command, input=counts.astype(np.int32).tobytes()).decode().split()
        return dict(zip(map(int, printed[::2]), map(bytes.fromhex, printed[1::2]), strict=True))


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    folder = tmp_path_factory.mktemp("house")
    fitted = wsn_sim.fit(
        SHARED / "data/house/energydata_complete.csv",
        tolerance={"T*": 0.3, "RH*": 2},
        node={f"room{n}": [f"T{n}", f"RH_{n}"] for n in range(1, 10)},
        out=folder / "fit",
    )
    network = Network.simulated(fitted.scenario_path, folder, LORA)
    names = [channel["name"] for node in network.summary["nodes"] for channel in node["channels"]]
    return network, dict(zip(names, network.readings.T, strict=True))


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    fitted = wsn_sim.fit(
        ROOM,
        state="Room_Occupancy_Count",
        time="Date,Time",
        node={f"S{n}": f"S{n}_*" for n in range(1, 8)},
        test_from="2018-01-01",
        out=folder / "fit",
    )
    keys = LORA | {"encoder.scheme": "triggered", "encoder.send_fraction": 0.01}
    rows = pl.read_csv(ROOM, infer_schema_length=None).filter(pl.col("Date") >= "2018")
    return Network.simulated(fitted.scenario_path, folder, keys), {
        each.name: each.to_numpy() for each in rows
    }


@needs_mosquitto
@pytest.mark.parametrize("name", ["house", "room"])
def test_the_firmware_and_the_live_server_give_the_estimates_of_the_run(request, name, tmp_path):
    """The run says which frames the radio delivered, and when. Their bytes are the firmware's."""
    network, columns = request.getfixturevalue(name)
    firmware = Firmware(network)
    payloads = {
        node["name"]: firmware.payloads(n, columns) for n, node in enumerate(network.summary["nodes"])
    }
    sent = [
        each._replace(payload=payloads[each.node][each.at_s // network.period_s]) for each in network.sent
    ]
    last_due = int(sent[-1].at_s // network.period_s) - 1
    with (
        Broker(tmp_path) as broker,
        Serving(
            tmp_path, network.folder, "--mqtt", broker.url, "--topic", TOPIC, "--start", START
        ) as serving,
    ):
        serving.wait_for_note("Subscribed")
        broker.publish(map(things_stack, sent))
        serving.wait_for_epoch(last_due)
    network.assert_as_run(serving.printed)
    assert "Passed over" not in serving.notes


def within_tolerance_in_the_real_world(network, columns, seed, most_ppm):
    """Each node has its own phase and drift, and reboots once. It reads the log between its rows.

    A reading is judged by the estimate of the epoch in which it was taken.
    """
    firmware = Firmware(network)
    rng = np.random.default_rng(seed)
    epochs = len(network.readings)
    sent = []
    taken = []
    for number, node in enumerate(network.summary["nodes"]):
        rate = 1 + rng.uniform(-most_ppm, most_ppm) / 1e6
        reboot = rng.uniform(0.2, 0.8) * epochs
        for boot, end in ((rng.random(), reboot), (reboot + 1, epochs - 20)):
            times = np.arange(boot, end, rate)
            own = {
                each["name"]: np.interp(times, range(epochs), columns[each["name"]])
                for each in node["channels"]
            }
            taken += [(times.astype(int), name, values) for name, values in own.items()]
            for counter, (epoch, payload) in enumerate(firmware.payloads(number, own).items()):
                at_s = times[epoch] * network.period_s + rng.uniform(0.1, 2)
                sent.append(Sent(node["name"], at_s, counter, payload, network.summary["port"]))
    rows, live = network.served(sorted(sent, key=lambda each: each.at_s))
    assert live.passed_over == {}
    estimates = dict(zip(columns, numbers(rows).T, strict=True))
    errors = [
        abs(estimates[name][when[when < len(rows)]] - values[when < len(rows)])
        / (0.3 if name[0] == "T" else 2)
        for when, name, values in taken
    ]
    return (np.concatenate(errors) <= 1).mean()


def test_the_house_stays_within_tolerance_with_drifting_clocks_and_reboots(house):
    """With this seed the liveliest node starts at an epoch's very edge, and drifts into the one before."""
    assert within_tolerance_in_the_real_world(*house, seed=3, most_ppm=100) >= 0.995
