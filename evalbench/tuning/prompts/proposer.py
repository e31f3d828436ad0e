"""Proposing the next prompt from how one did on the training cases."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evalbench._util.formats import dollars, one_line
from evalbench._util.names import count
from evalbench.tuning.prompts.candidates import PromptCandidate, PromptPerformance, ends_with_text
from evalbench.tuning.prompts.examples import LONGEST_EXAMPLE, example_sets
from evalbench.tuning.prompts.instructions import fixes, still_more_tokens
from evalbench.tuning.prompts.rewriter import NO_MONEY, Rewriter
from evalbench.tuning.search import NO_IDEAS, Search

_MOST_TRIES_OF_A_FIX = 2


@dataclass
class PromptProposer:
    """The `Proposer` of fixes, examples and, with a `rewriter`, rewrites. The kinds of change take turns."""

    rewriter: Rewriter | None = None

    @property
    def cost(self) -> float:
        return self.rewriter.cost if self.rewriter else 0.0

    def propose(
        self, best: PromptPerformance, earlier: Sequence[PromptCandidate], dollars: float
    ) -> PromptCandidate | None:
        """What the diagnosis calls for goes first."""
        if not best.failures:
            return None
        tried = Counter(one.name for one in earlier)
        reasons = Counter(one.reason for one in earlier)
        ideas: list[PromptCandidate | None] = [fix for fix in fixes(best) if reasons[fix.reason] < _MOST_TRIES_OF_A_FIX]
        if self.rewriter is not None:
            ideas.append(None)  # A rewrite is paid for, so it is made only when its turn has come.
        ideas += _with_examples(best)
        for idea in sorted(ideas, key=lambda idea: tried[idea.name if idea else "rewrite"]):
            if idea is None and self.rewriter is not None:
                idea = self.rewriter.rewrite(best, earlier, dollars)
            if idea is not None and not any(one.is_same_as(idea.task) for one in (best.candidate, *earlier)):
                return idea
        return None

    def follow_up(self, dropped: PromptPerformance) -> PromptCandidate | None:
        """A higher token limit that was still too low has not been shown to be useless."""
        return still_more_tokens(dropped) if dropped.candidate.name == "more tokens" else None

    def notes(self, search: Search[PromptCandidate]) -> Iterator[str]:
        problems = Counter(self.rewriter.problems if self.rewriter else ())
        if problems.pop(NO_MONEY, 0):
            yield f"The budget had too little left for {'another' if self.cost else 'a'} rewrite."
        if self.cost and search.lacks_money:
            yield f"Rewrites took {dollars(self.cost)} of the budget. Without model=, that goes to other candidates."
        for problem, times in problems.most_common():
            yield f"{count(times, 'rewrite')} could not be used: {one_line(problem, 300).rstrip('.')}."
        if search.best is not search.original or search.ending != NO_IDEAS or search.lacks_money:
            return
        if not any(entry.candidate.examples for entry in search.entries):
            yield (
                "No case could be an example. That takes an expected answer that can be the reply, or a reply that "
                f"scored well. Cases with media, or of over {LONGEST_EXAMPLE:,} characters, are not used."
            )
        if self.rewriter is None and not any(finding.cause == "token_limit" for finding in search.findings[:1]):
            yield "With model=, a second model also rewrites the prompt."


def _with_examples(performance: PromptPerformance) -> Iterator[PromptCandidate]:
    """Turns that answer at once would teach a model to leave its tools unused."""
    candidate = performance.candidate
    allows_turns = ends_with_text(performance) and not candidate.base.tools
    for reason, examples in example_sets(performance):
        yield replace(candidate, name="examples", reason=reason, examples=examples, allows_turns=allows_turns)
