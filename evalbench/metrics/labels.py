"""Reading class labels, as metrics and the confusion matrix both do."""

import re
from typing import Any

from evalbench._util.names import listing
from evalbench._util.parsing import as_list
from evalbench._util.values import tidy
from evalbench.errors import UsageError

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_SAME = {"true": "1", "false": "0"}
_YES_AND_NO = {"1": "0", "yes": "no", "positive": "negative"}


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
        items = [name for name, flag in items[0].items() if label_key(flag) in _YES_AND_NO]
    return set(filter(None, map(label_key, items)))


def are_indicators(values: list[Any]) -> bool:
    """Whether these are rows of scikit-learn's indicator matrix, and not lists of the labels 0 and 1."""
    return (
        all(isinstance(row, list | tuple) and all(flag in (0, 1) for flag in row) for row in values)
        and len(set(map(len, values))) == 1
    )


def synonyms(classes: set[str]) -> dict[str, str]:
    """Where the classes are a yes and a no, the other words for those."""
    for yes, no in _YES_AND_NO.items():
        if classes and classes <= {yes, no}:
            return dict.fromkeys(_YES_AND_NO, yes) | dict.fromkeys(_YES_AND_NO.values(), no)
    return {}


def positive_class(given: Any, classes: set[str], metric: str) -> str:
    """The one that the user named, or else the "yes" of yes-or-no labels."""
    if given is not None:
        return label_key(given)
    for yes, no in (*_YES_AND_NO.items(), ("1", "-1")):
        if classes <= {yes, no}:
            return yes
    raise UsageError(f"{metric} needs positive=, to say which of {listing(sorted(classes))} is the positive class.")
