"""Which parts of a function may have caused each failure, going by the traces. It decides only what is tried first."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from evalbench._util.values import as_text
from evalbench.core.spans import Span
from evalbench.core.trial import Trial
from evalbench.scorers.words import has_words
from evalbench.tuning.functions.candidates import FunctionCandidate
from evalbench.tuning.functions.placeholders import split
from evalbench.tuning.functions.traced import step_name
from evalbench.tuning.performance import Performance


class PartCall(NamedTuple):
    """One use of a part in a trial. `replies` are the spans of the model calls that it led to."""

    part: str
    values: dict[str, Any] | None
    output: Any
    error: str | None
    replies: list[Span]

    @property
    def is_broken(self) -> bool:
        return self.error is not None or any(span.finish_reason == "length" for span in self.replies)

    def has(self, answer: Any) -> bool:
        return bool(as_text(answer)) and has_words(as_text(self.output), as_text(answer), ignore_case=True)


def calls_in(trial: Trial, candidate: FunctionCandidate) -> list[PartCall]:
    """In order. A string was used wherever a model was sent its longest stretch without a placeholder."""
    prompts = {step_name(name): name for name, part in candidate.parts.items() if not isinstance(part, str)}
    strings = {name: max(split(part)[2], key=len) for name, part in candidate.parts.items() if isinstance(part, str)}
    calls = []
    for span in trial.spans:
        if span.kind == "step" and span.name in prompts:
            replies = [one for one in trial.spans if one.parent == span.id and one.kind == "model"]
            values = span.input if isinstance(span.input, dict) else None
            calls.append(PartCall(prompts[span.name], values, span.output, span.error, replies))
        elif span.kind == "model":
            sent = "\n".join(message.text for message in span.input or ())
            used = [name for name, text in strings.items() if text.strip() and text.strip() in sent]
            calls += [PartCall(name, None, span.output and span.output.text, span.error, [span]) for name in used]
    return calls


def suspects(performance: Performance[FunctionCandidate]) -> dict[int, set[str]]:
    """For each failed case. A part that no trace shows, such as a tool's description, is a suspect in all."""
    candidate = performance.candidate
    seen = {call.part for trial in performance.trials for call in calls_in(trial, candidate)}
    carriers = _carriers(performance)
    found = {}
    for case in performance.failures:
        calls = calls_in(performance.trial(case, best=False), candidate)
        found[case] = _suspects_among(calls, performance.expected(case), carriers) | (candidate.parts.keys() - seen)
    return found


def _carriers(performance: Performance[FunctionCandidate]) -> set[str]:
    """The parts whose reply holds the expected answer in most of the passes that use them."""
    uses = Counter[str]()
    hits = Counter[str]()
    for case in performance.successes:
        calls = calls_in(performance.trial(case, best=True), performance.candidate)
        uses.update({call.part for call in calls})
        hits.update({call.part for call in calls if call.has(performance.expected(case))})
    return {part for part in uses if 2 * hits[part] > uses[part]}


def _suspects_among(calls: Sequence[PartCall], expected: Any, carriers: set[str]) -> set[str]:
    """Those that broke, or else those from the last that had the expected answer to the first that should have."""
    if broken := {call.part for call in calls if call.is_broken}:
        return broken
    start = max((at + 1 for at, call in enumerate(calls[:-1]) if call.has(expected)), default=0)
    found = set()
    for call in calls[start:]:
        found.add(call.part)
        if call.part in carriers:
            break
    return found
