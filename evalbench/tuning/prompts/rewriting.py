"""Having a model rewrite a prompt's instructions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from evalbench._util.values import shorten, unspaced
from evalbench.tasks.prompt import Prompt
from evalbench.tasks.templates import Template
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.edits import (
    added_to_system,
    escaped,
    paragraphs,
    system_text,
    user_text,
    with_system_text,
    with_user_text,
)
from evalbench.tuning.prompts.performance import PromptPerformance
from evalbench.tuning.reflection import rewrite_request
from evalbench.tuning.rewriter import Rewriter, UnusableRewrite, new_text

_TAG = re.compile(r"""\{\{(?:"[^"]*+"|'[^']*+'|[^"'])*?\}\}""")
_VARIABLE = re.compile(r"\{\{\s*+([\w.]++)\s*+\}\}")


def rewritten(
    rewriter: Rewriter, performance: PromptPerformance, earlier: Sequence[PromptCandidate], dollars: float
) -> PromptCandidate | None:
    candidate = performance.candidate
    base = candidate.base
    text, put = _text_to_rewrite(performance)
    context = {**performance.context, "whole_prompt": base.source if base.source != f"[user]\n{text}" else ""}
    worse = [one.base.source for one in earlier if one.name == "rewrite" and one.base.source != base.source]

    def use(reply: str, request: str) -> PromptCandidate:
        prompt = put(base, as_template(reply, text, request))
        new = replace(candidate, base=prompt, name="rewrite", reason=f"Rewritten by {rewriter.name}")
        if any(one.is_same_as(new.task) for one in (candidate, *earlier)):
            raise UnusableRewrite("the reply was a prompt that had been tried")
        return new

    request = partial(rewrite_request, performance.whole, performance.failures, text, context, worse)
    return rewriter.write(request, use, performance.whole.experiment, dollars, performance.part)


def as_template(reply: str, original: str, request: str) -> str:
    """The new text in `reply`, in which only the tags of the `original` template are code.

    A variable in single braces, or one that was dropped, is put back. A new one cannot be filled, unless it is only
    text that the model quoted from the `request`.
    """
    text = new_text(reply, original)
    tags = {unspaced(tag): tag for tag in _TAG.findall(original)}
    single_braces = {short[1:-1]: tag for short, tag in tags.items() if _VARIABLE.fullmatch(tag)}
    own_text = unspaced(_TAG.sub("", original))
    spellings = tags | {short: tag for short, tag in single_braces.items() if short not in own_text}
    pattern = "|".join(r"\s*+".join(map(re.escape, short)) for short in spellings) or "(?!)"
    pieces = re.split(f"({pattern})", text)
    for found in _VARIABLE.finditer("\0".join(pieces[::2])):
        if found[0] not in request:
            raise UnusableRewrite(
                f"the text used the variable {shorten(found[1], 40)!r}, which the prompt does not have"
            )
    kept = [spellings[unspaced(piece)] for piece in pieces[1::2]]
    pieces[::2] = map(escaped, pieces[::2])
    pieces[1::2] = kept
    dropped = [tag for tag in tags.values() if tag not in kept and Template(tag).variables]
    return paragraphs("".join(pieces), "\n".join(f"{min(Template(tag).variables)}: {tag}" for tag in dropped))


def _text_to_rewrite(performance: PromptPerformance) -> tuple[str, Callable[[Prompt, str], Prompt]]:
    """The longer of the user's and the system's text, and how to put a new one in its place.

    A text with loops or conditions is left alone, since they would not survive.
    """
    base = performance.candidate.base
    texts = [(user_text(base) or "", with_user_text)] if performance.ends_with_text else []
    texts.append((system_text(base), with_system_text))
    simple = [(text, put) for text, put in texts if not re.search(r"\{[%#]", _TAG.sub("", text))]
    return max(simple, key=lambda one: len(_TAG.sub("", one[0])), default=("", added_to_system))
