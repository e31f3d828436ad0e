"""Keeping the placeholders of a string that the user's own code fills in."""

import re
from typing import NamedTuple

from evalbench._util.values import shorten, unspaced
from evalbench.tuning.rewriter import UnusableRewrite


class Syntax(NamedTuple):
    """The characters in `doubled` stand for themselves when they are written twice."""

    placeholder: str
    doubled: str

    def split(self, text: str) -> tuple[list[str], list[str]]:
        """The placeholders, and the texts around them."""
        escapes = "".join(f"{re.escape(letter * 2)}|" for letter in self.doubled)
        found = [one for one in re.finditer(f"{escapes}({self.placeholder})", text) if one[1]]
        starts = [0, *(one.end() for one in found)]
        ends = [*(one.start() for one in found), len(text)]
        return [one[1] for one in found], [text[start:end] for start, end in zip(starts, ends, strict=True)]

    def is_escaped(self, texts: list[str]) -> bool:
        return not any(letter in text.replace(letter * 2, "") for text in texts for letter in self.doubled)

    def escaped(self, text: str) -> str:
        return text.translate({ord(letter): letter * 2 for letter in self.doubled})


_SYNTAXES = (
    Syntax(r"\{[\w.\[\]]*+(?:![rsa])?(?::[^{}\s\"']*+)?\}", "{}"),  # str.format
    Syntax(r"\{\{[^{}]++\}\}|\{%[^{}]*?%\}", ""),  # Jinja and Mustache
    Syntax(r"%(?:\(\w+\))?(?:\.\d+)?[sdrf]", "%"),
    Syntax(r"\$(?:\{\w+\}|[^\W\d]\w*+)", "$"),  # string.Template
)
_NAMED = re.compile(r"(?:\{\{?\s*|%\(|\$\{?)([^\W\d]\w*)")


def split(text: str) -> tuple[Syntax | None, list[str], list[str]]:
    """The first syntax in which the text has placeholders, those placeholders, and the texts around them."""
    for syntax in _SYNTAXES:
        placeholders, texts = syntax.split(text)
        if placeholders:
            return syntax, placeholders, texts
    return None, [], [text]


def with_placeholders(new: str, original: str) -> str:
    """The new text, made so that the code which fills in the original can fill it in too."""
    syntax, wanted, own_texts = split(original)
    if syntax is None:
        if invented := [one for one in split(new)[1] if one.startswith("{") and _NAMED.match(one)]:
            raise UnusableRewrite(f"the text added the placeholder {shorten(invented[0], 40)}, which nothing fills")
        return new
    spellings = {unspaced(one): one for one in wanted}
    given, texts = syntax.split(new)
    found = [spellings.get(unspaced(one), one) for one in given]
    if invented := [one for one in found if one not in wanted]:
        raise UnusableRewrite(f"the text added the placeholder {shorten(invented[0], 40)}, which nothing fills")
    names = {one: name[1] for one in wanted if (name := _NAMED.match(one))}
    if _ordered(found) != _ordered(wanted):
        raise UnusableRewrite("the text did not keep the placeholders in their order")
    if syntax.is_escaped(own_texts) and not syntax.is_escaped(texts):
        texts = [syntax.escaped(text) for text in texts]
    kept = "".join(text + placeholder for text, placeholder in zip(texts, [*found, ""], strict=True))
    dropped = [f"{name}: {placeholder}" for placeholder, name in names.items() if placeholder not in found]
    return "\n\n".join([kept, *dropped])


def _ordered(placeholders: list[str]) -> list[str]:
    """From the first to the last that has no name. The place of `{}` or `{% endfor %}` is its meaning."""
    unnamed = [at for at, one in enumerate(placeholders) if not _NAMED.match(one)]
    return placeholders[unnamed[0] : unnamed[-1] + 1] if unnamed else []
