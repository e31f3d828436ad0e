"""Growing a saved experiment into the one that a plan asks for, without ever mixing two versions of a task."""

from collections import defaultdict
from dataclasses import replace

from evalbench._util.codec import redacted
from evalbench._util.digests import digest
from evalbench._util.names import listing, unique
from evalbench.data.identity import digests, identities
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.plan import Plan
from evalbench.errors import ResumeError
from evalbench.store.experiments import SavedExperiment
from evalbench.store.writer import Writer, encode_trial
from evalbench.types.results import WHOLE_TASK, Case, Cases, Results, VariantInfo
from evalbench.types.trial import Trial


def grow(saved: SavedExperiment, plan: Plan, commit: str | None) -> Cases:
    """Save the plan's cases and variants, and drop what changed data has outdated. Returns the cases as saved."""
    old = saved.load()
    variants = _variants(old, plan)
    earlier = dict(zip(old.cases.ids, old.cases.rows, strict=True)) | saved.removed_cases()
    cases = _with_saved_ids(old, earlier, plan.cases)
    stop_early = plan.settings.stop_early
    new = replace(
        old,
        cases=cases,
        variants=variants,
        repeats=plan.settings.repeats,
        stops_early=stop_early if stop_early == "best" or old.state not in ("settled", "finished") else False,
        stopped_early=old.stops_early or old.stopped_early,
        state="unfinished",
        notes=list(plan.settings.notes),
        metadata=old.metadata | plan.metadata,
        commit=commit or old.commit,
        trials=[],
    )
    with saved.writing() as writer:
        writer.save_header(new)
        writer.save_cases(cases)
        for columns, positions in _changed_cases(earlier, cases).items():
            _drop_outdated(writer, new, plan, columns, positions)
    return cases


def _variants(saved: Results, plan: Plan) -> list[VariantInfo]:
    """Those that the plan leaves out stay as they are."""
    if plan.settings.repeats < saved.repeats:
        raise _refusal(saved, f"it was run with repeats={saved.repeats}")
    before, today = ({info.name: info for info in group} for group in (saved.variants, [v.info for v in plan.variants]))
    for name in before.keys() & today.keys():
        now = today[name].fingerprint | today[name].folded_fingerprint
        then = before[name].fingerprint or before[name].folded_fingerprint
        if changed := [part for part, value in then.items() if now.get(part) != value]:
            names = {digest(part): part for part in fingerprint(plan.tasks[name])}
            part = names.get(changed[0], "a dict that it names") if changed[0].startswith("#") else changed[0]
            raise _refusal(saved, f"in the variant {name!r}, {part} has changed", "Give the variant a new name")
        if then and WHOLE_TASK not in then:  # What an earlier run was seen to change stays out.
            today[name] = replace(today[name], fingerprint=then)
    return list((today if today.keys() >= before.keys() else before | today).values())


def _with_saved_ids(saved: Results, earlier: dict[str, Case], cases: Cases) -> Cases:
    """A column that was added or dropped changes every hash, so cases are matched on the inputs that both have."""
    old = saved.cases
    for argument, then, now in (("expected", old.expected, cases.expected), ("id", old.id_column, cases.id_column)):
        if then != now and (then is not None or argument == "id"):
            raise _refusal(saved, f"it was run with {argument}={then!r}")
    if cases.id_column is None:
        shared = [name for name in cases.inputs if name in old.inputs]
        if not shared and old.inputs:
            raise _refusal(saved, f"the data has none of its input columns, {listing(old.inputs)}")
        rows = [{name: row.get(name) for name in shared} for row in earlier.values()]
        known = dict(zip(identities(rows, shared), earlier, strict=True))
        matches = [known.get(identity) for identity in identities(cases.rows, shared)]
        # A cell with no plain form was saved as its repr, so only its own id can tell it.
        matches = [
            own if own in earlier and shared == old.inputs else match
            for match, own in zip(matches, cases.ids, strict=True)
        ]
        taken, ids = set(earlier), []
        for match, own in zip(matches, cases.ids, strict=True):
            taken.add(id := match or unique(own, taken))
            ids.append(id)
        cases = replace(cases, ids=ids)
    if earlier.keys().isdisjoint(cases.ids):
        raise _refusal(saved, "the data has none of its cases")
    return cases


def _changed_cases(earlier: dict[str, Case], cases: Cases) -> dict[frozenset[str], list[int]]:
    """For each set of columns, the cases in which just those have a value that they did not have."""
    changed = defaultdict(list)
    for position, (id, row) in enumerate(zip(cases.ids, cases.rows, strict=True)):
        if (before := earlier.get(id, row)) is not row and not _same(before, row, [*before]):
            changed[frozenset(name for name in before if not _same(before, row, [name]))].append(position)
    return changed


def _same(before: Case, now: Case, columns: list[str]) -> bool:
    """As given, or as it would be saved. A column that was dropped outdates nothing."""
    shared = [name for name in columns if name in now]
    [saved] = digests([before], shared)
    return [saved] == digests([now], shared) or [saved] == digests([redacted(now)], shared)


def _drop_outdated(writer: Writer, results: Results, plan: Plan, columns: frozenset[str], positions: list[int]) -> None:
    """An output is outdated if its task reads one of the changed columns, and so is a score."""
    ids, reads = results.cases.ids, {variant.name: variant.bound.columns for variant in plan.variants}
    everything = set(results.cases.columns) - {results.cases.expected}
    for variant in results.variants:
        if columns & reads.get(variant.name, set(variant.columns or everything)):
            blanks = (Trial(case, variant.name, repeat) for case in positions for repeat in range(results.repeats))
            writer.add_trials(encode_trial(trial, ids[trial.case]) for trial in blanks)
    unaffected = [one for one in results.scorers if one.columns is not None and columns.isdisjoint(one.columns)]
    writer.delete_scores([ids[case] for case in positions], keeping=unaffected)


def _refusal(saved: Results, cause: str, remedy: str | None = None) -> ResumeError:
    anew = f"{remedy} to add it, or leave" if remedy else "Leave"
    return ResumeError(
        f"Cannot resume {saved.name!r}: {cause}. {anew} out resume=True to start anew. Model calls that have not "
        "changed will come from the cache."
    )
