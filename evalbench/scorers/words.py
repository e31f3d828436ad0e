"""Where words start and end, in any script."""

import re
import string
from functools import lru_cache
from typing import Any
from unicodedata import normalize as normalize_unicode

import regex

from evalbench._util.values import as_text, tidy
from evalbench.scorers.equality import json_data
from evalbench.scorers.numbers import NUMBER, UNSPACED, value_of

_LETTER = rf"[\p{{L}}\p{{M}}--{UNSPACED}]"
_WORD = regex.compile(
    rf"""
      (?P<number> {NUMBER} ) (?: \.\d+ | :\d\d (?!\d) )*     # With the rest of a version or a time.
    | {_LETTER} (?: (?: \.{_LETTER} (?!{_LETTER}) )+ | (?: \+\+? | \# ) (?!\w) )     # U.S.A, e.g, C++
    | (?: non- )? {_LETTER} (?: {_LETTER} | \d | _ (?={_LETTER}|\d) )* (?: 't\b )?   # B12, not_spam, can't
    | (?<=\w) ' (?: [sdm] | re | ve | ll ) \b
    | \p{{Hangul}}+
    | [\p{{L}}\p{{N}}\p{{So}}\p{{Sm}}] \p{{M}}*                # One character, in a script without spaces.
    """,
    regex.VERBOSE | regex.V1,
)
# What may be joined to the start or the end of a word, and leave it the same word.
_PREFIX = regex.compile(
    r"""
      (?<= \b (?: [وف]? (?: [بكل] | [بك]?ال | لل )? | [ושהבלמכ]{1,3} ) ) \B (?= \w{3} )   # "and", "in", "the"
    | (?<= \\[nrt] ) | (?= _ )                               # A line break in JSON text.
    """,
    regex.VERBOSE,
)
_SUFFIX = regex.compile(
    r"""
      (?<= \p{Hangul} )                                      # Korean particles, and forms of "to be" and "to do".
      (?: [은는이가을를의에와과도만로라랑나야요다인일임입였예들님께하한합했해되된됩]
        | 으로 | 부터 | 까지 | 보다 | 처럼 )
    | (?: (?<=\d) \.00? | (?<=\.\d{1,9}) 0+ ) (?! [.,]?\d )  # 12.00 is 12.
    | :00 (?! :?\d )
    | (?<= _ )
    """,
    regex.VERBOSE,
)
# The English words "a" and "I", as opposed to the letters in "A is right" or "option A fits".
_NOT_A_LETTER = regex.compile(
    r"""
    (?: \ba (?= \ ["'*]*\w\w ) | (?: (?<= (?:^|[.!?\n]) [\s"*]{0,9} ) A | \b[Ii] ) (?= \ \p{Ll}{2} | '\w ) )
    (?! \ (?: is | was | and | or | because | since | as | seems | fits ) \b )
    """,
    regex.VERBOSE,
)
_CHINESE_NUMBER = regex.compile("[〇零一二三四五六七八九十百千万萬亿億]+")
# Arabic and Hebrew are written with or without their vowels.
_OPTIONAL_MARKS = regex.compile(r"[\u0640\u064b-\u0652\u0670\u05b0-\u05bc\u05c1\u05c2\u00ad\u200b\u2060\ufeff\ufe0f]")
# Full-width and half-width forms, ligatures and styled letters. Between ASCII digits, a wide comma parts two numbers.
_VARIANTS = regex.compile(r"(?:(?!(?<=[0-9])，)[\p{Zs}\uff01-\uffee\ufb00-\ufb06\U0001d400-\U0001d7ff])+")
_MARKS = str.maketrans("’‒–−﹣", "'----")
# What is not one plain space already. Numbers on two lines must not join as 7 200 does.
_SPACES = re.compile(r"\s(?<! (?!\s))(?:(?<!\d\s)\s*|\s*(?!\d))")
# No word reaches across a space, unless that is inside a number such as `1 250`, `1 / 2` or `1 and 1/2`.
_CHUNK = re.compile(r"[^ ]++(?:(?<=\d) (?:and |/ )?\d[^ ]*+)*+")
_DOT = regex.compile(r"\.(?!\d)")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = ("a", "an", "the")
_ARTICLE = regex.compile(rf"\b(?:{'|'.join(_ARTICLES)})\b")


def plainly_typed(value: Any, ignore_case: bool = False) -> str:
    """The text with one form of each letter, digit, dash and space, for searching in."""
    text = as_text(value)
    if not text.isascii():
        text = _VARIANTS.sub(lambda found: normalize_unicode("NFKC", found[0]), _OPTIONAL_MARKS.sub("", text))
        text = text.translate(_MARKS)
    return tidy(text, ignore_case)


def _folded(value: Any, ignore_case: bool) -> str:
    return _SPACES.sub(" ", plainly_typed(json_data(value), ignore_case))


def has_words(value: Any, phrase: Any, ignore_case: bool) -> bool:
    """Whether the phrase stands in the text without starting or ending inside a word or a number."""
    wanted = _folded(phrase, ignore_case)
    if wanted.lower() in ("a", "i"):
        value = _NOT_A_LETTER.sub("", plainly_typed(value))
    text = _folded(value, ignore_case)
    start = text.find(wanted)
    if start < 0 or text == wanted:
        return start == 0
    units = _CHINESE_NUMBER if _CHINESE_NUMBER.fullmatch(wanted) else _WORD
    inside = {position for word in units.finditer(text) for position in range(word.start() + 1, word.end())}
    while start >= 0:
        end = start + len(wanted)
        if (start not in inside or _PREFIX.match(text, start, end)) and (end not in inside or _SUFFIX.match(text, end)):
            return True
        start = text.find(wanted, start + 1)
    return False


def words(value: Any) -> list[str]:
    """In lower case and without punctuation. Each number is one word, the same however it is written."""
    chunks = _CHUNK.findall(_folded(value, ignore_case=True).replace("'", ""))
    return [word for chunk in chunks for word in _words_in(chunk)]


@lru_cache(maxsize=2**14)
def _words_in(chunk: str) -> tuple[str, ...]:
    """Most chunks of a language recur, and looking one up is many times faster than reading it."""
    found = _WORD.finditer(chunk)
    return tuple(str(value_of(word)) if word["number"] == word[0] else _DOT.sub("", word[0]) for word in found)


def comparable_words(answer: Any, option: Any, normalize: str | None) -> tuple[list[str], list[str]]:
    """The words of both, less articles. An expected `A` or `) ]` would vanish that way, so it keeps what it has."""
    if normalize:  # SQuAD's rule (Rajpurkar et al., 2016).
        texts = [tidy(side).lower().translate(_NO_PUNCTUATION) for side in (answer, option)]
        every = [text.split() for text in texts]
        main = [_ARTICLE.sub(" ", text).split() for text in texts]
    else:
        every = [words(answer), words(option)]
        # No article comes last: that is the A of "vitamin A".
        main = [[word for word in side[:-1] if word not in _ARTICLES] + side[-1:] for side in every]
    given, wanted = main if main[1] else every if every[1] else ([tidy(answer)], [tidy(option)])
    return given, wanted
