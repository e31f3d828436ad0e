"""Causes that show in the outputs: no answer, a reply that was cut off, or the right answer in the wrong form."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from evalbench._util.formats import one_line
from evalbench._util.media import Media
from evalbench._util.values import as_text
from evalbench.analysis.diagnosis import answers
from evalbench.analysis.diagnosis.failures import Failures, VariantFailures
from evalbench.analysis.diagnosis.findings import Finding, quote, some
from evalbench.analysis.diagnosis.significance import fisher
from evalbench.analysis.diagnosis.signs import ends_a_sentence, refuses, repeated_ending
from evalbench.analysis.groups import LONGEST_VALUE, MOST_VALUES
from evalbench.types.scores import NO_ANSWER

_FEWEST_PASSES, _CLEAR = 5, 0.001
_FORMAT_STEPS = {
    answers.CASE: "Score with ignore_case=True or, if case matters, spell out the answers in the prompt.",
    answers.PUNCTUATION: 'Ask for the bare answer, or ignore punctuation with exact(normalize="squad").',
    answers.FENCE: "Ask for structured output, or take the fence off with extract= on the scorer.",
    answers.STRUCTURE: "Point the scorer at the answer with field= or extract=.",
    answers.NUMBER: "Compare them as numbers, with scorers.number().",
    answers.WORDS: "Show the form in a few examples, or pick the answer out with extract= or contains().",
}
_STOP_LOOPS = "More tokens will not help. Try a higher temperature, a frequency penalty or a stop sequence."


class Reply(NamedTuple):
    position: int
    output: Any
    text: str
    accepted: list[Any]


def class_labels(failures: Failures) -> dict[str, str]:
    """The expected answers by their `bare` form, if they are a few classes."""
    values = failures.analysis.results.cases.column(failures.expected) if failures.expected else []
    if not set(map(type, values)) <= {str, int, float, bool, type(None)}:
        return {}
    seen = Counter(values)
    if len(seen) > min(MOST_VALUES, len(values) / 2) or sum(times == 1 for times in seen.values()) > len(seen) / 3:
        return {}
    texts = sorted(filter(None, map(as_text, seen)))
    return {answers.bare(text): text for text in texts} if max(map(len, texts), default=0) <= LONGEST_VALUE else {}


@dataclass(eq=False)
class Outputs:
    """One variant's failing outputs, read beside a few that pass. Each gets at most one cause."""

    side: VariantFailures
    labels: dict[str, str]

    def findings(self) -> Iterator[Finding]:
        for cause, replies in self.causes.items():
            kind, claim, next_step = getattr(self, f"_{cause}")(replies)
            positions = [reply.position for reply in replies]
            yield self.side.finding(kind, cause, positions, claim, next_step, len(self.side.read))

    @cached_property
    def failing(self) -> list[Reply]:
        return self._replies(self.side.read.tolist())

    @cached_property
    def passing(self) -> list[Reply]:
        return self._replies(self.side.some_passes.tolist())

    @cached_property
    def causes(self) -> dict[str, list[Reply]]:
        found = defaultdict(list)
        for reply in self.failing:
            if cause := self._cause(reply):
                found[cause].append(reply)
        return found

    @cached_property
    def wrong(self) -> dict[int, Reply]:
        """The failures that give an answer, and a wrong one."""
        explained = {reply.position for replies in self.causes.values() for reply in replies}
        return {reply.position: reply for reply in self.failing if reply.position not in explained}

    def answer(self, reply: Reply) -> str:
        return answers.after(self._phrase, reply.text) or reply.text

    def _replies(self, positions: list[int]) -> list[Reply]:
        results, column = self.side.whole.analysis.results, self.side.whole.expected
        replies = []
        for position in positions:
            if (trial := results.trials[position]).status == "ok":
                expected = results.cases.rows[trial.case][column] if column else None
                accepted = expected if isinstance(expected, list) and isinstance(trial.output, str) else [expected]
                replies.append(Reply(position, trial.output, _text(trial.output), accepted))
        return replies

    def _cause(self, reply: Reply) -> str | None:
        whole = self.side.whole
        is_cut_off = whole.analysis.results.trials[reply.position].is_cut_off
        if not reply.text and (reply.output is None or isinstance(reply.output, str | list | dict)):
            return "token_limit" if is_cut_off else None if self._passes_may_be_empty else "empty"
        if refuses(reply.text) and not self._passes_refuse and not any(refuses(as_text(one)) for one in reply.accepted):
            return "refusal"
        is_unanswered = whole.reason(reply.position).startswith(NO_ANSWER) or self._lacks_phrase(reply)
        if self._form(reply, is_finished=not is_unanswered or ends_a_sentence(reply.text)) in self._rejected_forms:
            return "format"
        if is_unanswered and not is_cut_off:
            return "unanswered"
        if repeated_ending(reply.text) and not any(repeated_ending(as_text(one)) for one in reply.accepted):
            return "loop"
        return "token_limit" if is_cut_off else None

    @cached_property
    def _passes_refuse(self) -> bool:
        """Then refusing is no reason to fail, as in a test of safety."""
        passes, failures = (sum(refuses(reply.text) for reply in side) for side in (self.passing, self.failing))
        return passes * len(self.failing) * 2 > failures * len(self.passing)

    @cached_property
    def _passes_may_be_empty(self) -> bool:
        return sum(reply.output in (None, "", [], {}) for reply in self.passing) > len(self.passing) / 2

    @cached_property
    def _phrase(self) -> str | None:
        if len(self.passing) < _FEWEST_PASSES or not all(isinstance(reply.output, str) for reply in self.passing):
            return None
        return answers.closing_phrase([(reply.text, as_text(next(iter(reply.accepted), ""))) for reply in self.passing])

    @cached_property
    def _phrase_matters(self) -> bool:
        """Whether failures lack it more often than chance would have it."""
        lacking = [
            sum(answers.after(self._phrase, one.text) is None for one in side) for side in (self.failing, self.passing)
        ]
        return fisher(lacking[0], sum(lacking), len(self.failing), len(self.failing) + len(self.passing)) < _CLEAR

    def _lacks_phrase(self, reply: Reply) -> bool:
        if self._phrase is None or answers.after(self._phrase, reply.text) is not None:
            return False
        return self._phrase_matters or self._breaks_off(reply)

    def _breaks_off(self, reply: Reply) -> bool:
        """Whether it looks cut off, going by the text alone: long, and ending as passing outputs do not."""
        return len(reply.text) > self._usual_length and not ends_a_sentence(reply.text)

    @cached_property
    def _usual_length(self) -> float:
        return max(median([len(reply.text) for reply in self.passing] or [0]), 200)

    def _form(self, reply: Reply, *, is_finished: bool = True) -> str | None:
        answer = answers.after(self._phrase, reply.text)
        given = reply.output if answer is None else answer.removesuffix(".")
        forms = (answers.form_of(given, one, self.labels, is_finished=is_finished) for one in reply.accepted)
        return next(filter(None, forms), None)

    @cached_property
    def _rejected_forms(self) -> set[str]:
        """A form that passes elsewhere is not why the scorer said no."""
        passing = Counter(map(self._form, self.passing))
        return {form for form in _FORMAT_STEPS if passing[form] <= len(self.passing) / 20}

    def _empty(self, replies: list[Reply]) -> tuple[str, str, str]:
        step = "Open one to see whether the model said nothing, or the task's code found no answer in its reply."
        return "no_answer", "(gives|give) no answer: the output is empty.", step

    def _refusal(self, replies: list[Reply]) -> tuple[str, str, str]:
        [(example, _)] = Counter(reply.text for reply in replies).most_common(1)
        step = "Say in the prompt that the request is fine to answer, or show an example of an answer."
        if any(self.side.whole.analysis.results.trials[reply.position].is_cut_off for reply in replies):
            step += " More tokens will not help."
        return "no_answer", f"(declines|decline) to answer, as in {quote(example, 70)}.", step

    def _loop(self, replies: list[Reply]) -> tuple[str, str, str]:
        return (
            "cut_off",
            f"(ends|end) in a loop, such as {quote(repeated_ending(replies[0].text))} over and over.",
            _STOP_LOOPS,
        )

    def _token_limit(self, replies: list[Reply]) -> tuple[str, str, str]:
        trials = self.side.whole.analysis.results.trials
        spans = (span for reply in replies[:20] for span in trials[reply.position].spans)
        limits = {span.usage.output_tokens for span in spans if span.finish_reason == "length" and span.usage}
        limit = (
            f"the limit of {tokens:,} tokens" if len(limits) == 1 and (tokens := limits.pop()) else "the token limit"
        )
        return "cut_off", f"(was|were) cut off at {limit}.", "Raise max_tokens, or ask for a shorter reply."

    def _unanswered(self, replies: list[Reply]) -> tuple[str, str, str]:
        if self._phrase and all(answers.after(self._phrase, reply.text) is None for reply in replies):
            claim = (
                f"never (reaches|reach) an answer: passing outputs close with {quote(self._phrase)}, which is missing."
            )
        else:
            [(reason, _)] = Counter(self.side.whole.reason(reply.position) for reply in replies).most_common(1)
            detail = one_line(reason.removeprefix(NO_ANSWER).rstrip("."), 100) if reason.startswith(NO_ANSWER) else ""
            claim = f"never (reaches|reach) an answer that the scorer can read{detail}."
        looping = [reply for reply in replies if repeated_ending(reply.text)]
        broken = [reply for reply in replies if self._breaks_off(reply)]
        if len(looping) > len(replies) / 2:
            return "no_answer", f"{claim} {some(len(looping), len(replies), 'ends', 'end')} in a loop.", _STOP_LOOPS
        if len(broken) > len(replies) / 2:
            length = float(f"{median(len(reply.text) for reply in broken):.2g}")
            stop = some(len(broken), len(replies), "stops", "stop")
            step = "This looks like a token limit. Raise max_tokens before you change the prompt."
            return "no_answer", f"{claim} {stop} mid-sentence, at about {length:,.0f} characters.", step
        return "no_answer", claim, "State the form of the answer in the prompt, with an example, or loosen the scorer."

    def _format(self, replies: list[Reply]) -> tuple[str, str, str]:
        forms = {reply.position: self._form(reply) or "" for reply in replies}
        [(form, times)] = Counter(forms.values()).most_common(1)
        reply = min((one for one in replies if forms[one.position] == form), key=lambda one: len(one.text))
        how = form if times == len(replies) else f"in a form that the scorer rejects, {times:,} of them {form}"
        example = f"{quote(self.answer(reply))} for {quote(reply.accepted[0], 40)}"
        return "format", f"(holds|hold) the right answer {how}, as in {example}.", _FORMAT_STEPS[form]


def _text(output: Any) -> str:
    """Of a conversation, the last thing that the assistant said."""
    if isinstance(output, list) and output and all(isinstance(item, dict) and "role" in item for item in output):
        said = [item.get("content") for item in output if item["role"] == "assistant" and item.get("content")]
        return as_text(said[-1] if said else output).strip()
    return "" if isinstance(output, Media | bytes) or output in ([], {}) else as_text(output).strip()
