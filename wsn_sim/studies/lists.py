"""Lists of values as they are typed after `--vary KEY=`."""

import re
from typing import Any

from wsn_sim.errors import InputError
from wsn_sim.simulation.scenario import parse_value

_PIECES = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)


def parse_values(text: str) -> list[Any]:
    """Split at the commas that are outside brackets and quotes.

    >>> parse_values("2, none,1 kbit/s,[0, 1],'a,b'")
    [2, None, '1 kbit/s', [0, 1], 'a,b']
    """
    items = [""]
    depth = 0
    for piece in _PIECES.findall(text):
        depth += (piece in ("[", "{")) - (piece in ("]", "}"))
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    if depth:
        raise InputError(f"--vary: the brackets in {text!r} do not match.")
    return [parse_value(item) for item in items if item.strip()]
