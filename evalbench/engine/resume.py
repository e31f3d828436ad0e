"""Checking that a saved experiment is the one being asked for again, and catching up with the store."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace

from evalbench._util.names import count, listing
from evalbench.data.identity import digests
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.scorers import BoundScorer
from evalbench.errors import ResumeError, UsageError
from evalbench.types.results import Cases, Results, VariantInfo


def cases_to_resume(saved: Results, cases: Cases) -> Cases:
    """Today's cases in the saved order. Raises unless they are the saved ones."""
    old = saved.cases
    if set(old.columns) != set(cases.columns):
        raise _refusal(saved, f"the data's columns differ in {listing(set(old.columns) ^ set(cases.columns))}")
    for argument, then, now in (
        ("expected", old.expected, cases.expected),
        ("id", old.id_column, cases.id_column),
    ):
        if then != now:
            raise _refusal(saved, f"it was run with {argument}={then!r}")
    before = dict(zip(old.ids, digests(old.rows, old.columns), strict=True))
    after = dict(zip(cases.ids, digests(cases.rows, cases.columns), strict=True))
    if before != after:
        differing = max(len(before.items() - after.items()), len(after.items() - before.items()))
        raise _refusal(saved, f"the data has changed in {count(differing, 'case')}")
    rows = dict(zip(cases.ids, cases.rows, strict=True))
    return replace(old, rows=[rows[id] for id in old.ids], cluster_by=cases.cluster_by)


def check_variants(saved: Results, variants: Sequence[VariantInfo], repeats: int) -> None:
    today = {variant.name: variant for variant in variants}
    if set(today) != set(saved.variant_names):
        raise _refusal(saved, f"its variants were {listing(saved.variant_names)}")
    if repeats != saved.repeats:
        raise _refusal(saved, f"it was run with repeats={saved.repeats}")
    for variant in saved.variants:
        now = today[variant.name].fingerprint
        if changed := [name for name, part in variant.fingerprint.items() if now.get(name) != part]:
            raise _refusal(saved, f"in the variant {variant.name!r}, {changed[0]} has changed")


def keep_paid_grades(graders: Sequence[BoundScorer], results: Results) -> None:
    """With no cache to replay them from, grading again with an unchanged scorer would pay a second time."""
    for grader in graders:
        inner = grader.scorer.unwrapped
        settings = [getattr(inner, field.name) for field in fields(inner)] if is_dataclass(inner) else None
        grader.info.fingerprint = fingerprint([inner, settings])
        grader.keeps_paid = grader.info in results.scorers


def catch_up(results: Results, stored: Results) -> None:
    """Take over what was saved since `results` was read, by another `Experiment` object or process."""
    if stored.variant_names != results.variant_names:
        raise UsageError(f"{results.name!r} has other variants in the store by now. Open it anew with load_experiment.")
    stored_scorers = {scorer.name: scorer for scorer in stored.scorers}
    for position, (ours, theirs) in enumerate(zip(results.trials, stored.trials, strict=True)):
        if theirs.finished and not ours.finished:
            results.trials[position] = theirs
        elif theirs.finished:
            own = {name: grading for name, grading in ours.scored.items() if name not in stored_scorers}
            ours.scored = own | theirs.scored
    results.scorers = list(({scorer.name: scorer for scorer in results.scorers} | stored_scorers).values())
    results.variants, results.earlier_spend = stored.variants, stored.earlier_spend


def with_variants(results: Results, variants: Sequence[VariantInfo]) -> Results:
    """The same experiment, with room for those of `variants` that it lacks."""
    new = [variant for variant in variants if variant.name not in results.variant_names]
    wider = replace(results, variants=[*results.variants, *new], state="unfinished", trials=[])
    for trial in results.trials:
        wider.trials[wider.position(trial.case, trial.variant, trial.repeat)] = trial
    return wider


def _refusal(saved: Results, cause: str) -> ResumeError:
    return ResumeError(
        f"Cannot resume {saved.name!r}: {cause}. Its outputs would be mixed with different ones. Leave out "
        "resume=True to start anew; model calls that have not changed will come from the cache."
    )
