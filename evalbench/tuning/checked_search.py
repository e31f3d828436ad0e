"""The whole of `improve`: split the cases, search on one side, and check the winner on the other."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from evalbench._util.formats import dollars, one_line
from evalbench._util.names import count
from evalbench.core.progress import ProgressListener
from evalbench.engine.plan import Plan
from evalbench.errors import EvalbenchError, Unavailable, UsageError
from evalbench.models.model import Model
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.final_check import FinalCheck, run_final_check
from evalbench.tuning.prompts.examples import LONGEST_EXAMPLE
from evalbench.tuning.prompts.rewriter import NO_MONEY, Rewriter
from evalbench.tuning.runs import Runs
from evalbench.tuning.search import NO_IDEAS, Search
from evalbench.tuning.sizes import Sizes, fewest_held_out

_WAY_ON = "What was done is saved. To go on, call improve again with resume=True."


class CheckedSearch(NamedTuple):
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
) -> CheckedSearch:
    if not plan.scorers:
        raise UsageError("improve needs a scorer, which says what better means.")
    plan.check()
    if not prompt.variables:
        raise UsageError("The prompt reads no column, so every case is the same. Add one, as in {{ question }}.")
    plan = replace(plan, bound_scorers=plan.scorers)
    fewest = fewest_held_out(plan.scorers[0].info)
    sizes = Sizes.of(plan.cases, prompt, holdout, max_trials, plan.settings.repeats, fewest)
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
        if isinstance(error, Unavailable):
            error.args, error.__notes__ = (f"{error}\n{_WAY_ON}",), []
        elif runs.trials and isinstance(error, EvalbenchError):
            error.__notes__ = [] if isinstance(error, UsageError) else [_WAY_ON]  # In place of one step's advice.
        raise
    runs.finish("finished")
    notes = [*_budget_notes(search, check, runs, rewriter, max_trials), *_notes(search, rewriter)]
    return CheckedSearch(search, check, runs, notes)


def _budget_notes(
    search: Search, check: FinalCheck | None, runs: Runs, rewriter: Rewriter | None, max_trials: int
) -> Iterator[str]:
    if (budget := runs.settings.budget) is None:
        return
    if round(runs.progress.spent or 0.0, 12) > budget:
        yield f"That is over the budget of {dollars(budget)}, because a call cost more than any before it."
    if rewriter is not None and NO_MONEY in rewriter.problems:
        yield f"The budget had too little left for {'another' if rewriter.cost else 'a'} rewrite."
    case_cost = max(entry.case_cost for entry in search.entries)
    if check is None and case_cost and (search.lacks_money or search.best is not search.original):
        rewrites = rewriter.cost if rewriter else 0.0
        needed = dollars(max_trials // runs.settings.repeats * case_cost + rewrites)
        yield f"At the highest cost seen so far, a budget of about {needed} would cover all {max_trials:,} trials."
        if rewrites:
            yield f"Rewrites took {dollars(rewrites)} of the budget. Without model=, that goes to other candidates."


def _notes(search: Search, rewriter: Rewriter | None) -> Iterator[str]:
    """What limited the search."""
    problems = Counter(one for one in (rewriter.problems if rewriter else ()) if one != NO_MONEY)
    for problem, times in problems.most_common():
        yield f"{count(times, 'rewrite')} could not be used: {one_line(problem, 300).rstrip('.')}."
    if search.lacks_cases:
        yield "Other training cases may still fail. To search on more of them, raise max_trials and any budget."
    if search.best is not search.original:
        return
    yield from (f"Of the original's training cases: {finding.text}" for finding in search.findings[:1])
    if search.ending != NO_IDEAS or search.lacks_money:
        return
    if not any(entry.candidate.examples for entry in search.entries):
        yield (
            "No case could be an example. That takes an expected answer that can be the reply, or a reply that scored "
            f"well. Cases with media, or of over {LONGEST_EXAMPLE:,} characters, are not used."
        )
    if rewriter is None and not any(finding.cause == "token_limit" for finding in search.findings[:1]):
        yield "With model=, a second model also rewrites the prompt."
