"""Runs the network alone, on random messages of given lengths."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np
import simpy

from wsn_sim.network import (
    DELIVERED,
    FATES,
    EnergySettings,
    Fates,
    FaultSettings,
    Network,
    NetworkPlan,
    NetworkSettings,
    NetworkSpec,
    Totals,
    Traffic,
    place_network,
    plan_network,
)
from wsn_sim.wire import Frames, MessageEnds, Summand

COLUMNS = [field.name for field in fields(Fates)]
SUM_BITS = 24
NS3_RECEIVER = {"noise": "-107 dBm", "cca_threshold": "-96.6 dBm"}
SILENT, HEARTBEAT = -1, -2  # in place of a message's length


def add(payloads):
    return Summand(sum(p.value for p in payloads), SUM_BITS, sum(p.contributors for p in payloads))


@dataclass
class Outcome:
    """Rows are in order of epoch, then sensor. `data` is (epochs, sensors, bytes) of messages."""

    plan: NetworkPlan
    totals: Totals
    frames: Frames
    data: np.ndarray
    epoch: np.ndarray
    sensor: np.ndarray
    payload_bits: np.ndarray
    sampled_ticks: np.ndarray
    settled_ticks: np.ndarray
    fate: np.ndarray
    hops: np.ndarray

    @property
    def delivered(self):
        return self.fate == DELIVERED

    @property
    def latency_s(self):
        return (self.settled_ticks - self.sampled_ticks)[self.delivered] / 1e9

    @property
    def on_time(self):
        deadlines = self.epoch * self.plan.period_ticks + self.plan.deadline_ticks
        return self.delivered & (self.settled_ticks <= deadlines)

    @property
    def counts(self):
        return dict(Counter(FATES[fate] for fate in self.fate))

    def node(self, name):
        row = self.totals.nodes["name"].index(name)
        return {column: values[row] for column, values in self.totals.nodes.items()}


def place(
    sensors,
    epochs=1,
    period_s=1.0,
    deadline_s=None,
    warmup=0,
    energy=None,
    faults=None,
    names=None,
    **network,
):
    spec = NetworkSpec(
        NetworkSettings(**network),
        EnergySettings(**energy or {}),
        FaultSettings(**faults or {}),
        sensors=sensors,
        sensor_names=names,
        period_s=period_s,
        deadline_s=period_s if deadline_s is None else deadline_s,
        epochs=epochs,
        warmup_epochs=warmup,
    )
    return place_network(spec)


def make_plan(bits, tag_bits=0, readings=1.0, **settings):
    """Messages of one length need nothing to delimit them. Others state their length in shared frames."""
    epochs, sensors = bits.shape
    topology = place(sensors, epochs, **settings)
    speaks = bits >= 0
    longest = max(int(bits.max()), 0)
    ends = MessageEnds.fixed(longest) if (bits[speaks] == longest).all() else None
    traffic = Traffic(
        topology.record_format([ends] * sensors, tag_bits, longest),
        max_bits=bits.max(axis=0).clip(0),
        mean_bits=bits.sum(axis=0, where=speaks) / speaks.sum(axis=0).clip(1),
        send_fraction=(bits != SILENT).mean(axis=0),
        readings=np.broadcast_to(readings, sensors).astype(float),
        combine=add,
        sum_bits=lambda count: SUM_BITS,
    )
    return plan_network(topology, traffic)


def steady(epochs, sensors, bits):
    return np.full((epochs, sensors), bits)


def random_messages(bits):
    width = max((int(bits.max()) + 7) // 8, 1)
    return np.random.default_rng(0).integers(256, size=(*bits.shape, width), dtype=np.uint8)


def records_of(plan, first, bits, data):
    sensors, rows = np.nonzero(bits.T != SILENT)
    lengths = bits[rows, sensors].clip(SILENT)
    return plan.traffic.record_format.write(
        first + rows, sensors, np.ones_like(rows), lengths, data[rows, sensors]
    )


def drive(plan, bits, data, seed=0, block=None, pcap=None):
    """Yield the fates and frames of each block of epochs, and last of all the totals."""
    env = simpy.Environment()
    network = Network(env, plan, np.random.SeedSequence(seed), pcap)
    block = block or max(130_000 // bits.shape[1], 1)
    for first in range(0, len(bits), block):
        if first:
            env.run(until=first * plan.period_ticks - 1)
            yield network.collect()
        rows = slice(first, first + block)
        network.offer(range(len(bits))[rows], records_of(plan, first, bits[rows], data[rows]))
    while env.peek() <= env.now:
        env.step()
    if plan.end_ticks > env.now:
        env.run(until=plan.end_ticks)
    fates, frames, totals = network.close()
    yield fates, frames
    yield totals


def carry(bits, seed=0, block=None, pcap=None, plan=None, **settings):
    """Send random messages of these lengths, (epochs, sensors)."""
    plan = plan or make_plan(bits, **settings)
    data = random_messages(bits)
    *blocks, totals = drive(plan, bits, data, seed, block, pcap)
    columns = {name: np.concatenate([getattr(fates, name) for fates, _ in blocks]) for name in COLUMNS}
    order = np.lexsort((columns["sensor"], columns["epoch"]))
    frames = Frames.joined([frames for _, frames in blocks])
    return Outcome(plan, totals, frames, data, **{name: values[order] for name, values in columns.items()})


def node_file(folder, rows, header="name,x,y,role"):
    path = folder / "nodes.csv"
    path.write_text("\n".join([header, *rows]) + "\n")
    return str(path)


def chain(folder, sensors):
    """Settings for sensors in a line 10 m apart, n0 next to the sink."""
    rows = ["sink,0,0,sink", *(f"n{k},{10 * k + 10},0,sensor" for k in range(sensors))]
    return {"nodes": node_file(folder, rows), "range": "10 m"}
