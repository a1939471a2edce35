"""The live server, on the frames of simulated runs: as they were, and as the real world would bring them."""

import io
import json
import os
import random
import threading
import time
from datetime import timedelta
from io import FileIO

import numpy as np
import pytest

import wsn_sim
from tests import log_rig
from tests.live_rig import START, Network, chirpstack, lines_of, numbers, things_stack
from tests.rig import random_model
from wsn_sim.cli import main
from wsn_sim.live import lines
from wsn_sim.live.serving import serve_inbox
from wsn_sim.live.sources import Delivery, Inbox, follow_pipe
from wsn_sim.live.uplinks import LONGEST_LINE_BYTES, Reason

LORA = {"network.radio": "lora"}
CHAINS = {
    "raw": {"encoder.scheme": "raw"},
    "codebook": {"encoder.scheme": "codebook", "encoder.bits": 3},
    "even values": {"encoder.scheme": "weighted", "encoder.rank": 2, "encoder.bits_per_value": 6},
    "gate": {"encoder.scheme": "codebook", "encoder.bits": 3, "encoder.send_fraction": 0.3},
    "sampling gate": {"encoder.scheme": "raw", "encoder.send_fraction": 0.3, "encoder.every": 3},
    "triggered": {"encoder.scheme": "triggered", "encoder.send_fraction": 0.2},
    "on_change": {"encoder.scheme": "on_change", "encoder.deadband": 3, "encoder.every": 2},
    "batches": {"encoder.scheme": "raw", "network.batch": 4, "server.deadline": "5 min"},
    "silent batches": {
        "encoder.scheme": "triggered",
        "encoder.send_fraction": 0.2,
        "network.batch": 4,
        "server.deadline": "5 min",
    },
    "lossy": {"encoder.scheme": "triggered", "encoder.send_fraction": 0.2, "network.loss": 0.2},
}
LOGS = {"log": {}, "waiting log": {"server.deadline": "6 h"}, "sampling log": {"encoder.every": 3}}
ALL = [*CHAINS, *LOGS]
EPOCHS = 400


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    class Networks(dict):
        def __missing__(self, name):
            folder = tmp_path_factory.mktemp("network")
            if name in LOGS:
                values = log_rig.rooms(30)
                scenario = log_rig.scenario(folder, values[:-EPOCHS], values[-EPOCHS:])
            else:
                scenario = {"model": random_model(), "period": "1 min", "epochs": EPOCHS}
            self[name] = Network.simulated(scenario, folder, LORA | (CHAINS | LOGS)[name])
            return self[name]

    return Networks()


@pytest.mark.parametrize("name", ALL)
def test_uplinks_give_the_estimates_of_the_run(networks, name):
    for form in (things_stack, chirpstack):
        rows, live = networks[name].served(form=form)
        networks[name].assert_as_run(rows)
        assert live.passed_over == {}


def test_a_line_names_its_time_nodes_and_channels(networks):
    row = networks["log"].served()[0][3]
    assert list(row) == ["epoch", "time", "estimates", "sd"]
    assert row["time"] == "2024-03-01T01:30:00Z"
    assert list(row["sd"]) == ["room0", "room1", "room2"]
    assert 0 < row["sd"]["room0"]["temp"] < 0.3 < row["sd"]["room0"]["humidity"] + 0.3 < 2.3


def test_one_uplink_at_a_time_gives_each_estimate_as_its_deadline_passes(networks):
    network = networks["triggered"]
    live = wsn_sim.LiveServer(network.folder, "2024-03-01")
    rows = []
    for sent in network.sent[:40]:
        rows += live.receive(things_stack(sent))
        assert len(rows) == sent.at_s // network.period_s
    assert len(live.advance(START + timedelta(seconds=sent.at_s + 5 * network.period_s))) == 5
    assert rows == network.served()[0][: len(rows)]
    at_once = wsn_sim.LiveServer(network.folder, START)
    assert at_once.receive(*map(chirpstack, network.sent)) + at_once.finish() == network.served()[0]


