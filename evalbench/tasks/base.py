"""What the engine needs from a task that is not a plain function."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from evalbench._util.background import run_loop
from evalbench.core.cases import Cases
from evalbench.errors import UsageError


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

    def fitted_to(self, cases: Cases) -> "Task":
        """The task to bind and call, for one whose variables depend on the data's columns."""
        return self

    def prepare(self, cases: Cases) -> None:  # noqa: B027
        """Called before a run starts, to meet a mistake, a missing key or a download early."""

    @abstractmethod
    async def run(self, /, **values: Any) -> Any:
        """Its output for these values of its variables. This is how an async function calls it."""

    def __call__(self, /, **values: Any) -> Any:
        """Its output for these values of its variables. In a trial, its calls and steps are recorded there."""
        if missing := [name for name in self.variables if name not in values]:
            raise UsageError(f"The task {self.name!r} needs a value for {', '.join(missing)}.")
        if run_loop.is_current:
            raise UsageError("An async function would block on this call. Write `await task.run(...)` in its place.")
        output = run_loop.submit(self.run(**values))
        try:
            return output.result()
        finally:
            output.cancel()
