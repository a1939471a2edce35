"""Each channel's tolerance: the one that the user gave, or else a guess from its training readings."""

from collections.abc import Mapping, Sequence

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.fitting.globs import matches
from wsn_sim.tables.text import fold

_STEPS_IN_RANGE = 20
_ROUND_NUMBERS = np.array([1.0, 2.0, 5.0, 10.0])


def given_tolerance(globs: Mapping[str, float], names: Sequence[str]) -> float | None:
    """That of the most particular glob that matches: a whole name, or else the longest; the later of equals.

    >>> given_tolerance({"T6": 1.0, "T*": 0.3, "*": 5.0}, ["T1"])
    0.3
    """

    def particularity(glob: str) -> tuple[bool, int]:
        return fold(glob) in map(fold, names), len(glob.replace("*", ""))

    matching = [glob for glob in globs if matches(glob, names)]
    return globs[max(reversed(matching), key=particularity)] if matching else None


def guessed_tolerance(training: Floats) -> float:
    """A round number near a twentieth of the usual range, and above most steps from one reading to the next.

    >>> guessed_tolerance(20 + 3 * np.sin(np.arange(1000) / 100))
    0.2
    """
    readings = training[~np.isnan(training)]
    if len(readings) < 2:
        return 1.0
    usual_range = np.ptp(np.quantile(readings, [0.05, 0.95])) or np.ptp(readings) or abs(readings[0]) or 1.0
    wanted = max(
        usual_range / _STEPS_IN_RANGE, min(np.quantile(np.abs(np.diff(readings)), 0.75), usual_range / 4)
    )
    choices = _ROUND_NUMBERS * 10.0 ** np.floor(np.log10(wanted))
    return float(f"{choices[np.argmin(np.abs(np.log(choices / wanted)))]:.1g}")
