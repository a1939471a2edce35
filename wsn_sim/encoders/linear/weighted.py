"""Designing `raw` and `weighted` for a linear system: which numbers each sensor sends, and in what code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.encoders.linear.codes import DitheredLevels, FloatCode, NumberCode, level_steps, shared_out
from wsn_sim.encoders.linear.measurements import Mixtures, Readings
from wsn_sim.encoders.linear.trial import Trial
from wsn_sim.encoders.scheme import NEARLY_ALWAYS, MemorylessScheme
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.errors import InputError
from wsn_sim.inference.gaussian.projections import projected, reading_covariances
from wsn_sim.inference.gaussian.steady import imperfect
from wsn_sim.inference.gaussian.system import standard_deviations
from wsn_sim.models.hidden_linear import READING_BITS

_FLOAT_WIDTHS = (32, 64)
_SINGLE_RANGE = 1e5  # standard deviations of noise, at which a float's rounding is a few thousandths of one
_ROUNDING = 1e-7  # of a standard deviation that comes from cancelling variances
_RANKS_TRIED = 6


class _Layout(NamedTuple):
    """Every sensor's message."""

    projections: Floats  # (K, r, M)
    widths: Ints  # (K, r)
    has_mask: bool


class MeasurementDesigner:
    def __init__(self, trial: Trial, settings: EncoderSettings) -> None:
        self._trial = trial
        self._settings = settings
        self._sensors = trial.model.sensors.linear
        self._count, self._readings, self._states = self._sensors.measurement.shape
        self._missing = trial.model.sensors.missing_share
        # A sensor with one reading needs no mask: it is silent when that is missing.
        self._mask_bits = self._readings if self._missing and self._readings > 1 else 0

    def schemes(self) -> Sequence[MemorylessScheme]:
        settings = self._settings
        cap = settings.budget
        is_free = settings.scheme == "auto" and cap is None
        width = settings.bits_per_value or (self._lossless_width() if is_free else READING_BITS)
        raw_bits = self._readings * width + (0 if width in _FLOAT_WIDTHS else self._mask_bits)
        if settings.scheme == "raw":
            schemes = self._raw(width, "raw")
        elif settings.rank is not None:
            schemes = self._at_rank(min(settings.rank, self._readings), width)
        elif cap is not None and cap < raw_bits:
            schemes = self._mixtures(self._within(int(cap)), "weighted")
        else:
            schemes = (
                self._raw(width, "raw") if settings.scheme == "auto" else self._at_rank(self._readings, width)
            )
        if cap is not None and (bits := schemes[0].size.max_bits) > cap:
            raise InputError(
                f"encoder: {schemes[0].name} messages take {bits} bits, over the cap of {cap:g}. "
                "Raise the cap, lower encoder.bits_per_value, or use `--set encoder.bits=none`."
            )
        return schemes

    def _lossless_width(self) -> int:
        """Single precision, unless a reading has so little noise, or grows so large, that rounding shows."""
        spread = self._trial.spread
        directions = self._sensors.measurement.reshape(-1, self._states)
        sizes = np.abs(directions @ spread.mean) + spread.deviations(directions)
        return (
            32 if (sizes <= _SINGLE_RANGE * np.sqrt(_least_noise(self._sensors.noise).ravel())).all() else 64
        )

    def _raw(self, width: int, label: str) -> Sequence[MemorylessScheme]:
        if width in _FLOAT_WIDTHS:
            # In double precision the server has the very readings that the exact filter has.
            noise = _least_noise(self._sensors.noise) + (np.inf if width == 64 else 0)
            return [
                Readings(self._sensors.only(k), FloatCode(width, own), label) for k, own in enumerate(noise)
            ]
        identities = np.tile(np.eye(self._readings), (self._count, 1, 1))
        return self._mixtures(_evenly(identities, width, self._mask_bits > 0), label)

    def _at_rank(self, rank: int, width: int) -> Sequence[MemorylessScheme]:
        if width in _FLOAT_WIDTHS and rank == self._readings:
            return self._raw(width, "weighted")
        projections = self._trial.projections(rank)
        if width not in _FLOAT_WIDTHS and rank > 0:
            projections = self._trial.problem.for_quantising(projections)
        return self._mixtures(_evenly(projections, width, self._mask_bits > 0 and rank > 0), "weighted")

    def _within(self, bits: int) -> _Layout:
        """The rank, and the widths of its numbers, with the least steady loss."""
        problem = self._trial.problem
        has_mask = 0 < 2 * self._mask_bits <= bits
        bits -= self._mask_bits if has_mask else 0
        most = min(self._readings, self._states, bits)
        if (width := self._settings.bits_per_value) is not None and width <= bits:
            projections = self._trial.projections(min(bits // width, most))
            return _evenly(problem.for_quantising(projections), width, has_mask)

        def at_rank(rank: int) -> _Layout:
            projections = problem.for_quantising(self._trial.projections(rank))
            widths = [shared_out(bits, own) for own in self._deviations(projections, has_mask)]
            return _Layout(projections, np.array(widths), has_mask)

        ranks = np.unique(np.geomspace(1, most, _RANKS_TRIED).round().astype(int)).tolist()
        return min(
            map(at_rank, ranks), key=lambda each: problem.loss(each.projections, self._steps(each) ** 2 / 12)
        )

    def _mixtures(self, layout: _Layout, label: str) -> Sequence[MemorylessScheme]:
        steps = self._steps(layout)
        noise = _least_noise(projected(self._sensors, layout.projections).noise)
        centres = self._sensors.measurement @ self._trial.spread.mean
        usable = (
            1 - self._missing**self._readings if layout.has_mask else (1 - self._missing) ** self._readings
        )
        send_share = float(np.clip(usable, 1 - NEARLY_ALWAYS, NEARLY_ALWAYS))
        # As many floats as states lose nothing, provided that H follows which readings are missing.
        refits = (
            layout.has_mask
            and layout.widths.shape[1] >= self._states
            and layout.widths.min() in _FLOAT_WIDTHS
        )
        full_noise = imperfect(self._trial.model.hidden.system, self._sensors).noise
        schemes = []
        for k, widths in enumerate(layout.widths):
            code: NumberCode
            if (width := int(widths.max(initial=0))) in _FLOAT_WIDTHS:
                code = FloatCode(width, noise[k])
            else:
                code = DitheredLevels(widths, -steps[k] * (2**widths - 1) / 2, steps[k], seed=k)
            scheme = Mixtures(
                sensor=self._sensors.only(k),
                projection=layout.projections[k],
                centre=centres[k],
                code=code,
                has_mask=layout.has_mask,
                refitting_noise=full_noise[k] if refits else None,
                send_share=send_share,
                label=label,
            )
            schemes.append(scheme)
        return schemes

    def _steps(self, layout: _Layout) -> Floats:
        return level_steps(self._deviations(layout.projections, layout.has_mask), layout.widths)

    def _deviations(self, projections: Floats, has_mask: bool) -> Floats:
        """How widely each number ranges (K, r)."""
        spread = self._trial.spread
        heard = projected(self._sensors, projections)
        noise = _diagonals(heard.noise)
        deviations = spread.deviations(heard.measurement.reshape(-1, self._states), noise.ravel())
        deviations = deviations.reshape(noise.shape)
        variances = _diagonals(reading_covariances(self._sensors, spread.covariance))
        uncancelled = np.sqrt(np.einsum("krm,km->kr", projections**2, np.abs(variances)))
        # Readings that would cancel do not when one of them is missing, and never beyond their rounding.
        return np.maximum(deviations, uncancelled * (1 if has_mask else _ROUNDING)) + 1e-100


def _evenly(projections: Floats, width: int, has_mask: bool) -> _Layout:
    return _Layout(projections, np.full(projections.shape[:2], width), has_mask)


def _least_noise(covariances: Floats) -> Floats:
    """Each number's variance (K, r), scaled down as far as a mixture of the numbers has less noise."""
    scales = standard_deviations(covariances)[..., None]
    least = np.linalg.eigvalsh(covariances / scales / scales.mT)[:, :1]
    return np.maximum(least * _diagonals(covariances), 0)


def _diagonals(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=1, axis2=2)
