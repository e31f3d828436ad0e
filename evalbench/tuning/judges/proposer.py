"""Proposing what to teach a judge next, from where it disagrees with people."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalbench._util.names import count
from evalbench._util.values import jsonable
from evalbench.core.identity import occurrences
from evalbench.labelling.agreement import Costs, best_threshold
from evalbench.tuning.judges.candidates import JudgeCandidate
from evalbench.tuning.judges.labels import NOTE, STATE
from evalbench.tuning.performance import Performance
from evalbench.tuning.reflection import as_lines, failures_to_show
from evalbench.tuning.rewriter import Request, Rewriter, UnusableRewrite, new_text
from evalbench.tuning.search import Search
from evalbench.tuning.showing import LONGEST_EXAMPLE, can_show

JudgePerformance = Performance[JudgeCandidate]

_EXAMPLES = 6
_MOST_EXAMPLES = 18
_WRITE_GUIDELINES = (
    "A judge answered the question wrongly in each disagreement. People's answers and notes are right. Write a few "
    "short, general rules for the judge that cover all of them, each in the form 'Answer ... if the output ...'. Keep "
    "any of the current guidelines that still hold."
)


@dataclass
class JudgeProposer:
    """A threshold costs no call, so it goes first. Examples and, with a `rewriter`, guidelines take turns."""

    rewriter: Rewriter | None = None

    def propose(
        self, best: JudgePerformance, earlier: Sequence[JudgeCandidate], dollars: float
    ) -> JudgeCandidate | None:
        tried = [one.teaching for one in earlier]
        turns = Counter(one.name for one in earlier)
        threshold = _with_threshold(best)
        if threshold is not None and threshold.teaching not in tried:
            return threshold
        examples = next((one for one in _with_examples(best) if one.teaching not in tried), None)
        if examples is not None and turns["examples"] <= turns["guidelines"]:
            return examples
        return self._with_guidelines(best, earlier, dollars) or examples

    def follow_up(self, dropped: JudgePerformance) -> JudgeCandidate | None:
        """Examples and guidelines move all the probabilities, and may have lost only by that."""
        new = None if dropped.candidate.name == "threshold" else _with_threshold(dropped)
        return new and replace(new, reason=f"{dropped.candidate.reason}. {new.reason}")

    def notes(self, search: Search[JudgeCandidate]) -> Iterator[str]:
        if not search.found_nothing:
            return
        if not any(entry.candidate.picks_cases for entry in search.entries):
            yield f"Outputs with media, or of over {LONGEST_EXAMPLE:,} characters, are not used as examples."
        if self.rewriter is None:
            yield "With model=, a second model also writes guidelines from the disagreements."

    def _with_guidelines(
        self, best: JudgePerformance, earlier: Sequence[JudgeCandidate], dollars: float
    ) -> JudgeCandidate | None:
        if self.rewriter is None:
            return None
        candidate = best.candidate
        question = candidate.verdicts.question
        tried = [one.teaching.guidelines for one in earlier]
        reason = f"Written by {self.rewriter.name} from the disagreements"

        def request(misses: int) -> Request:
            cases = failures_to_show(best.failures, len(set(tried)) - 1 + misses)
            material = {
                "question": "\n".join([question.text, as_lines([*question.options.items()])]),
                "current_guidelines": candidate.teaching.guidelines,
                "disagreements": "\n\n".join(_disagreement(best, case) for case in cases),
            }
            return Request(material, _WRITE_GUIDELINES, candidate.teaching.guidelines, "how_people_decide")

        def use(reply: str, request: str) -> JudgeCandidate:
            guidelines = new_text(reply, candidate.teaching.guidelines)
            if guidelines in tried:
                raise UnusableRewrite("the reply was a text that had been tried")
            return candidate.taught("guidelines", reason, guidelines=guidelines)

        return self.rewriter.write(request, use, best.experiment, dollars)


def _disagreement(performance: JudgePerformance, case: int) -> str:
    trial = performance.trial(case, best=False)
    row = performance.cases.rows[case]
    said = [("The judge's answer", trial.output), ("Its reason", None if row[NOTE] else trial.logged.get("reason"))]
    return as_lines(
        [*row[STATE].items(), *said, ("People's answer", performance.expected(case)), ("Their note", row[NOTE])]
    )


def _with_threshold(performance: JudgePerformance) -> JudgeCandidate | None:
    """The one at which it agrees best, with people's yes and no counting equally, if that changes any verdict."""
    candidate = performance.candidate
    trials = [trial for trial in performance.trials if isinstance(trial.logged.get("value"), float)]
    values = np.array([trial.logged["value"] for trial in trials])
    truth = np.array([performance.expected(trial.case) == "yes" for trial in trials])
    if not candidate.verdicts.is_binary or len(set(truth)) < 2:
        return None
    exact = best_threshold(values, truth, Costs(1 / (~truth).sum(), 1 / truth.sum()))
    says_yes = values >= exact
    if len(set(says_yes)) < 2 or says_yes.tolist() == [trial.output == "yes" for trial in trials]:
        return None
    rounded = (round(exact, digits) for digits in range(2, 16))
    threshold = next((one for one in rounded if ((values >= one) == says_yes).all()), exact)
    return candidate.taught("threshold", f"Yes from {threshold:g}", threshold=threshold)


def _with_examples(performance: JudgePerformance) -> Iterator[JudgeCandidate]:
    """They come from the first of the labels, so that the rest make a fair test. Any threshold would no longer fit."""
    candidate = performance.candidate
    cases = performance.cases
    current = list(candidate.teaching.examples)
    ran = sorted(performance.ranked)
    usable = [case for case in ran[: len(ran) // 2] if can_show(cases.rows[case][STATE], performance.expected(case))]

    def balanced(positions: list[int], most: int) -> list[dict[str, Any]]:
        """People's verdicts take turns, or the judge would learn only to give the commonest one."""
        turns = dict(zip(positions, occurrences(map(performance.expected, positions)), strict=True))
        return [_example(performance, case) for case in sorted(positions, key=turns.__getitem__)[:most]]

    wrong_first = sorted(usable, key=lambda case: (case not in performance.failures, not cases.rows[case][NOTE]))
    sets = [
        ("above all those that it got wrong", current + balanced(wrong_first, _EXAMPLES)),
        ("whether it got them wrong or not", current + balanced(usable, _EXAMPLES)),
        ("above all those that it got wrong", current + balanced(wrong_first, 2 * _EXAMPLES)),
    ]
    for source, examples in sets:
        if len(current) < len(examples) <= _MOST_EXAMPLES:
            reason = f"{count(len(examples) - len(current), 'labelled example')}, {source}"
            yield candidate.taught("examples", reason, examples=examples, threshold=None)


def _example(performance: JudgePerformance, case: int) -> dict[str, Any]:
    row = performance.cases.rows[case]
    answer = performance.candidate.verdicts.as_answer(performance.expected(case))
    return {"state": jsonable(row[STATE]), "answer": answer} | ({"reason": row[NOTE]} if row[NOTE] else {})
