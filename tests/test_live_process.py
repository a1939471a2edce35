"""`wsn-sim serve` as a process: behind a broker, on a quiet pipe, and killed."""

import random
import shutil
import subprocess
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

import wsn_sim
from tests.broker_rig import TOPIC, Broker, Serving, needs_mosquitto
from tests.live_rig import START, Network, chirpstack, lines_of, things_stack
from tests.rig import random_model
from wsn_sim.cli import main

EPOCHS = 300
SCENARIO = {
    "model": random_model(),
    "period": "1 min",
    "epochs": EPOCHS,
    "encoder": {"scheme": "triggered", "send_fraction": 0.3},
    "network": {"radio": "lora"},
}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return Network.simulated(SCENARIO, tmp_path_factory.mktemp("network"))


@needs_mosquitto
def test_it_outlives_the_broker_and_a_kill(network, tmp_path):
    expected = network.served()[0][:-1]
    first, second, third = (
        [chirpstack(sent) for sent in network.sent if sent.at_s // 6000 == part] for part in range(3)
    )
    broker = Broker(tmp_path, "allow_anonymous true", "persistence true", f"persistence_location {tmp_path}/")
    options = "--mqtt", broker.url, "--topic", TOPIC, "--start", START, "--state", tmp_path / "state"
    serving = Serving(tmp_path, network.folder, *options)
    with ExitStack() as running, ExitStack() as until_killed:
        with broker:
            until_killed.enter_context(serving)
            serving.wait_for_note("Subscribed")
            broker.publish(first)
            serving.wait_for_epoch(80)
        running.enter_context(broker)
        serving.wait_for_note("Subscribed", times=2)
        broker.publish(second)
        until_killed.close()
        broker.publish(third)  # which the broker keeps, since no one is listening
        with serving:
            serving.wait_for_epoch(len(expected) - 1)
    assert serving.estimates == expected


def test_a_json_array_of_uplinks_gets_advice(network, tmp_path, capfd):
    (tmp_path / "events.json").write_text('[\n  {\n    "fCnt": 1\n  }\n]\n')
    main(["serve", str(network.folder), "--input", str(tmp_path / "events.json")])
    assert "on a line of its own" in capfd.readouterr().err


def test_a_state_file_has_one_server_at_a_time(network, tmp_path):
    state = tmp_path / "state"
    with Serving(tmp_path, network.folder, "--state", state) as serving:
        serving.wait_until(state.exists)
        with pytest.raises(wsn_sim.InputError, match="in use by another server"):
            wsn_sim.LiveServer(network.folder, state=state)
    assert wsn_sim.LiveServer(network.folder, state=state).finish() == []


@needs_mosquitto
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_is_verified_and_the_password_comes_from_the_environment(network, tmp_path, monkeypatch, capsys):
    certificate, key, passwords = (tmp_path / name for name in ("certificate", "key", "passwords"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), *names, "-keyout", key, "-out", certificate], check=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "app@ttn", "right"], check=True)
    with Broker(
        tmp_path, f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}"
    ) as broker:
        options = [
            str(network.folder),
            "--mqtt",
            f"mqtts://app@ttn@127.0.0.1:{broker.port}",
            "--topic",
            TOPIC,
        ]

        def complaint():
            assert main(["serve", *options]) == 2
            return capsys.readouterr().err

        monkeypatch.setenv("WSN_SIM_MQTT_PASSWORD", "wrong")
        assert "certificate verify failed" in complaint()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert "refused the connection" in complaint()
        with Serving(tmp_path, *options, WSN_SIM_MQTT_PASSWORD="right") as serving:
            serving.wait_for_note("Subscribed")
            serving.process.terminate()
            serving.wait_for_note("Interrupted. Uplinks used: 0.")


def test_time_passes_on_a_pipe_while_no_uplink_comes(tmp_path):
    keys = {"period": "0.1 s", "network.radio": "ideal"}
    network = Network.simulated(SCENARIO, tmp_path, keys)
    now_s = (datetime.now(UTC) - START).total_seconds()
    with Serving(tmp_path, network.folder) as serving:
        serving.process.stdin.write(lines_of([network.sent[0]._replace(at_s=now_s)]))
        serving.process.stdin.flush()
        serving.wait_for_epoch(5)
    assert [row["epoch"] for row in serving.printed[:6]] == list(range(6))


def test_killed_at_random_moments_it_ends_with_the_same_estimates(network, tmp_path):
    """Reads are made short, and the state is saved after each, so that kills fall among many saves."""
    sent = [each._replace(at_s=each.at_s + boot * EPOCHS * 60) for boot in range(20) for each in network.sent]
    path = tmp_path / "uplinks.jsonl"
    path.write_bytes(lines_of(sent, things_stack))
    (tmp_path / "sitecustomize.py").write_text(
        "from wsn_sim.live import lines, serving\nlines._READ_BYTES = 2**13\nserving._SAVE_EVERY_S = 0\n"
    )
    serving = Serving(
        tmp_path,
        *(network.folder, "--input", path, "--start", START, "--state", tmp_path / "state"),
        PYTHONPATH=f"{tmp_path}:{wsn_sim.__path__[0]}/..",
    )
    rng = random.Random(0)
    for epoch in sorted(rng.sample(range(3000), 2)):
        with serving:
            serving.wait_for_epoch(epoch)
            time.sleep(rng.random() / 50)
    with serving:
        assert serving.process.wait() == 0
    expected = network.served(sent)[0]
    assert serving.estimates == expected
    assert len(serving.printed) < len(expected) + 500
    assert f"Uplinks used: {len(sent):,}. Node restarts: 57. Passed over: none." in serving.notes