def test_epoch_0_starts_at_the_first_uplink(networks):
    network = networks["log"]
    late = [sent._replace(at_s=sent.at_s + 1234.5) for sent in network.sent]
    rows, _ = network.served(late, start=None)
    network.assert_as_run(rows)
    assert rows[0]["time"].startswith(f"{START + timedelta(seconds=late[0].at_s):%Y-%m-%dT%H:%M:%S}")


@pytest.mark.parametrize("name", ["gate", "triggered", "batches", "log"])
def test_what_is_not_ours_is_counted_and_changes_nothing(networks, name):
    network = networks[name]
    rng = random.Random(0)
    items = []
    for sent in network.sent:
        items += [sent, *[sent._replace(at_s=sent.at_s + rng.choice([0, 3]))] * (rng.random() < 0.2)]
    duplicates = len(items) - len(network.sent)
    for place in range(0, len(items) - 8, 8):
        items[place : place + 8] = rng.sample(items[place : place + 8], 8)
    some = network.sent[20]
    join = {"end_device_ids": {"device_id": some.node}, "received_at": START.isoformat(), "join_accept": {}}
    junk = {
        Reason.TOO_LONG: [b" " * LONGEST_LINE_BYTES + things_stack(some).encode()],
        Reason.NOT_JSON: [b"\xff\xfe{", b"[" * 5000],
        Reason.NOT_AN_UPLINK: [b"[1]", json.dumps(join).encode(), some._replace(counter=-1)],
        Reason.UNKNOWN_DEVICE: [some._replace(node="fridge")],
        Reason.OTHER_PORT: [some._replace(port=some.port + 1, counter=9999)],
        Reason.WILD_TIME: [some._replace(at_s=years * 3e7) for years in (-50, 1, 90, 5000)],
        Reason.NOT_OURS: [
            some._replace(payload=bytes_) for bytes_ in (b"", b"hello", some.payload + b"\xff" * 30)
        ],
    }
    for item in [b"", b"\r", *(item for own in junk.values() for item in own)]:
        items.insert(rng.randrange(30, 50), item)
    rows, live = network.served(items)
    network.assert_as_run(rows)
    assert live.passed_over == {Reason.DUPLICATE: duplicates} | {why: len(own) for why, own in junk.items()}


def test_frames_on_other_ports_are_not_taken_for_losses(networks):
    network = networks["gate"]
    items = []
    for sent in network.sent:
        items += [
            sent._replace(counter=2 * sent.counter),
            sent._replace(counter=2 * sent.counter + 1, port=0),
        ]
    network.assert_as_run(network.served(items)[0])


def test_a_frame_that_is_overtaken_counts_in_its_own_epoch(networks):
    network = networks["raw"]
    held_up = network.sent[30]
    items = [
        *network.sent[:30],
        *network.sent[31:],
        held_up._replace(at_s=held_up.at_s + 3 * network.period_s),
    ]
    rows, live = network.served(items)
    errors = abs(numbers(rows) - network.estimates).max(axis=1)
    assert np.flatnonzero(errors > 1e-9).tolist() == [10, 11, 12]
    assert live.passed_over == {}


@pytest.mark.parametrize("name", ["raw", "gate", "sampling gate", "triggered", "batches", *LOGS])
def test_nodes_that_booted_before_the_server_are_followed(networks, name):
    """The server joins at epoch 37, so the nodes' epochs, counters and heartbeat turns are out of line."""
    network = networks[name]
    rows, _ = network.served(start=START + timedelta(seconds=37 * network.period_s))
    errors = abs(numbers(rows)[100:350] - network.estimates[137:387])
    assert np.median(errors.max(axis=1)) < 0.02


