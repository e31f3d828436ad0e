"""Hashes of a task's code and of the values that it names, so that a resume never mixes two versions."""

import hashlib
import inspect
import json
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from string import Template
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.codec import encode
from evalbench._util.media import Media
from evalbench._util.secrets import is_secret_name, redact_code
from evalbench._util.values import plain
from evalbench.engine.library_objects import is_prose, reachable_from, settings_of
from evalbench.engine.users_code import instructions, is_users, is_users_class, members, names_in
from evalbench.errors import SetupError
from evalbench.models.hosted import endpoint_identity
from evalbench.models.model import Model
from evalbench.tasks.base import Task

_MOST_ITEMS_TOLD_APART = 50
_MOST_ITEMS_COPIED = 50_000
_LONGEST_TEXT_WITH_KEYS = 1_000_000  # Longer ones are data, and slow to search.
_DEEPEST = 40
_LIBRARIES_OF_VALUES = ("builtins", "collections", "datetime", "decimal", "numpy", "pandas")


def fingerprint(task: Any) -> dict[str, str]:
    """A hash for each part, under a name that an error can show."""
    parts: dict[str, Any] = {}
    for name, _, description in _walk("the task", task, {}):
        parts[name] = [parts[name], description] if name in parts else description
    return {name: hashlib.sha256(ascii(part).encode()).hexdigest()[:16] for name, part in parts.items()}


def changed_parts(then: dict[str, str], now: dict[str, str]) -> list[str]:
    """A private attribute that is not set yet is no change: libraries fill those in on first use."""
    changed = [name for name, part in then.items() if now.get(name) != part]
    return [name for name in changed if name in now or not name.rpartition(".")[2].startswith("_")]


def named_texts(task: Any) -> dict[str, str]:
    """The prose that a function reads from outside itself, such as its prompt, by the names that errors use."""
    texts: dict[str, str] = {}
    for name, value, _ in _walk("the task", task, {}, with_presets=False):  # Presets can be keys or data.
        text = value.source if isinstance(value, Task) else value
        if isinstance(text, str) and is_prose(text) and not is_secret_name(name.rstrip("']")):
            texts.setdefault(name, redact_code(text))
    return texts


def _walk(
    name: str, value: Any, seen: dict[int, Any], depth: int = 0, with_presets: bool = True
) -> Iterator[tuple[str, Any, Any]]:
    """The name, the value and the description of `value` and of each value that it leads to."""
    while isinstance(value, partial) and not with_presets:
        value = value.func
    if depth > _DEEPEST or id(value) in seen:
        return
    if not isinstance(value, str | bytes | int | float | tuple | None):
        seen[id(value)] = value
    description, children = _describe(name, value)
    yield name, value, description
    for child_name, child in children:
        yield from _walk(child_name, child, seen, depth + 1, with_presets)


def _describe(name: str, value: Any) -> tuple[Any, list[tuple[str, Any]]]:
    """What `value` is by itself, and the named values that it holds or refers to."""
    match value:
        case Task():
            return (value.source, encode(value.parameters)), [("its code", value.code), *_route("its", value.route)]
        case Model():
            return value.describe(), _route(f"{name}'s", _model_route(value))
        case str() if len(value) > _LONGEST_TEXT_WITH_KEYS:
            return value, []
        case str():
            return redact_code(value), []  # A new key is not a new task.
        case re.Pattern() | PurePath() | Media():
            return repr(value), []
        case partial():
            return "partial", [
                (name, value.func),
                (f"{name}'s arguments", value.args),
                *value.keywords.items(),
            ]
        case MethodType():
            return "method", [(name, value.__func__), (type(value.__self__).__name__, value.__self__)]
        case FunctionType() if is_users(value.__code__.co_filename):
            return instructions(value.__code__), list(names_in(value))
        case ModuleType():
            return value.__name__, []
        case type():
            own = members(value) if is_users_class(value) else []
            return value.__qualname__, [(f"{value.__name__}.{key}", member) for key, member in own]
        case dict() if len(value) <= _MOST_ITEMS_TOLD_APART:
            return len(value), [(f"{name}[{redact_code(str(key))!r}]", item) for key, item in value.items()]
        case list() | tuple() if len(value) <= _MOST_ITEMS_TOLD_APART:
            return len(value), [(f"{name}[{position}]", item) for position, item in enumerate(value)]
        case _ if callable(value) and inspect.getattr_static(value, "__wrapped__", None):
            return "decorated", [(name, value.__wrapped__)]
        case FunctionType():
            return value.__qualname__, _library_parts(name, value)
        case _ if isinstance(value, SimpleNamespace | Namespace | Template) or is_users_class(type(value)):
            attributes = [(f"{name}.{key}", item) for key, item in getattr(value, "__dict__", {}).items()]
            return "object", [(type(value).__name__, type(value)), *attributes]
    return _plain_form(value), _library_parts(name, value)


