"""Replies that arrive after their run has stopped, in a run without a cache."""

from typing import Any

from evalbench.tracing.context import RunContext

_waiting: dict[tuple[str, str], Any] = {}


class LateReplies:
    """Stands in for the cache, so that a resume in this process does not pay again for calls that were under way.

    Each reply is handed out once, to the same variant or scorer of the same experiment.
    """

    def __init__(self, run: RunContext, caller: str) -> None:
        self.location = f"{run.experiment}:{caller}"
        self._run = run

    def key_for(self, request: str, case: str) -> str:
        return f"{request}:{case}"

    def get(self, key: str) -> Any | None:
        return _waiting.pop((self.location, key), None)

    def put(self, key: str, entry: Any, case: str | None = None) -> None:
        if self._run.stopping:
            _waiting[self.location, key] = entry
