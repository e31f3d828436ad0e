"""A prompt as Python code to copy, with a placeholder wherever a key was."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any
from urllib.parse import urlsplit

from evalbench._util.media import Media
from evalbench._util.names import name_of
from evalbench._util.secrets import HIDDEN, redact, shown_settings
from evalbench._util.values import jsonable, plain
from evalbench.models.model import Model
from evalbench.tasks.prompt import Prompt

KEY = "<your key>"
_WIDTH = 100
_INDENT = "    "


class _Code(str):
    """Text that is code already."""


def prompt_code(prompt: Prompt, *, shows_address: bool = True) -> str:
    """A statement that sets `prompt`. It refers to a pydantic schema and to tools by their names."""
    named: dict[str, Any] = {"model": _model(prompt.model, shows_address), "system": prompt.system or None}
    named |= shown_settings(jsonable(plain(prompt.params)))
    named["schema"] = _by_name(prompt.schema)
    if prompt.tools:
        named |= {"tools": [*map(_by_name, prompt.tools)], "max_steps": prompt.max_steps}
    given = [(f"{name}=", value) for name, value in named.items() if value is not None]
    return f"prompt = {_enclosed('eb.Prompt(', [('', plain(prompt.template)), *given], ')', 0)}"


def _model(model: Model, shows_address: bool) -> str:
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
    return _Code(_enclosed("eb.Model(", given, ")", 1)) if settings else model.name


def _by_name(value: Any) -> Any:
    return plain(value) if value is None or isinstance(value, Mapping) else _Code(name_of(value, "tool"))


def _literal(value: Any, depth: int) -> str:
    match value:
        case _Code():
            return value
        case Media():
            return f"eb.Media({value.url or f'<the path of your {value.kind}>'!r})"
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
