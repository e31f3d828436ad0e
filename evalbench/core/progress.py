"""What the engine reports while it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from evalbench.core.cases import Cases
from evalbench.core.results import State
from evalbench.core.trial import Trial


class FailedTrial(NamedTuple):
    """A trial that ended in an error, or did badly on the primary score."""

    trial: Trial
    cases: Cases


@dataclass(frozen=True)
class Progress:
    """A moment in a run. The counts leave out work that an earlier run did."""

    name: str
    state: State
    done: int
    total: int
    seconds: float
    errors: int = 0
    last_error: str | None = None
    failures: Sequence[FailedTrial] = ()
    """The latest few, newest first."""
    new_calls: int = 0
    cached_calls: int = 0
    spent: float | None = 0.0
    means: dict[str, dict[str, float]] = field(default_factory=dict)
    retrying: str | None = None
    """Why a model call is being tried again."""
    waiting_for: str | None = None
    """What is happening to the run's batches."""
    estimated_calls: int = 0
    """The new calls that were cut off, for which `spent` has an estimate."""
    unit: str = "trials"
    pace: float | None = None
    """Trials a second, of late. By default it is the average so far."""

    @property
    def seconds_left(self) -> float | None:
        pace = self.done / (self.seconds or 1) if self.pace is None else self.pace
        return (self.total - self.done) / pace if pace else None


class ProgressListener(Protocol):
    def update(self, progress: Progress) -> None:
        """Called many times a second. The last call has a state other than "running"."""

    def notice(self, message: str) -> None:
        """Something the user should read even with progress turned off."""
