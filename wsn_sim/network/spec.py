"""All that a scenario says about its network."""

from collections.abc import Sequence
from dataclasses import dataclass

from wsn_sim.network.settings import EnergySettings, FaultSettings, NetworkSettings


@dataclass(frozen=True)
class NetworkSpec:
    """`epochs` counts the `warmup_epochs`, which run like any other but are left out of the totals."""

    network: NetworkSettings
    energy: EnergySettings
    faults: FaultSettings
    sensors: int
    sensor_names: Sequence[str] | None
    period_s: float
    deadline_s: float
    epochs: int
    warmup_epochs: int = 0
