"""`Pairwise`: how two variants did head to head."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalbench._util.formats import p_value
from evalbench._util.frames import frame
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import decide, difference
from evalbench.display.tables import Sheet


class Pairwise(Sheet):
    """A judge's preference between two variants. Get one from `Experiment.pairwise`.

    Attributes:
        win_rate: The variant's share of the wins, from `low` to `high`. A tie, or a pair on which the two
            orders disagree, counts half; so 0.5 is a draw.
        verdict: `better`, `worse` or `unclear`, as in a comparison.
        order_flips: The share of pairs on which swapping the outputs changed the judge's answer.
        df: A row for each pair: both outputs, the variant's share as `win`, and the winner in each order.
    """

    def __init__(self, analysis: Analysis, score: str, variant: str, baseline: str) -> None:
        self._names = variant, baseline
        self._lead = difference(analysis, analysis.score(score), analysis.variant(variant), analysis.variant(baseline))
        decide([self._lead])
        self.win_rate, self.low, self.high = (
            (1 + lead) / 2 for lead in (self._lead.difference, *self._lead.test.interval)
        )
        self._tone = self.verdict = self._lead.verdict
        self.df = _pairs(analysis, score, variant, baseline)
        judged = self.df.dropna(subset="winner_when_first")
        flips = judged["winner_when_first"] != judged["winner_when_second"]
        self.order_flips = float(np.mean(flips)) if len(flips) else math.nan

    def _quotes(self) -> Sequence[str]:
        return ["error"]

    def _sentences(self) -> list[str]:
        errors = self.df["error"].dropna()
        return self._summary(f": {errors.iloc[0]}" if len(errors) else ".")

    def _sentences_without_data(self) -> list[str]:
        return self._summary(".")

    def _picture(self) -> str:
        lead = self._lead
        drawn = lead.cases - lead.improved - lead.regressed
        parts = [(lead.improved, "won", "#22a05a"), (drawn, "drawn", "#8a919e"), (lead.regressed, "lost", "#e5534b")]
        stretch = '<div style="flex:{0} 0 0;white-space:nowrap;border-top:12px solid {2}">{0:,} {1}</div>'
        bar = "".join(stretch.format(*part) for part in parts if part[0])
        return f'<div style="display:flex;gap:3px;max-width:36em;margin:12px 0">{bar}</div>'

    def _summary(self, error: str) -> list[str]:
        (variant, baseline) = self._names
        lead = self._lead
        claim = {"better": f"prefers {variant} to {baseline}", "worse": f"prefers {baseline} to {variant}"}
        sentences = [
            f"The judge {claim.get(self.verdict, f'has no clear preference between {variant} and {baseline}')}.",
            f"{variant} wins {self.win_rate:.1%} (95% interval {self.low:.1%} to {self.high:.1%}, "
            f"{p_value(lead.p_adjusted)}): {lead.improved:,} won, {lead.regressed:,} lost and "
            f"{lead.cases - lead.improved - lead.regressed:,} drawn.",
            f"The order of the outputs changed the winner in {self.order_flips:.1%} of the pairs.",
        ]
        if unjudged := int(self.df["error"].notna().sum()):
            sentences[1] += f" {count(unjudged, 'pair')} could not be judged{error}"
        return sentences


def _pairs(analysis: Analysis, score: str, variant: str, baseline: str) -> pd.DataFrame:
    results = analysis.results
    column = analysis.scores[score]
    ours = results.trials_of(variant)
    theirs = results.trials_of(baseline)
    positions = [results.position(trial.case, variant, trial.repeat) for trial in ours]
    scores = [column.scores[position] for position in positions]
    winners = [
        [name or "(tie)" for name in score.metadata["winners"]] if score.metadata else [None, None] for score in scores
    ]
    return frame(
        {
            "case": [results.cases.ids[trial.case] for trial in ours],
            "repeat": [trial.repeat for trial in ours],
            "output": [trial.output for trial in ours],
            "baseline_output": [trial.output for trial in theirs],
            "win": [column.values[position] for position in positions],
            "winner_when_first": [first for first, _ in winners],
            "winner_when_second": [second for _, second in winners],
            "reason": [score.reason for score in scores],
            "error": [score.error for score in scores],
        }
    )
