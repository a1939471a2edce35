"""Finding a node by the name of its device."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from wsn_sim.errors import InputError, suggestion
from wsn_sim.server import NetworkDesign


class Names:
    def __init__(self, agreed: NetworkDesign, devices: Mapping[str, str]) -> None:
        """`devices` gives the node for any device that is not named after it."""
        sending = np.flatnonzero(agreed.design.every).tolist()
        sensors = {agreed.node_names[sensor]: sensor for sensor in sending}
        for node in devices.values():
            if node not in sensors:
                raise InputError(
                    f"{node!r} is not a node that sends in this design.{suggestion(node, sensors)}"
                )
        self._exact = sensors | {device: sensors[node] for device, node in devices.items()}
        uses = Counter(map(_as_id, sensors))
        self._by_id = {_as_id(name): sensor for name, sensor in sensors.items() if uses[_as_id(name)] == 1}

    def sensor_of(self, device: str) -> int | None:
        sensor = self._exact.get(device)
        return self._by_id.get(_as_id(device)) if sensor is None else sensor


def _as_id(name: str) -> str:
    """The Things Stack's ids have only lower-case letters, digits and hyphens.

    >>> _as_id("Living_Room 2 ")
    'living-room-2'
    """
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")
