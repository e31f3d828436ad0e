"""Hashes of a task's code and of the values that it names, so that a resume never mixes two versions."""

import dis
import hashlib
import inspect
import json
import os
import re
import sys
import sysconfig
from argparse import Namespace
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from string import Template
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.codec import encode
from evalbench._util.media import Media
from evalbench._util.secrets import is_secret_name, redact_code, without_key_literals
from evalbench._util.values import plain
from evalbench.errors import SetupError
from evalbench.models.hosted import endpoint_identity
from evalbench.models.model import Model
from evalbench.tasks.base import Task

_NOT_THE_USERS = (sysconfig.get_path("stdlib"), f"{PurePath(__file__).parents[1]}{os.sep}", "<frozen")
_MOST_ITEMS_TOLD_APART = 50
_MOST_ITEMS_COPIED = 50_000
_LONGEST_TEXT_WITH_KEYS = 1_000_000  # Longer ones are data, and slow to search.
_LONGEST_TEXT_SAVED = 100_000
_DEEPEST = 40
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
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
        case FunctionType() if _is_users(value.__code__.co_filename):
            return _instructions(value.__code__), list(_names_in(value))
        case ModuleType():
            return value.__name__, []
        case type():
            members = _members(value) if _is_users_class(value) else []
            return value.__qualname__, [(f"{value.__name__}.{key}", member) for key, member in members]
        case dict() if len(value) <= _MOST_ITEMS_TOLD_APART:
            return len(value), [(f"{name}[{redact_code(str(key))!r}]", item) for key, item in value.items()]
        case list() | tuple() if len(value) <= _MOST_ITEMS_TOLD_APART:
            return len(value), [(f"{name}[{position}]", item) for position, item in enumerate(value)]
        case _ if callable(value) and inspect.getattr_static(value, "__wrapped__", None):
            return "decorated", [(name, value.__wrapped__)]
        case FunctionType():
            return value.__qualname__, _library_settings(name, dict(_closure(value)))
        case _ if isinstance(value, SimpleNamespace | Namespace | Template) or _is_users_class(type(value)):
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
        return [(f"{name}.template", ascii(_instructions(compiled.__code__)))]
    return [(f"{name}.{key}", attributes[key]) for key in _SETTINGS if attributes.get(key) is not None]


def _instructions(code: CodeType) -> list[Any]:
    """What the code does, without its comments, layout or place in a file."""
    # PUSH_NULL and LOAD_METHOD come and go with whether a name was imported in the same cell.
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("PUSH_NULL", "NOP", "EXTENDED_ARG")]
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return bisect_left(offsets, step.argval)
        if step.opname == "KW_NAMES" and step.arg is not None:
            return code.co_consts[step.arg]
        if isinstance(step.argval, CodeType):
            return _instructions(step.argval)
        if isinstance(step.argval, frozenset):
            return sorted(map(repr, step.argval))
        is_text = step.opname == "LOAD_CONST" and isinstance(step.argval, str)
        return without_key_literals(step.argval) if is_text else step.argval

    return [(step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument(step)) for step in steps]


def _names_in(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    steps = list(_steps(code))
    outside = {
        step.argval: function.__globals__[step.argval]
        for step in steps
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__
    }
    outside.update(_closure(function))
    attributes = dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))
    for name, value in outside.items():
        yield name, value
        if "__doc__" in attributes and isinstance(value, FunctionType):
            yield f"{name}.__doc__", value.__doc__
        if isinstance(value, ModuleType) and _is_users(getattr(value, "__file__", None)):
            yield from ((f"{name}.{key}", vars(value)[key]) for key in attributes if key in vars(value))
    yield from _imported_code(steps, function.__globals__.get("__package__"), set())
    if {"environ", "getenv"} & {*attributes, *outside}:
        texts = [step.argval for step in steps if step.opname == "LOAD_CONST"] + list(outside.values())
        for text in texts:
            if isinstance(text, str) and _VARIABLE.fullmatch(text) and not is_secret_name(text):
                yield f"the environment variable {text}", os.environ.get(text)
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.default is not parameter.empty:
            yield f"the default of {name}", parameter.default


def _imported_code(steps: list[dis.Instruction], package: str | None, seen: set[str]) -> Iterator[tuple[str, str]]:
    """The user's modules that these steps import. They are not run, since the import may be late on purpose."""
    for at, step in enumerate(steps):
        if step.opname != "IMPORT_NAME":
            continue
        module, members = "." * steps[at - 2].argval + step.argval, steps[at - 1].argval or ()
        for name in (module, *(f"{module.removesuffix('.')}.{member}" for member in members)):
            if (path := _users_file(name, package)) and path not in seen:
                seen.add(path)
                with suppress(OSError, SyntaxError):
                    code = compile(Path(path).read_bytes(), path, "exec")
                    yield f"the module {name}", ascii(_instructions(code))
                    inner = resolve_name(name, package)
                    own = inner if path.endswith("__init__.py") else inner.rpartition(".")[0]
                    yield from _imported_code(list(_steps(code)), own, seen)


def _users_file(module: str, package: str | None) -> str | None:
    with suppress(ImportError, ValueError):
        top, *rest = resolve_name(module, package).split(".")
        spec = find_spec(top)
        for name in rest:
            spec = spec and PathFinder.find_spec(name, spec.submodule_search_locations or [])
        if spec and spec.origin and spec.origin.endswith(".py") and _is_users(spec.origin):
            return spec.origin
    return None


def _closure(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            yield name, cell.cell_contents


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from _steps(step.argval)


def _members(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, getattr(member, "fget", None) or getattr(member, "__func__", member))
        for ancestor in kind.__mro__
        if _is_users_class(ancestor)
        for name, member in vars(ancestor).items()
        if not name.startswith("__") or name in ("__call__", "__init__")
    ]


def _is_users(filename: str | None) -> bool:
    return filename is not None and not filename.startswith(_NOT_THE_USERS) and "site-packages" not in filename


def _is_users_class(kind: type) -> bool:
    return kind.__module__ == "__main__" or _is_users(getattr(sys.modules.get(kind.__module__), "__file__", None))
