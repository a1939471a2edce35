"""From a request to a design, for a model of any kind."""

from collections.abc import Callable

from wsn_sim.cache import cached
from wsn_sim.encoders.design_log import design_log
from wsn_sim.encoders.discrete import design_discrete
from wsn_sim.encoders.linear.design import design_linear
from wsn_sim.encoders.plugin import faults_reported
from wsn_sim.encoders.request import Request
from wsn_sim.encoders.scheme import Design
from wsn_sim.encoders.store import stored
from wsn_sim.encoders.table_room import design_within_caps
from wsn_sim.models.hidden_linear import LinearSensorBank
from wsn_sim.models.hidden_log import LogSensors
from wsn_sim.models.sensors import SensorBank

#: Who designs for each kind of sensors.
DESIGNERS: dict[type, Callable[[Request], Design]] = {
    SensorBank: design_discrete,
    LinearSensorBank: design_linear,
    LogSensors: design_log,
}


def design_schemes(request: Request) -> Design:
    def compute() -> Design:
        with faults_reported(request.settings):
            return design_within_caps(request, DESIGNERS[type(request.model.sensors)])

    # A user's code or file may change under the same name.
    if not request.settings.is_built_in or request.settings.projection is not None:
        return compute()
    return cached("design", request.key, lambda: stored(request.key, compute))
