"""Growing a saved experiment into the one that a plan asks for, without ever mixing two versions of a task."""

from dataclasses import replace

from evalbench._util.digests import digest
from evalbench._util.names import listing, unique
from evalbench.core.cases import Cases
from evalbench.core.identity import key_columns, match_cases
from evalbench.core.results import WHOLE_TASK, Results, VariantInfo
from evalbench.engine.fingerprints import changed_parts, fingerprint
from evalbench.engine.plan import Plan
from evalbench.errors import ResumeError
from evalbench.store.experiments import SavedExperiment


def grow(saved: SavedExperiment, plan: Plan, commit: str | None) -> Cases:
    """Saves the plan's cases and variants. Returns the cases with the ids that they are saved under."""
    old = saved.load()
    variants = _variants(old, plan)
    cases = _as_saved(old, saved.all_cases(), plan.cases)
    stop_early = plan.settings.stop_early
    new = replace(
        old,
        cases=cases,
        variants=variants,
        repeats=plan.settings.repeats,
        stops_early=stop_early if stop_early == "best" or old.state not in ("settled", "finished") else False,
        stopped_early=old.stops_early or old.stopped_early,
        is_watched=old.is_watched or plan.settings.is_job,
        state="unfinished",
        notes=list(plan.settings.notes),
        metadata=old.metadata | plan.metadata,
        commit=commit or old.commit,
    )
    with saved.writing() as writer:
        writer.save_header(new)
        writer.save_cases(cases)
    return cases


def _variants(saved: Results, plan: Plan) -> list[VariantInfo]:
    """Those that the plan leaves out stay as they are."""
    if plan.settings.repeats < saved.repeats:
        raise _refusal(saved, f"it was run with repeats={saved.repeats}")
    before = {info.name: info for info in saved.variants}
    today = {variant.name: variant.info for variant in plan.variants}
    for name in before.keys() & today.keys():
        now = today[name].fingerprint | today[name].folded_fingerprint
        then = before[name].fingerprint or before[name].folded_fingerprint
        if changed := changed_parts(then, now):
            names = {digest(part): part for part in fingerprint(plan.tasks[name])}
            part = names.get(changed[0], "a dict that it names") if changed[0].startswith("#") else changed[0]
            raise _refusal(saved, f"in the variant {name!r}, {part} has changed", "Give the variant a new name")
        if then and WHOLE_TASK not in then:  # What an earlier run was seen to change stays out.
            today[name] = replace(today[name], fingerprint=then)
        today[name] = replace(today[name], changed_in_a_job=before[name].changed_in_a_job)
    return list((today if today.keys() >= before.keys() else before | today).values())


def _as_saved(saved: Results, earlier: Cases, cases: Cases) -> Cases:
    """A case that was there before keeps its id, and its values in the columns that are now left out."""
    for argument, then, now in (
        ("expected", earlier.expected, cases.expected),
        ("id", earlier.id_column, cases.id_column),
    ):
        if then != now and (then is not None or argument == "id"):
            raise _refusal(saved, f"it was run with {argument}={then!r}")
    key = key_columns([cases, earlier])
    if not key and earlier.inputs:
        raise _refusal(saved, f"the data has none of its input columns, {listing(earlier.inputs)}")
    matches = match_cases(cases, earlier, key)
    if all(match is None for match in matches):
        raise _refusal(saved, "the data has none of its cases")
    taken = set(earlier.ids)
    ids = []
    for match, own in zip(matches, cases.ids, strict=True):
        ids.append(unique(own, taken) if match is None else earlier.ids[match])
        taken.add(ids[-1])
    left_out = {
        name: [None if match is None else cells[match] for match in matches]
        for name, cells in earlier.values.items()
        if name not in cases.values
    }
    return replace(cases, ids=ids, values={**cases.values, **left_out})


def _refusal(saved: Results, cause: str, remedy: str | None = None) -> ResumeError:
    anew = f"{remedy} to add it, or leave" if remedy else "Leave"
    return ResumeError(
        f"Cannot resume {saved.name!r}: {cause}. {anew} out resume=True to start anew. Model calls that have not "
        "changed will come from the cache."
    )
