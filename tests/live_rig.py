"""Exported networks with the frames of a simulated run, written as a network server would."""

import base64
import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import wsn_sim
from wsn_sim.live.serving import serve_file
from wsn_sim.server import read_frames

START = datetime(2024, 3, 1, tzinfo=UTC)


class Sent(NamedTuple):
    node: str
    at_s: float  # from START
    counter: int
    payload: bytes
    port: int


def things_stack(sent):
    message = {
        "f_port": sent.port,
        "f_cnt": sent.counter,
        "frm_payload": base64.b64encode(sent.payload).decode(),
    }
    return json.dumps(
        {
            "end_device_ids": {"device_id": sent.node.lower(), "dev_eui": "0004A30B001C0530"},
            "received_at": f"{START + timedelta(seconds=sent.at_s):%Y-%m-%dT%H:%M:%S.%f}000Z",
            "uplink_message": {name: value for name, value in message.items() if value},
        }
    )


def chirpstack(sent):
    event = {
        "time": (START + timedelta(seconds=sent.at_s)).isoformat(),
        "deviceInfo": {"deviceName": sent.node, "devEui": "0101010101010101"},
        "fCnt": sent.counter,
        "fPort": sent.port,
        "data": base64.b64encode(sent.payload).decode(),
    }
    return json.dumps({name: value for name, value in event.items() if value})


def lines_of(items, form=things_stack):
    """Bytes stand for themselves."""
    return b"".join((item if isinstance(item, bytes) else form(item).encode()) + b"\n" for item in items)


def numbers(rows):
    """Each printed estimate as a row of numbers, in the order of the model."""
    if "probabilities" in rows[0]:
        return np.array([row["probabilities"] for row in rows]).reshape(len(rows), -1)
    return np.array(
        [[value for node in row["estimates"].values() for value in node.values()] for row in rows]
    )


def sent_in(run, summary):
    """A run's frames, as the nodes of an export would send them."""
    frames = read_frames(run / "frames.parquet")
    names = [node["name"] for node in summary["nodes"]]
    counts = dict.fromkeys(range(len(names)), 0)
    sent = []
    for row, (sender, payload) in enumerate(zip(frames.senders, frames.payloads(), strict=True)):
        counter = counts[sender] if frames.counters is None else int(frames.counters[row])
        counts[sender] += 1
        sent.append(Sent(names[sender], frames.arrived_ticks[row] / 1e9, counter, payload, summary["port"]))
    return sent


@dataclass
class Network:
    folder: Path
    summary: dict
    sent: list[Sent]
    estimates: np.ndarray  # of the run, as `numbers` gives them
    readings: np.ndarray | None  # (T, C), for a log

    @classmethod
    def simulated(cls, scenario, folder, keys=None):
        summary = wsn_sim.export(scenario, folder / "export", set=keys).summary
        run = folder / "run"
        wsn_sim.run(scenario, run, set=keys, save_frames=True, save_posteriors=True)
        sent = sent_in(run, summary)
        if not (run / "estimates.parquet").exists():
            server = np.load(run / "posteriors.npz")["server"]
            return cls(folder / "export", summary, sent, server.reshape(len(server), -1), None)
        table = pl.read_parquet(run / "estimates.parquet").sort("epoch", maintain_order=True)
        estimates, readings = (
            table[name].to_numpy().reshape(table["epoch"].n_unique(), -1) for name in ("estimate", "reading")
        )
        return cls(folder / "export", summary, sent, estimates, readings)

    @property
    def period_s(self):
        return self.summary["period_s"]

    def served(self, items=None, form=things_stack, start=START, **options):
        """The printed estimates, and the server."""
        path = self.folder.with_name("uplinks.jsonl")
        path.write_bytes(lines_of(self.sent if items is None else items, form))
        live = wsn_sim.LiveServer(self.folder, start, **options)
        out = io.BytesIO()
        with FileIO(path) as file:
            serve_file(live, file, out)
        return [json.loads(line) for line in out.getvalue().splitlines()], live

    def assert_as_run(self, rows):
        assert [row["epoch"] for row in rows] == list(range(len(rows)))
        assert len(rows) >= min(self.sent[-1].at_s // self.period_s, len(self.estimates))
        count = min(len(rows), len(self.estimates))
        np.testing.assert_allclose(numbers(rows)[:count], self.estimates[:count], rtol=1e-6, atol=1e-9)
