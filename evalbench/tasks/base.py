"""What the engine needs from a task that is not a plain function."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from evalbench.core.cases import Cases


class Task(ABC):
    replays = False
    """Whether the outputs were made elsewhere: its variables are then no inputs, and it has no latency."""
    finds_input = False
    """Whether its variable `input` stands for the case's main input column."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The variant's name when the task is given without one."""

    @property
    @abstractmethod
    def variables(self) -> Collection[str]:
        """The names to fill from each case."""

    @property
    @abstractmethod
    def source(self) -> str:
        """The task as text, to show and to compare with other variants."""

    @property
    def parameters(self) -> dict[str, Any]:
        """Its settings, without secrets."""
        return {}

    @property
    def route(self) -> object:
        """Its address and headers, which are never saved. A resume notices when they change."""
        return None

    @property
    def code(self) -> Any:
        """Any functions of the user's that it calls, so that a resume notices when they change."""
        return None

    def prepare(self, cases: Cases) -> None:  # noqa: B027
        """Called before a run starts, to meet a mistake, a missing key or a download early."""

    @abstractmethod
    async def run(self, /, **values: Any) -> Any: ...
