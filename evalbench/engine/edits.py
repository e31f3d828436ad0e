"""Noticing that the user has redefined something that a running job uses."""

import dis
import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from evalbench._util.secrets import redact_code
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.users_code import closure, is_users, is_users_class, steps_of
from evalbench.errors import Redefined
from evalbench.tasks.base import Task

_MOST_ITEMS = 50  # A larger collection is data, and too slow to check after every call.
_ASSIGNING = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR"})
_CHANGING_AN_ITEM = frozenset({"STORE_SUBSCR", "DELETE_SUBSCR"})
_CHANGING_METHODS = frozenset({"append", "extend", "add", "update", "setdefault", "pop", "popitem", "remove", "clear"})
_WRITING_BY_VARIABLE = frozenset({"setattr", "setitem", "vars", "__dict__", "update"})
_DELETED = object()


@dataclass(slots=True)
class _Binding:
    """A name that the code of a variant or scorer, its `user`, can reach, and what it stood for."""

    user: str
    name: str
    read: Callable[[], Any]
    value: Any


class EditWatch:
    """Watches the globals, attributes and dict entries that some functions reach, except those that they write.

    A fingerprint is too slow to take after every call. So this checks that each name still stands for the same object,
    and compares fingerprints only when one does not. Running a cell again unchanged is thus no edit.
    """

    def __init__(self, functions: Mapping[str, object]) -> None:
        self._functions = functions
        self._reach = _Reach(functions)
        self._found: Redefined | None = None

    def find(self) -> Redefined | None:
        """The first edit, from then on."""
        if self._found is not None:
            return self._found
        rebound = [binding for binding in self._reach.bindings if binding.read() is not binding.value]
        for binding in rebound:
            if _essence(binding.read()) != _essence(binding.value):
                self._found = Redefined(
                    f"{binding.name} was redefined while {binding.user} was using it, so the job stopped. "
                    "All that it saved comes from the earlier version."
                )
                return self._found
        if rebound:
            self._reach = _Reach(self._functions)
        return None


def _essence(value: Any) -> object:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_essence(constant) for constant in value.co_consts]
    return fingerprint(value)


class _Reach:
    """The bindings that functions can reach through the user's own code."""

    def __init__(self, functions: Mapping[str, object]) -> None:
        self._assigned: set[str] = set()
        self._changed_in_place: set[str] = set()
        self._writes_by_variable = False
        # Twice, since a function that writes a name may be met after one that reads it.
        for _ in range(2):
            self.bindings: list[_Binding] = []
            self._seen: set[int] = set()
            for user, function in functions.items():
                self._user = user
                self._visit(getattr(function, "__name__", user), function)

    def _visit(self, name: str, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        match value:
            case Task():
                self._visit(name, value.code)
            case partial():
                self._visit(name, value.func)
                for keyword, argument in value.keywords.items():
                    self._visit(keyword, argument)
                for argument in filter(callable, value.args):
                    self._visit(name, argument)
            case MethodType():
                self._visit(name, value.__func__)
                self._visit(type(value.__self__).__name__, value.__self__)
            case FunctionType() if is_users(value.__code__.co_filename):
                self._visit_function(value)
            case list() | tuple() if len(value) <= _MOST_ITEMS and not self._is_changed_in_place(name):
                for position, item in enumerate(value):
                    self._visit(f"{name}[{position}]", item)
            case dict() if len(value) <= _MOST_ITEMS and not self._is_changed_in_place(name):
                for key in list(value):
                    self._watch(f"{name}[{redact_code(str(key))!r}]", value, key)
            case type() if is_users_class(value):
                for ancestor in filter(is_users_class, value.__mro__):
                    self._watch_attributes(ancestor.__name__, ancestor)
            case _ if is_users_class(type(value)):
                self._visit(name, type(value))
                self._watch_attributes(name, value)
            case property():
                self._visit(name, value.fget)
            case classmethod() | staticmethod():
                self._visit(name, value.__func__)
            case _ if callable(value):
                self._visit(name, inspect.getattr_static(value, "__wrapped__", None))

    def _visit_function(self, function: FunctionType) -> None:
        steps = list(steps_of(function.__code__))
        if function.__name__ != "__init__":  # It writes only to a new object.
            self._note_writes(steps)
        # IPython's autoreload puts new code into the old function.
        self.bindings.append(_Binding(self._user, function.__name__, lambda: function.__code__, function.__code__))
        attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        for name in {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} & function.__globals__.keys():
            self._watch(name, function.__globals__, name, is_global=True)
            module = function.__globals__[name]
            if isinstance(module, ModuleType) and is_users(getattr(module, "__file__", None)):
                for attribute in attributes & vars(module).keys():
                    self._watch(f"{name}.{attribute}", vars(module), attribute)
        for name, value in closure(function):
            self._visit(name, value)

    def _note_writes(self, steps: list[dis.Instruction]) -> None:
        """On a line that changes a collection, any name may be that collection, and any text the key."""
        lines = defaultdict(list)
        for step in steps:
            lines[step.positions and step.positions.lineno].append(step)
            if step.opname in _ASSIGNING:
                self._assigned.add(step.argval)
        for line in lines.values():
            texts = {step.argval for step in line if step.opname == "LOAD_CONST" and isinstance(step.argval, str)}
            names = {step.argval for step in line if step.opname != "LOAD_CONST" and isinstance(step.argval, str)}
            sets_an_item = any(step.opname in _CHANGING_AN_ITEM for step in line)
            if sets_an_item:
                self._assigned |= texts
            if (sets_an_item and not texts) or names & _WRITING_BY_VARIABLE:
                self._writes_by_variable = True
            if sets_an_item or names & _CHANGING_METHODS:
                self._changed_in_place |= names

    def _is_changed_in_place(self, name: str) -> bool:
        return name.rpartition(".")[2] in self._changed_in_place

    def _watch_attributes(self, name: str, owner: object) -> None:
        attributes = getattr(owner, "__dict__", {})
        for key in list(attributes):
            if not key.startswith("__") or key in ("__call__", "__init__"):
                self._watch(f"{name}.{key}", attributes, key)

    def _watch(self, name: str, holder: Mapping[Any, Any], key: Any, *, is_global: bool = False) -> None:
        read = partial(holder.get, key, _DELETED)
        if key in self._assigned:
            return
        # Code such as `counts[name] += 1` does not say what it writes. That is seldom a prompt or a function.
        if not self._writes_by_variable or is_global or isinstance(read(), str) or callable(read()):
            self.bindings.append(_Binding(self._user, name, read, read()))
        self._visit(name, read())
