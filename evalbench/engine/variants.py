"""From what a user passes as tasks to variants that are ready to run."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from evalbench._util.digests import without_dict_keys
from evalbench._util.names import name_of, unique
from evalbench._util.secrets import redact
from evalbench._util.values import printable, shorten
from evalbench.core.cases import Cases
from evalbench.core.results import VariantInfo
from evalbench.data.cases import RECORDED_ERROR
from evalbench.engine.binding import Parameters, bind_task
from evalbench.engine.fingerprints import fingerprint, named_texts
from evalbench.engine.sources import source_of
from evalbench.errors import UsageError
from evalbench.tasks.base import Task
from evalbench.tasks.grid import GridName
from evalbench.tasks.tuned import Tuned


def name_tasks(given: Any) -> dict[str, Any]:
    tasks: dict[str, Any] = {}
    if isinstance(given, Mapping):
        tasks = {name if isinstance(name, GridName) else printable(str(name)): task for name, task in given.items()}
    else:
        for task in given if isinstance(given, list | tuple) else [given]:
            tasks[unique(task.name if isinstance(task, Task) else name_of(task, "task"), tasks)] = task
    if not tasks:
        raise UsageError("There is no task to run.")
    for name, task in tasks.items():
        if redact(name) != name:
            raise UsageError(f"The variant {name!r} has a key in its name, which would be saved. Give it another name.")
        if not callable(task):
            hint = " For a prompt, use Prompt(text, model=...); for a column, recorded(name)."
            raise UsageError(f"{shorten(repr(task), 80)} is not a task.{hint if isinstance(task, str) else ''}")
    return tasks


def recorded_columns(tasks: Mapping[str, Any]) -> list[str]:
    return [name for task in tasks.values() if isinstance(task, Task) and task.replays for name in task.variables]


class Variant:
    def __init__(self, name: str, task: Any, cases: Cases) -> None:
        self.name = str(name)
        self.task = task
        self._axes = dict(name.axes if isinstance(name, GridName) else {})
        self.is_timed = not (isinstance(task, Task) and task.replays)
        if isinstance(task, Task):
            optional = [RECORDED_ERROR] if task.replays and RECORDED_ERROR in cases.columns else []
            fitted = task.fitted_to(cases)
            function = fitted.run
            wanted = Parameters(list(fitted.variables), optional, finds_input=task.finds_input)
        else:
            function = task
            wanted = Parameters.of(task)
        self.bound = bind_task(function, wanted, cases, f"The task {name!r}")

    @cached_property
    def info(self) -> VariantInfo:
        task = self.task
        source, parameters = (task.source, task.parameters) if isinstance(task, Task) else (source_of(task), {})
        columns = None if "row" in self.bound.sources else sorted(self.bound.columns)
        parts = without_dict_keys(fingerprint(task))
        is_code = not isinstance(task, Task)
        if is_code:
            texts = named_texts(task) | dict(task.texts if isinstance(task, Tuned) else {})
            source += "".join(f"\n\n# {name}:\n{text}" for name, text in texts.items())
        return VariantInfo(self.name, source, parameters, parts, columns=columns, is_code=is_code, axes=self._axes)
