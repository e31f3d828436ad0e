"""What both batch APIs can do."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from evalbench.errors import ModelError, Unavailable
from evalbench.models.backend import Call
from evalbench.models.protocols.base import Body


class Line(NamedTuple):
    """One request, as JSON. Only lines of one `group` can be in the same job."""

    body: str
    group: str = ""


class QueueFull(ModelError):
    """The account may not queue so many tokens at once. Nothing ran."""


class BatchApi(ABC):
    """A job has a `token` of ours, and its lines have the ids from `line_id`. Nothing here is tried twice."""

    most_lines: int
    most_bytes: int
    keeps_token: bool
    """Whether a job shows its token before it has ended, so that `find` finds no other."""

    @abstractmethod
    async def encode(self, call: Call) -> Line: ...

    @abstractmethod
    async def submit(self, token: str, lines: Sequence[Line]) -> str:
        """Returns the job's id."""

    @abstractmethod
    async def find(self, token: str, size: int, since: float) -> list[str]:
        """The ids of the jobs that may be the one with this token, whose submission was never answered."""

    @abstractmethod
    async def has_ended(self, job: str) -> bool: ...

    @abstractmethod
    async def results(self, job: str, calls: Mapping[str, Call]) -> dict[str, Body | ModelError]:
        """By line id, for those of `calls` that the job has a result for."""

    @abstractmethod
    async def cancel(self, job: str) -> None: ...


def line_id(token: str, position: int) -> str:
    return f"{token}-{position}"


def result_lines(job: str, text: str) -> list[Body]:
    """A damaged line is left out. If all are, this is not the provider's file but, say, a network's login page."""
    lines = []
    for row in text.split("\n"):
        with suppress(ValueError):
            lines.append(json.loads(row))
    lines = [line for line in lines if isinstance(line, dict) and isinstance(line.get("custom_id"), str)]
    if text.strip() and not lines:
        raise Unavailable(f"The results of batch {job} cannot be read.")
    return lines
