"""Messages that each hold one epoch's measurements: the readings themselves, or z = H y."""

from dataclasses import dataclass

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.encoders.linear.codes import FloatCode, NumberCode
from wsn_sim.encoders.messages import SILENT, Messages, Received
from wsn_sim.encoders.scheme import (
    MemorylessScheme,
    MessageSize,
    NodeCost,
    NodeEnd,
    Pace,
    Place,
    Scheme,
    ServerEnd,
)
from wsn_sim.inference.gaussian import LinearSensors
from wsn_sim.inference.gaussian.evidence import EXTRA_COLUMNS, evidence_of
from wsn_sim.inference.gaussian.projections import projected


def sensor_evidence(sensor: LinearSensors, values: Floats, added_variances: Floats | float = 0.0) -> Floats:
    """One sensor's readings (n, M) as evidence (n, M × (D + 2))."""
    added = np.asarray(added_variances)[..., None, :] if np.ndim(added_variances) else added_variances
    _, readings, states = sensor.measurement.shape
    return evidence_of(sensor, values[:, None], added).reshape(
        len(values), readings * (states + EXTRA_COLUMNS)
    )


class LinearScheme(Scheme):
    def heard(self, place: Place, epochs: Ints, windows: Floats, arrives: Bools) -> Floats:
        """Like `delivered`, where only some epochs' messages arrive. Here each stands by itself."""
        return self.delivered(place, epochs, windows) * arrives[:, None]


@dataclass(frozen=True, eq=False)
class Readings(MemorylessScheme, LinearScheme):
    """Every reading as a float, with NaN for one that is missing."""

    sensor: LinearSensors
    code: FloatCode
    label: str

    @property
    def name(self) -> str:
        return self.label

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(int(self.code.widths.sum()))

    @property
    def cost(self) -> NodeCost:
        readings = len(self.code.widths)
        return NodeCost(table_bytes=0, operations=readings, rank=None if self.label == "raw" else readings)

    def encode(self, epochs: Ints, windows: Floats) -> Messages:
        return Messages.from_fields(self.code.fields(windows, epochs), self.code.widths)

    def decode(self, messages: Received) -> Floats:
        return sensor_evidence(
            self.sensor, *self.code.decoded(messages.fields(self.code.widths), messages.epochs)
        )

    def stages(self, place: Place, epochs: Ints, windows: Floats) -> dict[str, Floats]:
        return {
            "unlimited": sensor_evidence(self.sensor, windows),
            "quantised": self.delivered(place, epochs, windows),
        }


