"""What math-verify overlooks: it drops scales, bases and units, and reads a word as a product and a time as a ratio."""

from decimal import Decimal

import regex

from evalbench.scorers.numbers import numbers_in

_SCALE = r"(?:hundred|thousand|[mb]illion|trillion|dozen|lakh|crore)s?\b"
_SCALED = regex.compile(
    rf"(?<![\d.,/^])\d[\d,.]{{0,30}}(?:(?:[ ~]|\\[ ,])?(?:{_SCALE}|\\text\{{ ?{_SCALE}\}})"
    rf"|[百千万萬亿億](?![克米分])\d{{0,4}}){{1,6}}",
    regex.I,
)
_METRE = "met(?:er|re)s?"
_LITRE = "lit(?:er|re)s?"
_UNITS = (
    *(f"{short}m|{long}{_METRE}" for short, long in (("", ""), ("m", "milli"), ("c", "centi"), ("k", "kilo"))),
    *(f"{short}g|{long}grams?" for short, long in (("", ""), ("m", "milli"), ("k", "kilo"))),
    *(f"l|{_LITRE}", f"ml|milli{_LITRE}", "inch(?:es)?", "ft|foot|feet", "yd|yards?", "mi|miles?", "lbs?|pounds?"),
    *("oz|ounces?", "ms|milliseconds?", "s|secs?|seconds?", "mins?|minutes?", "h|hrs?|hours?", "days?", "weeks?"),
    *("months?", "years?", "dollars?", "cents?", "euros?", r"a\.?m", r"p\.?m", "° ?C", "° ?F"),
)
_UNIT = regex.compile(
    r"[\d}](?:[ ~$]|\\[ ,;]|\\(?:text|mathrm|mbox)\{){0,4}"
    rf"(?:{'|'.join(f'({unit})' for unit in _UNITS)})(?![a-z/]| per\b)(?:\}}?\^\{{?[23])?\D{{0,80}}\Z",
    regex.I,
)
_TIME = regex.compile(r"(?<![\d:])0?(\d\d?(?::[0-5]\d){1,2})\D{0,80}\Z")
_BASE = regex.compile(r"[\dA-F]+_\{?(\d+)\}?")
WORD = regex.compile(r"(?:\\text\w*\{)?\s*(\p{L}{2,})\s*\}?")
PRODUCT = "(?:[abc]{2}|[mn]{2}|[pqr]{2}|[uvw]{2}|[xyz]{2,3})"


def with_scales_applied(text: str) -> str:
    """`2 million` becomes `2000000`."""

    def in_digits(found: regex.Match[str]) -> str:
        value, *others = [one.value for one in numbers_in(found[0])] or [None]
        return found[0] if value is None or others else f"{Decimal(value.numerator) / value.denominator:f}"

    return _SCALED.sub(in_digits, text)


def have_other_units(one: str, other: str) -> bool:
    """Whether the last numbers of both texts have a unit, and not the same."""
    first, second = (_UNIT.search(text[-200:]) for text in (one, other))
    return bool(first and second and first.lastindex != second.lastindex)


def are_other_times(one: str, other: str) -> bool:
    first, second = (_TIME.search(text[-200:]) for text in (one, other))
    return bool(first and second and first[1] != second[1])


def have_other_bases(one: str, other: str) -> bool:
    first, second = (_BASE.fullmatch(formula) for formula in (one, other))
    return bool(first and second and first[1] != second[1])


def are_other_words(one: str, other: str) -> bool:
    first, second = (WORD.fullmatch(formula) for formula in (one, other))
    return bool(
        first and second and first[1].casefold() != second[1].casefold() and not regex.fullmatch(PRODUCT, second[1])
    )
