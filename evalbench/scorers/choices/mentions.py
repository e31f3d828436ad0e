"""Where a sentence names an option or a class, by its label or by its text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex

from evalbench.scorers.answers.reader import AnswerType, PossibleAnswer
from evalbench.scorers.choices.options import Options, without_markup
from evalbench.scorers.numbers import UNSPACED

_LETTER = rf"[\w--{UNSPACED}]"
# Not inside "B-cell", "D.C.", "C++", "A-", "20 °C" or "-1,200". The dot of "B.Paris" does part two words.
_START = rf"(?<!{_LETTER}|{_LETTER}[-']|\d[.,/]|{_LETTER}\.(?!\p{{L}}{{2}})|[\\°^]|-(?=\d))"
_END = rf"(?!{_LETTER}|'{_LETTER}|-(?! )|\.(?!\p{{Lu}}\p{{Ll}}){_LETTER}|[,/:]\d|[+\#%])"
_STARTS_WORD = regex.compile(rf"{_START}|(?={UNSPACED})", regex.V1)
_ENDS_WORD = regex.compile(rf"{_END}|(?<={UNSPACED})", regex.V1)
# The English words in "A good guess", "I think" and "no idea". "A oder B" is about the option.
_EVERYDAY_WORD = regex.compile(
    r"(?:(?<=^\W*|: )A(?! \w+ \(?[B-Z]\b)|I|(?i:no|one|none|all|both)) (?!is\b|or\b|because\b)\p{Ll}|I'\w"
)
_JOINS = regex.compile(r"[^\w/]*+(?!or\b)\w{0,4}[^\w/]*+")


class Mention(NamedTuple):
    start: int
    end: int
    option: int


@dataclass(eq=False)
class Choices(AnswerType):
    """A candidate's value is a set of indexes. It has several only where `allows_several`."""

    options: Options
    allows_several: bool = False
    noun: str = "option"

    @property
    def description(self) -> str:
        labels = self.options.labels
        texts = self.options.texts
        lines = [f"{label}: {text}" for label, text in zip(labels, texts, strict=False)] or [*labels, *texts]
        wanted = "one or more of these, with commas between them" if self.allows_several else "one of these"
        return "\n".join([f"The answer is {wanted}. Where there are labels, give only the label.", *lines])

    def spell(self, value: frozenset[int]) -> str:
        names = self.options.labels or self.options.texts
        return ",".join(names[index] for index in sorted(value))

    def find(self, text: str) -> list[PossibleAnswer]:
        text = without_markup(text)
        mentions: list[Mention] = []
        # Of two that overlap, the longer counts, so the option "Both A and B" is no hedge.
        for one in sorted([*self._texts(text), *self._labels(text)], key=lambda one: (one.start, -one.end)):
            if not mentions or one.start >= mentions[-1].end:
                mentions.append(one)
        gaps = (text[one.end : following.start] for one, following in pairwise(mentions))
        if mentions and self.allows_several and all(map(_JOINS.fullmatch, gaps)):
            chosen = frozenset(one.option for one in mentions)
            return [PossibleAnswer(chosen, text[: mentions[0].start], text[mentions[-1].end :])]
        return [PossibleAnswer(frozenset([one.option]), text[: one.start], text[one.end :]) for one in mentions]

    @cached_property
    def _indexes(self) -> dict[str, int]:
        """By label or alias, in any letter case."""
        aliases = () if any(text[:1].isdigit() for text in self.options.texts) else self.options.aliases
        return {label.casefold(): at for names in (aliases, self.options.labels) for at, label in enumerate(names)}

    def _labels(self, text: str) -> list[Mention]:
        """A small letter, or a number for a lettered option, counts only at either end of the sentence."""
        labels = self.options.labels
        indexes = self._indexes
        if not indexes:
            return []
        sure, doubtful = [], []
        for found in _pattern_for(tuple(indexes)).finditer(text):
            index = indexes.get(found[0].casefold())
            if index is None or _EVERYDAY_WORD.match(text, found.start()):
                continue
            mention = Mention(*found.span(), index)
            if found[0] == labels[index] or (found[0].isalpha() and text.startswith(")", found.end())):
                sure.append(mention)
            else:
                doubtful.append(mention)
        if sure or not doubtful:
            return sure
        opens = doubtful[0].start <= 1 and not text.startswith(" ", doubtful[0].end)
        return doubtful if opens or " " not in text[doubtful[-1].end :] else []

    def _texts(self, text: str) -> Iterator[Mention]:
        """Letter case counts only where it tells two options apart, as in `Aa` and `aa`."""
        texts = self.options.texts
        heeds_case = len({option.lower() for option in texts}) < len(set(texts))
        searched = text if heeds_case else _lower(text)
        for index, option in enumerate(texts):
            wanted = (option if heeds_case else _lower(option)).rstrip(".。")
            start = searched.find(wanted) if wanted else -1
            while start >= 0:
                end = start + len(wanted)
                is_everyday = " " not in wanted and _EVERYDAY_WORD.match(text, start)
                if _STARTS_WORD.match(text, start) and _ENDS_WORD.match(text, end) and not is_everyday:
                    yield Mention(start, end, self.options.first_like(index))
                start = searched.find(wanted, end)


def _lower(text: str) -> str:
    return text.replace("İ", "i").lower()  # İ alone would get longer, and shift the positions.


@lru_cache(maxsize=64)
def _pattern_for(labels: tuple[str, ...]) -> regex.Pattern[str]:
    """What comes before `_START` only rules out most places sooner."""
    either = "|".join(map(regex.escape, labels))
    return regex.compile(rf"(?<![a-zA-Z])(?=(?i:{either})(?![a-zA-Z])){_START}(?i:{either}){_END}", regex.V1)
