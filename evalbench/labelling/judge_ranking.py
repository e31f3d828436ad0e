"""`JudgeRanking`: which of several judges agrees best with people."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from evalbench._util.formats import dollars, number, p_value, signed
from evalbench._util.names import count
from evalbench.analysis.usage import usages
from evalbench.display.tables import Sheet
from evalbench.errors import UsageError
from evalbench.labelling.calibration import Calibration
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import paired_test

_CAUTIONS = {"trust": "", "distrust": ", but do not trust {}", "unclear": ", and {} is not yet proved trustworthy"}


class JudgeRanking(Sheet):
    """Several judges against the same labels. Get one from `Experiment.calibrate` with a list of scores.

    Attributes:
        best: The judge that agrees with people most often, on the trials of the random sample that all of them scored.
        verdict: `better` if it clearly beats every other there, and otherwise `unclear`.
        calibrations: Each judge's own `Calibration`, by name.
        df: A row for each `judge`, best first, with the figures and the `verdict` of its calibration. `difference` is
            its agreement minus the best's, with a 95% interval from `low` to `high`, and `is_worse` says if that is
            clear. `cost` is in dollars for each trial that it scored.
    """

    def __init__(self, calibrations: Sequence[Calibration]) -> None:
        self.calibrations = {one._labelled.column.name: one for one in calibrations}
        if len(self.calibrations) < 2:
            raise UsageError("A list compares two or more judges. To check one, pass its name.")
        agreed = pd.DataFrame({name: one._labelled.agreed() for name, one in self.calibrations.items()}).dropna()
        if len(agreed) < 2:
            raise UsageError(
                "Comparing judges takes a random sample of labels on trials that all of them scored. "
                "eb.label(exp) draws one."
            )
        first = calibrations[0]._labelled
        units = pd.Series(first.units, first.positions)[agreed.index].to_numpy()
        self._trials = len(agreed)
        order = agreed.mean().sort_values(ascending=False, kind="stable").index.tolist()
        self.best: str = order[0]
        # Any two of them might have come out first and second.
        tried = len(order) * (len(order) - 1) // 2
        costs = {
            one.name: one.cost / max(one.trials, 1) for one in usages(first.analysis.results) if one.role == "scorer"
        }
        rows = []
        for name in order:
            one = self.calibrations[name]
            test = paired_test((agreed[name] - agreed[self.best]).to_numpy(), units, 1.0, is_pass_fail=True)
            low, high = (np.nan, np.nan) if name == self.best else test.interval
            p_adjusted = np.nan if name == self.best else min(test.p_value * tried, 1.0)
            rows.append(
                {"judge": name}
                | {part: getattr(one, part) for part in ("agreement", "kappa", "sensitivity", "specificity", "verdict")}
                | {"difference": test.difference, "low": low, "high": high, "p_adjusted": p_adjusted}
                | {"is_worse": p_adjusted < ALPHA, "cost": costs.get(one._labelled.column.scorer.name, 0.0)}
            )
        self.df = pd.DataFrame(rows)
        self.verdict: Literal["better", "unclear"] = "better" if self.df["is_worse"][1:].all() else "unclear"
        self._trust = self.calibrations[self.best]._trust
        self._tone = self.verdict if self._trust.verdict == "trust" else "unclear"

    def _quotes(self) -> Sequence[str]:
        return ()

    def _sentences(self) -> Iterator[str]:
        best, *others = self.df.to_dict("records")
        rival = next((one for one in others if not one["is_worse"]), others[0])
        caution = _CAUTIONS[self._trust.verdict].format(self.best)
        if self.verdict == "better":
            beaten = rival["judge"] if len(others) == 1 else "each of the other judges"
            yield f"{self.best} agrees with people more often than {beaten}{caution}."
        else:
            yield f"It is unclear whether {self.best} or {rival['judge']} agrees with people more often{caution}."
        lead, low, high = (signed(0 - rival[part], is_rate=True) for part in ("difference", "high", "low"))
        evidence = (
            f"The lead of {self.best} over {rival['judge']} is {lead} on {count(self._trials, 'labelled trial')} "
            f"(95% interval {low.removesuffix(' pts')} to {high.removesuffix(' pts')}, {p_value(rival['p_adjusted'])})."
        )
        if best["cost"] or rival["cost"]:
            ours, theirs = (dollars(one["cost"] * 1000) for one in (best, rival))
            evidence += f" For 1,000 trials it costs {ours}, against {theirs}."
        yield evidence
        for one in self.calibrations.values():
            yield f"{one._trust.sentence} {one._trust.advice}".strip()

    def _tables(self) -> dict[str, pd.DataFrame]:
        rows = [
            {
                "Verdict": row["verdict"],
                "Agreement": number(row["agreement"], is_rate=True),
                "Kappa": number(row["kappa"]),
                "Sensitivity": number(row["sensitivity"], is_rate=True),
                "Specificity": number(row["specificity"], is_rate=True),
                "Cost / 1k trials": dollars(row["cost"] * 1000),
            }
            for row in self.df.to_dict("records")
        ]
        table = pd.DataFrame(rows, self.df["judge"].tolist())
        return {"Judges": table if self.df["cost"].any() else table.drop(columns="Cost / 1k trials")}
