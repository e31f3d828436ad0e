"""What a local model needs from the library that runs it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from evalbench.models.local.settings import SamplingSettings
from evalbench.models.protocols.base import Body


class Generated(NamedTuple):
    text: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int


class Engine(Protocol):
    def generate(
        self, messages: list[Body], settings: SamplingSettings, check_cancelled: Callable[[], None]
    ) -> Generated:
        """One call at a time. `check_cancelled` raises once nobody waits for the reply, so it is called often."""
