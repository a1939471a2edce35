"""`encoder.max_table_bytes` covers all of a node's constants, so a scheme's own tables get less.

Firmware also holds records that point to those tables, and a fitted model's bins. The sizes here are upper
bounds on what exporting/programs.py writes, whichever scheme is chosen.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from wsn_sim.arrays import Ints
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Design
from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.errors import InputError
from wsn_sim.models.sensors import DiscreteModel, SensorBank

_NODE_BYTES = 240
_SLOT_BYTES = 20
_STATE_BYTES = 4  # `triggered` has a record for each axis, and fewer axes than states
_FITTED_SLOT_BYTES = 32  # it may list a reading twice
_FITTED_SYMBOL_BYTES = 6  # a bin's threshold, and its code in such a list


def _symbol_record_bytes(model: DiscreteModel) -> Ints:
    """For each sensor (K,)."""
    alphabets = model.sensors.alphabets
    slot_bytes = np.full(alphabets.shape, _SLOT_BYTES)
    if model.training is not None:
        slot_bytes += _FITTED_SLOT_BYTES + _FITTED_SYMBOL_BYTES * alphabets
    return _NODE_BYTES + _STATE_BYTES * model.hidden.states + (slot_bytes * (alphabets > 0)).sum(axis=1)


#: Other kinds of sensors have schemes that count all of their constants.
_RECORD_BYTES: dict[type, Callable[[Any], Ints]] = {SensorBank: _symbol_record_bytes}


def design_within_caps(request: Request, designer: Callable[[Request], Design]) -> Design:
    """A designer that cannot fit gives the smallest scheme that it has, so the size named here would do."""
    lowered = _less_records(request)
    design = designer(replace(request, sensor_settings=lowered))
    too_large = [
        ((scheme.cost.table_bytes or 0) + cap - (left.max_table_bytes or 0), scheme.name, cap)
        for scheme, asked, left in zip(design.schemes, request.sensor_settings, lowered, strict=True)
        if (cap := asked.max_table_bytes) and not asked.off and not scheme.fits(left.max_table_bytes)
    ]
    if too_large:
        needed, name, cap = max(too_large)
        raise InputError(
            f"encoder.max_table_bytes is {cap}, and {name} needs {needed} bytes of tables here. "
            "Raise it, or use plain `raw`, which needs the fewest."
        )
    return design


def _less_records(request: Request) -> tuple[EncoderSettings, ...]:
    """Each sensor's settings, with the cap that is left for its scheme. Those that were shared still are."""
    measure = _RECORD_BYTES.get(type(request.model.sensors))
    if measure is None:
        return request.sensor_settings
    needed = measure(request.model)
    lowered = {}
    for number in np.argsort(-needed).tolist():
        settings = request.sensor_settings[number]
        if id(settings) not in lowered and settings.max_table_bytes is not None:
            left = settings.max_table_bytes - int(needed[number])
            lowered[id(settings)] = settings.model_copy(update={"max_table_bytes": left})
    return tuple(lowered.get(id(settings), settings) for settings in request.sensor_settings)
