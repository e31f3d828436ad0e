"""The changes that a diagnosis calls for: more tokens, and an instruction on the form of the reply."""

import re
from collections.abc import Iterator
from dataclasses import replace

from evalbench._util.literals import as_structure
from evalbench._util.values import as_text, tidy
from evalbench.scorers.words import has_words
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.edits import added_to_system, escaped, paragraphs, user_text, with_user_text
from evalbench.tuning.prompts.performance import PromptPerformance

_TOKEN_FACTOR, _MOST_TOKENS = 4, 32_000
_NUMBER = re.compile(r"[-+]?\d[\d,]*+(\.\d+)?")
_ALWAYS_ANSWER = "Always give an answer in the form that is asked for, even if you are unsure. Keep it short."


def fixes(performance: PromptPerformance) -> Iterator[PromptCandidate]:
    """In the order of the findings, which is by how many failures each accounts for."""
    for finding in performance.whole.findings:
        if finding.cause == "fallback":  # The same reply to every case says nothing of its form.
            continue
        if finding.kind == "cut_off" and finding.cause != "loop":
            yield from _more_tokens(performance)
        if finding.kind in ("cut_off", "format", "no_answer"):
            yield from _instructed(performance, _form(performance))
        if finding.kind == "no_answer":
            yield from _instructed(performance, _ALWAYS_ANSWER)
    labels = {tidy(label, ignore_case=True) for label in performance.whole.classes}
    outputs = {case: performance.reply(case, best=False) for case in performance.failures}
    is_off_list = bool(labels) and any(tidy(output, ignore_case=True) not in labels for output in outputs.values())
    # A mention is too little for a diagnosis to call the answer right, but enough to be worth a trial.
    mentions = sum(_mentions(output, performance.expected(case)) for case, output in outputs.items())
    if is_off_list or mentions > len(outputs) / 2:
        yield from _instructed(performance, _form(performance))


def _mentions(output: object, expected: object) -> bool:
    answer = as_text(expected)
    return isinstance(output, str) and bool(answer) and has_words(output, answer, ignore_case=True)


def still_more_tokens(performance: PromptPerformance) -> PromptCandidate | None:
    """A higher limit that was still too low has not been shown to be useless. It is raised only so far."""
    fix = next(fixes(performance), None) if performance.candidate.name == "more tokens" else None
    if fix is None or fix.name != "more tokens":
        return None
    return fix if fix.base.params[_limit_name(fix)] <= _MOST_TOKENS else None


def _limit_name(candidate: PromptCandidate) -> str:
    return "max_completion_tokens" if candidate.base.params.get("max_completion_tokens") else "max_tokens"


def _more_tokens(performance: PromptPerformance) -> Iterator[PromptCandidate]:
    candidate = performance.candidate
    params = performance.candidate.base.params
    name = _limit_name(candidate)
    reached = [trial.output_tokens or 0 for trial in performance.trials if trial.is_cut_off]
    limit = _TOKEN_FACTOR * (params.get(name) or max(reached, default=0))
    if reached and limit:
        base = candidate.base.replace(**{name: limit})
        yield replace(candidate, base=base, name="more tokens", reason=f"{name}={limit}, since replies were cut off")


def _instructed(performance: PromptPerformance, instruction: str) -> Iterator[PromptCandidate]:
    candidate = performance.candidate
    text = escaped(instruction)
    base = candidate.base
    if base.schema is not None or text in base.source or not performance.gives_output:
        return
    if performance.ends_with_text:
        base = with_user_text(base, paragraphs((user_text(base) or "").rstrip("\n"), text))
    else:
        base = added_to_system(base, text)
    yield replace(candidate, base=base, name="instruction", reason=f"Adds “{instruction}”")


def _form(performance: PromptPerformance) -> str:
    answers = [*map(as_structure, performance.whole.answers)]
    if answers and all(isinstance(answer, dict) for answer in answers):
        keys = [key for key in answers[0] if all(key in answer for answer in answers)]
        instruction = "Reply with one JSON object only, with no code fence."
        return f"{instruction} Its keys are {as_text(keys)}." if keys else instruction
    if answers and all(_NUMBER.fullmatch(as_text(answer)) for answer in answers):
        return "Reply with the number only."
    if labels := performance.whole.classes:
        return f"Reply with exactly one of these, and nothing else: {', '.join(labels)}."
    return "Reply with the answer only, with no other words or formatting."
