"""A case's options, wherever the data has them, and the one that its expected value means."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_uppercase
from typing import Any, Literal
from unicodedata import normalize

import regex

from evalbench._util.literals import as_structure
from evalbench._util.names import loosely
from evalbench._util.values import as_text, plain
from evalbench.scorers.words import plainly_typed

ExpectedAs = Literal["label", "text", "0-based", "1-based"]

_LIST_COLUMNS = ("choices", "options", "answer_choices", "endings", "candidates")
_OPTION_COLUMN = regex.compile(r"(?P<stem>(?:option|choice|answer|ending|opt?|sol)_?|)(?P<label>[a-z]|\d\d?)")
_MARKER = re.compile(r"(?<!\S)(?P<open>[(\[]?)(?P<label>[A-Za-z]|\d\d?)(?P<close>[)\]]|[.:](?=\s|[^\x00-\x7f])|、)")
_PLAINER: dict[regex.Pattern[str], str | Callable[[regex.Match[str]], str]] = {
    regex.compile(r"[^\D0-9]"): lambda digit: str(int(digit[0])),
    regex.compile(r"\\(?:text|math)(?:bf|rm|it|sf)?\s?\{([^{}]*+)\}"): r"\1",
    regex.compile(r"\*\*([A-Z])([.:]?)\*\*"): r"(\1)\2",
    regex.compile(r"\*\*|[`$]|\\[()\[\]]|(?<![^\W_])[*_]|[*_](?![^\W_])|</?(?:b|i|p|em|strong)>"): "",
    regex.compile(r"\\ |[^\S\n]+"): " ",
    regex.compile(r"[【「]"): "(",
    regex.compile(r"[】」]"): ")",
}
_MARKUP = re.compile(r"[\\*_`$<\t\r](?<!<(?![/a-z]))")
_CIRCLED = regex.compile("[①-⑳Ⓐ-ⓩ]")


def without_markup(value: Any) -> str:
    text = as_text(value)
    if text.isascii() and "  " not in text and not _MARKUP.search(text):
        return text.strip()
    text = _CIRCLED.sub(lambda found: f"({normalize('NFKC', found[0])})", plainly_typed(value))
    for markup, plainer in _PLAINER.items():
        text = markup.sub(plainer, text)
    return text.strip()


@dataclass(frozen=True)
class Options:
    """Labels, with a text for each or for none. `aliases` are other labels that a prompt may have given them."""

    labels: Sequence[str]
    texts: Sequence[str] = ()
    aliases: Sequence[str] = ()

    @classmethod
    def of(cls, texts: Iterable[Any], labels: Iterable[Any] | None = None) -> "Options":
        cleaned = [without_markup(text) for text in texts]
        markers = [_MARKER.match(text) for text in cleaned]
        if labels is None and _is_sequence([marker["label"] if marker else "" for marker in markers]):
            labels = [marker["label"] for marker in markers if marker]
            cleaned = [_MARKER.sub("", text, count=1).strip() for text in cleaned]
        letters = list(ascii_uppercase[: len(cleaned)])
        numbers = [str(n + 1) for n in range(len(cleaned))]
        if labels is None:
            return cls(letters, cleaned, numbers) if len(letters) == len(cleaned) else cls(numbers, cleaned)
        given = [label.upper() if len(label) == 1 else label for label in map(without_markup, labels)]
        if len(given) < len(cleaned):
            raise ValueError(f"There are {len(cleaned)} options, and only {len(given)} labels.")
        return cls(given[: len(cleaned)], cleaned, letters if given[0].isdecimal() else ())

    def labelled(self, label: str) -> int | None:
        wanted = label.strip("()[].:。 ").upper()
        return next((index for index, own in enumerate(self.labels) if own.upper() == wanted), None)

    def worded(self, text: str) -> int | None:
        """Letter case counts only where it tells two options apart, as in `Aa` and `aa`."""
        for form in (str, lambda text: text.strip("\"'.。 ").casefold()):
            wanted = form(text)
            forms = list(map(form, self.texts))
            if wanted and wanted in forms:
                return forms.index(wanted)
        return None

    def meant_by(self, expected: Any, reading: ExpectedAs) -> int | None:
        text = without_markup(expected)
        if reading == "text":
            return self.worded(text)
        if reading == "label":
            label, _, rest = text.partition(" ")
            index = self.labelled(label)
            return index if not rest or (self.worded(rest) == index if self.texts else _MARKER.match(label)) else None
        index = int(text) - (reading == "1-based") if text.isdecimal() else -1
        return index if 0 <= index < len(self.labels) else None

    def listed_in(self, expected: Any) -> frozenset[int] | None:
        """The options of `A, B, D`, all of which must be chosen."""
        text = as_text(expected)
        indexes = [self.labelled(label) for label in text.replace(" and ", ",").replace(";", ",").split(",") if label]
        if len(indexes) < 2 or None in indexes or self.worded(text) is not None:
            return None
        return frozenset(index for index in indexes if index is not None)

    def first_like(self, index: int) -> int:
        """Two options with the same text are one answer."""
        return self.texts.index(self.texts[index]) if self.texts and self.texts[index] else index


LETTERS = Options(list(ascii_uppercase))
NUMBERS = Options([str(number) for number in range(27)])
"""What there is to choose from when the data does not say."""


def option_columns(columns: Collection[str]) -> list[str]:
    """One column that lists the options, or else a column for each: `A` to `D`, `option_1` to `option_4`."""
    by_name = {loosely(column): column for column in columns}
    if lists := [by_name[name] for name in _LIST_COLUMNS if name in by_name]:
        return lists[:1]
    families: dict[str, dict[str, str]] = {}
    for name in sorted(by_name, key=lambda name: (len(name), name)):
        if found := _OPTION_COLUMN.fullmatch(name):
            families.setdefault(found["stem"], {})[found["label"]] = by_name[name]
    for family in families.values():
        labels = list(family)
        if size := max((size for size in range(len(labels) + 1) if _is_sequence(labels[:size])), default=0):
            return list(family.values())[:size]
    return []


def options_in(cell: Any, labels: Sequence[Any] | None = None) -> Options | None:
    """From a list, a dict by label, `{"text": [...], "label": [...]}`, or text that has them written out."""
    match as_structure(plain(cell)):
        case str() as text:
            return _written_in(text)
        case {"text": [_, *_] as texts, "label": [*given]}:
            return Options.of(texts, labels or given)
        case [{"text": _, "label": _}, *_] as records:
            return Options.of([one["text"] for one in records], labels or [one["label"] for one in records])
        case Mapping() as record if by_label := {label: text for label, text in record.items() if text is not None}:
            return Options.of(by_label.values(), labels or by_label)
        case [*texts]:
            while texts and not as_text(texts[-1]):  # Cases with fewer options leave the last columns blank.
                texts.pop()
            return Options.of(texts, labels) if texts else None
    return None


@lru_cache(maxsize=1024)
def _written_in(question: str) -> Options | None:
    """The last list, since examples come first. Numbers beside a lettered list are statements, not options."""
    _, gap, last_paragraph = question.rpartition("\n\n")
    options = _written_in(last_paragraph) if gap else None
    if options and options.labels[0] == "A":
        return options
    text = without_markup(question)
    runs: list[list[re.Match[str]]] = []
    open_runs: dict[tuple[Any, ...], list[re.Match[str]]] = {}
    for marker in _MARKER.finditer(text):
        label = marker["label"]
        style = (marker["open"], marker["close"], label.isdecimal(), label.islower())
        run = open_runs.get(style)
        if run and _place(label) == _place(run[-1]["label"]) + 1:
            run.append(marker)
        elif label in ("A", "a", "0", "1"):
            runs.append([marker])
            open_runs[style] = runs[-1]
    if not (lists := [run for run in runs if len(run) > 1]):
        return None
    run = max(lists, key=lambda run: (run[0]["label"].isalpha(), run[0].start()))
    ends = [*(marker.start() for marker in run[1:]), len(text)]
    texts = [text[marker.end() : end].strip().partition("\n")[0] for marker, end in zip(run, ends, strict=True)]
    labels = [marker["label"].upper() for marker in run]
    aliases = list(ascii_uppercase[: len(labels)]) if labels[0].isdecimal() else []
    return Options(labels, [text.rstrip(",; ") for text in texts], aliases)


def _place(label: str) -> int:
    return int(label) if label.isdecimal() else ord(label)


def _is_sequence(labels: Sequence[str]) -> bool:
    if len(labels) < 2 or labels[0] not in ("A", "a", "0", "1") or not all(labels):
        return False
    return all(_place(label) == _place(labels[0]) + step for step, label in enumerate(labels))