@pytest.mark.parametrize("rate", [1 - 4e-3, 1 + 4e-3])
def test_a_clock_may_drift_through_whole_epochs(networks, rate):
    network = networks["log"]
    period_s = network.period_s
    drifting = [sent._replace(at_s=(sent.at_s // period_s + 0.5) * period_s * rate) for sent in network.sent]
    rows, live = network.served(drifting)
    taken_at = (np.arange(EPOCHS - 10) + 0.5) * rate
    # A reading counts in the epoch in which it was taken or, if less than half an epoch early, in the next.
    epochs = np.floor(taken_at + (0.5 if rate < 1 else 0)).astype(int)
    errors = abs(numbers(rows)[epochs] - network.readings[: len(epochs)]) / np.tile(log_rig.TOLERANCES, 3)
    assert (errors <= 1).mean() > 0.98
    assert live.passed_over == {}


@pytest.mark.parametrize("name", ["raw", "triggered", "batches", "log"])
def test_nodes_may_reboot(networks, name):
    network = networks[name]
    again = [sent._replace(at_s=sent.at_s + 411 * network.period_s) for sent in network.sent]
    rows, live = network.served(network.sent + again)
    errors = abs(numbers(rows)[411 + 50 : 411 + 350] - network.estimates[50:350])
    assert np.median(errors.max(axis=1)) < 0.01
    assert [device.restarts for device in live.progress.devices] == [1, 1, 1]
    assert live.passed_over == {}


def test_a_long_outage_is_answered_and_a_leap_of_years_is_not(networks):
    network = networks["raw"]
    for days, answered in ((3, 3 * 1440 + EPOCHS), (20_000, 2 * EPOCHS)):
        later = [sent._replace(at_s=sent.at_s + days * 86_400) for sent in network.sent]
        rows, _ = network.served(network.sent + later)
        assert len(rows) == answered
        assert rows[-1]["epoch"] == days * 1440 + EPOCHS - 1
        np.testing.assert_allclose(numbers(rows)[-1], network.estimates[-1])


@pytest.mark.parametrize("years", [-40, 70])
def test_the_first_time_may_be_the_wild_one(networks, years):
    network = networks["log"]
    rows, live = network.served([network.sent[9]._replace(at_s=years * 3e7), *network.sent], start=None)
    network.assert_as_run(rows)
    assert live.passed_over == {Reason.WILD_TIME: 1}


@pytest.mark.parametrize("name", ALL)
def test_fuzzed_payloads_and_json_give_finite_estimates(networks, name):
    network = networks[name]
    rng = random.Random(name)
    items = []
    for sent in network.sent * (3000 // len(network.sent)):
        size = rng.choice([len(sent.payload) - 1] * 3 + [rng.randrange(60)])
        body = rng.choice([rng.randbytes(size), b"\xff" * size, bytes(size)])
        payload = rng.choice([sent.payload[:1], bytes([rng.randrange(0x1C, 0x40)])]) + body
        counter = rng.choice([sent.counter, rng.randrange(3), rng.randrange(2**32)])
        line = bytearray(things_stack(sent._replace(payload=payload, counter=counter)).encode())
        if rng.random() < 0.2:
            line[rng.randrange(len(line))] = rng.choice(b'0189"{}[]-.e\\\xff')
        items.append(bytes(line))
    rows, live = network.served(items)
    assert live.progress.used > 20
    assert live.progress.used + sum(live.passed_over.values()) == len(items)
    assert np.isfinite(numbers(rows).astype(float)).all()
    assert "null" not in json.dumps(rows)


@pytest.mark.parametrize("name", ALL)
def test_a_server_that_is_saved_and_loaded_goes_on_exactly(networks, name, tmp_path):
    network = networks[name]
    cuts = [0, *sorted(random.Random(name).sample(range(len(network.sent)), 5)), len(network.sent)]
    rows = {}
    for end in cuts[1:]:
        printed, live = network.served(network.sent[:end], state=tmp_path / "state")
        rows |= {row["epoch"]: row for row in printed}
    assert list(rows.values()) == network.served()[0]
    assert live.passed_over == {}


def test_a_state_skips_uplinks_that_it_has_heard_in_another_file(networks, tmp_path):
    network = networks["raw"]
    network.served(network.sent[:900], state=tmp_path / "state")
    rows, live = network.served([b"", *network.sent], state=tmp_path / "state")
    assert rows == network.served()[0][rows[0]["epoch"] :]
    assert live.progress.used == len(network.sent)


def test_a_state_of_another_design_or_a_damaged_one_is_refused(networks, tmp_path):
    state = tmp_path / "state"
    networks["raw"].served(state=state)
    with pytest.raises(wsn_sim.InputError, match="another design"):
        networks["log"].served(state=state)
    with pytest.raises(wsn_sim.InputError, match="another start"):
        networks["raw"].served(state=state, start="2025-01-01")
    state.write_bytes(state.read_bytes()[:-100])
    with pytest.raises(wsn_sim.InputError, match="damaged"):
        networks["raw"].served(state=state)


def test_lines_do_not_depend_on_where_reads_end(networks, monkeypatch):
    network = networks["log"]
    monkeypatch.setattr(lines, "_READ_BYTES", 997)
    rows, live = network.served([b"x" * 3 * LONGEST_LINE_BYTES, *network.sent])
    network.assert_as_run(rows)
    assert live.passed_over == {Reason.TOO_LONG: 1}


def test_a_pipe_gives_what_a_file_does(networks):
    network = networks["waiting log"]
    reading, writing = os.pipe()

    def write():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(lines_of(network.sent).rstrip())

    threading.Thread(target=write).start()
    out = io.BytesIO()
    with FileIO(reading) as pipe:
        serve_inbox(wsn_sim.LiveServer(network.folder, START), follow_pipe(pipe), out)
    assert [json.loads(line) for line in out.getvalue().splitlines()] == network.served()[0]


def test_a_live_uplink_from_the_future_does_not_move_the_clock(networks):
    network = networks["raw"]
    now_s = time.time() - START.timestamp()
    items = [
        sent._replace(at_s=now_s + ahead_s)
        for sent, ahead_s in zip(network.sent[:3], (0, 7200, 1), strict=True)
    ]
    inbox = Inbox(maxsize=2)
    inbox.put(Delivery(lines_of(items).splitlines()))
    inbox.put(None)
    live = wsn_sim.LiveServer(network.folder)
    out = io.BytesIO()
    serve_inbox(live, inbox, out)
    assert len(out.getvalue().splitlines()) == 1
    assert live.passed_over == {Reason.WILD_TIME: 1}


def test_a_server_that_was_misled_comes_back_to_the_present(networks):
    network = networks["raw"]
    now_s = time.time() - START.timestamp()
    live = wsn_sim.LiveServer(network.folder)
    for ahead_s, part in (
        (0, network.sent[:30]),
        (3 * 86_400, network.sent[30:60]),
        (0, network.sent[60:90]),
    ):
        lines = lines_of(sent._replace(at_s=now_s + ahead_s) for sent in part).splitlines()
        list(live.queue_lines(lines, time.time_ns()))
        list(live.release())
    assert 4 <= len(live.advance(START + timedelta(seconds=now_s + 300))) <= 5


def test_the_command_reads_stored_messages_and_renamed_devices(networks, tmp_path, capsys):
    network = networks["log"]
    renamed = [sent._replace(node=sent.node.replace("room0", "eui-01")) for sent in network.sent]
    path = tmp_path / "stored.jsonl"
    path.write_bytes(lines_of([*renamed, b"?"], lambda sent: f'{{"result": {things_stack(sent)}}}\r'))
    assert main(["serve", str(network.folder), "--input", str(path), "--device", "eui-01=room0"]) == 0
    out, err = capsys.readouterr()
    network.assert_as_run([json.loads(line) for line in out.splitlines()])
    assert f"Uplinks used: {len(renamed)}. Node restarts: 0. Passed over: 1 not JSON." in err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--start", "Monday"], "not a time"),
        (["--device", "a=rom0"], "Did you mean 'room0'"),
        (["--device", "a"], "ID=NODE"),
        (["--input", "absent.jsonl"], "No such file"),
        (["--topic", "#"], "go together"),
        (["--mqtt", "127.0.0.1", "--topic", "#"], "mqtts://USER@HOST"),
        (["--mqtt", "mqtt://me:secret@127.0.0.1:0", "--topic", "#"], "WSN_SIM_MQTT_PASSWORD"),
    ],
)
def test_mistakes_are_named(networks, capsys, arguments, complaint):
    assert main(["serve", str(networks["log"].folder), *arguments]) == 2
    assert complaint in capsys.readouterr().err
