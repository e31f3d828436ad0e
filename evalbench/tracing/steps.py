"""`step`: a span around your own code."""

import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, Self, TypeVar, cast

from evalbench._util.secrets import without_credentials
from evalbench._util.sizes import abridged
from evalbench._util.tracebacks import describe
from evalbench._util.values import Unsaved, printable, snapshot
from evalbench.core.spans import Span
from evalbench.errors import UsageError
from evalbench.tracing.trace import Place, current, here

Function = TypeVar("Function", bound=Callable[..., Any])

_LARGEST_VALUE = 2_000_000
_LONGEST_REPR = 2_000


class step:
    """Record a part of your task as a span. Steps, model calls and tool calls inside it nest under it.

        with eb.step("retrieve", input=question) as retrieval:
            retrieval.output = documents = search(question)

        @eb.step("rerank")
        async def rerank(documents): ...

    As a decorator, it records the function's arguments and what it returns or yields. An error is recorded and
    raised on. Steps show in each case's trace and in `exp.spans`, and a scorer gets them as `trace`. Outside a run
    nothing is recorded, so the code still works when you call it yourself. A value with more than about
    20,000 items or 2 million characters, such as an index, is recorded as a short description. Arguments, entries
    and fields that are named like credentials, such as `api_key` or `Authorization`, are recorded as `[redacted]`.

    Args:
        name: What the trace calls it.
        input: What it was given.
    """

    def __init__(self, name: str, input: Any = None) -> None:
        if not isinstance(name, str):
            raise UsageError('A step needs a name, as in @eb.step("retrieve").')
        self.name = name
        self.input = input
        self.output: Any = None
        self._span: Span | None = None
        self._outside: Place | None = None

    def __enter__(self) -> Self:
        self._begin()
        current.set(self._inside)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        current.set(self._outside)
        self._end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: Function) -> Function:
        def one(args: Any, kwargs: Any) -> step:
            return step(self.name, _arguments(function, args, kwargs) if self.input is None else self.input)

        def plain(*args: Any, **kwargs: Any) -> Any:
            with one(args, kwargs) as call:
                call.output = function(*args, **kwargs)
                return call.output

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with one(args, kwargs) as call:
                call.output = await function(*args, **kwargs)
                return call.output

        def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
            with one(args, kwargs) as call:
                call.output = []
                for piece in function(*args, **kwargs):
                    with call._yielding(piece):
                        yield piece

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            with one(args, kwargs) as call:
                call.output = []
                async for piece in function(*args, **kwargs):
                    with call._yielding(piece):
                        yield piece

        wrappers: dict[Callable[[Any], bool], Callable[..., Any]] = {
            inspect.iscoroutinefunction: coroutine,
            inspect.isgeneratorfunction: generator,
            inspect.isasyncgenfunction: async_generator,
        }
        wrapper = next((wrapper for fits, wrapper in wrappers.items() if fits(function)), plain)
        return cast(Function, wraps(function)(wrapper))

    def _begin(self) -> None:
        self._outside = self._inside = current.get()
        if (place := here()) is not None:
            span = Span("step", printable(self.name), start=time.time(), input=_recorded(self.input))
            self._span = span
            self._inside = Place(place.trace, place.trace.add(span).id)

    def _end(self, error: BaseException | None) -> None:
        if (span := self._span) is not None:
            span.output = _recorded(self.output)
            span.end = time.time()
            span.error = None if error is None or isinstance(error, GeneratorExit) else describe(error)

    @contextmanager
    def _yielding(self, piece: Any) -> Iterator[None]:
        """What the caller does between two pieces is no part of the step."""
        self.output.append(piece)
        inside = current.get()
        current.set(self._outside)
        try:
            yield
        finally:
            self._outside = current.get()
            current.set(inside)


def _recorded(value: Any) -> Any:
    try:
        return without_credentials(snapshot(abridged(value, _LARGEST_VALUE), _LONGEST_REPR))
    except Exception as error:  # Such as a dict that another thread is changing. The task must go on.
        return Unsaved(f"<{type(value).__name__}: {describe(error)}>")


def _arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any] | None:
    with suppress(TypeError, ValueError):  # The call itself will say what is wrong.
        bound = inspect.signature(function).bind(*args, **kwargs)
        kinds = {parameter.kind: name for name, parameter in bound.signature.parameters.items()}
        given = bound.arguments
        given |= given.pop(kinds.get(inspect.Parameter.VAR_KEYWORD, ""), {})
        return {name: value for name, value in given.items() if name not in ("self", "cls")}
    return None
