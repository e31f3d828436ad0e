"""From each trial's scores to score columns, in which a failed trial has the worst value."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evalbench._util.names import unique
from evalbench.analysis.metrics import MetricTrials
from evalbench.core.column import Column
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.scores import OWN_NAME, Scale, Score, ScorerResult, ScoreValue, bounds_of, worst_value
from evalbench.core.trial import TRIAL_COLUMNS
from evalbench.metrics.classification import Classification
from evalbench.stats.anytime import launch_order

NOT_SCORED = "Not scored: the run stopped first, or did not have this scorer. To score it, pass the scorer again."
_NO_SCORE = Score(None)

Kind = Literal["boolean", "number", "label"]


@dataclass
class ScoreColumn:
    """One named score over all trials, in the order of `Results.trials`.

    `values` has the worst value for failed trials, unless it is a label; `scores` has what was recorded.
    """

    name: str
    kind: Kind
    scale: Scale
    scorer: ScorerInfo
    bounds: tuple[float, float] | None
    values: Column[ScoreValue]
    scores: Column[Score]
    shape: tuple[int, int, int]
    open_ended: bool = False
    """Whether nothing limits how bad a value can be, so that failed trials only have the worst one seen."""
    metric: MetricTrials | None = None
    """For a metric. `values` then says how well each trial did, and their mean is not its figure."""

    @property
    def title(self) -> str | None:
        """What its values are called beside a trial. A metric may have none to show."""
        if self.metric is None:
            return self.name
        part = self.metric.metric.per_trial_name
        return f"{self.name}.{part}" if part else None

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """Cases × variants × repeats, with NaN for gaps. Not for labels."""
        return self.values.array(lambda value: value, float).reshape(self.shape)

    @cached_property
    def broken(self) -> NDArray[np.bool_]:
        """Where the scorer failed, or never got its turn."""
        return self.scores.flags(lambda score: score.error is not None).reshape(self.shape)

    @cached_property
    def unread(self) -> NDArray[np.bool_]:
        return self.scores.flags(lambda score: score.no_answer == "unread").reshape(self.shape)


def score_columns(results: Results, whole: Mapping[str, ScoreColumn] | None = None) -> dict[str, ScoreColumn]:
    """Every score by name: the scorers' in order, then those that tasks logged. The first is the primary.

    Where data was withheld from `results`, metrics come from the columns of the `whole`.
    """
    columns: dict[str, ScoreColumn] = {}
    for scorer, key, scores in _recorded_scores(results):
        name = _free_name(scorer.name, key, {*TRIAL_COLUMNS, *columns})
        if not scorer.metric:
            columns[name] = _column(name, scorer, scorer.scales.get(key, scorer.scale), scores, results)
        elif whole is not None:
            columns[name] = replace(whole[name], scores=scores)
        else:
            columns[name] = _metric_column(name, scorer, scores, results)
    return columns


def _recorded_scores(results: Results) -> Iterator[tuple[ScorerInfo, str, Column[Score]]]:
    table = results.table
    for scorer in results.scorers:
        given = table.results_of(scorer.name)
        if not scorer.is_labels and results.state != "running":
            given = given.where(table.has_status("ok") & ~given.flags(bool), ScorerResult({}, NOT_SCORED))
        keys = dict.fromkeys(key for result in given.distinct() if result for key in result.scores)
        for key in keys or scorer.scales or [OWN_NAME]:
            yield scorer, key, given.map(partial(_score_of, key))
    for key in dict.fromkeys(key for logged in table.logged_scores.distinct() for key in logged or ()):
        scores = table.logged_scores.map(partial(_logged_score, key))
        scale = Scale(all(score.higher_is_better is not False for score in scores.distinct()))
        yield ScorerInfo("logged", scale=scale, columns=[]), key, scores


def _score_of(key: str, result: ScorerResult | None) -> Score:
    if result is None:
        return _NO_SCORE
    return result.scores.get(key, _NO_SCORE) if result.error is None else Score(None, error=result.error)


def _logged_score(key: str, logged: Mapping[str, Score] | None) -> Score:
    return (logged or {}).get(key, _NO_SCORE)


def _free_name(scorer: str, key: str, taken: Container[str]) -> str:
    if key == OWN_NAME:
        return unique(scorer, taken)
    return unique(f"{scorer}.{key}", taken) if key in taken else key


def _column(name: str, scorer: ScorerInfo, scale: Scale, scores: Column[Score], results: Results) -> ScoreColumn:
    values = scores.map(lambda score: score.value).where(~results.table.has_status("ok"), None)
    seen = [value for value in values.distinct() if value is not None]
    kind = _kind(seen)
    if kind == "label":
        labels: Column[ScoreValue] = values.map(lambda value: None if value is None else str(value))
        return ScoreColumn(name, kind, scale, scorer, None, labels, scores, results.shape)
    lowest = min(map(float, seen), default=0.0)
    highest = max(map(float, seen), default=0.0)
    bounds = bounds_of(scale, lowest, highest)
    worst = worst_value(scale, lowest, highest)
    failed = np.flatnonzero(results.table.has_status("failed"))
    if scorer.is_labels and len(failed):
        failed = np.fromiter(_share_of(failed.tolist(), values, results), np.intp)
    values = values.map(lambda value: None if isinstance(value, str) else value)  # Of a trial that is not shown.
    values = values.where(failed, bool(worst) if kind == "boolean" else worst)
    open_ended = worst not in (0, *(bounds or ())) and not scorer.is_labels
    return ScoreColumn(name, kind, scale, scorer, bounds, values, scores, results.shape, open_ended)


def _share_of(failed: list[int], labels: Sequence[ScoreValue], results: Results) -> Iterator[int]:
    """People label only outputs. So that a crash still counts, failed trials are sampled at the same rate."""
    trials = results.trials
    outputs = Counter(trial.variant for trial in trials if trial.status == "ok")
    labelled = Counter(trial.variant for trial, label in zip(trials, labels, strict=True) if label is not None)
    for variant in results.variant_names:
        share = labelled[variant] / outputs[variant] if outputs[variant] else 1
        own = [position for position in failed if trials[position].variant == variant]
        order = launch_order([f"{results.cases.ids[trials[at].case]} {trials[at].repeat}" for at in own], None)
        yield from (own[at] for at in order[: round(len(own) * share)])


def _metric_column(name: str, scorer: ScorerInfo, scores: Column[Score], results: Results) -> ScoreColumn:
    metric = MetricTrials(results, scorer, scores)
    kind: Kind = "boolean" if isinstance(metric.metric, Classification) else "number"
    convert = bool if kind == "boolean" else float
    distinct, codes = np.unique(metric.per_trial(), return_inverse=True)
    values: Column[ScoreValue] = Column(
        codes.astype(np.int32), [None if math.isnan(one) else convert(one) for one in distinct]
    )
    scale = scorer.scale
    return ScoreColumn(name, kind, scale, scorer, scale.range, values, scores, results.shape, metric=metric)


def _kind(values: Sequence[ScoreValue]) -> Kind:
    types = set(map(type, values)) - {type(None)}
    if str in types:
        return "label"
    return "boolean" if types == {bool} else "number"
