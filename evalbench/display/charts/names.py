"""Names short enough for a chart, that still tell apart what they name."""

import re
from collections.abc import Sequence
from itertools import takewhile

from evalbench._util.formats import one_line

_NARROWEST_PART = 9
_WORDS = re.compile(r"[^\W_]+|.")
_AXIS_OF_A_WORD = re.compile(r"^\w+=(?=[^\W\d])(?!(?:True|False|None)$)")


def short_names(names: Sequence[str], limit: int = 36) -> dict[str, str]:
    """Long ones lose what they all share, then providers and the names of axes, and last the middle of a part."""
    rows = [one_line(name, 1000).split(", ") for name in names]
    columns = [*zip(*rows, strict=True)] if len(set(map(len, rows))) == 1 else [tuple(map(", ".join, rows))]

    def joined() -> list[str]:
        return [", ".join(parts) for parts in zip(*columns, strict=True)]

    if max(map(len, joined()), default=0) > limit:
        columns = [column for column in columns if len(set(column)) > 1] or columns
    for shorten in (_without_axis, _without_provider, _without_shared_words):
        if max(map(len, joined()), default=0) > limit:
            columns = [*map(shorten, columns)]
    parts = columns
    for width in range(limit, _NARROWEST_PART - 1, -1):
        if max(map(len, joined()), default=0) > limit:
            columns = [
                _if_distinct(last, [_cut(text, width) for text in whole])
                for last, whole in zip(columns, parts, strict=True)
            ]
    short = [_cut(text, limit) for text in joined()]
    numbered = (f"{text} #{at + 1}" if short.count(text) > 1 else text for at, text in enumerate(short))
    return dict(zip(names, numbered, strict=True))


def _without_axis(column: tuple[str, ...]) -> tuple[str, ...]:
    """A number means nothing alone, so it keeps the start of its axis's name."""
    return tuple(re.sub(r"^(\w{4})\w{2,}=", r"\1=", _AXIS_OF_A_WORD.sub("", text)) for text in column)


def _without_provider(column: tuple[str, ...]) -> tuple[str, ...]:
    return _if_distinct(column, [text.rpartition("/")[2] or text for text in column])


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: (limit - 1) // 2]}…{text[-(limit // 2) :]}"


def _if_distinct(column: tuple[str, ...], shorter: list[str]) -> tuple[str, ...]:
    return tuple(shorter) if len(set(shorter)) == len(set(column)) else column


def _without_shared_words(column: tuple[str, ...]) -> tuple[str, ...]:
    words = [_WORDS.findall(text) for text in column]
    start = _shared(words)
    end = _shared([own[start:][::-1] for own in words])
    if len("".join(words[0][:start] + words[0][len(words[0]) - end :])) < 8:
        return column
    before = "…" if start else ""
    after = "…" if end else ""
    return tuple(before + "".join(own[start : len(own) - end]) + after for own in words)


def _shared(lists: list[list[str]]) -> int:
    """How many items they all start with. Each keeps at least its last."""
    starts = zip(*(items[:-1] for items in lists), strict=False)
    return len([*takewhile(lambda items: len(set(items)) == 1, starts)]) if lists[1:] else 0
