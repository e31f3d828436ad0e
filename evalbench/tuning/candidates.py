"""All that the search, the final check and the result know of what is being tuned."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from evalbench.core.cases import Cases


class Terms(NamedTuple):
    """How messages name what is tuned, the result's attribute that holds it, and what it is tried on."""

    subject: str
    attribute: str
    unit: str = "case"
    cluster: str = "cluster"
    way_on: str = "call improve again with resume=True"
    fits_findings: bool = True  # They speak of cases, outputs and expected answers.


PROMPT_TERMS = Terms("prompt", ".prompt")


class Candidate(Protocol):
    """One version of the thing that is tuned."""

    @property
    def terms(self) -> Terms: ...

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
    def result(self) -> Any:
        """What the user gets if it wins."""

    @property
    def texts(self) -> Mapping[str, str]:
        """Each of its parts as text, by name, to show what changed."""

    @property
    def reads(self) -> Collection[str]:
        """The columns that the task reads. Cases that are equal in those are duplicates."""

    @property
    def picks_cases(self) -> bool:
        """Whether the change was to show some cases, which were picked by its predecessor's results."""

    def shows(self, cases: Cases) -> set[int]:
        """The positions of the cases that it was made from, or quotes. Its scores on those would prove nothing."""

    def code(self, *, shows_address: bool) -> str:
        """Statements that make the `result`, for a module that imports evalbench as `eb`."""


C = TypeVar("C", bound=Candidate)