def _plain_form(value: Any) -> str:
    """All of a value, or the type of any other object."""
    if type(value).__module__.partition(".")[0] in _LIBRARIES_OF_VALUES:
        with suppress(ValueError, TypeError):
            return _large_form(value) if _size(value) > _MOST_ITEMS_COPIED else encode(plain(value))
    return type(value).__qualname__


def _size(value: Any) -> int:
    """Roughly how many values it holds."""
    if isinstance(value, dict | list | tuple) and value:
        return len(value) * _size(next(iter(value.values() if isinstance(value, dict) else value)))
    return int(value.size) if isinstance(value, np.ndarray | pd.DataFrame | pd.Series) else 1


def _large_form(value: Any) -> str:
    """Without a Python object for each number."""

    def default(part: Any) -> Any:
        if isinstance(part, pd.DataFrame | pd.Series):
            return [part.index.to_numpy(), *((str(name), one.to_numpy()) for name, one in pd.DataFrame(part).items())]
        if isinstance(part, np.ndarray) and part.dtype != object:
            return [str(part.dtype), part.shape, hashlib.sha256(part.tobytes()).hexdigest()]
        return part.tolist() if isinstance(part, np.ndarray) else encode(plain(part))

    try:
        return json.dumps(value, default=default)
    except TypeError:  # Keys that JSON cannot have.
        return json.dumps([(repr(key), item) for key, item in value.items()], default=default)


def _route(owner: str, route: object) -> list[tuple[str, Any]]:
    """As a hash, which redaction leaves alone."""
    return [(f"{owner} address or headers", hashlib.sha256(ascii(route).encode()).digest())] if route else []


def _model_route(model: Model) -> str | None:
    with suppress(SetupError):
        return endpoint_identity(model.url(), model.headers)
    return None


def _library_parts(name: str, value: Any) -> list[tuple[str, Any]]:
    library = type(value).__module__.partition(".")[0]
    attributes = getattr(value, "__dict__", {})
    if library in _LIBRARIES_OF_VALUES and not isinstance(value, FunctionType):
        return []
    if library == "evalbench":  # The rest of a scorer is in its source.
        return [(f"{name}.model", attributes["model"])] if attributes.get("model") is not None else []
    if library in ("openai", "anthropic") and hasattr(value, "base_url"):
        headers = {header: text for header, text in value.default_headers.items() if isinstance(text, str)}
        return _route(f"{name}'s", endpoint_identity(str(value.base_url), headers))
    if compiled := attributes.get("root_render_func"):  # A Jinja template does not keep its text.
        return [(f"{name}.template", ascii(instructions(compiled.__code__)))]

    parts = [(f"{name}.{key}", setting) for key, setting in settings_of(value).items()]
    texts, functions = reachable_from(value)
    if texts or functions:
        parts.append((f"the text in {name}", ascii(texts).encode()))  # As bytes, it is not saved with the source.
    return parts + [(function.__name__, function) for function in functions]
