"""A mosquitto of the test's own on loopback, and `wsn-sim serve` as a process."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

from tests.shared import ROOT

TOPIC = "v3/app/devices/all/up"
_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
MOSQUITTO = shutil.which("mosquitto", path=_PATH)

needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")


def wait_for(condition, seconds=180):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "it did not happen in time"
        time.sleep(0.02)


class Broker:
    def __init__(self, folder, *settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._log = folder / "mosquitto.log"
        self._file = folder / "mosquitto.conf"
        own = [f"user {getpass.getuser()}", "max_queued_messages 0", f"listener {self.port} 127.0.0.1"]
        self._file.write_text("\n".join([*own, *(settings or ["allow_anonymous true"]), ""]))

    def __enter__(self):
        with self._log.open("w") as log:
            self._process = subprocess.Popen([MOSQUITTO, "-c", self._file], stderr=log)
        wait_for(lambda: " running" in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()
        return self

    def __exit__(self, *error):
        self._process.terminate()
        self._process.wait()

    def publish(self, payloads, **options):
        from paho.mqtt.publish import multiple

        multiple([(TOPIC, payload, 1, False) for payload in payloads], "127.0.0.1", self.port, **options)


class Serving:
    """It is killed when the block ends. Entered again, it adds to the same output."""

    def __init__(self, folder, *arguments, **environment):
        self._out = folder / "estimates.jsonl"
        self._err = folder / "notes.txt"
        self._command = [sys.executable, "-m", "wsn_sim", "serve", *map(str, arguments)]
        self._environment = os.environ | environment

    def __enter__(self):
        with self._out.open("ab") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=out, stderr=err, env=self._environment, cwd=ROOT
            )
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()
        whole_lines = self._out.read_bytes().rfind(b"\n") + 1
        os.truncate(self._out, whole_lines)

    @property
    def notes(self):
        return self._err.read_text()

    @property
    def printed(self):
        return [json.loads(line) for line in self._out.read_text().split("\n")[:-1]]

    @property
    def estimates(self):
        """The last that was printed of each epoch."""
        return list({row["epoch"]: row for row in self.printed}.values())

    def wait_until(self, condition):
        wait_for(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.notes

    def wait_for_note(self, words, times=1):
        self.wait_until(lambda: self.notes.count(words) >= times)

    def wait_for_epoch(self, epoch):
        self.wait_until(lambda: f'{{"epoch":{epoch},' in self._out.read_text())
