"""What the engine needs to know about a scorer, and `@scorer` to say it about a function."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import update_wrapper
from typing import Any, ClassVar, overload

from evalbench._util.names import name_of
from evalbench.core.cases import Cases
from evalbench.core.results import ScorerInfo
from evalbench.core.scores import OWN_NAME, Scale
from evalbench.errors import UsageError

UNIT = Scale(range=(0.0, 1.0))


class Scorer:
    """The base of the built-in scorers, each a small dataclass whose `__call__` scores one trial."""

    scale = Scale()
    blocks = True
    """Whether a sync `__call__` may take long or call a model, and so needs a thread and a trace."""

    checks: str | None = None
    """What it looks at, for coverage. By default its parameters tell."""

    expected_tools: str | Sequence[str] = ()
    """The tools that it expects, or the column that lists them."""

    variants_read: Sequence[str] = ()
    """The variants whose trials it looks at, beside the one that it scores."""

    is_named = False
    """Whether the user chose its name."""

    subject: ClassVar[tuple[str, ...] | None] = None
    """The settings that say what it checks, where the others only say how. Scoring again with only the others changed
    replaces its column. By default, any change makes another scorer."""

    version = 1
    """Raised when the same settings start to give other scores, so that a comparison across that says so."""

    __call__: Callable[..., Any]

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def function(self) -> Callable[..., Any]:
        """What is called. Its parameters are filled by name."""
        return self.__call__

    @property
    def unwrapped(self) -> Any:
        """The built-in scorer or the user's function that is behind any `@scorer`."""
        return self

    @property
    def fields(self) -> Collection[str] | None:
        """The names to fill, for a scorer whose signature cannot list them."""
        return None

    @property
    def optional_fields(self) -> Collection[str]:
        """More names to fill beside `fields`, where the data has them."""
        return ()

    @property
    def scales(self) -> Mapping[str, Scale]:
        """The scale of each of its several scores, where they differ."""
        return {}

    @property
    def dimensions(self) -> Mapping[str, str]:
        """`checks` for each of its several scores."""
        return {} if self.checks is None else {OWN_NAME: self.checks}

    def scorers_read(self, earlier: Sequence[ScorerInfo]) -> list[str]:
        """If it asks for `scores`: those of the earlier scorers that it may look at."""
        return [scorer.name for scorer in earlier]

    def for_cases(self, cases: Cases) -> "Scorer":
        """The scorer to use on this data: a copy, if it must first see how the data is laid out."""
        return self

    def prepare(self) -> None:
        """Called before a run starts, to meet a missing key or a download early."""

    def __repr__(self) -> str:
        return self.spelt()

    def spelt(self, only: Collection[str] | None = None) -> str:
        """The call that makes it, with all of its settings or only some."""
        fields: tuple[Any, ...] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        given = [(field.name, getattr(self, field.name), field.default) for field in fields if field.repr]
        settings = (
            f"{name}={getattr(value, '__name__', None) or repr(value)}"
            for name, value, default in given
            if value is not default and value != default and (only is None or name in only)
        )
        return f"{type(self).__name__}({', '.join(settings)})"


class Declared(Scorer):
    """A user's function, or another scorer, with a name and a scale."""

    def __init__(self, wrapped: Callable[..., Any], name: str | None = None, scale: Scale | None = None) -> None:
        update_wrapper(self, wrapped, updated=())
        self.wrapped, self.is_named = wrapped, name is not None
        self._inner = wrapped if isinstance(wrapped, Scorer) else Scorer()
        self._name = name or (wrapped.name if isinstance(wrapped, Scorer) else name_of(wrapped, "score"))
        self.scale, self.blocks = scale or self._inner.scale, self._inner.blocks
        self.checks, self.expected_tools = self._inner.checks, self._inner.expected_tools

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.wrapped(*args, **kwargs)

    @property
    def name(self) -> str:
        return self._name

    @property
    def function(self) -> Callable[..., Any]:
        return self.wrapped.function if isinstance(self.wrapped, Scorer) else self.wrapped

    @property
    def unwrapped(self) -> Any:
        return self.wrapped.unwrapped if isinstance(self.wrapped, Scorer) else self.wrapped

    @property
    def fields(self) -> Collection[str] | None:
        return self._inner.fields

    @property
    def optional_fields(self) -> Collection[str]:
        return self._inner.optional_fields

    @property
    def scales(self) -> Mapping[str, Scale]:
        return self._inner.scales

    def scorers_read(self, earlier: Sequence[ScorerInfo]) -> list[str]:
        return self._inner.scorers_read(earlier)

    def for_cases(self, cases: Cases) -> Scorer:
        if (inner := self._inner.for_cases(cases)) is self._inner:
            return self
        fitted = copy.copy(self)
        fitted.wrapped = fitted._inner = inner
        return fitted

    def prepare(self) -> None:
        self._inner.prepare()

    def __repr__(self) -> str:
        return f"scorer({self.wrapped!r}, name={self.name!r})"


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
        before = wrapped.scale if isinstance(wrapped, Scorer) else Scale()
        scale = Scale(
            before.higher_is_better if higher_is_better is None else higher_is_better,
            before.range if range is None else (float(range[0]), float(range[1])),
        )
        return Declared(wrapped, name, scale)

    return declare if function is None else declare(function)
