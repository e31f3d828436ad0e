"""What a model reads in order to rewrite a text, as in GEPA: the failures' traces and the scorers' reasons."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evalbench._util.values import as_text, shorten
from evalbench.core.spans import Span
from evalbench.tuning.performance import Performance
from evalbench.tuning.rewriter import MOST_ADDED, Request

_FAILURES_SHOWN = 5
_SUCCESSES_SHOWN = 2
_REWRITES_SHOWN = 2
_STEPS_SHOWN = 12
_LONGEST_VALUE = 1500
_TASK = (
    "The text to rewrite is given to a language model. In each failed case, compare the model's reply with what was "
    "expected, and work out which general rules and which form of reply would have passed. Then write a better version "
    "of the text that states those rules and that form. Do not copy the cases into it. Keep each placeholder exactly "
    "as it is, and add none."
)


def rewrite_request(
    performance: Performance[Any],
    failures: Sequence[int],
    text: str,
    context: Mapping[str, str],
    worse: Sequence[str],
    misses: int,
) -> Request:
    """`worse` are earlier rewrites. Each request shows other `failures` than the one before, if there are any."""
    failed = failures_to_show(failures, len(worse) + misses)
    passed = [case for case in performance.successes if case not in performance.failures][:_SUCCESSES_SHOWN]
    material = {
        **context,
        "findings": "\n".join(finding.text for finding in performance.findings[:3]),
        "good_cases": "\n\n".join(_case(performance, case, best=True) for case in passed),
        "failed_cases": "\n\n".join(_case(performance, case, best=False) for case in failed),
        "all_possible_answers": ", ".join(performance.classes),
        "earlier_rewrites_that_did_worse": "\n\n".join(shorten(one, MOST_ADDED) for one in worse[-_REWRITES_SHOWN:]),
        "text_to_rewrite": text or "(Empty. Write instructions for the system message.)",
    }
    return Request(material, _TASK, text, "what_the_expected_values_have_in_common")


def failures_to_show(failures: Sequence[int], turn: int) -> list[int]:
    start = turn * _FAILURES_SHOWN % len(failures)
    return [*failures[start:], *failures[:start]][:_FAILURES_SHOWN]


def as_lines(values: Sequence[tuple[str, Any]]) -> str:
    shown = ((name, as_text(value)) for name, value in values if value is not None)
    return "\n".join(f"{name}: {shorten(text, _LONGEST_VALUE)}" for name, text in shown)


def _case(performance: Performance[Any], case: int, *, best: bool) -> str:
    trial = performance.trial(case, best=best)
    lines = [*performance.values(case).items(), *[*_steps(trial.spans)][:_STEPS_SHOWN]]
    lines += [("Reply", trial.output), ("Error", trial.error), ("Expected", performance.expected(case))]
    lines += [
        (f"Score {key or scorer}", f"{as_text(score.value)} {score.reason or ''}".strip() or None)
        for scorer, result in trial.scored.items()
        for key, score in result.scores.items()
    ]
    return as_lines(lines)


def _steps(spans: Sequence[Span]) -> Iterator[tuple[str, Any]]:
    """What led to the reply. A model's words are left out where they are its step's result, or the only span."""
    results = {span.id: as_text(span.output) for span in spans if span.kind == "step"}
    for span in spans if len(spans) > 1 else ():
        if span.kind == "tool":
            yield f"Tool {span.name} {shorten(as_text(span.input), 300)}", span.error or as_text(span.output)
        elif span.kind == "step":
            yield f"Step {span.name}", span.error or span.output
        elif span.output and span.output.text and span.output.text != results.get(span.parent or 0):
            yield "Model", span.output.text
