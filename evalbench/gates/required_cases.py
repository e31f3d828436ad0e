"""`must_pass`: cases that fail a gate one by one, whatever the statistics say."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from evalbench._util.arrays import Flags
from evalbench._util.formats import number
from evalbench._util.names import count, listing
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.passes import Passes
from evalbench.display.case_names import case_names
from evalbench.errors import UsageError
from evalbench.gates.checks import Check

MustPass = str | Mapping[str, str]
_MOST_NAMED = 20


class UnknownColumn(UsageError):
    """A query names a column that this experiment lacks."""


class Requirement(NamedTuple):
    """The `trials` that match the `query` must pass each of the `scores`."""

    query: str
    trials: Flags
    scores: Sequence[NumericScore]


def requirements(analysis: Analysis, must_pass: MustPass | None, variables: Mapping[str, Any]) -> list[Requirement]:
    """`variables` are those that a query can name with `@`."""
    if must_pass is None:
        return []
    if isinstance(must_pass, str):
        trials = matching_trials(analysis, must_pass, variables)
        scores = [score for score in analysis.directed if score.has_pass_mark and score.sample is None]
        if not scores:
            raise UsageError("must_pass needs a score that is pass/fail or has a range, and there is none.")
        return [Requirement(must_pass, trials, scores)]
    if not (isinstance(must_pass, Mapping) and must_pass):
        raise UsageError(f"""must_pass is a query such as "source == 'incident'", not {must_pass!r}.""")
    found = []
    for name, query in must_pass.items():
        score = analysis.directed_score(name)
        if not score.has_pass_mark:
            raise UsageError(f"{name!r} has no range, so nothing says which of its values pass.")
        found.append(Requirement(query, matching_trials(analysis, query, variables), [score]))
    return found


def matching_trials(analysis: Analysis, query: str, variables: Mapping[str, Any]) -> Flags:
    return matching_rows(analysis.frame, query, variables).reshape(analysis.results.shape)


def matching_rows(trials: pd.DataFrame, query: str, variables: Mapping[str, Any]) -> Flags:
    try:
        matches = trials.eval(query, local_dict=dict(variables), global_dict={})
    except Exception as error:
        kind = UnknownColumn if isinstance(error, pd.errors.UndefinedVariableError) else UsageError
        raise kind(f"Cannot use the query {query!r}: {error}. The columns are {listing(trials.columns)}.") from None
    if not (isinstance(matches, pd.Series) and is_bool_dtype(matches)):
        raise UsageError(f"""{query!r} is not true or false for each case, as "source == 'incident'" is.""")
    return matches.to_numpy(bool, na_value=False)


def check_required(analysis: Analysis, required: Requirement, names: Mapping[int, str]) -> Iterator[Check]:
    """`names` has what the lines call each variant that is checked."""
    if not required.trials[:, list(names)].any():
        yield Check(False, f"no case matches {required.query!r}, so must_pass checked nothing")
    passes = [Passes(analysis, score) for score in required.scores]
    is_bad = ~np.any([_has_value(score) for score in required.scores], axis=0) | ~analysis.has_status("ok")
    for one in passes:
        is_bad |= _fails(one)
    is_bad &= required.trials
    for variant, name in names.items():
        failing = np.flatnonzero(is_bad[:, variant].any(axis=1)).tolist()
        named = failing[:_MOST_NAMED]
        for case, title in zip(named, case_names(analysis.results.cases, named), strict=True):
            repeats = np.flatnonzero(is_bad[case, variant])
            tries = int(required.trials[case, variant].sum())
            when = f"in {len(repeats)} of {tries} repeats " if tries > 1 else ""
            cause = _cause(analysis, passes, (case, variant, int(repeats[0])))
            yield Check(False, f"{name}: case {title} must pass, but {when}{cause}")
        if len(failing) > len(named):
            yield Check(False, f"{name}: the same goes for {count(len(failing) - len(named), 'more case')}")
        cases = int(required.trials[:, variant].any(axis=1).sum())
        if cases and not failing:
            scores = ", ".join(score.name for score in required.scores)
            yield Check(True, f"{name}: {count(cases, 'case')} had to pass {scores}, and did")


def _has_value(score: NumericScore) -> Flags:
    return ~np.isnan(score.numbers)


def _fails(passes: Passes) -> Flags:
    """A score that does not apply to a trial does not fail it."""
    return passes.score.broken | (_has_value(passes.score) & ~passes.passed)


def _cause(analysis: Analysis, passes: Sequence[Passes], place: tuple[int, int, int]) -> str:
    position = int(analysis.results.positions[place])
    trial = analysis.results.trials[position]
    if trial.status != "ok":
        return f"it gave no output: {trial.error}" if trial.error else "it did not run"
    score = next((one.score for one in passes if _fails(one)[place]), None)
    if score is None:
        return "no score applies to it"
    given = analysis.scores[score.name].scores[position]
    if given.error:
        return f"{score.name} could not score it: {given.error}"
    value = "" if score.is_pass_fail else f" with {number(score.numbers[place])}"
    reason = f": {given.reason}" if given.reason else ""
    return f"it fails {score.name}{value}{reason}"
