"""Calls, tokens, money and time: for each variant, and apart from those for each scorer that calls a model."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from evalbench.types.messages import Usage, total_usage
from evalbench.types.results import SIMULATED_USER, Results, Role


@dataclass(frozen=True)
class UsageRow:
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


def usages(results: Results) -> list[UsageRow]:
    """Calls that no trial holds, such as those of a thread that served many, get rows of their own."""
    paid: dict[tuple[Role, str], list[Usage]] = defaultdict(list)
    for payer, usage in results.spent.items():
        paid[payer.role, payer.name].append(usage)
    rows = []
    for variant in results.variant_names:
        trials = results.trials_of(variant)
        latencies = [trial.latency for trial in trials if trial.latency is not None]
        used, finished = [trial.usage for trial in trials], sum(trial.finished for trial in trials)
        rows.append(_row("task", variant, finished, used, paid.pop(("task", variant), []), latencies))
    if simulated := [trial.user_usage for trial in results.trials if trial.user_usage]:
        rows.append(_row("user", SIMULATED_USER, len(simulated), simulated, paid.pop(("user", SIMULATED_USER), [])))
    for scorer in results.scorers:
        used = [trial.scored[scorer.name].usage for trial in results.trials if scorer.name in trial.scored]
        if any(used) or ("scorer", scorer.name) in paid:
            rows.append(_row("scorer", scorer.name, len(used), used, paid.pop(("scorer", scorer.name), [])))
    return rows + [_row(role, name, 0, payments, payments) for (role, name), payments in paid.items()]


def usage_table(results: Results) -> pd.DataFrame:
    table = pd.DataFrame([asdict(usage) for usage in usages(results)])
    return table.astype({"input_tokens": "Int64", "output_tokens": "Int64"})


def _row(
    role: Role, name: str, trials: int, used: Iterable[Usage | None], paid: list[Usage], latencies: Sequence[float] = ()
) -> UsageRow:
    # A function that made no call through evalbench may well have made some of its own.
    usage = total_usage(used) or (Usage(0, 0, 0.0, calls=0) if role == "scorer" else Usage(calls=0))
    spent = total_usage(paid) or Usage(cost=0.0 if usage.calls else None)
    amounts = (usage.input_tokens, usage.output_tokens, usage.cost, spent.cost)
    return UsageRow(
        role,
        name,
        trials,
        usage.calls,
        usage.cached_calls,
        *(math.nan if amount is None else amount for amount in amounts),
        *(np.percentile(latencies, [50, 95]).tolist() if latencies else ()),
    )
