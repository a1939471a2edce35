"""What the loader of each kind of model is given."""

from typing import NamedTuple

from wsn_sim.models.checks import Arrays
from wsn_sim.models.settings import ModelSettings


class Source(NamedTuple):
    settings: ModelSettings
    arrays: Arrays  # from the model's file or generator, with those typed in the scenario on top
    recorded: Arrays | None  # the observations to replay
    fingerprint: str
