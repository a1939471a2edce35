"""What forecasts are trained for, as gradients with respect to their terms. Everything is in bounds.

With errors e, a node that spoke at t is still silent at t + h with the smoothed chance

    S(h) = Π over leads j ≤ h and its channels of sigmoid((1 − |e(j)|) / softness).

The main aim is log(1 + Σ S(h)). A spike only ends a silence, whatever its size, so it cannot pull on the
weights as it would in least squares. But in an outage the server goes on with a forecast that has failed, so
a little weight also goes to Huber's loss of the errors over a few silences.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled
from wsn_sim.tolerance.examples import runs_from
from wsn_sim.tolerance.tables import TERMS

TERM_BOUNDS = np.array([1.0, 1.5, 4.0])  # bounds in one unit of each of the network's outputs
_LONGEST_LEAD = 16 / 3  # times the slower curve's half-way lead
_OUTAGE_LEADS = np.array([0.25, 0.5, 0.75, 1.0, 1.25])  # likewise
_MOST_LEADS = 400  # that are looked at; in a slower log they are spaced out
_LEAST_CHANCE = 0.01  # of a silence that is still followed
_WELL_INSIDE = 7  # here the sigmoid is as good as 1
_OUTAGE_WEIGHT = 0.03
_HUBER_BOUNDS = 3.0


class Times(NamedTuple):
    """At which a node speaks. Terms and their gradients have a row for each channel of each."""

    epoch: Ints
    size: Floats  # by which the readings are multiplied
    first_channel: Ints
    width: Ints  # the node's channels


class _Leads(NamedTuple):
    epochs: Ints  # (H,)
    curves: Floats  # (H, TERMS): what one unit of each term adds there

    @classmethod
    def at(cls, epochs: Floats, shape_epochs: Ints) -> "_Leads":
        whole = np.unique(np.rint(epochs).clip(1).astype(np.int64))
        curves = np.column_stack([np.ones(len(whole)), whole[:, None] / (whole[:, None] + shape_epochs)])
        return cls(whole, curves * TERM_BOUNDS)


class Aims:
    def __init__(self, values: Floats, shape_epochs: Ints) -> None:
        """`values` (ΣC, T) are the training readings."""
        slower = shape_epochs.max()
        self._values = np.ascontiguousarray(values)
        self._silence = _Leads.at(np.geomspace(1, int(_LONGEST_LEAD * slower), _MOST_LEADS), shape_epochs)
        self._outage = _Leads.at(_OUTAGE_LEADS * slower, shape_epochs)

    def pulls(self, times: Times, terms: Floats, softness: float) -> Floats:
        """The gradient (rows, TERMS) of both aims together."""
        pulls = self._outage_pulls(times, terms).astype(np.float32)
        silent_epochs = np.zeros(len(self._silence.epochs))
        slopes = np.zeros((len(silent_epochs), times.width.max()))
        _add_silence_pulls(self._values, times, terms, self._silence, softness, silent_epochs, slopes, pulls)
        return pulls

    def _outage_pulls(self, times: Times, terms: Floats) -> Floats:
        leads, curves = self._outage
        channels = runs_from(times.first_channel, times.width)[:, None]
        starts = np.repeat(times.epoch, times.width)[:, None]
        later = np.minimum(starts + leads, self._values.shape[1] - 1)
        changes = self._values[channels, later] - self._values[channels, starts]
        errors = np.nan_to_num(np.repeat(times.size, times.width)[:, None] * changes - terms @ curves.T)
        return _OUTAGE_WEIGHT * errors.clip(-_HUBER_BOUNDS, _HUBER_BOUNDS) @ curves / len(leads)


@compiled
def _add_silence_pulls(
    values: Floats,
    times: Times,
    terms: Floats,
    judged: _Leads,
    softness: float,
    silent_epochs: Floats,
    slopes: Floats,
    pulls: Floats,
) -> None:
    """silent_epochs (H,) and slopes (H, C) are working space: each lead's part of Σ S, and ∂ log S / ∂ f."""
    leads, curves = judged
    row = 0
    for example in range(len(times.epoch)):
        start = times.epoch[example]
        chance = 1.0
        total = 1.0
        reached = 0
        while reached < len(leads) and start + leads[reached] < values.shape[1] and chance > _LEAST_CHANCE:
            for number in range(times.width[example]):
                series = values[times.first_channel[example] + number]
                error = times.size[example] * (series[start + leads[reached]] - series[start])
                for term in range(TERMS):
                    error -= terms[row + number, term] * curves[reached, term]
                room = (1 - abs(error)) / softness
                slopes[reached, number] = 0.0
                if room < _WELL_INSIDE:  # not so for a missing reading either
                    inside = 1 / (1 + np.exp(-max(room, -30.0)))
                    chance *= inside
                    slopes[reached, number] = (1 - inside) / softness * np.sign(error)
            silent_epochs[reached] = chance * (leads[reached] - (leads[reached - 1] if reached > 0 else 0))
            total += silent_epochs[reached]
            reached += 1
        at_stake = 0.0
        for lead in range(reached - 1, -1, -1):
            at_stake += silent_epochs[lead] / total
            for number in range(times.width[example]):
                for term in range(TERMS):
                    pulls[row + number, term] += at_stake * slopes[lead, number] * curves[lead, term]
        row += times.width[example]
