"""Reading one variant's failing outputs beside a few that pass, to see what is wrong with each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Any, Literal, NamedTuple

from evalbench._util.arrays import Codes
from evalbench._util.media import Media
from evalbench._util.values import as_text
from evalbench.core.trial import Trial
from evalbench.diagnosis.findings.answers import Form, after, bare, closing_phrase, form_of
from evalbench.diagnosis.findings.failures import Failures, VariantFailures
from evalbench.diagnosis.findings.significance import fisher
from evalbench.diagnosis.findings.signs import ends_a_sentence, refuses, repeated_ending
from evalbench.metrics.labels import classes_among
from evalbench.scorers.fields import final_reply
from evalbench.scorers.ranking import BEST_POSSIBLE

Cause = Literal["empty", "refusal", "format", "unanswered", "fallback", "loop", "token_limit", "unfinished"]

_FEWEST_PASSES = 5
_CLEAR = 0.001
_SHORTEST_CUT = 200
_LONGEST_KEPT = 200
_FEWEST_STOOD_FOR, _LEAST_SHARE = 4, 0.1


class ReadOutput:
    """An output, with what is asked of every one. A long one is read again when needed, to spare memory."""

    __slots__ = ("_short", "accepted", "is_empty", "position", "refuses", "text_hash", "trial")

    def __init__(self, position: int, trial: Trial, output: Any, expected: Any) -> None:
        self.position = position
        self.trial = trial
        text = _text(output)
        self._short = text if text is output and len(text) <= _LONGEST_KEPT else None
        self.accepted: Sequence[Any] = (
            expected if expected and isinstance(expected, list) and isinstance(output, str) else (expected,)
        )
        self.is_empty = not text and not isinstance(output, Media | bytes)
        self.refuses = refuses(text)
        self.text_hash = hash(text) if text else None

    @property
    def output(self) -> Any:
        return self._short or (self.trial.output if self.trial.status == "ok" else None)

    @property
    def text(self) -> str:
        return self._short or _text(self.output)

    @property
    def expected(self) -> Any:
        return self.accepted[0]


class Match(NamedTuple):
    """An accepted answer that an output holds, and how."""

    form: Form
    answer: Any


def class_labels(failures: Failures) -> dict[str, str]:
    """The expected answers by their `bare` form, if they are a few classes."""
    return {bare(text): text for text in sorted(classes_among(failures.expected_answers).values())}


def cause_of_crash(trial: Trial) -> Cause | None:
    """Some errors only report that the model gave no whole answer."""
    endings = [span.finish_reason for span in trial.spans if span.kind == "model"]
    if endings[-1:] == ["length"]:
        return "token_limit"
    return "refusal" if endings[-1:] == ["refusal"] else None


@dataclass(eq=False)
class Outputs:
    """What is common among the passes is never taken for a cause, since the scorer evidently accepts it."""

    side: VariantFailures
    labels: dict[str, str]
    forms: dict[int, Match] = field(default_factory=dict)
    """Of the failures whose cause is their form, by position."""

    @cached_property
    def failing(self) -> list[ReadOutput]:
        return self._replies(self.side.read)

    @cached_property
    def passing(self) -> list[ReadOutput]:
        return self._replies(self.side.some_passes)

    @cached_property
    def causes(self) -> dict[Cause, list[ReadOutput]]:
        found = defaultdict(list)
        for reply in self.failing:
            if cause := self._cause(reply) if reply.trial.status == "ok" else cause_of_crash(reply.trial):
                found[cause].append(reply)
        explained = {reply.position for replies in found.values() for reply in replies}
        if same := self._fallback([reply for reply in self.failing if reply.position not in explained]):
            found["fallback"] = same
        return found

    @cached_property
    def wrong(self) -> list[ReadOutput]:
        """The failures that give an answer, and a wrong one."""
        explained = {reply.position for replies in self.causes.values() for reply in replies}
        return [reply for reply in self.failing if reply.position not in explained and reply.trial.status == "ok"]

    @cached_property
    def phrase(self) -> str | None:
        """What leads up to the answer in passing outputs."""
        if len(self.passing) < _FEWEST_PASSES or not all(isinstance(one.output, str) for one in self.passing):
            return None
        return closing_phrase([(reply.text, as_text(reply.expected)) for reply in self.passing])

    def answer(self, reply: ReadOutput) -> str:
        return self.side.whole.answer_read(reply.position) or after(self.phrase, reply.text) or reply.text

    def _fallback(self, replies: list[ReadOutput]) -> list[ReadOutput]:
        """Those with the commonest output, if it is right for no case and stands in for many different answers."""
        whole = self.side.whole
        unread = [reply for reply in replies if reply.text_hash is not None and not whole.answer_read(reply.position)]
        [(commonest, times)] = Counter(reply.text_hash for reply in unread).most_common(1) or [(None, 0)]
        same = [reply for reply in unread if reply.text_hash == commonest]
        if times < _LEAST_SHARE * len(self.failing) or len({as_text(one.expected) for one in same}) < _FEWEST_STOOD_FOR:
            return []
        text = same[0].text
        right = [*whole.expected_answers, *(reply.text for reply in self.passing)]
        start = bare(text).partition("\n")[0]  # Ruling out plain text by this is far faster than `bare`.
        alike = (one for one in right if not (type(one) is str and one.isascii()) or start in one.lower())
        return [] if bare(text) in map(bare, alike) else same

    def _match(self, reply: ReadOutput, text: str, *, is_finished: bool = True) -> Match | None:
        whole = self.side.whole
        if whole.answer_read(reply.position) or BEST_POSSIBLE in whole.metadata(reply.position):
            return None  # The scorer has read the answer or the ranking, so its form was no obstacle.
        answer = after(self.phrase, text)
        given = reply.output if answer is None else answer.removesuffix(".")
        forms = (form_of(given, option, self.labels, is_finished=is_finished) for option in reply.accepted)
        return next((Match(form, one) for form, one in zip(forms, reply.accepted, strict=True) if form), None)

    def breaks_off(self, text: str) -> bool:
        """Whether it looks cut off, going by the text alone."""
        return len(text) > self._usual_length and not ends_a_sentence(text)

    def _replies(self, positions: Codes) -> list[ReadOutput]:
        results = self.side.whole.analysis.results
        answers = self.side.whole.expected_answers
        replies = []
        for position, details in zip(positions.tolist(), results.table.details(positions), strict=True):
            trial = results.trials[position]
            output = details.output if trial.status == "ok" else None
            replies.append(ReadOutput(position, trial, output, answers[trial.case] if answers else None))
        return replies

    def _cause(self, reply: ReadOutput) -> Cause | None:
        """More tokens would not mend a refusal or a rejected form, so those come before the token limit."""
        is_cut_off = reply.trial.is_cut_off
        if reply.is_empty:
            return "token_limit" if is_cut_off else "empty" if self._empty_fails else None
        if reply.position in self._refusals:
            return "refusal"
        is_unanswered = reply.position in self._unanswered
        text = reply.text
        match = self._match(reply, text, is_finished=not is_unanswered or ends_a_sentence(text))
        if match and match.form in self._rejected_forms:
            self.forms[reply.position] = match
            return "format"
        if is_unanswered and not is_cut_off:
            return "unanswered"
        if repeated_ending(text) and not repeated_ending(as_text(reply.expected)):
            return "loop"
        if is_cut_off:
            return "token_limit" if self._cutting_off_fails else None
        return "unfinished" if self._passes_finish and self.breaks_off(text) else None

    def _share_of_passes(self, has_it: Callable[[ReadOutput], object]) -> float:
        return sum(bool(has_it(reply)) for reply in self.passing) / max(len(self.passing), 1)

    @cached_property
    def _empty_fails(self) -> bool:
        return self._share_of_passes(lambda one: one.is_empty) <= 0.5

    @cached_property
    def _cutting_off_fails(self) -> bool:
        return len(self.passing) < _FEWEST_PASSES or self._share_of_passes(lambda one: one.trial.is_cut_off) <= 0.5

    @cached_property
    def _passes_finish(self) -> bool:
        return len(self.passing) >= _FEWEST_PASSES and self._share_of_passes(lambda one: ends_a_sentence(one.text)) == 1

    @cached_property
    def _usual_length(self) -> float:
        return max(median([len(reply.text) for reply in self.passing] or [0]), _SHORTEST_CUT)

    @cached_property
    def _refusals(self) -> set[int]:
        found = {one.position for one in self.failing if one.refuses and not refuses(as_text(one.expected))}
        is_telling = len(found) / len(self.failing) > 2 * self._share_of_passes(lambda one: one.refuses)
        return found if is_telling else set()

    @cached_property
    def _rejected_forms(self) -> set[Form]:
        """None, if passing outputs do not spell out the expected answer: it may be a rubric, or a forbidden word."""
        spelt_out = self._share_of_passes(lambda one: any(bare(it) in bare(one.text) for it in one.accepted))
        if len(self.passing) >= _FEWEST_PASSES and spelt_out < 0.2:
            return set()
        passing = Counter(match.form for match in (self._match(one, one.text) for one in self.passing) if match)
        return {form for form in Form if passing[form] <= len(self.passing) / 20}

    @cached_property
    def _unanswered(self) -> set[int]:
        """A built-in scorer says so. For any other, the closing phrase tells."""
        recorded = self.side.whole.recorded
        unread = {reply.position for reply in self.failing if recorded(reply.position).no_answer}
        if self.phrase is None:
            return unread
        lacking = self._lacking_phrase(self.failing)
        lacking_passes = len(self._lacking_phrase(self.passing))
        broken = [reply for reply in lacking if self.breaks_off(reply.text) or repeated_ending(reply.text)]
        total = len(self.failing) + len(self.passing)
        is_clear = fisher(len(lacking), len(lacking) + lacking_passes, len(self.failing), total) < _CLEAR
        # A scorer that gives another reason has found an answer, but maybe only a step on the way to one.
        is_required = len(broken) * 2 > len(lacking) or not any(recorded(reply.position).reason for reply in lacking)
        return unread | {reply.position for reply in (lacking if is_clear and is_required else broken)}

    def _lacking_phrase(self, replies: Sequence[ReadOutput]) -> list[ReadOutput]:
        return [reply for reply in replies if (text := reply.text) and after(self.phrase, text) is None]


def _text(output: Any) -> str:
    output = final_reply(output)
    return "" if isinstance(output, Media | bytes) or output in ([], {}) else as_text(output).strip()
