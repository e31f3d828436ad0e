"""What people are asked: the question, the trials that someone picked or that were drawn, and how to show them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from evalbench._util.names import count
from evalbench._util.values import as_text
from evalbench.analysis.draws import draws_to_save
from evalbench.analysis.grades import PASS_OR_FAIL, recorded_scales, scale_of_choices
from evalbench.analysis.stored import StoredResults
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.scores import CORRECTION, GRADES, OWN_NAME, Score
from evalbench.core.trial import TRIAL_COLUMNS, Trial
from evalbench.errors import StoreError, UsageError
from evalbench.store.draws import save_draws
from evalbench.store.labels import UNSTATED, Label

_KEY = ["case", "variant", "repeat"]


def label_question(
    runs: Iterable[Results], name: str, question: str | None, default: str = "Is this output good?"
) -> ScorerInfo:
    """The labels called `name`, which may be new. Their question is the `source`."""
    namesakes = [scorer for results in runs for scorer in results.scorers if scorer.name == name]
    if name in TRIAL_COLUMNS or not all(scorer.is_labels for scorer in namesakes):
        raise UsageError(f"The experiment already has a column {name!r}. Choose another name=.")
    stated = [scorer for scorer in namesakes if scorer.source != UNSTATED]
    for existing in stated:
        if question not in (None, existing.source):
            raise UsageError(
                f"The labels in {name!r} answer {existing.source!r}. For another question, choose another name=."
            )
        question = existing.source
    return next(iter(stated), ScorerInfo(name, question or default, is_labels=True))


def require_same_scale(runs: Iterable[Results], name: str, choices: Sequence[str]) -> None:
    """A pass beside grades, or a 5 of 10 beside a 5 of 5, would be read on the wrong scale."""
    saved = (result for results in runs for result in results.table.results_of(name).present())
    for scale in recorded_scales(score for result in saved for score in result.scores.values()):
        if scale != (scale_of_choices(choices) or PASS_OR_FAIL):
            kind = "passes and fails" if scale == PASS_OR_FAIL else "grades from {:g} to {:g}".format(*scale)
            raise UsageError(f"The labels in {name!r} are {kind}. Pass the same labels=, or choose another name=.")


def blind_columns(results: Results) -> list[str]:
    """The inputs and the expected answer, but for an input that only some variants read and one gives as its output."""

    def gives_away(column: str) -> bool:
        if all(variant.columns is None or column in variant.columns for variant in results.variants):
            return False
        values = results.cases.values[column]
        for variant in results.variant_names:
            answered = [trial for trial in results.trials_of(variant) if trial.status == "ok"]
            if answered and all(as_text(trial.output) == as_text(values[trial.case]) for trial in answered):
                return True
        return False

    cases = results.cases
    return [*(column for column in cases.inputs if not gives_away(column)), *filter(None, [cases.expected])]


def positions_of(results: Results, rows: Any) -> set[int]:
    """By the columns that name a trial, since an index does not outlast a merge or a file."""
    if not isinstance(rows, pd.DataFrame) or not set(_KEY) <= set(rows.columns):
        raise UsageError("trials takes rows of exp.df, with their columns case, variant and repeat.")
    known = {(results.cases.ids[one.case], one.variant, str(one.repeat)): at for at, one in enumerate(results.trials)}
    keys = [(str(case), str(variant), str(repeat)) for case, variant, repeat in rows[_KEY].itertuples(index=False)]
    if strays := [key for key in keys if key not in known]:
        raise UsageError(
            f"{results.name!r} has no trial for {count(len(strays), 'row')} in trials, such as case {strays[0][0]!r} "
            f"of the variant {strays[0][1]!r}."
        )
    return {known[key] for key in keys}


def save_draw(experiment: StoredResults, name: str, chances: Mapping[int, float] | None, *, is_blind: bool) -> None:
    """Records which trials people are asked to label. A store that cannot be written takes no labels either."""
    if draws := draws_to_save(experiment._results, name, chances, is_blind):
        with suppress(StoreError):
            saved = experiment._saved()
            save_draws(saved.database, saved.key, draws, [])
            experiment._take(replace(experiment._results, draws=[*experiment._results.draws, *draws]))


def saved_label(trial: Trial, name: str, *, is_random: bool) -> Label:
    """Its parts are `None` where nobody has given them."""
    score = trial.scored[name].scores[OWN_NAME] if name in trial.scored else Score(None)
    metadata = score.metadata or {}
    return Label(trial, score.value, score.reason, metadata.get(CORRECTION), is_random, metadata.get(GRADES))


def tool_calls_text(trial: Trial) -> str:
    calls = trial.tool_calls
    return "\n".join(
        f"{one['name']} {as_text(one['arguments'])} → {as_text(one['error'] or one['result'])}" for one in calls
    )