@dataclass(frozen=True, eq=False)
class Mixtures(MemorylessScheme, LinearScheme):
    """z = H (y − centre), in which a missing reading counts as its centre.

    With `has_mask`, a message starts with a bit for each reading that says whether it was there, and the
    server leaves the others out of H. Without one, the node is silent in an epoch that lacks any reading.
    """

    sensor: LinearSensors
    projection: Floats  # (r, M): H
    centre: Floats  # (M,)
    code: NumberCode
    has_mask: bool
    refitting_noise: Floats | None  # (M, M): R, if H is worked out again for the readings that are there
    send_share: float
    label: str

    @property
    def name(self) -> str:
        return self.label

    @property
    def size(self) -> MessageSize:
        return MessageSize.fixed(int(self._widths.sum()))

    @property
    def cost(self) -> NodeCost:
        rank, readings = self.projection.shape
        # Beside H and the centre, each number has a lowest level and a step, and is dithered and rounded.
        numbers = rank * readings + readings + 2 * rank
        return NodeCost(table_bytes=4 * numbers, operations=2 * numbers + 8 * rank, rank=rank)

    @property
    def pace(self) -> Pace:
        return Pace(send_share=self.send_share)

    def encode(self, epochs: Ints, windows: Floats) -> Messages:
        is_present = ~np.isnan(windows)
        values = self._project(windows)
        sends = self._is_usable(is_present) & self.code.holds(values)
        fields = self.code.fields(values, epochs).astype(np.uint64)
        messages = Messages.from_fields(np.hstack([is_present[:, : self._mask_bits], fields]), self._widths)
        messages.bits[~sends] = SILENT
        return messages

    def decode(self, messages: Received) -> Floats:
        fields = messages.fields(self._widths)
        is_present = np.ones((len(fields), len(self.centre)), bool)
        is_present[:, : self._mask_bits] = fields[:, : self._mask_bits]
        return self._evidence(is_present, *self.code.decoded(fields[:, self._mask_bits :], messages.epochs))

    def delivered(self, place: Place, epochs: Ints, windows: Floats) -> Floats:
        messages = self.encode(epochs, windows)
        evidence = np.zeros((len(epochs), self._evidence_width))
        evidence[messages.bits != SILENT] = self.decode(messages.received(epochs))
        return evidence

    def stages(self, place: Place, epochs: Ints, windows: Floats) -> dict[str, Floats]:
        return {
            "unlimited": sensor_evidence(self.sensor, windows),
            "rank cut": self._evidence(~np.isnan(windows), self._project(windows), np.zeros(1)),
            "quantised": self.delivered(place, epochs, windows),
        }

    @property
    def _mask_bits(self) -> int:
        return len(self.centre) if self.has_mask else 0

    @property
    def _widths(self) -> Ints:
        return np.concatenate([np.ones(self._mask_bits, np.int64), self.code.widths])

    @property
    def _evidence_width(self) -> int:
        return len(self.projection) * (self.sensor.measurement.shape[2] + EXTRA_COLUMNS)

    def _is_usable(self, is_present: Bools) -> Bools:
        return is_present.sum(axis=1) >= (1 if self.has_mask else len(self.centre))

    def _project(self, windows: Floats) -> Floats:
        centred = np.nan_to_num(windows - self.centre)
        if self.refitting_noise is None:
            return centred @ self.projection.T
        values = np.empty((len(windows), len(self.projection)))
        for mask, rows in _groups(~np.isnan(windows)):
            values[rows] = centred[rows] @ self._projection_of(mask).T
        return values

    def _projection_of(self, mask: Bools) -> Floats:
        """H for the readings that are there. Refitting turns B Cᵀ R⁻¹ into the same for their own C and R."""
        projection = self.projection * mask
        if (noise := self.refitting_noise) is not None:
            projection[:, mask] = np.linalg.solve(noise[mask][:, mask], noise[mask] @ self.projection.T).T
        return projection

    def _evidence(self, is_present: Bools, values: Floats, variances: Floats) -> Floats:
        """Epochs with the same readings present are those of one sensor, with its own H C and H R Hᵀ."""
        evidence = np.zeros((len(values), self._evidence_width))
        variances = np.broadcast_to(variances, values.shape)
        for mask, rows in _groups(is_present):
            projection = self._projection_of(mask)
            sensor = projected(self.sensor, projection[None])
            evidence[rows] = sensor_evidence(sensor, values[rows] + projection @ self.centre, variances[rows])
        return evidence


def _groups(masks: Bools) -> list[tuple[Bools, Ints | slice]]:
    """Each distinct row, and where it stands."""
    if masks.all():
        return [(np.ones(masks.shape[1], bool), slice(None))]
    distinct, numbers, counts = np.unique(masks, axis=0, return_inverse=True, return_counts=True)
    places = np.split(np.argsort(numbers.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    return list(zip(distinct, places, strict=True))


@dataclass(frozen=True, eq=False)
class Thinned(LinearScheme):
    """Another scheme, in an evenly spread share of the epochs. Sensors take turns."""

    inner: MemorylessScheme
    share: float  # of the sampled epochs
    every: int

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def size(self) -> MessageSize:
        return self.inner.size

    @property
    def cost(self) -> NodeCost:
        return self.inner.cost

    @property
    def pace(self) -> Pace:
        return Pace(send_share=self.share * self.inner.pace.send_share)

    def node_end(self, place: Place) -> NodeEnd:
        return _ThinnedNode(self, place)

    def server_end(self) -> ServerEnd:
        return self.inner

    def is_turn(self, place: Place, epochs: Ints) -> Bools:
        # A node whose turn comes later in the cycle starts in debt, so no node is ever ahead of its share.
        earned = (epochs // self.every + np.array([[0], [1]])) * self.share - place.number / place.sensors
        before, after = np.floor(np.maximum(earned, 0))
        return after > before

    def delivered(self, place: Place, epochs: Ints, windows: Floats) -> Floats:
        return self.inner.delivered(place, epochs, windows) * self.is_turn(place, epochs)[:, None]

    def stages(self, place: Place, epochs: Ints, windows: Floats) -> dict[str, Floats]:
        return self.inner.stages(place, epochs, windows) | {"silence": self.delivered(place, epochs, windows)}


@dataclass(frozen=True)
class _ThinnedNode:
    scheme: Thinned
    place: Place

    def encode(self, epochs: Ints, windows: Floats) -> Messages:
        messages = self.scheme.inner.encode(epochs, windows)
        messages.bits[~self.scheme.is_turn(self.place, epochs)] = SILENT
        return messages
