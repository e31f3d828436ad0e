"""Prompts × models × parameters, as named variants."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from functools import partial
from types import MappingProxyType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
import pandas as pd

from evalbench._util.names import name_of, unique
from evalbench._util.values import as_text, printable
from evalbench.errors import EvalbenchError, UsageError
from evalbench.models.model import Model
from evalbench.tasks.base import Task
from evalbench.tasks.prompt import Prompt, PromptTemplate

_LONGEST_LABEL = 24
_LISTS_BY_NATURE = ("stop", "tools", "modalities")

Base = Prompt | PromptTemplate | Callable[..., Any]
Axis = list[tuple[str, Any]]


class GridName(str):
    """A variant's name that knows its place in the grid, so that this survives merging and filtering the dict."""

    axes: Mapping[str, str] = MappingProxyType({})


def grid(prompts: Base | Sequence[Base] | Mapping[str, Base], **settings: Any) -> dict[str, Any]:
    """Every combination of prompts and settings, as a dict of variants for `run`.

        eb.grid(
            {"plain": "{{ question }}", "terse": "{{ question }} One word."},
            model=["local", "openai/gpt-6-luna"],
            max_tokens=200,
        )

    Each variant is named after what varies, such as `"terse, local"`. `Experiment.effects` says what each
    axis does on average.

    Args:
        prompts: A template, a `Prompt` or a function, a list of them, or a dict of them by name.
        **settings: Any argument of `Prompt`, or of the function. A list, or the like, gives the values to try, and
            anything else is the same for all. A dict gives them by name, for a function's arguments and for a prompt's
            `model` and `system`. To pass a function one dict or list, or to vary `stop` or `tools`, put it in a list.
    """
    if "models" in settings:
        settings["model"] = settings.pop("models")
    bases = _prompt_axis(prompts)
    axes = [bases, *(_axis(name, value, bases) for name, value in settings.items())]
    variants: dict[str, Any] = {}
    for combination in itertools.product(*axes):
        labels = {
            name: label
            for name, (label, _), axis in zip(["prompt", *settings], combination, axes, strict=True)
            if len(axis) > 1
        }
        name = GridName(printable(unique(", ".join(labels.values()) or combination[0][0], variants)))
        name.axes = {axis: printable(label.removeprefix(f"{axis}=")) for axis, label in labels.items()}
        base, *values = (value for _, value in combination)
        variants[name] = _variant(base, dict(zip(settings, values, strict=True)))
    return variants


def _variant(base: Any, chosen: dict[str, Any]) -> Any:
    if isinstance(base, Prompt):
        return base.replace(**chosen)
    if callable(base):
        require_arguments(base, chosen, "grid")
        return partial(base, **chosen)
    if "model" not in chosen:
        raise UsageError("grid needs a model, as in model='local' or model=[...].")
    return Prompt(base, **chosen)


def require_arguments(function: Callable[..., Any], names: Iterable[str], caller: str) -> None:
    """Raises unless the function takes keyword arguments of these names."""
    parameters = inspect.signature(function)
    if isinstance(function, Task):
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = inspect.Signature([inspect.Parameter(name, keyword) for name in function.variables])
    try:
        parameters.bind_partial(**dict.fromkeys(names))
    except TypeError as error:
        raise UsageError(f"{caller} cannot call {name_of(function, 'the function')} so: it {error}.") from None


def _prompt_axis(prompts: Any) -> Axis:
    if isinstance(prompts, Mapping):
        return [(str(name), prompt) for name, prompt in prompts.items()]
    if callable(prompts) and not isinstance(prompts, Prompt):
        return [(name_of(prompts, "task"), prompts)]
    if isinstance(prompts, str | Prompt) or any(isinstance(item, Mapping) for item in prompts):
        return [("prompt", prompts)]
    return [(getattr(one, "__name__", f"prompt {number}"), one) for number, one in enumerate(prompts, 1)]


def _names_values(name: str, given: Mapping[Any, Any], base: Any) -> bool:
    """Whether a dict gives an argument's values by name, and is not itself the value."""
    if isinstance(base, Prompt) or not callable(base):
        return name in ("model", "system")
    return all(isinstance(value, Mapping) for value in given.values()) or not _takes_dict(base, name)


def _takes_dict(function: Callable[..., Any], name: str) -> bool:
    """Going by the parameter's default and its annotation."""
    parameters = inspect.signature(function).parameters
    with suppress(Exception):  # An annotation that is text can name anything.
        parameters = inspect.signature(function, eval_str=True).parameters
    if name not in parameters:
        return False
    return isinstance(parameters[name].default, Mapping) or _may_be_dict(parameters[name].annotation, name)


def _may_be_dict(annotation: Any, name: str) -> bool:
    if isinstance(annotation, str):
        raise UsageError(
            f"grid cannot read the annotation of {name}, so the dict could be one value or several. Give the values in "
            f"a list, as in {name}=[{{...}}]."
        )
    if get_origin(annotation) is Annotated:
        return _may_be_dict(get_args(annotation)[0], name)
    if get_origin(annotation) in (Union, UnionType):
        return any(_may_be_dict(option, name) for option in get_args(annotation))
    kind = get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)


def _axis(name: str, given: Any, bases: Axis) -> Axis:
    if isinstance(given, Mapping) and given and all(_names_values(name, given, base) for _, base in bases):
        return [(str(label), value) for label, value in given.items()]
    given = given.tolist() if isinstance(given, np.ndarray | pd.Series | pd.Index) else given
    given = list(given) if isinstance(given, Iterator | KeysView | ValuesView) else given
    given = sorted(given, key=repr) if isinstance(given, set) else given
    varies = isinstance(given, list | tuple | range) and (
        name not in _LISTS_BY_NATURE or any(isinstance(item, list | tuple) for item in given)
    )
    values = list(given) if varies else [given]
    if not values:
        raise UsageError(f"grid got an empty list for {name}.")
    return [(_label(name, value, number), value) for number, value in enumerate(values, 1)]


def _label(name: str, value: Any, number: int) -> str:
    if name == "model" and isinstance(value, str | Model):
        with suppress(EvalbenchError):  # A function may name its models in its own way.
            return Model.of(value).name
    text = "none" if value is None else as_text(value)
    fits = len(text) <= _LONGEST_LABEL and text.isprintable() and name not in ("extra_headers", "extra_query")
    return f"{name}={text}" if fits else f"{name} {number}"
