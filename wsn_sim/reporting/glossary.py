"""The terms that a page uses, explained at its foot for a reader who has not seen the manual."""

import re
from collections.abc import Iterator

from wsn_sim.reporting.page import Chart, Page, Table

#: Each term is looked for as a whole word, in either case, and with a space for an underscore.
_TERMS = {
    "epoch": "One period of time, in which each sensor takes its readings and may send one message.",
    "information lost": "How far the server's belief is from the one that every reading would give. 0% is no "
    "loss, and 100% is no better than hearing nothing.",
    "KL": "The Kullback-Leibler divergence between two beliefs, in nats. It is 0 when they agree.",
    "log loss": "Minus the logarithm of the probability that was given to the truth. Lower is better.",
    "tolerance": "How far from a reading the server's estimate may be, in the reading's own units.",
    "deadline": "How long after an epoch starts the server gives its answer.",
    "frame": "One packet on the radio. It may carry several messages, and its fixed cost is what drains a "
    "battery.",
    "lifetime": "How long the first battery to run out lasts, at the rate that the run drained it.",
    "p95": "The 95th percentile: 19 in 20 delivered messages took no longer.",
    "replication": "One more run of the same scenario, with other random draws.",
    "seed": "The number that fixes a run's random draws. Another seed gives slightly different figures.",
    "frontier": "The settings that no other beats on both cost and error.",
    "scheme": "The way that a sensor turns its readings into messages.",
    "auto": "The scheme that tries the others for each sensor, and keeps the one that loses least.",
    "raw": "The scheme that sends every reading as it is. It loses only what the network does.",
    "codebook": "The scheme that sends the number of a group of readings that say much the same.",
    "weighted": "The scheme that sends a few weighted sums of what the readings say.",
    "triggered": "The scheme that speaks only when the sensor knows something that the server does not.",
    "on_change": "The usual way to save a battery: send a reading only when it has moved.",
    "thesis": "The linear method of AlHajri's thesis (MIT, 2023), which needs readings that each say little.",
    "bits =": "The cap on the mean size of a message. none is no cap, and fit is the most that the network "
    "carries on time.",
    "send_fraction": "The cap on the share of epochs in which a sensor sends. 0.01 is one in a hundred.",
    "threshold": "For triggered: how far out, in nats, the server's view may be before a sensor speaks.",
    "deadband": "For on_change: how far a reading must move to be sent.",
    "heartbeat": "A short frame after a long silence, so that the server can tell quiet from dead.",
    "every =": "A sensor takes readings in only one epoch of this many.",
    "batch": "How many epochs' messages go in one frame.",
    "relay": "A node that passes on others' messages: one frame at a time (forward), packed together (pack), "
    "or added up (sum).",
    "sink": "The node that hands every message to the server.",
    "rank": "How many numbers a message carries.",
    "ε": "The strength of the evidence in a reading. The thesis's method needs it well under 1.",
    "ref": "A run that was added for comparison, and was not among the settings asked for.",
}


def terms_on(page: Page) -> dict[str, str]:
    prose = " ".join(set(_prose(page))).lower().replace("_", " ")
    return {
        term.removesuffix(" ="): meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"(?<!\w){re.escape(term.lower().replace('_', ' '))}s?(?!\w)", prose)
    }


def _prose(page: Page) -> Iterator[str]:
    yield from (page.title, page.opening, *page.notes)
    yield from (f"{tile.label} {tile.detail}" for tile in page.tiles)
    for block in page.blocks:
        match block:
            case Table():
                yield block.caption
                yield from (f"{name} =" for name in block.header)  # a key may head a column
                yield from (str(cell) for row in block.rows for cell in row[: block.labels])
            case Chart():
                yield from (block.title, block.caption)
            case _:
                yield block
