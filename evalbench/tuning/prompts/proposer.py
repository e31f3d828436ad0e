"""Proposing the next candidate from how a prompt did on the training cases."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalbench.core.results import Results
from evalbench.engine.plan import Settings
from evalbench.errors import ModelError
from evalbench.models.model import Model
from evalbench.store.database import Database
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.performance import Performance
from evalbench.tuning.prompts.candidates import Candidate
from evalbench.tuning.prompts.examples import example_sets
from evalbench.tuning.prompts.instructions import fixes
from evalbench.tuning.prompts.rewriter import Rewriter
from evalbench.tuning.runs import Runs

_MOST_TRIES_OF_A_FIX = 2


def suggest(
    prompt: Prompt,
    results: Results,
    variant: str,
    *,
    earlier: Sequence[Candidate] = (),
    model: str | Model | None = None,
    settings: Settings,
    database: Database,
) -> Candidate | None:
    """One change to `prompt`, which ran as `variant` on the training cases, that is none of the `earlier` ones.

    `None` means that there is nothing to try.
    """
    current = next((one for one in earlier if one.is_same_as(prompt)), Candidate(prompt))
    rewriter = None if model is None else Rewriter(model, Runs(settings, database))
    performance = Performance(current, results, variant, results.cases)
    dollars = math.inf if settings.budget is None else settings.budget
    found = next_candidate(performance, earlier, rewriter, dollars)
    if found is None and rewriter is not None and rewriter.problems:
        raise ModelError(f"The rewriting model gave no prompt to try: {rewriter.problems[-1]}")
    return found


def next_candidate(
    performance: Performance, earlier: Sequence[Candidate], rewriter: Rewriter | None, dollars: float
) -> Candidate | None:
    """The kinds of change take turns. What the diagnosis calls for goes first, and a rewrite may cost `dollars`."""
    if not performance.failures:
        return None
    tried = Counter(one.name for one in earlier)
    reasons = Counter(one.reason for one in earlier)
    ideas: list[Candidate | None] = [fix for fix in fixes(performance) if reasons[fix.reason] < _MOST_TRIES_OF_A_FIX]
    ideas += [None] if rewriter else []  # A rewrite is paid for, so it is made only when its turn has come.
    ideas += _with_examples(performance)
    for idea in sorted(ideas, key=lambda idea: tried[idea.name if idea else "rewrite"]):
        if idea is None and rewriter is not None:
            idea = rewriter.rewrite(performance, earlier, dollars)
        if idea is not None and not any(one.is_same_as(idea.prompt) for one in (performance.candidate, *earlier)):
            return idea
    return None


def _with_examples(performance: Performance) -> Iterator[Candidate]:
    """Turns that answer at once would teach a model to leave its tools unused."""
    candidate = performance.candidate
    allows_turns = performance.ends_with_text and not candidate.base.tools
    for reason, examples in example_sets(performance):
        yield replace(candidate, name="examples", reason=reason, examples=examples, allows_turns=allows_turns)
