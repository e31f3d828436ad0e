"""Reading class labels, as metrics and the confusion matrix both do."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import regex

from evalbench._util.booleans import as_boolean
from evalbench._util.literals import as_structure
from evalbench._util.names import listing
from evalbench._util.parsing import as_list
from evalbench._util.values import tidy
from evalbench.errors import UsageError
from evalbench.scorers.answers.model import AnswerReader
from evalbench.scorers.choices.mentions import Choices
from evalbench.scorers.choices.options import Options, without_markup
from evalbench.scorers.fields import NoAnswer, final_reply
from evalbench.scorers.numbers import UNSPACED

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_BARE_LABEL = regex.compile(rf"(?:[[\w\-]--{UNSPACED}]++ ?){{0,2}}", regex.V1)
_LONGEST_CLASS, _MOST_CLASSES = 80, 1000
_SAME = {"true": "1", "false": "0"}


def label_key(label: Any) -> str:
    """Letter case and a final full stop do not count, and `True` and 1.0 are 1."""
    key = tidy(label, ignore_case=True).removesuffix(".").removesuffix("。")
    whole = _WHOLE_NUMBER.fullmatch(key)
    return _SAME.get(key) or (whole[1] if whole else key)


def classes_among(expected: Sequence[Any]) -> dict[str, str]:
    """The classes by their `label_key`, if the task is classification: its answers are short, and they recur."""
    if not all(isinstance(value, str | int | float | None) for value in expected):
        return {}
    seen = Counter(expected)
    if len(seen) > len(expected) / 2 + 1:
        return {}
    classes = {label_key(value): tidy(value) for value in seen if tidy(value)}
    are_short = all(len(name) <= _LONGEST_CLASS and as_structure(name) is name for name in classes.values())
    return classes if are_short and 2 <= len(classes) <= min(len(expected) / 2, _MOST_CLASSES) else {}


class ClassReader:
    """Reads the class that an output states, as `multiple_choice` reads an option."""

    def __init__(self, classes: Collection[str], reader: AnswerReader | None = None) -> None:
        """`classes` are label keys."""
        self._classes = dict.fromkeys(classes)
        self._keys = list(self._classes)
        if self._classes.keys() == {"0", "1"}:
            self._keys += ["false", "true", "no", "yes"]
        are_letters = all(len(key) == 1 for key in self._keys)
        options = (
            Options([key.upper() for key in self._keys])
            if are_letters
            else Options([], [*map(without_markup, self._keys)])
        )
        self._choices = Choices(options, noun="class")
        self._reader = reader or AnswerReader(None)
        self._of_text = lru_cache(maxsize=_MOST_CLASSES)(self._get)

    def read(self, output: Any) -> str:
        """A bare label is taken as it is, even if it is no class. Raises `NoAnswer` if a longer text states none."""
        key = class_key(final_reply(output), self._classes)
        if key in self._classes or _BARE_LABEL.fullmatch(key):
            return key
        [index] = self._reader.read(output, self._choices).value
        return class_key(self._keys[index], self._classes)

    def get(self, output: Any) -> str | None:
        return self._of_text(output) if type(output) is str else self._get(output)

    def _get(self, output: Any) -> str | None:
        try:
            return self.read(output)
        except NoAnswer:
            return None


def label_set(value: Any, *, is_indicator: bool) -> set[str]:
    """From a list, text with commas, a dict of flags or, if `is_indicator`, a 0 or 1 for each label in turn."""
    items = as_list(value)
    if is_indicator:
        items = [position for position, flag in enumerate(items) if label_key(flag) == "1"]
    elif len(items) == 1 and isinstance(items[0], dict):
        items = [name for name, flag in items[0].items() if as_boolean(flag)]
    return set(filter(None, map(label_key, items)))


def are_indicators(values: list[Any]) -> bool:
    """Whether these are rows of scikit-learn's indicator matrix, which has two columns or more."""
    return (
        all(isinstance(row, list | tuple) and len(row) > 1 and all(flag in (0, 1) for flag in row) for row in values)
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
