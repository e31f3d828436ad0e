"""The whole of `improve`: split the cases, search on one side, and check the winner on the other."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench.engine.plan import Plan
from evalbench.errors import EvalbenchError, UsageError
from evalbench.models.model import Model
from evalbench.search.examples import LONGEST_EXAMPLE
from evalbench.search.final_check import FinalCheck, run_final_check
from evalbench.search.rewriting import Rewriter
from evalbench.search.runs import Runs
from evalbench.search.searching import NO_IDEAS, Search
from evalbench.search.sizes import Sizes
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.tasks.prompt import Prompt
from evalbench.types.progress import ProgressListener

_WAY_ON = "What was done is saved. To go on, call improve again with resume=True."


class Outcome(NamedTuple):
    search: Search
    check: FinalCheck | None
    runs: Runs
    notes: list[str]


def search_and_check(
    plan: Plan,
    prompt: Prompt,
    model: str | Model | None,
    max_trials: int,
    holdout: float,
    database: Database,
    listener: ProgressListener,
) -> Outcome:
    if not plan.scorers:
        raise UsageError("improve needs a scorer, which says what better means.")
    plan.check()
    if not prompt.variables:
        raise UsageError("The prompt reads no column, so every case is the same. Add one, as in {{ question }}.")
    plan = replace(plan, bound_scorers=plan.scorers)
    sizes = Sizes.of(plan.cases, prompt, holdout, max_trials, plan.settings.repeats)
    runs = Runs(plan.settings, database, listener, max_trials)
    rewriter = None if model is None else Rewriter(model, runs)
    search = Search(plan, prompt, sizes, runs, max_trials)
    if plan.settings.resume and Experiments(database).find(plan.name) is None:
        listener.notice(f"No search is named {plan.name!r}, so there is nothing to resume. Starting it.")
    try:
        search.run(rewriter)
        check = run_final_check(search, plan, sizes.held_out, runs, max_trials)
    except KeyboardInterrupt:
        runs.finish("interrupted")
        listener.notice(f"Interrupted. {_WAY_ON}")
        raise
    except Exception as error:
        runs.finish("stopped")
        if runs.trials and isinstance(error, EvalbenchError):
            error.__notes__ = [] if isinstance(error, UsageError) else [_WAY_ON]  # In place of one step's advice.
        raise
    runs.finish("finished")
    return Outcome(search, check, runs, [*_notes(search, rewriter)])


def _notes(search: Search, rewriter: Rewriter | None) -> Iterator[str]:
    """What limited the search."""
    if rewriter is not None and (problems := rewriter.problems):
        yield f"{count(len(problems), 'rewrite')} could not be used: {one_line(problems[-1], 300).rstrip('.')}."
    if search.best is not search.original:
        return
    yield from (f"Of the original's training cases: {finding.text}" for finding in search.findings[:1])
    if search.ending != NO_IDEAS:
        return
    if not any(entry.candidate.examples for entry in search.entries):
        yield (
            "No case could be an example. That takes an expected answer that can be the reply, or a reply that scored "
            f"well. Cases with media, or of over {LONGEST_EXAMPLE:,} characters, are not used."
        )
    if rewriter is None:
        yield "With model=, a second model also rewrites the prompt."
