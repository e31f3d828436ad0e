"""Jinja templates for prompts: sandboxed, strict, and with JSON in place of Python's repr."""

import json
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta
from jinja2.sandbox import SandboxedEnvironment

from evalbench._util.values import as_text, jsonable, require_text, shorten
from evalbench.errors import UsageError

_WHERE = "The prompt"


class _Environment(SandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # `order.items` means the order's items, not the method of the dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _show(value: Any) -> str:
    if isinstance(value, float | Undefined):
        return str(value)
    return as_text(require_text(value, _WHERE))


class _JsonDict(dict[Any, Any]):
    __str__ = _show


class _JsonList(list[Any]):
    __str__ = _show


def _reading_as_json(value: Any) -> Any:
    """Filters and `~` call `str` on a value before `finalize` sees it."""
    if isinstance(value, bytes):
        require_text(value, _WHERE)
    if isinstance(value, dict):
        return _JsonDict({key: _reading_as_json(item) for key, item in value.items()})
    return _JsonList(map(_reading_as_json, value)) if isinstance(value, list) else value


def _to_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own is for HTML: it sorts keys and escapes <, > and '."""
    return json.dumps(jsonable(require_text(value, _WHERE)), ensure_ascii=False, indent=indent)


_environment = _Environment(undefined=StrictUndefined, finalize=_show, keep_trailing_newline=True)
_environment.filters["tojson"] = _to_json
# Jinja's other globals would stand in for a column of the same name, such as `namespace`.
_environment.globals = {"range": _environment.globals["range"]}


class Template:
    """Text, or lists and dicts with text anywhere inside them. Values put in are never expanded again."""

    def __init__(self, source: Any) -> None:
        self.variables: set[str] = set()
        self._compiled = self._compile(source)

    def render(self, values: Mapping[str, Any]) -> Any:
        return _render(self._compiled, {name: _reading_as_json(value) for name, value in values.items()})

    def _compile(self, source: Any) -> Any:
        if isinstance(source, dict):
            return {key: self._compile(part) for key, part in source.items()}
        if isinstance(source, list):
            return [self._compile(part) for part in source]
        if not isinstance(source, str) or "{" not in source:
            return source
        try:
            self.variables |= meta.find_undeclared_variables(_environment.parse(source))
            return _environment.from_string(source)
        except TemplateSyntaxError as error:
            line = source.split("\n")[error.lineno - 1]
            reason = str(error.message).rstrip(".")
            raise UsageError(
                f"The prompt is not a valid template: {reason}, in {shorten(line, 120)!r}. A variable is "
                "written {{ name }}, with underscores for spaces. To keep {{, {% or {# as text, put it between "
                "{% raw %} and {% endraw %}."
            ) from None


def _render(compiled: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(compiled, dict):
        return {key: _render(part, values) for key, part in compiled.items()}
    if isinstance(compiled, list):
        return [_render(part, values) for part in compiled]
    return compiled.render(values) if isinstance(compiled, jinja2.Template) else compiled
