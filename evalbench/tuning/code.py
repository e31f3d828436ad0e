"""Prompts and judges as Python code to copy, with a placeholder wherever a key was."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any
from urllib.parse import urlsplit

from evalbench._util.media import Media
from evalbench._util.names import name_of
from evalbench._util.secrets import HIDDEN, redact, shown_settings
from evalbench._util.values import jsonable, plain
from evalbench.models.model import Model
from evalbench.scorers.judges.judge import judge
from evalbench.scorers.judges.questions import Question
from evalbench.tasks.prompt import Prompt

KEY = "<your key>"
_WIDTH = 100
_INDENT = "    "


class _Code(str):
    """Text that is code already."""


def prompt_code(prompt: Prompt, *, shows_address: bool = True) -> str:
    """A statement that sets `prompt`. It refers to a pydantic schema and to tools by their names."""
    return f"prompt = {_prompt(prompt, shows_address, 0)}"


def values_code(values: Mapping[str, str | Prompt], *, shows_address: bool) -> str:
    """A statement that sets `values`."""
    literals = {
        name: _prompt(value, shows_address, 1) if isinstance(value, Prompt) else value for name, value in values.items()
    }
    return f"values = {_literal(literals, 0)}"


def judge_code(scorer: judge, *, shows_address: bool) -> str:
    """A statement that sets `judge`. It refers to a subclass of the user's by its name."""
    positional, named = scorer.arguments
    named = {name: value for name, value in named.items() if value not in (None, "", (), []) or name in scorer.params}
    named |= {"model": _model(scorer.model, shows_address, 1)} | shown_settings(jsonable(plain(scorer.params)))
    given = [*(("", value) for value in positional), *((f"{name}=", value) for name, value in named.items())]
    return f"judge = {_enclosed(f'{_class_name(scorer)}(', given, ')', 0)}"


def _class_name(value: object) -> str:
    kind = type(value)
    return f"eb.scorers.{kind.__name__}" if kind.__module__.startswith("evalbench.") else kind.__name__


def _prompt(prompt: Prompt, shows_address: bool, depth: int) -> str:
    named: dict[str, Any] = {"model": _model(prompt.model, shows_address, depth + 1), "system": prompt.system or None}
    named |= shown_settings(jsonable(plain(prompt.params)))
    named["schema"] = _by_name(prompt.schema)
    if prompt.tools:
        named |= {"tools": [*map(_by_name, prompt.tools)], "max_steps": prompt.max_steps}
    given = [(f"{name}=", value) for name, value in named.items() if value is not None]
    return _Code(_enclosed("eb.Prompt(", [("", plain(prompt.template)), *given], ")", depth))


def _model(model: Model, shows_address: bool, depth: int) -> str:
    changed = {one.name: value for one in fields(model)[1:] if (value := getattr(model, one.name)) != one.default}
    settings = shown_settings({name: value for name, value in changed.items() if value != {}})
    if model.base_url and not shows_address:
        settings["base_url"] = "<your address>"
    elif model.base_url:
        parts = urlsplit(str(model.base_url))
        address = model.describe()["base_url"]
        address = address.replace("://", f"://<your user>:{KEY}@", 1) if parts.password else address
        settings["base_url"] = f"{address}?<your query>" if parts.query else address
    given = [("", model.name), *((f"{name}=", value) for name, value in settings.items())]
    return _Code(_enclosed("eb.Model(", given, ")", depth)) if settings else model.name


def _by_name(value: Any) -> Any:
    return plain(value) if value is None or isinstance(value, Mapping) else _Code(name_of(value, "tool"))


def _literal(value: Any, depth: int) -> str:
    match value:
        case _Code():
            return value
        case Media():
            return f"eb.Media({value.url or f'<the path of your {value.kind}>'!r})"
        case Question():
            settings = [(f"{one.name}=", getattr(value, one.name)) for one in fields(value)]
            return _enclosed(f"{_class_name(value)}(", settings, ")", depth)
        case dict():
            return _enclosed("{", [(f"{key!r}: ", item) for key, item in value.items()], "}", depth)
        case list():
            return _enclosed("[", [("", item) for item in value], "]", depth)
        case str():
            text = redact(value).replace(HIDDEN, KEY)
            lines = text.splitlines(keepends=True) if len(text) > _WIDTH else [text]
            return f"\n{_INDENT * depth}".join(map(repr, lines))
    return repr(value)


def _enclosed(opening: str, items: list[tuple[str, Any]], closing: str, depth: int) -> str:
    """On one line if that fits, and otherwise with a line for each item."""
    parts = [label + _literal(value, depth + 1) for label, value in items]
    line = opening + ", ".join(parts) + closing
    if "\n" not in line and len(_INDENT * depth + line) <= _WIDTH:
        return line
    return "".join([opening, *(f"\n{_INDENT * (depth + 1)}{part}," for part in parts), "\n", _INDENT * depth, closing])
