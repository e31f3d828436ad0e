"""Proposing the next prompt from how one did on the training cases."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evalbench.tuning.performance import Performance
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.examples import example_sets
from evalbench.tuning.prompts.instructions import fixes, still_more_tokens
from evalbench.tuning.prompts.performance import PromptPerformance
from evalbench.tuning.prompts.rewriting import rewritten
from evalbench.tuning.rewriter import Rewriter
from evalbench.tuning.search import Search
from evalbench.tuning.showing import LONGEST_EXAMPLE

_MOST_TRIES_OF_A_FIX = 2


@dataclass
class PromptProposer:
    """The `Proposer` of fixes, examples and, with a `rewriter`, rewrites."""

    rewriter: Rewriter | None = None

    def propose(
        self, best: Performance[PromptCandidate], earlier: Sequence[PromptCandidate], dollars: float
    ) -> PromptCandidate | None:
        return next_prompt(PromptPerformance(best.candidate, best), earlier, self.rewriter, dollars)

    def follow_up(self, dropped: Performance[PromptCandidate]) -> PromptCandidate | None:
        return still_more_tokens(PromptPerformance(dropped.candidate, dropped))

    def notes(self, search: Search[PromptCandidate]) -> Iterator[str]:
        if not search.found_nothing:
            return
        if not any(entry.candidate.examples for entry in search.entries):
            yield (
                "No case could be an example. That takes an expected answer that can be the reply, or a reply that "
                f"scored well. Cases with media, or of over {LONGEST_EXAMPLE:,} characters, are not used."
            )
        if self.rewriter is None and not any(finding.cause == "token_limit" for finding in search.findings[:1]):
            yield "With model=, a second model also rewrites the prompt."


def next_prompt(
    best: PromptPerformance, earlier: Sequence[PromptCandidate], rewriter: Rewriter | None, dollars: float
) -> PromptCandidate | None:
    """The kinds of change take turns, and what the diagnosis calls for goes first."""
    if not best.failures:
        return None
    tried = Counter(one.name for one in earlier)
    reasons = Counter(one.reason for one in earlier)
    ideas: list[PromptCandidate | None] = [fix for fix in fixes(best) if reasons[fix.reason] < _MOST_TRIES_OF_A_FIX]
    if rewriter is not None:
        ideas.append(None)  # A rewrite is paid for, so it is made only when its turn has come.
    ideas += _with_examples(best)
    for idea in sorted(ideas, key=lambda idea: tried[idea.name if idea else "rewrite"]):
        if idea is None and rewriter is not None:
            idea = rewritten(rewriter, best, earlier, dollars)
        if idea is not None and not any(one.is_same_as(idea.task) for one in (best.candidate, *earlier)):
            return idea
    return None


def _with_examples(performance: PromptPerformance) -> Iterator[PromptCandidate]:
    """Turns that answer at once would teach a model to leave its tools unused."""
    candidate = performance.candidate
    allows_turns = performance.ends_with_text and not candidate.base.tools
    for reason, examples in example_sets(performance):
        yield replace(candidate, name="examples", reason=reason, examples=examples, allows_turns=allows_turns)
