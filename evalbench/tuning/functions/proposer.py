"""Proposing a change to the part of a function that fails."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from evalbench._util.names import listing
from evalbench.tuning.functions.candidates import FunctionCandidate, Part
from evalbench.tuning.functions.performance import PartPerformance, context_of
from evalbench.tuning.functions.placeholders import with_placeholders
from evalbench.tuning.functions.suspects import calls_in, suspects
from evalbench.tuning.performance import Performance
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.instructions import still_more_tokens
from evalbench.tuning.prompts.proposer import next_prompt
from evalbench.tuning.reflection import rewrite_request
from evalbench.tuning.rewriter import Rewriter, UnusableRewrite, new_text
from evalbench.tuning.search import Search


@dataclass
class FunctionProposer:
    """A part's turn comes sooner the more failures it may have caused, and later for each change that did not help."""

    rewriter: Rewriter | None = None

    def propose(
        self, best: Performance[FunctionCandidate], earlier: Sequence[FunctionCandidate], dollars: float
    ) -> FunctionCandidate | None:
        failures = defaultdict(list)
        blame: dict[str, float] = defaultdict(float)
        for case, parts in suspects(best).items():
            for part in parts:
                failures[part].append(case)
                blame[part] += 1 / len(parts)
        useless = Counter(one.changed for one in earlier) - Counter(best.candidate.changes)
        suspected = [part for part in best.candidate.parts if part in blame]
        for part in sorted(suspected, key=lambda part: -blame[part] / (1 + useless[part])):
            tried = _tried(part, best.candidate, earlier)
            if (found := self._change(best, part, failures[part], tried, dollars)) is not None:
                return found
        return None

    def follow_up(self, dropped: Performance[FunctionCandidate]) -> FunctionCandidate | None:
        part = dropped.candidate.changed or ""
        prompt = dropped.candidate.parts[part]
        if isinstance(prompt, str):
            return None
        new = still_more_tokens(PartPerformance(prompt, dropped, part, dropped.failures))
        return None if new is None else dropped.candidate.with_part(part, new, new.name, new.reason)

    def notes(self, search: Search[FunctionCandidate]) -> Iterator[str]:
        parts = search.original.candidate.parts
        trials = search.results.trials_of(search.original.variant)
        called = {call.part for trial in trials for call in calls_in(trial, search.original.candidate)}
        if unused := [name for name, part in parts.items() if not isinstance(part, str) and name not in called]:
            yield f"The function never called {listing(unused)} on the training cases, so it has no examples."
        elif self.rewriter is None and search.found_nothing:
            yield "Examples come from trials that passed. With model=, a second model also rewrites the prompts."

    def _change(
        self, best: Performance[FunctionCandidate], part: str, failures: list[int], tried: list[Part], dollars: float
    ) -> FunctionCandidate | None:
        candidate = best.candidate
        value = candidate.parts[part]
        if isinstance(value, PromptCandidate):
            prompts = [one for one in tried if isinstance(one, PromptCandidate)]
            new = next_prompt(PartPerformance(value, best, part, failures), prompts, self.rewriter, dollars)
            return None if new is None else candidate.with_part(part, new, new.name, new.reason)
        if self.rewriter is None:
            return None
        reason = f"Rewritten by {self.rewriter.name}"

        def use(reply: str, request: str) -> FunctionCandidate:
            text = with_placeholders(new_text(reply, value), value)
            if text == value or text in tried:
                raise UnusableRewrite("the reply was a text that had been tried")
            return candidate.with_part(part, text, "rewrite", reason)

        worse = [text for text in tried if isinstance(text, str) and text != value]
        request = partial(rewrite_request, best, failures, value or "(Empty)", context_of(candidate, part), worse)
        return self.rewriter.write(request, use, best.experiment, dollars, part)


def _tried(part: str, best: FunctionCandidate, earlier: Sequence[FunctionCandidate]) -> list[Part]:
    """The part's values so far. One that did not help may do so once another part has changed, so it is left out."""
    others = [name for name in best.parts if name != part]
    return [one.parts[part] for one in earlier if all(one.parts[name] is best.parts[name] for name in others)]
