"""The trial that the running code belongs to, found through a context variable."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from evalbench._util.values import plain
from evalbench.tracing.budget import Budget
from evalbench.tracing.clock import Clock
from evalbench.types.results import Scale
from evalbench.types.scores import read_score
from evalbench.types.trial import ModelCall, Score, ScoreValue, ToolCall

Role = Literal["task", "scorer"]


class ReplyCache(Protocol):
    def get(self, key: str) -> Any | None: ...
    def put(self, key: str, entry: Any) -> None: ...


@dataclass
class RunScope:
    """What the model calls of one run have in common. `shared` holds the calls and batches under way.

    With `fresh_tasks`, as in a regression gate, only scorers use the cache.
    """

    cache: ReplyCache | None = None
    fresh_tasks: bool = False
    budget: Budget | None = None
    stop: Callable[[BaseException], None] = lambda reason: None
    stopping: bool = False
    shared: dict[Any, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Scope:
    """Collects what one call of a task or a scorer does.

    `sample` gives the repeat and the case's occurrence, which keep identical requests independent. `sent`
    lists the requests already made. `cut_short` says that the stopping run denied it a model call.
    `metered` is how much of its calls' cost the budget has already seen.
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
    metered: float = 0.0
    own_timeout: float | None = None
    timed_out: bool = False
    cut_short: bool = False
    # A test has no single return value: it may log its output, or only show it to `expect`.
    output: Any = None
    examined: Any = None
    judge_calls: list[ModelCall] = field(default_factory=list)

    @property
    def cache(self) -> ReplyCache | None:
        return None if self.run.fresh_tasks and self.role == "task" else self.run.cache


current: ContextVar[Scope | None] = ContextVar("evalbench_scope", default=None)


def log_score(
    name: str, value: ScoreValue | Score, reason: str | None = None, *, higher_is_better: bool = True
) -> None:
    """Record a score from inside a task, such as `log_score("documents_found", len(documents))`.

    It becomes a score column like any other. Outside a run this does nothing, so the task still works
    when you call it yourself.
    """
    score = read_score(value, Scale())
    score.reason = reason or score.reason
    if not higher_is_better:
        score.higher_is_better = False
    if (scope := current.get()) is not None:
        scope.logged_scores[str(name)] = score


_UNNAMED: Any = object()


def log_output(name: Any, value: Any = _UNNAMED) -> None:
    """Keep an intermediate result from inside a task, such as `log_output("context", documents)`.

    It appears in `exp.df` as `output.<name>`, also when the task fails later on, and a scorer with a
    `logged` parameter gets all of them as a dict. With no name, `log_output(answer)` sets the output itself,
    for a test or a task that returns nothing. Outside a run this does nothing.
    """
    if (scope := current.get()) is None:
        return
    if value is _UNNAMED:
        scope.output = name
    else:
        scope.logged_outputs[str(name)] = plain(value)
