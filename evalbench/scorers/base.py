"""A scorer is a call and a description. `@scorer` makes one from a function."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import update_wrapper
from typing import Any, overload

from evalbench._util.names import name_of
from evalbench.core.cases import Cases
from evalbench.core.scores import Scale
from evalbench.errors import UsageError

UNIT = Scale(range=(0.0, 1.0))


@dataclass(frozen=True)
class ScorerDescription:
    """All that a run needs to know about a scorer, for one data set.

    Attributes:
        unwrapped: The built-in scorer or the user's function behind any `@scorer`. It decides the saved identity.
        function: What is called for each trial. Its parameters are filled by name.
        scales: The scale of each of its several scores, where they differ.
        is_named: Whether the user chose its name.
        required, optional: The names to fill, if the function's signature cannot list them.
        blocks: Whether a sync function may take long or call a model, and so needs a thread and a trace.
        prepare: Called before a run starts, to meet a missing key or a download early.
        checks: What its scores look at, for coverage: one word for all, or one for each. By default its parameters
            tell.
        tools: The tools that it expects, or the column that lists them.
        variants: The variants whose trials it looks at, beside the one that it scores.
        scores: The earlier scores that it looks at, if it asks for `scores`. By default, all.
        subjects: What it checks, spelt without the settings that only say how. It replaces the column of a scorer
            whose first subject is among these. With none, any change makes another scorer.
    """

    name: str
    unwrapped: Any
    function: Callable[..., Any]
    scale: Scale
    scales: Mapping[str, Scale] = field(default_factory=dict)
    is_named: bool = False
    required: Sequence[str] | None = None
    optional: Sequence[str] = ()
    blocks: bool = True
    prepare: Callable[[], object] = lambda: None
    checks: str | Mapping[str, str] | None = None
    tools: str | Sequence[str] = ()
    variants: Sequence[str] = ()
    scores: Collection[str] | None = None
    subjects: Sequence[str] = ()


class Scorer:
    """The base of the built-in scorers, each a small dataclass whose `__call__` scores one trial.

    Attributes:
        scale: The direction and range of its scores.
        version: Raised when the same settings start to give other scores, so that a comparison across that says so.
    """

    scale = Scale()
    version = 1

    __call__: Callable[..., Any]

    @property
    def name(self) -> str:
        return type(self).__name__

    def describe(self, cases: Cases) -> ScorerDescription:
        """How to run it on this data. Raises `UsageError` if the data does not suit it."""
        return ScorerDescription(self.name, self, self.__call__, self.scale)

    def __repr__(self) -> str:
        return spelt(self)


def spelt(scorer: Scorer, only: Collection[str] | None = None) -> str:
    """The call that makes a scorer, with all of its settings or only some."""
    settings = []
    fields: tuple[Any, ...] = dataclasses.fields(scorer) if dataclasses.is_dataclass(scorer) else ()
    for setting in fields:
        if not setting.repr or (only is not None and setting.name not in only):
            continue
        value = getattr(scorer, setting.name)
        if value is not setting.default and value != setting.default:
            settings.append(f"{setting.name}={getattr(value, '__name__', None) or repr(value)}")
    return f"{type(scorer).__name__}({', '.join(settings)})"


class Declared(Scorer):
    """A user's function, or another scorer, with a name and a scale."""

    def __init__(self, wrapped: Callable[..., Any], name: str | None = None, scale: Scale | None = None) -> None:
        update_wrapper(self, wrapped, updated=())
        self.wrapped = wrapped
        self.scale = scale or _scale_of(wrapped)
        self._chosen_name = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.wrapped(*args, **kwargs)

    @property
    def name(self) -> str:
        wrapped = self.wrapped
        return self._chosen_name or (wrapped.name if isinstance(wrapped, Scorer) else name_of(wrapped, "score"))

    def describe(self, cases: Cases) -> ScorerDescription:
        is_named = self._chosen_name is not None
        if isinstance(self.wrapped, Scorer):
            return replace(self.wrapped.describe(cases), name=self.name, scale=self.scale, is_named=is_named)
        return ScorerDescription(self.name, self.wrapped, self.wrapped, self.scale, is_named=is_named)

    def __repr__(self) -> str:
        return f"scorer({self.wrapped!r}, name={self.name!r})"


def _scale_of(given: Callable[..., Any]) -> Scale:
    return given.scale if isinstance(given, Scorer) else Scale()


@overload
def scorer(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = ...,
    higher_is_better: bool | None = ...,
    range: tuple[float, float] | None = ...,
) -> Scorer: ...
@overload
def scorer(
    *, name: str | None = ..., higher_is_better: bool | None = ..., range: tuple[float, float] | None = ...
) -> Callable[[Callable[..., Any]], Scorer]: ...
def scorer(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    higher_is_better: bool | None = None,
    range: tuple[float, float] | None = None,
) -> Any:
    """Give your own scorer a name, a direction and a range. A plain function works without this.

        @eb.scorer(higher_is_better=False, range=(0, 5))
        def apologies(output):
            return min(output.lower().count("sorry"), 5)

    Args:
        name: The score's column. By default, the function's name.
        higher_is_better: Pass `False` for distances and counts of mistakes.
        range: The lowest and highest possible score. A failed trial gets the worse end, and a score outside the range
            is a scorer error.
    """
    if range is not None and not (len(range) == 2 and range[0] < range[1]):
        raise UsageError(f"range is (lowest, highest), not {range!r}.")

    def declare(wrapped: Callable[..., Any]) -> Scorer:
        if not callable(wrapped):
            raise UsageError(f"scorer takes a function. To name one, write @scorer(name={wrapped!r}).")
        before = _scale_of(wrapped)
        scale = Scale(
            before.higher_is_better if higher_is_better is None else higher_is_better,
            before.range if range is None else (float(range[0]), float(range[1])),
        )
        return Declared(wrapped, name, scale)

    return declare if function is None else declare(function)
