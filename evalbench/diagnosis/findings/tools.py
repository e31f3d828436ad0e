"""Tools, tool errors, loops and steps that go with failure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from evalbench._util.arrays import Flags
from evalbench._util.formats import one_line
from evalbench._util.values import as_text
from evalbench.core.spans import Span, reports_error
from evalbench.diagnosis.findings.failures import VariantFailures
from evalbench.diagnosis.findings.lengths import trend
from evalbench.diagnosis.findings.significance import Association, Tester

_LOOP = 3
_PATTERNS = {
    "call": ("that call {}", "Open a few traces and check the arguments of {}. These may also be the harder tasks."),
    "no call": ("that never call {}", "Check whether these needed {}. If so, say in its description when to use it."),
    "error": ("in which {} gives an error", "Read the errors of {}, and have them tell the agent how to recover."),
    "any error": ("with a tool error", "Read the errors, and have them tell the agent how to recover."),
    "loop": (
        f"that make the same call {_LOOP} times or more",
        "Read what the repeated call returns. Tell the agent what to do when a call does not help.",
    ),
    "step": ("that go through the step {}", "Open a few traces and check what {} takes and gives."),
    "no step": ("that skip the step {}", "Open a few traces to see why they skip {}."),
}


def tool_patterns(side: VariantFailures) -> Iterator[Association]:
    whole = side.whole
    results = side.whole.analysis.results
    if not any(_activity(one.spans) for one in results.table.details(np.append(side.read[:200], side.some_passes))):
        return
    # A crash ends a trial early, so its missing calls say nothing.
    among = (
        side.at_risk & whole.sampled_cases(whole.at_risk)[:, None] & whole.analysis.has_status("ok")[:, side.variant]
    )
    features: dict[tuple[str, str], Flags] = defaultdict(lambda: np.zeros_like(among))
    calls = np.zeros(among.shape)
    for (case, repeat), details in zip(np.argwhere(among), results.table.details(side.positions(among)), strict=True):
        spans = _activity(details.spans)
        calls[case, repeat] = sum(span.kind == "tool" for span in spans)
        for feature in _features(spans):
            features[feature][case, repeat] = True
    tester = Tester(side, among)
    for (pattern, name), has_it in sorted(features.items()):
        is_usual = pattern in ("call", "step") and has_it.sum() > among.sum() / 2
        subject, step = (
            text.format(one_line(name, 60)) for text in _PATTERNS[f"no {pattern}" if is_usual else pattern]
        )
        yield tester.contrast("tool", ~has_it if is_usual else has_it, subject, step)
    step = "Open a long trace to see where the agent goes astray. These may also be the harder tasks."
    yield trend(tester, "tool", calls, "the number of tool calls", "calls", step)


def _activity(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if span.kind != "model" and not span.is_logged]


def _features(spans: Sequence[Span]) -> Iterator[tuple[str, str]]:
    for span in spans:
        yield "call" if span.kind == "tool" else "step", span.name
        if span.error or (span.kind == "tool" and reports_error(span.output)):
            yield "error", span.name
            if span.kind == "tool":
                yield "any error", ""
    calls = Counter((span.name, as_text(span.input)) for span in spans if span.kind == "tool")
    if max(calls.values(), default=0) >= _LOOP:
        yield "loop", ""
