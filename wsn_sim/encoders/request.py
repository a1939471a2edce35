"""What is asked of a designer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wsn_sim.encoders.settings import EncoderSettings
from wsn_sim.models.model import Model


@dataclass(frozen=True, eq=False)
class Request:
    model: Model[Any, Any]
    target: str
    epochs: int
    settings: EncoderSettings
    #: Whether relays add messages. Every sensor must then get the same H and levels.
    summing: bool = False
    on_progress: Callable[[float], None] = lambda share: None

    @property
    def run_key(self) -> str:
        """Names what is being tracked, for the cache."""
        return f"{self.model.fingerprint} {self.target} {self.epochs}"

    @property
    def key(self) -> str:
        """Names everything that the design depends on."""
        return f"{self.run_key} {self.summing} {self.settings.model_dump_json()}"
