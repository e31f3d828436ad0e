"""From each trial's scores to score columns, in which a failed trial has the worst value."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evalbench._util.names import unique
from evalbench.analysis.anytime import launch_order
from evalbench.analysis.metrics import MetricTrials
from evalbench.metrics.classification import Classification
from evalbench.types.results import Results, ScorerInfo
from evalbench.types.scores import OWN_NAME, Scale, Score, ScoreValue, bounds_of, worst_value
from evalbench.types.trial import TRIAL_COLUMNS, Trial

NOT_SCORED = "Not scored: the run stopped first, or the case has changed since. To score it, pass the scorer again."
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
    values: list[ScoreValue]
    scores: list[Score]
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
        return (part := self.metric.metric.per_trial_name) and f"{self.name}.{part}"

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """Cases × variants × repeats, with NaN for gaps. Not for labels."""
        return np.array(self.values, dtype=float).reshape(self.shape)

    @cached_property
    def broken(self) -> NDArray[np.bool_]:
        """Where the scorer failed, or never got its turn."""
        return np.array([score.error is not None for score in self.scores]).reshape(self.shape)

    @cached_property
    def unread(self) -> NDArray[np.bool_]:
        return np.array([score.no_answer == "unread" for score in self.scores]).reshape(self.shape)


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


def _recorded_scores(results: Results) -> Iterator[tuple[ScorerInfo, str, list[Score]]]:
    trials = results.trials
    for scorer in results.scorers:
        given = [trial.scored[scorer.name] for trial in trials if scorer.name in trial.scored]
        keys = dict.fromkeys(key for result in given for key in result.scores)
        for key in keys or scorer.scales or [OWN_NAME]:
            yield scorer, key, [_score_of(trial, scorer, key) for trial in trials]
    for key in dict.fromkeys(key for trial in trials for key in trial.logged_scores or ()):
        scores = [(trial.logged_scores or {}).get(key, _NO_SCORE) for trial in trials]
        scale = Scale(all(score.higher_is_better is not False for score in scores))
        yield ScorerInfo("logged", scale=scale, columns=[]), key, scores


def _score_of(trial: Trial, scorer: ScorerInfo, key: str) -> Score:
    result = trial.scored.get(scorer.name)
    if result is None:
        return Score(None, error=NOT_SCORED) if trial.status == "ok" and not scorer.is_labels else _NO_SCORE
    if result.error is not None:
        return Score(None, error=result.error)
    return result.scores.get(key, _NO_SCORE)


def _free_name(scorer: str, key: str, taken: Container[str]) -> str:
    if key == OWN_NAME:
        return unique(scorer, taken)
    return unique(f"{scorer}.{key}", taken) if key in taken else key


def _column(name: str, scorer: ScorerInfo, scale: Scale, scores: list[Score], results: Results) -> ScoreColumn:
    values = [
        score.value if trial.status == "ok" else None for trial, score in zip(results.trials, scores, strict=True)
    ]
    kind = _kind(values)
    if kind == "label":
        labels: list[ScoreValue] = [None if value is None else str(value) for value in values]
        return ScoreColumn(name, kind, scale, scorer, None, labels, scores, results.shape)
    seen = [float(value) for value in values if value is not None]
    lowest, highest = min(seen, default=0.0), max(seen, default=0.0)
    bounds, worst = bounds_of(scale, lowest, highest), worst_value(scale, lowest, highest)
    failed = [position for position, trial in enumerate(results.trials) if trial.status == "failed"]
    for position in _share_of(failed, values, results) if scorer.is_labels and failed else failed:
        values[position] = bool(worst) if kind == "boolean" else worst
    open_ended = worst not in (0, *(bounds or ())) and not scorer.is_labels
    return ScoreColumn(name, kind, scale, scorer, bounds, values, scores, results.shape, open_ended)


def _share_of(failed: list[int], labels: list[ScoreValue], results: Results) -> Iterator[int]:
    """People label only outputs. So that a crash still counts, failed trials are sampled at the same rate."""
    trials = results.trials
    outputs = Counter(trial.variant for trial in trials if trial.status == "ok")
    labelled = Counter(trial.variant for trial, label in zip(trials, labels, strict=True) if label is not None)
    for variant in results.variant_names:
        share = labelled[variant] / outputs[variant] if outputs[variant] else 1
        own = [position for position in failed if trials[position].variant == variant]
        order = launch_order([f"{results.cases.ids[trials[at].case]} {trials[at].repeat}" for at in own], None)
        yield from (own[at] for at in order[: round(len(own) * share)])


def _metric_column(name: str, scorer: ScorerInfo, scores: list[Score], results: Results) -> ScoreColumn:
    metric = MetricTrials(results, scorer, scores)
    kind: Kind = "boolean" if isinstance(metric.metric, Classification) else "number"
    convert = bool if kind == "boolean" else float
    values: list[ScoreValue] = [None if math.isnan(one) else convert(one) for one in metric.per_trial().tolist()]
    scale = scorer.scale
    return ScoreColumn(name, kind, scale, scorer, scale.range, values, scores, results.shape, metric=metric)


def _kind(values: Sequence[ScoreValue]) -> Kind:
    types = set(map(type, values)) - {type(None)}
    if str in types:
        return "label"
    return "boolean" if types == {bool} else "number"
