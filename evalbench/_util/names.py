"""Matching the names that people type against the names that exist."""

import difflib
import itertools
import re
from collections.abc import Collection, Container

from evalbench.errors import NotFound, UsageError


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column called `name`, ignoring letter case and spaces against underscores if need be."""
    if name in columns:
        return name
    matches = [column for column in columns if loosely(column) == loosely(name)]
    if len(matches) > 1:
        raise UsageError(f"{name!r} could mean any of the columns {listing(matches)}. Rename one of them.")
    return matches[0] if matches else None


def require_column(name: str, columns: Collection[str], argument: str) -> str:
    if not isinstance(name, str):
        raise UsageError(f"{argument} takes the name of one column, not {name!r}.")
    if (column := find_column(name, columns)) is None:
        raise UsageError(f"{argument} names {name!r}, which is not a column. {suggest(name, columns)}")
    return column


def require(name: str, known: Collection[str], kind: str) -> str:
    if name not in known:
        raise NotFound(f"There is no {kind} {name!r}. {suggest(name, known)}")
    return name


def require_count(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 1:
        raise UsageError(f"{name} must be a whole number above 0, not {value!r}.")


def loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()


def suggest(name: str, known: Collection[str]) -> str:
    """A sentence or two that point at the nearest known name."""
    if not known:
        return "There are none to choose from."
    by_loose_name = {loosely(option): option for option in known}
    nearest = difflib.get_close_matches(loosely(str(name)), by_loose_name, n=1, cutoff=0.5)
    guess = f"Did you mean {by_loose_name[nearest[0]]!r}? " if nearest else ""
    return f"{guess}Choose from {listing(known)}."


def listing(names: Collection[object], limit: int = 20) -> str:
    shown = ", ".join(repr(name) for name in itertools.islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def unique(name: str, taken: Container[str]) -> str:
    """`name`, or the first free one of `name_2`, `name_3`, ..."""
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def name_of(function: object, fallback: str) -> str:
    """What to call a function, a partial or a callable object. A lambda or a nameless wrapper gets the fallback."""
    named = getattr(function, "func", function)
    name = getattr(named, "__name__", type(named).__name__)
    return fallback if name.startswith(("<", "_wrapp")) else str(name)
