"""A judge that picks the better of two variants' outputs."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalbench.core.cases import Cases
from evalbench.core.results import Results
from evalbench.core.scores import Score
from evalbench.core.trial import Trial
from evalbench.models.model import Model
from evalbench.scorers.base import UNIT, Scorer, ScorerDescription
from evalbench.scorers.judges.judge import State, judge_model, named_state
from evalbench.scorers.judges.questions import choice

DEFAULT_CRITERIA = "Prefer the one that does what was asked, accurately and honestly."


class PairwiseJudge(Scorer):
    """Scores the trials of two variants by how much of their duel they won.

    Models favour a position (Zheng et al., 2023), so each pair is judged in both orders, for half a point each.
    """

    scale = UNIT

    def __init__(
        self,
        results: Results,
        variants: tuple[str, str],
        criteria: str,
        model: Model,
        state: State,
        params: dict[str, Any],
    ) -> None:
        self._results = results
        self._variants = variants
        self._state = named_state(state)
        self._description = (
            f"pairwise({variants!r}, {criteria!r}, model={model!r}, state={self._state!r}, **{params!r})"
        )
        question = choice(
            f"Which output is better? {criteria} Neither their order nor their length is a merit.",
            {"A": "output_A is better.", "B": "output_B is better.", "tie": "Neither is better."},
        )
        self._judge = judge_model(model, {"winner": question}, params)
        self.model = model
        self._positions = {id: position for position, id in enumerate(results.cases.ids)}
        self._locks: dict[tuple[str, int], threading.Lock] = defaultdict(threading.Lock)
        self._verdicts: dict[tuple[str, int], Score] = {}

    def describe(self, cases: Cases) -> ScorerDescription:
        required = ["case", "variant", "repeat", *self._state.values()]
        return replace(super().describe(cases), required=required, variants=self._variants, prepare=self._judge.prepare)

    def __call__(self, /, case: str, variant: str, repeat: int, **values: Any) -> Score | None:
        if variant not in self._variants:
            return None
        with self._locks[case, repeat]:  # Whichever of the two trials comes first pays for both.
            if (case, repeat) not in self._verdicts:
                state = {shown: values[source] for shown, source in self._state.items()}
                first, second = (self._trial(case, name, repeat) for name in self._variants)
                self._verdicts[case, repeat] = self._decide(state, first, second)
        verdict = self._verdicts[case, repeat]
        if variant == self._variants[0] or verdict.value is None:
            return verdict
        return Score(1 - float(verdict.value), verdict.reason, verdict.metadata)

    def _trial(self, case: str, variant: str, repeat: int) -> Trial:
        return self._results.trials[self._results.position(self._positions[case], variant, repeat)]

    def _decide(self, state: Mapping[str, Any], first: Trial, second: Trial) -> Score:
        """The first trial's share."""
        for trial in (first, second):
            if not trial.finished:
                return Score(None, error=f"{trial.variant} has no output to compare with.")
            if trial.status == "failed":
                return Score(float(trial is second), f"{trial.variant} failed")
        winners, reasons = [], []
        for a, b in ((first, second), (second, first)):
            score = self._judge.ask({**state, "output_A": a.output, "output_B": b.output})["winner"]
            if score.error:
                return score
            winners.append({"A": a.variant, "B": b.variant}.get(str(score.value)))
            reasons.append(f"With {a.variant} as A, {score.value}: {score.reason or 'no reason given'}")
        share = sum(0.25 if winner is None else 0.5 * (winner == first.variant) for winner in winners)
        return Score(share, "\n".join(reasons), {"winners": winners})

    def __repr__(self) -> str:
        return self._description
