"""Builds and runs ns3_star.cc, the peer of our 802.15.4 star."""

import csv
import os
import subprocess
import sys
from pathlib import Path

from tests.network_rig import NS3_RECEIVER

#: The settings that make our star the same as that one.
STAR = {"radio": "ieee802154", "header_bytes": 0, **NS3_RECEIVER}
_SOURCE = Path(__file__).with_name("ns3_star.cc")
_LIBRARIES = ["-lns3-core", "-lns3-network", "-lns3-mobility", "-lns3-lr-wpan"]


def ns3_program() -> str | None:
    """The one that WSN_SIM_NS3_STAR names, or else one built now. None if ns-3 is not installed."""
    if named := os.environ.get("WSN_SIM_NS3_STAR"):
        return named
    program = _SOURCE.parent.parent / "build" / "ns3_star"
    program.parent.mkdir(exist_ok=True)
    try:
        subprocess.run(["g++", "-O2", "-std=c++17", _SOURCE, "-o", program, *_LIBRARIES], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"{error}\nns-3 is left out. docs/radios.md says how to install it.", file=sys.stderr)
        return None
    return str(program)


def ns3_star(program: str, nodes: int, epochs: int, period_s: float, **options: float) -> dict[str, str]:
    given = {"header": 1, "mode": "sync", "nodes": nodes, "period": period_s, "sim": epochs * period_s}
    command = [program, *(f"--{key}={value}" for key, value in (given | options).items())]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return next(csv.DictReader(output.splitlines()))
