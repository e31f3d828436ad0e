"""Outputs that were made elsewhere."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from evalbench.data.cases import RECORDED_ERROR
from evalbench.errors import AgentError
from evalbench.tasks.base import Task


@dataclass(frozen=True)
class recorded(Task):
    """A task whose output is a column of the data, to score logs or another tool's results.

        eb.run(data, {"old": eb.recorded("v1"), "new": eb.recorded("v2")}, [eb.scorers.exact()])

    The column is not part of a case's id, so experiments on different outputs still pair up.
    """

    column: str
    replays = True

    @property
    def name(self) -> str:
        return str(self.column)

    @property
    def variables(self) -> Collection[str]:
        return [self.name]

    @property
    def source(self) -> str:
        return f"recorded({self.name!r})"

    async def run(self, /, **values: Any) -> Any:
        if self.name == "output" and values.get(RECORDED_ERROR):
            raise AgentError(values[RECORDED_ERROR])
        return values[self.name]
