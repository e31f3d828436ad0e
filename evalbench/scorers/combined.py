"""One score from several."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from evalbench._util.names import suggest
from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.base import UNIT, Scorer, ScorerDescription, spelt


@dataclass(repr=False)
class weighted(Scorer):
    """A weighted mean of scores that come before it, from 0 to 1.

        exp.score(overall=eb.scorers.weighted({"correct": 3, "polite": 1}))

    Each score is first scaled by its range, so that 0 is the worst and 1 the best. A score that does not apply to a
    trial is left out of that trial's mean. If a score has an error, the mean is missing too, because the others alone
    could overstate it.

    Args:
        weights: The weight of each score, by name. They need not add up to 1.
    """

    weights: Mapping[str, float]
    scale = UNIT

    def __post_init__(self) -> None:
        if not self.weights or min(self.weights.values()) < 0 or not sum(self.weights.values()):
            raise UsageError(f"Weights must be 0 or more, and not all 0: {self.weights!r}.")

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), blocks=False, scores=self.weights, subjects=[spelt(self, only=())])

    def __call__(self, scores: Mapping[str, Any]) -> Score | None:
        shares = {}
        for name, weight in self.weights.items():
            if name not in scores:
                return Score(None, error=f"No earlier score is called {name!r}. {suggest(name, scores)}")
            score = scores[name]
            if score["error"]:
                return Score(None, error=f"{name} has no score: {score['error']}")
            if score["value"] is not None and score["share"] is None:
                return Score(None, error=f"{name} is not on 0..1. Declare its range with eb.scorer(range=...).")
            if score["value"] is not None and weight:
                shares[name] = score["share"]
        if not shares:
            return None
        weights = [self.weights[name] for name in shares]
        mean = sum(weight * share for weight, share in zip(weights, shares.values(), strict=True)) / sum(weights)
        return Score(mean, ", ".join(f"{name} {share:.2g}" for name, share in shares.items() if share < 1) or None)
