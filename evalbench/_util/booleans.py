"""The words for yes and no, wherever a person, a file or a model gives one."""

from typing import Any

from evalbench._util.values import tidy

_YES = ("yes", "y", "true", "t", "1", "positive")
_NO = ("no", "n", "false", "f", "0", "negative")
_PASS = ("pass", "p", "ok", "correct", "right", "good", "✓", "✔")
_FAIL = ("fail", "incorrect", "wrong", "bad", "✗", "✘")


def as_boolean(value: Any, *, grades: bool = True) -> bool | None:
    """`None` for any other word. Leave out `grades` where yes may be the bad answer, as to "Is it rude?"."""
    word = tidy(value, ignore_case=True).removesuffix(".")
    if word in _YES or (grades and word in _PASS):
        return True
    if word in _NO or (grades and word in _FAIL):
        return False
    return None
