"""Reading class labels, as metrics and the confusion matrix both do."""

import re
from collections.abc import Collection
from typing import Any

from evalbench._util.booleans import as_boolean
from evalbench._util.names import listing
from evalbench._util.parsing import as_list
from evalbench._util.values import tidy
from evalbench.errors import UsageError

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_SAME = {"true": "1", "false": "0"}


def label_key(label: Any) -> str:
    """Letter case and a final full stop do not count, and `True` and 1.0 are 1."""
    key = tidy(label, ignore_case=True).removesuffix(".").removesuffix("。")
    return _SAME.get(key) or (whole[1] if (whole := _WHOLE_NUMBER.fullmatch(key)) else key)


def label_set(value: Any, *, is_indicator: bool) -> set[str]:
    """From a list, text with commas, a dict of flags or, if `is_indicator`, a 0 or 1 for each label in turn."""
    items = as_list(value)
    if is_indicator:
        items = [position for position, flag in enumerate(items) if label_key(flag) == "1"]
    elif len(items) == 1 and isinstance(items[0], dict):
        items = [name for name, flag in items[0].items() if as_boolean(flag)]
    return set(filter(None, map(label_key, items)))


def are_indicators(values: list[Any]) -> bool:
    """Whether these are rows of scikit-learn's indicator matrix, and not lists of the labels 0 and 1."""
    return (
        all(isinstance(row, list | tuple) and all(flag in (0, 1) for flag in row) for row in values)
        and len(set(map(len, values))) == 1
    )


def yes_and_no(classes: Collection[str]) -> dict[bool | None, str]:
    """The class for `True` and the one for `False`, if the classes are a yes and a no."""
    meanings = {as_boolean(name): name for name in classes}
    return meanings if len(meanings) == len(classes) and None not in meanings else {}


def class_key(label: Any, classes: Collection[str]) -> str:
    """Its `label_key`. Where the classes are a yes and a no, any word for those means them."""
    key = label_key(label)
    if key in classes or len(classes) > 2:
        return key
    return yes_and_no(classes).get(as_boolean(key, grades=False), key)


def positive_class(given: Any, classes: set[str], metric: str) -> str:
    """The one that the user named, or else the "yes" of yes-or-no labels."""
    if given is not None:
        return label_key(given)
    if classes == {"1", "-1"}:
        return "1"
    if meanings := yes_and_no(classes):
        return meanings.get(True, "yes")
    raise UsageError(f"{metric} needs positive=, to say which of {listing(sorted(classes))} is the positive class.")
