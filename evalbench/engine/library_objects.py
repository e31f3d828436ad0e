"""What counts in an object of another library: the settings that it was made with, and the prose that it can reach.

The rest, such as clocks, counters and connections, differs between two copies that do the same.
"""

import dataclasses
import inspect
import sys
from collections import deque
from contextlib import suppress
from functools import cached_property
from types import FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

from evalbench._util.secrets import is_secret_name, redact_code
from evalbench.engine.users_code import closure, is_users

_MOST_VALUES_SEARCHED = 20_000
_LONGEST_PROSE = 100_000
_ABOUT_WAITING = ("timeout", "retries")  # They are what a user raises before a resume.


def settings_of(value: Any) -> dict[str, Any]:
    """The attributes that its class's constructor has parameters for."""
    if _is_standard(value):
        return {}
    parameters = _parameters(value)
    return {
        name: item
        for name, item in _attributes(value).items()
        if name.lstrip("_") in parameters and not name.endswith(_ABOUT_WAITING) and not _is_generated(value, name, item)
    }


def reachable_from(value: Any) -> tuple[list[str], list[FunctionType]]:
    """The prose and the user's functions in its other attributes, at any depth."""
    if _is_standard(value):
        return [], []
    settings = settings_of(value)
    waiting = deque(item for name, item in _attributes(value).items() if name not in settings)
    seen = {id(one): one for one in (value, *settings.values())}
    texts = set()
    functions = []
    while waiting and len(seen) < _MOST_VALUES_SEARCHED:
        one = waiting.popleft()
        if id(one) in seen:
            continue
        seen[id(one)] = one
        if isinstance(one, str):
            if is_prose(one):
                texts.add(redact_code(one))
        elif isinstance(one, FunctionType) and is_users(one.__code__.co_filename):
            functions.append(one)
        else:
            waiting.extend(_held_by(one))
    return sorted(texts), functions


def is_prose(text: str) -> bool:
    """A key, an address, a time or a connection string has few plain words."""
    if len(text) > _LONGEST_PROSE or (text.isascii() and " " not in text.strip()):
        return False
    words = [word for word in text.split() if word.rstrip(".,:!?").isalpha() or not word.isascii()]
    return sum(map(len, words)) > len(text) / 4


def _held_by(value: Any) -> list[Any]:
    match value:
        case dict():
            return list(value.values())[:_MOST_VALUES_SEARCHED]
        case list() | tuple():
            return list(value[:_MOST_VALUES_SEARCHED])
        case MethodType():
            return [value.__func__, value.__self__]
        case type() | ModuleType():
            return []
    return [] if _is_standard(value) else list(_attributes(value).values())


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, FunctionType):
        found = dict(closure(value))
    else:
        found = dict(getattr(value, "__dict__", {}))
        if hasattr(type(value), "__pydantic_fields__"):
            found |= getattr(value, "__pydantic_private__", None) or {}
    return {
        name: item
        for name, item in found.items()
        if item is not None and not (name.startswith("__") or is_secret_name(name) or _is_cache(value, name))
    }


def _is_cache(owner: Any, name: str) -> bool:
    return name.endswith("cache") or isinstance(getattr(type(owner), name, None), cached_property)


def _parameters(value: Any) -> set[str]:
    kind = type(value)
    if isinstance(value, FunctionType):
        return set(value.__code__.co_freevars)
    names = set(getattr(kind, "__pydantic_fields__", ()))
    for ancestor in kind.__mro__:
        if isinstance(constructor := vars(ancestor).get("__init__"), FunctionType):
            code = inspect.unwrap(constructor).__code__
            names.update(code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount])
    return names


def _is_generated(owner: Any, name: str, item: Any) -> bool:
    """An id or a time that the library makes up anew for each object."""
    if isinstance(item, str):
        with suppress(ValueError):
            return bool(UUID(item))
    if isinstance(item, dict | list | tuple | set) or hasattr(item, "__dict__"):
        return False
    if field := getattr(type(owner), "__pydantic_fields__", {}).get(name):
        return field.default_factory is not None and name not in owner.model_fields_set
    field = getattr(type(owner), "__dataclass_fields__", {}).get(name)
    return field is not None and field.default_factory is not dataclasses.MISSING


def _is_standard(value: Any) -> bool:
    """Loggers, threads and event loops lead to all that the process has."""
    return not isinstance(value, FunctionType) and type(value).__module__.partition(".")[0] in sys.stdlib_module_names
