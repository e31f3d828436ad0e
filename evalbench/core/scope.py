"""The trial that the running code belongs to, found through a context variable."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from evalbench.core.clock import Clock
from evalbench.core.grades import read_score
from evalbench.core.results import Scale
from evalbench.core.trial import Grade, ModelCall, Score, ToolCall
from evalbench.core.values import plain

Role = Literal["task", "scorer"]


class ReplyCache(Protocol):
    def get(self, key: str) -> Any | None: ...
    def put(self, key: str, entry: Any) -> None: ...


@dataclass
class RunScope:
    """What the model calls of one run have in common. `shared` holds the calls and batches under way."""

    cache: ReplyCache | None = None
    stopping: bool = False
    shared: dict[Any, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Scope:
    """Collects what one call of a task or a scorer does.

    `sample` gives the repeat and the case's occurrence, which keep identical requests independent. `sent`
    lists the requests already made. `cut_short` says that the stopping run denied it a model call.
    """

    run: RunScope
    role: Role
    sample: Callable[[], tuple[int, int]]
    sent: list[str] = field(default_factory=list)
    clock: Clock = field(default_factory=Clock)
    calls: list[ModelCall] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    logged_outputs: dict[str, Any] = field(default_factory=dict)
    logged_scores: dict[str, Score] = field(default_factory=dict)
    on_timeout: list[Callable[[], object]] = field(default_factory=list)
    timed_out: bool = False
    cut_short: bool = False


current: ContextVar[Scope | None] = ContextVar("evalbench_scope", default=None)


def log_score(name: str, value: Grade | Score, reason: str | None = None) -> None:
    """Record a score from inside a task, such as `log_score("documents_found", len(documents))`.

    It becomes a score column like any other. Outside a run this does nothing, so the task still works
    when you call it yourself.
    """
    score = read_score(value, Scale())
    score.reason = reason or score.reason
    if (scope := current.get()) is not None:
        scope.logged_scores[str(name)] = score


def log_output(name: str, value: Any) -> None:
    """Keep an intermediate result from inside a task, such as `log_output("context", documents)`.

    It appears in `exp.df` as `output.<name>`, also when the task fails later on, and a scorer with a
    `logged` parameter gets all of them as a dict. Outside a run this does nothing.
    """
    if (scope := current.get()) is not None:
        scope.logged_outputs[str(name)] = plain(value)
