"""SimPy nodes, radios, routes and batteries. Moves bit strings, and knows nothing of what they mean.

A network comes to be in three steps:

1. `place_network` places and routes the nodes, which gives a `Topology`.
2. `plan_network` times it for some `Traffic` and fixes the format of its frames, which gives a `NetworkPlan`.
3. `Network` runs the plan: records go in, and their fates and the sink's frames come out.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsn_sim.network.settings import EnergySettings, FaultSettings, NetworkSettings

if TYPE_CHECKING:
    from wsn_sim.network.capacity import frame_message_bits as frame_message_bits
    from wsn_sim.network.capacity import largest_message_bits as largest_message_bits
    from wsn_sim.network.capacity import transit_s as transit_s
    from wsn_sim.network.deployment import Deployment as Deployment
    from wsn_sim.network.deployment import deploy as deploy
    from wsn_sim.network.fates import DELIVERED as DELIVERED
    from wsn_sim.network.fates import FATES as FATES
    from wsn_sim.network.fates import PENDING as PENDING
    from wsn_sim.network.fates import UNSAMPLED as UNSAMPLED
    from wsn_sim.network.fates import Fates as Fates
    from wsn_sim.network.network import Network as Network
    from wsn_sim.network.plan import NetworkPlan as NetworkPlan
    from wsn_sim.network.plan import plan_network as plan_network
    from wsn_sim.network.spec import NetworkSpec as NetworkSpec
    from wsn_sim.network.topology import Topology as Topology
    from wsn_sim.network.topology import place_network as place_network
    from wsn_sim.network.totals import Totals as Totals
    from wsn_sim.network.traffic import Traffic as Traffic

__all__ = ["EnergySettings", "FaultSettings", "NetworkSettings"]

# Loaded on first use, so that reading a scenario does not wait for NumPy and SimPy.
_LAZY = {
    "capacity": ("frame_message_bits", "largest_message_bits", "transit_s"),
    "deployment": ("Deployment", "deploy"),
    "fates": ("DELIVERED", "FATES", "PENDING", "UNSAMPLED", "Fates"),
    "network": ("Network",),
    "plan": ("NetworkPlan", "plan_network"),
    "spec": ("NetworkSpec",),
    "topology": ("Topology", "place_network"),
    "totals": ("Totals",),
    "traffic": ("Traffic",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
