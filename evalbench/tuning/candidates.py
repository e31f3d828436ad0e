"""All that the search and the final check know of what is being tuned."""

from collections.abc import Collection
from typing import Any, Protocol, TypeVar

from evalbench.core.cases import Cases


class Candidate(Protocol):
    """One version of the thing that is tuned."""

    @property
    def name(self) -> str:
        """The kind of change that made it."""

    @property
    def reason(self) -> str:
        """What that change was."""

    @property
    def task(self) -> Any:
        """What to run as its variant."""

    @property
    def reads(self) -> Collection[str]:
        """The columns that the task reads. Cases that are equal in those are duplicates."""

    @property
    def picks_cases(self) -> bool:
        """Whether the change was to show some cases, which were picked by its predecessor's results."""

    def shows(self, cases: Cases) -> set[int]:
        """The positions of the cases that it was made from, or quotes. Its scores on those would prove nothing."""


C = TypeVar("C", bound=Candidate)
