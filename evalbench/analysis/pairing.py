"""Several experiments as one, on the cases and scores that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evalbench._util.names import count, find_column, listing, require_column, unique
from evalbench._util.values import as_text
from evalbench.analysis.comparison import Baselines
from evalbench.analysis.scores import Analysis
from evalbench.data.identity import digests, identities
from evalbench.errors import UsageError
from evalbench.types.results import Cases, Results, ScorerInfo, VariantInfo
from evalbench.types.trial import OWN_NAME, ScorerResult


@dataclass
class Paired:
    """`notes` says what was left out or differs."""

    results: Results
    baselines: Baselines
    notes: list[str]


def pair(experiments: Sequence[Analysis], on: str | Sequence[str] | None) -> Paired:
    """The first is the baseline. A variant is compared with its namesake there, or else with the first one."""
    labels = _labels([one.results for one in experiments])
    all_cases = [one.results.cases for one in experiments]
    key = _key_columns(all_cases, on)
    positions = [_positions(cases, key) for cases in all_cases]
    shared = [identity for identity in positions[0] if all(identity in other for other in positions)]
    if not shared:
        raise UsageError(
            f"The experiments have no case in common, going by {listing(key)}. Name the columns that identify "
            "a case with on=."
        )
    rows = [[own[identity] for identity in shared] for own in positions]
    scores = [name for name in experiments[0].scores if all(name in one.scores for one in experiments)]
    if not scores and any(one.scores for one in experiments):
        have = "; ".join(
            f"{label} has {listing(one.scores) or 'none'}" for label, one in zip(labels, experiments, strict=True)
        )
        raise UsageError(f"The experiments have no score in common: {have}. Add one with .score().")
    notes = [*_case_notes(all_cases, rows, labels), *_score_notes(experiments, scores, labels)]
    merged = _merge(experiments, rows, scores, labels)
    return Paired(merged, _baselines(experiments), notes)


def _labels(experiments: Sequence[Results]) -> list[str]:
    names = [one.name for one in experiments]
    labels: list[str] = []
    for one in experiments:
        labels.append(unique(one.name if names.count(one.name) == 1 else f"{one.name} {one.id[:6]}", labels))
    return labels


def _key_columns(all_cases: Sequence[Cases], on: str | Sequence[str] | None) -> list[str]:
    if on is not None:
        return [on] if isinstance(on, str) else list(on)
    for id_column in filter(None, (cases.id_column for cases in all_cases)):
        if all(find_column(id_column, cases.columns) for cases in all_cases):
            return [id_column]
    shared = [name for name in all_cases[0].inputs if all(find_column(name, cases.inputs) for cases in all_cases)]
    if not shared:
        raise UsageError("The experiments have no input column in common. Name the columns to pair by with on=.")
    if all(len(shared) < len(one.inputs) and _distinct(one, shared) < _distinct(one, one.inputs) for one in all_cases):
        raise UsageError(
            f"The experiments share only {listing(shared)}, which does not tell their cases apart. If a column was "
            "renamed, give it one name in both. Or name the columns to pair by with on=."
        )
    return shared


def _distinct(cases: Cases, columns: Sequence[str]) -> int:
    return len(set(digests(cases.rows, [require_column(name, cases.columns, "on=") for name in columns])))


def _positions(cases: Cases, key: Sequence[str]) -> dict[str, int]:
    columns = {name: require_column(name, cases.columns, "on=") for name in key}
    rows = [{name: _comparable(row[column]) for name, column in columns.items()} for row in cases.rows]
    return {identity: position for position, identity in enumerate(identities(rows, key))}


def _comparable(value: object) -> object:
    """One file may hold an id as 7 and another as "7"."""
    return as_text(value) if value is None or isinstance(value, int | float) else value


def _case_notes(all_cases: Sequence[Cases], rows: list[list[int]], labels: list[str]) -> Iterator[str]:
    for cases, own_rows, label in zip(all_cases, rows, labels, strict=True):
        if unpaired := len(cases) - len(own_rows):
            yield f"{count(unpaired, 'case')} of {label} had no partner, and stayed out."
    first = all_cases[0]
    for cases, own_rows, label in zip(all_cases[1:], rows[1:], labels[1:], strict=True):
        columns = {f"The input {name!r}": (name, find_column(name, cases.inputs)) for name in first.inputs}
        for what, (old, new) in (columns | {"The expected answer": (first.expected, cases.expected)}).items():
            if old is not None and new is not None:
                pairs = zip(_hashes(first, rows[0], old), _hashes(cases, own_rows, new), strict=True)
                if changed := sum(before != after for before, after in pairs):
                    yield f"{what} is different in {count(changed, 'case')} of {label}."


def _hashes(cases: Cases, rows: list[int], column: str) -> list[str]:
    return digests([{"": _comparable(cases.rows[row][column])} for row in rows], [""])


def _score_notes(experiments: Sequence[Analysis], shared: list[str], labels: list[str]) -> Iterator[str]:
    for one, label in zip(experiments, labels, strict=True):
        if own := [name for name in one.scores if name not in shared]:
            yield f"Left out, as not every experiment has it: {listing(own)} of {label}."
    for name in shared:
        if len({one.scores[name].scorer.source for one in experiments}) > 1:
            yield f"The scorer behind {name!r} is not the same in all the experiments."


def _merge(experiments: Sequence[Analysis], rows: list[list[int]], scores: list[str], labels: list[str]) -> Results:
    first = experiments[0].results
    variants: list[VariantInfo] = [
        replace(
            variant,
            repeats=one.results.repeats,
            name=label if len(one.results.variants) == 1 else f"{label}: {variant.name}",
        )
        for one, label in zip(experiments, labels, strict=True)
        for variant in one.results.variants
    ]
    cases = first.cases.take(rows[0])
    cases.cluster_by = next(
        (name for one in experiments if (name := one.results.cases.cluster_by) in cases.columns), None
    )
    scorers = [
        ScorerInfo(name, scale=(column := experiments[0].scores[name]).scale, is_labels=column.scorer.is_labels)
        for name in scores
    ]
    repeats = max(one.results.repeats for one in experiments)
    merged = Results("", " vs ".join(labels), first.created, cases, variants, scorers, repeats, "finished")
    names = iter(merged.variant_names)
    for one, own_rows in zip(experiments, rows, strict=True):
        for old_name, name in zip(one.results.variant_names, names, strict=False):
            for case, row in enumerate(own_rows):
                for repeat in range(one.results.repeats):
                    position = one.results.position(row, old_name, repeat)
                    scored = {score: ScorerResult({OWN_NAME: one.scores[score].scores[position]}) for score in scores}
                    trial = replace(one.results.trials[position], case=case, variant=name, scored=scored)
                    trial.logged_scores = None
                    merged.trials[merged.position(case, name, repeat)] = trial
    return merged


def _baselines(experiments: Sequence[Analysis]) -> Baselines:
    own = experiments[0].results.variant_names
    others = [name for one in experiments[1:] for name in one.results.variant_names]
    return {position: own.index(name) if name in own else 0 for position, name in enumerate(others, len(own))}
