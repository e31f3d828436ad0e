"""What a reader must know before trusting an experiment's numbers. What to type is left out of what is shared."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from evalbench._util.formats import dollars, number, one_line
from evalbench._util.names import count, listing
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.people import has_drawn_pairs
from evalbench.analysis.summary import mean_of
from evalbench.analysis.usage import usages
from evalbench.core.results import IMPORTED_FROM, Results


def warnings(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    table = results.table
    failed = np.flatnonzero(results.table.has_status("failed"))
    if len(failed):
        variants = np.flatnonzero(analysis.has_status("failed").any(axis=(0, 2)))
        where = f" of {results.variant_names[variants[0]]}" if len(variants) == 1 < len(results.variants) else ""
        yield f"{count(len(failed), 'trial')}{where} failed. {_commonest(table.error.take(failed))}"
        for score in analysis.directed:
            worst = score.extremes[score.sign < 0]
            if worst not in (score.bounds or ()) and not (score.metric or analysis.scores[score.name].scorer.is_labels):
                yield f"{score.name} declares no worst value, so a failed trial counts as {number(worst)}."
    for name in results.variant_names:
        own = results.positions_of(name)
        if retried := [results.trials[at] for at in own[table.earlier_errors.flags(bool)[own]].tolist()]:
            whose = f" of {name}" if len(results.variants) > 1 else ""
            tries = max(len(one.earlier_errors) for one in retried)
            again = "a second try" if tries == 1 else f"up to {tries + 1} tries"
            yield (
                f"{count(len(retried), 'trial')}{whose} failed at first and got {again}; "
                f"{sum(one.status == 'ok' for one in retried):,} then gave an output, and the last try counts. "
                + _commonest(one.earlier_errors[0] for one in retried)
            )
    yield from gaps(results, is_shared=analysis.is_shared)
    if analysis.stopping:
        yield "These intervals are anytime-valid. Go by them: a run that stops early exaggerates its difference."
    yield from scorer_errors(analysis)
    for name in analysis.label_samples:
        yield from label_cautions(analysis, name)
    for name, column in analysis.scores.items():
        if column.metric and column.metric.estimator.problem:
            figures = (mean_of(analysis, analysis.score(name), at).mean for at in range(len(results.variants)))
            if any(map(math.isnan, figures)):  # Otherwise it was only about a slice.
                yield f"{name} could not be computed: {one_line(column.metric.estimator.problem, 300)}."
        is_unread = column.scores.flags(lambda score: score.no_answer) if column.metric else column.unread.ravel()
        unread = [score.reason for score in column.scores.take(np.flatnonzero(is_unread))]
        if unread:
            yield f"{name} could not read {count(len(unread), 'output')}, counted as wrong. {_commonest(unread)}"
    if cut := int(table.is_cut_off.flags(bool).sum()):
        yield f"{count(cut, 'reply was', 'replies were')} cut off at the token limit."


def label_cautions(analysis: Analysis, name: str) -> Iterator[str]:
    has_label = np.array([score.value is not None for score in analysis.scores[name].scores])
    is_drawn = analysis.label_samples[name].chances.ravel() > 0
    if skipped := int((is_drawn & ~has_label).sum()):
        yield (
            f"{name} has no label for {skipped:,} of the {count(int(is_drawn.sum()), 'trial')} in its sample. The "
            "mean is off if those were skipped for being unlike the others."
        )
    others = int((has_label & ~is_drawn).sum())
    if others and not has_drawn_pairs(analysis, name):  # Those give a difference, though no mean.
        way_on = "" if analysis.is_shared else " eb.label(exp) draws a sample, or goes on with one."
        yield f"{name} has labels for {count(others, 'trial')} outside a random sample, which count in no mean.{way_on}"


def scorer_errors(analysis: Analysis) -> Iterator[str]:
    broken: dict[str, list[str]] = {}
    for name, column in analysis.scores.items():
        if errors := column.scores.map(lambda score: score.error).present():
            broken.setdefault(f"could not score {count(len(errors), 'trial')}. {_commonest(errors)}", []).append(name)
    for problem, names in broken.items():
        yield f"{', '.join(names)} {problem}"


def gaps(results: Results, *, is_shared: bool = False) -> Iterator[str]:
    """The trials that have no result yet, and how to get one."""
    can_resume = not is_shared and IMPORTED_FROM not in results.metadata
    if errors := results.table.error.take(np.flatnonzero(results.table.has_status("unavailable"))):
        way_on = "; resume=True tries again" if can_resume and results.state != "running" else ""
        yield f"{count(len(errors), 'error was', 'errors were')} due to an outage{way_on}. {_commonest(errors)}"
    waiting = sum(map(results.waiting, results.variants))
    if results.state == "running":
        yield f"It is still running, with {count(waiting, 'trial')} to go. These are the results so far."
    elif waiting:
        way_on = "; resume=True runs the rest" if can_resume and results.state != "finished" else ""
        if way_on and results.state == "settled" and results.stops_early == "best":
            way_on += " if you leave out stop_early"
        cause = {
            "settled": f" because the {'race' if results.stops_early == 'best' else 'comparison'} was settled early",
            "out of budget": " because the budget was used up",
        }
        yield f"{count(waiting, 'trial')} did not run{cause.get(results.state, '')}{way_on}."


def spending(analysis: Analysis) -> str | None:
    results = analysis.results
    rows = usages(results)
    calls = sum(usage.calls for usage in rows)
    cached = sum(usage.cached_calls for usage in rows)
    if not calls:
        return None
    split = f": {calls - cached:,} new, {cached:,} from the cache" if cached else ""
    if calls > cached and not results.spent:  # A comparison of experiments, which has paid for nothing itself.
        return f"{count(calls, 'model call')}{split}."
    unpriced = {payer.model for payer, usage in results.spent.items() if usage.cost is None}
    if unpriced:
        way_on = "" if analysis.is_shared else "; Model(..., price=...) gives one"
        money = f"No price is known for {listing(sorted(unpriced))}{way_on}"
    else:
        money = f"Spent: {dollars(sum(usage.cost or 0.0 for usage in results.spent.values()))}"
        if (others := sum(usage.calls for usage in results.spent.values()) - (calls - cached)) > 0:
            # A reply that landed after a stop was paid for then, and a resume takes it from the cache.
            landed = ", or whose reply came after a stop" if cached else ""
            extra = count(others, "call" if cached else "more call")
            money += (
                f". That includes {extra} that gave no result{landed}. The cost of a call that was cut off is estimated"
            )
    return f"{count(calls, 'model call')}{split}. {money}."


def _commonest(errors: Iterable[str | None]) -> str:
    counts = Counter(errors)
    [(error, _)] = counts.most_common(1)
    return ("For example: " if len(counts) > 1 else "") + one_line(error or "", 300)
