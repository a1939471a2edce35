"""What a row shows of a design's error, with an honest interval, on the rows that may be looked at."""

from dataclasses import replace

import numpy as np
from scipy.special import betaincinv

from wsn_sim.simulation.summary import ratio_and_interval
from wsn_sim.studies.rows import Row


def judged(row: Row, half: slice) -> Row:
    """A copy of `row` whose error figures are those of one `half` of a replay, or of a whole sampled run."""
    if not row.figures:
        return row
    figures = dict(row.figures)
    ci95 = dict(row.ci95)
    events = (figures["events"] or 0) * len(row.replications)
    for name in row.replications[0].blocks:
        # Replications of a replay differ only in the channel, so they are pooled.
        parts, wholes = (
            np.mean([each.blocks[name][side][half] for each in row.replications], axis=0)
            for side in ("parts", "wholes")
        )
        figures[name] = ci95[name] = None
        if row.figures[name] is not None and wholes.sum() > 0:
            figures[name], ci95[name] = ratio_and_interval(parts.tolist(), wholes.tolist())
        if name == "missed_share":
            events = wholes.sum()
    if figures["events"] is not None:
        missed = figures["missed_share"] = figures["missed_share"] or 0.0  # with no events, 0 ± 1
        ci95["missed_share"] = max(ci95["missed_share"] or 0, most_missed(missed, events) - missed)
    return replace(row, figures=figures, ci95=ci95, events_seen=round(events))


def most_missed(share: float, events: float) -> float:
    """The upper end of Clopper and Pearson's 95% interval. Missing none of a few events proves little.

    >>> round(most_missed(0, 10), 3)
    0.308
    """
    missed = share * events
    return float(betaincinv(missed + 1, events - missed, 0.975)) if missed < events else 1.0
