"""Telling the user's code from libraries', and reading what it does and which values it names."""

import dis
import inspect
import os
import re
import sys
import sysconfig
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from evalbench._util.secrets import is_secret_name, without_key_literals

_NOT_THE_USERS = (sysconfig.get_path("stdlib"), f"{PurePath(__file__).parents[1]}{os.sep}", "<frozen")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")


def instructions(code: CodeType) -> list[Any]:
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
            return instructions(step.argval)
        if isinstance(step.argval, frozenset):
            return sorted(map(repr, step.argval))
        is_text = step.opname == "LOAD_CONST" and isinstance(step.argval, str)
        return without_key_literals(step.argval) if is_text else step.argval

    return [(step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument(step)) for step in steps]


def names_in(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    steps = list(steps_of(code))
    outside = {
        step.argval: function.__globals__[step.argval]
        for step in steps
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__
    }
    outside.update(closure(function))
    attributes = dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))
    for name, value in outside.items():
        yield name, value
        if "__doc__" in attributes and isinstance(value, FunctionType):
            yield f"{name}.__doc__", value.__doc__
        if isinstance(value, ModuleType) and is_users(getattr(value, "__file__", None)):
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
        module = "." * steps[at - 2].argval + step.argval
        members = steps[at - 1].argval or ()
        for name in (module, *(f"{module.removesuffix('.')}.{member}" for member in members)):
            if (path := _users_file(name, package)) and path not in seen:
                seen.add(path)
                with suppress(OSError, SyntaxError):
                    code = compile(Path(path).read_bytes(), path, "exec")
                    yield f"the module {name}", ascii(instructions(code))
                    inner = resolve_name(name, package)
                    own = inner if path.endswith("__init__.py") else inner.rpartition(".")[0]
                    yield from _imported_code(list(steps_of(code)), own, seen)


def _users_file(module: str, package: str | None) -> str | None:
    with suppress(ImportError, ValueError):
        top, *rest = resolve_name(module, package).split(".")
        spec = find_spec(top)
        for name in rest:
            spec = spec and PathFinder.find_spec(name, spec.submodule_search_locations or [])
        if spec and spec.origin and spec.origin.endswith(".py") and is_users(spec.origin):
            return spec.origin
    return None


def closure(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            yield name, cell.cell_contents


def steps_of(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from steps_of(step.argval)


def members(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, getattr(member, "fget", None) or getattr(member, "__func__", member))
        for ancestor in kind.__mro__
        if is_users_class(ancestor)
        for name, member in vars(ancestor).items()
        if not name.startswith("__") or name in ("__call__", "__init__")
    ]


def is_users(filename: str | None) -> bool:
    if filename is None or filename.startswith(_NOT_THE_USERS):
        return False
    return "site-packages" not in filename and "dist-packages" not in filename


def is_users_class(kind: type) -> bool:
    return kind.__module__ == "__main__" or is_users(getattr(sys.modules.get(kind.__module__), "__file__", None))
