"""Calls, tokens, money and time: for each variant, and apart from those for each scorer that calls a model."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from evalbench.tracing.scope import Role
from evalbench.types.results import Results
from evalbench.types.trial import ModelCall, spent, total


@dataclass(frozen=True)
class Usage:
    """`cost` counts cache hits at their first price, and `spent` is what was paid. NaN is unknown."""

    role: Role
    name: str
    trials: int
    calls: int
    cached_calls: int
    input_tokens: float
    output_tokens: float
    cost: float
    spent: float
    latency: float = math.nan
    latency_p95: float = math.nan


def usages(results: Results) -> list[Usage]:
    rows = []
    for variant in results.variant_names:
        trials = results.trials_of(variant)
        calls = [call for trial in trials for call in trial.calls]
        latencies = [trial.latency for trial in trials if trial.latency is not None]
        rows.append(_usage(results, "task", variant, sum(trial.finished for trial in trials), calls, latencies))
    for scorer in dict.fromkeys([*(info.name for info in results.scorers), *results.earlier_spend.get("scorer", ())]):
        gradings = [trial.scored[scorer] for trial in results.trials if scorer in trial.scored]
        calls = [call for grading in gradings for call in grading.calls]
        if calls or scorer in results.earlier_spend.get("scorer", ()):
            rows.append(_usage(results, "scorer", scorer, len(gradings), calls, []))
    return rows


def usage_table(results: Results) -> pd.DataFrame:
    table = pd.DataFrame([asdict(usage) for usage in usages(results)])
    return table.astype({"input_tokens": "Int64", "output_tokens": "Int64"})


def _usage(
    results: Results,
    role: Role,
    name: str,
    trials: int,
    calls: Sequence[ModelCall],
    latencies: Sequence[float],
) -> Usage:
    def known(amount: float | None) -> float:
        # A function that made no call through evalbench may well have made some of its own.
        return amount if amount is not None and (calls or role == "scorer") else math.nan

    return Usage(
        role,
        name,
        trials,
        len(calls),
        sum(call.cached for call in calls),
        known(total(call.input_tokens for call in calls)),
        known(total(call.output_tokens for call in calls)),
        known(total(call.cost for call in calls)),
        known(total([spent(calls), results.earlier_spend.get(role, {}).get(name, 0.0)])),
        *(np.percentile(latencies, [50, 95]).tolist() if latencies else ()),
    )
