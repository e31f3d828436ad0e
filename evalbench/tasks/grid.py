"""Prompts × models × parameters, as named variants."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from evalbench._util.names import unique
from evalbench._util.values import as_text
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.tasks.prompt import Prompt, PromptTemplate

_LONGEST_LABEL = 24
_LISTS_BY_NATURE = ("stop", "tools", "modalities")

Axis = list[tuple[str, Any]]


def grid(
    prompts: Prompt | PromptTemplate | Sequence[Prompt | str] | Mapping[str, Prompt | PromptTemplate],
    **settings: Any,
) -> dict[str, Prompt]:
    """Every combination of prompts and settings, as a dict of variants for `run`.

        eb.grid(
            {"plain": "{{ question }}", "terse": "{{ question }} One word."},
            model=["local", "openai/gpt-6-luna"],
            max_tokens=200,
        )

    Each variant is named after what varies, such as `"terse, local"`.

    Args:
        prompts: A template or a `Prompt`, a list of them, or a dict of them by name.
        **settings: Any argument of `Prompt`. A list gives the values to try, and anything else is the same
            for all. `model` and `system` also take a dict of values by name. To vary `stop` or `tools`,
            give a list of lists.
    """
    if "models" in settings:
        settings["model"] = settings.pop("models")
    axes = [_prompt_axis(prompts), *(_axis(name, value) for name, value in settings.items())]
    variants: dict[str, Prompt] = {}
    for combination in itertools.product(*axes):
        labels = [label for (label, _), axis in zip(combination, axes, strict=True) if len(axis) > 1]
        prompt, *values = (value for _, value in combination)
        chosen = dict(zip(settings, values, strict=True))
        if not isinstance(prompt, Prompt) and "model" not in chosen:
            raise UsageError("grid needs a model, as in model='local' or model=[...].")
        name = unique(", ".join(labels) or combination[0][0], variants)
        variants[name] = prompt.replace(**chosen) if isinstance(prompt, Prompt) else Prompt(prompt, **chosen)
    return variants


def _prompt_axis(prompts: Any) -> Axis:
    if isinstance(prompts, Mapping):
        return [(str(name), prompt) for name, prompt in prompts.items()]
    if isinstance(prompts, str | Prompt) or any(isinstance(item, Mapping) for item in prompts):
        return [("prompt", prompts)]
    return [(f"prompt {number}", prompt) for number, prompt in enumerate(prompts, 1)]


def _axis(name: str, given: Any) -> Axis:
    if isinstance(given, Mapping) and name in ("model", "system"):
        return [(str(label), value) for label, value in given.items()]
    varies = isinstance(given, list | tuple | range) and (
        name not in _LISTS_BY_NATURE or any(isinstance(item, list | tuple) for item in given)
    )
    values = list(given) if varies else [given]
    if not values:
        raise UsageError(f"grid got an empty list for {name}.")
    return [(_label(name, value, number), value) for number, value in enumerate(values, 1)]


def _label(name: str, value: Any, number: int) -> str:
    if name == "model":
        return Model.of(value).name
    text = "none" if value is None else as_text(value)
    fits = len(text) <= _LONGEST_LABEL and text.isprintable() and name not in ("extra_headers", "extra_query")
    return f"{name}={text}" if fits else f"{name} {number}"
