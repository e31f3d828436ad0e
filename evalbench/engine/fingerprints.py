"""Hashes of a task's code and of the values that it names, so that a resume never mixes two versions."""

import hashlib
import inspect
import json
import re
from argparse import Namespace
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
from evalbench.engine.users_code import closure, instructions, is_users, is_users_class, members, names_in
from evalbench.errors import SetupError
from evalbench.models.hosted import endpoint_identity
from evalbench.models.model import Model
from evalbench.tasks.base import Task

_MOST_ITEMS_TOLD_APART = 50
_MOST_ITEMS_COPIED = 50_000
_LONGEST_TEXT_WITH_KEYS = 1_000_000  # Longer ones are data, and slow to search.
_LONGEST_TEXT_SAVED = 100_000
_DEEPEST = 40
_SETTINGS = (
    *("model", "model_name", "deployment_name", "temperature", "top_p", "max_tokens", "reasoning_effort"),
    *("instructions", "system_prompt", "prompt", "template"),
    *("messages", "content", "first", "middle", "last", "bound", "steps__"),  # LangChain's chains.
    *("partial_variables", "examples", "example_prompt", "prefix", "suffix"),  # Its prompts.
    *("loader", "mapping"),  # Jinja's environments.
)


def fingerprint(task: Any) -> dict[str, str]:
    """A hash for each part, under a name that an error can show."""
    walk = _Walk()
    walk.visit("the task", task, 0)
    return {name: hashlib.sha256(ascii(part).encode()).hexdigest()[:16] for name, part in walk.parts.items()}


class _Walk:
    def __init__(self) -> None:
        self.parts: dict[str, Any] = {}
        self._seen: dict[int, Any] = {}

    def visit(self, name: str, value: Any, depth: int) -> None:
        if depth > _DEEPEST or id(value) in self._seen:
            return
        if not isinstance(value, str | bytes | int | float | tuple | None):
            self._seen[id(value)] = value
        description, children = _describe(name, value)
        self.parts[name] = [self.parts[name], description] if name in self.parts else description
        for child_name, child in children:
            self.visit(child_name, child, depth + 1)


def named_texts(task: Any) -> dict[str, str]:
    """The prose that a function reads from outside itself, such as its prompt, by the names that errors use."""
    walk = _TextWalk()
    walk.visit("the task", task, 0)
    return walk.texts


class _TextWalk(_Walk):
    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, str] = {}

    def visit(self, name: str, value: Any, depth: int) -> None:
        while isinstance(value, partial):  # Preset arguments can be keys or data.
            value = value.func
        text = value.source if isinstance(value, Task) else value
        if isinstance(text, str) and _is_prose(text) and not is_secret_name(name.rstrip("']")):
            self.texts.setdefault(name, redact_code(text))
        super().visit(name, value, depth)


def _is_prose(text: str) -> bool:
    """A key, an address or a connection string has few plain words, and is not to be saved."""
    if len(text) > _LONGEST_TEXT_SAVED or (text.isascii() and " " not in text.strip()):
        return False
    return (
        sum(len(word) for word in text.split() if word.rstrip(".,:!?").isalpha() or not word.isascii()) > len(text) / 4
    )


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
            return value.__qualname__, _library_settings(name, dict(closure(value)))
        case _ if isinstance(value, SimpleNamespace | Namespace | Template) or is_users_class(type(value)):
            attributes = [(f"{name}.{key}", item) for key, item in getattr(value, "__dict__", {}).items()]
            return "object", [(type(value).__name__, type(value)), *attributes]
    return _plain_form(value), _library_settings(name, getattr(value, "__dict__", {})) + _client_route(name, value)


def _plain_form(value: Any) -> str:
    """A library's object has no state that can be trusted to stay the same, so only its type counts."""
    if type(value).__module__.partition(".")[0] in (
        "builtins",
        "collections",
        "datetime",
        "decimal",
        "numpy",
        "pandas",
    ):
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


def _client_route(name: str, client: Any) -> list[tuple[str, Any]]:
    if type(client).__module__.partition(".")[0] not in ("openai", "anthropic") or not hasattr(client, "base_url"):
        return []
    headers = {header: value for header, value in client.default_headers.items() if isinstance(value, str)}
    return _route(f"{name}'s", endpoint_identity(str(client.base_url), headers))


def _library_settings(name: str, attributes: Any) -> list[tuple[str, Any]]:
    """The few attributes of a library's object that say which model it asks, and what."""
    if compiled := attributes.get("root_render_func"):  # A Jinja template does not keep its text.
        return [(f"{name}.template", ascii(instructions(compiled.__code__)))]
    return [(f"{name}.{key}", attributes[key]) for key in _SETTINGS if attributes.get(key) is not None]
