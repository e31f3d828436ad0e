"""Prompts × models × parameters, as named variants."""

import inspect
import itertools
from collections.abc import Callable, Iterator, KeysView, Mapping, Sequence, ValuesView
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.names import name_of, unique
from evalbench._util.values import as_text, printable
from evalbench.errors import EvalbenchError, UsageError
from evalbench.models.model import Model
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
            anything else is the same for all. `model` and `system` also take a dict of values by name. To vary
            `stop` or `tools`, give a list of lists.
    """
    if "models" in settings:
        settings["model"] = settings.pop("models")
    axes = [_prompt_axis(prompts), *(_axis(name, value) for name, value in settings.items())]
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
        try:
            inspect.signature(base).bind_partial(**chosen)
        except TypeError as error:
            raise UsageError(f"grid cannot call {name_of(base, 'the function')} so: it {error}.") from None
        return partial(base, **chosen)
    if "model" not in chosen:
        raise UsageError("grid needs a model, as in model='local' or model=[...].")
    return Prompt(base, **chosen)


def _prompt_axis(prompts: Any) -> Axis:
    if isinstance(prompts, Mapping):
        return [(str(name), prompt) for name, prompt in prompts.items()]
    if callable(prompts) and not isinstance(prompts, Prompt):
        return [(name_of(prompts, "task"), prompts)]
    if isinstance(prompts, str | Prompt) or any(isinstance(item, Mapping) for item in prompts):
        return [("prompt", prompts)]
    return [(getattr(one, "__name__", f"prompt {number}"), one) for number, one in enumerate(prompts, 1)]


def _axis(name: str, given: Any) -> Axis:
    if isinstance(given, Mapping) and name in ("model", "system"):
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
