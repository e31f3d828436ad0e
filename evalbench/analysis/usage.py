"""Calls, tokens, money and time: for each variant, and apart from those for each scorer that calls a model."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from evalbench._util.arrays import Floats
from evalbench.core.messages import Usage, total_usage
from evalbench.core.results import SIMULATED_USER, Results, Role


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
    table = results.table
    finished = results.table.finished
    for variant in results.variant_names:
        own = results.positions_of(variant)
        latencies = table.latency[own][~np.isnan(table.latency[own])]
        used = table.usage.take(own).present()
        rows.append(_row("task", variant, int(finished[own].sum()), used, paid.pop(("task", variant), []), latencies))
    if simulated := table.user_usage.present():
        rows.append(_row("user", SIMULATED_USER, len(simulated), simulated, paid.pop(("user", SIMULATED_USER), [])))
    for scorer in results.scorers:
        given = table.results_of(scorer.name)
        used = [result.usage for result in given.present() if result.usage]
        if used or ("scorer", scorer.name) in paid:
            scored = int(given.flags(bool).sum())
            rows.append(_row("scorer", scorer.name, scored, used, paid.pop(("scorer", scorer.name), [])))
    return rows + [_row(role, name, 0, payments, payments) for (role, name), payments in paid.items()]


def usage_table(results: Results) -> pd.DataFrame:
    table = pd.DataFrame([asdict(usage) for usage in usages(results)])
    scores = {scorer.name: ", ".join(scorer.scales) or scorer.name for scorer in results.scorers}
    table["scores"] = table["name"].map(scores).where(table["role"] == "scorer")
    return table.astype({"input_tokens": "Int64", "output_tokens": "Int64"})


def _row(
    role: Role,
    name: str,
    trials: int,
    used: Iterable[Usage | None],
    paid: list[Usage],
    latencies: Floats | tuple[()] = (),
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
        *(np.percentile(latencies, [50, 95]).tolist() if len(latencies) else ()),
    )
